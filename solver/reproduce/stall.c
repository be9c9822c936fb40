#include "solver/reproduce/stall.h"

#include <stdio.h>

#include "base/chosen_values.h"

enum {
    MOST_SITES = 64,
    LARGEST_OBJECT = 1 << 24, /* a wider access is through a pointer to several */
};

static const uint64_t unaffordable = UINT64_C(1) << 56;

struct object {
    uint64_t low, high;
    size_t writes, reads;
};

struct analysis_of_stall {
    struct state *state;
    struct terms *terms;
    const chosen_list *logged; /* already */
    term_list cone;
    term_list bottleneck;
    term_list recorded; /* one term for each site */
};

static bool is_in_cone(const struct analysis_of_stall *stall, struct value value)
{
    return value.term && term_at(stall->terms, value.term)->mark == stall->terms->mark;
}

static bool same_site(const struct term *a, const struct term *b)
{
    return a->birthplace && a->birthplace == b->birthplace && a->birth_register == b->birth_register;
}

static void add_bottleneck(struct analysis_of_stall *stall, struct value value)
{
    array_for_each (other, &stall->bottleneck)
        if (*other == value.term ||
            same_site(term_at(stall->terms, *other), term_at(stall->terms, value.term)))
            return;
    if (is_in_cone(stall, value) && stall->bottleneck.count < MOST_SITES)
        stall->terms->failed |= !array_push(&stall->bottleneck, value.term);
}

/* Accesses whose candidates overlap are to one object. */
static void find_objects(const struct analysis_of_stall *stall, struct object *longest,
                         struct object *largest)
{
    ARRAY(struct object) objects = {0};
    array_for_each (access, &stall->state->open_accesses)
        if (is_in_cone(stall, access->address) && access->high - access->low <= LARGEST_OBJECT)
            stall->terms->failed |= !array_push(
                &objects, (struct object){access->low, access->high, access->is_store, !access->is_store});
    array_sort(&objects, compare_leading_numbers);
    for (size_t i = 0; i < objects.count;) {
        struct object object = objects.items[i++];
        for (; i < objects.count && objects.items[i].low < object.high; i++)
            object = (struct object){object.low, MAX(object.high, objects.items[i].high),
                                     object.writes + objects.items[i].writes,
                                     object.reads + objects.items[i].reads};
        if (object.writes > longest->writes ||
            (!longest->writes && !object.writes && object.reads > longest->reads))
            *longest = object;
        if (object.writes && object.high - object.low > largest->high - largest->low)
            *largest = object;
    }
    array_free(&objects);
}

static void add_chain(struct analysis_of_stall *stall, const struct object *object)
{
    array_for_each (access, &stall->state->open_accesses) {
        if (access->low < object->low || access->high > object->high ||
            (object->writes && !access->is_store) || !is_in_cone(stall, access->address))
            continue;
        add_bottleneck(stall, access->address);
        if (access->is_store)
            add_bottleneck(stall, access->value);
    }
}

/* Asking for a value that is logged already would bring the same stall again. */
static bool can_be_logged(const struct analysis_of_stall *stall, const struct term *term)
{
    if (!term->birthplace)
        return false;
    uint64_t address = stall->state->world->code.items[term->birthplace - 1]->lifted->address;
    array_for_each (site, stall->logged)
        if (site->address == address && site->reg == term->birth_register)
            return false;
    return true;
}

/* Without memory in the way, a long computation is cut in the middle. In a loop that cuts every round. */
static void add_middle(struct analysis_of_stall *stall)
{
    term_list born = {0};
    for (unsigned takes_bytes = 0; takes_bytes < 2 && !born.count; takes_bytes++)
        array_for_each (id, &stall->cone)
            if (can_be_logged(stall, term_at(stall->terms, *id)) &&
                (takes_bytes || !term_at(stall->terms, *id)->byte))
                stall->terms->failed |= !array_push(&born, *id);
    if (born.count)
        add_bottleneck(stall, term_value(born.items[born.count / 2]));
    array_free(&born);
}

static uint64_t own_cost(const struct analysis_of_stall *stall, const struct term *term)
{
    if (!can_be_logged(stall, term))
        return unaffordable;
    return (bits_needed(term->high) + 7) / 8 *
           MAX(stall->state->world->code.items[term->birthplace - 1]->runs, 1);
}

static bool is_recorded(const struct analysis_of_stall *stall, const struct term *term)
{
    array_for_each (id, &stall->recorded)
        if (same_site(term, term_at(stall->terms, *id)))
            return true;
    return false;
}

static uint64_t cost_of_operands(const struct analysis_of_stall *stall, const struct term *term)
{
    uint64_t sum = term->operation == TERM_VARIABLE ? unaffordable : 0;
    for (size_t i = 0; i < term_child_count(term); i++)
        if (term_child(stall->terms, term, i))
            sum = MIN(sum + term_at(stall->terms, term_child(stall->terms, term, i))->scratch, unaffordable);
    return sum;
}

/* Leaves in each term's scratch what it costs to learn it, given what is recorded. */
static void price(struct analysis_of_stall *stall)
{
    array_for_each (id, &stall->cone) {
        struct term *term = term_at(stall->terms, *id);
        term->scratch =
            is_recorded(stall, term) ? 0 : MIN(own_cost(stall, term), cost_of_operands(stall, term));
    }
}

static void record_cheapest(struct analysis_of_stall *stall, term_id id, unsigned depth)
{
    const struct term *term = term_at(stall->terms, id);
    if (!term->scratch || is_recorded(stall, term) || stall->recorded.count >= MOST_SITES)
        return;
    if (can_be_logged(stall, term) && (term->scratch == own_cost(stall, term) || !depth)) {
        stall->terms->failed |= !array_push(&stall->recorded, id);
        return;
    }
    for (size_t i = 0; depth && i < term_child_count(term); i++)
        if (term_child(stall->terms, term, i))
            record_cheapest(stall, term_child(stall->terms, term, i), depth - 1);
}

static void choose_recorded(struct analysis_of_stall *stall)
{
    enum {
        DEEPEST = 16
    };
    array_for_each (id, &stall->bottleneck) {
        price(stall);
        record_cheapest(stall, *id, DEEPEST);
    }
    /* A later choice may have made an earlier one needless. */
    for (size_t i = stall->recorded.count; i--;) {
        term_id id = stall->recorded.items[i];
        stall->recorded.items[i] = stall->recorded.items[--stall->recorded.count];
        price(stall);
        if (term_at(stall->terms, id)->scratch)
            stall->recorded.items[stall->recorded.count++] = id;
    }
}

static void describe(const struct analysis_of_stall *stall, const struct object *chain, char *text,
                     size_t size)
{
    const struct world *world = stall->state->world;
    size_t inputs = 0;
    array_for_each (id, &stall->cone)
        inputs += term_at(stall->terms, *id)->operation == TERM_VARIABLE &&
                  term_at(stall->terms, *id)->numbers[0] >= SOURCE_INPUT;
    size_t used = snprintf(text, size, "%zu constraints on %zu bytes of input, through ",
                           world->reasoner.trouble.count, inputs);
    used = MIN(used, size - 1);
    if (chain->high)
        snprintf(text + used, size - used,
                 "a chain of %zu %s at input-dependent addresses in the %lu bytes at %s",
                 chain->writes ?: chain->reads, chain->writes ? "writes" : "reads", chain->high - chain->low,
                 launch_name_place(world->launch, chain->low).text);
    else
        snprintf(text + used, size - used, "a computation of %zu operations", stall->cone.count);
}

uint64_t analyse_stall(struct state *state, chosen_list *chosen, char *text, size_t size)
{
    struct analysis_of_stall stall = {state, terms_of(state), chosen};
    struct object longest = {0}, largest = {0};
    cone_begin(stall.terms, &stall.cone);
    array_for_each (constraint, &state->world->reasoner.trouble)
        cone_add(stall.terms, &stall.cone, constraint->term, NULL, NULL);
    /* With no query to blame, the time went into the accesses. */
    array_for_each (access, &state->open_accesses)
        if (state->stop != STOP_STALL && state->world->reasoner.budget.spent)
            cone_add(stall.terms, &stall.cone, access->address.term, NULL, NULL);
    find_objects(&stall, &longest, &largest);
    add_chain(&stall, &longest);
    add_chain(&stall, &largest);
    choose_recorded(&stall);
    if (!stall.recorded.count) {
        add_middle(&stall);
        choose_recorded(&stall);
    }
    describe(&stall, &longest, text, size);
    uint64_t cost = 0;
    array_for_each (id, &stall.recorded) {
        const struct term *term = term_at(stall.terms, *id);
        cost += own_cost(&stall, term);
        stall.terms->failed |= !array_push(
            chosen, (struct chosen){state->world->code.items[term->birthplace - 1]->lifted->address,
                                    term->birth_register});
    }
    array_free(&stall.cone);
    array_free(&stall.bottleneck);
    array_free(&stall.recorded);
    return cost;
}

uint64_t analyse_retreats(struct state *state, chosen_list *chosen, char *text, size_t size)
{
    uint64_t cost = 0;
    size_t before = chosen->count;
    array_for_each (code, &state->world->code)
        for (unsigned left = (*code)->pinned; left && chosen->count - before < MOST_SITES; left &= left - 1)
            cost += array_push(chosen, (struct chosen){(*code)->lifted->address, __builtin_ctz(left)}) *
                    sizeof(uint64_t) * (*code)->runs;
    snprintf(text, size, "input-dependent addresses or lengths that had to be guessed, from %zu instructions",
             chosen->count - before);
    return cost;
}

static bool add_chosen(const struct launch *launch, const struct chosen_value *value, chosen_list *chosen,
                       struct error *error)
{
    array_for_each (module, &launch->modules)
        if (strcmp(base_name(module->path), value->module) == 0)
            return array_push(chosen, (struct chosen){module->start + value->offset, value->reg}) ||
                   FAIL_NO_MEMORY(error);
    return FAIL(error, "line %u of the values names %s, which the program had not loaded", value->line,
                value->module);
}

bool read_chosen(const struct launch *launch, const char *path, chosen_list *chosen, struct error *error)
{
    chosen_values values = {0};
    bool is_read = chosen_values_read(path, &values, error);
    array_for_each (value, &values)
        is_read = is_read && add_chosen(launch, value, chosen, error);
    array_free(&values);
    return is_read;
}

bool write_chosen(const struct launch *launch, const chosen_list *chosen, const char *path,
                  struct error *error)
{
    FILE *file = fopen(path, "we");
    if (!file)
        return FAIL(error, "cannot write %s: %m", path);
    fputs("# For --values: log each register after the instruction at that place.\n", file);
    array_for_each (site, chosen)
        if (launch_module_at(launch, site->address) &&
            memmem(chosen->items, chosen->count * sizeof *site, site, sizeof *site) == site)
            fprintf(file, "%s %s\n", launch_name_place(launch, site->address).text, register_name(site->reg));
    return fclose(file) == 0 || FAIL(error, "cannot write %s: %m", path);
}
