#include "recorder/translate/cache.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "recorder/translate/huge_pages.h"
#include "recorder/translate/quick_calls.h"

enum {
    LARGEST_BLOCK_CODE = 64 << 10,
    MOST_VARIANTS = (1 << 22) - 2 * MOST_INSTRUCTIONS, /* so that the sum of four tags has 32 bits */
    /* Asking costs more than translating, so blocks that are likely to run next are made at once. */
    GUESSED_BLOCKS = 8,
    SHORT_BRANCH = 128,
    LOOP_ALIGNMENT = 32,
    FEW_STUBS = 256 << 10,           /* bytes, which are not worth a huge page */
    PLENTY = 32 * MOST_INSTRUCTIONS, /* of anything that one block adds */
};

/* Moves `end` on past all that the next block may add to the code. */
static void prepare_pages(const struct cache *cache, const struct code_buffer *code, uint32_t *end)
{
    for (; code->at + LARGEST_BLOCK_CODE > *end; *end += HUGE_PAGE)
        make_huge_page(cache->file, *end);
}

void cache_prepare_pages(struct cache *cache)
{
    prepare_pages(cache, &cache->blocks_end, &cache->prepared_blocks);
    if (cache->stubs_end.at > ARENA_STUBS + FEW_STUBS)
        prepare_pages(cache, &cache->stubs_end, &cache->prepared_stubs);
}

bool cache_init(struct cache *cache, uint8_t *arena, int file, struct logging logging)
{
    cache->blocks_end = (struct code_buffer){arena, ARENA_BLOCKS};
    cache->stubs_end = (struct code_buffer){arena, ARENA_STUBS};
    cache->file = file;
    cache->source = (struct source){-1, -1, .bytes = calloc(1, SOURCE_BYTES)};
    cache->logging = logging;
    cache->prepared_stubs = ARENA_STUBS;
    cache_prepare_pages(cache);
    memcpy(arena + ARENA_RUNTIME, runtime_start, runtime_offset(runtime_end) - ARENA_RUNTIME);
    write_quick_calls(arena + ARENA_QUICK_CALLS);
    uint64_t miss = ARENA_ADDRESS + runtime_offset(runtime_miss),
             late = ARENA_ADDRESS + runtime_offset(runtime_late);
    for (size_t i = 0; i < TABLE_ENTRIES; i++) {
        ((uint64_t *)(arena + ARENA_TABLE))[i] = miss;
        ((uint64_t *)(arena + ARENA_LATE_TABLE))[i] = late;
    }
    return cache->source.bytes;
}

void cache_serve(struct cache *cache, int tid, int memory)
{
    forms_init(&cache->forms, cache->logging);
    cache->counts = cache->is_bare = cache->checks.is_solo = false;
    cache->checks.permissions = 0;
    cache->source.memory = fcntl(memory, F_DUPFD_CLOEXEC, 0);
    cache->source.page_map = proc_open(tid, "pagemap", O_RDONLY);
    /* With the true registers, indirect branches never use the late table. */
    cache->source.hooks =
        (struct hooks){cache->logging.chosen, !cache->logging.wants_truth, cache->logging.noticers};
}

bool cache_leave(struct cache *cache)
{
    if (!cache->blocks_end.arena || !sharing_leave(cache))
        return false;
    source_free(&cache->source);
    cache->watching = (struct watching){0};
    return true;
}

void cache_forget_all(struct cache *cache)
{
    cache->blocks_end.at = ARENA_BLOCKS;
    cache->stubs_end.at = ARENA_STUBS;
    sharing_free(&cache->sharing);
    table_free(&cache->stored, &cache->blocks);
    table_free(&cache->stored, &cache->originals);
    table_free(&cache->stored, &cache->bytes);
    table_free(&cache->stored, &cache->values);
    table_free(&cache->stored, &cache->variants);
    table_free(&cache->stored, &cache->points);
    table_free(&cache->stored, &cache->heads);
    table_free(&cache->stored, &cache->links);
    tables_unmap(&cache->stored);
}

void cache_free(struct cache *cache)
{
    if (!cache->blocks_end.arena)
        return;
    munmap(cache->blocks_end.arena, ARENA_HEADER);
    close_descriptor(&cache->file);
    cache_forget_all(cache);
    source_free(&cache->source);
    free(cache->source.bytes);
    forms_free(&cache->forms);
    stops_free(&cache->stops);
    map_free(&cache->head_of);
    map_free(&cache->blocks_on);
}

/* Whatever one block adds fits after this, but for entries in maps. */
static bool make_room(struct cache *cache)
{
    cache->is_full |=
        cache->blocks_end.at > ARENA_STUBS - LARGEST_BLOCK_CODE ||
        cache->stubs_end.at > ARENA_HEADER - LARGEST_BLOCK_CODE || cache->variants.count > MOST_VARIANTS ||
        !table_reserve(&cache->stored, &cache->blocks, 1) ||
        !forms_reserve(&cache->forms, MOST_INSTRUCTIONS + 1) ||
        !table_reserve(&cache->stored, &cache->bytes, MOST_BLOCK_BYTES) ||
        !table_reserve(&cache->stored, &cache->originals, PLENTY) ||
        !table_reserve(&cache->stored, &cache->values, PLENTY) ||
        !table_reserve(&cache->stored, &cache->variants, PLENTY) ||
        !table_reserve(&cache->stored, &cache->points, PLENTY) ||
        !table_reserve(&cache->stored, &cache->heads, PLENTY) ||
        !table_reserve(&cache->stored, &cache->links, PLENTY) || !sharing_make_room(cache, PLENTY);
    if (!cache->is_full)
        cache_prepare_pages(cache);
    return !cache->is_full;
}

/* Counting from 1, or 0. While the cache is shareable, only the current unit is looked at. */
static uint32_t find_head(const struct cache *cache, uint64_t address)
{
    const struct unit *unit = cache->sharing.current;
    return unit ? map_get(&unit->head_of, address - unit->start) : map_get(&cache->head_of, address);
}

static struct head *head_of(struct cache *cache, uint64_t address)
{
    uint32_t index = find_head(cache, address);
    if (!index) {
        struct unit *unit = cache->sharing.current;
        cache->heads.items[cache->heads.count] = (struct head){0};
        index = ++cache->heads.count;
        cache->is_full |= unit ? !map_put(&unit->head_of, address - unit->start, index)
                               : !map_put(&cache->head_of, address, index);
    }
    cache->heads.items[index - 1].address = address;
    return &cache->heads.items[index - 1];
}

bool cache_has(const struct cache *cache, uint64_t address)
{
    uint32_t index = find_head(cache, address);
    return index && cache->heads.items[index - 1].entry;
}

static uint32_t prepend(struct cache *cache, uint32_t value, uint32_t list)
{
    cache->links.items[cache->links.count++] = (struct link){value, list};
    return cache->links.count;
}

uint32_t cache_add_site(struct cache *cache, struct code_buffer *code, struct stub_site site,
                        const uint8_t *routine)
{
    struct code_buffer *stubs = &cache->stubs_end;
    emit_store_constant(code, in_slot(SLOT_SITE), 0);
    uint32_t constant = code->at - sizeof(uint32_t);
    emit_branch(code, ALWAYS, runtime_offset(routine));
    uint32_t offset = stubs->at = roundup(stubs->at, _Alignof(struct stub_site));
    if (site.address)
        note_relocation(stubs, offset + SITE_ADDRESS, false);
    emit_bytes(stubs, &site, sizeof site);
    memcpy(code->arena + constant, &offset, sizeof offset);
    return offset;
}

void cache_branch(struct cache *cache, unsigned condition, uint64_t address)
{
    struct code_buffer *code = &cache->blocks_end;
    struct head *head = head_of(cache, address);
    if (head->entry && !cache->plan.is_hot) {
        emit_branch(code, condition, head->entry);
        return;
    }
    emit_padding_for_patch(code, condition == ALWAYS ? 1 : 2, sizeof(uint32_t));
    if (!head->entry && !head->exit_stub) {
        head->exit_stub = cache->stubs_end.at;
        cache_add_site(cache, &cache->stubs_end, (struct stub_site){address, .kind = SITE_EXIT}, runtime_ask);
    }
    head->waiting =
        prepend(cache, emit_branch(code, condition, head->entry ?: head->exit_stub), head->waiting);
}

bool cache_leave_check_to(struct cache *cache, uint64_t address)
{
    struct head *head = head_of(cache, address);
    return head->checks_limit |= !head->entry;
}

void cache_list_on_pages(struct cache *cache, const struct block *block)
{
    const struct original *originals = originals_of(cache, block);
    uint64_t latest = UINT64_MAX;
    /* What make_room has promised must be left. */
    cache->is_full |= !table_reserve(&cache->stored, &cache->links, PLENTY + 2 * MOST_INSTRUCTIONS);
    for (const struct original *original = originals; original < originals + block->count; original++)
        for (uint64_t page = original->address / PAGE_BYTES; page * PAGE_BYTES < end_of(original);
             latest = page++)
            if (page != latest && !cache->is_full)
                cache->is_full =
                    !map_put(&cache->blocks_on, page,
                             prepend(cache, block - cache->blocks.items, map_get(&cache->blocks_on, page)));
}

static void add_block(struct cache *cache, struct head *head, const struct plan *plan)
{
    emit_padding_for_patch(&cache->blocks_end, 0, sizeof head->first_word);
    uint8_t paths = plan->is_hot ? cache->blocks.items[head->current].paths + 1 : 0;
    head->current = cache->blocks.count++;
    struct block *block = &cache->blocks.items[head->current];
    *block = (struct block){cache->blocks_end.at,
                            head - cache->heads.items,
                            cache->originals.count,
                            cache->bytes.count,
                            cache->values.count,
                            plan->count,
                            plan->value_count,
                            plan->is_volatile,
                            cache->watching.filters,
                            plan->trusts_stack,
                            paths};
    cache->is_full |= !array_append(&cache->originals, plan->originals, plan->count) ||
                      !array_append(&cache->bytes, plan->bytes, plan->byte_count) ||
                      !array_append(&cache->values, plan->values, plan->value_count);
    const struct unit *unit = cache->sharing.current;
    if (unit) {
        block->unit = unit - cache->sharing.units.items + 1;
        block->offset = head->address - unit->start;
    } else {
        block->module = module_log_find(&cache->source.modules, head->address);
        cache_list_on_pages(cache, block);
    }
    bool is_first = !head->entry;
    head->entry = head->entry ?: cache->blocks_end.at;
    generate_block(cache, plan);
    if (is_first)
        memcpy(&head->first_word, cache->blocks_end.arena + head->entry, sizeof head->first_word);
    for (uint32_t link = is_first ? head->waiting : 0; link; link = cache->links.items[link - 1].next)
        patch_branch(cache->blocks_end.arena, cache->links.items[link - 1].value, head->entry);
}

static uint32_t begin_table_entry(struct cache *cache, uint64_t address)
{
    struct code_buffer *code = &cache->blocks_end;
    uint32_t offset = code->at,
             link = generate_table_entry(code, address, *table_place(cache, address) - ARENA_ADDRESS);
    restore_after_lookup(code);
    struct unit *unit = cache->sharing.current;
    if (unit)
        unit->entries.items[unit->entries.count++] =
            (struct table_entry){offset, link, address - unit->start};
    return offset;
}

static void publish_table_entry(struct cache *cache, struct head *head, uint32_t offset)
{
    patch_word(cache->blocks_end.arena, ARENA_TABLE + head->address % TABLE_ENTRIES * 8,
               ARENA_ADDRESS + offset);
    head->is_in_table = true;
}

static bool loops(const struct plan *plan)
{
    return target_of(&plan->originals[plan->count - 1]) == plan->originals->address;
}

static void add_first_block(struct cache *cache, struct head *head, enum arrival arrival)
{
    sharing_admit(cache, &cache->plan);
    if (arrival != ARRIVE_INDIRECTLY && loops(&cache->plan))
        emit_padding(&cache->blocks_end, -cache->blocks_end.at % LOOP_ALIGNMENT);
    uint32_t entry = arrival == ARRIVE_INDIRECTLY ? begin_table_entry(cache, head->address) : 0;
    add_block(cache, head, &cache->plan);
    if (entry)
        publish_table_entry(cache, head, entry);
}

static void guess(struct cache *cache, uint64_t address, enum arrival arrival, size_t limit)
{
    if (cache->blocks.count == limit || cache_has(cache, address) || !make_room(cache))
        return;
    plan_block(cache, address, &cache->plan);
    if (cache->plan.count && !cache->plan.is_volatile)
        add_first_block(cache, head_of(cache, address), arrival);
}

/* Whatever the newest blocks go on to, return to, or branch to nearby. */
static void guess_ahead(struct cache *cache)
{
    size_t limit = cache->blocks.count + GUESSED_BLOCKS;
    for (size_t index = cache->blocks.count - 1; index < cache->blocks.count && cache->blocks.count < limit;
         index++) {
        struct block block = cache->blocks.items[index];
        for (unsigned i = block.count; i-- && !block.is_volatile;) {
            struct original original = originals_of(cache, &block)[i];
            if (original.flow == FLOW_CONDITIONAL && abs(original.immediate) < SHORT_BRANCH)
                guess(cache, target_of(&original), ARRIVE_DIRECTLY, limit);
            if (i + 1 == block.count && !is_indirect(&original))
                guess(cache, successor_of(&original), ARRIVE_DIRECTLY, limit);
            if (original.flow == FLOW_CALL || original.flow == FLOW_INDIRECT_CALL)
                guess(cache, end_of(&original), ARRIVE_INDIRECTLY, limit);
        }
    }
}

bool cache_has_same_bytes(struct cache *cache, const struct block *block)
{
    const struct original *originals = originals_of(cache, block);
    for (const struct original *original = originals; original < originals + block->count; original++) {
        uint8_t now[2 * FETCHED_BYTES];
        bool is_volatile = false;
        size_t size = source_read_in_page(&cache->source, original->address, now, &is_volatile);
        if (size && size < original->length)
            size += source_read_in_page(&cache->source, original->address + size, now + size, &is_volatile);
        if (size < original->length || memcmp(now, bytes_of(cache, block, original), original->length) != 0 ||
            is_volatile != block->is_volatile)
            return false;
    }
    return true;
}

static bool is_unchanged(struct cache *cache, const struct block *block)
{
    return block - cache->blocks.items >= cache->outdated_blocks && cache_has_same_bytes(cache, block) &&
           block->is_filtered == cache->watching.filters &&
           !(block->trusts_stack && cache->has_stack_near_code) &&
           module_of(cache, block) ==
               module_log_find(&cache->source.modules, originals_of(cache, block)->address);
}

static bool renew(struct cache *cache, struct head *head)
{
    if (!is_unchanged(cache, &cache->blocks.items[head->current])) {
        plan_block(cache, head->address, &cache->plan);
        if (!cache->plan.count)
            return false;
        add_block(cache, head, &cache->plan);
    }
    uint8_t *arena = cache->blocks_end.arena;
    uint32_t current = cache->blocks.items[head->current].entry;
    patch_word(arena, head->entry,
               current == head->entry ? head->first_word : word_with_jump(arena, head->entry, current));
    head->is_stale = false;
    return true;
}

static uint32_t enter(struct cache *cache, uint64_t address, enum arrival arrival)
{
    struct head *head = head_of(cache, address);
    if (!head->entry) {
        plan_block(cache, address, &cache->plan);
        if (!cache->plan.count)
            return 0;
        add_first_block(cache, head, arrival);
        uint32_t entry = head->entry;
        guess_ahead(cache);
        return entry;
    }
    if ((head->is_stale || arrival == ARRIVE_STALE) && !renew(cache, head))
        return 0;
    if (arrival == ARRIVE_INDIRECTLY && !head->is_in_table) {
        uint32_t entry = begin_table_entry(cache, address);
        emit_branch(&cache->blocks_end, ALWAYS, head->entry);
        publish_table_entry(cache, head, entry);
    }
    return head->entry;
}

uint32_t cache_enter(struct cache *cache, uint64_t address, enum arrival arrival, const char **refusal)
{
    const uint64_t vsyscall_page = 0xffffffffff600000;
    source_forget_volatile(&cache->source);
    cache->plan.refusal = NULL;
    sharing_enter(cache, address);
    uint32_t entry = make_room(cache) ? enter(cache, address, arrival) : 0;
    *refusal = cache->is_full                         ? "its code has filled the translator's cache"
               : address - vsyscall_page < PAGE_BYTES ? "it calls into the vsyscall page"
               : entry                                ? cache->source.hooks.refusal
                                                      : cache->plan.refusal;
    return *refusal ? 0 : entry;
}

bool cache_can_replace(const struct cache *cache, const struct block *block)
{
    const struct head *head = &cache->heads.items[block->head];
    return block->paths < MOST_PATHS && !block->is_volatile && head->current == block - cache->blocks.items &&
           !head->is_stale && (!block->unit || unit_of(cache, block)->is_in_use);
}

/* The head moves to the new block, and its old entry leads there. */
bool cache_add_hot_path(struct cache *cache, const uint64_t *path, unsigned length)
{
    if (!length)
        return false;
    sharing_enter(cache, path[0]);
    if (!cache_has(cache, path[0]) || !make_room(cache))
        return false;
    plan_hot_path(cache, path, length, &cache->plan);
    if (!cache->plan.count)
        return false;
    struct head *head = head_of(cache, path[0]);
    uint32_t old_entry = head->entry;
    head->entry = 0;
    add_first_block(cache, head, head->is_in_table ? ARRIVE_INDIRECTLY : ARRIVE_DIRECTLY);
    uint8_t *arena = cache->blocks_end.arena;
    patch_word(arena, old_entry, word_with_jump(arena, old_entry, head->entry));
    return true;
}

const struct block *cache_block_at(const struct cache *cache, uint64_t address)
{
    uint32_t index = cache_has(cache, address) ? find_head(cache, address) : 0;
    return index ? &cache->blocks.items[cache->heads.items[index - 1].current] : NULL;
}

/* The bytes of a volatile block lie in one range. */
static bool are_rivals(const struct cache *cache, const struct block *one, const struct block *other)
{
    const struct original *ones = originals_of(cache, one), *others = originals_of(cache, other);
    uint64_t start = MAX(ones->address, others->address);
    uint64_t end = MIN(end_of(&ones[one->count - 1]), end_of(&others[other->count - 1]));
    return other->is_volatile && start < end &&
           memcmp(bytes_of(cache, one, ones) + (start - ones->address),
                  bytes_of(cache, other, others) + (start - others->address), end - start) != 0;
}

/* All of them, or only the rivals of a block. */
static void invalidate_list(struct cache *cache, uint32_t list, const struct block *rival)
{
    for (; list; list = cache->links.items[list - 1].next) {
        uint32_t block = cache->links.items[list - 1].value;
        struct head *head = &cache->heads.items[cache->blocks.items[block].head];
        if (head->current != block || head->is_stale ||
            (rival && !are_rivals(cache, rival, &cache->blocks.items[block])))
            continue;
        struct code_buffer *stubs = &cache->stubs_end;
        if (!head->stale_stub && !(cache->is_full |= stubs->at > ARENA_HEADER - LARGEST_BLOCK_CODE)) {
            head->stale_stub = stubs->at;
            cache_add_site(cache, stubs, (struct stub_site){head->address, .kind = SITE_STALE}, runtime_ask);
        }
        if ((head->is_stale = head->stale_stub))
            patch_word(stubs->arena, head->entry,
                       word_with_jump(stubs->arena, head->entry, head->stale_stub));
    }
}

void cache_invalidate(struct cache *cache, uint64_t start, uint64_t end)
{
    source_forget(&cache->source, start, end);
    sharing_invalidate(cache, start, end);
    const struct map *pages = &cache->blocks_on;
    uint64_t first = start / PAGE_BYTES, count = (end - start + PAGE_BYTES - 1) / PAGE_BYTES;
    if (count < pages->capacity) {
        for (uint64_t page = first; page < first + count; page++)
            invalidate_list(cache, map_get(pages, page), NULL);
        return;
    }
    for (size_t i = 0; i < pages->capacity; i++)
        if (pages->slots[i].key - first < count)
            invalidate_list(cache, pages->slots[i].value, NULL);
}

void cache_invalidate_rivals(struct cache *cache, const struct block *block)
{
    const struct original *originals = originals_of(cache, block);
    uint64_t end = end_of(&originals[block->count - 1]);
    for (uint64_t page = originals->address / PAGE_BYTES; page * PAGE_BYTES < end; page++)
        invalidate_list(cache, map_get(&cache->blocks_on, page), block);
}

void cache_start_over(struct cache *cache)
{
    cache_stop_sharing(cache);
    for (size_t i = 0; i < TABLE_ENTRIES; i++)
        patch_word(cache->blocks_end.arena, ARENA_TABLE + 8 * i,
                   ARENA_ADDRESS + runtime_offset(runtime_miss));
    cache_invalidate(cache, 0, INT64_MAX);
    map_free(&cache->head_of);
    map_free(&cache->blocks_on);
}

void cache_switch(struct cache *cache)
{
    if (!sharing_set_aside(cache))
        cache_start_over(cache);
}

const struct point *cache_point(const struct cache *cache, uint64_t address)
{
    uint64_t offset = address - ARENA_ADDRESS;
    size_t index = FIRST_WHERE(i, cache->points.count, cache->points.items[i].offset >= offset);
    return index < cache->points.count && cache->points.items[index].offset == offset
               ? &cache->points.items[index]
               : NULL;
}
