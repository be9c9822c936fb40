#include <string.h>

#include "base/condition.h"
#include "base/registers.h"
#include "base/util.h"
#include "tests/unit.h"

/* clang-format off */
enum {
    ADD = 2, SUB, MUL, DIV, UDIV, REM, UREM, LSH, RSH, URSH,
    NOT = 0x0e, AND, OR, XOR, INVERT, EQUAL, LESS, ULESS, EXT, REF8, REF16, REF32, REF64,
    IF = 0x20, GOTO, CONST8, CONST16, CONST32, CONST64, REG, END, DUP, POP, ZERO_EXT, SWAP, GETV,
    PICK = 0x32, ROT,
};
/* clang-format on */

/* Each register but r15 holds its own number, and only address 16 is known. */
static bool read_register(void *context UNUSED, unsigned reg, uint64_t *value)
{
    *value = reg;
    return reg != R_R15;
}

static bool read_memory(void *context UNUSED, uint64_t address, unsigned size, uint64_t *value)
{
    *value = 0x1122334455667788 & low_bits(8 * size);
    return address == 16;
}

static const struct condition_state machine = {read_register, read_memory};

#define MAY_HOLD(...) condition_may_hold((uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[]){__VA_ARGS__}, &machine)
#define BYTE(number) CONST8, (uint8_t)(number), EXT, 8
/* A failure would pass for "true", so the difference is asked for too. */
#define GIVES(number, ...)                                                                                   \
    assert_true(MAY_HOLD(__VA_ARGS__, BYTE(number), EQUAL, END) &&                                           \
                !MAY_HOLD(__VA_ARGS__, BYTE(number), SUB, END))
#define IS_UNDECIDED(...) assert_true(MAY_HOLD(__VA_ARGS__, CONST8, 0, END))

TEST(arithmetic_is_that_of_c)
{
    GIVES(-7 + 2, BYTE(-7), BYTE(2), ADD);
    GIVES(-7 * 2, BYTE(-7), BYTE(2), MUL);
    GIVES(-7 / 2, BYTE(-7), BYTE(2), DIV);
    GIVES(-7 % 2, BYTE(-7), BYTE(2), REM);
    GIVES(0, BYTE(-7), BYTE(-2), UDIV);
    GIVES(1, BYTE(-7), BYTE(2), UREM);
    GIVES(20, BYTE(5), BYTE(2), LSH);
    GIVES(-1, BYTE(-7), BYTE(60), RSH);
    GIVES(15, BYTE(-7), BYTE(60), URSH);
    GIVES((6 & 3) + (6 | 3) + (6 ^ 3), BYTE(6), BYTE(3), AND, BYTE(6), BYTE(3), OR, BYTE(6), BYTE(3), XOR,
          ADD, ADD);
    GIVES(~5, BYTE(5), INVERT);
    GIVES(0, BYTE(5), NOT);
    GIVES(1, BYTE(-1), BYTE(0), LESS);
    GIVES(0, BYTE(-1), BYTE(0), ULESS);
    GIVES(7, BYTE(-1), ZERO_EXT, 3);
    GIVES(-3, BYTE(5), EXT, 3, EXT, 64, ZERO_EXT, 128);
    GIVES(0x12, CONST16, 0x12, 0x34, BYTE(8), URSH);
}

TEST(the_stack_and_jumps)
{
    GIVES(1, BYTE(1), BYTE(2), SWAP, SUB);
    GIVES(9 - (1 - 3), BYTE(1), BYTE(3), BYTE(9), ROT, SUB, SUB);
    GIVES(1, BYTE(1), BYTE(2), PICK, 1);
    GIVES(4, BYTE(2), DUP, ADD, BYTE(9), POP);
    GIVES(5, CONST8, 5, CONST8, 1, IF, 0, 9, CONST8, 6);
    GIVES(6, CONST8, 5, CONST8, 0, IF, 0, 9, CONST8, 6);
}

TEST(registers_have_the_numbers_of_gdb)
{
    GIVES(R_RBX, REG, 0, 1);
    GIVES(R_RSP, REG, 0, 7);
    GIVES(R_RIP, REG, 0, 16);
    GIVES(R_LANE(1, 0), REG, 0, 41);
    GIVES(0x77, BYTE(16), REF16, BYTE(8), URSH);
    GIVES(0x11, BYTE(16), REF64, BYTE(56), URSH);
}

TEST(what_cannot_be_decided_may_hold)
{
    assert_false(MAY_HOLD(CONST8, 0, END));
    assert_true(condition_may_hold(NULL, 0, &machine));
    assert_true(MAY_HOLD(CONST8, 0));
    IS_UNDECIDED(REG, 0, 15);
    IS_UNDECIDED(REG, 0, 18);
    IS_UNDECIDED(BYTE(17), REF8);
    IS_UNDECIDED(BYTE(1), BYTE(0), REM);
    IS_UNDECIDED(BYTE(1), BYTE(63), LSH, BYTE(-1), DIV);
    IS_UNDECIDED(BYTE(1), BYTE(64), LSH);
    IS_UNDECIDED(GETV, 0, 0);
    IS_UNDECIDED(POP);
    IS_UNDECIDED(BYTE(1), SWAP);
    IS_UNDECIDED(GOTO, 0, 0);
    IS_UNDECIDED(GOTO, 1, 0);
    IS_UNDECIDED(CONST8, 0, GOTO, 0, 0);
}

TEST(any_code_ends_and_only_its_own_end_says_no)
{
    unsigned refusals = 0;
    for (uint64_t seed = 1, round = 0; round < 200000; round++) {
        uint8_t code[24];
        size_t size = random_next(&seed) % sizeof code;
        for (size_t i = 0; i < size; i++)
            code[i] = random_next(&seed) % 3 ? random_next(&seed) % (ROT + 2) : CONST8;
        if (!condition_may_hold(code, size, &machine)) {
            assert_non_null(memchr(code, END, size));
            refusals++;
        }
    }
    assert_true(refusals);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(arithmetic_is_that_of_c),
        cmocka_unit_test(the_stack_and_jumps),
        cmocka_unit_test(registers_have_the_numbers_of_gdb),
        cmocka_unit_test(what_cannot_be_decided_may_hold),
        cmocka_unit_test(any_code_ends_and_only_its_own_end_says_no),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
