#include "recorder/occurrences.h"

#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/util.h"

static bool record_occurrence(const struct occurrences *occurrences, char *dump, char *values)
{
    char *head[] = {"reverse", "record", "--backend", "translate", "--values", values, "-o", dump, "--"};
    size_t count = 0;
    while (occurrences->command[count])
        count++;
    AUTO_FREE char **words = calloc(COUNT_OF(head) + count + 1, sizeof *words);
    if (!words)
        return false;
    memcpy(mempcpy(words, head, sizeof head), occurrences->command, count * sizeof *words);
    off_t offset = lseek(STDIN_FILENO, 0, SEEK_CUR);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    pid_t child;
    if (!posix_spawn(&child, occurrences->recorder, &actions, NULL, words, environ))
        waitpid(child, NULL, 0);
    posix_spawn_file_actions_destroy(&actions);
    lseek(STDIN_FILENO, offset, SEEK_SET);
    return !access(dump, R_OK);
}

bool record_until_solved(struct occurrences *occurrences, const rv_solver_options *options,
                         rv_reproduction *result, rv_error *error)
{
    const char *folder = occurrences->folder;
    char dump[PATH_MAX], values[PATH_MAX] = "none";
    mkdir(folder, 0700);
    for (;;) {
        snprintf(dump, sizeof dump, "%s/occurrence-%u.dump", folder, ++occurrences->count);
        bool is_taken = !access(dump, F_OK);
        if (is_taken || !record_occurrence(occurrences, dump, values)) {
            result->new_values = 0;
            snprintf(error->message, sizeof error->message,
                     is_taken ? "%.900s exists already; choose another folder"
                              : "the program left no %.900s, so it did not fail",
                     dump);
            return false;
        }
        if (rv_reproduce((const char *[]){dump}, 1, folder, options, result, error))
            return true;
        if (!result->new_values || occurrences->count >= occurrences->most)
            return false;
        occurrences->show_stall(occurrences->context, error->message);
        snprintf(values, sizeof values, "%s/values", folder);
    }
}
