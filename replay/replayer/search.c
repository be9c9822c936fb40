/* Breakpoints and watchpoints. The run is scanned one stretch between checkpoints at a time, nearest first.
 */
#include "base/condition.h"
#include "linux/ranges.h"
#include "replay/replayer/answers.h"
#include "replay/replayer/mappings.h"
#include "replay/replayer/memory.h"

enum {
    /* After so many hits, a search for the last one skips ahead. */
    MANY_HITS = 1 << 12,
};

static struct replay_search search;
static struct observer observer;
static byte_array conditions;
static bool is_forward;
static uint64_t last_hit, hit_count, scan_end;
static bool is_in_wanted_step; /* the event under way is a step of the wanted thread */

static void hit(uint64_t step)
{
    last_hit = step;
    run.must_stop |= is_forward || (++hit_count > MANY_HITS && scan_end - step > 4 * (uint64_t)SPAN_STEPS);
}

static bool is_watched(uint64_t start, uint64_t size)
{
    return overlaps(search.memory, start, start + size);
}

static bool string_may_access(const struct form *form, const uint64_t *registers)
{
    struct replay_range source = string_range(form, registers, R_RSI),
                        target = string_range(form, registers, R_RDI);
    return (search.reads && form->used >> R_RSI & 1 && is_watched(source.start, source.end - source.start)) ||
           ((form->writes_memory ? search.writes : search.reads) && form->used >> R_RDI & 1 &&
            is_watched(target.start, target.end - target.start));
}

static bool may_access(const uint64_t *registers)
{
    uint8_t bytes[FETCHED_BYTES];
    const struct form *form = search.reads || search.writes ? form_at(registers[R_RIP], bytes) : NULL;
    if (!form)
        return false;
    if (((search.reads && form->reads_operand) || (search.writes && form->writes_operand)) &&
        is_watched(operand_address(form, bytes, registers), form->operand_size))
        return true;
    switch (form->hidden_access) {
    case HIDDEN_PUSH:
        return search.writes && is_watched(registers[R_RSP] - 8, 8);
    case HIDDEN_POP:
        return search.reads && is_watched(registers[R_RSP], 8);
    case HIDDEN_LEAVE:
        return search.reads && is_watched(registers[R_RBP], 8);
    case HIDDEN_STRING:
        return string_may_access(form, registers);
    case HIDDEN_ANYWHERE:
        /* What an unpredictable instruction stores is among its effects. */
        return (search.reads && form->reads_memory && !form->is_unpredictable) ||
               (search.writes && form->writes_memory && !form->is_unpredictable);
    default:
        return false;
    }
}

static bool read_register(void *registers, unsigned reg, uint64_t *value)
{
    *value = ((const uint64_t *)registers)[reg < R_K0 ? reg : 0];
    return reg < R_K0;
}

static bool read_memory(void *context UNUSED, uint64_t address, unsigned size, uint64_t *value)
{
    uint64_t end;
    *value = 0;
    memory_read(address, value, size);
    return mappings_kind_at(address, &end) == BYTE_EXACT && end - address >= size;
}

static bool is_at_breakpoint(const struct thread *thread)
{
    uint64_t address = thread->processor.registers[R_RIP];
    if (!conditions.count)
        return is_wanted_code(&observer.instrumentation, address);
    struct condition_state state = {read_register, read_memory, (void *)thread->processor.registers};
    for (const struct sent_condition *at = (void *)conditions.items;
         (uint8_t *)at < conditions.items + conditions.count;
         at = (void *)(TAIL_OF(at) + roundup(at->size, 8)))
        if (overlaps(at->range, address, address + 1) && condition_may_hold(TAIL_OF(at), at->size, &state))
            return true;
    return false;
}

static bool is_wanted_thread(const struct thread *thread)
{
    return search.thread == ANY_THREAD || search.thread == thread->stream;
}

static void look(const struct thread *thread, uint64_t step)
{
    if (is_wanted_thread(thread) && (is_at_breakpoint(thread) || may_access(thread->processor.registers)))
        hit(step);
}

static void look_at_buffer(void *context UNUSED, uint64_t start, uint64_t length, unsigned flags)
{
    if (flags & BUFFER_READ && is_watched(start, length))
        hit(run.step);
}

static void look_at_event(struct thread *thread, const struct event_lead *lead)
{
    const struct event_call *call = (const void *)lead;
    if (!(is_in_wanted_step = is_step(lead) && is_wanted_thread(thread)) || lead->event.kind == LOGGED_SIGNAL)
        return;
    look(thread, run.step);
    if (lead->event.kind == LOGGED_CALL && search.reads)
        visit_call(thread, call->number, call->result, look_at_buffer);
    if (lead->event.kind == LOGGED_CALL &&
        search.system_calls[call->number / 8 % sizeof search.system_calls] >> call->number % 8 & 1)
        hit(run.step);
}

static void look_at_change(uint64_t start, uint64_t end, const struct event *effect UNUSED)
{
    if (is_in_wanted_step && search.writes && overlaps(search.memory, start, end))
        hit(run.step);
}

/* For steps between two checkpoints. */
static bool may_hold(uint64_t first, uint64_t end)
{
    return search.code_count || search.reads || search.memory.start == search.memory.end ||
           was_remapped(search.memory, first, end) ||
           memory_was_written(search.memory.start, search.memory.end, checkpoint_after(end - 1));
}

/* Returns the last hit that it met, and where it got to. */
static uint64_t scan(uint64_t first, uint64_t *end)
{
    last_hit = NOT_FOUND;
    hit_count = 0;
    scan_end = *end;
    if (seek(first) && !advance(*end, &observer))
        *end = run.step;
    return last_hit;
}

static uint64_t find_first(uint64_t first, uint64_t limit)
{
    for (uint64_t end; first < limit && !progress.is_stopped; first = end) {
        end = MIN(checkpoint_after(first), limit);
        uint64_t found = may_hold(first, end) ? scan(first, &end) : NOT_FOUND;
        if (found != NOT_FOUND)
            return found;
        progress.done = end - search.from;
    }
    return NOT_FOUND;
}

static uint64_t find_last(uint64_t limit, uint64_t end)
{
    for (uint64_t first; end > limit && !progress.is_stopped; end = first) {
        first = MAX(checkpoint_until(end - 1), limit);
        uint64_t reached = end, found = may_hold(first, end) ? scan(first, &reached) : NOT_FOUND;
        if (reached < end && !progress.is_stopped) {
            uint64_t middle = (reached + (end - reached) / 2) & -(uint64_t)SPAN_STEPS,
                     later = find_last(middle, end);
            later = later == NOT_FOUND ? find_last(reached, middle) : later;
            found = later == NOT_FOUND ? found : later;
        }
        if (found != NOT_FOUND)
            return found;
        progress.done = search.from - first;
    }
    return NOT_FOUND;
}

struct message answer_search(struct message question)
{
    static ARRAY(struct replay_range) code;
    search = *(const struct replay_search *)PAYLOAD;
    size_t size = sizeof search + search.code_count * sizeof *code.items;
    code.count = conditions.count = 0;
    SURELY(array_append(&conditions, (const uint8_t *)PAYLOAD + size, question.size - size));
    SURELY(array_append(&code, (const struct replay_search *)PAYLOAD + 1, search.code_count));
    observer =
        (struct observer){{MODE_SEARCH, search.reads, search.writes, search.memory, code.items, code.count},
                          .look = look,
                          .before_event = look_at_event,
                          .before_change = look_at_change};
    is_forward = search.to > search.from;
    progress.total = is_forward ? search.to - search.from : search.from - search.to;
    /* That leaves checkpoints at growing distances. */
    if (!is_forward && search.from && may_hold(checkpoint_until(search.from - 1), search.from))
        seek((search.from - 1) & -(uint64_t)WINDOW_STEPS);
    return (struct message){
        ANSWER, 0, {is_forward ? find_first(search.from, search.to) : find_last(search.to, search.from)}};
}
