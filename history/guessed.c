/* Trust, on a path whose start is guessed. The analysis takes the whole path as true, so a second one looks
 * at the certain steps alone, and only what that finds may be exact. */
#include "base/util.h"
#include "history/segment.h"

struct partial_value partial_despite_guess(struct partial_value whole, struct partial_value certain)
{
    /* Where the two disagree, the guess is wrong. */
    uint64_t added =
        (whole.value ^ certain.value) & whole.known & certain.known ? 0 : whole.known & ~certain.known;
    return (struct partial_value){certain.value | (whole.value & added), certain.known | added, certain.exact,
                                  added ? ASSUMED_GUESS : certain.assumption};
}

static bool is_same_access(const struct access_report *a, const struct access_report *b)
{
    return a->writes == b->writes && a->address == b->address && a->size == b->size;
}

void weaken_access(const struct analysis *analysis, struct access_report *report)
{
    struct access_report certain = {0};
    bool is_found = false;
    for (size_t i = 0;
         !is_found && report->step >= analysis->first &&
         memory_access_of_step(analysis->memory, local_step(analysis, report->step), i, &certain);
         i++)
        is_found = certain.resolved && is_same_access(&certain, report);
    report->exact = is_found && certain.exact;
    report->value = partial_despite_guess(report->value, is_found ? publish(analysis, certain.value)
                                                                  : (struct partial_value){0});
}
