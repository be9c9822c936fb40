#define CATCH_CONFIG_MAIN
#if __has_include(<catch2/catch.hpp>)
#include <catch2/catch.hpp>

static int table[10];

static __attribute__((noinline)) void put(int key, int value)
{
    table[key] = key == 7 ? value + 1 : value; /* bug */
}

TEST_CASE("tolerated")
{
    WARN("only a warning");
    CHECK_NOFAIL(table[0] == 1);
}

TEST_CASE("fails")
{
    for (int i = 0; i < 10; i++)
        put(i, i);
    CHECK(table[7] == 7); /* check */
}
#endif
