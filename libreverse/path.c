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
    if (site->lifted || position)
        return site->lifted && lifter_disassemble(timeline->lifter, site->address, site->code,
                                                  site->lifted->length, text, size);
    uint64_t address = timeline->threads.items[0].core->registers[R_RIP];
    uint8_t bytes[MAX_INSTRUCTION_LENGTH];
    size_t length = dump_read_code(timeline->dump, site->generation, address, bytes, sizeof bytes);
    return lifter_disassemble(timeline->lifter, address, bytes, length, text, size);
}

/* False if there is no such thread. */
static bool begin_search(const rv_history *handle, rv_position from, rv_position to, int tid,
                         struct step_search *search)
{
    uint32_t number = 0;
    if (tid && !find_thread(handle, tid, &number))
        return false;
    *search = (struct step_search){step_at(handle, from), step_at(handle, to),
                                   tid ? &timeline_of(handle)->threads.items[number] : NULL};
    return true;
}

static bool give(const rv_history *handle, step_id step, rv_position *found)
{
    *found = position_of(handle, step);
    return true;
}

bool rv_find_step(const rv_history *handle, rv_position from, rv_direction direction, int tid,
                  rv_position *found)
{
    struct step_search search;
    step_id step;
    return begin_search(handle, from, edge_towards(handle, direction), tid, &search) &&
           history_find_step(handle->history, &search, &step) && give(handle, step, found);
}

bool rv_find_gap(const rv_history *handle, rv_position from, rv_direction direction, int tid,
                 rv_position *found)
{
    struct step_search search;
    step_id step;
    return begin_search(handle, from, edge_towards(handle, direction), tid, &search) &&
           history_find_gap(handle->history, &search, &step) && give(handle, step, found);
}

bool rv_find_execution_between(const rv_history *handle, rv_position from, rv_position to, int tid,
                               const rv_range *ranges, size_t range_count, rv_position *found)
{
    AUTO_FREE struct address_range *code = calloc(range_count + 1, sizeof *code);
    if (!code)
        return work_lacks_memory(&handle->history->work);
    for (size_t i = 0; i < range_count; i++)
        code[i] = (struct address_range){ranges[i].start, ranges[i].end};
    struct step_search search;
    step_id step;
    return begin_search(handle, from, to, tid, &search) &&
           history_find_execution(handle->history, &search, code, range_count, &step) &&
           give(handle, step, found);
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
