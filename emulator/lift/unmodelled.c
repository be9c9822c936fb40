/* Any other instruction: what it writes becomes unknown. */
#include <string.h>

#include "emulator/lift/vector.h"

static void touch_memory(struct builder *b, const struct effect *effect)
{
    struct operand operand = effect->operand;
    /* The decoder gives the slot of a push as rsp, where it is the one below. */
    if (!effect->is_named && operand.base == R_RSP && effect->writes)
        operand.value -= operand.size;
    if (operand.size)
        touch_range(b, effect->writes ? UOP_CLOBBER : UOP_READ_RANGE, address_of(b, place_of(b, &operand)),
                    constant(b, operand.size), NO_SLOT);
    else if (effect->writes)
        touch_range(b, UOP_BARRIER, NO_SLOT, NO_SLOT, NO_SLOT);
}

static void forget_vector(struct builder *b, const struct operand *operand)
{
    unsigned lanes = b->instruction->encoding == ENCODING_LEGACY ? operand->size / 8 : LANES;
    for (unsigned lane = 0; lane < lanes; lane++)
        set(b, R_LANE(operand->number, lane), 8 * lane < operand->size ? unknown(b, 64) : constant(b, 0));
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
    }
    /* A gather clears its mask. */
    bool gathers = false;
    for (size_t i = 0; i < instruction->operand_count; i++)
        gathers |= instruction->operands[i].kind == OPERAND_MEMORY && !instruction->operands[i].size;
    if (gathers && instruction->mask)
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
