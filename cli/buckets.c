#include "cli/buckets.h"

#include <string.h>

#include "base/text.h"
#include "base/util.h"
#include "cli/reading.h"

enum {
    LISTED_DUMPS = 3,
    LISTED_FAILURES = 20,
};

static void print_line(const char *indent, const char *text, const char *ending)
{
    fputs(indent, stdout);
    text_print(stdout, text);
    fputs(ending, stdout);
}

static void print_bucket(const rv_bucket *bucket, bool has_other_kinds)
{
    printf("\n%6zu", bucket->count);
    print_line("  ", bucket->kind, has_other_kinds ? " and others: " : ": ");
    print_line("", bucket->name, "\n");
    if (bucket->culprit)
        print_line("        ", bucket->culprit, bucket->is_inferred ? " (inferred)\n" : "\n");
    for (size_t i = 0; i < MIN(bucket->count, LISTED_DUMPS); i++)
        print_line("          ", bucket->dumps[i], "\n");
    if (bucket->count > LISTED_DUMPS)
        printf("          and %zu more\n", bucket->count - LISTED_DUMPS);
}

static void print_unexplained(rv_triage *triage)
{
    const char *path, *cause;
    size_t count = 0;
    while (rv_get_unexplained(triage, count, &cause))
        count++;
    if (count)
        printf("\n%zu could not be explained%s:\n", count,
               count > LISTED_FAILURES ? " (--json lists them all)" : "");
    for (size_t i = 0; i < LISTED_FAILURES && (path = rv_get_unexplained(triage, i, &cause)); i++) {
        if (!strstr(cause, path))
            print_line("  ", path, ": ");
        print_line(strstr(cause, path) ? "  " : "", cause, "\n");
    }
}

void buckets_print(rv_triage *triage)
{
    rv_bucket bucket;
    size_t count = 0, total = 0;
    for (; rv_get_bucket(triage, count, &bucket); count++)
        total += bucket.count;
    printf("%zu dump%s in %zu bucket%s\n", total, total == 1 ? "" : "s", count, count == 1 ? "" : "s");
    for (size_t i = 0; rv_get_bucket(triage, i, &bucket); i++)
        print_bucket(&bucket, rv_get_bucket_kind(triage, i, 1, &(size_t){0}));
    print_unexplained(triage);
}

static json_t *bucket_json(rv_triage *triage, size_t index, const rv_bucket *bucket)
{
    json_t *kinds = json_object(), *dumps = json_array();
    const char *kind;
    for (size_t i = 0, count; (kind = rv_get_bucket_kind(triage, index, i, &count)); i++)
        json_object_set_new(kinds, kind, json_integer((json_int_t)count));
    for (size_t i = 0; i < bucket->count; i++)
        json_array_append_new(dumps, json_text(bucket->dumps[i]));
    return json_pack("{ss sI so so so ss so?}", "bucket", bucket->name, "count", (json_int_t)bucket->count,
                     "kinds", kinds, "dumps", dumps, "example", json_text(bucket->dumps[0]), "kind",
                     bucket->kind, "culprit",
                     bucket->culprit_json ? json_loads(bucket->culprit_json, 0, NULL) : NULL);
}

void buckets_print_json(rv_triage *triage)
{
    json_t *buckets = json_array(), *failures = json_array();
    rv_bucket bucket;
    for (size_t i = 0; rv_get_bucket(triage, i, &bucket); i++)
        json_array_append_new(buckets, bucket_json(triage, i, &bucket));
    const char *path, *cause;
    for (size_t i = 0; (path = rv_get_unexplained(triage, i, &cause)); i++)
        json_array_append_new(failures,
                              json_pack("{so so}", "path", json_text(path), "error", json_text(cause)));
    json_print_line(json_pack("{so so}", "buckets", buckets, "failures", failures));
}
