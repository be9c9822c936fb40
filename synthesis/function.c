/* Disassembling one function. */
#include "base/util.h"
#include "synthesis/code.h"

bool vertex_decode(struct code *code, const struct vertex *vertex, struct instruction *instruction)
{
    uint8_t bytes[MAX_INSTRUCTION_LENGTH];
    size_t size = dump_read(code->dump, vertex->address, bytes, sizeof bytes);
    return decode(code->decoder, vertex->address, bytes, size, instruction);
}

struct vertex *function_vertex(const struct function *function, uint64_t address)
{
    struct vertex *vertices = function->vertices.items;
    size_t index = FIRST_WHERE(i, function->vertices.count, vertices[i].address >= address);
    return index < function->vertices.count && vertices[index].address == address ? &vertices[index] : NULL;
}

size_t function_jumps_to(const struct function *function, uint64_t target)
{
    return FIRST_WHERE(i, function->jumps.count, function->jumps.items[i].target >= target);
}

static bool always_faults(const char *name)
{
    return strcmp(name, "ud2") == 0 || strcmp(name, "hlt") == 0;
}

static bool is_fixed_address(const struct operand *operand)
{
    return operand->kind == OPERAND_MEMORY && operand->base == NO_REGISTER && operand->index == NO_REGISTER &&
           operand->segment == NO_REGISTER;
}

static void note_constants(struct code *code, const struct instruction *instruction, address_list *constants)
{
    bool takes_address = strcmp(instruction->name, "lea") == 0;
    bool moves = strcmp(instruction->name, "mov") == 0;
    for (size_t i = 0; i < instruction->operand_count; i++) {
        const struct operand *operand = &instruction->operands[i];
        bool may_be_table = operand->kind == OPERAND_MEMORY ? takes_address || !is_fixed_address(operand)
                                                            : moves && operand->kind == OPERAND_IMMEDIATE;
        if (may_be_table && operand->value > PAGE_BYTES && dump_region_at(code->dump, operand->value))
            code_grew(code, array_push(constants, operand->value));
    }
}

static void sweep(struct code *code, struct function *function, address_list *constants)
{
    for (uint64_t address = function->start; address < function->end; code->work++) {
        uint8_t bytes[MAX_INSTRUCTION_LENGTH];
        size_t size = dump_read(code->dump, address, bytes, sizeof bytes);
        struct instruction instruction;
        const struct lifted *lifted = lift(code->lifter, address, bytes, size);
        if (!lifted || !decode(code->decoder, address, bytes, size, &instruction)) {
            function->is_wild = true;
            return;
        }
        bool transfers = lifted->flow == CONTROL_CALL || lifted->flow == CONTROL_JUMP;
        struct vertex vertex = {
            address,
            lifted,
            function,
            .slot =
                transfers && is_fixed_address(&instruction.operands[0]) ? instruction.operands[0].value : 0,
            .stack_depth = UNKNOWN_DEPTH,
            .falls_through = lifted->flow != CONTROL_JUMP && lifted->flow != CONTROL_RETURN &&
                             !always_faults(instruction.name),
            .is_nop = strcmp(instruction.name, "nop") == 0,
        };
        if (!code_grew(code, array_push(&function->vertices, vertex)))
            return;
        note_constants(code, &instruction, constants);
        address += lifted->length;
    }
}

static void list_jumps(struct code *code, struct function *function)
{
    array_for_each (vertex, &function->vertices) {
        const struct lifted *lifted = vertex->lifted;
        if (lifted->flow != CONTROL_JUMP && lifted->flow != CONTROL_BRANCH)
            continue;
        code_grew(code, lifted->target ? array_push(&function->jumps, (struct edge){lifted->target, vertex})
                                       : array_push(&function->indirect_jumps, vertex));
    }
    array_sort(&function->jumps, compare_leading_numbers);
}

static void find_padding(struct function *function)
{
    bool is_reached = true;
    array_for_each (vertex, &function->vertices) {
        size_t jump = function_jumps_to(function, vertex->address);
        vertex->is_jumped_to = vertex->is_listed || (jump < function->jumps.count &&
                                                     function->jumps.items[jump].target == vertex->address);
        vertex->is_padding = vertex->is_nop && !is_reached && !vertex->is_jumped_to;
        vertex->is_padding &= !vertex->is_landing_pad;
        is_reached = vertex->falls_through && !vertex->is_padding;
    }
}

static void find_stack_depths(struct code *code, struct function *function)
{
    size_t count = function->vertices.count;
    struct vertex *vertices = function->vertices.items;
    AUTO_FREE struct frame_instruction *list = calloc(count + 1, sizeof *list);
    for (size_t i = 0; list && i < count; i++)
        list[i] = (struct frame_instruction){vertices[i].lifted, vertices[i].falls_through,
                                             vertices[i].is_table_jump, vertices[i].is_listed};
    if (code_grew(code, list && find_frame_depths(list, count)))
        for (size_t i = 0; i < count; i++)
            vertices[i].stack_depth = list[i].depth;
}

uint64_t stack_after_prologue(struct code *code, const struct function *function, uint64_t frame)
{
    struct frame_rule first = code_frame_rule(code, function->start);
    uint64_t stack = frame - first.offset;
    bool is_prologue = true;
    code->work += function->vertices.count / 64;
    array_for_each (vertex, &function->vertices) {
        const struct lifted *lifted = vertex->lifted;
        is_prologue &= lifted->flow == CONTROL_NEXT;
        bool allocates = lifted->reads != 1 << R_RSP && lifted->meaning.flags.change != FLAGS_KEPT;
        if (lifted->writes & 1 << R_RSP &&
            (allocates || (is_prologue && !register_from_stack(lifted, R_RSP, stack, code->dump, &stack))))
            return 0;
    }
    return first.reg == R_RSP ? stack : 0;
}

struct function *function_read(struct code *code, uint64_t start, uint64_t end)
{
    struct function *function = calloc(1, sizeof *function);
    if (!code_grew(code, function))
        return NULL;
    *function = (struct function){start, end};
    address_list constants = {0};
    sweep(code, function, &constants);
    array_sort(&constants, compare_leading_numbers);
    list_jumps(code, function);
    find_jump_tables(code, function, &constants);
    array_free(&constants);
    find_landing_pads(code, function);
    find_padding(function);
    find_stack_depths(code, function);
    return function;
}

void function_free(struct function *function)
{
    if (!function)
        return;
    array_free(&function->vertices);
    array_free(&function->jumps);
    array_free(&function->indirect_jumps);
    array_free(&function->listed);
    free(function);
}
