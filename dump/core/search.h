/* The folders that a dump's files are looked for in, beside this machine's own. */
#pragma once

#include "base/array.h"
#include "dump/core/elf_file.h"

struct listed_file {
    char *path;
    char build_id[BUILD_ID_TEXT_SIZE];
    bool is_debug_file;
};

/* A zeroed one has none. */
struct search {
    const char *sysroot, *packed_root; /* or NULL */
    bool is_listed;
    ARRAY(struct listed_file) listed;
};

/* Lists the files with a build id under the sysroot, unless that is done. */
void search_list_sysroot(struct search *search);
/* The folders in which GDB finds the same debug files, each followed by a colon. To be freed; or NULL. */
char *search_debug_folders(struct search *search);
void search_free(struct search *search);
