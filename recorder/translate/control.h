/* With THREADS_SCHEDULED, a scheduler hands out the turns (turns.h) of the first process that makes a thread.
 * It wraps the engine, and calls these from the monitor's main loop, which wakes whenever a thread waits.
 *
 * A thread waits before and after each system call, at each stop (stops.h), when its time is up, and whenever
 * the monitor has moved it, as into a signal's handler. Other processes are recorded as with serial. */
#pragma once

#include "recorder/ptrace/tracer.h"

extern const struct engine translate_engine;

enum waiting_place {
    WAITS_NOT, /* it runs, or is in a system call */
    WAITS_AT_STOP,
    WAITS_BEFORE_CALL,
    WAITS_AFTER_CALL,
    WAITS_ELSEWHERE,
};

bool control_covers(const struct tracee *tracee);
enum waiting_place control_place(const struct tracee *tracee);
/* Of a thread that waits. At a system call, orig_rax has its number. */
struct user_regs_struct control_registers(const struct tracee *tracee);
/* Whether it waits at the stop that it waited at before, and has run nothing since. */
bool control_repeats_stop(const struct tracee *tracee);
/* Whether it is blocked in a system call of its own. */
bool control_is_blocked(const struct tracee *tracee);

/* Lets a waiting thread go on, with or without a time limit. False if it is too soon. */
bool control_give_turn(struct tracee *tracee, bool is_timed);
/* Has a blocked thread return from its call with the result 0. */
void control_end_call(struct tracee *tracee);
/* Changes memory in the turn of a waiting thread, as another process might. */
void control_write(struct tracee *tracee, uint64_t address, const void *bytes, size_t size);

void control_stop_at(struct process *process, uint64_t address, bool stops_there);
void control_stop_everywhere(struct process *process, bool stops_everywhere);
