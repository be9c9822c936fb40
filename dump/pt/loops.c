/* A loop with only direct jumps and calls writes no packet, so a hardware trace does not count its rounds. */
#include <Zydis/Zydis.h>

#include "base/util.h"
#include "dump/pt/decoding.h"

enum {
    LONGEST_LOOP = 1 << 16, /* in instructions */
};

static bool is_idle(const ZydisDecodedInstruction *instruction)
{
    return instruction->mnemonic == ZYDIS_MNEMONIC_JMP || instruction->mnemonic == ZYDIS_MNEMONIC_NOP ||
           instruction->mnemonic == ZYDIS_MNEMONIC_PAUSE || instruction->mnemonic == ZYDIS_MNEMONIC_ENDBR64;
}

/* The address that follows without a packet, or 0. */
static uint64_t silent_successor(const ZydisDecodedInstruction *instruction, uint64_t address,
                                 bool sees_ptwrite)
{
    uint64_t end = address + instruction->length;
    switch (instruction->meta.category) {
    case ZYDIS_CATEGORY_UNCOND_BR:
    case ZYDIS_CATEGORY_CALL:
        return instruction->raw.imm[0].is_relative ? end + instruction->raw.imm[0].value.s : 0;
    case ZYDIS_CATEGORY_COND_BR:
    case ZYDIS_CATEGORY_RET:
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_INTERRUPT:
        return 0;
    default:
        /* These always fault, so nothing after them has run. */
        return instruction->mnemonic == ZYDIS_MNEMONIC_UD2 || instruction->mnemonic == ZYDIS_MNEMONIC_HLT ||
                       (sees_ptwrite && instruction->mnemonic == ZYDIS_MNEMONIC_PTWRITE)
                   ? 0
                   : end;
    }
}

bool may_hide_rounds(const struct decoding *decoding, uint64_t start, bool sees_ptwrite)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    bool has_effect = false;
    /* The mark moves at each power of two, which finds a loop that `start` merely leads to. */
    uint64_t address = start, mark = 0;
    for (unsigned count = 1; count <= LONGEST_LOOP; count++) {
        uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
        size_t size = dump_read_code(decoding->dump, decoding->generation, address, bytes, sizeof bytes);
        ZydisDecodedInstruction instruction;
        if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, bytes, size, &instruction)) ||
            !(address = silent_successor(&instruction, address, sees_ptwrite)))
            return false;
        has_effect |= !is_idle(&instruction);
        if (address == start || address == mark)
            return address == start && has_effect;
        if (!(count & (count - 1)))
            mark = address;
    }
    return true;
}
