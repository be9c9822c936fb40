#include "solver/reproduce/keys.h"

enum {
    FEW_BYTES = 4,
    /* A name is short unless its keys leave so much of it open. Text has about so much in a byte. */
    SAFE_BITS = 24,
    BITS_OF_TEXT = 4,
    /* An instruction scans the input if more than one in so many of its keys is refused. */
    TOLERANCE = 4,
    LEAST_REFUSALS = 8, /* before it is no longer asked about */
    MANY_LOOKUPS = 32,
    PASSING_STEPS = 128, /* after a key, in which a branch may be passing over its table */
    EARLY_STEPS = 1 << 20,
    REFUSED = UINT32_MAX,
};

static bool scans(const struct key_site *site)
{
    return site->lookups < MANY_LOOKUPS && site->refused * TOLERANCE > site->told + site->refused;
}

bool censor_keeps(const struct key_censor *censor, uint32_t code_number)
{
    return code_number < censor->sites.count && !scans(&censor->sites.items[code_number]);
}

void censor_see_branch(struct key_censor *censor, struct state *state)
{
    if ((!state->choice.term && (!censor->key_step || state->steps - censor->key_step > PASSING_STEPS)) ||
        (terms_of(state)->failed |= !array_extend_to(&censor->sites, state->code->number + 1)))
        return;
    struct key_site *site = &censor->sites.items[state->code->number];
    ++*(state->choice.term ? &site->opens : &site->passes);
    site->has_passed |= site->passes > MANY_LOOKUPS + TOLERANCE * site->opens;
}

bool censor_passes_over_table(const struct key_censor *censor, uint32_t code_number)
{
    const struct key_site *site =
        code_number < censor->sites.count ? &censor->sites.items[code_number] : NULL;
    return site && (site->has_passed || site->passes > TOLERANCE * site->opens);
}

static bool may_be_either_case(struct constraints *constraints, term_id byte)
{
    const struct byte_set *excluded = &knowledge_of(constraints, byte)->excluded;
    for (unsigned letter = 'A'; letter <= 'Z'; letter++)
        if (!byte_set_has(excluded, letter))
            return !byte_set_has(excluded, letter - 'A' + 'a');
    return false;
}

/* A letter that is known but for its case counts as known. One that only the walk knows does not. */
static uint64_t count_secret_bits(struct constraints *constraints, const term_id *bytes, size_t count)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned bits =
            knowledge_of(constraints, bytes[i])->was_recalled ? 8 : open_bits_of_byte(constraints, bytes[i]);
        sum += bits == 1 && may_be_either_case(constraints, bytes[i]) ? 0 : MIN(bits, BITS_OF_TEXT);
    }
    return sum;
}

/* No decoy can stand in for such a one, since it matters which element it picks. The slot of a name in a
 * small table may look like one, and so may that of a single letter where other names have had keys. */
static bool is_short_index(const struct key_censor *censor, struct constraints *constraints)
{
    const struct hash *hash = &censor->hash;
    const struct terms *terms = &constraints->reasoner->terms;
    term_id last = hash->bytes.count ? array_last(&hash->bytes) : 0;
    return last &&
           (map_get(&censor->owners, place_of_byte(terms, last)) != last || !hash_is_reduced(hash, terms)) &&
           !hash_scrambles(hash, constraints) &&
           count_secret_bits(constraints, hash->bytes.items, hash->bytes.count) <
               SAFE_BITS + hash_told_bits(hash, terms);
}

static bool is_in_table(const struct key_censor *censor, uint64_t address)
{
    for (size_t i = 0; i < RECENT_TABLES; i++)
        if (address >= censor->tables[i].low && address <= censor->tables[i].high)
            return true;
    return false;
}

static bool expose(struct key_censor *censor, struct terms *terms)
{
    const term_id *bytes = censor->hash.bytes.items;
    size_t count = censor->hash.bytes.count, last = count - 1;
    /* A name that is looked up again, or a longer one that ends with it, has the same owner. */
    uint32_t owner = bytes[last];
    bool is_apart = true;
    if (count > FEW_BYTES) {
        bytes += last;
        count = 1;
    }
    for (size_t i = 0; i < count; i++)
        for (uint64_t place = place_of_byte(terms, bytes[i]), near = place - 1; near != place + 2; near++)
            is_apart &= (map_get(&censor->owners, near) ?: owner) == owner;
    for (size_t i = 0; i < count; i++)
        if (!map_get(&censor->owners, place_of_byte(terms, bytes[i])))
            terms->failed |=
                !map_put(&censor->owners, place_of_byte(terms, bytes[i]), is_apart ? owner : REFUSED);
    return is_apart;
}

bool censor_allows(struct key_censor *censor, struct state *state, struct value address, uint64_t number,
                   struct seen_key *seen)
{
    struct terms *terms = terms_of(state);
    struct hash *hash = &censor->hash;
    if ((terms->failed |= !array_extend_to(&censor->sites, state->code->number + 1)))
        return false;
    struct key_site *site = &censor->sites.items[state->code->number];
    if (site->refused >= LEAST_REFUSALS && scans(site))
        return false;
    bool is_open = hash_open(hash, terms, address.term);
    bool is_known_table = is_in_table(censor, number);
    if (is_open && !site->told && !is_known_table && is_short_index(censor, &state->constraints)) {
        site->has_had_index = true;
        return false;
    }
    bool is_refused = !is_open || (hash->bytes.count && !expose(censor, terms));
    site->refused += is_refused;
    if (is_refused && site->lookups < MANY_LOOKUPS)
        return false;
    hash->bytes.count *= is_open;
    if (!is_known_table && hash->bytes.count && hash_scrambles(hash, &state->constraints))
        censor->tables[censor->table_count++ % RECENT_TABLES] =
            (struct key_table){lowest_of(terms, address), highest_of(terms, address)};
    censor->key_step = state->steps;
    site->lookups += !site->refused;
    site->told += !!hash->bytes.count;
    censor->has_misjudged |= site->told && TAKE(site->has_had_index) && state->steps < EARLY_STEPS;
    *seen = (struct seen_key){{state->steps, number, hash_label(hash, terms)},
                              mix_hash(hash_table_id(hash, terms), number),
                              state->code->number,
                              censor->bytes.count,
                              hash->bytes.count,
                              hash_told_bits(hash, terms),
                              term_at(terms, address.term)->sources != 1 << SOURCE_INPUT,
                              is_refused};
    return !(terms->failed |= !array_append(&censor->bytes, hash->bytes.items, hash->bytes.count));
}

static term_id owner_of(const struct key_censor *censor, const struct seen_key *seen)
{
    return censor->bytes.items[seen->first_byte + seen->byte_count - 1];
}

static uint64_t secret_bits_of(const struct key_censor *censor, struct constraints *constraints,
                               const struct seen_key *seen)
{
    return seen->byte_count
               ? count_secret_bits(constraints, censor->bytes.items + seen->first_byte, seen->byte_count)
               : 0;
}

/* A name that was found equal to another is known once that one is. */
static void spread_knowledge(struct constraints *constraints)
{
    const struct terms *terms = &constraints->reasoner->terms;
    for (size_t i = 0; i < 2 * constraints->list.count; i++) {
        struct constraint constraint = constraints->list.items[i / 2];
        const struct term *term = term_at(terms, constraint.term);
        if (term->operation != OP_EQUAL || !constraint.number)
            continue;
        term_id from = term_at(terms, term->operands[i % 2])->byte, to = term->operands[!(i % 2)];
        uint64_t low, high;
        constraints_range(constraints, operand_of(term, i % 2), &low, &high);
        if (from && term_at(terms, to)->byte && low == high && !knowledge_of(constraints, from)->was_recalled)
            constraints_assume(constraints, term_value(to), low);
    }
}

/* The path has told all of a name with no secret bits, such as a keyword, so its keys stay. */
bool censor_withhold(const struct key_censor *censor, struct constraints *constraints, struct seen_key *keys,
                     size_t count)
{
    CLEANUP(map_free) struct map told_bits = {0}, decoys = {0};
    spread_knowledge(constraints);
    for (const struct seen_key *seen = keys; seen < keys + count; seen++) {
        term_id owner = seen->byte_count ? owner_of(censor, seen) : 0;
        if (owner && !map_put(&told_bits, owner, map_get(&told_bits, owner) + seen->told_bits))
            return false;
    }
    for (const struct seen_key *seen = keys; seen < keys + count; seen++) {
        uint64_t bits = secret_bits_of(censor, constraints, seen);
        if (bits && bits < SAFE_BITS + map_get(&told_bits, owner_of(censor, seen)) &&
            !map_get(&decoys, seen->slot_id) && !map_put(&decoys, seen->slot_id, decoys.count + 1))
            return false;
    }
    /* A long name in the same slot goes with them. So does a known one, unless the reader can hash that. */
    for (struct seen_key *seen = keys; seen < keys + count; seen++) {
        uint32_t decoy = map_get(&decoys, seen->slot_id);
        seen->key.is_withheld = decoy && (seen->is_salted || secret_bits_of(censor, constraints, seen));
        seen->key.number = seen->key.is_withheld ? decoy : seen->key.number;
    }
    return true;
}

void censor_free(struct key_censor *censor)
{
    map_free(&censor->owners);
    array_free(&censor->sites);
    hash_free(&censor->hash);
    array_free(&censor->bytes);
}
