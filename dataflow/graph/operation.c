/* What each operation computes. Its deductions are in operation_rules.c. */
#include "dataflow/graph/operation.h"

#include "base/util.h"

unsigned operation_arity(enum operation operation)
{
    switch (operation) {
    case OP_COPY:
    case OP_BYTE_SWAP:
    case OP_TRAILING_ZEROS:
    case OP_LEADING_ZEROS:
    case OP_COUNT_ONES:
        return 1;
    case OP_SELECT:
    case OP_BLEND:
    case OP_DIVIDE:
    case OP_DIVIDE_SIGNED:
        return 3;
    default:
        return operation >= OP_SHUFFLE ? 3 : 2;
    }
}

static int64_t as_signed(uint64_t value, unsigned width)
{
    return (int64_t)(value << (64 - width)) >> (64 - width);
}

static uint64_t divide_signed(unsigned width, uint64_t low, uint64_t divisor, uint64_t high)
{
    unsigned __int128 dividend = (unsigned __int128)as_signed(high, width) << width | low;
    int64_t by = as_signed(divisor, width);
    if (by == -1) /* the one divisor that can overflow */
        return -low;
    return by ? (uint64_t)((__int128)dividend / by) : 0;
}

static uint64_t deposit(uint64_t value, uint64_t places)
{
    uint64_t result = 0;
    for (; places && value; places &= places - 1, value >>= 1)
        result |= places & -places & -(value & 1);
    return result;
}

static uint64_t extract(uint64_t value, uint64_t places)
{
    uint64_t result = 0;
    for (unsigned bit = 0; places & value; places &= places - 1, bit++)
        result |= (uint64_t)((value & places & -places) != 0) << bit;
    return result;
}

static uint64_t shuffle(uint64_t low, uint64_t high, uint64_t control)
{
    uint64_t result = 0;
    for (unsigned shift = 0; shift < 64; shift += 8, control >>= 8)
        if (!(control & 0x80))
            result |= ((control & 8 ? high : low) >> (control & 7) * 8 & 0xff) << shift;
    return result;
}

static uint64_t evaluate_element(enum operation operation, unsigned size, unsigned index, uint64_t a,
                                 uint64_t b)
{
    uint64_t x = a >> index * size & low_bits(size), y = b >> index * size & low_bits(size);
    switch (operation) {
    case OP_EACH_ADD:
        return x + y;
    case OP_EACH_SUB:
        return x - y;
    case OP_EACH_EQUAL:
        return -(uint64_t)(x == y);
    case OP_EACH_BELOW:
        return -(uint64_t)(x < y);
    case OP_EACH_LESS:
        return -(uint64_t)(as_signed(x, size) < as_signed(y, size));
    case OP_EACH_MIN:
        return MIN(x, y);
    case OP_EACH_MAX:
        return MAX(x, y);
    case OP_EACH_BIT:
        return -(a >> index & 1);
    default:
        return a;
    }
}

static uint64_t evaluate_each(enum operation operation, unsigned width, uint64_t a, uint64_t b, uint64_t size)
{
    uint64_t result = 0;
    for (unsigned i = 0; size && (i + 1) * size <= width; i++)
        result |= (evaluate_element(operation, size, i, a, b) & low_bits(size)) << i * size;
    return result;
}

/* The operands fit the width, and the result need not. */
static inline uint64_t evaluate(enum operation operation, unsigned width, uint64_t a, uint64_t b, uint64_t c)
{
    switch (operation) {
    case OP_COPY:
        return a;
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_AND:
        return a & b;
    case OP_OR:
        return a | b;
    case OP_XOR:
        return a ^ b;
    case OP_SHL:
        return b < width ? a << b : 0;
    case OP_SHR:
        return b < width ? a >> b : 0;
    case OP_SAR:
        return as_signed(a, width) >> MIN(b, 63);
    case OP_EQUAL:
        return a == b;
    case OP_BELOW:
        return a < b;
    case OP_LESS:
        return as_signed(a, width) < as_signed(b, width);
    case OP_SELECT:
        return c & 1 ? a : b;
    case OP_BLEND:
        return (a & c) | (b & ~c);
    case OP_MUL_HIGH:
        return (unsigned __int128)a * b >> width;
    case OP_MUL_HIGH_SIGNED:
        return (__int128)as_signed(a, width) * as_signed(b, width) >> width;
    case OP_DIVIDE:
        return b ? ((unsigned __int128)c << width | a) / b : 0;
    case OP_DIVIDE_SIGNED:
        return divide_signed(width, a, b, c);
    case OP_ROTATE:
        return b % width ? a << b % width | a >> (width - b % width) : a;
    case OP_SIGN_EXTEND:
        return b && b <= width ? as_signed(a, b) : 0;
    case OP_BYTE_SWAP:
        return __builtin_bswap64(a) >> (64 - width);
    case OP_TRAILING_ZEROS:
        return a ? (unsigned)__builtin_ctzll(a) : width;
    case OP_LEADING_ZEROS:
        return a ? __builtin_clzll(a) - (64 - width) : width;
    case OP_COUNT_ONES:
        return __builtin_popcountll(a);
    case OP_DEPOSIT:
        return deposit(a, b);
    case OP_EXTRACT:
        return extract(a, b);
    case OP_SHUFFLE:
        return shuffle(a, b, c);
    default:
        return evaluate_each(operation, width, a, b, c);
    }
}

uint64_t operation_evaluate(enum operation operation, unsigned width, uint64_t a, uint64_t b, uint64_t c)
{
    uint64_t mask = low_bits(width);
    return evaluate(operation, width, a & mask, b & mask, c & mask) & mask;
}
