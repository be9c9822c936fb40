/* Registers and memory, as the replayer has them. */
#include "base/util.h"
#include "history/replayed/replayed.h"

static size_t slot_of(uint64_t step, uint64_t place, size_t slots)
{
    return ((step * 0x9e3779b97f4a7c15 >> 40) + place) % slots;
}

struct partial_value replayed_register(struct history *history, uint32_t thread, unsigned reg, step_id step)
{
    struct replayed *replayed = history->replayed;
    const struct timeline *timeline = &history->timeline;
    uint32_t stream = replayed->stream_of_thread[thread];
    if (stream == NO_STREAM || step < replayed->survey->threads.items[stream].first_step ||
        step >= replayed->survey->threads.items[stream].end_step || step < timeline->first_step)
        return (struct partial_value){0};
    struct kept_register *kept =
        &replayed->registers[slot_of(step + ((uint64_t)thread << 48), reg, KEPT_REGISTERS)];
    if (!kept->is_kept || kept->step != step || kept->thread != thread || kept->reg != reg) {
        struct kept_register answer = {step, thread, reg, true};
        if (!ASK_REPLAYER(history, replay_register, step, stream, reg, &answer.value, &answer.is_known))
            return (struct partial_value){0};
        *kept = answer;
    }
    return kept->is_known ? (struct partial_value){kept->value, UINT64_MAX, UINT64_MAX}
                          : (struct partial_value){0};
}

/* NULL if work failed. */
static const struct kept_line *line_at(struct history *history, step_id step, uint64_t address)
{
    address -= address % LINE_BYTES;
    struct kept_line *line = &history->replayed->lines[slot_of(step, address / LINE_BYTES, KEPT_LINES)];
    if (!line->is_kept || line->step != step || line->address != address) {
        line->step = step;
        line->address = address;
        line->is_kept =
            ASK_REPLAYER(history, replay_read, step, address, LINE_BYTES, line->bytes, line->kinds);
    }
    return line->is_kept ? line : NULL;
}

struct partial_value replayed_last_seen(struct history *history, step_id step, uint64_t address,
                                        unsigned size)
{
    uint64_t outside = ~low_bits(8 * size);
    struct partial_value value = {0, outside, outside};
    if (step < history->timeline.first_step || address + size < address)
        return value;
    const struct kept_line *line = NULL;
    for (unsigned i = 0; i < size; i++) {
        unsigned offset = (address + i) % LINE_BYTES;
        if ((!i || !offset) && !(line = line_at(history, step, address + i)))
            return (struct partial_value){0, outside, outside};
        if (line->kinds[offset] < BYTE_VOLATILE)
            continue;
        value.value |= (uint64_t)line->bytes[offset] << 8 * i;
        value.known |= UINT64_C(0xff) << 8 * i;
        if (line->kinds[offset] == BYTE_EXACT)
            value.exact |= UINT64_C(0xff) << 8 * i;
    }
    return value;
}

/* Others may write volatile memory at any time. So it is known only where it is accessed, and in the core. */
struct partial_value replayed_memory(struct history *history, step_id step, uint64_t address, unsigned size)
{
    struct partial_value value = replayed_last_seen(history, step, address, size);
    if (value.known == value.exact)
        return value;
    if (step == history->timeline.step_count) {
        value.value &= value.exact;
        if (dump_read(history->dump, address, &value.value, size) == size)
            value.exact = UINT64_MAX;
    } else {
        value.exact |= value.known & replayed_accessed_bits(history, step, address);
    }
    return (struct partial_value){value.value & value.exact, value.exact, value.exact};
}

struct use_counts replayed_count_uses(struct history *history, step_id first_step)
{
    const struct timeline *timeline = &history->timeline;
    struct use_counts counts = {0};
    CLEANUP(task_end) struct task task = task_begin(&history->work, timeline->step_count - first_step);
    const struct run *run = NULL;
    for (step_id at = first_step;
         at < timeline->step_count && (at % SPAN_STEPS || task_report(&task, at - first_step)); at++) {
        const struct lifted *lifted = timeline_next_step(timeline, at, &run).site->lifted;
        counts.exact += lifted ? __builtin_popcount(lifted->uses) : 0;
    }
    return counts;
}
