/* The instructions whose micro-ops leave something unknown that a forward run can work out. */
#include <cpuid.h>

#include "solver/executor/state.h"

enum {
    MOST_SAVED = 64,
    LONGEST_COMPARISON = 1 << 20,
    REAL_COMPARE = REAL_BELOW,
};

void classify_instruction(struct lifted_code *code, const struct instruction *instruction)
{
    /* clang-format off */
    static const struct {
        const char *name;
        uint8_t specialty, detail;
    } special[] = {
        {"cpuid", ASKS_PROCESSOR}, {"xgetbv", ASKS_PROCESSOR, 1},
        {"rdtsc", DRAWS_LOTS}, {"rdtscp", DRAWS_LOTS}, {"rdrand", DRAWS_LOTS}, {"rdseed", DRAWS_LOTS},
        {"xsave", SAVES_VECTORS}, {"xsave64", SAVES_VECTORS}, {"xsavec", SAVES_VECTORS}, {"xsavec64", SAVES_VECTORS},
        {"fxsave", SAVES_VECTORS}, {"fxsave64", SAVES_VECTORS}, {"xrstor", RESTORES_VECTORS},
        {"xrstor64", RESTORES_VECTORS}, {"fxrstor", RESTORES_VECTORS}, {"fxrstor64", RESTORES_VECTORS},
        {"fnstcw", SAVES_X87_CONTROL}, {"tzcnt", SCANS_BITS}, {"lzcnt", SCANS_BITS},
        {"bsf", SCANS_BITS}, {"bsr", SCANS_BITS}, {"pcmpistri", SEARCHES_STRING},
        {"cmps", REPEATS_COMPARISON}, {"scas", REPEATS_COMPARISON, 1},
        {"addsd", COMPUTES_REAL, REAL_ADD}, {"subsd", COMPUTES_REAL, REAL_SUB}, {"mulsd", COMPUTES_REAL, REAL_MUL},
        {"divsd", COMPUTES_REAL, REAL_DIVIDE}, {"addss", COMPUTES_REAL, REAL_ADD}, {"subss", COMPUTES_REAL, REAL_SUB},
        {"mulss", COMPUTES_REAL, REAL_MUL}, {"divss", COMPUTES_REAL, REAL_DIVIDE},
        {"ucomisd", COMPUTES_REAL, REAL_COMPARE}, {"comisd", COMPUTES_REAL, REAL_COMPARE},
        {"ucomiss", COMPUTES_REAL, REAL_COMPARE}, {"comiss", COMPUTES_REAL, REAL_COMPARE},
        {"cvtsi2sd", COMPUTES_REAL, REAL_FROM_INTEGER}, {"cvtsi2ss", COMPUTES_REAL, REAL_FROM_INTEGER},
        {"cvttsd2si", COMPUTES_REAL, REAL_TO_INTEGER}, {"cvttss2si", COMPUTES_REAL, REAL_TO_INTEGER},
        {"cvtss2sd", COMPUTES_REAL, REAL_CONVERT}, {"cvtsd2ss", COMPUTES_REAL, REAL_CONVERT},
        {"rdsspq", DOES_NOTHING}, {"rdsspd", DOES_NOTHING},
        {"ud2", TRAPS, SIGILL}, {"hlt", TRAPS, SIGSEGV},
    };
    /* clang-format on */
    for (size_t i = 0; i < COUNT_OF(special); i++)
        if (strcmp(instruction->name, special[i].name) == 0 &&
            (special[i].specialty != REPEATS_COMPARISON || instruction->is_repeated)) {
            code->specialty = special[i].specialty;
            code->detail = special[i].detail;
        }
    const uint8_t *escape = memchr(code->bytes, 0x0f, code->lifted->length - 1);
    if (escape && strncmp(instruction->name, "cmov", strlen("cmov")) == 0) {
        code->specialty = MOVES_IF;
        code->detail = escape[1] & 15;
    }
}

unsigned position_register(const struct lifted_code *code)
{
    return code->specialty == SEARCHES_STRING ? R_RCX
           : code->specialty == SCANS_BITS    ? code->instruction->operands[0].number
                                              : NO_REGISTER;
}

/* And does not just take a bit: code that goes through a secret's bits avoids branches on purpose. */
static bool compares(const struct terms *terms, const struct term *truth)
{
    for (; truth->operands[0]; truth = term_at(terms, truth->operands[0])) {
        unsigned operation = truth->operation;
        if (operation >= OP_EQUAL && operation <= OP_LESS
                ? __builtin_popcountll(possible_bits(terms, operand_of(truth, 0))) > 1
                : operation == OP_SUB || (operation == OP_ADD && truth->byte))
            return true;
        if (truth->operands[1])
            break;
    }
    return truth->operation == OP_BELOW || truth->operation == OP_LESS || truth->operation == OP_SUB;
}

bool has_chosen_pointer(struct state *state)
{
    if (state->code->specialty != MOVES_IF)
        return false;
    const struct terms *terms = terms_of(state);
    const struct term *term = term_at(terms, registers_of(state)[moved_register(state->code)].term);
    return term->operation == OP_SELECT && !term->operands[0] && !term->operands[1] &&
           space_area(&state->space, term->high) && (!term->low || space_area(&state->space, term->low)) &&
           compares(terms, term_at(terms, term->operands[2]));
}

static uint64_t operand_address(struct state *state)
{
    const struct operand *operand = state->code->instruction->operands;
    struct value address = number_value(operand->value);
    const uint8_t parts[] = {operand->base, operand->index, operand->segment};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i] != NO_REGISTER)
            address = state_apply2(
                state, OP_ADD, address,
                state_with(state, OP_MUL, registers_of(state)[parts[i]], i == 1 ? operand->scale : 1));
    return state_pin(state, address, NO_SLOT);
}

bool take_saved_registers(struct state *state, uint64_t address, struct registers *registers)
{
    array_for_each (saved, &state->saved)
        if (saved->address == address) {
            *registers = saved->registers;
            *saved = state->saved.items[--state->saved.count];
            return true;
        }
    return false;
}

void save_registers(struct state *state, uint64_t address)
{
    take_saved_registers(state, address, &(struct registers){0});
    state->saved.count = MIN(state->saved.count, MOST_SAVED);
    terms_of(state)->failed |=
        !array_push(&state->saved, (struct saved_registers){address, running_thread(state)->registers});
}

static bool restore_vectors(struct state *state)
{
    struct registers saved;
    if (!take_saved_registers(state, operand_address(state), &saved))
        return false;
    memcpy(registers_of(state) + R_K0, saved.slots + R_K0, (R_COUNT - R_K0) * sizeof *saved.slots);
    return true;
}

/* The model is this machine's processor. */
static void ask_processor(struct state *state)
{
    static const uint8_t outputs[] = {R_RAX, R_RDX, R_RBX, R_RCX};
    uint32_t own[4] = {0}, leaf = state_pin(state, registers_of(state)[R_RAX], R_RAX);
    uint32_t part = constraints_evaluate(&state->constraints, registers_of(state)[R_RCX]);
    uint64_t xcr0 = state->world->launch->xcr0 ?: 7;
    if (state->code->detail)
        memcpy(own, &xcr0, sizeof xcr0);
    else
        __cpuid_count(leaf, part, own[0], own[2], own[3], own[1]);
    for (unsigned i = 0; i < (state->code->detail ? 2 : 4) && !state->stop; i++) {
        uint64_t value = own[i];
        bool is_known = state->guide->answer(state->guide->context,
                                             (struct question){ASK_PROCESSOR, outputs[i], 4}, &value);
        registers_of(state)[outputs[i]] =
            is_known ? number_value(value) : state_variable(state, SOURCE_SYSTEM, 32, own[i]);
    }
}

static void repeat_comparison(struct state *state)
{
    const struct lifted_code *code = state->code;
    struct value *registers = registers_of(state);
    unsigned size = code->instruction->operand_size;
    bool while_equal = !memchr(code->bytes, 0xf2, code->lifted->length - 1), scans = code->detail;
    uint64_t count = state_pin(state, registers[R_RCX], R_RCX), done = 0;
    int64_t stride = registers[SLOT_DIRECTION].number ? -(int64_t)size : size;
    struct status_flags flags = {FLAGS_SUB, 8 * size};
    for (bool goes_on = true; goes_on && done < MIN(count, LONGEST_COMPARISON) && !state->stop; done++) {
        flags.a = scans ? registers[R_RAX] : state_load(state, registers[R_RSI], R_RSI, done * stride, size);
        flags.b = state_load(state, registers[R_RDI], R_RDI, done * stride, size);
        goes_on = state_pin(state, state_apply(state, OP_EQUAL, 8 * size, flags.a, flags.b, flags.b),
                            NO_SLOT) == while_equal;
    }
    if (!done || state->stop)
        return;
    running_thread(state)->registers.flags = flags;
    registers[R_RCX] = number_value(count - done);
    registers[R_RDI] = state_with(state, OP_ADD, registers[R_RDI], done * stride);
    registers[R_RSI] = state_with(state, OP_ADD, registers[R_RSI], scans ? 0 : done * stride);
}

bool special_before(struct state *state)
{
    switch (state->code->specialty) {
    case ASKS_PROCESSOR:
        ask_processor(state);
        return true;
    case SAVES_VECTORS:
        save_registers(state, operand_address(state));
        return true;
    case RESTORES_VECTORS:
        return restore_vectors(state);
    case REPEATS_COMPARISON:
        repeat_comparison(state);
        return true;
    case TRAPS:
        state_fault(state, state->code->detail);
        return true;
    default:
        return state->code->specialty == DOES_NOTHING;
    }
}

struct value special_unknown(struct state *state, unsigned width)
{
    const struct lifted_code *code = state->code;
    if (code->specialty == SCANS_BITS) /* of zero: processors leave the register alone */
        return registers_of(state)[code->instruction->operands[0].number];
    if (code->specialty == SAVES_X87_CONTROL)
        return number_value(X87_CONTROL_DEFAULT);
    if (code->specialty == DRAWS_LOTS)
        return state_variable(state, SOURCE_CHANCE, width, 0);
    if (!code->lifted->is_modelled)
        state->unmodelled_code = code->number;
    return state_variable(state, SOURCE_UNMODELLED, width, 0);
}

static struct value compare_reals(struct state *state, unsigned width, struct value a, struct value b)
{
    struct terms *terms = terms_of(state);
    struct value none = {0}, below = term_make(terms, REAL_BELOW, width, a, b, none);
    struct value equal = term_make(terms, REAL_EQUAL, width, a, b, none);
    struct value not_above = state_not(state, term_make(terms, REAL_BELOW, width, b, a, none));
    struct value carry = state_apply2(state, OP_AND, not_above, state_not(state, equal));
    struct value zero = state_apply2(state, OP_AND, not_above, state_not(state, below));
    struct value parity = state_apply2(state, OP_AND, carry, zero);
    return state_apply2(state, OP_OR,
                        state_apply2(state, OP_OR, carry, state_with(state, OP_MUL, parity, FLAG_PARITY)),
                        state_with(state, OP_MUL, zero, FLAG_ZERO));
}

static struct value compute_real(struct state *state, const struct value *inputs)
{
    const struct instruction *instruction = state->code->instruction;
    const char *name = instruction->name;
    unsigned operation = state->code->detail;
    unsigned width = (operation == REAL_TO_INTEGER ? name[5] : name[strlen(name) - 1]) == 'd' ? 64 : 32;
    struct value a = inputs[0], b = operation < REAL_FROM_INTEGER ? inputs[1] : number_value(0);
    if (operation == REAL_COMPARE)
        return compare_reals(state, width, a, b);
    if (operation == REAL_FROM_INTEGER)
        a = state_with(state, OP_SIGN_EXTEND, a, 8 * instruction->operands[1].size);
    return term_make(terms_of(state), operation, width, a, b,
                     number_value(operation == REAL_TO_INTEGER ? 8 * instruction->operands[0].size : 0));
}

void special_evaluate(struct state *state, struct value *results)
{
    const struct lifted_code *code = state->code;
    const struct evaluation *evaluation = code->lifted->meaning.evaluation;
    struct value inputs[FUNCTION_MAX_VALUES] = {0};
    uint64_t numbers[FUNCTION_MAX_VALUES], outputs[FUNCTION_MAX_VALUES];
    bool is_concrete = true;
    for (size_t i = 0; i < evaluation->input_count; i++) {
        inputs[i] = constraints_narrow(&state->constraints, slot_value(state, evaluation->inputs[i]));
        numbers[i] = inputs[i].number;
        is_concrete &= !inputs[i].term;
    }
    if (code->specialty == COMPUTES_REAL) {
        results[0] = compute_real(state, inputs);
    } else if (code->specialty == SEARCHES_STRING && !(code->bytes[code->lifted->length - 1] & 1)) {
        search_string(state, inputs, results);
    } else {
        is_concrete = is_concrete && evaluation->function(evaluation->context, numbers, outputs);
        for (size_t i = 0; i < evaluation->output_count; i++)
            results[i] = is_concrete ? number_value(outputs[i]) : special_unknown(state, 64);
    }
}
