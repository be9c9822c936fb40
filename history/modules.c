#include "history/modules.h"

#include "base/util.h"
#include "history/replayed/replayed.h"

enum {
    CONSULTED_FRAMES = 64
};

/* When the step had ended. */
static uint64_t time_of(const struct history *history, step_id step)
{
    return timeline_run(&history->timeline, step)->shown_at;
}

/* The clock is coarse, and a dump may not have it. The code that the thread is in is surely loaded, and so is
 * that of its callers. */
const struct dump_module *history_module_at(struct history *history, step_id step, uint64_t address)
{
    const struct timeline *timeline = &history->timeline;
    if (history->replayed)
        return dump_module_by_time(history->dump, replayed_generation(history, step), address);
    if (step >= timeline->step_count || !dump_modules_change(history->dump, address))
        return dump_module_at(history->dump, address);
    const struct dump_module *module = dump_module_by_time(history->dump, time_of(history, step), address);
    if (module && module->is_program)
        return module;
    struct step at = timeline_step(timeline, step);
    const struct frames *frames = history_frames(history, at.thread, at.index);
    const struct frame *frame = frames_at(frames, at.index);
    struct module_range code = {0};
    if (at.site->lifted)
        code = dump_module_of_code(history->dump, at.site->generation, at.site->address);
    for (unsigned depth = 0; depth < CONSULTED_FRAMES; depth++, frame = frames_parent(frames, frame)) {
        /* One instruction that was patched says nothing of the rest. */
        bool is_whole = code.end - code.start > 1;
        if (address >= code.start && address < code.end)
            return code.module;
        if (module && is_whole && code.start < module->end && module->start < code.end)
            module = NULL;
        if (frame->call == NO_INDEX)
            break;
        code = frame->is_signal
                   ? (struct module_range){0}
                   : dump_module_of_code(history->dump, frame->generation, frame->return_address - 1);
    }
    return module;
}

bool history_has_module(struct history *history, step_id step, const struct dump_module *module)
{
    return history_module_at(history, step, module->start) == module;
}

static size_t loads_before(const struct history *history, step_id step)
{
    return step < history->timeline.step_count ? dump_loads_before(history->dump, time_of(history, step))
                                               : SIZE_MAX;
}

step_id history_next_module_change(const struct history *history, step_id from, step_id to)
{
    if (history->replayed)
        return replayed_next_module_change(history, from, to);
    size_t now = loads_before(history, from);
    return from < to ? from + FIRST_WHERE(i, to - from, loads_before(history, from + i) != now)
                     : from - FIRST_WHERE(i, from - to, loads_before(history, from - i) != now);
}

struct partial_value history_with_past_module(struct history *history, step_id step, uint64_t address,
                                              unsigned size, struct partial_value value)
{
    struct dump *dump = history->dump;
    if (history->replayed || step >= history->timeline.step_count || !dump_modules_change(dump, address))
        return value;
    const struct dump_module *module = history_module_at(history, step, address);
    const struct site *site = timeline_step(&history->timeline, step).site;
    uint64_t outside = ~low_bits(8 * size), bytes = 0;
    if (module && module->is_unloaded && dump_read_unloaded(dump, module, address, &bytes, size) == size)
        value = (struct partial_value){bytes, UINT64_MAX, UINT64_MAX};
    /* The instruction that runs is known, even where its file is not. */
    for (unsigned i = 0; site->lifted && i < size; i++) {
        uint8_t byte;
        uint64_t mask = UINT64_C(0xff) << 8 * i;
        if (address + i - site->address < site->lifted->length &&
            dump_read_code(dump, site->generation, address + i, &byte, 1))
            value = (struct partial_value){(value.value & ~mask) | (uint64_t)byte << 8 * i,
                                           value.known | mask | outside, value.exact | mask | outside,
                                           value.assumption};
    }
    return value;
}
