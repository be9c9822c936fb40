/* Vector, mask and x87 registers in an xsave area of the standard format, as cores and signal frames have it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/registers.h"

enum {
    XSAVE_ENABLED = 464, /* xcr0, in a core or from ptrace */
    XSAVE_HEADER = 512,
};

struct xsave_place {
    unsigned offset, component;
    unsigned size; /* 0 if the area lacks the register */
};

/* `reg` is R_K0 or above, and `enabled` is xcr0. */
struct xsave_place xsave_place_of(unsigned reg, size_t size, uint64_t enabled);
bool xsave_read(const uint8_t *area, size_t size, uint64_t enabled, unsigned reg, uint64_t *value);
