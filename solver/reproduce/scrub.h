/* Making a report from a dump's history.
 *
 * A symbolic walk along the path finds the branches that depend on input, and the values that a report tells.
 * A site is kept if its outcome was ever open on that walk, and then with all its outcomes. So a later walk
 * stays in step with the report even where it knows more, or less, than the first did.
 *
 * A walk is a thousand times slower than the program. That of a replay is therefore cut short, and the rest
 * of the run gives only the outcomes of those same sites, the results of system calls, and the order of its
 * threads. If slots need not be hidden, it gives all its branches and the results of its searches too.
 */
#pragma once

#include "solver/reproduce/report.h"
#include "solver/reproduce/reproduce.h"

/* The report has its launch, which the world is of, and the values to log. */
bool report_from_history(struct report *report, struct history *history, struct world *world,
                         const struct solver_options *options, struct error *error);
