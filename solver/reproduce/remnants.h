/* What is left of a program's input in its core: the buffers of its streams, and runs of text. */
#pragma once

#include "base/array.h"
#include "dump/dump.h"

enum {
    LONGEST_LINE = 256
};

struct remnant {
    uint64_t rank; /* the lowest is the likeliest */
    uint64_t address, size;
    uint64_t turn; /* the bytes from this offset on come first */
    bool is_stdin;
    bool is_line; /* as a buffer for one line holds it: with its newline, and then a NUL */
};

typedef ARRAY(struct remnant) remnant_list;

/* Lists the likeliest first, leaving out the arguments and environment. False if memory ran out. */
bool find_remnants(struct dump *dump, uint64_t first_stack_pointer, remnant_list *remnants);
/* For text that has lost its ends, as a freed buffer does: appends its whole items in brackets, as a list in
 * the manner of JSON, if it has several. False if memory ran out. */
bool mend_list(const byte_array *text, byte_array *list);
/* Appends its bytes. False if memory ran out. */
bool read_remnant(struct dump *dump, const struct remnant *remnant, byte_array *bytes);
