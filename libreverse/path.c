/* Steps, stacks and symbols. */
#include "base/util.h"
#include "emulator/lift/decode.h"
#include "history/find.h"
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
                                       : timeline->threads.items[0].next_site;
    uint64_t address =
        position || site->lifted ? site->address : timeline->threads.items[0].core->registers[R_RIP];
    uint8_t bytes[MAX_INSTRUCTION_LENGTH];
    size_t length = dump_read_code(timeline->dump, site->generation, address, bytes, sizeof bytes);
    return (site->lifted || !position) &&
           lifter_disassemble(timeline->lifter, address, bytes, length, text, size);
}

typedef bool step_finder(struct history *history, const struct step_search *search, step_id *found);

static bool find(const rv_history *handle, step_finder *finder, struct step_search search, int tid,
                 rv_position *found)
{
    uint32_t number = 0;
    step_id step;
    if (tid && !find_thread(handle, tid, &number))
        return false;
    search.thread = tid ? &timeline_of(handle)->threads.items[number] : NULL;
    if (!finder(handle->history, &search, &step))
        return false;
    *found = position_of(handle, step);
    return true;
}

static struct step_search search_between(const rv_history *handle, rv_position from, rv_position to)
{
    return (struct step_search){step_at(handle, from), step_at(handle, to)};
}

bool rv_find_step(const rv_history *handle, rv_position from, rv_direction direction, int tid,
                  rv_position *found)
{
    return find(handle, history_find_step, search_between(handle, from, edge_towards(handle, direction)), tid,
                found);
}

bool rv_find_gap(const rv_history *handle, rv_position from, rv_direction direction, int tid,
                 rv_position *found)
{
    return find(handle, history_find_gap, search_between(handle, from, edge_towards(handle, direction)), tid,
                found);
}

struct ranges {
    const rv_range *items;
    size_t count;
};

static bool starts_within(const struct site *site, const void *context)
{
    array_for_each (range, (const struct ranges *)context)
        if (site->address >= range->start && site->address < range->end)
            return site->lifted;
    return false;
}

static bool may_start_within(const struct outline *outline, const void *context)
{
    array_for_each (range, (const struct ranges *)context)
        if (outline_may_run(outline, range->start, range->end))
            return true;
    return false;
}

bool rv_find_execution_between(const rv_history *handle, rv_position from, rv_position to, int tid,
                               const rv_range *ranges, size_t range_count, rv_position *found)
{
    struct step_search search = {
        step_at(handle, from), step_at(handle, to), NULL,
        starts_within,         may_start_within,    &(struct ranges){ranges, range_count}};
    return range_count && find(handle, history_find_step, search, tid, found);
}

bool rv_find_execution(const rv_history *handle, rv_position from, rv_direction direction, int tid,
                       const rv_range *ranges, size_t range_count, rv_position *found)
{
    return rv_find_execution_between(handle, from, edge_towards(handle, direction), tid, ranges, range_count,
                                     found);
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

uint32_t rv_frame_depth(const rv_history *handle, rv_position position, int tid)
{
    const struct timeline *timeline = timeline_of(handle);
    uint32_t number;
    if (!find_thread(handle, tid, &number))
        return UINT32_MAX;
    step_index now = timeline_index_at(timeline, &timeline->threads.items[number], step_at(handle, position));
    return (UINT32_C(1) << 31) + history_frame(handle->history, number, now).depth;
}

uint32_t rv_frame_id(const rv_history *handle, rv_position position, int tid)
{
    const struct timeline *timeline = timeline_of(handle);
    uint32_t number;
    if (!find_thread(handle, tid, &number))
        return UINT32_MAX;
    step_index now = timeline_index_at(timeline, &timeline->threads.items[number], step_at(handle, position));
    step_index call = history_find_call(handle->history, number, now);
    /* The top bit tells the frames that are older than the window. */
    return call == NO_INDEX ? rv_frame_depth(handle, position, tid) | UINT32_C(1) << 31 : call & INT32_MAX;
}

bool rv_find_frame_edge(const rv_history *handle, rv_position position, rv_direction direction, int tid,
                        rv_position *found)
{
    const struct timeline *timeline = timeline_of(handle);
    uint32_t number;
    if (!find_thread(handle, tid, &number))
        return false;
    const struct thread *thread = &timeline->threads.items[number];
    step_index now = timeline_index_at(timeline, thread, step_at(handle, position));
    step_index edge = direction == RV_FORWARD ? frames_exit(history_frames(handle->history, number, now), now)
                                              : history_find_call(handle->history, number, now);
    if (edge == NO_INDEX || timeline_step_of(timeline, thread, edge) < timeline->first_step)
        return false;
    *found = position_of(handle, timeline_step_of(timeline, thread, edge));
    return true;
}
