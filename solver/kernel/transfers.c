/* The system calls that read and write. Each byte of input is a variable of its own, made when it is read. */
#include <dirent.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "solver/kernel/system_call.h"

enum {
    MOST_BUFFERS = 16,
    /* Of a read whose result is not known. */
    LONGEST_OPEN_READ = 1 << 16,
    LIKELY_LENGTH = 64,
    FILE_BITS = 32,
};

struct buffers {
    struct iovec parts[MOST_BUFFERS];
    size_t count;
    uint64_t size;
};

static struct buffers one_buffer(const struct call *call)
{
    uint64_t start = call_pinned(call, 1), size = call_pinned(call, 2);
    return (struct buffers){{{(void *)start, size}}, 1, size};
}

static struct buffers buffer_list(const struct call *call, uint64_t list, uint64_t count)
{
    struct buffers buffers = {.count = MIN(count, MOST_BUFFERS)};
    for (size_t i = 0; i < buffers.count; i++) {
        buffers.parts[i] =
            (struct iovec){(void *)call_get(call, list + 16 * i, 8), call_get(call, list + 16 * i + 8, 8)};
        buffers.size += buffers.parts[i].iov_len;
    }
    return buffers;
}

void note_reading(const struct call *call, const struct channel *channel, struct reading reading)
{
    reading.channel = channel - call->kernel->channels.items;
    if (channel->kind <= CHANNEL_SOCKET)
        terms_of(call->state)->failed |= !array_push(&call->kernel->readings, reading);
}

uint64_t channel_size(const struct call *call, const struct channel *channel)
{
    if (channel->installed)
        return channel->installed->size;
    uint64_t size = channel->kind <= CHANNEL_SOCKET ? call->state->guide->input_size : 0;
    array_for_each (reading, &call->kernel->readings)
        if (call->kernel->channels.items[reading->channel].source == channel->source)
            size = MAX(size, reading->offset.number + reading->length.number);
    return size;
}

static uint64_t whole_entries(const struct installed *folder, uint64_t offset, uint64_t size)
{
    uint64_t end = offset;
    for (uint16_t length; end < folder->size; end += length) {
        memcpy(&length, folder->bytes + end + offsetof(struct dirent64, d_reclen), sizeof length);
        if (!length || end + length - offset > size)
            break;
    }
    return end - offset;
}

/* False if the call failed. */
static bool find_length(struct call *call, const struct channel *channel, struct value offset, uint64_t size,
                        struct value *length)
{
    struct state *state = call->state;
    uint64_t total = channel_size(call, channel), left = total - MIN(total, offset.number);
    if (channel->installed && call->number == SYS_getdents64)
        *length = number_value(whole_entries(channel->installed, offset.number, size));
    else if (channel->installed || channel->kind == CHANNEL_CHANCE || state->guide->input_size)
        *length = number_value(channel->kind == CHANNEL_CHANCE ? size : MIN(size, left));
    else
        *length = state_variable(state, SOURCE_SYSTEM, bits_needed(MIN(size, LONGEST_OPEN_READ)),
                                 MIN(size, left ?: LIKELY_LENGTH));
    if (!call_conclude(call, *length, 0))
        return false;
    if (call->result.term)
        state_assume(state,
                     state_apply2(state, OP_BELOW, number_value(MIN(size, LONGEST_OPEN_READ)), *length), 0);
    *length = call->result.term ? state_select(state, state_with(state, OP_EQUAL, call->failure, 0), *length,
                                               number_value(0))
                                : number_value(MIN(call->result.number, size));
    return true;
}

/* What the program writes to a file lies in its space, where no address leads. */
static uint64_t place_of_written(uint32_t source, uint64_t offset)
{
    return UINT64_C(1) << 61 | (uint64_t)source << FILE_BITS | offset;
}

static bool is_own_byte(const struct kernel *kernel, uint32_t source, uint64_t offset)
{
    array_for_each (range, &kernel->writings)
        if (range->source == source && offset >= range->start && offset < range->end)
            return true;
    return false;
}

static void keep_written(const struct call *call, uint32_t source, uint64_t offset, uint64_t from,
                         uint64_t size)
{
    space_move(&call->state->space, place_of_written(source, offset), from, size);
    array_for_each (range, &call->kernel->writings)
        if (range->source == source && offset >= range->start && offset <= range->end) {
            range->end = MAX(range->end, offset + size);
            return;
        }
    terms_of(call->state)->failed |=
        !array_push(&call->kernel->writings, (struct writing_range){source, offset, offset + size});
}

static struct value byte_of(const struct call *call, const struct channel *channel, uint32_t source,
                            uint64_t index)
{
    const struct installed *file = channel->installed;
    if (file && file->exists)
        return number_value(index < file->size ? file->bytes[index] : 0);
    if (is_own_byte(call->kernel, source, index))
        return space_load(&call->state->space, place_of_written(source, index), 1);
    if (channel->kind <= CHANNEL_SOCKET)
        return term_input_byte(terms_of(call->state), source, index);
    return state_variable(call->state, channel->kind == CHANNEL_CHANCE ? SOURCE_CHANCE : SOURCE_SYSTEM, 8, 0);
}

/* `position` is NULL for the channel's own. */
static void play_read(struct call *call, struct buffers buffers, const uint64_t *position, bool peeks)
{
    struct state *state = call->state;
    struct channel *channel = channel_of(call, call_pinned(call, 0));
    struct reading reading = {.source = channel->source};
    reading.offset =
        position ? number_value(*position) : constraints_narrow(&state->constraints, channel->offset);
    if (state->stop || !find_length(call, channel, reading.offset, buffers.size, &reading.length))
        return;
    /* After a read of unknown length, only the solution says where these bytes lie. */
    if (reading.offset.term)
        reading.source = call->kernel->next_source++;
    reading.first = reading.offset.number;
    uint64_t done = 0, count = MIN(highest_of(terms_of(state), reading.length), buffers.size);
    for (size_t i = 0; i < buffers.count; i++)
        for (uint64_t k = 0; k < buffers.parts[i].iov_len && done < count && !terms_of(state)->failed; k++)
            call_put(call, (uint64_t)buffers.parts[i].iov_base + k, 1,
                     byte_of(call, channel, reading.source, reading.first + done++));
    note_reading(call, channel, reading);
    if (!position && !peeks)
        channel->offset = state_apply2(state, OP_ADD, reading.offset, reading.length);
}

static void play_write(struct call *call, struct value size)
{
    struct state *state = call->state;
    /* Writes are nearly always whole, so a known result tells the size. */
    if (call_conclude(call, size, 0) && !call->result.term && size.term) {
        struct value is_whole = state_apply2(state, OP_EQUAL, size, call->result);
        if (state->guide->input_size)
            call->result = size;
        else if (is_whole.term)
            state_assume(state, is_whole, 1);
    }
}

/* An editor reads its scratch file back. `position` is NULL for the channel's own. */
static void play_write_at(struct call *call, const struct value *position)
{
    struct state *state = call->state;
    struct value descriptor = call_value(call, 0), from = call_value(call, 1);
    play_write(call, call_value(call, 2));
    struct channel *channel = descriptor.term ? NULL : channel_of(call, descriptor.number);
    if (!channel || channel->kind != CHANNEL_FILE || channel->appends || call->failure.number ||
        call->result.term)
        return;
    struct value offset = constraints_narrow(&state->constraints, position ? *position : channel->offset);
    uint64_t size = call->result.number;
    if (!offset.term && !from.term && !((offset.number | size) >> (FILE_BITS - 1)) &&
        space_allows(&state->space, from.number, size, PROT_READ))
        keep_written(call, channel->source, offset.number, from.number, size);
    if (!position)
        channel->offset = state_with(state, OP_ADD, offset, size);
}

static struct value total_size(const struct call *call, uint64_t list, uint64_t count)
{
    struct value size = number_value(0);
    for (uint64_t i = 0; i < MIN(count, UIO_MAXIOV); i++)
        size = state_apply2(call->state, OP_ADD, size, space_load(&call->state->space, list + 16 * i + 8, 8));
    return size;
}

static void play_seek(struct call *call)
{
    struct state *state = call->state;
    uint32_t whence = call_pinned(call, 2);
    struct channel *channel = channel_of(call, call_pinned(call, 0));
    struct value origin = whence == SEEK_CUR ? channel->offset : number_value(0),
                 distance = call_value(call, 1);
    if (whence == SEEK_END)
        origin = channel->installed || state->guide->input_size
                     ? number_value(channel_size(call, channel))
                     : state_variable(state, SOURCE_SYSTEM, 31, channel_size(call, channel));
    struct value target = state_apply2(state, OP_ADD, origin, distance);
    if (!call_conclude(call, target, 0))
        return;
    if (!call->result.term && target.term)
        state_assume(state, target, call->result.number);
    channel->offset = call->result.term ? target : call->result;
    if (whence == SEEK_END)
        note_reading(call, channel,
                     (struct reading){.offset = state_apply2(state, OP_SUB, channel->offset, distance)});
}

bool play_transfer_call(struct call *call)
{
    uint64_t at;
    switch (call->number) {
    case SYS_read:
    case SYS_getdents64:
        play_read(call, one_buffer(call), NULL, false);
        return true;
    case SYS_pread64:
        at = call_pinned(call, 3);
        play_read(call, one_buffer(call), &at, false);
        return true;
    case SYS_recvfrom:
        at = call_pinned(call, 4);
        play_read(call, one_buffer(call), NULL, call_pinned(call, 3) & MSG_PEEK);
        call_put_variables(call, at, sizeof(struct sockaddr), SOURCE_SYSTEM);
        return true;
    case SYS_readv:
        play_read(call, buffer_list(call, call_pinned(call, 1), call_pinned(call, 2)), NULL, false);
        return true;
    case SYS_recvmsg:
    case SYS_sendmsg:
        at = call_pinned(call, 1) + offsetof(struct msghdr, msg_iov);
        if (call->number == SYS_sendmsg)
            play_write(call, total_size(call, call_get(call, at, 8), call_get(call, at + 8, 8)));
        else
            play_read(call, buffer_list(call, call_get(call, at, 8), call_get(call, at + 8, 8)), NULL,
                      call_pinned(call, 2) & MSG_PEEK);
        return true;
    case SYS_write:
        play_write_at(call, NULL);
        return true;
    case SYS_pwrite64:
        play_write_at(call, (struct value[]){call_value(call, 3)});
        return true;
    case SYS_sendto:
        play_write(call, call_value(call, 2));
        return true;
    case SYS_writev:
        play_write(call, total_size(call, call_pinned(call, 1), call_pinned(call, 2)));
        return true;
    case SYS_lseek:
        play_seek(call);
        return true;
    default:
        return false;
    }
}
