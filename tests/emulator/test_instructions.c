/* Compares the meaning of random instructions with the real CPU. */
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "dataflow/infer.h"
#include "emulator/lift/builder.h"
#include "emulator/lift/evaluate.h"
#include "emulator/machine/machine.h"
#include "tests/emulator/cases.h"
#include "tests/emulator/logged.h"
#include "tests/unit.h"

/* The sanitizers slow this fivefold, and need only a few runs of each form. */
#ifdef __SANITIZE_ADDRESS__
#define IS_THOROUGH false
#else
#define IS_THOROUGH true
#endif

enum {
    CANDIDATES = 1500000,
    RUNS_OF_MODELLED = IS_THOROUGH ? 48 : 6,
    RUNS_OF_OTHERS = 3,
};

struct trial {
    struct lifter *lifter;
    uint64_t seed;
    uint8_t bytes[32];
    struct instruction instruction;
    const struct lifted *lifted;
    struct cpu_state before, after;
    bool hides;
    size_t wrong, derived_backwards;
    struct map tries, complete_runs; /* by the hash of a name */
};

static uint64_t hash_of(const char *prefix, const char *name)
{
    uint64_t hash = 1;
    for (const char *part = prefix; part; part = part == prefix ? name : NULL)
        for (const char *letter = part; *letter; letter++)
            hash = hash * 1000003 + *letter;
    return hash;
}

static uint64_t shown_bits(struct trial *trial)
{
    uint64_t kind = random_next(&trial->seed) % 4;
    return !trial->hides || kind == 0 ? UINT64_MAX
           : kind == 1                ? 0
                                      : random_next(&trial->seed) | random_next(&trial->seed);
}

static struct final_word final_word(void *context, uint64_t address)
{
    struct trial *trial = context;
    size_t index = (address - SCRATCH_ADDRESS) / 8;
    if (!trial->hides || index >= COUNT_OF(trial->after.memory))
        return (struct final_word){0};
    return (struct final_word){PLACE_WRITABLE, random_next(&trial->seed) % 2 * 0xff,
                               trial->after.memory[index]};
}

static void show_registers(struct trial *trial, struct graph *graph, struct machine *machine,
                           const struct cpu_state *state)
{
    for (unsigned reg = 0; reg < R_ALL_COUNT; reg++) {
        uint64_t shown = cpu_has_register(reg) ? shown_bits(trial) : 0;
        if (reg != R_MXCSR)
            graph_assert(graph, machine_node(machine, reg, UINT32_MAX),
                         (struct bits){state->registers[reg] & shown, shown});
        else if (shown == UINT64_MAX)
            machine_observe_register(machine, reg, state->registers[reg]);
    }
    if (shown_bits(trial) == UINT64_MAX)
        machine_observe_register(machine, R_RFLAGS, state->registers[R_RFLAGS]);
}

static void show_memory(struct trial *trial, struct graph *graph, struct memory *memory)
{
    for (size_t i = 0; i < COUNT_OF(trial->before.memory); i++)
        if (shown_bits(trial))
            memory_observe(memory, (struct address){graph_constant(graph, SCRATCH_ADDRESS), 8 * i}, 8,
                           graph_constant(graph, trial->before.memory[i]));
}

static void complain(struct trial *trial, const char *what, unsigned index, struct partial_value partial,
                     uint64_t truth)
{
    char text[128];
    lifter_disassemble(trial->lifter, CODE_ADDRESS, trial->bytes, sizeof trial->bytes, text, sizeof text);
    uint64_t name = hash_of(what, trial->instruction.name);
    trial->wrong++;
    if (!map_get(&trial->tries, name) && map_put(&trial->tries, name, 1))
        print_error("%s (%s): %s %u is %lx (known %lx), not %lx\n", text, trial->instruction.name, what,
                    index, partial.value, partial.known, truth);
}

/* Returns whether all of it is known. */
static bool check(struct trial *trial, const char *what, unsigned index, struct partial_value partial,
                  uint64_t truth)
{
    if ((partial.value ^ truth) & partial.exact)
        complain(trial, what, index, partial, truth);
    return partial.exact == UINT64_MAX;
}

static bool check_state(struct trial *trial, struct machine *machine, struct inference *inference,
                        uint32_t step, const struct cpu_state *state)
{
    bool complete = true;
    for (unsigned reg = 0; reg < R_ALL_COUNT; reg++)
        if (cpu_has_register(reg))
            complete &= check(trial, step == 1 ? "old register" : "register", reg,
                              machine_read(machine, reg, step), state->registers[reg]) ||
                        reg == R_MXCSR;
    check(trial, "rflags at step", step, machine_read(machine, R_RFLAGS, step), state->registers[R_RFLAGS]);
    for (size_t i = 0; i < COUNT_OF(state->memory); i++)
        complete &= check(trial, "word", i, inference_recall(inference, step, SCRATCH_ADDRESS + 8 * i, 8),
                          state->memory[i]);
    return complete;
}

static size_t known_general_bits(struct machine *machine)
{
    size_t count = 0;
    for (unsigned reg = 0; reg < R_GENERAL_COUNT; reg++)
        count += __builtin_popcountll(machine_read(machine, reg, 1).exact);
    return count;
}

/* Returns whether the whole state after the instruction came out. */
static bool compare_with_cpu(struct trial *trial)
{
    struct graph *graph = graph_create();
    struct memory *memory = memory_create(graph);
    struct machine *machine = machine_create(graph, memory, &(struct machine_options){0});
    memory_set_final(memory, &(struct final_memory){final_word, .context = trial});
    memory_set_undisturbed(memory, random_next(&trial->seed) % 2);
    show_registers(trial, graph, machine, &trial->before);
    show_memory(trial, graph, memory);
    size_t given = known_general_bits(machine);

    memory_begin_step(memory, 1, 1);
    machine_execute(machine, 1, trial->lifted, trial->after.registers[R_RIP]);
    if (trial->hides)
        show_registers(trial, graph, machine, &trial->after);
    struct inference *inference = inference_run(memory, &(struct inference_options){0});
    check_state(trial, machine, inference, 1, &trial->before);
    bool complete = check_state(trial, machine, inference, 2, &trial->after);
    if (graph_contradictions(graph))
        complain(trial, "contradiction", 0, (struct partial_value){0}, 0);
    trial->derived_backwards += known_general_bits(machine) - given;
    inference_free(inference);
    machine_free(machine);
    memory_free(memory);
    graph_free(graph);
    return complete;
}

static void show_operand(const struct trial *trial, struct machine *machine, bool is_store, unsigned size)
{
    const struct effect *effect = trial->instruction.effects;
    while (size && !(effect->operand.kind == OPERAND_MEMORY && (is_store ? effect->writes : effect->reads)))
        effect++;
    uint64_t address =
        size ? address_in(&trial->before, &effect->operand) - (is_store && !effect->is_named ? size : 0) : 0;
    for (unsigned done = 0; done < size; done += 8) {
        uint64_t value = 0;
        memcpy(&value, (const uint8_t *)trial->before.memory + (address - SCRATCH_ADDRESS + done),
               MIN(size - done, 8));
        (is_store ? machine_observe_overwritten : machine_observe_loaded)(machine, done / 8,
                                                                          MIN(size - done, 8), value);
    }
}

static bool is_never_compiled(const struct instruction *instruction)
{
    enum {
        LONGEST_X87 = 9 /* without needless prefixes */
    };
    bool is_string = !instruction->operand_count && !instruction->is_x87;
    return (is_string && instruction->address_size == 4) ||
           (instruction->operand_size == 2 && strstr("bswap pushf", instruction->name)) ||
           (instruction->is_x87 && instruction->length > LONGEST_X87);
}

/* The flags in MXCSR follow from the next checkpoint, and MMX registers have no history. */
static bool may_leave_unknown(const struct trial *trial, unsigned reg)
{
    return is_never_compiled(&trial->instruction) || (reg == R_MXCSR && trial->lifted->may_raise) ||
           (reg >= R_X87_STATUS && trial->instruction.uses_mmx);
}

/* With the registers before it and what the translator logs, and no memory, all registers after it follow. */
static void compare_with_logged_values(struct trial *trial)
{
    struct logged logged;
    if (!logged_for(trial->bytes, &logged))
        return;
    struct graph *graph = graph_create();
    struct memory *memory = memory_create(graph);
    struct machine *machine = machine_create(graph, memory, &(struct machine_options){0});
    show_registers(trial, graph, machine, &trial->before);
    memory_begin_step(memory, 1, 1);
    show_operand(trial, machine, false, logged.loaded);
    show_operand(trial, machine, true, logged.overwritten);
    for (unsigned reg = 0; reg < R_ALL_COUNT; reg++)
        if (logged.registers[reg])
            machine_expect_result(machine, reg);
    machine_execute(machine, 1, trial->lifted, trial->after.registers[R_RIP]);
    for (unsigned reg = 0; reg < R_ALL_COUNT; reg++)
        if (logged.registers[reg] && cpu_has_register(reg))
            machine_observe_register(machine, reg, trial->after.registers[reg]);
    for (unsigned reg = 0; reg < R_ALL_COUNT; reg++) {
        if (!cpu_has_register(reg))
            continue;
        struct partial_value value = machine_read(machine, reg, 2);
        if (!check(trial, "logged register", reg, value, trial->after.registers[reg]) &&
            !may_leave_unknown(trial, reg)) {
            complain(trial, "unlogged register", reg, value, trial->after.registers[reg]);
            break;
        }
    }
    if (graph_contradictions(graph))
        complain(trial, "contradiction with logged values", 0, (struct partial_value){0}, 0);
    machine_free(machine);
    memory_free(memory);
    graph_free(graph);
}

static void count(struct map *counts, uint64_t key)
{
    assert_true(map_put(counts, key, map_get(counts, key) + 1));
}

/* On prefixes that no compiler emits. */
static bool vendors_disagree(const struct trial *trial)
{
    const struct instruction *instruction = &trial->instruction;
    return (trial->lifted->flow != CONTROL_NEXT && memchr(trial->bytes, 0x66, instruction->length)) ||
           ((strncmp(instruction->name, "loop", 4) == 0 || strcmp(instruction->name, "pause") == 0) &&
            instruction->length > 2);
}

static void try_instruction(struct trial *trial)
{
    const struct instruction *instruction = &trial->instruction;
    uint64_t name = hash_of("", instruction->name), form = name * 3 + instruction->encoding;
    form = (form * 16 + instruction->operand_size) * 2 + instruction->uses_mmx;
    form = form * 2 + (instruction->encoding == ENCODING_LEGACY &&
                       instruction->operands[0].kind == OPERAND_VECTOR &&
                       instruction->operands[1].kind == OPERAND_IMMEDIATE);
    if (map_get(&trial->tries, form) >= RUNS_OF_MODELLED ||
        !random_state_for(&trial->seed, instruction, &trial->before))
        return;
    trial->lifted = lift(trial->lifter, CODE_ADDRESS, trial->bytes, sizeof trial->bytes);
    if (vendors_disagree(trial))
        return;
    bool is_understood = trial->lifted->is_modelled || trial->lifted->meaning.evaluation;
    for (unsigned i = 0; i < (is_understood ? 1 : RUNS_OF_MODELLED / RUNS_OF_OTHERS); i++)
        count(&trial->tries, form);
    if (!cpu_run(trial->bytes, instruction->length, trial->lifted->is_repeated, &trial->before,
                 &trial->after))
        return;
    trial->hides = false;
    if (compare_with_cpu(trial))
        count(&trial->complete_runs, name);
    compare_with_logged_values(trial);
    trial->hides = true;
    compare_with_cpu(trial);
}

static bool was_complete(const struct trial *trial, const char *name)
{
    return map_get(&trial->complete_runs, hash_of("", name)) ||
           map_get(&trial->complete_runs, hash_of("v", name));
}

static bool needs_avx512(const char *name)
{
    static const char *const names =
        " pandd pandq pandnd pandnq pord porq pxord pxorq pminuq pmaxuq pcmpb pcmpw pcmpd "
        "pcmpq pcmpub pcmpuw pcmpud pcmpuq ";
    char word[40];
    snprintf(word, sizeof word, " %s ", name);
    return name[0] == 'k' || strstr(names, word) || strstr(name, "ptestm") || strstr(name, "ptestnm") ||
           strstr(name, "ternlog") || strstr(name, "scatter") || (strstr(name, "movdq") && strlen(name) > 6);
}

/* These cannot be stepped here, are too rare among random bytes, or leave bits that we do not follow. */
static bool is_excused(const char *name)
{
    static const char *const names = " endbr64 pushfq popfq rdfsbase rdgsbase wrfsbase wrgsbase sal ";
    char word[40];
    snprintf(word, sizeof word, " %s ", name);
    return strstr(names, word) || (needs_avx512(name) && !cpu_has_register(R_K0));
}

static size_t count_unproven(const struct trial *trial)
{
    const struct form *tables[] = {integer_forms, bit_forms,    string_forms,
                                   mask_forms,    vector_forms, vector_move_forms};
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct form *form = tables[i]; form->name; form++)
            if (!was_complete(trial, form->name) && !is_excused(form->name) && ++count)
                print_error("%s never gave its whole result\n", form->name);
    for (size_t i = 0; evaluated_name(i); i++)
        if (!map_get(&trial->complete_runs, hash_of("", evaluated_name(i))) && ++count)
            print_error("%s was never evaluated\n", evaluated_name(i));
    for (size_t i = 0; floating_name(i); i++)
        if (!was_complete(trial, floating_name(i)) && ++count)
            print_error("%s was never evaluated\n", floating_name(i));
    return count;
}

TEST(instructions_agree_with_the_cpu)
{
    struct error error;
    struct decoder *decoder = decoder_create(&error);
    static struct trial trial;
    trial = (struct trial){.lifter = lifter_create(&error), .seed = 1};
    cpu_prepare();
    for (size_t i = 0; i < CANDIDATES; i++) {
        random_encoding(&trial.seed, trial.bytes);
        if (decode(decoder, CODE_ADDRESS, trial.bytes, sizeof trial.bytes, &trial.instruction))
            try_instruction(&trial);
    }
    assert_int_equal(trial.wrong + (IS_THOROUGH ? count_unproven(&trial) : 0), 0);
    assert_true(trial.derived_backwards > 0);
    map_free(&trial.tries);
    map_free(&trial.complete_runs);
    lifter_free(trial.lifter);
    decoder_free(decoder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(instructions_agree_with_the_cpu)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
