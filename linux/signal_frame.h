/* The frame that the kernel builds for a signal handler: struct rt_sigframe, with the vector state above it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SIGNAL_CONTEXT_OFFSET = 8, /* after the return address */
    SIGNAL_INFO_OFFSET = 312,
    SIGNAL_FRAME_SIZE = 440,
    /* Up to the alignment of the frame, and the marker after the saved state. */
    SIGNAL_FRAME_PADDING = 64 + 16 + 4,
};

/* Where the context holds a register, from R_RAX to R_RFLAGS. */
unsigned signal_context_offset(unsigned reg);
