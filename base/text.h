/* Text from a dump or a user must stay text: it may not steer a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>

/* The length of the well-formed UTF-8 character at `text` if it is safe to show, or 0. Control characters
 * and those that reorder text are not safe. */
size_t text_printable_length(const char *text);
bool text_is_printable(const char *text);

/* Writes `text`, with each byte that is not safe to show as \xNN. */
void text_print(FILE *stream, const char *text);

/* Writes it so that a shell reads it back as one word. */
void text_print_word(FILE *stream, const char *word);

struct short_text {
    char text[32];
};

/* "3.2 ms", to about two figures. */
struct short_text duration_text(double seconds);
/* "SIGSEGV", or "signal 40". */
struct short_text signal_name(int signal);
