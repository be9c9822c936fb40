/* Kinds of instruction on which the recorder and the lifter must agree, since one logs what the other cannot
 * compute. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <string.h>

#include "base/flow.h"

/* Floating-point arithmetic or a conversion that computes only the lowest element of a vector register. The
 * next 8 bytes are kept, or copied from the first source. */
static inline bool is_scalar_arithmetic(const ZydisDecodedInstruction *instruction)
{
    ZydisExceptionClass kind = instruction->meta.exception_class;
    const char *name = ZydisMnemonicGetString(instruction->mnemonic), *end = name + strlen(name) - 2;
    return (kind == ZYDIS_EXCEPTION_CLASS_SSE3 || kind == ZYDIS_EXCEPTION_CLASS_AVX3 ||
            kind == ZYDIS_EXCEPTION_CLASS_E3 || kind == ZYDIS_EXCEPTION_CLASS_E3NF) &&
           instruction->meta.isa_ext != ZYDIS_ISA_EXT_FMA4 &&
           instruction->encoding != ZYDIS_INSTRUCTION_ENCODING_XOP &&
           (strcmp(end, "sd") == 0 || strcmp(end, "ss") == 0);
}

/* Whether it may access only part of its memory operand, or none, or bytes beside it. */
static inline bool has_irregular_access(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->meta.category) {
    case ZYDIS_CATEGORY_BITBYTE:
        return instruction->mnemonic != ZYDIS_MNEMONIC_BSF && instruction->mnemonic != ZYDIS_MNEMONIC_BSR &&
               !instruction->raw.imm[0].size;
    case ZYDIS_CATEGORY_AMX_TILE:
    case ZYDIS_CATEGORY_CET:
    case ZYDIS_CATEGORY_CLDEMOTE:
    case ZYDIS_CATEGORY_CLFLUSHOPT:
    case ZYDIS_CATEGORY_CLWB:
    case ZYDIS_CATEGORY_ENQCMD:
    case ZYDIS_CATEGORY_MISC:
    case ZYDIS_CATEGORY_MOVDIR:
    case ZYDIS_CATEGORY_MPX:
    case ZYDIS_CATEGORY_PREFETCH:
    case ZYDIS_CATEGORY_PREFETCHWT1:
    case ZYDIS_CATEGORY_SYSTEM:
    case ZYDIS_CATEGORY_VTX:
    case ZYDIS_CATEGORY_WIDENOP:
        return true;
    default:
        return strstr(ZydisMnemonicGetString(instruction->mnemonic), "maskmov");
    }
}

/* Whether only the saved state tells what it left in the x87 or vector registers: it restores them, or
 * processors differ in its result. */
static inline bool needs_saved_state(const ZydisDecodedInstruction *instruction)
{
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_F2XM1:
    case ZYDIS_MNEMONIC_FCOS:
    case ZYDIS_MNEMONIC_FLDENV:
    case ZYDIS_MNEMONIC_FNSAVE:
    case ZYDIS_MNEMONIC_FNSTENV:
    case ZYDIS_MNEMONIC_FPATAN:
    case ZYDIS_MNEMONIC_FPREM:
    case ZYDIS_MNEMONIC_FPREM1:
    case ZYDIS_MNEMONIC_FPTAN:
    case ZYDIS_MNEMONIC_FRSTOR:
    case ZYDIS_MNEMONIC_FSIN:
    case ZYDIS_MNEMONIC_FSINCOS:
    case ZYDIS_MNEMONIC_FXRSTOR:
    case ZYDIS_MNEMONIC_FXRSTOR64:
    case ZYDIS_MNEMONIC_FYL2X:
    case ZYDIS_MNEMONIC_FYL2XP1:
    case ZYDIS_MNEMONIC_XRSTOR:
    case ZYDIS_MNEMONIC_XRSTOR64:
        return true;
    default:
        return false;
    }
}

/* How it appears in a trace. */
static inline enum flow flow_of(const ZydisDecodedInstruction *instruction)
{
    bool is_far = instruction->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR;
    bool is_direct = instruction->raw.imm[0].is_relative;
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_JMP:
        return is_direct ? FLOW_JUMP : FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_CALL:
        return is_direct ? FLOW_CALL : is_far ? FLOW_INDIRECT_JUMP : FLOW_INDIRECT_CALL;
    case ZYDIS_MNEMONIC_RET:
        return is_far ? FLOW_INDIRECT_JUMP : FLOW_RETURN;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
        return FLOW_INDIRECT_JUMP;
    case ZYDIS_MNEMONIC_SYSCALL:
    case ZYDIS_MNEMONIC_SYSENTER:
    case ZYDIS_MNEMONIC_INT:
    case ZYDIS_MNEMONIC_INT1:
    case ZYDIS_MNEMONIC_INT3:
        return FLOW_SYSTEM_CALL;
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_XEND:
        return FLOW_NEXT;
    default:
        return instruction->meta.category == ZYDIS_CATEGORY_COND_BR ? FLOW_CONDITIONAL : FLOW_NEXT;
    }
}
