#pragma once

#include <time.h>

/* Since some moment in the past. */
static inline double read_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* The processor time of all its threads, or 0 if it is gone. */
static inline double read_process_seconds(int pid)
{
    clockid_t clock;
    struct timespec used;
    return clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used)
               ? 0
               : (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}
