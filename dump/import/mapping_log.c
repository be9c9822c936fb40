#include "dump/import/mapping_log.h"

#include "base/util.h"
#include "dump/core/locate.h"

static bool is_file(const char *path)
{
    return path[0] == '/' && path[1] != '/';
}

static bool is_same_place(const char *path, uint64_t base, const struct code_mapping *mapping)
{
    int length = length_without_deleted(path);
    return base == mapping->start - mapping->file_offset && length == length_without_deleted(mapping->path) &&
           strncmp(path, mapping->path, length) == 0;
}

static bool is_same_code(const struct code_mapping *old, const struct code_mapping *new)
{
    return (is_file(old->path) || strcmp(old->path, "[vdso]") == 0) &&
           is_same_place(old->path, old->start - old->file_offset, new) &&
           (!old->inode || !new->inode || old->inode == new->inode) &&
           (!old->build_id[0] || !new->build_id[0] || strcmp(old->build_id, new->build_id) == 0);
}

static struct logged_mapping part_of(struct logged_mapping whole, uint64_t start, uint64_t end)
{
    start = MAX(start, whole.mapping.start);
    whole.mapping.file_offset += start - whole.mapping.start;
    whole.mapping.start = start;
    whole.mapping.end = MIN(end, whole.mapping.end);
    return whole;
}

static bool keep_text(struct mapping_log *log, const char **text)
{
    char *copy = array_reserve(&log->text, 1) ? strdup(*text) : NULL;
    return copy && (*text = log->text.items[log->text.count++] = copy);
}

bool mapping_log_add(struct mapping_log *log, struct code_mapping mapping)
{
    if (mapping.start >= mapping.end)
        return true;
    if (!keep_text(log, &mapping.path) || !keep_text(log, &mapping.build_id))
        return false;
    const struct logged_mapping *current = log->current.items;
    size_t first = FIRST_WHERE(i, log->current.count, current[i].mapping.end > mapping.start);
    size_t end = FIRST_WHERE(i, log->current.count, current[i].mapping.start >= mapping.end);
    size_t replaced_before = log->replaced.count, count = 0;
    for (size_t i = first; i < end; i++) {
        struct logged_mapping covered = part_of(current[i], mapping.start, mapping.end);
        covered.last_generation = log->generation;
        covered.end_time = mapping.time;
        if (!is_same_code(&current[i].mapping, &mapping) && !array_push(&log->replaced, covered))
            return false;
    }
    log->generation += log->replaced.count > replaced_before;
    struct logged_mapping parts[3];
    if (first < end && current[first].mapping.start < mapping.start)
        parts[count++] = part_of(current[first], 0, mapping.start);
    parts[count++] = (struct logged_mapping){mapping, log->generation, GENERATION_CURRENT};
    if (first < end && current[end - 1].mapping.end > mapping.end)
        parts[count++] = part_of(current[end - 1], mapping.end, UINT64_MAX);
    if (!array_reserve(&log->current, count))
        return false;
    memmove(log->current.items + first + count, log->current.items + end,
            (log->current.count - end) * sizeof *parts);
    memcpy(log->current.items + first, parts, count * sizeof *parts);
    log->current.count += count - (end - first);
    return true;
}

void mapping_log_free(struct mapping_log *log)
{
    array_for_each (text, &log->text)
        free(*text);
    array_free(&log->text);
    array_free(&log->current);
    array_free(&log->replaced);
    log->generation = 0;
}

struct final_regions {
    const struct dump_region *items;
    size_t count;
};

static bool remains(const struct code_mapping *mapping, struct final_regions regions)
{
    if (!regions.items)
        return is_file(mapping->path);
    const struct dump_region *region = array_find_range(&regions, mapping->start);
    if (region && is_file(mapping->path))
        return is_same_place(region->path, region->start - region->file_offset, mapping);
    return region && !is_file(region->path) && region->flags & REGION_EXECUTE;
}

/* The earlier generations are those of the code that it replaced, or else ran nothing there. */
static void write_code(const struct logged_mapping *logged, bool is_datable, struct search *search,
                       struct writer *writer)
{
    const struct code_mapping *mapping = &logged->mapping;
    CLEANUP(elf_file_close) struct elf_file file = {0};
    struct cursor bytes = is_datable ? locate_mapped_file(search, mapping, &file) : (struct cursor){0};
    cursor_take(&bytes, mapping->file_offset);
    struct note_bytes note = {.address = mapping->start,
                              .last_generation = is_datable ? logged->last_generation : GENERATION_CURRENT};
    for (; note.address < mapping->end; note.address += note.length) {
        note.length =
            MIN(mapping->end - note.address, bytes.left ? MIN(bytes.left, SEGMENT_PIECE) : UINT64_MAX);
        writer_add_bytes(writer, NOTE_CODE, note, cursor_take(&bytes, note.length));
    }
}

static void write_mapping(const struct logged_mapping *logged, uint32_t last_generation,
                          struct writer *writer)
{
    const struct code_mapping *mapping = &logged->mapping;
    writer_add_mapping(writer,
                       (struct note_mapping){0, REGION_READ | REGION_EXECUTE, mapping->start, mapping->end,
                                             mapping->file_offset, logged->first_generation, last_generation,
                                             mapping->time, logged->end_time},
                       mapping->path, mapping->build_id);
}

void mapping_log_write(const struct mapping_log *log, const struct dump_region *regions, size_t region_count,
                       struct search *search, struct writer *writer)
{
    search = search ?: &(struct search){0};
    array_for_each (logged, &log->replaced) {
        write_mapping(logged, logged->last_generation, writer);
        write_code(logged, logged->end_time, search, writer);
    }
    array_for_each (logged, &log->current) {
        bool is_final = remains(&logged->mapping, (struct final_regions){regions, region_count});
        write_mapping(logged, is_final ? GENERATION_CURRENT : log->generation, writer);
        if (!is_final)
            write_code(logged, true, search, writer);
    }
}
