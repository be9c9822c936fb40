/* The examples of "REPT: Reverse Debugging of Failures in Deployed Software" (OSDI 2018), section 3. */
#include <Zydis/Zydis.h>

#include "base/util.h"
#include "dataflow/infer.h"
#include "emulator/machine/machine.h"
#include "tests/unit.h"

enum {
    G = 0x5000,
    POINTER = 0x6000,
    ELSEWHERE = 0x7000,
};

#define REG(name)                                                                                            \
    {                                                                                                        \
        ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = ZYDIS_REGISTER_##name                                      \
    }
#define NUMBER(value)                                                                                        \
    {                                                                                                        \
        ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm.u = (value)                                                       \
    }
#define AT(name)                                                                                             \
    {                                                                                                        \
        ZYDIS_OPERAND_TYPE_MEMORY, .mem = {.base = ZYDIS_REGISTER_##name, .size = 8 }                        \
    }
#define AT_G                                                                                                 \
    {                                                                                                        \
        ZYDIS_OPERAND_TYPE_MEMORY, .mem = {.displacement = G, .size = 8 }                                    \
    }
#define AT_POINTER                                                                                           \
    {                                                                                                        \
        ZYDIS_OPERAND_TYPE_MEMORY, .mem = {.displacement = POINTER, .size = 8 }                              \
    }
#define DO(name, ...)                                                                                        \
    {                                                                                                        \
        .mnemonic = ZYDIS_MNEMONIC_##name, .operand_count = 2, .operands = { __VA_ARGS__ }                   \
    }

struct example {
    uint64_t final_g, final_pointer, final_rcx;
    bool paper_rules;
    struct lifter *lifter;
    struct graph *graph;
    struct memory *memory;
    struct machine *machine;
    struct inference *inference;
};

static struct final_word final_word(void *context, uint64_t address)
{
    const struct example *example = context;
    return (struct final_word){PLACE_WRITABLE, address == G || address == POINTER ? 0xff : 0,
                               address == G ? example->final_g : example->final_pointer};
}

static void analyse(struct example *example, const ZydisEncoderRequest *code, size_t count, uint64_t rax,
                    uint64_t rbx)
{
    struct error error;
    example->lifter = lifter_create(&error);
    example->graph = graph_create();
    example->memory = memory_create(example->graph);
    example->machine = machine_create(example->graph, example->memory, &(struct machine_options){0});
    memory_set_final(example->memory, &(struct final_memory){final_word, .context = example});
    for (uint32_t step = 0; step < count; step++) {
        uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
        ZyanUSize size = sizeof bytes;
        assert_true(ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&code[step], bytes, &size)));
        memory_begin_step(example->memory, step, step + 1);
        machine_execute(example->machine, step, lift(example->lifter, 0x1000, bytes, size), 0);
    }
    machine_observe_register(example->machine, R_RAX, rax);
    machine_observe_register(example->machine, R_RBX, rbx);
    if (example->final_rcx)
        machine_observe_register(example->machine, R_RCX, example->final_rcx);
    example->inference =
        inference_run(example->memory, &(struct inference_options){.paper_rules = example->paper_rules});
    assert_int_equal(graph_contradictions(example->graph), 0);
}

static void example_free(struct example *example)
{
    inference_free(example->inference);
    machine_free(example->machine);
    memory_free(example->memory);
    graph_free(example->graph);
    lifter_free(example->lifter);
}

static void assert_exactly(struct partial_value partial, uint64_t value)
{
    assert_int_equal(partial.exact, UINT64_MAX);
    assert_int_equal(partial.value, value);
}

TEST(figure_1_undoes_an_addition_through_a_zeroed_register)
{
    const ZydisEncoderRequest code[] = {DO(MOV, REG(RBX), NUMBER(1)), DO(ADD, REG(RAX), REG(RBX)),
                                        DO(XOR, REG(RBX), REG(RBX))};
    CLEANUP(example_free) struct example example = {0};
    analyse(&example, code, COUNT_OF(code), 3, 0);
    assert_exactly(machine_read(example.machine, R_RAX, 0), 2);
    assert_exactly(machine_read(example.machine, R_RAX, 2), 3);
    assert_exactly(machine_read(example.machine, R_RBX, 2), 1);
    assert_int_equal(machine_read(example.machine, R_RBX, 0).known, 0);
}

TEST(figure_2_finds_the_store_that_hid_the_old_value)
{
    const ZydisEncoderRequest code[] = {DO(LEA, REG(RBX), AT_G), DO(MOV, REG(RAX), NUMBER(1)),
                                        DO(ADD, REG(RAX), AT(RBX)), DO(MOV, AT(RBX), REG(RAX)),
                                        DO(XOR, REG(RBX), REG(RBX))};
    CLEANUP(example_free) struct example example = {.final_g = 3};
    analyse(&example, code, COUNT_OF(code), 3, 0);
    for (uint32_t step = 0; step <= 5; step++)
        assert_exactly(inference_recall(example.inference, step, G, 8), step <= 3 ? 2 : 3);
    assert_exactly(machine_read(example.machine, R_RBX, 3), G);
    assert_exactly(machine_read(example.machine, R_RAX, 2), 1);
}

/* Figure 2 again, where the store's address never becomes known: the edge from the load to the core would
 * make [g] 3, which conflicts with the 2 that the addition gives, and so the edge goes. */
TEST(a_conflicting_edge_is_removed)
{
    const ZydisEncoderRequest code[] = {DO(MOV, REG(RAX), NUMBER(1)), DO(ADD, REG(RAX), AT_G),
                                        DO(MOV, AT(RBX), REG(RAX)), DO(XOR, REG(RBX), REG(RBX))};
    CLEANUP(example_free) struct example example = {.final_g = 3};
    analyse(&example, code, COUNT_OF(code), 3, 0);
    assert_exactly(inference_recall(example.inference, 0, G, 8), 2);
    assert_exactly(inference_recall(example.inference, 2, G, 8), 2);
    assert_exactly(inference_recall(example.inference, 3, G, 8), 3);
}

/* Figure 3, with the values of Figure 2: rcx gives [rax] at the last load, and an edge from there gives rbx
 * at `first`. Between the two is a write whose address is found only by a further assumption. */
static struct partial_value rbx_of_figure_3(ZydisEncoderRequest first, uint64_t written_address,
                                            bool paper_rules)
{
    const ZydisEncoderRequest code[] = {DO(MOV, REG(RDX), AT_POINTER), first,
                                        DO(ADD, AT(RDX), NUMBER(1)),   DO(MOV, REG(RCX), AT(RAX)),
                                        DO(XOR, REG(RBX), REG(RBX)),   DO(XOR, REG(RDX), REG(RDX))};
    CLEANUP(example_free)
    struct example example = {
        .final_g = 3, .final_pointer = written_address, .final_rcx = 3, .paper_rules = paper_rules};
    analyse(&example, code, COUNT_OF(code), G, 0);
    return machine_read(example.machine, R_RBX, 2);
}

static void assert_inferred(struct partial_value partial, uint64_t value)
{
    assert_int_equal(partial.known, UINT64_MAX);
    assert_int_equal(partial.exact, 0);
    assert_int_equal(partial.value, value);
}

/* The edge conflict of section 3.3.2. */
TEST(a_newly_resolved_write_cuts_the_edge_between_two_accesses)
{
    const ZydisEncoderRequest firsts[] = {DO(MOV, REG(RBX), AT(RAX)), DO(MOV, AT(RAX), REG(RBX))};
    for (size_t i = 0; i < COUNT_OF(firsts); i++) {
        for (int paper_rules = 0; paper_rules < 2; paper_rules++) {
            assert_inferred(rbx_of_figure_3(firsts[i], ELSEWHERE, paper_rules), 3);
            assert_inferred(rbx_of_figure_3(firsts[i], G, paper_rules), 2);
        }
    }
}

/* The load is first linked to the core, across a store of unknown address. That link then reveals that the
 * store went to [g], so it is taken back. */
TEST(an_edge_that_a_resolved_store_cuts_is_removed)
{
    const ZydisEncoderRequest code[] = {DO(MOV, REG(RBX), AT_G), DO(MOV, AT(RBX), REG(RAX)),
                                        DO(XOR, REG(RBX), REG(RBX))};
    CLEANUP(example_free) struct example example = {.final_g = G};
    analyse(&example, code, COUNT_OF(code), G, 0);
    assert_int_equal(machine_read(example.machine, R_RBX, 1).exact, 0);
    assert_int_equal(inference_recall(example.inference, 0, G, 8).exact, 0);
}

TEST(a_value_that_crosses_an_unknown_store_is_inferred)
{
    const ZydisEncoderRequest code[] = {DO(MOV, REG(RCX), AT_G), DO(MOV, AT(RBX), REG(RAX)),
                                        DO(XOR, REG(RBX), REG(RBX))};
    CLEANUP(example_free) struct example example = {.final_g = 9};
    analyse(&example, code, COUNT_OF(code), 3, 0);
    struct partial_value loaded = machine_read(example.machine, R_RCX, 1);
    struct assumption assumption;
    assert_true(loaded.known == UINT64_MAX && loaded.value == 9 && !loaded.exact);
    assert_true(inference_assumption(example.inference, loaded.assumption, &assumption));
    assert_true(assumption.kind == ASSUMED_MISSED && assumption.culprit_step == 1 && assumption.address == G);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figure_1_undoes_an_addition_through_a_zeroed_register),
        cmocka_unit_test(figure_2_finds_the_store_that_hid_the_old_value),
        cmocka_unit_test(a_conflicting_edge_is_removed),
        cmocka_unit_test(a_newly_resolved_write_cuts_the_edge_between_two_accesses),
        cmocka_unit_test(an_edge_that_a_resolved_store_cuts_is_removed),
        cmocka_unit_test(a_value_that_crosses_an_unknown_store_is_inferred),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
