#include "solver/reproduce/follower.h"

#include <sys/mman.h>

enum {
    MOST_OTHER_WAYS = 1 << 14,
    MOST_TRIES = 70, /* enough for each length within a vector, twice over */
    LOOKUP_STEPS = 256,
    CHECK_PERIOD = 1 << 12,
    SETTLING_PERIOD = 1 << 16,
};

static void keep_way(struct path_follower *follower, struct state *state, struct other_way way)
{
    if (state->is_lenient || !(way.state = state_copy(state)))
        return;
    if (follower->other_ways.count == MOST_OTHER_WAYS) {
        struct other_way *ways = follower->other_ways.items;
        for (size_t i = 0; i < MOST_OTHER_WAYS / 2; i++)
            state_free(ways[i].state);
        memcpy(ways, ways + MOST_OTHER_WAYS / 2, (follower->other_ways.count /= 2) * sizeof *ways);
    }
    if (!array_push(&follower->other_ways, way))
        state_free(way.state);
}

static void keep_other_value(void *context, struct state *state, struct value other)
{
    struct path_follower *follower = context;
    const struct term *term = term_at(terms_of(state), other.term);
    while (term->operands[0] && (!term->birthplace || term->high == 1))
        term = term_at(terms_of(state), term->operands[0]);
    if (term->birthplace && term->sources >> SOURCE_INPUT & 1)
        state->world->code.items[term->birthplace - 1]->pinned |= 1 << term->birth_register;
    if (follower->tries < MOST_TRIES)
        keep_way(follower, state,
                 (struct other_way){NULL, follower->before_step, other, .tries = follower->tries + 1});
}

void follower_offer_retry(struct path_follower *follower, struct state *state)
{
    keep_way(follower, state,
             (struct other_way){NULL, follower->before_step, number_value(1), .tries = follower->tries + 1,
                                follower->table});
}

void follower_offer(struct path_follower *follower, struct state *state, struct value truth)
{
    if (truth.term || truth.number)
        keep_way(follower, state, (struct other_way){NULL, follower->at, truth, .table = follower->table});
}

void follower_play(struct state *state, struct turn turn)
{
    if (turn.kind == TURN_EXIT) {
        running_thread(state)->has_exited = state->has_leavers = true;
        return;
    }
    if (turn.kind == TURN_SIGNAL) {
        running_thread(state)->pc = turn.address ?: running_thread(state)->pc;
        state_deliver(state, (int)turn.number);
        return;
    }
    struct symbolic_thread *found = NULL;
    array_for_each (thread, &state->threads)
        if (thread->tid == (int)turn.number ||
            (!found && !thread->is_claimed && thread > state->threads.items))
            found = thread;
    if (!found) {
        state->stop = STOP_CONFLICT;
        return;
    }
    found->is_claimed = true;
    found->tid = (int)turn.number;
    state->current = found - state->threads.items;
}

static enum verdict require_any(struct state **state, const struct value *ways, size_t count)
{
    enum verdict outcome = IMPOSSIBLE;
    for (size_t i = 0; i < count && outcome == IMPOSSIBLE; i++) {
        CLEANUP(free_state) struct state *trial = state_copy(*state);
        if (!trial || !constraints_assume(&trial->constraints, ways[i], 1))
            continue;
        (*state)->blames_trouble = true;
        if ((outcome = constraints_settle(&trial->constraints)) == SATISFIED) {
            state_free(*state);
            *state = TAKE(trial);
        }
    }
    return outcome;
}

enum verdict require_failure(struct state **state, const struct failure *failure)
{
    struct value ways[3];
    struct value target = (*state)->choice.term ? (*state)->choice : number_value(running_thread(*state)->pc);
    size_t count = failure->is_wild ? state_ways_to_miss(*state, target, PROT_EXEC, ways)
                                    : state_ways_to_fail(*state, failure->signal, ways);
    if (!count && failure->exit_status)
        ways[count++] = state_apply(*state, OP_EQUAL, 8, registers_of(*state)[R_RDI],
                                    number_value(failure->exit_status), number_value(0));
    else if (!count)
        ways[count++] = number_value(1);
    return require_any(state, ways, count);
}

/* False if the failure cannot come here, and the route may go on. */
static bool finish(struct path_follower *follower, struct state **state)
{
    bool is_last = (*state)->steps == follower->length || (follower->may_drift && !follower->failure.signal);
    if (follower->guide.only_walks || (!follower->failure.signal && !is_last))
        return is_last;
    enum verdict verdict = require_failure(state, &follower->failure);
    if (verdict == UNDECIDED)
        (*state)->stop = STOP_STALL;
    else if (verdict == IMPOSSIBLE && is_last && ((*state)->is_lenient || !follower->other_ways.count))
        state_settle(*state); /* as when the stack overflows: the native run decides */
    else if (verdict == IMPOSSIBLE && (is_last || follower->failure.is_wild))
        (*state)->stop = STOP_CONFLICT;
    return is_last || verdict != IMPOSSIBLE || (*state)->stop;
}

/* The model says which way to try first. */
static void guess(struct path_follower *follower, struct state *state)
{
    const struct lifted *lifted = state->code->lifted;
    if (!state_settle(state))
        return;
    uint64_t value = constraints_evaluate(&state->constraints, state->choice),
             after = lifted->address + lifted->length;
    struct value other = state_not(state, state_with(state, OP_EQUAL, state->choice, value));
    bool is_branch = lifted->flow == CONTROL_BRANCH;
    keep_way(follower, state,
             (struct other_way){NULL, follower->at, other, true,
                                !is_branch ? 0
                                : value    ? after
                                           : lifted->target});
    state_go(state, !is_branch ? value : value ? lifted->target : after);
}

static bool is_at_failure(const struct path_follower *follower, const struct state *state)
{
    if (follower->failure.is_wild)
        return state->code && state->code->lifted->address == follower->failure.pc;
    return running_thread(state)->pc == follower->failure.pc ||
           (state->is_lenient && state->steps == follower->length);
}

static void step(struct path_follower *follower, struct state *state)
{
    uint64_t address;
    follower->before_step = follower->at;
    state_step(state);
    follower->tries = 0;
    enum lead lead = state->stop ? LEAD_ASTRAY : follower->follow(follower, state, &address);
    if (lead == LEAD_KNOWN)
        state_go(state, address);
    else if (lead == LEAD_ASTRAY || state->steps > 2 * follower->length)
        state->stop = state->stop ?: STOP_CONFLICT;
    else if (state->choice.term && !(follower->failure.is_wild && is_at_failure(follower, state)))
        guess(follower, state);
}

/* Until the state stops, the failure is reached or the budget is spent. */
static void walk(struct path_follower *follower, struct state **state)
{
    struct reasoner *reasoner = &(*state)->world->reasoner;
    reasoner->budget.total = follower->length;
    while (!(*state)->stop) {
        if (follower->approach(follower, *state) && is_at_failure(follower, *state) &&
            finish(follower, state))
            return;
        struct state *now = *state;
        if (!now->stop)
            step(follower, now);
        reasoner->budget.done = now->steps;
        if (reasoner->terms.failed)
            reasoner->budget.spent = "the memory ran out";
        if (now->steps % CHECK_PERIOD == 0 || now->stop || reasoner->budget.spent) {
            if (follower->watch)
                follower->watch(follower->watch_context, now);
            if (!budget_check(&reasoner->budget))
                return;
        }
        /* A wrong choice is cheaper to undo the sooner it shows. */
        if (now->steps % SETTLING_PERIOD == 0 && !follower->guide.only_walks && follower->other_ways.count &&
            !now->spares_solver && !now->stop &&
            !(now->spares_solver = constraints_settle(&now->constraints) == UNDECIDED))
            state_settle(now);
    }
}

/* Slots of other tables are not to blame for a conflict just after a look into one. */
static size_t ways_to_keep_for_table(const struct path_follower *follower, const struct state *state)
{
    const struct other_way *ways = follower->other_ways.items;
    size_t count = state->steps - follower->table_step < LOOKUP_STEPS ? follower->other_ways.count : 0;
    while (count && ways[count - 1].table && ways[count - 1].table != follower->table)
        count--;
    return count && ways[count - 1].table ? count : follower->other_ways.count;
}

/* If the solver has named the constraints at fault, the latest choice among them is the one to change. */
static size_t ways_to_keep(const struct path_follower *follower, struct state *state)
{
    struct reasoner *reasoner = &state->world->reasoner;
    struct terms *terms = &reasoner->terms;
    if (!state->blames_trouble)
        return ways_to_keep_for_table(follower, state);
    cone_begin(terms, &reasoner->cone);
    array_for_each (constraint, &reasoner->trouble)
        cone_add(terms, &reasoner->cone, constraint->term, NULL, NULL);
    for (size_t count = follower->other_ways.count; count; count--) {
        const struct other_way *way = &follower->other_ways.items[count - 1];
        const struct term *term = term_at(terms, way->truth.term);
        while (term->mark != terms->mark && term->operands[0] && !term->operands[1])
            term = term_at(terms, term->operands[0]);
        if (way->is_branch || term->mark == terms->mark)
            return count;
    }
    return follower->other_ways.count;
}

static void drop_ways(struct path_follower *follower, size_t kept)
{
    while (follower->other_ways.count > kept)
        state_free(follower->other_ways.items[--follower->other_ways.count].state);
}

static struct state *retreat(struct path_follower *follower, struct state *state)
{
    drop_ways(follower, ways_to_keep(follower, state));
    state_free(state);
    struct other_way way = follower->other_ways.items[--follower->other_ways.count];
    follower->retreats++;
    follower->at = way.at;
    follower->tries = way.tries;
    state = way.state;
    state_assume(state, way.truth, 1);
    if (!state->stop && !state->spares_solver)
        state_settle(state);
    state->blames_trouble = false;
    if (way.pc)
        running_thread(state)->pc = way.pc;
    else if (way.is_branch && !state->stop)
        guess(follower, state);
    return state;
}

struct state *follower_lead(struct path_follower *follower, struct state *state)
{
    struct budget *budget = &state->world->reasoner.budget;
    follower->guide.fork = keep_other_value;
    follower->guide.context = follower;
    for (uint64_t retreats = 0;; retreats++) {
        walk(follower, &state);
        if ((state->stop || budget->spent) && state->steps >= follower->farthest) {
            follower->farthest = state->steps;
            follower->farthest_pc = state->code ? state->code->lifted->address : 0;
        }
        if (!state->stop || state->stop == STOP_STALL || !follower->other_ways.count ||
            retreats >= follower->most_retreats || !budget_check(budget))
            break;
        state = retreat(follower, state);
    }
    drop_ways(follower, 0);
    array_free(&follower->other_ways);
    return state;
}

bool has_reached_failure(const struct state *state, const struct path_follower *follower, struct error *error)
{
    const struct budget *budget = &state->world->reasoner.budget;
    if (budget->spent || state->world->reasoner.terms.failed)
        return FAIL(error, "after %lu of %lu instructions, %s", MAX(state->steps, follower->farthest),
                    follower->length, budget->spent ?: "the memory ran out");
    if (state->stop == STOP_STALL)
        return FAIL(error, "the solver stalled after %lu of %lu instructions", state->steps,
                    follower->length);
    return !state->stop ||
           FAIL(error,
                "no input follows the path beyond %s, %lu of its %lu instructions in; the program may depend "
                "on a "
                "system file that differs here, or on a race that the recorded order does not settle",
                launch_name_place(state->world->launch, follower->farthest_pc).text, follower->farthest,
                follower->length);
}
