/* The window is cut into segments, counted back from the dump. Each is analysed when a question needs it, and
 * its analysis is kept while there is room. Its summary is small, and is kept for good.
 *
 * A *chained* segment takes the first state of the one after it for its core, so the newer ones come first.
 * Where the recorder logged all that a stretch needs, only the newest segments are chained. The others are
 * analysed by themselves, in any order and in parallel, and values cross them only as they are asked for.
 *
 * From the path alone, a value may also rest on steps that are much older. So short segments form *groups*,
 * in which each begins with the *outcomes* of the older ones: see drafts.c. */
#pragma once

#include "dataflow/memory/summary.h"
#include "history/analysis.h"

struct carried_register {
    step_index call; /* that preserves it, or NO_INDEX for the state at the cut */
    uint32_t thread;
    uint32_t reg;
    struct partial_value value;
};

struct summary {
    struct memory_summary memory;
    bool is_kept; /* by the history, which has counted it and whose spill owns its words */
    ARRAY(struct carried_register) registers; /* of a chained segment, at its first step */
    contradiction_array contradictions;
    uint64_t contradiction_count;
};

struct segment {
    step_id first, end;
    step_id lead_in, lead_out; /* the same with its margins */
    bool is_chained;
    struct analysis *analysis; /* or NULL */
    struct analysis *certain;  /* of the certain steps alone, if any step is guessed; or NULL */
    struct summary *summary;   /* or NULL */
    /* Of a draft, from its own lead-in to that of the next newer one, with the registers there; or NULL. */
    struct summary *outcome;
    struct segment *horizon; /* the oldest whose outcome it hears of, or itself */
    uint64_t last_use;
};

struct segments {
    ARRAY(struct segment) list; /* newest first */
    ARRAY(struct segment *) analysed;
    uint32_t newest_steps, steps, margin;
    uint32_t serial;
    bool have_values;
    bool are_independent; /* but for the newest few */
};

bool segments_open(struct history *history);
void segments_close(struct history *history);

/* That of a step in the window, or the newest for the step count. */
static inline struct segment *segment_at(const struct history *history, step_id step)
{
    const struct segments *segments = history->segments;
    uint64_t depth = history->timeline.step_count - step;
    return &segments->list.items[depth <= segments->newest_steps
                                     ? 0
                                     : 1 + (depth - segments->newest_steps - 1) / segments->steps];
}

static inline bool segment_inherits(const struct segment *segment)
{
    return segment < segment->horizon && segment[1].outcome;
}

static inline bool segments_have_values(const struct history *history)
{
    return history->segments->have_values;
}

static inline uint64_t segments_margin(const struct history *history)
{
    return history->segments->margin;
}

/* Each is NULL if work failed. The analysis lasts until that of another segment has been asked for twice. */
struct analysis *segment_analysis(struct history *history, struct segment *segment);
/* `ahead` says how many more will probably be wanted, older ones if it is positive; they are made in
 * parallel. */
const struct summary *segment_summary(struct history *history, struct segment *segment, ptrdiff_t ahead);

/* summary.c */
struct summary *summarise(struct analysis *analysis, const struct analysis *certain);
struct summary *summarise_outcome(struct analysis *analysis);
/* False, after freeing it, if memory ran out. */
bool summary_keep(struct history *history, struct summary *summary);
void summary_free(struct summary *summary);

/* drafts.c. Makes the outcomes for the group that begins with this segment. False if work failed. */
bool draft_group(struct history *history, struct segment *first);

bool outcomes_may_be_exact(const struct history *history);

/* carrying.c: the memory in which a segment ends, and that with which it begins. */
void amend_final_word(void *analysis, uint64_t address, struct final_word *word);
void inherit_word(void *analysis, uint64_t address, struct final_word *word);
/* For one that begins with the process. */
void inherit_initial_word(void *analysis, uint64_t address, struct final_word *word);
/* Turns the kind of a place in the core into what it was before the segments that are newer than `end`, which
 * must be chained. Returns the newest that changed it, or `end`. */
const struct segment *rewind_place(const struct history *history, const struct segment *end, uint64_t address,
                                   enum place_kind *kind);
/* For a chained segment, after its steps: a later one may have changed the protection of unknown addresses.
 */
void carry_doubt_of_protection(struct analysis *analysis);

/* carried_registers.c. Each is false if memory ran out. This one lists them at either end of some steps. */
bool summarise_registers(struct summary *summary, struct analysis *analysis, step_id first, step_id end,
                         bool at_first);
/* Tells a thread's machine what the newer segments know, as it reaches the cut. */
bool carry_registers(struct analysis *analysis, uint32_t thread);
/* And what the older ones know, after its last step. */
bool inherit_registers(struct analysis *analysis, uint32_t thread);

/* rewritten.c. True if it found code that was written, which changes the path. */
bool find_rewritten_code(struct analysis *analysis);
/* Finds it all, if there may be any, so that no step is shown before it is known to be right. */
void settle_rewritten_code(struct history *history);

/* assumptions.c: numbers for assumptions that outlast their analysis. */
struct assumptions *assumptions_create(void);
void assumptions_free(struct assumptions *assumptions);
/* Renumbers the assumption of a value from an analysis. */
struct partial_value publish(const struct analysis *analysis, struct partial_value value);
/* That a word was as inferred before `step`, and stayed so on the way from there. */
uint32_t assume_carried(struct history *history, step_id step, uint64_t address);

/* guessed.c. Joins what the two analyses of a guessed path say of one value. */
struct partial_value partial_despite_guess(struct partial_value whole, struct partial_value certain);
void weaken_access(const struct analysis *certain, struct access_report *report);
