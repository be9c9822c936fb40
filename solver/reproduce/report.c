/* Making a report from a walk along a dump's path, and following it again.
 *
 * A site is kept if its outcome was ever open on that walk, and then with all its outcomes. So a later walk
 * stays in step with the report even where it knows more, or less, than the first did. */
#include "solver/reproduce/report.h"

enum {
    FEW_RETREATS = 1000,
    MOST_RETREATS = 20000,
};

enum attempt {
    PINNING,
    THOROUGH,
    LENIENT,
};

static bool holds_site(const struct report *report, uint64_t address)
{
    return report->sites.count && bsearch(&address, report->sites.items, report->sites.count, sizeof address,
                                          compare_leading_numbers);
}

static bool choose_sites(struct report *report, const struct world *world, unsigned percent)
{
    array_for_each (code, &world->code) {
        const struct lifted *lifted = (*code)->lifted;
        const struct launch_module *module = launch_module_at(world->launch, lifted->address);
        if ((*code)->note != SITE_IS_OPEN)
            continue;
        /* The same sites in every run, wherever their modules are loaded. */
        uint64_t rank = (mix_hash(1, lifted->address - (module ? module->start : 0)) >> 32) % 100;
        if (lifted->flow == CONTROL_BRANCH && rank >= percent && !report->is_lenient)
            report->is_partial = true;
        else if (lifted->flow == CONTROL_NEXT
                     ? !array_push(&report->chosen,
                                   (struct chosen){lifted->address, position_register(*code)})
                     : !array_push(&report->sites, lifted->address))
            return false;
    }
    array_sort(&report->sites, compare_leading_numbers);
    return true;
}

static bool add_outcome(struct report *report, const struct lifted *lifted, uint64_t next)
{
    if (lifted->flow != CONTROL_BRANCH)
        return array_push(&report->targets, next);
    if (report->outcome_count % 8 == 0 && !array_push(&report->outcomes, 0))
        return false;
    array_last(&report->outcomes) |= (next == lifted->target) << report->outcome_count++ % 8;
    return true;
}

static uint64_t logged_value(const struct timeline *timeline, const struct thread *thread, step_index index,
                             unsigned reg)
{
    size_t count;
    for (const struct fact *fact = thread_facts(timeline, thread, index, &count); count--; fact++)
        if (fact->kind == FACT_REGISTER_AFTER && fact->slot == reg)
            return fact->value + 1;
    return 0;
}

static bool add_values(struct report *report, const struct recording *recording,
                       const struct stretch *stretch, uint32_t offset, size_t *next_position)
{
    const struct timeline *timeline = &recording->history->timeline;
    const struct thread *thread = &timeline->threads.items[stretch->thread];
    uint64_t address = thread_address_at(timeline, thread, stretch->first_index + offset), position = 0;
    if (*next_position < recording->follower.at.words[AT_POSITION] &&
        recording->positions.items[*next_position].step == stretch->first_step + offset)
        position = recording->positions.items[(*next_position)++].value + 1;
    for (size_t i = 0; i < report->chosen.count; i++)
        if (report->chosen.items[i].address == address &&
            !array_push(&report->values, i < report->logged_count
                                             ? logged_value(timeline, thread, stretch->first_index + offset,
                                                            report->chosen.items[i].reg)
                                             : position))
            return false;
    return true;
}

static bool add_stretch(struct report *report, const struct recording *recording,
                        const struct stretch *stretch, size_t *next_position)
{
    const struct timeline *timeline = &recording->history->timeline;
    const struct thread *thread = &timeline->threads.items[stretch->thread];
    for (step_index index = stretch->first_index; index < stretch->first_index + stretch->count; index++) {
        const struct lifted *lifted = thread_site(timeline, thread, index)->lifted;
        if (!lifted)
            continue;
        /* Where a wild jump went is likely to be input. */
        bool is_wild = report->failure.is_wild && !stretch->thread && index + 1 == thread->step_count;
        if (!add_values(report, recording, stretch, index - stretch->first_index, next_position) ||
            (lifted->flow != CONTROL_NEXT && holds_site(report, lifted->address) &&
             !add_outcome(report, lifted, is_wild ? 0 : thread_address_at(timeline, thread, index + 1))))
            return false;
    }
    return true;
}

bool report_from_walk(struct report *report, const struct recording *recording, const struct world *world,
                      unsigned percent)
{
    const uint64_t *at = recording->follower.at.words;
    report->failure = recording->follower.failure;
    report->length = recording->follower.length;
    report->is_lenient = recording->reliance.is_lenient;
    bool fits = recording_chosen(recording, &report->chosen);
    report->logged_count = report->chosen.count;
    if (!fits || !choose_sites(report, world, percent) ||
        !array_append(&report->turns, recording->turns.items, at[AT_TURN]))
        return false;
    for (const struct answer *answer = recording->answers.items;
         answer < recording->answers.items + at[AT_ANSWER]; answer++)
        if (!array_push(&report->answers, answer_tag(answer->kind, answer->subject) | answer->is_known) ||
            (answer->is_known && !array_push(&report->answers, answer->value)))
            return false;
    size_t next_position = 0;
    array_for_each (stretch, &recording->schedule)
        if (!add_stretch(report, recording, stretch, &next_position))
            return false;
    return true;
}

/* The words of a reader's bookmark, beside AT_TURN and AT_ANSWER. */
enum {
    AT_OUTCOME,
    AT_TARGET,
    AT_VALUE = AT_POSITION,
};

static uint64_t take(struct report_follower *reader, const number_list *numbers, unsigned word)
{
    uint64_t *at = &reader->follower.at.words[word];
    reader->is_astray |= *at >= numbers->count;
    return reader->is_astray ? 0 : numbers->items[(*at)++];
}

static bool answer(void *context, struct question question, uint64_t *value)
{
    struct report_follower *reader = context;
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
    while (at[AT_TURN] < report->turns.count && report->turns.items[at[AT_TURN]].step <= state->steps)
        follower_play(state, report->turns.items[at[AT_TURN]++]);
    return at[AT_TURN] == report->turns.count && at[AT_OUTCOME] == report->outcome_count &&
           at[AT_TARGET] == report->targets.count && at[AT_ANSWER] == report->answers.count;
}

static void adopt_values(struct report_follower *reader, struct state *state)
{
    array_for_each (chosen, &reader->report->chosen) {
        if (chosen->address != state->code->lifted->address)
            continue;
        struct value *reg = &registers_of(state)[chosen->reg];
        uint64_t value = take(reader, &reader->report->values, AT_VALUE);
        if (!value--)
            continue;
        if (reg->term)
            state_assume(state, *reg, value);
        *reg = number_value(value);
    }
}

static enum lead follow(struct path_follower *follower, struct state *state, uint64_t *address)
{
    struct report_follower *reader = (struct report_follower *)follower;
    const struct report *report = reader->report;
    const struct lifted *lifted = state->code->lifted;
    uint64_t *outcome = &follower->at.words[AT_OUTCOME];
    adopt_values(reader, state);
    *address = 0;
    if (lifted->flow != CONTROL_NEXT && holds_site(report, lifted->address)) {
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

struct state *report_follow(struct report_follower *reader, const struct report *report, struct world *world,
                            struct error *error)
{
    *reader = (struct report_follower){
        {{answer}, report->failure, report->length, .approach = approach, .follow = follow}, report};
    struct state *state = NULL;
    for (enum attempt attempt = report->is_lenient ? LENIENT : PINNING; attempt <= LENIENT; attempt++) {
        state_free(state);
        reader->follower.at = (struct bookmark){0};
        reader->follower.most_retreats = report->is_partial   ? UINT64_MAX
                                         : attempt == PINNING ? FEW_RETREATS
                                                              : MOST_RETREATS;
        if (!(state = state_launch(world, &reader->follower.guide, error)))
            return NULL;
        array_for_each (code, &world->code)
            (*code)->runs = 0;
        state->is_lenient = attempt == LENIENT;
        state->pins_pointers = attempt == PINNING;
        state = follower_lead(&reader->follower, state);
        if (!state->stop || state->stop == STOP_STALL || world->reasoner.budget.spent)
            break;
    }
    return state;
}
