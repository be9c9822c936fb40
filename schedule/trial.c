#include "schedule/trial.h"

#include "base/util.h"

enum {
    MOST_PASSES = 5000, /* through one point, after which it is cleared */
    /* A thread that polls with a lock never blocks, so it gets only so many points in a turn. */
    FIRST_SHARE = 64,
    LARGEST_SHARE = 1024,
    /* Races are sought for so many steps after each point, until it has been passed often. */
    STEPS_AFTER_POINT = 5000,
    STEPPED_PASSES = 40,
    MOST_STEPS = 200000,
};

static struct trial *trial_of(struct scheduler *scheduler)
{
    return (struct trial *)scheduler;
}

/* Looking a function up is slow, so the first trial does it for all. */
static uint64_t address_of_point(struct scheduler *scheduler, struct point *point)
{
    const struct code_place *places = scheduler->names->places;
    if (!point->resolved && !point->is_absent) {
        point->resolved = place_of_address(scheduler, address_of_place(scheduler, &places[point->place]));
        point->is_absent = !point->resolved;
    }
    const struct code_place *place = &places[point->resolved];
    struct error error;
    return point->resolved && module_named(scheduler, place->name) &&
                   check_build(scheduler, place->name, &error)
               ? address_of_place(scheduler, place)
               : 0;
}

static void find_points(struct scheduler *scheduler)
{
    struct trial *trial = trial_of(scheduler);
    struct trial_result *result = &trial->runner->result;
    if (trial->plan->goal)
        result->has_goal_modules |= goal_check_modules(trial->plan->goal, scheduler, &result->module_problem);
    for (size_t i = 1; i <= trial->point_count; i++) {
        struct point *point = &trial->runner->points[i];
        if (trial->passes[i] < MOST_PASSES && (point->role != POINT_WATCH || trial->plan->finds_races))
            set_point(scheduler, address_of_point(scheduler, point), i);
    }
}

static void keep_stepping(struct trial *trial)
{
    if (trial->plan->finds_races && trial->steps < MOST_STEPS)
        trial->scheduler.steps_wanted = STEPS_AFTER_POINT;
}

/* A sleep orders nothing, so a sleeper is a rival too; but a wait is not made to time out. */
static uint64_t rivals_of(const struct scheduler *scheduler, const struct scheduled_thread *thread)
{
    uint64_t rivals = 0;
    for (size_t i = 0; i < MIN(scheduler->threads.count, 64); i++) {
        const struct scheduled_thread *other = scheduler->threads.items[i];
        bool is_willing = other->activity == ACTIVITY_READY || other->wait.is_relative;
        rivals |= (uint64_t)(other != thread && is_willing && !other->is_held && can_run(other)) << i;
    }
    return rivals;
}

static uint32_t random_thread(struct trial *trial, uint64_t threads)
{
    for (int skipped = rand_r(&trial->random) % __builtin_popcountll(threads); skipped; skipped--)
        threads &= threads - 1;
    return __builtin_ctzll(threads) + 1;
}

/* Returns the thread that the plan puts in place of the event's, or 0. */
static uint32_t decide(struct trial *trial, struct event event)
{
    const struct trial_plan *plan = trial->plan;
    struct trial_result *result = &trial->runner->result;
    result->is_partial |= result->event_count == MOST_EVENTS;
    if (!event.rivals || result->event_count == MOST_EVENTS)
        return 0;
    size_t index = result->event_count++;
    trial->runner->events[index] = event;
    const struct choice *next =
        result->choices_made < plan->choice_count ? &plan->choices[result->choices_made] : NULL;
    if (next && next->moment == moment_of(&event) && ++trial->rounds_of_choice == next->round) {
        trial->rounds_of_choice = 0;
        result->choices_made++;
        result->first_free_event = index + 1;
        return next->thread;
    }
    if (plan->seed && !event.point)
        return rand_r(&trial->random) % (__builtin_popcountll(event.rivals) + 1)
                   ? random_thread(trial, event.rivals)
                   : 0;
    return plan->seed && result->preemptions < plan->most_preemptions &&
                   rand_r(&trial->random) % plan->odds == 0
               ? random_thread(trial, event.rivals)
               : 0;
}

/* Threads that look alike stand for different ones of the goal's. */
static unsigned count_arrived(const struct trial *trial)
{
    uint32_t taken = 0;
    for (size_t i = 0; i < trial->likenesses.count; i++) {
        uint32_t vacant = trial->scheduler.threads.items[i]->tracee ? trial->likenesses.items[i] & ~taken : 0;
        taken |= vacant & -vacant;
    }
    return __builtin_popcount(taken);
}

static bool note_likeness(struct trial *trial, const struct scheduled_thread *thread, bool may_be_alike)
{
    const struct goal *goal = trial->plan->goal;
    while (trial->likenesses.count < thread->number)
        if (!array_push(&trial->likenesses, 0))
            return false;
    uint32_t likeness = goal && may_be_alike ? goal_likeness(goal, &trial->scheduler, thread) : 0;
    trial->likenesses.items[thread->number - 1] = likeness;
    return likeness;
}

/* False if a schedule could not name this moment. */
static bool count_pass(struct trial *trial, const struct scheduled_thread *thread, uint32_t number)
{
    struct scheduler *scheduler = &trial->scheduler;
    const struct point *point = &trial->runner->points[number];
    bool is_call = point->role < POINT_ACCESS;
    uint32_t caller =
        is_call ? place_of_address(scheduler, process_word(scheduler->process, thread->registers.rsp)) : 0;
    uint64_t key = (uint64_t)caller << 32 | number;
    trial->latest = (struct turn){thread->number, UNTIL_PLACE, point->place, caller,
                                  map_get(&trial->passes_in_turn, key) + 1};
    if (++trial->passes[number] <= STEPPED_PASSES)
        keep_stepping(trial);
    if (trial->passes[number] == MOST_PASSES) {
        set_point(scheduler, thread->registers.rip, 0);
        trial->runner->result.is_partial = true;
    }
    return map_put(&trial->passes_in_turn, key, trial->latest.times) && is_call == !!caller;
}

static bool has_had_its_share(struct trial *trial, const struct scheduled_thread *thread)
{
    if (++trial->points_in_turn < (thread->locks ? 2 : 1) * trial->share)
        return false;
    trial->share = MIN(2 * trial->share, LARGEST_SHARE);
    trial->scheduler.idleness += SPIN_IDLENESS;
    return true;
}

static bool stops_at(struct scheduler *scheduler, struct scheduled_thread *thread, uint32_t number)
{
    struct trial *trial = trial_of(scheduler);
    enum point_role role = trial->runner->points[number].role;
    bool stops = false;
    if (count_pass(trial, thread, number) && role != POINT_WATCH) {
        struct event event = {rivals_of(scheduler, thread), thread->number, number, trial->latest.caller,
                              .holds_lock = thread->locks};
        event.is_at_goal = note_likeness(trial, thread, role != POINT_UNLOCK);
        event.arrived = count_arrived(trial);
        stops = trial->plan->race && meeting_holds(trial, thread, number);
        trial->wanted = stops ? 0 : decide(trial, event);
        trial->runner->result.preemptions += stops || trial->wanted;
        stops = stops || trial->wanted || has_had_its_share(trial, thread);
    }
    uint64_t lock = UINT64_C(1) << (thread->registers.rdi * 0x9e3779b97f4a7c15 >> 58);
    thread->locks = role == POINT_LOCK     ? thread->locks | lock
                    : role == POINT_UNLOCK ? thread->locks & ~lock
                                           : thread->locks;
    return stops;
}

static void end_turn(struct scheduler *scheduler, struct scheduled_thread *thread, enum turn_end end)
{
    struct trial *trial = trial_of(scheduler);
    struct schedule *log = &trial->runner->log;
    if (log->turn_count < MOST_TURNS)
        log->turns[log->turn_count++] =
            end == UNTIL_PLACE ? trial->latest : (struct turn){thread->number, end};
    if (log->turn_count == MOST_TURNS)
        scheduler_end(scheduler, (struct ending){ENDING_NONE});
    map_clear(&trial->passes_in_turn);
    trial->points_in_turn = 0;
}

static struct scheduled_thread *choose(struct scheduler *scheduler)
{
    struct trial *trial = trial_of(scheduler);
    struct scheduled_thread *chosen = trial->plan->race ? meeting_choice(trial) : NULL;
    struct scheduled_thread *wanted = thread_numbered(scheduler, trial->wanted);
    trial->wanted = 0;
    if (scheduler->turn_count < STEPPED_PASSES + scheduler->threads.count)
        keep_stepping(trial);
    if (chosen || can_run(wanted))
        return chosen ?: wanted;
    if (!(chosen = default_choice(scheduler)))
        return NULL;
    wanted =
        thread_numbered(scheduler, decide(trial, (struct event){rivals_of(scheduler, chosen), chosen->number,
                                                                .arrived = count_arrived(trial)}));
    return can_run(wanted) ? wanted : chosen;
}

/* A handler might hide it. */
static void see_fault(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    struct trial *trial = trial_of(scheduler);
    const struct goal *goal = trial->plan->goal;
    if (!goal || goal->signal != scheduler->fault.number || !goal_likeness(goal, scheduler, thread))
        return;
    trial->runner->result.meets_goal = true;
    scheduler_end(scheduler, scheduler->fault);
}

static void conclude(struct scheduler *scheduler)
{
    struct trial *trial = trial_of(scheduler);
    struct trial_result *result = &trial->runner->result;
    const struct goal *goal = trial->plan->goal;
    if (scheduler->current)
        end_turn(scheduler, scheduler->current,
                 scheduler->turn_end >= ONE_STEP ? scheduler->turn_end : UNTIL_BLOCKED);
    trial->runner->log.ending = scheduler->ending;
    result->has_concluded = true;
    result->thread_count = scheduler->threads.count;
    result->is_partial |= result->thread_count > 64 || !scheduler->ending.kind;
    if (!goal || goal->signal || scheduler->ending.kind < ENDING_DEADLOCK)
        return;
    array_for_each (thread, &scheduler->threads)
        note_likeness(trial, *thread, (*thread)->tracee && is_in_call(*thread));
    result->meets_goal = count_arrived(trial) == goal->required_count;
}

static const struct scheduling_policy policy = {find_points, stops_at,  observe_sharing, end_turn,
                                                choose,      see_fault, conclude};

bool run_trial(struct trial_runner *runner, const struct trial_plan *plan,
               const struct record_options *options, struct error *error)
{
    struct trial trial = {{.policy = &policy,
                           &runner->log,
                           .is_trial = true,
                           .ends_hangs = true,
                           .time_limit = read_seconds() + plan->seconds},
                          runner,
                          plan,
                          runner->point_count,
                          .random = plan->seed * 2654435761U,
                          .share = FIRST_SHARE};
    return scheduler_record(&trial.scheduler, options, error);
}
