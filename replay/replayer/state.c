/* Questions about one step, or a short stretch. */
#include "replay/replayer/answers.h"
#include "replay/replayer/mappings.h"
#include "replay/replayer/memory.h"

static struct {
    uint32_t serial;
    ARRAY(struct replayed_block) blocks;
    ARRAY(struct replayed_visit) visits;
    byte_array code;
} path;

static ARRAY(struct replay_range) effects;

static size_t add_payload(size_t offset, const void *bytes, size_t size)
{
    if (size > PAYLOAD_SIZE - offset)
        fail(FAILURE_MEMORY, 0);
    memcpy((uint8_t *)PAYLOAD + offset, bytes, size);
    return offset + size;
}

#define ADD_ARRAY(offset, array) add_payload(offset, (array)->items, (array)->count * sizeof *(array)->items)

static void visit(struct cache *cache, struct block *block, unsigned count)
{
    if (block->path != path.serial) {
        block->path = path.serial;
        block->number_in_path = path.blocks.count;
        SURELY(array_push(&path.blocks, (struct replayed_block){block->address, path.code.count, block->size,
                                                                block->count}) &&
               array_append(&path.code, cache->bytes.items + block->first_byte, block->size));
    }
    SURELY(array_push(&path.visits, (struct replayed_visit){block->number_in_path, count}));
}

static void take_blocks(struct cache *cache, const struct thread *thread UNUSED, uint64_t counter UNUSED)
{
    for (const uint32_t *number = (void *)trace_start; number < (uint32_t *)slot.trace; number++)
        visit(cache, &cache->blocks.items[*number], cache->blocks.items[*number].count);
    slot.trace = trace_start;
}

static void visit_event(struct thread *thread, const struct event_lead *lead)
{
    struct cache *cache = cache_for(&(struct instrumentation){MODE_PATH});
    if (lead->event.kind == LOGGED_SIGNAL)
        SURELY(array_push(&path.visits, (struct replayed_visit){0}));
    else if (is_step(lead))
        visit(cache, cache_enter(cache, thread->processor.registers[R_RIP], NULL, false), 1);
}

struct message answer_path(struct message question)
{
    static const struct observer observer = {{MODE_PATH}, take_blocks, visit, .before_event = visit_event};
    uint64_t first = question.arguments[0] * SPAN_STEPS;
    path.serial++;
    path.blocks.count = path.visits.count = path.code.count = 0;
    slot.trace = trace_start;
    if (seek(first)) {
        /* Questions about these steps will follow. */
        save_checkpoint(false);
        advance(first + SPAN_STEPS, &observer);
    }
    size_t size = ADD_ARRAY(ADD_ARRAY(ADD_ARRAY(0, &path.blocks), &path.visits), &path.code);
    return (struct message){ANSWER, size, {path.blocks.count, path.visits.count}};
}

static void trace_event(struct thread *thread, const struct event_lead *lead)
{
    if (!is_step(lead))
        return;
    memcpy(slot.trace, thread->processor.registers, sizeof(struct window_row));
    slot.trace += sizeof(struct window_row);
}

struct message answer_window(struct message question)
{
    static const struct observer observer = {{MODE_REGISTERS}, .before_event = trace_event};
    slot.trace = trace_start;
    if (seek(question.arguments[0]))
        advance(question.arguments[0] + WINDOW_STEPS, &observer);
    return (struct message){ANSWER, add_payload(0, trace_start, slot.trace - trace_start)};
}

struct message answer_registers(struct message question)
{
    const struct thread *thread = question.arguments[0] == EXCURSION ? wandering_thread()
                                  : seek(question.arguments[0])      ? thread_of_stream(question.arguments[1])
                                                                     : NULL;
    unload_thread();
    return (struct message){ANSWER,
                            thread ? add_payload(0, &thread->processor, sizeof thread->processor) : 0};
}

struct message answer_memory(struct message question)
{
    uint64_t address = question.arguments[1], size = question.arguments[2], end;
    if (question.arguments[0] != EXCURSION && !seek(question.arguments[0]))
        return (struct message){ANSWER};
    unsigned kind = mappings_kind_at(address, &end);
    if (end - address >= size && !memory_was_touched(address, address + size))
        return (struct message){ANSWER, 0, {kind}};
    memory_read(address, PAYLOAD, size);
    for (uint64_t done = 0; done < size; done = end - address) {
        kind = mappings_kind_at(address + done, &end);
        memset((uint8_t *)PAYLOAD + size + done, (int)kind, MIN(end - address, size) - done);
    }
    return (struct message){ANSWER, 2 * size};
}

static uint64_t wanted_step;

static void keep_effect(uint64_t start, uint64_t end, const struct event *effect UNUSED)
{
    if (run.step == wanted_step)
        SURELY(array_push(&effects, (struct replay_range){start, end}));
}

struct message answer_effects(struct message question)
{
    wanted_step = question.arguments[0];
    effects.count = 0;
    if (seek(wanted_step))
        advance(wanted_step + 1, &(struct observer){.before_change = keep_effect});
    return (struct message){ANSWER, ADD_ARRAY(0, &effects)};
}

static ARRAY(struct replayed_call) calls;

static void list_call(struct thread *thread, const struct event_lead *lead)
{
    const struct event_call *call = (const void *)lead;
    if (lead->event.kind != LOGGED_CALL)
        return;
    SURELY(array_push(&calls, (struct replayed_call){
                                  run.step, call_in_registers(call->number, thread->processor.registers)}));
    array_last(&calls).made.result = call->result;
    run.must_stop = calls.count == PAYLOAD_SIZE / sizeof *calls.items;
}

struct message answer_calls(struct message question)
{
    calls.count = 0;
    progress.total = setup.instruction_count;
    progress.done = question.arguments[0];
    if (seek(question.arguments[0]))
        advance(UINT64_MAX, &(struct observer){.before_event = list_call});
    return (struct message){ANSWER, ADD_ARRAY(0, &calls), {run.step}};
}
