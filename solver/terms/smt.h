/* Z3, behind the one question that we ask it. It is loaded when first needed, since most commands never are.
 */
#pragma once

#include "base/error.h"
#include "solver/terms/budget.h"
#include "solver/terms/term.h"

struct constraint {
    term_id term;
    uint64_t number; /* that it equals */
};

typedef ARRAY(struct constraint) constraint_list;

struct byte_set {
    uint64_t words[4];
};

static inline bool byte_set_has(const struct byte_set *set, unsigned byte)
{
    return set->words[byte / 64] >> byte % 64 & 1;
}

struct unknown {
    term_id term;
    bool is_fixed;
    uint64_t value; /* if it is fixed, and the answer otherwise */
    struct byte_set excluded;
};

enum verdict {
    SATISFIED,
    IMPOSSIBLE,
    UNDECIDED,
};

struct query {
    constraint_list constraints;
    term_list cone;                 /* of the constraints */
    ARRAY(struct unknown) unknowns; /* the variables, in the order of the cone */
    uint64_t effort;
    enum verdict verdict;
    bool is_skipped; /* it stays undecided */
};

struct smt;

struct smt *smt_open(struct error *error);
void smt_close(struct smt *smt);

/* Answers each query that is UNDECIDED, on as many processors as there are. */
void smt_solve(struct smt *smt, const struct terms *terms, const struct budget *budget, struct query *queries,
               size_t count);
