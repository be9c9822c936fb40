/* The unresolved stores, grouped by the marks that make one a suspect for a link. See risk.h. */
#pragma once

#include "dataflow/memory/risk.h"

struct suspects;

/* Of the stores that are unresolved now. NULL if memory ran out. */
struct suspects *suspects_create(struct memory *memory);
void suspects_free(struct suspects *suspects);

/* Learns from a newly resolved access, which is no longer a suspect. */
void suspects_observe(struct suspects *suspects, uint32_t access);

/* The store is a suspect again. */
void suspects_forget(struct suspects *suspects, uint32_t access);

/* The worst among accesses [first, end), or RISK_NONE if none has a mark. */
struct verdict suspects_between(const struct suspects *suspects, const struct stretch *stretch,
                                uint32_t first, uint32_t end);
