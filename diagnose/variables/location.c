/* DWARF location expressions, run on partly known values. What we cannot run is unknown. */
#include "dataflow/graph/operation.h"
#include "diagnose/variables/object.h"
#include "symbols/dwarf/versions.h"

enum {
    STACK_DEPTH = 64,
    MAX_STEPS = 1000,
};

enum piece_kind {
    PIECE_MEMORY, /* or missing, if the stack is empty */
    PIECE_REGISTER,
    PIECE_VALUE,
    PIECE_BYTES,
};

struct evaluator {
    struct query_context *query;
    const struct frame_registers *registers;
    struct debug_info *info;
    struct partial_value stack[STACK_DEPTH];
    size_t depth;
    enum piece_kind kind;
    const struct location_step *last;
    bool is_frame_base, failed;
};

static void push(struct evaluator *e, struct partial_value value)
{
    e->failed |= e->depth == STACK_DEPTH;
    if (!e->failed)
        e->stack[e->depth++] = value;
}

static struct partial_value peek(struct evaluator *e, uint64_t index)
{
    e->failed |= index >= e->depth;
    return e->failed ? (struct partial_value){0} : e->stack[e->depth - 1 - index];
}

static struct partial_value pop(struct evaluator *e)
{
    struct partial_value top = peek(e, 0);
    e->depth -= !e->failed;
    return top;
}

/* R_ALL_COUNT if we do not track it. */
static unsigned our_register(uint64_t number)
{
    static const uint8_t general[] = {R_RAX, R_RDX, R_RCX, R_RBX, R_RSI, R_RDI, R_RBP, R_RSP};
    return number < COUNT_OF(general)       ? general[number]
           : number <= R_RIP                ? number
           : number <= 32                   ? R_LANE(number - 17, 0)
           : number <= 40                   ? R_ST0 + 2 * (number - 33)
           : number >= 67 && number <= 82   ? R_LANE(number - 67 + 16, 0)
           : number >= 118 && number <= 125 ? R_K0 + number - 118
                                            : R_ALL_COUNT;
}

static unsigned named_register(const struct location_step *step)
{
    return our_register(step->atom == DW_OP_regx ? step->a : (uint64_t)(step->atom - DW_OP_reg0));
}

static struct partial_value read_register(struct evaluator *e, unsigned reg)
{
    return reg < R_ALL_COUNT ? frame_register(e->query, e->registers, reg) : (struct partial_value){0};
}

/* A debugger must find what the caller passed in the caller. We look at the moment of the call. */
static struct partial_value entry_value(struct evaluator *e, const struct location_step *step)
{
    const struct source_frame *frame = e->registers->frame;
    const uint8_t *block = (const uint8_t *)step->b;
    e->failed |= !step->a || block[0] < DW_OP_reg0 || block[0] > DW_OP_reg31 || frame->entry == NO_INDEX;
    return e->failed
               ? (struct partial_value){0}
               : query_register(e->query, frame->thread, our_register(block[0] - DW_OP_reg0), frame->entry);
}

static const struct location_case *case_at(const struct evaluator *e, const struct location_list *list)
{
    uint64_t address = e->registers->frame->code - debug_info_module(e->info)->bias;
    for (const struct location_case *at = list->cases; at && at < list->cases + list->count; at++)
        if (address >= at->start && address < at->end)
            return at;
    return NULL;
}

static void run(struct evaluator *e, const struct location_case *expression, struct object *object);

static struct partial_value frame_base(struct evaluator *e)
{
    const struct scope *function = e->registers->frame->scope;
    while (function && function->parent)
        function = function->parent;
    const struct location_case *expression =
        function && !e->is_frame_base ? case_at(e, &function->frame_base) : NULL;
    struct evaluator inner = {e->query, e->registers, e->info, .is_frame_base = true, .failed = !expression};
    struct object base = {.type = &word_type};
    if (expression)
        run(&inner, expression, &base);
    e->failed |= inner.failed;
    return base.residence == HELD ? base.words[0] : base.address;
}

static struct partial_value thread_local(struct evaluator *e, struct partial_value offset)
{
    uint64_t address =
        history_thread_local(e->query->history, e->registers->frame->thread, e->registers->frame->step,
                             debug_info_module(e->info), offset.value);
    return address ? partial_of(address) : (struct partial_value){0};
}

static struct partial_value apply(unsigned operation, struct partial_value a, struct partial_value b)
{
    return partial_apply(operation, 64, a, b, partial_of(0));
}

static bool run_binary(struct evaluator *e, unsigned atom)
{
    static const struct {
        uint8_t atom, operation;
        bool is_swapped, is_negated;
    } rules[] = {
        {DW_OP_plus, OP_ADD},
        {DW_OP_minus, OP_SUB},
        {DW_OP_mul, OP_MUL},
        {DW_OP_and, OP_AND},
        {DW_OP_or, OP_OR},
        {DW_OP_xor, OP_XOR},
        {DW_OP_shl, OP_SHL},
        {DW_OP_shr, OP_SHR},
        {DW_OP_shra, OP_SAR},
        {DW_OP_eq, OP_EQUAL},
        {DW_OP_ne, OP_EQUAL, false, true},
        {DW_OP_lt, OP_LESS},
        {DW_OP_gt, OP_LESS, true},
        {DW_OP_ge, OP_LESS, false, true},
        {DW_OP_le, OP_LESS, true, true},
        {DW_OP_div, OP_DIVIDE_SIGNED},
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        if (rules[i].atom != atom)
            continue;
        struct partial_value b = pop(e), a = pop(e);
        struct partial_value result = rules[i].is_swapped ? apply(rules[i].operation, b, a)
                                                          : partial_apply(rules[i].operation, 64, a, b,
                                                                          apply(OP_SAR, a, partial_of(63)));
        push(e, rules[i].is_negated ? apply(OP_XOR, result, partial_of(1)) : result);
        return true;
    }
    return false;
}

static void rotate(struct evaluator *e, unsigned count)
{
    struct partial_value top = peek(e, 0);
    peek(e, count - 1);
    if (e->failed)
        return;
    struct partial_value *first = &e->stack[e->depth - count];
    memmove(first + 1, first, (count - 1) * sizeof top);
    *first = top;
}

static void run_step(struct evaluator *e, const struct location_step *step)
{
    const struct source_frame *frame = e->registers->frame;
    switch (step->atom) {
    case DW_OP_lit0 ... DW_OP_lit31:
        return push(e, partial_of(step->atom - DW_OP_lit0));
    case DW_OP_const1u ... DW_OP_consts:
        return push(e, partial_of(step->a));
    case DW_OP_addr:
        return push(e, partial_of(step->a + debug_info_module(e->info)->bias));
    case DW_OP_breg0 ... DW_OP_breg31:
        return push(e, partial_plus(read_register(e, our_register(step->atom - DW_OP_breg0)), step->a));
    case DW_OP_bregx:
        return push(e, partial_plus(read_register(e, our_register(step->a)), step->b));
    case DW_OP_fbreg:
        return push(e, partial_plus(frame_base(e), step->a));
    case DW_OP_call_frame_cfa:
        return push(e, frame->address);
    case DW_OP_form_tls_address:
    case DW_OP_GNU_push_tls_address:
        return push(e, thread_local(e, pop(e)));
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        return push(e, entry_value(e, step));
    case DW_OP_deref:
    case DW_OP_deref_size:
        return push(e, query_memory(e->query, frame->step, pop(e),
                                    step->atom == DW_OP_deref ? 8 : MIN(MAX(step->a, 1), 8)));
    case DW_OP_dup:
    case DW_OP_over:
    case DW_OP_pick:
        return push(e, peek(e, step->atom == DW_OP_pick ? step->a : step->atom == DW_OP_over));
    case DW_OP_drop:
        return (void)pop(e);
    case DW_OP_swap:
    case DW_OP_rot:
        return rotate(e, step->atom == DW_OP_swap ? 2 : 3);
    case DW_OP_plus_uconst:
        return push(e, partial_plus(pop(e), step->a));
    case DW_OP_neg:
        return push(e, apply(OP_SUB, partial_of(0), pop(e)));
    case DW_OP_not:
        return push(e, apply(OP_XOR, partial_of(UINT64_MAX), pop(e)));
    case DW_OP_reg0 ... DW_OP_reg31:
    case DW_OP_regx:
    case DW_OP_implicit_value:
    case DW_OP_stack_value:
        e->kind = step->atom == DW_OP_stack_value      ? PIECE_VALUE
                  : step->atom == DW_OP_implicit_value ? PIECE_BYTES
                                                       : PIECE_REGISTER;
        e->last = step;
        return;
    default:
        e->failed |= step->atom != DW_OP_nop && !run_binary(e, step->atom);
    }
}

static struct partial_value piece_word(struct evaluator *e, uint64_t index, unsigned size)
{
    uint64_t bytes = 0;
    switch (e->kind) {
    case PIECE_MEMORY:
        return e->depth ? query_memory(e->query, e->registers->frame->step,
                                       partial_plus(peek(e, 0), 8 * index), size)
                        : (struct partial_value){0};
    case PIECE_REGISTER:
        return index < (named_register(e->last) >= R_ST0    ? 2
                        : named_register(e->last) >= R_ZMM0 ? 8
                                                            : 1)
                   ? read_register(e, named_register(e->last) + index)
                   : (struct partial_value){0};
    case PIECE_VALUE:
        return index ? (struct partial_value){0} : peek(e, 0);
    default:
        if (8 * index + size > e->last->a)
            return (struct partial_value){0};
        memcpy(&bytes, (const uint8_t *)e->last->b + 8 * index, size);
        return partial_of(bytes);
    }
}

static void hold_piece(struct evaluator *e, struct object *object, uint64_t offset, uint64_t count)
{
    for (uint64_t done = 0; done < MIN(count, 64 * HELD_WORDS); done += 64) {
        unsigned part = MIN(count - done, 64);
        object_hold(object, offset + done, part, piece_word(e, done / 64, (part + 7) / 8));
    }
}

static size_t branch_target(struct evaluator *e, const struct location_case *expression, size_t from)
{
    uint32_t target = expression->steps[from].offset + 3 + (int16_t)expression->steps[from].a;
    size_t index = FIRST_WHERE(i, expression->step_count, expression->steps[i].offset >= target);
    e->failed |= index < expression->step_count && expression->steps[index].offset != target;
    return index;
}

static void run(struct evaluator *e, const struct location_case *expression, struct object *object)
{
    uint64_t held = 0;
    for (size_t i = 0, steps = 0; i < expression->step_count && !(e->failed |= steps++ == MAX_STEPS);) {
        const struct location_step *step = &expression->steps[i++];
        if (step->atom == DW_OP_piece || (step->atom == DW_OP_bit_piece && !step->b)) {
            uint64_t count = step->atom == DW_OP_piece ? 8 * step->a : step->a;
            hold_piece(e, object, held, count);
            held += count;
            e->kind = e->depth = 0;
        } else if (step->atom == DW_OP_skip || step->atom == DW_OP_bra) {
            struct partial_value condition = step->atom == DW_OP_bra ? pop(e) : partial_of(1);
            e->failed |= condition.exact != UINT64_MAX;
            i = condition.value ? branch_target(e, expression, i - 1) : i;
        } else {
            run_step(e, step);
        }
    }
    if (held || e->failed)
        return;
    if (e->kind == PIECE_MEMORY) {
        object->residence = IN_MEMORY;
        object->address = peek(e, 0);
        return;
    }
    hold_piece(e, object, 0, 8 * object->type->size);
    object->register_step = e->registers->frame->moment;
    object->reg = e->kind == PIECE_REGISTER ? named_register(e->last) : R_COUNT;
    object->has_register = object->reg < R_COUNT && object->register_step != NO_INDEX;
}

/* A program that uses a library's variable directly has its own copy, which the library then uses too. */
static void prefer_programs_copy(struct query_context *query, const struct variable *variable,
                                 struct object *object)
{
    struct symbols *symbols = query->history->symbols;
    if (!variable->is_external ||
        object->address.value != symbols_find_in(symbols, debug_info_module(variable->info), variable->name))
        return;
    const struct dump_module *module;
    for (size_t i = 0; (module = dump_module_numbered(query->history->dump, i)); i++)
        if (module->is_program)
            object->address.value = symbols_find_in(symbols, module, variable->name) ?: object->address.value;
}

struct object object_of_variable(struct query_context *query, const struct frame_registers *frame,
                                 const struct variable *variable)
{
    struct object missing = {variable->name,     type_completed(type_at(variable->info, variable->type)),
                             OPTIMISED_OUT,      frame->frame->thread,
                             frame->frame->step, variable->is_parameter};
    struct object object = missing;
    struct evaluator evaluator = {query, frame, variable->info};
    const struct location_case *expression = case_at(&evaluator, &variable->location);
    if (!expression || !expression->step_count)
        return missing;
    run(&evaluator, expression, &object);
    missing.residence = HELD;
    if (object.residence == IN_MEMORY && object.address.value)
        prefer_programs_copy(query, variable, &object);
    return evaluator.failed ? missing : object;
}
