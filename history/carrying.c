/* Memory across a cut. A segment ends in the core, as the segments after it show that to have been by then.
 * It may begin with the outcomes of those before it. */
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

/* Takes a word across a segment, from one of its edges. False once no segment farther off has a say. */
static bool cross_segment(const struct memory_summary *summary, uint64_t address, bool from_first,
                          const struct final_word *place, struct final_word *word)
{
    const struct summarised_word *seen = summarised_word_at(summary, address);
    struct trusted_bytes bytes = !seen        ? summary_kept(summary, address, place)
                                 : from_first ? seen->first_trust
                                              : seen->last_trust;
    word->known &= bytes.known | bytes.doubtful;
    word->inferred |= ~bytes.exact;
    word->doubtful |= bytes.doubtful;
    if (seen) {
        word->value = from_first ? seen->first : seen->last;
        word->was_written = seen->written;
    }
    return !seen && word->known;
}

static void carry_word(const struct analysis *analysis, uint64_t address, struct final_word *word)
{
    const struct segment *newest = analysis->history->segments->list.items;
    const struct final_word in_core = *word;
    const struct segment *last_change =
        rewind_place(analysis->history, analysis->segment, address, &word->kind);
    word->known = UINT8_MAX;
    for (const struct segment *segment = analysis->segment; segment-- > newest;)
        if (!cross_segment(&segment->summary->memory, address, true, segment > last_change ? word : &in_core,
                           word))
            return;
    word->known &= in_core.known;
}

void inherit_word(void *context, uint64_t address, struct final_word *word)
{
    const struct analysis *analysis = context;
    const struct segment *own = analysis->segment;
    word->known = UINT8_MAX;
    word->inferred = outcomes_may_be_exact(analysis->history) ? 0 : UINT8_MAX;
    for (const struct segment *segment = own + 1; segment <= own->horizon; segment++)
        if (!cross_segment(&segment->outcome->memory, address, false, word, word))
            return;
    word->known = 0;
}

/* The kernel maps the program. Its libraries come later. */
void inherit_initial_word(void *context, uint64_t address, struct final_word *word)
{
    struct dump *dump = ((const struct analysis *)context)->history->dump;
    const struct dump_module *module = dump_module_at(dump, address);
    if (module && module->is_program && dump_read_initial(dump, module, address, &word->value))
        word->known = word->inferred = UINT8_MAX;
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
    if (analysis->end < analysis->history->timeline.step_count &&
        !analysis->segment[-1].summary->memory.kept[PLACE_IMAGE][false].exact)
        memory_protect(analysis->memory, graph_unknown(analysis->graph, 64),
                       graph_unknown(analysis->graph, 64));
}
