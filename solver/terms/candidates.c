/* The few values that a term may have, so that an access through it need not fix it to one. */
#include "solver/terms/constraints.h"

enum {
    PLAIN_WORK = 1 << 16, /* in values looked at */
    SAMPLES = 1024,
    FEW_SAMPLES = 16,
    LARGEST_SAMPLED_CONE = 20000,
};

struct survey {
    struct constraints *constraints;
    size_t limit;
    int64_t work_left;
};

static void free_numbers(number_list *list)
{
    array_free(list);
}

static void sort_distinct(number_list *list)
{
    array_sort(list, compare_leading_numbers);
    size_t kept = 0;
    array_for_each (number, list)
        if (!kept || *number != list->items[kept - 1])
            list->items[kept++] = *number;
    list->count = kept;
}

/* The numbers of a range that have the term's known bits. */
static bool add_range(struct bits bits, uint64_t low, uint64_t high, size_t limit, number_list *found)
{
    uint64_t stride = ~bits.known & (bits.known + 1);
    if (!stride || (high - low) / stride >= 8 * limit)
        return false;
    for (unsigned __int128 number = (unsigned __int128)low + ((bits.value - low) & (stride - 1));
         number <= high; number += stride)
        if (!((number ^ bits.value) & bits.known) && !array_push(found, number))
            return false;
    return found->count <= limit;
}

static bool collect(struct survey *survey, struct value value, unsigned depth, number_list *found);

static bool add_all(struct survey *survey, struct value value, unsigned depth, number_list *found)
{
    CLEANUP(free_numbers) number_list more = {0};
    if (!value.term)
        return array_push(found, value.number);
    return collect(survey, value, depth, &more) && array_append(found, more.items, more.count);
}

static bool collect_from_operands(struct survey *survey, const struct term *term, unsigned depth,
                                  number_list *found)
{
    const struct terms *terms = &survey->constraints->reasoner->terms;
    CLEANUP(free_numbers) number_list first = {0}, second = {0};
    if (term->operation == OP_SELECT)
        return add_all(survey, operand_of(term, 0), depth, found) &&
               add_all(survey, operand_of(term, 1), depth, found);
    if (term->operation == TERM_TABLE) {
        size_t count = term->numbers[2];
        survey->work_left -= count;
        for (size_t i = 0; i < count; i++)
            if (!add_all(survey, entries_of(terms, term, &count)[i].value, depth, found))
                return false;
        return true;
    }
    if (term->operation >= OP_COUNT || term->operands[2] ||
        !collect(survey, operand_of(term, 0), depth, &first) ||
        !collect(survey, operand_of(term, 1), depth, &second) ||
        first.count * second.count > 4 * survey->limit)
        return false;
    array_for_each (a, &first)
        array_for_each (b, &second)
            if (!array_push(found,
                            operation_evaluate(term->operation, term->width, *a, *b, term->numbers[2])))
                return false;
    return true;
}

static bool collect(struct survey *survey, struct value value, unsigned depth, number_list *found)
{
    struct constraints *constraints = survey->constraints;
    struct reasoner *reasoner = constraints->reasoner;
    value = constraints_narrow(constraints, value);
    if (!value.term)
        return array_push(found, value.number);
    const struct term copy = *term_at(&reasoner->terms, value.term), *term = &copy;
    struct knowledge known = *knowledge_of(constraints, term->byte ?: value.term);
    uint64_t low, high;
    constraints_range(constraints, value, &low, &high);
    bool is_found = true;
    if (term->byte) {
        const uint64_t *outcomes = term_outcomes(&reasoner->terms, value.term);
        for (unsigned byte = 0; byte < 256; byte++)
            is_found &= byte_set_has(&known.excluded, byte) || array_push(found, outcomes[byte]);
    } else if (known.list_count) {
        for (size_t i = 0; is_found && i < known.list_count; i++)
            is_found = array_push(found, reasoner->lists.items[known.list + i]);
    } else {
        is_found =
            depth && (survey->work_left -= 16) > 0 && collect_from_operands(survey, term, depth - 1, found);
    }
    survey->work_left -= found->count;
    size_t kept = 0;
    array_for_each (number, found)
        if (is_found && *number >= low && *number <= high)
            found->items[kept++] = *number;
    found->count = kept;
    sort_distinct(found);
    if (is_found && found->count <= survey->limit)
        return true;
    found->count = 0;
    return add_range(term->bits, low, high, survey->limit, found);
}

bool candidates_plain(struct constraints *constraints, struct value value, size_t limit, number_list *found)
{
    found->count = 0;
    return collect(&(struct survey){constraints, limit, PLAIN_WORK}, value, 64, found);
}

uint64_t random_value(struct constraints *constraints, term_id variable, uint64_t *seed)
{
    const struct term *term = term_at(&constraints->reasoner->terms, variable);
    const struct byte_set *excluded = &knowledge_of(constraints, variable)->excluded;
    *seed = mix_hash(*seed, variable);
    uint64_t value = (*seed >> 32 | *seed << 32) & low_bits(term->width);
    if (!term->byte)
        return value;
    unsigned allowed = 256;
    for (unsigned word = 0; word < 4; word++)
        allowed -= __builtin_popcountll(excluded->words[word]);
    unsigned byte = 0;
    for (unsigned skipped = (*seed >> 32) % allowed; byte_set_has(excluded, byte) || skipped--;)
        byte++;
    return byte & low_bits(term->width);
}

/* Such a term is nearly always a hash, reduced to the size of a table. */
bool candidates_sampled(struct constraints *constraints, struct value value, const uint64_t *truth,
                        size_t limit, number_list *found)
{
    struct reasoner *reasoner = constraints->reasoner;
    struct terms *terms = &reasoner->terms;
    cone_begin(terms, &reasoner->cone);
    cone_add(terms, &reasoner->cone, value.term, NULL, NULL);
    uint64_t low = truth ? *truth : UINT64_MAX, high = truth ? *truth : 0, seed = 0;
    for (unsigned i = 0; i < (truth ? FEW_SAMPLES : SAMPLES) && reasoner->cone.count <= LARGEST_SAMPLED_CONE;
         i++) {
        array_for_each (id, &reasoner->cone)
            if (term_at(terms, *id)->operation == TERM_VARIABLE)
                term_at(terms, *id)->scratch = random_value(constraints, *id, &seed);
        cone_evaluate(terms, &reasoner->cone);
        low = MIN(low, term_at(terms, value.term)->scratch);
        high = MAX(high, term_at(terms, value.term)->scratch);
        if ((high - low) / 64 > limit)
            return false;
    }
    found->count = 0;
    return low < high && add_range(term_at(terms, value.term)->bits, low, high, limit, found);
}

/* How far from `centre` the value may lie in one direction, if that is within `reach`. */
static bool find_distance(struct constraints *constraints, struct value value, uint64_t centre, bool upwards,
                          uint64_t reach, uint64_t *distance)
{
    struct terms *terms = &constraints->reasoner->terms;
    uint64_t least = 0, most = MIN(reach, upwards ? ~centre : centre), example;
    for (uint64_t probe = most, tries = 0; !tries++ || least < most; probe = (least + most) / 2) {
        struct value edge = number_value(upwards ? centre + probe : centre - probe);
        struct value beyond =
            term_apply(terms, OP_BELOW, 64, upwards ? edge : value, upwards ? value : edge, edge);
        enum verdict verdict = constraints_try(constraints, beyond, value, &example);
        if (verdict == UNDECIDED || (verdict == SATISFIED && probe == most))
            return false;
        if (verdict == SATISFIED)
            least = upwards ? example - centre : centre - example;
        else
            most = probe;
    }
    *distance = most;
    return true;
}

bool candidates_solved(struct constraints *constraints, struct value value, size_t few, size_t limit,
                       number_list *found)
{
    struct terms *terms = &constraints->reasoner->terms;
    struct value is_new = number_value(1), none = {0};
    uint64_t centre = constraints_evaluate(constraints, value), example = centre, below, above;
    for (found->count = 0; found->count < few && array_push(found, example);) {
        struct value is_same = term_apply(terms, OP_EQUAL, 64, value, number_value(example), none);
        is_new = term_apply(terms, OP_AND, 1, is_new,
                            term_apply(terms, OP_XOR, 1, is_same, number_value(1), none), none);
        enum verdict verdict = constraints_try(constraints, is_new, value, &example);
        if (verdict != SATISFIED) {
            sort_distinct(found);
            return verdict == IMPOSSIBLE;
        }
    }
    struct bits bits = term_at(terms, value.term)->bits;
    uint64_t reach = limit * MIN(~bits.known & (bits.known + 1), 64);
    found->count = 0;
    return limit > few && find_distance(constraints, value, centre, true, reach, &above) &&
           find_distance(constraints, value, centre, false, reach, &below) &&
           add_range(bits, centre - below, centre + above, limit, found);
}

void candidates_remember(struct constraints *constraints, struct value value, const number_list *found)
{
    struct reasoner *reasoner = constraints->reasoner;
    size_t first = reasoner->lists.count;
    if (found->count == 1) {
        constraints_assume(constraints, value, found->items[0]);
    } else if (value.term && first < UINT32_MAX &&
               array_append(&reasoner->lists, found->items, found->count)) {
        struct knowledge *known = knowledge_edit(constraints, value.term);
        known->list = first;
        known->list_count = found->count;
    }
}
