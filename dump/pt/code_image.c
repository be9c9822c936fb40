/* Giving libipt the code. It is a hundred times faster on sections of a file than through a callback, so each
 * piece that the callback is asked for then becomes a section of a file in memory. */
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/util.h"
#include "dump/pt/decoding.h"

enum {
    PIECE = 256 << 10
};

static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid UNUSED, uint64_t address,
                     void *context)
{
    struct decoding *decoding = context;
    size_t known =
        code_changes_between(decoding->dump, address, decoding->generation, decoding->latest_generation)
            ? 0
            : dump_read_code(decoding->dump, decoding->generation, address, buffer, size);
    *(known ? &decoding->slowly_read : &decoding->unreadable) = address;
    return known ? (int)known : -pte_nomap;
}

bool decoding_start(struct decoding *decoding)
{
    decoding->code_file = memfd_create("code", MFD_CLOEXEC);
    decoding->image = pt_image_alloc(NULL);
    decoding->sections = pt_iscache_alloc(NULL);
    decoding->decompressor = ZSTD_createDCtx();
    if (!decoding->image || !decoding->sections || !decoding->decompressor)
        return FAIL_NO_MEMORY(decoding->error);
    pt_iscache_set_limit(decoding->sections, 1 << 30);
    pt_image_set_callback(decoding->image, read_code, decoding);
    return true;
}

void decoding_end(struct decoding *decoding)
{
    pt_image_free(decoding->image);
    pt_iscache_free(decoding->sections);
    close_descriptor(&decoding->code_file);
    map_free(&decoding->offered);
    array_free(&decoding->blocks);
    map_free(&decoding->block_at_address);
    ZSTD_freeDCtx(decoding->decompressor);
}

/* Any failure leaves the piece to the callback. */
static void offer_piece(struct decoding *decoding, uint64_t address)
{
    const struct dump_region *region = dump_region_at(decoding->dump, address);
    uint64_t piece = address & -(uint64_t)PIECE, start = region ? MAX(piece, region->start) : 0;
    if (!region || map_get(&decoding->offered, start) || !map_put(&decoding->offered, start, 1))
        return;
    size_t size = MIN(PIECE - (start - piece), region->end - start);
    AUTO_FREE uint8_t *bytes = malloc(size);
    if (!bytes || dump_has_old_code(decoding->dump, start, start + size) ||
        !(size = dump_read(decoding->dump, start, bytes, size)))
        return;
    /* libipt refuses a file whose size or time has changed, so both stay as they first were. */
    static const struct timespec epoch[2];
    uint64_t offset = decoding->code_file_size, room = UINT64_C(1) << 32;
    if (offset + PIECE > room || (!offset && ftruncate(decoding->code_file, room)))
        return;
    ssize_t written = pwrite(decoding->code_file, bytes, size, offset);
    if (futimens(decoding->code_file, epoch) || written != (ssize_t)size)
        return;
    decoding->code_file_size += PIECE;
    char name[32];
    snprintf(name, sizeof name, "/proc/self/fd/%d", decoding->code_file);
    int section = pt_iscache_add_file(decoding->sections, name, offset, size, start);
    if (section > 0)
        pt_image_add_cached(decoding->image, decoding->sections, section, NULL);
}

static void describe_cpu(const struct note_cpu *cpu, struct pt_config *config)
{
    config->cpuid_0x15_eax = cpu->cpuid_15_eax;
    config->cpuid_0x15_ebx = cpu->cpuid_15_ebx;
    config->mtc_freq = cpu->mtc_frequency;
    config->nom_freq = cpu->nominal_frequency;
    config->cpu =
        (struct pt_cpu){cpu->is_intel ? pcv_intel : pcv_unknown, cpu->family, cpu->model, cpu->stepping};
    /* A model that is newer than the library, or not known, gets the workarounds that recent ones need. Each
     * acts only on packets that would otherwise be an error. */
    if (pt_cpu_errata(&config->errata, &config->cpu) < 0)
        config->errata = (struct pt_errata){.bdm70 = 1, .skd022 = 1, .apl11 = 1};
}

struct pt_block_decoder *open_block_decoder(struct decoding *decoding, const uint8_t *trace, size_t size)
{
    struct pt_config config = {
        .size = sizeof config, .begin = (uint8_t *)trace, .end = (uint8_t *)trace + size};
    config.flags.variant.block.end_on_call = config.flags.variant.block.end_on_jump = true;
    describe_cpu(&decoding->dump->cpu, &config);
    struct pt_block_decoder *decoder = pt_blk_alloc_decoder(&config);
    if (decoder)
        pt_blk_set_image(decoder, decoding->image);
    else
        decoding->failed = !FAIL_NO_MEMORY(decoding->error);
    return decoder;
}

int next_block(struct decoding *decoding, struct pt_block_decoder *decoder, struct pt_block *block)
{
    block->ninsn = 0;
    decoding->unreadable = 0;
    int status = pt_blk_next(decoder, block, sizeof *block);
    if (decoding->slowly_read)
        offer_piece(decoding, decoding->slowly_read);
    decoding->slowly_read = 0;
    return status;
}
