/* A depth-first search from the core into the past, with ever more preemptions. Far back the suffixes are
 * often wrong and no order fits, so it keeps the order that undoes the most accesses without a conflict, and
 * among those the one in which the most stores explain a load. */
#include "synthesis/interleaving.h"

#include "base/util.h"

struct moment {
    uint8_t values[MOST_SHARED_PLACES]; /* the set that each place may hold */
    uint16_t undone[MOST_THREADS];      /* accesses */
    uint64_t heeded;                    /* the places where a conflict counts */
    uint64_t awaited;                   /* the places that are loaded before they are next stored */
    unsigned total;
    unsigned explained; /* stores that a load got its value from */
};

struct weaver {
    const struct sharing *sharing;
    uint32_t troubled_thread, troubled_access; /* where the plain order fails */
    uint64_t troubled_places;
    struct interleaving current, best;
    unsigned best_total, best_explained;
    uint64_t work_left;
};

uint32_t steps_after_access(const struct thread_suffix *thread, size_t index)
{
    return index < thread->accesses.count ? thread->accesses.items[index].later_steps
                                          : thread->suffix->addresses.count;
}

static struct moment moment_of_core(uint64_t heeded)
{
    struct moment moment = {.heeded = heeded};
    memset(moment.values, AS_THE_CORE_HAS, sizeof moment.values);
    return moment;
}

/* Undoes the thread's next instruction with shared accesses. False if there is none, or it conflicts. */
static bool undo_instruction(const struct sharing *sharing, struct moment *moment, uint32_t number)
{
    const struct thread_suffix *thread = &sharing->threads.items[number];
    size_t first = moment->undone[number], next = first;
    for (; next < thread->accesses.count &&
           steps_after_access(thread, next) == steps_after_access(thread, first);
         next++) {
        const struct shared_access *access = &thread->accesses.items[next];
        if (!(moment->values[access->place] &= access->values) && moment->heeded >> access->place & 1)
            return false;
        if (!access->writes) {
            moment->awaited |= UINT64_C(1) << access->place;
            continue;
        }
        uint64_t written = sharing->places[access->place].overlapping;
        moment->explained += !!(moment->awaited & written);
        moment->awaited &= ~written;
        for (; written; written &= written - 1)
            moment->values[__builtin_ctzll(written)] = ANY_VALUE;
    }
    moment->undone[number] = next;
    moment->total += next - first;
    return next > first;
}

static uint64_t places_of_next_instruction(const struct sharing *sharing, const struct thread_suffix *thread,
                                           size_t first)
{
    uint64_t places = 0;
    for (size_t i = first; steps_after_access(thread, i) == steps_after_access(thread, first); i++)
        places |= sharing->places[thread->accesses.items[i].place].overlapping;
    return places;
}

static bool find_trouble(struct weaver *weaver)
{
    const struct sharing *sharing = weaver->sharing;
    struct moment moment = moment_of_core(UINT64_MAX);
    for (int is_guessed = 0; is_guessed < 2; is_guessed++) {
        for (uint32_t i = 0; i < sharing->threads.count; i++) {
            const struct thread_suffix *thread = &sharing->threads.items[i];
            size_t steps = is_guessed ? thread->suffix->addresses.count : thread->suffix->certain;
            while (steps_after_access(thread, moment.undone[i]) < steps) {
                if (!undo_instruction(sharing, &moment, i)) {
                    weaver->troubled_thread = i;
                    weaver->troubled_access = moment.undone[i];
                    weaver->best_total = moment.total;
                    weaver->troubled_places = places_of_next_instruction(sharing, thread, moment.undone[i]);
                    return true;
                }
            }
        }
    }
    return false;
}

static void keep_if_better(struct weaver *weaver, const struct moment *moment)
{
    if (moment->undone[weaver->troubled_thread] <= weaver->troubled_access ||
        moment->total < weaver->best_total ||
        (moment->total == weaver->best_total && moment->explained <= weaver->best_explained))
        return;
    weaver->best = weaver->current;
    weaver->best_total = moment->total;
    weaver->best_explained = moment->explained;
}

/* Tries each turn that may have come before. Taking up a thread again means that it was preempted there. */
static void try_turns(struct weaver *weaver, const struct moment *after, unsigned preemptions)
{
    const struct sharing *sharing = weaver->sharing;
    struct interleaving *current = &weaver->current;
    uint32_t follower = current->count ? current->turns[current->count - 1].thread : UINT32_MAX;
    for (uint32_t i = 0; i < sharing->threads.count; i++) {
        bool is_preempted = after->undone[i];
        if (i == follower || is_preempted > preemptions)
            continue;
        struct moment moment = *after;
        while (weaver->work_left && undo_instruction(sharing, &moment, i)) {
            weaver->work_left--;
            current->turns[current->count++] =
                (struct turn){i, steps_after_access(&sharing->threads.items[i], moment.undone[i])};
            keep_if_better(weaver, &moment);
            try_turns(weaver, &moment, preemptions - is_preempted);
            current->count--;
        }
    }
}

static void try_orders(struct weaver *weaver, uint64_t heeded, unsigned preemptions, uint64_t work)
{
    struct moment core = moment_of_core(heeded);
    size_t total = 0;
    array_for_each (thread, &weaver->sharing->threads)
        total += thread->accesses.count;
    for (unsigned allowed = 0; allowed <= preemptions && weaver->best_total < total; allowed++) {
        weaver->work_left = work;
        try_turns(weaver, &core, allowed);
    }
}

struct interleaving interleave(const struct sharing *sharing, unsigned preemptions, uint64_t work)
{
    struct weaver weaver = {sharing};
    if (!find_trouble(&weaver))
        return weaver.best;
    try_orders(&weaver, UINT64_MAX, preemptions, work);
    /* A wrong guess on the way to the other thread's store must not hide that. */
    if (!weaver.best.count)
        try_orders(&weaver, weaver.troubled_places, preemptions, work);
    return weaver.best;
}
