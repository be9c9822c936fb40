/* The logs in which CTest and Meson say how each test counts. One that is expected to fail has passed. */
#pragma once

#include "base/array.h"

/* The log that the runner is writing now, or -1. So that of an earlier run is never taken. */
int results_open(int pid);
/* Whether it lists the command, given as in /proc/PID/cmdline, and only as passed. */
bool results_have_passed(int results, const byte_array *arguments);
