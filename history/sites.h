/* A site is a distinct instruction, or a distinct event. Each is lifted once, and lives as long as its table.
 */
#pragma once

#include "base/cursor.h"
#include "base/map.h"
#include "dump/pt/path.h"
#include "emulator/lift/decode.h"
#include "emulator/lift/lift.h"

struct site {
    uint64_t address;            /* for an event, where the thread stood, or 0 */
    const struct lifted *lifted; /* NULL for an event */
    const struct site *next;     /* at the following address once that has run; for an event, at its own */
    uint32_t number;
    uint32_t generation;
    uint32_t namesake; /* an earlier site with this address, or 0 */
    uint8_t event;     /* enum path_event_kind */
    uint8_t value;     /* of the event */
    bool keeps_frame;  /* it neither enters nor leaves one, nor switches stacks */
    uint8_t code[MAX_INSTRUCTION_LENGTH];
};

enum {
    SHORT_BLOCK = 12, /* with which one that is remembered fills a cache line */
    RECENT_BLOCKS = 1 << 13,
};

struct sites {
    struct dump *dump;
    struct lifter *lifter;
    ARRAY(struct site *) list; /* site 0 is none */
    struct map latest_at_address;
    /* By a hash of their address. */
    struct recent_block {
        struct path_block block;
        uint32_t numbers[SHORT_BLOCK];
    } * recent;
    bool lacks_memory;
};

bool sites_open(struct sites *sites, struct dump *dump, struct error *error);
void sites_close(struct sites *sites);

/* Site 0 if there is no instruction there. */
const struct site *sites_instruction(struct sites *sites, uint64_t address, uint32_t generation);
/* `generation` is that of the code around it. */
const struct site *sites_event(struct sites *sites, const struct path_event *event, uint32_t generation);
const struct site *sites_gap(struct sites *sites, enum gap_cause cause);
/* Fills in the number of each of the block's instructions. It may overwrite SHORT_BLOCK more. */
void sites_of_block(struct sites *sites, const struct path_block *block, uint32_t *numbers);

/* The same three where the caller has the code as it ran, and a generation only tells its module. */
const struct site *sites_with_code(struct sites *sites, uint64_t address, uint32_t generation,
                                   struct cursor code);
const struct site *sites_event_before(struct sites *sites, const struct path_event *event,
                                      const struct site *next);
void sites_of_code(struct sites *sites, const struct path_block *block, struct cursor code,
                   uint32_t *numbers);

static inline bool site_is_gap(const struct site *site)
{
    return !site->lifted && site->event == PATH_GAP;
}
