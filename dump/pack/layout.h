/* A pack is a dump with the binaries and debug files that it needs: a tar archive, compressed with zstd,
 * of the file "dump" and the folder "root", which is a sysroot. */
#pragma once

#include "base/cursor.h"

#define PACKED_DUMP "dump"
#define PACKED_ROOT "root/"

enum {
    MAX_PACKED_FILES = 1 << 17,
    MAX_PACKED_NAME = 2048,
    TAR_BLOCK = 512,
    TAR_MAGIC_OFFSET = 257,
};

static inline bool is_tar(struct cursor bytes)
{
    return bytes.left >= TAR_BLOCK && memcmp(bytes.at + TAR_MAGIC_OFFSET, "ustar", 5) == 0;
}
