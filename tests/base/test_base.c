#include "base/array.h"
#include "base/cursor.h"
#include "base/map.h"
#include "base/text.h"
#include "base/util.h"
#include "tests/unit.h"

TEST(array_keeps_items_as_it_grows)
{
    ARRAY(int) squares = {0};
    for (int i = 0; i < 1000; i++)
        assert_true(array_push(&squares, i * i));
    assert_int_equal(FIRST_WHERE(i, squares.count, squares.items[i] >= 1000), 32);
    assert_false(array_reserve(&squares, SIZE_MAX - 5));
    assert_int_equal(array_last(&squares), 999 * 999);
    array_free(&squares);
}

TEST(map_finds_what_was_put)
{
    struct map map = {0};
    uint64_t seed = 1;
    for (uint32_t i = 1; i < 5000; i++)
        assert_true(map_put(&map, random_next(&seed), i));
    seed = 1;
    for (uint32_t i = 1; i < 5000; i++)
        assert_int_equal(map_get(&map, random_next(&seed)), i);
    assert_int_equal(map_get(&map, 0), 0);
    map_free(&map);
}

TEST(cursor_overrun_sticks)
{
    struct cursor cursor = cursor_over("\x81\x01\x07unended", 10);
    assert_int_equal(cursor_uleb128(&cursor), 129);
    assert_int_equal(cursor_uint(&cursor, 1), 7);
    assert_string_equal(cursor_string(&cursor), "");
    assert_int_equal(cursor_uint(&cursor, 1), 0);
    assert_true(cursor.overrun);
}

TEST(text_cannot_steer_a_terminal)
{
    AUTO_FREE char *shown = NULL;
    size_t size;
    FILE *stream = open_memstream(&shown, &size);
    text_print(stream, "caf\xc3\xa9\x1b[2J\xc2\x9b\xc0\xaf");
    fclose(stream);
    assert_string_equal(shown, "caf\xc3\xa9\\x1b[2J\\xc2\\x9b\\xc0\\xaf");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(array_keeps_items_as_it_grows),
        cmocka_unit_test(map_finds_what_was_put),
        cmocka_unit_test(cursor_overrun_sticks),
        cmocka_unit_test(text_cannot_steer_a_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
