/* Vector instructions that only move bytes. */
#include "emulator/lift/vector.h"

static bool lift_whole(struct builder *b, const struct form *form)
{
    put_vector(b, &b->operands[0], get_vector(b, &b->operands[1], form->size), form->size);
    return true;
}

static struct vector only_lowest(struct builder *b, slot value)
{
    struct vector result = {{value}};
    for (unsigned lane = 1; lane < LANES; lane++)
        result.lanes[lane] = constant(b, 0);
    return result;
}

static bool lift_lowest(struct builder *b, const struct form *form)
{
    if (b->instruction->mask)
        return false;
    slot value = truncated(b, get(b, &b->operands[1]), 8 * form->size);
    if (b->operands[0].kind == OPERAND_VECTOR)
        put_vector(b, &b->operands[0], only_lowest(b, value), 0);
    else
        put(b, &b->operands[0], value);
    return true;
}

static void put_element(struct builder *b, unsigned index, unsigned size, slot value)
{
    struct vector result = get_vector(b, source_of(b, 0), 0);
    slot *lane = &result.lanes[index * size / 8];
    *lane = inserted(b, *lane, value, index * size % 8 * 8, 8 * size);
    put_vector(b, &b->operands[0], result, 0);
}

static bool lift_scalar(struct builder *b, const struct form *form)
{
    if (b->instruction->mask || b->operands[0].kind == OPERAND_MEMORY ||
        b->operands[1].kind == OPERAND_MEMORY)
        return lift_lowest(b, form);
    put_element(b, 0, form->size, get(b, source_of(b, 1)));
    return true;
}

/* `operation` is the lane that is loaded or stored. A register gives its other one. */
static bool lift_half(struct builder *b, const struct form *form)
{
    const struct operand *source = source_of(b, 1);
    if (b->operands[0].kind == OPERAND_MEMORY)
        put(b, &b->operands[0], R_LANE(b->operands[1].number, form->operation));
    else
        put_element(b, form->operation, 8,
                    source->kind == OPERAND_MEMORY ? get(b, source)
                                                   : R_LANE(source->number, !form->operation));
    return true;
}

static bool lift_insert(struct builder *b, const struct form *form)
{
    put_element(b, immediate_of(b) % (16 / form->size), form->size, get(b, source_of(b, 1)));
    return true;
}

static bool lift_extract(struct builder *b, const struct form *form)
{
    unsigned offset = immediate_of(b) * form->size % 16;
    slot element = apply_number(b, OP_SHR, 64, R_LANE(b->operands[1].number, offset / 8), offset % 8 * 8);
    put(b, &b->operands[0], truncated(b, element, 8 * form->size));
    return true;
}

static bool lift_broadcast(struct builder *b, const struct form *form)
{
    if (b->instruction->mask && b->operands[1].kind == OPERAND_MEMORY)
        return false;
    struct vector value = get_vector(b, &b->operands[1], 0);
    if (form->size < 8)
        value.lanes[0] = apply3(b, OP_EACH_COPY, 64, value.lanes[0], NO_SLOT, constant(b, 8 * form->size));
    for (unsigned lane = 1; lane < LANES; lane++)
        value.lanes[lane] = value.lanes[form->size == 16 ? lane % 2 : 0];
    put_vector(b, &b->operands[0], value, form->size);
    return true;
}

static bool lift_insert_block(struct builder *b, const struct form *form UNUSED)
{
    struct vector result = get_vector(b, &b->operands[1], 0), block = get_vector(b, &b->operands[2], 0);
    for (unsigned lane = 0; lane < 2; lane++)
        result.lanes[immediate_of(b) % 2 * 2 + lane] = block.lanes[lane];
    put_vector(b, &b->operands[0], result, 0);
    return true;
}

static bool lift_extract_block(struct builder *b, const struct form *form UNUSED)
{
    slot first = R_LANE(b->operands[1].number, immediate_of(b) % 2 * 2);
    put_vector(b, &b->operands[0], (struct vector){{first, first + 1}}, 0);
    return true;
}

static bool lift_clear(struct builder *b, const struct form *form)
{
    for (unsigned number = 0; number < 16; number++)
        for (unsigned lane = form->operation; lane < LANES; lane++)
            set(b, R_LANE(number, lane), constant(b, 0));
    return true;
}

/* `operation` is the size of an index. Where elements overlap, the highest is left. */
static bool lift_scatter(struct builder *b, const struct form *form)
{
    const struct operand *target = &b->operands[0];
    unsigned index_size = form->operation, mask = R_K0 + b->instruction->mask;
    if (b->instruction->address_size != 8)
        return false;
    struct place place = place_of(b, target);
    for (unsigned i = 0; i < b->instruction->vector_size / MAX(index_size, form->size); i++) {
        slot index = apply_number(b, OP_SHL, 64, R_LANE(target->vector_index, i * index_size / 8),
                                  64 - 8 * index_size - i * index_size % 8 * 8);
        index = apply_number(b, OP_SAR, 64, index, 64 - 8 * index_size);
        slot offset = apply_number(b, OP_SHL, 64, index, __builtin_ctz(target->scale));
        slot value = apply_number(b, OP_SHR, 64, R_LANE(b->operands[1].number, i * form->size / 8),
                                  i * form->size % 8 * 8);
        slot bytes = choose(b, 8, truncated(b, apply_number(b, OP_SHR, 64, mask, i), 1),
                            constant(b, low_bits(form->size)), constant(b, 0));
        emit(b, (struct uop){UOP_STORE_MASKED, .a = apply(b, OP_ADD, 64, place.base, offset), .b = value,
                             .c = bytes, .displacement = place.displacement});
    }
    set(b, mask, constant(b, 0));
    b->lifted.is_piecewise = true;
    return true;
}

static bool lift_shuffle_bytes(struct builder *b, const struct form *form)
{
    struct vector x = get_vector(b, source_of(b, 0), 0), result = get_vector(b, source_of(b, 1), 0);
    for (unsigned lane = 0; lane < lane_count(b); lane++)
        result.lanes[lane] =
            apply3(b, OP_SHUFFLE, 64, x.lanes[lane & ~1], x.lanes[lane | 1], result.lanes[lane]);
    put_vector(b, &b->operands[0], result, form->size);
    return true;
}

/* Those before INTERLEAVE_LOW have one source. */
enum permutation {
    SHIFT_UP,
    SHIFT_DOWN,
    PICK_DOUBLEWORDS,
    PICK_LOW_WORDS,
    PICK_HIGH_WORDS,
    DUPLICATE_LOW,
    INTERLEAVE_LOW,
    INTERLEAVE_HIGH,
    ALIGN,
    PICK_SINGLES,
    PICK_DOUBLES,
};

/* Where byte `at` of a 16-byte block comes from: 0 to 15 in the first source, 16 to 31 in the second, and
 * anything else for zero. */
static unsigned origin(const struct form *form, unsigned control, unsigned block, unsigned at)
{
    unsigned size = form->size, element = at / size, within = at % size;
    unsigned picked = (control >> element % 4 * 2 & 3) * size + within;
    switch ((enum permutation)form->operation) {
    case SHIFT_UP:
        return at - control;
    case SHIFT_DOWN:
        return at + control < 16 ? at + control : 32;
    case PICK_DOUBLEWORDS:
        return picked;
    case PICK_LOW_WORDS:
        return at < 8 ? picked : at;
    case PICK_HIGH_WORDS:
        return at < 8 ? at : 8 + picked;
    case DUPLICATE_LOW:
        return within;
    case INTERLEAVE_LOW:
    case INTERLEAVE_HIGH:
        return element % 2 * 16 + (form->operation == INTERLEAVE_HIGH ? 8 : 0) + element / 2 * size + within;
    case ALIGN:
        return (at + control) ^ 16;
    case PICK_SINGLES:
        return at / 8 * 16 + picked;
    default:
        return element * 16 + (control >> (2 * block + element) & 1) * 8 + within;
    }
}

/* In each of these permutations, a lane draws on at most two. */
static slot permuted_lane(struct builder *b, const struct form *form, const struct vector sources[2],
                          unsigned lane)
{
    slot inputs[2] = {NO_SLOT, NO_SLOT};
    uint64_t control = 0;
    for (unsigned byte = 0; byte < 8; byte++) {
        unsigned from = origin(form, immediate_of(b), lane / 2, lane % 2 * 8 + byte);
        uint64_t index = 0x80;
        if (from < 32) {
            slot input = sources[from / 16].lanes[(lane & ~1) + from / 8 % 2];
            bool is_second = inputs[0] != NO_SLOT && inputs[0] != input;
            inputs[is_second] = input;
            index = 8 * is_second + from % 8;
        }
        control |= index << 8 * byte;
    }
    return control == 0x0706050403020100
               ? inputs[0]
               : apply3(b, OP_SHUFFLE, 64, inputs[0], inputs[1], constant(b, control));
}

static bool lift_permutation(struct builder *b, const struct form *form)
{
    bool is_shift = form->operation <= SHIFT_DOWN, has_two = form->operation >= INTERLEAVE_LOW;
    struct vector sources[2], result;
    sources[0] = get_vector(b, is_shift || has_two ? source_of(b, 0) : &b->operands[1], 0);
    sources[1] = has_two ? get_vector(b, source_of(b, 1), 0) : sources[0];
    result = sources[0];
    for (unsigned lane = 0; lane < lane_count(b); lane++)
        result.lanes[lane] = permuted_lane(b, form, sources, lane);
    put_vector(b, &b->operands[0], result, form->size);
    return true;
}

const struct form vector_move_forms[] = {
    {"movaps", lift_whole, 0, 4},
    {"movups", lift_whole, 0, 4},
    {"movapd", lift_whole, 0, 8},
    {"movupd", lift_whole, 0, 8},
    {"movdqa", lift_whole, 0, 8},
    {"movdqu", lift_whole, 0, 8},
    {"movdqa32", lift_whole, 0, 4},
    {"movdqa64", lift_whole, 0, 8},
    {"movdqu8", lift_whole, 0, 1},
    {"movdqu16", lift_whole, 0, 2},
    {"movdqu32", lift_whole, 0, 4},
    {"movdqu64", lift_whole, 0, 8},
    {"lddqu", lift_whole, 0, 8},
    {"movntdq", lift_whole, 0, 8},
    {"movntdqa", lift_whole, 0, 8},
    {"movntps", lift_whole, 0, 4},
    {"movntpd", lift_whole, 0, 8},
    {"movd", lift_lowest, 0, 4},
    {"movq", lift_lowest, 0, 8},
    {"movss", lift_scalar, 0, 4},
    {"movsd", lift_scalar, 0, 8},
    {"movlps", lift_half, 0},
    {"movlpd", lift_half, 0},
    {"movhlps", lift_half, 0},
    {"movhps", lift_half, 1},
    {"movhpd", lift_half, 1},
    {"movlhps", lift_half, 1},
    {"pinsrb", lift_insert, 0, 1},
    {"pinsrw", lift_insert, 0, 2},
    {"pinsrd", lift_insert, 0, 4},
    {"pinsrq", lift_insert, 0, 8},
    {"pextrb", lift_extract, 0, 1},
    {"pextrw", lift_extract, 0, 2},
    {"pextrd", lift_extract, 0, 4},
    {"pextrq", lift_extract, 0, 8},
    {"pbroadcastb", lift_broadcast, 0, 1},
    {"pbroadcastw", lift_broadcast, 0, 2},
    {"pbroadcastd", lift_broadcast, 0, 4},
    {"pbroadcastq", lift_broadcast, 0, 8},
    {"broadcastss", lift_broadcast, 0, 4},
    {"broadcastsd", lift_broadcast, 0, 8},
    {"broadcasti128", lift_broadcast, 0, 16},
    {"broadcastf128", lift_broadcast, 0, 16},
    {"inserti128", lift_insert_block},
    {"insertf128", lift_insert_block},
    {"extracti128", lift_extract_block},
    {"extractf128", lift_extract_block},
    {"zeroupper", lift_clear, 2},
    {"zeroall", lift_clear, 0},
    {"pscatterdd", lift_scatter, 4, 4},
    {"pscatterdq", lift_scatter, 4, 8},
    {"pscatterqd", lift_scatter, 8, 4},
    {"pscatterqq", lift_scatter, 8, 8},
    {"scatterdps", lift_scatter, 4, 4},
    {"scatterdpd", lift_scatter, 4, 8},
    {"scatterqps", lift_scatter, 8, 4},
    {"scatterqpd", lift_scatter, 8, 8},
    {"pshufb", lift_shuffle_bytes, 0, 1},
    {"pslldq", lift_permutation, SHIFT_UP, 1},
    {"psrldq", lift_permutation, SHIFT_DOWN, 1},
    {"pshufd", lift_permutation, PICK_DOUBLEWORDS, 4},
    {"pshuflw", lift_permutation, PICK_LOW_WORDS, 2},
    {"pshufhw", lift_permutation, PICK_HIGH_WORDS, 2},
    {"movddup", lift_permutation, DUPLICATE_LOW, 8},
    {"punpcklbw", lift_permutation, INTERLEAVE_LOW, 1},
    {"punpcklwd", lift_permutation, INTERLEAVE_LOW, 2},
    {"punpckldq", lift_permutation, INTERLEAVE_LOW, 4},
    {"punpcklqdq", lift_permutation, INTERLEAVE_LOW, 8},
    {"unpcklps", lift_permutation, INTERLEAVE_LOW, 4},
    {"unpcklpd", lift_permutation, INTERLEAVE_LOW, 8},
    {"punpckhbw", lift_permutation, INTERLEAVE_HIGH, 1},
    {"punpckhwd", lift_permutation, INTERLEAVE_HIGH, 2},
    {"punpckhdq", lift_permutation, INTERLEAVE_HIGH, 4},
    {"punpckhqdq", lift_permutation, INTERLEAVE_HIGH, 8},
    {"unpckhps", lift_permutation, INTERLEAVE_HIGH, 4},
    {"unpckhpd", lift_permutation, INTERLEAVE_HIGH, 8},
    {"palignr", lift_permutation, ALIGN, 1},
    {"shufps", lift_permutation, PICK_SINGLES, 4},
    {"shufpd", lift_permutation, PICK_DOUBLES, 8},
    {0},
};
