/* The part of GNU tar's format that packs use: regular files, with names and sizes of any length. */
#pragma once

#include "base/array.h"
#include "base/cursor.h"

enum {
    TAR_BLOCK = 512,
    MAX_TAR_NAME = 2048,
};

struct tar_member {
    char name[MAX_TAR_NAME];
    bool is_file, is_folder;
    struct cursor bytes;
};

bool is_tar(struct cursor bytes);
/* False at the end, or where the archive is cut or damaged, which sets `overrun`. */
bool tar_next(struct cursor *archive, struct tar_member *member);

/* What goes before a file's bytes, which are padded to a whole block. False if memory ran out. */
bool tar_add_header(byte_array *into, const char *name, uint64_t size);
