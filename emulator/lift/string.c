/* String instructions. With `rep`, all the iterations that ran are one step. */
#include "emulator/lift/builder.h"

enum string_kind {
    STRING_MOVE,
    STRING_STORE,
    STRING_LOAD,
    STRING_COMPARE,
    STRING_SCAN,
};

static bool uses_source(enum string_kind kind)
{
    return kind != STRING_STORE && kind != STRING_SCAN;
}

static void advance(struct builder *b, enum string_kind kind, slot length)
{
    slot distance = choose(b, 64, SLOT_DIRECTION, apply(b, OP_SUB, 64, constant(b, 0), length), length);
    if (uses_source(kind))
        set(b, R_RSI, apply(b, OP_ADD, 64, R_RSI, distance));
    if (kind != STRING_LOAD)
        set(b, R_RDI, apply(b, OP_ADD, 64, R_RDI, distance));
}

static void lift_once(struct builder *b, enum string_kind kind, unsigned size)
{
    struct place target = {R_RDI, 0};
    slot value = uses_source(kind) ? load(b, (struct place){R_RSI, 0}, 0, size) : R_RAX;
    if (kind == STRING_LOAD)
        set_part(b, R_RAX, size, value);
    else if (kind == STRING_MOVE || kind == STRING_STORE)
        store(b, target, 0, size, value);
    else
        set_flags(b, FLAGS_SUB, b->width, value, load(b, target, 0, size), NO_SLOT, 0);
    advance(b, kind, constant(b, size));
}

static slot lowest_address(struct builder *b, slot pointer, slot length, unsigned size)
{
    slot downwards = apply(b, OP_SUB, 64, apply_number(b, OP_ADD, 64, pointer, size), length);
    return choose(b, 64, SLOT_DIRECTION, downwards, pointer);
}

static void lift_repeated(struct builder *b, enum string_kind kind, unsigned size)
{
    bool may_stop = kind == STRING_COMPARE || kind == STRING_SCAN;
    slot left = may_stop ? unknown(b, 64) : SLOT_ITERATIONS_LEFT;
    slot length = apply_number(b, OP_SHL, 64, apply(b, OP_SUB, 64, R_RCX, left), __builtin_ctz(size));
    slot source = uses_source(kind) ? lowest_address(b, R_RSI, length, size) : NO_SLOT;
    slot target = lowest_address(b, R_RDI, length, size);
    if (kind == STRING_MOVE)
        touch_range(b, UOP_COPY, target, length, source);
    else if (kind == STRING_STORE)
        touch_range(b, UOP_FILL, target, length,
                    apply3(b, OP_EACH_COPY, 64, R_RAX, NO_SLOT, constant(b, b->width)));
    else if (uses_source(kind))
        touch_range(b, UOP_READ_RANGE, source, length, NO_SLOT);
    if (kind == STRING_LOAD)
        set(b, R_RAX, unknown(b, 64));
    if (may_stop) {
        touch_range(b, UOP_READ_RANGE, target, length, NO_SLOT);
        set_packed_flags(b, unknown(b, 16), STATUS_FLAGS);
    }
    set(b, R_RCX, left);
    advance(b, kind, length);
}

static bool is_plain(const struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct operand *operand = &instruction->effects[i].operand;
        if (operand->kind == OPERAND_MEMORY && operand->segment != NO_REGISTER)
            return false;
    }
    return instruction->address_size == 8;
}

static bool lift_string(struct builder *b, const struct form *form)
{
    b->lifted.is_repeated = b->instruction->is_repeated;
    if (!is_plain(b->instruction))
        touch_range(b, UOP_GAP, NO_SLOT, NO_SLOT, NO_SLOT);
    else if (b->lifted.is_repeated)
        lift_repeated(b, form->operation, b->width / 8);
    else
        lift_once(b, form->operation, b->width / 8);
    return true;
}

const struct form string_forms[] = {
    {"movs", lift_string, STRING_MOVE}, {"stos", lift_string, STRING_STORE},
    {"lods", lift_string, STRING_LOAD}, {"cmps", lift_string, STRING_COMPARE},
    {"scas", lift_string, STRING_SCAN}, {0},
};
