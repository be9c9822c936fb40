#include "recorder/log/kept_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/vfs.h>

enum {
    COMPARED_BYTES = 64 << 10
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(struct kept_file *) system_files;

void kept_files_lock(void)
{
    pthread_mutex_lock(&lock);
}

void kept_files_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void unlock(UNUSED const int *locked)
{
    pthread_mutex_unlock(&lock);
}

/* Until the end of the scope. */
#define LOCK_FILES() CLEANUP(unlock) int locked_ UNUSED = pthread_mutex_lock(&lock)

bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_ino == other->st_ino && one->st_dev == other->st_dev;
}

static bool is_same_time(struct timespec one, struct timespec other)
{
    return one.tv_sec == other.tv_sec && one.tv_nsec == other.tv_nsec;
}

static bool has_same_contents(const struct stat *one, const struct stat *other)
{
    return one->st_size == other->st_size && is_same_time(one->st_mtim, other->st_mtim);
}

bool is_same_stamp(const struct stat *one, const struct stat *other)
{
    return is_same_file(one, other) && has_same_contents(one, other) &&
           is_same_time(one->st_ctim, other->st_ctim);
}

bool is_system_path(const char *path)
{
    static const char *const starts[] = {"/usr/",  "/lib/",  "/lib64/",     "/bin/",
                                         "/sbin/", "/snap/", "/nix/store/", "/etc/ld.so.cache"};
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(path, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}

static void read_path(int descriptor, char path[PATH_MAX])
{
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    path[MAX(length, 0)] = '\0';
}

/* It does not wait for another's lease. */
static int open_same(const char *link, const struct stat *stamp)
{
    int descriptor = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat found;
    if (descriptor < 0 || (fstat(descriptor, &found) == 0 && is_same_file(&found, stamp)))
        return descriptor;
    close(descriptor);
    errno = ESTALE;
    return -1;
}

struct kept_file *kept_file_name(const char *path)
{
    AUTO_FREE struct kept_file *file = malloc(sizeof *file);
    if (!file)
        return NULL;
    *file = (struct kept_file){strdup(path), .descriptor = -1, .users = 1, .holders = 1};
    return file->path ? TAKE(file) : NULL;
}

struct kept_file *kept_file_from_memory(const char *path, uint64_t offset, int memory, struct span range)
{
    struct kept_file *file = kept_file_name(path);
    if (!file)
        return NULL;
    size_t size = range.end - range.start;
    uint8_t *copy = array_reserve(&file->copies, 1) ? malloc(size) : NULL;
    if (copy) {
        file->copies.items[file->copies.count++] = copy;
        /* The mapping may reach beyond the file's end. */
        ssize_t got = pread(memory, copy, size, (off_t)range.start);
        file->stamp.st_size = (off_t)offset + MAX(got, 0);
    }
    if (copy &&
        spans_put(&file->copied, (struct span){offset, file->stamp.st_size, 1, (uintptr_t)copy - offset}))
        return file;
    kept_file_release(file);
    return NULL;
}

struct kept_file *kept_file_open(const char *link, const struct stat *stamp)
{
    LOCK_FILES();
    array_for_each (known, &system_files)
        if ((*known)->holders && is_same_stamp(&(*known)->stamp, stamp)) {
            (*known)->users++;
            (*known)->holders++;
            return *known;
        }
    int descriptor = open_same(link, stamp);
    if (descriptor < 0)
        return NULL;
    char path[PATH_MAX];
    read_path(descriptor, path);
    struct kept_file *file = kept_file_name(path);
    if (!file) {
        close(descriptor);
        return NULL;
    }
    file->stamp = *stamp;
    file->descriptor = descriptor;
    file->is_of_system = is_system_path(path) && array_push(&system_files, file);
    return file;
}

void kept_file_share(struct kept_file *file, bool holds_open)
{
    LOCK_FILES();
    file->users++;
    file->holders += holds_open;
}

bool kept_file_reopen(struct kept_file *file, const char *link)
{
    LOCK_FILES();
    if (!file->holders && (file->descriptor = open_same(link, &file->stamp)) < 0)
        return false;
    file->holders++;
    return true;
}

void kept_file_close(struct kept_file *file)
{
    LOCK_FILES();
    if (--file->holders)
        return;
    close_descriptor(&file->descriptor);
    file->descriptor = -1;
}

void kept_file_release(struct kept_file *file)
{
    LOCK_FILES();
    if (--file->users)
        return;
    for (size_t i = system_files.count; file->is_of_system && i--;)
        if (system_files.items[i] == file)
            system_files.items[i] = system_files.items[--system_files.count];
    array_for_each (copy, &file->copies)
        free(*copy);
    array_free(&file->copies);
    array_free(&file->copied);
    free(file->path);
    free(file);
}

static bool read_present(const struct kept_file *file, uint64_t offset, uint8_t *into, size_t size)
{
    uint64_t length = file->stamp.st_size;
    size_t wanted = MIN(size, length - MIN(length, offset));
    memset(into + wanted, 0, size - wanted);
    ssize_t got;
    for (size_t done = 0; done < wanted; done += got)
        if ((got = pread(file->descriptor, into + done, wanted - done, (off_t)(offset + done))) <= 0)
            return false;
    return true;
}

static const uint8_t *copy_at(struct span copied, uint64_t offset)
{
    return (const uint8_t *)(uintptr_t)(offset + copied.bias); /* NOLINT(performance-no-int-to-ptr) */
}

static bool matches(const struct kept_file *file, struct span copied)
{
    uint8_t present[COMPARED_BYTES];
    for (uint64_t at = copied.start, size; (size = MIN(copied.end - at, sizeof present)); at += size)
        if (!read_present(file, at, present, size) || memcmp(present, copy_at(copied, at), size) != 0)
            return false;
    return true;
}

/* Anyone may set back the time of the last change, but that sets the time of the inode's. So do these. */
static bool has_new_attributes(const struct kept_file *file, const struct stat *now)
{
    const struct stat *then = &file->stamp;
    char path[PATH_MAX];
    read_path(file->descriptor, path);
    return now->st_nlink != then->st_nlink || now->st_mode != then->st_mode || now->st_uid != then->st_uid ||
           now->st_gid != then->st_gid || strcmp(path, file->path) != 0;
}

/* Stores through a shared mapping may leave no stamp. */
bool kept_file_is_unchanged(struct kept_file *file, uint64_t start, uint64_t end)
{
    LOCK_FILES();
    struct stat now;
    if (fstat(file->descriptor, &now) || !has_same_contents(&now, &file->stamp) ||
        (!is_same_stamp(&now, &file->stamp) && !has_new_attributes(file, &now)))
        return false;
    for_each_span(copied, &file->copied, start, end) if (!matches(file, copied)) return false;
    return true;
}

/* The kernel refuses a lease then. Whoever opens the file during ours sends us a signal, a harmless one. */
bool file_has_writer(int descriptor)
{
    if (fcntl(descriptor, F_SETSIG, SIGURG))
        return false;
    if (fcntl(descriptor, F_SETLEASE, F_RDLCK))
        return errno == EAGAIN;
    fcntl(descriptor, F_SETLEASE, F_UNLCK);
    return false;
}

bool kept_file_has_writer(const struct kept_file *file)
{
    return file_has_writer(file->descriptor);
}

bool kept_file_is_in_memory(const struct kept_file *file)
{
    struct statfs volume;
    return fstatfs(file->descriptor, &volume) || volume.f_type == TMPFS_MAGIC ||
           volume.f_type == RAMFS_MAGIC || volume.f_type == HUGETLBFS_MAGIC;
}

bool kept_file_copy(struct kept_file *file, uint64_t start, uint64_t end)
{
    LOCK_FILES();
    for_each_gap(gap, &file->copied, start, end)
    {
        uint8_t *copy = array_reserve(&file->copies, 1) ? malloc(gap.end - gap.start) : NULL;
        if (!copy)
            return false;
        file->copies.items[file->copies.count++] = copy;
        gap.bias = (uintptr_t)copy - gap.start;
        if (!read_present(file, gap.start, copy, gap.end - gap.start) || !spans_put(&file->copied, gap))
            return false;
    }
    return true;
}

bool kept_file_read(struct kept_file *file, uint64_t offset, uint8_t *into, size_t size)
{
    LOCK_FILES();
    for_each_span(copied, &file->copied, offset, offset + size)
        memcpy(into + (copied.start - offset), copy_at(copied, copied.start), copied.end - copied.start);
    /* The process may have gone on, and changed it. */
    struct stat now;
    for_each_gap(gap, &file->copied, offset, offset + size)
    {
        if (!read_present(file, gap.start, into + (gap.start - offset), gap.end - gap.start) ||
            (fstat(file->descriptor, &now) == 0 && !has_same_contents(&now, &file->stamp)))
            return false;
    }
    return true;
}
