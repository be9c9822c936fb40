#include "solver/reproduce/scrub.h"

#include "base/clock.h"
#include "history/replayed/replayed.h"

enum {
    /* The walk's CPU time. A short run gets enough to be walked whole, as a rule. Any other gets a second,
     * and one more for each so many instructions, up to as much. */
    SHORT_RUN = 1 << 26,
    SHORT_RUN_WITH_ALL_SLOTS = 1 << 24, /* such a report loses less where the walk ends */
    SHORT_RUN_SECONDS = 10,
    WALKED_A_SECOND = 1000 * 1000 * 1000,
    /* After a walk that was cut short, a longer run leaves out the sites that the walk saw no need for. */
    LONG_RUN = 1 << 28,
    /* The replayer gives registers a window at a time. After the walk, it is asked for so many. */
    LEAST_WINDOWS = 500,
    STEPS_FOR_A_WINDOW = 1 << 22,
};

enum role {
    HAS_ROLE = 1,
    TELLS_OUTCOME = 2,
    TELLS_VALUE = 4,
    CALLS_SYSTEM = 8,
    FINDS_POSITION = 16,
};

struct transcript {
    struct report *report;
    struct recording *recording;
    struct world *world;
    unsigned percent;
    bool tells_all_slots;
    byte_array roles; /* by the number of a site */
    uint64_t steps;   /* instructions so far */
    size_t next_value;
    ARRAY(struct replayed_call) calls;
    uint64_t last_window, window_count;
};

static bool is_cut_short(const struct report *report)
{
    return report->walked < report->length;
}

/* Any branch that the walk did not see depend on input may pass over a hash table, and so give its slots
 * away. */
static bool tells_unchecked(const struct transcript *to)
{
    return is_cut_short(to->report) && to->tells_all_slots;
}

static bool may_depend_on_input(const struct transcript *to, const struct lifted *lifted)
{
    uint32_t number = map_get(&to->world->code_by_address, lifted->address);
    const struct lifted_code *code = number ? to->world->code.items[number - 1] : NULL;
    bool hides_slots = to->report->decoy_count || (is_cut_short(to->report) && !to->tells_all_slots);
    if (hides_slots && censor_passes_over_table(&to->recording->censor, number))
        return false;
    if (code && code->note == SITE_IS_OPEN)
        return true;
    if (!tells_unchecked(to) || lifted->flow == CONTROL_RETURN)
        return false;
    if (to->report->length > LONG_RUN)
        return lifted->flow == CONTROL_BRANCH && !(code && code->runs);
    return lifted->flow == CONTROL_BRANCH || lifted->meaning.destination != NO_SLOT;
}

/* The same sites in every run, wherever their modules are loaded. */
static bool is_dropped(const struct transcript *to, const struct lifted *lifted)
{
    const struct launch_module *module = launch_module_at(to->world->launch, lifted->address);
    uint64_t rank = (mix_hash(1, lifted->address - (module ? module->start : 0)) >> 32) % 100;
    return lifted->flow == CONTROL_BRANCH && rank >= to->percent && !to->report->is_lenient;
}

static unsigned position_of(struct transcript *to, const struct site *site)
{
    const struct lifted_code *code = world_lift(to->world, site->address, site->code, site->lifted->length);
    return code ? position_register(code) : NO_REGISTER;
}

/* 0 if memory ran out. */
static unsigned find_role(struct transcript *to, const struct site *site)
{
    struct report *report = to->report;
    const struct lifted *lifted = site->lifted;
    unsigned role = HAS_ROLE | (lifted->flow == CONTROL_SYSTEM_CALL ? CALLS_SYSTEM : 0);
    if (tells_unchecked(to) && position_of(to, site) != NO_REGISTER)
        role |= FINDS_POSITION;
    array_for_each (chosen, &report->chosen)
        role |= chosen->address == lifted->address ? TELLS_VALUE : 0;
    if (lifted->flow != CONTROL_NEXT && may_depend_on_input(to, lifted)) {
        report->is_partial |= is_dropped(to, lifted);
        role |= is_dropped(to, lifted) ? 0 : TELLS_OUTCOME;
    }
    bool fits = array_extend_to(&to->roles, site->number + 1) &&
                (!(role & TELLS_OUTCOME) || array_push(&report->sites, lifted->address));
    return fits ? to->roles.items[site->number] = role : 0;
}

static bool add_outcome(struct report *report, const struct lifted *lifted, uint64_t next, bool is_late)
{
    if (report->decoy_count && !is_late && !array_push(&report->marks, mark_of_site(lifted->address)))
        return false;
    if (lifted->flow != CONTROL_BRANCH)
        return array_push(&report->targets, next);
    if (report->outcome_count % 8 == 0 && !array_push(&report->outcomes, 0))
        return false;
    array_last(&report->outcomes) |= (next == lifted->target) << report->outcome_count++ % 8;
    return true;
}

static bool add_values(struct transcript *to, uint64_t address, step_id step)
{
    const struct seen_value *seen = to->recording->values.items;
    size_t first = to->next_value;
    while (to->next_value < to->recording->follower.at.words[AT_VALUE] && seen[to->next_value].step == step)
        to->next_value++;
    struct report *report = to->report;
    array_for_each (chosen, &report->chosen) {
        if (chosen->address != address)
            continue;
        uint64_t value = 0;
        for (size_t i = first; i < to->next_value; i++)
            value = seen[i].reg == chosen->reg ? seen[i].value + 1 : value;
        if (!array_push(&report->values, value) ||
            (report->decoy_count &&
             !(array_push(&report->value_places, report->outcome_count + report->targets.count) &&
               array_push(&report->value_marks, mark_of_site(address)))))
            return false;
    }
    return true;
}

/* It has no step, since that of a call for each entry of a table would tell the entry's slot. */
static bool add_late_result(struct transcript *to, step_id step)
{
    const struct replayed_call *call = to->calls.count ? bsearch(&step, to->calls.items, to->calls.count,
                                                                 sizeof *call, compare_leading_numbers)
                                                       : NULL;
    to->report->call_count += !!call;
    return !call || (array_push(&to->report->answers, answer_tag(ASK_RESULT, call->made.number) | 1) &&
                     array_push(&to->report->answers, call->made.result));
}

static bool add_late_position(struct transcript *to, uint32_t thread, step_id step, const struct site *site)
{
    to->window_count += step / WINDOW_STEPS != to->last_window;
    to->last_window = step / WINDOW_STEPS;
    if (to->window_count > LEAST_WINDOWS + to->report->length / STEPS_FOR_A_WINDOW)
        return true;
    struct partial_value found =
        history_register(to->recording->history, thread, position_of(to, site), step + 1);
    return found.value > LARGEST_POSITION || found.exact != UINT64_MAX ||
           array_push(&to->report->results, (struct told_number){to->steps, found.value});
}

static bool add_late_turn(struct transcript *to, struct turn turn)
{
    turn.step = to->steps;
    return !is_cut_short(to->report) || turn.step < to->report->walked ||
           array_push(&to->report->turns, turn);
}

static bool add_instruction(struct transcript *to, const struct stretch *stretch, uint64_t offset,
                            const struct site *site, unsigned role)
{
    const struct lifted *lifted = site->lifted;
    const struct timeline *timeline = &to->recording->history->timeline;
    const struct thread *thread = &timeline->threads.items[stretch->thread];
    step_index next = stretch->first_index + offset + 1;
    bool is_late = to->steps >= to->report->walked;
    /* Where a wild jump went is likely to be input. */
    bool is_wild = to->report->failure.is_wild && !stretch->thread && next == thread->step_count;
    return (!(role & TELLS_VALUE) || is_late ||
            add_values(to, lifted->address, stretch->first_step + offset)) &&
           (!(role & CALLS_SYSTEM) || !is_late || add_late_result(to, stretch->first_step + offset)) &&
           (!(role & FINDS_POSITION) || !is_late ||
            add_late_position(to, stretch->thread, stretch->first_step + offset, site)) &&
           (!(role & TELLS_OUTCOME) ||
            add_outcome(to->report, lifted, is_wild ? 0 : thread_address_at(timeline, thread, next),
                        is_late));
}

/* How many of the `most` steps from `index` on have nothing to tell, as most have not. */
static uint64_t count_silent(const struct transcript *to, const struct page *page, step_index index,
                             uint64_t most)
{
    if (!page || index - page->first >= page->count)
        return 0;
    const uint32_t *first = page->sites + (index - page->first), *next = first,
                   *end = first + MIN(most, page->first + page->count - index);
    while (next < end && *next < to->roles.count && to->roles.items[*next] == HAS_ROLE)
        next++;
    return next - first;
}

static bool add_stretch(struct transcript *to, const struct stretch *stretch)
{
    const struct timeline *timeline = &to->recording->history->timeline;
    const struct thread *thread = &timeline->threads.items[stretch->thread];
    bool fits = (stretch > to->recording->schedule.items && stretch[-1].thread == stretch->thread) ||
                add_late_turn(to, (struct turn){.kind = TURN_SWITCH, thread->core->tid});
    for (uint64_t offset = 0; fits && offset < stretch->count; offset++) {
        const struct site *site = thread_site(timeline, thread, stretch->first_index + offset);
        if (!site->lifted) {
            fits = add_late_turn(to, (struct turn){.kind = TURN_SIGNAL, site->value, site->address});
            continue;
        }
        unsigned role =
            (site->number < to->roles.count ? to->roles.items[site->number] : 0) ?: find_role(to, site);
        fits = role == HAS_ROLE || (role && add_instruction(to, stretch, offset, site, role));
        uint64_t silent = timeline->store->latest_thread != thread
                              ? 0
                              : count_silent(to, timeline->store->latest, stretch->first_index + offset + 1,
                                             stretch->count - offset - 1);
        to->steps += 1 + silent;
        offset += silent;
    }
    bool exits = thread->core->exited && stretch->first_index + stretch->count == thread->step_count;
    return fits && (!exits || add_late_turn(to, (struct turn){.kind = TURN_EXIT}));
}

static bool list_calls(struct transcript *to)
{
    struct history *history = to->recording->history;
    const struct replayed_call *listed;
    size_t count;
    for (uint64_t step = to->report->walked;
         step < history->timeline.step_count &&
         ASK_REPLAYER(history, replay_system_calls, &step, &listed, &count);)
        if (!array_append(&to->calls, listed, count))
            return false;
    return true;
}

/* What the walk was told, as far as it came. */
static bool add_walk(struct report *report, const struct recording *recording, const struct world *world)
{
    const uint64_t *at = recording->follower.at.words;
    bool fits = true;
    array_for_each (code, &world->code)
        if ((*code)->note == SITE_IS_OPEN && (*code)->lifted->flow == CONTROL_NEXT)
            fits &= array_push(&report->chosen,
                               (struct chosen){(*code)->lifted->address, (*code)->specialty == MOVES_IF
                                                                             ? moved_register(*code)
                                                                             : position_register(*code)});
    for (size_t i = 0; i < at[AT_TURN]; i++)
        if (!is_cut_short(report) || recording->turns.items[i].step < report->walked)
            fits &= array_push(&report->turns, recording->turns.items[i]);
    for (size_t i = 0; i < at[AT_ANSWER]; i++) {
        const struct answer *answer = &recording->answers.items[i];
        fits &= array_push(&report->answers, answer_tag(answer->kind, answer->subject) | answer->is_known) &&
                (!answer->is_known || array_push(&report->answers, answer->value));
        report->call_count += answer->kind == ASK_RESULT;
    }
    for (size_t i = 0; i < at[AT_KEY]; i++) {
        struct key key = recording->keys.items[i].key;
        if (recording->keys.items[i].is_refused ||
            !censor_keeps(&recording->censor, recording->keys.items[i].code_number))
            continue;
        fits &= array_push(&report->keys, key);
        report->decoy_count = MAX(report->decoy_count, key.is_withheld ? key.number : 0);
    }
    return fits;
}

static bool transcribe(struct transcript *to)
{
    struct report *report = to->report;
    struct budget *budget = &to->world->reasoner.budget;
    bool fits = add_walk(report, to->recording, to->world) && (!is_cut_short(report) || list_calls(to));
    array_for_each (stretch, &to->recording->schedule) {
        budget->done = to->steps;
        if (!fits || !budget_check(budget))
            return false;
        fits = add_stretch(to, stretch);
    }
    array_sort(&report->sites, compare_leading_numbers);
    int tid = to->recording->history->timeline.threads.items->core->tid;
    return fits && add_late_turn(to, (struct turn){.kind = TURN_SWITCH, tid});
}

static bool walk(struct report *report, struct recording *recording, struct world *world,
                 const struct solver_options *options, struct error *error)
{
    struct budget *budget = &world->reasoner.budget;
    struct path_follower *follower = &recording->follower;
    bool is_replayed = history_is_replayed(recording->history);
    recording->wanted = &report->chosen;
    if (is_replayed)
        budget->cpu_deadline =
            read_process_seconds(0) +
            (follower->length < (options->tells_all_slots ? SHORT_RUN_WITH_ALL_SLOTS : SHORT_RUN)
                 ? SHORT_RUN_SECONDS
                 : MIN(1 + (double)follower->length / WALKED_A_SECOND, SHORT_RUN_SECONDS));
    CLEANUP(free_state) struct state *state = recording_lead(recording, world, false, error);
    if (!state)
        return false;
    bool is_whole = has_reached_failure(state, follower, error);
    if (!is_whole && (!is_replayed || budget->is_interrupted))
        return false;
    budget->cpu_deadline = 0;
    budget->spent = NULL;
    budget->memory += budget->memory * !is_whole;
    report->failure = follower->failure;
    report->length = follower->length;
    report->walked = is_whole ? follower->length : state->steps;
    report->is_lenient = recording->reliance.is_lenient;
    return options->tells_all_slots ||
           censor_withhold(&recording->censor, &state->constraints, recording->keys.items,
                           follower->at.words[AT_KEY]) ||
           FAIL_NO_MEMORY(error);
}

/* A stack that was overwritten may hold input in place of an address. */
static bool add_callers(struct report *report, struct history *history)
{
    struct stack_frame frames[MOST_PLACES];
    size_t count = report->failure.signal == SIGABRT
                       ? history_stack(history, 0, history->timeline.step_count, frames, MOST_PLACES)
                       : 0;
    for (size_t i = 1; i < count && launch_module_at(&report->launch, frames[i].pc); i++)
        if (!array_push(&report->callers, frames[i].pc))
            return false;
    return true;
}

bool report_from_history(struct report *report, struct history *history, struct world *world,
                         const struct solver_options *options, struct error *error)
{
    CLEANUP(recording_close) struct recording recording = {0};
    struct transcript transcript = {report, &recording, world, options->branch_percent,
                                    options->tells_all_slots};
    report->logged_count = report->chosen.count;
    if (!recording_open(&recording, history, 0, error) || !walk(report, &recording, world, options, error))
        return false;
    bool is_done = transcribe(&transcript) && add_callers(report, history);
    array_free(&transcript.roles);
    array_free(&transcript.calls);
    return work_succeeded(&history->work, error) &&
           (is_done || FAIL(error, "%s", world->reasoner.budget.spent ?: "out of memory"));
}
