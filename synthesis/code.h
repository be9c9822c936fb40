/* The control-flow graph of a dump's code, recovered as it is needed. Unwind tables say where functions lie,
 * and disassembly does the rest. When memory runs out the graph notes it in `failed`, and lacks some parts.
 */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "emulator/lift/decode.h"
#include "history/frame_size.h"

struct function;

/* An instruction. */
struct vertex {
    uint64_t address;
    const struct lifted *lifted;
    struct function *function;
    uint64_t slot;       /* the fixed address from which a call or jump loads its destination, or 0 */
    int32_t stack_depth; /* how far rsp lies below rbp before it, or UNKNOWN_DEPTH */
    uint32_t visit;      /* the latest walk that passed it */
    bool falls_through;  /* for a call: if that returns */
    bool is_landing_pad; /* or may be one */
    bool is_nop;
    bool is_padding;    /* a nop that nothing leads to */
    bool is_jumped_to;  /* from within its function */
    bool is_listed;     /* in a jump table, or its address is taken */
    bool is_table_jump; /* it goes to a listed instruction */
    bool is_tail_jump;  /* it may leave through a pointer */
};

struct edge {
    uint64_t target;
    const struct vertex *source;
};

typedef ARRAY(struct edge) edge_list;
typedef ARRAY(const struct vertex *) vertex_list;
typedef ARRAY(uint64_t) address_list;

struct function {
    uint64_t start, end;
    ARRAY(struct vertex) vertices;
    edge_list jumps; /* the direct ones, by target */
    vertex_list indirect_jumps;
    address_list listed; /* some may lie in the function's cold part */
    bool is_wild;        /* it has a jump whose targets were not found, which may be anywhere in it */
};

/* What may run between the call of some address and its return, apart from further calls. */
struct reach {
    uint64_t entry;
    vertex_list returns;
    edge_list crossings;    /* from one function to another, or through a slot */
    vertex_list tail_jumps; /* whose destination is not fixed */
    bool is_partial;        /* it leads to code that is missing, or not understood */
};

/* The frame began where a register plus an offset points. */
struct frame_rule {
    uint8_t reg; /* NO_REGISTER if the unwind table does not say */
    int32_t offset;
};

/* Bytes that look like a call or a jump. */
typedef ARRAY(struct suspect { uint64_t target, end; }) suspect_list;

struct code {
    struct dump *dump;
    struct symbols *symbols;
    struct lifter *lifter;
    struct decoder *decoder;
    ARRAY(struct module_code *) modules;
    suspect_list stubs; /* of all modules, by target */
    bool has_stubs;
    ARRAY(struct reach *) reaches;
    struct map reach_of_entry;
    ARRAY(struct frame_rule) rules;
    struct map rule_of_address;
    uint32_t visit;
    uint64_t work; /* instructions decoded or walked */
    bool failed;
};

bool code_open(struct code *code, struct dump *dump, struct symbols *symbols, struct error *error);
void code_close(struct code *code);

/* Use it as `if (code_grew(code, array_push(...)))`. */
static inline bool code_grew(struct code *code, bool grew)
{
    code->failed |= !grew;
    return grew;
}

/* Each is NULL if neither an unwind table nor a symbol covers the address, or the code is missing. */
struct function *code_function(struct code *code, uint64_t address);
struct vertex *code_vertex(struct code *code, uint64_t address);
/* The instruction that ends at `address`. */
const struct vertex *code_vertex_before(struct code *code, uint64_t address);
/* The call that `address` returns from, or NULL. */
const struct vertex *code_call_before(struct code *code, uint64_t address);

/* Adds the direct calls to `address` in its module, or the direct jumps to it from other functions. */
void code_find_sources(struct code *code, uint64_t address, bool calls, vertex_list *sources);

/* Adds the stubs of any module's PLT that lead to `address`. */
void code_find_stubs(struct code *code, uint64_t address, vertex_list *stubs);

const struct reach *code_reach(struct code *code, uint64_t entry);
void reach_free(struct reach *reach);
/* Where a call goes, unless that may differ from one time to the next; or 0. */
uint64_t code_callee(struct code *code, const struct vertex *call);
/* What the core holds at an address, or 0. */
uint64_t code_word(struct code *code, uint64_t address);
bool code_is_executable(const struct code *code, uint64_t address);
struct frame_rule code_frame_rule(struct code *code, uint64_t address);
/* Whether the return address is on top of the stack there, as far as the unwind table says. */
bool code_has_no_frame(struct code *code, uint64_t address);

struct function *function_read(struct code *code, uint64_t start, uint64_t end);
void function_free(struct function *function);
struct vertex *function_vertex(const struct function *function, uint64_t address);
/* The index of the first of the function's jumps to `target` or beyond. */
size_t function_jumps_to(const struct function *function, uint64_t target);
bool vertex_decode(struct code *code, const struct vertex *vertex, struct instruction *instruction);

/* `constants` has the addresses that the function names. */
void find_jump_tables(struct code *code, struct function *function, const address_list *constants);
void find_landing_pads(struct code *code, struct function *function);
/* rsp in the body of a function that aligns its stack, given where its frame began; or 0. */
uint64_t stack_after_prologue(struct code *code, const struct function *function, uint64_t frame);
