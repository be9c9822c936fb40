/* The layout of an ELF core: its segments and its notes. */
#include "base/util.h"
#include "dump/contents.h"
#include "dump/core/directory.h"

#define CUT_SHORT                                                                                            \
    "the core is cut short or damaged, and its %s are missing; get another copy, or raise the core size "    \
    "limit"

static bool check_header(struct cursor file, Elf64_Ehdr *header, struct error *error)
{
    struct cursor start = file;
    if (!file.left)
        return FAIL(error, "it is empty, not a core; check the core size limit and the free space");
    if (file.left >= 2 && memcmp(file.at, "\x1f\x8b", 2) == 0)
        return FAIL(error, "it is compressed with gzip; unpack it with gunzip first");
    if (file.left < SELFMAG || memcmp(file.at, ELFMAG, SELFMAG) != 0)
        return FAIL(error,
                    "it is not a core or a dump (no ELF header); name a file that `reverse record`, the "
                    "kernel or gcore wrote");
    if (!cursor_read(&start, header, sizeof *header))
        return FAIL(error, CUT_SHORT, "headers");
    if (header->e_type != ET_CORE)
        return FAIL(error, "it is a program or library, not a core; record it with `reverse record`");
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != EM_X86_64)
        return FAIL(error, "it is a core of another architecture; only x86-64 is supported");
    return true;
}

/* The part of the file's bytes [offset, offset + size) that is there. */
static struct cursor stored_part(struct cursor file, uint64_t offset, uint64_t size)
{
    return offset < file.left ? cursor_over(file.at + offset, MIN(size, file.left - offset))
                              : (struct cursor){0};
}

bool list_notes(struct dump *dump, struct cursor notes, struct error *error)
{
    for (struct note note; note_next(&notes, &note);) {
        struct directory directory = {note.body};
        if (note.type == NOTE_DIRECTORY && strcmp(note.owner, NOTE_OWNER) == 0 &&
            !directory_open(&directory, note.body, &notes))
            continue;
        note.body = directory.entries;
        note.listed = directory.chunks;
        dump_pass_over(dump, note.body.left + note.listed.left);
        if (dump->notes.count == MAX_NOTES)
            return FAIL(error, "it has more than the limit of %d notes", MAX_NOTES);
        if (!array_push(&dump->notes, note))
            return FAIL_NO_MEMORY(error);
    }
    return !notes.overrun || FAIL(error, CUT_SHORT, "notes");
}

/* `room` keeps many headers from naming the same notes. */
static bool add_notes(struct dump *dump, const Elf64_Phdr *header, uint64_t *room, struct error *error)
{
    struct cursor notes = stored_part(dump->core, header->p_offset, header->p_filesz);
    if (notes.left != header->p_filesz || notes.left > *room)
        return FAIL(error, CUT_SHORT, "notes");
    *room -= notes.left;
    return list_notes(dump, notes, error);
}

static bool add_segment(struct dump *dump, const Elf64_Phdr *header, struct error *error)
{
    uint64_t size = MIN(header->p_memsz, UINT64_MAX - header->p_vaddr), stored = MIN(header->p_filesz, size);
    struct segment segment = {header->p_vaddr, header->p_vaddr + size, header->p_flags,
                              stored_part(dump->core, header->p_offset, stored)};
    dump->missing_size += stored - segment.bytes.left;
    return !size || array_push(&dump->segments, segment) || FAIL_NO_MEMORY(error);
}

/* A count above 65,534 stands in a section header. The kernel writes that last, so a core that is cut short
 * has lost it; but there the notes follow the program headers at once. */
static uint64_t count_segments(struct cursor file, const Elf64_Ehdr *header)
{
    struct cursor sections = stored_part(file, header->e_shoff, UINT64_MAX),
                  segments = stored_part(file, header->e_phoff, UINT64_MAX);
    Elf64_Shdr extension;
    Elf64_Phdr notes;
    if (header->e_phnum != PN_XNUM)
        return header->e_phnum;
    if (header->e_shoff && cursor_read(&sections, &extension, sizeof extension))
        return extension.sh_info;
    bool follows = cursor_read(&segments, &notes, sizeof notes) && notes.p_type == PT_NOTE &&
                   notes.p_offset > header->e_phoff;
    return follows ? (notes.p_offset - header->e_phoff) / sizeof notes : PN_XNUM;
}

bool read_core_layout(struct dump *dump, struct error *error)
{
    Elf64_Ehdr file_header;
    if (!check_header(dump->core, &file_header, error))
        return false;
    uint64_t count = count_segments(dump->core, &file_header), room = dump->core.left;
    if (count > MAX_SEGMENTS)
        return FAIL(error, "it has %lu segments, more than the limit of %d", count, MAX_SEGMENTS);
    struct cursor headers = stored_part(dump->core, file_header.e_phoff, count * sizeof(Elf64_Phdr));
    if (headers.left != count * sizeof(Elf64_Phdr) || file_header.e_phentsize != sizeof(Elf64_Phdr))
        return FAIL(error, CUT_SHORT, "headers");
    for (Elf64_Phdr header; cursor_read(&headers, &header, sizeof header);)
        if ((header.p_type == PT_NOTE && !add_notes(dump, &header, &room, error)) ||
            (header.p_type == PT_LOAD && !add_segment(dump, &header, error)))
            return false;
    array_sort(&dump->segments, compare_leading_numbers);
    return true;
}
