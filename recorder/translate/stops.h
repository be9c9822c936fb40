/* Breakpoints and single steps in translated code, for a scheduler (control.h). Each instruction begins with
 * a `nop`, which can be patched into a jump to a checkpoint that asks. No thread may run meanwhile. */
#pragma once

#include "base/array.h"
#include "base/map.h"

struct cache;
struct generator;

struct stop_place {
    uint64_t address;
    uint32_t offset, stub;
    uint32_t earlier; /* the one before with this address, counting from 1; or 0 */
};

struct stops {
    ARRAY(struct stop_place) places;
    struct map latest, chosen; /* by address */
    bool have_begun, are_everywhere;
};

/* Has all code translated anew, with room for stops. */
void stops_begin(struct cache *cache);
void stops_choose(struct cache *cache, uint64_t address, bool stops_there);
void stops_choose_all(struct cache *cache, bool stops_everywhere);
void stops_free(struct stops *stops);

/* Before the current instruction. */
void generate_stop(struct generator *generator);
