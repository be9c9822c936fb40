#include "recorder/translate/cache_pool.h"

#include <stdio.h>

#include "recorder/ptrace/tracee.h"

enum {
    MOST_CACHES = 64,
    MOST_CODE = 256 << 20, /* in all; the monitor's own tables take about as much again */
    SMALL_CODE = 8 << 20,
    IDLE_SECONDS = 60,
};

struct cache_user cache_user_of(int tid, bool is_forked)
{
    char path[PATH_MAX];
    struct stat process = {.st_uid = -1};
    snprintf(path, sizeof path, "/proc/%d", tid);
    stat(path, &process);
    proc_program(tid, path, sizeof path);
    return (struct cache_user){hash_text(is_forked, path), process.st_uid};
}

static size_t code_size(const struct cache *cache)
{
    return cache->prepared_blocks + MAX(cache->prepared_stubs, cache->stubs_end.at) - ARENA_STUBS;
}

static struct idle_cache *remove_at(cache_pool *pool, size_t index)
{
    struct idle_cache *idle = pool->items[index];
    memmove(pool->items + index, pool->items + index + 1,
            (--pool->count - index) * sizeof(struct idle_cache *));
    return idle;
}

static size_t choose(const cache_pool *pool, struct cache_user user, bool may_borrow)
{
    size_t best = pool->count;
    for (size_t i = pool->count; i--;) {
        const struct idle_cache *idle = pool->items[i];
        if (idle->user.owner != user.owner || idle->has_strays)
            continue;
        if (idle->user.program == user.program)
            return i;
        if (may_borrow && !idle->was_reused && code_size(&idle->cache) < SMALL_CODE)
            best = i;
    }
    return best;
}

bool pool_take(cache_pool *pool, struct cache_user user, bool may_borrow, struct cache *cache)
{
    size_t index = choose(pool, user, may_borrow);
    if (index == pool->count)
        return false;
    AUTO_FREE struct idle_cache *idle = remove_at(pool, index);
    *cache = idle->cache;
    return true;
}

static void trim(cache_pool *pool, double now)
{
    size_t size = 0;
    array_for_each (idle, pool)
        size += code_size(&(*idle)->cache);
    while (pool->count &&
           (pool->count > MOST_CACHES || size > MOST_CODE || now - pool->items[0]->since > IDLE_SECONDS)) {
        AUTO_FREE struct idle_cache *oldest = remove_at(pool, 0);
        size -= code_size(&oldest->cache);
        cache_free(&oldest->cache);
    }
}

void pool_give(cache_pool *pool, struct cache_user user, bool has_strays, struct cache *cache)
{
    bool was_reused = cache->sharing.is_inherited;
    struct idle_cache *idle = cache_leave(cache) && array_reserve(pool, 1) ? malloc(sizeof *idle) : NULL;
    if (!idle) {
        cache_free(cache);
        return;
    }
    *idle = (struct idle_cache){user, was_reused, has_strays, read_seconds(), *cache};
    pool->items[pool->count++] = idle;
    trim(pool, idle->since);
}

static bool has_larger_twin(const cache_pool *pool, const struct idle_cache *idle)
{
    array_for_each (other, pool)
        if ((*other)->user.program == idle->user.program && (*other)->user.owner == idle->user.owner &&
            (*other)->cache.blocks.count > idle->cache.blocks.count)
            return true;
    return false;
}

void pool_save(const cache_pool *pool, const struct cache_files *files)
{
    array_for_each (idle, pool)
        if (files->limit && (*idle)->user.owner == geteuid() && !has_larger_twin(pool, *idle))
            cache_file_write(files, (*idle)->user.program, &(*idle)->cache);
    cache_files_trim(files);
}
