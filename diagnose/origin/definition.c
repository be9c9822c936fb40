#include "diagnose/origin/definition.h"

#include "diagnose/origin/loops.h"

enum {
    PROGRESS_PERIOD = 1 << 18,
    PAGE_BITS = 19, /* about */
    WALKED_PAGES = 3,
};

static const struct output *output_to(const struct lifted *lifted, unsigned reg)
{
    for (size_t i = 0; i < lifted->meaning.output_count; i++)
        if (lifted->meaning.outputs[i].target == reg)
            return &lifted->meaning.outputs[i];
    return NULL;
}

bool defines_register(const struct lifted *lifted, unsigned reg)
{
    if (lifted->flow == CONTROL_SYSTEM_CALL)
        return reg == R_RAX || reg == R_RCX || reg == R_R11;
    return reg == R_RFLAGS         ? lifted->meaning.flags.change == FLAGS_REPLACED
           : reg < R_GENERAL_COUNT ? lifted->writes >> reg & 1 && output_to(lifted, reg)
                                   : output_to(lifted, reg) != NULL;
}

static void find_sources(struct query_context *query, const struct datum *datum, step_index index,
                         struct definition *found)
{
    struct effects effects;
    effects_of(query, datum->thread, index, &effects);
    const struct flags_output *flags = &effects.lifted->meaning.flags;
    if (datum->reg != R_RFLAGS) {
        effects_sources(&effects, output_to(effects.lifted, datum->reg)->value, datum->mask, &found->sources);
    } else if (flags->kind == FLAGS_LOGIC) {
        effects_sources(&effects, flags->result, low_bits(flags->width), &found->sources);
    } else {
        effects_sources(&effects, flags->a, low_bits(flags->width ?: 64), &found->sources);
        effects_sources(&effects, flags->b, low_bits(flags->width ?: 64), &found->sources);
    }
}

/* If the instruction ends a call or a handler that should give the register back, the index of its start. */
static step_index start_of_preserving(struct query_context *query, const struct datum *datum,
                                      step_index index)
{
    const unsigned preserved = 1 << R_RBX | 1 << R_RSP | 1 << R_RBP | 0xf << R_R12;
    struct frame frame = history_frame(query->history, datum->thread, index);
    bool preserves = frame.is_signal || (datum->reg < R_GENERAL_COUNT && preserved >> datum->reg & 1);
    return frame.end == index && !frame.was_jumped_out_of && preserves ? frame.call : NO_INDEX;
}

static bool may_have_held(struct query_context *query, const struct datum *datum, step_index index,
                          bool *is_exact)
{
    struct partial_value before =
        query_register(query, datum->thread, datum->reg, query_step(query, datum->thread, index));
    if ((before.value ^ datum->value.value) & before.known & datum->value.known & datum->mask)
        return false;
    *is_exact &= (before.exact & datum->value.exact & datum->mask) == datum->mask;
    return true;
}

/* Passes over the calls that gave the register back. To check each would take an analysis of every segment on
 * the way, so at first only the oldest is checked. */
static struct definition of_register(struct query_context *query, const struct datum *datum, bool checks_each)
{
    struct definition found = {BEFORE_WINDOW, datum->thread, query_first_step(query), true};
    step_index first = query_index(query, datum->thread, found.step), oldest = NO_INDEX;
    step_index last = query_index(query, datum->thread, datum->step);
    CLEANUP(task_end) struct task task = task_begin(&query->history->work, last - MIN(first, last));
    uint64_t page = last >> PAGE_BITS, walked_pages = 0;
    for (step_index index = last;
         index-- > first && ((last - index) % PROGRESS_PERIOD || task_report(&task, last - index));) {
        const struct site *site = query_site(query, datum->thread, index);
        const struct lifted *lifted = site->lifted;
        bool may_end_frame =
            lifted && (lifted->flow == CONTROL_RETURN || lifted->flow == CONTROL_SYSTEM_CALL);
        step_index start = may_end_frame ? start_of_preserving(query, datum, index) : NO_INDEX;
        if (start != NO_INDEX && (!checks_each || may_have_held(query, datum, start, &found.is_exact))) {
            oldest = index = start;
        } else if (!lifted || defines_register(lifted, datum->reg)) {
            found.step = query_step(query, datum->thread, index);
            found.kind = !lifted ? (site->event == PATH_GAP ? NOT_FOUND : BY_SIGNAL)
                         : lifted->flow == CONTROL_SYSTEM_CALL ? BY_SYSTEM_CALL
                                                               : BY_INSTRUCTION;
            if (found.kind == BY_INSTRUCTION)
                find_sources(query, datum, index, &found);
            break;
        }
        if (index >> PAGE_BITS != page && ++walked_pages % WALKED_PAGES == 0 &&
            history_is_replayed(query->history))
            index = pass_over_loop(query, datum, first, index);
        page = index >> PAGE_BITS;
    }
    return checks_each || oldest == NO_INDEX || may_have_held(query, datum, oldest, &found.is_exact)
               ? found
               : of_register(query, datum, true);
}

/* The bits of `mask`, at `address`, as those of the word at `other`. */
static uint64_t mask_at(uint64_t mask, uint64_t address, uint64_t other)
{
    return address - other < 8   ? mask << 8 * (address - other)
           : other - address < 8 ? mask >> 8 * (other - address)
                                 : 0;
}

/* False if the instruction stored something else there. */
static bool follow_store(const struct effects *effects, const struct datum *datum, struct definition *found)
{
    for_each_uop (uop, effects->lifted) {
        struct partial_value address = uop->kind == UOP_APPLY || uop->kind == UOP_CONDITION
                                           ? (struct partial_value){0}
                                           : effects_address(effects, uop);
        if (uop->kind == UOP_COPY) {
            struct partial_value from =
                partial_plus(effects_value(effects, uop->c), datum->address.value - found->start);
            struct datum source = {found->thread, found->step, true, 0, from, datum->mask, datum->value};
            found->sources = (struct sources){{{source, COPIED, uop}}, 1};
        } else if (uop->kind == UOP_FILL) {
            effects_sources(effects, uop->c, UINT64_MAX, &found->sources);
        } else if (uop->kind == UOP_CLOBBER || uop->kind == UOP_SAVE_STATE) {
            found->sources.is_partial = true;
        } else if (uop_stores(uop) && partial_is_whole(address) && !found->sources.count) {
            uint64_t mask = mask_at(datum->mask, datum->address.value, address.value) &
                            (uop->kind == UOP_STORE ? low_bits(8 * uop->size) : UINT64_MAX);
            struct partial_value stored = effects_value(effects, uop->b);
            uint64_t differing =
                stored.value ^ mask_at(datum->value.value, datum->address.value, address.value);
            if (uop->kind == UOP_STORE &&
                differing & mask & stored.known &
                    mask_at(datum->value.known, datum->address.value, address.value))
                return false;
            effects_sources(effects, uop->b, mask, &found->sources);
        }
    }
    return true;
}

static struct definition of_write(struct query_context *query, const struct datum *datum,
                                  const struct access_report *write)
{
    struct step step = timeline_step(query_timeline(query), write->step);
    struct definition found = {BY_INSTRUCTION,
                               step.thread,
                               write->step,
                               write->exact && (step.thread == datum->thread || !step.run->overlaps),
                               .start = write->address,
                               .size = write->size};
    struct effects effects;
    if (!step.site->lifted || !effects_of(query, step.thread, step.index, &effects))
        found.kind = BY_SIGNAL;
    else if (effects.lifted->flow == CONTROL_SYSTEM_CALL)
        found.kind = BY_SYSTEM_CALL;
    else if (!follow_store(&effects, datum, &found))
        found = (struct definition){NOT_FOUND, datum->thread, datum->step};
    return found;
}

/* Between its timestamps a thread may see a store that is shown later. */
static struct definition of_concurrent_write(struct query_context *query, const struct datum *datum,
                                             struct access_search search)
{
    const struct timeline *timeline = query_timeline(query);
    const struct run *run = datum->step < timeline->step_count ? timeline_run(timeline, datum->step) : NULL;
    /* Beyond the first run that began after it, none overlaps it. */
    for (const struct run *next = run;
         next && next <= &array_last(&timeline->runs) && next->piece.begin <= run->piece.end; next++)
        search.to = next->piece.first_step + next->count;
    struct access_report write;
    for (; run && run->overlaps && partial_has(datum->value, datum->mask) && search.from < search.to &&
           history_find_access(query->history, &search, &write);
         search.from = write.step + 1) {
        struct step step = timeline_step(timeline, write.step);
        if (step.run->piece.begin > run->piece.end)
            break;
        struct definition found =
            step.thread == datum->thread ? (struct definition){NOT_FOUND} : of_write(query, datum, &write);
        if (found.kind == BY_INSTRUCTION && partial_is_whole(write.value))
            return found;
    }
    return (struct definition){NOT_FOUND, datum->thread, datum->step};
}

static struct definition of_memory(struct query_context *query, const struct datum *datum)
{
    if (!partial_is_whole(datum->address) || !datum->mask)
        return (struct definition){NOT_FOUND, datum->thread, datum->step};
    struct access_search search = {datum->step,
                                   query_first_step(query),
                                   false,
                                   true,
                                   query->exact_only,
                                   datum->address.value + __builtin_ctzll(datum->mask) / 8,
                                   datum->address.value + 8 - __builtin_clzll(datum->mask) / 8};
    struct access_report write;
    bool is_written = search.from > search.to && history_find_access(query->history, &search, &write);
    struct definition found = is_written ? of_write(query, datum, &write)
                                         : (struct definition){BEFORE_WINDOW, datum->thread, search.to, true};
    if (found.kind >= BEFORE_WINDOW) {
        struct definition concurrent = of_concurrent_write(query, datum, search);
        if (concurrent.kind != NOT_FOUND || found.kind == NOT_FOUND)
            return concurrent;
    }
    if (timeline_has_unseen(query_timeline(query), found.step, datum->step)) {
        /* An unseen thread may have stored it. A store of ours counts only if it had the same value. */
        const struct dump_region *region = dump_region_at(query->history->dump, datum->address.value);
        if (is_written ? !partial_has(datum->value, datum->mask) || !partial_is_whole(write.value)
                       : !region || region->flags & REGION_WRITE)
            return (struct definition){NOT_FOUND, datum->thread, datum->step};
        found.is_exact &= !is_written;
    }
    found.is_exact &= partial_is_exact(datum->address) &&
                      !history_count_unplaced(query->history, found.step + is_written, datum->step, true);
    return found;
}

/* Such as a table of constants, or the thread's own stack pointer. */
static bool is_fixed(const struct query_context *query, const struct datum *datum)
{
    const struct dump_region *region =
        datum->in_memory ? dump_region_at(query->history->dump, datum->address.value) : NULL;
    return datum->in_memory ? region && region->flags & REGION_IMAGE
                            : datum->reg == R_RSP || datum->reg == R_FS_BASE;
}

struct definition definition_of(struct query_context *query, const struct datum *datum)
{
    struct definition found = datum->in_memory ? of_memory(query, datum) : of_register(query, datum, false);
    query->has_met_start |= found.kind == BEFORE_WINDOW && !is_fixed(query, datum);
    return found.is_exact || !query->exact_only ? found
                                                : (struct definition){NOT_FOUND, datum->thread, datum->step};
}

struct definition decision_of(struct query_context *query, uint32_t thread, step_index index)
{
    struct datum flags =
        register_datum(query, thread, query_step(query, thread, index), R_RFLAGS, STATUS_FLAGS);
    return definition_of(query, &flags);
}
