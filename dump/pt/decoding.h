/* What the decoders of our own chunks and of hardware's share: libipt's view of the code, and the path that
 * they extend. */
#pragma once

#include <intel-pt.h>
#include <zstd.h>

#include "base/map.h"
#include "dump/contents.h"
#include "dump/pt/path.h"

#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
#define MAX_PATH_INSTRUCTIONS (UINT64_C(1) << 16)
#else
#define MAX_PATH_INSTRUCTIONS (UINT64_C(1) << 44)
#endif

enum {
    PAGE_INSTRUCTIONS = 1 << 18,
    MAX_CHUNK_INSTRUCTIONS = 1 << 21,
    MAX_CHUNK_FACTS = 1 << 22,
};

struct decoding {
    struct dump *dump;
    struct path *path;
    struct error *error;
    bool failed;
    bool packs; /* the path as it grows */
    uint32_t generation;
    uint32_t latest_generation; /* a hardware trace's clock may leave any up to this one possible */

    struct pt_image *image;
    struct pt_image_section_cache *sections;
    int code_file;
    uint64_t code_file_size;
    struct map offered;               /* the pieces of code that have been considered for a section */
    uint64_t slowly_read, unreadable; /* the latest addresses that were in no section */

    /* For counted chunks. */
    ARRAY(struct basic_block) blocks;
    struct map block_at_address;
    ZSTD_DCtx *decompressor;
};

bool decoding_start(struct decoding *decoding);
void decoding_end(struct decoding *decoding);

/* NULL, with the decoding failed, if memory ran out. */
struct pt_block_decoder *open_block_decoder(struct decoding *decoding, const uint8_t *trace, size_t size);
int next_block(struct decoding *decoding, struct pt_block_decoder *decoder, struct pt_block *block);

void path_add_block(struct decoding *decoding, uint64_t address, uint32_t count);
void path_add_event(struct decoding *decoding, enum path_event_kind kind, uint64_t address, uint64_t value);
void path_add_gap(struct decoding *decoding, enum gap_cause cause);
/* For a status of libipt's. */
void path_add_failure(struct decoding *decoding, int status);
void path_add_time(struct decoding *decoding, struct path_time time);
void path_add_fact(struct decoding *decoding, struct fact fact);
/* Drops the instructions from `count` on, with their facts. */
void path_truncate(struct path *path, uint64_t count);

static inline uint64_t path_packed_count(const struct path *path)
{
    return path->pages.count ? array_last(&path->pages).first + array_last(&path->pages).count : 0;
}

/* Whether `start` lies in a loop that writes no packet, and whose rounds change something. */
bool may_hide_rounds(const struct decoding *decoding, uint64_t start, bool sees_ptwrite);

/* Adds the blocks of one that has instructions. Returns a status of libipt's if some are missing. */
int follow_counted_chunk(struct decoding *decoding, const struct chunk *chunk);
void decode_counted_chunk(struct decoding *decoding, const struct chunk *chunk);
/* Adds its events and times, and leaves the rest to be read from a page. */
void index_counted_chunk(struct decoding *decoding, const struct chunk *chunk);
/* These two read it from there. Its facts count from `first_index`. */
void read_counted_blocks(struct decoding *decoding, const struct chunk *chunk);
bool read_counted_facts(struct decoding *decoding, const struct chunk *chunk, uint32_t first_index,
                        fact_array *facts);
/* `thread` is the one whose registers the chunk leads up to, or NULL. */
void decode_hardware_chunk(struct decoding *decoding, const struct chunk *chunk,
                           const struct dump_thread *thread);
