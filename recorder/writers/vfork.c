/* What a vfork child wrote in its parent's memory, found by comparing that before and after. */
#include <fcntl.h>

#include "base/util.h"
#include "linux/mappings.h"
#include "recorder/ptrace/proc.h"
#include "recorder/ptrace/tracee.h"
#include "recorder/writers/state.h"

enum {
    /* With more in use or to look through, the copy would delay the child too long. */
    MOST_COPIED_PAGES = (64 << 20) / PAGE_BYTES,
    MOST_EXAMINED_PAGES = 1 << 22,
    PAGE_BATCH = 512,
    /* The child of posix_spawn writes its own stack, errno, and the frames of its parent within libc. */
    SPAWN_STACK_BYTES = 64 << 10,
    SPAWN_LOCALS_BYTES = 64 << 10,
    SPAWN_FRAMES_BYTES = 4 << 10,
};

typedef ARRAY(uint64_t) page_list;

struct vfork_watch {
    int tid;
    uint64_t begin;
    bool is_spawn, is_copied;
    page_list pages; /* in order */
    uint8_t *bytes;
};

static bool add_pages(page_list *pages, uint64_t start, uint64_t end)
{
    for (uint64_t page = start & -(uint64_t)PAGE_BYTES; page < end; page += PAGE_BYTES)
        if (pages->count == MOST_COPIED_PAGES || !array_push(pages, page))
            return false;
    return true;
}

/* An anonymous page that is neither present nor swapped holds zeros. */
static bool add_used_pages(page_list *pages, int page_map, const struct proc_mapping *mapping)
{
    uint64_t entries[PAGE_BATCH];
    for (uint64_t at = mapping->start; at < mapping->end;) {
        size_t count = MIN(PAGE_BATCH, (mapping->end - at) / PAGE_BYTES), size = count * sizeof *entries;
        if (pread(page_map, entries, size, (off_t)(at / PAGE_BYTES * sizeof *entries)) != (ssize_t)size)
            return false;
        for (size_t i = 0; i < count; i++, at += PAGE_BYTES)
            if (entries[i] >> 62 && !add_pages(pages, at, at + 1))
                return false;
    }
    return true;
}

static bool list_writable_pages(int tid, const proc_mappings *mappings, page_list *pages)
{
    AUTO_CLOSE int page_map = proc_open(tid, "pagemap", O_RDONLY);
    uint64_t examined = 0;
    array_for_each (mapping, mappings)
        if (mapping->writable && !mapping->shared &&
            ((examined += (mapping->end - mapping->start) / PAGE_BYTES) > MOST_EXAMINED_PAGES ||
             !(mapping->has_file ? add_pages(pages, mapping->start, mapping->end)
                                 : add_used_pages(pages, page_map, mapping))))
            return false;
    return mappings->count;
}

static void read_page(const struct writers *writers, uint64_t page, uint8_t *into)
{
    if (!read_process(writers, page, into, PAGE_BYTES))
        memset(into, 0, PAGE_BYTES);
}

/* Within libc, only posix_spawn gives such a child a stack of its own. */
static bool is_spawn(const struct writers *writers, const proc_mappings *mappings, uint64_t stack,
                     uint64_t child_stack)
{
    uint64_t caller = 0;
    const struct proc_mapping *mapping =
        read_process(writers, stack, &caller, sizeof caller) ? array_find_range(mappings, caller) : NULL;
    return child_stack != stack && mapping && mapping->executable && is_libc(mapping->path);
}

static bool add_pages_below(page_list *pages, const proc_mappings *mappings, uint64_t end, uint64_t size)
{
    const struct proc_mapping *mapping = array_find_range(mappings, end - 1);
    return !mapping || add_pages(pages, MAX(mapping->start, end - size), end);
}

void vfork_begin(struct writers *writers, int tid, const struct user_regs_struct *parent,
                 uint64_t child_stack)
{
    struct vfork_watch *watch = array_reserve(&writers->vforks, 1) ? calloc(1, sizeof *watch) : NULL;
    if (!watch) {
        writers->has_failed = true;
        return;
    }
    writers->vforks.items[writers->vforks.count++] = watch;
    CLEANUP(proc_free_mappings) proc_mappings mappings = {0};
    bool is_listed = proc_read_mappings(tid, false, &mappings);
    *watch = (struct vfork_watch){tid, read_clock(), is_spawn(writers, &mappings, parent->rsp, child_stack)};
    page_list *pages = &watch->pages;
    is_listed =
        is_listed &&
        (watch->is_spawn ? add_pages_below(pages, &mappings, child_stack, SPAWN_STACK_BYTES) &&
                               add_pages_below(pages, &mappings, parent->fs_base, SPAWN_LOCALS_BYTES) &&
                               add_pages(pages, parent->rsp, parent->rsp + SPAWN_FRAMES_BYTES)
                         : list_writable_pages(tid, &mappings, pages));
    array_sort(pages, compare_leading_numbers);
    watch->is_copied = is_listed && (watch->bytes = malloc(pages->count * PAGE_BYTES + 1));
    for (size_t i = 0; watch->is_copied && i < pages->count; i++)
        read_page(writers, pages->items[i], watch->bytes + i * PAGE_BYTES);
}

static void compare_page(struct writers *writers, uint64_t page, const uint8_t *before,
                         struct dump_exposure times, exposure_array *changes)
{
    enum {
        GRAIN = 4
    };
    uint8_t after[PAGE_BYTES];
    read_page(writers, page, after);
    if (memcmp(before, after, PAGE_BYTES) == 0)
        return;
    for (size_t at = 0; at < PAGE_BYTES; at += GRAIN) {
        if (memcmp(before + at, after + at, GRAIN) == 0)
            continue;
        if (changes->count && array_last(changes).end == page + at)
            array_last(changes).end += GRAIN;
        else
            add_exposure(writers, changes,
                         (struct dump_exposure){page + at, page + at + GRAIN, times.begin, times.until});
    }
}

/* False if it cannot tell. */
static bool find_changes(struct writers *writers, const struct vfork_watch *watch, uint64_t until,
                         exposure_array *changes)
{
    static const uint8_t zeros[PAGE_BYTES];
    struct dump_exposure times = all_memory(watch->begin, until);
    CLEANUP(proc_free_mappings) proc_mappings mappings = {0};
    page_list now = {0};
    bool is_known =
        watch->is_copied && (watch->is_spawn || (proc_read_mappings(watch->tid, false, &mappings) &&
                                                 list_writable_pages(watch->tid, &mappings, &now)));
    const page_list *old = &watch->pages;
    for (size_t i = 0; is_known && i < old->count; i++)
        compare_page(writers, old->items[i], watch->bytes + i * PAGE_BYTES, times, changes);
    array_for_each (page, &now) {
        size_t at = FIRST_WHERE(i, old->count, old->items[i] >= *page);
        if (is_known && (at == old->count || old->items[at] != *page))
            compare_page(writers, *page, zeros, times, changes);
    }
    array_free(&now);
    return is_known;
}

static void free_watch(struct vfork_watch *watch)
{
    array_free(&watch->pages);
    free(watch->bytes);
    free(watch);
}

void vfork_end(struct writers *writers, int tid)
{
    array_for_each (place, &writers->vforks) {
        struct vfork_watch *watch = *place;
        if (watch->tid != tid)
            continue;
        exposure_array changes = {0};
        uint64_t now = read_clock();
        if (!find_changes(writers, watch, now, &changes))
            expose(writers, all_memory(watch->begin, now));
        array_for_each (change, &changes)
            expose(writers, *change);
        array_free(&changes);
        free_watch(watch);
        *place = writers->vforks.items[--writers->vforks.count];
        return;
    }
}

/* The child runs on while its parent is dumped. */
void vforks_list(struct writers *writers, exposure_array *list)
{
    array_for_each (place, &writers->vforks) {
        exposure_array changes = {0};
        if (!(*place)->is_spawn || !find_changes(writers, *place, FOREVER, &changes))
            add_exposure(writers, list, all_memory((*place)->begin, FOREVER));
        array_for_each (change, &changes)
            add_exposure(writers, list, *change);
        array_free(&changes);
    }
}

void vforks_free(struct writers *writers)
{
    array_for_each (watch, &writers->vforks)
        free_watch(*watch);
    array_free(&writers->vforks);
}
