/* Putting a thread's path together from its chunks. */
#include "base/util.h"
#include "dump/pt/decoding.h"

enum {
    /* A decoder takes back at most what followed the last PSB, which is far less. */
    UNDECIDED_INSTRUCTIONS = 1 << 21,
    /* A dump with no more is decoded at once, so that a damaged chunk in it is a single gap. */
    SHORT_DUMP = 1 << 20,
};

static void note_growth(struct decoding *decoding, bool grew)
{
    if (!grew)
        decoding->failed = !FAIL_NO_MEMORY(decoding->error);
}

void path_add_block(struct decoding *decoding, uint64_t address, uint32_t count)
{
    struct path *path = decoding->path;
    if (!count)
        return;
    if (count > MAX_PATH_INSTRUCTIONS - path->instruction_count) {
        decoding->failed =
            !FAIL(decoding->error, "a thread's trace is damaged: it would hold more than %lu instructions",
                  MAX_PATH_INSTRUCTIONS);
        return;
    }
    note_growth(decoding,
                array_push(&path->blocks, (struct path_block){address, count, decoding->generation}));
    path->instruction_count += decoding->failed ? 0 : count;
    if (decoding->packs &&
        path->instruction_count - path_packed_count(path) > (uint64_t)2 * UNDECIDED_INSTRUCTIONS)
        note_growth(decoding, path_pack(path, UNDECIDED_INSTRUCTIONS));
}

void path_add_event(struct decoding *decoding, enum path_event_kind kind, uint64_t address, uint64_t value)
{
    struct path *path = decoding->path;
    note_growth(decoding, array_push(&path->events,
                                     (struct path_event){path->instruction_count, kind, address, value}));
}

void path_add_gap(struct decoding *decoding, enum gap_cause cause)
{
    const struct path *path = decoding->path;
    if (!path->events.count || array_last(&path->events).kind != PATH_GAP ||
        array_last(&path->events).index != path->instruction_count)
        path_add_event(decoding, PATH_GAP, 0, cause);
}

void path_add_failure(struct decoding *decoding, int status)
{
    bool lacks_code = status == -pte_nomap;
    if (lacks_code && !decoding->path->missing_code)
        decoding->path->missing_code = decoding->unreadable;
    path_add_gap(decoding, lacks_code ? GAP_MISSING_CODE : GAP_DAMAGED_TRACE);
}

void path_add_time(struct decoding *decoding, struct path_time time)
{
    struct path *path = decoding->path;
    note_growth(decoding, array_push(&path->times, time));
    for (size_t i = path->times.count; i > 1 && path->times.items[i - 2].index > time.index; i--) {
        path->times.items[i - 1] = path->times.items[i - 2];
        path->times.items[i - 2] = time;
    }
}

void path_add_fact(struct decoding *decoding, struct fact fact)
{
    note_growth(decoding, array_push(&decoding->path->facts, fact));
}

void path_truncate(struct path *path, uint64_t count)
{
    uint64_t packed = path_packed_count(path);
    count = MAX(count, packed);
    while (path->instruction_count > count) {
        struct path_block *last = &array_last(&path->blocks);
        uint32_t dropped = MIN(last->count, path->instruction_count - count);
        path->instruction_count -= dropped;
        path->blocks.count -= !(last->count -= dropped);
    }
    while (path->facts.count && (uint32_t)(array_last(&path->facts).index - packed) >= count - packed)
        path->facts.count--;
    while (path->times.count && array_last(&path->times).index > count)
        path->times.count--;
    for (size_t i = path->events.count; i-- && path->events.items[i].index > count;)
        path->events.items[i].index = count;
}

static void decode_chunks(struct decoding *decoding, const struct thread_trace *trace,
                          const struct dump_thread *thread)
{
    struct path *path = decoding->path;
    const struct chunk *first = trace->chunks.items, *last = &array_last(&trace->chunks);
    path->from_thread_start = first->note.flags & CHUNK_THREAD_START;
    path->from_process_start = first->note.flags & CHUNK_PROCESS_START;
    path->times_are_fences = true;
    bool ran_on = trace->note.flags & THREAD_RAN_ON;
    for (const struct chunk *chunk = first; chunk <= last && !decoding->failed; chunk++) {
        bool is_counted = chunk->note.flags & CHUNK_COUNTED;
        if (chunk != first && (!is_counted || chunk->note.sequence != chunk[-1].note.sequence + 1))
            path_add_gap(decoding,
                         chunk->note.flags & CHUNK_AFTER_OVERFLOW ? GAP_OVERFLOW : GAP_NOT_RECORDED);
        decoding->generation = chunk->note.generation;
        dump_pass_over(decoding->dump, chunk->note.trace_size + chunk->note.facts_size);
        path->times_are_fences &= is_counted && !(chunk->note.flags & CHUNK_UNFENCED);
        if (is_counted && decoding->dump->instruction_count > SHORT_DUMP)
            index_counted_chunk(decoding, chunk);
        else if (is_counted)
            decode_counted_chunk(decoding, chunk);
        else
            decode_hardware_chunk(decoding, chunk,
                                  chunk == last && !ran_on && thread->has_register[R_RIP] ? thread : NULL);
    }
    if (last->note.flags & CHUNK_COUNTED) {
        path->next_address = trace->note.next_address;
        path->in_system_call = trace->note.flags & THREAD_IN_SYSTEM_CALL;
    } else if (ran_on) {
        path->next_address = thread->registers[R_RIP];
    }
    path->last_generation = decoding->generation;
    if (ran_on)
        path_add_gap(decoding, GAP_NOT_RECORDED);
}

bool path_decode(struct dump *dump, size_t thread, struct path *path, struct error *error)
{
    *path = (struct path){0};
    if (!dump->threads.items[thread].has_trace)
        return true;
    CLEANUP(decoding_end) struct decoding decoding = {dump, path, error, .packs = true};
    if (!decoding_start(&decoding))
        return false;
    decode_chunks(&decoding, &dump->traces.items[thread], &dump->threads.items[thread]);
    note_growth(&decoding, decoding.failed || path_pack(path, 0));
    if (decoding.failed)
        path_free(path);
    return !decoding.failed;
}

void path_free(struct path *path)
{
    array_for_each (page, &path->pages)
        free(page->packed);
    array_free(&path->pages);
    array_free(&path->blocks);
    array_free(&path->events);
    array_free(&path->times);
    array_free(&path->facts);
}
