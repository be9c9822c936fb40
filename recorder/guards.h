/* MADV_GUARD_INSTALL makes pages inaccessible within a mapping, as glibc 2.42 does at the foot of a stack. */
#pragma once

#include "recorder/ptrace/proc.h"

/* Gives each run of such pages a mapping of its own, with no permissions. The descriptors are the process's
 * `pagemap` and `mem`. False if memory ran out. */
bool split_off_guards(proc_mappings *mappings, int page_map, int memory);
