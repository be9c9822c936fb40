/* Loading drops only the section headers. The segments go back to their offsets, and sections are added for
 * what the program headers and the dynamic section point to. The stand-in has no build id: its sections
 * differ from the original's, and GDB would misplace that one's debug file. */
#include "symbols/stand_in.h"

#include "base/util.h"

enum {
    MAX_IMAGE_SIZE = 1 << 30,
    MAX_SEGMENTS_READ = 16,
    MAX_DYNAMIC_ENTRIES = 1 << 12,
    RELATIVE_4_BYTES = 0x1b, /* DW_EH_PE_pcrel | DW_EH_PE_sdata4 */
};

enum section {
    TEXT = 1,
    DATA,
    SYMBOLS,
    STRINGS,
    FRAMES,
    NAMES,
    SECTION_COUNT
};

static const char section_names[SECTION_COUNT][12] = {"",        ".text",     ".data",    ".dynsym",
                                                      ".dynstr", ".eh_frame", ".shstrtab"};

struct rebuilding {
    struct dump *dump;
    const struct dump_module *module;
    Elf64_Phdr loaded[MAX_SEGMENTS_READ]; /* the read-only ones that the dump has whole */
    size_t loaded_count;
    uint8_t *bytes;
    Elf64_Shdr sections[SECTION_COUNT];
};

/* From one of the file's addresses to the end of its segment. */
static struct cursor image_at(const struct rebuilding *rebuilding, uint64_t address)
{
    for (const Elf64_Phdr *segment = rebuilding->loaded;
         segment < rebuilding->loaded + rebuilding->loaded_count; segment++)
        if (address - segment->p_vaddr < segment->p_filesz)
            return cursor_over(rebuilding->bytes + segment->p_offset + (address - segment->p_vaddr),
                               segment->p_filesz - (address - segment->p_vaddr));
    return (struct cursor){0};
}

static void add_section(struct rebuilding *rebuilding, enum section which, uint32_t type, uint64_t address,
                        uint64_t size)
{
    struct cursor image = image_at(rebuilding, address);
    if (size && size <= image.left)
        rebuilding->sections[which] = (Elf64_Shdr){
            0,   type, SHF_ALLOC | (which == TEXT ? SHF_EXECINSTR : 0), address, image.at - rebuilding->bytes,
            size};
}

static void add_segment(struct rebuilding *rebuilding, const Elf64_Phdr *segment)
{
    if (segment->p_flags & PF_W) {
        rebuilding->sections[DATA] = (Elf64_Shdr){
            0, SHT_NOBITS, SHF_ALLOC | SHF_WRITE, segment->p_vaddr, segment->p_offset, segment->p_memsz};
    } else if (rebuilding->loaded_count < MAX_SEGMENTS_READ &&
               dump_read(rebuilding->dump, rebuilding->module->bias + segment->p_vaddr,
                         rebuilding->bytes + segment->p_offset, segment->p_filesz) == segment->p_filesz) {
        rebuilding->loaded[rebuilding->loaded_count++] = *segment;
        if (segment->p_flags & PF_X)
            add_section(rebuilding, TEXT, SHT_PROGBITS, segment->p_vaddr, segment->p_filesz);
    }
}

static void add_frames(struct rebuilding *rebuilding, uint64_t index_address)
{
    struct cursor index = image_at(rebuilding, index_address);
    if ((cursor_uint(&index, 4) >> 8 & 0xff) != RELATIVE_4_BYTES)
        return;
    uint64_t address = index_address + 4 + (int32_t)cursor_uint(&index, 4), size = 0;
    struct cursor entries = image_at(rebuilding, address);
    for (uint64_t length; (length = cursor_uint(&entries, 4)) && cursor_take(&entries, length);)
        size += 4 + length;
    add_section(rebuilding, FRAMES, SHT_PROGBITS, address, size);
}

/* 0 if it has no such entry. glibc adds the bias to some of those that are addresses. */
static uint64_t dynamic_value(const struct rebuilding *rebuilding, int64_t tag)
{
    const struct dump_module *module = rebuilding->module;
    Elf64_Dyn entry;
    for (size_t i = 0; i < MAX_DYNAMIC_ENTRIES &&
                       dump_read(rebuilding->dump, module->dynamic + i * sizeof entry, &entry,
                                 sizeof entry) == sizeof entry &&
                       entry.d_tag;
         i++)
        if (entry.d_tag == tag)
            return entry.d_un.d_val -
                   (entry.d_un.d_val >= module->start && entry.d_un.d_val < module->end ? module->bias : 0);
    return 0;
}

/* The symbol table has no stated size, and ends where the next table begins. */
static void add_symbols(struct rebuilding *rebuilding)
{
    static const int64_t neighbours[] = {DT_STRTAB, DT_HASH,    DT_GNU_HASH, DT_VERSYM,
                                         DT_VERDEF, DT_VERNEED, DT_RELA,     DT_JMPREL};
    uint64_t start = dynamic_value(rebuilding, DT_SYMTAB), size = UINT64_MAX;
    for (size_t i = 0; i < COUNT_OF(neighbours); i++)
        size = MIN(size, dynamic_value(rebuilding, neighbours[i]) - start);
    add_section(rebuilding, STRINGS, SHT_STRTAB, dynamic_value(rebuilding, DT_STRTAB),
                dynamic_value(rebuilding, DT_STRSZ));
    if (rebuilding->sections[STRINGS].sh_size)
        add_section(rebuilding, SYMBOLS, SHT_DYNSYM, start, size - size % sizeof(Elf64_Sym));
    Elf64_Shdr *table = &rebuilding->sections[SYMBOLS], *text = &rebuilding->sections[TEXT];
    table->sh_link = STRINGS;
    table->sh_info = 1;
    table->sh_entsize = sizeof(Elf64_Sym);
    for (uint8_t *at = rebuilding->bytes + table->sh_offset;
         at < rebuilding->bytes + table->sh_offset + table->sh_size; at += sizeof(Elf64_Sym)) {
        Elf64_Sym symbol;
        memcpy(&symbol, at, sizeof symbol);
        if (symbol.st_shndx != SHN_UNDEF && symbol.st_shndx < SHN_LORESERVE)
            symbol.st_shndx = symbol.st_value - text->sh_addr < text->sh_size ? TEXT : DATA;
        memcpy(at, &symbol, sizeof symbol);
    }
}

static void add_headers(struct rebuilding *rebuilding, uint64_t end)
{
    Elf64_Ehdr *header = (Elf64_Ehdr *)rebuilding->bytes;
    header->e_shoff = end;
    header->e_shentsize = sizeof(Elf64_Shdr);
    header->e_shnum = SECTION_COUNT;
    header->e_shstrndx = NAMES;
    rebuilding->sections[NAMES] = (Elf64_Shdr){0, SHT_STRTAB, .sh_offset = end + sizeof rebuilding->sections,
                                               .sh_size = sizeof section_names};
    for (size_t i = 0; i < SECTION_COUNT; i++)
        rebuilding->sections[i].sh_name = rebuilding->sections[i].sh_type ? i * sizeof *section_names : 0;
    memcpy(rebuilding->bytes + end, rebuilding->sections, sizeof rebuilding->sections);
    memcpy(rebuilding->bytes + end + sizeof rebuilding->sections, section_names, sizeof section_names);
}

bool make_stand_in(struct dump *dump, const struct dump_module *module, struct elf_file *file)
{
    struct rebuilding rebuilding = {dump, module};
    struct cursor start = {0};
    start.at = dump_memory(dump, module->start, &start.left);
    const struct cursor headers = image_program_headers(start);
    uint64_t end = 0, frame_index = 0;
    Elf64_Phdr segment;
    for (struct cursor rest = headers; cursor_read(&rest, &segment, sizeof segment);) {
        if (segment.p_type == PT_LOAD &&
            (segment.p_offset > MAX_IMAGE_SIZE || segment.p_filesz > MAX_IMAGE_SIZE))
            return false;
        end = segment.p_type == PT_LOAD ? MAX(end, roundup(segment.p_offset + segment.p_filesz, PAGE_BYTES))
                                        : end;
        frame_index = segment.p_type == PT_GNU_EH_FRAME ? segment.p_vaddr : frame_index;
    }
    if (!end || !(rebuilding.bytes =
                      file_allocate(end + sizeof rebuilding.sections + sizeof section_names, &file->file)))
        return false;
    for (struct cursor rest = headers; cursor_read(&rest, &segment, sizeof segment);)
        if (segment.p_type == PT_LOAD)
            add_segment(&rebuilding, &segment);
    if (!rebuilding.sections[TEXT].sh_size) {
        elf_file_close(file);
        return false;
    }
    add_frames(&rebuilding, frame_index);
    add_symbols(&rebuilding);
    add_headers(&rebuilding, end);
    return elf_file_borrow(rebuilding.bytes, file->file.size, file);
}
