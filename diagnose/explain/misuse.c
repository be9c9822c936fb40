/* Hops that are wrong in themselves, whatever value they carry. */
#include <fnmatch.h>

#include "diagnose/explain/investigation.h"

static void blame_with(struct investigation *on, struct lead lead, const struct hop *hop, struct phrase text)
{
    add_finding(on, lead, note_at(on, hop->thread, hop->step, hop->is_exact, text), NULL);
}

static bool writes_text(const struct call *call)
{
    static const char *const patterns[] = {"*str*cpy*", "*stp*cpy*", "*str*cat*",
                                           "*printf*",  "*gets*",    "*scanf*"};
    for (size_t i = 0; call && i < COUNT_OF(patterns); i++)
        if (fnmatch(patterns[i], callee_phrase(call).text, 0) == 0)
            return true;
    return false;
}

/* Whether the same instruction also stored the bytes before. */
static bool is_one_of_a_run(struct investigation *on, const struct hop *write)
{
    const struct timeline *timeline = query_timeline(on->query);
    const struct site *site = timeline_step(timeline, write->step).site;
    struct access_search search = {write->step, query_first_step(on->query), false,       true,
                                   false,       write->start - write->size,  write->start};
    struct access_report neighbour;
    return history_find_access(on->query->history, &search, &neighbour) &&
           timeline_step(timeline, neighbour.step).site == site;
}

/* A pointer is stored whole, so text or a narrower store over one is an overrun. So is any store over a saved
 * register. */
static bool blame_overwriting(struct investigation *on, struct lead lead, const struct hop *load,
                              const struct hop *write)
{
    const struct call *library = library_call_around(on->query, write->thread, write->step);
    if (library && !load->is_saving && library->step <= load->step && load->step <= library->end)
        return false;
    struct partial_value old = query_memory(on->query, write->step, load->datum.address, 8);
    bool is_saved =
        load->is_saving && !write->is_saving && (write->kind != HOP_MADE || !call_at(on->query, write->step));
    bool is_whole_pointer = lead.is_pointer && load->datum.mask == UINT64_MAX && load->datum.value.value;
    bool is_piecemeal = write->size < 8 || (load->datum.address.value - write->start) % 8;
    bool replaces_pointer = is_mapped(on, old) && !is_on_stack(on, &write->datum);
    if (!is_saved && !(is_whole_pointer && write->kind != HOP_INPUT &&
                       (is_piecemeal || writes_text(library) ||
                        (replaces_pointer && (library || is_one_of_a_run(on, write))))))
        return false;
    /* A lone narrow store may be right, and the reader wrong to take the place for a pointer's. */
    if (!is_saved && !library && !replaces_pointer && !is_one_of_a_run(on, write)) {
        blame_address_of(on, (struct lead){lead.kind, lead.rank, lead.later, lead.depth + 1}, load);
        lead.rank--;
    }
    struct phrase place = address_phrase(on->query, load->step, load->datum.address),
                  value = value_phrase(on->query, load->datum.value);
    struct phrase writer = library ? callee_phrase(library) : phrase("this code");
    blame_with(on, lead, write,
               phrase(is_saved ? "%s overwrites what was saved on the stack at %s, leaving %s"
                               : "%s writes to %s, leaving %s, later used as a pointer",
                      writer.text, place.text, value.text));
    return true;
}

static bool blame_race(struct investigation *on, struct lead lead, const struct hop *load,
                       const struct hop *write)
{
    if (!is_write(write) || write->thread == load->thread ||
        !races_unordered(on->races, write->thread, write->step, load->thread, load->step))
        return false;
    lead.kind = "race";
    struct phrase address = address_phrase(on->query, load->step, load->datum.address);
    blame_with(
        on, lead, write,
        phrase("%s is stored to %s, and no lock or atomic instruction orders this with its use by thread %d",
               value_phrase(on->query, datum_bits(&write->datum)).text, address.text,
               tid_of(on, load->thread)));
    bool is_readers_fault =
        holds_lock(on->query, write->thread, write->step) && !holds_lock(on->query, load->thread, load->step);
    lead.rank += is_readers_fault ? 1 : -1;
    blame_with(on, lead, load,
               phrase("%s is read, in a race with thread %d", address.text, tid_of(on, write->thread)));
    on->races->feeding = load->datum.address.value;
    return true;
}

/* The allocator's own words are not the program's to read. */
static bool blame_allocators_word(struct investigation *on, struct lead lead, const struct hop *load,
                                  const struct hop *write)
{
    uint64_t address = load->datum.address.value;
    if (!is_write(write) || !allocator_call_around(on->query, write->thread, write->step) ||
        allocator_call_around(on->query, load->thread, load->step))
        return false;
    const struct block *block = block_at(on, address + 8, load->step);
    if (!block || block->start != address + 8 ||
        timeline_has_unseen(query_timeline(on->query), write->step, load->step))
        return false;
    blame_heap_misuse(on, lead,
                      &(struct misuse){READ_OUTSIDE, load->thread, load->step, address, *block,
                                       partial_is_exact(load->datum.address) && block->is_exact});
    return true;
}

bool blame_bad_load(struct investigation *on, struct lead lead, const struct hop *hops, size_t count,
                    size_t at)
{
    const struct hop *load = &hops[at];
    return load->kind == HOP_LOAD && at + 1 < count && !load->is_saving &&
           (blame_access(on, lead, load->thread, load->step, &load->datum, false) ||
            blame_fresh_block(on, lead, load, load + 1) || blame_stale_stack(on, lead, load, load + 1));
}

bool blame_misuse(struct investigation *on, struct lead lead, const struct hop *hops, size_t count, size_t at)
{
    if (hops[at].kind != HOP_LOAD || at + 1 == count)
        return false;
    const struct hop *load = &hops[at], *write = &hops[at + 1];
    note_list later = steps_of_hops(on, lead, hops, at + 1);
    lead.later = &later;
    bool is_blamed =
        blame_damage(on, lead, load) ||
        blame_access(on, lead, load->thread, load->step, &load->datum, false) ||
        (is_write(write) && blame_access(on, lead, write->thread, write->step, &write->datum, true)) ||
        blame_allocators_word(on, lead, load, write) || blame_fresh_block(on, lead, load, write) ||
        blame_stale_stack(on, lead, load, write) || blame_race(on, lead, load, write) ||
        (is_write(write) && !allocator_call_around(on->query, write->thread, write->step) &&
         blame_overwriting(on, lead, load, write));
    array_free(&later);
    return is_blamed;
}
