#include "recorder/ptrace/tracee.h"

#include <elf.h>
#include <errno.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <time.h>
#include <x86intrin.h>

#include "base/util.h"

enum {
    PATIENCE_MS = 100,
    CLOCK_TRIES = 4,
};

uint64_t read_clock(void)
{
    _mm_lfence();
    uint64_t time = __rdtsc();
    _mm_lfence();
    return time;
}

double read_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* The tightest of a few tries, since we may be preempted between the two clocks. */
struct clock_reading read_both_clocks(void)
{
    struct clock_reading best = {0};
    uint64_t tightest = UINT64_MAX;
    for (int i = 0; i < CLOCK_TRIES; i++) {
        uint64_t before = read_clock();
        double seconds = read_seconds();
        uint64_t after = read_clock();
        if (after - before < tightest) {
            tightest = after - before;
            best = (struct clock_reading){after, seconds};
        }
    }
    return best;
}

struct tracee *tracee_of(const struct tracer *tracer, int tid)
{
    array_for_each (process, &tracer->processes)
        array_for_each (thread, &(*process)->threads)
            if ((*thread)->tid == tid && (*thread)->state != TRACEE_EXITED)
                return *thread;
    return NULL;
}

bool collect_stop(struct tracer *tracer)
{
    struct stop stop;
    if (!array_reserve(&tracer->stops, 2) || (stop.tid = waitpid(-1, &stop.status, __WALL | WNOHANG)) <= 0)
        return false;
    tracer->stops.items[tracer->stops.count++] = stop;
    return true;
}

bool take_stop(struct tracer *tracer, int tid, int *status)
{
    array_for_each (stop, &tracer->stops) {
        if (stop->tid == tid) {
            *status = stop->status;
            memmove(stop, stop + 1, (--tracer->stops.count - (stop - tracer->stops.items)) * sizeof *stop);
            return true;
        }
    }
    return false;
}

void put_back_stop(struct tracee *tracee)
{
    /* There is room: taking the stop left some. */
    struct tracer *tracer = tracee->process->tracer;
    tracer->stops.items[tracer->stops.count++] = (struct stop){tracee->tid, tracee->status};
}

void tracee_resume(struct tracee *tracee, enum __ptrace_request how, int signal)
{
    /* It fails only if the thread was killed meanwhile, and then its end is reported. */
    ptrace(how, tracee->tid, 0, (long)signal);
    if (tracee->state != TRACEE_IN_VFORK)
        tracee->state = TRACEE_RUNNING;
}

/* A thread group's leader that is killed reports nothing until the others are gone. */
static bool is_dead(int tid)
{
    CLEANUP(free_bytes) byte_array status = {0};
    return !proc_read(tid, "status", &status) || strstr((char *)status.items, "\nState:\tZ");
}

bool tracee_wait(struct tracee *tracee)
{
    struct tracer *tracer = tracee->process->tracer;
    while (!take_stop(tracer, tracee->tid, &tracee->status)) {
        if (collect_stop(tracer))
            continue;
        struct signalfd_siginfo signal;
        bool is_quiet = poll(&(struct pollfd){tracer->child_signals, POLLIN}, 1, PATIENCE_MS) == 0;
        if ((is_quiet || read(tracer->child_signals, &signal, sizeof signal) < 0) && is_dead(tracee->tid))
            return false;
    }
    bool lives = WIFSTOPPED(tracee->status) && stop_event(tracee->status) != PTRACE_EVENT_EXIT;
    if (WIFSTOPPED(tracee->status))
        tracee->state = TRACEE_STOPPED;
    if (!lives)
        put_back_stop(tracee);
    return lives;
}

bool tracee_get_registers(struct tracee *tracee)
{
    return tracee->state == TRACEE_IN_VFORK ||
           ptrace(PTRACE_GETREGS, tracee->tid, 0, &tracee->registers) == 0;
}

void tracee_set_registers(struct tracee *tracee)
{
    ptrace(PTRACE_SETREGS, tracee->tid, 0, &tracee->registers);
}

uint64_t tracee_blocked_signals(const struct tracee *tracee)
{
    uint64_t mask = 0;
    ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof mask, &mask);
    return mask;
}

void tracee_block_signals(const struct tracee *tracee, uint64_t mask)
{
    ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof mask, &mask);
}

uint64_t process_word(const struct process *process, uint64_t address)
{
    uint64_t word;
    return pread(process->memory, &word, sizeof word, address) == sizeof word ? word : 0;
}

void tracee_undo_waking(struct tracee *tracee)
{
    struct user_regs_struct *registers = &tracee->registers;
    if (tracee_get_registers(tracee) && (int64_t)registers->orig_rax >= 0 &&
        registers->orig_rax != SYS_close && (int64_t)registers->rax == -EINTR) {
        registers->rax = RESTART_UNLESS_HANDLED;
        tracee_set_registers(tracee);
    }
}

uint64_t process_find_system_call(const struct process *process)
{
    uint8_t code[2 * PAGE_BYTES];
    uint64_t start = proc_auxiliary(process->pid, AT_SYSINFO_EHDR);
    ssize_t size = start ? pread(process->memory, code, sizeof code, start) : 0;
    const uint8_t *found = size > 0 ? memmem(code, size, "\x0f\x05", SYSTEM_CALL_LENGTH) : NULL;
    return found ? start + (found - code) : 0;
}

int64_t tracee_call(struct tracee *tracee, uint64_t address, long number, const uint64_t arguments[6])
{
    static const uint8_t carriers[] = {R_RDI, R_RSI, R_RDX, R_R10, R_R8, R_R9};
    struct user_regs_struct saved = tracee->registers;
    uint64_t blocked = tracee_blocked_signals(tracee);
    tracee_block_signals(tracee, UINT64_MAX);
    tracee->registers.rip = address;
    tracee->registers.rax = number;
    tracee->registers.orig_rax = -1;
    for (size_t i = 0; i < COUNT_OF(carriers); i++)
        *user_register(&tracee->registers, carriers[i]) = arguments[i];
    tracee_set_registers(tracee);
    int postponed = 0, stops = 0;
    while (stops < 2 && (!postponed || postponed == SIGSTOP)) {
        tracee_resume(tracee, PTRACE_SYSCALL, 0);
        if (!tracee_wait(tracee))
            return -ESRCH;
        stops += WSTOPSIG(tracee->status) == SYSTEM_CALL_STOP;
        postponed = is_signal_stop(tracee->status) ? WSTOPSIG(tracee->status) : postponed;
    }
    int64_t result = stops == 2 && tracee_get_registers(tracee) ? (int64_t)tracee->registers.rax : -ENOSYS;
    tracee->registers = saved;
    tracee_set_registers(tracee);
    tracee_block_signals(tracee, blocked);
    if (postponed == SIGSTOP)
        kill(tracee->process->pid, SIGSTOP);
    return result;
}

bool tracee_enter_handler(struct tracee *tracee, int signal, uint64_t *resume_address)
{
    tracee_resume(tracee, PTRACE_SINGLESTEP, signal);
    if (!tracee_wait(tracee))
        return false;
    if (!is_signal_stop(tracee->status) || WSTOPSIG(tracee->status) != SIGTRAP ||
        !tracee_get_registers(tracee)) {
        put_back_stop(tracee);
        return false;
    }
    /* The handler's third argument is its context. */
    *resume_address = process_word(tracee->process,
                                   tracee->registers.rdx + offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP]));
    return true;
}
