/* Modules over a whole run, from the files that its log maps. These add to the dump's unloaded modules, so
 * they come before anything keeps a pointer to one. */
#pragma once

#include "dump/dump.h"
#include "replay/survey.h"

typedef ARRAY(uint64_t) change_array;

/* Lists the steps from which on a module is loaded or gone. A *generation* then counts those that have been
 * passed, and is the time that dump_module_of_code and dump_module_by_time go by. False if memory ran out. */
bool dump_follow_mappings(struct dump *dump, const struct survey *survey, change_array *changes);

/* Without a replay: adds each binary that was ever mapped, at no address. False if memory ran out. */
bool dump_add_logged_binaries(struct dump *dump);
