/* Which threads can run, which does by default, and whether any ever will. */
#include "schedule/scheduler.h"

enum {
    TURNS_BETWEEN_CHECKS = 256
};

struct scheduled_thread *thread_numbered(const struct scheduler *scheduler, uint32_t number)
{
    return number - 1 < scheduler->threads.count ? scheduler->threads.items[number - 1] : NULL;
}

/* It needs no other thread to wake it. */
static bool wakes_by_itself(const struct scheduled_thread *thread)
{
    return thread->activity == ACTIVITY_PAUSED ||
           (thread->activity == ACTIVITY_WAITING && thread->wait.has_timeout);
}

bool can_run(const struct scheduled_thread *thread)
{
    return thread && (thread->is_stopped || thread->wait.is_relative);
}

struct scheduled_thread *default_choice(const struct scheduler *scheduler)
{
    struct scheduled_thread *sleeper = NULL;
    for (size_t i = 0; i < scheduler->threads.count; i++) {
        struct scheduled_thread *thread =
            scheduler->threads.items[(scheduler->last_number + i) % scheduler->threads.count];
        if (thread->is_held)
            continue;
        bool is_overdue = thread->activity == ACTIVITY_PAUSED && thread->wait.wake <= scheduler->clock;
        if ((thread->activity == ACTIVITY_READY || is_overdue) && can_run(thread))
            return thread;
        if (wakes_by_itself(thread) && (!sleeper || thread->wait.wake < sleeper->wait.wake))
            sleeper = thread;
    }
    bool is_due = can_run(sleeper) && (scheduler->is_trial || sleeper->is_stopped);
    return is_due ? sleeper : NULL;
}

struct census {
    size_t ready, sleeping, in_kernel, waiting;
};

static struct census take_census(const struct scheduler *scheduler, bool counts_held)
{
    struct census census = {0};
    array_for_each (thread, &scheduler->threads) {
        if ((*thread)->is_held && !counts_held)
            continue;
        census.ready += (*thread)->activity == ACTIVITY_READY;
        census.sleeping += wakes_by_itself(*thread);
        census.in_kernel += (*thread)->activity == ACTIVITY_IN_KERNEL;
        census.waiting += (*thread)->activity == ACTIVITY_WAITING;
    }
    return census;
}

/* A thread in the kernel may be waiting for a child process. */
static bool has_stalled(const struct scheduler *scheduler, struct census census, unsigned most_idleness)
{
    bool is_patient = read_seconds() < scheduler->last_turn_at + PATIENCE_SECONDS;
    if (census.in_kernel && scheduler->tracer->processes.count > scheduler->first_process_count)
        return false;
    return scheduler->idleness > most_idleness ||
           (!census.ready && !census.sleeping && !(census.in_kernel && is_patient));
}

bool is_stalled(const struct scheduler *scheduler, unsigned most_idleness)
{
    return has_stalled(scheduler, take_census(scheduler, false), most_idleness);
}

enum ending_kind find_standstill(struct scheduler *scheduler)
{
    bool is_due = scheduler->turn_count % TURNS_BETWEEN_CHECKS == TURNS_BETWEEN_CHECKS - 1;
    if (take_census(scheduler, true).ready && !is_due)
        return ENDING_NONE;
    struct census census = take_census(scheduler, true);
    if (has_lock_cycle(scheduler) ||
        (census.waiting && !census.ready && !census.sleeping && !census.in_kernel))
        return ENDING_DEADLOCK;
    return scheduler->ends_hangs && !census.ready && has_stalled(scheduler, census, HANG_IDLENESS)
               ? ENDING_HANG
               : ENDING_NONE;
}
