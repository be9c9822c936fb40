/* A new thread or process must not begin in the arena. It would share its parent's slot, or have no arena at
 * all, and so could not go on if the monitor were killed before it has seen to it. So the parent makes that
 * one call from the program's own code. It is moved there in one step, from where it asked.
 *
 * Among parallel threads a safe point comes first, which may have to wait, so the thread runs that itself and
 * then asks again. */
#include "recorder/translate/space.h"

void spawn_answer(struct translated_thread *thread)
{
    thread->slot->is_ready_to_spawn = false;
    thread->slot->answer = end_of_safe_point(thread);
    thread->ptrace_request = REQUEST_SPAWN;
}

void spawn_begin(struct translated_thread *thread)
{
    struct tracee *tracee = thread->tracee;
    uint64_t own_address = advance_to_call(thread);
    thread->wants_to_spawn = false;
    if (own_address) {
        thread->spawn_distance = tracee->registers.rip - own_address;
        tracee->registers.rip = own_address;
    }
    tracee_set_registers(tracee);
}

void spawn_end(struct translated_thread *thread)
{
    struct user_regs_struct *registers = &thread->tracee->registers;
    if (!thread->spawn_distance || !tracee_get_registers(thread->tracee))
        return;
    registers->rcx += registers->rcx == registers->rip ? thread->spawn_distance : 0;
    registers->rip += thread->spawn_distance;
    tracee_set_registers(thread->tracee);
    thread->spawn_distance = 0;
}
