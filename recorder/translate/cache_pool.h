/* The caches whose processes are gone, until another process takes one over (sharing.h). Only the monitor's
 * main thread uses the pool. A zeroed one is empty. */
#pragma once

#include "recorder/translate/cache_file.h"

/* What a process runs, and for whom. A cache never passes from one user to another. */
struct cache_user {
    uint64_t program;
    uid_t owner;
};

struct idle_cache {
    struct cache_user user; /* its latest */
    bool was_reused;
    bool has_strays; /* released threads, which may still run in it */
    double since;
    struct cache cache;
};

typedef ARRAY(struct idle_cache *) cache_pool; /* oldest first */

/* A forked child runs other code than its program's first process did. */
struct cache_user cache_user_of(int tid, bool is_forked);
/* The program's own latest one; or else it may borrow one of a small program that has run only once, for its
 * libraries. False if none suits. */
bool pool_take(cache_pool *pool, struct cache_user user, bool may_borrow, struct cache *cache);
/* Frees the cache if it cannot serve another process. */
void pool_give(cache_pool *pool, struct cache_user user, bool has_strays, struct cache *cache);
void pool_save(const cache_pool *pool, const struct cache_files *files);
