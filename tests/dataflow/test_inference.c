/* Inference on random programs of a little machine, against what they really did. */
#include <string.h>

#include "base/util.h"
#include "dataflow/infer.h"
#include "tests/unit.h"

enum {
    BASE = 0x10000,
    TABLE = 0x80000,
    TABLE_BYTES = 8 * PAGE_BYTES,
    BYTES = 256,
    REGISTERS = 4,
    STEPS = 120,
    PROGRAMS = 1500,
};

struct state {
    uint8_t memory[PAGE_BYTES];
    uint64_t registers[REGISTERS];
    node_id nodes[REGISTERS];
};

struct run {
    uint64_t seed;
    struct graph *graph;
    struct memory *memory;
    struct inference *inference;
    struct state now;
    struct {
        uint8_t memory[BYTES];
        uint64_t value; /* that the step gave a register */
        node_id node;
    } past[STEPS];
};

static uint8_t table[TABLE_BYTES];

static struct final_page final_page(void *context, uint64_t address)
{
    struct run *run = context;
    if (address - TABLE < TABLE_BYTES)
        return (struct final_page){PLACE_IMAGE, table + (address - TABLE)};
    return address == BASE ? (struct final_page){PLACE_WRITABLE, run->now.memory}
                           : (struct final_page){PLACE_UNMAPPED};
}

static struct final_word final_word(void *context, uint64_t address)
{
    struct final_page page = final_page(context, address - address % PAGE_BYTES);
    struct final_word word = {page.kind, page.bytes ? 0xff : 0};
    if (page.bytes)
        memcpy(&word.value, page.bytes + address % PAGE_BYTES, sizeof word.value);
    return word;
}

static uint64_t next_writable(void *context UNUSED, uint64_t address)
{
    return address <= BASE ? BASE : 0;
}

static node_id apply(struct run *run, enum operation operation, node_id a, uint64_t b)
{
    return graph_apply(run->graph, operation, 64, a, graph_constant(run->graph, b), 0);
}

static void take_step(struct run *run, struct state *state, uint32_t step)
{
    uint64_t choice = random_next(&run->seed);
    unsigned target = choice % REGISTERS, other = (choice >> 4) % REGISTERS, size = 1 << (choice >> 8) % 4;
    uint64_t mask = choice >> 12 & 1 ? BYTES / 2 - 8 : 0, *value = &state->registers[target];
    struct address address = {apply(run, OP_ADD, apply(run, OP_AND, state->nodes[other], mask), BASE),
                              (choice >> 16) % 32};
    uint8_t *bytes = state->memory + (state->registers[other] & mask) + address.displacement;
    memcpy(run->past[step].memory, state->memory, BYTES);
    memory_begin_step(run->memory, step, 1 + step % 16);
    unsigned kind = (choice >> 24) % 6;
    if (kind < 2) {
        *value = 0;
        memcpy(value, bytes, size);
        state->nodes[target] = memory_load(run->memory, address, size);
    } else if (kind < 4) {
        memcpy(bytes, value, size);
        memory_store(run->memory, address, size, state->nodes[target]);
    } else if (kind == 4) {
        enum operation operation = choice >> 32 & 1 ? OP_SUB : OP_XOR;
        *value = operation_evaluate(operation, 64, *value, state->registers[other], 0);
        state->nodes[target] =
            graph_apply(run->graph, operation, 64, state->nodes[target], state->nodes[other], 0);
    } else {
        graph_assert(run->graph, apply(run, OP_AND, state->nodes[target], 0x18),
                     bits_constant(*value & 0x18));
    }
    graph_propagate(run->graph);
    run->past[step].value = *value;
    run->past[step].node = state->nodes[target];
}

static void start(struct run *run)
{
    run->graph = graph_create();
    run->memory = memory_create(run->graph);
    memory_set_final(run->memory,
                     &(struct final_memory){final_word, run, final_page, next_writable, PAGE_BYTES});
}

static void infer(struct run *run)
{
    run->inference = inference_run(run->memory, &(struct inference_options){0});
}

static void stop(struct run *run)
{
    inference_free(run->inference);
    memory_free(run->memory);
    graph_free(run->graph);
}

static struct state play(struct run *run)
{
    uint64_t seed = run->seed;
    struct state state = {0};
    start(run);
    for (size_t i = 0; i < BYTES; i++)
        state.memory[i] = random_next(&run->seed);
    for (size_t i = 0; i < REGISTERS; i++) {
        state.registers[i] = random_next(&run->seed);
        state.nodes[i] = graph_unknown(run->graph, 64);
    }
    for (uint32_t step = 0; step < STEPS; step++)
        take_step(run, &state, step);
    for (size_t i = 0; i < REGISTERS; i++)
        graph_assert(run->graph, state.nodes[i], bits_constant(state.registers[i]));
    run->seed = seed;
    return state;
}

struct tally {
    size_t exact, right, wrong;
};

static void judge(struct run *run, struct tally *tally, struct partial_value partial, uint64_t truth)
{
    struct assumption assumption;
    assert_int_equal((partial.value ^ truth) & partial.exact, 0);
    assert_true(partial.known == partial.exact ||
                inference_assumption(run->inference, partial.assumption, &assumption));
    tally->exact += partial.exact == UINT64_MAX;
    tally->right += partial.known == UINT64_MAX && partial.value == truth;
    tally->wrong += !!((partial.value ^ truth) & partial.known);
}

TEST(exact_bits_are_right_and_inferred_ones_say_why)
{
    struct tally tally = {0};
    for (uint64_t seed = 0; seed < PROGRAMS; seed++) {
        struct run run = {seed};
        /* The final memory must be there from the first access on. */
        run.now = play(&run);
        stop(&run);
        play(&run);
        run.inference = inference_run(run.memory, &(struct inference_options){.paper_rules = seed % 4 == 0});
        assert_int_equal(graph_contradictions(run.graph), 0);
        for (uint32_t step = 0; step < STEPS; step++) {
            uint64_t offset = random_next(&run.seed) % (BYTES / 2), truth = 0;
            memcpy(&truth, run.past[step].memory + offset, 4);
            judge(&run, &tally, inference_recall(run.inference, step, BASE + offset, 4), truth);
            judge(&run, &tally, graph_partial(run.graph, run.past[step].node), run.past[step].value);
        }
        stop(&run);
    }
    assert_true(tally.exact > PROGRAMS * STEPS / 10 && tally.right > tally.exact &&
                tally.wrong < tally.right / 4);
}

TEST(a_flipped_bit_is_listed_and_never_shown_as_exact)
{
    CLEANUP(stop) struct run run = {.now.memory = {[11] = 0x34, 0x12 ^ 0x40}};
    start(&run);
    memory_begin_step(run.memory, 5, 1);
    memory_store(run.memory, (struct address){graph_constant(run.graph, BASE), 11}, 2,
                 graph_constant(run.graph, 0x1234));
    infer(&run);
    size_t count;
    const struct contradiction *found = inference_contradictions(run.inference, &count);
    assert_int_equal(count, 1);
    assert_true(found->address == BASE + 11 && found->size == 2);
    assert_true(found->expected.value == 0x1234 && found->found.value == 0x5234 &&
                found->found.known == 0xffff);
    assert_true(found->first_step == 5 && found->last_step == UINT32_MAX);
    assert_int_equal(inference_recall(run.inference, 6, BASE + 11, 2).known, ~UINT64_C(0x4000));
}

static struct address at(struct run *run, uint64_t offset)
{
    return (struct address){graph_constant(run->graph, BASE + offset)};
}

static void store_somewhere(struct run *run, uint32_t step, uint64_t value)
{
    memory_begin_step(run->memory, step, 2);
    memory_store(run->memory, (struct address){graph_unknown(run->graph, 64), 8}, 8,
                 graph_constant(run->graph, value));
}

/* Whether a pointer takes the core's value, across a store of unknown address. */
static bool takes_final_value(uint64_t final, bool is_written_through)
{
    CLEANUP(stop) struct run run = {0};
    memcpy(run.now.memory, &final, sizeof final);
    start(&run);
    memory_begin_step(run.memory, 0, 1);
    node_id value = memory_load(run.memory, at(&run, 0), 8);
    memory_load(run.memory, (struct address){value}, 8);
    if (is_written_through)
        memory_store(run.memory, (struct address){value, 24}, 4, graph_unknown(run.graph, 32));
    store_somewhere(&run, 1, 0);
    infer(&run);
    return graph_partial(run.graph, value).known == UINT64_MAX;
}

TEST(no_pointer_that_was_used_is_inferred_to_lead_nowhere)
{
    assert_true(takes_final_value(BASE + 16, false));
    assert_false(takes_final_value(UINT64_C(0x123456789000), false));
}

TEST(no_pointer_that_was_written_through_is_inferred_to_lead_to_constant_data)
{
    assert_true(takes_final_value(BASE + 16, true));
    assert_true(takes_final_value(TABLE, false));
    assert_false(takes_final_value(TABLE, true));
}

TEST(a_word_is_not_shown_with_what_a_later_store_of_unknown_address_wrote)
{
    const uint64_t key = UINT64_C(0x1122334455667788);
    for (uint64_t stored = key - 1; stored <= key; stored++) {
        CLEANUP(stop) struct run run = {0};
        memcpy(run.now.memory, &key, sizeof key);
        start(&run);
        memory_begin_step(run.memory, 0, 1);
        memory_store(run.memory, at(&run, 0), 8, graph_unknown(run.graph, 64));
        store_somewhere(&run, 2, stored);
        infer(&run);
        assert_int_equal(inference_recall(run.inference, 1, BASE, 8).known, stored == key ? 0 : UINT64_MAX);
    }
}

TEST(a_word_that_nothing_touches_is_inferred_across_many_stores)
{
    CLEANUP(stop) struct run run = {.now.memory = {7}};
    start(&run);
    for (uint32_t step = 0; step < 10000; step++)
        store_somewhere(&run, step, step);
    infer(&run);
    struct partial_value value = inference_recall(run.inference, 0, BASE, 8);
    assert_true(value.value == 7 && value.known == UINT64_MAX && !value.exact);
}

TEST(a_store_that_is_placed_late_takes_back_the_final_value_that_crossed_it)
{
    const uint64_t final[] = {5, 0, BASE};
    CLEANUP(stop) struct run run = {0};
    memcpy(run.now.memory, final, sizeof final);
    start(&run);
    memory_begin_step(run.memory, 0, 1);
    node_id pointer = memory_load(run.memory, at(&run, 16), 8);
    node_id overwritten = memory_load(run.memory, at(&run, 0), 8);
    memory_begin_step(run.memory, 1, 2);
    memory_store(run.memory, (struct address){pointer}, 8, graph_constant(run.graph, final[0]));
    infer(&run);
    assert_int_equal(graph_partial(run.graph, pointer).value, BASE);
    assert_int_equal(graph_partial(run.graph, overwritten).known, 0);
}

static node_id load_at(struct run *run, node_id base, int32_t offset, unsigned size)
{
    memory_begin_step(run->memory, 0, 1);
    return memory_load(run->memory, (struct address){base, offset}, size);
}

static void store_at(struct run *run, node_id base, int32_t offset, unsigned size, uint64_t value)
{
    memory_begin_step(run->memory, 0, 2 + offset);
    memory_store(run->memory, (struct address){base, offset}, size, graph_constant(run->graph, value));
}

static void assert_inferred(const struct run *run, node_id node, uint64_t value)
{
    struct partial_value partial = graph_partial(run->graph, node);
    assert_int_equal(partial.value, value);
    assert_true(partial.known == UINT64_MAX && partial.exact != UINT64_MAX);
}

TEST(a_load_of_unknown_address_takes_each_byte_from_its_latest_store)
{
    CLEANUP(stop) struct run run = {0};
    start(&run);
    node_id pointer = graph_unknown(run.graph, 64);
    store_at(&run, pointer, 0, 8, 0x1111111111111111);
    store_at(&run, pointer, 8, 8, 0x2222222222222222);
    store_at(&run, pointer, 6, 4, 0x66554433);
    node_id within = load_at(&run, pointer, 8, 2), across = load_at(&run, pointer, 4, 8);
    infer(&run);
    assert_inferred(&run, within, 0x6655);
    assert_inferred(&run, across, 0x2222665544331111);
}

TEST(an_unknown_drops_out_of_a_difference_but_not_out_of_the_bits_that_differ)
{
    CLEANUP(stop) struct run run = {0};
    start(&run);
    node_id pointer = graph_unknown(run.graph, 64), next = apply(&run, OP_ADD, pointer, 16);
    node_id difference = graph_apply(run.graph, OP_SUB, 64, next, pointer, 0);
    node_id differing = graph_apply(run.graph, OP_XOR, 64, next, pointer, 0);
    load_at(&run, pointer, 0, 8);
    infer(&run);
    assert_inferred(&run, difference, 16);
    assert_int_not_equal(graph_partial(run.graph, differing).known, UINT64_MAX);
}

static void fill_at_random(uint8_t *bytes, size_t size)
{
    for (uint64_t seed = 1; size--;)
        bytes[size] = random_next(&seed);
}

TEST(a_pointer_is_found_in_a_table_some_pages_from_its_known_uses)
{
    const uint64_t offset = 3 * PAGE_BYTES + 40;
    CLEANUP(stop) struct run run = {0};
    fill_at_random(table, sizeof table);
    start(&run);
    node_id pointer = graph_unknown(run.graph, 64);
    for (int32_t i = 0; i < 256; i += 8) {
        uint64_t value;
        memcpy(&value, table + offset + i, sizeof value);
        graph_assert(run.graph, load_at(&run, pointer, i, 8), bits_constant(value));
    }
    store_at(&run, graph_constant(run.graph, BASE), 0, 8, 0);
    memory_load(run.memory, (struct address){graph_constant(run.graph, TABLE)}, 8);
    infer(&run);
    assert_inferred(&run, pointer, TABLE + offset);
}

TEST(a_pointer_is_found_by_the_outcomes_of_comparisons_alone)
{
    enum {
        LENGTH = 128,
        CHOSEN = 5 * LENGTH,
    };
    CLEANUP(stop) struct run run = {0};
    fill_at_random(run.now.memory, sizeof run.now.memory);
    start(&run);
    node_id pointer = graph_unknown(run.graph, 64);
    for (int32_t i = 0; i < LENGTH; i += 2) {
        node_id first = load_at(&run, pointer, i, 1), second = load_at(&run, pointer, i + 1, 1);
        graph_assert(run.graph, graph_apply(run.graph, OP_BELOW, 8, first, second, 0),
                     bits_constant(run.now.memory[CHOSEN + i] < run.now.memory[CHOSEN + i + 1]));
    }
    memory_begin_step(run.memory, 1, 2);
    for (uint64_t offset = 0; offset < PAGE_BYTES; offset += LENGTH)
        memory_load(run.memory, at(&run, offset), 1);
    infer(&run);
    assert_inferred(&run, pointer, BASE + CHOSEN);
}

TEST(a_guess_that_needs_a_risky_link_may_place_the_store_that_made_it_risky)
{
    enum {
        SOURCE = 256,
        TARGET = 1024,
        LENGTH = 256,
    };
    const uint64_t source_address = BASE + SOURCE;
    CLEANUP(stop) struct run run = {0};
    fill_at_random(run.now.memory, sizeof run.now.memory);
    for (size_t i = 0; i < LENGTH; i++)
        run.now.memory[TARGET + i] = ~run.now.memory[SOURCE + i];
    memcpy(run.now.memory, &source_address, sizeof source_address);
    memcpy(run.now.memory + TARGET + LENGTH, &source_address, sizeof source_address);
    start(&run);
    node_id source = load_at(&run, graph_constant(run.graph, BASE), 0, 8);
    node_id target = graph_unknown(run.graph, 64);
    store_at(&run, target, LENGTH, 8, source_address);
    for (int32_t i = 0; i < LENGTH; i += 8) {
        node_id inverse = apply(&run, OP_XOR, load_at(&run, source, i, 8), UINT64_MAX);
        graph_assert_equal(run.graph, load_at(&run, target, i, 8), inverse);
    }
    infer(&run);
    assert_inferred(&run, source, source_address);
    assert_inferred(&run, target, BASE + TARGET);
}

TEST(text_is_not_taken_for_the_upper_half_of_a_pointer)
{
    for (uint32_t half = 0x7f00; half; half <<= 16) {
        CLEANUP(stop) struct run run = {0};
        memcpy(run.now.memory, &half, sizeof half);
        start(&run);
        node_id upper = load_at(&run, graph_constant(run.graph, BASE), 0, 4);
        load_at(&run,
                graph_apply(run.graph, OP_OR, 64, apply(&run, OP_SHL, upper, 32),
                            graph_unknown(run.graph, 32), 0),
                0, 8);
        store_somewhere(&run, 1, 0);
        infer(&run);
        assert_int_equal(graph_partial(run.graph, upper).known == UINT64_MAX, half == 0x7f00);
    }
}

/* A lost pointer, through which so many bytes were read that the core has at `offset`. */
static node_id pointer_to_bytes(struct run *run, size_t offset, int32_t length)
{
    node_id pointer = graph_unknown(run->graph, 64);
    for (int32_t i = 0; i < length; i++)
        graph_assert(run->graph, load_at(run, pointer, i, 1), bits_constant(run->now.memory[offset + i]));
    return pointer;
}

TEST(bytes_far_from_the_rest_of_their_buffer_are_taken_for_a_copy)
{
    enum {
        BUFFER = 96
    };
    for (size_t offset = BUFFER; offset < PAGE_BYTES; offset *= 32) {
        CLEANUP(stop) struct run run = {0};
        fill_at_random(run.now.memory, sizeof run.now.memory);
        start(&run);
        node_id pointer = pointer_to_bytes(&run, offset, 64);
        for (int32_t i = 0; i < BUFFER; i++)
            load_at(&run, graph_constant(run.graph, BASE + i), 0, 1);
        infer(&run);
        assert_int_equal(graph_partial(run.graph, pointer).known == UINT64_MAX, offset == BUFFER);
    }
}

TEST(a_place_is_not_chosen_over_one_that_fits_nearly_as_well)
{
    enum {
        LENGTH = 1024
    };
    for (size_t shared = 0; shared < LENGTH; shared += LENGTH - 8) {
        CLEANUP(stop) struct run run = {0};
        fill_at_random(run.now.memory, sizeof run.now.memory);
        memcpy(run.now.memory + 2 * (size_t)LENGTH, run.now.memory, shared);
        start(&run);
        node_id pointer = pointer_to_bytes(&run, 0, LENGTH);
        infer(&run);
        assert_int_equal(graph_partial(run.graph, pointer).known == UINT64_MAX, !shared);
    }
}

TEST(precedents_alone_do_not_decide_between_two_places_on_which_much_hangs)
{
    enum {
        LENGTH = 512,
        TWIN = 2048,
    };
    for (size_t shared = 0; shared <= LENGTH; shared += LENGTH) {
        CLEANUP(stop) struct run run = {0};
        fill_at_random(run.now.memory, sizeof run.now.memory);
        memcpy(run.now.memory + TWIN, run.now.memory, shared);
        start(&run);
        node_id pointer = graph_unknown(run.graph, 64);
        for (int32_t i = 0; i < LENGTH; i++) {
            memory_begin_step(run.memory, 0, 1 + i);
            graph_assert(run.graph, memory_load(run.memory, (struct address){pointer, i}, 1),
                         bits_constant(run.now.memory[i]));
            for (int precedent = 0; i < 8 && precedent < 16; precedent++)
                memory_load(run.memory, at(&run, i), 1);
        }
        infer(&run);
        assert_int_equal(graph_partial(run.graph, pointer).known == UINT64_MAX, !shared);
    }
}

TEST(a_pointer_into_the_heap_is_not_taken_for_an_invariant)
{
    for (uint64_t value = BASE; value <= TABLE; value += TABLE - BASE) {
        CLEANUP(stop) struct run run = {0};
        start(&run);
        struct invariant invariant = {graph_unknown(run.graph, 64), .count = 32};
        for (uint32_t call = 0; call < invariant.count; call++)
            invariant.samples[call] = (struct sample){graph_constant(run.graph, value), call};
        load_at(&run, invariant.node, 0, 1);
        run.inference = inference_run(
            run.memory, &(struct inference_options){.invariants = &invariant, .invariant_count = 1});
        assert_int_equal(graph_partial(run.graph, invariant.node).known == UINT64_MAX, value == TABLE);
    }
}

/* As the head of a free list is, by an instruction that also has stores of unknown address. */
static node_id pass_through_word(struct run *run, node_id value)
{
    memory_begin_step(run->memory, 0, 2);
    memory_store(run->memory, at(run, 0), 8, value);
    for (int i = 0; i < 8; i++)
        memory_store(run->memory, (struct address){graph_unknown(run->graph, 64)}, 8,
                     graph_unknown(run->graph, 64));
    return load_at(run, graph_constant(run->graph, BASE), 0, 8);
}

TEST(what_is_found_through_a_pointer_bears_out_every_risky_link_that_gave_it)
{
    enum {
        OBJECT = 2048
    };
    for (int32_t seen = 0; seen <= 32; seen += 32) {
        CLEANUP(stop) struct run run = {0};
        fill_at_random(run.now.memory, sizeof run.now.memory);
        start(&run);
        node_id pointer = graph_unknown(run.graph, 64);
        node_id last = pass_through_word(&run, pass_through_word(&run, pass_through_word(&run, pointer)));
        graph_assert(run.graph, last, bits_constant(BASE + OBJECT));
        for (int32_t i = 0; i < seen; i += 8) {
            uint64_t value;
            memcpy(&value, run.now.memory + OBJECT + i, sizeof value);
            graph_assert(run.graph, load_at(&run, pointer, i, 8), bits_constant(value));
        }
        infer(&run);
        assert_int_equal(graph_partial(run.graph, pointer).value, seen ? BASE + OBJECT : 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exact_bits_are_right_and_inferred_ones_say_why),
        cmocka_unit_test(a_flipped_bit_is_listed_and_never_shown_as_exact),
        cmocka_unit_test(no_pointer_that_was_used_is_inferred_to_lead_nowhere),
        cmocka_unit_test(no_pointer_that_was_written_through_is_inferred_to_lead_to_constant_data),
        cmocka_unit_test(a_word_is_not_shown_with_what_a_later_store_of_unknown_address_wrote),
        cmocka_unit_test(a_word_that_nothing_touches_is_inferred_across_many_stores),
        cmocka_unit_test(a_store_that_is_placed_late_takes_back_the_final_value_that_crossed_it),
        cmocka_unit_test(a_load_of_unknown_address_takes_each_byte_from_its_latest_store),
        cmocka_unit_test(an_unknown_drops_out_of_a_difference_but_not_out_of_the_bits_that_differ),
        cmocka_unit_test(a_pointer_is_found_in_a_table_some_pages_from_its_known_uses),
        cmocka_unit_test(a_pointer_is_found_by_the_outcomes_of_comparisons_alone),
        cmocka_unit_test(a_guess_that_needs_a_risky_link_may_place_the_store_that_made_it_risky),
        cmocka_unit_test(text_is_not_taken_for_the_upper_half_of_a_pointer),
        cmocka_unit_test(bytes_far_from_the_rest_of_their_buffer_are_taken_for_a_copy),
        cmocka_unit_test(a_place_is_not_chosen_over_one_that_fits_nearly_as_well),
        cmocka_unit_test(precedents_alone_do_not_decide_between_two_places_on_which_much_hangs),
        cmocka_unit_test(a_pointer_into_the_heap_is_not_taken_for_an_invariant),
        cmocka_unit_test(what_is_found_through_a_pointer_bears_out_every_risky_link_that_gave_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
