#include "diagnose/triage/triage.h"

#include "base/util.h"

/* For items that open with their name. */
static int by_name(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

static int by_size(const void *left, const void *right)
{
    size_t a = ((const struct bucket *)left)->dumps.count, b = ((const struct bucket *)right)->dumps.count;
    return (a < b) - (a > b) ?: by_name(left, right);
}

static int by_path_and_cause(const void *left, const void *right)
{
    const struct unexplained *a = left, *b = right;
    return strcmp(a->path, b->path) ?: strcmp(a->cause, b->cause);
}

static void example_free(struct example *example)
{
    free(example->culprit);
    free(example->culprit_json);
}

static void bucket_free(struct bucket *bucket)
{
    array_for_each (dump, &bucket->dumps)
        free(*dump);
    array_for_each (kind, &bucket->kinds)
        free(kind->kind);
    array_free(&bucket->dumps);
    array_free(&bucket->kinds);
    example_free(&bucket->example);
    free(bucket->name);
}

/* A new one has room for its first dump, so that no bucket is ever empty. */
static struct bucket *bucket_named(struct triage *triage, const char *name)
{
    if (triage->is_by_size)
        array_sort(&triage->buckets, by_name);
    triage->is_by_size = false;
    size_t count = triage->buckets.count;
    size_t at = FIRST_WHERE(i, count, strcmp(triage->buckets.items[i].name, name) >= 0);
    if (at < count && strcmp(triage->buckets.items[at].name, name) == 0)
        return &triage->buckets.items[at];
    struct bucket bucket = {strdup(name)};
    if (!bucket.name || !array_reserve(&bucket.dumps, 1) || !array_reserve(&bucket.kinds, 1) ||
        !array_reserve(&triage->buckets, 1)) {
        bucket_free(&bucket);
        return NULL;
    }
    struct bucket *place = &triage->buckets.items[at];
    memmove(place + 1, place, (triage->buckets.count++ - at) * sizeof *place);
    *place = bucket;
    return place;
}

/* Takes `*kind` if it is new. There must be room. */
static const char *count_kind(struct bucket *bucket, char **kind)
{
    array_for_each (known, &bucket->kinds)
        if (strcmp(known->kind, *kind) == 0) {
            known->count++;
            return known->kind;
        }
    bucket->kinds.items[bucket->kinds.count++] = (struct kind_count){TAKE(*kind), 1};
    return array_last(&bucket->kinds).kind;
}

static bool copy(const char *text, char **into)
{
    return !text || (*into = strdup(text));
}

bool triage_add(struct triage *triage, const struct triaged *triaged)
{
    AUTO_FREE char *dump = strdup(triaged->dump), *kind = strdup(triaged->kind), *culprit = NULL,
                   *json = NULL;
    bool is_copied = dump && kind && copy(triaged->culprit, &culprit) && copy(triaged->culprit_json, &json);
    struct bucket *bucket = is_copied ? bucket_named(triage, triaged->bucket) : NULL;
    if (!bucket || !array_reserve(&bucket->dumps, 1) || !array_reserve(&bucket->kinds, 1))
        return false;
    const char *counted = count_kind(bucket, &kind);
    if (!bucket->dumps.count || strcmp(dump, bucket->example.dump) < 0) {
        example_free(&bucket->example);
        bucket->example = (struct example){dump, counted, TAKE(culprit), TAKE(json), triaged->is_inferred};
    }
    bucket->dumps.items[bucket->dumps.count++] = TAKE(dump);
    return true;
}

bool triage_add_unexplained(struct triage *triage, const char *path, const char *cause)
{
    AUTO_FREE char *own_path = strdup(path), *own_cause = strdup(cause);
    return own_path && own_cause &&
           array_push(&triage->unexplained, (struct unexplained){TAKE(own_path), TAKE(own_cause)});
}

void triage_sort(struct triage *triage)
{
    array_for_each (bucket, &triage->buckets) {
        array_sort(&bucket->dumps, by_name);
        array_sort(&bucket->kinds, by_name);
    }
    array_sort(&triage->buckets, by_size);
    array_sort(&triage->unexplained, by_path_and_cause);
    triage->is_by_size = true;
}

void triage_free(struct triage *triage)
{
    array_for_each (bucket, &triage->buckets)
        bucket_free(bucket);
    array_for_each (file, &triage->unexplained) {
        free(file->path);
        free(file->cause);
    }
    array_free(&triage->buckets);
    array_free(&triage->unexplained);
}
