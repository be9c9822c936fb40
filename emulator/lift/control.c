/* Branches, system calls, and the instructions that save and restore the processor's state. */
#include "emulator/lift/builder.h"

static bool lift_branch(struct builder *b, const struct form *form)
{
    b->lifted.flow = form->operation;
    b->lifted.target = b->operands[0].value;
    b->lifted.meaning.condition = b->instruction->condition;
    return true;
}

enum counted_branch {
    IF_COUNT_IS_ZERO,
    WHILE_COUNTING,
    WHILE_EQUAL,
    WHILE_UNEQUAL,
};

static bool lift_counted_branch(struct builder *b, const struct form *form)
{
    unsigned width = 8 * b->instruction->address_size;
    slot taken = apply_number(b, OP_EQUAL, width, R_RCX, form->operation != IF_COUNT_IS_ZERO);
    if (form->operation != IF_COUNT_IS_ZERO) {
        set(b, R_RCX, apply_number(b, OP_SUB, width, R_RCX, 1));
        taken = apply_number(b, OP_XOR, 1, taken, 1);
    }
    if (form->operation >= WHILE_EQUAL)
        taken = apply(b, OP_AND, 1, taken, holds(b, IF_ZERO + (form->operation == WHILE_UNEQUAL)));
    b->lifted.flow = CONTROL_BRANCH;
    b->lifted.target = b->operands[0].value;
    b->lifted.meaning.taken = taken;
    return true;
}

static bool lift_transfer(struct builder *b, const struct form *form)
{
    b->lifted.flow = form->operation;
    if (b->operands[0].kind == OPERAND_IMMEDIATE)
        b->lifted.target = b->operands[0].value;
    else
        b->lifted.meaning.destination = get(b, &b->operands[0]);
    if (form->operation == CONTROL_CALL) {
        store(b, (struct place){R_RSP, -8}, 0, 8, constant(b, b->lifted.address + b->lifted.length));
        set(b, R_RSP, apply_number(b, OP_SUB, 64, R_RSP, 8));
        b->lifted.addresses_frame = true;
    }
    return true;
}

static bool lift_return(struct builder *b, const struct form *form)
{
    b->lifted.flow = form->operation;
    b->lifted.addresses_frame = true;
    b->lifted.meaning.destination = load(b, (struct place){R_RSP, 0}, 0, 8);
    uint16_t released = b->instruction->operand_count ? b->operands[0].value : 0;
    set(b, R_RSP, apply_number(b, OP_ADD, 64, R_RSP, 8 + released));
    return true;
}

static bool lift_special(struct builder *b, const struct form *form)
{
    touch_range(b, form->operation, NO_SLOT, NO_SLOT, NO_SLOT);
    b->lifted.flow = form->size;
    b->lifted.is_fence = form->size == CONTROL_SYSTEM_CALL;
    return true;
}

static bool lift_barrier(struct builder *b, const struct form *form)
{
    lift_unmodelled(b);
    return lift_special(b, form);
}

static bool lift_save_state(struct builder *b, const struct form *form)
{
    emit(b, (struct uop){UOP_SAVE_STATE, form->operation, .a = address_of(b, place_of(b, &b->operands[0])),
                         .b = inserted(b, R_RAX, R_RDX, 32, 32), .c = NO_SLOT});
    return true;
}

static bool lift_restore_state(struct builder *b, const struct form *form)
{
    lift_unmodelled(b);
    for (unsigned target = R_K0; target < R_COUNT; target++)
        set(b, target, unknown(b, 64));
    /* The lowest bit of a mask selects the x87. */
    slot has_x87 = form->operation ? truncated(b, R_RAX, 1) : constant(b, 1);
    for (unsigned target = R_X87_CONTROL; target < R_ALL_COUNT; target++)
        if (target != R_MXCSR)
            set(b, target, choose(b, 64, has_x87, unknown(b, target == R_X87_CONTROL ? 16 : 64), target));
    b->lifted.restores_state = form->operation;
    set(b, R_MXCSR, apply_number(b, OP_SHL, 32, unknown(b, 32), 6));
    set(b, SLOT_EXCEPTIONS, unknown(b, 6));
    return true;
}

static bool lift_mxcsr(struct builder *b, const struct form *form)
{
    if (form->operation == UOP_STORE) {
        put(b, &b->operands[0], inserted(b, R_MXCSR, SLOT_EXCEPTIONS, 0, 6));
        return true;
    }
    slot value = get(b, &b->operands[0]);
    set(b, R_MXCSR, apply_number(b, OP_AND, 32, value, ~(uint32_t)MXCSR_EXCEPTIONS));
    set(b, SLOT_EXCEPTIONS, truncated(b, value, 6));
    b->lifted.sets_rounding = true;
    return true;
}

static bool lift_ptwrite(struct builder *b, const struct form *form UNUSED)
{
    const struct operand *operand = &b->operands[0];
    emit(b,
         (struct uop){UOP_REPORT, .size = operand->size, .a = get(b, operand), .b = NO_SLOT, .c = NO_SLOT});
    return true;
}

const struct form control_forms[] = {
    {"jcc", lift_branch, CONTROL_BRANCH},
    {"jrcxz", lift_counted_branch, IF_COUNT_IS_ZERO},
    {"jecxz", lift_counted_branch, IF_COUNT_IS_ZERO},
    {"loop", lift_counted_branch, WHILE_COUNTING},
    {"loope", lift_counted_branch, WHILE_EQUAL},
    {"loopne", lift_counted_branch, WHILE_UNEQUAL},
    {"jmp", lift_transfer, CONTROL_JUMP},
    {"call", lift_transfer, CONTROL_CALL},
    {"ret", lift_return, CONTROL_RETURN},
    {"syscall", lift_special, UOP_SYSTEM_CALL, CONTROL_SYSTEM_CALL},
    {"sysenter", lift_special, UOP_GAP, CONTROL_SYSTEM_CALL},
    {"int", lift_special, UOP_GAP, CONTROL_SYSTEM_CALL},
    {"far", lift_special, UOP_GAP, CONTROL_JUMP},
    {"iretq", lift_special, UOP_GAP, CONTROL_JUMP},
    {"iretd", lift_special, UOP_GAP, CONTROL_JUMP},
    {"enclu", lift_special, UOP_GAP},
    {"ptwrite", lift_ptwrite},
    {"enter", lift_barrier, UOP_BARRIER},
    {"clzero", lift_barrier, UOP_BARRIER},
    /* Devices, VIA's PadLock, AMD's profiling and shadow stacks write where their operands do not say. */
    {"enqcmd", lift_barrier, UOP_BARRIER},
    {"insb", lift_barrier, UOP_BARRIER},
    {"insw", lift_barrier, UOP_BARRIER},
    {"insd", lift_barrier, UOP_BARRIER},
    {"xstore", lift_barrier, UOP_BARRIER},
    {"xcrypt_ecb", lift_barrier, UOP_BARRIER},
    {"xcrypt_cbc", lift_barrier, UOP_BARRIER},
    {"xcrypt_ctr", lift_barrier, UOP_BARRIER},
    {"xcrypt_cfb", lift_barrier, UOP_BARRIER},
    {"xcrypt_ofb", lift_barrier, UOP_BARRIER},
    {"xsha1", lift_barrier, UOP_BARRIER},
    {"xsha256", lift_barrier, UOP_BARRIER},
    {"montmul", lift_barrier, UOP_BARRIER},
    {"llwpcb", lift_barrier, UOP_BARRIER},
    {"slwpcb", lift_barrier, UOP_BARRIER},
    {"lwpins", lift_barrier, UOP_BARRIER},
    {"lwpval", lift_barrier, UOP_BARRIER},
    {"saveprevssp", lift_barrier, UOP_BARRIER},
    {"xsave", lift_save_state, false},
    {"xsave64", lift_save_state, false},
    {"xsaveopt", lift_save_state, false},
    {"xsaveopt64", lift_save_state, false},
    {"xsavec", lift_save_state, true},
    {"xsavec64", lift_save_state, true},
    {"xrstor", lift_restore_state, true},
    {"xrstor64", lift_restore_state, true},
    {"fxrstor", lift_restore_state},
    {"fxrstor64", lift_restore_state},
    {"ldmxcsr", lift_mxcsr, UOP_LOAD},
    {"vldmxcsr", lift_mxcsr, UOP_LOAD},
    {"stmxcsr", lift_mxcsr, UOP_STORE},
    {"vstmxcsr", lift_mxcsr, UOP_STORE},
    {0},
};
