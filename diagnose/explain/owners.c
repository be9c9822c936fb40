/* Who held a pointer while its block was freed. */
#include "diagnose/explain/investigation.h"
#include "diagnose/explain/wrappers.h"

enum {
    MOST_KEEPERS = 2,
    MOST_MOVE_HOPS = 64,
    POINTER_ARGUMENTS = 3,
};

static bool is_kept(struct investigation *on, const struct hop *hop)
{
    return hop->datum.in_memory && !is_on_stack(on, &hop->datum) &&
           !allocator_call_around(on->query, hop->thread, hop->step);
}

const struct hop *fetch_among(struct investigation *on, const struct hop *hop, const origin *hops)
{
    for (; hop < hops->items + hops->count; hop++)
        if (hop->kind == HOP_LOAD && is_kept(on, hop))
            return hop;
    return NULL;
}

bool is_given(struct investigation *on, const struct call *call, uint64_t pointer)
{
    for (unsigned i = 1; i <= POINTER_ARGUMENTS; i++)
        if (call_argument(on->query, call, i).value == pointer)
            return true;
    return false;
}

/* A function that hands a pointer to its destructor, and goes on to use it. */
static bool find_own_release(struct investigation *on, const struct misuse *misuse, struct note *note)
{
    const struct call *call = misuse->block.release, *caller;
    while ((caller = call_parent(on->query, call)) && caller->end < misuse->step) {
        if (!is_given(on, caller, misuse->block.start))
            return false;
        call = caller;
    }
    struct source_frame freeing[NOTE_FRAMES], using[NOTE_FRAMES];
    size_t count = source_stack(on->query, call->thread, call->step, freeing, NOTE_FRAMES);
    size_t using_count = source_stack(on->query, misuse->thread, misuse->step, using, NOTE_FRAMES);
    for (size_t i = 0; i < count && freeing[i].moment == call->step; i++) {
        for (size_t k = 0; k < using_count; k++) {
            if (!is_same_activation(&using[k], &freeing[i]))
                continue;
            *note = note_in_frame(freeing, i, misuse->is_exact,
                                  phrase("this call frees %s, whose pointer %s goes on to use",
                                         block_phrase(on, &misuse->block).text,
                                         function_phrase(&freeing[i].location).text));
            return is_own_frame(on->query, &freeing[i]) && (i || call != misuse->block.release);
        }
    }
    return false;
}

/* A pointer's way from one place to another. */
struct move {
    const struct hop *load, *store;
};

/* The newest load from a place that is not the running function's own, such as a struct of its caller. */
static const struct hop *fetch_from_afar(struct investigation *on, const struct hop *hop, const origin *hops)
{
    for (; hop < hops->items + hops->count; hop++)
        if (hop->kind == HOP_LOAD && !hop->is_saving && !is_local_access(on, hop) &&
            !allocator_call_around(on->query, hop->thread, hop->step))
            return hop;
    return NULL;
}

/* That by which one pointer came from the place that the other is fetched from, or an empty one. */
static struct move move_between(struct investigation *on, const origin *hops, const origin *others)
{
    const struct hop *own = fetch_among(on, hops->items, hops);
    if (!own || own == &array_last(hops) || own[1].kind != HOP_STORE)
        return (struct move){0};
    const struct hop *sources[] = {fetch_among(on, own + 1, hops), fetch_from_afar(on, own + 1, hops)},
                     *places[] = {fetch_among(on, others->items, others),
                                  fetch_from_afar(on, others->items, others)};
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (sources[i] && places[i] && sources[i]->datum.address.value == places[i]->datum.address.value &&
            own->datum.address.value != places[i]->datum.address.value)
            return (struct move){sources[i], own + 1};
    return (struct move){0};
}

/* A pointer that is freed from one place and used from another was moved between them, and not cleared. That
 * is owed by the code that took it out, which may have called another to put it away. */
static bool find_second_owner(struct investigation *on, const struct misuse *misuse, const origin *second,
                              struct note *note, note_list *steps)
{
    const struct call *release = misuse->block.release;
    origin first = {0};
    origin_trace_some(on->query, register_datum(on->query, release->thread, release->step, R_RDI, UINT64_MAX),
                      MOST_MOVE_HOPS, &first);
    struct move move = move_between(on, second, &first);
    if (!move.load)
        move = move_between(on, &first, second);
    if (move.load) {
        const struct hop *store = move.store;
        *note = note_in_common_frame(
            on, store->thread, store->step,
            move.load->thread == store->thread ? move.load->step : store->step, store->is_exact,
            phrase("%s, and stays where it was too; %s", hop_phrase(on->query, store).text,
                   misuse->kind == DOUBLE_FREE ? "both are freed" : "one is freed, and the other used"));
        add_note(on, steps, *note);
    }
    array_free(&first);
    return move.load;
}

/* A line that frees many blocks is seldom the slip, if it is long done when one of them is used. Nor is one
 * that is run again for the same block. */
static bool is_routine_release(struct investigation *on, const struct misuse *misuse)
{
    const struct call *release = past_wrappers(on->query, misuse->block.release, 1);
    const struct call *caller = call_parent(on->query, release);
    return caller && caller->end < misuse->step &&
           (is_repeated(on->query, release) || are_close(on, &(struct note){release->thread, release->step},
                                                         &(struct note){misuse->thread, misuse->step}));
}

struct ownership ownership_of(struct investigation *on, const struct misuse *misuse)
{
    struct ownership found = {0};
    origin hops = {0};
    trace_pointer(on, misuse, &hops);
    const struct hop *fetch = fetch_among(on, hops.items, &hops);
    struct note copy;
    bool is_uncounted = find_uncounted_copy(on, misuse, fetch && fetch < &array_last(&hops) ? fetch : NULL,
                                            &copy, &found.steps);
    /* An object that counts its references is meant to have several owners. */
    bool is_counted = found.steps.count, may_share = is_counted && misuse->kind != DOUBLE_FREE;
    for (size_t i = 0, kept = 0; i < hops.count && kept < MOST_KEEPERS; i++) {
        if (hops.items[i].kind != HOP_STORE || !is_kept(on, &hops.items[i]))
            continue;
        struct note note = note_of_hop(on, &hops.items[i]);
        add_note(on, &found.steps, note);
        found.keeper = kept++ ? found.keeper : note;
        found.has_keeper = true;
    }
    bool was_held = hops.count && (!fetch || fetch->step < misuse->block.release->step) &&
                    misuse->thread == misuse->block.release->thread;
    found.has_culprit = was_held && find_own_release(on, misuse, &found.culprit);
    if (!found.has_culprit && is_uncounted) {
        found.culprit = copy;
        found.has_culprit = found.is_doubtful = true;
    }
    if (!found.has_culprit) {
        bool is_routine = is_routine_release(on, misuse);
        found.has_culprit = !may_share &&
                            find_second_owner(on, misuse, &hops, &found.culprit, &found.steps) &&
                            (is_routine || misuse->kind == DOUBLE_FREE);
        found.is_doubtful = (is_routine || is_counted) && !(found.has_culprit && misuse->kind == DOUBLE_FREE);
    }
    array_free(&hops);
    return found;
}
