/* What cores, executables and their images in memory share: segments and notes. */
#pragma once

#include <gelf.h>

#include "base/cursor.h"
#include "dump/core/file.h"

enum {
    BUILD_ID_TEXT_SIZE = 2 * 64 + 1
};

struct note {
    const char *owner;
    uint32_t type;
    struct cursor body;
    struct cursor listed; /* by a directory: the notes after it, which it stands for */
};

/* False at the end, or where the notes are malformed, which sets `overrun`. */
bool note_next(struct cursor *notes, struct note *note);

void build_id_to_text(struct cursor bytes, char text[BUILD_ID_TEXT_SIZE]);
/* Leaves `text` alone if there is none. */
void notes_find_build_id(struct cursor notes, char text[BUILD_ID_TEXT_SIZE]);

/* The program headers of the 64-bit ELF image that starts at `start`; none if it is not one. */
struct cursor image_program_headers(struct cursor start);

/* The address of a file's first byte, given where some of its code is mapped. */
uint64_t image_base(uint64_t address, uint64_t file_offset, struct cursor headers);
/* Of its first page, as note_mapping has it. */
uint32_t image_header_checksum(struct cursor start);

/* A zeroed one is absent. */
struct elf_file {
    struct file file;
    Elf *elf;
    char *path; /* absolute; NULL if it is only in memory */
    char build_id[BUILD_ID_TEXT_SIZE];
};

/* An x86-64 executable, library or debug file. */
bool elf_file_open(const char *path, struct elf_file *file);
/* The bytes must outlive it. */
bool elf_file_borrow(const uint8_t *bytes, size_t size, struct elf_file *file);
void elf_file_close(struct elf_file *file);

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
/* Nothing if it is compressed. */
struct cursor elf_file_section_bytes(const struct elf_file *file, const char *name);
/* Whether one of its dynamic symbols has a name that ends so. */
bool elf_file_names(const struct elf_file *file, const char *name);
bool elf_file_has_dwarf(const struct elf_file *file);
/* As a separate debug file does. */
bool elf_file_lacks_code(const struct elf_file *file);
/* A copy with its zstd sections unpacked. False if it has none. */
bool elf_file_expand(const struct elf_file *file, struct elf_file *expanded);
