/* How `reverse snap` asks a monitor for a dump: through an abstract Unix socket named after the recorded
 * process. Only that process's user and root are answered. */
#pragma once

#include "recorder/output.h"

/* A descriptor that becomes readable when a dump of `pid` is asked for, or -1. */
int snap_listen(int pid);
/* The request, or -1 if there is none to answer. */
int snap_accept(int listener);
/* Reports the dump's path or its error, and closes the request. */
void snap_answer(int request, const struct pending_dump *dump, bool written);
void snap_refuse(int request, const char *why);

/* Asks, and waits until the dump is complete. */
bool snap_request(int pid, char path[PATH_MAX], struct error *error);
