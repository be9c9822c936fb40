/* Playing a schedule back, as `reverse record --schedule` does. */
#pragma once

#include "recorder/recorder.h"

/* As a back end's `record`, for a command. It says on standard error how the run kept to the schedule. */
bool play_schedule(const char *path, const struct record_options *options, struct error *error);
