/* What was in the solver's way, and the cheapest values to record so that the next occurrence gets past it.
 *
 * The bottleneck is the longest chain of writes through open addresses, and the chain on the largest object.
 * Recording a value costs its size times the runs of its instruction, so each is replaced with what it is
 * computed from where that is cheaper, and left out where the others determine it. */
#pragma once

#include "solver/reproduce/recording.h"

/* Describes the reasoner's `trouble`, with all open accesses if the budget was spent without a stall, and
 * adds to `chosen`. Returns the bytes that they would log in this run. */
uint64_t analyse_stall(struct state *state, chosen_list *chosen, char *text, size_t size);
/* The same where the search among pinned values came to nothing: it asks for those. */
uint64_t analyse_retreats(struct state *state, chosen_list *chosen, char *text, size_t size);
/* The file of `--values`. */
bool read_chosen(const struct launch *launch, const char *path, chosen_list *chosen, struct error *error);
bool write_chosen(const struct launch *launch, const chosen_list *chosen, const char *path,
                  struct error *error);
