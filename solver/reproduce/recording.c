#include "solver/reproduce/recording.h"

#include <signal.h>
#include <sys/mman.h>

enum {
    MOST_RETREATS = 1000,
};

bool recording_is_whole(const struct history *history)
{
    bool has_start = false;
    array_for_each (thread, &history->timeline.threads) {
        has_start |= thread->path.from_process_start;
        if (!thread->path.from_thread_start && !thread->path.from_process_start)
            return false;
    }
    return has_start && !history->timeline.gaps.count && !history->timeline.first_step &&
           !dump_summary(history->dump)->unlisted_threads_until;
}

struct failure failure_of_dump(struct dump *dump)
{
    size_t count;
    const struct dump_summary *summary = dump_summary(dump);
    const struct dump_thread *threads = dump_threads(dump, &count);
    struct failure failure = {summary->signal, count ? threads->registers[R_RIP] : 0,
                              summary->reason == DUMP_EXIT, summary->exit_status};
    const struct dump_region *region = dump_region_at(dump, failure.pc);
    failure.is_wild = failure.signal == SIGSEGV && (!region || !(region->flags & REGION_EXECUTE));
    return failure;
}

struct failure failure_of_history(struct history *history)
{
    const struct thread *first = history->timeline.threads.items;
    struct failure failure = failure_of_dump(history->dump);
    if (history->timeline.threads.count && first->step_count)
        failure.pc = failure.is_wild ? thread_address_at(&history->timeline, first, first->step_count - 1)
                                     : first->path.next_address ?: failure.pc;
    return failure;
}

/* The schedule */

struct scheduler {
    struct recording *recording;
    size_t unborn;    /* threads */
    step_index *done; /* for each thread, how many of its steps are scheduled */
    struct map
        births; /* for the address after a system call, 1 more than how many threads may yet start there */
};

static bool schedule_until(struct scheduler *scheduler, uint32_t number, step_index end)
{
    const struct timeline *timeline = &scheduler->recording->history->timeline;
    const struct thread *thread = &timeline->threads.items[number];
    step_index first = scheduler->done[number];
    for (step_index index = first; scheduler->unborn && index < end; index++) {
        const struct lifted *lifted = thread_site(timeline, thread, index)->lifted;
        uint64_t after = lifted && lifted->flow == CONTROL_SYSTEM_CALL ? lifted->address + lifted->length : 0;
        if (after && !map_put(&scheduler->births, after, (map_get(&scheduler->births, after) ?: 1) + 1))
            return false;
    }
    scheduler->done[number] = MAX(first, end);
    return first >= end || array_push(&scheduler->recording->schedule,
                                      (struct stretch){number, first, end - first,
                                                       timeline_step_of(timeline, thread, first)});
}

/* Runs are in the order in which they ended, so a thread's first may come before the call that made it. */
static bool schedule_birth(struct scheduler *scheduler, const struct run *first_run)
{
    const struct timeline *timeline = &scheduler->recording->history->timeline;
    uint64_t start = thread_address_at(timeline, &timeline->threads.items[first_run->piece.thread], 0);
    for (const struct run *run = first_run;
         run <= &array_last(&timeline->runs) && map_get(&scheduler->births, start) < 2; run++) {
        uint32_t number = run->piece.thread;
        step_index end = run->first_index + run->count;
        for (step_index index = scheduler->done[number]; index && index < end; index++) {
            const struct lifted *lifted =
                thread_site(timeline, &timeline->threads.items[number], index)->lifted;
            if (!lifted || lifted->address + lifted->length != start)
                continue;
            array_for_each (own, &timeline->threads.items[number].runs)
                if (!schedule_until(scheduler, number,
                                    MIN(index + 1, timeline->runs.items[*own].first_index +
                                                       timeline->runs.items[*own].count)))
                    return false;
            break;
        }
    }
    scheduler->unborn -= !!scheduler->unborn;
    return map_put(&scheduler->births, start, MAX(map_get(&scheduler->births, start), 2) - 1);
}

static bool build_schedule(struct recording *recording)
{
    const struct timeline *timeline = &recording->history->timeline;
    AUTO_FREE step_index *done = calloc(timeline->threads.count + 1, sizeof *done);
    struct scheduler scheduler = {recording, .done = done};
    bool fits = done;
    array_for_each (thread, &timeline->threads)
        scheduler.unborn += thread->path.from_thread_start && !thread->path.from_process_start;
    for (size_t i = 0; fits && i < timeline->threads.count; i++)
        done[i] = timeline_index_at(timeline, &timeline->threads.items[i], recording->first_step);
    for (const struct run *run = timeline->runs.items;
         fits && run < timeline->runs.items + timeline->runs.count; run++) {
        const struct path *path = &timeline->threads.items[run->piece.thread].path;
        if (!done[run->piece.thread] && path->from_thread_start && !path->from_process_start)
            fits = schedule_birth(&scheduler, run);
        fits = fits && schedule_until(&scheduler, run->piece.thread, run->first_index + run->count);
    }
    map_free(&scheduler.births);
    array_for_each (stretch, &recording->schedule) {
        const struct thread *thread = &timeline->threads.items[stretch->thread];
        recording->follower.length += thread_instructions_from(thread, stretch->first_index) -
                                      thread_instructions_from(thread, stretch->first_index + stretch->count);
    }
    return fits;
}

/* The guide */

struct bits recording_trusted(const struct recording *recording, struct partial_value partial)
{
    uint64_t known = recording->reliance.on_inferred ? partial.known : partial.exact;
    return (struct bits){partial.value & known, known};
}

static const struct fact *find_fact(const struct recording *recording, enum fact_kind kind, unsigned place)
{
    array_for_each (fact, &recording->facts)
        if (fact->kind == kind && fact->slot == place)
            return fact;
    return NULL;
}

static uint32_t thread_number(const struct recording *recording)
{
    return recording->thread - recording->history->timeline.threads.items;
}

static struct partial_value ask_history(struct recording *recording, struct question question)
{
    bool is_result = question.kind == ASK_RESULT;
    /* It never changes, and questions about one step are the quickest. */
    if (question.kind == ASK_CACHE)
        return history_memory(recording->history,
                              recording->cache_step = recording->cache_step ?: recording->step,
                              question.subject, question.size);
    if (question.kind == ASK_MEMORY)
        return history_memory(recording->history, recording->step + 1, question.subject, question.size);
    const struct fact *fact =
        find_fact(recording, is_result ? FACT_LOADED : FACT_REGISTER_AFTER, is_result ? 0 : question.subject);
    if (fact)
        return (struct partial_value){fact->value, UINT64_MAX, UINT64_MAX};
    struct partial_value partial =
        history_register(recording->history, thread_number(recording), is_result ? R_RAX : question.subject,
                         recording->step + 1);
    /* Programs look only at the low half of most results, which fit in an int. */
    if (is_result && partial.known != UINT64_MAX && (uint32_t)partial.known == UINT32_MAX &&
        (int16_t)partial.value == (int32_t)partial.value &&
        !((partial.value ^ (int32_t)partial.value) & partial.known))
        partial = (struct partial_value){(int32_t)partial.value, UINT64_MAX};
    return partial;
}

static bool answer(void *context, struct question question, uint64_t *value)
{
    struct recording *recording = context;
    struct partial_value partial = ask_history(recording, question);
    uint64_t wanted = low_bits(8 * question.size);
    bool is_known = (partial.known & wanted) == wanted;
    if (is_known || question.kind == ASK_PROCESSOR)
        *value = ((*value & ~partial.known) | partial.value) & wanted;
    is_known |= question.kind == ASK_PROCESSOR && recording->reliance.on_processor;
    recording->answers.count = recording->follower.at.words[AT_ANSWER];
    recording->follower.at.words[AT_ANSWER] +=
        array_push(&recording->answers, (struct answer){question.kind, is_known, question.subject, *value});
    return is_known;
}

static bool recall(void *context, unsigned reg, uint64_t *value)
{
    const struct recording *recording = context;
    struct partial_value partial =
        history_register(recording->history, thread_number(recording), reg, recording->step);
    *value = partial.value;
    return (recording->follower.guide.prefers_recall ? recording_trusted(recording, partial).known
                                                     : partial.known) == UINT64_MAX;
}

/* Asking the replayer takes far longer. */
static bool is_read_only(struct state *state, struct value address)
{
    uint64_t low, high;
    constraints_range(&state->constraints, address, &low, &high);
    const struct area *area = space_area(&state->space, low);
    return area && high < area->end && !(area->protection & PROT_WRITE);
}

/* A table that cannot change is the solver's to read. */
static bool tell_key(void *context, struct state *state, struct value address, slot source, uint64_t *value)
{
    struct recording *recording = context;
    uint64_t *count = &recording->follower.at.words[AT_KEY];
    struct seen_key seen;
    if (is_read_only(state, address) || !state_recall(state, source, value) ||
        !space_allows(&state->space, *value, 1, PROT_WRITE) ||
        (*count && recording->keys.items[*count - 1].key.step == state->steps) ||
        !censor_allows(&recording->censor, state, address, *value, &seen))
        return false;
    recording->keys.count = *count;
    *count += array_push(&recording->keys, seen);
    if (recording->censor.has_misjudged)
        state->stop = STOP_STALL;
    return true;
}

static struct bits check_load(void *context, const struct uop *uop, struct value address, struct value value)
{
    const struct recording *recording = context;
    const struct fact *fact =
        uop->kind == UOP_LOAD ? find_fact(recording, FACT_LOADED, uop->operation) : NULL;
    if (fact && fact->size >= uop->size)
        return bits_constant(fact->value);
    if (!value.term || address.term)
        return (struct bits){0};
    struct partial_value partial = history_memory(recording->history, recording->step, address.number,
                                                  uop->kind == UOP_LOAD ? uop->size : 1);
    /* A run from the start needs no guesses, and a window has little else. */
    return recording->note_step ? recording_trusted(recording, partial)
                                : (struct bits){partial.value & partial.exact, partial.exact};
}

/* The route */

static void take_turn(struct recording *recording, struct state *state, struct turn turn)
{
    turn.step = state->steps;
    recording->turns.count = recording->follower.at.words[AT_TURN];
    recording->follower.at.words[AT_TURN] += array_push(&recording->turns, turn);
    follower_play(state, turn);
}

static void enter_thread(struct recording *recording, struct state *state, const struct thread *thread)
{
    if (running_thread(state)->tid != thread->core->tid)
        take_turn(recording, state, (struct turn){.kind = TURN_SWITCH, thread->core->tid});
}

static void find_facts(struct recording *recording, const struct thread *thread, step_index index)
{
    size_t count = 0;
    const struct fact *facts = history_is_replayed(recording->history)
                                   ? NULL
                                   : thread_facts(&recording->history->timeline, thread, index, &count);
    recording->facts.count = 0;
    if (!array_append(&recording->facts, facts, count))
        work_lacks_memory(&recording->history->work);
    recording->thread = thread;
    recording->index = index;
}

static void advance(struct recording *recording)
{
    uint64_t *at = recording->follower.at.words;
    if (++at[AT_OFFSET] == recording->schedule.items[at[AT_STRETCH]].count) {
        at[AT_STRETCH]++;
        at[AT_OFFSET] = 0;
    }
}

static void adopt(struct recording *recording, struct state *state, enum fact_kind kind)
{
    if (!recording->reliance.on_values && (recording->wanted || kind != FACT_REGISTER_AFTER ||
                                           dump_summary(recording->history->dump)->policy != LOG_CHOSEN))
        return;
    array_for_each (fact, &recording->facts) {
        if (fact->kind != kind || fact->slot == R_RIP || fact->slot == R_RFLAGS || fact->slot >= R_COUNT)
            continue;
        struct value *reg = &registers_of(state)[fact->slot];
        if (reg->term)
            state_assume(state, *reg, fact->value);
        *reg = number_value(fact->value);
    }
}

static void note_seen(struct recording *recording, unsigned reg, uint64_t number)
{
    recording->values.count = recording->follower.at.words[AT_VALUE];
    recording->follower.at.words[AT_VALUE] +=
        array_push(&recording->values, (struct seen_value){recording->step, number, reg});
}

static void adopt_seen(struct recording *recording, struct state *state, unsigned reg, uint64_t number)
{
    struct value *value = &registers_of(state)[reg];
    if (value->term)
        state_assume(state, *value, number);
    *value = number_value(number);
    note_seen(recording, reg, number);
}

static void adopt_wanted(struct recording *recording, struct state *state)
{
    array_for_each (chosen, recording->wanted) {
        if (chosen->address != state->code->lifted->address || !registers_of(state)[chosen->reg].term)
            continue;
        struct partial_value partial = ask_history(recording, (struct question){ASK_PROCESSOR, chosen->reg});
        if (partial.exact == UINT64_MAX)
            adopt_seen(recording, state, chosen->reg, partial.value);
    }
}

static void adopt_position(struct recording *recording, struct state *state, unsigned reg)
{
    struct value *value = &registers_of(state)[reg];
    struct partial_value partial =
        history_register(recording->history, thread_number(recording), reg, recording->step + 1);
    if ((recording_trusted(recording, partial).known & possible_bits(terms_of(state), *value)) !=
            possible_bits(terms_of(state), *value) ||
        partial.value > LARGEST_POSITION)
        return;
    state->code->note = SITE_IS_OPEN;
    adopt_seen(recording, state, reg, partial.value);
}

/* Only the condition is told, since the pointer may be to a slot that is withheld. */
static void adopt_move(struct recording *recording, struct state *state)
{
    unsigned reg = moved_register(state->code);
    struct partial_value partial =
        history_register(recording->history, thread_number(recording), reg, recording->step + 1);
    if (partial.exact != UINT64_MAX)
        return;
    state_assume(state, registers_of(state)[reg], partial.value);
    registers_of(state)[reg] = number_value(partial.value);
    struct value held = state_condition(state, state->code->detail);
    state->code->note = SITE_IS_OPEN;
    if (!held.term)
        note_seen(recording, reg, held.number);
}

/* Without the number of a signal, the handler's address tells which it was. */
static int signal_for(const struct state *state, const struct site *site, uint64_t handler)
{
    array_for_each (known, &state->kernel.handlers)
        if (!site->value && known->words[0] == handler)
            return known - state->kernel.handlers.items;
    return site->value;
}

static bool approach(struct path_follower *follower, struct state *state)
{
    struct recording *recording = (struct recording *)follower;
    const struct timeline *timeline = &recording->history->timeline;
    for (uint64_t *at = follower->at.words; at[AT_STRETCH] < recording->schedule.count && !state->stop;
         advance(recording)) {
        const struct stretch *stretch = &recording->schedule.items[at[AT_STRETCH]];
        const struct thread *thread = &timeline->threads.items[stretch->thread];
        enter_thread(recording, state, thread);
        find_facts(recording, thread, stretch->first_index + at[AT_OFFSET]);
        recording->step = stretch->first_step + at[AT_OFFSET];
        const struct site *site = thread_site(timeline, thread, recording->index);
        if (site->lifted) {
            running_thread(state)->pc = site->address;
            adopt(recording, state, FACT_REGISTER_BEFORE);
            return false;
        }
        int signal = signal_for(state, site, thread_address_at(timeline, thread, recording->index + 1));
        if (site->event == PATH_SIGNAL || (site->event == PATH_DIVERSION && signal))
            take_turn(recording, state, (struct turn){.kind = TURN_SIGNAL, signal, site->address});
    }
    enter_thread(recording, state, timeline->threads.items);
    recording->thread = timeline->threads.items;
    recording->step = timeline->step_count;
    recording->facts.count = 0;
    if (follower->failure.is_wild)
        state->code = state_code_at(state, follower->failure.pc);
    else
        running_thread(state)->pc = follower->failure.pc;
    return true;
}

static enum lead follow(struct path_follower *follower, struct state *state, uint64_t *address)
{
    struct recording *recording = (struct recording *)follower;
    const struct timeline *timeline = &recording->history->timeline;
    if (follower->at.words[AT_STRETCH] == recording->schedule.count)
        return LEAD_ASTRAY;
    adopt(recording, state, FACT_REGISTER_AFTER);
    if (recording->wanted)
        adopt_wanted(recording, state);
    unsigned reg = position_register(state->code);
    if (reg != NO_REGISTER && registers_of(state)[reg].term)
        adopt_position(recording, state, reg);
    else if (recording->wanted && has_chosen_pointer(state))
        adopt_move(recording, state);
    if (recording->note_step)
        recording->note_step(recording, state);
    advance(recording);
    if (recording->thread->core->exited && recording->index + 1 == recording->thread->step_count)
        take_turn(recording, state, (struct turn){.kind = TURN_EXIT});
    const struct lifted *lifted = state->code->lifted;
    if (lifted->flow != CONTROL_BRANCH && lifted->meaning.destination == NO_SLOT)
        return LEAD_OPEN;
    *address = thread_address_at(timeline, recording->thread, recording->index + 1);
    bool is_wild = follower->failure.is_wild && recording->thread == timeline->threads.items &&
                   recording->index + 1 == recording->thread->step_count;
    if (!*address || is_wild)
        return LEAD_OPEN;
    if (recording->wanted && lifted->flow != CONTROL_RETURN)
        censor_see_branch(&recording->censor, state);
    if (state->choice.term || running_thread(state)->pc != *address)
        state->code->note = SITE_IS_OPEN;
    return LEAD_KNOWN;
}

bool recording_open(struct recording *recording, struct history *history, step_id first_step,
                    struct error *error)
{
    const struct timeline *timeline = &history->timeline;
    *recording = (struct recording){{.failure = failure_of_history(history),
                                     .approach = approach,
                                     .follow = follow,
                                     .most_retreats = MOST_RETREATS},
                                    history,
                                    .first_step = first_step};
    if (!timeline->threads.count || !timeline->threads.items->step_count)
        return FAIL(error, "the dump holds no path");
    return build_schedule(recording) || FAIL_NO_MEMORY(error);
}

void recording_close(struct recording *recording)
{
    array_free(&recording->schedule);
    array_free(&recording->facts);
    array_free(&recording->turns);
    array_free(&recording->answers);
    array_free(&recording->values);
    array_free(&recording->keys);
    censor_free(&recording->censor);
}

void recording_rewind(struct recording *recording, struct reliance reliance)
{
    bool is_replayed = history_is_replayed(recording->history);
    recording->reliance = reliance;
    recording->thread = NULL;
    recording->follower.at = (struct bookmark){0};
    recording->follower.guide = (struct guide){answer,
                                               NULL,
                                               recall,
                                               is_replayed && recording->wanted ? tell_key : NULL,
                                               reliance.on_values ? check_load : NULL,
                                               .prefers_recall = reliance.on_values,
                                               .recalls_exactly = is_replayed};
}

struct state *recording_lead(struct recording *recording, struct world *world, bool uses_values,
                             struct error *error)
{
    const struct reliance attempts[] = {
        {uses_values, true, true},
        {false, false, false},
        {uses_values, true, true, .is_lenient = true},
    };
    struct state *state = NULL;
    enum logging_policy policy = dump_summary(recording->history->dump)->policy;
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        /* Logged values are facts, so a conflict with them is the model's fault. */
        if (uses_values && !attempts[i].on_values && policy_logs_loads(policy))
            continue;
        state_free(state);
        recording_rewind(recording, attempts[i]);
        array_for_each (code, &world->code)
            (*code)->runs = (*code)->note = 0;
        if (!(state = state_launch(world, &recording->follower.guide, error)))
            return NULL;
        state->is_lenient = attempts[i].is_lenient;
        recording->follower.guide.only_walks = !uses_values;
        state->pins_pointers = uses_values && !i;
        state->maps_afar = i;
        state = follower_lead(&recording->follower, state);
        if (TAKE(recording->censor.has_misjudged))
            i--;
        else if (!state->stop || state->stop == STOP_STALL || world->reasoner.budget.spent)
            break;
    }
    return state;
}

bool list_logged_values(const struct history *history, chosen_list *chosen)
{
    const struct timeline *timeline = &history->timeline;
    CLEANUP(map_free) struct map seen = {0};
    if (dump_summary(history->dump)->policy != LOG_CHOSEN)
        return true;
    array_for_each (thread, &timeline->threads)
        for (step_index index = 0; index < thread->step_count; index++) {
            size_t count;
            for (const struct fact *fact = thread_facts(timeline, thread, index, &count); count--; fact++) {
                if (fact->kind != FACT_REGISTER_AFTER || fact->slot >= R_GENERAL_COUNT)
                    continue;
                struct chosen site = {thread_site(timeline, thread, index)->address, fact->slot};
                uint64_t key = site.address * R_GENERAL_COUNT + site.reg;
                if (!map_get(&seen, key) && (!map_put(&seen, key, 1) || !array_push(chosen, site)))
                    return false;
            }
        }
    return true;
}
