/* The file of each row of a DWARF 5 line table, read beside libdwarf.
 *
 * A sequence begins in file 1. Older releases of libdwarf begin it in file 0, which Clang also names on
 * purpose, so only the table's own bytes tell which is meant. */
#pragma once

#include "base/array.h"
#include "dump/core/elf_file.h"

/* A file's .debug_line. */
struct stored_lines {
    struct cursor bytes;
    uint64_t unpacked_size; /* 0 unless it is compressed */
    byte_array unpacked;
};

struct line_files {
    struct cursor program, operand_counts;
    uint64_t file;
};

struct stored_lines find_stored_lines(const struct elf_file *file);
struct line_files begin_line_files(struct stored_lines *lines, uint64_t offset);
/* That of the next row, or 0 if it cannot be read. */
uint64_t next_line_file(struct line_files *files);
