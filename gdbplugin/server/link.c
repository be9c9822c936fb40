#include "gdbplugin/server/link.h"

#include <ctype.h>
#include <errno.h>
#include <poll.h>
#include <stdarg.h>

#include "base/util.h"

enum {
    INTERRUPT = 3
};

static int next_byte(struct link *link)
{
    while (link->received_at == link->received_count) {
        ssize_t got = read(link->input, link->received, sizeof link->received);
        if (got == 0 || (got < 0 && errno != EINTR))
            return EOF;
        link->received_at = 0;
        link->received_count = MAX(got, 0);
    }
    return link->received[link->received_at++];
}

static void write_all(const struct link *link, const void *bytes, size_t size)
{
    for (ssize_t done; size && ((done = write(link->output, bytes, size)) > 0 || errno == EINTR);
         size -= MAX(done, 0))
        bytes = (const char *)bytes + MAX(done, 0);
}

char *link_receive(struct link *link)
{
    for (int byte; (byte = next_byte(link)) != EOF;) {
        if (byte != '$')
            continue;
        size_t length = 0;
        uint8_t sum = 0;
        for (; (byte = next_byte(link)) != '#' && byte != EOF; length++, sum += byte)
            link->packet[MIN(length, PACKET_SIZE)] = byte;
        link->packet[length <= PACKET_SIZE ? length : 0] = '\0';
        char digits[3] = {next_byte(link)};
        digits[1] = next_byte(link);
        bool is_whole = strtoul(digits, NULL, 16) == sum;
        if (!link->skips_acknowledgements)
            write_all(link, is_whole ? "+" : "-", 1);
        if (is_whole || link->skips_acknowledgements)
            return byte == EOF ? NULL : link->packet;
    }
    return NULL;
}

bool link_has_input_within(const struct link *link, int other, int milliseconds)
{
    struct pollfd inputs[] = {{link->input, POLLIN}, {other, POLLIN}};
    return link->received_at < link->received_count ||
           (poll(inputs, COUNT_OF(inputs), milliseconds) > 0 && inputs[0].revents);
}

bool link_await(struct link *link, int other)
{
    for (;;) {
        struct pollfd inputs[] = {{link->input, POLLIN}, {other, POLLIN}};
        if (link->received_at == link->received_count && poll(inputs, COUNT_OF(inputs), -1) > 0 &&
            !inputs[0].revents)
            return false;
        if (link->received_at == link->received_count && !inputs[0].revents)
            continue;
        int byte = next_byte(link);
        link->was_interrupted |= byte == INTERRUPT;
        link->received_at -= byte == '$';
        if (byte == '$' || byte == EOF)
            return true;
    }
}

bool link_is_interrupted(struct link *link)
{
    while (link->received_at < link->received_count ||
           poll(&(struct pollfd){link->input, POLLIN}, 1, 0) > 0) {
        int byte = next_byte(link);
        if (byte == INTERRUPT || byte == EOF)
            return true;
        if (byte == '$') {
            link->received_at--;
            break;
        }
    }
    return false;
}

/* A reply that outgrows memory is cut short, which GDB then reports. */
static void append(struct link *link, const void *bytes, size_t size)
{
    if (!link->reply.count && !array_push(&link->reply, '$'))
        return;
    (void)array_append(&link->reply, bytes, size);
}

void reply_text(struct link *link, const char *format, ...)
{
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    append(link, text, strlen(text));
}

void reply_hex(struct link *link, const void *bytes, size_t size)
{
    for (const uint8_t *byte = bytes; size--; byte++)
        append(link, (char[]){"0123456789abcdef"[*byte >> 4], "0123456789abcdef"[*byte & 15]}, 2);
}

void reply_binary(struct link *link, const void *bytes, size_t size)
{
    for (const char *byte = bytes; size--; byte++) {
        if (*byte && strchr("#$}*", *byte))
            append(link, (char[]){'}', *byte ^ 0x20}, 2);
        else
            append(link, byte, 1);
    }
}

void link_send_reply(struct link *link)
{
    uint8_t sum = 0;
    for (size_t i = 1; i < link->reply.count; i++)
        sum += link->reply.items[i];
    reply_text(link, "#%02x", sum);
    write_all(link, link->reply.items, link->reply.count);
    link->reply.count = 0;
}

void link_print(struct link *link, const char *text, size_t size)
{
    for (size_t part; (part = MIN(size, PACKET_SIZE / 4)); text += part, size -= part) {
        reply_text(link, "O");
        reply_hex(link, text, part);
        link_send_reply(link);
    }
}

char *text_of_hex(char *hex)
{
    size_t length = 0;
    for (const char *at = hex; isxdigit((uint8_t)at[0]) && isxdigit((uint8_t)at[1]); at += 2)
        hex[length++] = strtoul((char[]){at[0], at[1], '\0'}, NULL, 16);
    hex[length] = '\0';
    return hex;
}
