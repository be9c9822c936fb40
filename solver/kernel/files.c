/* Descriptors, and the system calls that open, close and describe them. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "solver/kernel/system_call.h"

enum {
    MAX_DESCRIPTORS = 1 << 16,
};

void kernel_start(struct world *world, struct kernel *kernel)
{
    *kernel = (struct kernel){.next_source = SOURCE_INPUT + world->launch->strings.count,
                              .program_break = world->launch->heap_start};
    for (unsigned i = 0; i < 3; i++)
        world->reasoner.terms.failed |=
            !array_push(&kernel->channels,
                        (struct channel){i ? CHANNEL_OTHER : CHANNEL_STDIN, kernel->next_source++}) ||
            !array_push(&kernel->descriptors, i + 1);
}

bool kernel_copy(struct kernel *copy, const struct kernel *kernel)
{
    *copy = (struct kernel){.next_source = kernel->next_source, .program_break = kernel->program_break};
    return array_append(&copy->channels, kernel->channels.items, kernel->channels.count) &&
           array_append(&copy->descriptors, kernel->descriptors.items, kernel->descriptors.count) &&
           array_append(&copy->readings, kernel->readings.items, kernel->readings.count) &&
           array_append(&copy->writings, kernel->writings.items, kernel->writings.count) &&
           array_append(&copy->text, kernel->text.items, kernel->text.count) &&
           array_append(&copy->handlers, kernel->handlers.items, kernel->handlers.count);
}

void kernel_free(struct kernel *kernel)
{
    array_free(&kernel->channels);
    array_free(&kernel->descriptors);
    array_free(&kernel->readings);
    array_free(&kernel->writings);
    array_free(&kernel->text);
    array_free(&kernel->handlers);
}

static void set_descriptor(const struct call *call, uint64_t descriptor, uint32_t channel)
{
    struct kernel *kernel = call->kernel;
    while (descriptor < MAX_DESCRIPTORS && kernel->descriptors.count <= descriptor)
        if ((terms_of(call->state)->failed |= !array_push(&kernel->descriptors, 0)))
            return;
    if (descriptor < MAX_DESCRIPTORS)
        kernel->descriptors.items[descriptor] = channel;
}

static uint32_t add_channel(const struct call *call, struct channel channel)
{
    channel.source = channel.source ?: call->kernel->next_source++;
    terms_of(call->state)->failed |= !array_push(&call->kernel->channels, channel);
    return call->kernel->channels.count;
}

static uint32_t channel_number(const struct call *call, uint64_t descriptor)
{
    const struct kernel *kernel = call->kernel;
    uint32_t number = descriptor < kernel->descriptors.count ? kernel->descriptors.items[descriptor] : 0;
    uint64_t least_error = 0, most;
    if (number)
        constraints_range(&call->state->constraints, kernel->channels.items[number - 1].failure, &least_error,
                          &most);
    return least_error ? 0 : number;
}

struct channel *channel_of(const struct call *call, uint64_t descriptor)
{
    uint32_t number = channel_number(call, (uint32_t)descriptor);
    if (!number)
        set_descriptor(call, (uint32_t)descriptor,
                       number = add_channel(call, (struct channel){CHANNEL_SOCKET}));
    return &call->kernel->channels.items[number - 1];
}

static uint64_t free_descriptor(const struct call *call, uint64_t least)
{
    while (channel_number(call, least))
        least++;
    return least;
}

static void conclude_opening(struct call *call, struct channel channel, int error)
{
    uint64_t descriptor = free_descriptor(call, 0);
    if (!call_conclude(call, number_value(descriptor), error))
        return;
    channel.failure = call->failure;
    set_descriptor(call, call->result.term ? descriptor : call->result.number, add_channel(call, channel));
}

static void duplicate(struct call *call, uint64_t old, uint64_t proposal)
{
    uint32_t number = channel_of(call, old) - call->kernel->channels.items + 1;
    if (call_conclude(call, number_value(proposal), 0))
        set_descriptor(call, call->result.term ? proposal : call->result.number, number);
}

static enum channel_kind kind_of_path(const char *path)
{
    if (strcmp(path, "/dev/stdin") == 0)
        return CHANNEL_STDIN;
    if (gives_chance(path))
        return CHANNEL_CHANCE;
    return belongs_to_kernel(path) ? CHANNEL_OTHER : CHANNEL_FILE;
}

/* A path that was opened before names the same bytes. */
static void find_earlier(struct kernel *kernel, struct channel *channel)
{
    const struct value *text = kernel->text.items;
    array_for_each (other, &kernel->channels) {
        bool is_same = other->path_length == channel->path_length && other->kind == CHANNEL_FILE;
        for (size_t i = 0; is_same && i < channel->path_length; i++)
            is_same = same_value(text[other->path + i], text[channel->path + i]);
        if (is_same) {
            kernel->text.count = channel->path;
            channel->path = other->path;
            channel->source = other->source;
            return;
        }
    }
}

static struct channel read_path(const struct call *call, unsigned argument)
{
    struct state *state = call->state;
    struct value bytes[PATH_MAX];
    char text[PATH_MAX];
    uint64_t address = call_pinned(call, argument);
    size_t length = 0;
    bool is_plain = true;
    for (; length < PATH_MAX - 1 && !state->stop; length++) {
        bytes[length] =
            constraints_narrow(&state->constraints, space_load(&state->space, address + length, 1));
        if (state_pin(state, state_with(state, OP_EQUAL, bytes[length], 0), NO_SLOT))
            break;
        is_plain &= !bytes[length].term;
        text[length] = bytes[length].term ? '?' : (char)bytes[length].number;
    }
    text[length] = '\0';
    struct channel channel = {kind_of_path(text), .path = call->kernel->text.count, length};
    if (channel.kind == CHANNEL_STDIN)
        channel.source = call->kernel->channels.items[0].source;
    if (is_plain && (channel.installed = world_installed(state->world, text)))
        channel.kind = CHANNEL_INSTALLED;
    if (channel.kind == CHANNEL_FILE &&
        !(terms_of(state)->failed |= !array_append(&call->kernel->text, bytes, length)))
        find_earlier(call->kernel, &channel);
    return channel;
}

/* A search makes a file only for a name that is relative or is itself input. */
static int expected_error(const struct call *call, const struct channel *channel)
{
    bool is_elsewhere = channel->kind == CHANNEL_FILE && channel->path_length &&
                        call->kernel->text.items[channel->path].number == '/';
    return (channel->installed ? !channel->installed->exists : is_elsewhere && call->state->guide->input_size)
               ? ENOENT
               : 0;
}

static void play_open(struct call *call, unsigned path, uint64_t flags)
{
    struct channel channel = read_path(call, path);
    channel.is_written = (flags & O_ACCMODE) == O_WRONLY || flags & (O_TRUNC | O_EXCL);
    channel.is_folder = flags & O_DIRECTORY;
    channel.appends = flags & O_APPEND;
    if ((flags & O_TMPFILE) == O_TMPFILE)
        channel.source = 0;
    conclude_opening(call, channel, flags & O_CREAT ? 0 : expected_error(call, &channel));
}

static void put_status(const struct call *call, uint64_t address, struct channel *channel)
{
    if (channel->installed) {
        const uint8_t *bytes = (const uint8_t *)&channel->installed->status;
        for (size_t i = 0; i < sizeof(struct stat); i++)
            call_put(call, address + i, 1, number_value(bytes[i]));
        if (world_asks_for(call->state->world, channel->installed))
            call_put_asked(call, address + offsetof(struct stat, st_size), 8, channel->installed->size);
        return;
    }
    unsigned type = channel->is_folder                ? S_IFDIR
                    : channel->kind == CHANNEL_SOCKET ? S_IFSOCK
                    : channel->kind > CHANNEL_FILE    ? S_IFIFO
                                                      : S_IFREG;
    call_put_variables(call, address, sizeof(struct stat), SOURCE_SYSTEM);
    struct value mode = call_put_asked(call, address + offsetof(struct stat, st_mode), 4, type | 0644);
    call_put_asked(call, address + offsetof(struct stat, st_blksize), 8, PAGE_BYTES);
    struct value size =
        call_put_asked(call, address + offsetof(struct stat, st_size), 8, channel_size(call, channel));
    channel->is_folder |= !mode.term && S_ISDIR(mode.number);
    if (!channel->is_folder && (mode.term || S_ISREG(mode.number)))
        note_reading(call, channel, (struct reading){.offset = size});
}

/* The file gets a channel although it is not opened, since it must exist. */
static void play_status(struct call *call, unsigned path, uint64_t answer)
{
    struct channel channel = read_path(call, path);
    uint64_t descriptor = path && !channel.path_length ? call_pinned(call, 0) : 0;
    if (!call_conclude(call, number_value(0), expected_error(call, &channel)))
        return;
    channel.failure = call->failure;
    uint32_t number = channel.path_length ? add_channel(call, channel) : 0;
    if (answer)
        put_status(call, answer,
                   number ? &call->kernel->channels.items[number - 1] : channel_of(call, descriptor));
}

static void play_pair(struct call *call, uint64_t answer)
{
    for (unsigned i = call_conclude(call, number_value(0), 0) ? 0 : 2; i < 2; i++) {
        uint64_t descriptor = free_descriptor(call, 0);
        struct value given = call_put_asked(call, answer + 4 * i, 4, descriptor);
        state_assume(call->state, given, given.term ? descriptor : given.number);
        set_descriptor(call, given.term ? descriptor : given.number,
                       add_channel(call, (struct channel){CHANNEL_OTHER}));
    }
}

static void play_accept(struct call *call)
{
    uint64_t peer = call_pinned(call, 1);
    uint64_t size = peer ? call_get(call, call_pinned(call, 2), 4) : 0;
    conclude_opening(call, (struct channel){CHANNEL_SOCKET, .is_accepted = true}, 0);
    call_put_variables(call, peer, MIN(size, sizeof(struct sockaddr_storage)), SOURCE_SYSTEM);
}

static bool play_link(struct call *call, unsigned path)
{
    char own[] = "/proc/self/exe";
    uint64_t name = call_pinned(call, path), answer = call_pinned(call, path + 1),
             size = call_pinned(call, path + 2);
    for (size_t i = 0; i < sizeof own; i++)
        if (!same_value(space_load(&call->state->space, name + i, 1), number_value(own[i])))
            return false;
    const char *program = call->state->world->launch->modules.items[0].path;
    size = MIN(size, strlen(program));
    for (size_t i = call_conclude(call, number_value(size), 0) ? 0 : size; i < size; i++)
        call_put(call, answer + i, 1, number_value((uint8_t)program[i]));
    return true;
}

bool play_file_call(struct call *call)
{
    uint64_t first;
    switch (call->number) {
    case SYS_open:
    case SYS_openat:
        play_open(call, call->number == SYS_openat, call_pinned(call, 1 + (call->number == SYS_openat)));
        return true;
    case SYS_creat:
        play_open(call, 0, O_WRONLY | O_CREAT);
        return true;
    case SYS_close:
        set_descriptor(call, (uint32_t)call_pinned(call, 0), 0);
        call_conclude(call, number_value(0), 0);
        return true;
    case SYS_fcntl:
        if ((uint32_t)call_pinned(call, 1) != F_DUPFD && (uint32_t)call_pinned(call, 1) != F_DUPFD_CLOEXEC)
            return false;
        duplicate(call, call_pinned(call, 0), free_descriptor(call, (uint32_t)call_pinned(call, 2)));
        return true;
    case SYS_dup:
    case SYS_dup2:
    case SYS_dup3:
        duplicate(call, call_pinned(call, 0),
                  call->number == SYS_dup ? free_descriptor(call, 0) : (uint32_t)call_pinned(call, 1));
        return true;
    case SYS_stat:
    case SYS_lstat:
    case SYS_newfstatat:
        play_status(call, call->number == SYS_newfstatat,
                    call_pinned(call, 1 + (call->number == SYS_newfstatat)));
        return true;
    case SYS_access:
    case SYS_faccessat:
    case SYS_faccessat2:
        play_status(call, call->number != SYS_access, 0);
        return true;
    case SYS_fstat:
        first = call_pinned(call, 0);
        if (call_pinned(call, 1) && call_conclude(call, number_value(0), 0))
            put_status(call, call_pinned(call, 1), channel_of(call, first));
        return true;
    case SYS_pipe:
    case SYS_pipe2:
    case SYS_socketpair:
        play_pair(call, call_pinned(call, call->number == SYS_socketpair ? 3 : 0));
        return true;
    case SYS_socket:
        first = (uint32_t)call_pinned(call, 0);
        conclude_opening(call, (struct channel){first == AF_NETLINK ? CHANNEL_OTHER : CHANNEL_SOCKET}, 0);
        return true;
    case SYS_accept:
    case SYS_accept4:
        play_accept(call);
        return true;
    case SYS_epoll_create:
    case SYS_epoll_create1:
    case SYS_eventfd2:
    case SYS_timerfd_create:
    case SYS_inotify_init1:
    case SYS_memfd_create:
        conclude_opening(call, (struct channel){CHANNEL_OTHER}, 0);
        return true;
    case SYS_readlink:
    case SYS_readlinkat:
        return play_link(call, call->number == SYS_readlinkat);
    default:
        return false;
    }
}
