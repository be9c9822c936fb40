/* libarchive brings in libxml2 and ICU, which would add a fifth to the start of every command. So it is
 * loaded only for a pack. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/error.h"

/* clang-format off */
#define LIBARCHIVE_FUNCTIONS(X) \
    X(read_new) X(read_support_format_tar) X(read_open_memory) X(read_next_header) X(read_data_block) \
    X(read_header_position) X(read_free) \
    X(write_new) X(write_set_format_gnutar) X(write_set_bytes_per_block) X(write_open) X(write_header) \
    X(write_data) X(write_close) X(write_free) \
    X(entry_new) X(entry_pathname) X(entry_filetype) X(entry_hardlink) X(entry_sparse_count) X(entry_size) \
    X(entry_copy_pathname) X(entry_set_mode) X(entry_set_size) X(entry_free)
/* clang-format on */

/* Each member is the function archive_MEMBER. */
struct libarchive {
#define DECLARE(name) __typeof__(archive_##name) *(name);
    LIBARCHIVE_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* The library stays loaded, so there is nothing to free. */
bool libarchive_load(struct libarchive *functions, struct error *error);
