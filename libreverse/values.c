/* Registers, memory and accesses. */
#include "base/util.h"
#include "libreverse/handle.h"

_Static_assert((int)RV_REGISTER_COUNT == R_COUNT && (int)RV_K0 == R_K0 && (int)RV_ST0 == R_ST0,
               "the two numberings are one");

rv_value value_of(const rv_history *handle, struct partial_value partial)
{
    uint64_t known = handle->least_trust == RV_EXACT ? partial.exact : partial.known;
    return (rv_value){partial.value & known, known, partial.exact & known,
                      known & ~partial.exact ? partial.assumption : 0};
}

rv_trust rv_doubt_of(rv_value value)
{
    return value.assumption == RV_SOLVED ? RV_POSSIBLE : RV_INFERRED;
}

const char *rv_register_name(rv_register reg)
{
    return (unsigned)reg < RV_K0 ? register_name(reg) : NULL;
}

rv_value rv_read_register(rv_history *handle, rv_position position, int tid, rv_register reg)
{
    uint32_t thread;
    if (!is_position(handle, position) || !find_thread(handle, tid, &thread) || (unsigned)reg >= R_ALL_COUNT)
        return (rv_value){0};
    return value_of(handle, possible_register(handle, thread, reg, step_at(handle, position)));
}

rv_value rv_read_value(rv_history *handle, rv_position position, uint64_t address, unsigned size)
{
    if (!is_position(handle, position) || size - 1 >= 8)
        return (rv_value){0};
    return value_of(handle, possible_memory(handle, step_at(handle, position), address, size));
}

rv_value rv_peek_value(rv_history *handle, rv_position position, uint64_t address, unsigned size,
                       bool *is_final)
{
    *is_final = true;
    if (!is_position(handle, position) || size - 1 >= 8 || handle->least_trust == RV_POSSIBLE)
        return rv_read_value(handle, position, address, size);
    return value_of(handle,
                    history_peek(handle->history, step_at(handle, position), address, size, is_final));
}

void rv_read_memory(rv_history *handle, rv_position position, uint64_t address, size_t size, uint8_t *bytes,
                    uint8_t *trust)
{
    for (size_t done = 0; done < size;) {
        unsigned part = MIN(size - done, 8 - (address + done) % 8);
        rv_value value = rv_read_value(handle, position, address + done, part);
        for (unsigned shift = 0; shift < 8 * part; shift += 8, done++) {
            trust[done] = (uint8_t)(value.exact >> shift) == 0xff   ? RV_EXACT
                          : (uint8_t)(value.known >> shift) == 0xff ? rv_doubt_of(value)
                                                                    : RV_UNKNOWN;
            bytes[done] = trust[done] ? value.bits >> shift : 0;
        }
    }
}

bool rv_describe_assumption(rv_history *handle, uint32_t assumption, char *text, size_t size)
{
    if (assumption == RV_SOLVED)
        return snprintf(text, size, "the solver's choice, one of those that fit, is what happened") > 0;
    return history_describe(handle->history, assumption, text, size);
}

static rv_access access_of(const rv_history *handle, const struct access_report *report)
{
    rv_trust trust = !report->resolved ? RV_UNKNOWN : report->exact ? RV_EXACT : RV_INFERRED;
    bool is_shown = trust >= handle->least_trust && trust;
    return (rv_access){
        position_of(handle, report->step),
        handle->threads.items[timeline_run(timeline_of(handle), report->step)->piece.thread].tid,
        report->writes ? RV_WRITE : RV_READ,
        is_shown ? trust : RV_UNKNOWN,
        is_shown ? report->address : 0,
        is_shown ? report->size : 0,
        value_of(handle, report->value)};
}

bool rv_get_access(rv_history *handle, rv_position position, size_t index, rv_access *access)
{
    struct access_report report;
    if (!position || !is_position(handle, position) ||
        !history_access(handle->history, step_at(handle, position), index, &report))
        return false;
    *access = access_of(handle, &report);
    return true;
}

bool rv_find_access(rv_history *handle, rv_position from, rv_position to, rv_range range, unsigned kinds,
                    rv_access *access)
{
    struct access_search search = {
        step_at(handle, from),           step_at(handle, to), kinds & RV_READ, kinds & RV_WRITE,
        handle->least_trust == RV_EXACT, range.start,         range.end};
    struct access_report report;
    if (!history_find_access(handle->history, &search, &report))
        return false;
    *access = access_of(handle, &report);
    return true;
}

uint64_t rv_count_unplaced_writes(rv_history *handle, rv_position from, rv_position to)
{
    return history_count_unplaced(handle->history, step_at(handle, MIN(from, to)),
                                  step_at(handle, MAX(from, to)), handle->least_trust == RV_EXACT);
}

rv_use_counts rv_count_uses_from(rv_history *handle, rv_position start)
{
    struct use_counts counts = history_count_uses(handle->history, step_at(handle, start));
    return handle->least_trust == RV_EXACT
               ? (rv_use_counts){counts.exact, 0, counts.inferred + counts.unknown}
               : (rv_use_counts){counts.exact, counts.inferred, counts.unknown};
}

rv_use_counts rv_count_uses(rv_history *handle)
{
    return rv_count_uses_from(handle, handle->process.start);
}
