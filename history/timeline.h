/* The timeline is the path of every thread as steps, in one fixed order. It holds no values.
 *
 * A *site* is a distinct instruction, or one event. Each thread is a list of sites, and its *index* counts
 * along that list. A *run* is a stretch of one thread, and *steps* count along the runs in display order. */
#pragma once

#include "dataflow/infer.h"
#include "dump/pt/path.h"
#include "emulator/lift/lift.h"

struct site {
    uint64_t address;            /* for an event, where the thread stood, or 0 */
    const struct lifted *lifted; /* NULL for an event */
    uint32_t generation;
    uint32_t next; /* the site at the following address (for an event, at its own), or 0 */
    uint8_t event; /* enum path_event_kind */
    uint8_t value; /* of the event */
};

struct run {
    struct piece piece;
    uint32_t first_index, count;
    uint64_t shown_at; /* the time by which runs are ordered */
    bool overlaps;     /* in time, with a run of another thread */
};

struct thread {
    const struct dump_thread *core;
    struct path path; /* its blocks are freed, and its facts and times count indices */
    ARRAY(uint32_t) sites;
    ARRAY(uint32_t) runs;
    uint32_t next_site; /* the instruction after its last, or 0 */
};

struct timeline {
    struct dump *dump;
    struct lifter *lifter;
    ARRAY(struct site) sites; /* site 0 is none */
    ARRAY(struct thread) threads;
    ARRAY(struct run) runs;
    uint32_t step_count;
    uint32_t first_step;         /* earlier ones lie outside the window */
    uint32_t first_certain_step; /* earlier ones are guessed */
};

/* It takes over `paths`, one for each thread. Without them it decodes the dump's traces. */
bool timeline_build(struct timeline *timeline, struct dump *dump, struct path *paths, struct error *error);
void timeline_free(struct timeline *timeline);

/* Orders the threads' steps by their timestamps. False if memory ran out. */
bool timeline_merge(struct timeline *timeline);

struct step {
    uint32_t thread, index;
    const struct site *site;
    const struct run *run;
};

static inline bool timeline_is_guessed(const struct timeline *timeline, uint32_t step)
{
    return step < timeline->first_certain_step;
}

struct step timeline_step(const struct timeline *timeline, uint32_t step);
uint32_t timeline_step_of(const struct timeline *timeline, const struct thread *thread, uint32_t index);
/* How many of the thread's steps lie before `step`. */
uint32_t timeline_index_at(const struct timeline *timeline, const struct thread *thread, uint32_t step);

/* Where the thread stood after `index` of its steps, or 0 if that is not known. */
static inline uint64_t thread_address_at(const struct timeline *timeline, const struct thread *thread,
                                         uint32_t index)
{
    return index < thread->sites.count ? timeline->sites.items[thread->sites.items[index]].address
                                       : thread->path.next_address;
}

/* Whether the thread is known to have stood still from `step` until its next step. */
bool thread_is_seen_at(const struct timeline *timeline, const struct thread *thread, uint32_t step);

/* Whether a thread with missing history may have run from one step to a later one, or to the step count. */
bool timeline_has_unseen(const struct timeline *timeline, uint32_t first_step, uint32_t last_step);

struct step_search {
    uint32_t from; /* backward: the latest step before it; forward: the earliest from it on */
    bool forward;
    const struct thread *thread; /* or NULL */
    const bool *wanted_sites;    /* or NULL */
};

bool timeline_find(const struct timeline *timeline, const struct step_search *search, uint32_t *found);
