/* Objects as text. */
#include "base/text.h"
#include "diagnose/variables/object.h"

enum {
    MAX_STRING = 64,
    MAX_ELEMENTS = 16,
    MAX_SCALARS = 100,
    MAX_PRINT_DEPTH = 6,
};

struct printer {
    const struct query_context *query;
    FILE *stream;
    unsigned scalars;
};

/* False if it is unknown, which is then said. */
static bool print_trust(struct printer *printer, struct partial_value value)
{
    fputs(!partial_is_whole(value) ? "<unknown>" : partial_is_exact(value) ? "" : "~", printer->stream);
    return partial_is_whole(value);
}

static void print_string(struct printer *printer, const struct object *object, struct partial_value address,
                         size_t limit)
{
    char text[MAX_STRING + 1];
    bool is_exact, is_whole = query_string(printer->query, object->step, address, text,
                                           MIN(limit + 1, sizeof text), &is_exact);
    if (!is_whole && !text[0]) {
        fputs(object->type->kind == TYPE_ARRAY ? "<unknown>" : "", printer->stream);
        return;
    }
    fprintf(printer->stream, "%s%s\"", object->type->kind == TYPE_ARRAY ? "" : " ", is_exact ? "" : "~");
    text_print(printer->stream, text);
    fputs(is_whole || strlen(text) == limit ? "\"" : "\"...", printer->stream);
}

static void print_pointer(struct printer *printer, const struct object *object, struct partial_value value)
{
    fprintf(printer->stream, "0x%lx", value.value);
    const struct type *target = object->type->target;
    if (target->is_character && value.value)
        print_string(printer, object, value, MAX_STRING);
    if (target->kind != TYPE_FUNCTION)
        return;
    struct location location = history_function_at(printer->query->history, object->step, value.value);
    if (location.function && location.function_start == value.value)
        fprintf(printer->stream, " <%s>", location.function);
}

static void print_float(struct printer *printer, uint64_t bits, uint64_t size)
{
    union {
        uint64_t bits;
        float single;
        double twice;
    } number = {bits};
    if (size == sizeof(float))
        fprintf(printer->stream, "%.9g", number.single);
    else if (size == sizeof(double))
        fprintf(printer->stream, "%.17g", number.twice);
    else
        fprintf(printer->stream, "0x%lx", bits);
}

static void print_integer(struct printer *printer, const struct type *type, uint64_t value)
{
    array_for_each (enumerator, &type_members(type)->list) {
        if (!((enumerator->bit_offset ^ value) & low_bits(8 * type->size))) {
            fputs(enumerator->name, printer->stream);
            return;
        }
    }
    if (type->kind == TYPE_BOOLEAN && value <= 1)
        fputs(value ? "true" : "false", printer->stream);
    else
        fprintf(printer->stream, type->is_signed ? "%ld" : "%lu", value);
    if (type->is_character && value >= ' ' && value <= '~')
        fprintf(printer->stream, " '%c'", (int)value);
}

static void print_wide(struct printer *printer, const struct object *object, uint64_t offset)
{
    bool is_extended = object->type->is_x87;
    struct partial_value low = object_bits(printer->query, object, offset, 64);
    struct partial_value high = object_bits(printer->query, object, offset + 64, is_extended ? 16 : 64);
    if (!print_trust(printer, (struct partial_value){0, low.known & high.known, low.exact & high.exact}))
        return;
    union {
        uint64_t words[2];
        long double extended;
    } number = {{low.value, high.value}};
    if (is_extended)
        fprintf(printer->stream, "%.21Lg", number.extended);
    else
        fprintf(printer->stream, "0x%016lx%016lx", high.value, low.value);
}

static void print_complex(struct printer *printer, const struct object *object)
{
    uint64_t size = object->type->size / 2;
    for (unsigned part = 0; part < 2; part++) {
        struct partial_value value = object_bits(printer->query, object, 8 * size * part, 8 * MIN(size, 8));
        if (size > 8)
            print_wide(printer, object, 8 * size * part);
        else if (print_trust(printer, value))
            print_float(printer, value.value, size);
        fputs(part ? "i" : " + ", printer->stream);
    }
}

static void print_scalar(struct printer *printer, const struct object *object)
{
    const struct type *type = object->type;
    struct partial_value value = object_value(printer->query, object);
    printer->scalars++;
    if (type->is_complex)
        print_complex(printer, object);
    else if (type->size == 16)
        print_wide(printer, object, 0);
    else if (!type->size || type->size > 8)
        fprintf(printer->stream, "<%s>", type->name);
    else if (!print_trust(printer, value))
        return;
    else if (type->kind == TYPE_POINTER || type->kind == TYPE_REFERENCE)
        print_pointer(printer, object, value);
    else if (type->kind == TYPE_FLOAT)
        print_float(printer, value.value, type->size);
    else
        print_integer(printer, type, value.value);
}

static void print(struct printer *printer, const struct object *object, unsigned depth)
{
    const struct type *type = object->type;
    bool is_array = type->kind == TYPE_ARRAY;
    if (object->residence == OPTIMISED_OUT) {
        fputs("<optimised out>", printer->stream);
    } else if (is_array && type->target->is_character && object->residence == IN_MEMORY) {
        print_string(printer, object, object->address, type->count ?: MAX_STRING);
    } else if ((is_array || type->kind == TYPE_STRUCT || type->kind == TYPE_UNION) && !type->is_declaration) {
        fputc('{', printer->stream);
        for (size_t i = 0, count = object_child_count(object); i < count; i++) {
            fputs(i ? ", " : "", printer->stream);
            if ((is_array && i == MAX_ELEMENTS) || printer->scalars++ >= 2 * MAX_SCALARS ||
                depth == MAX_PRINT_DEPTH) {
                fputs("...", printer->stream);
                break;
            }
            struct object child = object_child(printer->query, object, i);
            if (child.name[0])
                fprintf(printer->stream, "%s = ", child.name);
            print(printer, &child, depth + 1);
        }
        fputc('}', printer->stream);
    } else {
        print_scalar(printer, object);
    }
}

void object_print(const struct query_context *query, const struct object *object, FILE *stream)
{
    print(&(struct printer){query, stream}, object, 0);
}
