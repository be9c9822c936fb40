/* Our memory counts against the program's `ulimit -v`, and our threads against its `ulimit -u`. When a call
 * fails that may have done so because of us, we get out of the way, and the program makes it again. */
#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "recorder/messages.h"
#include "recorder/translate/space.h"

enum {
    MARGIN = 1 << 20
};

const char address_limit_cause[] = "it needs the addresses that the translator took, under its `ulimit -v`";

static void read_limit(struct space *space, int tid)
{
    static const uint16_t calls[] = {SYS_mmap, SYS_mremap, SYS_brk, SYS_shmat};
    space->address_limit = proc_soft_limit(tid, RLIMIT_AS);
    for (size_t i = 0; i < COUNT_OF(calls) && space->address_limit != RLIM_INFINITY; i++)
        space->header->watched_calls[calls[i]] |= WATCH_AFTER | WATCH_ALWAYS;
}

void limits_watch(struct space *space, int tid)
{
    read_limit(space, tid);
    for (unsigned number = 0; number < WATCHED_CALL_COUNT; number++)
        if (number == SYS_setrlimit || number == SYS_prlimit64 || system_call_is(number, CALL_SPAWNS))
            space->header->watched_calls[number] |= WATCH_AFTER;
}

bool lacks_addresses(const struct translated_thread *thread, uint64_t size)
{
    CLEANUP(free_bytes) byte_array pages = {0};
    uint64_t limit = thread->space->address_limit;
    return limit != RLIM_INFINITY && proc_read(thread->tracee->tid, "statm", &pages) &&
           strtoull((char *)pages.items, NULL, 10) * PAGE_BYTES + size + MARGIN > limit;
}

bool lacks_addresses_for_stack(const struct translated_thread *thread)
{
    siginfo_t fault = {0};
    const struct tracee *tracee = thread->tracee;
    return thread->space->address_limit != RLIM_INFINITY && is_signal_stop(tracee->status) &&
           ptrace(PTRACE_GETSIGINFO, tracee->tid, 0, &fault) == 0 && fault.si_signo == SIGSEGV &&
           fault.si_code == SEGV_MAPERR && (uintptr_t)fault.si_addr >= tracee->registers.rsp - PAGE_BYTES &&
           (uintptr_t)fault.si_addr < thread->slot->stack_top &&
           lacks_addresses(thread, (uintptr_t)fault.si_addr - tracee->registers.rsp + MARGIN);
}

/* Threads that wait for us go on by themselves once we are gone, and by then our places are free. */
void retire_monitor(int pid)
{
    recorder_say(
        "process %d has reached its limit on processes, against which the monitor counts; the program "
        "goes on WITHOUT BEING RECORDED",
        pid);
    _exit(0);
}

/* What it asked for, if it was refused addresses. */
static uint64_t refused_size(const struct made_call *call)
{
    bool is_refused = call->result == (uint64_t)-ENOMEM;
    switch (call->number) {
    case SYS_mmap:
        return is_refused ? call->arguments[2] : 0;
    case SYS_mremap:
        return is_refused ? call->arguments[3] : 0;
    case SYS_shmat:
        return is_refused;
    case SYS_brk:
        return call->arguments[1] - MIN(call->result, call->arguments[1]);
    default:
        return 0;
    }
}

enum ptrace_request limits_after_call(struct translated_thread *thread)
{
    struct slot *slot = thread->slot;
    struct made_call call = call_in_registers(slot->call, slot->saved);
    call.result = slot->saved[R_RAX];
    if (call.number == SYS_setrlimit || call.number == SYS_prlimit64)
        read_limit(thread->space, thread->tracee->tid);
    uint64_t limit = thread->space->address_limit, size = refused_size(&call);
    bool lacks_process = system_call_is(call.number, CALL_SPAWNS) && call.result == (uint64_t)-EAGAIN;
    if (!lacks_process && (limit == RLIM_INFINITY || !size || size > limit))
        return REQUEST_NONE;
    slot->saved[R_RAX] = call.number;
    slot->target -= SYSTEM_CALL_LENGTH;
    return lacks_process ? REQUEST_RETIRE : REQUEST_RELEASE;
}
