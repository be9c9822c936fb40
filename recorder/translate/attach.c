/* Bringing a running process under translation, and taking all that is ours out of it again. What the monitor
 * would have learnt from its system calls is read from the kernel instead. */
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "recorder/messages.h"
#include "recorder/translate/control.h"
#include "recorder/translate/events.h"

#define CALL(tracee, name, ...)                                                                              \
    tracee_call(tracee, process_find_system_call((tracee)->process), SYS_##name,                             \
                (const uint64_t[6]){__VA_ARGS__})

static uint64_t locked_size(int pid)
{
    CLEANUP(free_bytes) byte_array status = {0};
    proc_read(pid, "status", &status);
    return proc_status_number(&status, "VmLck", 10);
}

/* Only trying tells of mlockall's MCL_FUTURE. */
static bool locks_new_memory(struct tracee *tracee)
{
    uint64_t before = locked_size(tracee->tid);
    int64_t page = CALL(tracee, mmap, 0, PAGE_BYTES, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    bool locks = locked_size(tracee->tid) > before;
    if (page > 0)
        CALL(tracee, munmap, page, PAGE_BYTES);
    return locks;
}

static bool has_shadow_stack(int tid)
{
    CLEANUP(free_bytes) byte_array status = {0};
    return proc_read(tid, "status", &status) && strstr((char *)status.items, "\nx86_Thread_features:\tshstk");
}

/* No call is made in the process before this has passed for all its threads. */
static bool check_thread(struct tracee *tracee, struct error *error)
{
    old_filters *filters = &tracee->process->tracer->old_filters;
    if (!tracee_get_registers(tracee))
        return FAIL(error, "it was killed");
    if (tracee->registers.cs != CODE_SEGMENT_64)
        return FAIL(error, "it is a 32-bit program");
    if (is_in_arena(tracee->registers.rip))
        return FAIL(error, "its thread %d still waits in the code of a recording that was killed",
                    tracee->tid);
    if (tracee->registers.gs_base && tracee->registers.gs_base < ARENA_ADDRESS)
        return FAIL(error, "it uses %%gs, which the translator needs for itself");
    if (has_shadow_stack(tracee->tid))
        return FAIL(error, "it uses a shadow stack");
    if (!old_filters_read(filters, tracee->tid, error))
        return false;
    return (old_filters_allow(filters, SYS_futex, (uint64_t[6]){ARENA_ADDRESS, FUTEX_WAIT}) &&
            old_filters_allow(filters, SYS_futex, (uint64_t[6]){ARENA_ADDRESS, FUTEX_WAKE, 1}) &&
            old_filters_allow(filters, SYS_rt_sigprocmask,
                              (uint64_t[6]){SIG_SETMASK, ARENA_ADDRESS, 0, 8})) ||
           FAIL(error, "its seccomp filter forbids the translator's system calls; start it under "
                       "`reverse record`");
}

/* A monitor that was killed has left it behind. */
static bool remove_old_arena(struct process *process, struct error *error)
{
    CLEANUP(proc_free_mappings) proc_mappings mappings = {0};
    uint64_t end = ARENA_ADDRESS;
    proc_read_mappings(process->pid, false, &mappings);
    array_for_each (mapping, &mappings)
        if (mapping->start == end && mapping->shared && strncmp(mapping->path, "/memfd:reverse ", 15) == 0)
            end = mapping->end;
    array_for_each (thread, &process->threads)
        if ((*thread)->is_held && (*thread)->registers.gs_base >= end)
            return FAIL(error, "it uses %%gs, which the translator needs for itself");
    if (end > ARENA_ADDRESS)
        CALL(process->threads.items[0], munmap, ARENA_ADDRESS, end - ARENA_ADDRESS);
    return true;
}

/* The word that the kernel clears as the thread exits, or 0. The answer lies below the stack meanwhile. */
static uint64_t read_clear_tid_address(struct tracee *tracee)
{
    const struct process *process = tracee->process;
    uint64_t place = (tracee->registers.rsp - RED_ZONE - sizeof place) & -sizeof place;
    uint64_t before = process_word(process, place);
    if (CALL(tracee, prctl, PR_GET_TID_ADDRESS, place))
        return 0;
    uint64_t address = process_word(process, place);
    return pwrite(process->memory, &before, sizeof before, (off_t)place) > 0 ? address : 0;
}

/* A system call that we broke off is made again, from translated code. */
static void prepare_thread(struct tracee *tracee)
{
    restart_call(&tracee->registers);
    tracee->registers.orig_rax = -1;
    tracee->registers.gs_base = 0;
    tracee_set_registers(tracee);
    tracee->clear_tid_address = read_clear_tid_address(tracee);
    note_kernel_words(tracee);
}

static void warn_if_ring_alone(struct space *space)
{
    const struct log *log = space->log;
    LOCK_SPACE(space);
    if (!log->intervals.count && space->tracer->options->history_size)
        recorder_say("process %d has only its rings, and NO REPLAY%s, since %s", space->pid,
                     log->is_abandoned ? "" : " for now", log->is_abandoned ? log->absence : log->obstacle);
}

bool attach_process(struct process *process, struct error *error)
{
    struct tracee *first = process->threads.items[0];
    array_for_each (thread, &process->threads)
        if ((*thread)->is_held && !check_thread(*thread, error))
            return false;
    if (!remove_old_arena(process, error))
        return false;
    if (locks_new_memory(first))
        return FAIL(error, "it locks all its memory, which would take in the translator's");
    writers_watch_calls(process->writers, first->tid, true);
    array_for_each (thread, &process->threads)
        if ((*thread)->is_held)
            prepare_thread(*thread);
    array_for_each (thread, &process->threads)
        if ((*thread)->is_held && !translate_engine.start(*thread, ORIGIN_ATTACH, NULL, error))
            return false;
    struct space *space = process->own;
    if (log_is_kept(space->log)) {
        tracee_stop_again(first);
        take_snapshot(process);
    }
    warn_if_ring_alone(space);
    return true;
}

uint64_t read_program_break(struct tracee *tracee)
{
    return MAX(CALL(tracee, brk, 0), 0);
}

/* Its snapshots are its children, so it must reap them once they are dead. */
bool withdraw_from_process(struct process *process)
{
    struct space *space = process->own;
    if (space->log) {
        LOCK_SPACE(space);
        log_abandon(space->log, "recording was stopped");
        follow_log(space);
    }
    hold_process(process);
    array_for_each (place, &process->threads) {
        struct tracee *tracee = *place;
        if (tracee->is_held && !is_entering_call(tracee) && tracee_get_registers(tracee)) {
            frozen_reap(tracee);
            return !process->frozen.count && space_unmap(tracee);
        }
    }
    return false;
}
