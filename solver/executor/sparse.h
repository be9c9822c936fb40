/* A sparse table of equal blocks that is copied in constant time: copies share a block until one edits it.
 * It is a radix tree with counted references. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SPARSE_RECENT = 16
};

/* One that is zeroed but for `block_size` is empty. */
struct sparse {
    size_t block_size;
    struct sparse_node *root;
    unsigned height;
    struct sparse_recent {
        uint64_t key;
        void *block;
        bool is_own;
    } recent[SPARSE_RECENT];
};

struct sparse sparse_copy(struct sparse *table);
void sparse_free(struct sparse *table);

/* NULL if the block is absent. It may be read until the next edit. */
const void *sparse_find(struct sparse *table, uint64_t key);
/* An absent block starts as zeros. NULL if memory ran out. */
void *sparse_edit(struct sparse *table, uint64_t key);
/* Raises `key` to that of the next block. False if there is none. */
bool sparse_next(const struct sparse *table, uint64_t *key);
/* False if memory ran out. */
bool sparse_remove(struct sparse *table, uint64_t key);
