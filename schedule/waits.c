/* The system calls that the scheduler plays itself: futexes, sleeps and yields. */
#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/util.h"
#include "linux/system_call.h"
#include "schedule/scheduler.h"

enum {
    MUTEX_OWNER_OFFSET = 8,
    MUTEX_CONTENDED = 2,
};

static const double yield_seconds = 0.01;

void pause_thread(struct scheduler *scheduler, struct scheduled_thread *thread, double seconds)
{
    thread->activity = ACTIVITY_PAUSED;
    thread->wait.wake = scheduler->clock + (seconds ?: yield_seconds);
}

/* False if the kernel should judge the arguments. */
static bool read_timeout(struct scheduler *scheduler, struct wait *wait, uint64_t address, clockid_t clock,
                         bool is_absolute)
{
    struct timespec given, now = {0};
    if (pread(scheduler->process->memory, &given, sizeof given, address) != sizeof given ||
        given.tv_sec < 0 || (uint64_t)given.tv_nsec >= 1000000000 ||
        (is_absolute && clock_gettime(clock, &now)))
        return false;
    double seconds = MAX((double)(given.tv_sec - now.tv_sec) + (given.tv_nsec - now.tv_nsec) / 1e9, 0);
    wait->deadline = read_seconds() + seconds;
    wait->wake = scheduler->clock + seconds;
    return true;
}

static void enter_sleep(struct scheduler *scheduler, struct scheduled_thread *thread, clockid_t clock,
                        int flags, uint64_t time)
{
    bool is_plain = clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC || clock == CLOCK_BOOTTIME;
    if (!is_plain || !read_timeout(scheduler, &thread->wait, time, clock, flags & TIMER_ABSTIME))
        return;
    thread->activity = ACTIVITY_PAUSED;
    thread->wait.is_played = true;
    thread->wait.is_relative = !(flags & TIMER_ABSTIME);
}

static bool is_thread_id(const struct scheduler *scheduler, uint64_t address)
{
    array_for_each (thread, &scheduler->threads)
        if ((*thread)->tracee && (*thread)->tracee->clear_tid_address == address)
            return true;
    return false;
}

static bool holds_value(const struct scheduler *scheduler, uint64_t address, uint32_t value)
{
    uint32_t word;
    return pread(scheduler->process->memory, &word, sizeof word, address) == sizeof word && word == value;
}

/* Another process may wake a futex that is not private. */
static void enter_futex_wait(struct scheduler *scheduler, struct scheduled_thread *thread, bool has_bits)
{
    const struct user_regs_struct *call = &thread->tracee->registers;
    struct wait wait = {true,      -ETIMEDOUT,
                        call->rdi, ++scheduler->wait_count,
                        call->rdx, has_bits ? call->r9 : FUTEX_BITSET_MATCH_ANY};
    wait.may_be_mutex = !has_bits && !call->r10 && wait.value == MUTEX_CONTENDED;
    clockid_t clock = call->rsi & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    if (!(call->rsi & FUTEX_PRIVATE_FLAG || is_thread_id(scheduler, wait.futex)) || !wait.bits ||
        !holds_value(scheduler, wait.futex, wait.value) ||
        (call->r10 && !read_timeout(scheduler, &wait, call->r10, clock, has_bits)))
        return;
    thread->wait = wait;
    thread->activity = ACTIVITY_WAITING;
}

static void wake_thread(struct scheduler *scheduler, struct scheduled_thread *thread, bool is_played)
{
    thread->activity = ACTIVITY_READY;
    thread->wait = (struct wait){is_played};
    scheduler->idleness = 0;
}

/* The longest waiting go first. */
static unsigned wake_futex(struct scheduler *scheduler, uint64_t futex, uint32_t most, uint32_t bits)
{
    unsigned count = 0;
    for (; count < MAX(most, 1); count++) {
        struct scheduled_thread *first = NULL;
        array_for_each (thread, &scheduler->threads) {
            const struct wait *wait = &(*thread)->wait;
            if ((*thread)->activity == ACTIVITY_WAITING && wait->futex == futex && wait->bits & bits &&
                (!first || wait->order < first->wait.order))
                first = *thread;
        }
        if (!first)
            break;
        wake_thread(scheduler, first, true);
    }
    return count;
}

/* The kernel gets every wake too, for those that wait in there. A waiter must cope with a needless wake, so
 * the rarer operations wake all. */
static void enter_futex(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    const struct user_regs_struct *call = &thread->tracee->registers;
    int operation = (int)call->rsi & FUTEX_CMD_MASK;
    if (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET)
        enter_futex_wait(scheduler, thread, operation == FUTEX_WAIT_BITSET);
    else if (operation == FUTEX_WAKE || operation == FUTEX_WAKE_BITSET)
        thread->wait.woken = wake_futex(scheduler, call->rdi, call->rdx,
                                        operation == FUTEX_WAKE ? FUTEX_BITSET_MATCH_ANY : call->r9);
    else if (operation == FUTEX_REQUEUE || operation == FUTEX_CMP_REQUEUE || operation == FUTEX_WAKE_OP)
        thread->wait.woken = wake_futex(scheduler, call->rdi, INT_MAX, FUTEX_BITSET_MATCH_ANY) +
                             wake_futex(scheduler, call->r8, INT_MAX, FUTEX_BITSET_MATCH_ANY);
}

void enter_call(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    const struct user_regs_struct *call = &thread->tracee->registers;
    thread->wait = (struct wait){0};
    switch (call->orig_rax) {
    case SYS_futex:
        return enter_futex(scheduler, thread);
    case SYS_nanosleep:
        return enter_sleep(scheduler, thread, CLOCK_MONOTONIC, 0, call->rdi);
    case SYS_clock_nanosleep:
        return enter_sleep(scheduler, thread, (clockid_t)call->rdi, (int)call->rsi, call->rdx);
    case SYS_sched_yield:
        thread->wait.is_played = true;
        return pause_thread(scheduler, thread, 0);
    default:
        /* A child process must not inherit them. */
        if (system_call_is(call->orig_rax, CALL_SPAWNS))
            lift_breakpoints(scheduler);
    }
}

void play_call(struct scheduled_thread *thread)
{
    if (!thread->wait.is_played)
        return;
    thread->wait.is_played = false;
    thread->tracee->registers.orig_rax = -1;
    thread->tracee->registers.rax = thread->wait.result;
    tracee_set_registers(thread->tracee);
}

void leave_call(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    struct user_regs_struct *call = &thread->tracee->registers;
    if (thread->wait.woken && (int64_t)call->rax >= 0) {
        call->rax += thread->wait.woken;
        tracee_set_registers(thread->tracee);
    }
    if (thread->activity == ACTIVITY_IN_KERNEL)
        wake_thread(scheduler, thread, false);
    thread->wait = (struct wait){0};
    if (system_call_is(call->orig_rax, CALL_SENDS_SIGNAL))
        wake_signalled(scheduler);
    scheduler->has_new_code |= call->orig_rax == SYS_mmap && call->rdx & PROT_EXEC;
}

void wake_changed(struct scheduler *scheduler)
{
    array_for_each (thread, &scheduler->threads)
        if ((*thread)->activity == ACTIVITY_WAITING &&
            !holds_value(scheduler, (*thread)->wait.futex, (*thread)->wait.value))
            wake_thread(scheduler, *thread, false);
}

/* It makes its call for real, which the signal interrupts. One thread will do for the process's own. */
void wake_signalled(struct scheduler *scheduler)
{
    uint64_t taken = 0;
    array_for_each (thread, &scheduler->threads) {
        CLEANUP(free_bytes) byte_array status = {0};
        if (((*thread)->activity != ACTIVITY_WAITING && (*thread)->activity != ACTIVITY_PAUSED) ||
            !proc_read((*thread)->tid, "status", &status))
            continue;
        uint64_t ignored = proc_status_number(&status, "SigIgn", 16) |
                           ((signal_bit(SIGCHLD) | signal_bit(SIGWINCH) | signal_bit(SIGURG)) &
                            ~proc_status_number(&status, "SigCgt", 16));
        uint64_t pending = (proc_status_number(&status, "SigPnd", 16) |
                            (proc_status_number(&status, "ShdPnd", 16) & ~taken)) &
                           ~proc_status_number(&status, "SigBlk", 16) & ~ignored;
        taken |= pending;
        if (pending)
            wake_thread(scheduler, *thread, false);
    }
}

/* glibc's mutexes name their owner. */
static const struct scheduled_thread *awaited_owner(const struct scheduler *scheduler,
                                                    const struct scheduled_thread *waiter)
{
    if (waiter->activity != ACTIVITY_WAITING || !waiter->wait.may_be_mutex)
        return NULL;
    int owner = (int)process_word(scheduler->process, waiter->wait.futex + MUTEX_OWNER_OFFSET);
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
