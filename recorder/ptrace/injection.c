/* Having a stopped thread make a system call.
 *
 * It does so in a stub, which we put for the moment in the unused end of the vDSO. The rest of the stub runs
 * only if the monitor is killed meanwhile: it restores the mask and the registers, and goes back. */
#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "recorder/ptrace/tracee.h"

/* injection_stub.S. The saved values follow it. */
extern const uint8_t injection_stub[], injection_stub_end[];

static const uint8_t saved_registers[] = {R_RAX, R_RCX, R_RDX, R_RSI, R_RDI, R_R8, R_R9, R_R10, R_R11, R_RIP};

enum {
    STUB_ROOM = 256
};

uint64_t process_find_system_call(const struct process *process)
{
    uint8_t code[2 * PAGE_BYTES];
    uint64_t start = proc_auxiliary(process->pid, AT_SYSINFO_EHDR);
    ssize_t size = start ? pread(process->memory, code, sizeof code, start) : 0;
    const uint8_t *found = size > 0 ? memmem(code, size, "\x0f\x05", SYSTEM_CALL_LENGTH) : NULL;
    return found ? start + (found - code) : 0;
}

/* Section headers come last, and nothing reads them. */
static uint64_t find_room(const struct process *process)
{
    Elf64_Ehdr header;
    uint64_t start = proc_auxiliary(process->pid, AT_SYSINFO_EHDR);
    if (pread(process->memory, &header, sizeof header, (off_t)start) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return 0;
    return start + roundup(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr), PAGE_BYTES) - STUB_ROOM;
}

/* False if it could not. `before` gets what was there. */
static bool put_stub(struct tracee *tracee, uint64_t mask, uint8_t before[STUB_ROOM])
{
    struct process *process = tracee->process;
    struct user_regs_struct registers = tracee->registers;
    restart_call(&registers);
    uint8_t stub[STUB_ROOM] = {0};
    uint8_t *next = mempcpy(stub, injection_stub, (uintptr_t)injection_stub_end - (uintptr_t)injection_stub);
    next = mempcpy(next, &mask, sizeof mask);
    for (size_t i = 0; i < COUNT_OF(saved_registers); i++)
        next = mempcpy(next, user_register(&registers, saved_registers[i]), sizeof(uint64_t));
    off_t place = (off_t)(process->stub_address = process->stub_address ?: find_room(process));
    return place && pread(process->memory, before, STUB_ROOM, place) == STUB_ROOM &&
           pwrite(process->memory, stub, STUB_ROOM, place) == STUB_ROOM;
}

static void remove_stub(const struct process *process, int memory, const uint8_t before[STUB_ROOM])
{
    if (pwrite(memory, before, STUB_ROOM, (off_t)process->stub_address) < 0)
        return; /* It was killed. */
}

struct call_passes call_passes(void)
{
    static struct call_passes passes;
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    while (!passes.above_descriptor && getrandom(&passes, sizeof passes, 0) < 0 && errno == EINTR)
        continue;
    pthread_mutex_unlock(&lock);
    return passes;
}

/* The monitor has the filters that the program inherited, so a child of its own can try them. */
static bool would_be_fatal(long number, const uint64_t arguments[6])
{
    static enum {
        UNTRIED,
        HARMLESS,
        FATAL
    } verdicts[512];
    if (number >= (long)COUNT_OF(verdicts))
        return false;
    if (verdicts[number] == UNTRIED && prctl(PR_GET_SECCOMP)) {
        int status = 0;
        pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
        if (!child) {
            prctl(PR_SET_DUMPABLE, 0);
            syscall(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4],
                    arguments[5]);
            _exit(0);
        }
        if (child > 0 && waitpid(child, &status, __WALL) > 0 && WTERMSIG(status) == SIGSYS)
            verdicts[number] = FATAL;
    }
    return (verdicts[number] = verdicts[number] ?: HARMLESS) == FATAL;
}

int64_t tracee_call(struct tracee *tracee, uint64_t address, long number, const uint64_t arguments[6])
{
    static const uint8_t carriers[] = {R_RDI, R_RSI, R_RDX, R_R10, R_R8, R_R9};
    if (would_be_fatal(number, arguments) ||
        !old_filters_allow(&tracee->process->tracer->old_filters, number, arguments))
        return -EPERM;
    struct user_regs_struct saved = tracee->registers;
    uint64_t blocked = tracee_blocked_signals(tracee);
    uint8_t before[STUB_ROOM];
    bool has_stub = put_stub(tracee, blocked, before);
    tracee->registers.rip = has_stub ? tracee->process->stub_address : address;
    tracee->registers.rax = number;
    tracee->registers.orig_rax = -1;
    for (size_t i = 0; i < COUNT_OF(carriers); i++)
        *user_register(&tracee->registers, carriers[i]) = arguments[i];
    if (number == SYS_mmap)
        tracee->registers.r8 = (uint32_t)arguments[4] | (uint64_t)call_passes().above_descriptor << 32;
    else
        tracee->registers.r9 = call_passes().last_argument;
    tracee_set_registers(tracee);
    tracee_block_signals(tracee, UINT64_MAX);
    int postponed = 0, stops = 0;
    while (stops < 2 && (!postponed || postponed == SIGSTOP)) {
        /* The kernel queues a blocked signal again, with its details. */
        tracee_resume(tracee, PTRACE_SYSCALL, tracee->owed_signal);
        tracee->owed_signal = 0;
        if (!tracee_wait(tracee))
            return -ESRCH;
        unsigned long child;
        if (stop_event(tracee->status) == PTRACE_EVENT_CLONE &&
            ptrace(PTRACE_GETEVENTMSG, tracee->tid, 0, &child) == 0)
            tracee->born = (int)child;
        stops += WSTOPSIG(tracee->status) == SYSTEM_CALL_STOP;
        postponed = is_signal_stop(tracee->status) ? WSTOPSIG(tracee->status) : postponed;
    }
    int64_t result = stops == 2 && tracee_get_registers(tracee) ? (int64_t)tracee->registers.rax : -ENOSYS;
    tracee_block_signals(tracee, blocked);
    tracee->registers = saved;
    tracee_set_registers(tracee);
    if (has_stub)
        remove_stub(tracee->process, tracee->process->memory, before);
    if (postponed == SIGSTOP)
        kill(tracee->process->pid, SIGSTOP);
    return result;
}

void tracee_stop_again(struct tracee *tracee)
{
    if (stop_event(tracee->status) || WSTOPSIG(tracee->status) != SYSTEM_CALL_STOP)
        return;
    ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
    tracee_resume(tracee, PTRACE_CONT, 0);
    if (!tracee_wait(tracee))
        tracee->is_held = false;
    else
        tracee->was_in_group_stop = WSTOPSIG(tracee->status) != SIGTRAP;
}
