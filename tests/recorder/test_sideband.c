/* The kernel's real reports of this process's mappings. */
#include <errno.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "base/util.h"
#include "recorder/pt/sideband.h"
#include "recorder/ptrace/tracee.h"
#include "tests/unit.h"

static struct sideband sideband;
static int waker;
static uint8_t *place; /* a page between two that are never executable */

static int set_up(void **state UNUSED)
{
    sideband = (struct sideband){0};
    waker = epoll_create1(0);
    place = (uint8_t *)mmap(NULL, 3 * PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + PAGE_BYTES;
    return 0;
}

static int tear_down(void **state UNUSED)
{
    sideband_free(&sideband);
    return close(waker) || munmap(place - PAGE_BYTES, 3 * PAGE_BYTES);
}

static void watch_this_thread(void)
{
    struct error error;
    if (sideband_add(&sideband, gettid(), waker, &error))
        return;
    assert_true(errno == EACCES || errno == EPERM || errno == ENOSYS);
    skip();
}

static uint64_t packet_time(void)
{
    return read_clock() & low_bits(TSC_PACKET_BITS);
}

static void map_code(void)
{
    assert_ptr_equal(mmap(place, PAGE_BYTES, PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0),
                     place);
}

static const struct code_mapping *mapping_at(const void *address)
{
    array_for_each (logged, &sideband.log.current)
        if (logged->mapping.start <= (uintptr_t)address && (uintptr_t)address < logged->mapping.end)
            return &logged->mapping;
    return NULL;
}

TEST(log_begins_with_what_is_mapped)
{
    watch_this_thread();
    const struct code_mapping *own = mapping_at(set_up);
    assert_true(own && own->inode && !own->time && strstr(own->path, "test_sideband"));
    assert_null(mapping_at(place));
}

TEST(mappings_wake_us_and_have_their_time_across_many_wraps)
{
    watch_this_thread();
    unsigned within = 0;
    for (uint32_t round = 0; round < 1000; round++) {
        uint64_t before = packet_time();
        map_code();
        uint64_t after = packet_time();
        assert_int_equal(epoll_wait(waker, &(struct epoll_event){0}, 1, 60000), 1);
        sideband_drain(&sideband);
        within += before <= mapping_at(place)->time && mapping_at(place)->time <= after;
        assert_int_equal(sideband.log.generation, round);
    }
    /* All attempts to read the two clocks together may be interrupted. */
    assert_in_range(within, 950, 1000);
    assert_int_equal(sideband.complete_since, 0);
}

static void *map_in_turn(void *barrier)
{
    pthread_barrier_wait(barrier);
    struct error error;
    bool is_watched = sideband_add(&sideband, gettid(), waker, &error);
    for (int i = 0; i < 20; i++) {
        pthread_barrier_wait(barrier);
        pthread_barrier_wait(barrier);
        map_code();
    }
    if (is_watched)
        sideband_remove(&sideband, gettid());
    return NULL;
}

TEST(threads_are_merged_in_order_of_time)
{
    watch_this_thread();
    pthread_barrier_t barrier;
    pthread_t other;
    pthread_barrier_init(&barrier, NULL, 2);
    assert_int_equal(pthread_create(&other, NULL, map_in_turn, &barrier), 0);
    pthread_barrier_wait(&barrier);
    for (int i = 0; i < 20; i++) {
        pthread_barrier_wait(&barrier);
        map_code();
        pthread_barrier_wait(&barrier);
    }
    pthread_join(other, NULL);
    assert_true(sideband.sources.count == 1 && sideband.log.replaced.count == 39);
    array_for_each (logged, &sideband.log.replaced)
        assert_true(logged->mapping.time <= logged->end_time);
}

TEST(lost_reports_start_the_log_afresh)
{
    watch_this_thread();
    for (int i = 0; i < 1000; i++)
        map_code();
    uint64_t before = read_clock();
    sideband_drain(&sideband);
    assert_in_range(sideband.complete_since, before, read_clock());
    assert_true(!sideband.log.replaced.count && mapping_at(place) && mapping_at(set_up));
    uint64_t since = sideband.complete_since;
    map_code();
    sideband_drain(&sideband);
    assert_true(sideband.log.replaced.count == 1 && sideband.complete_since == since);
}

TEST(log_stays_bounded)
{
    watch_this_thread();
    for (int i = 0; i < 6000; i++) {
        map_code();
        sideband_drain(&sideband);
    }
    assert_true(sideband.complete_since && sideband.log.replaced.count < 3000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(log_begins_with_what_is_mapped, set_up, tear_down),
        cmocka_unit_test_setup_teardown(mappings_wake_us_and_have_their_time_across_many_wraps, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(threads_are_merged_in_order_of_time, set_up, tear_down),
        cmocka_unit_test_setup_teardown(lost_reports_start_the_log_afresh, set_up, tear_down),
        cmocka_unit_test_setup_teardown(log_stays_bounded, set_up, tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
