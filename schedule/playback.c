/* The policy that follows a schedule. While the thread that a turn names cannot run, others do, except
 * those that earlier turns have left at a place. */
#include "schedule/playback.h"

#include "base/util.h"
#include "recorder/monitor.h"
#include "schedule/scheduler.h"

struct player {
    struct scheduler scheduler; /* first */
    const char *path;
    size_t next;
    bool has_diverged, has_entered;
    uint64_t addresses[MOST_SCHEDULE_PLACES + 1]; /* or 0 */
    uint32_t hits;
    double entered_at;
};

static struct player *player_of(struct scheduler *scheduler)
{
    return (struct player *)scheduler;
}

/* NULL once the schedule is over. */
static const struct turn *turn_of(const struct player *player)
{
    const struct schedule *schedule = player->scheduler.names;
    return !player->has_diverged && player->next < schedule->turn_count ? &schedule->turns[player->next]
                                                                        : NULL;
}

static void leave_turn(struct player *player)
{
    set_point(&player->scheduler, player->addresses[turn_of(player)->place], 0);
    player->next++;
    player->has_entered = false;
    player->hits = 0;
}

static void diverge(struct player *player, const char *why)
{
    recorder_say("%s:%u: the run DIVERGED from the schedule: %s", player->path, turn_of(player)->line, why);
    if (player->scheduler.process)
        leave_turn(player);
    player->has_diverged = true;
}

static struct error shortfall(struct player *player, const char *cause)
{
    const struct turn *turn = turn_of(player);
    const struct code_place *places = player->scheduler.names->places;
    uint32_t missing = !player->addresses[turn->place]   ? turn->place
                       : player->addresses[turn->caller] ? 0
                                                         : turn->caller;
    struct error text;
    if (!player->scheduler.threads.count)
        error_set(&text, "%s without making a thread", cause);
    else if (turn->thread > player->scheduler.threads.count)
        error_set(&text, "%s, and there is no thread %u", cause, turn->thread);
    else if (missing)
        error_set(&text, "%s, and no loaded module has the place %s", cause,
                  place_text(&places[missing]).text);
    else if (turn->end == UNTIL_PLACE && player->hits)
        error_set(&text, "%s when thread %u had reached %s only %u of %u times", cause, turn->thread,
                  place_text(&places[turn->place]).text, player->hits, turn->times);
    else if (turn->end == UNTIL_PLACE)
        error_set(&text, "%s before thread %u reached %s%s%s", cause, turn->thread,
                  place_text(&places[turn->place]).text, turn->caller ? " from " : "",
                  place_text(&places[turn->caller]).text);
    else
        error_set(&text, "%s before thread %u had this turn", cause, turn->thread);
    return text;
}

static void aim(struct player *player)
{
    const struct turn *turn = turn_of(player);
    const struct code_place *places = player->scheduler.names->places;
    struct error error;
    if (!turn || turn->end != UNTIL_PLACE)
        return;
    if (check_build(&player->scheduler, places[turn->place].name, &error) &&
        check_build(&player->scheduler, places[turn->caller].name, &error))
        set_point(&player->scheduler, player->addresses[turn->place], 1);
    else
        diverge(player, error.message);
}

static void find_points(struct scheduler *scheduler)
{
    struct player *player = player_of(scheduler);
    for (size_t i = 1; i <= scheduler->names->place_count; i++)
        if (!player->addresses[i])
            player->addresses[i] = address_of_place(scheduler, &scheduler->names->places[i]);
    aim(player);
}

static bool stops_at(struct scheduler *scheduler, struct scheduled_thread *thread, uint32_t point UNUSED)
{
    struct player *player = player_of(scheduler);
    const struct turn *turn = turn_of(player);
    return turn && thread->number == turn->thread &&
           (!turn->caller ||
            process_word(scheduler->process, thread->registers.rsp) == player->addresses[turn->caller]) &&
           ++player->hits == turn->times;
}

static void end_turn(struct scheduler *scheduler, struct scheduled_thread *thread, enum turn_end end)
{
    struct player *player = player_of(scheduler);
    const struct turn *turn = turn_of(player);
    if (!turn || thread->number != turn->thread || (turn->end >= UNTIL_PLACE && end != turn->end))
        return;
    thread->is_held = turn->end >= UNTIL_PLACE;
    leave_turn(player);
}

static void enter_turn(struct player *player)
{
    if (player->has_entered)
        return;
    player->has_entered = true;
    player->entered_at = read_seconds();
    aim(player);
}

/* Another thread, unless the one that is named should be back soon, or can never go on. */
static struct scheduled_thread *choose_helper(struct player *player, const struct scheduled_thread *named)
{
    struct scheduler *scheduler = &player->scheduler;
    if (named && named->activity == ACTIVITY_GONE)
        diverge(player, shortfall(player, "the thread exited").message);
    else if (is_stalled(scheduler, HANG_IDLENESS))
        diverge(player, shortfall(player, "every thread was blocked or held").message);
    bool is_awaited = named && (named->wait.has_timeout || named->activity == ACTIVITY_IN_KERNEL) &&
                      read_seconds() < player->entered_at + PATIENCE_SECONDS;
    return player->has_diverged || is_awaited ? NULL : default_choice(scheduler);
}

static struct scheduled_thread *choose(struct scheduler *scheduler)
{
    struct player *player = player_of(scheduler);
    enter_turn(player);
    const struct turn *turn = turn_of(player);
    if (!turn) {
        array_for_each (thread, &scheduler->threads)
            (*thread)->is_held = false;
        scheduler->ends_hangs = scheduler->names->ending.kind == ENDING_HANG;
        return default_choice(scheduler);
    }
    struct scheduled_thread *named = thread_numbered(scheduler, turn->thread);
    if (named)
        named->is_held = false;
    /* One that has paused on its way to a place is waiting for the others. */
    bool gives_way =
        named && named->activity == ACTIVITY_PAUSED && scheduler->last_turn_at > player->entered_at;
    struct scheduled_thread *chosen = can_run(named) && !gives_way ? named : choose_helper(player, named);
    if (chosen && chosen == named)
        scheduler->turn_end = turn->end;
    return chosen;
}

static bool is_as_expected(struct player *player)
{
    struct scheduler *scheduler = &player->scheduler;
    struct ending expected = scheduler->names->ending, ending = scheduler->ending;
    const struct code_place *places = scheduler->names->places;
    struct error error;
    if (expected.kind != ending.kind || expected.number != ending.number)
        return !expected.kind;
    return !expected.place || !scheduler->process ||
           !check_build(scheduler, places[expected.place].name, &error) ||
           (ending.place &&
            address_of_place(scheduler, &places[ending.place]) == player->addresses[expected.place]);
}

static void conclude(struct scheduler *scheduler)
{
    struct player *player = player_of(scheduler);
    struct error cause;
    error_set(&cause, "the program %s", ending_text(scheduler->names, scheduler->ending).text);
    const struct turn *turn = turn_of(player);
    if (turn && turn->end != UNTIL_PLACE && scheduler->current && scheduler->current->number == turn->thread)
        player->next++;
    if (turn_of(player))
        diverge(player, shortfall(player, cause.message).message);
    else if (!player->has_diverged && !is_as_expected(player))
        recorder_say("%s: the run DIVERGED from the schedule: %s, but is expected to have %s", player->path,
                     cause.message, ending_text(scheduler->names, scheduler->names->ending).text);
    else
        recorder_say("%s%s", player->has_diverged ? "" : "the schedule was followed, and ", cause.message);
}

static const struct scheduling_policy policy = {find_points, stops_at, .end_turn = end_turn, choose,
                                                .conclude = conclude};

bool play_schedule(const char *path, const struct record_options *options, struct error *error)
{
    CLEANUP(schedule_free) struct schedule *schedule = schedule_read(path, error);
    if (!schedule || !tracer_probe(error))
        return false;
    struct player player = {{.policy = &policy, schedule}, path};
    return scheduler_record(&player.scheduler, options, error);
}
