/* Running the thread whose turn it is, and seeing when that ends. */
#include <sched.h>

#include "base/util.h"
#include "schedule/scheduler.h"

enum {
    STEPS_BETWEEN_PROBES = 500,
    EAGER_LOOKS = 20,
    BUSY_CALLS = 1000,
    BUSY_SECONDS = 1,
};

static const double tick = 0.001, first_probe = 0.002, longest_between_probes = 0.25;
/* What a turn adds to the scheduler's clock, so that sleepers wake even if others are always ready. */
static const double turn_seconds = 1e-4;

static void kill_all(const struct tracer *tracer)
{
    array_for_each (process, &tracer->processes)
        kill((*process)->pid, SIGKILL);
}

void scheduler_end(struct scheduler *scheduler, struct ending ending)
{
    if (scheduler->has_ended)
        return;
    scheduler->has_ended = true;
    scheduler->ending = ending;
    scheduler->policy->conclude(scheduler);
    if (scheduler->is_trial && ending.kind != ENDING_EXIT)
        kill_all(scheduler->tracer);
    else if (ending.kind == ENDING_DEADLOCK || ending.kind == ENDING_HANG)
        dump_and_end_all(scheduler->tracer);
}

/* The thread is doing more than a plain loop does. */
static void note_event(struct scheduler *scheduler)
{
    scheduler->quiet_cpu = scheduler->quiet_steps = scheduler->spin.steps_left = 0;
}

static void end_turn(struct scheduler *scheduler, enum turn_end end)
{
    struct scheduled_thread *thread = TAKE(scheduler->current);
    scheduler->last_turn_at = read_seconds();
    scheduler->policy->end_turn(scheduler, thread, end);
}

static void begin_turn(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    scheduler->clock += turn_seconds;
    if (thread->activity != ACTIVITY_READY) {
        scheduler->clock = MAX(scheduler->clock, thread->wait.wake);
        scheduler->idleness += is_in_call(thread) ? SLEEP_IDLENESS : SPIN_IDLENESS;
    }
    if (!thread->is_stopped)
        control_end_call(thread->tracee);
    thread->activity = ACTIVITY_READY;
    thread->wait = (struct wait){0};
    scheduler->current = thread;
    scheduler->last_number = thread->number;
    scheduler->turn_count++;
    scheduler->calls_in_turn = scheduler->is_busy = scheduler->has_stepped = 0;
    note_event(scheduler);
    struct next_access access = {0};
    if (scheduler->turn_end == ONE_LOST_STEP && thread->place != WAITS_BEFORE_CALL)
        access = read_next_access(scheduler, thread);
    scheduler->lost_store = access.writes ? copy_memory(scheduler->process, access) : (struct memory_copy){0};
}

/* One that runs for long without a stop is watched now and then, to see whether it spins. */
static void probe(struct scheduler *scheduler)
{
    double now = read_process_seconds(scheduler->process->pid);
    if (!scheduler->quiet_cpu) {
        scheduler->quiet_cpu = now;
        scheduler->next_probe = first_probe;
    }
    double quiet = now - scheduler->quiet_cpu;
    if (quiet < scheduler->next_probe || scheduler->spin.steps_left || scheduler->steps_wanted)
        return;
    scheduler->next_probe = quiet + MIN(quiet, longest_between_probes);
    scheduler->is_busy = quiet > BUSY_SECONDS;
    spin_start(&scheduler->spin);
}

/* Nothing tells us when a thread blocks, so one that is likely to is worth a few looks. */
static bool has_blocked(const struct scheduled_thread *thread)
{
    if (thread->place != WAITS_BEFORE_CALL || !thread->wait.activity)
        return false;
    for (int looks = thread->wait.activity == ACTIVITY_IN_KERNEL ? 1 : EAGER_LOOKS;
         looks-- && !control_place(thread->tracee); sched_yield())
        if (control_is_blocked(thread->tracee))
            return true;
    return false;
}

static bool has_rival(const struct scheduler *scheduler, const struct scheduled_thread *thread)
{
    array_for_each (other, &scheduler->threads)
        if (*other != thread && can_run(*other))
            return true;
    return false;
}

/* Ends the turn of the stopped thread, if that is due. */
static void review(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    const struct memory_copy *lost = &scheduler->lost_store;
    if (thread->activity != ACTIVITY_READY)
        return end_turn(scheduler, UNTIL_BLOCKED);
    if (thread->place == WAITS_BEFORE_CALL)
        return note_event(scheduler);
    if (scheduler->turn_end >= ONE_STEP && scheduler->has_stepped) {
        control_write(thread->tracee, lost->address, lost->bytes, lost->size);
        return end_turn(scheduler, scheduler->turn_end);
    }
    uint32_t point = thread->has_arrived ? point_at(scheduler, thread->registers.rip) : 0;
    thread->has_arrived = false;
    if (point) {
        note_event(scheduler);
        if (scheduler->policy->stops_at(scheduler, thread, point))
            return end_turn(scheduler, UNTIL_PLACE);
    }
    if (thread->place == WAITS_ELSEWHERE)
        probe(scheduler);
    if ((scheduler->is_busy || scheduler->calls_in_turn > BUSY_CALLS) && scheduler->turn_end == UNTIL_BUSY &&
        has_rival(scheduler, thread)) {
        pause_thread(scheduler, thread);
        return end_turn(scheduler, UNTIL_BUSY);
    }
    if (thread->place != WAITS_AT_STOP)
        return;
    if (scheduler->steps_wanted && ++scheduler->quiet_steps % STEPS_BETWEEN_PROBES == 0)
        spin_start(&scheduler->spin);
    if (scheduler->spin.steps_left && scheduler->has_stepped &&
        spin_is_seen(&scheduler->spin, thread->tracee, thread->registers,
                     read_next_access(scheduler, thread))) {
        pause_thread(scheduler, thread);
        end_turn(scheduler, UNTIL_BLOCKED);
    }
}

static void proceed(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    bool steps = scheduler->turn_end >= ONE_STEP || scheduler->spin.steps_left || scheduler->steps_wanted;
    if (scheduler->steps_wanted && thread->place == WAITS_AT_STOP) {
        scheduler->steps_wanted--;
        scheduler->policy->observe(scheduler, thread);
    }
    control_stop_everywhere(scheduler->process, steps);
    scheduler->may_have_woken = thread->place == WAITS_BEFORE_CALL;
    thread->is_stopped = !control_give_turn(thread->tracee, !steps);
}

/* Other processes are not scheduled. They go first, so that their speed matters less. */
static bool is_another_process_running(const struct scheduler *scheduler)
{
    array_for_each (process, &scheduler->tracer->processes)
        array_for_each (thread, &(*process)->threads)
            if (*process != scheduler->process && (*thread)->state != TRACEE_EXITED &&
                !strchr("STZX", proc_state((*thread)->tid)))
                return true;
    /* Its parent hears of its death only once we have. */
    CLEANUP(free_bytes) byte_array status = {0};
    return scheduler->dying_process && proc_read(scheduler->dying_process, "status", &status) &&
           proc_status_number(&status, "TracerPid", 10);
}

/* A call that wakes a thread has marked it as running by the time that it returns. So once each thread in the
 * kernel is blocked or back, we know who can run, however loaded the machine is. */
static bool have_threads_settled(const struct scheduler *scheduler)
{
    array_for_each (thread, &scheduler->threads)
        if ((*thread)->tracee && !(*thread)->is_stopped &&
            ((*thread)->activity == ACTIVITY_READY || !control_is_blocked((*thread)->tracee)))
            return false;
    return true;
}

static bool has_settled(struct scheduler *scheduler)
{
    if (!scheduler->has_lost_patience && is_another_process_running(scheduler)) {
        scheduler->has_lost_patience = read_seconds() > scheduler->last_turn_at + PATIENCE_SECONDS;
        return false;
    }
    scheduler->dying_process = 0;
    return have_threads_settled(scheduler);
}

static bool choose_next(struct scheduler *scheduler)
{
    if (!has_settled(scheduler))
        return false;
    enum ending_kind standstill = find_standstill(scheduler);
    if (standstill) {
        scheduler_end(scheduler, (struct ending){standstill});
        return false;
    }
    scheduler->turn_end = UNTIL_BUSY;
    struct scheduled_thread *next = scheduler->policy->choose(scheduler);
    if (next)
        begin_turn(scheduler, next);
    return next;
}

/* Returns whether there is more to do at once. */
static bool advance(struct scheduler *scheduler)
{
    struct scheduled_thread *thread = scheduler->current;
    follow_threads(scheduler);
    if (scheduler->has_new_code) {
        scheduler->has_new_code = false;
        read_modules(scheduler);
        scheduler->policy->find_points(scheduler);
        return true;
    }
    if (!thread)
        return choose_next(scheduler);
    if (thread->activity == ACTIVITY_GONE) {
        if (!strchr("ZX", proc_state(thread->tid)))
            return false;
        end_turn(scheduler, UNTIL_BLOCKED);
        return true;
    }
    if (!thread->is_stopped) {
        if (!has_blocked(thread))
            return false;
        thread->activity = thread->wait.activity;
        end_turn(scheduler, UNTIL_BLOCKED);
        return true;
    }
    if (scheduler->may_have_woken && !have_threads_settled(scheduler))
        return false;
    review(scheduler, thread);
    if (scheduler->current && !scheduler->has_ended)
        proceed(scheduler, thread);
    return !scheduler->current || !thread->is_stopped;
}

void scheduler_attend(struct scheduler *scheduler)
{
    struct tracer *tracer = scheduler->tracer;
    bool is_first_gone = true;
    array_for_each (process, &tracer->processes)
        is_first_gone &= !(*process)->is_first;
    if (scheduler->is_trial &&
        (read_seconds() > scheduler->time_limit || (scheduler->has_ended && is_first_gone))) {
        scheduler_end(scheduler, (struct ending){ENDING_NONE});
        kill_all(tracer);
    }
    while (scheduler->process && !scheduler->has_ended && advance(scheduler))
        continue;
    if (scheduler->process)
        tracer->wake_time = read_seconds() + tick;
}
