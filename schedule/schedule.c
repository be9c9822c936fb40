/* A schedule's tables, and writing it as text. */
#include "schedule/schedule.h"

#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "base/util.h"

enum {
    COMMENT_COLUMN = 72
};

void *shared_memory(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void schedule_free(struct schedule **schedule)
{
    if (*schedule)
        munmap(*schedule, sizeof **schedule);
}

uint32_t schedule_place(struct schedule *schedule, const char *name, uint64_t offset)
{
    for (size_t i = 1; i <= schedule->place_count; i++)
        if (schedule->places[i].offset == offset && strcmp(schedule->places[i].name, name) == 0)
            return i;
    if (schedule->place_count == MOST_SCHEDULE_PLACES)
        return 0;
    struct code_place *place = &schedule->places[++schedule->place_count];
    snprintf(place->name, sizeof place->name, "%s", name);
    place->offset = offset;
    return schedule->place_count;
}

const char *schedule_build_id(const struct schedule *schedule, const char *module)
{
    for (size_t i = 0; i < schedule->build_count; i++)
        if (strcmp(schedule->builds[i].module, module) == 0)
            return schedule->builds[i].id;
    return "";
}

void schedule_note_build(struct schedule *schedule, const char *module, const char *id)
{
    if (!id[0] || schedule_build_id(schedule, module)[0] || schedule->build_count == MOST_BUILDS)
        return;
    struct build *build = &schedule->builds[schedule->build_count++];
    snprintf(build->module, sizeof build->module, "%s", module);
    snprintf(build->id, sizeof build->id, "%s", id);
}

/* A name stays one word, whatever it holds. */
static struct schedule_text word_of(const char *name)
{
    struct schedule_text word = {""};
    char *end = word.text;
    for (const uint8_t *byte = (const uint8_t *)name; *byte; byte++)
        end += sprintf(end, *byte <= ' ' || *byte > '~' || strchr("#\\", *byte) ? "\\x%02x" : "%c", *byte);
    return word;
}

struct schedule_text place_text(const struct code_place *place)
{
    struct schedule_text word = word_of(place->name);
    if (place->offset)
        sprintf(strchr(word.text, '\0'), "+0x%lx", place->offset);
    return word;
}

static struct schedule_text signal_text(const struct schedule *schedule, struct ending ending)
{
    struct schedule_text text;
    const char *name = sigabbrev_np(ending.number);
    int length = name ? sprintf(text.text, "SIG%s", name) : sprintf(text.text, "SIG%d", ending.number);
    if (ending.place)
        sprintf(text.text + length, " at %.1050s", place_text(&schedule->places[ending.place]).text);
    return text;
}

struct schedule_text ending_text(const struct schedule *schedule, struct ending ending)
{
    struct schedule_text text = {"was stopped"};
    if (ending.kind == ENDING_EXIT)
        sprintf(text.text, "exited with status %d", ending.number);
    else if (ending.kind == ENDING_SIGNAL)
        sprintf(text.text, "got %.1080s", signal_text(schedule, ending).text);
    else if (ending.kind)
        sprintf(text.text, ending.kind == ENDING_DEADLOCK ? "deadlocked" : "hung");
    return text;
}

static bool is_in_module(const struct schedule *schedule, uint32_t place, const char *module)
{
    return place && strcmp(schedule->places[place].name, module) == 0;
}

static void write_builds(const struct schedule *schedule, FILE *file)
{
    for (const struct build *build = schedule->builds; build < schedule->builds + schedule->build_count;
         build++) {
        bool is_used = false;
        for (size_t i = 0; i < schedule->turn_count && !is_used; i++)
            is_used = is_in_module(schedule, schedule->turns[i].place, build->module) ||
                      is_in_module(schedule, schedule->turns[i].caller, build->module);
        if (is_used)
            fprintf(file, "build %s %s\n", word_of(build->module).text, build->id);
    }
}

static void write_turn(const struct schedule *schedule, const struct turn *turn,
                       const struct annotator *annotator, FILE *file)
{
    static const char *const ends[] = {"until blocked", "until busy", "until ", "step", "step lost"};
    int width = fprintf(file, "thread %u %s", turn->thread, ends[turn->end]);
    if (turn->end == UNTIL_PLACE) {
        struct code_place source = schedule->places[turn->caller ?: turn->place];
        width += fprintf(file, "%s", place_text(&schedule->places[turn->place]).text);
        if (turn->caller)
            width += fprintf(file, " from %s", place_text(&source).text);
        if (turn->times > 1)
            width += fprintf(file, " times %u", turn->times);
        source.offset -= !!turn->caller;
        struct schedule_text comment = annotator->describe(annotator->context, &source);
        if (comment.text[0])
            fprintf(file, "%*s# ", MAX(COMMENT_COLUMN - width, 2), "");
        text_print(file, comment.text);
    }
    fputc('\n', file);
}

bool schedule_write(const struct schedule *schedule, const char *path, const struct annotator *annotator,
                    struct error *error)
{
    FILE *file = fopen(path, "wxe");
    if (!file)
        return FAIL(error, "cannot write %s: %m", path);
    fputs("# For `reverse record --schedule`. Threads count from 1, in order of birth.\nschedule 1\n", file);
    write_builds(schedule, file);
    for (size_t i = 0; i < schedule->turn_count; i++)
        write_turn(schedule, &schedule->turns[i], annotator, file);
    struct ending ending = schedule->ending;
    if (ending.kind == ENDING_EXIT)
        fprintf(file, "expect exit %d\n", ending.number);
    else if (ending.kind == ENDING_SIGNAL)
        fprintf(file, "expect %s\n", signal_text(schedule, ending).text);
    else if (ending.kind)
        fprintf(file, "expect %s\n", ending.kind == ENDING_DEADLOCK ? "deadlock" : "hang");
    bool failed = ferror(file);
    return (fclose(file) == 0 && !failed) || FAIL(error, "cannot write %s: %m", path);
}
