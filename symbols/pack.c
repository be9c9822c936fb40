#include "symbols/pack.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/util.h"
#include "dump/core/cache.h"
#include "dump/core/locate.h"
#include "dump/log/binaries.h"
#include "dump/pack/layout.h"
#include "dump/pack/writer.h"
#include "symbols/module_symbols.h"

struct packing {
    const struct pack_options *options;
    struct error *error;
    struct dump *dump;
    struct symbols *symbols;
    struct pack_writer *writer;
    ARRAY(const char *) names;
};

static void packing_free(struct packing *packing)
{
    symbols_close(packing->symbols);
    dump_close(packing->dump);
    pack_writer_close(packing->writer);
    array_free(&packing->names);
}

static void warn(const struct packing *packing, const char *text)
{
    if (packing->options->warn)
        packing->options->warn(packing->options->context, text);
}

static bool put_member(struct packing *packing, const char *name, struct cursor bytes, int descriptor)
{
    return array_push(&packing->names, name) ? pack_writer_add(packing->writer, name, bytes, descriptor)
                                             : FAIL_NO_MEMORY(packing->error);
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
    return is_inner_path(name) && strlen(name) < MAX_PACKED_NAME ? name : NULL;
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

static bool put_all(struct packing *packing, const char *dump_path, const char *path,
                    struct staged_dump *staged)
{
    if (!(packing->writer = pack_writer_open(path, packing->error)) || !put_dump(packing, dump_path))
        return false;
    const struct dump_module *module;
    for (size_t i = 0; (module = dump_module_numbered(packing->dump, i)); i++) {
        if (module->problem)
            warn(packing, module->problem);
        if (!put_module(packing, module))
            return false;
    }
    return pack_writer_stage(packing->writer, staged);
}

bool pack_stage(const char *dump_path, const struct pack_options *options, const char *path,
                struct staged_dump *staged, struct error *error)
{
    CLEANUP(packing_free)
    struct packing packing = {options, error,
                              dump_open(dump_path, &(struct dump_options){options->sysroot}, error)};
    if (!packing.dump || !(dump_add_logged_binaries(packing.dump) || FAIL_NO_MEMORY(error)) ||
        !(packing.symbols = symbols_open(packing.dump, error)))
        return false;
    if (put_all(&packing, dump_path, path, staged))
        return true;
    error_prefix(error, "%s", path);
    return false;
}

bool pack_dump(const char *dump_path, const struct pack_options *options, const char *path,
               struct error *error)
{
    if (access(path, F_OK) == 0)
        return FAIL(error, "%s: it exists; delete it, or choose another name", path);
    CLEANUP(staged_discard) struct staged_dump staged = {0};
    if (!pack_stage(dump_path, options, path, &staged, error))
        return false;
    if (staged_publish(&staged, path, error))
        return true;
    error_prefix(error, "%s", path);
    return false;
}
