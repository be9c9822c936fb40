/* What one path requires of the variables, and a model: a value for each that meets those requirements.
 *
 * A constraint on a single byte only narrows that byte's set of values. The others fall into groups that
 * share no variable. Assuming is cheap: the model may lag behind, and settling brings it up to date, by
 * sending only the groups that it breaks to the solver. */
#pragma once

#include "solver/executor/sparse.h"
#include "solver/terms/smt.h"

/* What all paths of one job share. */
struct reasoner {
    struct terms terms;
    struct smt *smt;
    struct budget budget;
    ARRAY(uint64_t) lists; /* the values that terms were found to have */
    term_list cone;
    constraint_list trouble; /* the group that was last found impossible, or left undecided */
    uint64_t query_count, largest_batch;
    /* Unless it is 0, the solver gets only this, and less with each stall. A stalled constraint is dropped.
     */
    uint64_t hasty_effort, stall_count;
};

bool reasoner_open(struct reasoner *reasoner, const struct budget *budget, struct error *error);
void reasoner_close(struct reasoner *reasoner);

/* What the path has shown of a term. Zeros stand for nothing. */
struct knowledge {
    uint64_t low, high_complement;
    struct byte_set excluded; /* for a variable of at most 8 bits */
    uint64_t value_change;    /* a variable's value in the model, XOR its favourite */
    uint32_t list, list_count;
    term_id parent; /* towards the root of its group, once a constraint depends on it */
    uint32_t group_size;
    uint32_t uses, area; /* as the base of an address: see access.c */
    bool was_recalled;   /* a byte that `is_recalling` has narrowed */
};

struct constraints {
    struct reasoner *reasoner;
    struct sparse knowledge;
    constraint_list list;
    size_t settled_count; /* the model met this many before `changed` did */
    term_list changed;
    constraint_list wishes;
    bool is_recalling; /* what is being assumed comes of the recorded run's values, and not of its path */
};

struct constraints constraints_empty(struct reasoner *reasoner);
/* Failures for lack of memory show in the terms' `failed`. */
struct constraints constraints_copy(struct constraints *constraints);
void constraints_free(struct constraints *constraints);

const struct knowledge *knowledge_of(struct constraints *constraints, term_id term);
struct knowledge *knowledge_edit(struct constraints *constraints, term_id term);

/* False if it is plain at once that this cannot be. Part of it may then have been assumed. */
bool constraints_assume(struct constraints *constraints, struct value value, uint64_t number);
/* The same for what may be hard to solve and need not hold again, such as a hash's bucket. It is known from
 * here on, but says nothing of the variables. */
bool constraints_pretend(struct constraints *constraints, struct value value, uint64_t number);
/* For constraints_grant_wishes. */
void constraints_wish(struct constraints *constraints, struct value value, uint64_t number);
/* The same value, as simple as what is known makes it. */
struct value constraints_narrow(struct constraints *constraints, struct value value);
void constraints_range(struct constraints *constraints, struct value value, uint64_t *low, uint64_t *high);
void group_new_constraints(struct constraints *constraints);
/* The root of its group, or 0 if no grouped constraint depends on it. */
term_id constraints_group(struct constraints *constraints, term_id term);

/* The model */

enum verdict constraints_settle(struct constraints *constraints);
/* Forgets those of the reasoner's `trouble` that the model breaks, and counts them. */
size_t constraints_abandon(struct constraints *constraints);
uint64_t constraints_evaluate(struct constraints *constraints, struct value value);
/* Leaves each term's value in its scratch. */
void evaluate_in_model(struct constraints *constraints, const term_list *cone);
/* Starts from that, and answers the query if that is easy. */
enum verdict guess_answer(struct constraints *constraints, struct query *query);
/* For that. `work` is in evaluations of a term, and the answer is in the variables' scratch. */
enum verdict enumerate_bytes(struct constraints *constraints, const struct query *query, uint64_t work);
/* Starts from that too, and makes the model meet more of the query's constraints. */
void mend_model(struct constraints *constraints, const struct query *query, uint64_t work);
uint64_t model_value(struct constraints *constraints, term_id variable);
void model_set(struct constraints *constraints, term_id variable, uint64_t value);
/* Moves the model towards this, if the value is plainly made of variables. */
void constraints_suggest(struct constraints *constraints, struct value value, uint64_t number);
/* The value that a variable of at most 8 bits should have if nothing else matters. */
uint64_t favourite_byte(struct constraints *constraints, term_id variable);
uint64_t random_value(struct constraints *constraints, term_id variable, uint64_t *seed);
/* Makes a settled model meet those wishes that are easy. */
void constraints_grant_wishes(struct constraints *constraints);
/* Gives a settled model as many favourite values as the constraints allow. */
void constraints_tidy(struct constraints *constraints);
/* Whether `truth` can hold as well, and then a value of `witness` with which it does. */
enum verdict constraints_try(struct constraints *constraints, struct value truth, struct value witness,
                             uint64_t *example);

/* Candidates: all values that a term may have, and perhaps more. They rise. */

typedef ARRAY(uint64_t) number_list;

/* Without the solver. False if there may be more than `limit`. */
bool candidates_plain(struct constraints *constraints, struct value value, size_t limit, number_list *found);
/* Those that random variables give, which may not be all. False if they do not stay within `limit`. With
 * the true value among them, or else NULL, a few will do. */
bool candidates_sampled(struct constraints *constraints, struct value value, const uint64_t *truth,
                        size_t limit, number_list *found);
/* With the solver, from a settled model: exactly, if there are at most `few`, and otherwise as a range. */
bool candidates_solved(struct constraints *constraints, struct value value, size_t few, size_t limit,
                       number_list *found);
/* Notes that the term has one of these values. */
void candidates_remember(struct constraints *constraints, struct value value, const number_list *found);
