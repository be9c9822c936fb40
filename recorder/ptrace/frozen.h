/* A *frozen* copy of a process: a fork that never runs, and so keeps the memory of one moment at the cost of
 * the pages that the process writes afterwards.
 *
 * It sends no signal when it ends, which hides it from wait(). It holds no descriptor or shared mapping, dies
 * with the monitor, and is the first to be killed when memory runs out. */
#pragma once

#include <stdatomic.h>

#include "base/array.h"
#include "base/error.h"
#include "recorder/ptrace/proc.h"

struct process;
struct tracee;

struct frozen {
    _Atomic unsigned users;
    int pid;
    int handle, memory, page_map; /* its pidfd, and those files in /proc */
};

/* Those that a process has yet to reap, by the pids that it knows them by. */
typedef ARRAY(int) frozen_children;

/* Whether calls can be made in the stop that the thread is held in. */
bool frozen_can_use(const struct tracee *tracee);
/* Forks the thread's process, all of which is held. If it is NULL, the error completes "since ...". */
struct frozen *frozen_create(struct tracee *tracee, struct error *error);
/* Whether a copy that has just been made surely has the same bytes in a mapping, given with details. */
bool frozen_has(const proc_mappings *mappings, const struct proc_mapping *mapping);
/* Has the thread reap those that have been released. */
void frozen_reap(struct tracee *tracee);

/* Any of the monitor's threads may call these. The first two allow NULL. The last user kills it. */
void frozen_share(struct frozen *frozen);
void frozen_release(struct frozen *frozen);
bool frozen_lives(const struct frozen *frozen);
