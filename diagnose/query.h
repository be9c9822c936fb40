/* A query context asks a history about the program's own terms: calls, frames, variables and causes. It holds
 * what such questions share. */
#pragma once

#include "base/map.h"
#include "base/util.h"
#include "history/modules.h"

struct query_context {
    struct history *history;
    bool exact_only;                          /* inferred values read as unknown */
    bool redacts;                             /* text leaves out the contents of memory and registers */
    uint64_t race_steps;                      /* the most of a replay in which races are sought */
    step_id first_step;                       /* searches go no further back */
    bool has_met_start;                       /* a search for where a value came from has ended there */
    bool has_sought_extension, has_extension; /* of CPython */
    struct callees *callees;
    struct calls *calls;
};

static inline struct query_context query_over(struct history *history)
{
    return (struct query_context){history, .first_step = history->timeline.first_step};
}

void query_free(struct query_context *query);

static inline bool partial_has(struct partial_value partial, uint64_t mask)
{
    return (partial.known & mask) == mask;
}

static inline bool partial_is_whole(struct partial_value partial)
{
    return partial.known == UINT64_MAX;
}

static inline bool partial_is_exact(struct partial_value partial)
{
    return partial.exact == partial.known;
}

static inline struct partial_value partial_of(uint64_t value)
{
    return (struct partial_value){value, UINT64_MAX, UINT64_MAX};
}

/* `partial`, trusted no more than `ground`, on which it rests. */
struct partial_value partial_resting_on(struct partial_value partial, struct partial_value ground);
/* An operation of dataflow/graph/operation.h. */
struct partial_value partial_apply(unsigned operation, unsigned width, struct partial_value a,
                                   struct partial_value b, struct partial_value c);
struct partial_value partial_plus(struct partial_value partial, uint64_t number);

struct partial_value query_trusted(const struct query_context *query, struct partial_value partial);
struct partial_value query_register(const struct query_context *query, uint32_t thread, unsigned reg,
                                    step_id step);
struct partial_value query_memory(const struct query_context *query, step_id step,
                                  struct partial_value address, unsigned size);
/* The text at `address`, as far as it is known and fits. Returns whether it is whole. */
bool query_string(const struct query_context *query, step_id step, struct partial_value address, char *text,
                  size_t size, bool *is_exact);

/* Whether its searches reach back to the start of the process. */
bool query_sees_start(const struct query_context *query);

/* What a thing is older than, if a search has not found it. */
static inline const char *query_extent(const struct query_context *query)
{
    const struct history *history = query->history;
    return query->first_step > history->timeline.first_step ? "the steps that were examined"
           : !history_awaits_replay(history)                ? "the recording"
           : history_is_replayed(history)                   ? "what has been replayed so far"
                                                            : "the ring";
}

static inline const struct timeline *query_timeline(const struct query_context *query)
{
    return &query->history->timeline;
}

static inline const struct thread *query_thread(const struct query_context *query, uint32_t thread)
{
    return &query_timeline(query)->threads.items[thread];
}

static inline step_id query_first_step(const struct query_context *query)
{
    return query->first_step;
}

static inline step_id query_last_step(const struct query_context *query)
{
    return query_timeline(query)->step_count;
}

static inline step_index query_index(const struct query_context *query, uint32_t thread, step_id step)
{
    return timeline_index_at(query_timeline(query), query_thread(query, thread), step);
}

/* The step of a thread's instruction, or the last step for the one that it had not completed. */
static inline step_id query_step(const struct query_context *query, uint32_t thread, step_index index)
{
    return timeline_step_of(query_timeline(query), query_thread(query, thread), index);
}

/* `index` may be that of the instruction after the thread's last. */
static inline const struct site *query_site(const struct query_context *query, uint32_t thread,
                                            step_index index)
{
    return thread_site(query_timeline(query), query_thread(query, thread), index);
}
