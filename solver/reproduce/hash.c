#include "solver/reproduce/hash.h"

enum {
    LARGEST_HASH = 1 << 14, /* in terms */
    LARGEST_TABLE_BITS = 28,
    CONSTANT_BITS = 12, /* that a label takes from the constants */
};

static bool is_input(const struct term *term)
{
    return term->operation == TERM_VARIABLE && term->numbers[0] >= SOURCE_INPUT;
}

uint64_t place_of_byte(const struct terms *terms, term_id byte)
{
    return term_at(terms, byte)->numbers[0] << 40 | term_at(terms, byte)->numbers[1];
}

static int compare_places(const void *left, const void *right, void *terms)
{
    uint64_t a = place_of_byte(terms, *(const term_id *)left),
             b = place_of_byte(terms, *(const term_id *)right);
    return (a > b) - (a < b);
}

static void reach(struct hash *hash, struct terms *terms, term_id id)
{
    if (!id || term_at(terms, id)->mark == terms->mark)
        return;
    term_at(terms, id)->mark = terms->mark;
    terms->failed |=
        !array_push(&hash->cone, id) || (is_input(term_at(terms, id)) && !array_push(&hash->bytes, id));
}

bool hash_open(struct hash *hash, struct terms *terms, term_id address)
{
    hash->address = address;
    hash->bytes.count = 0;
    cone_begin(terms, &hash->cone);
    reach(hash, terms, address);
    for (size_t next = 0, work = 0; next < hash->cone.count; next++) {
        const struct term *term = term_at(terms, hash->cone.items[next]);
        term_id stirred[2];
        if ((work += term_child_count(term)) > LARGEST_HASH)
            return false;
        for (unsigned i = term_is_salted(term, stirred) ? 0 : 2; i < 2; i++)
            reach(hash, terms, stirred[i]);
        for (size_t i = 0; i < term_child_count(term); i++)
            reach(hash, terms, term_child(terms, term, i));
    }
    if (hash->bytes.count)
        qsort_r(hash->bytes.items, hash->bytes.count, sizeof(term_id), compare_places, terms);
    return !terms->failed;
}

void hash_free(struct hash *hash)
{
    array_free(&hash->cone);
    array_free(&hash->bytes);
}

unsigned open_bits_of_byte(struct constraints *constraints, term_id byte)
{
    const struct byte_set *excluded = &knowledge_of(constraints, byte)->excluded;
    unsigned allowed = 256;
    for (unsigned word = 0; word < COUNT_OF(excluded->words); word++)
        allowed -= __builtin_popcountll(excluded->words[word]);
    return bits_needed(allowed) - 1;
}

unsigned hash_told_bits(const struct hash *hash, const struct terms *terms)
{
    const struct term *address = term_at(terms, hash->address);
    return bits_needed((address->high - address->low) >> __builtin_ctzll(~address->bits.known));
}

static bool stirs(const struct term *term)
{
    unsigned operation = term->operation;
    return (operation == OP_XOR && term->high > 1) || (operation >= OP_MUL_HIGH && operation <= OP_ROTATE) ||
           (operation == TERM_VARIABLE && !is_input(term));
}

static const struct term *unscaled(const struct terms *terms, const struct term *term)
{
    while (!term->operands[1] && (term->operation == OP_ADD || term->operation == OP_SHL ||
                                  term->operation == OP_MUL || term->operation == OP_SIGN_EXTEND))
        term = term_at(terms, term->operands[0]);
    return term;
}

/* Whether it is an entry of a table, scaled or moved by constants. */
static bool is_looked_up(const struct terms *terms, const struct term *term)
{
    while (term->operation < OP_COUNT && term->operation != OP_SELECT && term->operands[0] &&
           !term->operands[1])
        term = term_at(terms, term->operands[0]);
    return term->operation == TERM_TABLE || term->operation == OP_SELECT;
}

bool hash_scrambles(const struct hash *hash, struct constraints *constraints)
{
    const struct terms *terms = &constraints->reasoner->terms;
    if (hash_told_bits(hash, terms) > LARGEST_TABLE_BITS)
        return false;
    array_for_each (id, &hash->cone)
        if (stirs(term_at(terms, *id)))
            return true;
    uint64_t open_bits = 0;
    array_for_each (byte, &hash->bytes)
        open_bits += open_bits_of_byte(constraints, *byte);
    return hash->bytes.count > 1 && !is_looked_up(terms, term_at(terms, hash->address)) &&
           open_bits >= hash_told_bits(hash, terms);
}

bool hash_is_reduced(const struct hash *hash, const struct terms *terms)
{
    const struct term *term = unscaled(terms, term_at(terms, hash->address));
    return term->operation == OP_AND || term->operation == OP_SUB;
}

uint64_t hash_table_id(const struct hash *hash, const struct terms *terms)
{
    const struct term *address = term_at(terms, hash->address);
    return mix_hash(mix_hash(1, address->low), address->high);
}

/* A name from the input is told by its place, and one of the program's own by the constants in its hash. */
uint32_t hash_label(const struct hash *hash, const struct terms *terms)
{
    uint64_t label = hash_table_id(hash, terms), constants = 0;
    array_for_each (byte, &hash->bytes)
        label = mix_hash(label, place_of_byte(terms, *byte));
    for (size_t i = 0; !hash->bytes.count && i < hash->cone.count; i++) {
        const struct term *term = term_at(terms, hash->cone.items[i]);
        if (term->operation < OP_COUNT)
            constants = mix_hash(mix_hash(constants, term->numbers[0]), term->numbers[1]);
    }
    return mix_hash(label, constants >> (64 - CONSTANT_BITS)) >> 32;
}

static int compare_ids(const void *left, const void *right)
{
    term_id a = *(const term_id *)left, b = *(const term_id *)right;
    return (a > b) - (a < b);
}

uint64_t hash_at_random(struct hash *hash, struct constraints *constraints, uint64_t seed)
{
    struct terms *terms = &constraints->reasoner->terms;
    array_for_each (byte, &hash->bytes)
        term_at(terms, *byte)->scratch = random_value(constraints, *byte, &seed);
    array_sort(&hash->cone, compare_ids);
    array_for_each (id, &hash->cone) {
        struct term *term = term_at(terms, *id);
        term_id stirred[2];
        if (term_is_salted(term, stirred))
            term->scratch =
                mix_hash(term_at(terms, stirred[0])->scratch + term_at(terms, stirred[1])->scratch, seed) >>
                (64 - term->width);
        else if (term->operation != TERM_VARIABLE)
            cone_evaluate(terms, &(term_list){id, 1});
        else if (!is_input(term))
            term->scratch = mix_hash(seed, *id) >> (64 - term->width);
    }
    return term_at(terms, hash->address)->scratch;
}
