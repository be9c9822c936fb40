/* Following threads into system calls and out of them: futexes, sleeps and yields. */
#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/util.h"
#include "schedule/scheduler.h"

enum {
    MUTEX_OWNER_OFFSET = 8,
    MUTEX_CONTENDED = 2,
};

static const double yield_seconds = 0.01;

void pause_thread(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    thread->activity = ACTIVITY_PAUSED;
    thread->wait = (struct wait){.wake = scheduler->clock + yield_seconds};
}

void wake_thread(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    if (thread->activity != ACTIVITY_READY)
        scheduler->idleness = 0;
    thread->activity = ACTIVITY_READY;
    thread->wait = (struct wait){0};
}

static bool read_timeout(const struct scheduler *scheduler, struct wait *wait, uint64_t address,
                         clockid_t clock, bool is_absolute)
{
    struct timespec given, now = {0};
    if (pread(scheduler->process->memory, &given, sizeof given, address) != sizeof given ||
        (is_absolute && clock_gettime(clock, &now)))
        return false;
    double seconds = (double)given.tv_sec - now.tv_sec + ((double)given.tv_nsec - now.tv_nsec) / 1e9;
    wait->wake = scheduler->clock + MAX(seconds, 0);
    return wait->has_timeout = true;
}

static struct wait sleep_of(const struct scheduler *scheduler, clockid_t clock, int flags, uint64_t time)
{
    bool is_plain = clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_BOOTTIME;
    struct wait wait = {ACTIVITY_PAUSED, .is_relative = !(flags & TIMER_ABSTIME)};
    return is_plain && read_timeout(scheduler, &wait, time, clock, !wait.is_relative)
               ? wait
               : (struct wait){ACTIVITY_IN_KERNEL};
}

static bool is_thread_id(const struct scheduler *scheduler, uint64_t address)
{
    array_for_each (thread, &scheduler->threads)
        if ((*thread)->tracee && (*thread)->tracee->clear_tid_address == address)
            return true;
    return false;
}

/* Another process may wake a futex that is not private. */
static struct wait futex_wait_of(const struct scheduler *scheduler, const struct user_regs_struct *call)
{
    int operation = (int)call->rsi & FUTEX_CMD_MASK;
    bool has_bits = operation == FUTEX_WAIT_BITSET;
    bool may_be_mutex = !has_bits && !call->r10 && (uint32_t)call->rdx == MUTEX_CONTENDED;
    struct wait wait = {ACTIVITY_WAITING, may_be_mutex ? call->rdi : 0};
    clockid_t clock = call->rsi & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    return (has_bits || operation == FUTEX_WAIT) &&
                   (call->rsi & FUTEX_PRIVATE_FLAG || is_thread_id(scheduler, call->rdi)) &&
                   (!call->r10 || read_timeout(scheduler, &wait, call->r10, clock, has_bits))
               ? wait
               : (struct wait){ACTIVITY_IN_KERNEL};
}

static struct wait wait_of(const struct scheduler *scheduler, const struct user_regs_struct *call)
{
    switch (call->orig_rax) {
    case SYS_futex:
        return futex_wait_of(scheduler, call);
    case SYS_nanosleep:
        return sleep_of(scheduler, CLOCK_MONOTONIC, 0, call->rdi);
    case SYS_clock_nanosleep:
        return sleep_of(scheduler, (clockid_t)call->rdi, (int)call->rsi, call->rdx);
    default:
        return (struct wait){ACTIVITY_IN_KERNEL};
    }
}

/* One whose time has run out is left as if it still slept, whether or not we had seen it block. */
static void leave_call(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    const struct user_regs_struct *call = &thread->registers;
    int64_t timeout_result = thread->wait.activity == ACTIVITY_PAUSED ? 0 : -ETIMEDOUT;
    if (call->orig_rax == SYS_sched_yield)
        pause_thread(scheduler, thread);
    else if (!thread->wait.has_timeout || (int64_t)call->rax != timeout_result)
        wake_thread(scheduler, thread);
    else
        thread->activity = thread->wait.activity;
    scheduler->has_new_code |= call->orig_rax == SYS_mmap && call->rdx & PROT_EXEC;
}

static void follow_thread(struct scheduler *scheduler, struct scheduled_thread *thread,
                          enum waiting_place place)
{
    enum waiting_place before = thread->place;
    bool is_current = thread == scheduler->current;
    thread->is_stopped = true;
    thread->place = place;
    thread->registers = control_registers(thread->tracee);
    if (place == WAITS_AT_STOP && !control_repeats_stop(thread->tracee)) {
        thread->has_arrived = true;
        scheduler->has_stepped |= is_current && before == WAITS_AT_STOP;
    } else if (place == WAITS_BEFORE_CALL) {
        thread->wait = wait_of(scheduler, &thread->registers);
        scheduler->calls_in_turn++;
    } else if (place == WAITS_AFTER_CALL) {
        leave_call(scheduler, thread);
    } else if (before == WAITS_BEFORE_CALL) {
        wake_thread(scheduler, thread);
    }
}

void follow_threads(struct scheduler *scheduler)
{
    array_for_each (each, &scheduler->threads) {
        struct scheduled_thread *thread = *each;
        enum waiting_place place = thread->tracee ? control_place(thread->tracee) : WAITS_NOT;
        if (!place)
            thread->is_stopped = false;
        else if (!thread->is_stopped || place != thread->place)
            follow_thread(scheduler, thread, place);
    }
}

/* glibc's mutexes name their owner. */
static const struct scheduled_thread *awaited_owner(const struct scheduler *scheduler,
                                                    const struct scheduled_thread *waiter)
{
    if (waiter->activity != ACTIVITY_WAITING || !waiter->wait.mutex)
        return NULL;
    int owner = (int)process_word(scheduler->process, waiter->wait.mutex + MUTEX_OWNER_OFFSET);
    array_for_each (thread, &scheduler->threads)
        if ((*thread)->tracee && (*thread)->tid == owner)
            return *thread;
    return NULL;
}

/* A thread that waits for its own mutex may be using it as a semaphore. */
bool has_lock_cycle(const struct scheduler *scheduler)
{
    array_for_each (start, &scheduler->threads) {
        const struct scheduled_thread *at = awaited_owner(scheduler, *start);
        for (size_t i = 0; at && at != *start && i < scheduler->threads.count; i++)
            if ((at = awaited_owner(scheduler, at)) == *start)
                return true;
    }
    return false;
}
