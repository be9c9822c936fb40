/* check_replay DUMP [ROUNDS [MEMORY [START]]] replays a dump, and then asks about random steps. The replayer
 * answers each kind of question with differently instrumented code, so the answers must agree with each
 * other. */
#include <stdio.h>

#include "base/util.h"
#include "replay/replay.h"

enum {
    STRETCH = 300, /* steps that are checked one by one */
    STACK_BYTES = 64,
};

static struct replay *replay;
static const struct survey *survey;
static struct error error;

#define CHECK(condition, step)                                                                               \
    ((condition) ? (void)0 : (printf("at step %lu: %s: %s\n", step, #condition, error.message), exit(2)))

static uint64_t random_below(uint64_t end)
{
    return ((uint64_t)random() << 31 | random()) % end;
}

static uint32_t thread_at(uint64_t step)
{
    const struct replayed_run *runs = survey->runs.items;
    return runs[FIRST_WHERE(i, survey->runs.count - 1, runs[i + 1].first_step > step)].thread;
}

static uint64_t register_at(uint64_t step, unsigned reg)
{
    uint64_t value;
    bool is_known;
    CHECK(replay_register(replay, step, thread_at(step), reg, &value, &is_known, &error) && is_known, step);
    return value;
}

static uint64_t word_at(uint64_t step, uint64_t address)
{
    uint64_t word;
    uint8_t kinds[sizeof word];
    CHECK(replay_read(replay, step, address, sizeof word, (uint8_t *)&word, kinds, &error), step);
    return word;
}

static uint64_t find(struct replay_search search)
{
    uint64_t found;
    CHECK(replay_find(replay, &search, &found, &error), search.from);
    return found;
}

static bool is_signal(uint64_t step)
{
    array_for_each (signal, &survey->signals)
        if (signal->step == step)
            return true;
    return false;
}

static void check_path(uint64_t first, uint64_t end)
{
    struct replayed_path path;
    uint64_t starts[STRETCH] = {0}, step = first - first % SPAN_STEPS;
    CHECK(replay_path(replay, first / SPAN_STEPS, &path, &error), first);
    for (const struct replayed_visit *visit = path.visits; visit < path.visits + path.visit_count;
         step += visit++->count ?: 1)
        if (step >= first && step < end && visit->count)
            starts[step - first] = path.blocks[visit->block].address;
    for (step = first; step < end; step++)
        CHECK(!starts[step - first] || starts[step - first] == register_at(step, R_RIP), step);
}

static void check_breakpoint(uint64_t step)
{
    uint64_t address = register_at(step, R_RIP), far = random_below(survey->step_count);
    struct replay_search search = {step + 1, 0, ANY_THREAD, &(struct replay_range){address, address + 1}, 1};
    if (is_signal(step))
        return;
    CHECK(find(search) == step, step);
    search.from = far;
    search.to = far > step ? 0 : survey->step_count;
    uint64_t found = find(search);
    CHECK((far > step ? found >= step && found < far : found <= step) && register_at(found, R_RIP) == address,
          step);
    search.from = found + (far > step);
    search.to = far;
    CHECK(find(search) == NOT_FOUND, step);
}

/* Between two steps that a search finds, a word stays the same. */
static void check_watchpoint(uint64_t step)
{
    uint64_t address = (register_at(step, R_RSP) & -UINT64_C(8)) + 8 * random_below(STACK_BYTES / 8);
    struct replay_search search = {step, 0, ANY_THREAD, .memory = {address, address + 8}, .writes = true};
    uint64_t value = word_at(step, address), before = find(search);
    CHECK(word_at(before + 1, address) == value, step);
    search.to = survey->step_count;
    CHECK(word_at(MIN(find(search), survey->step_count), address) == value, step);
}

int main(int argc, char **argv)
{
    struct dump *dump = argc > 1 ? dump_open(argv[1], NULL, &error) : NULL;
    if (!dump)
        return printf("%s\n", error.message), 2;
    replay = replay_start(dump, &(struct replay_options){argc > 3 ? strtoull(argv[3], NULL, 0) : 0,
                                                         argc > 4 ? strtoull(argv[4], NULL, 0) : 0});
    bool has_failed = replay_verdict(replay, &(struct replay_progress){0}) != REPLAY_REPRODUCED;
    survey = replay_survey(replay);
    if (has_failed)
        printf("%s\n", replay_failure(replay));
    else
        printf("reproduced: %lu steps, %zu threads, %zu runs, %zu signals\n", survey->step_count,
               survey->threads.count, survey->runs.count, survey->signals.count);
    for (long round = argc > 2 && !has_failed ? strtol(argv[2], NULL, 0) : 0; round > 0; round--) {
        uint64_t step = random_below(survey->step_count);
        if (survey->signals.count && round % 2) {
            step = survey->signals.items[random_below(survey->signals.count)].step;
            step -= random_below(MIN(step + 1, 3));
        }
        check_path(step, MIN(MIN(step + STRETCH, survey->step_count), roundup(step + 1, SPAN_STEPS)));
        check_breakpoint(step);
        check_watchpoint(step);
    }
    replay_close(replay);
    dump_close(dump);
    return has_failed;
}
