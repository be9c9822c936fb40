/* libdwarf crashes on the index of a .dwp file. So a unit is read from a private mapping of the file, in
 * which the section headers are narrowed to that unit's parts, as if it were a .dwo file. */
#include <sys/mman.h>

#include "base/util.h"
#include "symbols/module_symbols.h"

enum {
    COLUMN_KINDS = 9
};

/* By version of the index: GNU's, then that of DWARF 5. */
static const char *const column_sections[2][COLUMN_KINDS] = {
    {NULL, ".debug_info.dwo", NULL, ".debug_abbrev.dwo", ".debug_line.dwo", ".debug_loc.dwo",
     ".debug_str_offsets.dwo"},
    {NULL, ".debug_info.dwo", NULL, ".debug_abbrev.dwo", ".debug_line.dwo", ".debug_loclists.dwo",
     ".debug_str_offsets.dwo", NULL, ".debug_rnglists.dwo"},
};

/* A size of 0 hides the section. */
static void narrow(const struct elf_file *package, uint8_t *copy, const char *name, uint64_t offset,
                   uint64_t size)
{
    GElf_Shdr header;
    Elf_Scn *section = name ? elf_file_section(package, name, &header) : NULL;
    uint64_t place = ((const Elf64_Ehdr *)copy)->e_shoff + elf_ndxscn(section) * sizeof header;
    if (!section || place > package->file.size - sizeof header)
        return;
    bool fits = offset + size <= header.sh_size && !(header.sh_flags & SHF_COMPRESSED);
    header.sh_offset += offset;
    header.sh_size = fits ? size : 0;
    header.sh_name = header.sh_size ? header.sh_name : 0;
    memcpy(copy + place, &header, sizeof header);
}

/* Counting from 1; or 0. */
static uint64_t row_of(struct cursor *index, uint64_t slot_count, Dwarf_Sig8 signature)
{
    struct cursor signatures = cursor_slice(index, 8 * slot_count),
                  rows = cursor_slice(index, 4 * slot_count);
    while (rows.left) {
        uint64_t row = cursor_uint(&rows, 4);
        if (memcmp(cursor_take(&signatures, 8), &signature, 8) == 0 && row)
            return row;
    }
    return 0;
}

bool open_packaged_unit(const struct elf_file *package, Dwarf_Sig8 signature, struct elf_file *unit)
{
    struct cursor index = elf_file_section_bytes(package, ".debug_cu_index");
    uint64_t version = cursor_uint(&index, 4), columns = cursor_uint(&index, 4),
             rows = cursor_uint(&index, 4);
    uint64_t row = row_of(&index, cursor_uint(&index, 4), signature);
    if (!row || row > rows || columns > COLUMN_KINDS)
        return false;
    struct cursor kinds = cursor_slice(&index, 4 * columns),
                  offsets = cursor_slice(&index, 4 * columns * rows);
    cursor_take(&offsets, 4 * columns * (row - 1));
    cursor_take(&index, 4 * columns * (row - 1));
    struct error ignored;
    if (!file_map(package->path, &unit->file, &ignored) || unit->file.size != package->file.size ||
        mprotect((void *)unit->file.bytes, unit->file.size, PROT_READ | PROT_WRITE)) {
        elf_file_close(unit);
        return false;
    }
    uint8_t *copy = (uint8_t *)unit->file.bytes;
    while (kinds.left) {
        uint64_t kind = cursor_uint(&kinds, 4), offset = cursor_uint(&offsets, 4);
        narrow(package, copy, column_sections[version == 5][kind < COLUMN_KINDS ? kind : 0], offset,
               cursor_uint(&index, 4));
    }
    static const char *const hidden[] = {".debug_cu_index", ".debug_tu_index", ".debug_types.dwo"};
    for (size_t i = 0; i < COUNT_OF(hidden); i++)
        narrow(package, copy, hidden[i], 0, 0);
    return elf_file_borrow(copy, unit->file.size, unit);
}
