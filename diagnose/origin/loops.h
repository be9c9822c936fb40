/* A register may keep its value through a loop of billions of steps, which a replay can pass over. */
#pragma once

#include "diagnose/origin/effects.h"

/* A walk back along a thread has come to `index`, over several pages in which nothing set the datum's
 * register for good. Returns an index, from `first` on, at which the walk may as well go on. */
step_index pass_over_loop(struct query_context *query, const struct datum *datum, step_index first,
                          step_index index);
