#include "base/text.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static bool is_printable(uint32_t code)
{
    bool control = code < 0x20 || (code >= 0x7f && code < 0xa0);
    bool reorders = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return !control && !reorders && !surrogate && code <= 0x10ffff;
}

size_t text_printable_length(const char *text)
{
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    if (bytes[0] < 0x80)
        return is_printable(bytes[0]);
    if (bytes[0] < 0xc0 || bytes[0] >= 0xf8)
        return 0;
    size_t length = bytes[0] < 0xe0 ? 2 : bytes[0] < 0xf0 ? 3 : 4;
    uint32_t code = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3f);
    }
    return code >= smallest[length] && is_printable(code) ? length : 0;
}

bool text_is_printable(const char *text)
{
    for (size_t length; (length = text_printable_length(text));)
        text += length;
    return !*text;
}

void text_print(FILE *stream, const char *text)
{
    while (*text) {
        size_t length = text_printable_length(text);
        if (length)
            text += fwrite(text, 1, length, stream) ?: length;
        else
            fprintf(stream, "\\x%02x", (uint8_t)*text++);
    }
}

struct short_text signal_name(int signal)
{
    struct short_text name;
    if (sigabbrev_np(signal))
        snprintf(name.text, sizeof name.text, "SIG%s", sigabbrev_np(signal));
    else
        snprintf(name.text, sizeof name.text, "signal %d", signal);
    return name;
}

struct short_text duration_text(double seconds)
{
    static const struct {
        double size;
        const char *name;
    } units[] = {{3600, "h"}, {60, "min"}, {1, "s"}, {1e-3, "ms"}, {1e-6, "us"}};
    size_t unit = 0;
    while (unit + 1 < sizeof units / sizeof *units && seconds < units[unit].size)
        unit++;
    double amount = seconds / units[unit].size;
    struct short_text text;
    snprintf(text.text, sizeof text.text, "%.*f %s", amount < 9.95, amount, units[unit].name);
    return text;
}

void text_print_word(FILE *stream, const char *word)
{
    bool is_plain = *word, is_simple = text_is_printable(word) && !strchr(word, '\'');
    for (const char *at = word; *at; at++)
        is_plain &= isalnum((unsigned char)*at) || strchr("_-+./,:=@%", *at);
    if (is_plain || is_simple) {
        fprintf(stream, is_plain ? "%s" : "'%s'", word);
        return;
    }
    fputs("$'", stream);
    for (size_t length; *word; word += length ?: 1) {
        length = *word == '\'' || *word == '\\' ? 0 : text_printable_length(word);
        if (length)
            fwrite(word, 1, length, stream);
        else
            fprintf(stream, "\\x%02x", (unsigned char)*word);
    }
    fputc('\'', stream);
}
