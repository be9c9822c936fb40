/* The insides of a machine, shared with the code that plays the kernel's part. */
#pragma once

#include "base/array.h"
#include "emulator/machine/machine.h"

/* Each holds from step `from` on. */
struct version {
    uint32_t from;
    node_id node;
};

struct flags_version {
    uint32_t from;
    struct flags flags;
};

struct observed_lanes {
    uint64_t values[8];
    uint8_t sizes[8];
    bool any;
};

struct machine {
    struct graph *graph;
    struct memory *memory;
    struct machine_options options;
    uint32_t step;
    bool failed;
    node_id zero;
    node_id program_break; /* or 0 */
    struct flags flags;
    struct observed_lanes loaded, overwritten;
    slot logged_result; /* a register whose value after the next instruction will be observed, or NO_SLOT */
    ARRAY(uint32_t) rounding_changes; /* the steps */
    struct state_detour last_save;
    ARRAY(struct state_detour) detours;
    node_id slots[SLOT_COUNT];
    struct register_history {
        ARRAY(struct version) versions;
        size_t last_found;
    } histories[STATE_SLOTS];
    ARRAY(struct flags_version) flags_history;
};

/* These take effect after the current step. */
void machine_set(struct machine *machine, slot target, node_id value);
void machine_set_flags(struct machine *machine, const struct flags *flags);
void machine_set_rflags(struct machine *machine, node_id rflags);
/* And the floating-point state. */
void machine_forget_vectors(struct machine *machine);
void machine_note_rounding_change(struct machine *machine);

node_id machine_rflags(struct machine *machine);

void play_system_call(struct machine *machine, const struct lifted *lifted, bool completed);
void play_signal_return(struct machine *machine);
/* The bytes that xsave may write for the components in `mask`. */
uint64_t saved_state_size(uint64_t mask, bool compacted);
