/* Finding the accesses that may race, by the locks that are held around them. One that cannot race after all
 * costs the search only time. */
#include <fnmatch.h>

#include "base/util.h"
#include "schedule/trial.h"

enum {
    OWN_STACK = 1 << 16
};

/* It orders its own data with locks that we do not see. */
static bool is_c_library(const struct scheduler *scheduler, uint64_t pc)
{
    static const char *const patterns[] = {"libc[.-]*so*", "ld-*.so*", "libpthread[.-]*"};
    const struct loaded_module *module = loaded_module_at(scheduler, pc);
    for (size_t i = 0; module && i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], module->name, 0) == 0)
            return true;
    return !module;
}

/* A new thread may get the stack of one that is gone. */
static bool may_race(const struct scheduler *scheduler, const struct word_access *earlier,
                     const struct word_access *later)
{
    return earlier->thread != later->thread && earlier->bytes & later->bytes &&
           (earlier->writes || later->writes) && !(earlier->locks & later->locks) &&
           !(earlier->is_own_stack && !thread_numbered(scheduler, earlier->thread)->tracee);
}

static void add_race(struct trial *trial, const struct word_access *earlier, const struct word_access *later)
{
    struct trial_runner *runner = trial->runner;
    uint32_t one = runner_add_point(runner, POINT_ACCESS, place_of_address(&trial->scheduler, earlier->pc));
    uint32_t other = runner_add_point(runner, POINT_ACCESS, place_of_address(&trial->scheduler, later->pc));
    runner->points[one].partner = other;
    runner->points[other].partner = one;
    runner->points[one].updates = earlier->updates;
    runner->points[other].updates = later->updates;
}

static void touch(struct trial *trial, uint64_t address, struct word_access access)
{
    uint32_t index = map_get(&trial->word_index, address / 8);
    if (!index && (!array_push(&trial->words, (struct shared_word){0}) ||
                   !map_put(&trial->word_index, address / 8, index = trial->words.count)))
        return;
    struct shared_word *word = &trial->words.items[index - 1];
    bool is_known = false;
    for (const struct word_access *old = word->accesses;
         old < word->accesses + MIN(word->count, KEPT_ACCESSES); old++) {
        if (may_race(&trial->scheduler, old, &access))
            add_race(trial, old, &access);
        is_known |= old->pc == access.pc && old->thread == access.thread && old->bytes == access.bytes;
    }
    if (!is_known)
        word->accesses[word->count++ % KEPT_ACCESSES] = access;
}

void observe_sharing(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    struct trial *trial = (struct trial *)scheduler;
    const struct user_regs_struct *registers = &thread->registers;
    trial->steps++;
    if (is_c_library(scheduler, registers->rip))
        return;
    struct next_access next = read_next_access(scheduler, thread);
    for (uint64_t at = next.address, end = at + MIN(next.size, 64); at < end; at = (at | 7) + 1)
        touch(trial, at,
              (struct word_access){registers->rip, thread->locks, thread->number,
                                   low_bits(MIN(end - at, 8)) << at % 8, next.writes,
                                   next.reads && next.writes && !next.is_atomic,
                                   at - (registers->rsp - RED_ZONE) < OWN_STACK});
}
