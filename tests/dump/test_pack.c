/* Writing packs, and opening them. */
#include <ftw.h>
#include <stdio.h>

#include "base/util.h"
#include "dump/pack/layout.h"
#include "dump/pack/writer.h"
#include "tests/dump/inputs.h"

enum {
    /* In a tar header. */
    SIZE_OFFSET = 124,
    CHECKSUM_OFFSET = 148,
    KIND_OFFSET = 156,
    LINK_OFFSET = 157,
};

static char folder[PATH_MAX / 4], path[PATH_MAX / 2], cache[PATH_MAX / 2];

static int make_folder(void **state UNUSED)
{
    snprintf(folder, sizeof folder, "%s/test_pack-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(folder))
        return 1;
    snprintf(path, sizeof path, "%s/pack", folder);
    snprintf(cache, sizeof cache, "%s/cache", folder);
    return setenv("XDG_CACHE_HOME", cache, true);
}

static int remove_entry(const char *name, const struct stat *status UNUSED, int kind UNUSED,
                        struct FTW *place UNUSED)
{
    return remove(name);
}

static int remove_folder(void **state UNUSED)
{
    return nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* The tar archive of the file `name`, a core and the file "root/last". */
static byte_array archive_with(const char *name)
{
    struct writer notes = {0};
    add_status(&notes, CORE_TID, 0);
    byte_array core = core_of(&notes), archive = {0};
    struct error error;
    CLEANUP(staged_discard) struct staged_dump staged = {0};
    struct pack_writer *writer = pack_writer_open(path, &error);
    assert_true(writer && pack_writer_add(writer, name, cursor_over("text", 4), -1) &&
                pack_writer_add(writer, PACKED_DUMP, cursor_over(core.items, core.count), -1) &&
                pack_writer_add(writer, "root/last", cursor_over("", 0), -1) &&
                pack_writer_stage(writer, &staged) && staged_publish(&staged, path, &error));
    pack_writer_close(writer);
    array_free(&core);
    CLEANUP(file_close) struct file file = {0};
    assert_true(file_is_pack(path) && file_open(path, &file, &error) && !unlink(path));
    append(&archive, file.bytes, file.size);
    return archive;
}

static void set_field(uint8_t *header, size_t offset, const char *text)
{
    memcpy(header + offset, text, strlen(text) + 1);
    memset(header + CHECKSUM_OFFSET, ' ', 8);
    unsigned sum = 0;
    for (size_t i = 0; i < TAR_BLOCK; i++)
        sum += header[i];
    snprintf((char *)header + CHECKSUM_OFFSET, 8, "%06o", sum);
}

/* It frees the archive. */
static void assert_nothing_unpacked(byte_array archive, const char *cause)
{
    assert_refused(archive.items, archive.count, cause);
    assert_int_not_equal(access(cache, F_OK), 0);
    array_free(&archive);
}

TEST(a_pack_gives_its_dump_and_its_root)
{
    char long_name[400];
    snprintf(long_name, sizeof long_name, "%0200d/%0150d", 1, 2);
    const char *names[] = {"bin/a", "not UTF-8 \xff\n", long_name};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char name[PATH_MAX];
        snprintf(name, sizeof name, PACKED_ROOT "%s", names[i]);
        byte_array archive = archive_with(name);
        struct error error;
        struct dump *dump = parse(archive.items, archive.count, &error);
        assert_non_null(dump);
        assert_int_equal(dump->threads.items->tid, CORE_TID);
        snprintf(name, sizeof name, "%s/%s", dump->search.packed_root, names[i]);
        CLEANUP(file_close) struct file file = {0};
        assert_true(file_map(name, &file, &error) && file.size == 4);
        assert_memory_equal(file.bytes, "text", 4);
        dump_close(dump);
        array_free(&archive);
    }
}

TEST(a_cut_is_noticed_even_between_members)
{
    byte_array archive = archive_with("root/a");
    for (size_t size = TAR_BLOCK; size < archive.count - TAR_BLOCK; size += 64)
        assert_refused(archive.items, size, "cut short");
    archive.count = TAR_BLOCK;
    assert_nothing_unpacked(archive, "cut short");
}

TEST(a_damaged_header_is_noticed)
{
    byte_array archive = archive_with("root/a");
    archive.items[2 * TAR_BLOCK + 1] ^= 1;
    assert_nothing_unpacked(archive, "damaged");
    archive = archive_with("root/a");
    set_field(archive.items, SIZE_OFFSET, "77777777777");
    assert_nothing_unpacked(archive, "damaged");
}

TEST(names_stay_inside_the_pack)
{
    const char *names[] = {"/root/a", "root/../a", "root//a", "../a", "root/a/.."};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_nothing_unpacked(archive_with(names[i]), "not a plain file inside it");
    char name[MAX_PACKED_NAME + 8];
    snprintf(name, sizeof name, PACKED_ROOT "%0*d", MAX_PACKED_NAME, 0);
    assert_nothing_unpacked(archive_with(name), "damaged");
}

TEST(links_and_devices_are_refused)
{
    for (const char *kind = "12346"; *kind; kind++) {
        byte_array archive = archive_with("root/a");
        archive.items[KIND_OFFSET] = *kind;
        set_field(archive.items, LINK_OFFSET, "root/last");
        assert_nothing_unpacked(archive, "it holds root/a, which is not a plain file");
    }
}

TEST(an_unfinished_pack_never_appears)
{
    struct error error;
    struct pack_writer *writer = pack_writer_open(path, &error);
    assert_true(pack_writer_add(writer, PACKED_DUMP, cursor_over("text", 4), -1));
    pack_writer_close(writer);
    assert_int_not_equal(access(path, F_OK), 0);
}

TEST(damage_is_survived)
{
    byte_array archive = archive_with("root/a");
    try_damaged(&archive, 1000, try_as_dump);
    array_free(&archive);
}

#define IN_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_FOLDER(a_pack_gives_its_dump_and_its_root),
        IN_FOLDER(a_cut_is_noticed_even_between_members),
        IN_FOLDER(a_damaged_header_is_noticed),
        IN_FOLDER(names_stay_inside_the_pack),
        IN_FOLDER(links_and_devices_are_refused),
        IN_FOLDER(an_unfinished_pack_never_appears),
        IN_FOLDER(damage_is_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
