/* Any other instruction: what it writes becomes unknown. */
#include <string.h>

#include "emulator/lift/vector.h"

/* As loads and stores, to which a recorder's facts can give values. */
static void access_lanes(struct builder *b, const struct effect *effect)
{
    struct place place = place_of(b, &effect->operand);
    for (unsigned lane = 0; 8 * lane < effect->operand.size; lane++) {
        unsigned size = MIN(effect->operand.size - 8 * lane, 8);
        if (effect->reads)
            load(b, place, lane, size);
        if (effect->writes)
            store(b, place, lane, size, unknown(b, 8 * size));
    }
}

static void touch_memory(struct builder *b, const struct effect *effect)
{
    const struct instruction *instruction = b->instruction;
    struct operand operand = effect->operand;
    /* The decoder gives the slot of a push as rsp, where it is the one below. */
    if (!effect->is_named && operand.base == R_RSP && effect->writes)
        operand.value -= operand.size;
    b->lifted.is_piecewise |= !operand.size;
    if (!operand.size && effect->writes)
        touch_range(b, UOP_BARRIER, NO_SLOT, NO_SLOT, NO_SLOT);
    else if (operand.size <= 8 * LANES && effect->is_named && !effect->may_keep && !instruction->mask &&
             !instruction->is_irregular)
        access_lanes(b, effect);
    else if (operand.size)
        touch_range(b, effect->writes ? UOP_CLOBBER : UOP_READ_RANGE, address_of(b, place_of(b, &operand)),
                    constant(b, operand.size), NO_SLOT);
}

static void forget_vector(struct builder *b, const struct operand *operand)
{
    const struct instruction *instruction = b->instruction;
    unsigned lanes = instruction->encoding == ENCODING_LEGACY ? operand->size / 8 : LANES;
    for (unsigned lane = 0; lane < lanes; lane++) {
        slot value;
        if (instruction->is_scalar && lane == 1) {
            bool keeps = instruction->encoding == ENCODING_LEGACY || strstr(instruction->name, "madd") ||
                         strstr(instruction->name, "msub");
            value = R_LANE(b->operands[!keeps].number, 1);
        } else {
            value = 8 * lane < operand->size ? unknown(b, 64) : constant(b, 0);
        }
        set(b, R_LANE(operand->number, lane), value);
    }
}

static void forget(struct builder *b, const struct effect *effect)
{
    const struct operand *operand = &effect->operand;
    if (operand->kind == OPERAND_VECTOR)
        forget_vector(b, operand);
    else if (operand->kind == OPERAND_GENERAL && effect->may_keep && operand->size == 4)
        set(b, operand->number, unknown(b, 64));
    else if (operand->kind == OPERAND_GENERAL || operand->kind == OPERAND_MASK)
        put(b, operand, unknown(b, 64));
}

void lift_unmodelled(struct builder *b)
{
    const struct instruction *instruction = b->instruction;
    for (const struct effect *effect = instruction->effects;
         effect < instruction->effects + instruction->effect_count; effect++) {
        if (effect->operand.kind == OPERAND_MEMORY && (effect->reads || effect->writes))
            touch_memory(b, effect);
        else if (effect->writes)
            forget(b, effect);
        b->lifted.may_raise |= effect->operand.kind == OPERAND_VECTOR;
    }
    b->lifted.may_raise |= strstr(instruction->name, "cvt") != NULL;
    if (instruction->uses_mmx)
        forget_x87(b);
    /* A gather clears its mask. */
    if (b->lifted.is_piecewise && instruction->mask)
        set(b, R_K0 + instruction->mask, unknown(b, 64));
    /* This one names one mask of the pair that it writes. */
    if (strncmp(instruction->name, "vp2intersect", strlen("vp2intersect")) == 0)
        set(b, R_K0 + (instruction->operands[0].number ^ 1), unknown(b, 64));
    /* The decoder's list of flags is not always complete. */
    if (instruction->flags_written & STATUS_FLAGS)
        undefine_flags(b, STATUS_FLAGS);
    if (instruction->flags_written & FLAG_DIRECTION)
        set(b, SLOT_DIRECTION, unknown(b, 1));
}
