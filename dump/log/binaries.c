#include "dump/log/binaries.h"

#include "base/util.h"
#include "dump/core/locate.h"

static const char *build_id_in_page(struct dump *dump, struct cursor page)
{
    char text[BUILD_ID_TEXT_SIZE] = "";
    struct cursor headers = image_program_headers(page);
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        struct cursor notes = page;
        if (segment.p_type == PT_NOTE && cursor_take(&notes, segment.p_offset))
            notes_find_build_id(cursor_slice(&notes, MIN(segment.p_filesz, notes.left)), text);
    }
    return dump_text(dump, "%s", text);
}

static bool has_same_file(const struct dump_module *a, const struct dump_module *b)
{
    int length = length_without_deleted(a->path);
    return length == length_without_deleted(b->path) && strncmp(a->path, b->path, length) == 0 &&
           strcmp(a->build_id, b->build_id) == 0;
}

static bool add_unloaded(struct dump *dump, struct dump_module module, struct cursor page)
{
    CLEANUP(samples_free) struct samples samples = {0};
    if (!module.build_id[0] && !array_push(&samples.list, (struct sample){0, page}))
        return false;
    struct elf_file file = {0};
    locate_module(dump, &module, "", &samples, &file);
    if (array_reserve(&dump->unloaded, 1) && array_push(&dump->module_files, file)) {
        dump->unloaded.items[dump->unloaded.count++] = module;
        return !module.problem || array_push(&dump->warnings, module.problem);
    }
    elf_file_close(&file);
    return false;
}

bool dump_find_binary(struct dump *dump, uint32_t file, uint64_t address, uint64_t offset, uint32_t *number)
{
    uint8_t bytes[PAGE_BYTES];
    uint64_t size = sizeof bytes;
    *number = NO_MODULE;
    if (file - 1 >= dump->log.paths.count || log_read_file(dump, file, 0, bytes, &size) != FILE_READ)
        return true;
    struct cursor page = cursor_over(bytes, size), headers = image_program_headers(page);
    if (!headers.left)
        return true;
    struct dump_module module = {.path = dump->log.paths.items[file - 1],
                                 .build_id = build_id_in_page(dump, page),
                                 .start = address ? image_base(address, offset, headers) : 0,
                                 .number = dump->module_files.count,
                                 .is_unloaded = true,
                                 .is_transient = true};
    measure_module(&module, headers);
    const struct dump_module *other;
    for (size_t i = 0; (other = dump_module_numbered(dump, i)); i++) {
        /* Without a build id, the file may have changed before it was loaded for good. */
        bool is_told_apart = module.build_id[0] || other->is_unloaded || !address;
        if (is_told_apart && (!address || other->start == module.start) && has_same_file(other, &module)) {
            *number = i;
            return true;
        }
    }
    if (dump->unloaded.count >= MAX_MODULES)
        return true;
    *number = module.number;
    return add_unloaded(dump, module, page);
}

bool dump_add_logged_binaries(struct dump *dump)
{
    for (uint32_t file = 1; file <= dump->log.paths.count; file++)
        if (!dump_find_binary(dump, file, 0, 0, &(uint32_t){0}))
            return false;
    return true;
}
