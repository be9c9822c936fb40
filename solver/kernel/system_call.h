/* A system call in play, for the files that model them.
 *
 * A model pins the arguments that it needs before it changes anything, since a copy of the state may start
 * the call again. Its result is the guide's where that is known, and otherwise a term. */
#pragma once

#include "solver/executor/state.h"

struct call {
    struct state *state;
    struct kernel *kernel;
    uint32_t number;
    struct value result;
    struct value failure; /* the error's number, or 0 */
};

/* From 0. */
struct value call_value(const struct call *call, unsigned index);
uint64_t call_pinned(const struct call *call, unsigned index);

/* The result is `success` unless the call fails, as the model expects it to if `error` is not 0. Both return
 * false if it is known to have failed. */
bool call_conclude(struct call *call, struct value success, int error);
/* For a result that the model cannot foresee: it takes `width` bits, and is `likely` if nothing says
 * otherwise. */
bool call_conclude_open(struct call *call, unsigned width, uint64_t likely);
/* For one that may be whatever the model likes, such as an address. */
bool call_conclude_freely(struct call *call, uint64_t proposal);

void call_put(const struct call *call, uint64_t address, unsigned size, struct value value);
/* A field that the guide may know. */
struct value call_put_asked(const struct call *call, uint64_t address, unsigned size, uint64_t likely);
void call_put_variables(const struct call *call, uint64_t address, uint64_t size, enum source source);
uint64_t call_get(const struct call *call, uint64_t address, unsigned size);

/* Each is false for a call that is not of its kind. */
bool play_file_call(struct call *call);
bool play_transfer_call(struct call *call);
bool play_mapping_call(struct call *call);
bool play_thread_call(struct call *call);

/* One that was open before we began is made up. */
struct channel *channel_of(const struct call *call, uint64_t descriptor);
/* The size of an input, where that was ever seen; or else 0. */
uint64_t channel_size(const struct call *call, const struct channel *channel);
void note_reading(const struct call *call, const struct channel *channel, struct reading reading);
