/* The operations that relate values, and what each lets us deduce in every direction.
 *
 * An operation has a width of 1 to 64 bits. It looks only at that many low bits of its operands, and its
 * result is zero above them. */
#pragma once

#include "dataflow/graph/bits.h"

enum operation {
    OP_COPY, /* a, which truncates it */
    OP_ADD,
    OP_SUB,
    OP_MUL,
    OP_AND,
    OP_OR,
    OP_XOR,
    OP_SHL, /* a count of the width or more shifts everything out */
    OP_SHR,
    OP_SAR,
    OP_EQUAL,  /* 1 or 0 */
    OP_BELOW,  /* unsigned a < b */
    OP_LESS,   /* signed a < b */
    OP_SELECT, /* c ? a : b, where c is 1 or 0 */
    OP_BLEND,  /* the bits of a where c has ones, and of b elsewhere */
    OP_MUL_HIGH,
    OP_MUL_HIGH_SIGNED,
    OP_DIVIDE, /* the double-width c:a by b, truncated to the width; 0 if b is */
    OP_DIVIDE_SIGNED,
    OP_ROTATE,      /* left, by b modulo the width */
    OP_SIGN_EXTEND, /* the low b bits of a; 0 unless b is 1 to the width */
    OP_BYTE_SWAP,   /* the width is whole bytes */
    OP_TRAILING_ZEROS,
    OP_LEADING_ZEROS,
    OP_COUNT_ONES,
    OP_DEPOSIT, /* the low bits of a, placed where b has ones */
    OP_EXTRACT, /* the bits of a where b has ones, packed low */
    OP_SHUFFLE, /* of width 64: each byte of c picks one of the 16 of b:a, or 0 if its top bit is set */
    /* On each element of c bits, where c is a constant that divides the width. True is all ones. */
    OP_EACH_ADD,
    OP_EACH_SUB,
    OP_EACH_EQUAL,
    OP_EACH_BELOW,
    OP_EACH_LESS,
    OP_EACH_MIN, /* unsigned */
    OP_EACH_MAX,
    OP_EACH_BIT,  /* element i is true if bit i of a is set; b is ignored */
    OP_EACH_COPY, /* every element is the lowest one of a; b is ignored */
    OP_COUNT,
};

/* 1 to 3. */
unsigned operation_arity(enum operation operation);

uint64_t operation_evaluate(enum operation operation, unsigned width, uint64_t a, uint64_t b, uint64_t c);

/* Adds to the result (values[0]) and the operands (values[1] on) each bit that follows from the others.
 * False if they contradict each other. A second call may find more. */
bool operation_deduce(enum operation operation, unsigned width, struct bits values[4]);
