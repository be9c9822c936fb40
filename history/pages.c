/* Decoding pages of steps, and keeping those that were used last. */
#include "base/util.h"
#include "history/timeline.h"

enum {
    FEWEST_KEPT = 4
};

static size_t size_of(const struct page *page)
{
    return page->count * sizeof *page->sites + page->facts.capacity * sizeof(struct fact);
}

static void drop(struct page_store *store, size_t number)
{
    struct page *page = store->decoded.items[number];
    store->decoded.items[number] = store->decoded.items[--store->decoded.count];
    store->size -= size_of(page);
    free(TAKE(page->sites));
    array_free(&page->facts);
    page->has_facts = false;
    if (store->latest == page)
        store->latest_thread = NULL;
}

static void make_room(struct page_store *store)
{
    while (store->size > store->budget && store->decoded.count > FEWEST_KEPT) {
        size_t oldest = 0;
        for (size_t i = 1; i < store->decoded.count; i++)
            oldest = store->decoded.items[i]->last_use < store->decoded.items[oldest]->last_use ? i : oldest;
        drop(store, oldest);
    }
}

void timeline_forget_pages(const struct timeline *timeline)
{
    while (timeline->store->decoded.count)
        drop(timeline->store, 0);
}

/* A path that has only events has no page of its own. */
static const struct path_page *source_of(const struct thread *thread, const struct page *page)
{
    static const struct path_page empty;
    return thread->path.pages.count ? &thread->path.pages.items[page - thread->pages.items] : &empty;
}

/* The first event of the page, or the next after it. */
static const struct path_event *first_event(const struct thread *thread, const struct page *page)
{
    return thread->path.events.items + (page->first - source_of(thread, page)->first);
}

static void fill(struct sites *sites, const struct thread *thread, struct page *page,
                 const block_array *blocks)
{
    const struct path *path = &thread->path;
    size_t event = page->first - source_of(thread, page)->first;
    uint32_t done = 0, generation = blocks->count ? blocks->items[0].generation : 0;
    for (size_t block = 0; done < page->count;) {
        if (block == blocks->count ||
            (event < path->events.count && path->events.items[event].index + event <= page->first + done)) {
            page->sites[done++] = sites_event(sites, &path->events.items[event++], generation)->number;
            continue;
        }
        sites_of_block(sites, &blocks->items[block], page->sites + done);
        generation = blocks->items[block].generation;
        done += blocks->items[block++].count;
    }
}

static void blank_rewritten(const struct timeline *timeline, const struct thread *thread, struct page *page)
{
    struct page_store *store = timeline->store;
    array_for_each (rewrite, &store->rewrites) {
        step_index end = MIN(timeline_index_at(timeline, thread, rewrite->step), page->first + page->count);
        for (uint32_t *number = page->sites; page->first + (number - page->sites) < end; number++) {
            const struct site *site = timeline_site(timeline, *number);
            if (site->lifted && site->address < rewrite->end &&
                site->address + site->lifted->length > rewrite->start &&
                !dump_code_was_replaced(timeline->dump, site->generation, site->address))
                *number = sites_gap(&store->sites, GAP_MISSING_CODE)->number;
        }
    }
}

static bool fill_from_path(const struct timeline *timeline, const struct thread *thread, struct page *page)
{
    struct page_store *store = timeline->store;
    store->blocks.count = 0;
    if (!path_read_blocks(store->reader, source_of(thread, page), &store->blocks))
        return false;
    fill(&store->sites, thread, page, &store->blocks);
    blank_rewritten(timeline, thread, page);
    return true;
}

static bool decode_page(const struct timeline *timeline, const struct thread *thread, struct page *page)
{
    struct page_store *store = timeline->store;
    bool is_read =
        array_reserve(&store->decoded, 1) &&
        (page->sites = reallocarray(NULL, page->count + SHORT_BLOCK, sizeof *page->sites)) &&
        (store->fill ? store->fill(store->context, thread, page) : fill_from_path(timeline, thread, page));
    if (is_read) {
        store->decoded.items[store->decoded.count++] = page;
        store->size += size_of(page);
    } else {
        free(TAKE(page->sites));
    }
    if (is_read && store->sites.lacks_memory)
        drop(store, store->decoded.count - 1);
    store->sites.lacks_memory = false;
    return page->sites || work_lacks_memory(timeline->work);
}

static struct page *use_page(const struct timeline *timeline, const struct thread *thread, step_index index)
{
    struct page_store *store = timeline->store;
    struct page *page = thread_page(thread, index);
    if (!page->sites && !decode_page(timeline, thread, page))
        return NULL;
    page->last_use = ++store->uses;
    store->latest = page;
    store->latest_thread = thread;
    make_room(store);
    return page;
}

const struct page *timeline_page(const struct timeline *timeline, const struct thread *thread,
                                 step_index index)
{
    return use_page(timeline, thread, index);
}

/* Events are steps too, which moves whatever counts instructions. */
static void renumber_facts(const struct thread *thread, struct page *page)
{
    const struct path *path = &thread->path;
    if (!path->events.count)
        return;
    const struct path_event *first = first_event(thread, page), *next = first;
    array_for_each (fact, &page->facts) {
        while (next <= &array_last(&path->events) &&
               next->index <= source_of(thread, page)->first + fact->index)
            next++;
        fact->index += next - first;
    }
}

const struct page *timeline_page_with_facts(const struct timeline *timeline, const struct thread *thread,
                                            step_index index)
{
    struct page_store *store = timeline->store;
    struct page *page = use_page(timeline, thread, index);
    if (!page || page->has_facts)
        return page;
    if (!path_read_facts(store->reader, source_of(thread, page), &page->facts)) {
        array_free(&page->facts);
        work_lacks_memory(timeline->work);
        return NULL;
    }
    renumber_facts(thread, page);
    page->has_facts = true;
    store->size += page->facts.capacity * sizeof(struct fact);
    make_room(store);
    return page;
}

const struct fact *thread_facts(const struct timeline *timeline, const struct thread *thread,
                                step_index index, size_t *count)
{
    const struct page *page =
        index < thread->step_count ? timeline_page_with_facts(timeline, thread, index) : NULL;
    *count = 0;
    if (!page || !page->facts.count)
        return NULL;
    const struct fact *facts = page->facts.items;
    size_t first = FIRST_WHERE(i, page->facts.count, facts[i].index >= index - page->first);
    while (first + *count < page->facts.count && facts[first + *count].index == index - page->first)
        ++*count;
    return facts + first;
}
