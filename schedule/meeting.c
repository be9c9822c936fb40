/* Bringing two threads to the two accesses of a race at once, so that either can go first. Up to there,
 * trials with the same seed are the same. */
#include "base/util.h"
#include "schedule/trial.h"

enum {
    HELD_IDLENESS = 300,
    /* Threads are held ever more rarely once so many holds have come to nothing. A slow one counts for more.
     */
    MOST_DISAPPOINTMENT = 200,
    SLOW_DISAPPOINTMENT = 50,
};

static void note_visit(struct trial *trial, const struct held_access *visit)
{
    struct race_result *result = &trial->runner->result.race;
    struct map *visitors = &trial->meeting.first_visitors;
    const uint32_t *points = trial->plan->race->points;
    uint32_t first = map_get(visitors, visit->access.address / 8);
    result->is_reached[visit->side] = true;
    result->is_reached[1] |= points[0] == points[1];
    if (!first)
        map_put(visitors, visit->access.address / 8, 2 * visit->thread->number + visit->side);
    else if (first / 2 != visit->thread->number && (first % 2 != visit->side || points[0] == points[1]))
        result->came_first[first % 2] = true;
}

static const struct held_access *find_partner(const struct trial *trial, const struct held_access *visit)
{
    const struct meeting *meeting = &trial->meeting;
    const uint32_t *points = trial->plan->race->points;
    for (const struct held_access *other = meeting->held; other < meeting->held + meeting->held_count;
         other++)
        if ((other->side != visit->side || points[0] == points[1]) &&
            other->access.address < visit->access.address + visit->access.size &&
            visit->access.address < other->access.address + other->access.size)
            return other;
    return NULL;
}

static void meet(struct trial *trial, const struct held_access *held, const struct held_access *visit)
{
    struct meeting *meeting = &trial->meeting;
    struct race_result *result = &trial->runner->result.race;
    bool is_held_first = held->side == trial->plan->race->first;
    meeting->pair[!is_held_first] = *held;
    meeting->pair[is_held_first] = *visit;
    const struct next_access *second = &meeting->pair[1].access;
    result->has_met = true;
    result->may_overlap = meeting->pair[0].access.writes && second->reads && second->writes &&
                          !second->is_atomic && held->access.address == visit->access.address &&
                          held->access.size == visit->access.size;
    while (meeting->held_count)
        meeting->held[--meeting->held_count].thread->is_held = false;
}

bool meeting_holds(struct trial *trial, struct scheduled_thread *thread, uint32_t point)
{
    struct meeting *meeting = &trial->meeting;
    const struct race_plan *plan = trial->plan->race;
    struct race_result *result = &trial->runner->result.race;
    if (result->has_met || (point != plan->points[0] && point != plan->points[1]))
        return false;
    struct held_access visit = {thread, point != plan->points[0],
                                read_next_access(&trial->scheduler, thread)};
    note_visit(trial, &visit);
    const struct held_access *partner = find_partner(trial, &visit);
    result->could_meet |= !!partner;
    if (partner && meeting->skipped++ == plan->skipped_meetings) {
        meet(trial, partner, &visit);
        return true;
    }
    bool is_due =
        __builtin_popcount(trial->passes[point]) == 1 || meeting->disappointment < MOST_DISAPPOINTMENT;
    if (partner || meeting->held_count == MOST_HELD || !is_due)
        return false;
    meeting->held[meeting->held_count++] = visit;
    trial->scheduler.idleness = 0;
    return thread->is_held = true;
}

static struct scheduled_thread *release_oldest(struct trial *trial)
{
    struct meeting *meeting = &trial->meeting;
    struct scheduler *scheduler = &trial->scheduler;
    struct scheduled_thread *thread = meeting->held[0].thread;
    bool was_slow =
        scheduler->idleness > HELD_IDLENESS || read_seconds() > scheduler->last_turn_at + PATIENCE_SECONDS;
    meeting->disappointment += was_slow ? SLOW_DISAPPOINTMENT : 1;
    memmove(meeting->held, meeting->held + 1, --meeting->held_count * sizeof *meeting->held);
    scheduler->idleness = 0;
    thread->is_held = false;
    return thread;
}

/* After the two steps, the seed says which thread goes on, whichever went first. */
struct scheduled_thread *meeting_choice(struct trial *trial)
{
    struct meeting *meeting = &trial->meeting;
    const struct race_plan *plan = trial->plan->race;
    if (!trial->runner->result.race.has_met)
        return meeting->held_count && is_stalled(&trial->scheduler, HELD_IDLENESS) ? release_oldest(trial)
                                                                                   : NULL;
    if (meeting->steps_made > 2)
        return NULL;
    unsigned step = meeting->steps_made++;
    if (step == 2)
        return meeting->pair[(trial->plan->seed ^ plan->first) & 1].thread;
    trial->scheduler.turn_end =
        plan->overlaps && trial->runner->result.race.may_overlap && !step ? ONE_LOST_STEP : ONE_STEP;
    return meeting->pair[step].thread;
}
