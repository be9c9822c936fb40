/* Vector clocks, whose entries are steps. */
#include "diagnose/explain/races.h"

#include <sys/syscall.h>

#include "diagnose/library.h"
#include "diagnose/origin/effects.h"
#include "diagnose/source_stack.h"
#include "linux/system_call.h"

enum {
    MAX_RACES = 100,
    /* The addresses of two objects that no program has. */
    KERNEL_OBJECT = 1,
    EXIT_OBJECT = 2,
};

struct touch {
    uint64_t step : 48; /* plus 1 */
    uint64_t column : 7, bytes : 8, is_exact : 1;
};

/* By halves, or a flag would hide the int beside it. */
struct word {
    struct touch write[2], read[2];
};

struct search {
    struct query_context *query;
    struct races *races;
    struct knowledge now[MAX_RACING_THREADS];
    struct map word_index, object_index, pairs;
    ARRAY(struct word) words;
    ARRAY(struct knowledge) objects;
    bool failed;
};

static bool join(struct knowledge *into, const struct knowledge *from)
{
    bool grew = false;
    for (size_t i = 0; i < MAX_RACING_THREADS; i++) {
        grew |= from->of[i] > into->of[i];
        into->of[i] = MAX(into->of[i], from->of[i]);
    }
    return grew;
}

static void acquire(struct search *search, unsigned column, step_id step, uint64_t address)
{
    step_index index = map_get(&search->object_index, address);
    search->now[column].step = step;
    if (index && join(&search->now[column], &search->objects.items[index - 1]))
        search->failed |= !array_push(&search->races->known[column], search->now[column]);
}

static void release(struct search *search, unsigned column, step_id step, uint64_t address)
{
    if (!map_get(&search->object_index, address) &&
        (search->failed |= !array_push(&search->objects, (struct knowledge){0}) ||
                           !map_put(&search->object_index, address, search->objects.count)))
        return;
    search->now[column].of[column] = step + 1;
    join(&search->objects.items[map_get(&search->object_index, address) - 1], &search->now[column]);
}

/* The runtime orders its own data in ways that we do not all see. */
static bool is_runtimes_own(struct query_context *query, step_id step)
{
    struct step at = timeline_step(query_timeline(query), step);
    const struct call *call = library_call_around(query, at.thread, step);
    const char *name = call ? call->callee->name : NULL;
    if (name)
        return strncmp(name, "mem", 3) != 0 && strncmp(name, "str", 3) != 0;
    return call || is_runtime_module(site_module(query->history, at.site));
}

static void check(struct search *search, struct touch earlier, bool earlier_writes, struct touch later,
                  const struct access_report *access)
{
    if (!(earlier.bytes & later.bytes) || earlier.column == later.column ||
        earlier.step <= search->now[later.column].of[earlier.column] ||
        search->races->list.count == MAX_RACES)
        return;
    const struct timeline *timeline = query_timeline(search->query);
    uint64_t first = timeline_step(timeline, earlier.step - 1).site->number,
             second = timeline_step(timeline, access->step).site->number;
    uint64_t pair = MIN(first, second) << 32 | MAX(first, second);
    if (map_get(&search->pairs, pair) || !map_put(&search->pairs, pair, 1) ||
        is_runtimes_own(search->query, earlier.step - 1) || is_runtimes_own(search->query, access->step))
        return;
    search->failed |= !array_push(
        &search->races->list, (struct race){access->address, earlier.step - 1, access->step, earlier_writes,
                                            access->writes, earlier.is_exact && later.is_exact});
}

static void touch_word(struct search *search, unsigned column, const struct access_report *access)
{
    step_index index = map_get(&search->word_index, access->address / 8);
    if (!index &&
        (search->failed |= !array_push(&search->words, (struct word){0}) ||
                           !map_put(&search->word_index, access->address / 8, index = search->words.count)))
        return;
    struct word *word = &search->words.items[index - 1];
    struct touch touch = {access->step + 1, column, low_bits(MIN(access->size, 8)) << access->address % 8,
                          access->exact};
    for (unsigned half = 0; half < 2; half++) {
        if (!(touch.bytes >> 4 * half & 0xf))
            continue;
        check(search, word->write[half], true, touch, access);
        if (access->writes)
            check(search, word->read[half], false, touch, access);
        (access->writes ? word->write : word->read)[half] = touch;
    }
}

static void follow_system_call(struct search *search, unsigned column, uint32_t thread, step_id step)
{
    long number = system_call_at(search->query, thread, step);
    if (system_call_is(number, CALL_IS_SILENT))
        return;
    if (number == SYS_futex)
        return acquire(search, column, step, EXIT_OBJECT);
    acquire(search, column, step, KERNEL_OBJECT);
    release(search, column, step, KERNEL_OBJECT);
}

static void follow_step(struct search *search, unsigned column, uint32_t thread, step_index index,
                        step_id step)
{
    const struct lifted *lifted = query_site(search->query, thread, index)->lifted;
    const struct thread *path = query_thread(search->query, thread);
    /* A call that blocks returns after whatever woke it, which may be shown later than the call itself. */
    const struct lifted *before = index ? query_site(search->query, thread, index - 1)->lifted : NULL;
    if (!before)
        acquire(search, column, step, KERNEL_OBJECT);
    else if (before->flow == CONTROL_SYSTEM_CALL)
        follow_system_call(search, column, thread, query_step(search->query, thread, index - 1));
    if (lifted && lifted->flow == CONTROL_SYSTEM_CALL)
        follow_system_call(search, column, thread, step);
    if (index + 1 == path->step_count && path->core->exited)
        release(search, column, step, EXIT_OBJECT);
    const struct call *call =
        lifted && lifted->flow == CONTROL_RETURN ? call_around(search->query, thread, step) : NULL;
    /* glibc's pthread_join jumps to the function that does the work. */
    while (call && call->is_tail && library_callee(call->callee)->role != ROLE_JOIN)
        call = call_parent(search->query, call);
    if (call && library_callee(call->callee)->role == ROLE_JOIN)
        acquire(search, column, step, EXIT_OBJECT);
    struct access_report access;
    for (size_t i = 0; lifted && lifted->flow != CONTROL_SYSTEM_CALL && lifted_accesses_memory(lifted) &&
                       history_place_access(search->query->history, step, i, &access);
         i++) {
        /* An atomic instruction at an unknown address may order anything. */
        uint64_t object = access.resolved ? access.address : KERNEL_OBJECT;
        if (lifted->is_fence || (access.resolved && map_get(&search->object_index, object)))
            (access.writes ? release : acquire)(search, column, step, object);
        else if (access.resolved && (access.exact || !search->query->exact_only) &&
                 !(lifted->reads >> R_RSP & 1))
            touch_word(search, column, &access);
    }
}

/* Before the last of the threads' paths begins, an unseen thread may have ordered the others. */
static void choose_threads(struct query_context *query, step_id first_step, struct races *races)
{
    const struct timeline *timeline = query_timeline(query);
    races->first_step = first_step;
    array_for_each (thread, &timeline->threads)
        if (!thread->path.from_thread_start && thread->step_count)
            races->first_step = MAX(races->first_step, timeline_step_of(timeline, thread, 0));
    uint64_t unseen_until = dump_summary(timeline->dump)->unlisted_threads_until;
    array_for_each (thread, &timeline->threads)
        if (!thread->step_count && !thread->path.from_thread_start && !timeline->first_certain_step)
            unseen_until = UINT64_MAX;
    array_for_each (run, &timeline->runs)
        if (unseen_until && run->shown_at <= unseen_until)
            races->first_step = MAX(races->first_step, run->piece.first_step + run->count);
    for (uint32_t i = 0; i < timeline->threads.count; i++)
        if (query_index(query, i, races->first_step) < timeline->threads.items[i].step_count || !i)
            races->has_too_many_threads |= races->columns.count == MAX_RACING_THREADS ||
                                           !map_put(&races->columns, i, races->columns.count + 1);
}

bool races_find(struct query_context *query, step_id first_step, struct races *races)
{
    choose_threads(query, first_step, races);
    if (races->columns.count < 2 || races->has_too_many_threads)
        return true;
    struct search search = {query, races};
    struct work *work = &query->history->work;
    CLEANUP(task_end) struct task task = task_begin(work, query_last_step(query) - races->first_step);
    const struct run *run = NULL;
    for (step_id at = races->first_step; at < query_last_step(query) && !search.failed && !work->has_failed;
         at++) {
        struct step step = timeline_next_step(query_timeline(query), at, &run);
        task_note(&task, at - races->first_step);
        follow_step(&search, map_get(&races->columns, step.thread) - 1, step.thread, step.index, at);
    }
    map_free(&search.word_index);
    map_free(&search.object_index);
    map_free(&search.pairs);
    array_free(&search.words);
    array_free(&search.objects);
    return !search.failed;
}

void races_free(struct races *races)
{
    array_free(&races->list);
    map_free(&races->columns);
    for (size_t i = 0; i < MAX_RACING_THREADS; i++)
        array_free(&races->known[i]);
}

bool races_unordered(const struct races *races, uint32_t thread, step_id earlier, uint32_t other,
                     step_id later)
{
    uint32_t column = map_get(&races->columns, thread), other_column = map_get(&races->columns, other);
    if (!column || !other_column || races->has_too_many_threads || earlier < races->first_step)
        return false;
    const struct knowledge *known = races->known[other_column - 1].items;
    size_t after = FIRST_WHERE(i, races->known[other_column - 1].count, known[i].step > later);
    return !after || known[after - 1].of[column - 1] <= earlier;
}
