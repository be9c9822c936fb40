/* What a system call with no rule has written is found by comparing memory before and after it. */
#include <fcntl.h>
#include <stdio.h>

#include "recorder/log/memory_state.h"
#include "recorder/ptrace/tracee.h"
#include "translator/slot.h"

enum {
    LARGEST_IMAGE = 64 << 20,
    /* Reading so much takes about a tenth of a second. */
    FIRST_ALLOWANCE = 256 << 20,
    /* After that, comparing may take about a twentieth of the time. */
    TICKS_A_BYTE = 32,
};

void memory_image_free(struct memory_image *image)
{
    proc_free_mappings(&image->mappings);
    array_free(&image->addresses);
    array_free(&image->pages);
    image->tid = 0;
}

struct reading {
    int descriptor;
    struct memory_image *image;
};

static bool add_pages(void *context, uint64_t start, uint64_t end)
{
    const struct reading *reading = context;
    struct memory_image *image = reading->image;
    if (image->pages.count + end - start > LARGEST_IMAGE || !array_reserve(&image->pages, end - start) ||
        !array_reserve(&image->addresses, (end - start) / PAGE_BYTES))
        return false;
    ssize_t got =
        pread(reading->descriptor, image->pages.items + image->pages.count, end - start, (off_t)start);
    for (ssize_t done = 0; done < got; done += PAGE_BYTES, image->pages.count += PAGE_BYTES)
        image->addresses.items[image->addresses.count++] = start + done;
    return true;
}

static bool is_ours(const struct proc_mapping *mapping)
{
    return mapping->start >= ARENA_ADDRESS && strncmp(mapping->path, "/memfd:reverse ", 15) == 0;
}

/* A page that the kernel writes is present afterwards. Volatile memory is logged as it is loaded. */
static bool take_image(const struct change *change, struct memory_image *image)
{
    struct log_memory *memory = change->memory;
    AUTO_CLOSE int page_map = proc_open(change->tid, "pagemap", O_RDONLY);
    if (!proc_read_mappings(change->tid, false, &image->mappings))
        return false;
    uint64_t scanned = 0;
    array_for_each (mapping, &image->mappings) {
        struct span changing = spans_within(&memory->traits[TRAIT_VOLATILE], mapping->start, mapping->end);
        uint64_t size = mapping->end - mapping->start;
        if (!mapping->writable || is_ours(mapping) || changing.end - changing.start == size)
            continue;
        if ((scanned += size / PAGE_BYTES * sizeof(uint64_t)) > LARGEST_IMAGE ||
            !proc_visit_present(page_map, mapping->start, mapping->end, add_pages,
                                &(struct reading){memory->descriptor, image}))
            return false;
    }
    memory->compared_bytes += image->pages.count + scanned;
    return true;
}

void compare_before_call(const struct change *change)
{
    struct log_memory *memory = change->memory;
    uint64_t allowance = FIRST_ALLOWANCE + (read_clock() - memory->start_time) / TICKS_A_BYTE;
    memory_image_free(&memory->before);
    if (change->stream->log->intervals.count && memory->compared_bytes <= allowance &&
        take_image(change, &memory->before))
        memory->before.tid = change->tid;
    else
        memory_image_free(&memory->before);
}

bool memory_is_compared(const struct log_memory *memory, int tid)
{
    return memory->before.tid == tid;
}

/* The stack may have grown. */
static bool has_same_mappings(const proc_mappings *before, const proc_mappings *after)
{
    bool is_same = before->count == after->count;
    for (size_t i = 0; is_same && i < before->count; i++) {
        const struct proc_mapping *one = &before->items[i], *other = &after->items[i];
        is_same = one->end == other->end && one->inode == other->inode &&
                  (one->start == other->start || strcmp(one->path, "[stack]") == 0);
    }
    return is_same;
}

static void log_difference(const struct change *change, uint64_t address, const uint8_t *old,
                           const uint8_t *new)
{
    size_t start = 0, end = PAGE_BYTES;
    if (old && memcmp(old, new, PAGE_BYTES) == 0)
        return;
    while (old && old[start] == new[start])
        start++;
    while (old && old[end - 1] == new[end - 1])
        end--;
    stream_append_write(change->stream, address + start, new + start, end - start);
}

static void log_differences(const struct change *change, const struct memory_image *before,
                            const struct memory_image *after)
{
    size_t old = 0;
    for (size_t i = 0; i < after->addresses.count; i++) {
        uint64_t address = after->addresses.items[i];
        while (old < before->addresses.count && before->addresses.items[old] < address)
            old++;
        bool was_there = old < before->addresses.count && before->addresses.items[old] == address;
        log_difference(change, address, was_there ? before->pages.items + old * PAGE_BYTES : NULL,
                       after->pages.items + i * PAGE_BYTES);
    }
}

static void give_up(const struct change *change, const struct made_call *call, const char *why)
{
    const struct system_call *known = system_call_of(call->number);
    char name[64];
    if (known && known->command.argument)
        snprintf(name, sizeof name, "%s %#x", known->name,
                 (unsigned)call->arguments[known->command.argument]);
    else
        snprintf(name, sizeof name, "system call %u", (unsigned)call->number);
    BREAK_OFF(change, "what %s writes is not known, and %s", name, why);
}

void compare_after_call(const struct change *change, const struct made_call *call)
{
    struct memory_image *before = &change->memory->before;
    CLEANUP(memory_image_free) struct memory_image after = {0};
    if (before->tid != change->tid || !take_image(change, &after))
        give_up(change, call, "comparing memory around it would have taken too long");
    else if (!has_same_mappings(&before->mappings, &after.mappings))
        give_up(change, call, "the mappings changed during it");
    else
        log_differences(change, before, &after);
}
