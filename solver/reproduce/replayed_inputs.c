/* The inputs of a replayed run, from its first stack and its system calls. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "history/replayed/replayed.h"
#include "solver/executor/world.h"
#include "solver/reproduce/inputs.h"

enum {
    MOST_DESCRIPTORS = 1 << 20,
    LONGEST_STRING = 1 << 17, /* the kernel's limit for an argument */
    MOST_STRINGS = 1 << 20,
    MOST_RANDOM = 1 << 20,
};

/* Duplicated descriptors share one. */
struct opening {
    uint32_t input; /* from 1, or 0 if it is none */
    uint64_t offset;
    bool is_random;
};

struct mapped_input {
    uint64_t address, size, offset;
    uint32_t input;
};

struct extraction {
    struct inputs *inputs;
    struct history *history;
    ARRAY(struct opening) openings;
    ARRAY(uint32_t) descriptors; /* an opening from 1, or 0 */
    ARRAY(struct mapped_input) mapped;
    struct map by_path;
    char folder[PATH_MAX]; /* the working one, relative to the first unless it is absolute */
    struct replayed_call call;
    ARRAY(struct replay_range) ranges; /* that it has read into */
    bool lacks_memory;
};

/* Bytes that are not known stay as they are. */
static void read_memory(struct extraction *on, uint64_t step, uint64_t address, uint8_t *into, uint64_t size)
{
    uint8_t bytes[PAGE_BYTES], kinds[PAGE_BYTES];
    for (uint64_t part; size; address += part, into += part, size -= part) {
        part = MIN(size, PAGE_BYTES - address % PAGE_BYTES);
        if (!ASK_REPLAYER(on->history, replay_read, step, address, part, bytes, kinds))
            return;
        for (uint64_t i = 0; i < part; i++)
            into[i] = kinds[i] >= BYTE_VOLATILE ? bytes[i] : into[i];
    }
}

static uint64_t word_at(struct extraction *on, uint64_t step, uint64_t address)
{
    uint64_t word = 0;
    read_memory(on, step, address, (uint8_t *)&word, sizeof word);
    return word;
}

static void read_text(struct extraction *on, uint64_t step, uint64_t address, char *text, size_t capacity)
{
    enum {
        PIECE = 256
    };
    for (size_t done = 0; !done || (done < capacity && !memchr(text + done - PIECE, 0, PIECE)); done += PIECE)
        read_memory(on, step, address + done, memset(text + done, 0, PIECE), PIECE);
    text[capacity - 1] = '\0';
}

/* Returns the address after the list's NULL. */
static uint64_t add_strings(struct extraction *on, uint64_t list, string_array *strings)
{
    AUTO_FREE char *text = malloc(LONGEST_STRING);
    for (uint64_t address; text && strings->count < MOST_STRINGS && (address = word_at(on, 0, list));
         list += 8) {
        read_text(on, 0, address, text, LONGEST_STRING);
        on->lacks_memory |= !strings_add(strings, text);
    }
    on->lacks_memory |= !text;
    return list + 8;
}

static struct opening *opening_of(struct extraction *on, uint64_t descriptor)
{
    static struct opening none;
    uint32_t number =
        (uint32_t)descriptor < on->descriptors.count ? on->descriptors.items[(uint32_t)descriptor] : 0;
    return number ? &on->openings.items[number - 1] : memset(&none, 0, sizeof none);
}

static struct input *input_of(struct extraction *on, uint64_t descriptor)
{
    uint32_t number = opening_of(on, descriptor)->input;
    return number ? &on->inputs->list.items[number - 1] : NULL;
}

static void set_descriptor(struct extraction *on, uint32_t descriptor, uint32_t opening)
{
    if (descriptor < MOST_DESCRIPTORS &&
        !(on->lacks_memory |= !array_extend_to(&on->descriptors, descriptor + 1)))
        on->descriptors.items[descriptor] = opening;
}

static void open_input(struct extraction *on, uint32_t descriptor, uint32_t input)
{
    if (!(on->lacks_memory |= !array_push(&on->openings, (struct opening){input})))
        set_descriptor(on, descriptor, on->openings.count);
}

static uint32_t add_input(struct extraction *on, enum input_kind kind, const char *path)
{
    return (on->lacks_memory |= !inputs_add(on->inputs, kind, path)) ? 0 : on->inputs->list.count;
}

/* False if it is relative to a folder that is no input. */
static bool read_path(struct extraction *on, uint64_t at, uint64_t address, char path[PATH_MAX])
{
    char name[PATH_MAX];
    read_text(on, on->call.step, address, name, sizeof name);
    const struct input *folder = input_of(on, at);
    const char *base = name[0] == '/' ? "" : (int)at == AT_FDCWD ? on->folder : folder ? folder->path : NULL;
    return base && name[0] && snprintf(path, PATH_MAX, "%s%s%s", base, *base ? "/" : "", name) < PATH_MAX;
}

static bool is_binary(const struct extraction *on, const char *path)
{
    const struct dump_module *module;
    for (size_t i = 0; (module = dump_module_numbered(on->history->dump, i)); i++)
        if (strcmp(module->path, path) == 0 || (path[0] == '/' && may_link_to_library(path, module->path)))
            return true;
    return false;
}

/* What a path was when the program first met it decides. */
static uint32_t input_at(struct extraction *on, uint64_t at, uint64_t address, enum input_kind kind)
{
    char path[PATH_MAX] = "";
    if (!read_path(on, at, address, path) || belongs_to_system(path) || belongs_to_kernel(path) ||
        is_binary(on, path))
        return strcmp(path, "/dev/stdin") == 0;
    uint64_t key = hash_text(1, path);
    if (!map_get(&on->by_path, key) && add_input(on, kind, path))
        on->lacks_memory |= !map_put(&on->by_path, key, on->inputs->list.count);
    return map_get(&on->by_path, key);
}

static void note_open(struct extraction *on, uint64_t at, uint64_t address, uint64_t flags)
{
    bool is_output = (flags & O_ACCMODE) == O_WRONLY || flags & (O_TRUNC | O_EXCL);
    open_input(on, on->call.made.result,
               input_at(on, at, address,
                        flags & O_DIRECTORY ? INPUT_FOLDER
                        : is_output         ? INPUT_OUTPUT
                                            : INPUT_FILE));
    char path[PATH_MAX];
    opening_of(on, on->call.made.result)->is_random = read_path(on, at, address, path) && gives_chance(path);
}

/* A file must have its size, even if not all of it is read. `number` is 0 if it is no input. */
static void note_status(struct extraction *on, uint32_t number, uint64_t address)
{
    struct input *input = number ? &on->inputs->list.items[number - 1] : NULL;
    struct stat status = {0};
    if (!input || input->kind != INPUT_FILE)
        return;
    read_memory(on, on->call.step + 1, address, (uint8_t *)&status, sizeof status);
    if (S_ISDIR(status.st_mode))
        input->kind = INPUT_FOLDER;
    else if (!input->bytes.count && status.st_size < LARGEST_INPUT)
        input_reach(input, status.st_size, 0);
}

static bool read_for_call(void *context, uint64_t address, void *into, size_t size)
{
    struct extraction *on = context;
    read_memory(on, on->call.step, address, memset(into, 0, size), size);
    return true;
}

static void note_range(void *context, uint64_t start, uint64_t length, unsigned flags)
{
    if (flags & BUFFER_COUNTED && !(flags & BUFFER_READ))
        ((struct extraction *)context)->lacks_memory |= !array_push(
            &((struct extraction *)context)->ranges, (struct replay_range){start, start + length});
}

/* Returns the offset after it. */
static uint64_t note_read(struct extraction *on, uint64_t offset)
{
    const struct made_call *call = &on->call.made;
    struct input *input = input_of(on, call->arguments[1]);
    uint8_t *bytes = input && input->kind != INPUT_OUTPUT ? input_reach(input, offset, call->result) : NULL;
    on->ranges.count = 0;
    if (bytes)
        call_ranges(call, &(struct call_memory){read_for_call, note_range, on});
    uint64_t done = 0;
    array_for_each (range, &on->ranges) {
        uint64_t size = MIN(range->end - range->start, call->result - done);
        read_memory(on, on->call.step + 1, range->start, bytes + done, size);
        done += size;
    }
    if (bytes && call->result && input->kind == INPUT_SOCKET)
        on->lacks_memory |= !array_push(&input->read_sizes, call->result);
    return offset + call->result;
}

/* What libc draws for itself, as malloc does, cannot be played. */
static void note_random(struct extraction *on, uint64_t address)
{
    const struct dump_module *owner = dump_module_at(on->history->dump, address);
    byte_array *random = &on->inputs->random;
    size_t start = random->count, size = MIN(on->call.made.result, MOST_RANDOM - start);
    if (!(owner && strstr(owner->path, "/libc.so")) &&
        !(on->lacks_memory |= !array_extend_to(random, start + size)))
        read_memory(on, on->call.step + 1, address, random->items + start, size);
}

static void take_mapping(struct extraction *on, uint64_t step, const struct mapped_input *mapped)
{
    struct input *input = &on->inputs->list.items[mapped->input - 1];
    uint64_t size = input->bytes.count > mapped->offset
                        ? MIN(mapped->size, input->bytes.count - mapped->offset)
                        : mapped->size;
    uint8_t *bytes = input_reach(input, mapped->offset, size);
    if (bytes)
        read_memory(on, step, mapped->address, bytes, size);
}

/* Of a shared mapping the replay knows only what has been loaded, so one that stays as it is is taken last.
 */
static void note_mapping(struct extraction *on, const uint64_t *arguments)
{
    struct mapped_input mapped = {on->call.made.result, arguments[2], arguments[6],
                                  opening_of(on, arguments[5])->input};
    if (!mapped.input || arguments[4] & MAP_ANONYMOUS || input_of(on, arguments[5])->kind == INPUT_OUTPUT)
        return;
    if (arguments[3] & PROT_WRITE)
        take_mapping(on, on->call.step + 1, &mapped);
    else
        on->lacks_memory |= !array_push(&on->mapped, mapped);
}

static void end_mappings(struct extraction *on, uint64_t step, uint64_t start, uint64_t size)
{
    for (size_t i = on->mapped.count; i--;) {
        if (on->mapped.items[i].address - start < size) {
            take_mapping(on, step, &on->mapped.items[i]);
            on->mapped.items[i] = on->mapped.items[--on->mapped.count];
        }
    }
}

static void note_call(struct extraction *on)
{
    const uint64_t *arguments = on->call.made.arguments, result = on->call.made.result;
    struct opening *opening = opening_of(on, arguments[1]);
    char path[PATH_MAX];
    switch (on->call.made.number) {
    case SYS_open:
        return note_open(on, AT_FDCWD, arguments[1], arguments[2]);
    case SYS_openat:
        return note_open(on, arguments[1], arguments[2], arguments[3]);
    case SYS_accept:
    case SYS_accept4:
        return open_input(on, result, add_input(on, INPUT_SOCKET, NULL));
    case SYS_connect:
        return open_input(on, arguments[1], add_input(on, INPUT_SOCKET, NULL));
    case SYS_fcntl:
        if (arguments[2] != F_DUPFD && arguments[2] != F_DUPFD_CLOEXEC)
            return;
        __attribute__((fallthrough));
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3:
        return set_descriptor(on, result, opening->input ? opening - on->openings.items + 1 : 0);
    case SYS_close:
        return set_descriptor(on, arguments[1], 0);
    case SYS_lseek:
        opening->offset = result;
        return;
    case SYS_getrandom:
        return note_random(on, arguments[1]);
    case SYS_read:
        if (opening->is_random)
            return note_random(on, arguments[2]);
        __attribute__((fallthrough));
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
        opening->offset = note_read(on, opening->offset);
        return;
    case SYS_pread64:
    case SYS_preadv:
        return (void)note_read(on, arguments[4]);
    case SYS_fstat:
        return note_status(on, opening->input, arguments[2]);
    case SYS_stat:
    case SYS_lstat:
        return note_status(on, input_at(on, AT_FDCWD, arguments[1], INPUT_FILE), arguments[2]);
    case SYS_newfstatat:
        return note_status(on,
                           arguments[4] & AT_EMPTY_PATH
                               ? opening->input
                               : input_at(on, arguments[1], arguments[2], INPUT_FILE),
                           arguments[3]);
    case SYS_mkdir:
        return (void)input_at(on, AT_FDCWD, arguments[1], INPUT_OUTPUT);
    case SYS_chdir:
        input_at(on, AT_FDCWD, arguments[1], INPUT_FOLDER);
        if (read_path(on, AT_FDCWD, arguments[1], path))
            memcpy(on->folder, path, sizeof path);
        return;
    case SYS_mmap:
        return note_mapping(on, arguments);
    case SYS_munmap:
        return end_mappings(on, on->call.step, arguments[1], arguments[2]);
    default:
        return;
    }
}

static bool has_succeeded(const struct made_call *call)
{
    return call->result < (uint64_t)-PAGE_BYTES ||
           (call->number == SYS_connect && call->result == (uint64_t)-EINPROGRESS);
}

bool inputs_of_replay(struct inputs *inputs, struct history *history, struct error *error)
{
    struct extraction on = {inputs, history};
    uint64_t end = history->timeline.step_count;
    uint64_t stack = replayed_register(history, history->replayed->thread_of_stream[0], R_RSP, 0).value;
    add_strings(&on, add_strings(&on, stack + 8, &inputs->arguments), &inputs->environment);
    open_input(&on, STDIN_FILENO, add_input(&on, INPUT_STDIN, NULL));
    ARRAY(struct replayed_call) calls = {0};
    const struct replayed_call *listed;
    size_t count;
    for (uint64_t step = 0; step < end && !on.lacks_memory &&
                            ASK_REPLAYER(history, replay_system_calls, &step, &listed, &count);) {
        calls.count = 0;
        on.lacks_memory |= !array_append(&calls, listed, count);
        array_for_each (call, &calls) {
            on.call = *call;
            if (has_succeeded(&call->made))
                note_call(&on);
        }
    }
    end_mappings(&on, end, 0, UINT64_MAX);
    array_free(&calls);
    array_free(&on.openings);
    array_free(&on.descriptors);
    array_free(&on.mapped);
    array_free(&on.ranges);
    map_free(&on.by_path);
    return work_succeeded(&history->work, error) && (!on.lacks_memory || FAIL_NO_MEMORY(error));
}
