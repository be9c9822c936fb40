#include "dump/core/search.h"

#include <fts.h>
#include <lzma.h>
#include <stdio.h>

#include "base/util.h"
#include "dump/core/cache.h"

enum {
    /* A whole system has its files under their own names, and is not worth reading. */
    MAX_LISTED_ENTRIES = 20000,
};

static void list_file(struct search *search, const char *path)
{
    CLEANUP(elf_file_close) struct elf_file file = {0};
    if (!elf_file_open(path, &file) || strlen(file.build_id) <= 2 || !array_reserve(&search->listed, 1))
        return;
    struct listed_file *listed = &search->listed.items[search->listed.count++];
    *listed = (struct listed_file){TAKE(file.path), .is_debug_file = elf_file_has_dwarf(&file)};
    memcpy(listed->build_id, file.build_id, sizeof file.build_id);
}

void search_list_sysroot(struct search *search)
{
    char *roots[] = {(char *)search->sysroot, NULL};
    FTS *walk = search->sysroot && !search->is_listed
                    ? fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_XDEV, NULL)
                    : NULL;
    search->is_listed = true;
    if (!walk)
        return;
    FTSENT *entry;
    for (size_t count = 0; count < MAX_LISTED_ENTRIES && (entry = fts_read(walk)); count++) {
        if (entry->fts_info == FTS_D && strcmp(entry->fts_name, ".build-id") == 0)
            fts_set(walk, entry, FTS_SKIP);
        else if (entry->fts_info == FTS_F || entry->fts_info == FTS_SL)
            list_file(search, entry->fts_path);
    }
    fts_close(walk);
}

/* GDB knows debug files only by the names that their build ids give them. */
static bool link_debug_files(struct search *search, char folder[PATH_MAX])
{
    struct error ignored;
    bool has_links = false;
    if (!search->sysroot)
        return false;
    search_list_sysroot(search);
    array_for_each (listed, &search->listed) {
        if (!listed->is_debug_file)
            continue;
        if (!has_links &&
            !cache_folder("links", lzma_crc64((const uint8_t *)search->sysroot, strlen(search->sysroot), 0),
                          folder, &ignored))
            break;
        char name[BUILD_ID_TEXT_SIZE + 32];
        snprintf(name, sizeof name, ".build-id/%.2s/%s.debug", listed->build_id, listed->build_id + 2);
        has_links |= cache_link(folder, name, listed->path);
    }
    return has_links;
}

char *search_debug_folders(struct search *search)
{
    char *text = NULL, links[PATH_MAX];
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream)
        return NULL;
    const char *roots[] = {search->sysroot, search->packed_root};
    for (size_t i = 0; i < COUNT_OF(roots); i++)
        if (roots[i])
            fprintf(stream, "%s:%s/usr/lib/debug:", roots[i], roots[i]);
    if (link_debug_files(search, links))
        fprintf(stream, "%s:", links);
    fclose(stream);
    return text;
}

void search_free(struct search *search)
{
    array_for_each (listed, &search->listed)
        free(listed->path);
    array_free(&search->listed);
}
