#include "dataflow/memory/chain.h"

static void inherit(struct memory *memory, uint32_t chain, struct final_word word)
{
    memory->final.inherit(memory->final.amend_context, memory->chains.items[chain].word, &word);
    memory->chains.items[chain].starts_inferred = word.inferred;
    memory->chains.items[chain].starts_doubtful = word.doubtful;
    if (word.known)
        chain_insert(memory, (struct entry){.access = START_ACCESS,
                                            .node = graph_constant(memory->graph, word.value),
                                            .chain = chain,
                                            .bytes = word.known,
                                            .live = true});
}

uint32_t chain_of(struct memory *memory, uint64_t word)
{
    uint32_t index = map_get(&memory->chain_of_word, word);
    if (index)
        return index;
    struct final_word final = {PLACE_WRITABLE, 0, 0};
    if (memory->final.word)
        final = memory->final.word(memory->final.context, word);
    if (memory->final.amend)
        memory->final.amend(memory->final.amend_context, word, &final);
    index = memory->chains.count;
    uint32_t last = memory->entries.count;
    struct entry core = {
        .access = CORE_ACCESS,
        .node = graph_constant(memory->graph, final.value),
        .chain = index,
        .bytes = final.known,
        .live = true,
    };
    bool grew =
        array_push(&memory->entries, core) &&
        array_push(&memory->chains, (struct chain){.word = word,
                                                   .root = last,
                                                   .last = last,
                                                   .kind = final.kind,
                                                   .ends_inferred = final.inferred,
                                                   .ends_doubtful = final.doubtful,
                                                   .has_store = final.was_written,
                                                   .is_exposed = exposures_touch(&memory->exposures, word),
                                                   .maps_file = final.maps_file,
                                                   .is_in_module = final.is_in_module}) &&
        map_put(&memory->chain_of_word, word, index);
    if (!graph_grew(memory->graph, grew))
        return 0;
    if (memory->final.inherit && !place_is_constant(final.kind))
        inherit(memory, index, (struct final_word){final.kind, .maps_file = final.maps_file});
    return index;
}

/* Top-down splaying. The new root is next to the gap between the entries before `access` and the rest.
 * Accesses resolve in runs through time, and splaying makes a search near the last one cheap. */
static uint32_t splay(struct entry *entries, uint32_t root, uint32_t access)
{
    uint32_t lesser = 0, greater = 0;
    uint32_t *lesser_end = &lesser, *greater_end = &greater;
    for (;;) {
        struct entry *top = &entries[root];
        if (top->access >= access) {
            uint32_t child = top->left;
            if (child && entries[child].access >= access) {
                top->left = entries[child].right;
                entries[child].right = root;
                root = child;
                child = entries[root].left;
            }
            if (!child)
                break;
            *greater_end = root;
            greater_end = &entries[root].left;
            root = child;
        } else {
            uint32_t child = top->right;
            if (child && entries[child].access < access) {
                top->right = entries[child].left;
                entries[child].left = root;
                root = child;
                child = entries[root].right;
            }
            if (!child)
                break;
            *lesser_end = root;
            lesser_end = &entries[root].right;
            root = child;
        }
    }
    *lesser_end = entries[root].left;
    *greater_end = entries[root].right;
    entries[root].left = lesser;
    entries[root].right = greater;
    return root;
}

uint32_t chain_seek(struct memory *memory, uint32_t chain, uint32_t access)
{
    struct entry *entries = memory->entries.items;
    uint32_t *root = &memory->chains.items[chain].root;
    *root = splay(entries, *root, access);
    return entries[*root].access >= access ? *root : entries[*root].later;
}

void chain_insert(struct memory *memory, struct entry entry)
{
    if (!graph_grew(memory->graph, array_reserve(&memory->entries, 1)))
        return;
    struct entry *entries = memory->entries.items;
    uint32_t index = memory->entries.count++;
    entry.later = chain_seek(memory, entry.chain, entry.access);
    entry.earlier = entries[entry.later].earlier;
    entries[entry.later].earlier = index;
    entries[entry.earlier].later = index;

    uint32_t *root = &memory->chains.items[entry.chain].root;
    struct entry *old_root = &entries[*root];
    if (*root == entry.later) {
        entry.left = old_root->left;
        entry.right = *root;
        old_root->left = 0;
    } else {
        entry.right = old_root->right;
        entry.left = *root;
        old_root->right = 0;
    }
    entries[index] = entry;
    *root = index;
}

size_t chain_neighbours(const struct memory *memory, uint32_t from, bool later, uint8_t bytes, size_t limit,
                        struct neighbour found[8], uint8_t *unmet)
{
    size_t count = 0;
    for (; from && bytes && limit; limit--) {
        const struct entry *entry = &memory->entries.items[from];
        if (entry->bytes & bytes && (entry->live || entry->is_store)) {
            found[count++] = (struct neighbour){from, entry->bytes & bytes};
            bytes &= ~entry->bytes;
        }
        from = later ? entry->later : entry->earlier;
    }
    *unmet = from ? 0 : bytes;
    return count;
}

bool chain_may_store(struct memory *memory, uint32_t chain, uint8_t bytes, uint32_t first, uint32_t end)
{
    enum {
        PATIENCE = 256
    };
    const struct entry *entry = &memory->entries.items[chain_seek(memory, chain, first)];
    for (unsigned walked = 0; entry->access < end; entry = &memory->entries.items[entry->later])
        if ((entry->is_store && entry->bytes & bytes) || ++walked > PATIENCE)
            return true;
    return false;
}
