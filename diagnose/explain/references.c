/* Who took and who released a block that counts its references. */
#include "diagnose/explain/investigation.h"

enum {
    DESTRUCTOR_DEPTH = 8,
    /* In steps: from a count's last fall to the destructor's call, and between taking and keeping. */
    RELEASE_REACH = 24,
    TAKING_REACH = 100,
    MOST_CHANGES = 5,
};

static int64_t count_at(struct investigation *on, const struct access_report *count, step_id step)
{
    struct partial_value value = query_memory(on->query, step, partial_of(count->address), count->size);
    return partial_is_whole(value) ? (int64_t)value.value : -1;
}

/* The word of the block that fell from 1 to 0 just before a destructor was called. */
static bool find_count(struct investigation *on, const struct block *block, struct access_report *fall)
{
    const struct call *call = block->release;
    for (unsigned depth = 0; call && depth < DESTRUCTOR_DEPTH; depth++, call = call_parent(on->query, call)) {
        struct access_search search = {call->step, call->step - MIN(call->step, RELEASE_REACH),
                                       .writes = true, .start = block->start,
                                       .end = block->start + block->size};
        for (; search.from > search.to && history_find_access(on->query->history, &search, fall);
             search.from = fall->step) {
            if (fall->size > 8 || count_at(on, fall, fall->step) != 1 || count_at(on, fall, fall->step + 1))
                continue;
            struct datum zero =
                memory_datum(on->query, call->thread, fall->step + 1, partial_of(fall->address), fall->size);
            if (definition_of(on->query, &zero).sources.count)
                return true;
        }
    }
    return false;
}

static bool find_change(struct investigation *on, const struct access_report *count, step_id from, step_id to,
                        struct access_report *change)
{
    struct access_search search = {from, to, .writes = true, .start = count->address,
                                   .end = count->address + count->size};
    return history_find_access(on->query->history, &search, change);
}

static bool rises_near(struct investigation *on, const struct access_report *count, step_id step)
{
    struct access_report change;
    for (step_id from = step - MIN(step, TAKING_REACH), to = MIN(step + TAKING_REACH, count->step);
         from < to && find_change(on, count, from, to, &change); from = change.step + 1)
        if (count_at(on, count, change.step + 1) > count_at(on, count, change.step))
            return true;
    return false;
}

void note_references(struct investigation *on, const struct block *block, const struct hop *keeper,
                     note_list *steps)
{
    struct access_report count, change;
    if (!find_count(on, block, &count))
        return;
    step_id birth = block->allocation ? block->allocation->end : query_first_step(on->query);
    step_id from = count.step + 1;
    for (unsigned i = 0; i < MOST_CHANGES && from > birth && find_change(on, &count, from, birth, &change);
         i++, from = change.step) {
        int64_t before = count_at(on, &count, change.step), after = count_at(on, &count, change.step + 1);
        add_note(on, steps,
                 note_at(on, timeline_step(query_timeline(on->query), change.step).thread, change.step,
                         change.exact,
                         phrase("%s, and the block's count is %s",
                                after == before - 1 ? "a reference is released" : "a reference is taken",
                                value_phrase(on->query, partial_of(after)).text)));
    }
    /* It may have been given the reference of another, so this is no accusation. */
    if (keeper && keeper->kind == HOP_STORE && keeper->step < count.step &&
        !rises_near(on, &count, keeper->step)) {
        struct note note = note_of_hop(on, keeper);
        note.text = phrase("%s, with no new reference taken", note.text.text);
        add_note(on, steps, note);
    }
}
