#include "base/xsave.h"

#include <string.h>

enum {
    X87 = 0,
    SSE = 1,
    AVX = 2,
    MASKS = 5,
    UPPER_HALVES = 6,
    UPPER_REGISTERS = 7,
    /* Intel leaves room for MPX before the AVX-512 components and AMD does not. The size tells which. */
    INTEL_MASKS = 1088,
    AMD_MASKS = 832,
    AVX512_SIZE = 64 + 512 + 1024,
};

static struct xsave_place place_in_layout(unsigned reg, unsigned masks)
{
    unsigned vector = (reg - R_ZMM0) / 8, lane = (reg - R_ZMM0) % 8;
    if (reg < R_ZMM0)
        return (struct xsave_place){masks + 8 * (reg - R_K0), MASKS, 8};
    if (vector >= 16)
        return (struct xsave_place){masks + 64 + 512 + 64 * (vector - 16) + 8 * lane, UPPER_REGISTERS, 8};
    if (lane >= 4)
        return (struct xsave_place){masks + 64 + 32 * vector + 8 * (lane - 4), UPPER_HALVES, 8};
    if (lane >= 2)
        return (struct xsave_place){576 + 16 * vector + 8 * (lane - 2), AVX, 8};
    return (struct xsave_place){160 + 16 * vector + 8 * lane, SSE, 8};
}

static struct xsave_place place_of_floating_point(unsigned reg)
{
    static const struct xsave_place words[] = {{0, X87, 2}, {24, SSE, 4}, {2, X87, 2}, {4, X87, 1}};
    return reg < R_ST0 ? words[reg - R_X87_CONTROL]
                       : (struct xsave_place){32 + 8 * (reg - R_ST0), X87, (reg - R_ST0) % 2 ? 2 : 8};
}

struct xsave_place xsave_place_of(unsigned reg, size_t size, uint64_t enabled)
{
    struct xsave_place place =
        reg >= R_COUNT ? place_of_floating_point(reg)
                       : place_in_layout(reg, size >= INTEL_MASKS + AVX512_SIZE ? INTEL_MASKS : AMD_MASKS);
    bool is_there = place.offset + 8 <= size && (place.component <= SSE || enabled >> place.component & 1);
    return is_there ? place : (struct xsave_place){0};
}

bool xsave_read(const uint8_t *area, size_t size, uint64_t enabled, unsigned reg, uint64_t *value)
{
    struct xsave_place place = xsave_place_of(reg, size, enabled);
    /* A component in its initial state is not written out. MXCSR always is. */
    bool is_initial = size > XSAVE_HEADER && !(area[XSAVE_HEADER] >> place.component & 1) && reg != R_MXCSR;
    *value = is_initial && reg == R_X87_CONTROL ? X87_CONTROL_DEFAULT : 0;
    if (!is_initial)
        memcpy(value, area + place.offset, place.size);
    return place.size;
}
