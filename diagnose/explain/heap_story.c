/* Telling of one misuse of the heap: who allocated, who freed and who used the block. */
#include "diagnose/explain/investigation.h"
#include "diagnose/explain/wrappers.h"

struct note allocation_note(struct investigation *on, const struct block *block, struct phrase sequel)
{
    const struct call *call =
        past_wrappers(on->query, block->allocation, size_argument(on->query, block->allocation));
    return note_at(on, call->thread, call->step, block->is_exact,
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

/* Where the size of a block was worked out, if that is not at its allocation. */
static bool note_size(struct investigation *on, const struct block *block, struct note *note)
{
    const struct call *call = block->allocation;
    unsigned reg = argument_register(size_argument(on->query, call));
    origin hops = {0};
    origin_trace(on->query, register_datum(on->query, call->thread, call->step, reg, UINT64_MAX), &hops);
    size_t at = 0;
    while (at < hops.count && hops.items[at].kind < HOP_CHANGED)
        at++;
    bool is_found = at < hops.count && hops.items[at].kind <= HOP_COMPUTED;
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

/* The last places where a dangling pointer was kept: whoever kept it had the last chance to clear it. */
static void note_keepers(struct investigation *on, const struct misuse *misuse, note_list *steps)
{
    enum {
        MOST_KEEPERS = 2
    };
    origin hops = {0};
    trace_pointer(on, misuse, &hops);
    for (size_t i = 0, kept = 0; i < hops.count && kept < MOST_KEEPERS; i++) {
        const struct hop *hop = &hops.items[i];
        if (hop->kind == HOP_STORE && !is_on_stack(on, &hop->datum) &&
            !allocator_call_around(on->query, hop->thread, hop->step) && ++kept)
            add_note(on, steps, note_of_hop(on, hop));
    }
    array_free(&hops);
}

static struct note release_note(struct investigation *on, const struct misuse *misuse)
{
    const struct block *block = &misuse->block;
    const struct call *call = freeing_call(on, block->release, misuse->step);
    return note_at(on, call->thread, call->step, block->is_exact,
                   phrase("%s frees %s at %s, which is %s later", callee_phrase(call).text,
                          block_phrase(on, block).text,
                          address_phrase(on->query, on->step, partial_of(block->start)).text,
                          misuse->kind == DOUBLE_FREE ? "freed again" : "used"));
}

void blame_heap_misuse(struct investigation *on, struct lead lead, const struct misuse *misuse)
{
    static const char *const kinds[] = {"use-after-free", "use-after-free", "heap-overflow",
                                        "heap-overflow",  "double-free",    "invalid-free"};
    const struct block *block = &misuse->block;
    bool is_outside = misuse->kind == WRITE_OUTSIDE || misuse->kind == READ_OUTSIDE,
         is_dangling = misuse->kind <= WRITE_AFTER_FREE || misuse->kind == DOUBLE_FREE,
         matters = lead.rank > RANK_ASIDE;
    struct note suspects[3];
    size_t count = 0;
    if (is_dangling)
        suspects[count++] = release_note(on, misuse);
    suspects[count++] = misuse_note(on, misuse);
    if (block->allocation)
        suspects[count++] = allocation_note(on, block, (struct phrase){0});
    lead.kind = kinds[misuse->kind];
    if (is_outside && matters && block->allocation) {
        count += note_size(on, block, &suspects[count]);
        if (is_too_small(on, misuse)) {
            struct note access = suspects[0];
            suspects[0] = allocation_note(on, block, phrase(", which is too small for its use"));
            suspects[1] = access;
        }
    }
    if (is_outside && matters)
        blame_length(on, lead, misuse);
    note_list story = {0};
    on->failed |= !array_append(&story, suspects, count);
    if (is_dangling && matters)
        note_keepers(on, misuse, &story);
    for (size_t i = 0; i < count; i++, lead.rank--) {
        note_list steps = {0};
        on->failed |= !array_append(&steps, story.items, story.count);
        add_finding(on, lead, suspects[i], &steps);
    }
    array_free(&story);
}
