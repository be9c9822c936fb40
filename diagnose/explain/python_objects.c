/* The objects of CPython, which come from its own pools. The heap's check sees only the pools, so an object's
 * life is read from its count of references, which is its first word. */
#include <fnmatch.h>

#include "diagnose/explain/investigation.h"

enum {
    HEADER_SIZE = 16, /* the count and the type; the collector's links take as much before them */
    LARGEST_POOLED = 512,
    POOL_HEADER_SIZE = 48,
    LARGEST_COUNT = 1 << 20,
    RELEASE_REACH = 24, /* steps from the count's fall to the destructor's call */
    MOST_CHANGES = 1 << 11,
    MOST_HOPS = 64,
};

static uint64_t count_of(struct investigation *on, uint64_t object, step_id step)
{
    return query_memory(on->query, step, partial_of(object), sizeof(uint64_t)).value;
}

static bool is_live(struct investigation *on, uint64_t object, step_id step)
{
    struct partial_value type = query_memory(on->query, step, partial_of(object + 8), sizeof(uint64_t));
    return count_of(on, object, step) - 1 < LARGEST_COUNT && is_mapped(on, type);
}

/* The call of the destructor that follows the first fall of the count to 0 between two steps, or NULL. */
static const struct call *find_destruction(struct investigation *on, uint64_t object, step_id from,
                                           step_id to)
{
    struct access_search search = {from, to, .writes = true, .start = object, .end = object + 1};
    struct access_report change;
    for (unsigned i = 0; i < MOST_CHANGES && search.from < search.to &&
                         history_find_access(on->query->history, &search, &change);
         i++) {
        search.from = change.step + 1;
        if (count_of(on, object, search.from))
            continue;
        for (step_id step = search.from; step < MIN(search.from + RELEASE_REACH, on->step); step++) {
            const struct call *call = call_at(on->query, step);
            if (call && call_argument(on->query, call, 1).value == object)
                return call;
        }
        break;
    }
    return NULL;
}

static bool is_birth(const struct hop *hop)
{
    return hop->kind == HOP_RETURN && fnmatch("@(_PyObject_?(GC_)New?(Var)|Py@(Object|Mem)_Malloc)",
                                              callee_phrase(hop->call).text, FNM_EXTMATCH) == 0;
}

bool find_dead_object(struct investigation *on, const struct suspect_access *access, const origin *pointer,
                      struct block *block)
{
    const struct hop *end =
        pointer->items + (has_python_extension(on->query) ? MIN(pointer->count, MOST_HOPS) : 0);
    step_id until = access->step;
    uint64_t object = 0;
    for (const struct hop *hop = pointer->items; hop < end && !is_birth(hop); hop++) {
        if (hop->kind != HOP_STORE || hop->is_saving)
            continue;
        object = object ?: hop->datum.value.value;
        /* A pool lists its free blocks from its header, and the way leads on from there to earlier lives. */
        bool is_alive = is_live(on, object, hop->step);
        if (hop->datum.value.value != object || access->address - object + HEADER_SIZE >= LARGEST_POOLED ||
            (!is_alive && hop->datum.address.value % PAGE_BYTES < POOL_HEADER_SIZE))
            return false;
        const struct call *release = is_alive ? find_destruction(on, object, hop->step, until) : NULL;
        if (release && release->end < until) {
            *block = (struct block){object, HEADER_SIZE, .release = release, hop->is_exact};
            return true;
        }
        until = hop->step;
    }
    return false;
}

bool find_new_object(struct investigation *on, const struct hop *load, struct block *block)
{
    uint64_t address = load->datum.address.value;
    struct datum base;
    if (!has_python_extension(on->query) || !base_of_access(on, load->thread, load->step, address, &base))
        return false;
    origin hops = {0};
    origin_trace_some(on->query, base, MOST_HOPS, &hops);
    const struct hop *birth = hops.items;
    while (birth < hops.items + hops.count && !is_birth(birth))
        birth++;
    bool is_found = birth < hops.items + hops.count && address - birth->datum.value.value < LARGEST_POOLED;
    if (is_found)
        *block =
            (struct block){birth->datum.value.value, LARGEST_POOLED, 0, birth->call, NULL, birth->is_exact};
    array_free(&hops);
    return is_found;
}
