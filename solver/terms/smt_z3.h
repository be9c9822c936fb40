/* The part of Z3 that we use, and the writing of a query in its terms. */
#pragma once

#include <z3.h>

#include "solver/terms/smt.h"

/* clang-format off */
#define Z3_FUNCTIONS(F) \
    F(mk_config) F(del_config) F(mk_context) F(del_context) F(set_error_handler) F(get_error_code) \
    F(mk_tactic) F(tactic_and_then) F(tactic_inc_ref) F(tactic_dec_ref) F(mk_solver_from_tactic) \
    F(mk_string_symbol) F(mk_int_symbol) F(solver_inc_ref) F(solver_dec_ref) \
    F(mk_params) F(params_inc_ref) F(params_dec_ref) F(params_set_uint) F(solver_set_params) \
    F(solver_assert) F(solver_check) F(solver_get_model) F(model_inc_ref) F(model_dec_ref) F(model_eval) \
    F(get_numeral_uint64) F(mk_bv_sort) F(mk_const) F(mk_fresh_const) F(mk_unsigned_int64) F(mk_extract) \
    F(mk_zero_ext) F(mk_sign_ext) F(mk_concat) F(mk_ite) F(mk_eq) F(mk_not) F(mk_xor) F(mk_bvadd) F(mk_bvsub) \
    F(mk_bvmul) F(mk_bvand) F(mk_bvor) F(mk_bvxor) F(mk_bvshl) F(mk_bvlshr) F(mk_bvashr) F(mk_bvult) \
    F(mk_bvule) F(mk_bvslt) F(mk_bvudiv) F(mk_bvsdiv)  F(mk_fpa_sort_32) F(mk_fpa_sort_64) \
    F(mk_fpa_rne) F(mk_fpa_rtz) F(mk_fpa_to_fp_bv) F(mk_fpa_to_ieee_bv) F(mk_fpa_add) F(mk_fpa_sub) \
    F(mk_fpa_mul) F(mk_fpa_div) F(mk_fpa_lt) F(mk_fpa_eq) F(mk_fpa_abs) F(mk_fpa_is_nan) \
    F(mk_fpa_to_fp_signed) F(mk_fpa_to_fp_float) F(mk_fpa_to_sbv) F(mk_fpa_numeral_double)
/* clang-format on */

struct z3 {
#define DECLARE(name) __typeof__(Z3_##name) *name;
    Z3_FUNCTIONS(DECLARE)
#undef DECLARE
};

struct formula {
    Z3_ast vector;
    bool is_number;
    uint64_t number;
};

struct translation {
    const struct z3 *z3;
    const struct terms *terms;
    Z3_context context;
    Z3_solver solver;
    struct map places; /* of each term in `formulas`, from 1 */
    ARRAY(struct formula) formulas;
};

#define Z3(translation, name, ...) (translation)->z3->name((translation)->context __VA_OPT__(, ) __VA_ARGS__)

/* Gives the query to the solver. False if memory ran out. */
bool translate_query(struct translation *t, const struct query *query);
Z3_ast translated(const struct translation *t, term_id term);
