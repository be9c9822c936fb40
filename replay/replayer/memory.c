#include "replay/replayer/memory.h"

#include <sys/mman.h>

#include "base/map.h"
#include "replay/replayer/code.h"
#include "replay/replayer/mappings.h"

enum {
    GRANULE_PAGES = 16,
    GRANULE_BYTES = GRANULE_PAGES * PAGE_BYTES,
    ALL_PAGES = (1 << GRANULE_PAGES) - 1,
    MOST_STALE = 1 << 14, /* each may split a mapping, and the kernel limits those */
    SMALL_MAPPING = 2 << 20,
    MOST_LONE_PAGES = 512, /* between two checkpoints */
    MOST_KEPT_OPEN = 16,
};

/* Versions share the pages that they have in common. NULL stands for zeros. */
struct page {
    uint8_t bytes[PAGE_BYTES];
    uint64_t users;
    struct page *next_free;
};

struct version {
    uint64_t step;
    struct page *pages[GRANULE_PAGES];
    uint16_t written; /* the pages that may have been, since the version before */
};

struct granule {
    uint64_t address;
    uint16_t writable, written, code, hidden; /* a bit for each page */
    bool is_stale;                     /* it is inaccessible, and has yet to get its version of `base_step` */
    struct page *pages[GRANULE_PAGES]; /* what each holds, unless it has been written */
    ARRAY(struct version) versions;    /* in order of step */
};

static const uint8_t zeros[PAGE_BYTES];
static granule_list granules, written;
static struct map granule_at;
static struct page *free_pages;
static uint64_t page_count, stale_count, lone_pages;
static uint64_t base_step, latest_undone;
static bool has_revealed;

static struct granule *find_granule(uint64_t address)
{
    uint32_t number = map_get(&granule_at, address / GRANULE_BYTES);
    return number ? granules.items[number - 1] : NULL;
}

/* The next one in a range, in any order. `*next` starts as 0. */
static struct granule *next_within(uint64_t start, uint64_t end, uint64_t *next)
{
    uint64_t first = start / GRANULE_BYTES, count = start < end ? (end - 1) / GRANULE_BYTES - first + 1 : 0;
    bool is_sparse = count > (UINT64_C(1) << 12);
    while (*next < (is_sparse ? granules.count : count)) {
        uint64_t number = (*next)++;
        struct granule *granule =
            is_sparse ? granules.items[number] : find_granule((first + number) * GRANULE_BYTES);
        if (granule && granule->address / GRANULE_BYTES - first < count)
            return granule;
    }
    return NULL;
}

#define for_each_granule(granule, start, end)                                                                \
    for (uint64_t next_ = 0, once_ = 1; once_; once_ = 0)                                                    \
        for (struct granule * granule; ((granule) = next_within(start, end, &next_));)

static uint8_t *page_of(const struct granule *granule, unsigned index)
{
    return (uint8_t *)granule->address + (size_t)index * PAGE_BYTES;
}

/* The pages of the granule that the range reaches. */
static unsigned pages_within(const struct granule *granule, uint64_t start, uint64_t end)
{
    uint64_t first = MAX(start, granule->address) - granule->address,
             last = MIN(end - granule->address, GRANULE_BYTES) - 1;
    return low_bits(last / PAGE_BYTES + 1) & ~low_bits(first / PAGE_BYTES);
}

/* The last granule lacks a page. Without address randomisation, the stack lies there. */
static unsigned all_pages(const struct granule *granule)
{
    return pages_within(granule, 0, END_OF_ADDRESSES);
}

static bool try_to_protect(struct granule *granule, unsigned pages, int protection)
{
    while (pages) {
        unsigned first = __builtin_ctz(pages), count = __builtin_ctz(~(pages >> first));
        if (SYSTEM_CALL(mprotect, (uintptr_t)page_of(granule, first), (uint64_t)count * PAGE_BYTES,
                        protection) < 0)
            return false;
        pages &= ~low_bits(first + count);
    }
    return true;
}

/* The kernel limits the number of mappings, and closing the other granules joins them. */
static void protect(struct granule *granule, unsigned pages, int protection)
{
    if (try_to_protect(granule, pages, protection))
        return;
    array_for_each (other, &written)
        if (*other != granule && try_to_protect(*other, (*other)->writable, PROT_READ))
            (*other)->writable = 0;
    if (!try_to_protect(granule, pages, protection))
        fail(FAILURE_MEMORY, granule->address);
}

static void close_pages(struct granule *granule, unsigned pages)
{
    pages &= granule->writable;
    granule->writable &= ~pages;
    protect(granule, pages, PROT_READ);
}

/* They must be clear. */
static void hide_pages(struct granule *granule, unsigned pages)
{
    if (has_revealed)
        return;
    protect(granule, pages, PROT_NONE);
    granule->writable &= ~pages;
    granule->hidden |= pages;
}

static struct granule *refresh(struct granule *granule);

static struct granule *touch(uint64_t address)
{
    struct granule *granule = find_granule(address);
    if (granule)
        return refresh(granule);
    if (address - ARENA_ADDRESS < AREA_END)
        fail(FAILURE_ADDRESS, address);
    granule = allocate_for_good(sizeof *granule);
    granule->address = address & -(uint64_t)GRANULE_BYTES;
    map_zeros(granule->address, MIN(GRANULE_BYTES, END_OF_ADDRESSES - granule->address), PROT_READ);
    SURELY(array_push(&granules, granule) && map_put(&granule_at, address / GRANULE_BYTES, granules.count));
    for (uint64_t page = granule->address; page < granule->address + GRANULE_BYTES; page += PAGE_BYTES) {
        const struct mapping *mapping = array_find_range(&mappings, page);
        if (mapping && mapping->flags & REGION_UNREAD)
            hide_pages(granule, pages_within(granule, page, page + 1));
    }
    return granule;
}

static void forget_code(struct granule *granule, unsigned pages)
{
    for (unsigned code = pages & granule->code; code; code &= code - 1)
        code_forget_page((uintptr_t)page_of(granule, __builtin_ctz(code)));
    granule->code &= ~pages;
}

/* The first replay follows global variables page by page, so that a watchpoint on one can skip more. */
static bool opens_alone(const struct granule *granule, unsigned pages)
{
    const struct mapping *mapping =
        has_revealed ? NULL : array_find_range(&mappings, (uintptr_t)page_of(granule, __builtin_ctz(pages)));
    return mapping && mapping->end - mapping->start <= SMALL_MAPPING && lone_pages++ < MOST_LONE_PAGES;
}

/* A fault costs as much as comparing many pages, so the rest of the granule is usually opened too. */
static void open_pages(struct granule *granule, unsigned pages)
{
    if (!(pages & ~granule->writable))
        return;
    forget_code(granule, pages);
    granule->hidden &= ~pages;
    pages = opens_alone(granule, pages) ? pages | granule->writable
                                        : all_pages(granule) & ~granule->code & ~granule->hidden;
    protect(granule, pages & ~granule->writable, PROT_READ | PROT_WRITE);
    if (!granule->written)
        SURELY(array_push(&written, granule));
    granule->written |= granule->writable = pages;
}

bool memory_has_granule(uint64_t address)
{
    return find_granule(address);
}

bool memory_mend_fault(uint64_t address, bool writes)
{
    struct granule *granule = find_granule(address);
    bool is_new = !granule || granule->is_stale;
    granule = touch(address);
    unsigned page = pages_within(granule, address, address + 1);
    if (!writes || (granule->writable | granule->hidden) & page)
        return is_new;
    open_pages(granule, page);
    return true;
}

void memory_guard_code(uint64_t address)
{
    struct granule *granule = touch(address);
    unsigned page = pages_within(granule, address, address + 1);
    granule->code |= page;
    close_pages(granule, page);
}

void memory_read(uint64_t address, void *into, size_t size)
{
    for (size_t part; size; size -= part, address += part, into = (uint8_t *)into + part) {
        part = MIN(size, PAGE_BYTES - address % PAGE_BYTES);
        struct granule *granule = find_granule(address);
        if (granule &&
            all_pages(refresh(granule)) & ~granule->hidden & pages_within(granule, address, address + 1))
            memcpy(into, (const void *)address, part);
        else
            memset(into, 0, part);
    }
}

void memory_write(uint64_t address, const void *bytes, size_t size)
{
    for (size_t part; size; size -= part, address += part, bytes = (const uint8_t *)bytes + part) {
        part = MIN(size, GRANULE_BYTES - address % GRANULE_BYTES);
        struct granule *granule = touch(address);
        open_pages(granule, pages_within(granule, address, address + part));
        memcpy((void *)address, bytes, part);
    }
}

void memory_clear(uint64_t start, uint64_t end)
{
    for_each_granule(granule, start, end)
    {
        unsigned pages = pages_within(refresh(granule), start, end),
                 used = pages & (granule->written | granule->hidden);
        for (unsigned i = 0; i < GRANULE_PAGES; i++)
            used |= pages & !!granule->pages[i] << i;
        if (!used)
            continue;
        open_pages(granule, pages);
        uint64_t first = MAX(start, granule->address),
                 size = MIN(end, granule->address + GRANULE_BYTES) - first;
        memset((void *)first, 0, size);
    }
}

void memory_copy(uint64_t from, uint64_t to, uint64_t size)
{
    for_each_granule(granule, from, from + size)
    {
        for (unsigned pages = pages_within(refresh(granule), from, from + size) & ~granule->hidden; pages;
             pages &= pages - 1) {
            const uint8_t *page = page_of(granule, __builtin_ctz(pages));
            if (memcmp(page, zeros, PAGE_BYTES) != 0)
                memory_write(to + ((uintptr_t)page - from), page, PAGE_BYTES);
        }
    }
}

void memory_hide(uint64_t start, uint64_t end)
{
    for_each_granule(granule, start, end) hide_pages(granule, pages_within(granule, start, end));
}

void memory_reveal(void)
{
    array_for_each (granule, &granules) {
        (*granule)->writable |= (*granule)->hidden;
        close_pages(*granule, (*granule)->hidden);
        (*granule)->hidden = 0;
    }
    has_revealed = true;
}

bool memory_was_touched(uint64_t start, uint64_t end)
{
    return next_within(start, end, &(uint64_t){0});
}

uint64_t memory_base_step(void)
{
    return base_step;
}

size_t memory_count_written(void)
{
    return written.count;
}

uint64_t memory_size(void)
{
    return granules.count * (uint64_t)GRANULE_BYTES;
}

uint64_t memory_saved_size(void)
{
    return page_count * sizeof(struct page);
}

static void assign(struct page **place, struct page *page)
{
    if (page)
        page->users++;
    if (*place && !--(*place)->users) {
        (*place)->next_free = free_pages;
        free_pages = *place;
        page_count--;
    }
    *place = page;
}

static struct page *copy_of(const uint8_t *bytes)
{
    if (memcmp(bytes, zeros, PAGE_BYTES) == 0)
        return NULL;
    struct page *page = free_pages ?: allocate_for_good(sizeof *page);
    free_pages = page->next_free;
    page_count++;
    return memcpy(page->bytes, bytes, PAGE_BYTES);
}

static const uint8_t *bytes_of(const struct page *page)
{
    return page ? page->bytes : zeros;
}

static size_t versions_until(const struct granule *granule, uint64_t step)
{
    return FIRST_WHERE(i, granule->versions.count, granule->versions.items[i].step > step);
}

void memory_save(uint64_t step, granule_list *saved)
{
    array_for_each (item, &written) {
        struct granule *granule = *item;
        size_t place = versions_until(granule, step);
        SURELY(array_reserve(&granule->versions, 1));
        struct version *version = &granule->versions.items[place];
        memmove(version + 1, version, (granule->versions.count++ - place) * sizeof *version);
        *version = (struct version){step, .written = granule->written};
        for (unsigned i = 0; i < GRANULE_PAGES; i++) {
            if (granule->hidden >> i & 1)
                assign(&granule->pages[i], NULL);
            else if (granule->written >> i & 1 &&
                     memcmp(page_of(granule, i), bytes_of(granule->pages[i]), PAGE_BYTES) != 0)
                assign(&granule->pages[i], copy_of(page_of(granule, i)));
            assign(&version->pages[i], granule->pages[i]);
        }
        close_pages(granule, ALL_PAGES);
        granule->written = 0;
    }
    /* NOLINTNEXTLINE(bugprone-sizeof-expression): the items are pointers */
    SURELY(array_append(saved, written.items, written.count));
    written.count = lone_pages = 0;
    base_step = step;
}

/* Gives it its version of `base_step`, and closes all but the pages that are `kept`. */
static void load_version(struct granule *granule, unsigned kept)
{
    size_t count = versions_until(granule, base_step);
    unsigned changed = 0;
    if (granule->is_stale)
        protect(granule, granule->writable = all_pages(granule), PROT_READ | PROT_WRITE);
    for (unsigned i = 0; i < GRANULE_PAGES; i++) {
        struct page *page = count ? granule->versions.items[count - 1].pages[i] : NULL;
        if (page == granule->pages[i] && !(granule->written >> i & 1))
            continue;
        assign(&granule->pages[i], page);
        changed |= (memcmp(page_of(granule, i), bytes_of(page), PAGE_BYTES) != 0) << i;
    }
    forget_code(granule, changed);
    protect(granule, changed & ~granule->writable, PROT_READ | PROT_WRITE);
    for (granule->writable |= changed; changed; changed &= changed - 1)
        memcpy(page_of(granule, __builtin_ctz(changed)), bytes_of(granule->pages[__builtin_ctz(changed)]),
               PAGE_BYTES);
    close_pages(granule, ALL_PAGES & ~kept);
    stale_count -= granule->is_stale;
    granule->is_stale = false;
    granule->written = granule->writable;
}

static struct granule *refresh(struct granule *granule)
{
    if (granule->is_stale)
        load_version(granule, 0);
    return granule;
}

/* Code that was translated runs without touching its granule, so that cannot wait. */
static void restore_granule(struct granule *granule)
{
    if (granule->is_stale)
        return;
    if (granule->code || stale_count == MOST_STALE) {
        load_version(granule, 0);
        return;
    }
    protect(granule, all_pages(granule), PROT_NONE);
    granule->writable = 0;
    granule->is_stale = true;
    stale_count++;
}

void memory_restore(const granule_list *list)
{
    array_for_each (granule, list)
        if (!(*granule)->writable)
            restore_granule(*granule);
}

/* A question about one step is usually followed by others nearby. To compare a few granules each time is far
 * quicker than to close them and take their faults. */
void memory_undo_writes(uint64_t step)
{
    bool keeps_open = written.count <= MOST_KEPT_OPEN && step == latest_undone;
    size_t kept = 0;
    base_step = latest_undone = step;
    array_for_each (granule, &written) {
        if (keeps_open)
            load_version(*granule, (*granule)->writable);
        else
            restore_granule(*granule);
        if ((*granule)->writable)
            written.items[kept++] = *granule;
    }
    written.count = kept;
}

void memory_merge(uint64_t step, granule_list *saved, uint64_t next_step, granule_list *next_saved)
{
    array_for_each (item, saved) {
        struct granule *granule = *item;
        size_t after = versions_until(granule, step);
        struct version *version = &granule->versions.items[after - 1];
        if (after == granule->versions.count || version[1].step != next_step) {
            version->step = next_step;
            SURELY(array_push(next_saved, granule));
            continue;
        }
        version[1].written |= version->written;
        for (unsigned i = 0; i < GRANULE_PAGES; i++)
            assign(&version->pages[i], NULL);
        memmove(version, version + 1, (granule->versions.count-- - after) * sizeof *version);
    }
    array_free(saved);
}

bool memory_was_written(uint64_t start, uint64_t end, uint64_t step)
{
    for_each_granule(granule, start, end)
    {
        size_t count = versions_until(granule, step);
        if (count && granule->versions.items[count - 1].step == step &&
            granule->versions.items[count - 1].written & pages_within(granule, start, end))
            return true;
    }
    return false;
}
