/* The part of Linux that a state carries: descriptors, the files behind them, and signal handlers. */
#pragma once

#include <signal.h>

#include "solver/executor/world.h"

enum channel_kind {
    /* Input. */
    CHANNEL_STDIN,
    CHANNEL_FILE,
    CHANNEL_SOCKET,
    /* Not input. */
    CHANNEL_INSTALLED,
    CHANNEL_CHANCE,
    CHANNEL_OTHER,
};

/* One opening of something. Duplicated descriptors share it. */
struct channel {
    enum channel_kind kind;
    uint32_t source;            /* of its bytes; the same for each opening of a file */
    uint32_t path, path_length; /* in the kernel's `text` */
    bool is_folder, is_written, is_accepted, appends;
    const struct installed *installed;
    struct value offset;
    struct value failure; /* not 0 if it was not opened after all */
};

/* Bytes of a source that the program took from a channel. */
struct reading {
    uint32_t channel, source;
    uint64_t first; /* in the source */
    struct value offset, length;
};

/* Bytes of a source that the program wrote itself. */
struct writing_range {
    uint32_t source;
    uint64_t start, end;
};

struct handler {
    uint64_t words[4]; /* as rt_sigaction takes them: function, flags, restorer, mask */
};

struct kernel {
    ARRAY(struct channel) channels;
    ARRAY(uint32_t) descriptors; /* a channel from 1, or 0 */
    ARRAY(struct reading) readings;
    ARRAY(struct writing_range) writings;
    ARRAY(struct value) text;
    ARRAY(struct handler) handlers; /* by signal */
    uint32_t next_source;
    uint64_t program_break;
};

void kernel_start(struct world *world, struct kernel *kernel);
/* False if memory ran out. */
bool kernel_copy(struct kernel *copy, const struct kernel *kernel);
void kernel_free(struct kernel *kernel);
