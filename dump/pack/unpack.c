/* Opening a pack. Its dump is read in place, and its root goes to the cache, where GDB can read it too. */
#include <lzma.h>

#include "base/util.h"
#include "dump/contents.h"
#include "dump/core/cache.h"
#include "dump/pack/layout.h"
#include "dump/pack/libarchive.h"

#define MAX_ROOT_SIZE (UINT64_C(64) << 30)
#define DAMAGED "the pack is cut short or damaged; get another copy"

struct root_file {
    char *name;
    struct cursor bytes;
};

struct pack {
    struct libarchive library;
    struct archive *reader;
    struct cursor whole, dump;
    ARRAY(struct root_file) root;
    uint64_t root_size, checksum;
};

static void pack_free(struct pack *pack)
{
    if (pack->reader)
        pack->library.read_free(pack->reader);
    array_for_each (file, &pack->root)
        free(file->name);
    array_free(&pack->root);
}

/* A reader of memory hands a member out as one block of that memory, unless the member is cut short. */
static bool find_contents(struct pack *pack, uint64_t size, struct cursor *bytes)
{
    const void *block = pack->whole.at;
    size_t block_size = 0;
    if (size && pack->library.read_data_block(pack->reader, &block, &block_size, &(la_int64_t){0}))
        return false;
    struct cursor rest = pack->whole;
    cursor_take(&rest, (uintptr_t)block - (uintptr_t)rest.at);
    *bytes = cursor_slice(&rest, size);
    return block_size == size && !rest.overrun;
}

static bool add_to_root(struct pack *pack, const char *name, struct cursor bytes, struct error *error)
{
    if (pack->root.count == MAX_PACKED_FILES || (pack->root_size += bytes.left) > MAX_ROOT_SIZE)
        return FAIL(error, "its files are more than the limit of %d, or of 64 GiB", MAX_PACKED_FILES);
    pack->checksum =
        lzma_crc64((const uint8_t *)name, strlen(name), lzma_crc64(bytes.at, bytes.left, pack->checksum));
    char *copy = array_reserve(&pack->root, 1) ? strdup(name + strlen(PACKED_ROOT)) : NULL;
    if (!copy)
        return FAIL_NO_MEMORY(error);
    pack->root.items[pack->root.count++] = (struct root_file){copy, bytes};
    return true;
}

static bool read_member(struct pack *pack, struct archive_entry *entry, struct error *error)
{
    const struct libarchive *library = &pack->library;
    const char *path = library->entry_pathname(entry);
    if (!path || strlen(path) >= MAX_PACKED_NAME)
        return FAIL(error, DAMAGED);
    if (library->entry_filetype(entry) == AE_IFDIR)
        return true;
    const char *name = path + (strncmp(path, "./", 2) == 0 ? 2 : 0);
    if (library->entry_filetype(entry) != AE_IFREG || library->entry_hardlink(entry) ||
        library->entry_sparse_count(entry) || !is_inner_path(name))
        return FAIL(error, "it holds %s, which is not a plain file inside it; make packs with `reverse pack`",
                    path);
    struct cursor bytes;
    if (!find_contents(pack, library->entry_size(entry), &bytes))
        return FAIL(error, DAMAGED);
    if (strcmp(name, PACKED_DUMP) == 0)
        pack->dump = bytes;
    return strncmp(name, PACKED_ROOT, strlen(PACKED_ROOT)) != 0 || add_to_root(pack, name, bytes, error);
}

static bool read_members(struct pack *pack, struct error *error)
{
    const struct libarchive *library = &pack->library;
    if (!(pack->reader = library->read_new()) || library->read_support_format_tar(pack->reader))
        return FAIL_NO_MEMORY(error);
    if (library->read_open_memory(pack->reader, pack->whole.at, pack->whole.left))
        return FAIL(error, DAMAGED);
    struct archive_entry *entry;
    int status;
    /* It warns of a name that the locale cannot show, and gives that name's bytes. */
    while ((status = library->read_next_header(pack->reader, &entry)) == ARCHIVE_OK || status == ARCHIVE_WARN)
        if (!read_member(pack, entry, error))
            return false;
    /* libarchive does without the closing block, but a pack that lacks it has lost members. */
    if (status != ARCHIVE_EOF ||
        (uint64_t)library->read_header_position(pack->reader) + TAR_BLOCK > pack->whole.left)
        return FAIL(error, DAMAGED);
    return pack->dump.left ||
           FAIL(error, "it is a tar archive, but not a pack; unpack it, and name the dump or core in it");
}

/* All is checked before anything is written. */
bool open_pack(struct dump *dump, struct error *error)
{
    CLEANUP(pack_free) struct pack pack = {.whole = dump->core};
    char folder[PATH_MAX];
    if (!libarchive_load(&pack.library, error) || !read_members(&pack, error) ||
        !cache_folder("pack", pack.checksum, folder, error))
        return false;
    array_for_each (file, &pack.root)
        if (!cache_store(folder, file->name, file->bytes, error))
            return false;
    dump->core = pack.dump;
    dump->search.packed_root = dump_text(dump, "%s", folder);
    return true;
}
