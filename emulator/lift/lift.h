/* Lifting gives an instruction its meaning, once, as micro-ops. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "emulator/lift/uop.h"

enum control_flow {
    CONTROL_NEXT,
    CONTROL_BRANCH, /* conditional */
    CONTROL_JUMP,
    CONTROL_CALL,
    CONTROL_RETURN,
    CONTROL_SYSTEM_CALL,
};

struct lifted {
    uint64_t address;
    uint64_t target; /* of a direct branch, jump or call, or 0 */
    uint8_t length;
    uint8_t flow;        /* enum control_flow */
    bool is_fence;       /* locked, mfence or a system call: earlier stores are visible after it */
    bool is_repeated;    /* a string instruction with a rep prefix */
    bool is_piecewise;   /* it accesses many places, and may be interrupted between them */
    bool may_raise;      /* floating-point exceptions, whose flags it then adds to MXCSR */
    bool restores_state; /* the components that rax selects */
    bool sets_rounding;  /* it loads MXCSR alone, as a program does to change it */
    /* General registers, a bit each. `reads` has all that it reads, hidden operands too. `uses` has those
     * that it names as a source or in an address. Zeroing idioms and nops have neither. */
    uint16_t reads, uses, writes;
    bool addresses_frame; /* its memory operand is based on rsp or rbp */
    bool is_modelled;     /* otherwise its outputs are unknown, or evaluated */
    struct meaning meaning;
};

static inline bool lifted_accesses_memory(const struct lifted *lifted)
{
    for (size_t i = 0; i < lifted->meaning.uop_count; i++)
        if (lifted->meaning.uops[i].kind >= UOP_LOAD)
            return true;
    return false;
}

/* Owns what it lifts. */
struct lifter;

struct lifter *lifter_create(struct error *error);
void lifter_free(struct lifter *lifter);

/* NULL if the bytes are no instruction, or memory ran out. Every instruction lifts: one that is not modelled
 * makes exactly its outputs unknown. */
const struct lifted *lift(struct lifter *lifter, uint64_t address, const uint8_t *bytes, size_t size);

/* Writes the instruction in AT&T syntax. False if the bytes are none. */
bool lifter_disassemble(struct lifter *lifter, uint64_t address, const uint8_t *bytes, size_t size,
                        char *text, size_t text_size);
