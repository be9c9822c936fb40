/* Executables, libraries and debug files. */
#include "base/util.h"
#include "tests/dump/inputs.h"

enum {
    TEXT = 1,
    BUILD_ID,
    NAMES,
    SECTION_COUNT,
};

struct image {
    Elf64_Ehdr header;
    Elf64_Phdr notes;
    Elf64_Shdr sections[SECTION_COUNT];
    char names[40];
    uint8_t text[4];
    struct {
        Elf64_Nhdr header;
        char owner[4];
        uint8_t id[4];
    } note;
};

#define SECTION(name, type, flags, member)                                                                   \
    {                                                                                                        \
        name, type, flags, .sh_offset = offsetof(struct image, member), .sh_size = sizeof whole.member       \
    }

static const struct image whole = {
    {{ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
     ET_DYN,
     EM_X86_64,
     EV_CURRENT,
     .e_phoff = offsetof(struct image, notes),
     offsetof(struct image, sections),
     .e_ehsize = sizeof(Elf64_Ehdr),
     sizeof(Elf64_Phdr),
     1,
     sizeof(Elf64_Shdr),
     SECTION_COUNT,
     NAMES},
    {PT_NOTE, .p_offset = offsetof(struct image, note), .p_filesz = sizeof whole.note},
    {[TEXT] = SECTION(1, SHT_PROGBITS, SHF_EXECINSTR, text),
     SECTION(7, SHT_NOTE, 0, note),
     SECTION(26, SHT_STRTAB, 0, names)},
    "\0.text\0.note.gnu.build-id\0.shstrtab",
    {1, 2, 3, 4},
    {{4, 4, NT_GNU_BUILD_ID}, "GNU", {0x01, 0x23, 0xab, 0xff}},
};

static struct elf_file borrowed(const struct image *image)
{
    struct elf_file file = {0};
    elf_file_borrow(guarded(image, sizeof *image).at, sizeof *image, &file);
    return file;
}

static void assert_build_id(const struct image *image, const char *expected)
{
    CLEANUP(elf_file_close) struct elf_file file = borrowed(image);
    assert_non_null(file.elf);
    assert_string_equal(file.build_id, expected);
}

TEST(the_build_id_is_in_a_segment_or_a_section)
{
    struct image stripped = whole, debug = whole;
    stripped.header.e_shoff = stripped.header.e_shnum = stripped.header.e_shstrndx = 0;
    assert_build_id(&stripped, "0123abff");
    debug.notes.p_offset = UINT64_MAX;
    assert_build_id(&debug, "0123abff");
}

TEST(a_bad_build_id_is_none)
{
    struct image image = whole;
    image.note.owner[0] = 'g';
    assert_build_id(&image, "");
    image = whole;
    image.note.header.n_descsz = 5;
    assert_build_id(&image, "");
    char text[BUILD_ID_TEXT_SIZE] = "";
    build_id_to_text(cursor_over(&whole, BUILD_ID_TEXT_SIZE / 2 + 1), text);
    assert_string_equal(text, "");
}

TEST(sections_are_found_by_name)
{
    CLEANUP(elf_file_close) struct elf_file file = borrowed(&whole);
    struct cursor text = elf_file_section_bytes(&file, ".text");
    assert_int_equal(text.left, sizeof whole.text);
    assert_memory_equal(text.at, whole.text, text.left);
    assert_int_equal(elf_file_section_bytes(&file, ".tex").left, 0);
    assert_false(elf_file_has_dwarf(&file) || elf_file_lacks_code(&file));
}

TEST(a_section_without_its_bytes_gives_none)
{
    struct image images[] = {whole, whole, whole};
    images[0].sections[TEXT].sh_type = SHT_NOBITS;
    images[1].sections[TEXT].sh_flags |= SHF_COMPRESSED;
    images[2].sections[TEXT].sh_size = sizeof whole;
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        CLEANUP(elf_file_close) struct elf_file file = borrowed(&images[i]);
        assert_int_equal(elf_file_section_bytes(&file, ".text").left, 0);
        assert_int_equal(elf_file_lacks_code(&file), i == 0);
    }
}

TEST(other_architectures_are_refused)
{
    struct image images[] = {whole, whole, whole};
    images[0].header.e_machine = EM_AARCH64;
    images[1].header.e_ident[EI_CLASS] = ELFCLASS32;
    images[2].header.e_ident[EI_MAG1] = 'e';
    for (size_t i = 0; i < COUNT_OF(images); i++) {
        assert_null(borrowed(&images[i]).elf);
        assert_int_equal(image_program_headers(cursor_over(&images[i], sizeof whole)).left, 0);
    }
}

TEST(the_last_note_needs_no_padding)
{
    struct writer notes = {0};
    writer_add_note(&notes, "OWNER", 1, "abcde", 5);
    writer_add_note(&notes, "", 2, "f", 1);
    struct cursor rest = guarded(notes.notes.items, notes.notes.count - 3);
    struct note note;
    assert_true(note_next(&rest, &note) && note.body.left == 5);
    assert_string_equal(note.owner, "OWNER");
    assert_true(note_next(&rest, &note) && note.type == 2 && *note.body.at == 'f');
    assert_false(note_next(&rest, &note) || rest.overrun);
    rest = guarded(notes.notes.items, notes.notes.count - 4);
    assert_true(note_next(&rest, &note) && !note_next(&rest, &note) && rest.overrun);
    writer_free(&notes);
}

/* libelf reads headers in place, so the start is kept aligned. */
static void try_as_file(const uint8_t *bytes, size_t size)
{
    struct cursor input = guarded(bytes, size & -8);
    CLEANUP(elf_file_close) struct elf_file file = {0};
    if (!elf_file_borrow(input.at, input.left, &file))
        return;
    assert_int_equal(strspn(file.build_id, "0123456789abcdef"), strlen(file.build_id));
    struct cursor parts[] = {elf_file_section_bytes(&file, ".text"), image_program_headers(input)};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        while (parts[i].left)
            (void)*(const volatile uint8_t *)cursor_take(&parts[i], 1);
    elf_file_lacks_code(&file);
}

TEST(damage_is_survived)
{
    try_damaged(&(byte_array){(uint8_t *)&whole, sizeof whole}, 20000, try_as_file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_build_id_is_in_a_segment_or_a_section),
        cmocka_unit_test(a_bad_build_id_is_none),
        cmocka_unit_test(sections_are_found_by_name),
        cmocka_unit_test(a_section_without_its_bytes_gives_none),
        cmocka_unit_test(other_architectures_are_refused),
        cmocka_unit_test(the_last_note_needs_no_padding),
        cmocka_unit_test(damage_is_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
