/* What lies behind a struct replay. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/cursor.h"
#include "replay/process.h"

enum {
    KEPT_WINDOWS = 4,
};

struct replay {
    const struct dump *original;
    struct replay_options options;
    struct replayer replayer; /* the verifier's, until there is a verdict */

    pthread_t verifier;
    bool has_verifier;
    _Atomic uint64_t done, total;
    _Atomic bool is_closing;
    enum replay_verdict verdict;

    /* Answers that were kept. */
    byte_array answer;
    struct window {
        uint64_t first_step, last_use;
        ARRAY(struct window_row) rows;
    } windows[KEPT_WINDOWS];
    uint64_t uses;
    struct kept_processor {
        struct processor processor;
        uint64_t step;
        uint32_t thread;
        bool is_valid;
    } kept;

    /* The questions that have made the excursion, each followed by its payload. */
    byte_array journal;
    bool is_wandering; /* the replayer is at their end */
};

/* As replayer_ask, with a payload. That of the answer is copied to `answer`. */
bool ask(struct replay *replay, struct message *message, const void *payload, struct error *error);
/* Brings the replayer to the end of the excursion. */
bool resume_excursion(struct replay *replay, struct error *error);
/* Into `kept`. */
bool fetch_processor(struct replay *replay, uint64_t step, uint32_t thread, struct error *error);
/* Appends them in order, and joined where they meet. */
bool append_ranges(byte_array *payload, const struct replay_range *ranges, size_t count);
