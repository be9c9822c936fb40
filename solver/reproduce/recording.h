/* The route of a dump: its threads' paths in the recorded order, and what its history knows. */
#pragma once

#include "history/history.h"
#include "solver/reproduce/follower.h"
#include "solver/reproduce/keys.h"

/* Consecutive steps of one thread. */
struct stretch {
    uint32_t thread;
    step_index first_index;
    uint64_t count;
    step_id first_step;
};

struct answer {
    enum question_kind kind;
    bool is_known;
    uint64_t subject, value;
};

/* A register whose value after an instruction is logged. */
struct chosen {
    uint64_t address, reg;
};

typedef ARRAY(struct chosen) chosen_list;

/* That of a chosen register; or where a search of many bytes at once found its first match; or whether a
 * conditional move took its pointer. Plain branches would have told the last two, so they count as outcomes.
 */
struct seen_value {
    step_id step;
    uint64_t value;
    unsigned reg;
};

/* How much is taken from the history. Where one attempt meets a conflict, the next trusts less. */
struct reliance {
    bool on_values;    /* beside the results of system calls, and addresses that must be pinned */
    bool on_inferred;  /* for those values */
    bool on_processor; /* to be like this machine's, where its answers were not logged */
    bool is_lenient;
};

enum {
    LARGEST_POSITION = 64,
    SITE_IS_OPEN = 1, /* a code's note: the machine could not tell by itself where it led */
};

struct recording {
    struct path_follower follower;
    struct history *history;
    struct reliance reliance;
    step_id first_step;
    ARRAY(struct stretch) schedule;
    /* What the state was told, for a report. The bookmark says how many count. */
    ARRAY(struct turn) turns;
    ARRAY(struct answer) answers;
    ARRAY(struct seen_value) values;
    ARRAY(struct seen_key) keys;
    struct key_censor censor;
    const chosen_list *wanted; /* for a report, or NULL */
    step_id cache_step;        /* at which the loader's cache was first read, or 0 */
    /* The step in hand. */
    const struct thread *thread;
    step_index index;
    step_id step;
    fact_array facts;
    /* Optional: sees each instruction that has run. */
    void (*note_step)(struct recording *recording, struct state *state);
};

/* The words of its bookmark. */
enum {
    AT_STRETCH,
    AT_OFFSET,
    AT_TURN,
    AT_ANSWER,
    AT_VALUE,
    AT_KEY,
};

/* Whether the window holds the whole life of the process. */
bool recording_is_whole(const struct history *history);
struct failure failure_of_dump(struct dump *dump);
/* The same, with the instruction that the path shows. */
struct failure failure_of_history(struct history *history);

/* From `first_step` on. */
bool recording_open(struct recording *recording, struct history *history, step_id first_step,
                    struct error *error);
void recording_close(struct recording *recording);
/* Goes back to the start. */
void recording_rewind(struct recording *recording, struct reliance reliance);
/* Leads a state from the launch, with each reliance in turn until one meets no conflict. NULL on an error. */
struct state *recording_lead(struct recording *recording, struct world *world, bool uses_values,
                             struct error *error);
/* Adds the values that `record --values FILE` logged in the ring. False if memory ran out. */
bool list_logged_values(const struct history *history, chosen_list *chosen);

/* The bits of a partial value that the attempt relies on. */
struct bits recording_trusted(const struct recording *recording, struct partial_value partial);
