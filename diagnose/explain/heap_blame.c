/* Blaming misuse of the heap. */
#include "diagnose/explain/investigation.h"

enum {
    MAX_LISTED = 3
};

static struct note allocation_note(struct investigation *on, const struct block *block)
{
    const struct call *call = block->allocation;
    return note_at(on, call->thread, call->step, block->is_exact,
                   phrase("%s allocates %s at %s", callee_phrase(call).text, block_phrase(on, block).text,
                          address_phrase(on->query, on->step, partial_of(block->start)).text));
}

/* A virtual destructor frees its own object, on behalf of the `delete` that called it. */
static step_id freeing_step(struct investigation *on, const struct call *release)
{
    const struct call *caller = call_parent(on->query, release);
    bool is_deleting =
        caller && strstr(callee_phrase(caller).text, "::~") &&
        call_argument(on->query, caller, 1).value == call_argument(on->query, release, 1).value;
    return is_deleting ? caller->step : release->step;
}

static struct phrase offset_phrase(struct investigation *on, const struct misuse *misuse)
{
    int64_t offset = misuse->address - misuse->block.start;
    struct phrase block = block_phrase(on, &misuse->block);
    if (on->query->redacts)
        return phrase(block_holds(&misuse->block, misuse->address) ? "inside %s" : "outside %s", block.text);
    return offset < 0 ? phrase("%ld bytes before %s", -offset, block.text)
                      : phrase("at offset %ld of %s", offset, block.text);
}

static struct note misuse_note(struct investigation *on, const struct misuse *misuse)
{
    const struct call *library =
        library_call_around(on->query, misuse->thread, misuse->step) ?: call_at(on->query, misuse->step);
    bool writes = misuse->kind == WRITE_AFTER_FREE || misuse->kind == WRITE_OUTSIDE;
    bool names_call = library && (misuse->kind >= DOUBLE_FREE || library->step != misuse->step);
    struct phrase doer = names_call ? callee_phrase(library) : phrase("this code"),
                  where = offset_phrase(on, misuse), text;
    if (misuse->kind == DOUBLE_FREE)
        text = phrase("%s frees the block again", doer.text);
    else if (misuse->kind == INVALID_FREE)
        text = phrase("%s is given a pointer %s", doer.text, where.text);
    else
        text = phrase("%s %s %s%s", doer.text, writes ? "writes" : "reads", where.text,
                      misuse->kind <= WRITE_AFTER_FREE               ? " that was freed"
                      : block_holds(&misuse->block, misuse->address) ? ", and past its end"
                                                                     : "");
    return note_at(on, misuse->thread, misuse->step, misuse->is_exact, text);
}

/* A length that is far beyond any block is the bug, and otherwise it is one more suspect. */
static void blame_length(struct investigation *on, struct lead lead, const struct misuse *misuse)
{
    const struct call *call = library_call_around(on->query, misuse->thread, misuse->step);
    if (!call || !takes_length(call))
        return;
    struct datum length = register_datum(on->query, call->thread, call->step, R_RDX, UINT64_MAX);
    note_list later = steps_of_hops(on, lead, NULL, 0);
    add_note(on, &later, misuse_note(on, misuse));
    blame(on,
          (struct lead){"heap-overflow", lead.rank + (length.value.value > INT32_MAX ? 1 : -1), &later,
                        lead.depth},
          length);
    array_free(&later);
}

void blame_heap_misuse(struct investigation *on, struct lead lead, const struct misuse *misuse)
{
    static const char *const kinds[] = {"use-after-free", "use-after-free", "heap-overflow",
                                        "heap-overflow",  "double-free",    "invalid-free"};
    const struct block *block = &misuse->block;
    struct note suspects[3] = {misuse_note(on, misuse)};
    size_t count = 1;
    if (misuse->kind <= WRITE_AFTER_FREE || misuse->kind == DOUBLE_FREE) {
        suspects[count++] = suspects[0];
        suspects[0] = note_at(on, block->release->thread, freeing_step(on, block->release), block->is_exact,
                              phrase("%s frees %s at %s, which is %s later",
                                     callee_phrase(block->release).text, block_phrase(on, block).text,
                                     address_phrase(on->query, on->step, partial_of(block->start)).text,
                                     misuse->kind == DOUBLE_FREE ? "freed again" : "used"));
    }
    if (block->allocation)
        suspects[count++] = allocation_note(on, block);
    lead.kind = kinds[misuse->kind];
    if ((misuse->kind == WRITE_OUTSIDE || misuse->kind == READ_OUTSIDE) && lead.rank > RANK_ASIDE)
        blame_length(on, lead, misuse);
    for (size_t i = 0; i < count; i++, lead.rank--) {
        note_list steps = {0};
        on->failed |= !array_append(&steps, suspects, count);
        add_finding(on, lead, suspects[i], &steps);
    }
}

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
    const struct block *latest = heap_block_at(&on->heap, access->address, access->step);
    if (!block && latest && latest->release && latest->release->end < access->step &&
        !timeline_has_unseen(query_timeline(on->query), latest->release->step, access->step))
        block = latest;
    if (!block)
        return false;
    misuse.block = *block;
    uint64_t offset = access->address - block->start;
    if (block->release && block->release->end < access->step)
        misuse.kind = access->writes ? WRITE_AFTER_FREE : READ_AFTER_FREE;
    else if (offset >= MAX(block->size, block->room) &&
             offset + OVERFLOW_REACH < block->size + 2 * (uint64_t)OVERFLOW_REACH)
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

/* The same pointer may be freed twice, although its address was handed out again in between. */
static void blame_freed_pointer(struct investigation *on, const struct call *call)
{
    struct datum pointer = register_datum(on->query, call->thread, call->step, R_RDI, UINT64_MAX);
    origin hops = {0};
    origin_trace(on->query, pointer, &hops);
    const struct block *block = hops.count ? block_behind(on, &hops, pointer.value.value, call->step) : NULL;
    bool is_good = block && block->start == pointer.value.value;
    if (is_good && block->release && block->release != call)
        blame_heap_misuse(on, (struct lead){.rank = RANK_MISUSE},
                          &(struct misuse){DOUBLE_FREE, call->thread, call->step, block->start, *block,
                                           block->is_exact && array_last(&hops).is_exact});
    else if (!is_good)
        blame(on,
              (struct lead){"invalid-free",
                            block || !is_mapped(on, pointer.value) ? RANK_MISUSE + 1 : RANK_NEARBY - 1,
                            .is_pointer = !block},
              pointer);
    array_free(&hops);
}

void investigate_heap(struct investigation *on, const struct call *allocator)
{
    enum role role = allocator ? library_callee(allocator->callee)->role : ROLE_NONE;
    if (role == ROLE_FREE || role == ROLE_REALLOCATE)
        blame_freed_pointer(on, allocator);
    unsigned listed = 0;
    for (size_t i = on->heap.misuses.count; i-- && listed < 2 * MAX_LISTED;) {
        const struct misuse *misuse = &on->heap.misuses.items[i];
        int rank = RANK_ASIDE;
        /* From the path alone, too many addresses are inferred to accuse what has no bearing on the failure.
         */
        bool is_sure = misuse->is_exact || policy_logs_loads(dump_summary(on->query->history->dump)->policy);
        if (misuse->step > on->step || (misuse->kind == READ_AFTER_FREE && listed >= MAX_LISTED) ||
            (!is_sure && !allocator))
            continue;
        if (allocator && misuse->kind != READ_AFTER_FREE)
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
