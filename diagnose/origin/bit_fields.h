/* Compilers store a bit-field by loading its neighbours too, masking, and storing them all. These see through
 * that. They change nothing for a datum that is the lowest whole bytes of its place. */
#pragma once

#include "diagnose/origin/definition.h"

/* As definition_of, without the operands that only mask or pad the datum's bits. */
struct definition definition_of_bits(struct query_context *query, const struct datum *datum);
/* If the store that defines the datum only put back the bits that were loaded from there, moves the datum to
 * that load. */
bool pass_keeping_store(struct query_context *query, const struct definition *store, struct datum *datum);
