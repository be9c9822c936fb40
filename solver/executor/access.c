/* Loads and stores through addresses that may be terms.
 *
 * Memory is a map from numbers, never one big array for the solver. An address with few candidates stays
 * open: a load picks from a table of them, and a store changes each on a condition. A pointer from before the
 * window could be anything, so it gets an area of its own, and may alias only its like at the same offset.
 * Any other address is pinned to one value. */
#include <sys/mman.h>

#include "solver/executor/state.h"

enum {
    MOST_LOADED = 4096, /* candidates */
    MOST_STORED = 1024,
    FEW = 4,
    ALIASES = 4,
    ALIAS_SEARCH = 256,
    MOST_REMEMBERED = 1 << 16,
    AREA_BITS = 24,
};

static const uint64_t own_areas = UINT64_C(1) << 62;

struct target {
    struct value base;
    uint64_t offset;
    number_list bases; /* its candidates; none if it is `offset` alone */
};

static void free_target(struct target *target)
{
    array_free(&target->bases);
}

static void fix(struct target *target, uint64_t base)
{
    target->offset += base;
    target->base = number_value(0);
    target->bases.count = 0;
}

static struct value is_between(struct state *state, struct value value, uint64_t low, uint64_t high)
{
    return state_not(state, state_apply2(state, OP_BELOW, number_value(high - low),
                                         state_with(state, OP_SUB, value, low)));
}

static struct value is_among(struct state *state, struct value value, const number_list *all,
                             const bool *is_wanted)
{
    struct value truth = number_value(0);
    for (size_t first = 0, after; first < all->count; first = after + 1) {
        for (after = first; after < all->count && is_wanted[after];)
            after++;
        if (after > first)
            truth = state_apply2(state, OP_OR, truth,
                                 is_between(state, value, all->items[first], all->items[after - 1]));
    }
    return truth;
}

/* The access did not fault. */
static void keep_accessible(struct state *state, struct target *target, unsigned size, unsigned protection)
{
    number_list *bases = &target->bases;
    bool is_allowed[MOST_LOADED], has_all = true;
    for (size_t i = 0; i < bases->count; i++)
        has_all &= is_allowed[i] =
            space_allows(&state->space, bases->items[i] + target->offset, size, protection);
    if (has_all)
        return;
    state_assume(state, is_among(state, target->base, bases, is_allowed), 1);
    size_t kept = 0;
    for (size_t i = 0; i < bases->count; i++)
        if (is_allowed[i])
            bases->items[kept++] = bases->items[i];
    bases->count = kept;
    candidates_remember(&state->constraints, target->base, bases);
}

static bool ask_solver(struct state *state, struct target *target, size_t few, size_t limit)
{
    number_list exact = {0};
    if (state->spares_solver || state->world->reasoner.stall_count ||
        constraints_settle(&state->constraints) == UNDECIDED) {
        state->spares_solver = true;
        return false;
    }
    bool is_found =
        state_settle(state) && candidates_solved(&state->constraints, target->base, few, limit, &exact);
    if (is_found) {
        candidates_remember(&state->constraints, target->base, &exact);
        array_free(&target->bases);
        target->bases = exact;
    } else {
        array_free(&exact);
    }
    return is_found;
}

static bool find_candidates(struct state *state, struct target *target, bool is_store, slot source,
                            uint64_t own_offset)
{
    struct constraints *constraints = &state->constraints;
    number_list *bases = &target->bases;
    size_t limit = is_store ? MOST_STORED : MOST_LOADED;
    struct term base = *term_at(terms_of(state), target->base.term);
    bool is_pointer = (base.operation == TERM_TABLE || base.operation == OP_SELECT) && base.high >> 20;
    if ((is_store && base.sources == 1 << SOURCE_SYSTEM) || (is_pointer && state->pins_pointers))
        return false;
    if (candidates_plain(constraints, target->base, limit, bases)) {
        /* The path often leaves a pointer one value, which is much cheaper from here on. Ask ever more
         * rarely. */
        uint32_t uses =
            base.byte || bases->count < 2 ? 0 : ++knowledge_edit(constraints, target->base.term)->uses;
        if (uses && !state->guide->only_walks && !(uses & (uses - 1)) &&
            (is_store || uses > 1 || base.operation == TERM_TABLE))
            ask_solver(state, target, 1, 0);
        return true;
    }
    if (base.sources >> SOURCE_PAST & 1 && base.high >> 40)
        return false;
    uint64_t truth = 0;
    bool is_recalled = state->guide->only_walks && state_recall(state, source, &truth);
    truth -= own_offset;
    if (candidates_sampled(constraints, target->base, is_recalled ? &truth : NULL, limit, bases)) {
        state_choose(state, is_between(state, target->base, bases->items[0], array_last(bases)));
        candidates_remember(constraints, target->base, bases);
        return true;
    }
    return !is_recalled && ask_solver(state, target, FEW, limit);
}

static uint64_t own_address(struct state *state, struct target *target)
{
    if ((target->offset + (1 << (AREA_BITS - 1))) >> AREA_BITS) {
        target->base = state_with(state, OP_ADD, target->base, target->offset);
        target->offset = 0;
    }
    uint64_t area = knowledge_of(&state->constraints, target->base.term)->area;
    if (!area) {
        area = knowledge_edit(&state->constraints, target->base.term)->area = ++state->area_count;
        /* Where a program has nothing, so that the solution is not likely to overlap it. */
        constraints_suggest(&state->constraints, target->base, (UINT64_C(0x2000) << 32) + (area << 16));
    }
    return own_areas + (area << AREA_BITS) + (1 << (AREA_BITS - 1)) + target->offset;
}

/* Returns the address in its own area, if it gets one; or 0. */
static uint64_t resolve(struct state *state, struct target *target, struct value address, slot source,
                        unsigned size, bool is_store)
{
    uint64_t own_offset, recalled;
    address = constraints_narrow(&state->constraints, address);
    target->base =
        constraints_narrow(&state->constraints, term_without_offset(terms_of(state), address, &own_offset));
    target->offset += own_offset;
    if (!target->base.term) {
        fix(target, target->base.number);
    } else if (state->guide->prefers_recall && state_recall(state, source, &recalled)) {
        state_assume(state, address, recalled);
        fix(target, recalled - own_offset);
    } else if (state_take_key(state, address, source, &recalled)) {
        fix(target, recalled - own_offset);
    } else if (find_candidates(state, target, is_store, source, own_offset)) {
        keep_accessible(state, target, size, is_store ? PROT_WRITE : PROT_READ | PROT_WRITE);
        if (target->bases.count < 2)
            fix(target, target->bases.count ? target->bases.items[0] : 0);
    } else if (term_at(terms_of(state), target->base.term)->sources >> SOURCE_PAST & 1) {
        return own_address(state, target);
    } else {
        fix(target, state_pin(state, address, source) - own_offset);
    }
    return 0;
}

static void remember_access(struct state *state, struct open_access access)
{
    if (state->open_accesses.count == MOST_REMEMBERED) {
        state->open_accesses.count /= 2;
        memcpy(state->open_accesses.items, state->open_accesses.items + MOST_REMEMBERED / 2,
               MOST_REMEMBERED / 2 * sizeof access);
    }
    terms_of(state)->failed |= !array_push(&state->open_accesses, access);
}

/* Makes an access in an area of its own agree with the latest ones that may alias it. */
static void join_aliases(struct state *state, const struct target *target, uint64_t address, unsigned size,
                         const struct value *stored)
{
    struct open_access aliases[ALIASES];
    size_t count = 0, total = state->open_accesses.count;
    bool is_new = true;
    for (size_t back = 1; back <= MIN(total, ALIAS_SEARCH); back++) {
        struct open_access other = state->open_accesses.items[total - back];
        is_new &= other.low != address;
        if (count < ALIASES && other.low != address && other.low >= own_areas &&
            other.high - other.low == size && !((other.low ^ address) & low_bits(AREA_BITS)))
            aliases[count++] = other;
    }
    for (size_t i = 0; i < count && (stored || is_new); i++) {
        uint64_t changed = stored ? aliases[i].low : address;
        struct value same = stored ? *stored : space_load(&state->space, aliases[i].low, size);
        space_store(&state->space, changed, size,
                    state_select(state, state_apply2(state, OP_EQUAL, target->base, aliases[i].address), same,
                                 space_load(&state->space, changed, size)));
    }
    if (is_new)
        remember_access(state, (struct open_access){target->base, .low = address, .high = address + size});
}

static struct value perhaps_cleared(struct state *state, uint64_t address, struct value tid)
{
    array_for_each (thread, &state->threads)
        if (thread->has_exited && thread->clear_tid_address == address &&
            same_value(tid, number_value(thread->tid)))
            return state_select(state, state_variable(state, SOURCE_SYSTEM, 1, 0), tid, number_value(0));
    return tid;
}

static struct value load_at(struct state *state, uint64_t address, unsigned size)
{
    const struct area *area = space_area(&state->space, address);
    if (!area || ((!area->protection || address + size > area->end) &&
                  !space_allows(&state->space, address, size, PROT_READ | PROT_WRITE | PROT_EXEC))) {
        state_fault(state, SIGSEGV);
        return state_variable(state, SOURCE_UNMODELLED, 8 * size, 0);
    }
    if (area->backing == BACKED_BY_KERNEL)
        return state_variable(state, SOURCE_SYSTEM, 8 * size, 0);
    struct value value = space_load(&state->space, address, size);
    if (area->is_asked)
        state->guide->answer(state->guide->context, (struct question){ASK_CACHE, address, size},
                             &value.number);
    if (state->has_leavers && size == sizeof(pid_t))
        value = perhaps_cleared(state, address, value);
    return value.term ? constraints_narrow(&state->constraints, value) : value;
}

static struct open_access open_access_of(const struct target *target, unsigned size, struct value value,
                                         bool is_store)
{
    return (struct open_access){target->base,
                                value,
                                target->bases.items[0] + target->offset,
                                array_last(&target->bases) + target->offset + size,
                                is_store,
                                size,
                                target->offset};
}

/* Puts the entries back as they were before an open store, unless something else has changed one since. */
static bool undo_store(const struct state *state, const struct open_access *store,
                       const struct target *target, struct table_entry *entries)
{
    const struct change *changes = state->world->changes.items + store->first_change;
    for (unsigned undoes = 0; undoes < 2; undoes++)
        for (size_t i = 0, k = 0; i < target->bases.count; i++) {
            uint64_t address = entries[i].key + target->offset;
            while (k + 1 < store->change_count && changes[k].address < address)
                k++;
            if (changes[k].address != address)
                continue;
            if (!same_value(entries[i].value, changes[k].after))
                return false;
            entries[i].value = undoes ? changes[k].before : entries[i].value;
        }
    return true;
}

/* One comparison of two addresses is far less for the solver than a table of conditional entries. */
static struct value look_up(struct state *state, const struct target *target, unsigned size,
                            struct table_entry *entries, size_t earlier, unsigned depth)
{
    struct open_access load = open_access_of(target, size, target->base, false);
    for (size_t oldest = earlier - MIN(earlier, ALIAS_SEARCH); depth && earlier-- > oldest;) {
        struct open_access store = state->open_accesses.items[earlier];
        if (!store.is_store || store.high <= load.low || store.low >= load.high)
            continue;
        if (store.size != size || !undo_store(state, &store, target, entries))
            break;
        uint64_t distance = store.offset - target->offset;
        return state_select(
            state,
            state_apply2(state, OP_EQUAL, target->base, state_with(state, OP_ADD, store.address, distance)),
            store.value, look_up(state, target, size, entries, earlier, depth - 1));
    }
    return constraints_narrow(&state->constraints,
                              term_table(terms_of(state), target->base, entries, target->bases.count));
}

static struct value load_from_any(struct state *state, const struct target *target, unsigned size)
{
    size_t count = target->bases.count;
    AUTO_FREE struct table_entry *entries = malloc(count * sizeof *entries);
    if ((terms_of(state)->failed |= !entries))
        return number_value(0);
    for (size_t i = 0; i < count; i++)
        entries[i] = (struct table_entry){target->bases.items[i],
                                          load_at(state, target->bases.items[i] + target->offset, size)};
    struct value value = look_up(state, target, size, entries, state->open_accesses.count, ALIAS_SEARCH);
    if (value.term && !term_at(terms_of(state), value.term)->byte)
        remember_access(state, open_access_of(target, size, value, false));
    return value;
}

struct value state_load(struct state *state, struct value base, slot source, int64_t displacement,
                        unsigned size)
{
    if (!base.term)
        return load_at(state, base.number + displacement, size);
    CLEANUP(free_target) struct target target = {.offset = displacement};
    uint64_t own = resolve(state, &target, base, source, size, false);
    if (own)
        join_aliases(state, &target, own, size, NULL);
    return own || !target.bases.count ? load_at(state, own ?: target.offset, size)
                                      : load_from_any(state, &target, size);
}

static void store_at(struct state *state, uint64_t address, unsigned size, struct value value)
{
    if (!space_allows(&state->space, address, size, PROT_WRITE))
        state_fault(state, SIGSEGV);
    else if (!state->stop)
        space_store(&state->space, address, size, value);
}

void state_store(struct state *state, struct value base, slot source, int64_t displacement, unsigned size,
                 struct value value)
{
    if (value.term)
        value = term_slice(terms_of(state), value, 0, 8 * size);
    if (!base.term) {
        store_at(state, base.number + displacement, size, value);
        return;
    }
    value.number &= low_bits(8 * size);
    CLEANUP(free_target) struct target target = {.offset = displacement};
    uint64_t own = resolve(state, &target, base, source, size, true);
    if (own)
        join_aliases(state, &target, own, size, &value);
    if (own || !target.bases.count) {
        store_at(state, own ?: target.offset, size, value);
        return;
    }
    struct open_access access = open_access_of(&target, size, value, true);
    access.first_change = state->world->changes.count;
    access.change_count = target.bases.count;
    array_for_each (candidate, &target.bases) {
        struct change change = {*candidate + target.offset, load_at(state, *candidate + target.offset, size)};
        store_at(
            state, change.address, size,
            state_select(state, state_with(state, OP_EQUAL, target.base, *candidate), value, change.before));
        change.after = load_at(state, change.address, size);
        if ((terms_of(state)->failed |= !array_push(&state->world->changes, change)))
            return;
    }
    remember_access(state, access);
}

size_t state_ways_to_miss(struct state *state, struct value address, unsigned protection,
                          struct value ways[3])
{
    enum {
        NEAR_NULL = 1 << 15
    };
    ways[0] = state_with(state, OP_BELOW, address, NEAR_NULL);
    /* No program has anything there, wherever its libraries are put. */
    ways[1] = state_not(state, state_with(state, OP_BELOW, address, UINT64_C(1) << 47));
    struct value is_allowed = number_value(0);
    array_for_each (area, &state->space.areas)
        if (area->protection & protection)
            is_allowed = state_apply2(state, OP_OR, is_allowed,
                                      is_between(state, address, area->start, area->end - 1));
    ways[2] = state_not(state, is_allowed);
    return 3;
}
