#include <cstdlib>
#include <gtest/gtest.h>

static int table[10];

static __attribute__((noinline)) void put(int key, int value)
{
    table[key] = key == 7 ? value + 1 : value; /* bug */
}

TEST(Table, Skips)
{
    GTEST_SKIP();
}

TEST(Table, Dies)
{
    EXPECT_DEATH(abort(), "");
}

TEST(Table, Fails)
{
    for (int i = 0; i < 10; i++)
        put(i, i);
    EXPECT_EQ(table[7], 7); /* check */
}

TEST(Table, RunsOn)
{
    for (volatile int i = 0; i < 3000000; i++)
        put(0, i);
}
