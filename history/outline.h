/* An outline is the little that is kept of a page for good: enough for a search to pass over the page without
 * decoding it again, and to place the frames of other pages. */
#pragma once

#include "base/filter.h"
#include "history/frames.h"

struct history;

struct outline {
    frame_event_array frame_events; /* reduced */
    struct filter instructions;     /* their addresses */
    uint64_t written_registers[(R_ALL_COUNT + 63) / 64];
    bool has_gap, has_system_call;
    bool accesses_memory;
};

/* NULL if work failed. `reach` says how far the caller will probably go on along the thread, in steps, back
 * if it is negative; those outlines are made in parallel. */
const struct outline *history_outline(struct history *history, const struct thread *thread,
                                      const struct page *page, int64_t reach);
/* For one page, as a page_job. */
void outline_make(struct history *history, uint32_t number, struct page *wanted);
void history_forget_outlines(struct history *history);

bool outline_may_run(const struct outline *outline, uint64_t start, uint64_t end);

static inline bool outline_writes_register(const struct outline *outline, unsigned reg)
{
    return outline->written_registers[reg / 64] >> reg % 64 & 1;
}
