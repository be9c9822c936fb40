/* Which values are logged for an instruction. */
#include "base/util.h"
#include "recorder/translate/decoded.h"

static bool is_vector(ZydisRegister reg)
{
    ZydisRegisterClass kind = ZydisRegisterGetClass(reg);
    return kind == ZYDIS_REGCLASS_XMM || kind == ZYDIS_REGCLASS_YMM || kind == ZYDIS_REGCLASS_ZMM;
}

/* What is loaded from the stack was nearly always stored within the window, so inference finds it. */
static bool loads_beyond_stack(const struct decoded *decoded)
{
    for_each_operand (operand, decoded)
        if (is_access(operand, ZYDIS_OPERAND_ACTION_MASK_READ) && operand->mem.base != ZYDIS_REGISTER_RSP)
            return decoded->instruction.mnemonic != ZYDIS_MNEMONIC_LEAVE;
    return false;
}

static bool loads(const struct decoded *decoded)
{
    for_each_operand (operand, decoded)
        if (is_access(operand, ZYDIS_OPERAND_ACTION_MASK_READ))
            return true;
    return false;
}

/* Whether its results depend on more than general registers, flags and memory. */
static bool reads_other_state(const struct decoded *decoded)
{
    switch (decoded->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_RDTSC:
    case ZYDIS_MNEMONIC_RDTSCP:
    case ZYDIS_MNEMONIC_RDRAND:
    case ZYDIS_MNEMONIC_RDSEED:
    case ZYDIS_MNEMONIC_RDPID:
    case ZYDIS_MNEMONIC_RDPKRU:
    case ZYDIS_MNEMONIC_XGETBV:
    case ZYDIS_MNEMONIC_LSL:
    case ZYDIS_MNEMONIC_FNSTSW:
        return true;
    default:
        break;
    }
    for_each_operand (operand, decoded)
        if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
            operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ &&
            (is_vector(operand->reg.value) ||
             ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_MASK ||
             ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_MMX))
            return true;
    return false;
}

static bool is_plain_load(const struct decoded *decoded)
{
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
    ZydisRegister target = decoded->operands[0].reg.value;
    return (mnemonic == ZYDIS_MNEMONIC_MOV || mnemonic == ZYDIS_MNEMONIC_MOVZX ||
            mnemonic == ZYDIS_MNEMONIC_MOVSX || mnemonic == ZYDIS_MNEMONIC_MOVSXD) &&
           decoded->operands[1].type == ZYDIS_OPERAND_TYPE_MEMORY &&
           (target < ZYDIS_REGISTER_AH || target > ZYDIS_REGISTER_BH) &&
           decoded->operands[0].size >= decoded->operands[1].size;
}

static bool is_atomic(const struct decoded *decoded)
{
    return decoded->instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK ||
           (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_XCHG && loads(decoded));
}

/* The operand whose old bytes are worth logging, or NULL. */
static const ZydisDecodedOperand *overwritten_operand(const struct decoded *decoded)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    bool pushes =
        instruction->mnemonic == ZYDIS_MNEMONIC_PUSH || instruction->mnemonic == ZYDIS_MNEMONIC_CALL;
    /* The address or extent of these is not plain from the operand, or the old bytes would be stale. */
    if (instruction->meta.category == ZYDIS_CATEGORY_BITBYTE || instruction->mnemonic == ZYDIS_MNEMONIC_POP ||
        instruction->avx.mask.reg > ZYDIS_REGISTER_K0 || is_atomic(decoded))
        return NULL;
    for_each_operand (operand, decoded) {
        unsigned size = operand->size / 8;
        if (is_access(operand, ZYDIS_OPERAND_ACTION_WRITE) && operand->mem.type == ZYDIS_MEMOP_TYPE_MEM &&
            (pushes || is_explicit_memory(operand)) && size && size <= 64 && !(size & (size - 1)))
            return operand;
    }
    return NULL;
}

static unsigned choose_results(const struct decoded *decoded, bool wants_vectors, struct logged_value *values)
{
    bool is_news = loads_beyond_stack(decoded) || reads_other_state(decoded);
    unsigned count = 0;
    for_each_operand (operand, decoded) {
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        int reg = general_register(operand->reg.value);
        /* Only a write that is certain clears the upper half. */
        bool is_narrow = operand->size == 32 && !(operand->actions & ZYDIS_OPERAND_ACTION_CONDWRITE) &&
                         decoded->instruction.mnemonic != ZYDIS_MNEMONIC_BSF &&
                         decoded->instruction.mnemonic != ZYDIS_MNEMONIC_BSR &&
                         decoded->instruction.mnemonic != ZYDIS_MNEMONIC_LSL &&
                         decoded->instruction.mnemonic != ZYDIS_MNEMONIC_CMPXCHG;
        if (reg >= 0 && is_news && is_plain_load(decoded))
            values[count++] = (struct logged_value){.kind = VALUE_LOADED, reg, decoded->operands[1].size / 8};
        else if (reg >= 0 && is_news && reg != R_RSP)
            values[count++] = (struct logged_value){.kind = VALUE_REGISTER, reg, is_narrow ? 4 : 8};
        else if (wants_vectors && operand == decoded->operands && is_vector(operand->reg.value) &&
                 loads(decoded))
            values[count++] = (struct logged_value){
                .kind = VALUE_VECTOR,
                ZydisRegisterGetId(operand->reg.value),
                ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) / 8};
    }
    return count;
}

unsigned choose_values(struct logging logging, const struct decoded *decoded,
                       struct logged_value values[MOST_VALUES])
{
    unsigned count = 0;
    if (logging.wants_truth)
        values[count++] = (struct logged_value){.kind = VALUE_TRUTH, .size = TRUTH_SIZE};
    const ZydisDecodedOperand *stored = logging.policy == LOG_ALL ? overwritten_operand(decoded) : NULL;
    if (stored)
        values[count++] = (struct logged_value){.kind = VALUE_OVERWRITTEN, .size = stored->size / 8};
    if ((logging.policy == LOG_LOADS || logging.policy == LOG_ALL) &&
        flow_of(&decoded->instruction) == FLOW_NEXT)
        count += choose_results(decoded, logging.policy == LOG_ALL, values + count);
    if (is_atomic(decoded))
        values[count++] = (struct logged_value){.kind = VALUE_TIME, .size = 8};
    return count;
}
