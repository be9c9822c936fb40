#include "emulator/lift/decode.h"

#include <Zydis/Zydis.h>
#include <capstone/capstone.h>
#include <stdio.h>
#include <string.h>

#include "base/instruction_kinds.h"
#include "base/util.h"

enum {
    FIRST_X87_OPCODE = 0xd8
};

struct decoder {
    ZydisDecoder zydis;
    ZydisFormatter formatter;
    csh capstone;
    cs_insn *scratch;
    ZydisRegister zydis_register[X86_REG_ENDING]; /* for each of Capstone's */
};

/* Both libraries spell registers as the manuals do, which saves a table. */
static void match_registers(struct decoder *decoder)
{
    for (unsigned theirs = 1; theirs < X86_REG_ENDING; theirs++) {
        const char *name = cs_reg_name(decoder->capstone, theirs);
        for (ZydisRegister reg = 1; name && reg <= ZYDIS_REGISTER_MAX_VALUE; reg++)
            if (strcmp(name, ZydisRegisterGetString(reg)) == 0)
                decoder->zydis_register[theirs] = reg;
    }
}

struct decoder *decoder_create(struct error *error)
{
    struct decoder *decoder = calloc(1, sizeof *decoder);
    if (!decoder || cs_open(CS_ARCH_X86, CS_MODE_64, &decoder->capstone) ||
        cs_option(decoder->capstone, CS_OPT_DETAIL, CS_OPT_ON) ||
        !(decoder->scratch = cs_malloc(decoder->capstone))) {
        error_set(error, "cannot start Capstone's x86-64 decoder");
        decoder_free(decoder);
        return NULL;
    }
    ZydisDecoderInit(&decoder->zydis, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisFormatterInit(&decoder->formatter, ZYDIS_FORMATTER_STYLE_ATT);
    ZydisFormatterSetProperty(&decoder->formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
    match_registers(decoder);
    return decoder;
}

void decoder_free(struct decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->scratch)
        cs_free(decoder->scratch, 1);
    if (decoder->capstone)
        cs_close(&decoder->capstone);
    free(decoder);
}

static struct operand register_operand(ZydisRegister reg)
{
    struct operand operand = {.size = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg) / 8,
                              .number = ZydisRegisterGetId(reg)};
    switch (ZydisRegisterGetClass(reg)) {
    case ZYDIS_REGCLASS_GPR8:
    case ZYDIS_REGCLASS_GPR16:
    case ZYDIS_REGCLASS_GPR32:
    case ZYDIS_REGCLASS_GPR64:
        operand.kind = OPERAND_GENERAL;
        operand.number =
            ZydisRegisterGetId(ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg));
        operand.is_high_byte = reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
        break;
    case ZYDIS_REGCLASS_XMM:
    case ZYDIS_REGCLASS_YMM:
    case ZYDIS_REGCLASS_ZMM:
        operand.kind = OPERAND_VECTOR;
        break;
    case ZYDIS_REGCLASS_MASK:
        operand.kind = OPERAND_MASK;
        break;
    default:
        break;
    }
    return operand;
}

static uint8_t general_number(ZydisRegister reg)
{
    struct operand operand = register_operand(reg);
    return operand.kind == OPERAND_GENERAL ? operand.number : NO_REGISTER;
}

static struct operand memory_operand(const struct instruction *instruction,
                                     const ZydisDecodedOperandMem *parts, unsigned size)
{
    bool is_relative = parts->base == ZYDIS_REGISTER_RIP || parts->base == ZYDIS_REGISTER_EIP;
    return (struct operand){
        .kind = OPERAND_MEMORY,
        .size = parts->type == ZYDIS_MEMOP_TYPE_VSIB ? 0 : size,
        .base = general_number(parts->base),
        .index = general_number(parts->index),
        .scale = parts->scale,
        .vector_index = ZydisRegisterGetId(parts->index),
        .segment = parts->segment == ZYDIS_REGISTER_FS   ? R_FS_BASE
                   : parts->segment == ZYDIS_REGISTER_GS ? R_GS_BASE
                                                         : NO_REGISTER,
        .value = parts->disp.value + (is_relative ? instruction->address + instruction->length : 0),
    };
}

static struct operand from_zydis(const struct instruction *instruction, const ZydisDecodedOperand *operand)
{
    switch (operand->type) {
    case ZYDIS_OPERAND_TYPE_REGISTER:
        return register_operand(operand->reg.value);
    case ZYDIS_OPERAND_TYPE_MEMORY:
        return memory_operand(instruction, &operand->mem, operand->size / 8);
    case ZYDIS_OPERAND_TYPE_IMMEDIATE:
        return (struct operand){
            .kind = OPERAND_IMMEDIATE,
            .size = 8,
            .value = operand->imm.value.u +
                     (operand->imm.is_relative ? instruction->address + instruction->length : 0)};
    default:
        return (struct operand){0};
    }
}

static struct operand from_capstone(const struct decoder *decoder, const struct instruction *instruction,
                                    const cs_x86_op *operand)
{
    if (operand->type == X86_OP_REG)
        return register_operand(decoder->zydis_register[operand->reg]);
    if (operand->type == X86_OP_IMM)
        return (struct operand){.kind = OPERAND_IMMEDIATE, .size = 8, .value = operand->imm};
    ZydisDecodedOperandMem parts = {
        .segment = decoder->zydis_register[operand->mem.segment],
        .base = decoder->zydis_register[operand->mem.base],
        .index = decoder->zydis_register[operand->mem.index],
        .scale = operand->mem.scale,
        .disp.value = operand->mem.disp,
    };
    return memory_operand(instruction, &parts, operand->size);
}

static bool run_capstone(struct decoder *decoder, uint64_t address, const uint8_t *bytes, size_t length)
{
    return cs_disasm_iter(decoder->capstone, &bytes, &length, &address, decoder->scratch) && length == 0;
}

/* Capstone misreads prefixes that compilers use only as padding, so it gets the plain encodings. */
static void take_from_capstone(struct decoder *decoder, const ZydisDecodedInstruction *decoded,
                               const uint8_t *bytes, struct instruction *instruction)
{
    if (decoded->meta.isa_ext != ZYDIS_ISA_EXT_BASE ||
        decoded->raw.prefix_count > !!(decoded->attributes & ZYDIS_ATTRIB_HAS_REX) ||
        !run_capstone(decoder, instruction->address, bytes, instruction->length))
        return;
    const cs_x86 *detail = &decoder->scratch->detail->x86;
    if (detail->op_count != instruction->operand_count)
        return;
    snprintf(instruction->name, sizeof instruction->name, "%s",
             cs_insn_name(decoder->capstone, decoder->scratch->id));
    for (size_t i = 0; i < detail->op_count; i++)
        instruction->operands[i] = from_capstone(decoder, instruction, &detail->operands[i]);
}

static const char *family_name(const ZydisDecodedInstruction *decoded)
{
    unsigned row = decoded->opcode >> 4;
    if (decoded->meta.branch_type == ZYDIS_BRANCH_TYPE_FAR &&
        decoded->meta.category != ZYDIS_CATEGORY_SYSCALL)
        return "far";
    if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY)
        return NULL;
    if (decoded->opcode_map == ZYDIS_OPCODE_MAP_0F)
        return row == 8 ? "jcc" : row == 9 ? "setcc" : row == 4 ? "cmovcc" : NULL;
    if (decoded->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
        return NULL;
    static const char *const strings[8] = {[2] = "movs", "cmps", NULL, "stos", "lods", "scas"};
    return row == 7 ? "jcc" : row == 0xa ? strings[decoded->opcode % 16 / 2] : NULL;
}

/* Zydis lists these as always writing. */
static bool may_write_nothing(ZydisMnemonic mnemonic)
{
    return mnemonic == ZYDIS_MNEMONIC_LSL || mnemonic == ZYDIS_MNEMONIC_LAR ||
           mnemonic == ZYDIS_MNEMONIC_RDSSPD;
}

static void take_operands(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands,
                          struct instruction *instruction)
{
    for (size_t i = 0; i < decoded->operand_count; i++) {
        const ZydisDecodedOperand *theirs = &operands[i];
        struct operand operand = from_zydis(instruction, theirs);
        bool is_named = i < decoded->operand_count_visible;
        if (theirs->encoding == ZYDIS_OPERAND_ENCODING_MASK) {
            instruction->mask = operand.number;
            continue;
        }
        instruction->uses_mmx |= theirs->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                                 ZydisRegisterGetClass(theirs->reg.value) == ZYDIS_REGCLASS_MMX;
        if (is_named)
            instruction->operands[instruction->operand_count++] = operand;
        instruction->effects[instruction->effect_count++] = (struct effect){
            operand,
            .is_named = is_named,
            .reads = theirs->actions & ZYDIS_OPERAND_ACTION_MASK_READ,
            .writes = theirs->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
            .may_keep =
                theirs->actions & ZYDIS_OPERAND_ACTION_CONDWRITE || may_write_nothing(decoded->mnemonic),
        };
    }
}

bool decode(struct decoder *decoder, uint64_t address, const uint8_t *bytes, size_t size,
            struct instruction *instruction)
{
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder->zydis, bytes, size, &decoded, operands)))
        return false;
    const ZydisAccessedFlags *flags = decoded.cpu_flags;
    *instruction = (struct instruction){
        .address = address,
        .length = decoded.length,
        .condition = decoded.opcode % 16,
        .opcode = decoded.opcode,
        .modrm = bytes[decoded.raw.modrm.offset],
        .encoding = decoded.encoding <= ZYDIS_INSTRUCTION_ENCODING_3DNOW ? ENCODING_LEGACY
                    : decoded.encoding <= ZYDIS_INSTRUCTION_ENCODING_VEX ? ENCODING_VEX
                                                                         : ENCODING_EVEX,
        .operand_size = decoded.operand_width / 8,
        .address_size = decoded.address_width / 8,
        .vector_size = decoded.avx.vector_length ? decoded.avx.vector_length / 8 : 16,
        .zeroes_masked = decoded.avx.mask.mode == ZYDIS_MASK_MODE_ZEROING,
        .broadcasts = decoded.avx.broadcast.mode && !decoded.avx.broadcast.is_static,
        .is_locked = decoded.attributes & ZYDIS_ATTRIB_HAS_LOCK,
        .is_repeated =
            decoded.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE),
        .is_x87 =
            decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT && decoded.opcode >> 3 == FIRST_X87_OPCODE >> 3,
        .uses_mmx = decoded.mnemonic == ZYDIS_MNEMONIC_EMMS || decoded.mnemonic == ZYDIS_MNEMONIC_FEMMS,
        .is_scalar = is_scalar_arithmetic(&decoded),
        .is_irregular = has_irregular_access(&decoded),
        .needs_saved_state = needs_saved_state(&decoded),
        .flags_read = flags ? flags->tested : 0,
        .flags_written = flags ? flags->modified | flags->set_0 | flags->set_1 | flags->undefined : 0,
    };
    take_operands(&decoded, operands, instruction);
    snprintf(instruction->name, sizeof instruction->name, "%s", ZydisMnemonicGetString(decoded.mnemonic));
    take_from_capstone(decoder, &decoded, bytes, instruction);
    const char *family = family_name(&decoded);
    if (family)
        snprintf(instruction->name, sizeof instruction->name, "%s", family);
    return true;
}

bool decode_to_text(struct decoder *decoder, uint64_t address, const uint8_t *bytes, size_t size, char *text,
                    size_t text_size)
{
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder->zydis, bytes, size, &decoded, operands)))
        return false;
    cs_option(decoder->capstone, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
    bool is_known = decoded.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY &&
                    run_capstone(decoder, address, bytes, decoded.length);
    cs_option(decoder->capstone, CS_OPT_SYNTAX, CS_OPT_SYNTAX_INTEL);
    if (!is_known)
        return ZYAN_SUCCESS(ZydisFormatterFormatInstruction(&decoder->formatter, &decoded, operands,
                                                            decoded.operand_count_visible, text, text_size,
                                                            address, NULL));
    const cs_insn *known = decoder->scratch;
    snprintf(text, text_size, "%s%s%s", known->mnemonic, known->op_str[0] ? " " : "", known->op_str);
    return true;
}

bool decode_with_operand_at(struct decoder *decoder, uint8_t bytes[MAX_INSTRUCTION_LENGTH], size_t *length,
                            uint64_t target)
{
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisEncoderRequest request;
    if (ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder->zydis, bytes, *length, &decoded, operands)) ||
        ZYAN_FAILED(ZydisEncoderDecodedInstructionToEncoderRequest(&decoded, operands,
                                                                   decoded.operand_count_visible, &request)))
        return false;
    request.prefixes = 0;
    request.address_size_hint = ZYDIS_ADDRESS_SIZE_HINT_64;
    for (size_t i = 0; i < request.operand_count; i++)
        if (request.operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY)
            request.operands[i].mem = (struct ZydisEncoderOperandMem_){.displacement = target,
                                                                       .size = request.operands[i].mem.size};
    ZyanUSize encoded = MAX_INSTRUCTION_LENGTH;
    bool done = ZYAN_SUCCESS(ZydisEncoderEncodeInstruction(&request, bytes, &encoded));
    *length = encoded;
    return done;
}
