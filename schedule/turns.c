/* Running the thread whose turn it is, and seeing when that ends. */
#include <time.h>

#include "base/util.h"
#include "recorder/step/stepper.h"
#include "schedule/scheduler.h"

enum {
    STEPS_BETWEEN_PROBES = 500,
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

/* 'R' if it runs or could, 'S' if it is blocked, 't' if it is stopped for us, and 'Z' or 'X' if it is dead.
 */
static char kernel_state(int tid)
{
    CLEANUP(free_bytes) byte_array status = {0};
    const char *name_end = proc_read(tid, "stat", &status) ? strrchr((char *)status.items, ')') : NULL;
    return (char)(name_end && name_end[1] ? name_end[2] : 'X');
}

static double cpu_seconds(const struct process *process)
{
    clockid_t clock;
    struct timespec used = {0};
    if (clock_getcpuclockid(process->pid, &clock) == 0)
        clock_gettime(clock, &used);
    return used.tv_sec + used.tv_nsec / 1e9;
}

/* The thread is doing more than a plain loop does. */
static void note_event(struct scheduler *scheduler)
{
    scheduler->quiet_cpu = scheduler->quiet_steps = scheduler->spin.steps_left = 0;
}

static void end_turn(struct scheduler *scheduler, enum turn_end end)
{
    struct scheduled_thread *thread = TAKE(scheduler->current);
    if (thread->tracee)
        step_engine.finish(thread->tracee);
    scheduler->last_turn_at = read_seconds();
    scheduler->policy->end_turn(scheduler, thread, end);
}

static void begin_turn(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    scheduler->clock += turn_seconds;
    if (thread->activity != ACTIVITY_READY) {
        scheduler->clock = MAX(scheduler->clock, thread->wait.wake);
        scheduler->idleness += thread->is_in_call ? SLEEP_IDLENESS : SPIN_IDLENESS;
    }
    thread->activity = ACTIVITY_READY;
    scheduler->current = thread;
    scheduler->last_number = thread->number;
    scheduler->turn_count++;
    scheduler->calls_in_turn = scheduler->is_busy = scheduler->has_stepped = 0;
    note_event(scheduler);
    struct next_access access = {0};
    if (scheduler->turn_end == ONE_LOST_STEP && !thread->is_in_call)
        access = read_next_access(scheduler, thread);
    scheduler->lost_store = access.writes ? copy_memory(scheduler->process, access) : (struct memory_copy){0};
}

/* One that runs for long without a stop is interrupted, to see whether it spins. */
static void watch_running(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    if (read_seconds() < scheduler->resumed_at + tick)
        return;
    if (thread->is_in_call) {
        if (kernel_state(thread->tid) == 'S') {
            thread->activity = ACTIVITY_IN_KERNEL;
            end_turn(scheduler, UNTIL_BLOCKED);
        }
        return;
    }
    double now = cpu_seconds(scheduler->process);
    if (!scheduler->quiet_cpu) {
        scheduler->quiet_cpu = now;
        scheduler->next_probe = first_probe;
    }
    double quiet = now - scheduler->quiet_cpu;
    if (quiet < scheduler->next_probe || scheduler->is_tracing || scheduler->spin.steps_left ||
        scheduler->steps_wanted || !hold_thread(thread->tracee))
        return;
    scheduler->next_probe = quiet + MIN(quiet, longest_between_probes);
    scheduler->is_busy = quiet > BUSY_SECONDS;
    spin_start(&scheduler->spin);
    resume_held(scheduler->process);
}

static bool has_rival(const struct scheduler *scheduler, const struct scheduled_thread *thread)
{
    array_for_each (other, &scheduler->threads)
        if (*other != thread && can_run(*other))
            return true;
    return false;
}

static bool has_finished_step(struct scheduler *scheduler)
{
    const struct memory_copy *lost = &scheduler->lost_store;
    return scheduler->turn_end >= ONE_STEP && scheduler->has_stepped &&
           pwrite(scheduler->process->memory, lost->bytes, lost->size, lost->address) >= 0;
}

/* Ends the turn of the stopped thread, if that is due. */
static void review(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    if (thread->activity != ACTIVITY_READY)
        return end_turn(scheduler, UNTIL_BLOCKED);
    if (thread->is_in_call)
        return note_event(scheduler);
    if (has_finished_step(scheduler))
        return end_turn(scheduler, scheduler->turn_end);
    const struct breakpoint *breakpoint = breakpoint_at(scheduler, thread->tracee->registers.rip);
    bool has_arrived = thread->has_arrived;
    thread->has_arrived = false;
    if (has_arrived && breakpoint && breakpoint->point) {
        note_event(scheduler);
        if (scheduler->policy->stops_at(scheduler, thread, breakpoint->point))
            return end_turn(scheduler, UNTIL_PLACE);
    }
    if ((scheduler->is_busy || scheduler->calls_in_turn > BUSY_CALLS) && scheduler->turn_end == UNTIL_BUSY &&
        has_rival(scheduler, thread)) {
        pause_thread(scheduler, thread, 0);
        return end_turn(scheduler, UNTIL_BUSY);
    }
    if ((scheduler->is_tracing || scheduler->steps_wanted) &&
        ++scheduler->quiet_steps % STEPS_BETWEEN_PROBES == 0)
        spin_start(&scheduler->spin);
    if (scheduler->spin.steps_left && scheduler->has_stepped && !thread->signal &&
        spin_is_seen(&scheduler->spin, thread->tracee, read_next_access(scheduler, thread))) {
        pause_thread(scheduler, thread, 0);
        end_turn(scheduler, UNTIL_BLOCKED);
    }
}

static enum __ptrace_request prepare_to_run(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    struct tracee *tracee = thread->tracee;
    if (thread->is_in_call) {
        if (shows_affinity(tracee->registers.orig_rax))
            pin(tracee, false);
        return PTRACE_SYSCALL;
    }
    pin(tracee, true);
    const struct breakpoint *here = breakpoint_at(scheduler, tracee->registers.rip);
    bool steps = !is_interrupted_call(&tracee->registers) &&
                 ((here && here->point) || scheduler->turn_end >= ONE_STEP || scheduler->spin.steps_left ||
                  scheduler->steps_wanted);
    if (steps && scheduler->steps_wanted) {
        scheduler->steps_wanted--;
        scheduler->policy->observe(scheduler, thread);
    }
    plant_breakpoints(scheduler, thread, steps ? tracee->registers.rip : 0);
    return steps && !read_next_access(scheduler, thread).is_system_call ? PTRACE_SINGLESTEP : PTRACE_SYSCALL;
}

static void proceed(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    int signal = thread->signal;
    thread->signal = 0;
    thread->is_stopped = false;
    thread->last_address = thread->tracee->registers.rip;
    scheduler->resumed_at = read_seconds();
    play_call(thread);
    if (scheduler->is_tracing)
        step_engine.resume(thread->tracee, signal);
    else
        tracee_resume(thread->tracee, prepare_to_run(scheduler, thread), signal);
}

/* The paths so far are of no use, as what follows them will be missing. */
static void stop_tracing(struct scheduler *scheduler)
{
    struct error ignored;
    scheduler->is_tracing = ((struct stepped_process *)scheduler->process->own)->is_stepping = false;
    scheduler->has_traced_too_long = true;
    array_for_each (thread, &scheduler->process->threads) {
        if (!(*thread)->own)
            continue;
        if ((*thread)->state != TRACEE_EXITED)
            step_engine.release(*thread);
        step_engine.finish(*thread);
        step_engine.free_thread(*thread);
        if (!step_engine.start(*thread, ORIGIN_ATTACH, NULL, &ignored))
            kill_all(scheduler->tracer);
    }
}

static void update_tracing(struct scheduler *scheduler)
{
    uint64_t steps = ((struct stepper *)scheduler->tracer->own)->steps;
    if (scheduler->is_tracing && steps >= scheduler->traced_until)
        stop_tracing(scheduler);
    if (scheduler->wants_trace && !scheduler->is_tracing) {
        lift_breakpoints(scheduler);
        ((struct stepped_process *)scheduler->process->own)->must_start = true;
        step_engine.attend(scheduler->tracer);
        scheduler->is_tracing = true;
        scheduler->has_traced_too_long = false;
        scheduler->traced_until = steps + MIN(scheduler->most_steps, UINT64_MAX - steps);
    }
    scheduler->wants_trace = false;
}

/* Other processes are not scheduled. They go first, so that their speed matters less. */
static bool is_another_process_running(const struct scheduler *scheduler)
{
    array_for_each (process, &scheduler->tracer->processes)
        array_for_each (thread, &(*process)->threads)
            if (*process != scheduler->process && (*thread)->state != TRACEE_EXITED &&
                !strchr("STZX", kernel_state((*thread)->tid)))
                return true;
    /* Its parent hears of its death only once we have. */
    CLEANUP(free_bytes) byte_array status = {0};
    return scheduler->dying_process && proc_read(scheduler->dying_process, "status", &status) &&
           proc_status_number(&status, "TracerPid", 10);
}

/* A call that wakes a thread has marked it as running by the time that it returns. So once each thread in the
 * kernel is blocked or back, we know who can run, however loaded the machine is. */
static bool has_settled(struct scheduler *scheduler)
{
    if (!scheduler->has_lost_patience && is_another_process_running(scheduler)) {
        scheduler->has_lost_patience = read_seconds() > scheduler->last_turn_at + PATIENCE_SECONDS;
        return false;
    }
    scheduler->dying_process = 0;
    array_for_each (thread, &scheduler->threads)
        if ((*thread)->activity == ACTIVITY_IN_KERNEL ? kernel_state((*thread)->tid) != 'S'
                                                      : (*thread)->tracee && !(*thread)->is_stopped)
            return false;
    return true;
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
    if (scheduler->has_new_code) {
        scheduler->has_new_code = false;
        read_modules(scheduler);
        scheduler->policy->find_points(scheduler);
        return true;
    }
    if (!thread)
        return choose_next(scheduler);
    if (thread->activity == ACTIVITY_GONE) {
        if (!strchr("ZX", kernel_state(thread->tid)))
            return false;
        wake_changed(scheduler);
        end_turn(scheduler, UNTIL_BLOCKED);
        return true;
    }
    if (!thread->is_stopped) {
        watch_running(scheduler, thread);
        return !scheduler->current || thread->is_stopped;
    }
    update_tracing(scheduler);
    review(scheduler, thread);
    if (!scheduler->current || scheduler->has_ended)
        return true;
    proceed(scheduler, thread);
    return false;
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
    tracer->wake_time = scheduler->process ? read_seconds() + tick : 0;
}
