/* Passing between our own code and the translated.
 *
 * The cursor counts instructions: it points into a row of pages that ends at a guard, as far before that as
 * the thread may still run. Each block first stores a byte where it would leave the cursor. That needs no
 * register and no flags, and faults just when the block is too long. */
#pragma once

#include "translator/slot.h"

#define SLOT_FLAGS 136
#define SLOT_OWN_STACK 144
#define SLOT_TARGET 152
#define SLOT_EXIT 160
#define SLOT_TRACE 168
#define SLOT_ADDRESS 176
#define SLOT_FS_BASE 184

/* Beside the numbers of a cache's exits. */
#define EXIT_MISS 0    /* an indirect branch to `target` */
#define EXIT_GUARD 1   /* `target` is where the block stored into it */
#define EXIT_FAULT 2   /* at `target` */
#define EXIT_INVALID 3 /* the instruction at `target` is */
#define FIRST_EXIT 4

#define STACK_SIZE 0x40000

#ifndef __ASSEMBLER__
#include "replay/replayer/system.h"

/* The cursor's value when nothing is left to run. */
#define LAST_COUNTER (ARENA_ADDRESS + AREA_COUNTER + SPAN_STEPS + PAGE_BYTES - 1)

extern struct slot {
    uint64_t saved[R_GENERAL_COUNT];
    uint64_t cursor, flags, own_stack, target;
    uint64_t exit;
    uint8_t *trace;   /* where instrumented code writes next */
    uint64_t address; /* of the instruction, for trace_registers */
    uint64_t fs_base;
    uint64_t arguments[3]; /* in MODE_HEAP, those of the latest indirect call or jump */
} slot;

/* Runs from the registers in the slot, until an exit. */
void switch_to_code(const void *code);
/* For translated code to jump to: the first with `exit` set, and the second with rcx and rdx saved and the
 * target in rdx. It calls the third on our own stack, with rsp saved, to append a struct window_row to the
 * trace. */
extern const uint8_t switch_back[], switch_back_after_miss[], trace_registers[];
extern const uint8_t return_from_signal[];

_Noreturn void serve(void);
#endif
