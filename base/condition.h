/* The conditions of breakpoints, as GDB compiles them: "Agent Expressions" in its manual.
 *
 * The replayer links this too, so it allocates nothing and needs no more of the C library than memcpy. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One thread at one moment. Each function is false if the value is not wholly known. */
struct condition_state {
    bool (*read_register)(void *context, unsigned reg, uint64_t *value); /* by base/registers.h */
    bool (*read_memory)(void *context, uint64_t address, unsigned size, uint64_t *value); /* 1 to 8 bytes */
    void *context;
};

/* False only if the condition is certainly false. So it is true if there is no code, or if that needs an
 * unknown value, divides by zero, is damaged or runs too long: whoever asked can then decide. */
bool condition_may_hold(const uint8_t *code, size_t size, const struct condition_state *state);

struct condition_code {
    uint8_t bytes[14];
};

/* `$rsp == value` */
struct condition_code condition_for_stack_pointer(uint64_t value);
