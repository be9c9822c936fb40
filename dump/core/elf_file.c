#include "dump/core/elf_file.h"

#include <lzma.h>

#include <stdio.h>

#include "base/util.h"

bool note_next(struct cursor *notes, struct note *note)
{
    if (!notes->left)
        return false;
    uint64_t owner_size = cursor_uint(notes, 4), body_size = cursor_uint(notes, 4);
    note->type = cursor_uint(notes, 4);
    struct cursor owner = cursor_slice(notes, roundup(owner_size, 4));
    note->owner = cursor_string(&owner);
    note->body = cursor_slice(notes, body_size);
    cursor_take(notes, MIN(-body_size % 4, notes->left));
    return !notes->overrun;
}

void build_id_to_text(struct cursor bytes, char text[BUILD_ID_TEXT_SIZE])
{
    for (size_t i = 0; i < bytes.left && 2 * bytes.left < BUILD_ID_TEXT_SIZE; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes.at[i]);
}

void notes_find_build_id(struct cursor notes, char text[BUILD_ID_TEXT_SIZE])
{
    for (struct note note; note_next(&notes, &note);)
        if (note.type == NT_GNU_BUILD_ID && strcmp(note.owner, "GNU") == 0)
            build_id_to_text(note.body, text);
}

struct cursor image_program_headers(struct cursor start)
{
    Elf64_Ehdr header;
    struct cursor reading = start;
    if (!cursor_read(&reading, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64 ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN) || header.e_phentsize != sizeof(Elf64_Phdr))
        return (struct cursor){0};
    cursor_take(&start, header.e_phoff);
    return cursor_slice(&start, header.e_phnum * sizeof(Elf64_Phdr));
}

bool elf_file_borrow(const uint8_t *bytes, size_t size, struct elf_file *file)
{
    elf_version(EV_CURRENT);
    file->elf = size ? elf_memory((char *)bytes, size) : NULL;
    GElf_Ehdr header;
    if (!gelf_getehdr(file->elf, &header) || header.e_machine != EM_X86_64 ||
        gelf_getclass(file->elf) != ELFCLASS64) {
        elf_file_close(file);
        return false;
    }
    struct cursor headers = image_program_headers(cursor_over(bytes, size));
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        struct cursor notes = cursor_over(bytes, size);
        if (segment.p_type == PT_NOTE && cursor_take(&notes, segment.p_offset))
            notes_find_build_id(cursor_slice(&notes, segment.p_filesz), file->build_id);
    }
    /* In a debug file only the sections have true offsets. */
    GElf_Shdr section;
    struct cursor notes = cursor_over(bytes, size);
    if (elf_file_section(file, ".note.gnu.build-id", &section) && cursor_take(&notes, section.sh_offset))
        notes_find_build_id(cursor_slice(&notes, section.sh_size), file->build_id);
    return true;
}

bool elf_file_open(const char *path, struct elf_file *file)
{
    struct error ignored;
    *file = (struct elf_file){0};
    if (file_map(path, &file->file, &ignored) && elf_file_borrow(file->file.bytes, file->file.size, file) &&
        (file->path = realpath(path, NULL)))
        return true;
    elf_file_close(file);
    return false;
}

void elf_file_close(struct elf_file *file)
{
    elf_end(file->elf);
    free(file->path);
    file_close(&file->file);
    *file = (struct elf_file){0};
}

Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (!file->elf || elf_getshdrstrndx(file->elf, &names))
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const char *its_name =
            gelf_getshdr(section, header) ? elf_strptr(file->elf, names, header->sh_name) : NULL;
        if (its_name && strcmp(its_name, name) == 0 && header->sh_type != SHT_NOBITS)
            return section;
    }
    return NULL;
}

struct cursor elf_file_section_bytes(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section(file, name, &header);
    Elf_Data *data = section && !(header.sh_flags & SHF_COMPRESSED) ? elf_getdata(section, NULL) : NULL;
    return data && data->d_buf ? cursor_over(data->d_buf, data->d_size) : (struct cursor){0};
}

bool elf_file_names(const struct elf_file *file, const char *name)
{
    struct cursor names = elf_file_section_bytes(file, ".dynstr");
    return names.left && memmem(names.at, names.left, name, strlen(name) + 1);
}

bool elf_file_has_dwarf(const struct elf_file *file)
{
    GElf_Shdr header;
    return elf_file_section(file, ".debug_info", &header) || elf_file_section(file, ".zdebug_info", &header);
}

bool elf_file_lacks_code(const struct elf_file *file)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR)
            return header.sh_type == SHT_NOBITS;
    return false;
}

uint64_t image_base(uint64_t address, uint64_t file_offset, struct cursor headers)
{
    uint64_t first = 0;
    bool is_first = true;
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        if (segment.p_type != PT_LOAD)
            continue;
        first = is_first ? segment.p_vaddr - segment.p_offset : first;
        is_first = false;
        if (segment.p_flags & PF_X && file_offset < segment.p_offset + segment.p_filesz)
            return address - file_offset - (segment.p_vaddr - segment.p_offset - first);
    }
    return address - file_offset;
}

uint32_t image_header_checksum(struct cursor start)
{
    uint8_t page[PAGE_BYTES] = {0};
    cursor_read(&start, page, MIN(start.left, sizeof page));
    return lzma_crc32(page, sizeof page, 0);
}
