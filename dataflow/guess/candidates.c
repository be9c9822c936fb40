/* Where to look for a root's value: among the values that its place and its instructions have had at other
 * times, then the other pointers that were used, ever farther around the first, and then in all of memory. */
#include "dataflow/guess/guess.h"

enum {
    MAX_HINTS = 48,
    MAX_CENTRES = 12,
    MAX_FINALISTS = 64,
    MAX_ENUMERATED_BITS = 10,
    SMALL_NUMBERS = 256,
    STRETCH_BYTES = 256,
    LEAST_RINGS = 4,
    PROBES_PER_WORK = 8,
    LEAST_PROBE_EVIDENCE = 4,
    /* Scores. */
    PATIENT_FLOOR = -24,
    HASTY_FLOOR = -4,
    LEAST_MARGIN = 4,
    TELLING_SCORE = 10,
    SEARCHABLE_SCORE = 24,
    DECISIVE_SCORE = 64,
};

struct search {
    struct guesser *guesser;
    struct slice *slice;
    struct ranking *ranking;
    struct bits known;
    struct candidate hints[MAX_HINTS];
    size_t hint_count;
    struct candidate finalists[MAX_FINALISTS]; /* those that were close to the best of their time */
    size_t finalist_count;
    unsigned stride, phase; /* the alignment of candidates */
    uint64_t work_limit;
    bool is_cut_short; /* in trying numbers */
};

static int merit(const struct ranking *ranking, const struct candidate *candidate)
{
    enum {
        UNANIMITY = 8
    };
    return 16 * candidate->outcome.score + 16 * UNANIMITY * (int)(candidate->votes + 2 * candidate->peers) /
                                               (int)(ranking->votes + 2 * ranking->peers + 1);
}

static bool is_close(const struct ranking *ranking, const struct candidate *candidate)
{
    return candidate->outcome.score >= MAX(TELLING_SCORE, ranking->best.outcome.score * 3 / 4);
}

static void drop_outclassed(struct search *search)
{
    size_t kept = 0;
    for (size_t i = 0; i < search->finalist_count; i++)
        if (is_close(search->ranking, &search->finalists[i]))
            search->finalists[kept++] = search->finalists[i];
    search->finalist_count = kept;
}

static void nominate(struct search *search, struct candidate candidate)
{
    if (!is_close(search->ranking, &candidate))
        return;
    for (size_t i = 0; i < search->finalist_count; i++)
        if (search->finalists[i].value == candidate.value)
            return;
    if (search->finalist_count == MAX_FINALISTS)
        drop_outclassed(search);
    if (search->finalist_count < MAX_FINALISTS)
        search->finalists[search->finalist_count++] = candidate;
}

static void enter(struct search *search, struct candidate candidate, int floor)
{
    struct ranking *ranking = search->ranking;
    candidate.outcome = slice_run(search->slice, candidate.value, floor);
    if (candidate.outcome.score < floor)
        return;
    nominate(search, candidate);
    if (merit(ranking, &candidate) > merit(ranking, &ranking->best)) {
        struct candidate winner = candidate;
        candidate = ranking->best;
        ranking->best = winner;
    }
    if (merit(ranking, &candidate) > merit(ranking, &ranking->second))
        ranking->second = candidate;
    if (!candidate.outcome.misses)
        ranking->rival_votes += candidate.votes;
}

static void try_value(struct search *search, uint64_t value, int floor)
{
    const struct ranking *ranking = search->ranking;
    bool is_entered = (value == ranking->best.value && ranking->best.outcome.score > NO_SCORE) ||
                      (value == ranking->second.value && ranking->second.outcome.score > NO_SCORE);
    if ((value & search->known.known) == search->known.value && !is_entered)
        enter(search, (struct candidate){value}, floor);
}

static bool has_time(const struct search *search)
{
    return search->slice->work < search->work_limit;
}

static void add_hint(struct search *search, struct candidate hint)
{
    uint64_t value = hint.value;
    search->ranking->votes += hint.votes;
    search->ranking->peers += hint.peers;
    if ((value & search->known.known) != search->known.value)
        return;
    size_t i = 0;
    while (i < search->hint_count && search->hints[i].value != value)
        i++;
    if (i == MAX_HINTS)
        return;
    if (i == search->hint_count)
        search->hints[search->hint_count++] = (struct candidate){value};
    search->hints[i].votes += hint.votes;
    search->hints[i].peers += hint.peers;
}

static void add_hints_from_chain(struct search *search, const struct access *load)
{
    enum {
        WALK = 64,
        WANTED = 4, /* from each side */
    };
    const struct memory *memory = search->slice->memory;
    const struct entry *entries = memory->entries.items, *own = &entries[load->entry];
    uint64_t mask = low_bits(8 * load->size);
    uint32_t sides[] = {own->later, own->earlier, memory->chains.items[own->chain].last};
    for (size_t side = 0; side < COUNT_OF(sides); side++) {
        for (uint32_t at = sides[side], walked = 0, seen = 0; at && walked < WALK && seen < WANTED;
             at = side ? entries[at].earlier : entries[at].later, walked++) {
            /* What lies beyond a write of the kernel's says nothing of its data. */
            if (entries[at].is_store && !entries[at].node)
                break;
            int shift = own->shift - entries[at].shift;
            if (!entries[at].node || (entries[at].bytes & own->bytes) != own->bytes || abs(shift) >= 8)
                continue;
            struct bits bits = bits_select(node_bits(memory->graph, entries[at].node), UINT64_MAX, shift);
            if ((bits.known & mask) == mask) {
                add_hint(search,
                         (struct candidate){bits.value & mask, .votes = entries[at].is_store || side == 2});
                seen += entries[at].is_store;
            }
        }
    }
}

static void add_precedents(struct search *search, enum access_history_kind kind, uint32_t access,
                           int32_t offset)
{
    struct precedents precedents;
    for (int are_peers = 1; are_peers >= 0; are_peers--) {
        (are_peers ? access_history_recall_peers : access_history_recall)(&search->guesser->access_history,
                                                                          kind, access, &precedents);
        for (size_t i = 0; i < precedents.count; i++)
            add_hint(search, (struct candidate){precedents.values[i] - offset, .votes = !are_peers,
                                                .peers = are_peers});
    }
}

static void gather_hints(struct search *search, struct root root)
{
    const struct slice *slice = search->slice;
    const struct access *accesses = slice->memory->accesses.items, *load = &accesses[root.access];
    if (load->value == root.node && load->size) {
        search->ranking->is_placed = load->resolved;
        if (load->resolved && load->entry)
            add_hints_from_chain(search, load);
        add_precedents(search, SEEN_VALUE, root.access, 0);
    }
    for (size_t i = 0; i < slice->direct_count; i++) {
        add_precedents(search, SEEN_ADDRESS, slice->direct[i].access, slice->direct[i].offset);
        search->ranking->stores += access_writes(&accesses[slice->direct[i].access]);
    }
}

/* Objects are aligned as their widest field is, except that bytes and vectors are copied from anywhere. */
static void find_alignment(struct search *search)
{
    const struct slice *slice = search->slice;
    size_t hint_count = search->hint_count;
    uint64_t spread = 8;
    for (size_t i = 0; i < hint_count; i++)
        spread |= search->hints[i].peers || search->hints[i].votes
                      ? search->hints[i].value - search->hints[0].value
                      : 0;
    unsigned widest = slice->direct_count || hint_count < 3 ? 1 : 8;
    for (size_t i = 0; i < slice->direct_count; i++) {
        unsigned size = slice->memory->accesses.items[slice->direct[i].access].size;
        if (size > widest && !(size & (size - 1))) {
            widest = size;
            search->phase = -slice->direct[i].offset;
        }
    }
    search->stride = MIN(widest, spread & -spread);
    search->phase = (hint_count ? search->hints[0].value : search->phase) % search->stride;
}

static bool passes_probes(struct search *search, uint64_t candidate)
{
    const struct slice *slice = search->slice;
    size_t misses_left = slice->probe_count / 3;
    for (const struct probe *probe = slice->probes; probe < slice->probes + slice->probe_count; probe++) {
        uint64_t address = candidate + probe->offset, value;
        bool matches = page_read(page_cache_get(slice->pages, address), address, probe->size, &value) &&
                       (value & probe->bits.known) == probe->bits.value;
        if (!matches && !misses_left--)
            return false;
    }
    return true;
}

static void try_place(struct search *search, uint64_t candidate)
{
    if ((candidate & search->known.known) == search->known.value && passes_probes(search, candidate))
        try_value(search, candidate, search->slice->probe_count >= 3 ? PATIENT_FLOOR : HASTY_FLOOR);
}

static void search_stretch(struct search *search, uint64_t start)
{
    struct slice *slice = search->slice;
    struct map *searched = &search->guesser->searched;
    slice->work += 2;
    if ((slice->direct_count &&
         page_cache_get(slice->pages, start + slice->direct[0].offset)->kind == PLACE_UNMAPPED) ||
        map_get(searched, start) || !graph_grew(slice->memory->graph, map_put(searched, start, 1)))
        return;
    slice->work += STRETCH_BYTES / search->stride;
    for (uint64_t offset = search->phase; offset < STRETCH_BYTES; offset += search->stride)
        try_place(search, start + offset);
}

static void search_around_hints(struct search *search, uint64_t work_limit)
{
    size_t count = MIN(search->hint_count, MAX_CENTRES);
    map_free(&search->guesser->searched);
    for (uint64_t ring = 0; count && search->slice->work < work_limit; ring++) {
        if (ring >= LEAST_RINGS && search->ranking->best.outcome.score >= DECISIVE_SCORE)
            return;
        for (size_t i = 0; i < count && has_time(search); i++) {
            uint64_t centre = search->hints[i].value - search->hints[i].value % STRETCH_BYTES;
            search_stretch(search, centre + ring * STRETCH_BYTES);
            search_stretch(search, centre - ring * STRETCH_BYTES);
        }
    }
}

/* Tries the candidates that put the first probe in this page, if it matches. */
static void search_page(struct search *search, uint64_t page)
{
    const struct probe *probe = search->slice->probes;
    const uint8_t *bytes = page_cache_get(search->slice->pages, page)->bytes;
    struct bits wanted = probe->bits;
    size_t stride = search->stride;
    search->slice->work += PAGE_BYTES / stride / PROBES_PER_WORK;
    for (size_t at = (search->phase + probe->offset) % stride; bytes && at + sizeof(uint64_t) <= PAGE_BYTES;
         at += stride) {
        uint64_t value;
        memcpy(&value, bytes + at, sizeof value);
        if ((value & wanted.known) == wanted.value) {
            search->slice->work += 2;
            try_place(search, page + at - probe->offset);
        }
    }
}

static bool can_afford(const struct search *search, uint64_t bytes)
{
    return search->slice->work + bytes / search->stride / PROBES_PER_WORK <= search->work_limit;
}

/* In all writable memory if there is time, and in or near the other pages that the window is known to touch.
 */
static void search_everywhere(struct search *search)
{
    struct guesser *guesser = search->guesser;
    const struct final_memory *final = guesser->pages.final;
    if (!search->slice->probe_count || search->slice->probes[0].evidence < LEAST_PROBE_EVIDENCE)
        return;
    if (can_afford(search, final->writable_bytes)) {
        for (uint64_t page = 0;
             has_time(search) && (page = final->next_writable(final->context, page + PAGE_BYTES));)
            search_page(search, page);
        search->ranking->is_exhaustive = has_time(search);
    }
    if (can_afford(search, guesser->touched_pages.count * PAGE_BYTES))
        array_for_each (page, &guesser->touched_pages)
            if (has_time(search) && (!search->ranking->is_exhaustive ||
                                     place_is_constant(page_cache_get(&guesser->pages, *page)->kind)))
                search_page(search, *page);
    array_for_each (page, &guesser->bordering_pages) {
        if (!has_time(search) || search->ranking->best.outcome.score >= DECISIVE_SCORE)
            return;
        search_page(search, *page);
    }
}

/* An object that was lost at one time is often used at another, by other instructions. */
static void try_used_pointers(struct search *search, uint64_t work_limit)
{
    array_for_each (pointer, &search->guesser->access_history.pointers) {
        if (++search->slice->work >= work_limit)
            return;
        try_place(search, *pointer);
    }
}

static void enumerate(struct search *search)
{
    uint64_t open = ~search->known.known, choice = 0;
    do
        try_value(search, search->known.value | choice, HASTY_FLOOR);
    while ((choice = (choice - open) & open) && has_time(search));
    search->ranking->is_exhaustive = !choice;
    search->is_cut_short = choice;
}

/* What no access uses as a pointer is mostly an index or a length. */
static void try_small_numbers(struct search *search)
{
    uint64_t open = ~search->known.known, choice = 0;
    for (unsigned left = SMALL_NUMBERS; left && has_time(search); left--, choice = (choice - open) & open)
        try_value(search, search->known.value | choice, HASTY_FLOOR);
    search->is_cut_short = !has_time(search);
}

/* Objects that look alike, such as places in a table or in bytecode, differ in what follows much later. */
static void play_off(struct search *search, struct root root, uint64_t effort)
{
    struct ranking *ranking = search->ranking;
    struct slice *slice = search->slice;
    drop_outclassed(search);
    size_t count = search->finalist_count, size = count ? effort / count : 0;
    if (count < 2 || slice->is_whole || size < 2 * slice->count)
        return;
    struct ranking before = *ranking;
    slice_build(slice, &search->guesser->found, root.node, size);
    ranking->possible_evidence = slice->possible_evidence;
    ranking->best = ranking->second = (struct candidate){.outcome.score = NO_SCORE};
    ranking->rival_votes = 0;
    for (size_t i = 0; i < count; i++)
        enter(search, search->finalists[i], PATIENT_FLOOR);
    /* The right one may not have been found, so the winner must hardly miss, and its rivals must. */
    struct outcome won = ranking->best.outcome, lost = ranking->second.outcome;
    if (won.score < 0 || won.misses > 1 || (lost.score >= 0 && lost.misses < won.misses + 2))
        *ranking = before;
}

/* A buffer that was overwritten often leaves a copy elsewhere, which fits perfectly. */
static bool is_astray(const struct search *search)
{
    enum {
        LEAST_VOTES = 16
    };
    uint64_t lowest = UINT64_MAX, highest = 0, value = search->ranking->best.value;
    for (size_t i = 0; i < search->hint_count; i++) {
        lowest = MIN(lowest, search->hints[i].value);
        highest = MAX(highest, search->hints[i].value);
    }
    if (search->stride != 1 || search->hint_count < 2 || search->ranking->votes < LEAST_VOTES ||
        (value >= lowest && value <= highest))
        return false;
    return (value < lowest ? lowest - value : value - highest) / 4 > highest - lowest;
}

bool search_candidates(struct guesser *guesser, struct root root, uint64_t effort, struct ranking *ranking)
{
    struct slice *slice = guesser->slice;
    if (!slice->first_access)
        return false;
    *ranking = (struct ranking){.best.outcome.score = NO_SCORE,
                                .second.outcome.score = NO_SCORE,
                                .possible_evidence = slice->possible_evidence};
    struct search search = {guesser, slice, ranking, node_bits(slice->memory->graph, root.node),
                            .work_limit = slice->work + effort};
    gather_hints(&search, root);
    for (size_t i = 0; i < search.hint_count; i++)
        enter(&search, search.hints[i], PATIENT_FLOOR);
    ranking->is_narrow = __builtin_popcountll(~search.known.known) <= MAX_ENUMERATED_BITS;
    if (ranking->is_narrow) {
        if (slice->possible_evidence >= TELLING_SCORE)
            enumerate(&search);
    } else if (slice->possible_evidence >=
               (ranking->best.outcome.score >= TELLING_SCORE ? TELLING_SCORE : SEARCHABLE_SCORE)) {
        if (!slice->direct_count)
            try_small_numbers(&search);
        find_alignment(&search);
        if (slice->direct_count)
            try_used_pointers(&search, search.work_limit - effort * 3 / 4);
        search_around_hints(&search, search.work_limit - effort / 2);
        search_everywhere(&search);
    }
    /* Numbers are tried in order, so the lead of one says nothing if the later ones were not reached. */
    if (search.is_cut_short && !ranking->best.votes && !ranking->best.peers)
        return false;
    play_off(&search, root, effort);
    const struct final_page *page = page_cache_get(slice->pages, ranking->best.value);
    ranking->is_on_stack = page->kind == PLACE_STACK;
    ranking->is_in_module = page->is_in_module;
    ranking->is_astray = page->kind == PLACE_WRITABLE && is_astray(&search);
    return ranking->best.outcome.score >= 0 &&
           (ranking->best.outcome.score >= ranking->second.outcome.score + LEAST_MARGIN ||
            ranking->best.votes + ranking->best.peers > ranking->second.votes + ranking->second.peers);
}
