#include "replay/replayer/checkpoints.h"

#include "replay/replayer/mappings.h"
#include "replay/replayer/memory.h"

enum {
    MOST_CHECKPOINTS = 2048,
    MOST_PASSING = 256,
    NEAR_STEPS = 1 << 24,
    /* In microseconds of CPU time, or a busy machine would get more of them. A granule that is written takes
     * about 30 until it is saved. */
    SHORTEST_INTERVAL = 30000,
    LONGEST_INTERVAL = 280000,
    USUAL_INTERVAL_A_GRANULE = 220,
    LEAST_INTERVAL_A_GRANULE = 55,
};

struct checkpoint {
    uint64_t step;
    uint64_t last_use;
    bool is_lasting;
    uint32_t started;
    ARRAY(struct thread) threads;
    mapping_array mappings;
    granule_list granules;
};

static ARRAY(struct checkpoint) checkpoints; /* in order of step */
static uint64_t uses, saving_time, own_size;

static size_t count_until(uint64_t step)
{
    return FIRST_WHERE(i, checkpoints.count, checkpoints.items[i].step > step);
}

uint64_t checkpoint_until(uint64_t step)
{
    return checkpoints.items[count_until(step) - 1].step;
}

uint64_t checkpoint_after(uint64_t step)
{
    size_t index = count_until(step);
    return index < checkpoints.count ? checkpoints.items[index].step : UINT64_MAX;
}

static uint64_t size_of(const struct checkpoint *checkpoint)
{
    return checkpoint->threads.count * sizeof(struct thread) +
           checkpoint->mappings.count * sizeof(struct mapping);
}

static void drop(struct checkpoint *checkpoint)
{
    own_size -= size_of(checkpoint);
    memory_merge(checkpoint->step, &checkpoint->granules, checkpoint[1].step, &checkpoint[1].granules);
    array_free(&checkpoint->threads);
    array_free(&checkpoint->mappings);
    memmove(checkpoint, checkpoint + 1,
            (--checkpoints.count - (checkpoint - checkpoints.items)) * sizeof *checkpoint);
}

/* The lower, the less it is missed. */
static uint64_t worth_of(const struct checkpoint *checkpoint)
{
    return checkpoint->is_lasting ? (UINT64_C(1) << 63) + (checkpoint[1].step - checkpoint[-1].step)
                                  : checkpoint->last_use;
}

/* The first, the last and the few that were used last always stay. */
static void make_room(void)
{
    for (;;) {
        struct checkpoint *least = NULL;
        size_t passing = 0;
        for (struct checkpoint *at = checkpoints.items + 1; at < &array_last(&checkpoints); at++) {
            passing += !at->is_lasting;
            if (at->last_use + 2 < uses && (!least || worth_of(at) < worth_of(least)))
                least = at;
        }
        if (!least || (passing <= MOST_PASSING && checkpoints.count <= MOST_CHECKPOINTS &&
                       memory_saved_size() + own_size <= setup.checkpoint_memory + 2 * memory_size()))
            return;
        drop(least);
    }
}

void save_checkpoint(bool is_lasting)
{
    size_t place = count_until(run.step);
    if (place && checkpoints.items[place - 1].step == run.step)
        return;
    struct checkpoint checkpoint = {run.step, ++uses, is_lasting, run.started};
    unload_thread();
    SURELY(array_reserve(&checkpoint.threads, run.threads.count));
    array_for_each (thread, &run.threads)
        SURELY(array_push(&checkpoint.threads, **thread));
    SURELY(array_append(&checkpoint.mappings, mappings.items, mappings.count));
    memory_save(run.step, &checkpoint.granules);
    own_size += size_of(&checkpoint);
    SURELY(array_reserve(&checkpoints, 1));
    memmove(checkpoints.items + place + 1, checkpoints.items + place,
            (checkpoints.count++ - place) * sizeof checkpoint);
    checkpoints.items[place] = checkpoint;
    make_room();
    saving_time = progress.cpu_time;
}

bool is_checkpoint_due(void)
{
    uint64_t written = memory_count_written();
    uint64_t usual = MIN(MAX(written * USUAL_INTERVAL_A_GRANULE, SHORTEST_INTERVAL), LONGEST_INTERVAL);
    return progress.cpu_time - saving_time >= MAX(usual, written * LEAST_INTERVAL_A_GRANULE);
}

static void restore_checkpoint(struct checkpoint *checkpoint)
{
    uint64_t step = checkpoint->step, base_step = memory_base_step();
    memory_undo_writes(step);
    for (size_t i = count_until(MIN(step, base_step)), end = count_until(MAX(step, base_step)); i < end; i++)
        memory_restore(&checkpoints.items[i].granules);
    mappings.count = 0;
    SURELY(array_append(&mappings, checkpoint->mappings.items, checkpoint->mappings.count));
    unload_thread();
    while (run.threads.count)
        free(run.threads.items[--run.threads.count]);
    array_for_each (thread, &checkpoint->threads)
        SURELY(array_push(&run.threads, memcpy(malloc(sizeof *thread), thread, sizeof *thread)));
    run.step = step;
    run.started = checkpoint->started;
    run.is_spoilt = false;
    checkpoint->last_use = ++uses;
}

static bool go_to(uint64_t step)
{
    struct checkpoint *checkpoint = &checkpoints.items[count_until(step) - 1];
    if (run.is_spoilt || run.step > step || run.step < checkpoint->step)
        restore_checkpoint(checkpoint);
    return advance(step, &(struct observer){0});
}

static bool leave_checkpoint(uint64_t step, uint64_t target)
{
    if (checkpoint_until(target) >= step)
        return true;
    bool has_come = go_to(step);
    if (has_come)
        save_checkpoint(false);
    return has_come;
}

static bool leave_checkpoints(uint64_t step)
{
    return (step < NEAR_STEPS || leave_checkpoint((step - NEAR_STEPS) & -(uint64_t)NEAR_STEPS, step)) &&
           leave_checkpoint(step & -(uint64_t)SPAN_STEPS, step) &&
           leave_checkpoint(step & -(uint64_t)WINDOW_STEPS, step);
}

bool seek(uint64_t step)
{
    bool is_just_ahead = !run.is_spoilt && step - run.step < SPAN_STEPS;
    return (is_just_ahead || leave_checkpoints(step)) && go_to(step);
}
