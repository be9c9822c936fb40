/* The regions and modules of a dump. A plain core says little about them, so the rest is worked out. */
#include "base/util.h"
#include "dump/core/locate.h"

enum {
    MAX_LINK_MAPS = 1 << 16,
};

unsigned region_flags_of(uint32_t permissions)
{
    return (permissions & PF_R ? REGION_READ : 0) | (permissions & PF_W ? REGION_WRITE : 0) |
           (permissions & PF_X ? REGION_EXECUTE : 0);
}

static struct dump_region region_of_segment(const struct dump *dump, const struct segment *segment,
                                            uint64_t vdso)
{
    struct dump_region region = {segment->start, segment->end, region_flags_of(segment->permissions), ""};
    const struct dump_region *file = array_find_range(&dump->mapped_files, segment->start);
    if (file) {
        region.path = file->path;
        region.file_offset = file->file_offset + (segment->start - file->start);
    } else if (segment->start == vdso) {
        region.path = "[vdso]";
    }
    /* A core does not say which mappings are shared, or which one is vvar. */
    if (file || region.flags == REGION_READ)
        region.flags |= REGION_VOLATILE;
    return region;
}

bool find_regions(struct dump *dump, struct error *error)
{
    if (dump->regions.count)
        return true;
    uint64_t vdso = dump_auxiliary(dump, AT_SYSINFO_EHDR);
    array_for_each (segment, &dump->segments)
        if (!array_push(&dump->regions, region_of_segment(dump, segment, vdso)))
            return FAIL_NO_MEMORY(error);
    /* gcore has no segment for what it leaves out. */
    array_for_each (file, &dump->mapped_files) {
        file->flags = REGION_READ | REGION_VOLATILE;
        if (!array_find_range(&dump->segments, file->start) && !array_push(&dump->regions, *file))
            return FAIL_NO_MEMORY(error);
    }
    array_sort(&dump->regions, compare_leading_numbers);
    return true;
}

static struct cursor memory_at(struct dump *dump, uint64_t address)
{
    size_t size = 0;
    const uint8_t *bytes = dump_memory(dump, address, &size);
    return cursor_over(bytes, size);
}

void measure_module(struct dump_module *module, struct cursor headers)
{
    bool is_first = true;
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        if (segment.p_type == PT_DYNAMIC)
            module->dynamic = segment.p_vaddr;
        if (segment.p_type != PT_LOAD)
            continue;
        if (is_first)
            module->bias = module->start - (segment.p_vaddr - segment.p_offset);
        is_first = false;
        module->end = MAX(module->end, roundup(module->bias + segment.p_vaddr + segment.p_memsz, PAGE_BYTES));
    }
    module->dynamic += module->dynamic ? module->bias : 0;
}

/* False unless the file was loaded as a module: a program may also map one just to read it. */
static bool measure(const struct dump *dump, struct dump_module *module, struct cursor headers)
{
    measure_module(module, headers);
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        uint64_t address = module->bias + segment.p_vaddr;
        const struct dump_region *region = dump_region_at(dump, address);
        if (segment.p_type == PT_LOAD && region && segment.p_filesz && segment.p_flags & PF_W &&
            strcmp(region->path, module->path) == 0 &&
            region->file_offset + (address - region->start) != segment.p_offset)
            module->end = 0;
    }
    return module->end > module->start;
}

static void mark_regions(struct dump *dump, const struct dump_module *module, struct cursor headers)
{
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        uint64_t start = (module->bias + segment.p_vaddr) & -(uint64_t)PAGE_BYTES;
        uint64_t end = roundup(module->bias + segment.p_vaddr + segment.p_filesz, PAGE_BYTES);
        size_t first = FIRST_WHERE(i, dump->regions.count, dump->regions.items[i].start >= start);
        for (size_t i = first; segment.p_type == PT_LOAD && i < dump->regions.count; i++) {
            struct dump_region *region = &dump->regions.items[i];
            if (region->start >= end || strcmp(region->path, module->path) != 0)
                break;
            if (!dump->is_ours)
                region->flags &= ~REGION_VOLATILE;
            if (segment.p_flags & PF_W)
                region->flags &= ~REGION_IMAGE;
            else if (!(region->flags & (REGION_WRITE | REGION_VOLATILE)))
                region->flags |= REGION_IMAGE | (segment.p_flags & PF_X ? REGION_EXECUTE : 0);
        }
    }
}

static int by_start(const void *left, const void *right)
{
    return compare_leading_numbers(&((const struct mapping *)left)->note.start,
                                   &((const struct mapping *)right)->note.start);
}

/* What the mapping notes say of the module that starts there. */
static struct mapping noted_at(const struct dump *dump, uint64_t start)
{
    struct mapping noted = {.build_id = "", .copy = ""};
    const struct mapping *all = dump->mappings.items;
    for (size_t i = FIRST_WHERE(j, dump->mappings.count, all[j].note.start >= start);
         i < dump->mappings.count && all[i].note.start == start; i++) {
        if (all[i].note.last_generation != GENERATION_CURRENT)
            continue;
        noted.path = all[i].path;
        noted.build_id = all[i].build_id[0] ? all[i].build_id : noted.build_id;
        noted.copy = all[i].copy[0] ? all[i].copy : noted.copy;
    }
    return noted;
}

static const char *build_id_in_memory(struct dump *dump, const struct dump_module *module,
                                      struct cursor headers)
{
    char text[BUILD_ID_TEXT_SIZE] = "";
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        struct cursor notes = memory_at(dump, module->bias + segment.p_vaddr);
        if (segment.p_type == PT_NOTE)
            notes_find_build_id(cursor_slice(&notes, segment.p_filesz), text);
    }
    return text[0] ? dump_text(dump, "%s", text) : NULL;
}

/* All that the dump holds of the file's first page, its code and its constants. */
static bool take_samples(struct dump *dump, const struct dump_region *first, struct samples *samples)
{
    for (const struct dump_region *region = first;
         region <= &array_last(&dump->regions) && strcmp(region->path, first->path) == 0; region++) {
        bool is_image = region->flags & REGION_IMAGE;
        bool is_code = region->flags & REGION_EXECUTE && !(region->flags & REGION_WRITE);
        uint64_t end = is_image || is_code ? region->end : region->start + (region == first) * PAGE_BYTES;
        for (uint64_t at = region->start; at < end;) {
            struct cursor bytes = memory_at(dump, at);
            bytes = cursor_slice(&bytes, MIN(bytes.left, at == first->start ? PAGE_BYTES : end - at));
            if (!bytes.left)
                break;
            struct sample sample = {region->file_offset + (at - region->start), bytes,
                                    !is_image && at != first->start};
            if (!array_push(&samples->list, sample))
                return false;
            at += bytes.left;
        }
    }
    return true;
}

static bool add_module(struct dump *dump, const struct dump_region *first)
{
    struct dump_module module = {.path = first->path, .start = first->start, .number = dump->modules.count};
    struct cursor header = memory_at(dump, first->start), headers = image_program_headers(header);
    if (header.left && !measure(dump, &module, headers))
        return true;
    struct mapping noted = noted_at(dump, first->start);
    module.build_id = build_id_in_memory(dump, &module, headers) ?: noted.build_id;
    CLEANUP(samples_free) struct samples samples = {0};
    if (!module.build_id[0] && !take_samples(dump, first, &samples))
        return false;
    struct elf_file file = {0};
    if (first->path[0] == '[')
        elf_file_borrow(header.at, header.left, &file);
    else
        locate_module(dump, &module, noted.copy, &samples, &file);
    if (!header.left)
        headers = image_program_headers(cursor_over(file.file.bytes, file.file.size));
    /* With neither header nor file, only a mapping note says that it is a module. */
    if (!header.left && !measure(dump, &module, headers) && noted.path)
        for (const struct dump_region *region = first;
             region < dump->regions.items + dump->regions.count && strcmp(region->path, first->path) == 0;
             region++)
            module.end = region->end;
    bool is_module = module.end > module.start, has_room = true;
    if (is_module && (has_room = array_reserve(&dump->modules, 1) && array_push(&dump->module_files, file))) {
        dump->modules.items[dump->modules.count++] = module;
        mark_regions(dump, &module, headers);
        return !module.problem || array_push(&dump->warnings, module.problem);
    }
    elf_file_close(&file);
    return has_room;
}

static uint64_t word_at(struct dump *dump, uint64_t address)
{
    struct cursor bytes = memory_at(dump, address);
    return cursor_uint(&bytes, 8);
}

/* Follows glibc's r_debug, and the l_ld and l_next of each link_map. */
static void find_link_maps(struct dump *dump, const struct dump_module *program)
{
    struct cursor dynamic = memory_at(dump, program->dynamic);
    uint64_t tag, debug;
    do {
        tag = cursor_uint(&dynamic, 8);
        debug = cursor_uint(&dynamic, 8);
    } while (tag != DT_NULL && tag != DT_DEBUG);
    uint64_t link_map = tag && debug ? word_at(dump, debug + 8) : 0;
    for (size_t count = 0; link_map && count < MAX_LINK_MAPS;
         count++, link_map = word_at(dump, link_map + 24)) {
        uint64_t its_dynamic = word_at(dump, link_map + 16);
        struct dump_module *module = array_find_range(&dump->modules, its_dynamic);
        if (module && !module->link_map)
            module->link_map = link_map;
    }
}

bool find_modules(struct dump *dump, struct error *error)
{
    array_sort(&dump->mappings, by_start);
    array_for_each (region, &dump->regions) {
        bool may_start =
            !region->file_offset && (region->path[0] == '/' || strcmp(region->path, "[vdso]") == 0);
        if (may_start && !dump_module_at(dump, region->start) && !add_module(dump, region))
            return FAIL_NO_MEMORY(error);
        if (dump->modules.count > MAX_MODULES)
            return FAIL(error, "it has more than the limit of %d modules", MAX_MODULES);
    }
    uint64_t entry = dump_auxiliary(dump, AT_ENTRY);
    struct dump_module *program = array_find_range(&dump->modules, entry);
    array_for_each (module, &dump->modules)
        if (!program && strcmp(module->path, dump->summary.program) == 0)
            program = module;
    if (program) {
        program->is_program = true;
        dump->summary.program = program->path;
        find_link_maps(dump, program);
    }
    return find_unloaded_modules(dump, error);
}
