#include "solver/reproduce/inputs.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>

enum {
    LARGEST_INPUT = 1 << 30
};

struct writing {
    struct state *state;
    const char *folder;
    struct written_inputs *written;
    struct error *error;
    ARRAY(char *) moved; /* the absolute paths of files that now lie in the folder */
    FILE *sockets;       /* for each, the sizes of its reads */
};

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
    static const char *const ours[] = {"run", "stdin", "files"};
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (!faccessat(descriptor, ours[i], F_OK, AT_SYMLINK_NOFOLLOW))
            return FAIL(error, "%s/%s exists already; choose another folder", folder, ours[i]);
    return true;
}

static uint64_t solved(const struct writing *writing, struct value value)
{
    return constraints_evaluate(&writing->state->constraints, value);
}

static uint8_t solved_byte(const struct writing *writing, uint32_t source, uint64_t index)
{
    return solved(writing, term_input_byte(terms_of(writing->state), source, index));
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

static bool write_source(const struct writing *writing, uint32_t source, const char *name)
{
    const struct kernel *kernel = &writing->state->kernel;
    FILE *file = create(writing, name, 0600);
    if (!file)
        return false;
    uint64_t size = 0;
    array_for_each (reading, &kernel->readings) {
        const struct channel *channel = &kernel->channels.items[reading->channel];
        if (channel->source != source)
            continue;
        uint64_t offset = MIN(solved(writing, reading->offset), LARGEST_INPUT);
        uint64_t length = MIN(solved(writing, reading->length), LARGEST_INPUT);
        fseek(file, (long)offset, SEEK_SET);
        for (uint64_t i = 0; i < length; i++)
            putc(solved_byte(writing, reading->source, reading->first + i), file);
        if (length || !reading->source)
            size = MAX(size, offset + length);
        if (channel->kind == CHANNEL_SOCKET && length)
            fprintf(writing->sockets, "%lu,", length);
    }
    writing->written->bytes += size;
    bool is_sized = !fflush(file) && !ftruncate(fileno(file), (off_t)size);
    return finish(writing, file, name) &&
           (is_sized || FAIL(writing->error, "cannot write %s/%s: %m", writing->folder, name));
}

/* A path that leads out of the folder gets a place within it. */
static void place_file(const char *path, char *name, size_t size)
{
    snprintf(name, size, "files/%s", path + strspn(path, "/"));
    for (char *dots = name; (dots = strstr(dots, "/..")); dots += 3)
        if (dots[3] == '/' || !dots[3])
            dots[1] = dots[2] = '_';
}

static bool write_file(struct writing *writing, const struct channel *channel)
{
    char path[PATH_MAX], name[PATH_MAX + 16], whole[2 * PATH_MAX + 32];
    for (size_t i = 0; i < channel->path_length; i++)
        path[i] = (char)solved(writing, writing->state->kernel.text.items[channel->path + i]);
    path[channel->path_length] = '\0';
    place_file(path, name, sizeof name);
    snprintf(whole, sizeof whole, "%s/%s", writing->folder, name);
    if (strcmp(name + strlen("files/"), path) != 0 && !channel->is_folder &&
        (!array_push(&writing->moved, NULL) || !(array_last(&writing->moved) = strdup(path))))
        return FAIL_NO_MEMORY(writing->error);
    if (!access(whole, F_OK))
        return true;
    if (channel->is_folder || channel->is_written) {
        /* Only the folders are wanted, and a name that ends with a slash makes no file. */
        snprintf(strrchr(name, channel->is_folder ? '\0' : '/'), 2, "/");
        CLEANUP(close_stream) FILE *none = create(writing, name, 0600);
        return true;
    }
    writing->written->files++;
    return write_source(writing, channel->source, name);
}

static bool write_channels(struct writing *writing)
{
    const struct kernel *kernel = &writing->state->kernel;
    unsigned sockets = 0;
    CLEANUP(close_stream) FILE *none = create(writing, "files/", 0600);
    array_for_each (channel, &kernel->channels) {
        char name[32];
        if (solved(writing, channel->failure))
            continue;
        if (channel->kind == CHANNEL_FILE && channel->path_length && !write_file(writing, channel))
            return false;
        if (channel->kind != CHANNEL_SOCKET)
            continue;
        bool was_read = channel->is_accepted;
        array_for_each (reading, &kernel->readings)
            was_read |= &kernel->channels.items[reading->channel] == channel;
        if (!was_read)
            continue;
        snprintf(name, sizeof name, "socket-%u", ++sockets);
        if (!write_source(writing, channel->source, name))
            return false;
        fputc(';', writing->sockets);
    }
    writing->written->sockets = sockets;
    return write_source(writing, kernel->channels.items[0].source, "stdin");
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

static bool write_string(struct writing *writing, FILE *script, size_t index, bool *is_named)
{
    const struct launch_string *string = &writing->state->world->launch->strings.items[index];
    AUTO_FREE char *text = calloc(string->length + PATH_MAX, 1);
    if (!text)
        return FAIL_NO_MEMORY(writing->error);
    for (size_t i = 0, known = strlen(string->known); i < string->length; i++)
        text[i] = i < known ? string->known[i] : (char)solved_byte(writing, SOURCE_INPUT + index, i);
    for (size_t i = 0; i < writing->moved.count; i++) {
        const char *path = writing->moved.items[i];
        char name[PATH_MAX + 16], *tail = text + strlen(text) - MIN(strlen(text), strlen(path));
        place_file(path, name, sizeof name);
        if (strcmp(tail, path) == 0) {
            snprintf(tail, PATH_MAX, "%.4000s", name + strlen("files/"));
            is_named[i] = true;
        }
    }
    if (index >= writing->state->world->launch->argument_count && (!strchr(text, '=') || text[0] == '-'))
        return true;
    fputs(" \\\n    ", script);
    quote(script, text);
    return true;
}

/* Some programs look at the name that they were called by. */
static void write_program(const struct writing *writing, FILE *script)
{
    struct world *world = writing->state->world;
    const char *path = world->launch->modules.items[0].path, *called = path;
    const struct installed *program = world_module(world, world->launch->modules.items, writing->error);
    char link[2 * PATH_MAX];
    if (world->launch->strings.count)
        called = world->launch->strings.items[0].known;
    const char *real = program ? program->elf.path : NULL;
    snprintf(link, sizeof link, "%s/bin", writing->folder);
    bool is_linked = strcmp(base_name(called), base_name(path)) != 0 && !mkdir(link, 0700);
    snprintf(link, sizeof link, "%s/bin/%s", writing->folder, base_name(called));
    is_linked = is_linked && !symlink(real ?: path, link);
    fputs(is_linked ? " \\\n    \"$@\" ../bin/" : " \\\n    \"$@\" ", script);
    quote(script, is_linked ? base_name(called) : real ?: path);
}

static bool write_script(struct writing *writing, const char *sockets, const char *socket_library)
{
    const struct launch *launch = writing->state->world->launch;
    AUTO_FREE bool *is_named = calloc(writing->moved.count + 1, sizeof *is_named);
    CLEANUP(close_stream) FILE *script = is_named ? create(writing, "run", 0700) : NULL;
    if (!script)
        return false;
    fputs("#!/bin/sh\n# Runs the program on the inputs in this folder. Arguments go before it: ./run gdb "
          "--args\n"
          "cd \"$(dirname \"$0\")/files\" || exit\nexec env -i",
          script);
    for (size_t i = launch->argument_count; i < launch->strings.count; i++)
        if (!write_string(writing, script, i, is_named))
            return false;
    if (writing->written->sockets && socket_library) {
        fprintf(script,
                " \\\n    REVERSE_SOCKETS='%s' REVERSE_SOCKETS_FOLDER=\"$PWD/..\" LD_PRELOAD=", sockets);
        quote(script, socket_library);
    }
    write_program(writing, script);
    for (size_t i = 1; i < launch->argument_count; i++)
        if (!write_string(writing, script, i, is_named))
            return false;
    fputs(" < ../stdin\n", script);
    for (size_t i = 0; i < writing->moved.count; i++)
        if (!is_named[i])
            snprintf(writing->written->elsewhere, sizeof writing->written->elsewhere, "%s",
                     writing->moved.items[i]);
    return finish(writing, TAKE(script), "run");
}

bool write_inputs(struct state *state, const char *folder, const char *socket_library,
                  struct written_inputs *written, struct error *error)
{
    AUTO_FREE char *sockets = NULL;
    size_t size;
    *written = (struct written_inputs){0};
    struct writing writing = {state, folder, written, error, .sockets = open_memstream(&sockets, &size)};
    if (!writing.sockets)
        return FAIL_NO_MEMORY(error);
    bool is_written = write_channels(&writing);
    fclose(writing.sockets);
    is_written = is_written && write_script(&writing, sockets, socket_library);
    array_for_each (path, &writing.moved)
        free(*path);
    array_free(&writing.moved);
    return is_written;
}
