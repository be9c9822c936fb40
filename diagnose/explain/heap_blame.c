/* Finding the misuses of the heap that bear on the failure. */
#include "diagnose/explain/investigation.h"

enum {
    MAX_LISTED = 3,
    MOST_FREEING_HOPS = 32,
    MOST_STALE_FREES = 4,
};

/* A block that grows where it is keeps its pointers. */
static const struct block *as_grown(struct investigation *on, const struct block *block, step_id step)
{
    while (block && block->release && block->release->end < step &&
           library_callee(block->release->callee)->role == ROLE_REALLOCATE &&
           call_result(on->query, block->release).value == block->start)
        block = block_made_by(on, block->release);
    return block;
}

/* A pointer belongs to the block that it was made for, even once another has taken that one's place. */
static const struct block *block_behind(struct investigation *on, const origin *hops, uint64_t address,
                                        step_id step)
{
    const struct hop *birth = &array_last(hops);
    if (birth->kind == HOP_ALLOCATED)
        return as_grown(on, block_made_by(on, birth->call), step);
    const struct block *freed =
        birth->kind == HOP_OLDER ? heap_freed_between(&on->heap, address, 0, step) : NULL;
    return freed && !freed->allocation && block_holds(freed, birth->datum.value.value)
               ? as_grown(on, freed, step)
               : NULL;
}

bool blame_heap_access(struct investigation *on, struct lead lead, const struct suspect_access *access,
                       const origin *pointer)
{
    const struct block *block = block_behind(on, pointer, access->address, access->step);
    struct misuse misuse = {.thread = access->thread,
                            .step = access->step,
                            .address = access->address,
                            .is_exact =
                                block && block->is_exact && array_last(pointer).is_exact && access->is_exact};
    const struct block *latest = block_at(on, access->address, access->step);
    if (!block && latest && latest->release && latest->release->end < access->step &&
        !timeline_has_unseen(query_timeline(on->query), latest->release->step, access->step))
        block = latest;
    if (!block || !block->release) {
        struct misuse dangling = {access->writes ? WRITE_AFTER_FREE : READ_AFTER_FREE, access->thread,
                                  access->step, access->address};
        if (find_dead_object(on, access, pointer, &dangling.block)) {
            dangling.is_exact = dangling.block.is_exact && access->is_exact;
            lead.is_doubtful = true;
            blame_heap_misuse(on, lead, &dangling);
            return true;
        }
    }
    if (!block)
        return false;
    misuse.block = *block;
    uint64_t offset = access->address - block->start;
    if (offset + OVERFLOW_REACH >= block->size + 2 * (uint64_t)OVERFLOW_REACH)
        return false;
    if (block->release && block->release->end < access->step)
        misuse.kind = access->writes ? WRITE_AFTER_FREE : READ_AFTER_FREE;
    else if (offset >= (on->has_whole_heap ? block->size : MAX(block->size, block->room)))
        misuse.kind = access->writes ? WRITE_OUTSIDE : READ_OUTSIDE;
    else
        return false;
    blame_heap_misuse(on, lead, &misuse);
    return true;
}

/* Whether the allocator later read what the misuse wrote. */
static bool misled_allocator(struct investigation *on, const struct misuse *misuse)
{
    uint64_t address = misuse->kind == WRITE_OUTSIDE && misuse->address > misuse->block.start
                           ? misuse->block.start + misuse->block.room
                           : misuse->address;
    struct access_search search = {misuse->step + 1, on->step, true, false, false, address, address + 1};
    struct access_report read;
    for (; search.from < search.to && history_find_access(on->query->history, &search, &read);
         search.from = read.step + 1)
        if (allocator_call_around(on->query, timeline_step(query_timeline(on->query), read.step).thread,
                                  read.step))
            return true;
    return false;
}

/* A call that frees, as a second free of the block that its pointer was made for. It is one only if that has
 * another release, and it has no block if the pointer is not known to be for one. */
static struct misuse freeing_of(struct investigation *on, const struct call *call)
{
    struct datum pointer = register_datum(on->query, call->thread, call->step, R_RDI, UINT64_MAX);
    origin hops = {0};
    origin_trace(on->query, pointer, &hops);
    const struct block *block = hops.count ? block_behind(on, &hops, pointer.value.value, call->step) : NULL;
    struct misuse misuse = {DOUBLE_FREE,
                            call->thread,
                            call->step,
                            pointer.value.value,
                            block ? *block : (struct block){0},
                            block && block->is_exact && array_last(&hops).is_exact};
    array_free(&hops);
    return misuse;
}

/* The same pointer may be freed twice, although its address was handed out again in between. */
static bool is_second_free(const struct misuse *freeing)
{
    return freeing->block.start == freeing->address && freeing->block.release &&
           freeing->block.release->step < freeing->step;
}

static void blame_freed_pointer(struct investigation *on, const struct call *call)
{
    struct datum pointer = register_datum(on->query, call->thread, call->step, R_RDI, UINT64_MAX);
    struct misuse freeing = freeing_of(on, call);
    bool has_block = freeing.block.start;
    if (is_second_free(&freeing))
        blame_heap_misuse(on, (struct lead){.rank = RANK_MISUSE}, &freeing);
    else if (!has_block || freeing.block.start != freeing.address)
        blame(on,
              (struct lead){"invalid-free",
                            has_block || !is_mapped(on, pointer.value) ? RANK_MISUSE + 1 : RANK_NEARBY - 1,
                            .is_pointer = !has_block},
              pointer);
    if (partial_is_whole(pointer.value) && dump_module_at(on->query->history->dump, pointer.value.value))
        add_finding(
            on, (struct lead){"invalid-free", RANK_NEARBY - 2},
            note_at(on, call->thread, call->step, partial_is_exact(pointer.value),
                    phrase("%s is given a pointer to a variable or a constant", callee_phrase(call).text)),
            NULL);
}

void trace_pointer(struct investigation *on, const struct misuse *misuse, origin *hops)
{
    struct datum pointer = register_datum(on->query, misuse->thread, misuse->step, R_RDI, UINT64_MAX);
    if (misuse->kind >= DOUBLE_FREE ||
        base_of_access(on, misuse->thread, misuse->step, misuse->address, &pointer))
        origin_trace(on->query, pointer, hops);
}

/* An access that lands in another block, or next to one, is a misuse of the block that its pointer is for. */
static struct misuse by_its_pointer(struct misuse misuse, const struct block *meant)
{
    bool writes = misuse.kind == WRITE_AFTER_FREE || misuse.kind == WRITE_OUTSIDE;
    if (!meant || misuse.kind >= DOUBLE_FREE ||
        misuse.address - meant->start + OVERFLOW_REACH >= meant->size + 2 * (uint64_t)OVERFLOW_REACH)
        return misuse;
    bool is_freed = meant->release && meant->release->end < misuse.step;
    if (is_freed || !block_holds(meant, misuse.address)) {
        misuse.kind = is_freed ? (writes ? WRITE_AFTER_FREE : READ_AFTER_FREE)
                      : writes ? WRITE_OUTSIDE
                               : READ_OUTSIDE;
        misuse.block = *meant;
    }
    return misuse;
}

/* Unwritten bytes may hold an old pointer, which now leads to a block of another's. */
static void blame_unwritten_freeing(struct investigation *on, struct lead lead, const struct call *call,
                                    note_list *later)
{
    origin hops = {0};
    origin_trace_some(on->query, register_datum(on->query, call->thread, call->step, R_RDI, UINT64_MAX),
                      MOST_FREEING_HOPS, &hops);
    const struct hop *fetch = fetch_among(on, hops.items, &hops);
    add_note(on, later,
             note_at(on, call->thread, call->step, true,
                     phrase("%s is given those bytes for a pointer", callee_phrase(call).text)));
    lead.rank++;
    if (fetch && fetch < &array_last(&hops))
        blame_unwritten(on, lead, fetch, fetch + 1);
    array_free(&hops);
}

/* A second free hits the block that has taken the first one's place, and that one's owner then seems at
 * fault. */
static void blame_with_its_release(struct investigation *on, struct lead lead, const struct misuse *misuse)
{
    blame_heap_misuse(on, lead, misuse);
    note_list later = {0};
    struct misuse first = *misuse;
    for (unsigned i = 0; i < MOST_STALE_FREES && is_dangling(&first); i++) {
        struct misuse freeing = freeing_of(on, first.block.release);
        if (!is_second_free(&freeing))
            break;
        add_note(on, &later, misuse_note(on, &first));
        first = freeing;
    }
    lead = (struct lead){NULL, lead.rank + RANK_STEP, &later};
    if (later.count)
        blame_heap_misuse(on, lead, &first);
    add_note(on, &later, misuse_note(on, &first));
    if (is_dangling(&first))
        blame_unwritten_freeing(on, lead, first.block.release, &later);
    array_free(&later);
}

/* Once the rules are broken anything may follow, so the first misuse is the cause. That is sure if the heap
 * was damaged, or if the failure itself comes from a misuse. Some correct programs peek at memory around
 * their blocks, so a read counts only if it stays with the block that its pointer is for. */
static void blame_first_misuse(struct investigation *on)
{
    bool is_sure = has_finding(on, RANK_MISUSE);
    array_for_each (misuse, &on->heap.misuses)
        is_sure |= does_damage(misuse) && misuse->step <= on->step;
    struct lead lead = {.rank = is_sure ? RANK_FIRST : RANK_ORIGIN + 2 * RANK_STEP};
    bool is_found = false;
    for (const struct misuse *misuse = on->heap.misuses.items;
         misuse < on->heap.misuses.items + on->heap.misuses.count && misuse->step <= on->step && !is_found;
         misuse++) {
        origin pointer = {0};
        trace_pointer(on, misuse, &pointer);
        const struct block *meant =
            pointer.count ? block_behind(on, &pointer, misuse->address, misuse->step) : NULL;
        bool reads = misuse->kind == READ_AFTER_FREE || misuse->kind == READ_OUTSIDE;
        is_found =
            !reads || (meant && meant->start == misuse->block.start && misuse->address >= meant->start);
        struct misuse placed = by_its_pointer(*misuse, meant);
        if (is_found)
            blame_with_its_release(on, lead, &placed);
        size_t known = on->explanation->findings.count;
        blame_pointer(on, lead, &pointer, misuse_note(on, &placed));
        if (is_found && on->explanation->findings.count == known)
            blame_unwritten_before(on, (struct lead){.rank = lead.rank + RANK_STEP},
                                   misuse_note(on, &placed));
        is_found |= on->explanation->findings.count > known;
        array_free(&pointer);
    }
}

static bool is_told_of(const struct investigation *on, const struct misuse *misuse)
{
    for (const struct misuse *other = on->heap.misuses.items; other < misuse; other++)
        if (other->block.start == misuse->block.start && other->kind == misuse->kind)
            return true;
    return false;
}

void investigate_heap(struct investigation *on, const struct call *allocator)
{
    enum role role = allocator ? library_callee(allocator->callee)->role : ROLE_NONE;
    if (role == ROLE_FREE || role == ROLE_REALLOCATE)
        blame_freed_pointer(on, allocator);
    if (on->has_whole_heap && on->has_crashed)
        blame_first_misuse(on);
    unsigned listed = 0;
    for (size_t i = on->heap.misuses.count; i-- && listed < 2 * MAX_LISTED;) {
        const struct misuse *misuse = &on->heap.misuses.items[i];
        int rank = RANK_ASIDE;
        /* From the path alone, too many addresses are inferred to accuse what has no bearing on the failure.
         */
        bool is_sure = misuse->is_exact || policy_logs_loads(dump_summary(on->query->history->dump)->policy);
        if (misuse->step > on->step || (on->has_whole_heap && is_told_of(on, misuse)) ||
            (misuse->kind == READ_AFTER_FREE && listed >= MAX_LISTED) || (!is_sure && !allocator))
            continue;
        if (allocator && does_damage(misuse))
            rank = misuse->step == allocator->step                               ? RANK_MISUSE
                   : misuse->kind >= DOUBLE_FREE || misled_allocator(on, misuse) ? RANK_MISUSE - 3
                                                                                 : RANK_NEARBY;
        else if (listed < MAX_LISTED)
            add_remark(on, REMARK_HEAP, misuse_note(on, misuse));
        if (strcmp(on->explanation->kind, "none") != 0)
            blame_heap_misuse(on, (struct lead){.rank = rank}, misuse);
        listed++;
    }
}
