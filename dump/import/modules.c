/* From a capture's mappings to the code of one process over time. With no core, they also give its regions.
 */
#include "base/util.h"
#include "dump/core/locate.h"
#include "dump/import/importing.h"

typedef ARRAY(const struct perf_record *) record_list;

/* Newest first. A process starts with the mappings of its parent, and loses all at an execve. */
static bool list_mappings(const struct import *import, record_list *mappings)
{
    int pid = import->pid;
    for (size_t i = import->capture.records.count; i--;) {
        const struct perf_record *record = &import->capture.records.items[i];
        if (record->pid != pid)
            continue;
        if (record->type == PERF_RECORD_COMM && record->misc & PERF_RECORD_MISC_COMM_EXEC)
            break;
        /* perf makes up forks, with no time, for the processes that ran before it. */
        if (record->type == PERF_RECORD_FORK && record->tid == pid && record->time)
            pid = record->parent_pid;
        if ((record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
            !array_push(mappings, record))
            return false;
    }
    return true;
}

static bool is_too_long(const struct mapping_log *log)
{
    return log->current.count + log->replaced.count > MAX_MAPPINGS;
}

static bool log_mappings(struct import *import, struct mapping_log *log)
{
    record_list mappings = {0};
    bool has_room = list_mappings(import, &mappings);
    for (size_t i = mappings.count; has_room && !is_too_long(log) && i--;) {
        const struct perf_record *record = mappings.items[i];
        if (!import->dump->summary.program[0] && record->name[0] == '/' && record->name[1] != '/')
            import->dump->summary.program = record->name;
        has_room =
            mapping_log_add(log, (struct code_mapping){record->start, record->end, record->file_offset,
                                                       perf_time_to_tsc(&import->capture.cpu, record->time),
                                                       record->inode, record->name, record->build_id});
    }
    array_free(&mappings);
    return has_room;
}

static bool add_regions(struct dump *dump, const struct mapping *module, struct cursor headers)
{
    uint64_t bias = 0, end = 0;
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        if (segment.p_type != PT_LOAD)
            continue;
        bias = end ? bias : module->note.start - (segment.p_vaddr - segment.p_offset);
        uint64_t start = MAX((bias + segment.p_vaddr) & -(uint64_t)PAGE_BYTES, end);
        end = roundup(bias + segment.p_vaddr + segment.p_memsz, PAGE_BYTES);
        struct dump_region region = {start, end, region_flags_of(segment.p_flags), module->path,
                                     segment.p_offset + (start - bias - segment.p_vaddr)};
        if (start < end && !array_push(&dump->regions, region))
            return false;
    }
    /* With no file, this is all that is known. */
    return end ||
           array_push(&dump->regions, (struct dump_region){module->note.start, module->note.end,
                                                           REGION_READ | REGION_EXECUTE, module->path});
}

/* GDB finds by these where the program was loaded. */
static void add_auxiliary_vector(struct import *import, uint64_t base, struct cursor image)
{
    struct cursor headers = image_program_headers(image), start = image;
    Elf64_Ehdr header;
    Elf64_Phdr segment = {0};
    while (segment.p_type != PT_LOAD)
        if (!cursor_read(&headers, &segment, sizeof segment))
            return;
    cursor_read(&start, &header, sizeof header);
    const uint64_t entries[] = {AT_PHDR,  base + header.e_phoff,
                                AT_PHENT, header.e_phentsize,
                                AT_PHNUM, header.e_phnum,
                                AT_ENTRY, base - (segment.p_vaddr - segment.p_offset) + header.e_entry,
                                AT_NULL,  0};
    writer_add_note(&import->added, "CORE", NT_AUXV, entries, sizeof entries);
}

/* With no core the vDSO has no memory to come from, and it has no file. */
static void add_image(struct import *import, uint64_t base, struct cursor image)
{
    if (image.left)
        writer_add_bytes(
            &import->added, NOTE_SEGMENT,
            (struct note_bytes){.address = base, .length = image.left, .last_generation = GENERATION_CURRENT},
            image.at);
}

/* `code` is an executable part of the module, unless `is_base` says that it starts with the module. */
static bool add_module(struct import *import, struct code_mapping code, const char *copy, bool is_base)
{
    struct dump *dump = import->dump;
    CLEANUP(elf_file_close) struct elf_file file = {0};
    struct mapping module = {{.start = code.start, .end = code.end, .last_generation = GENERATION_CURRENT},
                             dump_text(dump, "%s", code.path),
                             dump_text(dump, "%s", code.build_id),
                             copy};
    if (import->options->core)
        return array_push(&dump->mappings, module);
    struct cursor image = locate_image(&dump->search, &module, &file), headers = image_program_headers(image);
    module.note.start = is_base ? code.start : image_base(code.start, code.file_offset, headers);
    if (strcmp(code.path, "[vdso]") == 0)
        add_image(import, module.note.start, image);
    if (strcmp(code.path, dump->summary.program) == 0)
        add_auxiliary_vector(import, module.note.start, image);
    return module.note.start >= module.note.end ||
           (array_push(&dump->mappings, module) && add_regions(dump, &module, headers));
}

static bool add_listed_modules(struct import *import)
{
    const struct capture *capture = &import->capture;
    array_for_each (module, &capture->modules) {
        if (module->pid != import->pid)
            continue;
        if (!import->dump->summary.program[0])
            import->dump->summary.program = module->path;
        struct code_mapping code = {module->base, module->base + PAGE_BYTES, .path = module->path,
                                    .build_id = module->build_id};
        if (!add_module(import, code, module->file, true))
            return false;
    }
    return true;
}

/* A module with several executable mappings is met several times, and one that was unloaded may lie under
 * another. */
static void drop_overlaps(struct dump *dump)
{
    array_sort(&dump->regions, compare_leading_numbers);
    size_t kept = 0;
    array_for_each (region, &dump->regions)
        if (!kept || dump->regions.items[kept - 1].end <= region->start)
            dump->regions.items[kept++] = *region;
    dump->regions.count = kept;
}

bool add_address_space(struct import *import)
{
    struct dump *dump = import->dump;
    CLEANUP(mapping_log_free) struct mapping_log log = {0};
    if (!log_mappings(import, &log))
        return FAIL_NO_MEMORY(import->error);
    if (import->capture.modules.count > MAX_MODULES || is_too_long(&log))
        return FAIL(import->error, "it has more than the limit of %d modules or %d mappings", MAX_MODULES,
                    MAX_MAPPINGS);
    if (!add_listed_modules(import))
        return FAIL_NO_MEMORY(import->error);
    array_for_each (logged, &log.current) {
        const char *path = logged->mapping.path;
        bool is_module = (path[0] == '/' && path[1] != '/') || strcmp(path, "[vdso]") == 0;
        if (is_module && !import->options->core && !add_module(import, logged->mapping, "", false))
            return FAIL_NO_MEMORY(import->error);
    }
    if (!import->options->core)
        drop_overlaps(dump);
    mapping_log_write(&log, dump->regions.items, dump->regions.count, &dump->search, &import->added);
    if (import->added.out_of_memory)
        return FAIL_NO_MEMORY(import->error);
    return dump_add_notes(dump, cursor_over(import->added.notes.items, import->added.notes.count),
                          import->error);
}
