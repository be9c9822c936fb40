#include "dump/pt/fact_packing.h"

#include "dump/format.h"

static void make_absolute(struct fact *facts, size_t count)
{
    uint32_t index = 0;
    for (size_t i = 0; i < count; i++)
        facts[i].index = index += facts[i].index;
}

size_t facts_pack(ZSTD_CCtx *compressor, struct fact *facts, size_t count, void *frame, size_t room)
{
    for (size_t i = count; i > 1; i--)
        facts[i - 1].index -= facts[i - 2].index;
    size_t size = ZSTD_compressCCtx(compressor, frame, room, facts, count * sizeof *facts, 1);
    make_absolute(facts, count);
    return ZSTD_isError(size) ? 0 : size;
}

bool facts_unpack(ZSTD_DCtx *decompressor, uint32_t chunk_flags, const void *frame, size_t frame_size,
                  struct fact *facts, size_t count)
{
    size_t size = count * sizeof *facts;
    if (size && ZSTD_decompressDCtx(decompressor, facts, size, frame, frame_size) != size)
        return false;
    if (chunk_flags & CHUNK_RELATIVE_FACTS)
        make_absolute(facts, count);
    return true;
}
