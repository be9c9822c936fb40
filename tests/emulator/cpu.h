/* Runs one instruction on the real CPU, from a state that the test chooses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/registers.h"

enum {
    CODE_ADDRESS = 0x10000000,
    /* The only memory that an instruction may touch. A guard page follows it. */
    SCRATCH_SIZE = 512,
    SCRATCH_ADDRESS = CODE_ADDRESS + 0x3000 - SCRATCH_SIZE,
};

struct cpu_state {
    uint64_t registers[R_ALL_COUNT];
    uint64_t memory[SCRATCH_SIZE / 8];
};

void cpu_prepare(void);
/* Whether this CPU has the register, and cpu_run sets and reads it. */
bool cpu_has_register(unsigned reg);
/* False if the instruction faulted. */
bool cpu_run(const uint8_t *bytes, size_t length, bool repeats, const struct cpu_state *before,
             struct cpu_state *after);
