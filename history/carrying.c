/* The state in which a segment ends: the core, as the segments after it show it to have been by then. */
#include "base/util.h"
#include "history/segment.h"

/* Whether the word is read-only data of a module that was there then, on a page that was never written. */
static bool is_constant(const struct analysis *analysis, uint64_t address, const struct final_word *word)
{
    struct dump *dump = analysis->history->dump;
    const struct dump_module *module = word->kind == PLACE_IMAGE ? dump_module_at(dump, address) : NULL;
    uint64_t time = timeline_run(&analysis->history->timeline, analysis->first)->piece.begin;
    return module && dump_is_as_in_file(dump, address) &&
           (!dump_modules_change(dump, address) || dump_module_by_time(dump, time, address) == module);
}

const struct segment *rewind_place(const struct history *history, const struct segment *end, uint64_t address,
                                   enum place_kind *kind)
{
    const struct segment *last_change = end;
    for (const struct segment *segment = history->segments->list.items; segment < end && segment->summary;
         segment++) {
        const struct memory_summary *summary = &segment->summary->memory;
        if (array_find_range(&summary->remapped, address))
            *kind = PLACE_UNMAPPED;
        else if (place_is_constant(*kind) && array_find_range(&summary->protected, address))
            *kind = PLACE_WRITABLE;
        else
            continue;
        last_change = MIN(last_change, segment);
    }
    return last_change;
}

static void carry_word(const struct analysis *analysis, uint64_t address, struct final_word *word)
{
    const struct segment *newest = analysis->history->segments->list.items;
    const struct final_word in_core = *word;
    const struct segment *last_change =
        rewind_place(analysis->history, analysis->segment, address, &word->kind);
    for (const struct segment *segment = analysis->segment; segment-- > newest;) {
        const struct memory_summary *summary = &segment->summary->memory;
        const struct summarised_word *seen = summarised_word_at(summary, address);
        struct trusted_bytes bytes =
            seen ? seen->first_trust
                 : summary_kept(summary, address, segment > last_change ? word : &in_core);
        word->value = seen ? seen->first : word->value;
        word->known = seen ? bytes.known : word->known & bytes.known;
        word->is_inferred |= bytes.exact != bytes.known;
        if (seen || !word->known)
            return;
    }
}

void amend_final_word(void *context, uint64_t address, struct final_word *word)
{
    const struct analysis *analysis = context;
    if (analysis->segment->is_chained) {
        carry_word(analysis, address, word);
    } else if (!is_constant(analysis, address, word)) {
        word->known = 0;
        word->kind = place_is_constant(word->kind) ? PLACE_WRITABLE : word->kind;
    }
}

void carry_doubt_of_protection(struct analysis *analysis)
{
    const struct segment *segment = analysis->segment;
    if (segment > analysis->history->segments->list.items &&
        !segment[-1].summary->memory.kept[PLACE_IMAGE][false].exact)
        memory_protect(analysis->memory, graph_unknown(analysis->graph, 64),
                       graph_unknown(analysis->graph, 64));
}

static bool carry_register(struct analysis *analysis, struct machine *machine,
                           const struct carried_register *carried)
{
    machine_observe_bits(machine, carried->reg,
                         (struct bits){carried->value & carried->exact, carried->exact});
    if (carried->known == carried->exact || carried->reg >= R_GENERAL_COUNT)
        return true;
    node_id inferred = graph_unknown(analysis->graph, 64);
    graph_assert(analysis->graph, inferred, (struct bits){carried->value, carried->known});
    uint32_t cut = local_step(analysis, analysis->end);
    return presume(analysis, (struct presumption){machine_node(machine, carried->reg, UINT32_MAX), inferred,
                                                  cut, cut, CONVENTION_CARRIED | carried->reg});
}

bool carry_registers(struct analysis *analysis, uint32_t number)
{
    const struct timeline *timeline = &analysis->history->timeline;
    const struct thread *thread = &timeline->threads.items[number];
    step_id next = timeline_step_of(timeline, thread, timeline_index_at(timeline, thread, analysis->end));
    if (!analysis->segment->is_chained || next == timeline->step_count)
        return true;
    array_for_each (carried, &segment_at(analysis->history, next)->summary->registers)
        if (carried->thread == number &&
            !carry_register(analysis, analysis->threads[number].machine, carried))
            return false;
    return true;
}
