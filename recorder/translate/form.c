#include "base/util.h"
#include "recorder/translate/decoded.h"

enum {
    LONGEST_HEAD = 7, /* that fits in a key, beside its length */
};

static bool uses_gs(const struct decoded *decoded)
{
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
    bool uses = mnemonic == ZYDIS_MNEMONIC_RDGSBASE || mnemonic == ZYDIS_MNEMONIC_WRGSBASE;
    for_each_operand (operand, decoded)
        uses |= operand->type == ZYDIS_OPERAND_TYPE_MEMORY
                    ? operand->mem.segment == ZYDIS_REGISTER_GS && operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN
                    : operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
                          operand->reg.value == ZYDIS_REGISTER_GS &&
                          operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
    return uses;
}

static const char *refusal_of(const struct decoded *decoded, enum flow flow)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    if (uses_gs(decoded))
        return "it uses %gs, which the translator needs for itself";
    if (instruction->mnemonic == ZYDIS_MNEMONIC_XBEGIN)
        return "it uses transactional memory";
    if (instruction->mnemonic == ZYDIS_MNEMONIC_SYSENTER ||
        (instruction->mnemonic == ZYDIS_MNEMONIC_INT && decoded->operands[0].imm.value.u == 0x80))
        return "it makes 32-bit system calls";
    if ((flow == FLOW_INDIRECT_JUMP || flow == FLOW_RETURN) &&
        instruction->meta.branch_type != ZYDIS_BRANCH_TYPE_NEAR)
        return "it makes a far jump";
    return NULL;
}

static uint16_t register_bit(ZydisRegister reg)
{
    int number = general_register(reg);
    return number < 0 ? 0 : 1 << number;
}

static void describe_memory(const struct decoded *decoded, const ZydisDecodedOperand *operand,
                            struct form *form)
{
    const ZydisDecodedOperandMem *given = &operand->mem;
    form->touches_memory = true;
    form->used |= register_bit(given->base) | register_bit(given->index);
    form->written |= operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN ? register_bit(given->base) : 0;
    form->may_change_code |= is_access(operand, ZYDIS_OPERAND_ACTION_MASK_WRITE) &&
                             given->base != ZYDIS_REGISTER_RSP && given->base != ZYDIS_REGISTER_RBP;
    if (!is_explicit_memory(operand))
        return;
    form->is_relative = given->base == ZYDIS_REGISTER_RIP || given->base == ZYDIS_REGISTER_EIP;
    form->operand = (struct memory){general_register(given->base),
                                    general_register(given->index),
                                    given->scale ?: 1,
                                    form->displacement.size ? 0 : given->disp.value,
                                    given->segment == ZYDIS_REGISTER_FS ? SEGMENT_FS : 0,
                                    decoded->instruction.address_width == 32};
}

static void describe_encoding(const ZydisDecodedInstruction *instruction, struct form *form)
{
    const ZydisDecodedInstructionRaw *raw = &instruction->raw;
    bool is_evex = instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX;
    if (!is_evex || raw->disp.size != 8)
        form->displacement = (struct field){raw->disp.offset, raw->disp.size / 8};
    form->immediate = (struct field){raw->imm[0].offset, raw->imm[0].size / 8};
    form->modrm_offset = raw->modrm.offset;
    form->prefix_count = raw->prefix_count;
    form->has_vector_prefix = instruction->encoding > ZYDIS_INSTRUCTION_ENCODING_3DNOW;
    form->has_inverted_extension = true;
    if (is_evex) {
        form->extension_offset = raw->evex.offset + 1;
    } else if (instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_XOP) {
        form->extension_offset = raw->xop.offset + 1;
    } else if (instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX && raw->vex.size == 3) {
        form->extension_offset = raw->vex.offset + 1;
    } else {
        form->has_inverted_extension = false;
        form->has_rex = instruction->attributes & ZYDIS_ATTRIB_HAS_REX;
        form->extension_offset = form->has_rex ? raw->rex.offset : 0;
    }
}

static void describe_meaning(const struct decoded *decoded, struct form *form)
{
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
    bool is_move = mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_MOVZX ||
                   mnemonic == ZYDIS_MNEMONIC_MOVSX || mnemonic == ZYDIS_MNEMONIC_MOVSXD ||
                   mnemonic == ZYDIS_MNEMONIC_LEA;
    bool is_arithmetic = mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB ||
                         mnemonic == ZYDIS_MNEMONIC_XOR || mnemonic == ZYDIS_MNEMONIC_AND ||
                         mnemonic == ZYDIS_MNEMONIC_OR || mnemonic == ZYDIS_MNEMONIC_NEG;
    form->replaces_register = is_move && form->first_register != NO_REGISTER && decoded->operands->size >= 32;
    form->replaces_flags = mnemonic == ZYDIS_MNEMONIC_CMP || mnemonic == ZYDIS_MNEMONIC_TEST ||
                           (is_arithmetic && !form->touches_memory);
    form->is_nop = mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_ENDBR64;
    form->is_system_call = mnemonic == ZYDIS_MNEMONIC_SYSCALL;
    form->is_lea = mnemonic == ZYDIS_MNEMONIC_LEA;
    form->is_wide = decoded->instruction.operand_width == 64;
    form->pushes = mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_CALL;
    form->always_faults = mnemonic == ZYDIS_MNEMONIC_UD2 || mnemonic == ZYDIS_MNEMONIC_HLT;
    /* After these, the changes of the kernel or of other threads must be seen. */
    form->may_change_code |= mnemonic == ZYDIS_MNEMONIC_CPUID || mnemonic == ZYDIS_MNEMONIC_SERIALIZE;
}

static struct form describe(const struct decoded *decoded)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    struct form form = {.length = instruction->length,
                        flow_of(instruction),
                        instruction->opcode,
                        .first_register = NO_REGISTER};
    form.refusal = refusal_of(decoded, form.flow);
    describe_encoding(instruction, &form);
    for_each_operand (operand, decoded) {
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY)
            describe_memory(decoded, operand, &form);
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER)
            continue;
        form.used |= register_bit(operand->reg.value);
        form.written |=
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? register_bit(operand->reg.value) : 0;
        if (operand == decoded->operands)
            form.first_register = (int8_t)general_register(operand->reg.value);
    }
    describe_meaning(decoded, &form);
    return form;
}

/* How many bytes decide the form. */
static unsigned head_length(const ZydisDecodedInstruction *instruction, const struct form *form)
{
    if (instruction->encoding == ZYDIS_INSTRUCTION_ENCODING_3DNOW ||
        instruction->mnemonic == ZYDIS_MNEMONIC_INT)
        return form->length;
    return form->displacement.size ? form->displacement.offset
           : form->immediate.size  ? form->immediate.offset
                                   : form->length;
}

static uint64_t key_of(uint64_t word, unsigned length)
{
    return word << (64 - 8 * length) | length;
}

/* Returns its index, counting from 1, or 0. */
static uint32_t learn(struct forms *forms, const uint8_t *bytes, size_t size, uint64_t word)
{
    struct decoded decoded;
    if (ZYAN_FAILED(
            ZydisDecoderDecodeFull(&forms->decoder, bytes, size, &decoded.instruction, decoded.operands)))
        return 0;
    /* Only the first Xeon Phi had these. */
    if (decoded.instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_MVEX)
        return 0;
    if (decoded.instruction.meta.category == ZYDIS_CATEGORY_WIDENOP)
        decoded.instruction.operand_count = 0;
    struct form *form = &forms->all.items[forms->all.count++];
    *form = describe(&decoded);
    form->first_value = forms->values.count;
    form->value_count = choose_values(forms->logging, &decoded, forms->values.items + form->first_value);
    forms->values.count += form->value_count;
    unsigned length = head_length(&decoded.instruction, form);
    if (length <= LONGEST_HEAD)
        map_put(&forms->by_head, key_of(word, length), forms->all.count);
    return forms->all.count;
}

/* No instruction's head begins another's, so the first that is found is right. */
const struct form *form_of(struct forms *forms, const uint8_t *bytes, size_t size)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    uint8_t *shortest = &forms->shortest_head[(uint16_t)word];
    uint32_t index = 0;
    for (unsigned length = *shortest ?: 1; !index && length <= LONGEST_HEAD; length++)
        if ((index = map_get(&forms->by_head, key_of(word, length))))
            *shortest = MIN(length, 3);
    index = index ?: learn(forms, bytes, size, word);
    return index && forms->all.items[index - 1].length <= size ? &forms->all.items[index - 1] : NULL;
}

void forms_init(struct forms *forms, struct logging logging)
{
    ZydisDecoderInit(&forms->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    forms->logging = logging;
}

bool forms_reserve(struct forms *forms, size_t count)
{
    return array_reserve(&forms->all, count) && array_reserve(&forms->values, count * MOST_VALUES);
}

void forms_free(struct forms *forms)
{
    array_free(&forms->all);
    array_free(&forms->values);
    map_free(&forms->by_head);
}
