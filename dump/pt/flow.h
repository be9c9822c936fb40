/* How a decoded instruction appears in a trace. */
#pragma once

#include <Zydis/Zydis.h>

#include "dump/pt/encoder.h"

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
