#include "recorder/failures/results.h"

#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <jansson.h>
#include <limits.h>
#include <stdio.h>

#include "base/util.h"
#include "recorder/ptrace/proc.h"

static const char names[] = "*/@(Testing/Temporary/LastTest?(_*).log.tmp*|meson-logs/*.json)";

int results_open(int pid)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    int results = -1;
    for (struct dirent *entry; folder && results < 0 && (entry = readdir(folder));) {
        proc_descriptor_path(pid, (int)strtol(entry->d_name, NULL, 10), path, sizeof path);
        if (fnmatch(names, path, FNM_EXTMATCH) == 0)
            results = openat(dirfd(folder), entry->d_name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    }
    if (folder)
        closedir(folder);
    return results;
}

struct tally {
    const byte_array *arguments;
    byte_array command; /* of the test that is being read, as they are */
    unsigned runs, passes;
};

/* The kernel puts a script's interpreter first. */
static bool is_wanted(const struct tally *tally)
{
    const byte_array *whole = tally->arguments, *end = &tally->command;
    size_t skipped = whole->count - end->count;
    return end->count && end->count <= whole->count && (!skipped || !whole->items[skipped - 1]) &&
           memcmp(whole->items + skipped, end->items, end->count) == 0;
}

static bool add_word(struct tally *tally, const char *word, size_t length)
{
    return array_append(&tally->command, word, length) && array_push(&tally->command, '\0');
}

static void read_meson_line(struct tally *tally, const char *line)
{
    json_auto_t *test = json_loads(line, JSON_ALLOW_NUL, NULL);
    const char *result = json_string_value(json_object_get(test, "result")) ?: "";
    size_t index;
    const json_t *word;
    tally->command.count = 0;
    json_array_foreach(json_object_get(test, "command"), index, word)
    {
        if (!add_word(tally, json_string_value(word) ?: "", json_string_length(word)))
            return;
    }
    tally->runs += is_wanted(tally);
    tally->passes += is_wanted(tally) && fnmatch("@(OK|SKIP|EXPECTEDFAIL)", result, FNM_EXTMATCH) == 0;
}

/* After its command come a test's output, which may say anything, its time, a rule and its verdict. */
static void read_ctest_line(struct tally *tally, const char *line, unsigned *since_output)
{
    static const char start[] = "Command: \"";
    *since_output = strcmp(line, "<end of output>\n") == 0 ? 1 : *since_output + (*since_output > 0);
    tally->passes += *since_output == 4 && strncmp(line, "Test Pass", 9) == 0 && is_wanted(tally);
    if (strncmp(line, start, strlen(start)) != 0)
        return;
    tally->command.count = 0;
    for (const char *word = line + strlen(start), *end; word; word = end[1] == ' ' ? end + 3 : NULL)
        if (!(end = strstr(word, "\" \"") ?: strstr(word, "\"\n")) || !add_word(tally, word, end - word))
            return;
    tally->runs += is_wanted(tally);
}

bool results_have_passed(int results, const byte_array *arguments)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", results);
    FILE *log = results < 0 ? NULL : fopen(path, "re");
    if (!log)
        return false;
    struct tally tally = {arguments};
    AUTO_FREE char *line = NULL;
    bool is_json = ungetc(getc(log), log) == '{';
    unsigned since_output = 0;
    for (size_t room = 0; getline(&line, &room, log) > 0;) {
        if (is_json)
            read_meson_line(&tally, line);
        else
            read_ctest_line(&tally, line, &since_output);
    }
    fclose(log);
    array_free(&tally.command);
    return tally.runs && tally.passes == tally.runs;
}
