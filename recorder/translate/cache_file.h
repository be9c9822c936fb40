/* Keeping caches on disk for later recordings, in a folder that only the user can enter.
 *
 * A file's name stands for all that its translations depend on, beside the units' own stamps: the program,
 * the options, this build of the monitor, and this boot of the machine. A file that fails its checksum is
 * deleted. Those that were used longest ago make room for new ones. */
#pragma once

#include <limits.h>

#include "recorder/recorder.h"
#include "recorder/translate/cache.h"

/* A zeroed one keeps nothing. */
struct cache_files {
    uint64_t limit; /* of their sizes together */
    uint64_t key;
    char folder[PATH_MAX];
};

void cache_files_init(struct cache_files *files, const struct record_options *options,
                      struct logging logging);
/* A descriptor, or -1. */
int cache_file_open(const struct cache_files *files, uint64_t program);
/* Into a new cache, which stays so if the file is damaged. */
void cache_file_read(const struct cache_files *files, uint64_t program, int file, struct cache *cache);
/* For a cache that its process has left. It does nothing unless that has much more than the file. */
void cache_file_write(const struct cache_files *files, uint64_t program, struct cache *cache);
void cache_files_trim(const struct cache_files *files);
