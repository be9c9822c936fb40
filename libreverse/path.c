/* Steps, stacks and symbols. */
#include "base/util.h"
#include "emulator/lift/decode.h"
#include "libreverse/handle.h"

static const char *const gap_causes[] = {
    [GAP_OVERFLOW] = "the trace overflowed",
    [GAP_MISSING_CODE] = "the code is missing or cannot be decoded",
    [GAP_DAMAGED_TRACE] = "the trace is damaged",
    [GAP_NOT_RECORDED] = "it was not recorded",
};

bool rv_get_step(const rv_history *handle, rv_position position, rv_step *out)
{
    if (!position || !is_position(handle, position))
        return false;
    struct step step = timeline_step(timeline_of(handle), step_at(handle, position));
    const struct lifted *lifted = step.site->lifted;
    *out = (rv_step){.tid = handle->threads.items[step.thread].tid,
                     .index = step.index,
                     .pc = step.site->address,
                     .order_certain = !step.run->overlaps};
    if (lifted) {
        out->kind = (rv_step_kind)lifted->flow;
        out->length = lifted->length;
        out->reads = lifted->reads;
        out->uses = lifted->uses;
        out->writes = lifted->writes;
    } else if (step.site->event == PATH_GAP) {
        out->kind = RV_STEP_GAP;
        out->gap_cause = gap_causes[step.site->value];
    } else {
        out->kind = RV_STEP_SIGNAL;
        out->signal = step.site->value;
    }
    return true;
}

bool rv_disassemble(rv_history *handle, rv_position position, char *text, size_t size)
{
    const struct timeline *timeline = timeline_of(handle);
    if (!is_position(handle, position))
        return false;
    const struct site *site = position ? timeline_step(timeline, step_at(handle, position)).site
                                       : &timeline->sites.items[timeline->threads.items[0].next_site];
    uint64_t address =
        position || site->lifted ? site->address : timeline->threads.items[0].core->registers[R_RIP];
    uint8_t bytes[MAX_INSTRUCTION_LENGTH];
    size_t length = dump_read_code(timeline->dump, site->generation, address, bytes, sizeof bytes);
    return (site->lifted || !position) &&
           lifter_disassemble(timeline->lifter, address, bytes, length, text, size);
}

static bool find(const rv_history *handle, rv_position from, rv_direction direction, int tid,
                 const bool *wanted, rv_position *found)
{
    uint32_t number = 0, step;
    if (tid && !find_thread(handle, tid, &number))
        return false;
    struct step_search search = {step_at(handle, from), direction == RV_FORWARD,
                                 tid ? &timeline_of(handle)->threads.items[number] : NULL, wanted};
    if (!timeline_find(timeline_of(handle), &search, &step))
        return false;
    *found = position_of(handle, step);
    return true;
}

bool rv_find_step(const rv_history *handle, rv_position from, rv_direction direction, int tid,
                  rv_position *found)
{
    return find(handle, from, direction, tid, NULL, found);
}

bool rv_find_gap(const rv_history *handle, rv_position from, rv_direction direction, int tid,
                 rv_position *found)
{
    const struct timeline *timeline = timeline_of(handle);
    AUTO_FREE bool *wanted = calloc(timeline->sites.count, sizeof *wanted);
    bool any = false;
    for (size_t i = 1; wanted && i < timeline->sites.count; i++)
        any |= wanted[i] = !timeline->sites.items[i].lifted && timeline->sites.items[i].event == PATH_GAP;
    return any && find(handle, from, direction, tid, wanted, found);
}

bool rv_find_execution(const rv_history *handle, rv_position from, rv_direction direction, int tid,
                       const rv_range *ranges, size_t range_count, rv_position *found)
{
    const struct timeline *timeline = timeline_of(handle);
    AUTO_FREE bool *wanted = calloc(timeline->sites.count, sizeof *wanted);
    bool any = false;
    for (size_t i = 1; wanted && i < timeline->sites.count; i++) {
        const struct site *site = &timeline->sites.items[i];
        for (size_t j = 0; j < range_count && site->lifted; j++)
            any |= wanted[i] |= site->address >= ranges[j].start && site->address < ranges[j].end;
    }
    return any && find(handle, from, direction, tid, wanted, found);
}

size_t rv_get_stack(rv_history *handle, rv_position position, int tid, rv_frame *frames, size_t capacity)
{
    uint32_t thread;
    AUTO_FREE struct stack_frame *found = calloc(capacity + 1, sizeof *found);
    if (!found || !is_position(handle, position) || !find_thread(handle, tid, &thread))
        return 0;
    size_t count = history_stack(handle->history, thread, step_at(handle, position), found, capacity);
    for (size_t i = 0; i < count; i++) {
        bool is_in_window = found[i].call != NO_INDEX && found[i].call >= timeline_of(handle)->first_step;
        frames[i] = (rv_frame){found[i].pc, value_of(handle, found[i].address),
                               is_in_window ? position_of(handle, found[i].call) : 0,
                               found[i].is_exact ? RV_EXACT : RV_INFERRED};
        if (frames[i].trust < handle->least_trust)
            return i;
    }
    return count;
}

uint32_t rv_frame_id(const rv_history *handle, rv_position position, int tid)
{
    const struct timeline *timeline = timeline_of(handle);
    uint32_t number;
    if (!find_thread(handle, tid, &number))
        return NO_INDEX;
    return frames_at(
        &handle->history->frames.items[number],
        timeline_index_at(timeline, &timeline->threads.items[number], step_at(handle, position)));
}

bool rv_find_frame_edge(const rv_history *handle, rv_position position, rv_direction direction, int tid,
                        rv_position *found)
{
    const struct timeline *timeline = timeline_of(handle);
    uint32_t number;
    if (!find_thread(handle, tid, &number))
        return false;
    const struct thread *thread = &timeline->threads.items[number];
    const struct frames *frames = &handle->history->frames.items[number];
    uint32_t now = timeline_index_at(timeline, thread, step_at(handle, position));
    uint32_t edge = direction == RV_FORWARD ? frames_exit(frames, now)
                                            : frames->frames.items[frames_at(frames, now)].call;
    if (edge == NO_INDEX || timeline_step_of(timeline, thread, edge) < timeline->first_step)
        return false;
    *found = position_of(handle, timeline_step_of(timeline, thread, edge));
    return true;
}
