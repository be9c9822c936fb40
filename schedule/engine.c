/* The scheduler's hooks: they note what has happened to each thread. */
#include <sys/personality.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "recorder/step/stepper.h"
#include "schedule/scheduler.h"

static struct scheduler *scheduler_of(const struct process *process)
{
    return (struct scheduler *)process->tracer->engine;
}

/* NULL in a process that is not scheduled. */
static struct scheduled_thread *thread_of(const struct tracee *tracee)
{
    struct scheduler *scheduler = scheduler_of(tracee->process);
    if (scheduler->current && scheduler->current->tracee == tracee)
        return scheduler->current;
    array_for_each (thread, &scheduler->threads)
        if ((*thread)->tracee == tracee)
            return *thread;
    return NULL;
}

static bool add_thread(struct scheduler *scheduler, struct tracee *tracee, bool is_in_call)
{
    struct scheduled_thread *thread =
        array_reserve(&scheduler->threads, 1) ? calloc(1, sizeof *thread) : NULL;
    if (!thread)
        return false;
    *thread = (struct scheduled_thread){scheduler->threads.count + 1, tracee->tid, tracee,
                                        .is_in_call = is_in_call};
    scheduler->threads.items[scheduler->threads.count++] = thread;
    scheduler->idleness = 0;
    return true;
}

static bool start(struct tracee *tracee, enum origin origin, struct tracee *parent, struct error *error)
{
    struct scheduler *scheduler = scheduler_of(tracee->process);
    if (!step_engine.start(tracee, origin, parent, error))
        return false;
    if (!scheduler->threads.count && parent && parent->process == tracee->process) {
        scheduler->process = tracee->process;
        scheduler->has_new_code = true;
        scheduler->last_turn_at = read_seconds();
        scheduler->first_process_count = scheduler->tracer->processes.count;
        if (!add_thread(scheduler, parent, true))
            return FAIL_NO_MEMORY(error);
    }
    return tracee->process != scheduler->process || add_thread(scheduler, tracee, false) ||
           FAIL_NO_MEMORY(error);
}

static bool prepare(struct tracer *tracer, struct error *error)
{
    ((struct scheduler *)tracer->engine)->tracer = tracer;
    return step_engine.prepare(tracer, error);
}

static void resume(struct tracee *tracee, int signal)
{
    struct scheduler *scheduler = scheduler_of(tracee->process);
    struct scheduled_thread *thread = thread_of(tracee);
    signal = signal ?: scheduler->passed_signal;
    scheduler->passed_signal = 0;
    if (!thread) {
        tracee_resume(tracee, PTRACE_CONT, signal);
        return;
    }
    if (stop_event(tracee->status))
        tracee_get_registers(tracee);
    thread->is_stopped = true;
    thread->signal = signal ?: thread->signal;
}

static void absorb_call(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    if (!tracee_get_registers(thread->tracee))
        return;
    if ((thread->is_in_call = !thread->is_in_call)) {
        scheduler->calls_in_turn++;
        enter_call(scheduler, thread);
        return;
    }
    tracee_undo_waking(thread->tracee);
    thread->has_arrived = !is_interrupted_call(&thread->tracee->registers);
    leave_call(scheduler, thread);
}

static bool absorb_trap(struct scheduler *scheduler, struct scheduled_thread *thread, const siginfo_t *signal)
{
    struct user_regs_struct *registers = &thread->tracee->registers;
    if (signal->si_signo != SIGTRAP)
        return false;
    bool is_planted = signal->si_code == SI_KERNEL && breakpoint_at(scheduler, registers->rip - 1);
    if (is_planted) {
        registers->rip--;
        tracee_set_registers(thread->tracee);
    }
    /* A `rep` instruction traps after each iteration. */
    bool is_ours = is_planted || signal->si_code == TRAP_HWBKPT || signal->si_code == TRAP_TRACE;
    thread->has_arrived |=
        is_ours && (signal->si_code != TRAP_TRACE || registers->rip != thread->last_address);
    scheduler->has_stepped |= is_ours;
    return is_ours;
}

static bool absorb(struct tracee *tracee)
{
    struct scheduler *scheduler = scheduler_of(tracee->process);
    struct scheduled_thread *thread = thread_of(tracee);
    if (thread && scheduler->is_tracing)
        step_engine.absorb(tracee);
    if (WSTOPSIG(tracee->status) == SYSTEM_CALL_STOP) {
        if (thread)
            absorb_call(scheduler, thread);
        return true;
    }
    siginfo_t signal;
    if (thread && tracee_get_registers(tracee) && !ptrace(PTRACE_GETSIGINFO, tracee->tid, 0, &signal)) {
        if (absorb_trap(scheduler, thread, &signal))
            return true;
        if (dumps_core(signal.si_signo) && !scheduler->has_ended) {
            scheduler->fault = (struct ending){ENDING_SIGNAL, signal.si_signo,
                                               place_of_address(scheduler, tracee->registers.rip)};
            if (scheduler->policy->see_fault)
                scheduler->policy->see_fault(scheduler, thread);
        }
    }
    /* The tracer would dump. */
    scheduler->passed_signal = scheduler->is_trial ? WSTOPSIG(tracee->status) : 0;
    return scheduler->is_trial;
}

static uint64_t deliver(struct tracee *tracee, int signal)
{
    uint64_t resume_address;
    if (thread_of(tracee) && scheduler_of(tracee->process)->is_tracing)
        return step_engine.deliver(tracee, signal);
    if (!tracee_enter_handler(tracee, signal, &resume_address))
        return 0;
    resume(tracee, 0);
    return tracee->registers.rsp;
}

static bool decides_ending(const struct scheduler *scheduler, const struct process *process)
{
    return scheduler->threads.count ? process == scheduler->process : process->is_first;
}

static void finish(struct tracee *tracee)
{
    struct scheduler *scheduler = scheduler_of(tracee->process);
    struct scheduled_thread *thread = thread_of(tracee);
    step_engine.finish(tracee);
    if (thread)
        *thread = (struct scheduled_thread){thread->number, thread->tid, .activity = ACTIVITY_GONE};
    bool is_last = true;
    array_for_each (other, &tracee->process->threads)
        is_last &= *other == tracee || (*other)->state == TRACEE_EXITED;
    unsigned long status = 0;
    ptrace(PTRACE_GETEVENTMSG, tracee->tid, 0, &status);
    if (!thread && is_last)
        scheduler->dying_process = tracee->process->pid;
    if (!decides_ending(scheduler, tracee->process))
        return;
    if (WIFSIGNALED(status) && scheduler->fault.number == (int)WTERMSIG(status))
        scheduler_end(scheduler, scheduler->fault);
    else if (WIFSIGNALED(status))
        scheduler_end(scheduler, (struct ending){ENDING_SIGNAL, WTERMSIG(status)});
    else if (is_last || tracee->registers.orig_rax == SYS_exit_group)
        scheduler_end(scheduler, (struct ending){ENDING_EXIT, WEXITSTATUS(status)});
}

static void describe(struct process *process, struct tracee **threads, struct snapshot *snapshot)
{
    struct scheduler *scheduler = scheduler_of(process);
    if (process == scheduler->process)
        lift_breakpoints(scheduler);
    step_engine.describe(process, threads, snapshot);
}

/* As at a fatal signal. */
static void release(struct tracee *tracee)
{
    struct scheduler *scheduler = scheduler_of(tracee->process);
    struct scheduled_thread *thread = thread_of(tracee);
    step_engine.release(tracee);
    if (thread) {
        lift_breakpoints(scheduler);
        *thread = (struct scheduled_thread){thread->number, thread->tid, .activity = ACTIVITY_GONE};
    }
    struct ending ending = scheduler->fault;
    if (!ending.kind && is_signal_stop(tracee->status))
        ending = (struct ending){ENDING_SIGNAL, WSTOPSIG(tracee->status)};
    if (decides_ending(scheduler, tracee->process))
        scheduler_end(scheduler, ending);
}

/* If it has not ended yet, it has executed another program. */
static void free_process(struct process *process)
{
    struct scheduler *scheduler = scheduler_of(process);
    step_engine.free_process(process);
    if (process != scheduler->process)
        return;
    array_for_each (thread, &scheduler->threads)
        (*thread)->tracee = NULL;
    scheduler->process = NULL;
    scheduler_end(scheduler, (struct ending){ENDING_NONE});
}

static void attend(struct tracer *tracer)
{
    scheduler_attend((struct scheduler *)tracer->engine);
}

bool scheduler_record(struct scheduler *scheduler, const struct record_options *options, struct error *error)
{
    scheduler->engine = (struct engine){step_engine.name, prepare,  start,   resume,
                                        absorb,           attend,   deliver, step_engine.view,
                                        finish,           describe, release, step_engine.free_thread,
                                        free_process};
    /* The step engine starts only when we say. */
    struct record_options own = *options;
    own.start_system_calls = UINT64_MAX;
    own.max_steps = 0;
    /* Some programs order or hash things by their addresses. */
    personality(personality(UINT32_MAX) | ADDR_NO_RANDOMIZE);
    return tracer_record(&scheduler->engine, &own, error);
}
