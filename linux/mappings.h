/* What the name of a mapping tells. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* That of io_uring or AIO. */
static inline bool is_ring_of_requests(const char *path)
{
    return strstr(path, "anon_inode:[io_uring]") || strncmp(path, "/[aio]", 6) == 0;
}

static inline bool is_libc(const char *path)
{
    return strstr(path, "/libc.so") || strstr(path, "/libc-2.") || strstr(path, "/ld-musl-");
}
