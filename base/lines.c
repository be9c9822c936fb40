#include "base/lines.h"

#include <string.h>

enum {
    LONGEST_LINE = 8192
};

static const char byte_order_mark[] = "\xef\xbb\xbf", no_break_space[] = "\xc2\xa0";

/* False at the end of the file. */
static bool next_line(FILE *file, char line[LONGEST_LINE + 1], size_t *length)
{
    int byte = 0;
    for (*length = 0; *length < LONGEST_LINE && (byte = getc(file)) != EOF && byte != '\n' && byte != '\r';)
        line[(*length)++] = (char)byte;
    line[*length] = '\0';
    int next = byte == '\r' ? getc(file) : '\n';
    if (next != '\n')
        ungetc(next, file);
    return *length || byte != EOF;
}

static char *plain_text(char *line)
{
    for (char *at = line; (at = strstr(at, no_break_space)); *at = ' ')
        memmove(at + 1, at + 2, strlen(at + 1));
    return line + (strncmp(line, byte_order_mark, strlen(byte_order_mark)) ? 0 : strlen(byte_order_mark));
}

bool read_lines(FILE *file, const char *path,
                bool (*take)(void *context, char *line, unsigned number, struct error *error), void *context,
                struct error *error)
{
    char line[LONGEST_LINE + 1];
    size_t length;
    for (unsigned number = 1; next_line(file, line, &length); number++) {
        bool is_taken = strlen(line) < length    ? FAIL(error, "this is not UTF-8 text")
                        : length == LONGEST_LINE ? FAIL(error, "the line is too long")
                                                 : take(context, plain_text(line), number, error);
        if (!is_taken) {
            error_prefix(error, "%s:%u", path, number);
            return false;
        }
    }
    return !ferror(file) || FAIL(error, "cannot read %s: %m", path);
}
