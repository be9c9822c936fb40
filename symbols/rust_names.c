#include "symbols/rust_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/util.h"

enum {
    LONGEST_NAME = 1024,
    MOST_PARTS = 512, /* back references could otherwise take for ever */
};

struct reader {
    const char *start, *at;
    char text[LONGEST_NAME];
    size_t length;
    unsigned parts, silence;
    bool has_failed;
};

static void put(struct reader *reader, const char *text, size_t length)
{
    if (reader->silence || (reader->has_failed |= length >= LONGEST_NAME - reader->length))
        return;
    memcpy(reader->text + reader->length, text, length);
    reader->length += length;
}

static void put_text(struct reader *reader, const char *text)
{
    put(reader, text, strlen(text));
}

static bool take(struct reader *reader, char letter)
{
    return *reader->at == letter && ++reader->at;
}

static char next(struct reader *reader)
{
    return (reader->has_failed |= !*reader->at) ? '\0' : *reader->at++;
}

/* That of the name that follows. */
static size_t take_length(struct reader *reader)
{
    size_t length = 0;
    reader->has_failed |= !isdigit((unsigned char)*reader->at);
    if (take(reader, '0'))
        return 0;
    while (isdigit((unsigned char)*reader->at) && length < LONGEST_NAME)
        length = 10 * length + (*reader->at++ - '0');
    return (reader->has_failed |= strnlen(reader->at, length) < length) ? 0 : length;
}

/* The older way is C++'s, with escapes in the parts and a hash for the last. */

static void put_escaped(struct reader *reader, const char *at, const char *end)
{
    static const char *const escapes[] = {"$LT$<", "$GT$>", "$LP$(", "$RP$)",
                                          "$RF$&", "$BP$*", "$SP$@", "$C$,"};
    for (at += strncmp(at, "_$", 2) == 0; at < end;) {
        size_t i = 0;
        while (i < COUNT_OF(escapes) && strncmp(at, escapes[i], strlen(escapes[i]) - 1) != 0)
            i++;
        if (i < COUNT_OF(escapes)) {
            put_text(reader, strchr(escapes[i], '\0') - 1);
            at += strlen(escapes[i]) - 1;
        } else if (fnmatch("$u[2-7][0-9a-f]$*", at, 0) == 0) {
            put(reader, &(char){(char)strtol(at + 2, NULL, 16)}, 1);
            at += strlen("$u20$");
        } else {
            bool is_separator = strncmp(at, "..", 2) == 0;
            put(reader, is_separator ? "::" : at, 1 + is_separator);
            at += 1 + is_separator;
        }
    }
}

static void read_legacy(struct reader *reader)
{
    while (!reader->has_failed) {
        size_t length = take_length(reader);
        const char *part = reader->at;
        reader->at += length;
        if (length == 17 && *part == 'h' && strspn(part + 1, "0123456789abcdef") == 16 && take(reader, 'E'))
            return;
        put_text(reader, reader->length ? "::" : "");
        put_escaped(reader, part, reader->at);
    }
}

/* The newer way, "v0". */

static size_t take_base_62(struct reader *reader)
{
    static const char digits[] = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    size_t number = 0;
    if (take(reader, '_'))
        return 0;
    while (!take(reader, '_') && !reader->has_failed) {
        const char *digit = strchr(digits, next(reader));
        reader->has_failed |= !digit;
        number = 62 * number + (digit ? digit - digits : 0);
    }
    return number + 1;
}

static void skip_number_after(struct reader *reader, char letter)
{
    if (take(reader, letter))
        take_base_62(reader);
}

static void read_identifier(struct reader *reader)
{
    skip_number_after(reader, 's');
    size_t length = take_length(reader);
    take(reader, '_');
    if ((reader->has_failed |= strnlen(reader->at, length) < length))
        return;
    put(reader, reader->at, length);
    reader->at += length;
}

static void read_term(struct reader *reader);

static void skip_term(struct reader *reader)
{
    reader->silence++;
    read_term(reader);
    reader->silence--;
}

static void read_list(struct reader *reader)
{
    for (bool is_first = true; !take(reader, 'E') && !reader->has_failed; is_first = false) {
        put_text(reader, is_first ? "" : ", ");
        read_term(reader);
    }
}

static void read_nested(struct reader *reader)
{
    bool is_special = isupper((unsigned char)next(reader));
    read_term(reader);
    put_text(reader, is_special ? "::{{closure}}" : "::");
    reader->silence += is_special;
    read_identifier(reader);
    reader->silence -= is_special;
}

static void read_implementation(struct reader *reader, char kind)
{
    if (kind != 'Y') {
        skip_number_after(reader, 's');
        skip_term(reader);
    }
    put_text(reader, kind == 'M' ? "" : "<");
    read_term(reader);
    if (kind == 'M')
        return;
    put_text(reader, " as ");
    read_term(reader);
    put_text(reader, ">");
}

static void read_earlier(struct reader *reader)
{
    size_t offset = take_base_62(reader);
    const char *resume = reader->at;
    if ((reader->has_failed |= offset >= (size_t)(resume - reader->start)) || reader->silence)
        return;
    reader->at = reader->start + offset;
    read_term(reader);
    reader->at = resume;
}

/* A path, a type or a generic argument. */
static void read_term(struct reader *reader)
{
    static const char *const basics[] = {"i8",    "bool", "char", "f64", "str",  "f32",  "",    "u8", "isize",
                                         "usize", "",     "i32",  "u32", "i128", "u128", "_",   "",   "",
                                         "i16",   "u16",  "()",   "...", "",     "i64",  "u64", "!"};
    char kind = next(reader);
    if ((reader->has_failed |= ++reader->parts > MOST_PARTS))
        return;
    if (kind >= 'a' && kind <= 'z') {
        put_text(reader, basics[kind - 'a']);
    } else if (kind == 'C') {
        read_identifier(reader);
    } else if (kind == 'N') {
        read_nested(reader);
    } else if (strchr("MXY", kind)) {
        read_implementation(reader, kind);
    } else if (kind == 'I') {
        read_term(reader);
        reader->silence++;
        read_list(reader);
        reader->silence--;
    } else if (kind == 'B') {
        read_earlier(reader);
    } else if (strchr("RQPO", kind)) {
        skip_number_after(reader, 'L');
        put_text(reader, kind == 'R' ? "&" : kind == 'Q' ? "&mut " : kind == 'P' ? "*const " : "*mut ");
        read_term(reader);
    } else if (kind == 'S') {
        put_text(reader, "[");
        read_term(reader);
        put_text(reader, "]");
    } else if (kind == 'L') {
        take_base_62(reader);
    } else if (kind == 'T') {
        put_text(reader, "(");
        read_list(reader);
        put_text(reader, ")");
    } else {
        reader->has_failed = true;
    }
}

char *rust_demangled(const char *name)
{
    bool is_legacy = strncmp(name, "_ZN", 3) == 0 && strstr(name, "17h");
    if (!is_legacy && strncmp(name, "_R", 2) != 0)
        return NULL;
    struct reader reader = {name + 2 + is_legacy, name + 2 + is_legacy};
    if (is_legacy) {
        read_legacy(&reader);
    } else {
        /* A function's own arguments come last, so they need not be read. */
        take(&reader, 'I');
        read_term(&reader);
    }
    return reader.has_failed || !reader.length ? NULL : strdup(reader.text);
}
