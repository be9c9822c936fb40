/* A path is what one thread's trace decodes to: the instructions that completed, oldest first, as runs of
 * consecutive instructions. A whole `rep` instruction counts once. An instruction that faulted, a `rep` that
 * is partly run and a blocked system call have not completed.
 *
 * A path may be far larger than memory. Its events and times are at hand, and its instructions and facts lie
 * in *pages*, which are read when they are needed. */
#pragma once

#include "base/array.h"
#include "dump/dump.h"
#include "dump/fact.h"

struct path_block {
    uint64_t address;
    uint32_t count; /* of instructions, each starting where the one before ends */
    uint32_t generation;
};

enum path_event_kind {
    PATH_GAP,       /* instructions are missing; `value` is an enum gap_cause */
    PATH_SIGNAL,    /* a handler was entered; `value` is the signal, or 0 if not known */
    PATH_DIVERSION, /* the kernel sent the thread elsewhere, perhaps into a handler */
};

enum gap_cause {
    GAP_OVERFLOW,
    GAP_MISSING_CODE,
    GAP_DAMAGED_TRACE,
    GAP_NOT_RECORDED,
};

/* It happened between instructions `index` - 1 and `index`, which is between two blocks. */
struct path_event {
    uint64_t index;
    enum path_event_kind kind;
    uint64_t address; /* where the thread would have gone on, or 0 if not known */
    uint64_t value;
};

/* Bounds on time, on one clock for all threads. */
struct path_time {
    uint64_t index;
    bool is_start; /* instructions from `index` on began at `time` or later; otherwise those before it had
                      ended by then */
    uint64_t time;
};

typedef ARRAY(struct path_block) block_array;
typedef ARRAY(struct fact) fact_array;

struct path_page {
    uint64_t first; /* its first instruction */
    uint32_t count;
    /* It is either some of the dump's chunks, */
    uint32_t chunk_count;
    const struct chunk *chunks;
    /* or blocks and facts that were decoded, and compressed again. */
    uint32_t block_count, fact_count, packed_size;
    uint8_t *packed;
};

struct path {
    uint64_t instruction_count;
    uint32_t guessed_count; /* of a synthesised path: its first so many may not be the true ones */
    /* Each in order of index. */
    ARRAY(struct path_page) pages;
    ARRAY(struct path_event) events;
    ARRAY(struct path_time) times;
    /* What is in no page yet. A fact has the low 32 bits of its index. */
    block_array blocks;
    fact_array facts;
    bool times_are_fences;   /* stores that had ended by some time were visible to all by then */
    uint64_t missing_code;   /* the first address whose code was needed and not found, or 0 */
    bool from_thread_start;  /* the first instruction is the thread's first */
    bool from_process_start; /* and the first after execve */
    /* The instruction that follows the last one, or 0 if not known. It is the core's rip, except that for a
     * blocked system call it is the `syscall` itself. A trace that stops short of the core ends with a gap.
     */
    uint64_t next_address;
    uint32_t last_generation; /* of the code there */
    bool in_system_call;
};

/* The path of thread number `thread`. A thread without a trace has an empty one. */
bool path_decode(struct dump *dump, size_t thread, struct path *path, struct error *error);
/* Moves its blocks and facts into pages, but for the last `kept` instructions or so. False if memory ran out.
 */
bool path_pack(struct path *path, uint64_t kept);
void path_free(struct path *path);

/* Keeps the code that it has met, which makes later pages faster. */
struct path_reader;

struct path_reader *path_reader_create(struct dump *dump, struct error *error);
void path_reader_free(struct path_reader *reader);

/* Each is false if memory ran out. Blocks are appended, and facts make a new array. Where a chunk proves to
 * be damaged, or its code missing, a block at address 0 stands for the lost instructions, with an enum
 * gap_cause as its generation. */
bool path_read_blocks(struct path_reader *reader, const struct path_page *page, block_array *blocks);
bool path_read_facts(struct path_reader *reader, const struct path_page *page, fact_array *facts);
