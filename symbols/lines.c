/* Source lines from DWARF, read one compilation unit at a time. */
#include "base/util.h"
#include "symbols/module_symbols.h"

/* DWARF 5's, which count from 0. */
static char *numbered_file(struct module_symbols *module, Dwarf_Die unit, uint64_t number)
{
    char **names;
    Dwarf_Signed count;
    if (dwarf_srcfiles(unit, &names, &count, NULL) != DW_DLV_OK)
        return NULL;
    char *name = number < (uint64_t)count ? strdup(names[number]) : NULL;
    while (count)
        dwarf_dealloc(module->lines, names[--count], DW_DLA_STRING);
    dwarf_dealloc(module->lines, names, DW_DLA_LIST);
    return name;
}

static const char *file_name_of(struct module_symbols *module, Dwarf_Die unit, Dwarf_Line line,
                                bool is_in_file_1, struct map *names)
{
    Dwarf_Unsigned number = 0;
    dwarf_line_srcfileno(line, &number, NULL);
    bool is_mistaken = is_in_file_1 && !number;
    number += is_mistaken;
    char *name;
    if (!map_get(names, number) && dwarf_linesrc(line, &name, NULL) == DW_DLV_OK) {
        AUTO_FREE char *copy = is_mistaken ? numbered_file(module, unit, number) : strdup(name);
        dwarf_dealloc(module->lines, name, DW_DLA_STRING);
        if (copy && array_reserve(&module->file_names, 1) &&
            map_put(names, number, module->file_names.count + 1))
            module->file_names.items[module->file_names.count++] = TAKE(copy);
    }
    uint32_t index = map_get(names, number);
    return index ? module->file_names.items[index - 1] : NULL;
}

/* At one address the end of a sequence comes first, and the last row counts. */
static int by_address(const void *left, const void *right)
{
    const struct line_row *a = left, *b = right;
    return compare_leading_numbers(a, b)
               ?: !!a->file != !!b->file ? !!a->file - !!b->file
                                         : (int)(a->order - b->order);
}

static void read_rows(struct module_symbols *module, struct unit *unit, Dwarf_Die entry, Dwarf_Line *lines,
                      size_t count, struct line_files files)
{
    CLEANUP(map_free) struct map names = {0};
    bool is_discarded = false, starts_sequence = true;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr address = 0;
        Dwarf_Unsigned number = 0;
        Dwarf_Bool ends = false;
        bool is_in_file_1 = next_line_file(&files) == 1;
        dwarf_lineaddr(lines[i], &address, NULL);
        dwarf_lineno(lines[i], &number, NULL);
        dwarf_lineendsequence(lines[i], &ends, NULL);
        /* The linker leaves the code that it dropped at address 0. */
        is_discarded = starts_sequence ? !address : is_discarded;
        bool repeats = !starts_sequence && unit->rows.count && array_last(&unit->rows).address == address;
        starts_sequence = ends;
        if (is_discarded)
            continue;
        unit->rows.count -= repeats;
        const char *file = ends ? NULL : file_name_of(module, entry, lines[i], is_in_file_1, &names);
        if (!array_push(&unit->rows, (struct line_row){address, file, number, i}))
            break;
    }
    array_sort(&unit->rows, by_address);
}

static void read_unit(struct module_symbols *module, struct unit *unit)
{
    Dwarf_Die entry;
    if (unit->is_read || dwarf_offdie_b(module->lines, unit->offset, true, &entry, NULL) != DW_DLV_OK)
        return;
    unit->is_read = true;
    Dwarf_Unsigned version;
    Dwarf_Small table_count;
    Dwarf_Line_Context table;
    if (dwarf_srclines_b(entry, &version, &table_count, &table, NULL) == DW_DLV_OK) {
        Dwarf_Line *lines;
        Dwarf_Signed count;
        Dwarf_Unsigned offset;
        struct line_files files = {0};
        if (version == 5 && dwarf_srclines_table_offset(table, &offset, NULL) == DW_DLV_OK)
            files = begin_line_files(&module->stored_lines, offset);
        if (dwarf_srclines_from_linecontext(table, &lines, &count, NULL) == DW_DLV_OK)
            read_rows(module, unit, entry, lines, count, files);
        dwarf_srclines_dealloc_b(table);
    }
    dwarf_dealloc(module->lines, entry, DW_DLA_DIE);
}

/* Returns its index plus 1, or 0. */
static uint32_t unit_at_offset(struct module_symbols *module, struct map *units, Dwarf_Off offset)
{
    if (!map_get(units, offset) && array_push(&module->units, (struct unit){offset}))
        map_put(units, offset, module->units.count);
    return map_get(units, offset);
}

static void read_listed_ranges(struct module_symbols *module, struct map *units)
{
    Dwarf_Arange *ranges;
    Dwarf_Signed count;
    if (dwarf_get_aranges(module->lines, &ranges, &count, NULL) != DW_DLV_OK)
        return;
    for (Dwarf_Signed i = 0; i < count; i++) {
        Dwarf_Unsigned segment, segment_size, length = 0;
        Dwarf_Addr start = 0;
        Dwarf_Off offset;
        dwarf_get_arange_info_b(ranges[i], &segment, &segment_size, &start, &length, &offset, NULL);
        uint32_t unit = start && length ? unit_at_offset(module, units, offset) : 0;
        if (unit && !array_push(&module->unit_ranges, (struct unit_range){start, start + length, unit - 1}))
            break;
    }
}

/* Clang lists no ranges, so its units are read at once. */
static void read_unlisted_units(struct module_symbols *module, struct map *units)
{
    for (Dwarf_Die entry; next_unit(module->lines, &entry);) {
        Dwarf_Off offset = 0;
        dwarf_dieoffset(entry, &offset, NULL);
        Dwarf_Half tag = 0;
        dwarf_tag(entry, &tag, NULL);
        dwarf_dealloc(module->lines, entry, DW_DLA_DIE);
        uint32_t index = map_get(units, offset) ? 0 : unit_at_offset(module, units, offset);
        /* Other kinds of unit borrow the line table of one that has code. */
        if (!index || (tag != DW_TAG_compile_unit && tag != DW_TAG_skeleton_unit))
            continue;
        struct unit *unit = &module->units.items[index - 1];
        read_unit(module, unit);
        uint64_t start = 0;
        array_for_each (row, &unit->rows) {
            if (!row->file && start &&
                !array_push(&module->unit_ranges, (struct unit_range){start, row->address, index - 1}))
                return;
            start = !row->file ? 0 : start ?: row->address;
        }
    }
}

void find_units(struct module_symbols *module)
{
    if (module->has_units)
        return;
    module->has_units = true;
    const struct elf_file *file = module->debug_file.elf ? &module->debug_file : module->file;
    const struct elf_file *readable = elf_file_has_dwarf(file) ? readable_form(module, file) : NULL;
    if (!readable || !(module->lines = open_dwarf(module, readable)))
        return;
    module->stored_lines = find_stored_lines(readable);
    open_common_file(module, file);
    CLEANUP(map_free) struct map units = {0};
    read_listed_ranges(module, &units);
    read_unlisted_units(module, &units);
    array_sort(&module->unit_ranges, compare_leading_numbers);
}

const struct line_row *line_at(struct module_symbols *module, uint64_t address)
{
    find_units(module);
    const struct unit_range *range = array_find_range(&module->unit_ranges, address);
    if (!range)
        return NULL;
    struct unit *unit = &module->units.items[range->unit];
    read_unit(module, unit);
    size_t after = FIRST_WHERE(i, unit->rows.count, unit->rows.items[i].address > address);
    return after && unit->rows.items[after - 1].file && unit->rows.items[after - 1].line
               ? &unit->rows.items[after - 1]
               : NULL;
}

void free_lines(struct module_symbols *module)
{
    free_outer_files(module);
    array_for_each (unit, &module->units)
        array_free(&unit->rows);
    array_for_each (name, &module->file_names)
        free(*name);
    array_free(&module->units);
    array_free(&module->unit_ranges);
    array_free(&module->file_names);
    array_free(&module->stored_lines.unpacked);
    if (module->lines)
        close_dwarf(module->lines);
    array_for_each (file, &module->expanded)
        elf_file_close(file);
    array_free(&module->expanded);
}
