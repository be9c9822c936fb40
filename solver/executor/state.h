/* A state is a whole process whose values may be terms: threads, memory, its kernel, and the constraints of
 * the path that led to it. It runs the emulator's micro-ops and can be copied cheaply.
 *
 * It does not know where to go. A driver steps it, decides its open branches, and answers for the outside
 * world through a guide. So one driver leads it along a recorded path, and another searches. */
#pragma once

#include "solver/executor/space.h"
#include "solver/kernel/kernel.h"

/* Lazy, like struct flags. */
struct status_flags {
    uint8_t kind, width;
    uint16_t undefined;
    bool has_result, has_carry;
    struct value a, b, result, carry;
};

struct registers {
    struct value slots[STATE_SLOTS];
    struct status_flags flags;
};

struct open_call {
    uint64_t return_address, stack_pointer;
};

/* A thread. */
struct symbolic_thread {
    int tid;
    uint64_t pc;
    struct registers registers;
    ARRAY(struct open_call) calls; /* the outermost first */
    bool has_exited, is_claimed;   /* the latter is for the driver */
    uint64_t waits_at;             /* the futex that blocks it, or 0 */
    uint64_t clear_tid_address, signal_stack_end;
};

/* By xsave or a signal. */
struct saved_registers {
    uint64_t address;
    struct registers registers;
};

enum question_kind {
    ASK_RESULT,    /* of the system call whose number is `subject` */
    ASK_MEMORY,    /* that it left at the address `subject` */
    ASK_PROCESSOR, /* the register `subject` after cpuid or xgetbv */
    ASK_CACHE,     /* the loader's, which is mapped at the address `subject` */
};

struct question {
    enum question_kind kind;
    uint64_t subject;
    unsigned size;
};

struct state;

/* All but `answer` and `fork` may be NULL. */
struct guide {
    /* `value` holds what the model would answer. False if the truth is not known, so that it is a variable.
     */
    bool (*answer)(void *context, struct question question, uint64_t *value);
    /* The state is about to assume that `other` is 0, although it may be 1. A copy that assumes it to be 1
     * can start the instruction again. */
    void (*fork)(void *context, struct state *state, struct value other);
    /* What a general register held before this instruction in the recorded run. */
    bool (*recall)(void *context, unsigned reg, uint64_t *value);
    /* The value of an open address in the recorded run, where a report tells it. `source` may be NO_SLOT. */
    bool (*tell_key)(void *context, struct state *state, struct value address, slot source, uint64_t *value);
    /* What is known of a value that is being loaded. It may overrule a number. */
    struct bits (*check_load)(void *context, const struct uop *uop, struct value address, struct value value);
    void (*note_access)(void *context, struct value address, unsigned size, struct value value,
                        bool is_store);
    bool prefers_recall; /* to keeping an address open */
    bool recalls_exactly;
    bool only_walks;     /* no solution is wanted in the end */
    uint64_t input_size; /* of each input, where `answer` leaves that to the model */
    void *context;
};

enum stop {
    RUNNING,
    STOP_FAULT,
    STOP_EXIT,
    STOP_CONFLICT, /* its constraints cannot be met */
    STOP_STALL,    /* the solver gave no answer */
};

/* An access through an address that could be one of several. */
struct open_access {
    struct value address, value;
    uint64_t low, high;
    bool is_store;
    uint8_t size;
    uint64_t offset;                     /* added to `address` */
    uint32_t first_change, change_count; /* of a store, among the world's */
};

struct state {
    struct world *world;
    const struct guide *guide;
    struct constraints constraints;
    struct space space;
    struct kernel kernel;
    ARRAY(struct symbolic_thread) threads;
    size_t current;
    ARRAY(struct saved_registers) saved;
    ARRAY(struct open_access) open_accesses;
    uint64_t steps, variable_count;
    uint32_t area_count;
    uint32_t unmodelled_code; /* the latest whose output had to be a variable although its input was a term */

    /* A lenient state carries on past faults and conflicts, and counts them. */
    bool is_lenient;
    uint64_t ignored_conflicts;
    bool has_leavers;   /* threads whose tids the kernel clears at a moment that no path shows */
    bool pins_pointers; /* that come from a table, which is much quicker unless it takes many retreats */
    bool maps_afar;     /* where the address is not told, since the likeliest may be told for a later one */
    bool spares_solver; /* of queries that are not needed, as after one has stalled */

    enum stop stop;
    bool blames_trouble; /* for a conflict: the reasoner's `trouble` is its cause */
    int signal;          /* of a fault, or one that the process has sent itself */
    /* The latest instruction, and whether it branches or where it jumps. */
    struct lifted_code *code;
    struct value choice;
};

/* With one thread, whose registers are zeros, and no memory. NULL if memory ran out. */
struct state *state_create(struct world *world, const struct guide *guide);
/* At the first instruction of the world's launch. */
struct state *state_launch(struct world *world, const struct guide *guide, struct error *error);
struct state *state_copy(struct state *state);
void state_free(struct state *state);

static inline struct symbolic_thread *running_thread(const struct state *state)
{
    return &state->threads.items[state->current];
}

static inline struct value *registers_of(const struct state *state)
{
    return running_thread(state)->registers.slots;
}

static inline struct terms *terms_of(const struct state *state)
{
    return &state->world->reasoner.terms;
}

/* Running */

/* The instruction at an address, or NULL. */
struct lifted_code *state_code_at(struct state *state, uint64_t address);
/* Runs one instruction of the current thread. If `choice` is then a term, call state_go. */
void state_step(struct state *state);
/* Makes the instruction that has just run lead to `address`. False if it plainly cannot. */
bool state_go(struct state *state, uint64_t address);
/* Enters the current thread's handler. False if it has none. */
bool state_deliver(struct state *state, int signal);
/* The ways in which the next instruction could raise the signal, likeliest to do so natively first. */
size_t state_ways_to_fail(struct state *state, int signal, struct value ways[3]);
size_t state_ways_to_miss(struct state *state, struct value address, unsigned protection,
                          struct value ways[3]);

/* Values. Each of these may set `stop`. */

struct value state_apply(struct state *state, enum operation operation, unsigned width, struct value a,
                         struct value b, struct value c);

static inline struct value state_apply2(struct state *state, enum operation operation, struct value a,
                                        struct value b)
{
    return state_apply(state, operation, 64, a, b, number_value(0));
}

static inline struct value state_with(struct state *state, enum operation operation, struct value a,
                                      uint64_t b)
{
    return state_apply2(state, operation, a, number_value(b));
}

static inline struct value state_not(struct state *state, struct value truth)
{
    return state_with(state, OP_XOR, truth, 1);
}

static inline struct value state_select(struct state *state, struct value truth, struct value a,
                                        struct value b)
{
    return state_apply(state, OP_SELECT, 64, a, b, truth);
}

struct value state_variable(struct state *state, enum source source, unsigned width, uint64_t favourite);
void state_assume(struct state *state, struct value value, uint64_t number);
/* Assumes what need not be true, and offers the guide the opposite. */
void state_choose(struct state *state, struct value truth);
/* False if the state has stopped. */
bool state_settle(struct state *state);
/* Chooses one value for it. `source` is the slot that holds it, or NO_SLOT. */
uint64_t state_pin(struct state *state, struct value value, slot source);
/* Whether the guide tells its value, which is then taken as known. */
bool state_take_key(struct state *state, struct value value, slot source, uint64_t *number);
/* What the slot held in the recorded run. */
bool state_recall(struct state *state, slot source, uint64_t *number);
void state_fault(struct state *state, int signal);

struct value state_condition(struct state *state, unsigned condition);
struct value state_packed_flags(struct state *state);

/* At `base` plus `displacement`. `source` is the slot that holds `base`, or NO_SLOT. */
struct value state_load(struct state *state, struct value base, slot source, int64_t displacement,
                        unsigned size);
void state_store(struct state *state, struct value base, slot source, int64_t displacement, unsigned size,
                 struct value value);

/* The register in which the instruction leaves the place of a first match, or NO_REGISTER. */
unsigned position_register(const struct lifted_code *code);
/* Whether the latest instruction was a conditional move that took one of two pointers after a comparison,
 * as in a search through a tree. Its `detail` is then its condition. */
bool has_chosen_pointer(struct state *state);

static inline unsigned moved_register(const struct lifted_code *code)
{
    return code->instruction->operands[0].number;
}

static inline struct value slot_value(const struct state *state, slot source)
{
    if (source >= SLOT_CONSTANT)
        return number_value(state->code->lifted->meaning.constants[source - SLOT_CONSTANT]);
    return source < STATE_SLOTS ? registers_of(state)[source] : state->world->temporaries[source];
}

/* For execute.c. */
/* True if nothing is left for the micro-ops to do. */
bool special_before(struct state *state);
struct value special_unknown(struct state *state, unsigned width);
void special_evaluate(struct state *state, struct value *results);
void search_string(struct state *state, const struct value inputs[4], struct value results[2]);
void save_registers(struct state *state, uint64_t address);
/* False if none were saved there. */
bool take_saved_registers(struct state *state, uint64_t address, struct registers *registers);
void run_system_call(struct state *state);
