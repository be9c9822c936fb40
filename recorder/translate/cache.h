/* The code cache: the translated blocks of one address space, and all that maps them back to the program.
 *
 * Nothing in it is ever removed, so a ring can always be read. Branches lead to the *head* of an address, the
 * first translation made of it; when its code changes, the head is patched to lead to the current one. */
#pragma once

#include "base/map.h"
#include "recorder/translate/checks.h"
#include "recorder/translate/layout.h"
#include "recorder/translate/plan.h"
#include "recorder/translate/sharing.h"
#include "recorder/translate/source.h"
#include "recorder/translate/stops.h"
#include "recorder/translate/stored_tables.h"
#include "translator/branch.h"

enum {
    MOST_PATHS = 7,
};

struct block {
    uint32_t entry, head;
    uint32_t first_original, first_byte, first_value;
    uint16_t count, value_count;
    bool is_volatile : 1, is_filtered : 1, trusts_stack : 1;
    uint8_t paths : 3; /* the hot paths that its head has had, with this */
    uint16_t unit;     /* counting from 1, or 0 */
    union {
        uint32_t offset; /* in its unit */
        uint32_t module; /* without one: that of its first instruction, in the source's log */
    };
};

/* What a block's tag stands for. A block changes its tag before an exit whose target an earlier one may
 * share. */
struct variant {
    uint32_t block, first_exit;
};

struct head {
    uint64_t address, first_word;
    uint32_t entry, current; /* an offset, or 0 if none is made yet; and a block */
    uint32_t exit_stub, stale_stub;
    uint32_t waiting; /* the first of the branches that are patched when it gets an entry */
    bool is_stale, is_in_table;
    bool checks_limit; /* each of its translations does, before any exit */
};

/* Lists that share one array. 0 ends a list, so indices count from 1. */
struct link {
    uint32_t value, next;
};

/* The branches of the current hot path that lead out of it. */
struct side_exits {
    struct side_exit {
        uint32_t branch;        /* the offset of its displacement */
        struct generator state; /* as of there */
    } items[MOST_INSTRUCTIONS];
    unsigned count;
};

struct cache {
    struct code_buffer blocks_end, stubs_end;
    int file;                                 /* of the code */
    uint32_t prepared_blocks, prepared_stubs; /* the ends of their huge pages */
    struct sharing sharing;
    struct source source;
    struct logging logging;
    struct forms forms;
    struct watching watching;
    struct stops stops;
    struct plan plan;
    struct checks checks;
    struct side_exits side_exits;
    struct stored_tables stored; /* may hold the arrays that follow */
    ARRAY(struct block) blocks;
    ARRAY(struct original) originals;
    byte_array bytes;
    ARRAY(struct logged_value) values;
    ARRAY(struct variant) variants;
    point_array points; /* in order of offset */
    ARRAY(struct head) heads;
    ARRAY(struct link) links;
    /* These two stay empty while it is shareable. */
    struct map head_of;       /* by address */
    struct map blocks_on;     /* a list, by page */
    uint32_t outdated_blocks; /* so many of the first must be translated anew */
    unsigned additions;       /* to a counter, that have been emitted */
    bool counts, is_bare, is_full;
    bool has_stack_near_code; /* so no more blocks trust it */
};

/* It takes over the file, and its mapping at `arena`. False if memory ran out. */
bool cache_init(struct cache *cache, uint8_t *arena, int file, struct logging logging);
/* A process begins to use it, and ends. The second is false if the cache cannot serve another. */
void cache_serve(struct cache *cache, int tid, int memory);
bool cache_leave(struct cache *cache);
void cache_free(struct cache *cache);

enum arrival {
    ARRIVE_DIRECTLY,
    ARRIVE_INDIRECTLY, /* so it is put in the table */
    ARRIVE_STALE,
};

/* The offset at which to run `address`, translating if need be. If it is 0, the program must run its own
 * code there: to fault, or for good if `refusal` is set. */
uint32_t cache_enter(struct cache *cache, uint64_t address, enum arrival arrival, const char **refusal);
bool cache_has(const struct cache *cache, uint64_t address);
/* Whether the block is in use, and a hot path may take its place. */
bool cache_can_replace(const struct cache *cache, const struct block *block);
/* Makes that path of these addresses, or of the first of them. */
bool cache_add_hot_path(struct cache *cache, const uint64_t *path, unsigned length);
/* The mappings of this range have changed. */
void cache_invalidate(struct cache *cache, uint64_t start, uint64_t end);
/* All code is to be translated anew. Threads leave the old as its blocks end. */
void cache_start_over(struct cache *cache);
/* The same, if the caller makes them leave it. It can then serve later processes. */
void cache_switch(struct cache *cache);

/* The current translation of the address that was entered last, or NULL. */
const struct block *cache_block_at(const struct cache *cache, uint64_t address);
/* Invalidates the volatile blocks that have other bytes where this one lies. */
void cache_invalidate_rivals(struct cache *cache, const struct block *block);

/* NULL unless one is at exactly this address. */
const struct point *cache_point(const struct cache *cache, uint64_t address);

static inline const struct unit *unit_of(const struct cache *cache, const struct block *block)
{
    return block->unit ? &cache->sharing.units.items[block->unit - 1] : NULL;
}

static inline uint32_t module_of(const struct cache *cache, const struct block *block)
{
    return block->unit ? unit_of(cache, block)->module : block->module;
}

/* Few processes need them, so they follow their unit only when asked for. */
void move_originals(const struct cache *cache, const struct block *block);

static inline const struct original *originals_of(const struct cache *cache, const struct block *block)
{
    const struct original *originals = cache->originals.items + block->first_original;
    if (block->unit && originals->address != unit_of(cache, block)->start + block->offset)
        move_originals(cache, block);
    return originals;
}

static inline const uint8_t *bytes_of(const struct cache *cache, const struct block *block,
                                      const struct original *original)
{
    return cache->bytes.items + block->first_byte + original->offset;
}

/* For sharing.c and cache_file.c. */

/* Makes huge pages for the code, and for what the next block may add. */
void cache_prepare_pages(struct cache *cache);
/* Only while no process has used it. */
void cache_forget_all(struct cache *cache);

static inline uint64_t *table_place(const struct cache *cache, uint64_t address)
{
    return (uint64_t *)(cache->blocks_end.arena + ARENA_TABLE) + address % TABLE_ENTRIES;
}

void cache_list_on_pages(struct cache *cache, const struct block *block);
bool cache_has_same_bytes(struct cache *cache, const struct block *block);

/* For the generator. */

/* Emits a branch to the program's `address`, which leads to a stub until that is translated. */
void cache_branch(struct cache *cache, unsigned condition, uint64_t address);
/* Whether the code at the program's `address` checks the ring's limit, or can still be made to. */
bool cache_leave_check_to(struct cache *cache, uint64_t address);
/* Emits code that hands a site to one of the runtime's routines. Returns the site's offset. */
uint32_t cache_add_site(struct cache *cache, struct code_buffer *code, struct stub_site site,
                        const uint8_t *routine);
/* Emits the plan as the newest block. */
void generate_block(struct cache *cache, const struct plan *plan);
/* The end of an indirect branch, and the beginning of its target. */
void look_up_target(struct generator *generator);
void restore_after_lookup(struct code_buffer *code);
/* For a branch that a hot path goes on after. The second takes the place of the lookup. */
void predict_conditional(struct generator *generator);
void predict_target(struct generator *generator);
void generate_side_exits(struct cache *cache);
/* Emits the current instruction with the copy of its operand. */
void run_on_copy(struct generator *generator);
struct stub_site *emit_checkpoint(struct generator *generator, struct code_buffer *code, unsigned kind);
struct stub_site *make_checkpoint(struct generator *generator, unsigned kind);
void log_value(struct generator *generator, const struct logged_value *value);
/* A register that stays saved until it is released. */
int borrow_scratch(struct generator *generator);

static inline int take_as_scratch(struct generator *generator, int reg)
{
    (generator->is_swapped ? save : save_at_cursor)(generator, reg);
    return generator->scratch = reg;
}

/* A probe must load into the highest saved register, and beside r11 it saves a second. */
static inline unsigned unfit_for_scratch(const struct form *form)
{
    return form->used | (form->used >> CURSOR & 1) << R_RCX;
}

/* For a bare block: at its start, and after each conditional branch. */
void count_in_tag(struct generator *generator, uint32_t tag);
/* For any other, these bring the count up to the next exit, unless it is. The first returns whether it
 * spoiled the flags. The second may be given a saved register. */
bool count_with_flags(struct generator *generator);
void count_without_flags(struct generator *generator, int scratch);
/* After the current instruction: logs its result, if a replay could not compute that. */
void report_result(struct generator *generator);
/* Around the current instruction and the values of its operand: logs what it loads from volatile memory. The
 * second is given what the first returns. */
uint32_t watch_access(struct generator *generator);
void end_access(struct generator *generator, uint32_t jump);
