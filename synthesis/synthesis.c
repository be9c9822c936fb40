#include "synthesis/synthesis.h"

#include <math.h>

#include "base/util.h"
#include "dump/format.h"
#include "synthesis/interleaving.h"
#include "synthesis/prover.h"
#include "synthesis/search.h"

/* For each second of the budget. They leave a slow machine time to finish, and then to infer the values. */
enum {
    WORK_A_SECOND = 160000,
    DEPTH_A_SECOND = 4000,
    QUERIES_A_SECOND = 6,
    ORDERINGS_A_SECOND = 200000,
};

enum {
    DEFAULT_WIDTH = 96,
    /* Times that only order the display: all threads' guessed steps come before any certain one, and the
     * turns of an interleaving come last among them. */
    GUESSES_END = 1,
    CORE_TIME = GUESSES_END + MOST_THREADS + MOST_PREEMPTIONS + 2,
};

struct job {
    struct synthesis *synthesis;
    struct code code;
    struct core_memory core;
    struct prover *prover;
    size_t thread_count;
    double deadline;
    struct search_outcome outcomes[MOST_THREADS];
    struct sharing sharing; /* a thread for each thread that was searched */
};

static void job_free(struct job *job)
{
    sharing_free(&job->sharing);
    for (size_t i = 0; i < MOST_THREADS; i++)
        suffixes_free(&job->outcomes[i].suffixes);
    prover_free(job->prover);
    code_close(&job->code);
    core_memory_close(&job->core);
}

/* The thread that the dump is about gets most of the budget. */
static struct search_limits limits_of(const struct job *job, size_t thread)
{
    double seconds = job->synthesis->seconds, others = (double)MIN(job->thread_count, MOST_THREADS) - 1;
    double share = thread ? 0.25 / others : others > 0 ? 0.75 : 1;
    return (struct search_limits){
        MAX(8, DEFAULT_WIDTH * sqrt(seconds * share / DEFAULT_SEARCH_SECONDS)),
        MAX(1, DEPTH_A_SECOND * seconds * share),
        WORK_A_SECOND * seconds * share,
        thread ? 0 : QUERIES_A_SECOND * seconds,
        job->deadline,
    };
}

static bool add_end(struct path *path, uint32_t later_steps, uint64_t time)
{
    return array_push(&path->times, (struct path_time){path->instruction_count - later_steps, false, time});
}

static bool add_times(const struct interleaving *order, size_t number, uint32_t certain, struct path *path)
{
    if (certain && !add_end(path, 0, CORE_TIME))
        return false;
    uint32_t placed = certain;
    for (unsigned i = 0; i < order->count; i++) {
        if (order->turns[i].thread == number && order->turns[i].reach > placed) {
            if (!add_end(path, placed, CORE_TIME - 1 - i))
                return false;
            placed = order->turns[i].reach;
        }
    }
    return add_end(path, placed, GUESSES_END);
}

static bool make_path(const struct search_outcome *outcome, const struct suffix *suffix, struct path *path)
{
    path->instruction_count = suffix->addresses.count;
    path->guessed_count = path->instruction_count - suffix->certain;
    path->next_address = outcome->next_address;
    path->in_system_call = outcome->in_system_call;
    for (size_t i = suffix->addresses.count; i--;)
        if (!array_push(&path->blocks,
                        (struct path_block){suffix->addresses.items[i], 1, GENERATION_CURRENT}))
            return false;
    return true;
}

static bool synthesise_thread(struct job *job, const struct dump_thread *thread, size_t number,
                              struct error *error)
{
    struct origin_state origin = origin_of(&job->core, thread);
    struct search_limits limits = limits_of(job, number);
    struct search_outcome *outcome = &job->outcomes[number];
    size_t choice = number ? 0 : job->synthesis->choice;
    if (!search_thread(&job->code, job->prover, &origin, &limits, outcome))
        return FAIL_NO_MEMORY(error);
    if (choice >= outcome->suffixes.count)
        return FAIL(error, "there is no path %zu: the search found %zu", choice + 1, outcome->suffixes.count);
    struct thread_suffix found = {origin, &outcome->suffixes.items[choice],
                                  outcome->in_system_call ? outcome->next_address : 0};
    return array_push(&job->sharing.threads, found) || FAIL_NO_MEMORY(error);
}

/* An interleaving is a guess. What stays certain is its last turn, and what each other thread did after its
 * last shared access. */
static uint32_t steps_beyond_doubt(const struct interleaving *order, const struct thread_suffix *thread,
                                   size_t number)
{
    if (!order->count)
        return UINT32_MAX;
    return order->turns[0].thread == number ? order->turns[0].reach : steps_after_access(thread, 0);
}

static bool make_paths(struct job *job, const struct dump_thread *threads, struct path *paths)
{
    const struct synthesis *synthesis = job->synthesis;
    struct sharing *sharing = &job->sharing;
    if (sharing->threads.count > 1 && !sharing_find(sharing, &job->code))
        return false;
    struct interleaving order =
        interleave(sharing, synthesis->preemptions,
                   ORDERINGS_A_SECOND * synthesis->seconds / (synthesis->preemptions + 1));
    for (size_t i = 0; i < sharing->threads.count; i++) {
        const struct thread_suffix *found = &sharing->threads.items[i];
        size_t thread = found->origin.thread - threads;
        array_for_each (suffix, &job->outcomes[thread].suffixes)
            suffix->certain = MIN(suffix->certain, steps_beyond_doubt(&order, found, i));
        if (!make_path(&job->outcomes[thread], found->suffix, &paths[thread]) ||
            (job->thread_count > 1 && !add_times(&order, i, found->suffix->certain, &paths[thread])))
            return false;
    }
    return true;
}

bool synthesise_paths(void *context, struct dump *dump, struct symbols *symbols, struct path *paths,
                      struct error *error)
{
    CLEANUP(job_free) struct job job = {context};
    job.deadline = processor_time() + 0.8 * job.synthesis->seconds;
    const struct dump_thread *threads = dump_threads(dump, &job.thread_count);
    if (!code_open(&job.code, dump, symbols, error))
        return false;
    if (!core_memory_open(&job.core, dump) || !(job.prover = prover_create()))
        return FAIL_NO_MEMORY(error);
    for (size_t i = 0; i < MIN(job.thread_count, MOST_THREADS); i++)
        if (threads[i].has_register[R_RIP] && threads[i].has_register[R_RFLAGS] &&
            !synthesise_thread(&job, &threads[i], i, error))
            return false;
    if (!make_paths(&job, threads, paths))
        return FAIL_NO_MEMORY(error);
    job.synthesis->suffixes = job.outcomes[0].suffixes;
    job.outcomes[0].suffixes = (suffix_list){0};
    job.synthesis->fits_nothing = job.outcomes[0].fits_nothing;
    job.synthesis->was_cut_short = job.outcomes[0].was_cut_short;
    return true;
}

void synthesis_free(struct synthesis *synthesis)
{
    suffixes_free(&synthesis->suffixes);
}
