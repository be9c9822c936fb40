/* Triage groups the explanations of many dumps into buckets, one for each cause. The result is the same in
 * whatever order they came. A zeroed triage is empty, and what is added to it is copied. */
#pragma once

#include "base/array.h"

/* What triage needs of an explanation. */
struct triaged {
    const char *dump, *bucket, *kind;
    const char *culprit; /* the text of the first, or NULL */
    bool is_inferred;
    const char *culprit_json; /* all that a report said of it, or NULL */
};

struct kind_count {
    char *kind;
    size_t count;
};

struct bucket {
    char *name;
    ARRAY(char *) dumps;
    ARRAY(struct kind_count) kinds;
    /* Of the dump whose name sorts first. */
    struct example {
        const char *dump, *kind;
        char *culprit, *culprit_json;
        bool is_inferred;
    } example;
};

struct unexplained {
    char *path, *cause;
};

struct triage {
    ARRAY(struct bucket) buckets;
    bool is_by_size; /* otherwise the buckets are in order of name */
    ARRAY(struct unexplained) unexplained;
};

/* These three return false if memory ran out. */
bool triage_add(struct triage *triage, const struct triaged *triaged);
bool triage_add_unexplained(struct triage *triage, const char *path, const char *cause);
/* Any number of reports of `reverse explain --json`, from the file `path`. A bad one counts as unexplained.
 */
bool triage_add_reports(struct triage *triage, const char *text, const char *path);

/* Puts the largest bucket first, and all else in order of name. */
void triage_sort(struct triage *triage);
void triage_free(struct triage *triage);
