#include "emulator/lift/lift.h"

#include "base/array.h"
#include "base/map.h"
#include "emulator/lift/evaluate.h"

struct lifter {
    struct decoder *decoder;
    struct evaluator *evaluator;
    ARRAY(const struct form *) forms;
    struct map form_of_name;
    ARRAY(struct lifted *) lifted;
    struct builder builder;
};

static uint64_t hash_name(uint64_t hash, const char *name)
{
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * 0x100000001b3;
    return hash;
}

static bool add_forms(struct lifter *lifter, const struct form *form, const char *prefix)
{
    for (; form->name; form++)
        if (!array_push(&lifter->forms, form) ||
            !map_put(&lifter->form_of_name, hash_name(hash_name(1, prefix), form->name), lifter->forms.count))
            return false;
    return true;
}

static bool add_all_forms(struct lifter *lifter)
{
    return add_forms(lifter, integer_forms, "") && add_forms(lifter, bit_forms, "") &&
           add_forms(lifter, control_forms, "") && add_forms(lifter, string_forms, "") &&
           add_forms(lifter, mask_forms, "") && add_forms(lifter, vector_forms, "") &&
           add_forms(lifter, vector_forms, "v") && add_forms(lifter, vector_move_forms, "") &&
           add_forms(lifter, vector_move_forms, "v");
}

struct lifter *lifter_create(struct error *error)
{
    struct lifter *lifter = calloc(1, sizeof *lifter);
    if (!lifter || !add_all_forms(lifter) || !(lifter->evaluator = evaluator_create()))
        error_set(error, "out of memory");
    else if ((lifter->decoder = decoder_create(error)))
        return lifter;
    lifter_free(lifter);
    return NULL;
}

void lifter_free(struct lifter *lifter)
{
    if (!lifter)
        return;
    decoder_free(lifter->decoder);
    evaluator_free(lifter->evaluator);
    array_for_each (lifted, &lifter->lifted)
        free(*lifted);
    array_free(&lifter->lifted);
    array_free(&lifter->forms);
    map_free(&lifter->form_of_name);
    free(lifter);
}

/* MMX, segment and control registers have no history. */
static bool has_only_tracked_operands(const struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->operand_count; i++)
        if (instruction->operands[i].kind == OPERAND_OTHER)
            return false;
    return true;
}

static void find_meaning(struct lifter *lifter, const struct instruction *instruction, const uint8_t *bytes)
{
    struct builder *b = &lifter->builder;
    if (instruction->is_x87) {
        builder_start(b, instruction);
        lift_x87(b);
        return;
    }
    if (has_only_tracked_operands(instruction)) {
        uint32_t index = map_get(&lifter->form_of_name, hash_name(1, instruction->name));
        const struct form *form = index ? lifter->forms.items[index - 1] : NULL;
        builder_start(b, instruction);
        b->lifted.is_modelled = true;
        if (form && form->lift(b, form) && !b->overflowed)
            return;
        builder_start(b, instruction);
        if (lift_floating(b) || lift_evaluated(lifter->evaluator, lifter->decoder, b, bytes))
            return;
    }
    builder_start(b, instruction);
    lift_unmodelled(b);
}

static uint16_t bit_of(unsigned reg)
{
    return reg < R_GENERAL_COUNT ? 1 << reg : 0;
}

static void list_registers(const struct instruction *instruction, const struct builder *b,
                           struct lifted *lifted)
{
    const char *name = instruction->name;
    bool zeroes = (strcmp(name, "xor") == 0 || strcmp(name, "sub") == 0) &&
                  same_register(&instruction->operands[0], &instruction->operands[1]);
    for (size_t i = 0; i < instruction->effect_count && !zeroes && strcmp(name, "nop") != 0; i++) {
        const struct effect *effect = &instruction->effects[i];
        const struct operand *operand = &effect->operand;
        uint16_t read = operand->kind == OPERAND_MEMORY ? bit_of(operand->base) | bit_of(operand->index)
                        : operand->kind == OPERAND_GENERAL && effect->reads ? bit_of(operand->number)
                                                                            : 0;
        lifted->reads |= read;
        lifted->uses |= effect->is_named ? read : 0;
    }
    for (size_t i = 0; i < lifted->meaning.output_count; i++)
        lifted->writes |= bit_of(b->outputs[i].target);
    if (lifted->flow == CONTROL_SYSTEM_CALL) {
        lifted->reads |= bit_of(R_RAX);
        lifted->writes |= bit_of(R_RAX) | bit_of(R_RCX) | bit_of(R_R11);
    }
}

static void *append(char **end, const void *bytes, size_t size)
{
    void *copy = memcpy(*end, bytes, size);
    *end += size;
    return copy;
}

/* One allocation holds it all, the most strictly aligned parts first. */
static struct lifted *copy_out(const struct builder *b)
{
    size_t evaluation_size = b->evaluation.function ? sizeof b->evaluation : 0;
    size_t constants_size = b->constant_count * sizeof *b->constants;
    size_t uops_size = b->lifted.meaning.uop_count * sizeof *b->uops;
    size_t outputs_size = b->lifted.meaning.output_count * sizeof *b->outputs;
    char *end = malloc(sizeof b->lifted + evaluation_size + constants_size + uops_size + outputs_size);
    if (!end)
        return NULL;
    struct lifted *lifted = append(&end, &b->lifted, sizeof b->lifted);
    lifted->meaning.evaluation = evaluation_size ? append(&end, &b->evaluation, evaluation_size) : NULL;
    lifted->meaning.constants = append(&end, b->constants, constants_size);
    lifted->meaning.uops = append(&end, b->uops, uops_size);
    lifted->meaning.outputs = append(&end, b->outputs, outputs_size);
    return lifted;
}

const struct lifted *lift(struct lifter *lifter, uint64_t address, const uint8_t *bytes, size_t size)
{
    struct instruction instruction;
    if (!decode(lifter->decoder, address, bytes, size, &instruction) || !array_reserve(&lifter->lifted, 1))
        return NULL;
    find_meaning(lifter, &instruction, bytes);
    struct lifted *lifted = copy_out(&lifter->builder);
    if (lifted) {
        list_registers(&instruction, &lifter->builder, lifted);
        lifter->lifted.items[lifter->lifted.count++] = lifted;
    }
    return lifted;
}

bool lifter_disassemble(struct lifter *lifter, uint64_t address, const uint8_t *bytes, size_t size,
                        char *text, size_t text_size)
{
    return decode_to_text(lifter->decoder, address, bytes, size, text, text_size);
}
