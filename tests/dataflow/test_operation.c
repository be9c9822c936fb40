#include "base/util.h"
#include "dataflow/graph/operation.h"
#include "tests/unit.h"

static const struct bits unknown = {0, 0};

/* Favours what rules treat specially: small numbers, single bits, and runs of ones. */
static uint64_t random_value(uint64_t *seed)
{
    uint64_t value = random_next(seed), other = random_next(seed);
    unsigned shift = random_next(seed) % 64;
    const uint64_t kinds[] = {
        value,         value >> shift, ~(value >> shift),    value << shift,
        value & other, value % 70,     UINT64_C(1) << shift, value & 0x8001018000ff0100};
    return kinds[random_next(seed) % COUNT_OF(kinds)];
}

static struct bits partly(uint64_t value, uint64_t *seed)
{
    uint64_t some = random_value(seed);
    const uint64_t kinds[] = {0,     UINT64_MAX,          UINT64_MAX,          some,
                              ~some, low_bits(some % 64), ~low_bits(some % 64)};
    uint64_t known = kinds[random_next(seed) % COUNT_OF(kinds)];
    return (struct bits){value & known, known};
}

static unsigned random_width(enum operation operation, uint64_t *seed)
{
    if (operation >= OP_SHUFFLE)
        return 64;
    if (operation == OP_BYTE_SWAP || random_next(seed) % 4)
        return 8U << random_next(seed) % 4;
    return 1 + random_next(seed) % 64;
}

static void check_sound(enum operation operation, uint64_t *seed)
{
    unsigned width = random_width(operation, seed);
    uint64_t truth[4] = {0, random_value(seed), random_value(seed), random_value(seed)};
    if (random_next(seed) % 4 == 0)
        truth[2] = truth[1] ^ (random_value(seed) & random_value(seed));
    if (operation > OP_SHUFFLE)
        truth[3] = 8U << random_next(seed) % 4;
    else if (operation == OP_SELECT || random_next(seed) % 2)
        truth[3] &= 1;
    truth[0] = operation_evaluate(operation, width, truth[1], truth[2], truth[3]);

    struct bits values[4];
    for (int i = 0; i < 4; i++)
        values[i] = partly(truth[i], seed);
    for (int round = 0; round < 3; round++) {
        bool sound = operation_deduce(operation, width, values);
        for (int i = 0; i < 4; i++)
            sound &= values[i].value == (truth[i] & values[i].known);
        if (!sound)
            fail_msg("operation %d of width %u on %lx, %lx, %lx", operation, width, truth[1], truth[2],
                     truth[3]);
    }
}

TEST(no_rule_derives_a_wrong_bit)
{
    uint64_t seed = 1;
    for (int operation = 0; operation < OP_COUNT; operation++)
        for (int i = 0; i < 60000; i++)
            check_sound(operation, &seed);
}

/* Inference tries assumptions, so rules also meet values that cannot all hold. */
TEST(contradictions_are_survived_and_complete_ones_found)
{
    uint64_t seed = 2;
    for (int i = 0; i < 300000; i++) {
        enum operation operation = i % OP_COUNT;
        unsigned width = random_width(operation, &seed);
        struct bits v[4];
        for (int j = 0; j < 4; j++)
            v[j] = partly(random_value(&seed), &seed);
        bool complete = bits_complete(v[1]) && bits_complete(v[2]) && bits_complete(v[3]);
        uint64_t result = operation_evaluate(operation, width, v[1].value, v[2].value, v[3].value);
        bool holds = (result & v[0].known) == v[0].value;
        bool accepted = operation_deduce(operation, width, v);
        if (complete)
            assert_int_equal(accepted, holds);
    }
}

/* What is common to all solutions of 4-bit operands. False if there are none. */
static bool solve(enum operation operation, const struct bits given[3], struct bits best[3])
{
    bool found = false;
    for (uint64_t pair = 0; pair < 256; pair++) {
        uint64_t truth[3] = {operation_evaluate(operation, 4, pair, pair >> 4, 0), pair & 15, pair >> 4};
        bool fits = true;
        for (int i = 0; i < 3; i++)
            fits &= (truth[i] & given[i].known) == given[i].value;
        for (int i = 0; fits && i < 3; i++) {
            best[i].known = found ? best[i].known & ~(best[i].value ^ truth[i]) : 15;
            best[i].value = truth[i] & best[i].known;
        }
        found |= fits;
    }
    return found;
}

TEST(common_rules_find_every_bit_that_follows)
{
    static const enum operation operations[] = {OP_ADD, OP_SUB, OP_AND,   OP_OR,    OP_XOR,
                                                OP_SHL, OP_SHR, OP_EQUAL, OP_BELOW, OP_LESS};
    uint64_t seed = 3;
    for (size_t n = 0; n < 30000; n++) {
        enum operation operation = operations[n % COUNT_OF(operations)];
        struct bits values[4] = {0}, best[3];
        for (int i = 0; i < 3; i++) {
            values[i].known = random_next(&seed) & 15;
            values[i].value = random_next(&seed) & values[i].known;
        }
        bool solvable = solve(operation, values, best), accepted = true;
        for (int round = 0; accepted && round < 4; round++)
            accepted = operation_deduce(operation, 4, values);
        assert_int_equal(accepted, solvable);
        for (int i = 0; solvable && i < 3; i++)
            assert_int_equal(values[i].known & 15, best[i].known);
    }
}

static void assert_operand(enum operation operation, uint64_t result, struct bits a, uint64_t b, uint64_t c,
                           struct bits expected)
{
    struct bits values[4] = {bits_constant(result), a, bits_constant(b), bits_constant(c)};
    assert_true(operation_deduce(operation, 64, values));
    assert_int_equal(values[1].known, expected.known);
    assert_int_equal(values[1].value, expected.value);
}

TEST(results_give_operands)
{
    assert_operand(OP_MUL, 7 * UINT64_C(0x123456789abcdef1), unknown, 7, 0,
                   bits_constant(0x123456789abcdef1));
    assert_operand(OP_MUL, 2400, unknown, 24, 0, (struct bits){100, low_bits(61)});
    assert_operand(OP_MUL_HIGH, 5, unknown, UINT64_C(1) << 60, 0, (struct bits){80, ~low_bits(4)});
    assert_operand(OP_TRAILING_ZEROS, 4, unknown, 0, 0, (struct bits){16, 31});
    assert_operand(OP_LEADING_ZEROS, 60, unknown, 0, 0, (struct bits){8, ~low_bits(3)});
    assert_operand(OP_SIGN_EXTEND, -2, unknown, 8, 0, (struct bits){0xfe, 0xff});
    assert_operand(OP_EXTRACT, 2, unknown, 0x8080, 0, (struct bits){0x8000, 0x8080});
    assert_operand(OP_EACH_EQUAL, 0xff00, unknown, 0x4142, 8, (struct bits){0x4100, 0xff00});
}

TEST(a_selection_decides_its_condition)
{
    struct bits values[4] = {bits_constant(4), unknown, {1, 1}, {0, ~UINT64_C(1)}};
    assert_true(operation_deduce(OP_SELECT, 64, values));
    assert_int_equal(values[3].value, 1);
    assert_int_equal(values[1].value, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_rule_derives_a_wrong_bit),
        cmocka_unit_test(contradictions_are_survived_and_complete_ones_found),
        cmocka_unit_test(common_rules_find_every_bit_that_follows),
        cmocka_unit_test(results_give_operands),
        cmocka_unit_test(a_selection_decides_its_condition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
