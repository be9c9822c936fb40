/* A footprint is the set of addresses that a page's steps read and write. Where every load is logged, playing
 * the steps gives it, with no inference and many times faster. It lets a search pass over whole segments.
 */
#pragma once

#include "history/segment.h"

struct addresses {
    uint64_t start, end; /* which may be equal */
    bool reads, writes;
    bool placed_only; /* a read of unknown address does not count */
    /* Where a page seems to have such an access, play it again to be sure. That costs far less than a
     * needless analysis, but is not kept. */
    bool checks_filter;
};

/* Whether no step of the segment made such an access, and every store had a known address. False if only an
 * analysis can tell. `reach` is as for history_outline. */
bool footprints_miss(struct history *history, const struct segment *segment, const struct addresses *wanted,
                     int64_t reach);
void footprints_free(struct history *history);
