#include "emulator/lift/vector.h"

static uint64_t top_of_each(unsigned element_size)
{
    return operation_evaluate(OP_EACH_COPY, 64, UINT64_C(1) << (8 * element_size - 1), 0, 8 * element_size);
}

static slot mask_of_lane(struct builder *b, unsigned lane, unsigned element_size)
{
    return apply_number(b, OP_SHR, 64, R_K0 + b->instruction->mask, lane * 8 / element_size);
}

static slot selected_bits(struct builder *b, unsigned lane, unsigned element_size)
{
    return apply3(b, OP_EACH_BIT, 64, mask_of_lane(b, lane, element_size), NO_SLOT,
                  constant(b, 8 * element_size));
}

static slot access_masked(struct builder *b, enum uop_kind kind, struct place place, unsigned lane,
                          unsigned element_size, slot value)
{
    slot bytes = element_size == 1
                     ? mask_of_lane(b, lane, 1)
                     : apply_number(b, OP_EXTRACT, 64, selected_bits(b, lane, element_size), top_of_each(1));
    return emit(b, (struct uop){kind, .a = place.base, .b = value, .c = bytes,
                                .displacement = place.displacement + 8 * lane});
}

struct vector get_vector(struct builder *b, const struct operand *operand, unsigned element_size)
{
    struct vector value;
    for (unsigned lane = 0; lane < LANES; lane++)
        value.lanes[lane] = operand->kind == OPERAND_VECTOR ? R_LANE(operand->number, lane) : constant(b, 0);
    if (operand->kind == OPERAND_VECTOR)
        return value;
    if (operand->kind != OPERAND_MEMORY) {
        value.lanes[0] = get_zero_extended(b, operand);
        return value;
    }
    struct place place = place_of(b, operand);
    bool is_masked = b->instruction->mask && element_size && !b->instruction->broadcasts;
    for (unsigned lane = 0; 8 * lane < operand->size; lane++)
        value.lanes[lane] = is_masked ? access_masked(b, UOP_LOAD_MASKED, place, lane, element_size, NO_SLOT)
                                      : load(b, place, lane, MIN(operand->size, 8));
    if (b->instruction->broadcasts) {
        slot repeated = apply3(b, OP_EACH_COPY, 64, value.lanes[0], NO_SLOT, constant(b, 8 * operand->size));
        for (unsigned lane = 0; lane < LANES; lane++)
            value.lanes[lane] = repeated;
    }
    return value;
}

static void store_vector(struct builder *b, const struct operand *operand, struct vector value,
                         unsigned element_size)
{
    struct place place = place_of(b, operand);
    for (unsigned lane = 0; 8 * lane < operand->size; lane++)
        if (b->instruction->mask)
            access_masked(b, UOP_STORE_MASKED, place, lane, element_size, value.lanes[lane]);
        else
            store(b, place, lane, MIN(operand->size, 8), value.lanes[lane]);
}

void put_vector(struct builder *b, const struct operand *operand, struct vector value, unsigned element_size)
{
    if (operand->kind == OPERAND_MEMORY) {
        store_vector(b, operand, value, element_size);
        return;
    }
    for (unsigned lane = 0; lane < LANES; lane++) {
        slot target = R_LANE(operand->number, lane), result = value.lanes[lane];
        if (8 * lane >= operand->size && b->instruction->encoding == ENCODING_LEGACY)
            break;
        if (8 * lane >= operand->size)
            result = constant(b, 0);
        else if (b->instruction->mask)
            result = apply3(b, OP_BLEND, 64, result, b->instruction->zeroes_masked ? constant(b, 0) : target,
                            selected_bits(b, lane, element_size));
        set(b, target, result);
    }
}

slot top_bits(struct builder *b, struct vector value, unsigned lanes, unsigned element_size)
{
    slot packed = NO_SLOT;
    for (unsigned lane = 0; lane < lanes; lane++) {
        slot bits = apply_number(b, OP_EXTRACT, 64, value.lanes[lane], top_of_each(element_size));
        packed = lane
                     ? apply(b, OP_OR, 64, packed, apply_number(b, OP_SHL, 64, bits, lane * 8 / element_size))
                     : bits;
    }
    return packed;
}
