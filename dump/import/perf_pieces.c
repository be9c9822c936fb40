#include "dump/import/perf_pieces.h"

#include "base/map.h"
#include "base/util.h"
#include "dump/pt/packets.h"

enum {
    MAX_PADDING = 7,
    /* This much from a PSB on has its timestamp, which tells it from all others. */
    TELLING_SIZE = 64,
    MAX_PSB_DISTANCE = 1 << 20,
};

struct joining {
    struct trace_pieces *pieces;
    struct capture *capture;
    struct error *error;
    struct map stream_of_ring, pid_of_tid;
    ARRAY(uint64_t) end_offsets; /* of each stream, with its padding */
};

static void joining_free(struct joining *joining)
{
    map_free(&joining->stream_of_ring);
    map_free(&joining->pid_of_tid);
    array_free(&joining->end_offsets);
}

static uint64_t ring_of(int cpu, int tid)
{
    return cpu >= 0 ? (uint64_t)cpu : UINT64_C(1) << 32 | (uint32_t)tid;
}

static struct stream *stream_of(struct joining *joining, const struct trace_piece *piece)
{
    struct capture *capture = joining->capture;
    uint64_t ring = ring_of(piece->cpu, piece->tid);
    uint32_t number = map_get(&joining->stream_of_ring, ring);
    if (number)
        return &capture->streams.items[number - 1];
    if (!array_push(&joining->end_offsets, 0) ||
        !map_put(&joining->stream_of_ring, ring, capture->streams.count + 1)) {
        error_set(joining->error, "out of memory");
        return NULL;
    }
    int pid = (int)map_get(&joining->pid_of_tid, piece->tid)
                  ?: capture->records.count ? capture->records.items[0].pid
                                            : piece->tid;
    return capture_add_stream(capture, (struct stream){MAX(piece->cpu, -1), pid, piece->tid}, joining->error);
}

/* Since its last loss. */
static size_t unbroken_size(const struct stream *stream)
{
    return stream->bytes.count - (stream->losses.count ? array_last(&stream->losses) : 0);
}

/* Where the snapshot repeats the stream's last PSB, both are cut there. */
static bool cut_overlap(struct stream *stream, struct cursor *snapshot)
{
    size_t reach = MIN(MIN(unbroken_size(stream), MAX_PSB_DISTANCE), snapshot->left + MAX_PADDING);
    for (size_t back = TELLING_SIZE + MAX_PADDING; back <= reach; back++) {
        const uint8_t *tail = stream->bytes.items + stream->bytes.count - back;
        if (!packets_start_with_sync_point(tail, back))
            continue;
        const uint8_t *found = memmem(snapshot->at, snapshot->left, tail, back - MAX_PADDING);
        if (!found)
            return false;
        cursor_take(snapshot, found - snapshot->at);
        /* With no timestamps a loop repeats too, and then the overlap cannot be told. */
        bool is_sure = !memmem(found + 1, snapshot->left - 1, tail, back - MAX_PADDING);
        stream->bytes.count -= is_sure ? back : 0;
        return is_sure;
    }
    return false;
}

static int by_ring_and_offset(const void *left, const void *right)
{
    const struct trace_piece *a = left, *b = right;
    uint64_t rings[] = {ring_of(a->cpu, a->tid), ring_of(b->cpu, b->tid)};
    return compare_leading_numbers(rings, rings + 1) ?: compare_leading_numbers(a, b);
}

static bool add_loss(struct stream *stream, size_t offset)
{
    return (stream->losses.count && array_last(&stream->losses) >= offset) ||
           array_push(&stream->losses, offset);
}

/* The piece has just been added to the stream. */
static bool add_losses(const struct trace_pieces *pieces, const struct trace_piece *piece,
                       struct stream *stream)
{
    const struct trace_piece *losses = pieces->losses.items;
    for (size_t i = FIRST_WHERE(j, pieces->losses.count, by_ring_and_offset(&losses[j], piece) > 0);
         i < pieces->losses.count &&
         ring_of(losses[i].cpu, losses[i].tid) == ring_of(piece->cpu, piece->tid) &&
         losses[i].offset - piece->offset <= piece->bytes.left;
         i++)
        if (!add_loss(stream, stream->bytes.count - piece->bytes.left + (losses[i].offset - piece->offset)))
            return false;
    return true;
}

static bool add_piece(struct joining *joining, const struct trace_piece *piece, bool is_snapshot)
{
    struct stream *stream = stream_of(joining, piece);
    if (!stream)
        return false;
    uint64_t *end_offset = &joining->end_offsets.items[stream - joining->capture->streams.items];
    uint64_t padding = *end_offset - piece->offset;
    struct cursor bytes = piece->bytes;
    *end_offset = piece->offset + bytes.left;
    if (padding <= MIN(MAX_PADDING, unbroken_size(stream)))
        stream->bytes.count -= padding;
    else if (stream->bytes.count && !(is_snapshot && cut_overlap(stream, &bytes)) &&
             !add_loss(stream, stream->bytes.count))
        return FAIL_NO_MEMORY(joining->error);
    return capture_add_packets(joining->capture, stream, bytes, joining->error) &&
           (is_snapshot || add_losses(joining->pieces, piece, stream) || FAIL_NO_MEMORY(joining->error));
}

bool join_pieces(struct trace_pieces *pieces, bool are_snapshots, struct capture *capture,
                 struct error *error)
{
    CLEANUP(joining_free) struct joining joining = {pieces, capture, error};
    array_for_each (record, &capture->records)
        if (record->pid > 0 && !map_put(&joining.pid_of_tid, record->tid, record->pid))
            return FAIL_NO_MEMORY(error);
    /* A thread's ring is filled on any CPU. */
    array_for_each (loss, &pieces->losses)
        loss->cpu = pieces->pieces.items[0].cpu < 0 ? -1 : loss->cpu;
    array_sort(&pieces->losses, by_ring_and_offset);
    array_for_each (piece, &pieces->pieces)
        if (piece->bytes.left && !add_piece(&joining, piece, are_snapshots))
            return false;
    return true;
}

void trace_pieces_free(struct trace_pieces *pieces)
{
    array_free(&pieces->pieces);
    array_free(&pieces->losses);
}
