/* A backward state: what the registers and memory of one thread may have been, if some path led from there
 * to the core. It starts as the core, and moves one instruction back at a time: what the instruction wrote
 * becomes unknown, and what it computed must agree with what was there. */
#pragma once

#include "emulator/lift/lift.h"
#include "history/final_memory.h"
#include "synthesis/network.h"

/* What all the states of a thread share. */
struct origin_state {
    const struct dump_thread *thread;
    struct final_memory memory;
    uint64_t stack_start, stack_end;
    uint64_t xcr0;    /* all ones if not known */
    bool has_company; /* other threads may have written memory meanwhile */
};

enum {
    CONDITION_COUNT = 8, /* without their negations */
    MOST_TOUCHES = 192,
    KEPT_TOUCHES = 64,
    MOST_WORDS = 1024,
    MOST_ERASURES = 32,
    /* In place of a cell. */
    AS_IN_CORE = MOST_CELLS,
    NO_CELL,
};

enum touch_kind {
    TOUCH_LOAD,
    TOUCH_STORE,
    TOUCH_CLOBBER, /* `value` is its length */
    TOUCH_KERNEL, /* argument number `size` of the system call whose number is `value`; `count` is the next */
    TOUCH_XSAVE,  /* of the components in `value`; compacted if `size` */
};

/* A memory access. */
struct touch {
    uint64_t start; /* the displacement, until it is placed */
    uint32_t size;
    cell_id base, value, count;
    uint8_t kind;
    uint8_t marks; /* of its address */
    bool is_placed : 1, is_linked : 1;
    bool is_overwritten : 1; /* a load of bytes that changed later */
    uint16_t serial;         /* counts from the latest, and wraps */
};

/* An aligned word as it stood before the accesses that are no longer kept. */
struct old_word {
    uint64_t address;
    struct bits bits;
    uint8_t bytes; /* those that it speaks of */
    uint8_t marks;
};

struct backward_state {
    const struct origin_state *origin;
    cell_id registers[STATE_SLOTS];
    cell_id conditions[CONDITION_COUNT]; /* those that later instructions or the core tell of */
    cell_id destination;                 /* of a branch that was taken with no known target */
    bool has_stray_store;                /* one that is no longer kept had no known address */
    uint16_t touch_count, word_count, erasure_count, next_serial;
    struct {
        uint64_t start, end;
    } erasures[MOST_ERASURES];          /* long clobbers that are no longer kept */
    struct touch touches[MOST_TOUCHES]; /* the latest first */
    struct old_word words[MOST_WORDS];  /* by address */
    struct network network;
};

struct origin_state origin_of(struct core_memory *core, const struct dump_thread *thread);
void backward_start(struct backward_state *state, const struct origin_state *origin);
void backward_copy(struct backward_state *copy, const struct backward_state *state);

/* The instruction completed, and the thread went on at `next_address` (NULL if not known). */
void backward_undo(struct backward_state *state, const struct lifted *lifted, const uint64_t *next_address);
/* Any number of the iterations of a `rep` instruction have run. */
void backward_undo_part(struct backward_state *state, const struct lifted *lifted);
/* Draws the conclusions that undoing leaves for later. */
void backward_settle(struct backward_state *state);

cell_id backward_register(struct backward_state *state, slot reg);
/* Makes the general registers in the mask unknown, and the flags and vectors. */
void backward_forget(struct backward_state *state, unsigned registers);
/* The same for two states that know the same, as far as it is quick to tell. */
uint64_t backward_hash(const struct backward_state *state);

/* Memory */

void backward_touch(struct backward_state *state, struct touch touch);
void backward_link_memory(struct backward_state *state);
/* Sums up the latest accesses, all but KEPT_TOUCHES. */
void backward_retire_touches(struct backward_state *state);
/* What 8 bytes hold now, and what that rests on. */
struct cell backward_peek(const struct backward_state *state, uint64_t address);

/* Flags */

cell_id backward_condition(struct backward_state *state, unsigned condition);
/* Whether a condition holds for flags with their operands in cells, or NO_CELL. */
cell_id condition_of_flags(struct network *network, const struct flags *flags, enum condition condition);
