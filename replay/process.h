/* The replayer's process, as its client sees it. Nothing that comes from there is trusted. */
#pragma once

#include <sys/types.h>

#include "dump/log/log.h"
#include "replay/protocol.h"

struct replayer {
    struct dump *dump;
    const struct log_start *start; /* of that dump */
    struct setup setup;
    pid_t pid; /* or 0 */
    int socket;
    uint8_t *payload; /* the replayer can change it at any time, so what is checked must be copied first */
    double seconds;   /* of its processor time, that one question may take */
    struct replay_progress progress;
    struct survey survey;
    uint64_t survey_size;
    bool has_failed;
    struct error failure; /* completes "it cannot be replayed, since ..." */
};

/* Starts it, and leaves the payload for ASK_SURVEY, whose size it returns. 0 if it has failed. */
size_t replayer_start(struct replayer *replayer, const struct replay_options *options);
void replayer_end(struct replayer *replayer);

/* Sends the question, serves what the replayer needs, and replaces it by the answer. False if the replayer
 * has failed, or the work was interrupted. */
bool replayer_ask(struct replayer *replayer, struct message *message, struct error *error);
/* Keeps the first failure, and returns false. */
bool replayer_fail(struct replayer *replayer, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* The same, for an answer that cannot be right. `error` may be NULL. */
bool replayer_distrust(struct replayer *replayer, struct error *error);

/* needs.c. Replaces the message by its answer. */
bool serve_need(struct replayer *replayer, struct message *message);
/* survey.c. Whether the lists that it has told make sense together. It puts them in order. */
bool check_survey(struct replayer *replayer);
void free_survey(struct survey *survey);
/* compare.c. Whether the replay ends as the core has it; otherwise the replayer has failed, or was
 * interrupted. */
bool compare_with_core(struct replayer *replayer);
/* False if this processor lacks it. */
bool processor_register(const struct replayer *replayer, const struct processor *processor, unsigned reg,
                        uint64_t *value);
