/* The event that we ask of the driver, and the reading of its ring. */
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/util.h"
#include "recorder/pt/ring.h"
#include "tests/unit.h"

enum {
    PT = 1 << 0,
    MTC = 1 << 9,
    TSC = 1 << 10,
    PTW = 1 << 12,
    BRANCH = 1 << 13,
    MTC_PERIOD = 14,
    PSB_PERIOD = 24,
    RING = PAGE_BYTES,
};

static const char *const skylake[][2] = {
    {"type", "8"},
    {"max_nonturbo_ratio", "34"},
    {"tsc_art_ratio", "284:2"},
    {"format/pt", "config:0"},
    {"format/mtc", "config:9"},
    {"format/tsc", "config:10"},
    {"format/ptw", "config:12"},
    {"format/branch", "config:13"},
    {"format/mtc_period", "config:14-17"},
    {"format/psb_period", "config:24-27"},
    {"caps/psb_cyc", "1"},
    {"caps/psb_periods", "3f"},
    {"caps/mtc", "1"},
    {"caps/mtc_periods", "249"},
    {"caps/ptwrite", "0"},
};

static char folder[32];

/* NULL removes the file. */
static void put(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text ?: "");
    fclose(file);
    if (!text)
        unlink(name);
}

static int make_tree(void **state UNUSED)
{
    snprintf(folder, sizeof folder, "/tmp/sysfs-XXXXXX");
    if (!mkdtemp(folder) || chdir(folder) || mkdir("format", 0700) || mkdir("caps", 0700))
        return -1;
    for (size_t i = 0; i < COUNT_OF(skylake); i++)
        put(skylake[i][0], skylake[i][1]);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(path);
}

static int remove_tree(void **state UNUSED)
{
    return chdir("/") || nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static uint64_t config_for(size_t ring_size)
{
    struct pmu pmu;
    assert_true(pmu_read(folder, &pmu, &(struct error){0}));
    return pmu_event(&pmu, ring_size).config;
}

TEST(skylake_has_timing_and_frequent_sync_points)
{
    struct pmu pmu;
    assert_true(pmu_read(folder, &pmu, &(struct error){0}));
    struct perf_event_attr event = pmu_event(&pmu, 256 << 10);
    assert_true(event.type == 8 && event.disabled && event.pinned && !event.inherit);
    assert_int_equal(event.config, PT | BRANCH | TSC | MTC | 6 << MTC_PERIOD | 3 << PSB_PERIOD);
    assert_true(pmu.cpu.cpuid_15_ebx == 284 && pmu.cpu.cpuid_15_eax == 2);
    assert_true(pmu.cpu.mtc_frequency == 6 && pmu.cpu.nominal_frequency == 34);
    assert_int_equal(config_for(64 << 10) >> PSB_PERIOD, 1);
    assert_int_equal(config_for(4 << 10) >> PSB_PERIOD, 0);
}

TEST(broadwell_is_asked_for_nothing_that_it_lacks)
{
    put("caps/psb_cyc", "0");
    put("caps/mtc", "0");
    assert_int_equal(config_for(256 << 10), PT | BRANCH | TSC);
    put("format/pt", NULL);
    assert_int_equal(config_for(256 << 10), TSC);
}

TEST(periods_are_among_those_allowed)
{
    put("caps/mtc_periods", "200");
    put("caps/psb_periods", "35");
    put("caps/ptwrite", "1");
    assert_int_equal(config_for(256 << 10),
                     PT | BRANCH | TSC | PTW | MTC | 9 << MTC_PERIOD | 2 << PSB_PERIOD);
    put("tsc_art_ratio", "0:0");
    assert_false(config_for(256 << 10) & MTC);
}

TEST(a_strange_or_missing_driver_is_refused)
{
    struct error error;
    put("format/tsc", "config1:3,7");
    assert_false(pmu_read(folder, &(struct pmu){0}, &error));
    assert_non_null(strstr(error.message, "format/tsc"));
    put("type", NULL);
    assert_false(pmu_read(folder, &(struct pmu){0}, &error));
    assert_non_null(strstr(error.message, "Intel PT"));
}

TEST(ring_unwraps_at_every_position)
{
    static uint8_t written[3 * RING], ring[RING];
    struct trace trace = {0};
    uint64_t seed = 1;
    for (size_t count = 1; count <= sizeof written; count++) {
        uint64_t random = random_next(&seed);
        ring[(count - 1) % RING] = written[count - 1] = count > 1 && random % 3 == 0 ? 0 : random >> 8 | 1;
        assert_true(trace_unwrap(&trace, ring, RING, count % RING));
        size_t oldest = count - MIN(count, RING);
        while (!written[oldest])
            oldest++;
        assert_int_equal(trace.bytes.count, count - oldest);
        assert_int_equal(memcmp(trace.bytes.items, written + oldest, count - oldest), 0);
        assert_true(trace.is_whole ? count < RING : count > RING / 2);
    }
    array_free(&trace.bytes);
}

static void add_sync_point(struct trace *trace, uint8_t time)
{
    for (int i = 0; i < 8; i++)
        assert_true(array_append(&trace->bytes, "\x02\x82", 2));
    const uint8_t rest[] = {0x19, time, 0, 0, 0, 0, 0, 0, 0x02, 0x23, 0x06};
    assert_true(array_append(&trace->bytes, rest, sizeof rest));
}

TEST(trace_starts_at_the_first_sync_point_after_a_time)
{
    struct trace trace = {.is_whole = true};
    for (int time = 10; time <= 30; time += 10)
        add_sync_point(&trace, time);
    size_t piece = trace.bytes.count / 3;
    trace_drop_before(&trace, 0);
    assert_true(trace.is_whole && trace.bytes.count == 3 * piece);
    trace_drop_before(&trace, 11);
    assert_true(!trace.is_whole && trace.bytes.count == 2 * piece && trace.bytes.items[17] == 20);
    trace_drop_before(&trace, UINT64_MAX);
    assert_int_equal(trace.bytes.count, 0);
    trace.is_whole = array_push(&trace.bytes, 0x06);
    add_sync_point(&trace, 40);
    trace_drop_before(&trace, 0);
    assert_true(!trace.is_whole && trace.bytes.count == piece);
    array_free(&trace.bytes);
}

enum {
    REFUSED_RIGHTLY,
    REFUSED_WRONGLY,
    NOT_REFUSED_FOR_MEMORY,
};

static int lock_too_much(void)
{
    struct perf_event_attr dummy = {PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY};
    struct event event;
    struct error error;
    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){0}) || (!geteuid() && setuid(65534)) ||
        !event_open(&event, dummy, 0, 0, &error) || event_open(&event, dummy, 0, 256 << 20, &error))
        return NOT_REFUSED_FOR_MEMORY;
    return errno == ENOMEM && strstr(error.message, "ulimit -l") ? REFUSED_RIGHTLY : REFUSED_WRONGLY;
}

TEST(memory_that_cannot_be_locked_asks_for_a_smaller_ring)
{
    int status;
    pid_t child = fork();
    if (!child)
        _exit(lock_too_much());
    assert_true(waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (WEXITSTATUS(status) == NOT_REFUSED_FOR_MEMORY)
        skip();
    assert_int_equal(WEXITSTATUS(status), REFUSED_RIGHTLY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(skylake_has_timing_and_frequent_sync_points, make_tree, remove_tree),
        cmocka_unit_test_setup_teardown(broadwell_is_asked_for_nothing_that_it_lacks, make_tree, remove_tree),
        cmocka_unit_test_setup_teardown(periods_are_among_those_allowed, make_tree, remove_tree),
        cmocka_unit_test_setup_teardown(a_strange_or_missing_driver_is_refused, make_tree, remove_tree),
        cmocka_unit_test(ring_unwraps_at_every_position),
        cmocka_unit_test(trace_starts_at_the_first_sync_point_after_a_time),
        cmocka_unit_test(memory_that_cannot_be_locked_asks_for_a_smaller_ring),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
