/* What a register or some bytes held at a step: as its own segment has it, or else carried from the nearest
 * segment on either side that knows, across those that leave it alone. */
#include "base/util.h"
#include "history/footprint.h"
#include "history/modules.h"
#include "history/replayed/replayed.h"

static struct partial_value certainly(uint64_t value, uint64_t known)
{
    return (struct partial_value){value & known, known, known};
}

static struct partial_value instruction_pointer(const struct timeline *timeline, const struct thread *thread,
                                                step_index index)
{
    uint64_t address = thread_address_at(timeline, thread, index);
    bool is_core = address == thread->core->registers[R_RIP] && thread->core->has_register[R_RIP] &&
                   index == thread->step_count;
    struct partial_value pc = certainly(address, address || is_core ? UINT64_MAX : 0);
    return index < thread->path.guessed_count ? partial_despite_guess(pc, (struct partial_value){0}) : pc;
}

static struct partial_value register_in(const struct analysis *analysis, uint32_t thread, unsigned reg,
                                        step_id step)
{
    struct machine *machine = analysis && step >= analysis->first ? analysis->threads[thread].machine : NULL;
    return machine ? publish(analysis, machine_read(machine, reg, local_step(analysis, step)))
                   : (struct partial_value){0};
}

/* Most programs never touch most vector registers, and no recorder logs those. */
static bool stays_until_core(struct history *history, const struct thread *thread, unsigned reg,
                             step_index index)
{
    if (reg < R_K0 || reg == R_MXCSR || !thread->core->has_register[reg] || index == thread->step_count)
        return false;
    /* It may be half done in the core, and is in no outline. */
    if (thread->next_site->lifted && thread->next_site->lifted->is_piecewise)
        return false;
    CLEANUP(task_end) struct task task = task_begin(&history->work, thread->step_count - index);
    for (const struct page *page = thread_page(thread, index); page <= &array_last(&thread->pages); page++) {
        if (!page->outline && !task_report(&task, page->first - MIN(page->first, index)))
            return false;
        const struct outline *outline =
            history_outline(history, thread, page, (int64_t)(page->first - MIN(page->first, index)));
        if (!outline || outline_writes_register(outline, reg))
            return false;
    }
    return true;
}

struct partial_value history_register(struct history *history, uint32_t number, unsigned reg, step_id step)
{
    const struct timeline *timeline = &history->timeline;
    const struct thread *thread = &timeline->threads.items[number];
    if (step == timeline->step_count && thread->core->has_register[reg])
        return certainly(thread->core->registers[reg], UINT64_MAX);
    if (history->replayed)
        return replayed_register(history, number, reg, step);
    if (!thread_is_seen_at(timeline, thread, step))
        return (struct partial_value){0};
    step_index index = timeline_index_at(timeline, thread, step);
    if (reg == R_RIP)
        return instruction_pointer(timeline, thread, index);
    if (step < timeline->first_step)
        return (struct partial_value){0};
    /* A thread stands still until its next step, which may lie in a later segment. */
    struct segment *segment = segment_at(history, timeline_step_of(timeline, thread, index));
    step = MAX(step, segment->first);
    const struct analysis *analysis = segment_analysis(history, segment);
    struct partial_value value = register_in(analysis, number, reg, step);
    if (segment->certain)
        return partial_despite_guess(value, register_in(segment->certain, number, reg, step));
    if (value.exact != UINT64_MAX && !segment->is_chained && stays_until_core(history, thread, reg, index))
        return certainly(thread->core->registers[reg], UINT64_MAX);
    return value;
}

static void count_uses_in(struct history *history, struct segment *segment, step_id first_step,
                          struct use_counts *counts)
{
    const struct timeline *timeline = &history->timeline;
    const struct analysis *analysis = segment_analysis(history, segment);
    const struct run *run = NULL;
    for (step_id at = MAX(first_step, segment->first); analysis && at < segment->end; at++) {
        struct step step = timeline_next_step(timeline, at, &run);
        for (unsigned uses = step.site->lifted ? step.site->lifted->uses : 0; uses; uses &= uses - 1) {
            struct partial_value value = segment->certain
                                             ? history_register(history, step.thread, __builtin_ctz(uses), at)
                                             : machine_read(analysis->threads[step.thread].machine,
                                                            __builtin_ctz(uses), local_step(analysis, at));
            ++*(value.exact == UINT64_MAX   ? &counts->exact
                : value.known == UINT64_MAX ? &counts->inferred
                                            : &counts->unknown);
        }
    }
}

struct use_counts history_count_uses(struct history *history, step_id first_step)
{
    if (history->replayed)
        return replayed_count_uses(history, first_step);
    struct use_counts counts = {0};
    step_id end = history->timeline.step_count;
    CLEANUP(task_end) struct task task = task_begin(&history->work, end - first_step);
    for (struct segment *segment = history->segments->list.items; segment <= segment_at(history, first_step);
         segment++) {
        task_note(&task, end - segment->end);
        count_uses_in(history, segment, first_step, &counts);
    }
    return counts;
}

/* A search in one direction for the bytes of a word that are still unknown. */
struct side {
    struct segment *segment;   /* the last that it has crossed */
    int direction;             /* through the list, in which older ones come later */
    struct trusted_bytes open; /* which are as at the step, as far as that */
};

/* How far beyond its own segment a question goes. */
enum search {
    SEARCH_NOWHERE,
    SEARCH_AT_HAND,
    SEARCH_EVERYWHERE,
};

struct recollection {
    struct history *history;
    uint64_t address;
    struct final_word place;
    bool only_peeks, is_cut_short;
    bool may_skip; /* a segment that does not touch it, since nothing else writes there */
    uint8_t wanted;
    struct partial_value value;
};

/* Adds what the word held before `step`. */
static void take(struct recollection *word, struct side *side, step_id step, uint64_t value,
                 struct trusted_bytes trust)
{
    uint8_t taken = word->wanted & side->open.known & trust.known,
            exact = taken & side->open.exact & trust.exact;
    word->value.value = (word->value.value & ~byte_mask(taken)) | (value & byte_mask(taken));
    word->value.known |= byte_mask(taken);
    word->value.exact |= byte_mask(exact);
    if (taken != exact)
        word->value.assumption = assume_carried(word->history, step, word->address);
    word->wanted &= ~taken;
}

static void cross(const struct recollection *word, struct side *side, struct trusted_bytes kept)
{
    side->open.known &= kept.known;
    side->open.exact &= kept.exact;
    /* From the path alone little is exact, and what lies beyond so many unplaced stores would be a poor
     * guess. */
    if (side->direction > 0 && !segments_have_values(word->history))
        side->open.known = side->open.exact;
}

static void ask_analysis(struct recollection *word, struct side *side, step_id edge)
{
    struct segment *segment = side->segment;
    word->is_cut_short |= word->only_peeks;
    struct analysis *analysis = word->only_peeks ? NULL : segment_analysis(word->history, segment);
    if (!analysis) {
        side->open.known = 0;
        return;
    }
    struct partial_value value =
        inference_recall(analysis->inference, local_step(analysis, edge), word->address, 8);
    take(word, side, edge, value.value, trusted_bytes_of(value));
    cross(word, side,
          inference_kept(analysis->inference, local_step(analysis, segment->first),
                         local_step(analysis, segment->end), word->address));
}

/* `done` counts the segments that it has crossed. */
static void advance(struct recollection *word, struct side *side, ptrdiff_t done)
{
    struct history *history = word->history;
    const struct segments *segments = history->segments;
    if (side->segment == (side->direction < 0 ? segments->list.items : &array_last(&segments->list))) {
        uint64_t value = 0;
        uint8_t known =
            side->direction < 0 ? low_bits(dump_read(history->dump, word->address, &value, 8)) : 0;
        take(word, side, history->timeline.step_count, value, (struct trusted_bytes){known, known});
        side->open.known = 0;
        return;
    }
    struct segment *segment = side->segment += side->direction;
    step_id edge = side->direction < 0 ? segment->first : segment->end;
    struct addresses wanted = {word->address, word->address + 8, true, true, true};
    if (word->may_skip && !segment->is_chained &&
        !timeline_has_unseen(&history->timeline, segment->first, segment->end) &&
        footprints_miss(history, segment, &wanted, -side->direction * done * (int64_t)segments->steps))
        return;
    const struct summary *summary =
        word->only_peeks ? segment->summary
                         : segment_summary(history, segment, word->may_skip ? 0 : side->direction * done);
    const struct summarised_word *seen = summary ? summarised_word_at(&summary->memory, word->address) : NULL;
    if (seen) {
        take(word, side, edge, side->direction < 0 ? seen->first : seen->last,
             side->direction < 0 ? seen->first_trust : seen->last_trust);
        cross(word, side, seen->kept);
        return;
    }
    struct trusted_bytes kept =
        summary ? summary_kept(&summary->memory, word->address, &word->place) : (struct trusted_bytes){0};
    if (kept.known)
        cross(word, side, kept);
    else
        ask_analysis(word, side, edge);
}

static void recollect(struct recollection *word, struct segment *segment, step_id step)
{
    struct history *history = word->history;
    const struct analysis *analysis = segment->analysis;
    struct side newer = {segment, -1}, older = {segment, 1, {UINT8_MAX, UINT8_MAX}};
    /* A chained segment has heard from the newer ones already. */
    if (!segment->is_chained)
        newer.open = inference_kept(analysis->inference, local_step(analysis, step),
                                    local_step(analysis, segment->end), word->address);
    cross(word, &older,
          inference_kept(analysis->inference, local_step(analysis, segment->first),
                         local_step(analysis, step), word->address));
    if (!((newer.open.known | older.open.known) & word->wanted))
        return;
    struct final_memory core = core_memory_as_final(&history->core);
    word->place = core.word(core.context, word->address);
    /* It may have been writable, until a later mprotect. */
    word->place.kind = place_is_constant(word->place.kind) ? PLACE_WRITABLE : word->place.kind;
    word->may_skip = !word->only_peeks && word->place.kind <= PLACE_STACK && !word->place.maps_file &&
                     !core_memory_exposes(&history->core, word->address);
    if (segment->is_chained)
        rewind_place(history, segment + 1, word->address, &word->place.kind);
    const struct timeline *timeline = &history->timeline;
    CLEANUP(task_end)
    struct task task =
        task_begin(&history->work, word->only_peeks ? 0 : timeline->step_count - timeline->first_step);
    for (ptrdiff_t done = 0;
         (newer.open.known | older.open.known) & word->wanted && !history->work.has_failed; done++) {
        task_note(&task, newer.segment->end - older.segment->first);
        if (newer.open.known & word->wanted)
            advance(word, &newer, done);
        if (older.open.known & word->wanted)
            advance(word, &older, done);
    }
}

static struct partial_value recall_in(const struct analysis *analysis, step_id step, uint64_t address,
                                      unsigned size)
{
    return analysis && step >= analysis->first
               ? publish(analysis,
                         inference_recall(analysis->inference, local_step(analysis, step), address, size))
               : certainly(0, ~low_bits(8 * size));
}

/* `value` begins at byte `offset` of the word. Bits that it has exactly refute a word that differs in them.
 */
static void add_recollection(struct partial_value *value, struct partial_value word, int offset)
{
    uint64_t bits = shift_bytes(word.value, -offset), known = shift_bytes(word.known, -offset);
    if ((bits ^ value->value) & known & value->exact)
        return;
    value->value = (value->value & ~known) | bits;
    value->known |= known;
    value->exact |= shift_bytes(word.exact, -offset);
    value->assumption = word.assumption ?: value->assumption;
}

static struct partial_value analysed_memory(struct history *history, step_id step, uint64_t address,
                                            unsigned size, enum search search, bool *is_final)
{
    uint64_t outside = ~low_bits(8 * size), bytes = 0;
    *is_final = true;
    if (step == history->timeline.step_count) {
        size_t known = dump_read(history->dump, address, &bytes, size);
        return certainly(bytes, outside | low_bits(8 * known));
    }
    if (history->replayed)
        return replayed_memory(history, step, address, size);
    if (step < history->timeline.first_step || address + size < address)
        return certainly(0, outside);
    struct segment *segment = segment_at(history, step);
    struct partial_value value = recall_in(segment_analysis(history, segment), step, address, size);
    if (segment->certain)
        return partial_despite_guess(value, recall_in(segment->certain, step, address, size));
    int offset = address % 8;
    for (unsigned unknown = (uint8_t)~whole_bytes(value.known) << offset;
         unknown && search && history->segments->list.count > 1; unknown >>= 8, offset -= 8) {
        struct recollection word = {history, address - offset, .only_peeks = search == SEARCH_AT_HAND,
                                    .wanted = unknown};
        if (word.wanted && segment_analysis(history, segment))
            recollect(&word, segment, step);
        add_recollection(&value, word.value, offset);
        *is_final &= !word.is_cut_short || !word.wanted;
    }
    return value;
}

struct partial_value history_memory(struct history *history, step_id step, uint64_t address, unsigned size)
{
    return history_with_past_module(
        history, step, address, size,
        analysed_memory(history, step, address, size, SEARCH_EVERYWHERE, &(bool){0}));
}

struct partial_value history_peek(struct history *history, step_id step, uint64_t address, unsigned size,
                                  bool *is_final)
{
    return history_with_past_module(history, step, address, size,
                                    analysed_memory(history, step, address, size, SEARCH_AT_HAND, is_final));
}

struct partial_value history_memory_nearby(struct history *history, step_id step, uint64_t address,
                                           unsigned size)
{
    return analysed_memory(history, step, address, size, SEARCH_NOWHERE, &(bool){0});
}
