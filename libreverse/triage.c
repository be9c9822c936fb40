/* Grouping many dumps by their cause. */
#include "diagnose/triage/triage.h"

#include "libreverse/reverse.h"

struct rv_triage {
    struct triage triage;
    bool is_sorted;
};

rv_triage *rv_new_triage(void)
{
    return calloc(1, sizeof(rv_triage));
}

void rv_free_triage(rv_triage *handle)
{
    if (handle)
        triage_free(&handle->triage);
    free(handle);
}

static struct triage *for_adding(rv_triage *handle)
{
    handle->is_sorted = false;
    return &handle->triage;
}

static const struct triage *for_reading(rv_triage *handle)
{
    if (!handle->is_sorted)
        triage_sort(&handle->triage);
    handle->is_sorted = true;
    return &handle->triage;
}

bool rv_triage_explanation(rv_triage *handle, const rv_explanation *explanation, const char *dump)
{
    const rv_note *culprit = explanation->culprit_count ? explanation->culprits : NULL;
    return triage_add(for_adding(handle), &(struct triaged){dump, explanation->bucket, explanation->kind,
                                                            culprit ? culprit->text : NULL,
                                                            culprit && culprit->trust != RV_EXACT});
}

bool rv_triage_reports(rv_triage *handle, const char *text, const char *path)
{
    return triage_add_reports(for_adding(handle), text, path);
}

bool rv_triage_unexplained(rv_triage *handle, const char *path, const char *cause)
{
    return triage_add_unexplained(for_adding(handle), path, cause);
}

bool rv_get_bucket(rv_triage *handle, size_t index, rv_bucket *shown)
{
    const struct triage *triage = for_reading(handle);
    if (index >= triage->buckets.count)
        return false;
    const struct bucket *bucket = &triage->buckets.items[index];
    const struct example *example = &bucket->example;
    *shown = (rv_bucket){bucket->name,        (const char *const *)bucket->dumps.items,
                         bucket->dumps.count, example->kind,
                         example->culprit,    example->culprit_json,
                         example->is_inferred};
    return true;
}

const char *rv_get_bucket_kind(rv_triage *handle, size_t bucket, size_t index, size_t *count)
{
    const struct triage *triage = for_reading(handle);
    if (bucket >= triage->buckets.count || index >= triage->buckets.items[bucket].kinds.count)
        return NULL;
    const struct kind_count *kind = &triage->buckets.items[bucket].kinds.items[index];
    *count = kind->count;
    return kind->kind;
}

const char *rv_get_unexplained(rv_triage *handle, size_t index, const char **cause)
{
    const struct triage *triage = for_reading(handle);
    if (index >= triage->unexplained.count)
        return NULL;
    *cause = triage->unexplained.items[index].cause;
    return triage->unexplained.items[index].path;
}
