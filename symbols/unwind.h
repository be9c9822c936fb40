/* The unwinder: one step from a frame's registers to its caller's, whatever the source of the memory. */
#pragma once

#include "symbols/symbols.h"

/* R_RAX to R_RIP. The masks have a bit for each. */
struct frame_registers {
    uint64_t values[R_RIP + 1];
    uint32_t known;
    uint32_t replaced; /* by unwinding, if only by being unknown */
};

struct stack_memory {
    /* False if the word is not known. */
    bool (*read)(const void *context, uint64_t address, uint64_t *word);
    const void *context;
};

/* False, with nothing changed, if the frame is the outermost or cannot be placed. */
bool unwind_by_rule(const struct unwind_rule *rule, const struct stack_memory *memory,
                    struct frame_registers *registers);
