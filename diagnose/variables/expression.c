/* Expressions that name a part of the program's data. */
#include <ctype.h>

#include "diagnose/variables/object.h"

enum {
    MAX_NESTING = 64,
    MAX_NAME = 512,
};

struct parser {
    struct query_context *query;
    const struct frame_registers *frame;
    const char *at;
    unsigned nesting;
    struct error *error;
};

static bool parse_unary(struct parser *parser, struct object *object);

static bool accept(struct parser *parser, const char *token)
{
    parser->at += strspn(parser->at, " \t\r\n");
    bool is_there = strncmp(parser->at, token, strlen(token)) == 0;
    parser->at += is_there ? strlen(token) : 0;
    return is_there;
}

static bool unexpected(struct parser *parser, const char *wanted)
{
    return *parser->at ? FAIL(parser->error, "expected %s before \"%.40s\"", wanted, parser->at)
                       : FAIL(parser->error, "expected %s at the end", wanted);
}

static bool parse_name(struct parser *parser, char name[MAX_NAME])
{
    accept(parser, "");
    size_t length = 0;
    while (isalnum((unsigned char)parser->at[length]) ||
           (parser->at[length] && strchr("_:", parser->at[length])) || parser->at[length] & 0x80)
        length++;
    if (!length || length >= MAX_NAME)
        return unexpected(parser, "a name");
    snprintf(name, MAX_NAME, "%.*s", (int)length, parser->at);
    parser->at += length;
    return true;
}

static struct object computed(const struct parser *parser, const struct type *type,
                              struct partial_value value)
{
    const struct source_frame *frame = parser->frame->frame;
    return (struct object){"", type, HELD, frame->thread, frame->step, .words = {value}};
}

static bool register_named(struct parser *parser, const char *name, struct object *object)
{
    for (unsigned reg = 0; reg < R_K0; reg++) {
        if (strcmp(name, register_name(reg)) == 0) {
            *object = computed(parser, &word_type, frame_register(parser->query, parser->frame, reg));
            object->name = register_name(reg);
            object->reg = reg;
            object->register_step = parser->frame->frame->moment;
            object->has_register = object->register_step != NO_INDEX;
            return true;
        }
    }
    return FAIL(parser->error, "no register is named $%s", name);
}

static bool local_named(struct parser *parser, const char *name, struct object *object)
{
    const struct variable *variable, *innermost = NULL;
    for (size_t i = 0; (variable = frame_variable(parser->frame->frame, i)); i++)
        innermost = strcmp(variable->name, name) == 0 ? variable : innermost;
    if (innermost)
        *object = object_of_variable(parser->query, parser->frame, innermost);
    return innermost;
}

static struct object pointed_at(struct parser *parser, const struct object *object)
{
    return object_element(parser->query, object, partial_of(0));
}

/* The frame's own module comes first, and then the program. */
static const struct variable *global_named(struct parser *parser, const char *name)
{
    const struct source_frame *frame = parser->frame->frame;
    struct history *history = parser->query->history;
    const struct variable *variable = frame->scope ? global_near(frame->scope, name) : NULL;
    const struct dump_module *module;
    for (int is_program = 1; is_program >= 0; is_program--)
        for (size_t i = 0; !variable && (module = dump_module_numbered(history->dump, i)); i++)
            if (module->is_program == is_program && history_has_module(history, frame->step, module))
                variable = symbols_global(history->symbols, module, name);
    return variable;
}

static bool variable_named(struct parser *parser, const char *name, struct object *object)
{
    const struct source_frame *frame = parser->frame->frame;
    struct object self;
    if (local_named(parser, name, object))
        return true;
    if (local_named(parser, "this", &self) && self.type->kind == TYPE_POINTER) {
        self = pointed_at(parser, &self);
        if (object_member(parser->query, &self, name, object))
            return true;
    }
    const struct variable *global = global_named(parser, name + (strncmp(name, "::", 2) ? 0 : 2));
    if (global)
        *object = object_of_variable(parser->query, parser->frame, global);
    return global || FAIL(parser->error, "no variable \"%s\" is in scope in %s%s", name,
                          frame->location.function ?: "this function",
                          frame->scope ? "" : ", which has no debug information");
}

static bool parse_primary(struct parser *parser, struct object *object)
{
    char name[MAX_NAME], *end;
    if (accept(parser, "("))
        return parse_unary(parser, object) && (accept(parser, ")") || unexpected(parser, "\")\""));
    if (accept(parser, "$"))
        return parse_name(parser, name) && register_named(parser, name, object);
    if (!isdigit((unsigned char)parser->at[*parser->at == '-']))
        return parse_name(parser, name) && variable_named(parser, name, object);
    *object = computed(parser, &number_type, partial_of(strtoull(parser->at, &end, 0)));
    parser->at = end;
    return true;
}

static bool can_index(struct parser *parser, const struct object *object)
{
    const struct type *type = object->type;
    return ((type->kind == TYPE_POINTER || type->kind == TYPE_ARRAY) && type->target->kind != TYPE_VOID) ||
           FAIL(parser->error, "cannot look inside a value of type %s", type->name);
}

static bool parse_member(struct parser *parser, struct object *object)
{
    char name[MAX_NAME];
    struct object whole = object->type->kind == TYPE_POINTER ? pointed_at(parser, object) : *object;
    return parse_name(parser, name) &&
           (object_member(parser->query, &whole, name, object) ||
            FAIL(parser->error, "%s has no member \"%s\"", whole.type->name, name));
}

static bool parse_index(struct parser *parser, struct object *object)
{
    struct object index;
    if (!can_index(parser, object) || !parse_unary(parser, &index) ||
        !(accept(parser, "]") || unexpected(parser, "\"]\"")))
        return false;
    *object = object_element(parser->query, object, object_value(parser->query, &index));
    return true;
}

static bool parse_postfix(struct parser *parser, struct object *object)
{
    for (bool is_good = parse_primary(parser, object); is_good;) {
        if (object->type->kind == TYPE_REFERENCE)
            *object = pointed_at(parser, object);
        if (accept(parser, "->") || accept(parser, "."))
            is_good = parse_member(parser, object);
        else if (accept(parser, "["))
            is_good = parse_index(parser, object);
        else
            return true;
    }
    return false;
}

static bool parse_prefixed(struct parser *parser, struct object *object)
{
    if (accept(parser, "*")) {
        if (!parse_unary(parser, object) || !can_index(parser, object))
            return false;
        *object = pointed_at(parser, object);
    } else if (accept(parser, "&")) {
        if (!parse_unary(parser, object))
            return false;
        if (object->residence != IN_MEMORY)
            return FAIL(parser->error, "\"%s\" is not in memory here, so it has no address", object->name);
        *object = computed(parser, type_pointer_to(object->type), object->address);
    } else {
        return parse_postfix(parser, object);
    }
    return true;
}

static bool parse_unary(struct parser *parser, struct object *object)
{
    if (parser->nesting == MAX_NESTING)
        return FAIL(parser->error, "the expression nests more than %d deep", MAX_NESTING);
    parser->nesting++;
    bool is_good = parse_prefixed(parser, object);
    parser->nesting--;
    return is_good;
}

bool object_of_expression(struct query_context *query, const struct frame_registers *frame, const char *text,
                          struct object *object, struct error *error)
{
    struct parser parser = {query, frame, text, .error = error};
    return parse_unary(&parser, object) &&
           (!*parser.at || unexpected(&parser, "\".\", \"->\", \"[\" or the end"));
}
