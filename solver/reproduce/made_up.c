#include "solver/reproduce/made_up.h"

#include "base/map.h"
#include "base/util.h"

enum {
    LARGEST_REPEAT = 1 << 18,
    MOST_COMMANDS = 8,
};

/* A number below `limit`. */
static size_t draw(uint64_t *seed, size_t limit)
{
    return ((*seed = mix_hash(*seed, 1)) >> 24) % limit;
}

static bool add(byte_array *text, const char *piece)
{
    return array_append(text, piece, strlen(piece));
}

/* The shares are in sixteenths. */
struct style {
    size_t most_words; /* in a line */
    size_t longest_word;
    size_t new_words, signs, indents, blank_lines;
};

static bool add_word(byte_array *text, const struct style *style, uint64_t *seed)
{
    static const char *const words[] = {"the",   "of",     "and",      "a",    "to",   "in",     "is",
                                        "it",    "by",     "on",       "This", "When", "value,", "line.",
                                        "first", "string", "function", "2024", "3.14", "(see)"};
    static const char *const signs[] = {"*",   "-",  "=",   "<b>", "</b>", "\"x\"", "'y'", "[1]",      "{z}",
                                        "a:b", "#1", "a/b", "\\",  "%",    "$",     "&",   "\xc3\xa9", "\t"};
    if (draw(seed, 16) < style->signs)
        return add(text, signs[draw(seed, COUNT_OF(signs))]);
    if (draw(seed, 16) >= style->new_words)
        return add(text, words[draw(seed, COUNT_OF(words))]);
    bool fits = true;
    for (size_t left = 1 + draw(seed, style->longest_word); fits && left; left--)
        fits = array_push(text, 'a' + draw(seed, 26));
    return fits;
}

static bool add_line(byte_array *text, const struct style *style, uint64_t *seed)
{
    static const char *const indents[] = {"  ", "  ", "\t", "        "};
    bool fits = draw(seed, 16) >= style->indents || add(text, indents[draw(seed, COUNT_OF(indents))]);
    for (size_t left = 1 + draw(seed, style->most_words); fits && left; left--)
        fits = add_word(text, style, seed) && array_push(text, left > 1 ? ' ' : '\n');
    return fits && (draw(seed, 16) >= style->blank_lines || array_push(text, '\n'));
}

bool make_up_text(byte_array *text, size_t size, uint64_t seed)
{
    static const size_t line_lengths[] = {4, 12, 16, 20, 20, 60, 400}, word_lengths[] = {4, 10, 10, 16, 70};
    struct style style = {20, .indents = 4, .blank_lines = 4};
    if (seed) {
        style.most_words = line_lengths[draw(&seed, COUNT_OF(line_lengths))];
        style.longest_word = word_lengths[draw(&seed, COUNT_OF(word_lengths))];
        style.new_words = draw(&seed, 12);
        style.signs = draw(&seed, 4);
        style.indents = draw(&seed, 14);
        style.blank_lines = draw(&seed, 5);
    }
    bool fits = true;
    for (size_t end = text->count + size; fits && text->count < end;)
        fits = add_line(text, &style, &seed);
    return fits;
}

/* Of the first line from `at` on, or the text's size. */
static size_t next_line(const byte_array *text, size_t at)
{
    while (at && at < text->count && text->items[at - 1] != '\n')
        at++;
    return at;
}

bool make_up_from_lines(byte_array *text, const byte_array *lines, uint64_t seed)
{
    if (!lines->count)
        return true;
    bool repeats = draw(&seed, 2);
    /* A freed buffer has lost its start, and with that perhaps a statement of several lines. */
    size_t start = next_line(lines, draw(&seed, lines->count >> draw(&seed, 6) ?: 1));
    size_t end =
        draw(&seed, 2) ? lines->count : next_line(lines, start + draw(&seed, lines->count - start + 1));
    size_t goal = text->count + (repeats ? LARGEST_REPEAT >> draw(&seed, 8) : 0);
    bool fits;
    do
        fits = array_append(text, lines->items + start, end - start);
    while (fits && end > start && text->count < goal);
    return fits;
}

/* The one that holds a byte drawn from the first `size`. */
static bool add_some_line(byte_array *text, const byte_array *lines, size_t size, uint64_t *seed)
{
    size_t end = next_line(lines, 1 + draw(seed, size)), start = end - 1;
    while (start && lines->items[start - 1] != '\n')
        start--;
    return array_append(text, lines->items + start, end - start);
}

static bool add_short_line(byte_array *text, uint64_t *seed)
{
    static const char *const arguments[] = {"", "", "", "1", "2", "9", " 1", " a"};
    const char word[] = {(char)(draw(seed, 4) ? 'a' + draw(seed, 26) : '!' + draw(seed, '~' - '!')), '\0'};
    return add(text, word) && add(text, arguments[draw(seed, COUNT_OF(arguments))]) && add(text, "\n");
}

bool make_up_commands(byte_array *text, const byte_array *lines, size_t likely, uint64_t number)
{
    uint64_t seed = mix_hash(2, number);
    bool is_letter = number % 2 && number / 2 < 26;
    bool fits = !is_letter || add(text, (char[]){(char)('a' + number / 2), '\n', '\0'});
    for (size_t left = is_letter ? 0 : draw(&seed, 2 + draw(&seed, MOST_COMMANDS)); fits && left; left--) {
        size_t kind = draw(&seed, 3), size = kind == 1 && likely ? likely : lines->count;
        fits = kind && size ? add_some_line(text, lines, size, &seed) : add_short_line(text, &seed);
    }
    return fits && (likely ? add_some_line(text, lines, likely, &seed) : add_short_line(text, &seed));
}
