/* A signal takes the monitor far longer than the kernel, so under a fast timer a thread would run only its
 * handler. It is then throttled: those signals stay blocked until its next system call, or for a
 * moment. To the program they merely come later, and it never sees the mask. The thread
 * itself restores that, before the call or once the monitor is gone. */
#include <errno.h>
#include <sys/syscall.h>

#include "recorder/translate/space.h"

enum {
    FIRST_QUEUED_SIGNAL = 32,
    /* With this many in a row, some were sent anew: a backlog holds one of each, unless they are queued. */
    FLOOD_LENGTH = FIRST_QUEUED_SIGNAL,
    LITTLE_PROGRESS = 1024, /* bytes of the ring */
};

static const double throttling_seconds = 0.001;

void flood_note_signal(struct translated_thread *thread, int signal)
{
    struct flood *flood = &thread->flood;
    siginfo_t details = {0};
    ptrace(PTRACE_GETSIGINFO, thread->tracee->tid, 0, &details);
    /* A fault while its signal is blocked would kill the program. */
    bool may_be_fault =
        signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGTRAP;
    bool counts = !may_be_fault && (details.si_code == SI_TIMER || signal < FIRST_QUEUED_SIGNAL);
    if (counts && flood->length >= FLOOD_LENGTH)
        flood->length = FLOOD_LENGTH - 1;
    else if (counts && thread->cursor - flood->return_cursor < LITTLE_PROGRESS)
        flood->length++;
    else
        *flood = (struct flood){0};
    flood->signals |= counts ? signal_bit(signal) : 0;
}

void flood_note_return(struct translated_thread *thread)
{
    thread->flood.return_cursor = thread->cursor;
    thread->flood.wants_throttling = thread->flood.length >= FLOOD_LENGTH;
}

bool throttling_begin(struct translated_thread *thread)
{
    struct flood *flood = &thread->flood;
    struct tracer *tracer = thread->space->tracer;
    if (!flood->wants_throttling || thread->is_outside)
        return false;
    flood->wants_throttling = false;
    uint64_t mask = thread->slot->own_mask = tracee_blocked_signals(thread->tracee);
    thread->slot->is_throttled = true;
    tracee_block_signals(thread->tracee, mask | flood->signals);
    flood->throttling_end = read_seconds() + throttling_seconds;
    tracer->wake_time = tracer->wake_time ?: flood->throttling_end;
    return true;
}

void throttling_end(struct translated_thread *thread)
{
    if (thread->slot->is_throttled)
        tracee_block_signals(thread->tracee, thread->slot->own_mask);
    thread->slot->is_throttled = false;
    thread->flood.throttling_end = 0;
}

/* If the runtime's call went ahead, a signal would come before the program's every time. So the thread enters
 * that instead. */
void throttling_end_in_call(struct translated_thread *thread)
{
    struct user_regs_struct *registers = &thread->tracee->registers;
    throttling_end(thread);
    if (registers->orig_rax != SYS_rt_sigprocmask)
        return;
    if (advance_to_call(thread)) {
        registers->rcx = registers->rip += SYSTEM_CALL_LENGTH;
        registers->r11 = registers->eflags;
        registers->orig_rax = registers->rax;
        registers->rax = -ENOSYS;
    }
    tracee_set_registers(thread->tracee);
}

void floods_attend(struct tracer *tracer)
{
    if (!tracer->wake_time || read_seconds() < tracer->wake_time)
        return;
    tracer->wake_time = 0;
    array_for_each (process, &tracer->processes) {
        array_for_each (tracee, &(*process)->threads) {
            const struct translated_thread *thread = (*tracee)->own;
            bool is_throttled = thread && (*tracee)->state == TRACEE_RUNNING && thread->slot->is_throttled;
            double end = is_throttled ? thread->flood.throttling_end : 0;
            if (end > read_seconds())
                tracer->wake_time = MIN(tracer->wake_time ?: end, end);
            else if (end)
                ptrace(PTRACE_INTERRUPT, (*tracee)->tid, 0, 0);
        }
    }
}
