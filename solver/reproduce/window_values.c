/* Reading a solved window as a history, and changing its solution. */
#include "solver/reproduce/window.h"

/* Sightings by their register or word of memory, and then in order. */
struct sighting_key {
    uint64_t key;
    step_id step, sighting;
};

static const uint64_t register_keys = UINT64_C(1) << 63;

static int by_key(const void *left, const void *right)
{
    const struct sighting_key *a = left, *b = right;
    return compare_leading_numbers(a, b)
               ?: a->step != b->step ? (a->step > b->step) - (a->step < b->step)
                                     : (a->sighting > b->sighting) - (a->sighting < b->sighting);
}

static struct constraints *shown(struct window *window)
{
    return window->shows_other ? &window->other : &window->assumed;
}

/* Terms are evaluated in the order of their making, each once. */
uint64_t window_evaluate(struct window *window, struct value value)
{
    struct terms *terms = &window->world.reasoner.terms;
    for (term_id id = window->values.count; value.term && id <= value.term; id++) {
        struct term *term = term_at(terms, id);
        for (size_t i = 0; id && i < term_child_count(term); i++)
            term_at(terms, term_child(terms, term, i))->scratch =
                window->values.items[term_child(terms, term, i)];
        if (term->operation == TERM_VARIABLE)
            term->scratch = model_value(shown(window), id);
        cone_evaluate(terms, &(term_list){&id, 1});
        if ((terms->failed |= !array_push(&window->values, term->scratch)))
            return 0;
    }
    return value.term ? window->values.items[value.term] : value.number;
}

static bool build_index(struct window *window)
{
    window->values.count = window->index.count = 0;
    for (uint32_t i = 0; i < window->sightings.count; i++) {
        const struct sighting *sighting = &window->sightings.items[i];
        uint64_t place = window_evaluate(window, sighting->place);
        uint64_t first = sighting->size ? place / 8 : register_keys + place;
        uint64_t last = sighting->size ? (place + sighting->size - 1) / 8 : first;
        if (!array_push(&window->index, (struct sighting_key){first, sighting->step, i}) ||
            (last != first && !array_push(&window->index, (struct sighting_key){last, sighting->step, i})))
            return false;
    }
    array_sort(&window->index, by_key);
    return true;
}

bool window_show(struct window *window)
{
    constraints_tidy(&window->state->constraints);
    window_forget_assumptions(window);
    return !window->world.reasoner.terms.failed;
}

/* Of the first sighting of that key from `step` on. */
static size_t seek(const struct window *window, uint64_t key, step_id step)
{
    const struct sighting_key *keys = window->index.items;
    return FIRST_WHERE(i, window->index.count,
                       keys[i].key > key || (keys[i].key == key && keys[i].step >= step));
}

static const struct sighting *sighting_at(const struct window *window, size_t at, uint64_t key)
{
    return at < window->index.count && window->index.items[at].key == key
               ? &window->sightings.items[window->index.items[at].sighting]
               : NULL;
}

bool window_register(struct window *window, uint32_t thread, unsigned reg, step_id step, struct value *value)
{
    uint64_t key = register_keys + register_place(thread, reg).number;
    size_t at = seek(window, key, step);
    const struct sighting *sighting = sighting_at(window, at - 1, key) ?: sighting_at(window, at, key);
    if (sighting)
        *value = sighting->value;
    return sighting && step >= window->recording.first_step;
}

/* False if the sighting does not cover the byte. */
static bool byte_in(struct window *window, const struct sighting *sighting, uint64_t address,
                    struct value *byte)
{
    uint64_t offset = address - window_evaluate(window, sighting->place);
    if (offset < sighting->size)
        *byte = term_slice(&window->world.reasoner.terms, sighting->value, 8 * offset, 8);
    return offset < sighting->size;
}

static bool find_byte(struct window *window, step_id step, uint64_t address, struct value *byte)
{
    const struct sighting *sighting;
    size_t at = seek(window, address / 8, step);
    for (size_t i = at - 1; (sighting = sighting_at(window, i, address / 8)); i--)
        if (byte_in(window, sighting, address, byte))
            return true;
    while ((sighting = sighting_at(window, at++, address / 8)) && !byte_in(window, sighting, address, byte))
        continue;
    uint8_t in_core = 0;
    bool is_in_core = dump_read(window->recording.history->dump, address, &in_core, 1);
    /* What is overwritten unread can have been anything, and what is never touched is still there. */
    if (!sighting || sighting->is_store)
        *byte = sighting ? past_variable(window, address) : number_value(in_core);
    return sighting || is_in_core;
}

bool window_memory(struct window *window, step_id step, uint64_t address, unsigned size, struct value *value)
{
    struct terms *terms = &window->world.reasoner.terms;
    struct value byte, none = {0};
    *value = none;
    for (unsigned i = 0; i < size; i++) {
        if (step < window->recording.first_step || !find_byte(window, step, address + i, &byte))
            return false;
        *value = term_apply(terms, OP_OR, 64, *value,
                            term_apply(terms, OP_SHL, 64, byte, number_value(8 * i), none), none);
    }
    return true;
}

static void show(struct window *window, bool shows_other)
{
    window->shows_other = shows_other;
    window->world.reasoner.terms.failed |= !build_index(window);
}

void window_restore(struct window *window)
{
    if (window->shows_other)
        show(window, false);
}

/* The more differs, the likelier it is to show in an expression that uses only a part. */
static void stir(struct constraints *constraints, struct value truth)
{
    struct reasoner *reasoner = constraints->reasoner;
    uint64_t seed = 0;
    cone_begin(&reasoner->terms, &reasoner->cone);
    cone_add(&reasoner->terms, &reasoner->cone, truth.term, NULL, NULL);
    array_for_each (id, &reasoner->cone)
        if (term_at(&reasoner->terms, *id)->byte == *id && !constraints_group(constraints, *id))
            model_set(constraints, *id, random_value(constraints, *id, &seed));
}

static enum verdict solve_other(struct window *window, struct value truth, bool stirs)
{
    window_restore(window);
    budget_start(&window->world.reasoner.budget);
    constraints_free(&window->other);
    window->other = constraints_copy(&window->assumed);
    if (stirs)
        stir(&window->other, truth);
    enum verdict verdict =
        constraints_assume(&window->other, truth, 1) ? constraints_settle(&window->other) : IMPOSSIBLE;
    if (verdict == SATISFIED)
        show(window, true);
    return verdict;
}

enum verdict window_vary(struct window *window, struct value truth)
{
    return solve_other(window, truth, true);
}

enum verdict window_assume(struct window *window, struct value truth)
{
    enum verdict verdict = solve_other(window, truth, false);
    if (verdict == SATISFIED) {
        constraints_free(&window->assumed);
        window->assumed = constraints_copy(&window->other);
        window->shows_other = false;
    }
    return verdict;
}

void window_forget_assumptions(struct window *window)
{
    constraints_free(&window->assumed);
    window->assumed = constraints_copy(&window->state->constraints);
    show(window, false);
}
