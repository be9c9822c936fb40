/* Who took and who released an object that counts its references. */
#include "diagnose/explain/investigation.h"

enum {
    DESTRUCTOR_DEPTH = 8,
    /* In steps: from a count's last fall to the destructor's call, and between taking and keeping. */
    RELEASE_REACH = 24,
    TAKING_REACH = 100,
    CLOSE_TAKING_REACH = 12,
    DESTRUCTOR_REACH = 1 << 14,
    MOST_TOLD_CHANGES = 5,
    MOST_CHANGES = 48,
    MOST_CHECKED_HOPS = 24,
    MOST_MOVES = 6,
    MOST_EARLIER_LIVES = 8,
    LONGEST_LIFE = 1 << 10, /* in changes of the count */
};

static int64_t count_at(struct investigation *on, const struct access_report *count, step_id step)
{
    struct partial_value value = query_memory(on->query, step, partial_of(count->address), count->size);
    unsigned unused = 64 - 8 * count->size;
    return partial_is_whole(value) ? (int64_t)(value.value << unused) >> unused : -1;
}

/* Whether a store's value was computed, and is no constant. */
static bool is_counted(struct investigation *on, const struct access_report *change)
{
    uint32_t thread = timeline_step(query_timeline(on->query), change->step).thread;
    struct datum count =
        memory_datum(on->query, thread, change->step + 1, partial_of(change->address), change->size);
    return definition_of(on->query, &count).sources.count;
}

/* Where objects begin with a count of 0, the last release may take it below that. */
static bool is_last_release(struct investigation *on, const struct access_report *count,
                            const struct access_report *change)
{
    int64_t before = count_at(on, count, change->step);
    return (before == 0 || before == 1) && count_at(on, count, change->step + 1) == before - 1;
}

/* The word of the object that fell to 0 just before a destructor was called. */
static bool find_fall(struct investigation *on, const struct block *object, const struct call *call,
                      struct access_report *fall)
{
    for (unsigned depth = 0; call && depth < DESTRUCTOR_DEPTH; depth++, call = call_parent(on->query, call)) {
        struct access_search search = {call->step, call->step - MIN(call->step, RELEASE_REACH),
                                       .writes = true, .start = object->start,
                                       .end = object->start + object->size};
        for (; search.from > search.to && history_find_access(on->query->history, &search, fall);
             search.from = fall->step) {
            if (fall->size <= 8 && is_last_release(on, fall, fall) && is_counted(on, fall))
                return true;
        }
    }
    return false;
}

/* The count is in the freed block, or in the object that it is a part of. One from a pool may lie in no
 * block, so it is known only from its pointer up to the member. */
static bool find_count(struct investigation *on, const struct block *block, struct block *object,
                       struct access_report *fall)
{
    const struct call *call = block->release;
    if (find_fall(on, block, call, fall)) {
        *object = *block;
        return true;
    }
    origin hops = {0};
    origin_trace_some(on->query, register_datum(on->query, call->thread, call->step, R_RDI, UINT64_MAX),
                      MOST_CHECKED_HOPS, &hops);
    const struct hop *fetch = fetch_among(on, hops.items, &hops);
    uint64_t member = fetch ? fetch->datum.address.value : 0;
    const struct block *holder = fetch ? block_at(on, member, fetch->step) : NULL;
    struct datum base;
    *object = holder ? *holder : (struct block){0};
    if (fetch && !holder && base_of_access(on, fetch->thread, fetch->step, member, &base) &&
        base.value.value < member)
        *object = (struct block){base.value.value, member - base.value.value};
    array_free(&hops);
    return object->start && find_fall(on, object, call, fall);
}

static bool find_change(struct investigation *on, const struct access_report *count, step_id from, step_id to,
                        struct access_report *change)
{
    struct access_search search = {from, to, .writes = true, .start = count->address,
                                   .end = count->address + count->size};
    return history_find_access(on->query->history, &search, change);
}

/* A pool may keep its links where the count will be. */
static bool begins_life(int64_t before, int64_t after)
{
    return before <= 0 || (after == 1 && before > 2);
}

/* The last rise of the count between two steps and before its fall, or 0. */
static step_id last_rise(struct investigation *on, const struct access_report *count, step_id from,
                         step_id to)
{
    struct access_report change;
    for (to = MIN(to, count->step); from < to && find_change(on, count, to, from, &change);
         to = change.step) {
        int64_t before = count_at(on, count, change.step), after = count_at(on, count, change.step + 1);
        if (after > before || (after > 0 && begins_life(before, after)))
            return change.step;
    }
    return 0;
}

/* An access to the object. */
struct use {
    step_id step;
    uint64_t address;
};

/* How the reference behind a use came there. */
struct claim {
    struct hop stores[MOST_MOVES]; /* of its pointer, newest first */
    size_t count;
    step_id fetched; /* a little before the pointer was loaded for the oldest store */
    step_id taken;   /* the rise that goes with that store, or 0 */
};

typedef ARRAY(struct claim) claim_list;

/* A pool keeps its dead objects in a list, which is no reference. */
static bool is_just_dead(struct investigation *on, const struct access_report *count, step_id step)
{
    struct access_report change;
    return count_at(on, count, step) <= 0 &&
           find_change(on, count, step, MAX(query_first_step(on->query), step - MIN(step, DESTRUCTOR_REACH)),
                       &change) &&
           is_last_release(on, count, &change);
}

static struct claim claim_of(struct investigation *on, const struct access_report *count, struct use use)
{
    struct claim claim = {0};
    struct datum pointer;
    origin hops = {0};
    if (base_of_access(on, timeline_step(query_timeline(on->query), use.step).thread, use.step, use.address,
                       &pointer))
        origin_trace_some(on->query, pointer, MOST_CHECKED_HOPS, &hops);
    for (size_t i = 0; i + 1 < hops.count && claim.count < MOST_MOVES && !claim.taken; i++) {
        const struct hop *hop = &hops.items[i], *source = hop + 1;
        if (hop->kind != HOP_STORE || hop->is_saving)
            continue;
        if (!is_on_stack(on, &hop->datum) && is_just_dead(on, count, hop->step))
            break;
        while (source < &array_last(&hops) && (source->kind != HOP_LOAD || source->is_saving))
            source++;
        claim.stores[claim.count++] = *hop;
        claim.fetched = source->step - MIN(source->step, CLOSE_TAKING_REACH);
        claim.taken = last_rise(on, count, claim.fetched, hop->step + CLOSE_TAKING_REACH);
    }
    array_free(&hops);
    return claim;
}

static step_id held_since(struct investigation *on, const struct access_report *count, struct use use)
{
    struct claim claim = claim_of(on, count, use);
    return claim.count ? claim.stores[claim.count - 1].step : use.step;
}

/* An object from a pool lives on when its count has fallen to 0, so a pointer may dangle through several of
 * its lives before the heap is misused. If the life that ends with `fall` has a use of such a pointer, that
 * becomes `use`, and `fall` becomes the one that left it dangling. */
static bool go_to_earlier_life(struct investigation *on, step_id birth, struct access_report *fall,
                               struct use *use)
{
    struct use oldest = *use;
    step_id since = use->step ? held_since(on, fall, *use) : fall->step, start = fall->step + 1;
    struct access_report change;
    for (unsigned i = 0; i < MOST_CHANGES && find_change(on, fall, start, birth, &change); i++) {
        struct use own = {start = change.step, fall->address};
        /* The pool itself holds an object until it sets the count. */
        step_id own_since = is_counted(on, &change) ? held_since(on, fall, own) : start;
        oldest = own_since < since ? own : oldest;
        since = MIN(since, own_since);
        if (begins_life(count_at(on, fall, start), count_at(on, fall, start + 1)))
            break;
    }
    for (unsigned i = 0; i < LONGEST_LIFE && since < start && find_change(on, fall, since, start, &change);
         i++, since = change.step + 1) {
        if (is_last_release(on, fall, &change)) {
            fall->step = change.step;
            *use = oldest;
            return true;
        }
    }
    return false;
}

/* Two pointers that have stayed in the same place came from one reference. That moves only once, at the end
 * of its stay, so the older copy is the one that had none. */
static const struct hop *copy_from_same_stay(const struct claim *one, const struct claim *other)
{
    for (const struct hop *a = one->stores; a < one->stores + one->count; a++) {
        for (const struct hop *b = other->stores; b < other->stores + other->count; b++) {
            if (a->step != b->step)
                continue;
            const struct hop *first = a > one->stores ? a - 1 : NULL,
                             *second = b > other->stores ? b - 1 : NULL;
            return !first || (second && second->step < first->step) ? second : first;
        }
    }
    return NULL;
}

static uint64_t distance_to_taking(const struct claim *claim)
{
    step_id stored = claim->stores[claim->count - 1].step;
    return MAX(stored, claim->taken) - MIN(stored, claim->taken);
}

/* One rise pays for one store: the nearer, unless the other can go with an earlier rise. */
static const struct hop *copy_with_same_taking(struct investigation *on, const struct access_report *count,
                                               struct claim *one, struct claim *other)
{
    if (!one->taken || one->taken != other->taken ||
        one->stores[one->count - 1].step == other->stores[other->count - 1].step)
        return NULL;
    struct claim *farther = distance_to_taking(one) > distance_to_taking(other) ? one : other;
    farther->taken = last_rise(on, count, farther->fetched, farther->taken);
    return farther->taken ? NULL : &farther->stores[farther->count - 1];
}

/* The stack may borrow a pointer. The reference is owed where the program goes on to keep it. */
static const struct hop *keeping_after(struct investigation *on, const struct claim *claim,
                                       const struct hop *copy)
{
    struct source_frame keeper;
    for (const struct hop *store = copy + 1; store-- > claim->stores;)
        if (!is_on_stack(on, &store->datum) && own_frame_at(on->query, store->thread, store->step, &keeper) &&
            is_own_frame(on->query, &keeper))
            return store;
    return copy;
}

static const struct hop *newest_keeping(struct investigation *on, const struct claim *claim)
{
    for (const struct hop *store = claim->stores; store < claim->stores + claim->count; store++)
        if (!is_on_stack(on, &store->datum))
            return store;
    return NULL;
}

/* Adds the claim of a use. True, with the copy that had no reference of its own, if an earlier one has the
 * same. */
static bool meets_other_owner(struct investigation *on, const struct access_report *count, struct use use,
                              claim_list *claims, struct hop *copy)
{
    struct claim claim = claim_of(on, count, use);
    array_for_each (other, claims) {
        const struct hop *found =
            copy_from_same_stay(&claim, other) ?: copy_with_same_taking(on, count, &claim, other);
        if (found) {
            bool is_own = (uintptr_t)found - (uintptr_t)claim.stores < sizeof claim.stores;
            *copy = *keeping_after(on, is_own ? &claim : other, found);
            return true;
        }
    }
    on->failed |= !array_push(claims, claim);
    return false;
}

/* A place that is used again after a release through it had no reference to spare. */
static bool is_from_same_place(const claim_list *claims)
{
    const struct claim *latest = &array_last(claims);
    for (const struct claim *other = claims->items; other < latest && latest->count; other++)
        if (other->count && other->stores->step == latest->stores->step)
            return true;
    return false;
}

static void note_change(struct investigation *on, const struct access_report *change, int64_t before,
                        int64_t after, note_list *steps)
{
    uint32_t thread = timeline_step(query_timeline(on->query), change->step).thread;
    add_note(on, steps,
             note_at(on, thread, change->step, change->exact,
                     phrase(!is_counted(on, change) ? "the count of references is set to %s"
                            : after < before        ? "a reference is released, and the count is %s"
                                                    : "a reference is taken, and the count is %s",
                            value_phrase(on->query, partial_of(after)).text)));
}

static bool rises_near(struct investigation *on, const struct access_report *count, step_id step)
{
    return last_rise(on, count, step - MIN(step, TAKING_REACH), step + TAKING_REACH);
}

static struct note uncounted_note(struct investigation *on, const struct hop *store)
{
    struct note note = note_of_hop(on, store);
    note.text = phrase("%s, with no new reference taken", note.text.text);
    return note;
}

/* A function that is given the object may only be the one that releases any. */
static struct note excess_note(struct investigation *on, const struct block *object, step_id release,
                               bool is_exact)
{
    uint32_t thread = timeline_step(query_timeline(on->query), release).thread;
    const struct call *call = call_around(on->query, thread, release);
    return note_at(on, thread, call && is_given(on, call, object->start) ? call->step : release, is_exact,
                   phrase("a reference is released, though its pointer is kept and used again"));
}

bool find_uncounted_copy(struct investigation *on, const struct misuse *misuse, const struct hop *fetch,
                         struct note *note, note_list *steps)
{
    struct access_report count, change;
    struct block object;
    if (!find_count(on, &misuse->block, &object, &count))
        return false;
    bool is_freed_itself = object.start == misuse->block.start;
    claim_list claims = {0};
    struct hop copy;
    step_id birth = object.allocation ? object.allocation->end : query_first_step(on->query);
    struct use use = is_freed_itself ? (struct use){misuse->step, misuse->address}
                     : fetch         ? (struct use){fetch->step, fetch->datum.address.value}
                                     : (struct use){0};
    unsigned lives = 0;
    while (lives < MOST_EARLIER_LIVES && go_to_earlier_life(on, birth, &count, &use))
        lives++;
    if (lives)
        add_note(
            on, steps,
            note_at(on, timeline_step(query_timeline(on->query), use.step).thread, use.step, count.exact,
                    phrase("the object is used through a pointer that was kept while its count fell to 0")));
    if (use.step)
        meets_other_owner(on, &count, use, &claims, &copy);
    step_id from = count.step + 1;
    bool is_found = false;
    step_id excess = 0; /* a release */
    for (unsigned i = 0; i < (is_found ? MOST_TOLD_CHANGES : MOST_CHANGES) && from > birth &&
                         find_change(on, &count, from, birth, &change);
         i++) {
        int64_t before = count_at(on, &count, change.step), after = count_at(on, &count, change.step + 1);
        if (i < MOST_TOLD_CHANGES)
            note_change(on, &change, before, after, steps);
        if (after == before - 1 && !is_found) {
            is_found =
                meets_other_owner(on, &count, (struct use){change.step, count.address}, &claims, &copy);
            excess =
                !excess && !is_found && !on->failed && is_from_same_place(&claims) ? change.step : excess;
        }
        /* An object from a pool has had earlier lives. */
        from = begins_life(before, after) ? birth : change.step;
    }
    excess = excess ?: lives ? count.step : 0;
    /* The keeper may have been given the reference of another, so that is no accusation. */
    const struct hop *keeper = fetch && is_freed_itself   ? fetch + 1
                               : use.step && claims.count ? newest_keeping(on, claims.items)
                                                          : NULL;
    if (is_found)
        *note = uncounted_note(on, &copy);
    else if (excess)
        *note = excess_note(on, &object, excess, count.exact);
    else if (keeper && keeper->kind == HOP_STORE && keeper->step < count.step &&
             !rises_near(on, &count, keeper->step))
        add_note(on, steps, uncounted_note(on, keeper));
    array_free(&claims);
    return is_found || excess;
}
