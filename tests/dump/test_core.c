/* The layout of a core: its header, segments and list of notes. */
#include <stdio.h>
#include <sys/mman.h>

#include "base/util.h"
#include "dump/core/file.h"
#include "tests/dump/inputs.h"

static byte_array core;

static int make_core(void **state UNUSED)
{
    struct writer notes = {0};
    add_status(&notes, CORE_TID, 0);
    core = core_of(&notes);
    return 0;
}

static int free_core(void **state UNUSED)
{
    array_free(&core);
    return 0;
}

static Elf64_Ehdr *header(void)
{
    return (Elf64_Ehdr *)core.items;
}

static Elf64_Phdr *segment(size_t index)
{
    return (Elf64_Phdr *)(header() + 1) + index;
}

/* How many bytes of the memory are known, all of which must be right. */
static size_t known_memory(size_t file_size, const char *warning)
{
    struct error error;
    struct dump *dump = parse(core.items, file_size, &error);
    assert_non_null(dump);
    uint8_t bytes[2 * CORE_MEMORY_SIZE];
    size_t count = dump_read(dump, CORE_MEMORY, bytes, sizeof bytes);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(bytes[i], i);
    assert_int_equal(!dump_warning(dump, 0), !warning);
    if (warning)
        assert_contains(dump_warning(dump, 0), warning);
    dump_close(dump);
    return count;
}

TEST(memory_reads_as_it_was_stored)
{
    assert_int_equal(known_memory(core.count, NULL), CORE_MEMORY_SIZE);
}

TEST(memory_that_was_left_out_is_unknown)
{
    segment(1)->p_filesz = 16;
    assert_int_equal(known_memory(core.count, NULL), 16);
}

TEST(stored_bytes_end_with_their_segment)
{
    segment(1)->p_memsz = 8;
    assert_int_equal(known_memory(core.count, NULL), 8);
}

TEST(a_cut_in_the_memory_loses_only_what_follows)
{
    assert_int_equal(known_memory(core.count - 10, "10 bytes of memory are missing"), CORE_MEMORY_SIZE - 10);
    segment(1)->p_offset = UINT64_MAX - 8;
    assert_int_equal(known_memory(core.count, "64 bytes of memory are missing"), 0);
}

TEST(a_cut_before_the_memory_is_refused)
{
    assert_refused(core.items, 0, "empty");
    for (size_t size = SELFMAG; size < segment(1)->p_offset; size++)
        assert_refused(core.items, size,
                       size < segment(0)->p_offset ? "headers are missing" : "notes are missing");
}

TEST(other_files_are_told_apart)
{
    assert_refused("\x1f\x8b....", 6, "gzip");
    assert_refused("#!/bin/sh\n", 10, "no ELF header");
    header()->e_machine = EM_AARCH64;
    assert_refused(core.items, core.count, "another architecture");
    header()->e_type = ET_DYN;
    assert_refused(core.items, core.count, "a program or library");
}

TEST(a_core_needs_a_thread)
{
    segment(0)->p_filesz = 0;
    assert_refused(core.items, core.count, "no threads");
}

TEST(a_large_count_of_segments_stands_in_a_section)
{
    size_t size = core.count;
    header()->e_phnum = PN_XNUM;
    header()->e_shoff = size;
    APPEND(&core, Elf64_Shdr, .sh_info = 2);
    assert_int_equal(known_memory(core.count, NULL), CORE_MEMORY_SIZE);
    /* The kernel writes that section last. */
    assert_int_equal(known_memory(size, NULL), CORE_MEMORY_SIZE);
    core.count = size;
    APPEND(&core, Elf64_Shdr, .sh_info = UINT32_MAX);
    assert_refused(core.items, core.count, "more than the limit");
}

TEST(segments_cannot_share_their_notes)
{
    *segment(1) = *segment(0);
    assert_refused(core.items, core.count, "notes are missing");
}

TEST(damage_is_survived)
{
    try_damaged(&core, 20000, try_as_dump);
}

#define WITH_CORE(test) cmocka_unit_test_setup_teardown(test, make_core, free_core)

static void only_holes_are_known_to_be_zero(void **state UNUSED)
{
    const size_t half = 8 << 20;
    char path[32];
    struct error error;
    AUTO_CLOSE int descriptor = memfd_create("sparse", MFD_CLOEXEC);
    assert_true(pwrite(descriptor, "x", 1, (off_t)half) == 1 &&
                ftruncate(descriptor, (off_t)(2 * half)) == 0);
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    CLEANUP(file_close) struct file file;
    assert_true(file_map(path, &file, &error));
    assert_int_equal(file_count_zeros(&file, file.bytes + 5), half - 5);
    assert_int_equal(file_count_zeros(&file, file.bytes + half), 0);
    assert_int_equal(file_count_zeros(&file, file.bytes + 2 * half - 1), 1);
    assert_int_equal(file_count_zeros(&file, (const uint8_t *)path), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_CORE(memory_reads_as_it_was_stored),
        WITH_CORE(memory_that_was_left_out_is_unknown),
        WITH_CORE(stored_bytes_end_with_their_segment),
        WITH_CORE(a_cut_in_the_memory_loses_only_what_follows),
        WITH_CORE(a_cut_before_the_memory_is_refused),
        WITH_CORE(other_files_are_told_apart),
        WITH_CORE(a_core_needs_a_thread),
        WITH_CORE(a_large_count_of_segments_stands_in_a_section),
        WITH_CORE(segments_cannot_share_their_notes),
        WITH_CORE(damage_is_survived),
        cmocka_unit_test(only_holes_are_known_to_be_zero),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
