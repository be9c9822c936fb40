#include "recorder/guards.h"

#include <sys/ioctl.h>

#include "base/util.h"

/* PAGEMAP_SCAN is newer than the headers that we build with, and older than guards. */
struct page_scan {
    uint64_t size, flags, start, end, walk_end, runs, run_count, most_pages;
    uint64_t inverted, required, any_of, returned;
};

struct page_run {
    uint64_t start, end, categories;
};

#define SCAN_PAGES _IOWR('f', 16, struct page_scan)

enum {
    PAGE_SWAPPED = 1 << 4
};

static bool is_readable(int memory, uint64_t address)
{
    return pread(memory, &(char){0}, 1, (off_t)address) == 1;
}

/* A guard page counts as swapped out, and cannot be read. The run is empty, at `end`, if there is none. */
static struct page_run next_guard(int page_map, int memory, uint64_t start, uint64_t end)
{
    for (struct page_run run; start < end; start = run.end) {
        struct page_scan scan = {sizeof scan,
                                 0,
                                 start,
                                 end,
                                 0,
                                 (uintptr_t)&run,
                                 1,
                                 .required = PAGE_SWAPPED,
                                 .returned = PAGE_SWAPPED};
        if (ioctl(page_map, SCAN_PAGES, &scan) != 1)
            break;
        while (run.start < run.end && is_readable(memory, run.start))
            run.start += PAGE_BYTES;
        uint64_t after = run.start;
        while (after < run.end && !is_readable(memory, after))
            after += PAGE_BYTES;
        if (after > run.start)
            return (struct page_run){run.start, after};
    }
    return (struct page_run){end, end};
}

static bool add_part(proc_mappings *parts, struct proc_mapping part, uint64_t start, uint64_t end)
{
    part.file_offset += part.has_file ? start - part.start : 0;
    part.start = start;
    part.end = end;
    return start == end ||
           (array_reserve(parts, 1) && (part.path = strdup(part.path)) && array_push(parts, part));
}

bool split_off_guards(proc_mappings *mappings, int page_map, int memory)
{
    proc_mappings parts = {0};
    bool has_room = true;
    array_for_each (mapping, mappings) {
        struct proc_mapping closed = {mapping->start, .path = ""};
        for (uint64_t at = mapping->start; has_room && at < mapping->end;) {
            bool is_open = mapping->readable && !mapping->is_undumpable;
            struct page_run guard = next_guard(page_map, memory, is_open ? at : mapping->end, mapping->end);
            has_room = add_part(&parts, *mapping, at, guard.start) &&
                       add_part(&parts, closed, guard.start, guard.end);
            at = guard.end;
        }
    }
    proc_free_mappings(mappings);
    *mappings = parts;
    return has_room;
}
