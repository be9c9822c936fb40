/* An instruction as Zydis describes it. Only the making of forms looks this closely. */
#pragma once

#include "base/instruction_kinds.h"
#include "translator/form.h"

struct decoded {
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

#define for_each_operand(operand, decoded)                                                                   \
    for (const ZydisDecodedOperand *operand = (decoded)->operands;                                           \
         (operand) < (decoded)->operands + (decoded)->instruction.operand_count; (operand)++)

/* The number of the general register that this is part of, or NO_REGISTER. */
static inline int general_register(ZydisRegister reg)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? (int)(whole - ZYDIS_REGISTER_RAX)
                                                                      : NO_REGISTER;
}

static inline bool is_access(const ZydisDecodedOperand *operand, ZydisOperandActions actions)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY && operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN &&
           operand->actions & actions;
}

/* The one memory operand that the address bytes give. That of movdir64b's target is only a register. */
static inline bool is_explicit_memory(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
           operand->visibility == ZYDIS_OPERAND_VISIBILITY_EXPLICIT &&
           operand->encoding != ZYDIS_OPERAND_ENCODING_MODRM_REG;
}

/* False unless the `size` bytes begin with a whole instruction. */
bool decode_instruction(const uint8_t *bytes, size_t size, struct decoded *decoded);
struct form describe_form(const struct decoded *decoded);
