/* Micro-ops: the meaning of an instruction.
 *
 * They read slots and write temporaries, so each sees the registers as they were before the instruction.
 * Afterwards its outputs and flags take effect, all at once. */
#pragma once

#include "base/registers.h"
#include "emulator/lift/flags.h"

typedef uint16_t slot;

/* The slots below R_ALL_COUNT are the registers, of which R_RIP and R_RFLAGS are not used, and R_MXCSR has
 * only its control bits. */
enum {
    NO_SLOT = R_RIP,
    SLOT_DIRECTION = R_ALL_COUNT, /* the direction flag */
    SLOT_EXCEPTIONS,              /* the flags in MXCSR */
    STATE_SLOTS,
    SLOT_ITERATIONS_LEFT = STATE_SLOTS, /* when a `rep` instruction ends or is interrupted */
    FIRST_TEMPORARY,
    SLOT_COUNT = 1024,
    SLOT_CONSTANT = 0x8000, /* plus an index in the instruction's constants */

    MXCSR_EXCEPTIONS = 0x3f,
};

/* `size` is in bytes. Memory is at a + displacement, and ranges are the b bytes from a. */
enum uop_kind {
    UOP_APPLY,       /* result = operation(a, b, c) on `size` bits */
    UOP_UNKNOWN,     /* result = any value of `size` bits */
    UOP_CONDITION,   /* result = whether the condition in `operation` holds */
    UOP_PACK_FLAGS,  /* result = the status flags */
    UOP_EVALUATE,    /* the results of the instruction's evaluation, from `result` on */
    UOP_LOAD,        /* `operation` says which 8 bytes of the operand these are */
    UOP_STORE,       /* b; `operation` likewise */
    UOP_LOAD_MASKED, /* those of 8 bytes that c selects */
    UOP_STORE_MASKED,
    UOP_READ_RANGE,
    UOP_CLOBBER,
    UOP_FILL,       /* with the pattern c */
    UOP_COPY,       /* from c */
    UOP_SAVE_STATE, /* xsave at a, of the components b; compacted if `operation` */
    UOP_REPORT,     /* a trace may give the low `size` bytes of a, as if they were loaded */
    UOP_SYSTEM_CALL,
    UOP_BARRIER, /* any memory may have changed */
    UOP_GAP,     /* and any register */
};

struct uop {
    uint8_t kind, operation, size;
    slot result, a, b, c;
    int32_t displacement;
};

struct output {
    slot target, value;
};

enum flags_change {
    FLAGS_KEPT,
    FLAGS_REPLACED,
    FLAGS_AMENDED, /* only `carry` and `undefined` count */
};

/* struct flags, in slots. */
struct flags_output {
    uint8_t change, kind, width;
    uint16_t undefined;
    slot a, b, result, carry;
};

/* An instruction that something else runs for us, once its inputs are known. */
struct evaluation {
    graph_function *function;
    void *context;
    slot inputs[FUNCTION_MAX_VALUES];
    uint8_t input_count, output_count;
};

struct meaning {
    const struct uop *uops;
    const struct output *outputs;
    const uint64_t *constants;
    const struct evaluation *evaluation; /* or NULL */
    uint16_t uop_count, output_count;
    struct flags_output flags;
    /* A branch is taken if the slot `taken` is 1, or without that slot if `condition` holds. */
    uint8_t condition;
    slot taken;
    slot destination; /* of an indirect branch or a return */
};
