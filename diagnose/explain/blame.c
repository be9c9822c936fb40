/* Choosing, on a bad value's way, the hop that is to blame. Most only pass it on. */
#include "diagnose/explain/investigation.h"

enum {
    NULL_REACH = 1 << 16,
    MAX_EXTENSIONS = 8,
    MAX_CHECKED_HOPS = 48,
    MAX_DEPTH = 6,
};

static bool is_null(struct partial_value value)
{
    return partial_is_whole(value) && value.value + NULL_REACH < 2 * (uint64_t)NULL_REACH;
}

static bool is_calculation(const struct hop *hop)
{
    return (hop->kind == HOP_CHANGED && !hop->is_chosen) || hop->kind == HOP_COMPUTED;
}

/* The first hop at which the value came from elsewhere than the calculation that used it. */
static size_t first_remote(struct investigation *on, const struct datum *use, const struct hop *hops,
                           size_t count)
{
    const struct call *user = library_call_around(on->query, use->thread, use->step);
    user = call_around(on->query, use->thread, user ? user->step : use->step);
    for (size_t i = 0; i < count; i++) {
        const struct hop *hop = &hops[i];
        bool is_stored = hop->datum.in_memory && hop->kind != HOP_LOAD;
        if (hop->kind == HOP_RETURN && call_parent(on->query, hop->call) &&
            !library_call_around(on->query, hop->thread, hop->call->step))
            return i;
        if ((is_stored && !is_on_stack(on, &hop->datum)) || (hop->kind >= HOP_ALLOCATED))
            return i;
        const struct call *library = library_call_around(on->query, hop->thread, hop->step);
        if (!hop->is_saving &&
            (library ? library->end < use->step : call_around(on->query, hop->thread, hop->step) != user))
            return i;
    }
    return count;
}

/* A constant that is too wide for an operand is built in a register, just before its use. */
static bool is_literal(const struct datum *use, const origin *hops)
{
    enum {
        FARTHEST = 8
    };
    return hops->count == 2 && hops->items[0].kind == HOP_CHANGED && hops->items[1].kind == HOP_MADE &&
           !hops->items[0].datum.in_memory && use->step - hops->items[1].step < FARTHEST;
}

/* Of the values that a calculation combined, the one that was changed last. */
static const struct source *latest_source(struct investigation *on, const struct datum *use,
                                          const struct sources *sources)
{
    const struct source *best = NULL;
    step_id latest = 0;
    for (const struct source *source = sources->items; source < sources->items + sources->count; source++) {
        origin hops = {0};
        origin_trace(on->query, source->datum, &hops);
        size_t remote = first_remote(on, use, hops.items, MIN(hops.count, MAX_CHECKED_HOPS));
        bool is_placed = remote < hops.count && hops.items[remote].kind < HOP_OLDER;
        step_id step = is_literal(use, &hops) ? 0 : is_placed ? hops.items[remote].step + 2 : 1;
        if (!best || step > latest) {
            best = source;
            latest = step;
        }
        array_free(&hops);
    }
    return best;
}

const struct source *bad_address_part(struct investigation *on, const struct sources *sources,
                                      bool *is_pointer)
{
    const struct source *largest = NULL;
    bool has_base = false;
    for (const struct source *source = sources->items; source < sources->items + sources->count; source++) {
        if (is_mapped(on, source->datum.value))
            has_base = true;
        else if (!largest ||
                 (source->datum.value.value > largest->datum.value.value && !is_null(source->datum.value)))
            largest = source;
    }
    *is_pointer = !has_base;
    return largest;
}

static bool leaves_mapping(struct investigation *on, const struct hop *hop, const struct sources *sources)
{
    for (size_t i = 0; i < sources->count; i++)
        if (is_mapped(on, sources->items[i].datum.value))
            return !is_mapped(on, hop->datum.value);
    return false;
}

/* Where the way forks, or a good pointer turns bad, chooses the source to go on with and cuts the way there.
 */
static bool extend(struct investigation *on, struct lead *lead, const struct datum *use, origin *hops,
                   size_t from, struct datum *next)
{
    for (size_t i = from; i < hops->count; i++) {
        struct hop *hop = &hops->items[i];
        if (!is_calculation(hop) ||
            (hop->kind != HOP_COMPUTED && (!lead->is_pointer || i > from + MAX_CHECKED_HOPS)))
            continue;
        struct sources sources = definition_of(on->query, &hop->datum).sources;
        bool is_local =
            first_remote(on, use, hops->items, MIN(i + 1, MAX_CHECKED_HOPS)) > MIN(i, MAX_CHECKED_HOPS - 1);
        const struct source *source = NULL;
        if (lead->is_pointer && leaves_mapping(on, hop, &sources)) {
            source = bad_address_part(on, &sources, &lead->is_pointer);
            hops->count = i + 1;
        } else if (hop->kind == HOP_COMPUTED && lead->is_pointer && (is_local || is_null(hop->datum.value))) {
            source = bad_address_part(on, &sources, &lead->is_pointer);
        } else if (hop->kind == HOP_COMPUTED && is_local) {
            source = latest_source(on, use, &sources);
        }
        if (source) {
            hop->kind = HOP_CHANGED;
            *next = source->datum;
            return true;
        }
    }
    return false;
}

static void trace(struct investigation *on, struct lead *lead, const struct datum *use, origin *hops)
{
    struct datum next = *use;
    for (unsigned round = 0;; round++) {
        size_t from = hops->count;
        /* A source in memory is loaded by the instruction that it is a source of. */
        if (next.in_memory)
            on->failed |=
                !array_push(hops, (struct hop){HOP_LOAD, next.thread, next.step, next, .is_exact = true,
                                               .is_saving = !round && lead->is_saved});
        origin_trace(on->query, next, hops);
        for (size_t i = from; from && i < hops->count; i++)
            hops->items[i].is_exact &= hops->items[from - 1].is_exact;
        if (round == MAX_EXTENSIONS || !extend(on, lead, use, hops, from, &next))
            return;
    }
}

/* A constant that waited in a register is made where it is put to use. */
static size_t maker_of(struct investigation *on, const struct hop *hops, size_t last)
{
    if (hops[last].kind >= HOP_OLDER)
        return last - (last && hops[last - 1].kind == HOP_LOAD);
    if (hops[last].kind != HOP_MADE || hops[last].datum.in_memory || !last)
        return last;
    size_t user = last - 1;
    while (user && hops[user].is_saving)
        user--;
    bool is_put = hops[user].kind == HOP_STORE || hops[user].kind == HOP_ARGUMENT || hops[user].is_chosen;
    /* Go keeps a zero in a vector register for good. */
    bool is_at_hand =
        hops[last].datum.reg >= R_ZMM0 || call_around(on->query, hops[user].thread, hops[user].step) ==
                                              call_around(on->query, hops[last].thread, hops[last].step);
    return is_put && is_at_hand ? user : last;
}

/* A null pointer less an offset has all its upper bits set. */
static bool is_just_below_zero(struct partial_value value, bool is_pointer)
{
    return partial_is_whole(value) && (uint32_t)value.value > (uint32_t)-PAGE_BYTES &&
           !(is_pointer && value.value >> 32);
}

/* A null pointer stays null when a field's offset is added. Any other value is what its last calculation made
 * it. */
static size_t culprit_among(struct investigation *on, struct lead lead, const struct datum *use,
                            const origin *hops)
{
    size_t last = hops->count - 1, remote = first_remote(on, use, hops->items, MIN(last, MAX_CHECKED_HOPS));
    /* An index that was lawful until it was taken below zero. */
    for (size_t i = 0; i < remote && !lead.depth; i++)
        if (is_calculation(&hops->items[i]) &&
            is_just_below_zero(hops->items[i].datum.value, lead.is_pointer) &&
            hops->items[i + 1].datum.value.value < PAGE_BYTES)
            return i;
    for (size_t i = remote; i < last; i++) {
        struct partial_value result = datum_bits(&hops->items[i].datum),
                             operand = datum_bits(&hops->items[i + 1].datum);
        bool changes =
            !partial_is_whole(result) || !partial_is_whole(operand) || result.value != operand.value;
        if (is_calculation(&hops->items[i]) && changes && (!lead.is_pointer || is_mapped(on, operand)))
            return i;
        /* A good pointer was cut short. */
        if (lead.is_pointer && hops->items[i].kind == HOP_STORE && !is_mapped(on, result) &&
            is_mapped(on, hops->items[i + 1].datum.value))
            return i;
        /* Of a good pointer, the question is who put it there. */
        if (lead.is_address && hops->items[i].kind == HOP_STORE && !is_on_stack(on, &hops->items[i].datum))
            return i;
    }
    return maker_of(on, hops->items, last);
}

step_index last_decision(struct query_context *query, uint32_t thread, step_index index)
{
    enum {
        REACH = 10000
    };
    int32_t depth = history_frame(query->history, thread, index).depth;
    step_index first = query_index(query, thread, query_first_step(query));
    for (unsigned seen = 0; index > first && seen < REACH; seen++) {
        struct frame at = history_frame(query->history, thread, --index);
        const struct lifted *lifted = query_site(query, thread, index)->lifted;
        if (at.depth == depth && lifted && lifted->flow == CONTROL_BRANCH)
            return index;
        if (at.depth < depth || site_is_gap(query_site(query, thread, index)) ||
            (at.depth > depth && at.call == NO_INDEX))
            break;
        if (at.depth > depth)
            index = at.call + 1;
    }
    return NO_INDEX;
}

void blame_address_of(struct investigation *on, struct lead lead, const struct hop *access)
{
    struct effects effects;
    struct sources sources = {0};
    if (!effects_of(on->query, access->thread, query_index(on->query, access->thread, access->step),
                    &effects))
        return;
    for_each_uop (uop, effects.lifted)
        if (uop_loads(uop))
            effects_sources(&effects, uop->a, UINT64_MAX, &sources);
    const struct source *source = latest_source(on, &access->datum, &sources);
    lead.is_pointer = false;
    lead.is_address = true;
    if (source && source->datum.reg != R_RSP && !is_on_stack(on, &access->datum))
        blame(on, lead, source->datum);
}

/* A constant was chosen by a branch, and a value that lay somewhere was chosen by its address. */
static void look_behind(struct investigation *on, struct lead lead, const struct hop *hops, size_t count,
                        size_t culprit)
{
    const struct hop *last = &hops[count - 1], *hop = &hops[culprit];
    if (hop->kind == HOP_LOAD || (lead.is_address && culprit && hop[-1].kind == HOP_LOAD))
        return blame_address_of(on, lead, hop - (hop->kind != HOP_LOAD));
    if (last->kind != HOP_MADE || culprit != maker_of(on, hops, count - 1) ||
        library_call_around(on->query, last->thread, last->step))
        return;
    step_index index = query_index(on->query, hop->thread, hop->step);
    step_index decision = hop->is_chosen ? index : last_decision(on->query, hop->thread, index);
    if (decision != NO_INDEX)
        blame_decision(on, lead, hop->thread, decision);
}

/* Others who handled the value, oldest first: whoever kept it may have had to check it. */
static void add_keepers(struct investigation *on, struct lead lead, const struct hop *hops, size_t culprit)
{
    unsigned added = 0;
    for (size_t i = culprit; i-- && added < 2;) {
        if (hops[i].kind == HOP_STORE && !is_on_stack(on, &hops[i].datum)) {
            note_list steps = steps_of_hops(on, lead, hops, i);
            lead.rank -= RANK_STEP + 1;
            add_finding(on, lead, note_of_hop(on, &hops[i]), &steps);
            added++;
        }
    }
}

static void remark_on_input(struct investigation *on, struct datum datum)
{
    struct hop input;
    if (origin_find_input(on->query, datum, &input)) {
        struct note note = note_of_hop(on, &input);
        note.text = phrase("the bad value depends on input: %s", note.text.text);
        add_remark(on, REMARK_INPUT, note);
    }
}

/* What it stores is only a variable's initial value. */
static bool is_of_loader(struct investigation *on, const struct note *note)
{
    struct source_frame frame;
    return own_frame_at(on->query, note->thread, note->step, &frame) && frame.location.module &&
           strncmp(basename(frame.location.module->path), "ld-", strlen("ld-")) == 0;
}

static void blame_hops(struct investigation *on, struct lead lead, const struct datum *use,
                       const origin *hops)
{
    size_t culprit = culprit_among(on, lead, use, hops);
    bool is_null_use =
        !lead.depth && lead.is_pointer &&
        (strcmp(lead.kind, "null-pointer") == 0 || (strcmp(lead.kind, "bad-jump") == 0 && !use->value.value));
    if (is_null_use && is_null(datum_bits(&array_last(hops).datum)) &&
        (array_last(hops).kind < HOP_OLDER ||
         (array_last(hops).kind == HOP_OLDER && query_sees_start(on->query))))
        blame_unchecked_use(on, lead, use, hops, culprit);
    if (is_null_use && is_null(datum_bits(&hops->items[culprit].datum)))
        blame_clearing_call(on, lead, hops, culprit);
    for (size_t i = 0; i < MIN(hops->count, MAX_CHECKED_HOPS); i++) {
        /* Behind the culprit, what is wrong in itself still comes first. */
        struct lead raised = lead;
        raised.rank = lead.depth ? lead.rank + RANK_STEP : MAX(lead.rank, RANK_MISUSE);
        if (blame_misuse(on, raised, hops->items, hops->count, i))
            return;
    }
    if (blame_free_chunk(on, lead, hops))
        return;
    const struct hop *last = &array_last(hops), *hop = &hops->items[culprit];
    bool runs_out = last->kind >= HOP_OLDER && hop->kind != HOP_STORE && !is_calculation(hop);
    note_list steps = steps_of_hops(on, lead, hops->items, culprit + 1), later = {0};
    on->failed |= !array_append(&later, steps.items, steps.count);
    struct note note = note_of_hop(on, hop);
    if (runs_out)
        note.text = hop_phrase(on->query, last);
    else if (culprit && hop[-1].kind == HOP_RETURN && note.step == hop->step)
        note.text = phrase("%s, and returned by %s", note.text.text, callee_phrase(hop[-1].call).text);
    const struct call *unchecked = is_null_use && last->kind == HOP_MADE && note.step == hop->step
                                       ? unchecked_call(on, hops->items, culprit)
                                       : NULL;
    if (unchecked)
        note = note_at(on, unchecked->thread, unchecked->step, note.is_exact,
                       phrase("%s is set, and returned by %s, and then used as a pointer",
                              value_phrase(on->query, datum_bits(&hop->datum)).text,
                              callee_phrase(unchecked).text));
    lead.rank -= (runs_out || is_of_loader(on, &note)) && !lead.depth ? RANK_ORIGIN - RANK_TRAIL : 0;
    lead.is_doubtful |= lead.depth;
    /* Further from the failure, only what was put in memory or handed back is worth naming. */
    if (!lead.depth ||
        (!runs_out && (hop->datum.in_memory || note.step != hop->step || is_calculation(hop)))) {
        add_finding(on, lead, note, &steps);
        if (!lead.depth)
            add_keepers(on, lead, hops->items, culprit);
        lead.rank -= RANK_STEP;
    }
    array_free(&steps);
    if (lead.depth < MAX_DEPTH)
        look_behind(
            on, (struct lead){lead.kind, lead.rank, &later, lead.depth + 1, .is_address = lead.is_address},
            hops->items, hops->count, culprit);
    array_free(&later);
}

void blame(struct investigation *on, struct lead lead, struct datum datum)
{
    origin hops = {0};
    trace(on, &lead, &datum, &hops);
    if (hops.count)
        blame_hops(on, lead, &datum, &hops);
    if (!lead.depth)
        remark_on_input(on, datum);
    array_free(&hops);
}

void blame_decision(struct investigation *on, struct lead lead, uint32_t thread, step_index index)
{
    struct definition decision = decision_of(on->query, thread, index);
    struct sources *sources = &decision.sources;
    const struct source *latest =
        sources->count ? latest_source(on, &sources->items[0].datum, sources) : NULL;
    if (!latest)
        return;
    struct phrase tested = value_phrase(on->query, datum_bits(&latest->datum));
    const struct source *other = sources->count == 2 ? &sources->items[latest == sources->items] : NULL;
    note_list later = steps_of_hops(on, lead, NULL, 0);
    add_note(on, &later,
             note_at(on, thread, query_step(on->query, thread, index), decision.is_exact,
                     other ? phrase("a comparison of %s with %s decides the way", tested.text,
                                    value_phrase(on->query, datum_bits(&other->datum)).text)
                           : phrase("a test of %s decides the way", tested.text)));
    lead.later = &later;
    lead.is_pointer = false;
    lead.is_address = lead.depth && is_mapped(on, latest->datum.value);
    blame(on, lead, latest->datum);
    lead.rank -= 2;
    lead.depth = MAX(lead.depth + 1, MAX_DEPTH);
    if (other)
        blame(on, lead, other->datum);
    array_free(&later);
}
