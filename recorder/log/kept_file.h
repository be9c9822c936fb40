/* A file that has been mapped, with the bytes that it had then. They are in the file for as long as its stamp
 * stays, and some are copied.
 *
 * Forked processes share these, and all processes share those of the system's files. Any of the monitor's
 * threads may call these functions. */
#pragma once

#include <sys/stat.h>

#include "recorder/log/spans.h"

struct kept_file {
    char *path;
    struct stat stamp;
    bool is_of_system; /* such files are replaced, and not changed in place */

    /* The rest is private. */
    int descriptor; /* while anyone holds it open */
    unsigned users, holders;
    span_array copied; /* by offset; the bias leads to the copy */
    ARRAY(uint8_t *) copies;
};

/* Opens the regular file with that stamp through `link`. NULL if it cannot, and errno says why. */
struct kept_file *kept_file_open(const char *link, const struct stat *stamp);
/* One with only a name. */
struct kept_file *kept_file_name(const char *path);
/* One with only a part, from that offset on: what the process whose /proc/PID/mem this is has in `range`. */
struct kept_file *kept_file_from_memory(const char *path, uint64_t offset, int memory, struct span range);
/* Each user may hold it open, as the first three functions' caller does. */
void kept_file_share(struct kept_file *file, bool holds_open);
bool kept_file_reopen(struct kept_file *file, const char *link);
void kept_file_close(struct kept_file *file);
void kept_file_release(struct kept_file *file);

/* Around a fork. */
void kept_files_lock(void);
void kept_files_unlock(void);

bool is_system_path(const char *path);
/* Whether some process has it open to write, if that can be told. */
bool file_has_writer(int descriptor);
bool is_same_file(const struct stat *one, const struct stat *other);
bool is_same_stamp(const struct stat *one, const struct stat *other);

/* These need it open, unless the bytes are copied. */

/* By its stamp, and by the copies within the range. */
bool kept_file_is_unchanged(struct kept_file *file, uint64_t start, uint64_t end);
bool kept_file_has_writer(const struct kept_file *file);
bool kept_file_is_in_memory(const struct kept_file *file);
bool kept_file_copy(struct kept_file *file, uint64_t start, uint64_t end);
/* Zeros follow its end. */
bool kept_file_read(struct kept_file *file, uint64_t offset, uint8_t *into, size_t size);
