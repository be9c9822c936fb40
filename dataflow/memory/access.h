/* The insides of `struct memory`.
 *
 * An access is *resolved* once its address and extent are known. It then gets an entry in the chain of each
 * 8-byte word that it touches. A chain is sorted by time and ends with an entry for the core. Long ranges get
 * no entries: they are *wide*, and are looked up by time. */
#pragma once

#include "base/map.h"
#include "base/util.h"
#include "dataflow/graph/node.h"
#include "dataflow/infer.h"
#include "dataflow/memory/bitset.h"
#include "dataflow/memory/exposure.h"

enum access_kind {
    ACCESS_LOAD,
    ACCESS_OBSERVE,
    ACCESS_READ_RANGE,
    ACCESS_COPY_SOURCE, /* followed by its ACCESS_COPY */
    ACCESS_PROTECT,
    /* Those from here on write. */
    ACCESS_STORE,
    ACCESS_CLOBBER,
    ACCESS_FILL,
    ACCESS_COPY,
    ACCESS_REMAP,
    ACCESS_BARRIER, /* of all writable memory, unless its extent is 0 */
    ACCESS_STRAY,   /* never resolves */
};

/* Index 0 is no access. */
struct access {
    uint32_t step, site;
    node_id base;
    int32_t displacement;
    node_id value;  /* for a copy, the first of one node for every 8 bytes, made when it resolves */
    node_id extent; /* a range's length, a masked access's mask, or 0 */
    uint32_t entry; /* its first, or its index in `wides` */
    uint8_t kind;
    uint8_t size; /* 0 for a range */
    bool resolved : 1, exact : 1, wide : 1;
    bool uses_frame : 1; /* its instruction forms addresses from the stack or frame pointer */
    bool by_kernel : 1;
    bool is_private : 1;   /* it maps memory that no other process or file shares */
    bool is_confirmed : 1; /* its inferred address led to a value that was known on safer grounds */
    /* While it is unresolved. */
    bool superseded : 1; /* a later store has the same symbolic address */
    bool linked_symbolically : 1;
    bool distrusted : 1; /* what was assumed of it has led to a conflict */
};

/* The access of each chain's last entry. */
#define CORE_ACCESS UINT32_MAX
/* That of its first, if it inherits a value from older steps. */
#define START_ACCESS 0

/* An entry outlives the retraction of its address. Until its access resolves again it carries no value, but
 * if it is a store it still parts its neighbours: it may be what refuted the link between them. */
struct entry {
    uint32_t access;
    node_id node; /* 0 if it has no value */
    uint32_t chain;
    uint32_t earlier, later;
    uint32_t left, right; /* a splay tree over the same entries finds a place in the list */
    uint8_t bytes;        /* of the word */
    int8_t shift;         /* byte i of the word is byte i + shift of the node */
    uint8_t decided;      /* the bytes whose link to the entry before has been tried */
    bool is_store : 1, live : 1;
    bool has_given : 1;  /* a link to a later entry has been admitted */
    bool is_assumed : 1; /* its own link crosses a store of unknown address */
    bool is_parted : 1;  /* which has since been placed between the two */
    uint8_t blames : 2;  /* how often that link has been refuted */
};

enum {
    CHAIN_WRITERS = 3,
    MANY_THREADS = UINT16_MAX
};

struct chain {
    uint64_t word; /* its address */
    uint32_t root, last;
    uint32_t writers[CHAIN_WRITERS]; /* sites seen storing here that have unresolved stores too */
    uint16_t writing_thread;         /* its number plus 1, 0 for none, or MANY_THREADS */
    uint8_t kind;                    /* enum place_kind */
    /* Bytes of the core's entry and of the inherited one, as in struct final_word. */
    uint8_t ends_inferred, ends_doubtful, starts_inferred, starts_doubtful;
    uint8_t loads, surprises; /* up to 255; a surprise is a link that proved wrong */
    bool has_store : 1;
    bool has_news : 1; /* an access has joined it since the last review */
    bool escaped : 1;  /* something but the stack or frame pointer has addressed it */
    bool is_exposed : 1, maps_file : 1, is_in_module : 1;
};

/* Of one instruction. */
struct site_record {
    uint32_t accesses, unresolved;
    /* How its risky links have fared: those to other accesses, and those to the core. */
    struct track_record {
        uint32_t admitted, failed;
    } links[2];
};

struct span {
    uint64_t start, length;
    uint8_t mask; /* of an access of at most 8 bytes */
};

struct memory {
    struct graph *graph;
    struct final_memory final;
    bool undisturbed;
    void (*listener)(void *context, const struct access_report *access); /* or NULL */
    void *listener_context;
    uint32_t step, site, site_count;
    uint32_t last_asked; /* the access that memory_access_of_step began with */
    uint32_t last_doubt; /* while building: the latest store that went into no chain */

    ARRAY(struct access) accesses;
    ARRAY(struct entry) entries;
    ARRAY(struct chain) chains;
    struct map chain_of_word;
    size_t expanded_words;

    ARRAY(struct span) wides;
    struct map wide_granules; /* the stretches of addresses that some wide range touches */
    bool wide_anywhere;
    ARRAY(uint32_t) remaps;     /* the accesses that can explain a change to read-only bytes */
    ARRAY(uint32_t) unmappings; /* those of them that ended a mapping */
    ARRAY(uint32_t) lazy_frees; /* and those after which the kernel may zero the pages at any time */
    uint32_t last_barrier;
    struct exposures exposures;

    /* From the end of building on. */
    struct bitset unresolved, wide; /* stores */
    struct bitset unplaced;         /* the kernel's, among the unresolved */
    struct site_record *sites;
    struct concurrency *concurrency;
};

static inline bool access_writes(const struct access *access)
{
    return access->kind >= ACCESS_STORE;
}

/* The riskiest assumption behind the address and extent. */
static inline blame_id access_blame(const struct memory *memory, uint32_t index)
{
    if (index == CORE_ACCESS)
        return 0;
    const struct access *access = &memory->accesses.items[index];
    return access->exact
               ? 0
               : MAX(node_blame(memory->graph, access->base), node_blame(memory->graph, access->extent));
}

static inline size_t count_unresolved(const struct memory *memory)
{
    size_t count = 0;
    for (size_t site = 0; site < memory->site_count; site++)
        count += memory->sites[site].unresolved;
    return count;
}

/* False while the address or extent is not known. */
bool access_span(const struct memory *memory, const struct access *access, struct span *span);

/* Puts a newly resolved access in its chains. False if it is not ready. */
bool access_resolve(struct memory *memory, uint32_t index);
/* Takes an unresolved access out of the chains that it was once in. */
void access_erase(struct memory *memory, uint32_t index);

/* The first access of `step` or a later one; accesses.count if there is none. */
uint32_t access_at_step(const struct memory *memory, uint32_t step);

/* `for (uint32_t i = access_first_entry(access); access_owns(memory, index, i); i++)` */
static inline uint32_t access_first_entry(const struct access *access)
{
    return access->wide ? 0 : access->entry;
}

static inline bool access_owns(const struct memory *memory, uint32_t index, uint32_t entry)
{
    return entry && entry < memory->entries.count && memory->entries.items[entry].access == index;
}

/* The latest wide range among accesses [first, end) that overlaps the word's `bytes`, or 0. */
uint32_t wide_overlapping(const struct memory *memory, uint64_t word, uint8_t bytes, uint32_t first,
                          uint32_t end);

/* Those of the word's bytes that lie in the span. */
uint8_t span_bytes(struct span span, uint64_t word);
