/* The program keeps the pid of `reverse record`, so the recorder lives in a second process, the monitor. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "recorder/messages.h"

/* Runs `run` in a new process that the program will not see as its child, that has its own session, ignores
 * SIGPIPE and SIGXFSZ, and may ptrace the caller. Of the caller's descriptors it keeps standard error and
 * those that close on exec, which are ours. It exits when `run` returns.
 *
 * Returns once `run` has called monitor_ready. If `run` returns before that, fails with its error. */
struct monitor;
bool monitor_start(void (*run)(struct monitor *monitor, pid_t program, void *context, struct error *error),
                   void *context, struct error *error);
void monitor_ready(struct monitor *monitor);

/* Raises an RLIMIT_* of the calling process as far as it may. */
void lift_soft_limit(int resource);

/* Executes the command as a shell would, or says why not and exits with 126 or 127. */
_Noreturn void exec_program(char **command);
