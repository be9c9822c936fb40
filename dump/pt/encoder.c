#include "dump/pt/encoder.h"

#include <intel-pt.h>

#include "base/util.h"
#include "dump/pt/fact_packing.h"

enum {
    CHUNK_TRACE_SIZE = 4096, /* the period of hardware's PSB */
    CHUNK_FACTS = 1 << 15,
    CHUNK_INSTRUCTIONS = 1 << 20,
    SHORT_TNT_BITS = 6,
};

struct encoder {
    struct encoder_options options;
    struct pt_encoder *packets;
    ZSTD_CCtx *compressor;
    ARRAY(struct chunk) chunks; /* each owns its `trace`, which its facts follow */
    size_t kept_size;
    uint64_t start_time;

    /* The chunk being written. */
    struct note_chunk note;
    ARRAY(struct fact) facts;
    bool is_lost, is_enabled;
    uint64_t next_address, last_ip;
    uint64_t returns[RETURN_STACK_DEPTH];
    unsigned return_top, return_count;
    struct pt_packet_tnt branches;
    uint8_t trace[CHUNK_TRACE_SIZE + 128];
};

struct encoder *encoder_create(const struct encoder_options *options)
{
    struct encoder *encoder = calloc(1, sizeof *encoder);
    if (!encoder)
        return NULL;
    encoder->options = *options;
    encoder->note = (struct note_chunk){.tid = options->tid,
                                        .generation = options->generation,
                                        .policy = options->policy,
                                        .flags = CHUNK_COUNTED | options->start_flags};
    encoder->packets = pt_alloc_encoder(&(struct pt_config){.size = sizeof(struct pt_config),
                                                            .begin = encoder->trace,
                                                            .end = encoder->trace + sizeof encoder->trace});
    if (encoder->packets)
        return encoder;
    free(encoder);
    return NULL;
}

void encoder_destroy(struct encoder *encoder)
{
    if (!encoder)
        return;
    array_for_each (chunk, &encoder->chunks)
        free((void *)chunk->trace);
    array_free(&encoder->chunks);
    array_free(&encoder->facts);
    ZSTD_freeCCtx(encoder->compressor);
    pt_free_encoder(encoder->packets);
    free(encoder);
}

static void put(struct encoder *encoder, struct pt_packet packet)
{
    int size = pt_enc_next(encoder->packets, &packet);
    encoder->is_lost |= size < 0;
    encoder->note.trace_size += MAX(size, 0);
}

static void flush_branches(struct encoder *encoder)
{
    if (encoder->branches.bit_size)
        put(encoder, (struct pt_packet){ppt_tnt_8, .payload.tnt = encoder->branches});
    encoder->branches = (struct pt_packet_tnt){0};
}

static void put_branch(struct encoder *encoder, bool taken)
{
    encoder->branches.payload = encoder->branches.payload << 1 | taken;
    if (++encoder->branches.bit_size == SHORT_TNT_BITS)
        flush_branches(encoder);
}

static void put_address(struct encoder *encoder, enum pt_packet_type type, uint64_t address)
{
    uint64_t changed = address ^ encoder->last_ip;
    enum pt_ip_compression form = !encoder->last_ip  ? pt_ipc_full
                                  : !(changed >> 16) ? pt_ipc_update_16
                                  : !(changed >> 32) ? pt_ipc_update_32
                                  : !(changed >> 48) ? pt_ipc_update_48
                                                     : pt_ipc_full;
    flush_branches(encoder);
    put(encoder, (struct pt_packet){type, .payload.ip = {form, address}});
    encoder->last_ip = address;
}

static size_t size_of(const struct chunk *chunk)
{
    return sizeof chunk->note + chunk->note.trace_size + chunk->note.facts_size + chunk->note.index_size;
}

static void drop_old_chunks(struct encoder *encoder)
{
    size_t dropped = 0;
    for (struct chunk *oldest = encoder->chunks.items;
         encoder->options.capacity && encoder->kept_size - size_of(oldest) >= encoder->options.capacity;
         oldest++, dropped++) {
        encoder->kept_size -= size_of(oldest);
        free((void *)oldest->trace);
    }
    encoder->chunks.count -= dropped;
    memmove(encoder->chunks.items, encoder->chunks.items + dropped,
            encoder->chunks.count * sizeof(struct chunk));
}

static void keep_chunk(struct encoder *encoder)
{
    struct note_chunk note = encoder->note;
    note.flags |= CHUNK_RELATIVE_FACTS;
    size_t room = ZSTD_compressBound(encoder->facts.count * sizeof(struct fact));
    AUTO_FREE uint8_t *bytes = malloc(note.trace_size + 2 * room);
    if (!bytes || !array_reserve(&encoder->chunks, 1) ||
        (!encoder->compressor && !(encoder->compressor = ZSTD_createCCtx())))
        return;
    memcpy(bytes, encoder->trace, note.trace_size);
    note.fact_count = encoder->facts.count;
    note.facts_size = facts_pack(encoder->compressor, encoder->facts.items, encoder->facts.count,
                                 bytes + note.trace_size, room);
    array_for_each (fact, &encoder->facts)
        if (fact_places_chunk(fact->kind))
            encoder->facts.items[note.index_count++] = *fact;
    encoder->facts.count = note.index_count;
    size_t index_offset = note.trace_size + note.facts_size;
    if (!note.facts_size || !(note.index_size = facts_pack(encoder->compressor, encoder->facts.items,
                                                           encoder->facts.count, bytes + index_offset, room)))
        return;
    uint8_t *kept = realloc(bytes, index_offset + note.index_size) ?: bytes;
    bytes = NULL;
    encoder->chunks.items[encoder->chunks.count++] =
        (struct chunk){note, kept, kept + note.trace_size, kept + index_offset};
    encoder->kept_size += size_of(&array_last(&encoder->chunks));
    drop_old_chunks(encoder);
}

static void end_chunk(struct encoder *encoder)
{
    if (!encoder->note.instruction_count && !encoder->facts.count)
        return;
    flush_branches(encoder);
    if (!encoder->is_lost)
        keep_chunk(encoder);
    struct note_chunk *note = &encoder->note;
    note->sequence++;
    note->flags = CHUNK_COUNTED;
    note->trace_size = note->instruction_count = 0;
    encoder->facts.count = 0;
    encoder->is_lost = false;
    pt_enc_sync_set(encoder->packets, 0);
}

void encoder_add_fact(struct encoder *encoder, struct fact fact)
{
    /* Any chunk may come to be the oldest, so each says when it began. */
    if (!encoder->facts.count && encoder->start_time)
        encoder->is_lost |=
            !array_push(&encoder->facts, (struct fact){encoder->start_time, .kind = STORED_START_TIME});
    fact.index += encoder->note.instruction_count;
    encoder->is_lost |= !array_push(&encoder->facts, fact);
}

static void begin_chunk(struct encoder *encoder, uint64_t address)
{
    if (!encoder->facts.count && encoder->start_time)
        encoder_add_start_time(encoder, encoder->start_time);
    encoder->last_ip = encoder->return_count = 0;
    put(encoder, (struct pt_packet){ppt_psb});
    put(encoder,
        (struct pt_packet){ppt_tsc, .payload.tsc.tsc = encoder->start_time & low_bits(TSC_PACKET_BITS)});
    put(encoder, (struct pt_packet){ppt_mode, .payload.mode = {pt_mol_exec, .bits.exec.csl = 1}});
    put_address(encoder, ppt_fup, address);
    put(encoder, (struct pt_packet){ppt_psbend});
}

static void push_return(struct encoder *encoder, uint64_t address)
{
    encoder->returns[encoder->return_top++ % RETURN_STACK_DEPTH] = address;
    encoder->return_count = MIN(encoder->return_count + 1, RETURN_STACK_DEPTH);
}

static void put_return(struct encoder *encoder, uint64_t target)
{
    if (encoder->return_count && encoder->returns[(encoder->return_top - 1) % RETURN_STACK_DEPTH] == target) {
        encoder->return_top--;
        encoder->return_count--;
        put_branch(encoder, true);
    } else {
        put_address(encoder, ppt_tip, target);
    }
}

static void put_flow(struct encoder *encoder, const struct encoder_block *block)
{
    if (block->flow == FLOW_INDIRECT_CALL || (block->flow == FLOW_CALL && block->target != block->end))
        push_return(encoder, block->end);
    if (block->flow == FLOW_CONDITIONAL) {
        put_branch(encoder, block->target != block->end);
    } else if (block->flow == FLOW_INDIRECT_CALL || block->flow == FLOW_INDIRECT_JUMP) {
        put_address(encoder, ppt_tip, block->target);
    } else if (block->flow == FLOW_RETURN) {
        put_return(encoder, block->target);
    } else if (block->flow == FLOW_SYSTEM_CALL) {
        flush_branches(encoder);
        put(encoder, (struct pt_packet){ppt_tip_pgd, .payload.ip.ipc = pt_ipc_suppressed});
    }
}

void encoder_add_block(struct encoder *encoder, const struct encoder_block *block)
{
    if (!encoder->note.instruction_count)
        begin_chunk(encoder, block->address);
    else if (!encoder->is_enabled)
        put_address(encoder, ppt_tip_pge, block->address);
    else if (block->address != encoder->next_address)
        encoder->is_lost = true; /* the packets would tell of a path that was not taken */
    put_flow(encoder, block);
    encoder->is_enabled = block->flow != FLOW_SYSTEM_CALL;
    encoder->next_address = block->flow == FLOW_NEXT ? block->end : block->target;
    encoder->note.instruction_count += block->count;
    if (encoder->note.trace_size >= CHUNK_TRACE_SIZE || encoder->facts.count >= CHUNK_FACTS ||
        encoder->note.instruction_count >= CHUNK_INSTRUCTIONS)
        end_chunk(encoder);
}

void encoder_add_signal(struct encoder *encoder, int signal, uint64_t resume_address)
{
    if (encoder->note.instruction_count)
        end_chunk(encoder);
    encoder_add_fact(encoder, (struct fact){resume_address, .kind = STORED_RESUME_ADDRESS});
    encoder_add_fact(encoder, (struct fact){signal, .kind = FACT_SIGNAL});
}

void encoder_add_start_time(struct encoder *encoder, uint64_t time)
{
    encoder->start_time = 0;
    encoder_add_fact(encoder, (struct fact){time, .kind = STORED_START_TIME});
    encoder->start_time = time;
}

void encoder_add_end_time(struct encoder *encoder, uint64_t time)
{
    encoder_add_fact(encoder, (struct fact){time, .kind = STORED_END_TIME});
}

void encoder_add_gap(struct encoder *encoder)
{
    end_chunk(encoder);
    encoder->note.sequence++;
    encoder->note.flags = CHUNK_COUNTED;
}

void encoder_set_generation(struct encoder *encoder, uint32_t generation)
{
    if (encoder->note.generation != generation && encoder->note.instruction_count)
        end_chunk(encoder);
    encoder->note.generation = generation;
}

const struct chunk *encoder_chunks(struct encoder *encoder, size_t *count)
{
    end_chunk(encoder);
    *count = encoder->chunks.count;
    return encoder->chunks.items;
}

uint64_t encoder_chunks_made(const struct encoder *encoder)
{
    return encoder->note.sequence;
}
