/* Random expressions, built as terms and computed as numbers side by side. */
#include <sys/mman.h>

#include "solver/executor/state.h"
#include "tests/unit.h"

enum {
    VARIABLES = 4,
    NODES = 24,
};

struct node {
    enum operation operation;
    unsigned width, operands[3];
    bool is_number;
    uint64_t truth;
    struct value value;
};

struct trial {
    struct launch launch;
    struct world world;
    struct state *state;
    struct node nodes[NODES];
    uint64_t seed;
};

static struct trial *open_trial(void)
{
    static const struct guide guide;
    struct trial *trial = calloc(1, sizeof *trial);
    assert_true(world_open(&trial->world, &trial->launch, NULL, &(struct budget){1e6, UINT32_MAX, 100000},
                           &(struct error){0}));
    trial->state = state_create(&trial->world, &guide);
    return trial;
}

static void close_trial(struct trial *trial)
{
    state_free(trial->state);
    world_close(&trial->world);
    free(trial);
}

static uint64_t pick(struct trial *trial, uint64_t count)
{
    return random_next(&trial->seed) % count;
}

static uint64_t telling_number(struct trial *trial)
{
    const uint64_t numbers[] = {
        pick(trial, 3),  8 * pick(trial, 8), low_bits(pick(trial, 65)),      -pick(trial, 300),
        pick(trial, 66), 0xcccccccccccccccd, UINT64_C(1) << pick(trial, 64), random_next(&trial->seed)};
    return numbers[pick(trial, COUNT_OF(numbers))];
}

static uint64_t compute(const struct node *node, const uint64_t *numbers)
{
    return node->is_number ? node->truth
                           : operation_evaluate(node->operation, node->width, numbers[node->operands[0]],
                                                numbers[node->operands[1]], numbers[node->operands[2]]);
}

/* With `assumes`, some true values are assumed along the way. */
static void build(struct trial *trial, bool assumes)
{
    struct node *nodes = trial->nodes;
    uint64_t truths[NODES];
    constraints_free(&trial->state->constraints);
    trial->state->constraints = constraints_empty(&trial->world.reasoner);
    for (unsigned i = 0; i < NODES; i++) {
        struct node *node = &nodes[i];
        *node = (struct node){pick(trial, 2) ? pick(trial, OP_BLEND + 1) : pick(trial, OP_COUNT),
                              8 << pick(trial, 4), .is_number = i % 4 == 0};
        if (i < VARIABLES) {
            *node = (struct node){.truth = (uint8_t)telling_number(trial),
                                  term_input_byte(terms_of(trial->state), SOURCE_INPUT, i)};
        } else if (node->is_number) {
            node->value = number_value(node->truth = i == VARIABLES ? 8 : telling_number(trial));
        } else {
            for (unsigned k = 0; k < 3; k++)
                node->operands[k] = pick(trial, 2) ? pick(trial, i) : i - 1 - pick(trial, 3);
            if (node->operation == OP_DEPOSIT || node->operation == OP_EXTRACT)
                node->operands[1] = i / 4 * 4;
            if (node->operation == OP_SIGN_EXTEND || node->operation > OP_SHUFFLE)
                node->operands[node->operation == OP_SIGN_EXTEND ? 1 : 2] = VARIABLES;
            node->width = node->operation == OP_SHUFFLE ? 64 : node->width;
            node->truth = compute(node, truths);
            node->value =
                state_apply(trial->state, node->operation, node->width, nodes[node->operands[0]].value,
                            nodes[node->operands[1]].value, nodes[node->operands[2]].value);
        }
        truths[i] = node->truth;
        if (assumes && i >= VARIABLES && !pick(trial, 6))
            assert_true(constraints_assume(&trial->state->constraints, node->value, node->truth));
    }
}

static void set_true_model(struct trial *trial)
{
    for (unsigned i = 0; i < VARIABLES; i++)
        model_set(&trial->state->constraints, trial->nodes[i].value.term, trial->nodes[i].truth);
}

TEST(terms_keep_their_values_and_bounds)
{
    struct trial *trial = open_trial();
    struct constraints *constraints = &trial->state->constraints;
    number_list candidates = {0};
    for (unsigned round = 0; round < 4000; round++) {
        build(trial, round % 2);
        set_true_model(trial);
        for (const struct node *node = trial->nodes; node < trial->nodes + NODES; node++) {
            uint64_t low, high;
            assert_int_equal(constraints_evaluate(constraints, node->value), node->truth);
            assert_int_equal(constraints_evaluate(constraints, constraints_narrow(constraints, node->value)),
                             node->truth);
            constraints_range(constraints, node->value, &low, &high);
            assert_true(node->truth >= low && node->truth <= high);
            assert_false(node->truth & ~possible_bits(terms_of(trial->state), node->value));
            if (round % 8 < 2 && candidates_plain(constraints, node->value, 300, &candidates))
                assert_non_null(bsearch(&node->truth, candidates.items, candidates.count, sizeof(uint64_t),
                                        compare_leading_numbers));
        }
    }
    array_free(&candidates);
    close_trial(trial);
}

TEST(a_settled_model_meets_what_was_assumed)
{
    struct trial *trial = open_trial();
    struct constraints *constraints = &trial->state->constraints;
    unsigned settled = 0;
    for (unsigned round = 0; round < 400; round++) {
        build(trial, false);
        for (unsigned i = NODES - 3; i < NODES; i++)
            assert_true(constraints_assume(constraints, trial->nodes[i].value, trial->nodes[i].truth));
        enum verdict verdict = constraints_settle(constraints);
        assert_int_not_equal(verdict, IMPOSSIBLE);
        if (verdict != SATISFIED)
            continue;
        settled++;
        constraints_tidy(constraints);
        uint64_t numbers[NODES];
        for (unsigned i = 0; i < NODES; i++)
            numbers[i] = i < VARIABLES ? model_value(constraints, trial->nodes[i].value.term)
                                       : compute(&trial->nodes[i], numbers);
        for (unsigned i = NODES - 3; i < NODES; i++)
            assert_int_equal(numbers[i], trial->nodes[i].truth);
    }
    assert_true(settled > 300);
    close_trial(trial);
}

/* Each variable has one value left, but is not given as a number, so that Z3 itself must compute. */
TEST(z3_computes_as_we_do)
{
    struct trial *trial = open_trial();
    struct reasoner *reasoner = &trial->world.reasoner;
    for (unsigned round = 0; round < 150; round++) {
        build(trial, false);
        const struct node *node = &trial->nodes[VARIABLES + 1 + pick(trial, NODES / 2)];
        if (!node->value.term)
            continue;
        struct query query = {
            {&(struct constraint){node->value.term, node->truth}, 1}, .effort = INT32_MAX, UNDECIDED};
        cone_begin(&reasoner->terms, &query.cone);
        cone_add(&reasoner->terms, &query.cone, node->value.term, NULL, NULL);
        array_for_each (id, &query.cone) {
            const struct term *term = term_at(&reasoner->terms, *id);
            if (term->operation != TERM_VARIABLE)
                continue;
            struct unknown unknown = {*id, .excluded = {{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}}};
            uint64_t truth = trial->nodes[term->numbers[1]].truth;
            unknown.excluded.words[truth / 64] ^= UINT64_C(1) << truth % 64;
            assert_true(array_push(&query.unknowns, unknown));
        }
        smt_solve(reasoner->smt, &reasoner->terms, &reasoner->budget, &query, 1);
        assert_int_equal(query.verdict, SATISFIED);
        array_free(&query.cone);
        array_free(&query.unknowns);
    }
    close_trial(trial);
}

TEST(a_copy_of_memory_goes_its_own_way)
{
    enum {
        SIZE = 4 * PAGE_BYTES,
        START = 0x7f000000,
    };
    struct trial *trial = open_trial();
    static uint8_t expected[2][SIZE];
    space_map(&trial->state->space, (struct area){START, START + SIZE, PROT_READ | PROT_WRITE});
    struct state *states[2] = {trial->state, state_copy(trial->state)};
    for (unsigned round = 0; round < 20000; round++) {
        uint64_t which = pick(trial, 2), size = 1 + pick(trial, 8), offset = pick(trial, SIZE - 8),
                 number = 0;
        struct value value =
            term_variable(terms_of(trial->state), SOURCE_SYSTEM, round, 8 * size, random_next(&trial->seed));
        memcpy(&number, &expected[which][offset], size);
        assert_int_equal(constraints_evaluate(&states[which]->constraints,
                                              space_load(&states[which]->space, START + offset, size)),
                         number);
        number = constraints_evaluate(&states[which]->constraints, value);
        space_store(&states[which]->space, START + offset, size,
                    pick(trial, 2) ? value : number_value(number));
        memcpy(&expected[which][offset], &number, size);
        if (!pick(trial, 500)) {
            state_free(states[1]);
            states[1] = state_copy(states[0]);
            memcpy(expected[1], expected[0], SIZE);
        }
    }
    state_free(states[1]);
    close_trial(trial);
}

/* As strncmp does: which bytes are equal, and of those which are not NUL. */
TEST(the_place_of_a_mismatch_ties_only_pairs_of_bytes)
{
    struct trial *trial = open_trial();
    struct state *path = trial->state;
    struct value bytes[2][16], equal = {0}, set = {0}, none = {0};
    for (unsigned i = 0; i < 16; i++) {
        bytes[0][i] = term_input_byte(terms_of(path), SOURCE_INPUT, i);
        bytes[1][i] = term_input_byte(terms_of(path), SOURCE_INPUT + 1, i);
        struct value is_equal = state_apply2(path, OP_EQUAL, bytes[0][i], bytes[1][i]),
                     is_set = state_not(path, state_with(path, OP_EQUAL, bytes[0][i], 0));
        equal = state_apply2(path, OP_OR, equal, state_with(path, OP_SHL, is_equal, i));
        set = state_apply2(path, OP_OR, set, state_with(path, OP_SHL, is_set, i));
    }
    struct value mask = state_with(path, OP_ADD, state_apply2(path, OP_AND, equal, set), 1);
    state_assume(path, state_apply(path, OP_TRAILING_ZEROS, 32, mask, none, none), 3);
    assert_true(state_settle(path));
    struct constraints *constraints = &path->constraints;
    for (unsigned i = 0; i < 4; i++)
        assert_int_equal(
            constraints_evaluate(constraints, state_apply2(path, OP_EQUAL, bytes[0][i], bytes[1][i])), i < 3);
    assert_int_not_equal(constraints_group(constraints, bytes[0][0].term),
                         constraints_group(constraints, bytes[0][1].term));
    assert_int_equal(constraints_group(constraints, bytes[0][9].term), 0);
    close_trial(trial);
}

TEST(candidates_may_reach_the_top_of_the_range)
{
    struct trial *trial = open_trial();
    struct value word = term_variable(terms_of(trial->state), SOURCE_SYSTEM, 0, 64, 0);
    struct value address = state_with(trial->state, OP_SHL, word, 60);
    number_list found = {0};
    assert_true(candidates_sampled(&trial->state->constraints, address, NULL, SIZE_MAX / 8, &found));
    assert_int_equal(found.count, 16);
    array_free(&found);
    close_trial(trial);
}

static struct value byte_number(struct trial *trial, unsigned number)
{
    return term_input_byte(terms_of(trial->state), SOURCE_INPUT, number);
}

/* A scanner whose state after each byte comes from a table. Only "zzzzzz" leads to 6, and nothing to 7. */
TEST(a_scanner_is_solved_or_refuted_without_the_solver)
{
    for (unsigned goal = 6; goal <= 7; goal++) {
        struct trial *trial = open_trial();
        struct state *path = trial->state;
        trial->world.reasoner.budget.effort = 100 * 1000 * 1000;
        struct table_entry moves[16];
        for (unsigned i = 0; i < COUNT_OF(moves); i++)
            moves[i] = (struct table_entry){i, number_value(i % 2 ? i / 2 + 1 : 0)};
        struct value mode = number_value(0);
        for (unsigned i = 0; i < 6; i++) {
            struct value kind = state_with(path, OP_EQUAL, byte_number(trial, i), 'z');
            struct value key = state_apply2(path, OP_ADD, state_with(path, OP_MUL, mode, 2), kind);
            mode = term_table(terms_of(path), key, moves, COUNT_OF(moves));
        }
        state_assume(path, state_with(path, OP_BELOW, mode, goal), 0);
        assert_int_equal(constraints_settle(&path->constraints), goal == 6 ? SATISFIED : IMPOSSIBLE);
        assert_true(goal == 7 || constraints_evaluate(&path->constraints, mode) == 6);
        assert_int_equal(trial->world.reasoner.query_count, 0);
        close_trial(trial);
    }
}

TEST(a_text_that_lacks_a_letter_is_mended_without_the_solver)
{
    enum {
        LENGTH = 5000
    };
    struct trial *trial = open_trial();
    struct state *path = trial->state;
    trial->world.reasoner.budget.effort = 100 * 1000 * 1000;
    for (unsigned i = 1; i < LENGTH; i++)
        state_assume(path, state_apply2(path, OP_EQUAL, byte_number(trial, 0), byte_number(trial, i)),
                     i % 9 == 0);
    assert_true(state_settle(path));
    uint64_t letter = constraints_evaluate(&path->constraints, byte_number(trial, 0));
    for (unsigned i = 1; i < LENGTH; i++)
        assert_int_equal(constraints_evaluate(&path->constraints, byte_number(trial, i)) == letter,
                         i % 9 == 0);
    assert_int_equal(trial->world.reasoner.query_count, 0);
    close_trial(trial);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(terms_keep_their_values_and_bounds),
        cmocka_unit_test(a_settled_model_meets_what_was_assumed),
        cmocka_unit_test(z3_computes_as_we_do),
        cmocka_unit_test(the_place_of_a_mismatch_ties_only_pairs_of_bytes),
        cmocka_unit_test(candidates_may_reach_the_top_of_the_range),
        cmocka_unit_test(a_scanner_is_solved_or_refuted_without_the_solver),
        cmocka_unit_test(a_text_that_lacks_a_letter_is_mended_without_the_solver),
        cmocka_unit_test(a_copy_of_memory_goes_its_own_way),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
