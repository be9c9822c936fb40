/* Loads from volatile memory (log/memory.h), which others write, go into the event log.
 *
 * Each thread has a cache of lines that says what a replay holds there. A load first brings its lines up to
 * date, logging what differs, and then runs on the cache. So the log has the very bytes that it used. A store
 * goes to both. One that reads and writes runs on the cache, and is committed by a compare-and-exchange.
 *
 * The vDSO's loads and those of the rseq area are always watched. Others are only once the process has memory
 * that any of them might find volatile, and then a filter on their addresses passes few to the runtime. */
#pragma once

/* The filter has a byte for each granule, and repeats. */
#define FILTER_GRANULE_BITS 14
#define FILTER_SIZE 0x10000
/* Each of the two lists of volatile ranges: their count, the ranges, and one that lies beyond all. */
#define RANGE_LIST_SIZE 0x8000

#define LINE_BYTES 64
#define CACHED_BYTES 0x10000
/* A copy of the first line follows the last. Then come the tags: the rest of an address, plus the epoch. */
#define CACHE_TAGS (CACHED_BYTES + LINE_BYTES)
#define LOAD_CACHE_SIZE 0x13000

/* The count of a SITE_ACCESS has the size, and one of these in its upper byte. */
#define ACCESS_LOAD 0
#define ACCESS_UPDATE 1
#define ACCESS_ATOMIC 2
#define ACCESS_STORE 3
#define ACCESS_ODD_STORE 4 /* it cannot be run twice, or its extent is not known */
#define ACCESS_ODD_LOAD 5  /* it cannot be logged */
#define ACCESS_FILL 6      /* rep stos */
#define ACCESS_COPY 7      /* movs */
#define ACCESS_REPEATED_COPY 8

/* Two jumps follow such a site: for an instruction that is to run as it is, and for one that uses the cache.
 */
#define SITE_RUN_PLAINLY 24
#define SITE_RUN_CACHED 29

#define LOADS_OPERAND (SLOT_LOADS + 0)
#define LOADS_ADDRESS (SLOT_LOADS + 8)
#define LOADS_LINES (SLOT_LOADS + 16)
#define LOADS_EPOCH (SLOT_LOADS + 24)
#define LOADS_OLD (SLOT_LOADS + 32)
#define LOADS_REGISTERS (SLOT_LOADS + 48)
#define LOADS_FLAGS (SLOT_LOADS + 64)
#define LOADS_TRIES (SLOT_LOADS + 68)
#define LOADS_GRANULE (SLOT_LOADS + 72)

#ifndef __ASSEMBLER__
#include "recorder/log/spans.h"

#define NEXT_EPOCH (UINT64_C(1) << 32)

/* In a thread's slot. */
struct thread_loads {
    uint64_t operand; /* its address, which the runtime may change to that in the cache */
    uint64_t address;
    uint64_t lines;
    uint64_t epoch; /* adding NEXT_EPOCH empties the cache */
    /* As they were before an update. */
    uint64_t old[2], registers[2];
    uint32_t flags;
    uint32_t tries, granule;
};

/* Which accesses the translator watches. */
struct watching {
    bool filters;
    bool has_rseq_readers; /* beside the C library's own code */
    struct span vdso;
    int32_t rseq_offset;
    uint64_t version; /* of the ranges in the arena */
};
#endif
