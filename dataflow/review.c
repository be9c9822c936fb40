/* Error correction: finding the assumptions at fault, and undoing what they led to. */
#include "dataflow/guess/guess.h"

void note_failure(struct inference *inference, const struct record *record)
{
    struct memory *memory = inference->memory;
    if (record->risk >= RISK_TINY)
        track_record_of(inference, record)->failed++;
    struct chain *chain = &memory->chains.items[memory->entries.items[record->entry].chain];
    chain->surprises += record->entry && chain->surprises < UINT8_MAX;
}

void accuse(struct inference *inference, uint32_t number)
{
    struct record *record = &inference->records.items[number];
    if (inference->trial.is_on)
        graph_grew(inference->graph, array_push(&inference->trial.accused, number));
    else
        record->charges += number && record->charges < UINT16_MAX;
}

/* All that follows from an assumption bears its blame, so one that leads far meets conflicts that are not its
 * fault. But it is then borne out far more often. */
static bool is_guilty(const struct record *record)
{
    enum {
        CREDIT_PER_CHARGE = 8
    };
    return record->charges * CREDIT_PER_CHARGE > record->credit;
}

static void refute(struct inference *inference, struct record *record)
{
    struct memory *memory = inference->memory;
    record->refuted = true;
    inference->refutations++;
    if (record->kind == ASSUMED_PRESUMED) {
        inference->presumption_states[record->culprit] = PRESUMPTION_SETTLED;
        return;
    }
    if (record->kind == ASSUMED_ADDRESS || record->kind == ASSUMED_INVARIANT) {
        inference->guesser->guesses.items[record->culprit].refuted = true;
        return;
    }
    if (record->kind == ASSUMED_CANCELLED)
        return;
    if (record->entry) {
        struct entry *entry = &memory->entries.items[record->entry];
        entry->blames += entry->blames < 2;
    } else {
        memory->accesses.items[record->later ?: record->earlier].distrusted = true;
    }
    if (record->later)
        note_failure(inference, record);
}

/* On their own, and not because one was linked to the other. */
static bool entries_agree(const struct graph *graph, const struct entry *store, const struct entry *load,
                          uint8_t bytes)
{
    uint64_t mask = byte_mask(bytes & store->bytes);
    struct bits stored = bits_select(node_bits(graph, store->node), UINT64_MAX, -store->shift);
    struct bits loaded = bits_select(node_bits(graph, load->node), UINT64_MAX, -load->shift);
    return store->node && !store->has_given &&
           !(((stored.value ^ loaded.value) | ~stored.known | ~loaded.known) & mask);
}

/* Whether a store has been placed between the ends of a link. One that wrote the value which the link gave
 * its load does no harm. But it says nothing for a value that went back to the earlier end. */
static bool is_parted(const struct memory *memory, const struct record *record)
{
    enum {
        PATIENCE = 64
    };
    const struct access *later = record->entry ? NULL : &memory->accesses.items[record->later];
    if (later && !later->resolved)
        return false;
    const struct entry *entry = &memory->entries.items[later ? later->entry : record->entry];
    const struct chain *chain = &memory->chains.items[entry->chain];
    const struct entry *loaded = entry;
    uint8_t bytes = record->bytes ?: entry->bytes;
    if ((!later && entry->is_parted) || wide_overlapping(memory, chain->word, bytes, record->earlier + 1,
                                                         MIN(record->later, memory->accesses.count)))
        return true;
    if (later &&
        is_exposed(memory, &(struct stretch){entry->chain, bytes, end_at_access(memory, record->earlier),
                                             end_at_access(memory, record->later)}))
        return true;
    for (size_t walked = 0; chain->has_news && walked < PATIENCE; walked++) {
        entry = &memory->entries.items[entry->earlier];
        if (entry->access <= record->earlier)
            break;
        if (entry->is_store && entry->bytes & bytes &&
            !(!later && record->is_forward && entries_agree(memory->graph, entry, loaded, bytes)))
            return true;
    }
    return false;
}

static void find_faults(struct inference *inference)
{
    const struct memory *memory = inference->memory;
    const struct record *last = &array_last(&inference->records);
    array_for_each (record, &inference->records) {
        const struct record *far = MIN(record + 16, last), *near = MIN(record + 8, last);
        prefetch_item(&memory->entries.items[far->entry]);
        prefetch_item(&memory->accesses.items[far->entry ? 0 : far->later]);
        prefetch_item(&memory->chains.items[memory->entries.items[near->entry].chain]);
        prefetch_item(&memory->entries.items[memory->entries.items[near->entry].earlier]);
        if (!record->refuted && is_guilty(record))
            refute(inference, record);
        record->charges = 0;
        if (!record->later || record->refuted || record->withdrawn)
            continue;
        if (is_parted(inference->memory, record)) {
            record->refuted = true;
            inference->refutations++;
            if (!record->entry)
                inference->memory->accesses.items[record->later].distrusted = true;
            note_failure(inference, record);
        }
    }
    array_for_each (chain, &inference->memory->chains)
        chain->has_news = false;
}

enum risk risk_by_now(struct inference *inference, const struct record *record)
{
    const struct memory *memory = inference->memory;
    struct stretch stretch = {memory->entries.items[record->entry].chain, record->bytes,
                              end_at_access(memory, record->earlier), end_at_access(memory, record->later)};
    return risk_of(inference->risks, &stretch).risk;
}

/* A link to the core meets fewer values that could refute it, so more of the wrong ones are left. */
static bool is_too_risky(struct inference *inference, const struct record *record)
{
    if (record->risk < (record->entry ? RISK_MODEST : RISK_BLAMED))
        return false;
    const struct memory *memory = inference->memory;
    struct record in_chain = *record;
    /* A link by symbolic addresses can be judged once they are known. */
    if (!record->entry) {
        const struct access *load = &memory->accesses.items[record->later];
        if (!load->resolved || !load->entry || !memory->accesses.items[record->earlier].resolved)
            return true;
        in_chain.entry = load->entry;
        in_chain.bytes = memory->entries.items[load->entry].bytes;
    }
    return risk_by_now(inference, &in_chain) >= (record->later == CORE_ACCESS ? RISK_NOTABLE : RISK_HIGH);
}

void refute_unconfirmed(struct inference *inference)
{
    spread_credit(inference);
    risks_take_stock(inference->risks);
    array_for_each (record, &inference->records) {
        if (record->later && !record->withdrawn && record->credit < LEAST_CREDIT &&
            is_too_risky(inference, record)) {
            record->refuted = true;
            inference->refutations++;
            /* Or the next stage would make the same link again. */
            inference->memory->entries.items[record->entry].blames = 2;
        }
    }
}

static inline bool address_retracted(const struct memory *memory, uint32_t index)
{
    return index != CORE_ACCESS && watched_retracted(memory->graph, index);
}

static bool stands(void *context, uint32_t number)
{
    const struct inference *inference = context;
    const struct memory *memory = inference->memory;
    const struct record *record = &inference->records.items[number];
    if (record->refuted || record->withdrawn)
        return false;
    if (record->kind == ASSUMED_TABLE)
        return !node_retracted(memory->graph, memory->accesses.items[record->earlier].value);
    return !record->entry ||
           !(address_retracted(memory, record->earlier) || address_retracted(memory, record->later));
}

static void unresolve(struct inference *inference, uint32_t index)
{
    struct memory *memory = inference->memory;
    struct access *access = &memory->accesses.items[index];
    access->resolved = access->is_confirmed = false;
    risks_forget(inference->risks, index);
    link_resolved(inference, index);
    for (uint32_t i = access_first_entry(access); access_owns(memory, index, i); i++) {
        memory->entries.items[i].live = false;
        memory->entries.items[i].decided = 0;
    }
}

static void reconsider(struct inference *inference, uint32_t index)
{
    struct memory *memory = inference->memory;
    struct access *access = &memory->accesses.items[index];
    access->linked_symbolically = false;
    if (!access->resolved)
        return;
    for (uint32_t i = access_first_entry(access); access_owns(memory, index, i); i++)
        memory->entries.items[i].decided = 0;
    link_resolved(inference, index);
}

static void reopen(struct inference *inference, const struct record *record)
{
    struct entry *entry = &inference->memory->entries.items[record->entry];
    entry->is_assumed = entry->is_parted = false;
    if (record->later)
        reconsider(inference, record->later == CORE_ACCESS ? record->earlier : record->later);
}

void reconsider_unknown_values(struct inference *inference)
{
    const struct memory *memory = inference->memory;
    for (uint32_t i = 1; i < memory->accesses.count; i++) {
        const struct access *access = &memory->accesses.items[i];
        if (access->resolved && access->size && !node_complete(inference->graph, access->value))
            reconsider(inference, i);
    }
}

void forgive(struct inference *inference)
{
    array_for_each (entry, &inference->memory->entries)
        entry->blames = 0;
    array_for_each (access, &inference->memory->accesses)
        access->distrusted = false;
    array_for_each (node, &inference->graph->nodes)
        node->was_guessed &= bits_complete(node->bits);
}

void begin_guess_trial(struct inference *inference)
{
    struct guess_trial *trial = &inference->trial;
    graph_begin_trial(inference->graph);
    trial->is_on = true;
    trial->mark = inference->graph->trial;
    trial->records = inference->records.count;
    trial->touched.count = trial->accused.count = trial->conflicts = trial->confirmations = trial->surprise =
        0;
}

void end_guess_trial(struct inference *inference, bool has_passed)
{
    struct guess_trial *trial = &inference->trial;
    struct memory *memory = inference->memory;
    trial->is_on = false;
    if (has_passed) {
        array_for_each (number, &trial->accused)
            accuse(inference, *number);
        return;
    }
    inference->graph->trial = trial->mark;
    graph_undo_trial(inference->graph);
    while (inference->records.count > trial->records)
        reopen(inference, &inference->records.items[--inference->records.count]);
    array_for_each (index, &trial->touched) {
        struct span span;
        if (memory->accesses.items[*index].resolved &&
            !access_span(memory, &memory->accesses.items[*index], &span)) {
            unresolve(inference, *index);
            access_erase(memory, *index);
        }
        reconsider(inference, *index);
    }
}

static void withdraw_records(struct inference *inference)
{
    for (uint32_t i = 1; i < inference->records.count; i++) {
        struct record *record = &inference->records.items[i];
        if (!record->withdrawn && (record->withdrawn = !stands(inference, i)))
            reopen(inference, record);
    }
    const struct graph *graph = inference->graph;
    for (size_t i = 0; i < inference->options.presumption_count; i++)
        if (inference->presumption_states[i] == PRESUMPTION_SPENT &&
            (node_retracted(graph, inference->options.presumptions[i].a) ||
             node_retracted(graph, inference->options.presumptions[i].b)))
            inference->presumption_states[i] = PRESUMPTION_UNTRIED;
}

bool review(struct inference *inference)
{
    struct graph *graph = inference->graph;
    struct memory *memory = inference->memory;
    find_faults(inference);
    if (!inference->refutations)
        return false;
    inference->refutations = 0;
    graph_retract(graph, memory->accesses.count, stands, inference);
    if (graph->failed)
        return false;
    inference->retracted = graph->changed.count;
    withdraw_records(inference);
    for (uint32_t i = 1; i < memory->accesses.count; i++) {
        const struct access *access = &memory->accesses.items[i];
        if (access->resolved && !access->exact && address_retracted(memory, i))
            unresolve(inference, i);
        else if (node_retracted(graph, access->value))
            reconsider(inference, i);
    }
    array_for_each (access, &inference->outvoted)
        reconsider(inference, *access);
    inference->outvoted.count = 0;
    graph_begin_trial(graph);
    if (!graph_settle(graph, SIZE_MAX))
        graph_undo_trial(graph);
    resolve_completed(inference);
    return true;
}
