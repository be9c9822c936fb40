/* Having a stopped thread make a system call.
 *
 * It does so in a stub, which we put for the moment in the unused end of the vDSO. The rest of the stub runs
 * only if the monitor is killed meanwhile: it restores the mask and the registers, and goes back. */
#include <assert.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/util.h"
#include "recorder/ptrace/tracee.h"

/* injection_stub.S. The saved values follow it. */
extern const uint8_t injection_stub[], injection_single[], injection_stub_end[];

static const uint8_t saved_registers[] = {R_RAX, R_RCX, R_RDX, R_RBX, R_RSI, R_RDI,
                                          R_R8,  R_R9,  R_R10, R_R11, R_RIP};

enum {
    STUB_ROOM = 320,
    MOST_BATCHED = 16,
    END_SIGNAL = SIGURG, /* of a batch; it does no harm if the monitor is gone by then */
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
    tracee->registers.rip =
        has_stub ? tracee->process->stub_address + ((uintptr_t)injection_single - (uintptr_t)injection_stub)
                 : address;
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

/* As the stub reads it. Each source is the address of an argument. */
struct batched_call {
    uint64_t number, sources[6], result, constants[6];
};

static_assert(offsetof(struct batched_call, result) == 56 && sizeof(struct batched_call) == 112,
              "the stub's");

struct batch {
    struct batched_call calls[MOST_BATCHED];
    char texts[MOST_BATCHED][32];
};

static void put_in_batch(struct batch *batch, uint64_t place, size_t index, const struct listed_call *call)
{
    struct batched_call *entry = &batch->calls[index];
    entry->number = call->number;
    for (size_t i = 0; i < COUNT_OF(entry->sources); i++) {
        entry->constants[i] = call->arguments[i];
        entry->sources[i] = place + ((uintptr_t)&entry->constants[i] - (uintptr_t)batch);
    }
    if (call->distance)
        entry->sources[call->taker] = place + ((uintptr_t)&entry[-call->distance].result - (uintptr_t)batch);
    if (!call->path)
        return;
    strncpy(batch->texts[index], call->path, sizeof *batch->texts - 1);
    entry->constants[0] = place + ((uintptr_t)batch->texts[index] - (uintptr_t)batch);
}

/* Until it has stopped in the call at `last`. Signals that others send meanwhile are sent again. */
static bool run_batch(struct tracee *tracee, uint64_t last)
{
    uint64_t postponed = 0;
    bool has_ended = false;
    while (!has_ended) {
        tracee_resume(tracee, PTRACE_CONT, 0);
        if (!tracee_wait(tracee) || !tracee_get_registers(tracee))
            return false;
        if (!is_signal_stop(tracee->status))
            continue;
        int signal = WSTOPSIG(tracee->status);
        has_ended =
            signal == END_SIGNAL && tracee->registers.rbx == last && tracee->registers.orig_rax == SYS_tkill;
        if (signal != END_SIGNAL && signal != SIGSTOP)
            return false;
        postponed |= has_ended ? 0 : signal_bit(signal);
    }
    /* Now the kernel drops the signal if the monitor is killed. */
    waitpid(tracee->tid, NULL, __WALL | WNOHANG);
    for (; postponed; postponed &= postponed - 1)
        kill(tracee->process->pid, __builtin_ctzll(postponed) + 1);
    return true;
}

static bool filters_allow_batch(void)
{
    int status = 0;
    pid_t child = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (!child) {
        prctl(PR_SET_DUMPABLE, 0);
        _exit(memfd_create("", 0) < 0 || close((int)syscall(SYS_open, "/", O_RDONLY)) ||
              madvise(NULL, 0, MADV_DONTFORK) || madvise(NULL, 0, MADV_DONTDUMP) ||
              syscall(SYS_tkill, gettid(), END_SIGNAL));
    }
    return child > 0 && waitpid(child, &status, __WALL) > 0 && !status;
}

bool can_batch_calls(const struct tracer *tracer)
{
    static bool is_known, are_allowed;
    if (!is_known)
        are_allowed = !prctl(PR_GET_SECCOMP) || filters_allow_batch();
    is_known = true;
    return are_allowed && !tracer->old_filters.count;
}

bool tracee_calls(struct tracee *tracee, struct listed_call *calls, size_t count)
{
    static const struct listed_call ending[] = {{SYS_gettid}, {SYS_tkill, {0, END_SIGNAL}, .distance = 1}};
    struct user_regs_struct saved = tracee->registers;
    struct batch batch = {0}, own;
    uint64_t place = (saved.rsp - RED_ZONE - sizeof batch) & -sizeof place;
    size_t total = count + COUNT_OF(ending);
    for (size_t i = 0; i < total && total < MOST_BATCHED; i++)
        put_in_batch(&batch, place, i, i < count ? &calls[i] : &ending[i - count]);
    int memory = tracee->process->memory;
    uint64_t blocked = tracee_blocked_signals(tracee);
    uint8_t before[STUB_ROOM];
    if (total >= MOST_BATCHED || pread(memory, &own, sizeof own, (off_t)place) != sizeof own ||
        !put_stub(tracee, blocked, before))
        return false;
    /* Unlike a write to `memory`, this fails where the thread could not write. */
    bool is_made = process_vm_writev(tracee->tid, &(struct iovec){&batch, sizeof batch}, 1,
                                     &(struct iovec){(void *)place, sizeof batch}, 1, 0) == sizeof batch;
    if (is_made) {
        tracee->registers.rip = tracee->process->stub_address;
        tracee->registers.rbx = place;
        tracee->registers.orig_rax = -1;
        tracee_set_registers(tracee);
        tracee_block_signals(tracee, ~signal_bit(END_SIGNAL));
        is_made = run_batch(tracee, place + (total - 1) * sizeof *batch.calls) &&
                  pread(memory, &batch, sizeof batch, (off_t)place) == sizeof batch;
        tracee_block_signals(tracee, blocked);
        tracee->registers = saved;
        tracee_set_registers(tracee);
    }
    for (size_t i = 0; i < count; i++)
        calls[i].result = (int64_t)batch.calls[i].result;
    remove_stub(tracee->process, memory, before);
    return pwrite(memory, &own, sizeof own, (off_t)place) > 0 && is_made;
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
