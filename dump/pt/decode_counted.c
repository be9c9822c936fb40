/* Decoding a chunk that a software recorder made. */
#include "base/util.h"
#include "dump/pt/decoding.h"
#include "dump/pt/fact_packing.h"

static bool is_valid(const struct fact *fact, uint32_t instruction_count)
{
    return fact->kind == FACT_SIGNAL ? !fact->index
                                     : fact->index < instruction_count ||
                                           (fact->index == instruction_count && !is_about_instruction(fact));
}

static bool unpack_into(struct decoding *decoding, const struct chunk *chunk, const uint8_t *frame,
                        size_t frame_size, struct fact *facts, size_t count)
{
    if (!facts_unpack(decoding->decompressor, chunk->note.flags, frame, frame_size, facts, count))
        return false;
    uint32_t earliest = 0, instruction_count = chunk->note.instruction_count;
    for (const struct fact *fact = facts; fact < facts + count; earliest = fact++->index)
        if (fact->index < earliest || !is_valid(fact, instruction_count))
            return false;
    return true;
}

static struct fact *unpack(struct decoding *decoding, const struct chunk *chunk, const uint8_t *frame,
                           size_t frame_size, size_t count)
{
    AUTO_FREE struct fact *facts = count <= MAX_CHUNK_FACTS ? malloc(count * sizeof *facts + 1) : NULL;
    return facts && unpack_into(decoding, chunk, frame, frame_size, facts, count) ? TAKE(facts) : NULL;
}

static struct fact *unpack_facts(struct decoding *decoding, const struct chunk *chunk)
{
    return unpack(decoding, chunk, chunk->facts, chunk->note.facts_size, chunk->note.fact_count);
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

static void add_times(struct decoding *decoding, const struct fact *facts, size_t count, uint64_t first_index)
{
    for (const struct fact *fact = facts; fact < facts + count; fact++)
        if ((fact->kind == STORED_START_TIME || fact->kind == STORED_END_TIME) &&
            first_index + fact->index <= decoding->path->instruction_count)
            path_add_time(decoding, (struct path_time){first_index + fact->index,
                                                       fact->kind == STORED_START_TIME, fact->value});
}

/* Those about the chunk's first `instruction_count` instructions. `facts` may lie in the room after the
 * values. */
static bool add_values(fact_array *values, const struct fact *facts, size_t count, uint32_t first_index,
                       uint32_t instruction_count)
{
    if (!array_reserve(values, count))
        return false;
    size_t kept = values->count;
    for (size_t i = 0; i < count && facts[i].index < instruction_count; i++) {
        struct fact fact = facts[i];
        fact.index += first_index;
        values->items[kept] = fact;
        kept += is_about_instruction(&fact);
    }
    values->count = kept;
    return true;
}

/* Returns libipt's status if instructions are missing. */
static int decode_blocks(struct decoding *decoding, const struct chunk *chunk)
{
    if (!chunk->note.instruction_count)
        return 0;
    uint64_t first_index = decoding->path->instruction_count;
    int status = follow_counted_chunk(decoding, chunk);
    /* Damage may have led the decoder astray well before it noticed. */
    if (status < 0 && status != -pte_nomap)
        path_truncate(decoding->path, first_index);
    return status;
}

void decode_counted_chunk(struct decoding *decoding, const struct chunk *chunk)
{
    AUTO_FREE struct fact *facts = unpack_facts(decoding, chunk);
    if (!facts) {
        path_add_gap(decoding, GAP_DAMAGED_TRACE);
        return;
    }
    struct path *path = decoding->path;
    uint64_t first_index = path->instruction_count;
    add_signals(decoding, facts, chunk->note.fact_count);
    int status = decode_blocks(decoding, chunk);
    if (status >= 0 || status == -pte_nomap) {
        add_times(decoding, facts, chunk->note.fact_count, first_index);
        if (!add_values(&path->facts, facts, chunk->note.fact_count, first_index,
                        path->instruction_count - first_index))
            decoding->failed = !FAIL_NO_MEMORY(decoding->error);
    }
    if (status < 0)
        path_add_failure(decoding, status);
}

static bool add_to_page(struct path *path, const struct chunk *chunk)
{
    if (!path_pack(path, 0))
        return false;
    const struct path_page *last = path->pages.count ? &array_last(&path->pages) : NULL;
    bool has_room = last && last->chunks && last->chunks + last->chunk_count == chunk &&
                    last->count + chunk->note.instruction_count <= PAGE_INSTRUCTIONS;
    if (!has_room && !chunk->note.instruction_count)
        return true;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an array with room has items */
    if (!has_room && !array_push(&path->pages, (struct path_page){path->instruction_count, .chunks = chunk}))
        return false;
    array_last(&path->pages).chunk_count++;
    array_last(&path->pages).count += chunk->note.instruction_count;
    path->instruction_count += chunk->note.instruction_count;
    return true;
}

void index_counted_chunk(struct decoding *decoding, const struct chunk *chunk)
{
    const struct note_chunk *note = &chunk->note;
    size_t count = note->index_size ? note->index_count : note->fact_count;
    AUTO_FREE struct fact *facts = note->index_size
                                       ? unpack(decoding, chunk, chunk->index, note->index_size, count)
                                       : unpack_facts(decoding, chunk);
    uint64_t first_index = decoding->path->instruction_count;
    if (!facts ||
        note->instruction_count > MIN(MAX_CHUNK_INSTRUCTIONS, MAX_PATH_INSTRUCTIONS - first_index)) {
        path_add_gap(decoding, GAP_DAMAGED_TRACE);
        return;
    }
    add_signals(decoding, facts, count);
    if (add_to_page(decoding->path, chunk))
        add_times(decoding, facts, count, first_index);
    else
        decoding->failed = !FAIL_NO_MEMORY(decoding->error);
}

void read_counted_blocks(struct decoding *decoding, const struct chunk *chunk)
{
    uint64_t end = decoding->path->instruction_count + chunk->note.instruction_count;
    decoding->generation = chunk->note.generation;
    int status = decode_blocks(decoding, chunk);
    decoding->generation = status == -pte_nomap ? GAP_MISSING_CODE : GAP_DAMAGED_TRACE;
    path_add_block(decoding, 0, end - decoding->path->instruction_count);
}

bool read_counted_facts(struct decoding *decoding, const struct chunk *chunk, uint32_t first_index,
                        fact_array *values)
{
    size_t count = chunk->note.fact_count;
    if (!count || count > MAX_CHUNK_FACTS)
        return true;
    if (!array_reserve(values, count))
        return false;
    struct fact *facts = values->items + values->count;
    return !unpack_into(decoding, chunk, chunk->facts, chunk->note.facts_size, facts, count) ||
           add_values(values, facts, count, first_index, chunk->note.instruction_count);
}
