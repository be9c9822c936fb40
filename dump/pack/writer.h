/* Writing a pack's members. The pack has no name until its staged file is published. */
#pragma once

#include "base/cursor.h"
#include "dump/core/writer.h"

/* Each later failure is told in this `error` too. */
struct pack_writer *pack_writer_open(const char *path, struct error *error);
/* `descriptor` is that of a file of just these bytes, whose holes are then not read; or -1. */
bool pack_writer_add(struct pack_writer *writer, const char *name, struct cursor bytes, int descriptor);
bool pack_writer_stage(struct pack_writer *writer, struct staged_dump *staged);
void pack_writer_close(struct pack_writer *writer);
