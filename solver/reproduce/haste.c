#include "solver/reproduce/haste.h"

enum {
    SHARE_OF_EFFORT = 128,
    FIRST_TRY_SECONDS = 1,
    TRYING_SHARE = 3, /* of the time */
    FEW_WAYS = 6,
    MANY_WAYS = 200,
};

struct haste {
    struct trial_setting setting;
    uint64_t tried_steps;
    double seconds_spent; /* on trying */
    bool has_succeeded;
};

bool report_allows_haste(const struct report *report)
{
    return report->failure.signal && (report->failure.signal != SIGABRT || report->callers.count);
}

static void describe_failure(const struct report *report, struct reproduction *result)
{
    *result =
        (struct reproduction){FROM_THE_START, report->failure.signal, .is_wild = report->failure.is_wild,
                              .place_count = MIN(1 + report->callers.count, MOST_PLACES)};
    for (size_t i = 0; i < result->place_count; i++)
        result->places[i] =
            launch_name_place(&report->launch, i ? report->callers.items[i - 1] : report->failure.pc);
}

/* The state may have stopped. */
static void try_state(struct haste *haste, struct state *state, unsigned ways)
{
    struct budget *budget = &state->world->reasoner.budget;
    CLEANUP(free_state) struct state *copy = state_copy(state);
    CLEANUP(inputs_free) struct inputs inputs = {0};
    double start = budget_elapsed(budget);
    if (!copy)
        return;
    copy->stop = RUNNING;
    copy->is_lenient = true;
    state_settle(copy);
    constraints_grant_wishes(&copy->constraints);
    haste->setting.seconds = (budget->seconds - start) / TRYING_SHARE;
    haste->setting.result->steps = haste->tried_steps = state->steps;
    haste->has_succeeded =
        inputs_of_state(&inputs, copy, &(struct error){0}) && try_beginning(&inputs, ways, haste->setting);
    haste->seconds_spent += budget_elapsed(budget) - start;
}

static void watch(void *context, struct state *state)
{
    struct haste *haste = context;
    struct reasoner *reasoner = &state->world->reasoner;
    struct budget *budget = &reasoner->budget;
    double elapsed = budget_elapsed(budget);
    if (!budget->spent && elapsed > FIRST_TRY_SECONDS && elapsed > TRYING_SHARE * haste->seconds_spent &&
        state->steps > haste->tried_steps + haste->tried_steps / 32)
        try_state(haste, state, FEW_WAYS);
    /* A thorough walk may yet do better, or find the values to ask for. */
    if (haste->has_succeeded || (reasoner->stall_count && elapsed > budget->seconds * 2 / 3))
        budget->spent = "haste has had its time";
}

bool follow_in_haste(struct report_follower *reader, struct world *world, struct trial_setting setting,
                     struct state **state)
{
    struct reasoner *reasoner = &world->reasoner;
    struct haste haste = {setting};
    describe_failure(reader->report, setting.result);
    reasoner->hasty_effort = reasoner->budget.effort / SHARE_OF_EFFORT ?: 1;
    reader->follower.watch = watch;
    reader->follower.watch_context = &haste;
    *state = report_follow(reader, world, &(struct error){0});
    reader->follower.watch = NULL;
    bool is_exact = *state && !(*state)->stop && !reasoner->budget.spent && !(*state)->ignored_conflicts;
    if (reasoner->stall_count && !reasoner->budget.is_interrupted)
        reasoner->budget.spent = NULL;
    if (*state && !is_exact && !haste.has_succeeded && budget_check(&reasoner->budget))
        try_state(&haste, *state, MANY_WAYS);
    if (!is_exact && reasoner->stall_count && budget_check(&reasoner->budget))
        state_free(TAKE(*state));
    reasoner->hasty_effort = reasoner->stall_count = 0;
    setting.result->queries = reasoner->query_count;
    setting.result->retreats = reader->follower.retreats;
    return haste.has_succeeded;
}
