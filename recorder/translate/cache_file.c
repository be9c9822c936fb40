#include "recorder/translate/cache_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <lzma.h>
#include <stdio.h>

#include "dump/core/cache.h"
#include "recorder/translate/huge_pages.h"

enum {
    NAME_SIZE = PATH_MAX + 32,
    LEAST_GROWTH = 16, /* a file is written anew for one part in so many */
    LEAST_USE = 3,     /* and deleted if no more than one part in so many is of code that still runs */
};

/* One function lists what a file holds, for all three. */
struct transfer {
    enum {
        MEASURING,
        READING,
        WRITING
    } kind;
    int file;
    uint64_t size, file_size, checksum;
    bool has_failed;
};

static void pass_bytes(struct transfer *transfer, void *bytes, size_t size)
{
    transfer->size += size;
    if (transfer->kind == MEASURING || transfer->has_failed || !size)
        return;
    if (transfer->kind == READING)
        populate(bytes, size);
    transfer->has_failed = (ssize_t)size != (transfer->kind == READING ? read(transfer->file, bytes, size)
                                                                       : write(transfer->file, bytes, size));
    transfer->checksum = lzma_crc64(bytes, size, transfer->checksum);
}

#define PASS(transfer, field) pass_bytes(transfer, &(field), sizeof(field))

/* Returns the count, or 0 if the file cannot hold so many. */
static size_t pass_count(struct transfer *transfer, size_t count, size_t item_size)
{
    PASS(transfer, count);
    transfer->has_failed |= transfer->kind == READING && count > transfer->file_size / item_size;
    return transfer->has_failed ? 0 : count;
}

#define PASS_ARRAY(transfer, array)                                                                          \
    do {                                                                                                     \
        size_t count_ = pass_count(transfer, (array)->count, sizeof *(array)->items);                        \
        if ((transfer)->kind == READING && !((transfer)->has_failed |= !array_reserve(array, count_)))       \
            (array)->count = count_;                                                                         \
        pass_bytes(transfer, (array)->items, count_ * sizeof *(array)->items);                               \
    } while (0)

/* A table begins at a page, so that it can be mapped. Returns where it is, and raises `size` by its room. */
static void *pass_table(struct transfer *transfer, struct stored_tables *stored, void *items, size_t *size)
{
    uint8_t padding[PAGE_BYTES] = {0};
    pass_bytes(transfer, padding, -transfer->size % PAGE_BYTES);
    uint64_t start = transfer->size, length = *size;
    if (transfer->kind != READING) {
        pass_bytes(transfer, items, length);
        return items;
    }
    transfer->size += length;
    if ((transfer->has_failed = transfer->has_failed || transfer->size > transfer->file_size ||
                                lseek(transfer->file, (off_t)transfer->size, SEEK_SET) < 0 ||
                                !(items = tables_map(stored, transfer->file, (off_t)start, size))))
        return NULL;
    transfer->checksum = lzma_crc64(items, length, transfer->checksum);
    return items;
}

#define PASS_TABLE(transfer, stored, array)                                                                  \
    do {                                                                                                     \
        (array)->count = pass_count(transfer, (array)->count, sizeof *(array)->items);                       \
        size_t size_ = (array)->count * sizeof *(array)->items;                                              \
        (array)->items = pass_table(transfer, stored, (array)->items, &size_);                               \
        if ((transfer)->kind == READING)                                                                     \
            (array)->capacity = size_ / sizeof *(array)->items;                                              \
    } while (0)

static void pass_map(struct transfer *transfer, struct map *map)
{
    size_t capacity = pass_count(transfer, map->capacity, sizeof *map->slots);
    PASS(transfer, map->count);
    if (transfer->kind == READING && capacity)
        transfer->has_failed |= !(map->slots = calloc(map->capacity = capacity, sizeof *map->slots));
    pass_bytes(transfer, map->slots, capacity * sizeof *map->slots);
}

static void pass_code(struct transfer *transfer, struct cache *cache, struct code_buffer *code,
                      uint32_t start, uint32_t end)
{
    size_t size = pass_count(transfer, code->at - start, 1);
    if ((transfer->has_failed |= size > end - start))
        return;
    code->at = start + size;
    cache_prepare_pages(cache);
    pass_bytes(transfer, code->arena + start, size);
}

static void pass_cache(struct transfer *transfer, struct cache *cache)
{
    struct sharing *sharing = &cache->sharing;
    size_t count = pass_count(transfer, sharing->units.count, sizeof(struct unit));
    transfer->has_failed |= !array_extend_to(&sharing->units, count);
    array_for_each (unit, &sharing->units) {
        pass_bytes(transfer, unit, offsetof(struct unit, is_in_use));
        pass_map(transfer, &unit->head_of);
        PASS_ARRAY(transfer, &unit->relocations);
        PASS_ARRAY(transfer, &unit->fixed_checks);
        PASS_ARRAY(transfer, &unit->entries);
    }
    PASS(transfer, sharing->rseq_offset);
    pass_code(transfer, cache, &cache->blocks_end, ARENA_BLOCKS, ARENA_STUBS);
    pass_code(transfer, cache, &cache->stubs_end, ARENA_STUBS, ARENA_HEADER);
    PASS_TABLE(transfer, &cache->stored, &cache->blocks);
    PASS_TABLE(transfer, &cache->stored, &cache->originals);
    PASS_TABLE(transfer, &cache->stored, &cache->bytes);
    PASS_TABLE(transfer, &cache->stored, &cache->values);
    PASS_TABLE(transfer, &cache->stored, &cache->variants);
    PASS_TABLE(transfer, &cache->stored, &cache->points);
    PASS_TABLE(transfer, &cache->stored, &cache->heads);
    PASS_TABLE(transfer, &cache->stored, &cache->links);
    uint64_t checksum = transfer->checksum, stored = checksum;
    PASS(transfer, stored);
    transfer->has_failed |= stored != checksum;
}

void cache_files_init(struct cache_files *files, const struct record_options *options, struct logging logging)
{
    char boot[64] = "", *text;
    struct stat monitor;
    struct error ignored;
    AUTO_CLOSE int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (!options->code_cache_size || logging.chosen || logging.wants_truth || options->dump_at.count ||
        read(file, boot, sizeof boot - 1) <= 0 || stat("/proc/self/exe", &monitor) ||
        !cache_folder("code", 0, files->folder, &ignored))
        return;
    int length = asprintf(&text, "%s %lx %lx %lx %lx %d %d %d %d %d", boot, monitor.st_dev, monitor.st_ino,
                          monitor.st_ctim.tv_sec, monitor.st_ctim.tv_nsec, logging.policy, logging.threads,
                          options->on_failure, !options->history_size, logging.trusts_replay);
    if (length < 0)
        return;
    files->key = lzma_crc64((const uint8_t *)text, length, 0);
    files->limit = options->code_cache_size;
    free(text);
}

/* The checksum begins with it, so a file is good under one name only. */
static uint64_t name_file(const struct cache_files *files, uint64_t program, char path[NAME_SIZE])
{
    uint64_t key = lzma_crc64((const uint8_t *)&program, sizeof program, files->key);
    snprintf(path, NAME_SIZE, "%s/%016lx", files->folder, key);
    return key;
}

int cache_file_open(const struct cache_files *files, uint64_t program)
{
    char path[NAME_SIZE];
    name_file(files, program, path);
    return files->limit ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
}

void cache_file_read(const struct cache_files *files, uint64_t program, int file, struct cache *cache)
{
    char path[NAME_SIZE];
    struct stat status = {0};
    bool is_ours = fstat(file, &status) == 0 && status.st_uid == geteuid();
    if (is_ours && !tables_prepare(&cache->stored, status.st_size))
        return;
    struct transfer transfer = {READING, file, 0, status.st_size, name_file(files, program, path), !is_ours};
    pass_cache(&transfer, cache);
    if (transfer.has_failed) {
        cache_forget_all(cache);
        unlink(path);
        return;
    }
    cache->sharing.is_inherited = true;
    futimens(file, NULL);
}

static bool is_mostly_dead(const struct cache *cache)
{
    size_t used = 0;
    array_for_each (block, &cache->blocks)
        used += unit_of(cache, block)->was_used;
    return used * LEAST_USE <= cache->blocks.count;
}

void cache_file_write(const struct cache_files *files, uint64_t program, struct cache *cache)
{
    char path[NAME_SIZE], temporary[NAME_SIZE];
    struct transfer measure = {MEASURING}, transfer = {WRITING, .checksum = name_file(files, program, path)};
    struct stat old = {0};
    pass_cache(&measure, cache);
    if (measure.size > files->limit / 2 ||
        (stat(path, &old) == 0 && (off_t)measure.size <= old.st_size + old.st_size / LEAST_GROWTH))
        return;
    if (is_mostly_dead(cache)) {
        unlink(path);
        return;
    }
    mkdir(files->folder, 0700);
    snprintf(temporary, sizeof temporary, "%s/new-XXXXXX", files->folder);
    AUTO_CLOSE int file = transfer.file = mkostemp(temporary, O_CLOEXEC);
    if (file < 0)
        return;
    pass_cache(&transfer, cache);
    if (transfer.has_failed || rename(temporary, path))
        unlink(temporary);
}

void cache_files_trim(const struct cache_files *files)
{
    DIR *folder = files->limit ? opendir(files->folder) : NULL;
    if (!folder)
        return;
    ARRAY(struct kept {
        uint64_t time, size;
        char name[NAME_MAX + 1];
    })
    all = {0};
    uint64_t total = 0;
    struct stat status;
    for (struct dirent *entry; (entry = readdir(folder)) && array_reserve(&all, 1);) {
        if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status.st_mode))
            continue;
        all.items[all.count++] = (struct kept){status.st_mtime, status.st_size};
        memcpy(array_last(&all).name, entry->d_name, strlen(entry->d_name));
        total += status.st_size;
    }
    array_sort(&all, compare_leading_numbers);
    for (size_t i = 0; i < all.count && total > files->limit; total -= all.items[i++].size)
        unlinkat(dirfd(folder), all.items[i].name, 0);
    array_free(&all);
    closedir(folder);
}
