/* Each suffix is undone twice. The first time gives the addresses. The second time the shared accesses are
 * tied to no other access, so that only the thread's own code and registers restrict their values. */
#include "synthesis/sharing.h"

#include "base/util.h"
#include "synthesis/predecessors.h"

enum {
    MOST_RETRACED_STEPS = 4096,
    MOST_SERIALS = UINT16_MAX - MOST_TOUCHES,
    MOST_SHARED_ACCESSES = 256, /* of a thread */
    STEPS_TO_RIPEN = 16,        /* what a store wrote is computed by the steps before it */
};

struct retracing {
    struct sharing *sharing;
    struct thread_suffix *thread;
    struct walker walker;
    struct moves moves;
    struct standpoint at;
    struct network trial;
    uint16_t later_steps[UINT16_MAX + 1]; /* by serial */
    bool is_seen[UINT16_MAX + 1];
};

typedef void touch_visitor(struct retracing *retracing, const struct touch *touch);

static struct shared_access *access_of(const struct thread_suffix *thread, const struct touch *touch)
{
    struct shared_access *items = thread->accesses.items;
    size_t index = FIRST_WHERE(i, thread->accesses.count, items[i].serial >= touch->serial);
    return index < thread->accesses.count && items[index].serial == touch->serial ? &items[index] : NULL;
}

static void list_access(struct retracing *retracing, const struct touch *touch)
{
    const struct backward_state *state = &retracing->at.state;
    struct shared_access access = {touch->serial,
                                   touch->start,
                                   state->network.cells[touch->value].bits,
                                   retracing->later_steps[touch->serial],
                                   touch->size,
                                   .values = ANY_VALUE,
                                   .writes = touch->kind == TOUCH_STORE};
    code_grew(retracing->walker.code, array_push(&retracing->thread->accesses, access));
}

static bool may_hold(struct retracing *retracing, const struct touch *touch, uint64_t value)
{
    struct network *trial = &retracing->trial;
    network_copy(trial, &retracing->at.state.network);
    trial->conflicts = 0;
    network_link(trial, touch->value, network_constant(trial, value), low_bits(touch->size), 0, 0);
    network_settle(trial);
    return !trial->conflicts && !trial->is_refuted;
}

static bool is_known(struct bits bits, unsigned size)
{
    return !(~bits.known & low_bits(8 * size));
}

static void try_values(struct retracing *retracing, const struct touch *touch)
{
    struct shared_access *access = access_of(retracing->thread, touch);
    if (!access)
        return;
    const struct shared_place *place = &retracing->sharing->places[access->place];
    access->values = 0;
    for (unsigned i = 0; i < place->value_count; i++)
        access->values |= may_hold(retracing, touch, place->values[i]) << i;
    if (!access->values || !is_known(retracing->at.state.network.cells[touch->value].bits, touch->size))
        access->values |= UNLISTED_VALUE;
}

/* Visits each load and store once, if it has an address and at most so many steps follow it. */
static void visit_touches(struct retracing *retracing, touch_visitor *visit, long later_steps)
{
    const struct backward_state *state = &retracing->at.state;
    for (unsigned i = 0; i < state->touch_count && !state->network.is_refuted; i++) {
        const struct touch *touch = &state->touches[i];
        if (touch->kind <= TOUCH_STORE && touch->is_placed && !retracing->is_seen[touch->serial] &&
            retracing->later_steps[touch->serial] <= later_steps) {
            retracing->is_seen[touch->serial] = true;
            visit(retracing, touch);
        }
    }
}

static void untie_shared_touches(struct retracing *retracing)
{
    struct backward_state *state = &retracing->at.state;
    for (unsigned i = 0; i < state->touch_count; i++) {
        struct touch *touch = &state->touches[i];
        const struct shared_access *access = touch->is_placed ? NULL : access_of(retracing->thread, touch);
        if (access) {
            touch->start = access->address;
            touch->is_placed = touch->is_linked = true;
        }
    }
}

static bool retrace(struct retracing *retracing, uint64_t address)
{
    struct code *code = retracing->walker.code;
    struct move chosen = {code_vertex(code, address)};
    find_moves(&retracing->walker, &retracing->at, &retracing->moves);
    array_for_each (move, &retracing->moves.list)
        if (move->vertex->address == address)
            chosen = *move;
    if (chosen.vertex)
        take_move(code, &retracing->at, &chosen);
    return chosen.vertex;
}

static void retrace_thread(struct retracing *retracing, struct thread_suffix *thread, touch_visitor *visit)
{
    struct backward_state *state = &retracing->at.state;
    retracing->thread = thread;
    standpoint_start(&retracing->at, retracing->walker.code, &thread->origin);
    if (thread->blocked_call)
        retrace(retracing, thread->blocked_call);
    /* What an unfinished instruction did belongs to no step. */
    memset(retracing->is_seen, false, sizeof retracing->is_seen);
    memset(retracing->is_seen, true, state->next_serial);
    long count = (long)MIN(thread->suffix->addresses.count, MOST_RETRACED_STEPS);
    for (long step = 0; step < count && state->next_serial < MOST_SERIALS; step++) {
        unsigned serial = state->next_serial;
        if (state->network.is_refuted || !retrace(retracing, thread->suffix->addresses.items[step]))
            break;
        while (serial < state->next_serial)
            retracing->later_steps[serial++] = step;
        if (visit == try_values)
            untie_shared_touches(retracing);
        backward_settle(state);
        visit_touches(retracing, visit, step - STEPS_TO_RIPEN);
    }
    visit_touches(retracing, visit, count);
}

static bool meets(const struct shared_access *access, uint64_t address, unsigned size)
{
    return access->address < address + size && address < access->address + access->size;
}

/* Who reads and writes each aligned word, as a bit for each thread. */
struct users {
    struct map index_of_word;
    ARRAY(struct use { uint64_t readers[8], writers[8]; }) words; /* for each byte */
};

static void users_free(struct users *users)
{
    map_free(&users->index_of_word);
    array_free(&users->words);
}

/* That of the word with the access's first byte. NULL if memory ran out. */
static struct use *use_of(struct users *users, const struct shared_access *access)
{
    uint64_t key = access->address / 8 + 1;
    uint32_t index = map_get(&users->index_of_word, key);
    if (index)
        return &users->words.items[index - 1];
    return array_push(&users->words, (struct use){0}) &&
                   map_put(&users->index_of_word, key, users->words.count)
               ? &array_last(&users->words)
               : NULL;
}

static bool is_shared(const struct use *use, const struct shared_access *access)
{
    for (unsigned i = access->address % 8; i < MIN(8, access->address % 8 + access->size); i++)
        if (use->writers[i] && __builtin_popcountll(use->readers[i] | use->writers[i]) > 1)
            return true;
    return false;
}

static void list_value(struct shared_place *place, uint64_t value)
{
    for (unsigned i = 0; i < place->value_count; i++)
        if (place->values[i] == value)
            return;
    if (place->value_count < MOST_LISTED_VALUES)
        place->values[place->value_count++] = value;
}

/* False if there is no room for its place, or the core lacks that. */
static bool give_place(struct sharing *sharing, struct dump *dump, struct shared_access *access)
{
    struct shared_place *place = sharing->places, *end = place + sharing->place_count;
    while (place < end && (place->address != access->address || place->size != access->size))
        place++;
    access->place = place - sharing->places;
    if (place == end) {
        uint64_t value = 0;
        if (sharing->place_count == MOST_SHARED_PLACES ||
            dump_read(dump, access->address, &value, access->size) != access->size)
            return false;
        *place = (struct shared_place){access->address, access->size, 1, {value}};
        sharing->place_count++;
        for (unsigned i = 0; i < sharing->place_count; i++) {
            if (meets(access, sharing->places[i].address, sharing->places[i].size)) {
                sharing->places[i].overlapping |= UINT64_C(1) << access->place;
                place->overlapping |= UINT64_C(1) << i;
            }
        }
    }
    if (is_known(access->value, access->size))
        list_value(place, access->value.value & low_bits(8 * access->size));
    return true;
}

static bool keep_shared_accesses(struct sharing *sharing, struct dump *dump)
{
    CLEANUP(users_free) struct users users = {0};
    array_for_each (thread, &sharing->threads) {
        array_for_each (access, &thread->accesses) {
            struct use *use = use_of(&users, access);
            if (!use)
                return false;
            for (unsigned i = access->address % 8; i < MIN(8, access->address % 8 + access->size); i++)
                (access->writes ? use->writers : use->readers)[i] |= UINT64_C(1)
                                                                     << (thread - sharing->threads.items);
        }
    }
    array_for_each (thread, &sharing->threads) {
        size_t kept = 0;
        array_sort(&thread->accesses, compare_leading_numbers);
        array_for_each (access, &thread->accesses) {
            const struct use *use = use_of(&users, access);
            if (use && kept < MOST_SHARED_ACCESSES && is_shared(use, access) &&
                give_place(sharing, dump, access))
                thread->accesses.items[kept++] = *access;
        }
        thread->accesses.count = kept;
    }
    return true;
}

bool sharing_find(struct sharing *sharing, struct code *code)
{
    AUTO_FREE struct retracing *retracing = calloc(1, sizeof *retracing);
    if (!retracing)
        return false;
    retracing->sharing = sharing;
    retracing->walker.code = code;
    array_for_each (thread, &sharing->threads)
        retrace_thread(retracing, thread, list_access);
    if (code_grew(code, keep_shared_accesses(sharing, code->dump)))
        array_for_each (thread, &sharing->threads)
            if (thread->accesses.count)
                retrace_thread(retracing, thread, try_values);
    array_free(&retracing->moves.list);
    walker_free(&retracing->walker);
    return !code->failed;
}

void sharing_free(struct sharing *sharing)
{
    array_for_each (thread, &sharing->threads)
        array_free(&thread->accesses);
    array_free(&sharing->threads);
}
