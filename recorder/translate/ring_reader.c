/* Turning a thread's ring into a trace and its facts. */
#include "recorder/translate/space.h"

enum {
    /* Unless the user chose the ring's size, a dump keeps about this many instructions of a thread. */
    DEFAULT_LENGTH = 2200000,
    DIRECTION_FLAG = 0x400,
    FIXED_FLAGS = 0x202,
    OVERFLOW_FLAG = 0x800,
    STATUS_FLAGS = 0x8d5,
};

struct record {
    const uint8_t *start;
    uint32_t tag;
    struct progress progress;         /* of a block */
    const struct xsave_record *xsave; /* of a checkpoint or an entry, or NULL */
};

struct ring_reader {
    struct translated_thread *thread;
    const struct cache *cache;
    struct encoder *encoder;
    struct truth_writer *truth;
    ARRAY(struct record) records; /* newest first */
    bool reaches_start, is_timed;
    const uint8_t *checkpoint; /* the registers before the next instruction */
    const struct xsave_record *xsave;
    uint32_t *generations; /* for each block, 1 more than that in which its code was noted */
};

static uint64_t number_at(const uint8_t *bytes, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, bytes, size);
    return number;
}

static const struct block *block_of(const struct ring_reader *reader, const struct record *record)
{
    const struct variant *variant = variant_of(reader->cache, record->tag);
    return variant ? &reader->cache->blocks.items[variant->block] : NULL;
}

static const struct checkpoint_record *checkpoint_of(const struct record *record)
{
    return record->tag >> 8 == RECORD_CHECKPOINT &&
                   size_of_record(record->tag) >= sizeof(struct checkpoint_record)
               ? (const struct checkpoint_record *)(record->start + size_of_record(record->tag)) - 1
               : NULL;
}

static const struct entry_record *entry_of(const struct record *record)
{
    return record->tag == make_tag(RECORD_ENTRY, sizeof(struct entry_record)) ? (const void *)record->start
                                                                              : NULL;
}

static unsigned count_until_exit(const struct ring_reader *reader, const struct record *record)
{
    const struct block *block = block_of(reader, record);
    const struct original *originals = originals_of(reader->cache, block);
    for (unsigned i = variant_of(reader->cache, record->tag)->first_exit; i < block->count; i++)
        if (originals[i].flow == FLOW_CONDITIONAL &&
            target_of(&originals[i]) == record->progress.next_address)
            return i + 1;
    return block->count;
}

/* Turns the progress of the record into that of the one before it, and counts instructions. False if it is
 * no record. */
static bool read_record(const struct ring_reader *reader, struct record *record, struct progress *progress,
                        int64_t *length)
{
    const struct block *block = block_of(reader, record);
    const struct checkpoint_record *checkpoint = checkpoint_of(record);
    const struct record *later = reader->records.count ? &array_last(&reader->records) : NULL;
    if (block) {
        record->progress.count = progress->count == UNTIL_EXIT ? count_until_exit(reader, record)
                                                               : MIN(progress->count, block->count);
        *length += later && checkpoint_of(later) ? 0 : record->progress.count;
        *progress = (struct progress){originals_of(reader->cache, block)->address, UNTIL_EXIT};
    } else if (checkpoint) {
        /* A branch may have been undone after its checkpoint. */
        *progress = later && later->progress.count < checkpoint->count
                        ? later->progress
                        : (struct progress){checkpoint->address, checkpoint->count};
    } else if (entry_of(record)) {
        *progress = entry_of(record)->before;
    }
    return block || checkpoint || entry_of(record);
}

/* The record that ends at `end`, which then moves to its start, if it is of this kind. */
static const struct xsave_record *take_xsave(const struct translated_thread *thread, uint64_t *end,
                                             uint64_t floor)
{
    const struct xsave_record *record = (const void *)ring_before(thread, *end, sizeof *record);
    if (!record || record->tag >> 8 != RECORD_XSAVE || size_of_record(record->tag) < sizeof *record)
        return NULL;
    size_t size = thread->space->xsave_size + size_of_record(record->tag);
    if (*end < floor + size || !ring_before(thread, *end, size))
        return NULL;
    *end -= size;
    return record;
}

/* The oldest record is no block's, so that the path opens with a time and a checkpoint. */
static bool collect_records(struct ring_reader *reader)
{
    const struct translated_thread *thread = reader->thread;
    uint64_t ring_start = slot_address(thread) + SLOT_RING, end = thread->cursor, floor = ring_start;
    int64_t length = 0, wanted = thread->space->tracer->options->buffer_size ? INT64_MAX : DEFAULT_LENGTH;
    size_t kept = 0;
    for (struct progress progress = thread->progress;;) {
        if (end == ring_start && floor == ring_start && thread->slot->lap_end) {
            end = thread->slot->lap_end;
            floor = thread->cursor + LARGEST_RECORD;
        }
        const uint8_t *tag = ring_before(thread, end, sizeof(uint32_t));
        struct record record = {.tag = tag ? number_at(tag, sizeof(uint32_t)) : 0, .progress = progress};
        size_t size = size_of_record(record.tag);
        /* Pages were given back here, and the last record that we read may have begun in them. */
        if (tag && !record.tag && kept && kept == reader->records.count)
            for (kept--; kept && block_of(reader, &reader->records.items[kept - 1]);)
                kept--;
        if (!size || end < floor + size || !(record.start = ring_before(thread, end, size)) ||
            !read_record(reader, &record, &progress, &length))
            break;
        end -= size;
        if (!block_of(reader, &record))
            record.xsave = take_xsave(thread, &end, floor);
        if (!array_push(&reader->records, record))
            return false;
        kept = block_of(reader, &record) ? kept : reader->records.count;
        if (kept == reader->records.count && length >= wanted && (record.xsave || !thread->space->xsave_size))
            break;
    }
    reader->records.count = kept;
    reader->reaches_start = end == ring_start && !thread->slot->lap_end;
    return true;
}

static void add_time(struct ring_reader *reader, uint64_t time)
{
    encoder_add_end_time(reader->encoder, time);
    encoder_add_start_time(reader->encoder, time);
    reader->is_timed = true;
}

static void add_truth(struct ring_reader *reader, const struct original *original, const uint8_t *bytes)
{

    struct truth_record truth = {reader->thread->tracee->tid};
    memcpy(truth.registers, bytes, sizeof(uint64_t) * R_GENERAL_COUNT);
    const uint8_t *flags = bytes + sizeof(uint64_t) * R_GENERAL_COUNT;
    truth.registers[R_RIP] = original->address;
    truth.registers[R_RFLAGS] =
        FIXED_FLAGS | flags[1] | flags[0] * OVERFLOW_FLAG | (flags[4] % 4 == 3) * DIRECTION_FLAG;
    if (reader->truth)
        truth_add(reader->truth, &truth);
}

static void add_value(struct ring_reader *reader, const struct logged_value *value, const uint8_t *bytes,
                      uint32_t index)
{
    struct fact fact = {.index = index, .kind = FACT_REGISTER_AFTER};
    if (value->kind == VALUE_FLAGS) {
        encoder_add_fact(reader->encoder, (struct fact){(bytes[1] | bytes[0] * OVERFLOW_FLAG) & STATUS_FLAGS,
                                                        index, STATUS_FLAGS, FACT_FLAGS_AFTER, 2});
        return;
    }
    if (value->kind == VALUE_REGISTER)
        fact.slot = value->reg;
    else if (value->kind == VALUE_VECTOR)
        fact.slot = R_LANE(value->reg, 0);
    else if (value->kind == VALUE_MASK)
        fact.slot = R_K0 + value->reg;
    else
        fact.kind = value->kind == VALUE_OVERWRITTEN ? FACT_OVERWRITTEN : FACT_LOADED;
    for (unsigned done = 0; done < value->size; done += 8, fact.slot++) {
        unsigned size = MIN(value->size - done, 8);
        uint64_t logged = number_at(bytes + done, size == 8 ? 8 : 4);
        if (value->kind == VALUE_OVERWRITTEN && logged == (size == 8 ? UNREADABLE : (uint32_t)UNREADABLE))
            continue;
        fact.value = logged & low_bits(8 * size);
        fact.size = fact.kind == FACT_REGISTER_AFTER ? 8 : size;
        encoder_add_fact(reader->encoder, fact);
    }
}

static void add_checkpoint(struct ring_reader *reader)
{
    for (unsigned reg = 0; reader->checkpoint && reg < R_GENERAL_COUNT; reg++)
        encoder_add_fact(reader->encoder, (struct fact){number_at(reader->checkpoint + (size_t)reg * 8, 8), 0,
                                                        reg, FACT_REGISTER_BEFORE, 8});
    if (reader->xsave)
        add_xsave_facts(reader->thread->space, TAKE(reader->xsave), reader->encoder);
    reader->checkpoint = NULL;
}

static void note_code(struct ring_reader *reader, const struct block *block)
{
    struct code_log *log = &reader->thread->space->code_log;
    const struct original *originals = originals_of(reader->cache, block);
    /* If a new generation begins midway, it needs the start of the block too. */
    for (uint32_t *noted = &reader->generations[block - reader->cache->blocks.items];
         *noted != log->generation + 1;) {
        *noted = log->generation + 1;
        code_log_enter(log, originals->address, block->module);
        for (unsigned i = 0; i < block->count; i++)
            code_log_note(log, originals[i].address, bytes_of(reader->cache, block, &originals[i]),
                          originals[i].length);
    }
    encoder_set_generation(reader->encoder, log->generation);
}

static const uint8_t *registers_of(const struct ring_reader *reader, const struct record *record)
{
    return reader->cache->logging.policy != LOG_NONE &&
                   size_of_record(record->tag) > sizeof(uint64_t) * R_GENERAL_COUNT
               ? record->start
               : NULL;
}

/* A system call's result is in the checkpoint that follows it. */
static void add_result(struct ring_reader *reader, const struct record *record, uint32_t index)
{
    const struct checkpoint_record *checkpoint =
        record > reader->records.items ? checkpoint_of(record - 1) : NULL;
    if (checkpoint && checkpoint->kind == SITE_AFTER_CALL && registers_of(reader, record - 1))
        encoder_add_fact(reader->encoder,
                         (struct fact){number_at(record[-1].start, 8), index, 0, FACT_LOADED, 8});
}

static void add_block(struct ring_reader *reader, const struct record *record, unsigned first)
{
    const struct block *block = block_of(reader, record);
    const struct original *originals = originals_of(reader->cache, block);
    const struct logged_value *value = reader->cache->values.items + block->first_value,
                              *end = value + block->value_count;
    unsigned count = record->progress.count;
    if (first >= count)
        return;
    note_code(reader, block);
    add_checkpoint(reader);
    for (unsigned i = first; i < count; i++) {
        const struct original *original = &originals[i];
        const uint8_t *time = NULL;
        for (; value < end && value->instruction <= i; value++) {
            if (value->instruction < i || value->offset + value->size > size_of_record(record->tag))
                continue;
            if (value->kind == VALUE_TIME)
                time = record->start + value->offset;
            else if (value->kind == VALUE_TRUTH)
                add_truth(reader, original, record->start + value->offset);
            else
                add_value(reader, value, record->start + value->offset, i - first);
        }
        if (original->flow == FLOW_NEXT && !time && i + 1 < count)
            continue;
        if (original->flow == FLOW_SYSTEM_CALL)
            add_result(reader, record, i - first);
        encoder_add_block(
            reader->encoder,
            &(struct encoder_block){originals[first].address, original->address, end_of(original),
                                    i + 1 < count ? successor_of(original) : record->progress.next_address,
                                    i + 1 - first, original->flow});
        first = i + 1;
        reader->is_timed = false;
        if (time)
            add_time(reader, number_at(time, 8));
    }
}

static void add_records(struct ring_reader *reader)
{
    unsigned first = 0;
    for (size_t i = reader->records.count; i--;) {
        const struct record *record = &reader->records.items[i];
        const struct entry_record *entry = entry_of(record);
        if (block_of(reader, record)) {
            add_block(reader, record, first);
            first = 0;
            continue;
        }
        if (entry && entry->signal)
            encoder_add_signal(reader->encoder, (int)entry->signal, entry->resume_address);
        add_time(reader, entry ? entry->time : checkpoint_of(record)->time);
        first = entry ? 0 : checkpoint_of(record)->count;
        reader->xsave = record->xsave ?: entry ? NULL : reader->xsave;
        reader->checkpoint =
            reader->cache->logging.policy == LOG_CHOSEN ? NULL : registers_of(reader, record);
    }
}

void read_ring(struct translated_thread *thread, uint64_t end_time, struct truth_writer *truth)
{
    const struct cache *cache = &thread->space->cache;
    AUTO_FREE uint32_t *generations = calloc(cache->blocks.count + 1, sizeof *generations);
    struct ring_reader reader = {thread, cache, .truth = truth, .generations = generations};
    encoder_destroy(TAKE(thread->encoder));
    if (generations && collect_records(&reader))
        thread->encoder = reader.encoder = encoder_create(&(struct encoder_options){
            thread->tracee->tid, cache->logging.policy, thread->space->code_log.generation,
            reader.reaches_start ? thread->start_flags : 0});
    if (reader.encoder)
        add_records(&reader);
    if (reader.encoder && !reader.is_timed)
        encoder_add_end_time(reader.encoder, end_time);
    array_free(&reader.records);
}
