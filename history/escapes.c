#include "history/escapes.h"

#include "base/map.h"
#include "base/util.h"
#include "emulator/lift/decode.h"
#include "symbols/dwarf/info.h"
#include "symbols/dwarf/versions.h"

enum {
    LONGEST_FUNCTION = 1 << 16, /* in instructions */
};

/* As an offset: somewhere in the frame. */
#define ANY_SLOT INT64_MIN

struct slots {
    int64_t start, end;
};

typedef ARRAY(struct slots) slots_array;

struct escapes {
    struct dump *dump;
    struct symbols *symbols;
    struct decoder *decoder;
    struct map number_of_function; /* plus 1 */
    ARRAY(slots_array) functions;
};

struct escapes *escapes_create(struct dump *dump, struct symbols *symbols)
{
    struct error ignored;
    AUTO_FREE struct escapes *escapes = calloc(1, sizeof *escapes);
    if (escapes)
        *escapes = (struct escapes){dump, symbols, decoder_create(&ignored)};
    return escapes && escapes->decoder ? TAKE(escapes) : NULL;
}

void escapes_free(struct escapes *escapes)
{
    if (!escapes)
        return;
    array_for_each (function, &escapes->functions)
        array_free(function);
    array_free(&escapes->functions);
    map_free(&escapes->number_of_function);
    decoder_free(escapes->decoder);
    free(escapes);
}

static bool decode_at(struct escapes *escapes, uint64_t pc, struct instruction *instruction)
{
    uint8_t bytes[MAX_INSTRUCTION_LENGTH];
    return decode(escapes->decoder, pc, bytes, dump_read(escapes->dump, pc, bytes, sizeof bytes),
                  instruction);
}

static bool may_point_to_frame(unsigned reg)
{
    return reg == R_RSP || reg == R_RBP;
}

static bool points_to_frame(const struct unwind_rule *rule, unsigned reg)
{
    return reg == R_RSP || reg == rule->frame_register;
}

static int64_t slot_at(const struct unwind_rule *rule, unsigned reg, int64_t displacement)
{
    return reg == rule->frame_register ? displacement - rule->frame_offset : ANY_SLOT;
}

/* Whether the instruction puts the address of a slot in a register other than the frame's own, or in memory.
 */
static bool takes_address(struct escapes *escapes, const struct instruction *instruction, int64_t *slot)
{
    if (!instruction->operand_count || strcmp(instruction->name, "pop") == 0)
        return false;
    const struct operand *target = instruction->operands, *source = target + instruction->operand_count - 1;
    bool is_lea = strcmp(instruction->name, "lea") == 0;
    unsigned reg = source->kind == OPERAND_GENERAL    ? source->number
                   : !is_lea                          ? NO_REGISTER
                   : may_point_to_frame(source->base) ? source->base
                                                      : source->index;
    struct unwind_rule rule, next;
    if (!may_point_to_frame(reg))
        return false;
    *slot = ANY_SLOT;
    if (!symbols_unwind_rule(escapes->symbols, instruction->address, &rule))
        return true;
    bool keeps_frame =
        target != source && target->kind == OPERAND_GENERAL &&
        symbols_unwind_rule(escapes->symbols, instruction->address + instruction->length, &next) &&
        points_to_frame(&next, target->number);
    if (is_lea ? source->index == NO_REGISTER : strcmp(instruction->name, "mov") == 0)
        *slot = slot_at(&rule, reg, is_lea ? source->value : 0);
    return points_to_frame(&rule, reg) && !keeps_frame;
}

static bool has_one_step(const struct location_list *location, uint8_t atom)
{
    return location->count == 1 && location->cases->step_count == 1 && location->cases->steps->atom == atom;
}

static bool add_variables(const struct scope *scope, int64_t frame_base, slots_array *variables)
{
    array_for_each (variable, &scope->variables) {
        if (!has_one_step(&variable->location, DW_OP_fbreg))
            continue;
        int64_t start = (int64_t)(frame_base + variable->location.cases->steps->a);
        uint64_t size = type_at(variable->info, variable->type)->size;
        if (size && size <= INT32_MAX && start >= INT32_MIN && start <= INT32_MAX &&
            !array_push(variables, (struct slots){start, start + (int64_t)size}))
            return false;
    }
    for (const struct scope *child = scope->first_child; child; child = child->next)
        if (!add_variables(child, frame_base, variables))
            return false;
    return true;
}

/* GCC counts from the frame address, and Clang from the frame pointer. */
static bool find_variables(struct escapes *escapes, uint64_t function, slots_array *variables)
{
    const struct scope *scope =
        symbols_scope(escapes->symbols, symbols_locate_function(escapes->symbols, function).module, function);
    while (scope && scope->kind != SCOPE_FUNCTION)
        scope = scope->parent;
    bool uses_frame_pointer = scope && has_one_step(&scope->frame_base, DW_OP_reg6);
    return !scope || !(uses_frame_pointer || has_one_step(&scope->frame_base, DW_OP_call_frame_cfa)) ||
           add_variables(scope, uses_frame_pointer ? -16 : 0, variables);
}

/* A pointer reaches the whole variable that it points into, or else all up to the next variable. */
static struct slots reach_of(int64_t slot, const slots_array *variables)
{
    struct slots reach = {slot, slot};
    int64_t next = INT64_MAX;
    array_for_each (variable, variables) {
        if (variable->start <= slot && slot < variable->end)
            reach = (struct slots){MIN(reach.start, variable->start), MAX(reach.end, variable->end)};
        else if (variable->start > slot && slot != ANY_SLOT)
            next = MIN(next, variable->start);
    }
    return reach.end > slot ? reach : (struct slots){slot, next};
}

static bool find_escaping(struct escapes *escapes, uint64_t function, slots_array *escaping)
{
    uint64_t pc = function;
    struct instruction instruction;
    for (unsigned i = 0; symbols_locate_function(escapes->symbols, pc).function_start == function;
         i++, pc += instruction.length) {
        int64_t slot;
        if (i == LONGEST_FUNCTION || !decode_at(escapes, pc, &instruction) ||
            (takes_address(escapes, &instruction, &slot) && !array_push(escaping, (struct slots){slot})))
            return false;
    }
    slots_array variables = {0};
    bool found = !escaping->count || find_variables(escapes, function, &variables);
    array_for_each (slots, escaping)
        *slots = reach_of(slots->start, &variables);
    array_free(&variables);
    return found;
}

/* NULL if that is not known. */
static const slots_array *escaping_at(struct escapes *escapes, uint64_t pc)
{
    struct location location = symbols_locate_function(escapes->symbols, pc);
    uint64_t function = location.function_start;
    /* The rest of such a function, which takes the addresses, lies elsewhere. */
    if (!function || (location.function && strstr(location.function, ".cold")))
        return NULL;
    if (!map_get(&escapes->number_of_function, function)) {
        slots_array escaping = {0};
        if (!array_reserve(&escapes->functions, 1) || !array_reserve(&escaping, 1) ||
            !map_put(&escapes->number_of_function, function, escapes->functions.count + 1)) {
            array_free(&escaping);
            return NULL;
        }
        if (!find_escaping(escapes, function, &escaping)) {
            escaping.items[0] = (struct slots){ANY_SLOT, INT64_MAX};
            escaping.count = 1;
        }
        escapes->functions.items[escapes->functions.count++] = escaping;
    }
    return &escapes->functions.items[map_get(&escapes->number_of_function, function) - 1];
}

static bool holds_saved_register(struct escapes *escapes, uint64_t pc, int64_t offset, unsigned size)
{
    struct unwind_rule rule;
    if (!symbols_unwind_rule(escapes->symbols, pc, &rule))
        return false;
    for (unsigned reg = 0; reg <= R_RIP; reg++)
        if (rule.saved[reg].kind == SAVED_ON_STACK && offset >= rule.saved[reg].offset &&
            offset + size <= rule.saved[reg].offset + 8)
            return true;
    return false;
}

bool slot_may_escape(struct escapes *escapes, uint64_t pc, int64_t offset, unsigned size)
{
    /* Only the code of the core is looked into. */
    if (dump_has_old_code(escapes->dump, pc, pc + 1))
        return true;
    if (offset != ANY_SLOT && holds_saved_register(escapes, pc, offset, size))
        return false;
    const slots_array *escaping = escaping_at(escapes, pc);
    if (!escaping)
        return true;
    array_for_each (slots, escaping)
        if (offset == ANY_SLOT || (offset < slots->end && slots->start < offset + size))
            return true;
    return false;
}

bool accesses_private_slots(struct escapes *escapes, uint64_t pc)
{
    struct instruction instruction;
    if (dump_has_old_code(escapes->dump, pc, pc + 1) || !decode_at(escapes, pc, &instruction))
        return false;
    for (size_t i = 0; i < instruction.effect_count; i++) {
        const struct effect *effect = &instruction.effects[i];
        const struct operand *operand = &effect->operand;
        struct unwind_rule rule;
        if (operand->kind != OPERAND_MEMORY)
            continue;
        if (!may_point_to_frame(operand->base) || operand->segment != NO_REGISTER)
            return false;
        /* What is pushed or popped is a saved register or a return address. */
        if (!effect->is_named)
            continue;
        if (!symbols_unwind_rule(escapes->symbols, pc, &rule) || !points_to_frame(&rule, operand->base) ||
            slot_may_escape(escapes, pc,
                            operand->index == NO_REGISTER ? slot_at(&rule, operand->base, operand->value)
                                                          : ANY_SLOT,
                            operand->size))
            return false;
    }
    return true;
}
