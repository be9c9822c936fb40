/* perf copies each ring out in pieces, which it pads to 8 bytes. Snapshots may overlap, or leave a gap. */
#pragma once

#include "dump/import/capture.h"

struct trace_piece {
    uint64_t offset; /* among all the bytes that went through its ring */
    int cpu, tid;    /* `cpu` is -1 for the ring of a thread */
    struct cursor bytes;
};

struct trace_pieces {
    ARRAY(struct trace_piece) pieces; /* oldest first */
    ARRAY(struct trace_piece) losses; /* the offsets at which a ring was full */
};

/* Adds a stream for each ring. The capture's records say which process a thread belongs to. */
bool join_pieces(struct trace_pieces *pieces, bool are_snapshots, struct capture *capture,
                 struct error *error);
void trace_pieces_free(struct trace_pieces *pieces);
