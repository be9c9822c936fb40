/* Decoding a chunk that a software recorder made. */
#include "base/util.h"
#include "dump/pt/decoding.h"
#include "dump/pt/fact_packing.h"

enum {
    MAX_CHUNK_FACTS = 1 << 22
};

static bool is_valid(const struct fact *fact, uint32_t earliest, uint32_t instruction_count)
{
    return fact->index >= earliest &&
           fact->index < (uint64_t)instruction_count + !is_about_instruction(fact) &&
           (fact->kind != FACT_SIGNAL || fact->index == 0);
}

static struct fact *unpack_facts(const struct chunk *chunk)
{
    const struct note_chunk *note = &chunk->note;
    size_t size = note->fact_count * sizeof(struct fact);
    AUTO_FREE struct fact *facts = note->fact_count <= MAX_CHUNK_FACTS ? calloc(1, size + 1) : NULL;
    if (!facts || !facts_unpack(note->flags, chunk->facts, note->facts_size, facts, note->fact_count))
        return NULL;
    for (size_t i = 0; i < note->fact_count; i++)
        if (!is_valid(&facts[i], i ? facts[i - 1].index : 0, note->instruction_count))
            return NULL;
    return TAKE(facts);
}

static void add_signals(struct decoding *decoding, const struct fact *facts, size_t count)
{
    uint64_t resume_address = 0;
    for (size_t i = 0; i < count && !facts[i].index; i++) {
        if (facts[i].kind == STORED_RESUME_ADDRESS)
            resume_address = facts[i].value;
        else if (facts[i].kind == FACT_SIGNAL)
            path_add_event(decoding, PATH_SIGNAL, resume_address, facts[i].value);
    }
}

static void add_facts(struct decoding *decoding, const struct fact *facts, size_t count, uint32_t first_index)
{
    for (size_t i = 0; i < count; i++) {
        struct fact fact = facts[i];
        fact.index += first_index;
        bool is_time = fact.kind == STORED_START_TIME || fact.kind == STORED_END_TIME;
        if (is_time && fact.index <= decoding->path->instruction_count)
            path_add_time(decoding,
                          (struct path_time){fact.index, fact.kind == STORED_START_TIME, fact.value});
        else if (is_about_instruction(&fact) && fact.index < decoding->path->instruction_count)
            path_add_fact(decoding, fact);
    }
}

/* Returns libipt's status if instructions are left. */
static int add_blocks(struct decoding *decoding, struct pt_block_decoder *decoder, uint32_t left)
{
    int status = pt_blk_sync_forward(decoder);
    while (left && status >= 0 && !decoding->failed) {
        if (status & pts_event_pending) {
            struct pt_event event;
            status = pt_blk_event(decoder, &event, sizeof event);
            continue;
        }
        struct pt_block block;
        status = next_block(decoding, decoder, &block);
        path_add_block(decoding, block.ip, MIN(block.ninsn, left));
        left -= MIN(block.ninsn, left);
        if (!block.ninsn && status >= 0 && !(status & pts_event_pending))
            status = -pte_bad_query;
    }
    return left ? status : 0;
}

void decode_counted_chunk(struct decoding *decoding, const struct chunk *chunk)
{
    AUTO_FREE struct fact *facts = unpack_facts(chunk);
    if (!facts) {
        path_add_gap(decoding, GAP_DAMAGED_TRACE);
        return;
    }
    uint32_t first_index = decoding->path->instruction_count;
    add_signals(decoding, facts, chunk->note.fact_count);
    int status = 0;
    if (chunk->note.instruction_count) {
        struct pt_block_decoder *decoder =
            open_block_decoder(decoding, chunk->trace, chunk->note.trace_size, false);
        status = decoder ? add_blocks(decoding, decoder, chunk->note.instruction_count) : 0;
        pt_blk_free_decoder(decoder);
    }
    /* Damage may have led the decoder astray well before it noticed. */
    if (status < 0 && status != -pte_nomap)
        path_truncate(decoding->path, first_index);
    else
        add_facts(decoding, facts, chunk->note.fact_count, first_index);
    if (status < 0)
        path_add_failure(decoding, status);
}
