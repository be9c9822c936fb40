#include "symbols/dwarf/versions.h"

#include "base/util.h"

static void ignore_error(Dwarf_Error error UNUSED, Dwarf_Ptr context UNUSED)
{
}

#ifdef DW_LIBDWARF_VERSION_MAJOR

/* These no longer take a handle of libelf's, and would read a named file into memory of their own. */
struct source {
    Dwarf_Obj_Access_Interface_a interface;
    Elf *elf;
    struct cursor bytes;
};

static int describe_section(void *object, Dwarf_Unsigned index, Dwarf_Obj_Access_Section_a *into,
                            int *error UNUSED)
{
    const struct source *source = object;
    GElf_Shdr header;
    size_t names;
    if (!gelf_getshdr(elf_getscn(source->elf, index), &header) || elf_getshdrstrndx(source->elf, &names))
        return DW_DLV_NO_ENTRY;
    bool is_stored = header.sh_type != SHT_NOBITS && header.sh_offset <= source->bytes.left &&
                     header.sh_size <= source->bytes.left - header.sh_offset;
    *into = (Dwarf_Obj_Access_Section_a){
        .as_name = is_stored ? elf_strptr(source->elf, names, header.sh_name) ?: "" : "",
        .as_type = header.sh_type,
        .as_flags = header.sh_flags,
        .as_addr = header.sh_addr,
        .as_offset = is_stored ? header.sh_offset : 0,
        .as_size = is_stored ? header.sh_size : 0,
        .as_link = header.sh_link,
        .as_info = header.sh_info,
        .as_addralign = header.sh_addralign,
        .as_entrysize = header.sh_entsize,
    };
    return DW_DLV_OK;
}

static int load_section(void *object, Dwarf_Unsigned index, Dwarf_Small **bytes, int *error)
{
    Dwarf_Obj_Access_Section_a section;
    if (describe_section(object, index, &section, error) != DW_DLV_OK || !section.as_size)
        return DW_DLV_NO_ENTRY;
    *bytes = (Dwarf_Small *)((const struct source *)object)->bytes.at + section.as_offset;
    return DW_DLV_OK;
}

static Dwarf_Small byte_order(void *object UNUSED)
{
    return DW_END_little;
}

static Dwarf_Small word_size(void *object UNUSED)
{
    return sizeof(uint64_t);
}

static Dwarf_Unsigned file_size(void *object)
{
    return ((const struct source *)object)->bytes.left;
}

static Dwarf_Unsigned count_sections(void *object)
{
    size_t count;
    return elf_getshdrnum(((const struct source *)object)->elf, &count) ? 0 : count;
}

Dwarf_Debug begin_dwarf(const struct elf_file *file, void **source)
{
    static const Dwarf_Obj_Access_Methods_a methods = {
        describe_section, byte_order, word_size, word_size, file_size, count_sections, load_section};
    struct source *own = *source = file->elf ? malloc(sizeof *own) : NULL;
    if (!own)
        return NULL;
    *own = (struct source){{own, &methods}, file->elf, cursor_over(file->file.bytes, file->file.size)};
    Dwarf_Debug dwarf = NULL;
    return dwarf_object_init_b(&own->interface, ignore_error, NULL, DW_GROUPNUMBER_ANY, &dwarf, NULL) ==
                   DW_DLV_OK
               ? dwarf
               : NULL;
}

#else

Dwarf_Debug begin_dwarf(const struct elf_file *file, void **source)
{
    Dwarf_Debug dwarf = NULL;
    *source = NULL;
    bool opened = file->elf && dwarf_elf_init_b(file->elf, DW_DLC_READ, DW_GROUPNUMBER_ANY, ignore_error,
                                                NULL, &dwarf, NULL) == DW_DLV_OK;
    return opened ? dwarf : NULL;
}

#endif
