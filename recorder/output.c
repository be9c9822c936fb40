#include "recorder/output.h"

#include <errno.h>
#include <glob.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#include "base/util.h"
#include "recorder/monitor.h"
#include "symbols/pack.h"

enum {
    MAX_NAMESAKES = 100000
};

struct name_parts {
    const char *pid, *program, *time, *number;
    bool escapes; /* for glob */
};

/* On disk, of the dumps that have no name yet. */
static uint64_t unnamed_size;

bool has_pack_suffix(const char *name)
{
    size_t length = strlen(name);
    return length > strlen(PACK_SUFFIX) && strcmp(name + length - strlen(PACK_SUFFIX), PACK_SUFFIX) == 0;
}

/* The number goes before the extension. False if it is too long or malformed. */
static bool expand(const char *pattern, const struct name_parts *parts, char path[PATH_MAX])
{
    const char *name = strrchr(pattern, '/') + 1,
               *dot = has_pack_suffix(name) ? strchr(name, '\0') - strlen(PACK_SUFFIX) : strrchr(name, '.');
    const char *extension = dot && dot != name && !strchr(dot, '%') ? dot : name + strlen(name);
    size_t length = 0;
    for (const char *at = pattern; length < PATH_MAX; at++) {
        char letter[] = {'\\', *at, '\0'};
        const char *number = at == extension ? parts->number : "";
        const char *text = letter + !(parts->escapes && *at && strchr("*?[\\", *at));
        if (*at == '%') {
            at++;
            text = *at == 'p'   ? parts->pid
                   : *at == 'e' ? parts->program
                   : *at == 't' ? parts->time
                   : *at == '%' ? "%"
                                : NULL;
        }
        if (!text)
            return false;
        length += snprintf(path + length, PATH_MAX - length, "%s%s", number, text);
        if (!*at)
            break;
    }
    return length < PATH_MAX;
}

bool output_check(const char *pattern, struct error *error)
{
    char path[PATH_MAX];
    if (!expand(pattern, &(struct name_parts){"/", "/", "/", ""}, path))
        return FAIL(error, "%s: the name is too long, or has a %% that is not %%p, %%e, %%t or %%%%",
                    pattern);
    const char *name = strrchr(pattern, '/') + 1;
    struct stat status;
    if (!*name || (stat(pattern, &status) == 0 && S_ISDIR(status.st_mode)))
        return FAIL(error, "%s: it is a folder; name a file in it, such as %%e.%%p.dump", pattern);
    expand(pattern, &(struct name_parts){"1", "program", "1", ""}, path);
    return access(dirname(path), W_OK | X_OK) == 0 ||
           FAIL(error, "cannot write dumps in %s: %m; choose another with -o", path);
}

static uint64_t space_in_use(const char *pattern)
{
    char wildcard[PATH_MAX];
    glob_t found = {0};
    uint64_t used = 0;
    if (expand(pattern, &(struct name_parts){"[0-9]*", "*", "[0-9]*", "", true}, wildcard))
        glob(wildcard, GLOB_NOSORT, NULL, &found);
    if (expand(pattern, &(struct name_parts){"[0-9]*", "*", "[0-9]*", ".[0-9]*", true}, wildcard))
        glob(wildcard, (found.gl_pathc ? GLOB_APPEND : 0), NULL, &found);
    CLEANUP(map_free) struct map counted = {0};
    struct stat status;
    for (size_t i = 0; i < found.gl_pathc; i++)
        if (lstat(found.gl_pathv[i], &status) == 0 && !map_get(&counted, status.st_ino) &&
            map_put(&counted, status.st_ino, 1))
            used += status.st_blocks * 512;
    globfree(&found);
    return used;
}

static bool name_dump(struct pending_dump *dump, unsigned number)
{
    char pid[16], time[24], suffix[16] = "";
    snprintf(pid, sizeof pid, "%d", dump->pid);
    snprintf(time, sizeof time, "%ld", dump->time);
    if (number)
        snprintf(suffix, sizeof suffix, ".%u", number);
    return expand(dump->pattern, &(struct name_parts){pid, dump->program, time, suffix}, dump->path) ||
           FAIL(&dump->error, "its name is too long");
}

static void describe_cause(const struct snapshot *snapshot, struct pending_dump *dump)
{
    static const char *const causes[] = {
        [DUMP_TIMEOUT] = "timed out", [DUMP_SNAP] = "was snapped", [DUMP_EXIT] = "exited"};
    if (snapshot->reason == DUMP_SIGNAL)
        snprintf(dump->cause, sizeof dump->cause, "got SIG%s",
                 sigabbrev_np(snapshot->signal.si_signo) ?: "RT");
    else if (snapshot->reason == DUMP_MARK)
        snprintf(dump->cause, sizeof dump->cause, "failed, as noticed by %.100s", snapshot->noticer);
    else if (snapshot->reason == DUMP_EXIT && snapshot->exit_status)
        snprintf(dump->cause, sizeof dump->cause, "exited with status %d", snapshot->exit_status);
    else
        snprintf(dump->cause, sizeof dump->cause, "%s", causes[snapshot->reason]);
}

void output_stage(const struct record_options *options, struct snapshot *snapshot, struct pending_dump *dump)
{
    *dump = (struct pending_dump){
        .pattern = options->output, .pid = snapshot->pid, .time = time(NULL), .list = options->dump_list};
    char program[PATH_MAX];
    proc_program(snapshot->threads.items[0].note.tid, program, sizeof program);
    snprintf(dump->program, sizeof dump->program, "%.63s", program[0] ? basename(program) : "unknown");
    describe_cause(snapshot, dump);
    snapshot->allows_secrets = options->allows_secrets;
    dump->is_to_be_packed = options->packs;
    dump->room = options->quota - MIN(space_in_use(options->output) + unnamed_size, options->quota);
    if (name_dump(dump, 0))
        snapshot_stage(snapshot, dump->path, dump->room, &dump->staged, &dump->error);
    unnamed_size += dump->staged.disk_size;
    dump->remark = snapshot->remark;
}

void output_adopt(const struct pending_dump *dump)
{
    unnamed_size += dump->staged.disk_size;
}

static void discard_file(struct staged_dump *staged)
{
    unnamed_size -= staged->disk_size;
    staged_discard(staged);
}

static void say_warning(void *context UNUSED, const char *text)
{
    recorder_say("%s", text);
}

void output_pack(struct pending_dump *dump)
{
    if (!dump->is_to_be_packed || !dump->staged.exists)
        return;
    dump->is_to_be_packed = false;
    char unnamed[32];
    snprintf(unnamed, sizeof unnamed, "/proc/self/fd/%d", dump->staged.descriptor);
    struct staged_dump pack = {0};
    struct error error;
    if (!pack_stage(unnamed, &(struct pack_options){.warn = say_warning}, dump->path, &pack, &error) ||
        (pack.disk_size > dump->room && !FAIL(&error, "the pack would exceed the quota"))) {
        recorder_say("the dump of %s (pid %d) is NOT PACKED: %s", dump->program, dump->pid, error.message);
        staged_discard(&pack);
        return;
    }
    discard_file(&dump->staged);
    dump->staged = pack;
    unnamed_size += pack.disk_size;
}

bool output_publish(struct pending_dump *dump)
{
    if (dump->is_unwanted)
        return false;
    bool published = false;
    output_pack(dump);
    for (unsigned number = 0; dump->staged.exists && number < MAX_NAMESAKES && name_dump(dump, number);
         number++)
        if ((published = staged_publish(&dump->staged, dump->path, &dump->error)) || errno != EEXIST)
            break;
    if (published && dump->list)
        dprintf(dump->list, "%s%c", dump->path, 0);
    if (published)
        recorder_say("%s (pid %d) %s; wrote %s", dump->program, dump->pid, dump->cause, dump->path);
    else
        recorder_say("%s (pid %d) %s, but NO DUMP WAS WRITTEN: %s: %s", dump->program, dump->pid, dump->cause,
                     dump->path, dump->error.message);
    if (published && dump->remark.message[0])
        recorder_say("%s", dump->remark.message);
    output_discard(dump);
    return published;
}

void output_discard(struct pending_dump *dump)
{
    discard_file(&dump->staged);
    dump->pattern = NULL;
}

bool output_wants_exit(const struct record_options *options, bool is_first_process)
{
    return options->on_exit && (is_first_process || strstr(options->output, "%p"));
}
