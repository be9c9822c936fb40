#include "base/condition.h"

#include "base/cursor.h"
#include "base/registers.h"
#include "base/util.h"

enum opcode {
    OP_ADD = 0x02,
    OP_SUB,
    OP_MUL,
    OP_DIV_SIGNED,
    OP_DIV_UNSIGNED,
    OP_REM_SIGNED,
    OP_REM_UNSIGNED,
    OP_LSH,
    OP_RSH_SIGNED,
    OP_RSH_UNSIGNED,
    OP_LOG_NOT = 0x0e,
    OP_BIT_AND,
    OP_BIT_OR,
    OP_BIT_XOR,
    OP_BIT_NOT,
    OP_EQUAL,
    OP_LESS_SIGNED,
    OP_LESS_UNSIGNED,
    OP_EXT,
    OP_REF8, /* and then 16, 32 and 64 */
    OP_REF64 = OP_REF8 + 3,
    OP_IF_GOTO = 0x20,
    OP_GOTO,
    OP_CONST8, /* likewise */
    OP_CONST64 = OP_CONST8 + 3,
    OP_REG,
    OP_END,
    OP_DUP,
    OP_POP,
    OP_ZERO_EXT,
    OP_SWAP,
    OP_PICK = 0x32,
    OP_ROT,
};

enum {
    STACK_SIZE = 64,
    MOST_OPERATIONS = 4096,
};

struct evaluation {
    const struct condition_state *state;
    struct cursor whole, rest;
    uint64_t stack[STACK_SIZE];
    size_t depth;
    bool has_failed;
};

static uint64_t peek(struct evaluation *evaluation, size_t below)
{
    evaluation->has_failed |= below >= evaluation->depth;
    return evaluation->has_failed ? 0 : evaluation->stack[evaluation->depth - 1 - below];
}

static uint64_t pop(struct evaluation *evaluation)
{
    uint64_t value = peek(evaluation, 0);
    evaluation->depth -= !evaluation->has_failed;
    return value;
}

static void push(struct evaluation *evaluation, uint64_t value)
{
    evaluation->has_failed |= evaluation->depth == STACK_SIZE;
    if (!evaluation->has_failed)
        evaluation->stack[evaluation->depth++] = value;
}

/* These are big-endian. */
static uint64_t take_operand(struct evaluation *evaluation, unsigned size)
{
    return __builtin_bswap64(cursor_uint(&evaluation->rest, size)) >> (64 - 8 * size);
}

static void jump_if(struct evaluation *evaluation, bool is_taken)
{
    uint64_t target = take_operand(evaluation, 2);
    if (!is_taken || evaluation->rest.overrun)
        return;
    evaluation->rest = evaluation->whole;
    cursor_take(&evaluation->rest, target);
}

/* By GDB's numbers for x86-64 Linux. */
static bool read_register(const struct condition_state *state, unsigned number, uint64_t *value)
{
    enum {
        FIRST_XMM = 40,
        XMM_COUNT = 16,
    };
    static const uint8_t first[] = {R_RAX, R_RBX, R_RCX, R_RDX, R_RSI, R_RDI, R_RBP, R_RSP};
    if (number <= R_RFLAGS)
        return state->read_register(state->context, number < COUNT_OF(first) ? first[number] : number, value);
    return number - FIRST_XMM < XMM_COUNT &&
           state->read_register(state->context, R_LANE(number - FIRST_XMM, 0), value);
}

static bool divide(enum opcode opcode, uint64_t a, uint64_t b, uint64_t *result)
{
    bool is_signed = opcode == OP_DIV_SIGNED || opcode == OP_REM_SIGNED;
    if (!b || (is_signed && (int64_t)a == INT64_MIN && (int64_t)b == -1))
        return false;
    uint64_t quotient = is_signed ? (uint64_t)((int64_t)a / (int64_t)b) : a / b;
    *result = opcode <= OP_DIV_UNSIGNED ? quotient : a - quotient * b;
    return true;
}

static uint64_t combine(struct evaluation *evaluation, enum opcode opcode)
{
    uint64_t b = pop(evaluation), a = pop(evaluation), result = 0;
    switch (opcode) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV_SIGNED ... OP_REM_UNSIGNED:
        evaluation->has_failed |= !divide(opcode, a, b, &result);
        return result;
    case OP_LSH ... OP_RSH_UNSIGNED:
        if (b >= 64)
            break;
        return opcode == OP_LSH ? a << b : opcode == OP_RSH_SIGNED ? (uint64_t)((int64_t)a >> b) : a >> b;
    case OP_BIT_AND:
        return a & b;
    case OP_BIT_OR:
        return a | b;
    case OP_BIT_XOR:
        return a ^ b;
    case OP_EQUAL:
        return a == b;
    case OP_LESS_SIGNED:
        return (int64_t)a < (int64_t)b;
    case OP_LESS_UNSIGNED:
        return a < b;
    default:
        break;
    }
    evaluation->has_failed = true;
    return 0;
}

static uint64_t extend(uint64_t value, unsigned bits, bool is_signed)
{
    bool is_negative = is_signed && bits && bits < 64 && value >> (bits - 1) & 1;
    return is_negative ? value | ~low_bits(bits) : value & low_bits(bits);
}

/* For an operation that leaves one value. */
static uint64_t compute(struct evaluation *evaluation, enum opcode opcode)
{
    const struct condition_state *state = evaluation->state;
    uint64_t value = 0;
    switch (opcode) {
    case OP_CONST8 ... OP_CONST64:
        return take_operand(evaluation, 1 << (opcode - OP_CONST8));
    case OP_REG:
        evaluation->has_failed |= !read_register(state, take_operand(evaluation, 2), &value);
        return value;
    case OP_REF8 ... OP_REF64: {
        uint64_t address = pop(evaluation);
        evaluation->has_failed =
            evaluation->has_failed ||
            !state->read_memory(state->context, address, 1 << (opcode - OP_REF8), &value);
        return value;
    }
    case OP_LOG_NOT:
        return !pop(evaluation);
    case OP_BIT_NOT:
        return ~pop(evaluation);
    case OP_EXT:
    case OP_ZERO_EXT:
        return extend(pop(evaluation), take_operand(evaluation, 1), opcode == OP_EXT);
    case OP_DUP:
        return peek(evaluation, 0);
    case OP_PICK:
        return peek(evaluation, take_operand(evaluation, 1));
    default:
        return combine(evaluation, opcode);
    }
}

/* Puts the top value beneath the `count` under it. */
static void bury(struct evaluation *evaluation, size_t count)
{
    uint64_t top = peek(evaluation, 0);
    peek(evaluation, count);
    if (evaluation->has_failed)
        return;
    uint64_t *place = &evaluation->stack[evaluation->depth - 1];
    for (; count; count--, place--)
        *place = place[-1];
    *place = top;
}

bool condition_may_hold(const uint8_t *code, size_t size, const struct condition_state *state)
{
    /* The stack is left as it is, since this runs millions of times. */
    struct evaluation evaluation;
    evaluation.state = state;
    evaluation.whole = evaluation.rest = cursor_over(code, size);
    evaluation.depth = 0;
    evaluation.has_failed = false;
    for (unsigned count = 0; count < MOST_OPERATIONS && !evaluation.has_failed; count++) {
        enum opcode opcode = cursor_uint(&evaluation.rest, 1);
        if (evaluation.rest.overrun)
            break;
        if (opcode == OP_END)
            return pop(&evaluation) || evaluation.has_failed;
        if (opcode == OP_GOTO || opcode == OP_IF_GOTO)
            jump_if(&evaluation, opcode == OP_GOTO || pop(&evaluation));
        else if (opcode == OP_SWAP || opcode == OP_ROT)
            bury(&evaluation, opcode == OP_SWAP ? 1 : 2);
        else if (opcode == OP_POP)
            pop(&evaluation);
        else
            push(&evaluation, compute(&evaluation, opcode));
    }
    return true;
}

struct condition_code condition_for_stack_pointer(uint64_t value)
{
    enum {
        GDB_RSP = 7
    };
    struct condition_code code = {{OP_CONST64, [1 + sizeof value] = OP_REG, 0, GDB_RSP, OP_EQUAL, OP_END}};
    memcpy(code.bytes + 1, &(uint64_t){__builtin_bswap64(value)}, sizeof value);
    return code;
}
