/* A window that does not reach the start of its process, solved: a state at its start and inputs within it
 * that follow the same path, agree with all that the history knows, and end in the core.
 *
 * The solution is one possibility. It takes the history's inferred values as given, and assumes that a
 * pointer which stays unknown aliases only its like. */
#pragma once

#include "solver/reproduce/recording.h"
#include "solver/reproduce/reproduce.h"

/* A value that a register or some memory was seen to hold. */
struct sighting {
    uint64_t order; /* on the route */
    struct value place, value;
    step_id step;
    uint8_t size; /* 0 for a register */
    bool is_store;
};

struct window {
    struct recording recording;
    struct launch launch;
    struct world world;
    struct state *state;
    bool ignores_core; /* meeting it too was more than the solver could do */
    ARRAY(struct sighting) sightings;

    struct constraints assumed; /* with the user's conditions */
    struct constraints other;   /* another solution, while that is shown */
    bool shows_other;
    number_list values; /* of the terms, in the solution that is shown */
    ARRAY(struct sighting_key) index;
};

/* The first step after the last gap, from `first_step` on. */
step_id window_start(const struct history *history, step_id first_step);
/* NULL on an error. Otherwise its state says how far it came. The history's values are needed no longer. */
struct window *window_solve(struct history *history, step_id first_step, const struct solver_options *options,
                            struct error *error);
void window_free(struct window *window);

/* Reading a solved window */

/* Call it once first. False if memory ran out. */
bool window_show(struct window *window);
/* Before `step`. False if the window does not hold it. */
bool window_register(struct window *window, uint32_t thread, unsigned reg, step_id step, struct value *value);
bool window_memory(struct window *window, step_id step, uint64_t address, unsigned size, struct value *value);
uint64_t window_evaluate(struct window *window, struct value value);
/* Puts the bits that a partial value knows in place of the value's own. */
struct value window_blend(struct window *window, struct partial_value partial, struct value value);

/* Each leaves the solution as it was unless it is SATISFIED. */
enum verdict window_assume(struct window *window, struct value truth);
/* Shows a solution in which `truth` holds, until the next call of any of these. */
enum verdict window_vary(struct window *window, struct value truth);
void window_restore(struct window *window);
void window_forget_assumptions(struct window *window);

static inline struct value register_place(uint32_t thread, unsigned reg)
{
    return number_value((uint64_t)thread * R_COUNT + reg);
}

/* The variable for a byte of memory at the window's start. */
struct value past_variable(struct window *window, uint64_t address);
