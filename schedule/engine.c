/* The scheduler's engine is the translator's, with hooks that note births, signals and endings. */
#include <sys/personality.h>
#include <sys/syscall.h>

#include "base/util.h"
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

static bool add_thread(struct scheduler *scheduler, struct tracee *tracee)
{
    struct scheduled_thread *thread =
        array_reserve(&scheduler->threads, 1) ? calloc(1, sizeof *thread) : NULL;
    if (!thread)
        return false;
    *thread = (struct scheduled_thread){scheduler->threads.count + 1, tracee->tid, tracee};
    scheduler->threads.items[scheduler->threads.count++] = thread;
    scheduler->idleness = 0;
    return true;
}

static bool start(struct tracee *tracee, enum origin origin, struct tracee *parent, struct error *error)
{
    struct scheduler *scheduler = scheduler_of(tracee->process);
    if (!translate_engine.start(tracee, origin, parent, error))
        return false;
    if (!control_covers(tracee))
        return true;
    if (!scheduler->threads.count) {
        scheduler->process = tracee->process;
        scheduler->has_new_code = true;
        scheduler->last_turn_at = read_seconds();
        scheduler->first_process_count = scheduler->tracer->processes.count;
        if (!add_thread(scheduler, parent))
            return FAIL_NO_MEMORY(error);
    }
    return add_thread(scheduler, tracee) || FAIL_NO_MEMORY(error);
}

static bool prepare(struct tracer *tracer, struct error *error)
{
    ((struct scheduler *)tracer->engine)->tracer = tracer;
    return translate_engine.prepare(tracer, error);
}

static bool absorb(struct tracee *tracee)
{
    struct scheduler *scheduler = scheduler_of(tracee->process);
    struct scheduled_thread *thread = thread_of(tracee);
    if (translate_engine.absorb(tracee))
        return true;
    int signal = WSTOPSIG(tracee->status);
    if (!thread || scheduler->has_ended || !is_signal_stop(tracee->status) || !dumps_core(signal) ||
        !tracee_get_registers(tracee))
        return false;
    struct snapshot_thread view = {0};
    translate_engine.view(tracee, &view);
    thread->registers = view.registers;
    scheduler->fault =
        (struct ending){ENDING_SIGNAL, signal, place_of_address(scheduler, view.registers.rip)};
    if (scheduler->policy->see_fault)
        scheduler->policy->see_fault(scheduler, thread);
    return false;
}

static uint64_t deliver(struct tracee *tracee, int signal)
{
    struct scheduled_thread *thread = thread_of(tracee);
    if (thread) {
        wake_thread(scheduler_of(tracee->process), thread);
        thread->is_stopped = thread->has_arrived = false;
        thread->place = WAITS_ELSEWHERE;
    }
    return translate_engine.deliver(tracee, signal);
}

static bool decides_ending(const struct scheduler *scheduler, const struct process *process)
{
    return scheduler->threads.count ? process == scheduler->process : process->is_first;
}

static void finish(struct tracee *tracee)
{
    struct scheduler *scheduler = scheduler_of(tracee->process);
    struct scheduled_thread *thread = thread_of(tracee);
    translate_engine.finish(tracee);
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

/* At a fatal signal, or when the translator cannot go on. */
static void release(struct tracee *tracee)
{
    struct scheduler *scheduler = scheduler_of(tracee->process);
    struct scheduled_thread *thread = thread_of(tracee);
    struct ending ending = scheduler->fault;
    if (!ending.kind && is_signal_stop(tracee->status))
        ending = (struct ending){ENDING_SIGNAL, WSTOPSIG(tracee->status)};
    translate_engine.release(tracee);
    if (thread)
        *thread = (struct scheduled_thread){thread->number, thread->tid, .activity = ACTIVITY_GONE};
    if (decides_ending(scheduler, tracee->process))
        scheduler_end(scheduler, tracee->process->has_ended ? ending : (struct ending){ENDING_NONE});
}

/* If it has not ended yet, it has executed another program. */
static void free_process(struct process *process)
{
    struct scheduler *scheduler = scheduler_of(process);
    translate_engine.free_process(process);
    if (process != scheduler->process)
        return;
    array_for_each (thread, &scheduler->threads)
        (*thread)->tracee = NULL;
    scheduler->process = NULL;
    scheduler_end(scheduler, (struct ending){ENDING_NONE});
}

static void attend(struct tracer *tracer)
{
    translate_engine.attend(tracer);
    scheduler_attend((struct scheduler *)tracer->engine);
}

bool scheduler_record(struct scheduler *scheduler, const struct record_options *options, struct error *error)
{
    struct engine *engine = &scheduler->engine;
    *engine = translate_engine;
    engine->prepare = prepare;
    engine->start = start;
    engine->absorb = absorb;
    engine->attend = attend;
    engine->deliver = deliver;
    engine->finish = finish;
    engine->release = release;
    engine->free_process = free_process;
    ZydisDecoderInit(&scheduler->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    struct record_options own = *options;
    own.threads = THREADS_SCHEDULED;
    /* Some programs order or hash things by their addresses. */
    personality(personality(UINT32_MAX) | ADDR_NO_RANDOMIZE);
    return tracer_record(&scheduler->engine, &own, error);
}
