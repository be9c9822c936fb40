/* The timeline is the path of every thread as steps, in one fixed order. It holds no values.
 *
 * Each thread is a list of sites, and its *index* counts along that list. A *run* is a stretch of one thread,
 * and *steps* count along the runs in display order. The runs are always at hand. The sites lie in pages,
 * which are decoded when they are asked for, and kept for a while. */
#pragma once

#include "dataflow/infer.h"
#include "history/sites.h"
#include "history/work.h"

typedef uint64_t step_id;
typedef uint64_t step_index;

/* For either. */
#define NO_INDEX UINT64_MAX

struct run {
    struct piece piece;
    step_index first_index;
    uint64_t count;
    uint64_t shown_at; /* the time by which runs are ordered */
    bool overlaps;     /* in time, with a run of another thread */
};

/* The steps of one of the path's pages, with the events among them. */
struct page {
    step_index first;
    uint32_t count;
    uint32_t *sites;  /* their numbers, while it is decoded */
    fact_array facts; /* which count from `first` */
    bool has_facts;
    uint64_t last_use;
    struct outline *outline;     /* or NULL; see outline.h */
    struct footprint *footprint; /* likewise */
};

struct thread {
    const struct dump_thread *core;
    struct path path; /* its times count indices */
    step_index step_count;
    ARRAY(struct page) pages;
    ARRAY(uint32_t) runs;
    const struct site *next_site; /* the instruction after its last, or site 0 */
};

/* Code that proves to have been written by a step, so that what ran there before is not known. */
struct rewrite {
    uint64_t start, end;
    step_id step;
};

/* What changes as a timeline is read. */
struct page_store {
    struct sites sites;
    struct path_reader *reader;
    block_array blocks; /* of the page that is being decoded */
    ARRAY(struct page *) decoded;
    size_t size, budget; /* in bytes */
    uint64_t uses;
    const struct thread *latest_thread;
    struct page *latest;
    ARRAY(struct rewrite) rewrites;
    /* Optional: gives a page its sites, in place of the thread's path. False if work failed. */
    bool (*fill)(void *context, const struct thread *thread, struct page *page);
    void *context;
};

struct timeline {
    struct dump *dump;
    struct work *work;
    struct page_store *store;
    struct lifter *lifter;
    ARRAY(struct thread) threads;
    ARRAY(struct run) runs;
    ARRAY(step_id) gaps; /* those that are known without decoding, in order */
    step_id step_count;
    step_id first_step;         /* earlier ones lie outside the window */
    step_id first_certain_step; /* earlier ones are guessed */
};

/* It takes over `paths`, one for each thread. Without them it reads the dump's traces. Decoded pages may take
 * `budget` bytes. */
bool timeline_build(struct timeline *timeline, struct dump *dump, struct path *paths, struct work *work,
                    size_t budget, struct error *error);
/* The same with no threads yet. */
bool timeline_begin(struct timeline *timeline, struct dump *dump, struct work *work, size_t budget,
                    struct error *error);
void timeline_free(struct timeline *timeline);

/* Orders the threads' steps by their timestamps. False if memory ran out. */
bool timeline_merge(struct timeline *timeline);

/* The page of a step, or the last for the step count. The thread must have steps. */
static inline struct page *thread_page(const struct thread *thread, step_index index)
{
    return &thread->pages
                .items[FIRST_WHERE(i, thread->pages.count - 1, thread->pages.items[i + 1].first > index)];
}

/* The same, decoded. It stays so while a few others are. NULL if memory ran out. */
const struct page *timeline_page(const struct timeline *timeline, const struct thread *thread,
                                 step_index index);
/* With its facts too. */
const struct page *timeline_page_with_facts(const struct timeline *timeline, const struct thread *thread,
                                            step_index index);
/* Those of one step. They last as long as their page. */
const struct fact *thread_facts(const struct timeline *timeline, const struct thread *thread,
                                step_index index, size_t *count);
/* Drops what was decoded, after a new rewrite. */
void timeline_forget_pages(const struct timeline *timeline);

static inline const struct site *timeline_site(const struct timeline *timeline, uint32_t number)
{
    return timeline->store->sites.list.items[number];
}

/* `index` may be that of the instruction after the thread's last. */
static inline const struct site *thread_site(const struct timeline *timeline, const struct thread *thread,
                                             step_index index)
{
    const struct page *page = timeline->store->latest;
    if (timeline->store->latest_thread != thread || index - page->first >= page->count) {
        if (index >= thread->step_count)
            return thread->next_site;
        page = timeline_page(timeline, thread, index);
    }
    return timeline_site(timeline, page ? page->sites[index - page->first] : 0);
}

/* Where the thread stood after `index` of its steps, or 0 if that is not known. */
static inline uint64_t thread_address_at(const struct timeline *timeline, const struct thread *thread,
                                         step_index index)
{
    return index < thread->step_count ? thread_site(timeline, thread, index)->address
                                      : thread->path.next_address;
}

struct step {
    uint32_t thread;
    step_index index;
    const struct site *site;
    const struct run *run;
};

static inline bool timeline_is_guessed(const struct timeline *timeline, step_id step)
{
    return step < timeline->first_certain_step;
}

/* These need no page. */
const struct run *timeline_run(const struct timeline *timeline, step_id step);
step_id timeline_step_of(const struct timeline *timeline, const struct thread *thread, step_index index);
/* How many of the thread's steps lie before `step`. */
step_index timeline_index_at(const struct timeline *timeline, const struct thread *thread, step_id step);
/* How many of those from `index` on are instructions. */
uint64_t thread_instructions_from(const struct thread *thread, step_index index);

/* About how many seconds before the dump the step began, or -1 if there is no clock. */
double timeline_age(const struct timeline *timeline, step_id step);

struct step timeline_step(const struct timeline *timeline, step_id step);

/* The same in a walk from step to step. `*run` starts as NULL. */
static inline struct step timeline_next_step(const struct timeline *timeline, step_id step,
                                             const struct run **run)
{
    if (!*run || step - (*run)->piece.first_step >= (*run)->count)
        *run = timeline_run(timeline, step);
    uint32_t thread = (*run)->piece.thread;
    step_index index = (*run)->first_index + (step - (*run)->piece.first_step);
    return (struct step){thread, index, thread_site(timeline, &timeline->threads.items[thread], index), *run};
}

/* Whether the thread is known to have stood still from `step` until its next step. */
bool thread_is_seen_at(const struct timeline *timeline, const struct thread *thread, step_id step);
/* Whether a thread with missing history may have run from one step to a later one, or to the step count. */
bool timeline_has_unseen(const struct timeline *timeline, step_id first_step, step_id last_step);

/* The index of the step that an event of the path became. */
static inline step_index index_of_event(const struct path *path, const struct path_event *event)
{
    return event->index + (event - path->events.items);
}
