/* An analysis is the inference graph of one segment, with a margin. It numbers the steps that it plays from
 * 0, in 32 bits: those are *local* steps.
 *
 * Among threads it plays more than that stretch of steps: for each thread what leads up to it from a register
 * checkpoint, and the runs that are shown later but overlap it in time. Other steps lie between those and the
 * stretch, so they count as disturbed. */
#pragma once

#include "emulator/machine/machine.h"
#include "history/history.h"
#include "history/privacy.h"

/* What a presumption's tag holds, beside a register's number. */
enum convention {
    CONVENTION_PRESERVED = 0x100, /* across a call */
    CONVENTION_FRAME_SIZE = 0x200,
    CONVENTION_ROUNDING = 0x300, /* the controls in MXCSR, across a call */
    CONVENTION_UNWOUND = 0x400,  /* at a call that is still on the stack */
    CONVENTION_CARRIED = 0x500,  /* from another segment */
    CONVENTION_BLOCK_SIZE = 0x600,
    CONVENTION_RESTORED = 0x700, /* by xrstor */
    CONVENTION_MASK = 0xff00,
};

/* Part of a run. */
struct played_run {
    step_id first;
    step_index first_index;
    uint32_t count;
    bool overlaps;
};

struct played_thread {
    struct machine *machine; /* or NULL */
    step_index first, end;
    struct frames frames; /* of those steps alone */
};

struct analysis {
    struct history *history;
    struct segment *segment;
    step_id first, end; /* of the stretch */
    uint32_t offset;    /* its first local step */
    uint32_t step_count;
    ARRAY(struct played_run) runs;
    ARRAY(struct piece) pieces; /* one for each */
    struct played_thread *threads;
    ARRAY(const struct site *) sites; /* in the order in which they first run */
    ARRAY(bool) site_uses_frame;
    uint64_t malloc; /* the address of glibc's, if its promises are of use; or 0 */

    struct graph *graph;
    struct memory *memory;
    struct inference *inference;
    ARRAY(struct presumption) presumptions;
    ARRAY(struct invariant) invariants;
    struct privacy *privacy;
    uint32_t serial; /* tells it from the history's other analyses */
};

/* Of the steps from `first` on, in a segment whose newer ones have their summaries if it is chained. NULL if
 * work failed. */
struct analysis *analysis_create(struct history *history, struct segment *segment, step_id first);
void analysis_free(struct analysis *analysis);

/* Its stages. Each is false if memory ran out. */
bool choose_runs(struct analysis *analysis, step_id first);
/* States the conventions of the ABI. */
bool presume_conventions(struct analysis *analysis);
bool presume(struct analysis *analysis, struct presumption presumption);
/* invariants.c */
bool propose_invariants(struct analysis *analysis);
/* allocator.c. The first is 0 without glibc. The second follows the playing of a return at `address`. */
uint64_t find_malloc(struct history *history);
bool presume_block_size(struct analysis *analysis, uint32_t thread, step_index index, uint64_t address);
/* The general registers, a bit each, that are after a frame's end as they were before its call. */
unsigned preserved_by(const struct frame *frame);

/* For a step of the stretch, or its end. */
static inline uint32_t local_step(const struct analysis *analysis, step_id step)
{
    return analysis->offset + (uint32_t)(step - analysis->first);
}

/* For any step that it plays. */
uint32_t local_step_of(const struct analysis *analysis, uint32_t thread, step_index index);
/* Beyond the last, it is the end of the stretch. */
step_id global_step(const struct analysis *analysis, uint64_t local);
