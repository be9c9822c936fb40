#include "recorder/translate/control.h"

#include "recorder/translate/events.h"

bool control_covers(const struct tracee *tracee)
{
    const struct translated_thread *thread = tracee->own;
    return thread && thread->taker.is_scheduled;
}

enum waiting_place control_place(const struct tracee *tracee)
{
    const struct translated_thread *thread = tracee->own;
    LOCK_SPACE(thread->space);
    struct stub_site site = site_of(thread);
    return !thread->taker.is_waiting       ? WAITS_NOT
           : site.is_stop                  ? WAITS_AT_STOP
           : site.kind == SITE_BEFORE_CALL ? WAITS_BEFORE_CALL
           : site.kind == SITE_AFTER_CALL  ? WAITS_AFTER_CALL
                                           : WAITS_ELSEWHERE;
}

struct user_regs_struct control_registers(const struct tracee *tracee)
{
    const struct slot *slot = ((const struct translated_thread *)tracee->own)->slot;
    struct user_regs_struct registers = {
        .orig_rax = slot->call, .rip = slot->target, .fs_base = tracee->registers.fs_base};
    for (unsigned reg = 0; reg < R_GENERAL_COUNT; reg++)
        *user_register(&registers, reg) = slot->saved[reg];
    restore_flags(&registers, slot->flags);
    return registers;
}

/* Only a dump or a snapshot makes it so, and then instructions are counted. */
bool control_repeats_stop(const struct tracee *tracee)
{
    struct translated_thread *thread = tracee->own;
    LOCK_SPACE(thread->space);
    uint64_t before = thread->taker.stop_count;
    thread->taker.stop_count = count_at_site(thread) + 1;
    return is_logged(thread) && before == thread->taker.stop_count;
}

/* It also sleeps while it asks, so that is looked at second. */
bool control_is_blocked(const struct tracee *tracee)
{
    const struct translated_thread *thread = tracee->own;
    return proc_state(tracee->tid) == 'S' && thread->slot->state == STATE_RUNNING;
}

bool control_give_turn(struct tracee *tracee, bool is_timed)
{
    struct translated_thread *thread = tracee->own;
    LOCK_SPACE(thread->space);
    if (!thread->taker.is_waiting || !turn_hand_to(thread, is_timed))
        return false;
    answer_request(thread);
    server_let_go(thread);
    return true;
}

void control_end_call(struct tracee *tracee)
{
    struct user_regs_struct *registers = &tracee->registers;
    if (hold_thread(tracee) && tracee->is_held && tracee_get_registers(tracee) &&
        (int64_t)registers->orig_rax >= 0 && is_restart_result((int64_t)registers->rax) &&
        registers->rip >= ARENA_ADDRESS + ARENA_BLOCKS) {
        registers->rax = 0;
        registers->orig_rax = -1;
        tracee_set_registers(tracee);
    }
    resume_held(tracee->process);
}

void control_write(struct tracee *tracee, uint64_t address, const void *bytes, size_t size)
{
    struct translated_thread *thread = tracee->own;
    LOCK_SPACE(thread->space);
    if (!size || pwrite(tracee->process->memory, bytes, size, (off_t)address) < 0)
        return;
    writers_note_write(tracee->process->writers, address, size, thread->slot->time);
    log_stop(thread, count_at_site(thread), thread->slot->target, thread->slot->saved[R_RCX]);
    if (is_logged(thread))
        memory_log_bytes(thread->space->log->memory, thread->stream, address, size);
}

void control_stop_at(struct process *process, uint64_t address, bool stops_there)
{
    struct space *space = process->own;
    LOCK_SPACE(space);
    stops_choose(&space->cache, address, stops_there);
}

void control_stop_everywhere(struct process *process, bool stops_everywhere)
{
    struct space *space = process->own;
    LOCK_SPACE(space);
    stops_choose_all(&space->cache, stops_everywhere);
}
