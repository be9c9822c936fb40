/* Following a report. */
#include "solver/reproduce/report.h"

enum {
    FEW_RETREATS = 1000,
    MOST_RETREATS = 20000,
    LONGEST_LOOKUP = 512, /* in instructions */
    MOST_OTHER_VALUES = 6,
};

enum attempt {
    PINNING,
    THOROUGH,
    LENIENT,
};

/* The words of a reader's bookmark, beside those from AT_TURN on. */
enum {
    AT_OUTCOME,
    AT_TARGET,
};

/* Of a code's note. */
enum {
    IS_LOOKED_UP = 1,
    HAS_OUTCOMES = 2,
    HAS_VALUES = 4,
};

static unsigned look_up(const struct report *report, const struct lifted *lifted)
{
    unsigned note = IS_LOOKED_UP;
    if (lifted->flow != CONTROL_NEXT && report->sites.count &&
        bsearch(&lifted->address, report->sites.items, report->sites.count, sizeof lifted->address,
                compare_leading_numbers))
        note |= HAS_OUTCOMES;
    array_for_each (chosen, &report->chosen)
        note |= chosen->address == lifted->address ? HAS_VALUES : 0;
    return note;
}

static bool find_told(const told_list *list, uint64_t step, uint64_t *number)
{
    const struct told_number *told =
        list->count ? bsearch(&step, list->items, list->count, sizeof *told, compare_leading_numbers) : NULL;
    if (told)
        *number = told->number;
    return told;
}

static const struct key *find_key(struct report_follower *reader, struct state *state, struct value address)
{
    const key_list *keys = &reader->report->keys;
    if (reader->report->decoy_count)
        return decoys_find_key(reader->decoys, &reader->follower, state, address);
    return keys->count ? bsearch(&state->steps, keys->items, keys->count, sizeof *keys->items,
                                 compare_leading_numbers)
                       : NULL;
}

static bool tell_key(void *context, struct state *state, struct value address, slot source UNUSED,
                     uint64_t *value)
{
    struct report_follower *reader = context;
    const struct key *key = find_key(reader, state, address);
    if (!key)
        return false;
    *value = key->is_withheld ? decoys_address(reader->decoys, &reader->follower, state, key->number)
                              : key->number;
    /* A search among open branches may come to the same step at another instruction. */
    if (*value < lowest_of(terms_of(state), address) || *value > highest_of(terms_of(state), address))
        return false;
    if (!key->is_withheld)
        constraints_wish(&state->constraints, address, *value);
    return true;
}

static bool is_late(const struct report *report, uint64_t step)
{
    return step >= report->walked && report->walked < report->length;
}

static uint64_t take(struct report_follower *reader, const number_list *numbers, unsigned word)
{
    uint64_t *at = &reader->follower.at.words[word];
    reader->is_astray |= *at >= numbers->count;
    return reader->is_astray ? 0 : numbers->items[(*at)++];
}

/* The model does not ask about every call, so some may be passed over. */
static bool find_late_result(struct report_follower *reader, uint64_t call, uint64_t *result)
{
    enum {
        MOST_PASSED = 8
    };
    const number_list *answers = &reader->report->answers;
    uint64_t *at = &reader->follower.at.words[AT_ANSWER];
    for (uint64_t next = *at, passed = 0; next + 1 < answers->count && passed < MOST_PASSED;
         next += 1 + (answers->items[next] & 1), passed++)
        if (answers->items[next] == (answer_tag(ASK_RESULT, call) | 1)) {
            *result = answers->items[next + 1];
            *at = next + 2;
            return true;
        }
    return find_told(&reader->report->results, reader->step, result);
}

static bool answer(void *context, struct question question, uint64_t *value)
{
    struct report_follower *reader = context;
    if (is_late(reader->report, reader->step))
        return question.kind == ASK_RESULT && find_late_result(reader, question.subject, value);
    uint64_t tag = take(reader, &reader->report->answers, AT_ANSWER);
    reader->is_astray |= (tag & ~1) != answer_tag(question.kind, question.subject);
    if (tag & 1 && !reader->is_astray)
        *value = take(reader, &reader->report->answers, AT_ANSWER);
    return tag & 1;
}

static bool approach(struct path_follower *follower, struct state *state)
{
    struct report_follower *reader = (struct report_follower *)follower;
    const struct report *report = reader->report;
    uint64_t *at = follower->at.words;
    reader->is_astray = false;
    reader->step = state->steps;
    while (at[AT_TURN] < report->turns.count && report->turns.items[at[AT_TURN]].step <= state->steps)
        follower_play(state, report->turns.items[at[AT_TURN]++]);
    return at[AT_TURN] == report->turns.count && at[AT_OUTCOME] == report->outcome_count &&
           at[AT_TARGET] == report->targets.count &&
           (at[AT_ANSWER] == report->answers.count || is_late(report, state->steps));
}

static void adopt(struct state *state, unsigned reg, uint64_t value)
{
    if (registers_of(state)[reg].term)
        state_assume(state, registers_of(state)[reg], value);
    registers_of(state)[reg] = number_value(value);
}

static bool tells_condition(const struct report *report, const struct state *state,
                            const struct chosen *chosen)
{
    return state->code->specialty == MOVES_IF && chosen >= report->chosen.items + report->logged_count;
}

static void adopt_condition(struct state *state, unsigned reg, bool holds)
{
    state_assume(state, state_condition(state, state->code->detail), holds);
    registers_of(state)[reg] = constraints_narrow(&state->constraints, registers_of(state)[reg]);
}

static void adopt_late_position(const struct report_follower *reader, struct state *state)
{
    unsigned reg = position_register(state->code);
    uint64_t value;
    if (reg != NO_REGISTER && registers_of(state)[reg].term &&
        find_told(&reader->report->results, reader->step, &value))
        adopt(state, reg, value);
}

static uint64_t outcomes_passed(const struct report_follower *reader)
{
    return reader->follower.at.words[AT_OUTCOME] + reader->follower.at.words[AT_TARGET];
}

static bool is_value_due(const struct report_follower *reader, uint64_t index)
{
    const number_list *places = &reader->report->value_places;
    return index < places->count && places->items[index] <= outcomes_passed(reader);
}

/* The first from `index` on that is due and of this instruction, or else one that is not due. */
static uint64_t find_value(const struct report_follower *reader, const struct state *state, uint64_t index)
{
    while (is_value_due(reader, index) &&
           reader->report->value_marks.items[index] != mark_of_site(state->code->lifted->address))
        index++;
    return index;
}

/* In its slot a decoy meets other names than the true one did. So a comparison there may have no value, and
 * values may have no comparison. */
static uint64_t take_in_lookup(struct report_follower *reader, struct state *state,
                               const struct chosen *chosen)
{
    struct path_follower *follower = &reader->follower;
    const uint64_t *values = reader->report->values.items;
    uint64_t first = find_value(reader, state, follower->at.words[AT_VALUE]);
    if (!is_value_due(reader, first))
        return 0;
    struct value told = tells_condition(reader->report, state, chosen)
                            ? state_condition(state, state->code->detail)
                            : registers_of(state)[chosen->reg];
    follower_offer(follower, state, number_value(1));
    for (uint64_t other = first, left = MOST_OTHER_VALUES;
         left-- && is_value_due(reader, other = find_value(reader, state, other + 1));) {
        follower->at.words[AT_VALUE] = other + 1;
        if (values[other])
            follower_offer(follower, state, state_with(state, OP_EQUAL, told, values[other] - 1));
    }
    follower->at.words[AT_VALUE] = first + 1;
    return values[first];
}

static bool is_in_lookup(const struct report_follower *reader)
{
    return reader->report->value_places.count && reader->follower.table_step &&
           reader->step - reader->follower.table_step < LONGEST_LOOKUP;
}

static void adopt_values(struct report_follower *reader, struct state *state)
{
    const struct report *report = reader->report;
    uint64_t *next = &reader->follower.at.words[AT_VALUE];
    array_for_each (chosen, &report->chosen) {
        if (chosen->address != state->code->lifted->address)
            continue;
        if (report->value_places.count && !is_in_lookup(reader))
            reader->is_astray |= !is_value_due(reader, *next = find_value(reader, state, *next));
        uint64_t value = is_in_lookup(reader) ? take_in_lookup(reader, state, chosen)
                                              : take(reader, &report->values, AT_VALUE);
        if (value && tells_condition(report, state, chosen))
            adopt_condition(state, chosen->reg, value - 1);
        else if (value)
            adopt(state, chosen->reg, value - 1);
    }
}

static enum lead follow(struct path_follower *follower, struct state *state, uint64_t *address)
{
    struct report_follower *reader = (struct report_follower *)follower;
    const struct report *report = reader->report;
    const struct lifted *lifted = state->code->lifted;
    uint64_t *outcome = &follower->at.words[AT_OUTCOME];
    unsigned note = state->code->note = state->code->note ?: look_up(report, lifted);
    if (is_late(report, reader->step))
        adopt_late_position(reader, state);
    else if (note & HAS_VALUES)
        adopt_values(reader, state);
    *address = 0;
    if (note & HAS_OUTCOMES) {
        uint64_t passed = outcomes_passed(reader);
        while (is_value_due(reader, follower->at.words[AT_VALUE]))
            follower->at.words[AT_VALUE]++;
        reader->is_astray |=
            passed < report->marks.count && report->marks.items[passed] != mark_of_site(lifted->address);
        if (lifted->flow != CONTROL_BRANCH) {
            *address = take(reader, &report->targets, AT_TARGET);
        } else if (!(reader->is_astray |= *outcome == report->outcome_count)) {
            *address = report->outcomes.items[*outcome / 8] >> *outcome % 8 & 1
                           ? lifted->target
                           : lifted->address + lifted->length;
            ++*outcome;
        }
    }
    return reader->is_astray ? LEAD_ASTRAY : *address ? LEAD_KNOWN : LEAD_OPEN;
}

struct report_follower report_follower_of(const struct report *report)
{
    return (struct report_follower){{{answer, .tell_key = tell_key},
                                     report->failure,
                                     report->length,
                                     .approach = approach,
                                     .follow = follow,
                                     .may_drift = report->decoy_count},
                                    report};
}

struct state *report_follow(struct report_follower *reader, struct world *world, struct error *error)
{
    const struct report *report = reader->report;
    CLEANUP(decoys_close) struct decoys decoys;
    reader->decoys = &decoys;
    if (!decoys_open(&decoys, &report->keys, report->decoy_count)) {
        error_set(error, "out of memory");
        return NULL;
    }
    struct state *state = NULL;
    for (enum attempt attempt = report->is_lenient ? LENIENT : PINNING; attempt <= LENIENT; attempt++) {
        state_free(state);
        reader->follower.at = (struct bookmark){0};
        decoys.attempt = attempt;
        reader->follower.most_retreats = report->is_partial   ? UINT64_MAX
                                         : attempt == PINNING ? FEW_RETREATS
                                                              : MOST_RETREATS;
        if (!(state = state_launch(world, &reader->follower.guide, error)))
            return NULL;
        array_for_each (code, &world->code)
            (*code)->runs = 0;
        state->is_lenient = attempt == LENIENT;
        state->pins_pointers = attempt == PINNING;
        state->maps_afar = attempt != PINNING;
        state = follower_lead(&reader->follower, state);
        if (!state->stop || state->stop == STOP_STALL || world->reasoner.budget.spent)
            break;
    }
    decoys_wish_apart(&decoys, &reader->follower, state);
    return state;
}
