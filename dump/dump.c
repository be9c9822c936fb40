/* Opening a dump, and the answers that are ready once it is open. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/util.h"
#include "dump/contents.h"
#include "dump/pack/layout.h"

const char *dump_text(struct dump *dump, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    bool made = array_reserve(&dump->owned_text, 1) && vasprintf(&text, format, arguments) >= 0;
    va_end(arguments);
    return made ? dump->owned_text.items[dump->owned_text.count++] = text : "";
}

size_t thread_index(struct dump *dump, int tid, struct error *error)
{
    uint32_t number = map_get(&dump->thread_of_tid, tid);
    if (number)
        return number - 1;
    if (dump->threads.count == MAX_THREADS)
        error_set(error, "it has more than the limit of %d threads", MAX_THREADS);
    else if (array_push(&dump->traces, (struct thread_trace){0}) &&
             array_push(&dump->threads, (struct dump_thread){.tid = tid, .system_call = -1}) &&
             map_put(&dump->thread_of_tid, tid, dump->threads.count))
        return dump->threads.count - 1;
    else
        error_set(error, "out of memory");
    return SIZE_MAX;
}

void dump_pass_over(struct dump *dump, uint64_t size)
{
    enum {
        RESIDENT_SIZE = 16 << 20
    };
    if ((dump->passed_size += size) < RESIDENT_SIZE)
        return;
    dump->passed_size = 0;
    madvise((void *)dump->file.bytes, dump->file.size, MADV_DONTNEED);
}

bool dump_is_cut_short(const struct dump *dump)
{
    return dump->missing_size;
}

uint64_t dump_auxiliary(const struct dump *dump, uint64_t type)
{
    struct cursor entries = cursor_over(dump->summary.auxv, dump->summary.auxv_size);
    while (entries.left) {
        uint64_t its_type = cursor_uint(&entries, 8), value = cursor_uint(&entries, 8);
        if (its_type == type)
            return value;
    }
    return 0;
}

bool dump_add_notes(struct dump *dump, struct cursor notes, struct error *error)
{
    size_t first = dump->notes.count;
    return list_notes(dump, notes, error) && read_own_notes(dump, first, error) &&
           read_kernel_notes(dump, first, error);
}

bool dump_parse(struct dump *dump, struct cursor bytes, struct error *error)
{
    dump->core = bytes;
    if ((is_tar(dump->core) && !open_pack(dump, error)) || !read_core_layout(dump, error) ||
        !read_own_notes(dump, 0, error) || !read_kernel_notes(dump, 0, error))
        return false;
    if (!dump->threads.count)
        return FAIL(error, "it is a core with no threads; get another copy");
    if (dump->missing_size &&
        !array_push(&dump->warnings,
                    dump_text(dump,
                              "the core is cut short: %lu bytes of memory are missing and read as "
                              "unknown; check the core size limit and the free space",
                              dump->missing_size)))
        return FAIL_NO_MEMORY(error);
    return find_regions(dump, error);
}

static bool set_sysroot(struct dump *dump, const char *sysroot, struct error *error)
{
    struct stat status;
    AUTO_FREE char *absolute = realpath(sysroot, NULL);
    if (!absolute || stat(absolute, &status))
        return FAIL(error, "cannot open the sysroot %s: %m", sysroot);
    dump->search.sysroot = dump_text(dump, "%s", absolute);
    return S_ISDIR(status.st_mode) ||
           FAIL(error, "the sysroot %s is not a folder; name the folder that holds it", sysroot);
}

struct dump *dump_create(const struct dump_options *options, struct error *error)
{
    struct dump *dump = calloc(1, sizeof *dump);
    if (!dump) {
        error_set(error, "out of memory");
        return NULL;
    }
    dump->summary = (struct dump_summary){.program = "", .command_line = "", .backend = ""};
    if (!options || !options->sysroot || !options->sysroot[0] || set_sysroot(dump, options->sysroot, error))
        return dump;
    dump_close(dump);
    return NULL;
}

bool dump_load(struct dump *dump, const char *path, struct error *error)
{
    if (!file_open(path, &dump->file, error))
        return false;
    if (dump_parse(dump, cursor_over(dump->file.bytes, dump->file.size), error))
        return true;
    error_prefix(error, "%s", path);
    return false;
}

struct dump *dump_open(const char *path, const struct dump_options *options, struct error *error)
{
    struct dump *dump = dump_create(options, error);
    if (dump && dump_load(dump, path, error)) {
        if (find_modules(dump, error))
            return dump;
        error_prefix(error, "%s", path);
    }
    dump_close(dump);
    return NULL;
}

struct dump *dump_reopen(const struct dump *original, struct error *error)
{
    struct dump *dump = dump_create(&(struct dump_options){original->search.sysroot}, error);
    if (!dump)
        return NULL;
    dump->file = original->file;
    dump->shares_file = true;
    if (dump_parse(dump, cursor_over(dump->file.bytes, dump->file.size), error) && find_modules(dump, error))
        return dump;
    dump_close(dump);
    return NULL;
}

char *dump_debug_folders(const char *path, const struct dump_options *options, struct error *error)
{
    struct dump *dump = dump_create(options, error);
    char *folders = NULL;
    /* Unpacking a large core for nothing takes long. */
    if (dump && (!file_is_pack(path) || dump_load(dump, path, error)) &&
        !(folders = search_debug_folders(&dump->search)))
        error_set(error, "out of memory");
    dump_close(dump);
    return folders;
}

void dump_close(struct dump *dump)
{
    if (!dump)
        return;
    array_for_each (trace, &dump->traces)
        array_free(&trace->chunks);
    array_for_each (file, &dump->module_files)
        elf_file_close(file);
    array_for_each (packed, &dump->images)
        free(packed->bytes);
    array_for_each (packed, &dump->code)
        free(packed->bytes);
    array_for_each (text, &dump->owned_text)
        free(*text);
    void *arrays[] = {dump->notes.items,      dump->segments.items, dump->threads.items,
                      dump->traces.items,     dump->regions.items,  dump->modules.items,
                      dump->images.items,     dump->code.items,     dump->module_files.items,
                      dump->mappings.items,   dump->warnings.items, dump->mapped_files.items,
                      dump->owned_text.items, dump->locks.items,    dump->exposures.items};
    for (size_t i = 0; i < COUNT_OF(arrays); i++)
        free(arrays[i]);
    array_free(&dump->unloaded);
    array_free(&dump->past_code);
    array_free(&dump->vacated);
    array_free(&dump->loads);
    array_free(&dump->load_times);
    log_forget(&dump->log);
    map_free(&dump->thread_of_tid);
    search_free(&dump->search);
    if (!dump->shares_file)
        file_close(&dump->file);
    free(dump);
}

const struct dump_summary *dump_summary(const struct dump *dump)
{
    return &dump->summary;
}

const struct dump_exposure *dump_exposures(const struct dump *dump, size_t *count)
{
    *count = dump->exposures.count;
    return dump->exposures.items;
}

bool dump_is_indexed(const struct dump *dump)
{
    array_for_each (trace, &dump->traces)
        array_for_each (chunk, &trace->chunks)
            if (!chunk->note.index_size)
                return false;
    return dump->instruction_count;
}

const struct dump_lock *dump_locks(const struct dump *dump, size_t *count)
{
    *count = dump->locks.count;
    return dump->locks.items;
}

const struct dump_thread *dump_threads(const struct dump *dump, size_t *count)
{
    *count = dump->threads.count;
    return dump->threads.items;
}

const struct dump_region *dump_regions(const struct dump *dump, size_t *count)
{
    *count = dump->regions.count;
    return dump->regions.items;
}

const struct dump_module *dump_modules(const struct dump *dump, size_t *count)
{
    *count = dump->modules.count;
    return dump->modules.items;
}

const struct dump_region *dump_region_at(const struct dump *dump, uint64_t address)
{
    return array_find_range(&dump->regions, address);
}

bool region_may_be_generated(const struct dump_region *region)
{
    return !(region->flags & REGION_IMAGE) && strcmp(region->path, "[vdso]") != 0;
}

const struct dump_module *dump_module_at(const struct dump *dump, uint64_t address)
{
    return array_find_range(&dump->modules, address);
}

const char *dump_warning(const struct dump *dump, size_t index)
{
    return index < dump->warnings.count ? dump->warnings.items[index] : NULL;
}
