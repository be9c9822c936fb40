#include "schedule/search.h"

#include "base/util.h"
#include "recorder/ptrace/tracee.h"

enum {
    MOST_CANDIDATES = 2000000,
    RACE_FINDING_TRIALS = 2,
    SHORTEST_TRIAL_LIMIT = 10, /* seconds */

    /* What a departure costs in a guided search, which tries the cheapest schedule first. */
    COST_AT_GOAL = 1,
    COST_CLOSE = 2,
    COST_NEAR = 4,
    COST_BETWEEN_TURNS = 4,
    COST_PARTNER_NEAR = 5,
    COST_FAR = 8,
    COST_AT_UNLOCK = 12,
    COST_WITHOUT_LOCK = 2, /* more, for a deadlock */
    GAIN_OF_ARRIVAL = 3,   /* likewise, for each thread that stands where it is to block */
    CLOSE_BYTES = 64,
};

/* A schedule to try: its parent's, and one more choice. Number 0 is the default one. */
struct candidate {
    uint32_t parent;
    struct choice choice;
    int cost, rank;
    unsigned preemptions;
};

struct searcher {
    struct trial_runner *runner;
    const struct schedule_search *search;
    struct schedule_findings *findings;
    struct error *error;
    ARRAY(struct candidate) candidates;
    ARRAY(uint32_t) queue; /* a heap, by rank and then age */
    double end, trial_seconds;
    bool is_found, has_failed, is_partial;
};

static bool goes_before(const struct searcher *searcher, size_t one, size_t other)
{
    uint32_t a = searcher->queue.items[one], b = searcher->queue.items[other];
    int difference = searcher->candidates.items[a].rank - searcher->candidates.items[b].rank;
    return difference ? difference < 0 : a < b;
}

static void swap_places(struct searcher *searcher, size_t one, size_t other)
{
    uint32_t *items = searcher->queue.items, kept = items[one];
    items[one] = items[other];
    items[other] = kept;
}

static void enqueue(struct searcher *searcher, struct candidate candidate)
{
    if (searcher->candidates.count == MOST_CANDIDATES || !array_push(&searcher->candidates, candidate) ||
        !array_push(&searcher->queue, searcher->candidates.count - 1)) {
        searcher->is_partial = true;
        return;
    }
    for (size_t at = searcher->queue.count - 1; at && goes_before(searcher, at, (at - 1) / 2);
         at = (at - 1) / 2)
        swap_places(searcher, at, (at - 1) / 2);
}

static uint32_t dequeue(struct searcher *searcher)
{
    size_t count = --searcher->queue.count;
    swap_places(searcher, 0, count);
    for (size_t at = 0, child = 1; child < count; at = child, child = 2 * at + 1) {
        child += child + 1 < count && goes_before(searcher, child + 1, child);
        if (!goes_before(searcher, child, at))
            break;
        swap_places(searcher, at, child);
    }
    return searcher->queue.items[count];
}

static uint64_t distance_of(const struct searcher *searcher, uint32_t place)
{
    return place ? goal_distance(searcher->search->goal, &searcher->runner->log.places[place]) : UINT64_MAX;
}

static int cost_of(const struct searcher *searcher, const struct event *event)
{
    const struct point *points = searcher->runner->points, *point = &points[event->point];
    if (!event->point)
        return COST_BETWEEN_TURNS;
    uint64_t distance = distance_of(searcher, event->caller ?: point->place);
    int cost = event->is_at_goal                                                   ? COST_AT_GOAL
               : point->role == POINT_UNLOCK                                       ? COST_AT_UNLOCK
               : distance <= CLOSE_BYTES                                           ? COST_CLOSE
               : distance != UINT64_MAX                                            ? COST_NEAR
               : distance_of(searcher, points[point->partner].place) != UINT64_MAX ? COST_PARTNER_NEAR
                                                                                   : COST_FAR;
    return cost + (!searcher->search->goal->signal && !event->holds_lock ? COST_WITHOUT_LOCK : 0);
}

/* Each event of the latest trial, after its last choice, gives a candidate for each rival. The same moment in
 * a later round of a loop costs more. */
static void branch(struct searcher *searcher, uint32_t number)
{
    const struct trial_runner *runner = searcher->runner;
    struct candidate parent = searcher->candidates.items[number];
    int gain = searcher->search->goal->signal ? 0 : GAIN_OF_ARRIVAL;
    CLEANUP(map_free) struct map rounds = {0};
    for (size_t i = runner->result.first_free_event; i < runner->result.event_count; i++) {
        const struct event *event = &runner->events[i];
        uint64_t moment = moment_of(event);
        uint32_t round = map_get(&rounds, moment) + 1;
        map_put(&rounds, moment, round);
        struct candidate child = {
            number, {moment, round}, .preemptions = parent.preemptions + !!event->point};
        if (child.preemptions > searcher->search->most_preemptions)
            continue;
        child.cost = parent.cost + cost_of(searcher, event) + 31 - __builtin_clz(round);
        for (uint64_t rivals = event->rivals; rivals; rivals &= rivals - 1) {
            child.choice.thread = __builtin_ctzll(rivals) + 1;
            child.rank = searcher->search->order == ORDER_GUIDED ? child.cost - gain * event->arrived
                                                                 : -(int)searcher->candidates.count;
            enqueue(searcher, child);
        }
    }
}

static bool may_go_on(const struct searcher *searcher, double end)
{
    uint64_t most = searcher->search->most_trials;
    return !searcher->is_found && !searcher->has_failed && read_seconds() < end &&
           (!most || searcher->runner->trial_count < most);
}

static bool check_first_trial(struct searcher *searcher)
{
    const struct trial_runner *runner = searcher->runner;
    if (!runner->result.thread_count)
        return FAIL(searcher->error, "the program %s without making a thread; check its arguments and input",
                    ending_text(&runner->log, runner->log.ending).text);
    return runner->result.has_goal_modules ||
           FAIL(searcher->error, "%s", runner->result.module_problem.message);
}

static void attempt(struct searcher *searcher, struct trial_plan plan)
{
    const struct schedule_search *search = searcher->search;
    struct trial_runner *runner = searcher->runner;
    double start = read_seconds();
    plan.input = search->input;
    plan.output = -1;
    plan.goal = search->goal;
    plan.seconds =
        plan.finds_races ? (searcher->end - start) / 4 : MIN(searcher->trial_seconds, searcher->end - start);
    searcher->has_failed = !runner_try(runner, &plan, searcher->error) ||
                           (runner->trial_count == 1 && !check_first_trial(searcher));
    if (searcher->has_failed)
        return;
    if (runner->trial_count == 1)
        searcher->trial_seconds = MAX(SHORTEST_TRIAL_LIMIT, 10 * (read_seconds() - start));
    searcher->is_partial |= runner->result.is_partial;
    if (search->progress)
        search->progress(search->context, runner->trial_count);
    if (runner->result.meets_goal) {
        searcher->is_found = search->confirm(search->context, runner);
        searcher->findings->unconfirmed += !searcher->is_found;
    } else if (runner->log.ending.kind > ENDING_EXIT && !searcher->findings->other_failure.kind) {
        searcher->findings->other_failure = runner->log.ending;
    }
}

/* Returns whether the run came to each of its choices. */
static bool try_candidate(struct searcher *searcher, uint32_t number)
{
    size_t count = 0;
    const struct candidate *candidates = searcher->candidates.items;
    for (uint32_t at = number; at; at = candidates[at].parent)
        count++;
    AUTO_FREE struct choice *choices = calloc(count + 1, sizeof *choices);
    if ((searcher->has_failed = !choices && !FAIL_NO_MEMORY(searcher->error)))
        return false;
    size_t next = count;
    for (uint32_t at = number; at; at = candidates[at].parent)
        choices[--next] = candidates[at].choice;
    attempt(searcher, (struct trial_plan){.choices = choices, .choice_count = count});
    return searcher->runner->result.choices_made == count;
}

/* With the runner's points as they are. Returns whether no schedule is left to try. */
static bool explore(struct searcher *searcher, double end)
{
    const struct schedule_search *search = searcher->search;
    struct trial_runner *runner = searcher->runner;
    searcher->candidates.count = searcher->queue.count = 0;
    enqueue(searcher, (struct candidate){0});
    while (searcher->queue.count && may_go_on(searcher, end)) {
        uint32_t number = dequeue(searcher);
        bool is_followed = try_candidate(searcher, number);
        if (search->order == ORDER_RANDOM)
            break;
        if (is_followed)
            branch(searcher, number);
    }
    unsigned odds = 1 + runner->result.event_count / MAX(search->most_preemptions, 1);
    while (search->order == ORDER_RANDOM && may_go_on(searcher, end))
        attempt(searcher, (struct trial_plan){.seed = (search->seed << 20) + runner->trial_count,
                                              odds,
                                              search->most_preemptions});
    return search->order != ORDER_RANDOM && !searcher->queue.count;
}

/* No preemption splits an instruction, but on two CPUs an update can still overlap another write. */
static void try_lost_updates(struct searcher *searcher)
{
    const struct trial_runner *runner = searcher->runner;
    for (uint32_t i = 1; i <= runner->point_count && searcher->search->most_preemptions; i++) {
        uint32_t writers[] = {i, runner->points[i].partner};
        for (size_t k = 0;
             runner->points[i].updates && k < 1U + (writers[1] != i) && may_go_on(searcher, searcher->end);
             k++)
            attempt(searcher,
                    (struct trial_plan){.race = &(struct race_plan){{writers[k], i}, .overlaps = true}});
    }
}

/* Returns whether there are any. */
static bool add_racing_points(struct searcher *searcher)
{
    struct trial_runner *runner = searcher->runner;
    const struct goal *goal = searcher->search->goal;
    for (const struct goal_thread *thread = goal->threads; thread < goal->threads + goal->required_count;
         thread++)
        for (const struct goal_frame *frame = thread->frames; frame < thread->frames + thread->frame_count;
             frame++)
            if (frame->function)
                runner_add_point(runner, POINT_WATCH,
                                 schedule_place(&runner->log, frame->place.name, frame->function));
    for (unsigned seed = 0; seed < RACE_FINDING_TRIALS && may_go_on(searcher, searcher->end); seed++)
        attempt(searcher, (struct trial_plan){.seed = seed, .finds_races = true});
    for (size_t i = 1; i <= runner->point_count; i++)
        searcher->findings->racing_accesses += runner->points[i].role == POINT_ACCESS;
    return searcher->findings->racing_accesses;
}

/* Most deadlocks need preemptions only at locks, which are far fewer. */
static bool run_search(struct searcher *searcher)
{
    const struct schedule_search *search = searcher->search;
    bool is_exhausted = false;
    if (search->goal->signal)
        attempt(searcher, (struct trial_plan){0});
    else
        is_exhausted = explore(searcher, searcher->end - search->seconds / 3);
    if (may_go_on(searcher, searcher->end) && (add_racing_points(searcher) || !is_exhausted)) {
        try_lost_updates(searcher);
        is_exhausted = explore(searcher, searcher->end);
    }
    if (searcher->is_found || searcher->has_failed)
        return searcher->is_found;
    uint64_t count = searcher->runner->trial_count;
    const char *plural = search->most_preemptions == 1 ? "" : "s";
    if (is_exhausted)
        return FAIL(
            searcher->error,
            "none of the %lu schedules with up to %u preemption%s at the %slocks and races that were seen "
            "leads to the failure; it may need another input, or more --preemptions",
            count, search->most_preemptions, plural, searcher->is_partial ? "first " : "");
    return FAIL(
        searcher->error,
        "none of %lu schedules with up to %u preemption%s led to the failure, and more are left; raise %s",
        count, search->most_preemptions, plural, count == search->most_trials ? "--runs" : "--timeout");
}

bool search_schedule(struct trial_runner *runner, const struct schedule_search *search,
                     struct schedule_findings *findings, struct error *error)
{
    *findings = (struct schedule_findings){0};
    struct searcher searcher = {runner,
                                search,
                                findings,
                                error,
                                .end = read_seconds() + search->seconds,
                                .trial_seconds = search->seconds / 2};
    bool is_found = run_search(&searcher);
    array_free(&searcher.candidates);
    array_free(&searcher.queue);
    return is_found;
}
