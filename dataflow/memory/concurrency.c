#include "dataflow/memory/concurrency.h"

enum {
    MAX_RIVALS = 1 << 25
};

struct rivalry {
    uint32_t piece, rival;
};

typedef ARRAY(struct rivalry) rivalries;

static int by_begin(const void *a, const void *b, void *context)
{
    const struct ordered_piece *pieces = context;
    uint64_t left = pieces[*(const uint32_t *)a].piece.begin,
             right = pieces[*(const uint32_t *)b].piece.begin;
    return (left > right) - (left < right);
}

static bool note_rival(struct ordered_piece *pieces, rivalries *pairs, uint32_t piece, uint32_t rival)
{
    if (!pieces[rival].stores)
        return true;
    if (pairs->count >= MAX_RIVALS) {
        pieces[piece].crowded = true;
        return true;
    }
    pieces[piece].rival_count++;
    return array_push(pairs, (struct rivalry){piece, rival});
}

/* A sweep through time, with the pieces that are under way. */
static bool find_rivalries(struct ordered_piece *pieces, size_t count, rivalries *pairs)
{
    AUTO_FREE uint32_t *order = calloc(count, sizeof *order);
    AUTO_FREE uint32_t *running = calloc(count, sizeof *running);
    if (!order || !running)
        return false;
    for (size_t i = 0; i < count; i++)
        order[i] = i;
    qsort_r(order, count, sizeof *order, by_begin, pieces);

    size_t running_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct piece *piece = &pieces[order[i]].piece;
        size_t kept = 0;
        for (size_t j = 0; j < running_count; j++) {
            uint32_t other = running[j];
            if (pieces[other].piece.end < piece->begin)
                continue;
            running[kept++] = other;
            if (pieces[other].piece.thread != piece->thread &&
                !(note_rival(pieces, pairs, order[i], other) && note_rival(pieces, pairs, other, order[i])))
                return false;
        }
        running[kept] = order[i];
        running_count = kept + 1;
    }
    return true;
}

static bool list_rivals(struct concurrency *concurrency)
{
    rivalries pairs = {0};
    struct ordered_piece *pieces = concurrency->pieces.items;
    bool listed = find_rivalries(pieces, concurrency->pieces.count, &pairs) &&
                  array_reserve(&concurrency->rivals, pairs.count);
    if (listed) {
        array_for_each (piece, &concurrency->pieces)
            piece->first_rival = concurrency->rivals.count += piece->rival_count;
        array_for_each (pair, &pairs)
            concurrency->rivals.items[--pieces[pair->piece].first_rival] = pair->rival;
    }
    array_free(&pairs);
    return listed;
}

struct concurrency *concurrency_create(const struct memory *memory, const struct inference_options *options)
{
    const struct piece *pieces = options->pieces;
    size_t count = options->piece_count;
    struct concurrency *concurrency = calloc(1, sizeof *concurrency);
    if (!concurrency || !array_reserve(&concurrency->pieces, count)) {
        free(concurrency);
        return NULL;
    }
    concurrency->options = options;
    uint32_t access = 1;
    for (size_t i = 0; i < count; i++) {
        struct ordered_piece piece = {.piece = pieces[i], .first = access};
        uint32_t end_step = i + 1 < count ? pieces[i + 1].first_step : UINT32_MAX;
        for (; access < memory->accesses.count && memory->accesses.items[access].step < end_step; access++)
            piece.stores |= access_writes(&memory->accesses.items[access]);
        piece.end = access;
        concurrency->pieces.items[concurrency->pieces.count++] = piece;
    }
    if (list_rivals(concurrency))
        return concurrency;
    concurrency_free(concurrency);
    return NULL;
}

void concurrency_free(struct concurrency *concurrency)
{
    if (!concurrency)
        return;
    array_free(&concurrency->pieces);
    array_free(&concurrency->rivals);
    free(concurrency);
}

const struct ordered_piece *piece_of_access(const struct concurrency *concurrency, uint32_t access)
{
    const struct ordered_piece *pieces = concurrency->pieces.items;
    return &pieces[FIRST_WHERE(i, concurrency->pieces.count - 1, pieces[i].end > access)];
}

const struct ordered_piece *piece_of_step(const struct concurrency *concurrency, uint32_t step)
{
    const struct ordered_piece *pieces = concurrency->pieces.items;
    return &pieces[FIRST_WHERE(i, concurrency->pieces.count - 1, pieces[i + 1].piece.first_step > step)];
}
