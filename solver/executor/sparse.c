#include "solver/executor/sparse.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEVEL_BITS = 5,
    FANOUT = 1 << LEVEL_BITS,
};

/* At height 0 the block stands in place of the children. */
struct sparse_node {
    size_t references;
    struct sparse_node *children[];
};

static unsigned digit(uint64_t key, unsigned height)
{
    return key >> (height - 1) * LEVEL_BITS & (FANOUT - 1);
}

static bool covers(unsigned height, uint64_t key)
{
    return height * LEVEL_BITS >= 64 || !(key >> height * LEVEL_BITS);
}

static void release(struct sparse_node *node, unsigned height)
{
    if (!node || --node->references)
        return;
    for (unsigned i = 0; height && i < FANOUT; i++)
        release(node->children[i], height - 1);
    free(node);
}

struct sparse sparse_copy(struct sparse *table)
{
    if (table->root)
        table->root->references++;
    for (unsigned i = 0; i < SPARSE_RECENT; i++)
        table->recent[i].is_own = false;
    return *table;
}

void sparse_free(struct sparse *table)
{
    release(table->root, table->height);
    *table = (struct sparse){table->block_size};
}

const void *sparse_find(struct sparse *table, uint64_t key)
{
    struct sparse_recent *recent = &table->recent[key % SPARSE_RECENT];
    if (recent->block && recent->key == key)
        return recent->block;
    struct sparse_node *node = covers(table->height, key) ? table->root : NULL;
    for (unsigned height = table->height; node && height; height--)
        node = node->children[digit(key, height)];
    if (!node)
        return NULL;
    *recent = (struct sparse_recent){key, node->children};
    return recent->block;
}

static bool make_own(const struct sparse *table, struct sparse_node **link, unsigned height)
{
    struct sparse_node *old = *link;
    if (old && old->references == 1)
        return true;
    size_t size = height ? FANOUT * sizeof(void *) : table->block_size;
    struct sparse_node *node = calloc(1, sizeof *node + size);
    if (!node)
        return false;
    node->references = 1;
    if (old) {
        old->references--;
        memcpy(node->children, old->children, size);
        for (unsigned i = 0; height && i < FANOUT; i++)
            if (node->children[i])
                node->children[i]->references++;
    }
    *link = node;
    return true;
}

/* Where the block hangs, with every node above it ours alone. */
static struct sparse_node **own_link(struct sparse *table, uint64_t key)
{
    while (!covers(table->height, key)) {
        struct sparse_node *root = NULL;
        if (!make_own(table, &root, 1))
            return NULL;
        root->children[0] = table->root;
        table->root = root;
        table->height++;
    }
    struct sparse_node **link = &table->root;
    for (unsigned height = table->height; height; height--) {
        if (!make_own(table, link, height))
            return NULL;
        link = &(*link)->children[digit(key, height)];
    }
    return link;
}

void *sparse_edit(struct sparse *table, uint64_t key)
{
    struct sparse_recent *recent = &table->recent[key % SPARSE_RECENT];
    if (recent->is_own && recent->key == key)
        return recent->block;
    struct sparse_node **link = own_link(table, key);
    if (!link || !make_own(table, link, 0))
        return NULL;
    *recent = (struct sparse_recent){key, (*link)->children, true};
    return recent->block;
}

static bool next_under(const struct sparse_node *node, unsigned height, uint64_t base, uint64_t *key)
{
    if (!node)
        return false;
    *key = base > *key ? base : *key;
    if (!height)
        return true;
    uint64_t from = *key;
    for (uint64_t i = digit(from, height); i < FANOUT; i++)
        if (next_under(node->children[i], height - 1, base | i << (height - 1) * LEVEL_BITS, key))
            return true;
    *key = from;
    return false;
}

bool sparse_next(const struct sparse *table, uint64_t *key)
{
    return covers(table->height, *key) && next_under(table->root, table->height, 0, key);
}

bool sparse_remove(struct sparse *table, uint64_t key)
{
    struct sparse_node **link = own_link(table, key);
    if (!link)
        return false;
    release(*link, 0);
    *link = NULL;
    table->recent[key % SPARSE_RECENT] = (struct sparse_recent){0};
    return true;
}
