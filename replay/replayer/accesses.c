/* Listing the accesses of a span, in which the client seeks races. */
#include "replay/replayer/answers.h"

enum {
    ROOM = PAYLOAD_SIZE / sizeof(struct replayed_access),
};

static struct replayed_access *list, *taken;
static uint64_t first_step;
static const struct thread *stopped; /* whose LOGGED_STOP is under way */

static void take_accesses(struct cache *cache UNUSED, const struct thread *thread, uint64_t counter)
{
    for (; taken < (struct replayed_access *)slot.trace; taken++) {
        taken->step += run.step - first_step - counter - taken->thread;
        taken->thread = thread->stream;
    }
}

static void add(const struct thread *thread, unsigned kind, uint64_t address, uint64_t code)
{
    if (taken - list >= ROOM - SPAN_STEPS + (int64_t)(run.step - first_step))
        fail(FAILURE_MEMORY, 0);
    *taken++ = (struct replayed_access){address,       code, sizeof(uint32_t), kind, run.step - first_step,
                                        thread->stream};
    slot.trace = (uint8_t *)taken;
}

/* A thread that gives way for a system call stops just before it. */
static void take_event(struct thread *thread, const struct event_lead *lead)
{
    const uint64_t *registers = thread->processor.registers;
    uint8_t bytes[FETCHED_BYTES];
    stopped = lead->event.kind == LOGGED_STOP ? thread : NULL;
    const struct form *form = stopped ? form_at(registers[R_RIP], bytes) : NULL;
    if (lead->event.kind == LOGGED_CALL || (form && form->is_system_call))
        add(thread, REPLAYED_SYSTEM_CALL, registers[R_RDI], (uint32_t)registers[R_RAX]);
    else if (lead->event.kind == LOGGED_EXIT)
        add(thread, REPLAYED_EXIT, 0, 0);
}

static void take_change(uint64_t start, uint64_t end, const struct event *effect)
{
    if (stopped && effect && end - start == sizeof(uint32_t) &&
        stopped->processor.registers[R_RAX] == SYS_exit)
        add(stopped, REPLAYED_ATOMIC, start, 0);
}

struct message answer_accesses(struct message question)
{
    static const struct observer observer = {
        {MODE_ACCESSES}, take_accesses, .before_event = take_event, .before_change = take_change};
    taken = list = list ?: allocate_for_good(PAYLOAD_SIZE);
    first_step = question.arguments[0] * SPAN_STEPS;
    if (seek(first_step)) {
        slot.trace = (uint8_t *)list;
        advance(first_step + SPAN_STEPS, &observer);
    }
    size_t size = (taken - list) * sizeof *list;
    memcpy(PAYLOAD, list, size);
    return (struct message){ANSWER, size};
}
