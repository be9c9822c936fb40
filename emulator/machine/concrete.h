/* Running micro-ops on plain numbers, for the addresses that they access. A value is wholly known or unknown,
 * nothing is deduced backwards, and no past is kept, which makes it many times faster than a machine. It
 * lends its registers to one for what the kernel does. */
#pragma once

#include "dataflow/infer.h"
#include "emulator/machine/machine.h"

enum {
    /* Further slots, for what struct flags has in nodes. */
    SLOT_FLAGS_A = SLOT_COUNT,
    SLOT_FLAGS_B,
    SLOT_FLAGS_RESULT,
    SLOT_FLAGS_CARRY,
    CONCRETE_SLOTS,
};

struct concrete {
    struct machine *machine;
    /* Optional. Each address that it gets is exact. */
    void (*listener)(void *context, const struct access_report *access);
    void *context;

    uint64_t values[CONCRETE_SLOTS];
    bool is_unknown[CONCRETE_SLOTS];
    struct flags_output flags; /* of its slots it only counts whether they are NO_SLOT */
    uint64_t loaded[8];
    uint8_t loaded_sizes[8];
};

/* Every register starts unknown. */
void concrete_open(struct concrete *concrete, struct machine *machine);

/* As for a machine. */
void concrete_observe_register(struct concrete *concrete, unsigned reg, uint64_t value);
void concrete_observe_flags(struct concrete *concrete, unsigned mask, uint64_t value);

static inline void concrete_observe_loaded(struct concrete *concrete, unsigned lane, unsigned size,
                                           uint64_t value)
{
    if (lane >= sizeof concrete->loaded_sizes)
        return;
    concrete->loaded[lane] = value;
    concrete->loaded_sizes[lane] = size;
}

/* Unless it is done, the registers are as they were. */
enum concrete_outcome {
    CONCRETE_DONE,
    CONCRETE_NEEDS_MACHINE,
    CONCRETE_LACKS_ADDRESS,
} concrete_execute(struct concrete *concrete, const struct lifted *lifted);

/* Calls `play`, which runs an event or such an instruction on the machine, and returns its result. */
bool concrete_lend(struct concrete *concrete, bool (*play)(void *context), void *context);
