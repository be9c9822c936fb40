/* The modules at a step. A library may be unloaded and another loaded in its place, so an address has a name
 * only together with a time. */
#pragma once

#include "history/history.h"

/* That of an instruction, or NULL. */
static inline const struct dump_module *site_module(const struct history *history, const struct site *site)
{
    return site->lifted ? dump_module_of_code(history->dump, site->generation, site->address).module
                        : dump_module_at(history->dump, site->address);
}

static inline struct location site_function(struct history *history, const struct site *site)
{
    return symbols_function_in(history->symbols, site_module(history, site), site->address);
}

/* The module that held `address` before `step`, or NULL. */
const struct dump_module *history_module_at(struct history *history, step_id step, uint64_t address);
bool history_has_module(struct history *history, step_id step, const struct dump_module *module);

static inline struct location history_function_at(struct history *history, step_id step, uint64_t address)
{
    return symbols_function_in(history->symbols, history_module_at(history, step, address), address);
}

/* The first step on the way from one to the other, in either direction, before which a module has been loaded
 * or unloaded; or else `to`. */
step_id history_next_module_change(const struct history *history, step_id from, step_id to);

/* Puts right what memory held where modules have come and gone: read-only bytes are those of the module that
 * was there before `step`, or unknown. */
struct partial_value history_with_past_module(struct history *history, step_id step, uint64_t address,
                                              unsigned size, struct partial_value value);
