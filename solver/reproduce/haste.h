/* Following a report in haste, with native runs as the judge.
 *
 * The beginning of a path is often enough, as when an interpreter has parsed its script. And a constraint
 * that is hard to solve is seldom one that the failure needs. So a hasty walk gives the solver little effort,
 * drops what that cannot solve, and has its solution so far run from time to time. */
#pragma once

#include "solver/reproduce/report.h"
#include "solver/reproduce/trials.h"

/* Whether a native run can be told to fail as the report did. */
bool report_allows_haste(const struct report *report);
/* True if a run failed so, and the folder then holds its inputs. Otherwise `*state` is as from report_follow,
 * or NULL if haste has spoilt it. */
bool follow_in_haste(struct report_follower *reader, struct world *world, struct trial_setting setting,
                     struct state **state);
