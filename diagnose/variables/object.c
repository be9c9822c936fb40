/* The bits and parts of objects. */
#include "diagnose/variables/object.h"

#include "dataflow/graph/operation.h"

enum {
    MAX_MEMBER_DEPTH = 32
};

static struct partial_value shifted_in(struct partial_value into, struct partial_value part, unsigned from,
                                       unsigned to, unsigned count)
{
    from %= 64;
    to %= 64;
    uint64_t mask = low_bits(count) << to;
#define MOVE(field) into.field = (into.field & ~mask) | (part.field >> from << to & mask)
    MOVE(value);
    MOVE(known);
    MOVE(exact);
#undef MOVE
    into.assumption = into.assumption ?: part.assumption;
    return into;
}

static struct partial_value word_of(const struct query_context *query, const struct object *object,
                                    uint64_t index, unsigned from, unsigned count)
{
    if (object->residence == HELD)
        return index < HELD_WORDS ? object->words[index] : (struct partial_value){0};
    if (object->residence == OPTIMISED_OUT)
        return (struct partial_value){0};
    return query_memory(query, object->step, partial_plus(object->address, 8 * index),
                        (from + count + 7) / 8);
}

struct partial_value object_bits(const struct query_context *query, const struct object *object,
                                 uint64_t offset, unsigned count)
{
    struct partial_value bits = partial_of(0);
    for (unsigned done = 0, part; done < count; done += part) {
        unsigned from = (offset + done) % 64;
        part = MIN(count - done, 64 - from);
        bits = shifted_in(bits, word_of(query, object, (offset + done) / 64, from, part), from, done, part);
    }
    return bits;
}

void object_hold(struct object *object, uint64_t offset, unsigned count, struct partial_value bits)
{
    object->residence = HELD;
    for (unsigned done = 0, part; done < count && (offset + done) / 64 < HELD_WORDS; done += part) {
        unsigned to = (offset + done) % 64;
        part = MIN(count - done, 64 - to);
        struct partial_value *word = &object->words[(offset + done) / 64];
        *word = shifted_in(*word, bits, done, to, part);
    }
}

static struct partial_value extended(struct partial_value bits, unsigned count, const struct type *type)
{
    return type->is_signed ? partial_apply(OP_SIGN_EXTEND, 64, bits, partial_of(count), partial_of(0)) : bits;
}

static bool is_aggregate(const struct type *type)
{
    return type->kind == TYPE_STRUCT || type->kind == TYPE_UNION;
}

struct partial_value object_value(const struct query_context *query, const struct object *object)
{
    const struct type *type = object->type;
    if (!type->size || type->size > 8 || type->kind == TYPE_ARRAY || is_aggregate(type))
        return (struct partial_value){0};
    return extended(object_bits(query, object, 0, 8 * type->size), 8 * type->size, type);
}

static void take_bit_field(const struct query_context *query, const struct object *whole,
                           const struct member *member, struct object *part)
{
    part->bit_size = MIN(member->bit_size, 64);
    object_hold(
        part, 0, 64,
        extended(object_bits(query, whole, member->bit_offset, part->bit_size), part->bit_size, part->type));
    if (whole->residence == IN_MEMORY) {
        part->address = partial_plus(whole->address, member->bit_offset / 8);
        part->bit_offset = member->bit_offset % 8;
    } else if ((part->has_register = whole->has_register && member->bit_offset + part->bit_size <= 64)) {
        part->reg = whole->reg;
        part->register_step = whole->register_step;
        part->bit_offset = member->bit_offset;
    }
}

static struct object part_of(const struct query_context *query, const struct object *whole,
                             const struct member *member)
{
    struct object part = {member->name, member->type, whole->residence, whole->thread, whole->step};
    if (whole->residence == OPTIMISED_OUT)
        return part;
    if (member->bit_size)
        take_bit_field(query, whole, member, &part);
    else if (whole->residence == IN_MEMORY)
        part.address = partial_plus(whole->address, member->bit_offset / 8);
    else
        for (size_t i = 0; i < HELD_WORDS; i++)
            part.words[i] = object_bits(query, whole, member->bit_offset + 64 * i, 64);
    return part;
}

struct object object_element(const struct query_context *query, const struct object *object,
                             struct partial_value index)
{
    const struct type *type = type_completed(object->type->target);
    bool is_array = object->type->kind == TYPE_ARRAY;
    if (object->residence == OPTIMISED_OUT ||
        (is_array && object->residence == HELD && partial_is_whole(index) && partial_is_exact(index)))
        return part_of(query, object, &(struct member){"", type, 8 * index.value * type->size});
    struct partial_value distance = partial_apply(OP_MUL, 64, index, partial_of(type->size), partial_of(0));
    struct partial_value start = is_array ? object->address : object_value(query, object);
    return (struct object){
        "",           type,
        IN_MEMORY,    object->thread,
        object->step, .address = partial_apply(OP_ADD, 64, start, distance, partial_of(0))};
}

size_t object_child_count(const struct object *object)
{
    const struct type *type = object->type;
    if (type->kind == TYPE_POINTER || type->kind == TYPE_REFERENCE)
        return type->target->kind != TYPE_VOID && type->target->kind != TYPE_FUNCTION;
    return type->kind == TYPE_ARRAY ? type->count : is_aggregate(type) ? type_members(type)->list.count : 0;
}

struct object object_child(const struct query_context *query, const struct object *object, size_t index)
{
    if (!is_aggregate(object->type))
        return object_element(query, object, partial_of(index));
    const struct member *member = &type_members(object->type)->list.items[index];
    struct object child = part_of(query, object, member);
    if (member->is_base)
        child.name = member->type->name;
    child.type = type_completed(child.type);
    return child;
}

static bool find_member(const struct query_context *query, const struct object *object, const char *name,
                        struct object *found, unsigned depth)
{
    size_t count = is_aggregate(object->type) && depth < MAX_MEMBER_DEPTH ? object_child_count(object) : 0;
    const struct member *members = type_members(object->type)->list.items;
    for (size_t i = 0; i < count; i++) {
        if (strcmp(members[i].name, name) == 0) {
            *found = object_child(query, object, i);
            return true;
        }
    }
    for (size_t i = 0; i < count; i++) {
        struct object inner = members[i].name[0] ? (struct object){0} : object_child(query, object, i);
        if (inner.type && find_member(query, &inner, name, found, depth + 1))
            return true;
    }
    return false;
}

bool object_member(const struct query_context *query, const struct object *object, const char *name,
                   struct object *member)
{
    return find_member(query, object, name, member, 0);
}

static const struct variable *scope_variable(const struct scope *scope, size_t *index)
{
    const struct variable *outer = scope->kind == SCOPE_BLOCK ? scope_variable(scope->parent, index) : NULL;
    if (outer || *index < scope->variables.count)
        return outer ?: &scope->variables.items[*index];
    *index -= scope->variables.count;
    return NULL;
}

const struct variable *frame_variable(const struct source_frame *frame, size_t index)
{
    return frame->scope ? scope_variable(frame->scope, &index) : NULL;
}
