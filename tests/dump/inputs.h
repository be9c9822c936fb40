/* Building the parsers' inputs on the fly, and damaging them. */
#pragma once

#include "dump/contents.h"
#include "tests/unit.h"

void append(byte_array *bytes, const void *source, size_t size);
#define APPEND(bytes, type, ...) append(bytes, &(type){__VA_ARGS__}, sizeof(type))

/* A copy that ends at an inaccessible page, so that reading past it faults. It lasts until the next. */
struct cursor guarded(const void *bytes, size_t size);
/* The path of a file with these bytes, likewise. */
const char *as_file(const void *bytes, size_t size);

enum {
    CORE_TID = 77,
    CORE_MEMORY = 0x10000,
    CORE_MEMORY_SIZE = 64,
};

/* The first note of any core. */
void add_status(struct writer *notes, int tid, int signal);
/* The notes, and then one segment, whose bytes count up from 0. It frees the notes. */
byte_array core_of(struct writer *notes);
/* As dump_open, on a guarded copy, but it looks for no modules. */
struct dump *parse(const void *bytes, size_t size, struct error *error);
void assert_refused(const void *bytes, size_t size, const char *cause);

/* Calls `try` with each beginning of the input, and with `rounds` copies that have a few fields changed. */
void try_damaged(const byte_array *input, unsigned rounds, void (*try)(const uint8_t *bytes, size_t size));
/* One such function: the input must open with all that it points to readable, or be refused with a cause. */
void try_as_dump(const uint8_t *bytes, size_t size);

#define assert_contains(text, part)                                                                          \
    do {                                                                                                     \
        if (!strstr(text, part))                                                                             \
            fail_msg("\"%s\" lacks \"%s\"", text, part);                                                     \
    } while (0)
