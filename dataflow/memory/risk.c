#include "dataflow/memory/risk.h"

#include "dataflow/memory/chain.h"
#include "dataflow/memory/suspects.h"
#include "dataflow/odds.h"

struct risks {
    struct memory *memory;

    struct suspects *suspects; /* once frozen */

    struct bitset exactly_unresolved;
    bool forbids_doubt;
};

struct risks *risks_create(struct memory *memory)
{
    struct risks *risks = calloc(1, sizeof *risks);
    memory->sites = calloc(memory->site_count, sizeof *memory->sites);
    if (!risks || !memory->sites || !bitset_init(&memory->unplaced, memory->accesses.count)) {
        free(risks);
        return NULL;
    }
    risks->memory = memory;
    exposures_finish(&memory->exposures);
    for (uint32_t i = 1; i < memory->accesses.count; i++) {
        const struct access *access = &memory->accesses.items[i];
        memory->sites[access->site].unresolved = ++memory->sites[access->site].accesses;
        if (access->by_kernel)
            bitset_add(&memory->unplaced, i);
    }
    return risks;
}

void risks_free(struct risks *risks)
{
    if (!risks)
        return;
    suspects_free(risks->suspects);
    bitset_free(&risks->exactly_unresolved);
    free(risks);
}

bool risks_freeze(struct risks *risks)
{
    risks->suspects = suspects_create(risks->memory);
    return risks->suspects && bitset_copy(&risks->exactly_unresolved, &risks->memory->unresolved);
}

void risks_take_stock(struct risks *risks)
{
    graph_grew(risks->memory->graph, suspects_take_stock(risks->suspects));
}

void risks_forbid_doubt(struct risks *risks)
{
    risks->forbids_doubt = true;
}

struct end end_at_access(const struct memory *memory, uint32_t access)
{
    if (access == CORE_ACCESS)
        return (struct end){.access = memory->accesses.count, .step = UINT32_MAX};
    return (struct end){access, memory->concurrency ? piece_of_access(memory->concurrency, access) : NULL,
                        true, memory->accesses.items[access].step};
}

struct end end_at_step(const struct memory *memory, uint32_t step)
{
    return (struct end){access_at_step(memory, step),
                        memory->concurrency ? piece_of_step(memory->concurrency, step) : NULL, false, step};
}

static uint16_t thread_mark(const struct ordered_piece *piece)
{
    return MIN(piece->piece.thread + 1, MANY_THREADS);
}

void risks_observe(struct risks *risks, uint32_t index)
{
    struct memory *memory = risks->memory;
    const struct access *access = &memory->accesses.items[index];
    memory->sites[access->site].unresolved--;
    if (access->by_kernel)
        bitset_remove(&memory->unplaced, index);
    for (uint32_t i = access_first_entry(access); access_owns(memory, index, i); i++) {
        struct chain *chain = &memory->chains.items[memory->entries.items[i].chain];
        chain->escaped |= !access->uses_frame;
        chain->has_store |= access_writes(access);
        chain->loads += !access_writes(access) && chain->loads < UINT8_MAX;
        chain->has_news = true;
        if (memory->concurrency && access_writes(access)) {
            uint16_t thread = thread_mark(piece_of_access(memory->concurrency, index));
            chain->writing_thread =
                !chain->writing_thread || chain->writing_thread == thread ? thread : MANY_THREADS;
        }
    }
    if (risks->suspects)
        suspects_observe(risks->suspects, index);
}

void risks_forget(struct risks *risks, uint32_t access)
{
    risks->memory->sites[risks->memory->accesses.items[access].site].unresolved++;
    if (access_writes(&risks->memory->accesses.items[access])) {
        bitset_add(&risks->memory->unresolved, access);
        suspects_forget(risks->suspects, access);
    }
    if (risks->memory->accesses.items[access].by_kernel)
        bitset_add(&risks->memory->unplaced, access);
}

/* One assessment under way. */
struct assessment {
    struct risks *risks;
    const struct stretch *stretch;
    const struct chain *chain;
    const struct bitset *unresolved;
    bool ranks; /* otherwise only RISK_NONE and RISK_FORBIDDEN are told from the rest */
    struct verdict verdict;
    bool is_private; /* it was found to be out of an unseen thread's reach */
};

static void raise_risk(struct assessment *assessment, enum risk risk, uint32_t culprit)
{
    if (assessment->risks->forbids_doubt && risk > RISK_FRAME)
        risk = RISK_FORBIDDEN;
    if (risk > assessment->verdict.risk)
        assessment->verdict = (struct verdict){risk, culprit};
}

static bool uses_frame(const struct risks *risks, struct end end)
{
    return !end.is_access || risks->memory->accesses.items[end.access].uses_frame;
}

/* The risk from a write that could have gone anywhere. */
static enum risk baseline(const struct assessment *assessment)
{
    const struct stretch *stretch = assessment->stretch;
    bool is_private = assessment->chain->kind == PLACE_STACK &&
                      uses_frame(assessment->risks, stretch->earlier) &&
                      uses_frame(assessment->risks, stretch->later);
    return is_private || !assessment->ranks ? RISK_FRAME : RISK_TINY;
}

static bool is_moment(struct end end)
{
    return !end.is_access && end.step != UINT32_MAX;
}

/* Whether an unresolved store among accesses [first, end) is too much for a strict inference. The kernel,
 * like an unseen thread, cannot write a slot whose address never escapes. */
static bool is_in_doubt(const struct assessment *assessment, uint32_t first, uint32_t end)
{
    const struct access *accesses = assessment->risks->memory->accesses.items;
    while (assessment->risks->forbids_doubt && end > first &&
           (end = bitset_previous(assessment->unresolved, end - 1)) && end >= first)
        if (!assessment->is_private || !accesses[end].by_kernel)
            return true;
    return false;
}

static const struct access *access_at(const struct memory *memory, struct end end)
{
    return end.is_access && end.access != START_ACCESS ? &memory->accesses.items[end.access] : NULL;
}

/* `culprit` is one of the unresolved stores among accesses [first, end). */
static void rank(struct assessment *assessment, uint32_t first, uint32_t end, uint32_t culprit)
{
    const struct memory *memory = assessment->risks->memory;
    const struct stretch *stretch = assessment->stretch;
    prefetch_item(&memory->accesses.items[culprit]);
    struct suspect suspect = suspects_between(assessment->risks->suspects, stretch, first, end);
    culprit = suspect.store ?: culprit;
    struct crossing crossing = {assessment->chain,
                                access_at(memory, stretch->earlier),
                                access_at(memory, stretch->later),
                                stretch->later.step == UINT32_MAX,
                                baseline(assessment) == RISK_FRAME,
                                end - first,
                                suspect.mark,
                                &memory->accesses.items[culprit]};
    enum risk risk = risk_of_odds(odds_of_change(memory, &crossing));
    if (suspect.mark || !crossing.is_private)
        raise_risk(assessment, risk, culprit);
}

/* Considers the stores of accesses [first, end) that are in no chain. */
static void cross(struct assessment *assessment, uint32_t first, uint32_t end)
{
    const struct stretch *stretch = assessment->stretch;
    uint32_t culprit =
        wide_overlapping(assessment->risks->memory, assessment->chain->word, stretch->bytes, first, end);
    if (culprit) {
        raise_risk(assessment, RISK_FORBIDDEN, culprit);
    } else if ((culprit = bitset_within(assessment->unresolved, first, end))) {
        enum risk least = is_in_doubt(assessment, first, end) ? RISK_FORBIDDEN : baseline(assessment);
        raise_risk(assessment, least, culprit);
        /* A link may be what places it, and is taken back if it was wrong. A recalled value is not. */
        if ((is_moment(stretch->earlier) || is_moment(stretch->later)) && !assessment->is_private &&
            bitset_within(&assessment->risks->memory->unplaced, first, end))
            raise_risk(assessment, RISK_NOTABLE, culprit);
        if (assessment->ranks && least < RISK_FORBIDDEN && (least > RISK_FRAME || assessment->chain->escaped))
            rank(assessment, first, end, culprit);
    }
}

static void cross_rivals(struct assessment *assessment, const struct ordered_piece *piece)
{
    struct memory *memory = assessment->risks->memory;
    const struct concurrency *concurrency = memory->concurrency;
    uint16_t writer = assessment->chain->writing_thread;
    if (piece->crowded)
        raise_risk(assessment,
                   assessment->risks->forbids_doubt || (writer && writer != thread_mark(piece))
                       ? RISK_FORBIDDEN
                       : baseline(assessment),
                   0);
    for (uint32_t i = 0; i < piece->rival_count && assessment->verdict.risk != RISK_FORBIDDEN; i++) {
        const struct ordered_piece *rival =
            &concurrency->pieces.items[concurrency->rivals.items[piece->first_rival + i]];
        if ((writer == MANY_THREADS || writer == thread_mark(rival)) &&
            chain_may_store(memory, assessment->stretch->chain, assessment->stretch->bytes, rival->first,
                            rival->end))
            raise_risk(assessment, RISK_FORBIDDEN, 0);
        else
            cross(assessment, rival->first, rival->end);
    }
}

static uint32_t site_at(const struct memory *memory, struct end end)
{
    return end.is_access ? memory->accesses.items[end.access].site : 0;
}

enum risk risk_of_unseen(const struct memory *memory, struct end earlier, struct end later, uint64_t address,
                         unsigned size)
{
    /* An instruction sees memory at one moment, which is that of its position. */
    if (!earlier.piece || earlier.step == later.step ||
        !is_unseen_between(&earlier.piece->piece, later.piece ? &later.piece->piece : NULL))
        return RISK_NONE;
    if (earlier.is_access && !later.is_access && later.step == earlier.step + 1 &&
        later.piece == earlier.piece)
        return RISK_FRAME;
    const struct inference_options *options = memory->concurrency->options;
    struct privacy_question question = {
        address, size, earlier.step, later.step, site_at(memory, earlier), site_at(memory, later)};
    return options->is_private && options->is_private(options->privacy_context, &question) ? RISK_FRAME
                                                                                           : RISK_FORBIDDEN;
}

/* Read-only bytes are safe from stores, back to the last change of their mapping. False if that lies in the
 * stretch. */
static bool cross_remaps(struct assessment *assessment)
{
    const struct memory *memory = assessment->risks->memory;
    const struct ordered_piece *piece = assessment->stretch->earlier.piece;
    /* Rivals stand on both sides of their piece, so with any of them every change counts. */
    uint32_t first =
        piece && (piece->rival_count || piece->crowded) ? 0 : assessment->stretch->earlier.access;
    for (size_t i = memory->remaps.count; i-- && memory->remaps.items[i] >= first;) {
        uint32_t index = memory->remaps.items[i];
        const struct access *remap = &memory->accesses.items[index];
        struct span span;
        bool counts = remap->resolved && (remap->exact || assessment->unresolved == &memory->unresolved);
        if (!counts || remap->kind == ACCESS_BARRIER || !access_span(memory, remap, &span))
            raise_risk(assessment, RISK_FRAME, index);
        else if (span_bytes(span, assessment->chain->word))
            return false;
    }
    /* An unseen thread may have written it, and then protected it. */
    if (piece && piece->piece.disturbed && assessment->chain->kind != PLACE_IMAGE)
        raise_risk(assessment,
                   assessment->risks->forbids_doubt && !assessment->chain->is_in_module ? RISK_FORBIDDEN
                                                                                        : RISK_FRAME,
                   0);
    return true;
}

enum {
    REMAP_PATIENCE = 64
};

static bool covers(const struct memory *memory, uint32_t index, uint64_t word)
{
    struct span span;
    return access_span(memory, &memory->accesses.items[index], &span) && span_bytes(span, word);
}

/* Whether the mapping that held the word at this access is known to have been private. */
static bool was_private(const struct memory *memory, uint64_t word, uint32_t access)
{
    size_t end = FIRST_WHERE(i, memory->remaps.count, memory->remaps.items[i] > access);
    for (size_t i = end; i-- && end - i <= REMAP_PATIENCE;) {
        const struct access *remap = &memory->accesses.items[memory->remaps.items[i]];
        if (remap->kind == ACCESS_REMAP && covers(memory, memory->remaps.items[i], word))
            return remap->is_private;
    }
    return false;
}

/* The core says which mappings are shared, but not of those that are gone. */
static enum risk risk_of_sharing(const struct memory *memory, const struct chain *chain, uint32_t access)
{
    if (memory->final.lists_shared || chain->kind == PLACE_STACK)
        return RISK_NONE;
    enum risk risk = chain->kind == PLACE_UNMAPPED ? RISK_FRAME : RISK_NONE;
    size_t first = FIRST_WHERE(i, memory->unmappings.count, memory->unmappings.items[i] > access);
    for (size_t i = first; i < memory->unmappings.count; i++) {
        uint32_t index = memory->unmappings.items[i];
        if (i - first == REMAP_PATIENCE)
            return RISK_FRAME;
        if (covers(memory, index, chain->word))
            return was_private(memory, chain->word, access) ? RISK_FRAME : RISK_FORBIDDEN;
        if (!memory->accesses.items[index].exact)
            risk = RISK_FRAME;
    }
    return risk;
}

static enum risk risk_of_lazy_free(const struct memory *memory, const struct stretch *stretch)
{
    const uint32_t *frees = memory->lazy_frees.items;
    size_t end = FIRST_WHERE(i, memory->lazy_frees.count, frees[i] >= stretch->later.access);
    enum risk risk = end > REMAP_PATIENCE ? RISK_FRAME : RISK_NONE;
    for (size_t i = end; i-- && end - i <= REMAP_PATIENCE;) {
        if (covers(memory, frees[i], memory->chains.items[stretch->chain].word))
            return RISK_FORBIDDEN;
        if (!memory->accesses.items[frees[i]].exact)
            risk = RISK_FRAME;
    }
    return risk;
}

bool is_exposed(const struct memory *memory, const struct stretch *stretch)
{
    const struct chain *chain = &memory->chains.items[stretch->chain];
    const struct exposures *exposures = &memory->exposures;
    /* An instruction sees memory at one moment, which is that of its position. */
    if (stretch->earlier.step == stretch->later.step && !stretch->earlier.is_access)
        return false;
    struct steps steps = {stretch->earlier.step, stretch->later.step - is_moment(stretch->later)};
    return chain->kind == PLACE_VOLATILE ||
           (chain->is_exposed && is_exposed_in_range(exposures, chain->word, stretch->bytes, steps)) ||
           (chain->maps_file && is_file_written(exposures, steps)) ||
           (chain->kind != PLACE_READ_ONLY && chain->kind != PLACE_IMAGE &&
            is_exposed_totally(exposures, steps));
}

/* One end is what another inference left there. That could not compare the stores on its side with our end,
 * so one of them may have the same shape. */
static void cross_cut(struct assessment *assessment, uint8_t doubtful)
{
    enum risk ranked = doubtful & assessment->stretch->bytes ? RISK_NOTABLE : RISK_SMALL;
    raise_risk(assessment, assessment->ranks ? ranked : RISK_FRAME, 0);
}

static struct verdict assess(struct risks *risks, const struct stretch *stretch,
                             const struct bitset *unresolved, bool ranks)
{
    const struct chain *chain = &risks->memory->chains.items[stretch->chain];
    struct assessment assessment = {risks, stretch, chain, unresolved, ranks, {RISK_NONE, 0}};
    if (stretch->later.step == UINT32_MAX && chain->ends_inferred & stretch->bytes)
        cross_cut(&assessment, chain->ends_doubtful);
    if (stretch->earlier.access == START_ACCESS && chain->starts_inferred & stretch->bytes)
        cross_cut(&assessment, chain->starts_doubtful);
    if (is_exposed(risks->memory, stretch))
        return (struct verdict){RISK_FORBIDDEN, 0};
    if (chain->kind == PLACE_READ_ONLY || chain->kind == PLACE_IMAGE) {
        if (cross_remaps(&assessment))
            return assessment.verdict;
        /* It may have been writable at a barrier, which spares what is read-only in the end. */
        if (risks->memory->last_barrier > stretch->earlier.access)
            return (struct verdict){RISK_FORBIDDEN, 0};
    }
    raise_risk(&assessment, risk_of_sharing(risks->memory, chain, stretch->earlier.access), 0);
    if (stretch->earlier.step != stretch->later.step)
        raise_risk(&assessment, risk_of_lazy_free(risks->memory, stretch), 0);

    const struct end *earlier = &stretch->earlier, *later = &stretch->later;
    unsigned first = __builtin_ctz(stretch->bytes), end = 32 - __builtin_clz(stretch->bytes);
    enum risk unseen = risk_of_unseen(risks->memory, *earlier, *later, chain->word + first, end - first);
    assessment.is_private = unseen == RISK_FRAME && later->step - earlier->step > 1;
    raise_risk(&assessment, unseen, 0);
    cross(&assessment, earlier->access + earlier->is_access, later->access);
    if (earlier->piece)
        cross_rivals(&assessment, earlier->piece);
    if (later->piece && later->piece != earlier->piece)
        cross_rivals(&assessment, later->piece);
    return assessment.verdict;
}

struct verdict risk_of(struct risks *risks, const struct stretch *stretch)
{
    return assess(risks, stretch, &risks->memory->unresolved, risks->suspects);
}

bool risk_was_none(struct risks *risks, const struct stretch *stretch)
{
    return assess(risks, stretch, &risks->exactly_unresolved, false).risk == RISK_NONE;
}

bool risks_have_partner(const struct risks *risks, uint32_t site, uint32_t first, uint32_t end)
{
    return suspects_partner_between(risks->suspects, site, first, end);
}
