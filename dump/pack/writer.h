/* Writing a pack's members. The pack appears whole or not at all, and never over an existing file. */
#pragma once

#include "base/cursor.h"
#include "base/error.h"

/* Each later failure is told in this `error` too. */
struct pack_writer *pack_writer_open(const char *path, struct error *error);
/* `descriptor` is that of a file of just these bytes, whose holes are then not read; or -1. */
bool pack_writer_add(struct pack_writer *writer, const char *name, struct cursor bytes, int descriptor);
bool pack_writer_publish(struct pack_writer *writer);
void pack_writer_close(struct pack_writer *writer);
