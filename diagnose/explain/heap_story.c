/* Telling of one misuse of the heap: who allocated, who freed and who used the block. */
#include "diagnose/explain/investigation.h"
#include "diagnose/explain/wrappers.h"

enum {
    ROUND_STEPS = 200
};

struct note allocation_note(struct investigation *on, const struct block *block, struct phrase sequel)
{
    const struct call *call =
        past_wrappers(on->query, block->allocation, size_argument(on->query, block->allocation));
    return caller_note(
        on, call, block->size, block->is_exact,
        phrase("%s allocates %s at %s%s", callee_phrase(call).text, block_phrase(on, block).text,
               address_phrase(on->query, on->step, partial_of(block->start)).text, sequel.text));
}

/* A virtual destructor frees its own object, on behalf of the `delete` that called it. */
static const struct call *freeing_call(struct investigation *on, const struct call *release, step_id used)
{
    const struct call *caller = call_parent(on->query, release);
    bool is_deleting =
        caller && strstr(callee_phrase(caller).text, "::~") &&
        call_argument(on->query, caller, 1).value == call_argument(on->query, release, 1).value;
    const struct call *outer = past_wrappers(on->query, is_deleting ? caller : release, 1);
    return outer->end < used ? outer : release;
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

struct note misuse_note(struct investigation *on, const struct misuse *misuse)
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

/* Whoever asked for nothing may have been misled. */
static void blame_empty_size(struct investigation *on, struct lead *lead, const struct misuse *misuse)
{
    unsigned argument = size_argument(on->query, misuse->block.allocation);
    const struct call *call = misuse->block.allocation;
    note_list later = steps_of_hops(on, *lead, NULL, 0);
    add_note(on, &later, misuse_note(on, misuse));
    struct datum size =
        register_datum(on->query, call->thread, call->step, argument_register(argument), UINT64_MAX);
    blame(on, (struct lead){"heap-overflow", lead->rank - 1, &later, lead->depth}, size);
    array_free(&later);
    lead->variable = "a size of 0";
}

/* Where the size of a block was worked out, if that is not at its allocation. */
static bool note_size(struct investigation *on, const struct block *block, struct note *note)
{
    const struct call *call = block->allocation;
    unsigned reg = argument_register(size_argument(on->query, call));
    origin hops = {0};
    origin_trace(on->query, register_datum(on->query, call->thread, call->step, reg, UINT64_MAX), &hops);
    size_t at = 0;
    while (at < hops.count && (hops.items[at].kind < HOP_CHANGED || hops.items[at].is_chosen))
        at++;
    bool is_found =
        at < hops.count && (hops.items[at].kind == HOP_CHANGED || hops.items[at].kind == HOP_COMPUTED);
    if (is_found) {
        *note = note_of_hop(on, &hops.items[at]);
        note->text = phrase("%s, and becomes the size of the block", note->text.text);
    }
    array_free(&hops);
    return is_found;
}

/* A member of a struct lies at the same place in any block, while an index may be wrong by itself. */
static bool is_too_small(struct investigation *on, const struct misuse *misuse)
{
    struct sources sources = address_sources(on, misuse->thread, misuse->step);
    bool is_member = sources.count && misuse->address >= misuse->block.start;
    for (size_t i = 0; i < sources.count; i++)
        is_member &= sources.items[i].datum.value.value == misuse->block.start;
    return is_member && !library_call_around(on->query, misuse->thread, misuse->step);
}

/* An instruction such as `movs` makes two. */
static bool find_access(struct investigation *on, const struct misuse *misuse, struct access_report *access)
{
    for (size_t i = 0; history_place_access(on->query->history, misuse->step, i, access); i++)
        if (misuse->address - access->address < access->size)
            return true;
    return false;
}

/* The access is not the next after the block's last, so its index or its pointer was wrong before. */
static bool is_astray(struct investigation *on, const struct misuse *misuse)
{
    struct access_report access;
    return !library_call_around(on->query, misuse->thread, misuse->step) &&
           find_access(on, misuse, &access) && access.address - misuse->block.start > misuse->block.size &&
           !is_next_element(on, misuse->step, access.address);
}

/* No array ends in the middle of an element. */
static bool is_cut_short(struct investigation *on, const struct misuse *misuse)
{
    uint64_t end = misuse->block.start + misuse->block.size;
    struct access_report access;
    return !library_call_around(on->query, misuse->thread, misuse->step) &&
           find_access(on, misuse, &access) && access.size <= sizeof(void *) &&
           misuse->block.size % access.size && end < access.address + access.size &&
           (access.address - misuse->block.start) % access.size == 0;
}

/* `sizeof` was asked about the pointer, and whole words go where only one fits. */
static bool has_size_of_pointer(struct investigation *on, const struct misuse *misuse)
{
    const struct call *call = library_call_around(on->query, misuse->thread, misuse->step);
    struct access_report access;
    uint64_t length = call && takes_length(call)                  ? call_argument(on->query, call, 3).value
                      : !call && find_access(on, misuse, &access) ? access.size
                                                                  : 1;
    return misuse->block.size == sizeof(void *) && length % sizeof(void *) == 0;
}

/* It was resized to make room, and got none. */
static bool has_failed_to_grow(struct investigation *on, const struct misuse *misuse)
{
    const struct call *call = misuse->block.allocation;
    uint64_t old = call_argument(on->query, call, 1).value;
    const struct block *before =
        library_callee(call->callee)->role == ROLE_REALLOCATE && old ? block_at(on, old, call->step) : NULL;
    return before && before->allocation && before->size == misuse->block.size &&
           misuse->kind == WRITE_OUTSIDE && misuse->address >= misuse->block.start;
}

static struct note release_note(struct investigation *on, const struct misuse *misuse)
{
    const struct block *block = &misuse->block;
    const struct call *call = freeing_call(on, block->release, misuse->step);
    return caller_note(on, call, block->start, block->is_exact,
                       phrase("%s frees %s at %s, which is %s later", callee_phrase(call).text,
                              block_phrase(on, block).text,
                              address_phrase(on->query, on->step, partial_of(block->start)).text,
                              misuse->kind == DOUBLE_FREE ? "freed again" : "used"));
}

static void put_first(struct note *suspects, size_t *count, struct note note)
{
    memmove(suspects + 1, suspects, (*count)++ * sizeof note);
    suspects[0] = note;
}

/* Code that stayed within the block has reached its end before, so the size is agreed on. */
static bool was_filled_by_others(struct investigation *on, const struct misuse *misuse)
{
    uint64_t end = misuse->block.start + misuse->block.size;
    struct access_search search = {
        misuse->block.allocation->end, misuse->step, true, true, false, end - 8, end};
    struct access_report first;
    if (!history_find_access(on->query->history, &search, &first))
        return false;
    struct note theirs = {timeline_step(query_timeline(on->query), first.step).thread, first.step};
    return !are_close(on, &theirs, &(struct note){misuse->thread, misuse->step});
}

/* Whether it soon goes to another element beyond the end. */
static bool goes_on(struct investigation *on, const struct misuse *misuse)
{
    const struct timeline *timeline = query_timeline(on->query);
    struct access_search search = {misuse->step + 1,
                                   MIN(misuse->step + ROUND_STEPS, on->step),
                                   .reads = misuse->kind == READ_OUTSIDE,
                                   .writes = misuse->kind == WRITE_OUTSIDE,
                                   .start = misuse->address + 1,
                                   .end = misuse->address + PAGE_BYTES};
    for (struct access_report next;
         search.from < search.to && history_find_access(on->query->history, &search, &next);
         search.from = next.step + 1)
        if (timeline_step(timeline, next.step).site == timeline_step(timeline, misuse->step).site)
            return true;
    return false;
}

/* The function that asked for the block is the one that overfills it. A loop that is wrong by itself goes
 * only one element too far, and so does text that has no room for its end. */
static bool is_sized_wrongly(struct investigation *on, const struct misuse *misuse,
                             const struct note *allocation, bool has_loop)
{
    const struct call *asker = call_around(on->query, allocation->thread, allocation->step);
    struct access_report access;
    if (asker != call_around(on->query, misuse->thread, misuse->step) || !find_access(on, misuse, &access))
        return false;
    return !has_loop || access.size == 1 || goes_on(on, misuse);
}

/* The access comes first, unless its block, its loop or the making of its pointer is the likelier fault.
 * False if the fault may as well lie elsewhere. */
static bool weigh_overflow(struct investigation *on, struct lead lead, const struct misuse *misuse,
                           struct note *suspects, size_t *count)
{
    const struct block *block = &misuse->block;
    struct note test, other,
        allocation = allocation_note(on, block, phrase(", which is too small for its use"));
    bool is_agreed = misuse->kind == READ_OUTSIDE || was_filled_by_others(on, misuse);
    bool has_loop = !library_call_around(on->query, misuse->thread, misuse->step) &&
                    find_loop_test(on, misuse->thread, misuse->step, &test);
    bool is_computed = note_size(on, block, &suspects[*count]);
    *count += is_computed;
    if (misuse->kind == READ_OUTSIDE)
        blame_missing_end(on, (struct lead){NULL, lead.rank + 1, lead.later, lead.depth}, misuse);
    if (is_too_small(on, misuse) || (!is_computed && !is_agreed && has_size_of_pointer(on, misuse)) ||
        is_cut_short(on, misuse) || has_failed_to_grow(on, misuse) ||
        (is_computed && !is_agreed && !are_close(on, &allocation, suspects) &&
         is_sized_wrongly(on, misuse, &allocation, has_loop))) {
        suspects[1] = suspects[0];
        suspects[0] = allocation;
        /* To ask for nothing is lawful, so the slip may be that the count was 0. */
        return block->size > 1;
    }
    if (has_loop && !are_close(on, &test, suspects)) {
        test.is_exact &= misuse->is_exact;
        if (is_agreed)
            put_first(suspects, count, test);
        else
            suspects[(*count)++] = test;
    }
    if (find_departure(on, misuse, &other)) {
        put_first(suspects, count, other);
        return false;
    }
    bool is_kept = find_kept_extent(on, misuse, has_loop ? &test : NULL, &other);
    if (is_kept)
        suspects[(*count)++] = other;
    /* A loop that is wrong by itself goes only one element too far. */
    return has_loop ? !is_kept || !goes_on(on, misuse) : !is_kept && !is_astray(on, misuse);
}

void blame_heap_misuse(struct investigation *on, struct lead lead, const struct misuse *misuse)
{
    static const char *const kinds[] = {"use-after-free", "use-after-free", "heap-overflow",
                                        "heap-overflow",  "double-free",    "invalid-free"};
    const struct block *block = &misuse->block;
    bool is_outside = misuse->kind == WRITE_OUTSIDE || misuse->kind == READ_OUTSIDE,
         matters = lead.rank > RANK_ASIDE;
    struct note suspects[5], allocation;
    size_t count = 0;
    if (is_dangling(misuse))
        suspects[count++] = release_note(on, misuse);
    suspects[count++] = misuse_note(on, misuse);
    if (block->allocation)
        suspects[count++] = allocation = allocation_note(on, block, (struct phrase){0});
    lead.kind = kinds[misuse->kind];
    if (matters)
        on->first_misuse = MIN(on->first_misuse, misuse->step);
    if (is_outside && matters && block->allocation)
        lead.is_doubtful |= !weigh_overflow(on, lead, misuse, suspects, &count);
    if (is_outside && matters)
        blame_length(on, lead, misuse);
    if (is_outside && matters && block->allocation && block->size <= 1)
        blame_empty_size(on, &lead, misuse);
    struct ownership owners =
        is_dangling(misuse) && matters ? ownership_of(on, misuse) : (struct ownership){0};
    if (owners.has_culprit)
        put_first(suspects, &count, owners.culprit);
    lead.is_doubtful |= owners.is_doubtful;
    /* A function may free or overrun the blocks of many others. */
    lead.partner = owners.has_culprit                                                  ? NULL
                   : owners.is_doubtful && owners.has_keeper                           ? &owners.keeper
                   : block->allocation && (owners.is_doubtful || !is_dangling(misuse)) ? &allocation
                                                                                       : NULL;
    for (size_t i = 0; i < count; i++, lead.rank--) {
        note_list steps = {0};
        on->failed |= !array_append(&steps, suspects, count) ||
                      !array_append(&steps, owners.steps.items, owners.steps.count);
        add_finding(on, lead, suspects[i], &steps);
    }
    array_free(&owners.steps);
}
