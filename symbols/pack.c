#include "symbols/pack.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <zstd.h>

#include "base/util.h"
#include "dump/core/cache.h"
#include "dump/core/locate.h"
#include "dump/pack/tar.h"
#include "symbols/module_symbols.h"

enum {
    BUFFER_SIZE = 1 << 17,
};

struct packing {
    const struct pack_options *options;
    struct error *error;
    struct dump *dump;
    struct symbols *symbols;
    struct staged_dump staged;
    ZSTD_CCtx *zstd;
    uint8_t *buffer;
    uint64_t size;
    ARRAY(const char *) names;
    byte_array header;
};

static void packing_free(struct packing *packing)
{
    symbols_close(packing->symbols);
    dump_close(packing->dump);
    staged_discard(&packing->staged);
    ZSTD_freeCCtx(packing->zstd);
    free(packing->buffer);
    array_free(&packing->names);
    array_free(&packing->header);
}

static void warn(const struct packing *packing, const char *text)
{
    if (packing->options->warn)
        packing->options->warn(packing->options->context, text);
}

static bool put(struct packing *packing, const void *bytes, size_t size, ZSTD_EndDirective step)
{
    ZSTD_inBuffer input = {bytes, size, 0};
    for (size_t left = 1; input.pos < size || (step == ZSTD_e_end && left);) {
        ZSTD_outBuffer output = {packing->buffer, BUFFER_SIZE, 0};
        if (ZSTD_isError(left = ZSTD_compressStream2(packing->zstd, &output, &input, step)))
            return FAIL_NO_MEMORY(packing->error);
        if (!write_sparse(packing->staged.descriptor, packing->buffer, output.pos, packing->size,
                          &packing->staged.disk_size) ||
            ftruncate(packing->staged.descriptor, packing->size += output.pos))
            return FAIL(packing->error, "cannot write: %m");
    }
    return true;
}

static bool put_zeros(struct packing *packing, uint64_t size, ZSTD_EndDirective step)
{
    static const uint8_t zeros[16 * PAGE_BYTES];
    for (; size > sizeof zeros; size -= sizeof zeros)
        if (!put(packing, zeros, sizeof zeros, ZSTD_e_continue))
            return false;
    return put(packing, zeros, size, step);
}

/* Reading a hole would fill memory with its zeros. `descriptor` is that of a file of just these bytes, or -1.
 */
static bool put_contents(struct packing *packing, struct cursor bytes, int descriptor)
{
    for (uint64_t at = 0; at < bytes.left;) {
        off_t found = lseek(descriptor, at, SEEK_DATA);
        uint64_t data = found >= 0 ? MIN((uint64_t)found, bytes.left) : errno == ENXIO ? bytes.left : at;
        uint64_t end = MIN((uint64_t)lseek(descriptor, data, SEEK_HOLE), bytes.left);
        if (!put_zeros(packing, data - at, ZSTD_e_continue) ||
            !put(packing, bytes.at + data, end - data, ZSTD_e_continue))
            return false;
        at = end;
    }
    return put_zeros(packing, -bytes.left % TAR_BLOCK, ZSTD_e_continue);
}

static bool put_member(struct packing *packing, const char *name, struct cursor bytes, int descriptor)
{
    packing->header.count = 0;
    if (!array_push(&packing->names, name) || !tar_add_header(&packing->header, name, bytes.left))
        return FAIL_NO_MEMORY(packing->error);
    if (packing->names.count > MAX_PACKED_FILES)
        return FAIL(packing->error, "it needs more than the limit of %d files", MAX_PACKED_FILES);
    return put(packing, packing->header.items, packing->header.count, ZSTD_e_continue) &&
           put_contents(packing, bytes, descriptor);
}

/* The name in the pack for a path, or NULL if it cannot have it. */
static const char *free_name(struct packing *packing, const char *path, const char *suffix)
{
    path += strspn(path, "/");
    const char *name =
        dump_text(packing->dump, PACKED_ROOT "%.*s%s", length_without_deleted(path), path, suffix);
    array_for_each (taken, &packing->names)
        if (strcmp(*taken, name) == 0)
            return NULL;
    return is_inner_path(name) && strlen(name) < MAX_TAR_NAME ? name : NULL;
}

static const char *name_by_build_id(struct packing *packing, const struct elf_file *file, const char *suffix)
{
    const char *id = file->build_id;
    return strlen(id) > 2
               ? free_name(packing, dump_text(packing->dump, "usr/lib/debug/.build-id/%.2s/%s", id, id + 2),
                           suffix)
               : NULL;
}

static bool put_file(struct packing *packing, const char *name, const struct elf_file *file)
{
    return !file->path || !name ||
           put_member(packing, name, cursor_over(file->file.bytes, file->file.size), -1);
}

static bool put_split_units(struct packing *packing, struct module_symbols *symbols)
{
    size_t missing = 0;
    for (size_t i = 0; i < symbols->units.count; i++) {
        const struct split_unit *split = split_unit_of(symbols, i);
        if (!split->path)
            continue;
        missing += !split->dwarf;
        if (split->file.path &&
            !put_file(packing,
                      free_name(packing, split->path, "") ?: free_name(packing, basename(split->path), ""),
                      &split->file))
            return false;
    }
    if (missing)
        warn(packing,
             dump_text(
                 packing->dump,
                 "%zu of the .dwo files of %s are missing or of another build, and their variables with them",
                 missing, symbols->module->path));
    return put_file(packing, free_name(packing, symbols->module->path, ".dwp"), &symbols->package);
}

static bool put_module(struct packing *packing, const struct dump_module *module)
{
    struct module_symbols *symbols = symbols_of(packing->symbols, module);
    const struct elf_file *debug = &symbols->debug_file;
    find_units(symbols);
    const char *beside =
        debug->path ? dump_text(packing->dump, "%.*s%s", (int)(basename(module->path) - module->path),
                                module->path, basename(debug->path))
                    : "";
    return put_file(packing,
                    free_name(packing, module->path, "") ?: name_by_build_id(packing, symbols->file, ""),
                    symbols->file) &&
           put_file(packing,
                    debug->build_id[0] ? name_by_build_id(packing, debug, ".debug")
                                       : free_name(packing, beside, ""),
                    debug) &&
           put_file(packing, name_by_build_id(packing, &symbols->common.file, ".debug"),
                    &symbols->common.file) &&
           put_split_units(packing, symbols);
}

static bool put_dump(struct packing *packing, const char *path)
{
    AUTO_CLOSE int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    char magic[SELFMAG];
    bool is_plain =
        read(descriptor, magic, sizeof magic) == sizeof magic && memcmp(magic, ELFMAG, SELFMAG) == 0;
    return put_member(packing, PACKED_DUMP, packing->dump->core, is_plain ? descriptor : -1);
}

static bool put_all(struct packing *packing, const char *dump_path, const char *path)
{
    if (!(packing->zstd = ZSTD_createCCtx()) || !(packing->buffer = malloc(BUFFER_SIZE)))
        return FAIL_NO_MEMORY(packing->error);
    if (access(path, F_OK) == 0)
        return FAIL(packing->error, "it exists; delete it, or choose another name");
    ZSTD_CCtx_setParameter(packing->zstd, ZSTD_c_checksumFlag, true);
    if (!staged_create(path, &packing->staged, packing->error) || !put_dump(packing, dump_path))
        return false;
    array_for_each (module, &packing->dump->modules) {
        if (module->problem)
            warn(packing, module->problem);
        if (!put_module(packing, module))
            return false;
    }
    return put_zeros(packing, 2 * TAR_BLOCK, ZSTD_e_end) &&
           staged_publish(&packing->staged, path, packing->error);
}

bool pack_dump(const char *dump_path, const struct pack_options *options, const char *path,
               struct error *error)
{
    CLEANUP(packing_free)
    struct packing packing = {options, error,
                              dump_open(dump_path, &(struct dump_options){options->sysroot}, error)};
    if (!packing.dump || !(packing.symbols = symbols_open(packing.dump, error)))
        return false;
    if (put_all(&packing, dump_path, path))
        return true;
    error_prefix(error, "%s", path);
    return false;
}
