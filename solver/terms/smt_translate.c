/* Terms as Z3's bit vectors. Each is only as wide as its highest value, which keeps the circuits small. */
#include "solver/terms/smt_z3.h"

typedef Z3_ast binary_maker(Z3_context, Z3_ast, Z3_ast);

static Z3_ast numeral(const struct translation *t, uint64_t number, unsigned width)
{
    return Z3(t, mk_unsigned_int64, number & low_bits(width), Z3(t, mk_bv_sort, width));
}

static Z3_ast resized(const struct translation *t, Z3_ast vector, unsigned from, unsigned to)
{
    return to == from  ? vector
           : to < from ? Z3(t, mk_extract, to - 1, 0, vector)
                       : Z3(t, mk_zero_ext, to - from, vector);
}

static unsigned width_of(const struct translation *t, struct value value)
{
    return bits_needed(highest_of(t->terms, value));
}

Z3_ast translated(const struct translation *t, term_id term)
{
    return t->formulas.items[map_get(&t->places, term) - 1].vector;
}

static Z3_ast as_vector(const struct translation *t, struct value value, unsigned width)
{
    return value.term ? resized(t, translated(t, value.term), width_of(t, value), width)
                      : numeral(t, value.number, width);
}

static Z3_ast as_bit(const struct translation *t, Z3_ast truth)
{
    return Z3(t, mk_ite, truth, numeral(t, 1, 1), numeral(t, 0, 1));
}

static Z3_ast has_bit(const struct translation *t, Z3_ast vector, unsigned bit)
{
    return Z3(t, mk_eq, Z3(t, mk_extract, bit, bit, vector), numeral(t, 1, 1));
}

static void require(const struct translation *t, Z3_ast truth)
{
    Z3(t, solver_assert, t->solver, truth);
}

static Z3_ast binary(const struct translation *t, binary_maker *make, const struct term *term, unsigned width)
{
    return make(t->context, as_vector(t, operand_of(term, 0), width),
                as_vector(t, operand_of(term, 1), width));
}

static Z3_ast look_up(const struct translation *t, struct value key, const struct table_entry *entries,
                      size_t count, unsigned width)
{
    size_t alike = 1;
    while (alike < count && same_value(entries[alike].value, entries->value))
        alike++;
    if (alike == count)
        return as_vector(t, entries->value, width);
    size_t half = MAX(alike, count / 2);
    while (half > alike && same_value(entries[half].value, entries[half - 1].value))
        half--;
    unsigned key_width = MAX(width_of(t, key), bits_needed(entries[half - 1].key));
    return Z3(t, mk_ite,
              Z3(t, mk_bvule, as_vector(t, key, key_width), numeral(t, entries[half - 1].key, key_width)),
              look_up(t, key, entries, half, width), look_up(t, key, entries + half, count - half, width));
}

/* Stating q * d + r = x is much easier on the solver than a divider's circuit. */
static Z3_ast divide_by_number(const struct translation *t, const struct term *term, unsigned width)
{
    uint64_t divisor = term->numbers[1];
    unsigned small = bits_needed(divisor), wide = width + small + 1;
    Z3_ast quotient = Z3(t, mk_fresh_const, "q", Z3(t, mk_bv_sort, width));
    Z3_ast rest = Z3(t, mk_fresh_const, "r", Z3(t, mk_bv_sort, small));
    Z3_ast product = Z3(t, mk_bvmul, resized(t, quotient, width, wide), numeral(t, divisor, wide));
    require(t, Z3(t, mk_bvult, rest, numeral(t, divisor, small)));
    require(t, Z3(t, mk_eq, Z3(t, mk_bvadd, product, resized(t, rest, small, wide)),
                  as_vector(t, operand_of(term, 0), wide)));
    return quotient;
}

static Z3_ast divide(const struct translation *t, const struct term *term, unsigned result_width)
{
    unsigned width = term->width, wide = width;
    bool is_signed = term->operation == OP_DIVIDE_SIGNED;
    struct value low = operand_of(term, 0), high = operand_of(term, 2);
    const struct term *spread = term_at(t->terms, high.term);
    bool is_single = is_signed ? is_operation(t->terms, high, OP_SAR) && spread->operands[0] == low.term &&
                                     spread->numbers[1] == width - 1 && spread->width == width
                               : !highest_of(t->terms, high);
    if (is_single && !is_signed && term->numbers[1])
        return divide_by_number(t, term, result_width);
    if (is_single && !is_signed)
        wide = width = MAX(width_of(t, low), width_of(t, operand_of(term, 1)));
    Z3_ast dividend = as_vector(t, low, width), divisor = as_vector(t, operand_of(term, 1), width);
    if (!is_single) {
        wide = 2 * width;
        dividend = Z3(t, mk_concat, as_vector(t, high, width), dividend);
        divisor = is_signed ? Z3(t, mk_sign_ext, width, divisor) : Z3(t, mk_zero_ext, width, divisor);
    }
    Z3_ast quotient = is_signed ? Z3(t, mk_bvsdiv, dividend, divisor) : Z3(t, mk_bvudiv, dividend, divisor);
    Z3_ast nothing = numeral(t, 0, wide);
    return resized(t, Z3(t, mk_ite, Z3(t, mk_eq, divisor, nothing), nothing, quotient), wide, result_width);
}

static Z3_ast count_bits(const struct translation *t, const struct term *term)
{
    unsigned width = term->width;
    Z3_ast vector = as_vector(t, operand_of(term, 0), width);
    Z3_ast count = numeral(t, term->operation == OP_COUNT_ONES ? 0 : width, width);
    for (unsigned i = width; i--;) {
        Z3_ast is_set = has_bit(t, vector, term->operation == OP_LEADING_ZEROS ? width - 1 - i : i);
        count = term->operation == OP_COUNT_ONES
                    ? Z3(t, mk_bvadd, count, resized(t, as_bit(t, is_set), 1, width))
                    : Z3(t, mk_ite, is_set, numeral(t, i, width), count);
    }
    return count;
}

static Z3_sort real_sort(const struct translation *t, unsigned width)
{
    return width == 64 ? Z3(t, mk_fpa_sort_64) : Z3(t, mk_fpa_sort_32);
}

static Z3_ast as_real(const struct translation *t, struct value value, unsigned width)
{
    return Z3(t, mk_fpa_to_fp_bv, as_vector(t, value, width), real_sort(t, width));
}

static Z3_ast real_to_integer(const struct translation *t, const struct term *term, Z3_ast real)
{
    unsigned width = term->numbers[2];
    uint64_t least = UINT64_C(1) << (width - 1);
    Z3_ast limit = Z3(t, mk_fpa_numeral_double, (double)least, real_sort(t, term->width));
    return Z3(t, mk_ite, Z3(t, mk_fpa_lt, Z3(t, mk_fpa_abs, real), limit),
              Z3(t, mk_fpa_to_sbv, Z3(t, mk_fpa_rtz), real, width), numeral(t, least, width));
}

static Z3_ast translate_real(const struct translation *t, const struct term *term)
{
    unsigned width = term->width;
    struct value a = operand_of(term, 0);
    Z3_ast x = as_real(t, a, width), y = as_real(t, operand_of(term, 1), width), nearest = Z3(t, mk_fpa_rne),
           result;
    __typeof__(t->z3->mk_fpa_add) makers[] = {t->z3->mk_fpa_add, t->z3->mk_fpa_sub, t->z3->mk_fpa_mul,
                                              t->z3->mk_fpa_div};
    switch (term->operation) {
    case REAL_BELOW:
        return as_bit(t, Z3(t, mk_fpa_lt, x, y));
    case REAL_EQUAL:
        return as_bit(t, Z3(t, mk_fpa_eq, x, y));
    case REAL_TO_INTEGER:
        return real_to_integer(t, term, x);
    case REAL_FROM_INTEGER:
        result = Z3(t, mk_fpa_to_fp_signed, nearest, as_vector(t, a, 64), real_sort(t, width));
        break;
    case REAL_CONVERT:
        result = Z3(t, mk_fpa_to_fp_float, nearest, as_real(t, a, 96 - width), real_sort(t, width));
        break;
    default:
        result = makers[term->operation - REAL_ADD](t->context, nearest, x, y);
    }
    /* Z3 leaves the bits of a NaN open. */
    return Z3(t, mk_ite, Z3(t, mk_fpa_is_nan, result),
              numeral(t, UINT64_MAX << (width == 64 ? 51 : 22), width), Z3(t, mk_fpa_to_ieee_bv, result));
}

/* The operations that need the term's whole width. */
static Z3_ast translate_wide(const struct translation *t, const struct term *term)
{
    const struct z3 *z3 = t->z3;
    unsigned width = term->width;
    Z3_ast a = as_vector(t, operand_of(term, 0), width), b = as_vector(t, operand_of(term, 1), width);
    Z3_ast whole = numeral(t, width, width);
    __typeof__(z3->mk_zero_ext) extend = term->operation == OP_MUL_HIGH ? z3->mk_zero_ext : z3->mk_sign_ext;
    switch (term->operation) {
    case OP_SHL:
        return Z3(t, mk_bvshl, a, b);
    case OP_SHR:
        return Z3(t, mk_bvlshr, a, b);
    case OP_SAR:
        return Z3(t, mk_bvashr, a, b);
    case OP_MUL_HIGH:
    case OP_MUL_HIGH_SIGNED:
        return Z3(t, mk_extract, 2 * width - 1, width,
                  Z3(t, mk_bvmul, extend(t->context, width, a), extend(t->context, width, b)));
    case OP_ROTATE: /* its width is a power of two */
        b = Z3(t, mk_bvand, b, numeral(t, width - 1, width));
        return Z3(t, mk_bvor, Z3(t, mk_bvshl, a, b), Z3(t, mk_bvlshr, a, Z3(t, mk_bvsub, whole, b)));
    case OP_SIGN_EXTEND:
        b = Z3(t, mk_bvsub, whole, b);
        return Z3(t, mk_bvashr, Z3(t, mk_bvshl, a, b), b);
    default:
        return count_bits(t, term);
    }
}

static Z3_ast translate_term(const struct translation *t, const struct term *term)
{
    const struct z3 *z3 = t->z3;
    unsigned width = bits_needed(term->high);
    struct value a = operand_of(term, 0), b = operand_of(term, 1);
    binary_maker *makers[] = {[OP_ADD] = z3->mk_bvadd, [OP_SUB] = z3->mk_bvsub, [OP_MUL] = z3->mk_bvmul,
                              [OP_AND] = z3->mk_bvand, [OP_OR] = z3->mk_bvor,   [OP_XOR] = z3->mk_bvxor};
    size_t count;
    switch (term->operation) {
    case OP_COPY:
        return as_vector(t, a, width);
    case OP_ADD ... OP_XOR:
        return binary(t, makers[term->operation], term, width);
    case OP_EQUAL:
    case OP_BELOW:
        return as_bit(t, binary(t, term->operation == OP_EQUAL ? z3->mk_eq : z3->mk_bvult, term,
                                MAX(width_of(t, a), width_of(t, b))));
    case OP_LESS:
        return as_bit(t, binary(t, z3->mk_bvslt, term, term->width));
    case OP_SELECT:
        return Z3(t, mk_ite, has_bit(t, as_vector(t, operand_of(term, 2), 1), 0), as_vector(t, a, width),
                  as_vector(t, b, width));
    case OP_DIVIDE:
    case OP_DIVIDE_SIGNED:
        return divide(t, term, width);
    case TERM_TABLE: {
        const struct table_entry *entries = entries_of(t->terms, term, &count);
        return look_up(t, a, entries, count, width);
    }
    case REAL_ADD ... REAL_CONVERT:
        return translate_real(t, term);
    default:
        return resized(t, translate_wide(t, term), term->width, width);
    }
}

static Z3_ast translate_unknown(const struct translation *t, const struct unknown *unknown)
{
    unsigned width = term_at(t->terms, unknown->term)->width, end = width <= 8 ? 1 << width : 0;
    if (unknown->is_fixed)
        return numeral(t, unknown->value, width);
    Z3_ast variable = Z3(t, mk_const, Z3(t, mk_int_symbol, unknown->term), Z3(t, mk_bv_sort, width));
    for (unsigned first = 0, after; first < end; first = after + 1) {
        for (after = first; after < end && byte_set_has(&unknown->excluded, after);)
            after++;
        if (after > first)
            require(t, Z3(t, mk_bvult, numeral(t, after - 1 - first, width),
                          Z3(t, mk_bvsub, variable, numeral(t, first, width))));
    }
    return variable;
}

static bool fold(const struct translation *t, const struct term *term, uint64_t *number)
{
    uint64_t operands[3];
    for (unsigned i = 0; i < 3; i++) {
        const struct formula *formula =
            term->operands[i] ? &t->formulas.items[map_get(&t->places, term->operands[i]) - 1] : NULL;
        if (term->operation >= OP_COUNT || (formula && !formula->is_number))
            return false;
        operands[i] = formula ? formula->number : term->numbers[i];
    }
    *number = operation_evaluate(term->operation, term->width, operands[0], operands[1], operands[2]);
    return true;
}

/* The users of a term that must equal a number get the number, which often makes them numbers too. */
bool translate_query(struct translation *t, const struct query *query)
{
    CLEANUP(map_free) struct map required = {0};
    for (size_t i = 0; i < query->constraints.count; i++)
        if (!map_put(&required, query->constraints.items[i].term, i + 1))
            return false;
    const struct unknown *unknown = query->unknowns.items;
    array_for_each (id, &query->cone) {
        const struct term *term = term_at(t->terms, *id);
        unsigned width = bits_needed(term->high);
        struct formula formula = {0};
        if (term->operation == TERM_VARIABLE) {
            formula = (struct formula){translate_unknown(t, unknown), unknown->is_fixed, unknown->value};
            unknown++;
        } else {
            formula.is_number = fold(t, term, &formula.number);
            formula.vector = formula.is_number ? numeral(t, formula.number, width) : translate_term(t, term);
        }
        if (formula.vector && map_get(&required, *id)) {
            uint64_t number = query->constraints.items[map_get(&required, *id) - 1].number;
            require(t, Z3(t, mk_eq, formula.vector, numeral(t, number, width)));
            formula = (struct formula){numeral(t, number, width), true, number};
        }
        if (!formula.vector || !array_push(&t->formulas, formula) ||
            !map_put(&t->places, *id, t->formulas.count))
            return false;
    }
    return true;
}
