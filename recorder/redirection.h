/* Gives a confined run each file at the path that the program used, by changing the paths of its system calls
 * to lead into files/. It guards nothing: that is the confinement's job. */
#pragma once

#include <limits.h>

#include "recorder/confinement.h"
#include "recorder/ptrace/tracee.h"

/* At a stop on the way into a system call or out of it. It uses the thread's `own`. If the call
 * finds no file, `missing` gets its path, or with a slash at the end that of the folder which it needed. */
void redirect_paths(struct tracee *tracee, const struct confined_view *view, char missing[PATH_MAX]);
