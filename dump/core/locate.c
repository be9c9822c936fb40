#include "dump/core/locate.h"

#include <limits.h>
#include <lzma.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/text.h"
#include "base/util.h"
#include "dump/core/cache.h"
#include "dump/core/debuginfod.h"

struct hunt {
    struct search *search;
    const char *build_id;
    bool (*is_right)(void *context, const struct elf_file *file);
    void *context;
    struct elf_file *found;
    char other_build[PATH_MAX + BUILD_ID_TEXT_SIZE + 32];
};

__attribute__((format(printf, 2, 3))) static bool try_path(struct hunt *hunt, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    if (length >= PATH_MAX || !elf_file_open(path, hunt->found))
        return false;
    bool is_same_build = !hunt->build_id[0] || strcmp(hunt->found->build_id, hunt->build_id) == 0;
    if (is_same_build && hunt->is_right(hunt->context, hunt->found))
        return true;
    if (!is_same_build || !hunt->build_id[0])
        snprintf(hunt->other_build, sizeof hunt->other_build, "%s has %s%s", path,
                 hunt->found->build_id[0] ? "build id " : "none, and other contents", hunt->found->build_id);
    elf_file_close(hunt->found);
    return false;
}

static bool is_hex(const char *text)
{
    return strlen(text) > 2 && !text[strspn(text, "0123456789abcdef")];
}

static bool try_build_id(struct hunt *hunt, const char *root, const char *suffix)
{
    const char *id = hunt->build_id;
    return root && is_hex(id) &&
           (try_path(hunt, "%s/.build-id/%.2s/%s%s", root, id, id + 2, suffix) ||
            try_path(hunt, "%s/usr/lib/.build-id/%.2s/%s%s", root, id, id + 2, suffix) ||
            try_path(hunt, "%s/usr/lib/debug/.build-id/%.2s/%s%s", root, id, id + 2, suffix));
}

/* Whatever its name. */
static bool try_all_of_sysroot(struct hunt *hunt)
{
    if (!hunt->build_id[0])
        return false;
    search_list_sysroot(hunt->search);
    array_for_each (listed, &hunt->search->listed)
        if (strcmp(listed->build_id, hunt->build_id) == 0 && try_path(hunt, "%s", listed->path))
            return true;
    return false;
}

static bool try_server(struct hunt *hunt, enum debuginfod_file kind)
{
    AUTO_FREE char *path = is_hex(hunt->build_id) ? debuginfod_fetch(hunt->build_id, kind) : NULL;
    return path && try_path(hunt, "%s", path);
}

int length_without_deleted(const char *path)
{
    size_t length = strlen(path), mark = strlen(" (deleted)");
    return length > mark && strcmp(path + length - mark, " (deleted)") == 0 ? length - mark : length;
}

static int folder_length(const char *path)
{
    return basename(path) - path;
}

/* `perf record` keeps a copy of each binary that it saw. */
static bool try_perf_cache(struct hunt *hunt, const char *name)
{
    const char *home = secure_getenv("HOME"), *id = hunt->build_id;
    return home && is_hex(id) && try_path(hunt, "%s/.debug/.build-id/%.2s/%s/%s", home, id, id + 2, name);
}

static bool try_root(struct hunt *hunt, const char *root, const char *path)
{
    const char *name = basename(path);
    return root && (try_path(hunt, "%s/%.*s", root, length_without_deleted(path), path) ||
                    try_path(hunt, "%s/%.*s", root, length_without_deleted(name), name));
}

/* This machine's own file comes before the pack's, since GDB has its pretty printers. */
static bool hunt_module(struct hunt *hunt, const char *path, const char *copy)
{
    const char *sysroot = hunt->search->sysroot, *packed = hunt->search->packed_root;
    bool is_checked = hunt->build_id[0];
    return try_root(hunt, sysroot, path) || try_build_id(hunt, sysroot, "") ||
           (!is_checked && try_root(hunt, packed, path)) || (copy[0] && try_path(hunt, "%s", copy)) ||
           try_path(hunt, "%.*s", length_without_deleted(path), path) || try_root(hunt, packed, path) ||
           try_build_id(hunt, packed, "") || try_build_id(hunt, "", "") || try_perf_cache(hunt, "elf") ||
           try_all_of_sysroot(hunt) || try_server(hunt, DEBUGINFOD_EXECUTABLE);
}

static bool agrees(const struct samples *samples, const struct elf_file *file, bool with_patched)
{
    struct cursor whole = cursor_over(file->file.bytes, file->file.size);
    array_for_each (sample, &samples->list) {
        struct cursor rest = whole;
        /* A mapping's last page reaches beyond its file. */
        if ((with_patched || !sample->may_be_patched) &&
            (!cursor_take(&rest, sample->file_offset) ||
             memcmp(rest.at, sample->bytes.at, MIN(rest.left, sample->bytes.left)) != 0))
            return false;
    }
    return !samples->header_checksum || samples->header_checksum == image_header_checksum(whole);
}

/* A debug file has its binary's build id, and none of its code. `samples` may be NULL. */
static bool is_binary(void *samples, const struct elf_file *file)
{
    return !elf_file_lacks_code(file) && (!samples || agrees(samples, file, false));
}

void locate_module(struct dump *dump, struct dump_module *module, const char *copy, struct samples *samples,
                   struct elf_file *file)
{
    const char *id = module->build_id;
    struct hunt hunt = {&dump->search, id, is_binary, samples, file};
    if (hunt_module(&hunt, module->path, copy)) {
        /* GDB shows the path as it is. */
        char safe[PATH_MAX];
        bool is_copied = !text_is_printable(file->path) &&
                         cache_copy(file->path, cursor_over(file->file.bytes, file->file.size), safe);
        module->file = dump_text(dump, "%s", is_copied ? safe : file->path);
        if (!id[0] && !samples->list.count && !samples->header_checksum)
            module->problem = dump_text(
                dump, "no build id was recorded for %s, so the file is used unchecked", module->path);
        else if (!agrees(samples, file, true))
            module->problem =
                dump_text(dump,
                          "%s has no build id, and its code differs from the dump's: unless it "
                          "was patched as it ran, it was rebuilt, and its names and lines are wrong",
                          module->path);
    } else if (hunt.other_build[0]) {
        module->problem = dump_text(dump,
                                    "%s was rebuilt: the dump has build id %s, but %s; put the original in a "
                                    "folder and pass that as --sysroot",
                                    module->path, id[0] ? id : "(none)", hunt.other_build);
    } else {
        module->problem = dump_text(dump,
                                    "%s (build id %s) is missing; install it, or put it in a folder and pass "
                                    "that as --sysroot",
                                    module->path, id[0] ? id : "(none)");
    }
}

static struct cursor own_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
    return cursor_over(header, header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0);
}

struct cursor locate_image(struct search *search, const struct mapping *mapping, struct elf_file *file)
{
    struct hunt hunt = {search, mapping->build_id, is_binary, NULL, file};
    if (strcmp(mapping->path, "[vdso]") == 0) {
        struct cursor own = own_vdso();
        if (mapping->build_id[0] && elf_file_borrow(own.at, own.left, file) &&
            strcmp(file->build_id, mapping->build_id) == 0)
            return own;
        elf_file_close(file);
        if (!mapping->copy[0] || !try_path(&hunt, "%s", mapping->copy))
            try_perf_cache(&hunt, "vdso");
    } else if (mapping->path[0] == '/') {
        hunt_module(&hunt, mapping->path, mapping->copy);
    }
    return cursor_over(file->file.bytes, file->file.size);
}

struct cursor locate_mapped_file(struct search *search, const struct code_mapping *mapping,
                                 struct elf_file *file)
{
    struct cursor image =
        locate_image(search, &(struct mapping){{0}, mapping->path, mapping->build_id, ""}, file);
    struct stat status;
    bool is_sure = mapping->build_id[0] ||
                   (file->path && stat(file->path, &status) == 0 && status.st_ino == mapping->inode);
    return is_sure ? image : (struct cursor){0};
}

/* `context` is the checksum that it must have, or NULL. */
static bool is_debug_file(void *context, const struct elf_file *file)
{
    const uint32_t *checksum = context;
    GElf_Shdr header;
    return (elf_file_lacks_code(file) || elf_file_has_dwarf(file) ||
            elf_file_section(file, ".debug_str", &header)) &&
           (!checksum || lzma_crc32(file->file.bytes, file->file.size, 0) == *checksum);
}

static bool try_debug_link(struct hunt *hunt, const char *root, const char *binary, const char *name)
{
    int folder = folder_length(binary);
    return root && name[0] &&
           (try_path(hunt, "%s%.*s%s", root, folder, binary, name) ||
            try_path(hunt, "%s%.*s.debug/%s", root, folder, binary, name) ||
            try_path(hunt, "%s/usr/lib/debug%.*s%s", root, folder, binary, name));
}

static bool try_debug_folders(struct hunt *hunt)
{
    return try_build_id(hunt, hunt->search->sysroot, ".debug") || try_build_id(hunt, "", ".debug") ||
           try_build_id(hunt, hunt->search->packed_root, ".debug");
}

bool locate_debug_file(struct search *search, const struct dump_module *module, const struct elf_file *file,
                       struct elf_file *debug)
{
    struct cursor link = elf_file_section_bytes(file, ".gnu_debuglink");
    const char *name = basename(cursor_string(&link)),
               *id = module->build_id[0] ? module->build_id : file->build_id;
    cursor_take(&link, link.left - sizeof(uint32_t));
    uint32_t checksum = cursor_uint(&link, sizeof checksum);
    struct hunt hunt = {search, id, is_debug_file, id[0] ? NULL : &checksum, debug};
    return try_debug_folders(&hunt) || (file->path && try_debug_link(&hunt, "", file->path, name)) ||
           try_debug_link(&hunt, search->sysroot, module->path, name) ||
           try_debug_link(&hunt, search->packed_root, module->path, name) || try_all_of_sysroot(&hunt) ||
           try_server(&hunt, DEBUGINFOD_DEBUG_FILE);
}

bool locate_common_file(struct search *search, const struct elf_file *debug, struct elf_file *common)
{
    struct cursor link = elf_file_section_bytes(debug, ".gnu_debugaltlink");
    const char *name = cursor_string(&link);
    char id[BUILD_ID_TEXT_SIZE] = "";
    build_id_to_text(link, id);
    struct hunt hunt = {search, id, is_debug_file, NULL, common};
    int folder = name[0] == '/' || !debug->path ? 0 : folder_length(debug->path);
    return id[0] && (try_path(&hunt, "%.*s%s", folder, debug->path ?: "", name) ||
                     try_root(&hunt, search->sysroot, name) || try_debug_folders(&hunt) ||
                     try_all_of_sysroot(&hunt) || try_server(&hunt, DEBUGINFOD_DEBUG_FILE));
}

bool locate_split_file(struct search *search, const char *path, const char *beside, struct elf_file *file,
                       bool (*is_right)(void *context, const struct elf_file *file), void *context)
{
    struct hunt hunt = {search, "", is_right, context, file};
    return try_root(&hunt, search->sysroot, path) || try_path(&hunt, "%s", path) ||
           try_root(&hunt, search->packed_root, path) ||
           (beside && try_path(&hunt, "%.*s%s", folder_length(beside), beside, basename(path)));
}
