#include "replay/replayer/code.h"

#include <sys/mman.h>

#include "replay/replayer/memory.h"

enum {
    CACHE_COUNT = 7,
    BLOCKS_SIZE = 48 << 20,
    STUBS_SIZE = 16 << 20,
    LARGEST_BLOCK_CODE = 64 << 10,
    SHORTENED_AREA = AREA_CODE + CACHE_COUNT * (BLOCKS_SIZE + STUBS_SIZE),
};

static struct cache caches[CACHE_COUNT];

static uint32_t start_of(const struct cache *cache)
{
    return AREA_CODE + (cache - caches) * (BLOCKS_SIZE + STUBS_SIZE);
}

static void empty(struct cache *cache)
{
    if (!cache->table) {
        map_zeros(ARENA_ADDRESS + start_of(cache), BLOCKS_SIZE + STUBS_SIZE,
                  PROT_READ | PROT_WRITE | PROT_EXEC);
        SYSTEM_CALL(madvise, ARENA_ADDRESS + start_of(cache), BLOCKS_SIZE, MADV_HUGEPAGE);
    }
    cache->blocks_end =
        (struct code_buffer){in_arena(0), start_of(cache) + TABLE_ENTRIES * sizeof *cache->table};
    cache->stubs_end = (struct code_buffer){in_arena(0), start_of(cache) + BLOCKS_SIZE};
    cache->table = (uint64_t *)in_arena(start_of(cache));
    for (size_t i = 0; i < TABLE_ENTRIES; i++)
        cache->table[i] = (uintptr_t)switch_back_after_miss;
    cache->blocks.count = cache->heads.count = cache->exits.count = cache->links.count = cache->bytes.count =
        cache->watching.count = 0;
    SURELY(array_extend_to(&cache->exits, FIRST_EXIT));
    map_free(&cache->head_at);
    map_free(&cache->heads_on_page);
}

void cache_set_watching(struct cache *cache, uint32_t offset, int32_t displacement)
{
    memcpy(in_arena(offset), &displacement, sizeof displacement);
    if (offset < SHORTENED_AREA)
        SURELY(array_push(&cache->watching, offset));
}

static void move_watch(struct cache *cache, struct replay_range memory)
{
    typedef uint32_t unaligned_32 __attribute__((aligned(1), may_alias));
    array_for_each (offset, &cache->watching)
        *(unaligned_32 *)in_arena(*offset) -= memory.start - cache->instrumentation.memory.start;
    cache->instrumentation.memory = memory;
}

static bool are_alike(const struct instrumentation *a, const struct instrumentation *b)
{
    return a->mode == b->mode && a->reads == b->reads && a->writes == b->writes &&
           a->memory.end - a->memory.start == b->memory.end - b->memory.start &&
           a->code_count == b->code_count &&
           (!a->code_count || memcmp(a->code, b->code, a->code_count * sizeof *a->code) == 0);
}

struct cache *cache_for(const struct instrumentation *instrumentation)
{
    static uint64_t uses;
    struct cache *cache = caches, *oldest = caches;
    for (; cache < caches + CACHE_COUNT &&
           !(cache->table && are_alike(&cache->instrumentation, instrumentation));
         cache++)
        oldest = cache->last_use < oldest->last_use ? cache : oldest;
    if (cache == caches + CACHE_COUNT) {
        empty(cache = oldest);
        size_t size = instrumentation->code_count * sizeof *instrumentation->code;
        void *code = realloc((void *)cache->instrumentation.code, size);
        cache->instrumentation = *instrumentation;
        cache->instrumentation.code = size ? memcpy(code, instrumentation->code, size) : code;
    } else if (cache->instrumentation.memory.start != instrumentation->memory.start) {
        move_watch(cache, instrumentation->memory);
    }
    cache->last_use = ++uses;
    return cache;
}

static struct head *head_at(const struct cache *cache, uint64_t address)
{
    uint32_t number = map_get(&cache->head_at, address);
    return number ? &cache->heads.items[number - 1] : NULL;
}

void generate_branch(struct cache *cache, struct code_buffer *code, unsigned condition, uint64_t address)
{
    const struct head *head = head_at(cache, address);
    uint32_t link = emit_branch(code, condition, head ? head->entry : cache->stubs_end.at);
    if (!head)
        generate_exit(cache, &cache->stubs_end, (struct exit){address, link});
}

static void list_on_page(struct cache *cache, const struct head *head, uint64_t address)
{
    struct page_link link = {head - cache->heads.items, map_get(&cache->heads_on_page, address / PAGE_BYTES)};
    SURELY(array_push(&cache->links, link) &&
           map_put(&cache->heads_on_page, address / PAGE_BYTES, cache->links.count));
}

static void guard(const struct block *block)
{
    memory_guard_code(block->address);
    memory_guard_code(block->address + block->size - 1);
}

static void add_block(struct cache *cache, struct head *head, const struct plan *plan)
{
    uint64_t address = plan->originals->address, last = address + plan->size - 1;
    struct block block = {address,     cache->blocks_end.at, cache->bytes.count, plan->size,
                          plan->count, plan->only_exits,     plan->often_stops};
    head->block = cache->blocks.count;
    SURELY(array_push(&cache->blocks, block) && array_append(&cache->bytes, plan->bytes, plan->size));
    if (!head->is_on_two_pages && (head->is_on_two_pages = last / PAGE_BYTES != address / PAGE_BYTES))
        list_on_page(cache, head, last);
    guard(&block);
    generate_block(cache, plan);
    const struct original *original = &plan->originals[plan->count - 1];
    if (plan->only_exits || is_indirect(original))
        return;
    generate_branch(cache, &cache->blocks_end, ALWAYS, successor_of(original));
}

static void add_head(struct cache *cache, const struct plan *plan)
{
    uint64_t address = plan->originals->address;
    SURELY(array_push(&cache->heads, (struct head){.entry = cache->blocks_end.at}) &&
           map_put(&cache->head_at, address, cache->heads.count));
    list_on_page(cache, &array_last(&cache->heads), address);
    add_block(cache, &array_last(&cache->heads), plan);
}

static void renew(struct cache *cache, struct head *head, const struct plan *plan)
{
    const struct block *block = &cache->blocks.items[head->block];
    if (block->size == plan->size && block->often_stops == plan->often_stops &&
        memcmp(cache->bytes.items + block->first_byte, plan->bytes, plan->size) == 0) {
        guard(block);
    } else {
        add_block(cache, head, plan);
    }
    head->is_stale = false;
    uint32_t entry = cache->blocks.items[head->block].entry;
    if (entry == head->entry)
        memcpy(in_arena(entry), &head->first_word, JUMP_LENGTH);
    else
        emit_branch(&(struct code_buffer){in_arena(0), head->entry}, ALWAYS, entry);
}

static void add_table_entry(struct cache *cache, uint64_t address)
{
    uint64_t *first = &cache->table[address % TABLE_ENTRIES];
    uint32_t next = *first - ARENA_ADDRESS;
    *first = ARENA_ADDRESS + cache->blocks_end.at;
    generate_table_entry(&cache->blocks_end, address, next);
    emit_load(&cache->blocks_end, BRANCH_SCRATCH, in_slot(SLOT_SAVED(BRANCH_SCRATCH)), 8);
    emit_load(&cache->blocks_end, BRANCH_TARGET, in_slot(SLOT_SAVED(BRANCH_TARGET)), 8);
}

static bool make_room(struct cache *cache)
{
    uint32_t limit = start_of(cache) + BLOCKS_SIZE - 2 * LARGEST_BLOCK_CODE;
    bool is_full = cache->blocks_end.at > limit || cache->stubs_end.at > limit + STUBS_SIZE;
    if (is_full)
        empty(cache);
    return !is_full;
}

struct block *cache_enter(struct cache *cache, uint64_t address, const struct exit *arrival, bool is_indirect)
{
    static struct block none = {.only_exits = true};
    uint32_t link = make_room(cache) && arrival ? arrival->link : 0;
    struct head *head = head_at(cache, address);
    if (!head || head->is_stale) {
        const struct plan *plan = plan_block(&cache->instrumentation, address, MOST_BLOCK_STEPS);
        if (!plan->count)
            return &none;
        if (head) {
            renew(cache, head, plan);
        } else {
            if (is_indirect) {
                add_table_entry(cache, address);
            } else if (link + sizeof link == cache->blocks_end.at) {
                /* The newest block ends in a jump to here, and can as well fall through. */
                cache->blocks_end.at -= JUMP_LENGTH;
                link = 0;
            }
            add_head(cache, plan);
            array_last(&cache->heads).is_in_table = is_indirect;
        }
        head = head_at(cache, address);
    }
    if (is_indirect && !head->is_in_table) {
        add_table_entry(cache, address);
        emit_branch(&cache->blocks_end, ALWAYS, head->entry);
        head->is_in_table = true;
    }
    if (link)
        patch_branch(in_arena(0), link, head->entry);
    return &cache->blocks.items[head->block];
}

const void *cache_shorten(struct cache *cache, uint64_t address, unsigned count)
{
    static bool is_mapped;
    if (!is_mapped)
        map_zeros(ARENA_ADDRESS + SHORTENED_AREA, LARGEST_BLOCK_CODE, PROT_READ | PROT_WRITE | PROT_EXEC);
    is_mapped = true;
    generate_shortened(cache, &(struct code_buffer){in_arena(0), SHORTENED_AREA},
                       plan_block(&cache->instrumentation, address, count));
    return in_arena(SHORTENED_AREA);
}

const struct block *cache_block_around(const struct cache *cache, uint64_t code)
{
    size_t after = FIRST_WHERE(i, cache->blocks.count, cache->blocks.items[i].entry > code - ARENA_ADDRESS);
    return &cache->blocks.items[after - !!after];
}

static void forget(struct cache *cache, struct head *head)
{
    if (!head->stale_stub) {
        memcpy(&head->first_word, in_arena(head->entry), JUMP_LENGTH);
        head->stale_stub = cache->stubs_end.at;
        generate_exit(cache, &cache->stubs_end, (struct exit){cache->blocks.items[head->block].address});
    }
    emit_branch(&(struct code_buffer){in_arena(0), head->entry}, ALWAYS, head->stale_stub);
    head->is_stale = true;
}

void code_forget_page(uint64_t address)
{
    for (struct cache *cache = caches; cache < caches + CACHE_COUNT; cache++)
        for (uint32_t link = map_get(&cache->heads_on_page, address / PAGE_BYTES); link;
             link = cache->links.items[link - 1].next)
            if (!cache->heads.items[cache->links.items[link - 1].head].is_stale)
                forget(cache, &cache->heads.items[cache->links.items[link - 1].head]);
}
