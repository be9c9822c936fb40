/* Opening a pack. Its dump is read in place, and its root goes to the cache, where GDB can read it too. */
#include <lzma.h>

#include "dump/contents.h"
#include "dump/core/cache.h"
#include "dump/pack/layout.h"
#include "dump/pack/tar.h"

#define MAX_ROOT_SIZE (UINT64_C(64) << 30)

static const char *name_in_pack(const struct tar_member *member)
{
    return member->name + (strncmp(member->name, "./", 2) == 0 ? 2 : 0);
}

/* NULL unless it is a file of the root. */
static const char *name_in_root(const struct tar_member *member)
{
    const char *name = name_in_pack(member);
    return member->is_file && strncmp(name, PACKED_ROOT, strlen(PACKED_ROOT)) == 0
               ? name + strlen(PACKED_ROOT)
               : NULL;
}

/* All is checked before anything is written. */
static bool check_members(struct dump *dump, struct cursor archive, uint64_t *checksum, struct error *error)
{
    uint64_t count = 0, size = 0;
    dump->core = (struct cursor){0};
    for (struct tar_member member; tar_next(&archive, &member);) {
        if (member.is_folder)
            continue;
        const char *name = name_in_pack(&member);
        if (!member.is_file || !is_inner_path(name))
            return FAIL(error,
                        "it holds %s, which is not a plain file inside it; make packs with `reverse pack`",
                        member.name);
        if (strcmp(name, PACKED_DUMP) == 0)
            dump->core = member.bytes;
        if (!name_in_root(&member))
            continue;
        if (++count > MAX_PACKED_FILES || (size += member.bytes.left) > MAX_ROOT_SIZE)
            return FAIL(error, "its files are more than the limit of %d, or of 64 GiB", MAX_PACKED_FILES);
        *checksum = lzma_crc64((const uint8_t *)name, strlen(name),
                               lzma_crc64(member.bytes.at, member.bytes.left, *checksum));
    }
    if (archive.overrun)
        return FAIL(error, "the pack is cut short or damaged; get another copy");
    return dump->core.left ||
           FAIL(error, "it is a tar archive, but not a pack; unpack it, and name the dump or core in it");
}

bool open_pack(struct dump *dump, struct error *error)
{
    struct cursor archive = dump->core;
    uint64_t checksum = 0;
    char folder[PATH_MAX];
    if (!check_members(dump, archive, &checksum, error) || !cache_folder("pack", checksum, folder, error))
        return false;
    for (struct tar_member member; tar_next(&archive, &member);)
        if (name_in_root(&member) && !cache_store(folder, name_in_root(&member), member.bytes, error))
            return false;
    dump->search.packed_root = dump_text(dump, "%s", folder);
    return true;
}
