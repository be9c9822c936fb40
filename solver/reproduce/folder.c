/* The folder of a reproduction. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/map.h"
#include "base/tree.h"
#include "base/util.h"
#include "solver/kernel/launch.h"
#include "solver/reproduce/inputs.h"

struct writing {
    const struct inputs *inputs;
    const char *folder;
    struct written_inputs *written;
    struct error *error;
    bool *is_named;              /* for each input: an argument or a variable leads to its new place */
    char libraries[2][PATH_MAX]; /* to preload */
    size_t library_count;
};

static const char *const ours[] = {"run", "stdin", "files", "binaries", "bin", "status", "random"};

static void close_stream(FILE **stream)
{
    if (*stream)
        fclose(*stream);
}

bool prepare_folder(const char *folder, struct error *error)
{
    if (mkdir(folder, 0700) && errno != EEXIST)
        return FAIL(error, "cannot make the folder %s: %m", folder);
    AUTO_CLOSE int descriptor = open(folder, O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return FAIL(error, "cannot use %s as a folder: %m", folder);
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (!faccessat(descriptor, ours[i], F_OK, AT_SYMLINK_NOFOLLOW))
            return FAIL(error, "%s/%s exists already; choose another folder", folder, ours[i]);
    return true;
}

void remove_inputs(const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(ours); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", folder, ours[i]);
        remove_tree(path);
    }
}

/* Makes the folders on the way. NULL after setting the error. */
static FILE *create(const struct writing *writing, const char *name, mode_t mode)
{
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", writing->folder, name);
    for (char *slash = path + strlen(writing->folder); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
    if (!file)
        error_set(writing->error, "cannot write %s: %m", path);
    return file;
}

static bool finish(const struct writing *writing, FILE *file, const char *name)
{
    bool failed = ferror(file);
    return (fclose(file) == 0 && !failed) ||
           FAIL(writing->error, "cannot write %s/%s: %m", writing->folder, name);
}

static bool write_bytes(const struct writing *writing, const struct input *input, const char *name)
{
    FILE *file = create(writing, name, 0600);
    if (!file)
        return false;
    writing->written->bytes += input->bytes.count;
    fwrite(input->bytes.items ?: (const uint8_t *)"", 1, input->bytes.count, file);
    return finish(writing, file, name);
}

/* A path that leads out of the folder gets a place within it. */
static void place_file(const char *path, char *name, size_t size)
{
    snprintf(name, size, "files/%s", path + strspn(path, "/"));
    for (char *dots = name; (dots = strstr(dots, "/..")); dots += 3)
        if (dots[3] == '/' || !dots[3])
            dots[1] = dots[2] = '_';
}

static bool is_moved(const struct input *input)
{
    char name[PATH_MAX + 16];
    if (!input->path)
        return false;
    place_file(input->path, name, sizeof name);
    return strcmp(name + strlen("files/"), input->path) != 0;
}

/* A program may only have asked whether it exists. */
static bool holds_another(const struct inputs *inputs, const char *path)
{
    size_t length = strlen(path);
    array_for_each (input, &inputs->list)
        if (input->path && strncmp(input->path, path, length) == 0 && input->path[length] == '/')
            return true;
    return false;
}

static bool write_file(const struct writing *writing, const struct input *input)
{
    char name[PATH_MAX + 16], whole[2 * PATH_MAX + 32];
    place_file(input->path, name, sizeof name - 1);
    snprintf(whole, sizeof whole, "%s/%s", writing->folder, name);
    if (!access(whole, F_OK) || (!input->bytes.count && holds_another(writing->inputs, input->path)))
        return true;
    if (input->kind != INPUT_FILE) {
        /* Only the folders are wanted, and a name that ends with a slash makes no file. */
        snprintf(strrchr(name, input->kind == INPUT_FOLDER ? '\0' : '/'), 2, "/");
        CLEANUP(close_stream) FILE *none = create(writing, name, 0600);
        return true;
    }
    writing->written->files++;
    return write_bytes(writing, input, name);
}

static bool write_input(const struct writing *writing, const struct input *input)
{
    char name[32] = "stdin";
    if (input->kind == INPUT_SOCKET)
        snprintf(name, sizeof name, "socket-%u", ++writing->written->sockets);
    return input->path ? write_file(writing, input) : write_bytes(writing, input, name);
}

static void quote(FILE *script, const char *text)
{
    fputc('\'', script);
    for (const uint8_t *byte = (const uint8_t *)text; *byte; byte++)
        if (*byte == '\'')
            fputs("'\\''", script);
        else if (*byte == '\n' || (*byte >= ' ' && *byte <= '~'))
            fputc(*byte, script);
        else
            fprintf(script, "'\"$(printf '\\%03o')\"'", *byte);
    fputc('\'', script);
}

/* One that ends with the path of a file that has moved is changed to lead there. */
static void write_string(const struct writing *writing, FILE *script, const char *text)
{
    const struct input *inputs = writing->inputs->list.items, *named = NULL;
    size_t length = strlen(text), kept = length;
    for (const struct input *input = inputs; input < inputs + writing->inputs->list.count; input++) {
        size_t start = is_moved(input) ? length - MIN(length, strlen(input->path)) : length;
        /* A folder's path may be the end of anything. */
        if (start < kept && strcmp(text + start, input->path) == 0 &&
            (input->kind != INPUT_FOLDER || !start)) {
            named = input;
            kept = start;
        }
    }
    char name[PATH_MAX + 16] = "files/";
    if (named) {
        place_file(named->path, name, sizeof name);
        writing->is_named[named - inputs] = true;
    }
    AUTO_FREE char *changed = NULL;
    fputs(" \\\n    ", script);
    quote(script,
          asprintf(&changed, "%.*s%s", (int)kept, text, name + strlen("files/")) < 0 ? text : changed);
}

/* Some programs look at the name that they were called by. */
static void write_program(const struct writing *writing, FILE *script)
{
    const struct inputs *inputs = writing->inputs;
    const char *path = inputs->binaries.items[0],
               *called = inputs->arguments.count ? inputs->arguments.items[0] : path;
    char link[2 * PATH_MAX];
    snprintf(link, sizeof link, "%s/bin", writing->folder);
    bool is_linked = strcmp(base_name(called), base_name(path)) != 0 && !mkdir(link, 0700);
    snprintf(link, sizeof link, "%s/bin/%s", writing->folder, base_name(called));
    is_linked = is_linked && !symlink(path, link);
    fputs(is_linked ? " \\\n    \"$@\" ../bin/" : " \\\n    \"$@\" ", script);
    quote(script, is_linked ? base_name(called) : path);
}

static void write_sockets(const struct writing *writing, FILE *script)
{
    fputs(" \\\n    REVERSE_SOCKETS='", script);
    array_for_each (input, &writing->inputs->list) {
        array_for_each (size, &input->read_sizes)
            fprintf(script, "%lu,", *size);
        fputs(input->kind == INPUT_SOCKET ? ";" : "", script);
    }
    fputs("' REVERSE_SOCKETS_FOLDER=\"$PWD/..\"", script);
}

static void write_players(const struct writing *writing, FILE *script)
{
    const struct inputs *inputs = writing->inputs;
    if (writing->written->sockets)
        write_sockets(writing, script);
    if (inputs->clock.count)
        fputs(" \\\n    REVERSE_CLOCK=", script);
    array_for_each (reading, &inputs->clock)
        fprintf(script, "%lu,", *reading);
    if (inputs->random.count)
        fputs(" \\\n    REVERSE_RANDOM=\"$PWD/../random\"", script);
    for (size_t i = 0; i < writing->library_count; i++) {
        fputs(i ? ":" : " \\\n    LD_PRELOAD=", script);
        quote(script, writing->libraries[i]);
    }
}

static bool write_script(const struct writing *writing)
{
    const struct inputs *inputs = writing->inputs;
    FILE *script = create(writing, "run", 0700);
    if (!script)
        return false;
    fputs("#!/bin/sh\n# Runs the program on the inputs in this folder. Arguments go before it: ./run gdb "
          "--args\n"
          "case $0 in */*) cd \"${0%/*}/files\" ;; *) cd ./files ;; esac || exit\n",
          script);
    /* A sandbox may forbid that. */
    fputs(inputs->has_fixed_addresses ? "fixed='/usr/bin/setarch -R'\n$fixed /bin/true 2>/dev/null || "
                                        "fixed=\nexec $fixed /usr/bin/env -i"
                                      : "exec /usr/bin/env -i",
          script);
    array_for_each (variable, &inputs->environment)
        if (strchr(*variable, '=') && **variable != '-')
            write_string(writing, script, *variable);
    if (writing->library_count)
        write_players(writing, script);
    write_program(writing, script);
    for (size_t i = 1; i < inputs->arguments.count; i++)
        write_string(writing, script, inputs->arguments.items[i]);
    fputs(" < ../stdin\n", script);
    return finish(writing, script, "run");
}

/* A confined run may read these. */
static bool list_binaries(const struct writing *writing)
{
    FILE *list = create(writing, "binaries", 0600);
    if (!list)
        return false;
    array_for_each (path, &writing->inputs->binaries)
        if (!strchr(*path, '\n'))
            fprintf(list, "%s\n", *path);
    for (size_t i = 0; i < writing->library_count; i++)
        fprintf(list, "%s\n", writing->libraries[i]);
    return finish(writing, list, "binaries");
}

static bool write_status(const struct writing *writing)
{
    FILE *file = create(writing, "status", 0600);
    if (!file)
        return false;
    fprintf(file, "%u\n", writing->inputs->exit_status);
    return finish(writing, file, "status");
}

/* A program that is mended may go on to read more than was recorded. */
static bool write_random(const struct writing *writing)
{
    enum {
        SPARE_BYTES = 1 << 16
    };
    FILE *file = create(writing, "random", 0600);
    if (!file)
        return false;
    fwrite(writing->inputs->random.items, 1, writing->inputs->random.count, file);
    for (uint64_t i = 0, state = 1; i < SPARE_BYTES; i++)
        fputc((int)((state = mix_hash(state, i)) >> 56), file);
    return finish(writing, file, "random");
}

/* A sanitizer must be the first library, and what the program had preloaded must stay. */
static bool may_play_chance(const struct inputs *inputs)
{
    array_for_each (variable, &inputs->environment)
        if (strstr(*variable, "LD_PRELOAD=") == *variable)
            return false;
    array_for_each (path, &inputs->binaries)
        if (strstr(base_name(*path), "san.so"))
            return false;
    return inputs->clock.count || inputs->random.count;
}

static void choose_libraries(struct writing *writing, const char *socket_library)
{
    if (writing->written->sockets)
        snprintf(writing->libraries[writing->library_count++], PATH_MAX, "%s", socket_library);
    if (may_play_chance(writing->inputs))
        snprintf(writing->libraries[writing->library_count++], PATH_MAX, "%.*schance.so",
                 (int)(base_name(socket_library) - socket_library), socket_library);
}

bool write_inputs(const struct inputs *inputs, const char *folder, const char *socket_library,
                  struct written_inputs *written, struct error *error)
{
    AUTO_FREE bool *is_named = calloc(inputs->list.count + 1, sizeof *is_named);
    struct writing writing = {inputs, folder, written, error, is_named};
    *written = (struct written_inputs){0};
    if (!is_named)
        return FAIL_NO_MEMORY(error);
    CLEANUP(close_stream) FILE *none = create(&writing, "files/", 0600);
    array_for_each (input, &inputs->list)
        if (!write_input(&writing, input))
            return false;
    if (socket_library)
        choose_libraries(&writing, socket_library);
    if (!write_script(&writing) || !list_binaries(&writing) ||
        (inputs->random.count && !write_random(&writing)) || (inputs->exit_status && !write_status(&writing)))
        return false;
    array_for_each (input, &inputs->list)
        if (input->kind == INPUT_FILE && is_moved(input) && !is_named[input - inputs->list.items])
            snprintf(written->elsewhere, sizeof written->elsewhere, "%s", input->path);
    return true;
}
