/* The binaries among the files that a log maps. These add to the dump's unloaded modules, so they come before
 * anything keeps a pointer to one. Each is false if memory ran out. */
#pragma once

#include "dump/dump.h"

#define NO_MODULE UINT32_MAX

/* Finds or adds the module whose code is that part of the file, at `address`, or with 0 anywhere. Its number
 * is NO_MODULE unless the file is a binary. */
bool dump_find_binary(struct dump *dump, uint32_t file, uint64_t address, uint64_t offset, uint32_t *number);
/* Adds each one that is no module yet, at no address. */
bool dump_add_logged_binaries(struct dump *dump);
