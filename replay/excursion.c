/* The client's side of an excursion. */
#include "base/util.h"
#include "base/xsave.h"
#include "replay/client.h"

bool resume_excursion(struct replay *replay, struct error *error)
{
    struct cursor journal =
        cursor_over(replay->journal.items, replay->is_wandering ? 0 : replay->journal.count);
    if (!replay->journal.count)
        return FAIL(error, "no excursion has begun");
    for (struct message message; journal.left && cursor_read(&journal, &message, sizeof message);)
        if (!ask(replay, &message, cursor_take(&journal, message.size), error))
            return false;
    return replay->is_wandering = true;
}

/* Asks, and keeps the question. */
static bool go_on(struct replay *replay, struct message *message, const void *payload, struct error *error)
{
    struct message question = *message;
    replay->kept.is_valid &= replay->kept.step != EXCURSION;
    if (!array_reserve(&replay->journal, sizeof question + question.size))
        return FAIL_NO_MEMORY(error);
    return replay->is_wandering = (question.kind == ASK_EXCURSION || resume_excursion(replay, error)) &&
                                  ask(replay, message, payload, error) &&
                                  array_append(&replay->journal, &question, sizeof question) &&
                                  array_append(&replay->journal, payload, question.size);
}

bool replay_begin_excursion(struct replay *replay, uint64_t step, uint32_t thread, struct error *error)
{
    struct message message = {ASK_EXCURSION, 0, {step, thread}};
    replay->journal.count = 0;
    return go_on(replay, &message, "", error) &&
           (message.arguments[0] || FAIL(error, "the thread does not exist there"));
}

bool replay_set_register(struct replay *replay, unsigned reg, uint64_t value, struct error *error)
{
    if (!fetch_processor(replay, EXCURSION, 0, error))
        return false;
    struct processor processor = replay->kept.processor;
    const struct setup *setup = &replay->replayer.setup;
    if (reg < R_K0) {
        processor.registers[reg] = value;
    } else {
        struct xsave_place place = xsave_place_of(reg, setup->xsave_size, setup->components);
        if (!place.size)
            return FAIL(error, "this processor lacks that register");
        memcpy(processor.xsave + place.offset, &value, reg == R_MXCSR ? 2 : place.size);
        processor.xsave[XSAVE_HEADER] |= 1 << place.component;
    }
    return go_on(replay, &(struct message){ASK_SET_REGISTERS, sizeof processor}, &processor, error);
}

bool replay_write(struct replay *replay, uint64_t address, const void *bytes, size_t size,
                  struct error *error)
{
    struct message message = {ASK_SET_MEMORY, size, {address}};
    return go_on(replay, &message, bytes, error) &&
           (message.arguments[0] || FAIL(error, "there is no memory at %#lx", address));
}

bool replay_run_excursion(struct replay *replay, const struct replay_range *stops, size_t count,
                          struct excursion_result *result, struct error *error)
{
    byte_array payload = {0};
    bool is_described = append_ranges(&payload, stops, count) || FAIL_NO_MEMORY(error);
    struct message message = {ASK_RUN, payload.count};
    bool is_answered = is_described && go_on(replay, &message, payload.items, error);
    array_free(&payload);
    *result = (struct excursion_result){MIN(message.arguments[0], EXCURSION_TOO_LONG), message.arguments[1],
                                        replay->answer.items, replay->answer.count};
    return is_answered;
}
