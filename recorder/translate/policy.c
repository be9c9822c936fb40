/* Which values are logged for an instruction: those that the analysis could not compute from the registers
 * before it, and the bytes that it overwrites. So any stretch after a checkpoint stands by itself. */
#include "recorder/translate/policy.h"

#include "base/instruction_kinds.h"
#include "base/util.h"
#include "translator/decoded.h"

static ZydisRegisterClass class_of(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER ? ZydisRegisterGetClass(operand->reg.value)
                                                        : ZYDIS_REGCLASS_INVALID;
}

static bool is_vector(const ZydisDecodedOperand *operand)
{
    ZydisRegisterClass kind = class_of(operand);
    return kind == ZYDIS_REGCLASS_XMM || kind == ZYDIS_REGCLASS_YMM || kind == ZYDIS_REGCLASS_ZMM;
}

static bool is_masked(const struct decoded *decoded)
{
    return decoded->instruction.avx.mask.reg > ZYDIS_REGISTER_K0;
}

static bool names_high_byte(const struct decoded *decoded)
{
    for_each_operand (operand, decoded)
        if (class_of(operand) == ZYDIS_REGCLASS_GPR8 && operand->reg.value >= ZYDIS_REGISTER_AH &&
            operand->reg.value <= ZYDIS_REGISTER_BH)
            return true;
    return false;
}

static const ZydisDecodedOperand *accessed(const struct decoded *decoded, ZydisOperandActions actions)
{
    for_each_operand (operand, decoded)
        if (is_access(operand, actions))
            return operand;
    return NULL;
}

/* Whether one of the words in `stems` begins its name, or what follows the "v" of that. */
static bool is_among(const struct decoded *decoded, const char *stems)
{
    const char *name = ZydisMnemonicGetString(decoded->instruction.mnemonic);
    name += *name == 'v';
    for (size_t length; (length = strcspn(stems, " ")); stems += length + !!stems[length])
        if (*name == *stems && strncmp(name, stems, length) == 0)
            return true;
    return false;
}

/* Whether the lifter computes its results from its operands. It knows more than these, which are those common
 * enough for logging to cost much. */
static bool is_computed(const struct decoded *decoded)
{
    switch (decoded->instruction.meta.category) {
    case ZYDIS_CATEGORY_BINARY:
    case ZYDIS_CATEGORY_BMI1:
    case ZYDIS_CATEGORY_BMI2:
    case ZYDIS_CATEGORY_CMOV:
    case ZYDIS_CATEGORY_FLAGOP:
    case ZYDIS_CATEGORY_LZCNT:
        return true;
    default:
        break;
    }
    for_each_operand (operand, decoded)
        if (class_of(operand) == ZYDIS_REGCLASS_MMX || class_of(operand) == ZYDIS_REGCLASS_SEGMENT)
            return false;
    if (decoded->instruction.meta.isa_ext == ZYDIS_ISA_EXT_BASE ||
        decoded->instruction.meta.isa_ext == ZYDIS_ISA_EXT_LONGMODE)
        return !is_among(decoded, "set bsf bsr rc shld shrd cmpxchg cpuid rd lsl lar sl sm str in ent er");
    if (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_POPCNT)
        return true;
    return !is_masked(decoded) &&
           is_among(decoded, "mova movu movd movq movss movsd movbe pxor xorp pand andp andnp por orp "
                             "paddd paddq pcmpeq pminub punpck unpck pshufd pbroadcastb k");
}

/* The register that it loads all of its memory operand into the bottom of, or NULL. */
static const ZydisDecodedOperand *plainly_loaded(const struct decoded *decoded)
{
    const ZydisDecodedOperand *target = decoded->operands;
    const ZydisDecodedOperand *source = accessed(decoded, ZYDIS_OPERAND_ACTION_MASK_READ);
    if (!source || is_masked(decoded) || names_high_byte(decoded))
        return NULL;
    switch (decoded->instruction.mnemonic) {
    case ZYDIS_MNEMONIC_LEAVE:
        while (!class_of(target) || general_register(target->reg.value) != R_RBP)
            target++;
        return target;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_POP:
        return class_of(target) && general_register(target->reg.value) >= 0 && target->size >= source->size
                   ? target
                   : NULL;
    default:
        return is_vector(target) && !is_among(decoded, "movddup") &&
                       is_among(decoded, "mova movu movd movq movss movsd lddqu movntdqa")
                   ? target
                   : NULL;
    }
}

/* Whether it accesses just the bytes that the operand's address and size say. */
static bool is_plain_access(const struct decoded *decoded, const ZydisDecodedOperand *operand)
{
    unsigned size = operand->size / 8, rest = size % 8;
    return is_explicit_memory(operand) && operand->mem.type == ZYDIS_MEMOP_TYPE_MEM && size && size <= 64 &&
           !(rest & (rest - 1)) && !is_masked(decoded) && !has_irregular_access(&decoded->instruction);
}

/* Whether it can as well read a copy of its operand, in the record. A wider one might have to be aligned. */
static bool can_read_copy(const struct decoded *decoded, const ZydisDecodedOperand *source)
{
    const ZydisDecodedInstruction *instruction = &decoded->instruction;
    enum {
        GROWTH = 6 /* a longer prefix, and a displacement */
    };
    return is_plain_access(decoded, source) && source->actions == ZYDIS_OPERAND_ACTION_READ &&
           source->size < 128 && instruction->attributes & ZYDIS_ATTRIB_HAS_MODRM &&
           !(instruction->attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) &&
           instruction->encoding != ZYDIS_INSTRUCTION_ENCODING_3DNOW && !names_high_byte(decoded) &&
           instruction->raw.modrm.offset + GROWTH + instruction->raw.imm[0].size / 8 <
               ZYDIS_MAX_INSTRUCTION_LENGTH;
}

static bool is_atomic(const struct decoded *decoded)
{
    return decoded->instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK ||
           (decoded->instruction.mnemonic == ZYDIS_MNEMONIC_XCHG &&
            accessed(decoded, ZYDIS_OPERAND_ACTION_MASK_READ));
}

/* How many old bytes are worth logging. */
static unsigned overwritten_size(const struct decoded *decoded)
{
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
    const ZydisDecodedOperand *target = accessed(decoded, ZYDIS_OPERAND_ACTION_MASK_WRITE);
    /* An exchange leaves them in a register, and `pop` moves rsp before it takes its address. */
    if (!target || mnemonic == ZYDIS_MNEMONIC_POP || is_among(decoded, "xchg xadd cmpxchg"))
        return 0;
    bool pushes = mnemonic == ZYDIS_MNEMONIC_PUSH || mnemonic == ZYDIS_MNEMONIC_CALL;
    return pushes || is_plain_access(decoded, target) ? target->size / 8 : 0;
}

/* A vector that it computes on is not logged otherwise, though the result is. */
static unsigned wide_source_size(const struct decoded *decoded)
{
    const ZydisDecodedOperand *source = accessed(decoded, ZYDIS_OPERAND_ACTION_MASK_READ);
    return source && source->actions == ZYDIS_OPERAND_ACTION_READ && source->size >= 128 &&
                   is_plain_access(decoded, source) && !plainly_loaded(decoded)
               ? source->size / 8
               : 0;
}

static struct logged_value general_result(const struct decoded *decoded, const ZydisDecodedOperand *operand)
{
    /* Only a write that is certain clears the upper half. */
    bool is_narrow = operand->size == 32 && !(operand->actions & ZYDIS_OPERAND_ACTION_CONDWRITE) &&
                     !is_among(decoded, "bsf bsr lsl lar rdssp cmpxchg");
    return (struct logged_value){
        .kind = VALUE_REGISTER, general_register(operand->reg.value), is_narrow ? 4 : 8};
}

static unsigned choose_results(const struct decoded *decoded, struct logged_value *values)
{
    unsigned count = 0;
    for_each_operand (operand, decoded) {
        if (!class_of(operand) || !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
            continue;
        uint8_t number = ZydisRegisterGetId(operand->reg.value);
        unsigned size = ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, operand->reg.value) / 8;
        if (general_register(operand->reg.value) >= 0)
            values[count++] = general_result(decoded, operand);
        else if (is_vector(operand))
            values[count++] = (struct logged_value){
                .kind = VALUE_VECTOR, number, is_scalar_arithmetic(&decoded->instruction) ? 8 : size};
        else if (class_of(operand) == ZYDIS_REGCLASS_MASK && __builtin_cpu_supports("avx512bw"))
            values[count++] = (struct logged_value){.kind = VALUE_MASK, number, 8};
    }
    /* It names one mask of the pair that it writes. */
    if (count && is_among(decoded, "p2intersect"))
        values[count++] = (struct logged_value){.kind = VALUE_MASK, values->reg ^ 1, 8};
    return count;
}

static bool writes_status_flags(const ZydisDecodedInstruction *instruction)
{
    return instruction->cpu_flags &&
           instruction->cpu_flags->modified & (ZYDIS_CPUFLAG_CF | ZYDIS_CPUFLAG_ZF | ZYDIS_CPUFLAG_OF);
}

/* What comes into the registers from memory, or from an operation that the lifter lacks. */
static unsigned choose_news(const struct decoded *decoded, struct logged_value *values)
{
    const ZydisDecodedOperand *source = accessed(decoded, ZYDIS_OPERAND_ACTION_MASK_READ);
    const ZydisDecodedOperand *target = plainly_loaded(decoded);
    if (target) {
        *values =
            is_vector(target)
                ? (struct logged_value){.kind = VALUE_LOADED_VECTOR, ZydisRegisterGetId(target->reg.value)}
                : (struct logged_value){.kind = VALUE_LOADED, general_register(target->reg.value)};
        values->size = source->size / 8;
        return 1;
    }
    unsigned count = 0;
    /* The result of these gives the operand, and is cheaper to log. */
    ZydisMnemonic mnemonic = decoded->instruction.mnemonic;
    bool is_invertible =
        mnemonic == ZYDIS_MNEMONIC_ADD || mnemonic == ZYDIS_MNEMONIC_SUB || mnemonic == ZYDIS_MNEMONIC_XOR;
    if (source && !is_invertible && can_read_copy(decoded, source))
        values[count++] = (struct logged_value){.kind = VALUE_COPIED, .size = source->size / 8};
    bool is_known = is_computed(decoded);
    if (!is_known || (source && !count))
        count += choose_results(decoded, values + count);
    if (!is_known && writes_status_flags(&decoded->instruction))
        values[count++] = (struct logged_value){.kind = VALUE_FLAGS, .size = 4};
    return count;
}

/* Fills in kind, register and size, in order of kind, and returns how many. */
static unsigned choose_values(struct logging logging, const struct decoded *decoded,
                              struct logged_value values[MOST_VALUES])
{
    unsigned count = 0, overwritten = logs_values(logging) ? overwritten_size(decoded) : 0;
    if (logging.policy == LOG_ALL && !overwritten)
        overwritten = wide_source_size(decoded);
    if (logging.wants_truth)
        values[count++] = (struct logged_value){.kind = VALUE_TRUTH, .size = TRUTH_SIZE};
    if (overwritten)
        values[count++] = (struct logged_value){.kind = VALUE_OVERWRITTEN, .size = overwritten};
    if (logs_values(logging) && flow_of(&decoded->instruction) == FLOW_NEXT)
        count += choose_news(decoded, values + count);
    if (is_atomic(decoded))
        values[count++] = (struct logged_value){.kind = VALUE_TIME, .size = 8};
    /* What the program saves it will restore, which cuts the earlier exception flags off from later
     * checkpoints. */
    if (logs_values(logging) &&
        (needs_saved_state(&decoded->instruction) || is_among(decoded, "xsave fxsave")))
        values[count++] = (struct logged_value){.kind = VALUE_XSAVE};
    return count;
}

static bool describe(void *context, const uint8_t *bytes, size_t size, struct form *form)
{
    struct forms *forms = context;
    struct decoded decoded;
    if (!decode_instruction(bytes, size, &decoded))
        return false;
    *form = describe_form(&decoded);
    form->first_value = forms->values.count;
    form->value_count = choose_values(forms->logging, &decoded, forms->values.items + form->first_value);
    forms->values.count += form->value_count;
    return true;
}

void forms_init(struct forms *forms, struct logging logging)
{
    forms->cache.describe = describe;
    forms->cache.context = forms;
    forms->logging = logging;
}

bool forms_reserve(struct forms *forms, size_t count)
{
    return array_reserve(&forms->cache.all, count) && array_reserve(&forms->values, count * MOST_VALUES);
}

void forms_free(struct forms *forms)
{
    form_cache_free(&forms->cache);
    array_free(&forms->values);
}
