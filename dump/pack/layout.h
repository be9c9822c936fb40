/* A pack is a dump with the binaries and debug files that it needs: a tar archive, compressed with zstd,
 * of the file "dump" and the folder "root", which is a sysroot. */
#pragma once

#define PACKED_DUMP "dump"
#define PACKED_ROOT "root/"

enum {
    MAX_PACKED_FILES = 1 << 17
};
