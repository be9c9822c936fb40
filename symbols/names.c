/* Names from ELF symbol tables, and for the stubs that call into libraries. */
#include <stdio.h>

#include "base/util.h"
#include "symbols/module_symbols.h"
#include "symbols/rust_names.h"

enum {
    OLD_VERSION = 0x8000 /* of a symbol that is kept for programs linked long ago */
};

char *__cxa_demangle(const char *name, char *buffer, size_t *size, int *status);

/* Users know a function by its exported name with the fewest underscores, and then the shortest. */
static uint8_t rank_of(const GElf_Sym *entry, const char *name, bool is_old)
{
    return 16 * (GELF_ST_BIND(entry->st_info) == STB_LOCAL) + 2 * MIN(strspn(name, "_"), 3) +
           8 * (is_old || strchr(name, '@')) + (GELF_ST_BIND(entry->st_info) == STB_WEAK);
}

static void read_table(struct module_symbols *module, const struct elf_file *file, const char *section)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_file_section(file, section, &header), NULL);
    GElf_Shdr versions_header;
    Elf_Data *versions = data && header.sh_type == SHT_DYNSYM
                             ? elf_getdata(elf_file_section(file, ".gnu.version", &versions_header), NULL)
                             : NULL;
    GElf_Sym entry;
    for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
        GElf_Versym version = 0;
        gelf_getversym(versions, i, &version);
        const char *name = elf_strptr(file->elf, header.sh_link, entry.st_name);
        unsigned type = GELF_ST_TYPE(entry.st_info);
        if (!name || !name[0] || entry.st_shndx == SHN_UNDEF || entry.st_shndx == SHN_ABS ||
            (type != STT_FUNC && type != STT_OBJECT && type != STT_NOTYPE))
            continue;
        struct symbol symbol = {entry.st_value, entry.st_value + entry.st_size, name,
                                .rank = rank_of(&entry, name, version & OLD_VERSION),
                                .is_function = type == STT_FUNC};
        if (!array_push(&module->named, symbol) ||
            (symbol.is_function && entry.st_size && !array_push(&module->functions, symbol)))
            return;
    }
}

/* Maps each slot of the global offset table to the index of its symbol. */
static void read_relocations(const struct elf_file *file, const char *section, struct map *slots)
{
    GElf_Shdr header;
    Elf_Data *data = elf_getdata(elf_file_section(file, section, &header), NULL);
    GElf_Rela entry;
    for (int i = 0; data && gelf_getrela(data, i, &entry); i++)
        if (GELF_R_SYM(entry.r_info) && !map_put(slots, entry.r_offset, GELF_R_SYM(entry.r_info)))
            return;
}

static void read_stubs(struct module_symbols *module, const char *section, const struct map *slots)
{
    GElf_Shdr header, table;
    Elf_Data *code = elf_getdata(elf_file_section(module->file, section, &header), NULL);
    Elf_Data *symbols = elf_getdata(elf_file_section(module->file, ".dynsym", &table), NULL);
    size_t size = code && header.sh_entsize == 8 ? 8 : 16;
    for (size_t at = 0; code && code->d_buf && symbols && at + size <= code->d_size; at += size) {
        const uint8_t *stub = (const uint8_t *)code->d_buf + at;
        const uint8_t *jump = memmem(stub, size - 4, "\xff\x25", 2); /* jmp *slot(%rip) */
        if (!jump)
            continue;
        int32_t distance;
        memcpy(&distance, jump + 2, sizeof distance);
        uint64_t start = header.sh_addr + at;
        uint32_t index = map_get(slots, start + (jump + 6 - stub) + distance);
        GElf_Sym entry;
        const char *name = index && gelf_getsym(symbols, index, &entry)
                               ? elf_strptr(module->file->elf, table.sh_link, entry.st_name)
                               : NULL;
        if (name &&
            !array_push(&module->functions, (struct symbol){start, start + size, name, .is_stub = true}))
            return;
    }
}

static int by_address_and_rank(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    int longer = (int)strnlen(a->name, UINT8_MAX) - (int)strnlen(b->name, UINT8_MAX);
    return compare_leading_numbers(a, b) ?: a->rank - b->rank ?: longer ?: strcmp(a->name, b->name);
}

static int by_name_and_rank(const void *left, const void *right)
{
    const struct symbol *a = left, *b = right;
    return strcmp(a->name, b->name) ?: a->rank - b->rank;
}

static void read_names(struct module_symbols *module)
{
    if (module->has_names)
        return;
    module->has_names = true;
    read_table(module, module->file, ".dynsym");
    read_table(module, module->debug_file.elf ? &module->debug_file : module->file, ".symtab");
    CLEANUP(map_free) struct map slots = {0};
    read_relocations(module->file, ".rela.plt", &slots);
    read_relocations(module->file, ".rela.dyn", &slots);
    read_stubs(module, ".plt", &slots);
    read_stubs(module, ".plt.sec", &slots);
    read_stubs(module, ".plt.got", &slots);

    array_sort(&module->named, by_name_and_rank);
    array_sort(&module->functions, by_address_and_rank);
    size_t kept = 0;
    array_for_each (function, &module->functions)
        if (!kept || module->functions.items[kept - 1].start != function->start)
            module->functions.items[kept++] = *function;
    module->functions.count = kept;
}

const symbol_array *module_functions(struct module_symbols *module)
{
    read_names(module);
    return &module->functions;
}

struct symbol *function_at(struct module_symbols *module, uint64_t address)
{
    read_names(module);
    return array_find_range(&module->functions, address);
}

struct symbol *data_at(struct module_symbols *module, uint64_t address)
{
    read_names(module);
    struct symbol *best = NULL;
    array_for_each (symbol, &module->named)
        if (!symbol->is_function && address >= symbol->start && address < symbol->end &&
            (!best || symbol->rank < best->rank))
            best = symbol;
    return best;
}

const struct symbol *symbol_named(struct module_symbols *module, const char *name)
{
    read_names(module);
    const struct symbol *symbols = module->named.items;
    size_t index = FIRST_WHERE(i, module->named.count, strcmp(symbols[i].name, name) >= 0);
    return index < module->named.count && strcmp(symbols[index].name, name) == 0 ? &symbols[index] : NULL;
}

char *demangled(const char *name)
{
    return rust_demangled(name)
               ?: strncmp(name, "_Z", 2) == 0 ? __cxa_demangle(name, NULL, NULL, NULL)
                                              : NULL;
}

const char *shown_name(struct symbol *symbol)
{
    bool is_mangled = strncmp(symbol->name, "_Z", 2) == 0 || strncmp(symbol->name, "_R", 2) == 0;
    if (!symbol->shown_name && (is_mangled || symbol->is_stub)) {
        AUTO_FREE char *plain = demangled(symbol->name);
        if (asprintf(&symbol->shown_name, "%s%s", plain ?: symbol->name, symbol->is_stub ? "@plt" : "") < 0)
            symbol->shown_name = NULL;
    }
    return symbol->shown_name ?: symbol->name;
}

void free_names(struct module_symbols *module)
{
    array_for_each (function, &module->functions)
        free(function->shown_name);
    array_for_each (symbol, &module->named)
        free(symbol->shown_name);
    array_free(&module->functions);
    array_free(&module->named);
}

uint64_t function_offset_in_file(const char *path, const char *name)
{
    CLEANUP(elf_file_close) struct elf_file file;
    CLEANUP(free_names) struct module_symbols module = {&file};
    const struct symbol *symbol = elf_file_open(path, &file) ? symbol_named(&module, name) : NULL;
    struct cursor headers = image_program_headers(cursor_over(file.file.bytes, file.file.size));
    for (Elf64_Phdr segment; symbol && cursor_read(&headers, &segment, sizeof segment);)
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
            symbol->start - segment.p_vaddr < segment.p_filesz)
            return segment.p_offset + (symbol->start - segment.p_vaddr);
    return 0;
}
