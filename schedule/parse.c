/* Reading a schedule's text. */
#include <ctype.h>
#include <signal.h>
#include <string.h>

#include "base/lines.h"
#include "base/util.h"
#include "schedule/schedule.h"

static const char spaces[] = " \t\r\n\f\v";

struct parser {
    struct schedule *schedule;
    uint32_t line;
    char *word, *rest; /* the former is NULL at the end of the line */
    struct error *error;
};

static void advance(struct parser *parser)
{
    parser->word = strtok_r(NULL, spaces, &parser->rest);
}

static bool accept_word(struct parser *parser, const char *word)
{
    bool matches = parser->word && strcasecmp(parser->word, word) == 0;
    if (matches)
        advance(parser);
    return matches;
}

static bool expected(const struct parser *parser, const char *what)
{
    return parser->word ? FAIL(parser->error, "expected %s, not '%.80s'", what, parser->word)
                        : FAIL(parser->error, "expected %s at the end of the line", what);
}

static bool is_made_of(const char *text, const char *digits)
{
    return text && text[0] && !text[strspn(text, digits)];
}

static bool is_hex(const char *text)
{
    return is_made_of(text, "0123456789abcdefABCDEF");
}

static bool parse_number(struct parser *parser, const char *what, uint32_t least, uint32_t most,
                         uint32_t *number)
{
    uint64_t value = is_made_of(parser->word, "0123456789") ? strtoull(parser->word, NULL, 10) : UINT64_MAX;
    char range[96];
    snprintf(range, sizeof range, "%s from %u to %u", what, least, most);
    if (value < least || value > most)
        return expected(parser, range);
    *number = value;
    advance(parser);
    return true;
}

/* In place. A module may be given by its path. */
static char *unescaped_name(const struct parser *parser)
{
    char *end = parser->word;
    for (const char *at = parser->word; *at; at++) {
        bool is_escape =
            at[0] == '\\' && at[1] == 'x' && isxdigit((uint8_t)at[2]) && isxdigit((uint8_t)at[3]);
        *end++ = (char)(is_escape ? strtol((char[]){at[2], at[3], '\0'}, NULL, 16) : *at);
        at += is_escape ? 3 : 0;
    }
    *end = '\0';
    char *name = basename(parser->word);
    if (name[0] && strlen(name) <= NAME_MAX)
        return name;
    error_set(parser->error, "a name must have 1 to %d bytes", NAME_MAX);
    return NULL;
}

static bool parse_place(struct parser *parser, uint32_t *place)
{
    char *plus = parser->word ? strrchr(parser->word, '+') : NULL;
    bool has_offset = plus && strncasecmp(plus, "+0x", 3) == 0 && is_hex(plus + 3) && strlen(plus + 3) <= 16;
    if (!parser->word || (plus && !has_offset) || (!plus && strchr(parser->word, ':')) ||
        (!plus && isdigit((uint8_t)parser->word[0])))
        return expected(parser, "a place (FUNCTION, FUNCTION+0xOFFSET or MODULE+0xOFFSET)");
    uint64_t offset = plus ? strtoull(plus + 1, NULL, 16) : 0;
    if (plus)
        *plus = '\0';
    const char *name = unescaped_name(parser);
    if (!name)
        return false;
    advance(parser);
    return (*place = schedule_place(parser->schedule, name, offset)) ||
           FAIL(parser->error, "the schedule has more than the limit of %d places", MOST_SCHEDULE_PLACES);
}

static bool parse_turn_end(struct parser *parser, struct turn *turn)
{
    if (accept_word(parser, "step")) {
        turn->end = accept_word(parser, "lost") ? ONE_LOST_STEP : ONE_STEP;
        return true;
    }
    if (!accept_word(parser, "until"))
        return expected(parser, "'until' or 'step'");
    turn->end = accept_word(parser, "blocked") ? UNTIL_BLOCKED
                : accept_word(parser, "busy")  ? UNTIL_BUSY
                                               : UNTIL_PLACE;
    return turn->end != UNTIL_PLACE ||
           (parse_place(parser, &turn->place) &&
            (!accept_word(parser, "from") || parse_place(parser, &turn->caller)) &&
            (!accept_word(parser, "times") || parse_number(parser, "a count", 1, UINT32_MAX, &turn->times)));
}

static bool parse_turn(struct parser *parser)
{
    struct schedule *schedule = parser->schedule;
    if (schedule->turn_count == MOST_TURNS)
        return FAIL(parser->error, "the schedule has more than the limit of %d turns", MOST_TURNS);
    struct turn *turn = &schedule->turns[schedule->turn_count++];
    *turn = (struct turn){.times = 1, .line = parser->line};
    return parse_number(parser, "a thread's number", 1, MOST_SCHEDULED_THREADS, &turn->thread) &&
           parse_turn_end(parser, turn);
}

static int signal_named(const char *word)
{
    for (int signal = 1; word && strncasecmp(word, "SIG", 3) == 0 && signal < NSIG; signal++) {
        char number[16];
        snprintf(number, sizeof number, "%d", signal);
        if (strcasecmp(word + 3, sigabbrev_np(signal) ?: number) == 0)
            return signal;
    }
    return 0;
}

static bool parse_ending(struct parser *parser)
{
    struct ending *ending = &parser->schedule->ending;
    if (ending->kind)
        return FAIL(parser->error, "there is an 'expect' line already");
    ending->kind = accept_word(parser, "deadlock") ? ENDING_DEADLOCK
                   : accept_word(parser, "hang")   ? ENDING_HANG
                   : accept_word(parser, "exit")   ? ENDING_EXIT
                                                   : ENDING_SIGNAL;
    if (ending->kind == ENDING_EXIT)
        return parse_number(parser, "a status", 0, UINT8_MAX, (uint32_t *)&ending->number);
    if (ending->kind != ENDING_SIGNAL)
        return true;
    if (!(ending->number = signal_named(parser->word)))
        return expected(parser, "'deadlock', 'hang', 'exit' or a signal such as SIGSEGV");
    advance(parser);
    return !accept_word(parser, "at") || parse_place(parser, &ending->place);
}

static bool parse_build(struct parser *parser)
{
    if (!parser->word)
        return expected(parser, "a module");
    const char *module = unescaped_name(parser);
    if (!module)
        return false;
    advance(parser);
    if (!is_hex(parser->word) || strlen(parser->word) >= BUILD_ID_TEXT_SIZE)
        return expected(parser, "a build id in hex");
    const char *earlier = schedule_build_id(parser->schedule, module);
    if (earlier[0] && strcasecmp(earlier, parser->word) != 0)
        return FAIL(parser->error, "%s has another build id already", module);
    if (parser->schedule->build_count == MOST_BUILDS)
        return FAIL(parser->error, "the schedule has more than the limit of %d builds", MOST_BUILDS);
    schedule_note_build(parser->schedule, module, parser->word);
    advance(parser);
    return true;
}

static bool parse_line(void *context, char *line, unsigned number, struct error *error UNUSED)
{
    struct parser *parser = context;
    parser->line = number;
    *strchrnul(line, '#') = '\0';
    if (!(parser->word = strtok_r(line, spaces, &parser->rest)))
        return true;
    bool is_parsed =
        accept_word(parser, "thread")   ? parse_turn(parser)
        : accept_word(parser, "expect") ? parse_ending(parser)
        : accept_word(parser, "build")  ? parse_build(parser)
        : accept_word(parser, "schedule")
            ? accept_word(parser, "1") || expected(parser, "version 1, the only one that this release reads")
            : expected(parser, "'thread', 'expect', 'build' or 'schedule'");
    return is_parsed && (!parser->word || expected(parser, "the end of the line"));
}

static bool parse_file(struct parser *parser, FILE *file, const char *path)
{
    if (!read_lines(file, path, parse_line, parser, parser->error))
        return false;
    return parser->schedule->turn_count || parser->schedule->ending.kind ||
           FAIL(parser->error, "%s has no 'thread' or 'expect' line", path);
}

struct schedule *schedule_read(const char *path, struct error *error)
{
    CLEANUP(schedule_free) struct schedule *schedule = shared_memory(sizeof *schedule);
    FILE *file = schedule ? fopen(path, "re") : NULL;
    if (!file) {
        error_set(error, "cannot open the schedule %s: %m", path);
        return NULL;
    }
    bool is_parsed = parse_file(&(struct parser){schedule, .error = error}, file, path);
    fclose(file);
    return is_parsed ? TAKE(schedule) : NULL;
}
