/* A chunk's facts as they are stored: one zstd frame.
 *
 * Under CHUNK_RELATIVE_FACTS each index counts from the one before. The facts of a loop then repeat, which
 * makes them a third of the size and several times faster to compress. */
#pragma once

#include <stdbool.h>
#include <zstd.h>

#include "dump/fact.h"

/* Packs them with relative indices, and leaves them as they were. Returns the size of the frame, or 0. */
size_t facts_pack(ZSTD_CCtx *compressor, struct fact *facts, size_t count, void *frame, size_t room);
/* False unless the frame holds exactly `count`. */
bool facts_unpack(ZSTD_DCtx *decompressor, uint32_t chunk_flags, const void *frame, size_t frame_size,
                  struct fact *facts, size_t count);
