/* Native runs, where they are quicker than symbolic ones: on what a core still holds of its input, or on a
 * solution for the beginning of a path. */
#pragma once

#include "solver/reproduce/reproduce.h"

struct trial_setting {
    const char *folder;
    const struct solver_options *options;
    struct reproduction *result; /* it has the failure */
    double seconds;
};

/* `inputs` has the binaries. Each is true if a run failed so, and the folder then holds its inputs. Otherwise
 * the folder is as it was. */

/* It tries a few rounds of made-up data and changed remnants too. With `varies`, it spends its time on more.
 */
bool try_remnants(struct dump *dump, struct launch *launch, struct inputs *inputs, bool varies,
                  struct trial_setting setting);
/* `inputs` has a solution too. What that leaves open, and each file that it lacks, is made up in several
 * ways. */
bool try_beginning(struct inputs *inputs, unsigned ways, struct trial_setting setting);
