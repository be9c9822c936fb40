/* A copy of the process, in which functions can be called. */
#include "base/util.h"
#include "history/replayed/replayed.h"
#include "libreverse/handle.h"
#include "linux/system_call.h"

enum {
    /* In glibc's FILE, whose layout is part of its ABI. */
    WRITE_BASE_OFFSET = 32,
    LARGEST_BUFFER = 1 << 20,
};

static bool has_copy(const rv_history *handle, rv_error *error)
{
    return handle->copy.exists || pass_error(error, &(struct error){"there is no copy of the process"});
}

/* A question that took long has left a report of progress open. Its failure is the copy's alone. */
static bool answered(rv_history *handle, bool is_answered)
{
    replayed_answer(handle->history, true, NULL);
    return is_answered;
}

bool rv_make_copy(rv_history *handle, rv_position position, int tid, rv_error *error)
{
    struct error cause;
    uint32_t thread;
    handle->copy.exists = false;
    if (!history_is_replayed(handle->history))
        error_set(&cause, "only a replayed history can be copied");
    else if (!is_position(handle, position) || !find_thread(handle, tid, &thread))
        error_set(&cause, "there is no thread %d at position %ld", tid, position);
    else
        handle->copy.exists = answered(
            handle, replay_begin_excursion(handle->history->replay, step_at(handle, position),
                                           handle->history->replayed->stream_of_thread[thread], &cause));
    return handle->copy.exists || pass_error(error, &cause);
}

rv_value rv_read_copy_register(rv_history *handle, rv_register reg)
{
    uint64_t value;
    bool is_known;
    if (!handle->copy.exists || (unsigned)reg >= R_ALL_COUNT ||
        !replay_register(handle->history->replay, EXCURSION, 0, reg, &value, &is_known, &(struct error){0}) ||
        !is_known)
        return (rv_value){0};
    return (rv_value){value, UINT64_MAX, UINT64_MAX};
}

size_t rv_read_copy_memory(rv_history *handle, uint64_t address, size_t size, uint8_t *bytes)
{
    uint8_t kinds[PAGE_BYTES];
    size_t done = 0;
    for (size_t part; handle->copy.exists && done < size;) {
        part = MIN(size - done, PAGE_BYTES - (address + done) % PAGE_BYTES);
        if (!replay_read(handle->history->replay, EXCURSION, address + done, part, bytes + done, kinds,
                         &(struct error){0}))
            break;
        for (size_t i = 0; i < part; i++, done++)
            if (kinds[i] != BYTE_EXACT)
                return done;
    }
    return done;
}

bool rv_write_copy_register(rv_history *handle, rv_register reg, uint64_t value, rv_error *error)
{
    struct error cause = {"there is no such register"};
    return has_copy(handle, error) && (((unsigned)reg < R_ALL_COUNT &&
                                        replay_set_register(handle->history->replay, reg, value, &cause)) ||
                                       pass_error(error, &cause));
}

bool rv_write_copy_memory(rv_history *handle, uint64_t address, size_t size, const uint8_t *bytes,
                          rv_error *error)
{
    struct error cause;
    if (!has_copy(handle, error))
        return false;
    for (size_t done = 0; done < size; done += PAGE_BYTES)
        if (!replay_write(handle->history->replay, address + done, bytes + done, MIN(size - done, PAGE_BYTES),
                          &cause))
            return pass_error(error, &cause);
    return true;
}

/* Appends what waits in the buffer of `stdout`, as most output does if that is no terminal. */
static void read_unflushed(rv_history *handle, byte_array *text)
{
    uint64_t stream = rv_find_symbol(handle, "_IO_2_1_stdout_"), ends[2];
    if (stream &&
        rv_read_copy_memory(handle, stream + WRITE_BASE_OFFSET, sizeof ends, (uint8_t *)ends) ==
            sizeof ends &&
        ends[1] > ends[0] && ends[1] - ends[0] <= LARGEST_BUFFER && array_reserve(text, ends[1] - ends[0]))
        text->count += rv_read_copy_memory(handle, ends[0], ends[1] - ends[0], text->items + text->count);
}

/* It adds what is in the buffer now, and takes out what was there before. */
static void gather_output(rv_history *handle, const struct excursion_result *result, const byte_array *before)
{
    byte_array *output = &handle->copy.output;
    (void)array_append(output, result->output, result->output_size);
    read_unflushed(handle, output);
    uint8_t *old = before->count && output->count
                       ? memmem(output->items, output->count, before->items, before->count)
                       : NULL;
    if (old)
        memmove(old, old + before->count, (output->count -= before->count) - (old - output->items));
}

static bool has_arrived(const struct excursion_result *result, struct error *error)
{
    const struct system_call *call = system_call_of(result->detail);
    switch (result->end) {
    case EXCURSION_FAULTED:
        return FAIL(error, "it faulted at address 0x%lx", result->detail);
    case EXCURSION_CALLED:
        return FAIL(error, "it made a system call, %s, that cannot be made in the past",
                    call ? call->name : "an unknown one");
    case EXCURSION_TOO_LONG:
        return FAIL(error, "it had not ended after billions of instructions");
    default:
        return true;
    }
}

bool rv_run_copy(rv_history *handle, uint64_t address, const char **output, size_t *output_size,
                 rv_error *error)
{
    struct error cause;
    struct excursion_result result;
    byte_array before = {0};
    *output = "";
    *output_size = handle->copy.output.count = 0;
    if (!has_copy(handle, error))
        return false;
    read_unflushed(handle, &before);
    bool has_run = answered(handle, replay_run_excursion(handle->history->replay,
                                                         &(struct replay_range){address, address + 1}, 1,
                                                         &result, &cause));
    if (has_run)
        gather_output(handle, &result, &before);
    array_free(&before);
    *output = (const char *)handle->copy.output.items ?: "";
    *output_size = handle->copy.output.count;
    handle->copy.exists = has_run && has_arrived(&result, &cause);
    return handle->copy.exists || pass_error(error, &cause);
}
