/* The user's cache folder, for files that GDB must find on disk. It may be deleted at any time. */
#pragma once

#include <limits.h>

#include "base/cursor.h"
#include "base/error.h"

/* A folder that only the user can enter, named after what it is for and a checksum of its contents. */
bool cache_folder(const char *kind, uint64_t checksum, char folder[PATH_MAX], struct error *error);

/* A relative path with no "..", which so stays inside the folder that it is joined to. */
bool is_inner_path(const char *name);

/* Each makes the folders on the way, and replaces whatever else had the name. */
bool cache_store(const char *folder, const char *name, struct cursor bytes, struct error *error);
bool cache_link(const char *folder, const char *name, const char *target);

/* Stores a file in a folder of its own, under a name like that of `path` that is safe to show. */
bool cache_copy(const char *path, struct cursor bytes, char copy[PATH_MAX]);
