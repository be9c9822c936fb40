/* Turns one thread's path into chunks of Intel PT packets, as hardware that traces user mode would write
 * them, and keeps the newest chunks.
 *
 * Tell it what happened, in order. Nothing fails: if memory runs out, the chunk is lost and leaves a gap.
 *
 * A chunk is PSB, TSC, MODE.Exec, FUP, PSBEND and the path, which its instruction count ends. A system call
 * is TIP.PGD, and TIP.PGE wherever the thread goes on. A signal starts a new chunk, with a FACT_SIGNAL. */
#pragma once

#include "base/flow.h"
#include "dump/core/writer.h"
#include "dump/dump.h"
#include "dump/fact.h"

struct encoder;

enum {
    RETURN_STACK_DEPTH = 64 /* of the calls whose returns are compressed */
};

/* Consecutive instructions that completed. Only the last may branch. */
struct encoder_block {
    uint64_t address;
    uint64_t last, end; /* the address of the last instruction, and that of the byte after it */
    uint64_t target;    /* where control went; unused for FLOW_NEXT and FLOW_SYSTEM_CALL */
    uint32_t count;
    enum flow flow;
};

struct encoder_options {
    int tid;
    enum logging_policy policy;
    uint32_t generation;
    uint32_t start_flags; /* CHUNK_THREAD_START and CHUNK_PROCESS_START, for the first chunk */
    size_t capacity;      /* old chunks are dropped while the rest hold this many bytes; 0 keeps all */
};

/* NULL if memory ran out. */
struct encoder *encoder_create(const struct encoder_options *options);
void encoder_destroy(struct encoder *encoder);

void encoder_add_block(struct encoder *encoder, const struct encoder_block *block);

/* A fact about the block that is added next: `fact.index` counts from that block's first instruction.
 * Give facts in order of index. */
void encoder_add_fact(struct encoder *encoder, struct fact fact);

/* The next block is the handler of `signal`. The thread would have gone on at `resume_address`, which is the
 * rip in the signal frame. A system call that a handler interrupts has completed, even if it is then
 * restarted; one that the kernel restarts with no handler in between is one instruction. */
void encoder_add_signal(struct encoder *encoder, int signal, uint64_t resume_address);

/* The blocks still to come began at this TSC reading or later. */
void encoder_add_start_time(struct encoder *encoder, uint64_t time);
/* The blocks so far had ended by this TSC reading, and their stores were visible. */
void encoder_add_end_time(struct encoder *encoder, uint64_t time);

/* Instructions are missing here. */
void encoder_add_gap(struct encoder *encoder);

/* The blocks to come ran the code of this generation. */
void encoder_set_generation(struct encoder *encoder, uint32_t generation);

/* Ends the current chunk, and returns all that are kept, oldest first. They last until the next call on this
 * encoder, which may go on. */
const struct chunk *encoder_chunks(struct encoder *encoder, size_t *count);
/* How many have ended, the lost and the dropped ones too. */
uint64_t encoder_chunks_made(const struct encoder *encoder);
