/* A report is what is left of a dump after scrubbing: enough to follow its path again with the binaries, and
 * neither memory nor input. docs/reference/reproducing.md lists what it holds.
 *
 * The file is one zstd frame. In it the magic is followed by unsigned LEB128 numbers, and by runs of bytes
 * that each begin with their length. */
#pragma once

#include "solver/reproduce/decoys.h"
#include "solver/reproduce/recording.h"

/* For the instruction that follows so many. */
struct told_number {
    uint64_t step, number;
};

typedef ARRAY(struct told_number) told_list;

struct report {
    struct launch launch;
    struct failure failure;
    number_list callers; /* of an abort, as return addresses */
    uint64_t length;     /* in instructions */
    uint64_t walked;     /* the first so many have answers, values and keys */
    uint64_t call_count;
    bool is_lenient, is_partial;
    number_list sites; /* the branches and indirect jumps whose every outcome it holds; they rise */
    chosen_list chosen;
    ARRAY(struct turn) turns;
    uint64_t outcome_count;
    byte_array outcomes; /* a bit for each run of a conditional site */
    number_list targets; /* for each run of an indirect one */
    byte_array marks;    /* if keys are withheld, the mark of each outcome's and target's site */
    number_list answers; /* for each question its tag, and then the value if that says so */
    number_list values;  /* for each run of a chosen instruction, 1 more than its value; or 0 if not known */
    /* If keys are withheld, for each value: the outcomes and targets before it, and the mark of its site. */
    number_list value_places;
    byte_array value_marks;
    key_list keys;        /* see keys.h; they have labels only if some are withheld */
    uint64_t decoy_count; /* the highest number of a withheld key */
    told_list results;    /* of searches after the walk, and up to format 3 of system calls too */
    uint64_t
        logged_count; /* of the first of `chosen` that `record --values` logged; the rest give positions */
};

/* Its lowest bit says whether the answer is known. */
static inline uint64_t answer_tag(enum question_kind kind, uint64_t subject)
{
    return (kind == ASK_RESULT ? 4 * subject + kind : kind) << 1;
}

/* A decoy may pass other sites than its name did, and this shows that at once. */
static inline uint8_t mark_of_site(uint64_t address)
{
    return mix_hash(1, address) >> 56;
}

bool is_report(const struct file *file);
/* Free it even after a failure. */
bool report_read(struct report *report, const struct file *file, struct error *error);
/* Never over an existing file. */
bool report_write(struct report *report, const char *path, uint64_t *size, struct error *error);
void report_free(struct report *report);

/* The route of a report. */
struct report_follower {
    struct path_follower follower;
    const struct report *report;
    struct decoys *decoys; /* while it is followed */
    uint64_t step;         /* of the instruction in hand */
    bool is_astray;
};

struct report_follower report_follower_of(const struct report *report);
/* NULL on an error. */
struct state *report_follow(struct report_follower *reader, struct world *world, struct error *error);
