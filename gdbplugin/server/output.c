/* The lines that the program wrote, for `past output`. */
#include <sys/syscall.h>

#include "base/util.h"
#include "gdbplugin/server/monitor.h"

enum {
    LONGEST_LINE = 1000,
};

struct line {
    char text[LONGEST_LINE];
    size_t length;
    bool is_begun, is_cut;
    size_t write, offset; /* of its latest byte */
};

struct listing {
    struct session *session;
    const char *pattern;
    rv_direction direction;
    uint64_t count;       /* of the lines so far that match, and lie in that direction */
    uint64_t first, end;  /* those to give */
    struct line lines[2]; /* of the standard output, and the standard error */
};

void print_output(FILE *stream, const char *text, size_t size)
{
    AUTO_FREE char *copy = calloc(size + 1, 1);
    for (const char *at = copy ? memcpy(copy, text, size) : NULL; at && at < copy + size;) {
        size_t length = *at == '\t' ? 1 : text_printable_length(at);
        if (length)
            fwrite(at, 1, length, stream);
        else
            fprintf(stream, "\\x%02x", (uint8_t)*at);
        at += length ?: 1;
    }
}

static json_t *json_line(const struct line *line)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (stream)
        print_output(stream, line->text, line->length);
    return stream && fclose(stream) == 0 ? json_string(text) : json_string("");
}

/* Anywhere in the text. Only `*` is special, since logs are full of brackets and dots. */
static bool matches(const struct line *line, const char *pattern)
{
    const char *text = line->text, *end = text + line->length;
    for (size_t length; text && *pattern; pattern += length + !!pattern[length]) {
        length = strcspn(pattern, "*");
        text = memmem(text, end - text, pattern, length);
        text = text ? text + length : NULL;
    }
    return text;
}

/* Output to a pipe or a file leaves long after it was printed, many lines at a time. So this finds the store
 * that put the byte into the buffer. */
static bool find_buffering(rv_history *history, size_t index, size_t offset, rv_access *store)
{
    rv_output write, before;
    rv_get_output(history, index, &write);
    rv_position end = rv_get_process(history)->start;
    while (index-- && end == rv_get_process(history)->start)
        if (rv_get_output(history, index, &before) && before.descriptor == write.descriptor)
            end = before.position;
    uint64_t byte = rv_read_register(history, write.position, write.tid, RV_RSI).bits + offset;
    return rv_read_register(history, write.position, write.tid, RV_RAX).bits == SYS_write &&
           rv_find_access(history, write.position, end, (rv_range){byte, byte + 1}, RV_WRITE, store);
}

static void give_line(struct session *session, const struct line *line)
{
    rv_output write;
    rv_get_output(session->history, line->write, &write);
    rv_access moment = {write.position, write.tid}, store;
    if (find_buffering(session->history, line->write, line->offset, &store))
        moment = store;
    give(session,
         json_pack("{sIsisosbsb}", "position", (json_int_t)moment.position, "tid", moment.tid, "text",
                   json_line(line), "is_error", write.descriptor == STDERR_FILENO, "is_cut", line->is_cut));
}

static void end_line(struct listing *listing, struct line *line)
{
    rv_output write;
    if (line->is_begun && rv_get_output(listing->session->history, line->write, &write) &&
        (write.position >= listing->session->position) == (listing->direction == RV_FORWARD) &&
        matches(line, listing->pattern) && listing->count++ >= listing->first &&
        listing->count <= listing->end)
        give_line(listing->session, line);
    line->length = line->is_begun = line->is_cut = false;
}

static void add_write(struct listing *listing, size_t index, const rv_output *write)
{
    struct line *line = &listing->lines[write->descriptor == STDERR_FILENO];
    for (size_t offset = 0; offset < write->text_size; offset++) {
        char byte = write->text[offset];
        line->is_begun = true;
        line->write = index;
        line->offset = offset;
        if (byte == '\n')
            end_line(listing, line);
        else if (line->length >= LONGEST_LINE)
            line->is_cut = true;
        else
            line->text[line->length++] = byte;
    }
}

/* Returns the number of bytes whose text was not kept. */
static uint64_t walk(struct listing *listing)
{
    uint64_t lost = 0;
    rv_output write;
    listing->count = 0;
    for (size_t i = 0; !listing->session->was_stopped && rv_get_output(listing->session->history, i, &write);
         i++) {
        add_write(listing, i, &write);
        lost += write.size - write.text_size;
    }
    for (size_t i = 0; i < COUNT_OF(listing->lines); i++)
        end_line(listing, &listing->lines[i]);
    return lost;
}

/* "DIRECTION LIMIT HEX_PATTERN". The nearest lines, oldest first. */
void list_output(struct session *session, char *arguments)
{
    struct listing listing = {session, .direction = next_number(&arguments) ? RV_FORWARD : RV_BACKWARD};
    uint64_t limit = next_number(&arguments);
    listing.pattern = text_of_hex(arguments + !!*arguments);
    if (!require_replay(session, "The program's output is not known"))
        return;
    uint64_t lost = walk(&listing);
    listing.first = listing.direction == RV_FORWARD ? 0 : listing.count - MIN(listing.count, limit);
    listing.end = listing.first + limit;
    walk(&listing);
    if (lost && listing.direction == RV_FORWARD)
        say(session, "The program wrote too much to keep: %lu bytes are left out.", lost);
}
