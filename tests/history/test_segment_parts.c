/* What lets a long history be taken in parts: reduced frame events, filters, spilling and progress. */
#include "base/filter.h"
#include "base/util.h"
#include "history/frames.h"
#include "history/spill.h"
#include "tests/unit.h"

enum {
    STEPS = 600,
    PAGE_STEPS = 50,
};

/* A random path of calls, returns and gaps, an event at each step. Some returns are from older calls. */
static frame_event_array random_events(uint64_t *seed)
{
    frame_event_array events = {0};
    uint64_t stack[STEPS];
    size_t depth = 0;
    for (step_index index = 0; index < STEPS; index++) {
        uint64_t number = random_next(seed);
        struct frame_event event = {index, 0x1000 + index, .kind = EVENT_CALL};
        if (number % 200 == 0) {
            event.kind = EVENT_GAP;
            depth = 0;
        } else if (number >> 63) {
            stack[depth++] = event.address;
        } else {
            event.kind = EVENT_RETURN;
            event.address = depth ? stack[--depth] : event.address;
        }
        assert_true(array_push(&events, event));
    }
    return events;
}

static void assert_same_stack(const struct frames *ours, const struct frames *theirs, step_index index)
{
    const struct frame *a = frames_at(ours, index), *b = frames_at(theirs, index);
    for (; a && b; a = frames_parent(ours, a), b = frames_parent(theirs, b)) {
        assert_int_equal(a->call, b->call);
        assert_int_equal(a->end, b->end);
        assert_int_equal(a->return_address, b->return_address);
        assert_int_equal(a->depth, b->depth);
    }
    assert_true(!a && !b);
}

TEST(reduced_neighbours_give_a_page_the_frames_of_the_whole_path)
{
    for (uint64_t seed = 1, round = 0; round < 50; round++) {
        frame_event_array all = random_events(&seed), brief = {0};
        step_index own = random_next(&seed) % (STEPS / PAGE_STEPS) * PAGE_STEPS;
        for (step_index first = 0; first < STEPS; first += PAGE_STEPS) {
            frame_event_array page = {0};
            assert_true(array_append(&page, all.items + first, PAGE_STEPS));
            assert_true(first == own || frame_events_reduce(&page, NULL, NULL));
            assert_true(array_append(&brief, page.items, page.count));
            array_free(&page);
        }
        assert_true(brief.count < STEPS / 2);
        CLEANUP(frames_free) struct frames whole, placed;
        assert_true(frames_build(&whole, &all, STEPS, NULL, NULL));
        assert_true(frames_build(&placed, &brief, STEPS, NULL, NULL));
        for (step_index index = own; index < own + PAGE_STEPS; index++)
            assert_same_stack(&placed, &whole, index);
        array_free(&all);
        array_free(&brief);
    }
}

TEST(shrunk_filter_has_every_key_and_few_others)
{
    enum {
        KEYS = 3000
    };
    struct filter filter;
    assert_true(filter_open(&filter, 100 * KEYS));
    for (uint64_t key = 0; key < KEYS; key++)
        filter_add(&filter, 8 * key);
    filter_shrink(&filter);
    assert_true(filter.word_count < KEYS);
    size_t others = 0;
    for (uint64_t key = 0; key < KEYS; key++) {
        assert_true(filter_may_have(&filter, 8 * key));
        others += filter_may_have(&filter, 8 * (KEYS + key));
    }
    assert_true(others < KEYS / 30);
    free(filter.words);
}

TEST(spilled_blocks_read_as_they_were_kept)
{
    enum {
        BLOCKS = 300,
        SIZE = 1000
    };
    struct spill spill = {.room = 10 * SIZE};
    const uint8_t *kept[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        void *block = malloc(SIZE);
        assert_non_null(block);
        kept[i] = spill_keep(&spill, memset(block, i, SIZE), SIZE);
    }
    assert_int_equal(spill.unspilled.count, 10);
    for (int i = 0; i < BLOCKS; i++) {
        spill_note_use(&spill);
        assert_true(kept[i][0] == (uint8_t)i && kept[i][SIZE - 1] == (uint8_t)i);
    }
    spill_close(&spill);
}

struct listener {
    uint64_t done, total;
    bool stops;
};

static bool listen_to(void *context, uint64_t done, uint64_t total)
{
    struct listener *listener = context;
    listener->done = done;
    listener->total = total;
    return !listener->stops;
}

TEST(the_outermost_task_is_reported_and_a_stop_lasts_until_it_is_taken)
{
    struct listener listener = {0};
    struct work work = {listen_to, &listener};
    struct task outer = task_begin(&work, 1 << 30), inner = task_begin(&work, 1 << 20);
    task_note(&outer, 7);
    assert_true(task_report(&inner, 1000));
    assert_true(listener.done == 7 && listener.total == 1 << 30);
    listener.stops = true;
    assert_false(task_report(&inner, 2000));
    listener.stops = false;
    task_end(&inner);
    assert_false(task_report(&outer, 8));
    task_end(&outer);
    struct error error;
    assert_false(work_succeeded(&work, &error));
    assert_non_null(strstr(error.message, "interrupted"));

    outer = task_begin(&work, 1 << 21);
    assert_true(task_report(&outer, 1));
    task_end(&outer);
    assert_true(listener.done == 1 << 21 && work_succeeded(&work, &error));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reduced_neighbours_give_a_page_the_frames_of_the_whole_path),
        cmocka_unit_test(shrunk_filter_has_every_key_and_few_others),
        cmocka_unit_test(spilled_blocks_read_as_they_were_kept),
        cmocka_unit_test(the_outermost_task_is_reported_and_a_stop_lasts_until_it_is_taken),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
