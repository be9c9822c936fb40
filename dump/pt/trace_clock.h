/* Time in a hardware trace, and how it places the trace among changes of code. */
#pragma once

#include <intel-pt.h>

#include "dump/contents.h"

/* Follows the TSC, TMA and MTC packets. `time` is never later than the packet that is read next. */
struct trace_clock {
    const struct note_cpu *cpu;
    uint64_t time; /* TSC, or 0 */
    uint64_t base; /* the TSC at which the crystal clock read `crystal`, or 0 */
    uint64_t crystal, crystal_ticks;
};

void trace_clock_read(struct trace_clock *clock, const struct pt_packet *packet);

/* Calls `visit` for each packet from the first PSB on, and with NULL where damage makes it skip to the next
 * PSB. False if `visit` was, or if memory ran out. */
bool for_each_packet(const uint8_t *trace, size_t size,
                     bool (*visit)(void *context, const struct pt_packet *packet), void *context);

/* A generation began at `time`. From `last_reading` until its next time, the trace may be on either side. */
struct code_change {
    uint64_t time, last_reading;
    uint32_t generation;
};

typedef ARRAY(struct code_change) code_change_array;

/* In order of time. False if memory ran out. */
bool find_code_changes(const struct dump *dump, const uint8_t *trace, size_t size,
                       code_change_array *changes);
