#include "symbols/dwarf/line_files.h"

#include <zlib.h>

#include "base/util.h"
#include "symbols/dwarf/versions.h"

enum {
    BEST_ZLIB_RATIO = 1032,
    FIELDS_BEFORE_OPCODE_BASE = 5,
};

struct stored_lines find_stored_lines(const struct elf_file *file)
{
    GElf_Shdr section;
    bool is_old_form = elf_file_section(file, ".zdebug_line", &section);
    if (!is_old_form && !elf_file_section(file, ".debug_line", &section))
        return (struct stored_lines){0};
    struct cursor whole = cursor_over(file->file.bytes, file->file.size);
    cursor_take(&whole, section.sh_offset);
    struct stored_lines lines = {cursor_slice(&whole, section.sh_size)};
    Elf64_Chdr header;
    if (is_old_form && cursor_take(&lines.bytes, strlen("ZLIB")))
        lines.unpacked_size = __builtin_bswap64(cursor_uint(&lines.bytes, 8));
    else if (section.sh_flags & SHF_COMPRESSED && cursor_read(&lines.bytes, &header, sizeof header))
        lines.unpacked_size = header.ch_size;
    return lines;
}

static struct cursor plain_bytes(struct stored_lines *lines)
{
    uLongf size = lines->unpacked_size;
    if (size) {
        if (size / BEST_ZLIB_RATIO <= lines->bytes.left && array_reserve(&lines->unpacked, size) &&
            uncompress(lines->unpacked.items, &size, lines->bytes.at, lines->bytes.left) == Z_OK)
            lines->unpacked.count = size;
        lines->bytes = cursor_over(lines->unpacked.items, lines->unpacked.count);
        lines->unpacked_size = 0;
    }
    return lines->bytes;
}

struct line_files begin_line_files(struct stored_lines *lines, uint64_t offset)
{
    struct cursor section = plain_bytes(lines);
    cursor_take(&section, offset);
    uint64_t length = cursor_uint(&section, 4), width = length == UINT32_MAX ? 8 : 4;
    struct cursor table = cursor_slice(&section, width == 8 ? cursor_uint(&section, 8) : length);
    cursor_take(&table, 4); /* the version, and the sizes of addresses and segments */
    struct cursor header = cursor_slice(&table, cursor_uint(&table, width));
    cursor_take(&header, FIELDS_BEFORE_OPCODE_BASE);
    return (struct line_files){table, cursor_slice(&header, cursor_uint(&header, 1) - 1), 1};
}

uint64_t next_line_file(struct line_files *files)
{
    struct cursor *program = &files->program;
    while (program->left) {
        uint64_t opcode = cursor_uint(program, 1), file = files->file;
        if (opcode == DW_LNS_copy || opcode > files->operand_counts.left)
            return file;
        if (!opcode) {
            struct cursor extended = cursor_slice(program, cursor_uleb128(program));
            if (cursor_uint(&extended, 1) == DW_LNE_end_sequence) {
                files->file = 1;
                return file;
            }
        } else if (opcode == DW_LNS_set_file)
            files->file = cursor_uleb128(program);
        else if (opcode == DW_LNS_fixed_advance_pc)
            cursor_take(program, 2);
        else
            for (unsigned count = files->operand_counts.at[opcode - 1]; count; count--)
                cursor_uleb128(program);
    }
    return 0;
}
