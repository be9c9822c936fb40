/* A thread spins if it comes back to the very same state: it cannot get on until another thread writes
 * something. Where in the loop it then gives way makes no difference, so it does not matter when we look. */
#pragma once

#include "recorder/ptrace/tracee.h"

enum {
    SPIN_STORES = 32
};

/* The first memory operand that an instruction writes, or else reads. */
struct next_access {
    uint64_t address;
    unsigned size; /* 0 if there is none */
    bool reads, writes, is_atomic;
};

struct memory_copy {
    uint64_t address;
    size_t size;
    uint8_t bytes[64];
};

struct spin_watch {
    unsigned steps_left; /* 0 while it is off */
    unsigned age, span;
    struct user_regs_struct registers;
    struct user_fpregs_struct vectors;
    struct memory_copy stores[SPIN_STORES]; /* as they were `age` steps ago */
    size_t store_count;
};

struct memory_copy copy_memory(const struct process *process, struct next_access access);

void spin_start(struct spin_watch *watch);
/* Before each instruction. */
bool spin_is_seen(struct spin_watch *watch, struct tracee *tracee, struct user_regs_struct registers,
                  struct next_access access);
