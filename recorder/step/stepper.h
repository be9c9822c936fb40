/* The step back end single-steps the program under ptrace. It is the reference for the others.
 *
 * One thread of a process steps at a time, so the order of their instructions is known. Only system calls
 * overlap. */
#pragma once

#include <sched.h>

#include "base/instruction_kinds.h"
#include "dump/pt/encoder.h"
#include "recorder/ptrace/tracer.h"

enum phase {
    PHASE_NATIVE,
    PHASE_BETWEEN,     /* two instructions */
    PHASE_INSTRUCTION, /* `next` may have run, or part of it if it repeats */
    PHASE_BEFORE_CALL, /* `next` is a system call */
    PHASE_IN_CALL,
};

struct stepped_instruction {
    uint64_t address;
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH], length;
    enum flow flow;
    bool is_system_call, repeats, pushes_flags, may_branch_to_itself;
    struct truth_record truth;
};

struct stepped_thread {
    enum phase phase;
    struct encoder *encoder;
    struct stepped_instruction next;
    bool awaits_turn, has_breakpoint, blocks_trap, is_pinned, is_inside_call;
    int signal; /* to pass on when its turn comes */
    cpu_set_t affinity;
};

struct stepped_process {
    struct tracee *turn;
    unsigned turn_left;
    struct code_log code;
    struct module_log modules;
    proc_mappings mappings; /* as they were at the latest change to code; or none */
    bool is_stepping, must_start, may_have_new_code;
    uint64_t start_address, system_calls;
};

struct stepper {
    ZydisDecoder decoder;
    cpu_set_t own_cpu;
    uint64_t steps;
    bool has_started, has_ended;
};

uint64_t operand_address(struct user_regs_struct *registers, const ZydisDecodedInstruction *instruction,
                         const ZydisDecodedOperandMem *operand);
/* Reads the instruction at rip, and the true state before it. */
void read_next_instruction(struct tracee *tracee);
/* Adds it to the path. */
void complete_instruction(struct tracee *tracee, uint64_t target);

/* The thread's hardware breakpoint; 0 clears it. False if there is none to be had. */
bool set_breakpoint(struct tracee *tracee, uint64_t address);

/* The address of a function in a process, or 0. */
uint64_t find_symbol(int pid, const char *name);

/* Running natively up to where stepping is to start. */
bool waits_for_start(const struct record_options *options);
void resume_natively(struct tracee *tracee, int signal);
bool absorb_native_stop(struct tracee *tracee);
