/* What the families of instructions are lifted with. A slot may hold anything above the bits that its reader
 * asked for, since operations look only at their own width. */
#pragma once

#include "base/util.h"
#include "dataflow/graph/operation.h"
#include "emulator/lift/decode.h"
#include "emulator/lift/lift.h"

enum {
    MAX_UOPS = SLOT_COUNT - FIRST_TEMPORARY - FUNCTION_MAX_VALUES,
};

struct builder {
    const struct instruction *instruction;
    const struct operand *operands;
    unsigned width; /* of the instruction's operands, in bits */
    struct lifted lifted;
    struct evaluation evaluation;
    struct uop uops[MAX_UOPS];
    struct output outputs[STATE_SLOTS];
    uint64_t constants[MAX_UOPS];
    uint8_t widths[SLOT_COUNT]; /* above which a temporary is zero */
    size_t constant_count;
    slot next_temporary;
    bool overflowed;
};

/* An instruction, and the parameters of the function that lifts it. That may decline by returning false. */
struct form {
    const char *name;
    bool (*lift)(struct builder *b, const struct form *form);
    uint8_t operation; /* or whatever else tells the function's forms apart */
    uint8_t size;      /* of an element, in bytes */
};

/* Each ends with an empty form. Those of vectors are named without the "v". */
extern const struct form integer_forms[], bit_forms[], control_forms[], string_forms[], mask_forms[];
extern const struct form vector_forms[], vector_move_forms[];

/* Makes the outputs unknown. */
void lift_unmodelled(struct builder *b);
void lift_x87(struct builder *b);
/* False, having emitted nothing, if it is no floating-point form that can be evaluated. */
bool lift_floating(struct builder *b);
/* Of those forms, without the "v". NULL after the last. */
const char *floating_name(size_t index);
/* All of its state but the control word. */
void forget_x87(struct builder *b);

struct place {
    slot base;
    int32_t displacement;
};

void builder_start(struct builder *b, const struct instruction *instruction);
/* Returns the result's slot. */
slot emit(struct builder *b, struct uop uop);
/* Of b->evaluation. Returns the first of its results' slots. */
slot emit_evaluation(struct builder *b);

slot constant(struct builder *b, uint64_t value);
slot unknown(struct builder *b, unsigned width);
slot apply3(struct builder *b, enum operation operation, unsigned width, slot x, slot y, slot z);
slot truncated(struct builder *b, slot value, unsigned width);
slot holds(struct builder *b, unsigned condition);
slot packed_flags(struct builder *b);

static inline slot apply(struct builder *b, enum operation operation, unsigned width, slot x, slot y)
{
    return apply3(b, operation, width, x, y, NO_SLOT);
}

static inline slot apply_number(struct builder *b, enum operation operation, unsigned width, slot x,
                                uint64_t y)
{
    return apply(b, operation, width, x, constant(b, y));
}

static inline slot choose(struct builder *b, unsigned width, slot truth, slot if_true, slot if_false)
{
    return apply3(b, OP_SELECT, width, if_true, if_false, truth);
}

/* `old`, with `width` bits from `shift` up taken from the low bits of `value`. */
slot inserted(struct builder *b, slot old, slot value, unsigned shift, unsigned width);

struct place place_of(struct builder *b, const struct operand *operand);
slot address_of(struct builder *b, struct place place);
/* Of the `lane`th 8 bytes from the place. */
slot load(struct builder *b, struct place place, unsigned lane, unsigned size);
void store(struct builder *b, struct place place, unsigned lane, unsigned size, slot value);
void touch_range(struct builder *b, enum uop_kind kind, slot start, slot length, slot extra);

/* Of an operand of at most 8 bytes, or the low lane of a vector. */
slot get(struct builder *b, const struct operand *operand);
slot get_zero_extended(struct builder *b, const struct operand *operand);
void put(struct builder *b, const struct operand *operand, slot value);

void set(struct builder *b, slot target, slot value);
/* Writes the low `size` bytes of a general register, as an instruction does. */
void set_part(struct builder *b, unsigned reg, unsigned size, slot value);

void set_flags(struct builder *b, enum flags_kind kind, unsigned width, slot x, slot y, slot result,
               unsigned undefined);
/* These amend the flags that the instruction has set so far, or else the old ones. */
void set_carry(struct builder *b, slot carry);
void undefine_flags(struct builder *b, unsigned flags);
/* Takes the flags in `mask` from `packed`. */
void set_packed_flags(struct builder *b, slot packed, unsigned mask);

static inline bool same_register(const struct operand *x, const struct operand *y)
{
    return x->kind == y->kind && x->kind != OPERAND_MEMORY && x->kind != OPERAND_IMMEDIATE &&
           x->number == y->number && x->is_high_byte == y->is_high_byte;
}
