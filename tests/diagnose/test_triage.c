/* Triage as a library user sees it. */
#include "base/util.h"
#include "libreverse/reverse.h"
#include "tests/unit.h"

static const struct {
    const char *dump, *bucket, *kind;
} dumps[] = {
    {"d", "wide", "null-pointer"},
    {"b", "wide", "use-after-free"},
    {"c", "wide", "null-pointer"},
    {"a", "z", "abort"},
    {"e", "y", "hang"},
};

static void add(rv_triage *triage, size_t index)
{
    rv_note culprit = {.trust = RV_INFERRED, .text = dumps[index].dump};
    rv_explanation explanation = {dumps[index].kind, dumps[index].bucket, .culprits = &culprit,
                                  .culprit_count = 1};
    assert_true(rv_triage_explanation(triage, &explanation, dumps[index].dump));
}

static void assert_buckets(rv_triage *triage)
{
    rv_bucket bucket;
    assert_true(rv_get_bucket(triage, 0, &bucket) && bucket.count == 3 && bucket.is_inferred);
    assert_string_equal(bucket.name, "wide");
    assert_string_equal(bucket.kind, "use-after-free");
    assert_string_equal(bucket.culprit, "b");
    assert_string_equal(bucket.dumps[0], "b");
    assert_string_equal(bucket.dumps[2], "d");
    size_t count;
    assert_string_equal(rv_get_bucket_kind(triage, 0, 0, &count), "null-pointer");
    assert_int_equal(count, 2);
    assert_null(rv_get_bucket_kind(triage, 0, 2, &count));
    assert_true(rv_get_bucket(triage, 1, &bucket));
    assert_string_equal(bucket.name, "y");
    assert_false(rv_get_bucket(triage, 3, &bucket) || rv_get_bucket_kind(triage, 3, 0, &count));
}

TEST(neither_order_nor_reading_meanwhile_matters)
{
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        rv_triage *triage = rv_new_triage();
        for (unsigned added = 0; added != low_bits(COUNT_OF(dumps));) {
            size_t index = random_next(&seed) % COUNT_OF(dumps);
            if (added >> index & 1)
                rv_get_bucket(triage, 0, &(rv_bucket){0});
            else
                add(triage, index);
            added |= 1U << index;
        }
        assert_buckets(triage);
        rv_free_triage(triage);
    }
}

TEST(a_bad_report_costs_only_itself)
{
    rv_triage *triage = rv_new_triage();
    assert_true(
        rv_triage_reports(triage,
                          "{\"bucket\": \"cut\n"
                          "{\"bucket\": \"x\", \"kind\": \"k\", \"culprits\": [{\"text\": \"t\"}]} [1]\n",
                          "file"));
    rv_bucket bucket;
    assert_true(rv_get_bucket(triage, 0, &bucket) && !bucket.is_inferred);
    assert_string_equal(bucket.dumps[0], "file");
    assert_string_equal(bucket.culprit_json, "{\"text\":\"t\"}");
    const char *cause;
    assert_string_equal(rv_get_unexplained(triage, 1, &cause), "file");
    assert_null(rv_get_unexplained(triage, 2, &cause));
    rv_free_triage(triage);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neither_order_nor_reading_meanwhile_matters),
        cmocka_unit_test(a_bad_report_costs_only_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
