/* When a process gets its next snapshot, and which it keeps.
 *
 * An interval takes about a third of --history, in events and in pages that were dirtied, so at least two
 * thirds of that hold history. A busy process gets one every few seconds too, since the newest interval is
 * the first to be replayed. The caller keeps other threads from changing the log. */
#pragma once

#include "recorder/log/log.h"
#include "recorder/ptrace/usage.h"

/* Zeroed at first. Times are in seconds. */
struct pacing {
    double next_look;
    double rest_end;       /* snapshots that can wait do so until then */
    double retry_time;     /* and all until then, after a failure */
    double fork_work;      /* what the latest took of the process's time */
    struct usage measured; /* as dirtied pages were last counted */
    double rate;           /* at which the newest interval grows, in bytes a second */
    double rate_time;
    uint64_t rate_cost;
};

/* Whether the log has grown by its share since the latest. */
bool pacing_is_full(const struct log *log);
/* Whether the process had better wait for one than go on. It is quick. */
bool pacing_is_urgent(const struct pacing *pacing, const struct log *log);
/* Drops the intervals that cost too much, sets `next_look`, and returns whether a snapshot is due. */
bool pacing_look(struct pacing *pacing, struct log *log, int pid);
/* Whether there is memory for one. If not, the error completes "since ...". */
bool pacing_allows(struct log *log, int pid, struct error *error);
/* The same for a copy that will not last. */
bool pacing_has_memory(int pid, struct error *error);
/* After one, which was begun when the process had done so much work. */
void pacing_note_snapshot(struct pacing *pacing, struct log *log, int pid, double work);
