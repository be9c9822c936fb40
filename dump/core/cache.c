#include "dump/core/cache.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <lzma.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/util.h"
#include "dump/core/file.h"

/* Those of the path up to its last slash. */
static void make_folders(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

/* Others may have taken the name in a shared place. */
static bool try_root(const char *parent, const char *name, char root[PATH_MAX])
{
    struct stat status;
    if (!parent || parent[0] != '/' || snprintf(root, PATH_MAX, "%s/%s/", parent, name) >= PATH_MAX / 2)
        return false;
    make_folders(root);
    root[strlen(root) - 1] = '\0';
    return lstat(root, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
           !(status.st_mode & (S_IWGRP | S_IWOTH)) && access(root, W_OK) == 0;
}

bool cache_folder(const char *kind, uint64_t checksum, char folder[PATH_MAX], struct error *error)
{
    char shared_name[32];
    snprintf(shared_name, sizeof shared_name, "reverse-%u", geteuid());
    if (!try_root(secure_getenv("XDG_CACHE_HOME"), "reverse", folder) &&
        !try_root(secure_getenv("HOME"), ".cache/reverse", folder) &&
        !try_root(secure_getenv("TMPDIR") ?: "/var/tmp", shared_name, folder))
        return FAIL(error, "there is no cache folder; set XDG_CACHE_HOME to a folder of your own");
    snprintf(folder + strlen(folder), PATH_MAX / 2, "/%s-%016lx", kind, checksum);
    return true;
}

bool is_inner_path(const char *name)
{
    for (size_t length;; name += length + 1) {
        length = strcspn(name, "/");
        if (length <= 2 && strspn(name, ".") == length)
            return false;
        if (!name[length])
            return true;
    }
}

static bool prepare_path(const char *folder, const char *name, char path[PATH_MAX])
{
    errno = EINVAL;
    if (!is_inner_path(name) || snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        return false;
    make_folders(path);
    return true;
}

static bool holds(const char *path, struct cursor bytes)
{
    struct error ignored;
    CLEANUP(file_close) struct file file = {0};
    return file_map(path, &file, &ignored) && file.size == bytes.left &&
           (!file.size || memcmp(file.bytes, bytes.at, file.size) == 0);
}

static bool replace(const char *folder, const char *path, struct cursor bytes)
{
    char temporary[PATH_MAX];
    snprintf(temporary, sizeof temporary, "%s/.new-XXXXXX", folder);
    AUTO_CLOSE int descriptor = mkostemp(temporary, O_CLOEXEC);
    uint64_t written = 0;
    if (descriptor < 0)
        return false;
    if (write_sparse(descriptor, bytes.at, bytes.left, 0, &written) &&
        ftruncate(descriptor, bytes.left) == 0 && rename(temporary, path) == 0)
        return true;
    int cause = errno;
    unlink(temporary);
    errno = cause;
    return false;
}

bool cache_store(const char *folder, const char *name, struct cursor bytes, struct error *error)
{
    char path[PATH_MAX];
    return (prepare_path(folder, name, path) && (holds(path, bytes) || replace(folder, path, bytes))) ||
           FAIL(error, "cannot write %s in %s: %m", name, folder);
}

bool cache_link(const char *folder, const char *name, const char *target)
{
    char path[PATH_MAX];
    return prepare_path(folder, name, path) && (unlink(path), symlink(target, path) == 0);
}

bool cache_copy(const char *path, struct cursor bytes, char copy[PATH_MAX])
{
    char name[NAME_MAX];
    struct error ignored;
    snprintf(name, sizeof name, "%s", basename(path));
    for (char *at = name; *at; at++)
        *at = (*at > 0 && isalnum(*at)) || strchr(".+-", *at) ? *at : '_';
    if (!cache_folder("file", lzma_crc64(bytes.at, bytes.left, 0), copy, &ignored) ||
        !cache_store(copy, name, bytes, &ignored))
        return false;
    snprintf(copy + strlen(copy), NAME_MAX + 1, "/%s", name);
    return true;
}
