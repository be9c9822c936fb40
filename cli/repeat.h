/* `reverse record --repeat`. */
#pragma once

#include "recorder/recorder.h"

/* Records the command until a run fails, at most `most` times, and ends as that run did. */
int record_until_failure(const struct backend *backend, struct record_options options, uint64_t most);
