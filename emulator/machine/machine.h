/* A machine follows one thread along its path. It runs each instruction's micro-ops on graph values instead
 * of numbers, and remembers which value every register held at every step. Steps are numbered over all
 * threads, so one machine sees them rising, with holes. The caller announces each to memory_begin_step first.
 */
#pragma once

#include "base/registers.h"
#include "dataflow/memory/memory.h"
#include "emulator/lift/lift.h"

struct machine;

struct machine_options {
    uint64_t xcr0;    /* or 0 if not known */
    bool is_alone;    /* no other thread makes system calls */
    bool paper_rules; /* only what REPT uses: no facts from branches or system calls, no vector values */
    /* As in struct dump_summary. Without them, the writers that a call sets going are deduced from the call.
     */
    bool writers_are_listed, calls_were_watched;
    uint64_t libc_start, libc_end;
};

/* Every register starts unknown. */
struct machine *machine_create(struct graph *graph, struct memory *memory,
                               const struct machine_options *options);
void machine_free(struct machine *machine);
/* Whether memory ran out at any point. */
bool machine_failed(const struct machine *machine);

/* The instruction completed, and the thread went on at `next_address` (0 if not known). That is a fact about
 * its condition, return address or target. */
void machine_execute(struct machine *machine, uint32_t step, const struct lifted *lifted,
                     uint64_t next_address);

/* The instruction may have begun, and did not complete: a `rep` ran any number of times, a call pushed, or a
 * system call is blocked. Other instructions do nothing. `step` may be that of the thread's last instruction,
 * whose effects these then join. */
void machine_interrupt(struct machine *machine, uint32_t step, const struct lifted *lifted);

/* The kernel built a signal frame and entered a handler. `signal` and `resume_address` are 0 if not known. */
void machine_signal(struct machine *machine, uint32_t step, int signal, uint64_t resume_address);

/* The kernel sent the thread elsewhere, perhaps into a signal handler. */
void machine_divert(struct machine *machine, uint32_t step);

/* Anything may have happened to the registers and to memory. */
void machine_gap(struct machine *machine, uint32_t step);

/* The thread is at the first instruction after execve. */
void machine_start_process(struct machine *machine);

/* Facts about the present. The register may be any but R_RIP. */
void machine_observe_register(struct machine *machine, unsigned reg, uint64_t value);
/* Of the status flags and the direction flag, those in `mask`. */
void machine_observe_flags(struct machine *machine, unsigned mask, uint64_t value);
/* The register will be observed after the instruction that machine_execute runs next, so that need not be
 * evaluated for it. */
void machine_expect_result(struct machine *machine, unsigned reg);
void machine_observe_bits(struct machine *machine, unsigned reg, struct bits bits);
/* The system call that the thread is about to make has this number, and its arguments in these registers. */
void machine_observe_system_call(struct machine *machine, uint32_t number, const uint64_t *registers);
/* Facts about the memory operand of the instruction that machine_execute runs next: see dump/fact.h. A system
 * call loads its result. */
void machine_observe_loaded(struct machine *machine, unsigned lane, unsigned size, uint64_t value);
void machine_observe_overwritten(struct machine *machine, unsigned lane, unsigned size, uint64_t value);

/* The value that a general register held before `step`. Pass UINT32_MAX for the present. */
node_id machine_node(struct machine *machine, unsigned reg, uint32_t step);

/* Whether the program may have changed the controls in MXCSR on purpose, from `first` to `last`. */
bool machine_changes_rounding(const struct machine *machine, uint32_t first, uint32_t last);

/* An xsave and the xrstor that ends the same short routine, as in the lazy binder. */
struct state_detour {
    uint32_t save_step, restore_step;
    uint32_t components; /* of both */
    uint64_t address;    /* of the xsave */
};

/* NULL after the last. */
const struct state_detour *machine_detour(const struct machine *machine, size_t index);

/* What any register but R_RIP held before `step`. */
struct partial_value machine_read(struct machine *machine, unsigned reg, uint32_t step);
