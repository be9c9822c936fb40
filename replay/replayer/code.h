/* The replayer's caches of translated code. Each question has the code instrumented in its own way, and the
 * latest few ways each keep a cache.
 *
 * A block has one way in, and its conditional branches are side exits. An instruction whose results are in
 * the log is a block by itself, which only exits. Branches lead to the *head* of an address, the first
 * translation made of it; when its code changes, the head is patched to lead to the current one. */
#pragma once

#include "base/map.h"
#include "replay/replayer/switch.h"
#include "translator/branch.h"

enum mode {
    MODE_PLAIN,
    MODE_FRAMES,    /* the trace is a stack of struct traced_frame */
    MODE_PATH,      /* each block ends at a branch, and adds its number to the trace, in 32 bits */
    MODE_REGISTERS, /* each instruction adds a struct window_row */
    MODE_ACCESSES,  /* each memory operand adds a struct replayed_access, with the cursor as its step, and the
  instructions that the cursor is ahead as its thread */
    MODE_SEARCH,    /* it exits before an instruction that may be wanted */
    MODE_EXCURSION, /* `code` is where to stop, and unpredictable instructions run */
    MODE_RERUN,     /* the same, but that it also exits where the clock is read */
    MODE_HEAP,      /* it exits at `code`, and before an access whose shadow has poison */
    MODE_ALLOCATOR, /* it exits before each return */
};

struct instrumentation {
    enum mode mode;
    bool reads, writes;
    struct replay_range memory;
    const struct replay_range *code; /* in order, and apart */
    size_t code_count;
};

/* A return takes the top one off if that is its call. */
struct traced_frame {
    uint32_t counter; /* the cursor's low half, after its step */
    uint16_t kind, follows_switch;
    uint64_t address; /* negated for a call */
};

/* A call stores the whole cursor, and so has this as its kind. */
#define CALL_MARK (ARENA_ADDRESS >> 32)

enum {
    MOST_BLOCK_BYTES = (MOST_BLOCK_STEPS + 1) * FETCHED_BYTES,
    TABLE_ENTRIES = 1 << 16,
};

struct plan {
    struct original originals[MOST_BLOCK_STEPS];
    const struct form *forms[MOST_BLOCK_STEPS];
    uint8_t bytes[MOST_BLOCK_BYTES];
    unsigned count, size;
    bool only_exits; /* then its count is 1, or 0 if there is no instruction */
    bool often_stops;
};

struct block {
    uint64_t address;
    uint32_t entry, first_byte;
    uint16_t size, count;
    bool only_exits, often_stops;
    uint32_t path, number_in_path; /* for whoever lists a path */
};

struct head {
    uint64_t first_word;
    uint32_t entry, block, stale_stub;
    bool is_stale, is_in_table, is_on_two_pages;
};

/* Where translated code comes back to ours, with the program's own registers. */
struct exit {
    uint64_t address;
    uint32_t link;   /* the displacement of the branch that led here, or 0 */
    uint32_t resume; /* if it lies within a block; or 0 */
    uint32_t unrun;  /* instructions of that block, which the cursor has counted */
};

struct cache {
    struct instrumentation instrumentation;
    struct code_buffer blocks_end, stubs_end;
    uint64_t *table; /* the first entry to try for an indirect branch, by the low 16 bits of its target */
    ARRAY(struct block) blocks; /* in order of entry */
    ARRAY(struct head) heads;
    ARRAY(struct exit) exits;
    ARRAY(struct page_link { uint32_t head, next; }) links;
    ARRAY(uint32_t) watching; /* the displacements from which the watched address was subtracted */
    byte_array bytes;
    struct map head_at, heads_on_page;
    uint64_t last_use;
};

/* It lasts until a few others have been asked for. */
struct cache *cache_for(const struct instrumentation *instrumentation);
/* Translates if need be. `arrival` is the exit that led there, or NULL; with `is_indirect` the table did.
 * Pointers into the cache last until the next call. */
struct block *cache_enter(struct cache *cache, uint64_t address, const struct exit *arrival,
                          bool is_indirect);
/* The code that runs only the first few instructions from an address. It lasts until the next call. */
const void *cache_shorten(struct cache *cache, uint64_t address, unsigned count);
const struct block *cache_block_around(const struct cache *cache, uint64_t code);
/* Stores such a displacement. A search for other memory then moves it, rather than translate all anew. */
void cache_set_watching(struct cache *cache, uint32_t offset, int32_t displacement);

void code_forget_page(uint64_t address);
/* An event has stopped a thread here. If that happens often, the stop is made cheaper. */
void code_note_stop(uint64_t address);

/* plan.c. Of at most `most` instructions; it lasts until the next call. */
const struct plan *plan_block(const struct instrumentation *instrumentation, uint64_t address, unsigned most);
/* NULL if there is no instruction. Room for FETCHED_BYTES is filled. */
const struct form *form_at(uint64_t address, uint8_t *bytes);
bool reads_clock(const struct form *form);
bool stops_often_at(uint64_t address);
bool is_wanted_code(const struct instrumentation *instrumentation, uint64_t address);

/* generate.c. The first leaves out the branch to the block's successor. A shortened block exits there. */
void generate_block(struct cache *cache, const struct plan *plan);
void generate_shortened(struct cache *cache, struct code_buffer *code, const struct plan *plan);
/* Emits a branch to the program's `address`, which leads to an exit until that is translated. */
void generate_branch(struct cache *cache, struct code_buffer *code, unsigned condition, uint64_t address);
/* Returns its number. */
uint32_t generate_exit(struct cache *cache, struct code_buffer *code, struct exit exit);

/* instrument.c. Each emits what the cache's mode needs, at the start of a block; before an instruction; and
 * at an indirect branch, when its target is in rdx and rcx is free. */
void instrument_block(struct generator *generator);
void instrument_instruction(struct generator *generator);
void instrument_indirect_branch(struct generator *generator);
