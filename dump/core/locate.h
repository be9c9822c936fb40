/* Finding binaries and debug files on this machine. A file of another build is never used. */
#pragma once

#include "dump/contents.h"
#include "dump/import/mapping_log.h"

/* The kernel marks the path of a file that was deleted or replaced. */
int length_without_deleted(const char *path);

/* What the dump holds of a file that has no build id. */
struct samples {
    ARRAY(struct sample {
        uint64_t file_offset;
        struct cursor bytes;
        bool may_be_patched;
    })
    list;
    uint32_t header_checksum; /* or 0 */
};

static inline void samples_free(struct samples *samples)
{
    array_free(&samples->list);
}

/* Finds the file, checks it against the module, and sets `file` or `problem`. `copy` is a place to try, or
 * "". */
void locate_module(struct dump *dump, struct dump_module *module, const char *copy, struct samples *samples,
                   struct elf_file *file);
/* The whole of the mapping's file, or of the vDSO; or nothing. With no build id, a file is not checked. */
struct cursor locate_image(struct search *search, const struct mapping *mapping, struct elf_file *file);
/* Likewise, but only if it is surely the one that was mapped. */
struct cursor locate_mapped_file(struct search *search, const struct code_mapping *mapping,
                                 struct elf_file *file);

bool locate_debug_file(struct search *search, const struct dump_module *module, const struct elf_file *file,
                       struct elf_file *debug);
/* The file in which dwz put what `debug` shares with others. */
bool locate_common_file(struct search *search, const struct elf_file *debug, struct elf_file *common);
/* A .dwo or .dwp file, which has no build id: `is_right` must check each candidate. `beside` is a file in
 * whose folder it may lie, or NULL. */
bool locate_split_file(struct search *search, const char *path, const char *beside, struct elf_file *file,
                       bool (*is_right)(void *context, const struct elf_file *file), void *context);
