/* Arguments and results. DWARF gives their types, and the System V ABI where they travel. */
#include "diagnose/variables/object.h"

enum {
    INTEGER_ARGUMENTS = 6,
    VECTOR_ARGUMENTS = 8,
    MAX_CLASSED_DEPTH = 16,
    ARITY_REACH = 300,
};

static const uint8_t argument_registers[INTEGER_ARGUMENTS] = {R_RDI, R_RSI, R_RDX, R_RCX, R_R8, R_R9};
static const uint8_t result_registers[] = {R_RAX, R_RDX};

/* In the order in which they win over each other. */
enum passing_class {
    PASS_NOTHING,
    PASS_UPPER_LANE, /* of the same vector register as the word before */
    PASS_VECTOR,
    PASS_INTEGER,
    PASS_X87, /* an argument goes in memory */
    PASS_MEMORY,
    PASS_REFERENCE,
    PASS_UNKNOWN,
};

struct passing {
    enum passing_class words[2], worst;
    unsigned alignment; /* on the stack */
    bool has_other_than_x87;
};

struct allocation {
    unsigned integers, vectors;
    uint64_t stack;
    bool is_lost; /* after an argument that we cannot place */
};

static void merge(struct passing *passing, uint64_t offset, enum passing_class class)
{
    if (offset < 16)
        passing->words[offset / 8] = MAX(passing->words[offset / 8], class);
    passing->has_other_than_x87 |= class != PASS_X87;
    passing->worst = MAX(passing->worst, offset < 16 ? class : MAX(class, PASS_MEMORY));
}

static void classify(const struct type *type, uint64_t offset, struct passing *passing, unsigned depth)
{
    type = type_completed(type);
    bool is_scalar = type->kind != TYPE_STRUCT && type->kind != TYPE_UNION && type->kind != TYPE_ARRAY;
    if (type->is_x87 || (type->size == 16 && !type->is_complex && (is_scalar || type->is_vector)))
        passing->alignment = 16;
    /* A wider vector travels in a register only if the compiler was told of AVX. */
    if (depth == MAX_CLASSED_DEPTH || type->is_declaration ||
        (type->kind == TYPE_OTHER && !type->is_complex) ||
        (type->is_vector && type->size != 8 && type->size != 16)) {
        merge(passing, offset, PASS_UNKNOWN);
    } else if (type->is_x87) {
        merge(passing, offset, PASS_X87);
    } else if (type->is_vector || (type->kind == TYPE_FLOAT && type->size == 16) || type->is_complex) {
        merge(passing, offset, PASS_VECTOR);
        merge(passing, offset + type->size - 1, type->is_complex ? PASS_VECTOR : PASS_UPPER_LANE);
    } else if (type->kind == TYPE_ARRAY) {
        for (uint64_t i = 0; i < MIN(type->count, 17); i++)
            classify(type->target, offset + i * type->target->size, passing, depth + 1);
    } else if (type->kind == TYPE_STRUCT || type->kind == TYPE_UNION) {
        if (type_members(type)->has_own_copying)
            merge(passing, offset, PASS_REFERENCE);
        array_for_each (member, &type_members(type)->list) {
            if (member->bit_size)
                merge(passing, offset + member->bit_offset / 8, PASS_INTEGER);
            else
                classify(member->type, offset + member->bit_offset / 8, passing, depth + 1);
        }
    } else if (type->size) {
        enum passing_class class = offset % type->size        ? PASS_MEMORY
                                   : type->kind == TYPE_FLOAT ? PASS_VECTOR
                                                              : PASS_INTEGER;
        merge(passing, offset, class);
        merge(passing, offset + type->size - 1, class);
    }
}

static struct passing passing_of(const struct type *type)
{
    struct passing passing = {.worst = type->size > 16 && !type->is_x87 ? PASS_MEMORY : PASS_NOTHING,
                              .alignment = 8};
    classify(type, 0, &passing, 0);
    if (passing.worst == PASS_X87 && passing.has_other_than_x87)
        passing.worst = PASS_MEMORY;
    if (passing.words[1] == PASS_UPPER_LANE && passing.words[0] != PASS_VECTOR)
        passing.words[1] = PASS_VECTOR;
    return passing;
}

static void take_registers(struct query_context *query, struct passing passing, const uint8_t *integers,
                           struct allocation *used, struct object *object)
{
    object->residence = HELD;
    for (unsigned i = 0; i < 2; i++) {
        if (passing.words[i] == PASS_NOTHING)
            continue;
        unsigned reg = passing.words[i] == PASS_INTEGER  ? integers[used->integers++]
                       : passing.words[i] == PASS_VECTOR ? R_LANE(used->vectors++, 0)
                                                         : object->reg + 1;
        if (passing.words[i] != PASS_UPPER_LANE)
            object->reg = object->registers[object->register_count++] = reg;
        object->has_register = !i;
        object->register_step = object->step;
        object->words[i] = query_register(query, object->thread, reg, object->step);
    }
}

/* A complex number has its second part in st1. */
static void take_x87_registers(struct query_context *query, struct object *object)
{
    object->register_count = object->type->size > 16 ? 2 : 1;
    for (unsigned i = 0; i < 2 * object->register_count; i++) {
        object->registers[i / 2] = R_ST0 + i - i % 2;
        object->words[i] = query_register(query, object->thread, R_ST0 + i, object->step);
    }
}

static void place_argument(struct query_context *query, struct allocation *used, struct object *object)
{
    struct passing passing = passing_of(object->type);
    if ((used->is_lost |= passing.worst == PASS_UNKNOWN))
        return;
    bool is_reference = passing.worst == PASS_REFERENCE;
    if (is_reference)
        passing = passing_of(&word_type);
    unsigned integers = (passing.words[0] == PASS_INTEGER) + (passing.words[1] == PASS_INTEGER);
    unsigned vectors = (passing.words[0] == PASS_VECTOR) + (passing.words[1] == PASS_VECTOR);
    if (passing.worst < PASS_X87 && used->integers + integers <= INTEGER_ARGUMENTS &&
        used->vectors + vectors <= VECTOR_ARGUMENTS) {
        take_registers(query, passing, argument_registers, used, object);
    } else {
        used->stack = roundup(used->stack, passing.alignment);
        object->residence = IN_MEMORY;
        object->address =
            partial_plus(query_register(query, object->thread, R_RSP, object->step), 8 + used->stack);
        used->stack += is_reference ? 8 : roundup(object->type->size, 8);
    }
    if (is_reference) {
        object->address = object_bits(query, object, 0, 64);
        object->residence = IN_MEMORY;
        object->has_register = false;
    }
}

static const struct scope *function_around(struct query_context *query, const struct dump_module *module,
                                           uint64_t address)
{
    const struct scope *scope = symbols_scope(query->history->symbols, module, address);
    while (scope && scope->parent)
        scope = scope->parent;
    return scope && scope->has_signature ? scope : NULL;
}

static const struct scope *function_of(struct query_context *query, const struct call *call)
{
    const struct callee *callee = call->callee;
    return function_around(query, callee->module, callee->address);
}

/* The compiler's clones, such as "f.isra.0", have conventions of their own. */
static bool is_clone(const struct call *call)
{
    const char *name = call->callee->own_name;
    return name && (strstr(name, ".isra") || strstr(name, ".constprop") || strstr(name, ".part"));
}

static const struct type *result_type(const struct scope *function)
{
    return function->result.dwarf ? type_completed(type_at(function->info, function->result)) : &void_type;
}

static struct object by_location(struct query_context *query, const struct call *call,
                                 const struct scope *function, const struct variable *parameter)
{
    uint64_t address = call->callee->address;
    struct source_frame frame = {address,
                                 address,
                                 .scope = function,
                                 .thread = call->thread,
                                 .step = call->entry,
                                 .moment = call->entry,
                                 .call = call->step,
                                 .entry = call->entry,
                                 .address =
                                     partial_plus(query_register(query, call->thread, R_RSP, call->entry), 8),
                                 .is_exact = true};
    return object_of_variable(query, &(struct frame_registers){&frame}, parameter);
}

bool object_of_argument(struct query_context *query, const struct call *call, size_t index,
                        struct object *object)
{
    const struct scope *function = function_of(query, call);
    if (!function) {
        if (index >= INTEGER_ARGUMENTS)
            return false;
        *object = (struct object){
            register_name(argument_registers[index]), &word_type, HELD, call->thread, call->entry, true};
        place_argument(query, &(struct allocation){index}, object);
        return true;
    }
    enum passing_class result = passing_of(result_type(function)).worst;
    struct allocation used = {result == PASS_MEMORY || result == PASS_REFERENCE,
                              .is_lost = is_clone(call) || result == PASS_UNKNOWN};
    array_for_each (parameter, &function->variables) {
        if (!parameter->is_parameter)
            continue;
        *object = (struct object){parameter->name,
                                  type_completed(type_at(parameter->info, parameter->type)),
                                  HELD,
                                  call->thread,
                                  call->entry,
                                  true};
        place_argument(query, &used, object);
        if (index--)
            continue;
        /* A single place in memory is where the prologue will put it. */
        struct object located = by_location(query, call, function, parameter);
        if (!parameter->location.is_single || located.residence != IN_MEMORY)
            *object = located;
        return true;
    }
    return false;
}

/* `name` is the function's symbol, or NULL. */
static void place_result(struct query_context *query, const char *name, struct object *object)
{
    struct passing passing = passing_of(object->type);
    if (passing.worst == PASS_UNKNOWN || (name && strstr(name, ".isra")))
        return;
    if (passing.worst < PASS_X87) {
        take_registers(query, passing, result_registers, &(struct allocation){0}, object);
    } else if (passing.worst == PASS_X87) {
        take_x87_registers(query, object);
    } else {
        object->residence = IN_MEMORY;
        object->address = query_register(query, object->thread, R_RAX, object->step);
    }
}

/* Coroutines that run the same code return to the same address, so the path may take one's return for
 * another's. */
static bool returns_on_other_stack(struct query_context *query, const struct call *call)
{
    struct partial_value before = query_register(query, call->thread, R_RSP, call->entry),
                         after = query_register(query, call->thread, R_RSP, call->end);
    return before.exact == UINT64_MAX && after.exact == UINT64_MAX && before.value != after.value;
}

bool object_of_result(struct query_context *query, const struct call *call, struct object *object)
{
    const struct scope *function = function_of(query, call);
    const struct type *type = function ? result_type(function) : &word_type;
    if (!call->has_returned || call->is_signal || type->kind == TYPE_VOID ||
        returns_on_other_stack(query, call))
        return false;
    *object = (struct object){function ? "" : "rax", type, HELD, call->thread, call->end};
    place_result(query, function ? call->callee->own_name : NULL, object);
    return true;
}

bool object_returned_from(struct query_context *query, const struct dump_module *module, uint64_t address,
                          uint32_t thread, step_id step, struct object *object)
{
    const struct scope *function = function_around(query, module, address);
    if (!function || result_type(function)->kind == TYPE_VOID)
        return false;
    *object = (struct object){"", result_type(function), HELD, thread, step};
    place_result(query, symbols_function_in(query->history->symbols, module, address).function, object);
    return true;
}

/* How many argument registers the call is seen to use before it sets them. */
static size_t seen_arity(struct query_context *query, const struct call *call)
{
    step_index first = query_index(query, call->thread, call->entry);
    step_index end = call->end == NO_INDEX ? query_thread(query, call->thread)->step_count
                                           : query_index(query, call->thread, call->end);
    unsigned used = 0, set = 0;
    for (step_index index = first; index <= MIN(end, first + ARITY_REACH); index++) {
        const struct lifted *lifted = query_site(query, call->thread, index)->lifted;
        if (!lifted)
            break;
        used |= (lifted->flow == CONTROL_SYSTEM_CALL ? lifted->reads : lifted->uses) & ~set;
        set |= lifted->writes;
    }
    size_t count = INTEGER_ARGUMENTS;
    while (count && !(used >> argument_registers[count - 1] & 1))
        count--;
    return count;
}

void call_print(struct query_context *query, const struct call *call, FILE *stream)
{
    char name[256];
    callee_describe(call->callee, name, sizeof name);
    fprintf(stream, "%s(", name);
    struct object object;
    size_t count = function_of(query, call) ? SIZE_MAX : seen_arity(query, call);
    for (size_t i = 0; i < count && object_of_argument(query, call, i, &object); i++) {
        fprintf(stream, "%s%s%s", i ? ", " : "", object.name, object.name[0] ? "=" : "");
        object_print(query, &object, stream);
    }
    fputc(')', stream);
    if (object_of_result(query, call, &object)) {
        fprintf(stream, object.name[0] ? " leaves %s=" : " = %s", object.name);
        object_print(query, &object, stream);
    }
}
