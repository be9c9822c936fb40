/* Looking before solving: native runs on what a core still holds of its input. */
#pragma once

#include "solver/reproduce/reproduce.h"

/* `inputs` has the binaries, and `result` the failure. True if a run failed so, and the folder then holds its
 * inputs. Otherwise the folder is as it was. */
bool try_remnants(struct dump *dump, struct launch *launch, struct inputs *inputs, const char *folder,
                  const struct solver_options *options, struct reproduction *result);
