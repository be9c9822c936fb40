/* A stand-in for a module whose file is missing, made from the dump's own memory. It has the exported
 * names and the unwind table, so that calls and backtraces still pass through the module. */
#pragma once

#include "dump/contents.h"

bool make_stand_in(struct dump *dump, const struct dump_module *module, struct elf_file *file);
