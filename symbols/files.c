/* The DWARF that lies outside a module's debug file: what dwz moved to a common file, and split units. */
#include <stdio.h>

#include "base/util.h"
#include "dump/core/locate.h"
#include "symbols/module_symbols.h"

Dwarf_Debug open_dwarf(struct module_symbols *module, const struct elf_file *file)
{
    return array_reserve(&module->dwarf_sources, 1)
               ? begin_dwarf(file, &module->dwarf_sources.items[module->dwarf_sources.count++])
               : NULL;
}

const struct elf_file *readable_form(struct module_symbols *module, const struct elf_file *file)
{
    struct elf_file expanded = {0};
    if (!array_reserve(&module->expanded, 1) || !elf_file_expand(file, &expanded))
        return file;
    module->expanded.items[module->expanded.count++] = expanded;
    return &array_last(&module->expanded);
}

void open_common_file(struct module_symbols *module, const struct elf_file *debug)
{
    if (locate_common_file(module->search, debug, &module->common.file) &&
        (module->common.dwarf = open_dwarf(module, readable_form(module, &module->common.file))))
        dwarf_set_tied_dbg(module->lines, module->common.dwarf, NULL);
}

static const char *string_of(Dwarf_Die entry, Dwarf_Half name)
{
    char *text;
    return dwarf_die_text(entry, name, &text, NULL) == DW_DLV_OK ? text : NULL;
}

/* What ties a skeleton to its split unit. DWARF 5 has it in the unit's header. */
static bool signature_of(Dwarf_Die entry, Dwarf_Sig8 *signature)
{
    Dwarf_Half version, size;
    Dwarf_Bool flag;
    Dwarf_Sig8 *found = NULL;
    Dwarf_Off offset;
    Dwarf_Unsigned length;
    if (dwarf_cu_header_basics(entry, &version, &flag, &flag, &size, &size, &size, &found, &offset, &length,
                               NULL) != DW_DLV_OK ||
        !found)
        return false;
    *signature = *found;
    return true;
}

/* Reads all the units' headers, which leaves libdwarf ready to start again. */
static Dwarf_Off find_unit(Dwarf_Debug dwarf, Dwarf_Sig8 wanted)
{
    Dwarf_Off found = 0;
    for (Dwarf_Die entry; next_unit(dwarf, &entry); dwarf_dealloc_die(entry)) {
        Dwarf_Sig8 signature;
        if (signature_of(entry, &signature) && memcmp(&signature, &wanted, sizeof wanted) == 0)
            dwarf_dieoffset(entry, &found, NULL);
    }
    return found;
}

bool next_unit(Dwarf_Debug dwarf, Dwarf_Die *entry)
{
    Dwarf_Unsigned next;
    return dwarf &&
           dwarf_next_cu_header_d(dwarf, true, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, &next, NULL,
                                  NULL) == DW_DLV_OK &&
           dwarf_siblingof_b(dwarf, NULL, true, entry, NULL) == DW_DLV_OK;
}

struct splitting {
    struct module_symbols *module;
    struct split_unit *split;
    Dwarf_Sig8 signature;
};

static bool has_unit(void *context, const struct elf_file *file)
{
    struct splitting *splitting = context;
    struct split_unit *split = splitting->split;
    GElf_Shdr header;
    if (elf_file_section(file, ".debug_cu_index", &header) ||
        !(split->dwarf = open_dwarf(splitting->module, file = readable_form(splitting->module, file))))
        return false;
    dwarf_set_tied_dbg(split->dwarf, splitting->module->lines, NULL);
    if (!(split->offset = find_unit(split->dwarf, splitting->signature)))
        close_dwarf(TAKE(split->dwarf));
    split->range_lists = elf_file_section_bytes(file, ".debug_rnglists.dwo");
    return split->offset;
}

static bool is_package_of_unit(void *context, const struct elf_file *package)
{
    struct splitting *splitting = context;
    struct elf_file *file = &splitting->split->file;
    if (open_packaged_unit(package, splitting->signature, file) && has_unit(splitting, file))
        return true;
    elf_file_close(file);
    return false;
}

static void find_in_package(struct splitting *splitting)
{
    struct module_symbols *module = splitting->module;
    const char *path = module->module->path;
    char package[PATH_MAX];
    snprintf(package, sizeof package, "%.*s.dwp", length_without_deleted(path), path);
    if (module->package.elf)
        is_package_of_unit(splitting, &module->package);
    else
        locate_split_file(module->search, package, module->file->path, &module->package, is_package_of_unit,
                          splitting);
}

static void find_split_unit(struct module_symbols *module, Dwarf_Die skeleton, struct split_unit *split)
{
    const char *name = string_of(skeleton, DW_AT_dwo_name) ?: string_of(skeleton, DW_AT_GNU_dwo_name);
    const char *folder = name && name[0] != '/' ? string_of(skeleton, DW_AT_comp_dir) : NULL;
    struct splitting splitting = {module, split};
    if (!name || !signature_of(skeleton, &splitting.signature))
        return;
    if (asprintf(&split->path, "%s%s%s", folder ?: "", folder ? "/" : "", name) < 0) {
        split->path = NULL;
        return;
    }
    Dwarf_Addr base = 0;
    dwarf_lowpc(skeleton, &base, NULL);
    split->base = base;
    if (!locate_split_file(module->search, split->path, module->file->path, &split->file, has_unit,
                           &splitting))
        find_in_package(&splitting);
}

const struct split_unit *split_unit_in(const struct module_symbols *module, Dwarf_Debug dwarf)
{
    uint32_t number = map_get(&module->unit_of_split, (uintptr_t)dwarf);
    return number ? module->units.items[number - 1].split : NULL;
}

const struct split_unit *split_unit_of(struct module_symbols *module, size_t index)
{
    static const struct split_unit none;
    struct unit *unit = &module->units.items[index];
    Dwarf_Die skeleton;
    if (!unit->split && (unit->split = calloc(1, sizeof *unit->split)) &&
        dwarf_offdie_b(module->lines, unit->offset, true, &skeleton, NULL) == DW_DLV_OK) {
        find_split_unit(module, skeleton, unit->split);
        if (unit->split->dwarf && !map_put(&module->unit_of_split, (uintptr_t)unit->split->dwarf, index + 1))
            close_dwarf(TAKE(unit->split->dwarf));
        dwarf_dealloc_die(skeleton);
    }
    return unit->split ?: &none;
}

static void close_file(Dwarf_Debug dwarf, struct elf_file *file)
{
    if (dwarf)
        close_dwarf(dwarf);
    elf_file_close(file);
}

void free_outer_files(struct module_symbols *module)
{
    array_for_each (unit, &module->units) {
        if (!unit->split)
            continue;
        close_file(unit->split->dwarf, &unit->split->file);
        free(unit->split->path);
        free(unit->split);
    }
    map_free(&module->unit_of_split);
    elf_file_close(&module->package);
    close_file(module->common.dwarf, &module->common.file);
}
