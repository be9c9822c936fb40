/* Types and their members. */
#include "symbols/dwarf/entry.h"

const struct type void_type = {TYPE_VOID, "void"};
const struct type word_type = {TYPE_POINTER, "void *", 8, &void_type};
const struct type number_type = {TYPE_INTEGER, "long", 8, .is_signed = true};
static const struct type unreadable_type = {TYPE_OTHER, "?"};

static const struct type *read_type(struct debug_info *info, struct entry_place place, unsigned depth);

static const struct type *kept(struct debug_info *info, struct type type)
{
    struct type *copy = debug_own(info, malloc(sizeof *copy));
    if (!copy)
        return &unreadable_type;
    *copy = type;
    copy->info = info;
    return copy;
}

static struct type base_type(struct entry entry, struct type type)
{
    uint64_t encoding = 0;
    entry_number(entry, DW_AT_encoding, &encoding);
    type.is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    type.is_character = encoding == DW_ATE_signed_char || encoding == DW_ATE_unsigned_char;
    type.is_complex = encoding == DW_ATE_complex_float;
    /* _Float128 has the same size and encoding. */
    type.is_x87 = (type.is_complex || encoding == DW_ATE_float) && type.size >= (type.is_complex ? 32 : 16) &&
                  !strstr(type.name, "128");
    bool is_integer =
        type.is_signed || type.is_character || encoding == DW_ATE_unsigned || encoding == DW_ATE_UTF;
    type.kind = is_integer                   ? TYPE_INTEGER
                : encoding == DW_ATE_boolean ? TYPE_BOOLEAN
                : encoding == DW_ATE_float   ? TYPE_FLOAT
                                             : TYPE_OTHER;
    return type;
}

static struct type pointer_type(struct debug_info *info, const struct type *target, enum type_kind kind)
{
    const char *space = target->name[0] && target->name[strlen(target->name) - 1] == '*' ? "" : " ";
    return (struct type){
        kind, debug_text(info, "%s%s%c", target->name, space, kind == TYPE_POINTER ? '*' : '&'), 8, target};
}

/* The array over the dimensions from `range` on. */
static const struct type *array_type(struct entry *range, const struct type *element, unsigned depth)
{
    if (entry_tag(*range) != DW_TAG_subrange_type || depth > MAX_ENTRY_DEPTH)
        return element;
    uint64_t count = 0;
    if (!entry_number(*range, DW_AT_count, &count) && entry_number(*range, DW_AT_upper_bound, &count))
        count++;
    struct debug_info *info = range->info;
    entry_advance(range);
    const struct type *inner = array_type(range, element, depth + 1);
    int stem = inner->kind == TYPE_ARRAY ? strcspn(inner->name, "[") : strlen(inner->name);
    return kept(info,
                (struct type){TYPE_ARRAY,
                              debug_text(info, "%.*s[%.0lu]%s", stem, inner->name, count, inner->name + stem),
                              count * inner->size, inner, count});
}

static struct type named_as(const struct type *type, const char *name)
{
    struct type copy = *type;
    copy.name = name;
    return copy;
}

static struct type body_type(struct entry entry, struct type type, enum type_kind kind, const char *keyword)
{
    type.kind = kind;
    type.name = debug_text(entry.info, "%s %s", keyword, type.name[0] ? type.name : "{...}");
    type.is_declaration = entry_has(entry, DW_AT_declaration);
    type.body = entry_place(entry);
    return type;
}

static struct type describe(struct entry entry, unsigned depth)
{
    struct debug_info *info = entry.info;
    if (entry_has(entry, DW_AT_signature))
        return *read_type(info, entry_own_reference(entry, DW_AT_signature), depth + 1);
    struct type type = {TYPE_OTHER, entry_string(entry, DW_AT_name) ?: ""};
    entry_number(entry, DW_AT_byte_size, &type.size);
    const struct type *target = !entry_has(entry, DW_AT_type)
                                    ? &void_type
                                    : read_type(info, entry_own_reference(entry, DW_AT_type), depth + 1);
    switch (entry_tag(entry)) {
    case DW_TAG_base_type:
        return base_type(entry, type);
    case DW_TAG_pointer_type:
        return pointer_type(info, target, TYPE_POINTER);
    case DW_TAG_reference_type:
    case DW_TAG_rvalue_reference_type:
        return pointer_type(info, target, TYPE_REFERENCE);
    case DW_TAG_unspecified_type:
        return strstr(type.name, "nullptr") ? named_as(&word_type, type.name) : type;
    case DW_TAG_typedef:
        return named_as(target, type.name);
    case DW_TAG_const_type:
        return named_as(
            target, debug_text(info, target->kind == TYPE_POINTER ? "%s const" : "const %s", target->name));
    case DW_TAG_volatile_type:
    case DW_TAG_restrict_type:
    case DW_TAG_atomic_type:
        return *target;
    case DW_TAG_array_type: {
        AUTO_ENTRY range = entry_child(entry);
        type = *array_type(&range, target, depth);
        type.is_vector = entry_has(entry, DW_AT_GNU_vector);
        return type;
    }
    case DW_TAG_enumeration_type:
        type.is_signed = target->is_signed;
        return body_type(entry, type, TYPE_ENUM, "enum");
    case DW_TAG_structure_type:
        return body_type(entry, type, TYPE_STRUCT, "struct");
    case DW_TAG_class_type:
        return body_type(entry, type, TYPE_STRUCT, "class");
    case DW_TAG_union_type:
        return body_type(entry, type, TYPE_UNION, "union");
    case DW_TAG_subroutine_type:
        return (struct type){TYPE_FUNCTION, debug_text(info, "%s (...)", target->name)};
    default:
        return type;
    }
}

static const struct type *read_type(struct debug_info *info, struct entry_place place, unsigned depth)
{
    if (!place.dwarf || depth > MAX_ENTRY_DEPTH)
        return &unreadable_type;
    uint64_t key = debug_key(info, CACHED_TYPE, place);
    const struct type *type = debug_recall(info, key);
    if (type)
        return type;
    AUTO_ENTRY entry = entry_at(info, place);
    return debug_remember(info, key, (void *)kept(info, describe(entry, depth)));
}

const struct type *type_at(struct debug_info *info, struct entry_place place)
{
    return read_type(info, place, 0);
}

static bool member_offset(struct entry entry, struct member *member)
{
    uint64_t number = 0, bit_size = 0, unit_size = member->type->size;
    entry_number(entry, DW_AT_bit_size, &bit_size);
    member->bit_size = MIN(bit_size, 64);
    if (entry_number(entry, DW_AT_data_bit_offset, &member->bit_offset))
        return true;
    if (entry_has(entry, DW_AT_data_member_location) &&
        !entry_number(entry, DW_AT_data_member_location, &number)) {
        /* Only a virtual base has a longer expression. */
        struct location_list list = entry_location(entry, DW_AT_data_member_location);
        if (!list.count || list.cases->step_count != 1)
            return false;
        number = list.cases->steps->a;
    }
    member->bit_offset = 8 * number;
    /* Before DWARF 5, bits count from the top of their storage unit. */
    entry_number(entry, DW_AT_byte_size, &unit_size);
    if (entry_number(entry, DW_AT_bit_offset, &number))
        member->bit_offset += 8 * unit_size - number - bit_size;
    return true;
}

static bool is_own_copying(struct entry method, struct entry body)
{
    const char *name = entry_string(method, DW_AT_name), *class = entry_string(body, DW_AT_name);
    uint64_t defaulted = DW_DEFAULTED_no;
    entry_number(method, DW_AT_defaulted, &defaulted);
    if (!name || !class || defaulted == DW_DEFAULTED_in_class || entry_has(method, DW_AT_artificial))
        return false;
    if (name[0] == '~' || entry_has(method, DW_AT_virtuality))
        return true;
    if (strlen(name) != strcspn(class, "<") || strncmp(name, class, strlen(name)) != 0)
        return false;
    for_each_child (parameter, method) {
        const struct type *type = type_at(body.info, entry_reference(parameter, DW_AT_type));
        if (type->kind == TYPE_REFERENCE && type->target->body.offset == entry_place(body).offset)
            return true;
    }
    return false;
}

static bool read_member(struct entry entry, struct member *member)
{
    unsigned tag = entry_tag(entry);
    *member = (struct member){entry_string(entry, DW_AT_name) ?: "", &number_type,
                              .is_base = tag == DW_TAG_inheritance};
    if (tag == DW_TAG_enumerator)
        return entry_number(entry, DW_AT_const_value, &member->bit_offset);
    if ((tag != DW_TAG_member && !member->is_base) || entry_has(entry, DW_AT_declaration))
        return false;
    member->type = type_at(entry.info, entry_reference(entry, DW_AT_type));
    return member_offset(entry, member);
}

const struct members *type_members(const struct type *type)
{
    static const struct members none;
    if (!type->body.dwarf)
        return &none;
    struct debug_info *info = type->info;
    uint64_t key = debug_key(info, CACHED_MEMBERS, type->body);
    struct members *members = debug_recall(info, key);
    if (members || !(members = debug_own(info, calloc(1, sizeof *members))))
        return members ?: &none;
    AUTO_ENTRY body = entry_at(info, type->body);
    for_each_child (child, body) {
        struct member member;
        if (entry_tag(child) == DW_TAG_subprogram)
            members->has_own_copying = members->has_own_copying || is_own_copying(child, body);
        else if (read_member(child, &member) && !array_push(&members->list, member))
            break;
    }
    if (!debug_own(info, members->list.items))
        members->list.count = 0;
    return debug_remember(info, key, members);
}

const struct type *type_completed(const struct type *type)
{
    if (!type->is_declaration)
        return type;
    AUTO_ENTRY body = entry_at(type->info, type->body);
    const char *name = entry_string(body, DW_AT_name);
    const struct global *global = name ? debug_find_global(type->info, name, true, UINT32_MAX) : NULL;
    return global ? type_at(type->info, global->place) : type;
}

const struct type *type_pointer_to(const struct type *type)
{
    if (!type->info)
        return &word_type;
    /* No key of an entry has the top bit. */
    uint64_t key = UINT64_C(1) << 63 | (uintptr_t)type | CACHED_POINTER;
    return debug_recall(type->info, key)
               ?: debug_remember(type->info, key,
                                 (void *)kept(type->info, pointer_type(type->info, type, TYPE_POINTER)));
}
