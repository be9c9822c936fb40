/* The code that shows the runtime the accesses to volatile memory: see loads.h. */
#include <linux/rseq.h>

#include "recorder/translate/cache.h"

enum {
    FIRST_X87_OPCODE = 0xd8,
    OPCODE_MOVS = 0xa4,
    OPCODE_CMPS = 0xa6,
    OPCODE_STOS = 0xaa,
    OPCODE_LODS = 0xac,
    /* These follow `flags` in a struct rseq. */
    RSEQ_NODE_ID = 20,
    RSEQ_MM_CID = 24,
    GROWTH = 6, /* of an instruction that gets another operand */
};

static bool reads_rseq(const struct generator *generator)
{
    const struct watching *watching = &generator->cache->watching;
    const struct form *form = generator->form;
    int64_t offset = read_field(generator->bytes, form->displacement);
    if (!watching->rseq_offset || !form->reads_operand || form->writes_operand ||
        is_indirect(generator->original))
        return false;
    if (form->operand.base == NO_REGISTER && form->operand.index == NO_REGISTER)
        return (uint64_t)(offset - watching->rseq_offset) < sizeof(struct rseq);
    return watching->has_rseq_readers ||
           (form->operand_size == 4 &&
            (offset == offsetof(struct rseq, cpu_id) || offset == RSEQ_NODE_ID || offset == RSEQ_MM_CID));
}

static int kind_of_operand(const struct form *form)
{
    bool can_move = form->modrm_offset && form->hidden_access != HIDDEN_ANYWHERE &&
                    form->modrm_offset + GROWTH + form->immediate.size < LONGEST_INSTRUCTION;
    /* Memory is among the sources of a masked store. */
    if (!form->reads_memory || (form->writes_operand && form->has_vector_prefix))
        return can_move && !form->written && (form->opcode & ~7) != FIRST_X87_OPCODE ? ACCESS_STORE
                                                                                     : ACCESS_ODD_STORE;
    return !can_move               ? ACCESS_ODD_LOAD
           : !form->writes_operand ? ACCESS_LOAD
           : form->is_atomic       ? ACCESS_ATOMIC
                                   : ACCESS_UPDATE;
}

/* The monitor empties the cache as it logs an unpredictable store. */
static bool has_watched_operand(const struct form *form)
{
    return form->operand.scale && form->operand.base != R_RSP && !form->is_hint && !form->is_unpredictable &&
           !form->stores_code_address &&
           (form->reads_operand || form->writes_operand || form->hidden_access == HIDDEN_ANYWHERE);
}

/* Saves the register, and has it point to the operand. */
static void take_address(struct generator *generator, int reg, struct memory *other)
{
    swap_cursor(generator, generator->form->used >> CURSOR & 1);
    save(generator, reg);
    struct memory memory = other ? *other : reach_operand(generator, reg);
    bool is_of_thread = memory.segment;
    memory.segment = 0;
    emit_address(generator->code, reg, memory);
    swap_cursor(generator, false);
    if (!is_of_thread)
        return;
    /* The thread pointer points to itself. */
    save(generator, R_RCX);
    emit_load(generator->code, R_RCX, (struct memory){NO_REGISTER, NO_REGISTER, 1, 0, SEGMENT_FS}, 8);
    emit_address(generator->code, reg, (struct memory){reg, R_RCX, 1});
    restore(generator, R_RCX);
}

/* Jumps to the next stub unless the filter rules out the address in the register. rcx is saved. */
static void filter(struct generator *generator, int reg)
{
    struct code_buffer *code = generator->code;
    emit_address(code, R_RCX, (struct memory){NO_REGISTER, reg, 1 << (16 - FILTER_GRANULE_BITS)});
    emit_store(code, in_slot(LOADS_GRANULE), R_RCX, 4);
    emit_constant(code, R_RCX, ARENA_ADDRESS + ARENA_FILTER);
    emit_load_low_word(code, R_RCX, in_slot(LOADS_GRANULE + 2));
    emit_load(code, R_RCX, at_register(R_RCX, 0), 1);
    emit_skip_if_rcx_is_zero(code, JUMP_LENGTH);
    emit_branch(code, ALWAYS, generator->cache->stubs_end.at);
}

/* For generating the next stub, in which every register is the program's. */
static struct generator begin_stub(const struct generator *generator)
{
    struct generator stub = *generator;
    stub.code = &generator->cache->stubs_end;
    stub.points = NULL;
    stub.scratch = NO_REGISTER;
    while (stub.saved)
        restore(&stub, __builtin_ctz(stub.saved));
    return stub;
}

/* Returns the displacement of the jump for running plainly. The code for the cached way comes next. */
static uint32_t call_runtime(struct generator *stub, int kind, const uint8_t *routine)
{
    /* The monitor answers ACCESS_ODD_LOAD by giving up the log, after which nothing is volatile. */
    struct stub_site site = {stub->original->address, stub->code->at, SITE_ACCESS,
                             (stub->form->operand_size ?: 1) | kind << 8, uncounted(stub)};
    cache_add_site(stub->cache, stub->code, site, routine);
    return emit_branch(stub->code, ALWAYS, stub->code->at + JUMP_LENGTH);
}

static void lead_here(const struct generator *generator, uint32_t jump)
{
    patch_branch(generator->code->arena, jump, generator->code->at);
}

/* The instruction will find its operand through a register. */
static void watch_load(struct generator *generator, bool is_filtered)
{
    const struct form *form = generator->form;
    if (is_indirect(generator->original) || generator->scratch == R_RCX)
        release_scratch(generator);
    int reg = is_indirect(generator->original) ? BRANCH_TARGET
                                               : __builtin_ctz(~(form->used | 1 << R_RSP | 1 << R_RCX));
    take_address(generator, reg, NULL);
    struct code_buffer *stubs = &generator->cache->stubs_end;
    if (is_filtered) {
        save(generator, R_RCX);
        filter(generator, reg);
    } else {
        emit_branch(generator->code, ALWAYS, stubs->at);
    }
    emit_store(stubs, in_slot(LOADS_OPERAND), reg, 8);
    struct generator stub = begin_stub(generator);
    if (is_filtered)
        restore(generator, R_RCX);
    call_runtime(&stub, ACCESS_LOAD, runtime_access);
    emit_load(stubs, reg, in_slot(LOADS_OPERAND), 8);
    emit_branch(stubs, ALWAYS, generator->code->at);
    generator->is_redirected = true;
    generator->operand_register = reg;
}

/* Leaves the generator where the instruction runs as it is, and the stub where it runs cached. */
static struct generator divert(struct generator *generator, int kind, struct memory *other)
{
    take_address(generator, R_RCX, other);
    emit_store(generator->code, in_slot(LOADS_OPERAND), R_RCX, 8);
    filter(generator, R_RCX);
    struct generator stub = begin_stub(generator);
    restore(generator, R_RCX);
    lead_here(generator, call_runtime(&stub, kind, runtime_access));
    return stub;
}

/* Those that an update writes: at most two. */
static void move_registers(struct generator *stub, bool is_back)
{
    int32_t place = LOADS_REGISTERS;
    for (unsigned left = stub->form->written; left; left &= left - 1, place += 8) {
        if (is_back)
            emit_load(stub->code, __builtin_ctz(left), in_slot(place), 8);
        else
            emit_store(stub->code, in_slot(place), __builtin_ctz(left), 8);
    }
    stub->has_changed_r11 |= is_back && stub->form->written >> CURSOR & 1;
}

static void run_cached(struct generator *stub)
{
    swap_cursor(stub, stub->form->used >> CURSOR & 1);
    move_registers(stub, false);
    int reg = free_register(stub);
    save(stub, reg);
    emit_load(stub->code, reg, in_slot(LOADS_OPERAND), 8);
    copy_with_operand(stub, at_register(reg, 0));
    restore(stub, reg);
    swap_cursor(stub, false);
}

/* A thread that must try again and again can be stopped here. */
static uint32_t mark_start(struct generator *generator)
{
    swap_cursor(generator, false);
    generator->has_stored_cursor = false;
    mark(generator, 0);
    return generator->code->at;
}

static uint32_t watch_update(struct generator *generator, int kind)
{
    uint32_t start = mark_start(generator);
    struct generator stub = divert(generator, kind, NULL);
    run_cached(&stub);
    uint32_t failed = call_runtime(&stub, kind, runtime_commit), done = emit_branch(stub.code, ALWAYS, 0);
    lead_here(&stub, failed);
    swap_cursor(&stub, stub.form->used >> CURSOR & 1);
    move_registers(&stub, true);
    swap_cursor(&stub, false);
    emit_branch(stub.code, ALWAYS, start);
    return done;
}

static void watch_store(struct generator *generator)
{
    struct generator stub = divert(generator, ACCESS_STORE, NULL);
    run_cached(&stub);
    emit_branch(stub.code, ALWAYS, generator->code->at);
}

/* The runtime copies a line at a time. */
static uint32_t watch_copy(struct generator *generator, int kind)
{
    uint32_t start = mark_start(generator);
    emit_branch(generator->code, ALWAYS, generator->cache->stubs_end.at);
    struct generator stub = begin_stub(generator);
    lead_here(generator, call_runtime(&stub, kind, runtime_access));
    uint32_t next = emit_branch(stub.code, ALWAYS, start);
    return kind == ACCESS_COPY ? next : 0;
}

static uint32_t watch_string(struct generator *generator)
{
    const struct form *form = generator->form;
    struct memory source = at_register(R_RSI, 0), target = at_register(R_RDI, 0);
    unsigned opcode = form->opcode & ~1;
    if (opcode == OPCODE_MOVS)
        return watch_copy(generator, form->is_repeated ? ACCESS_REPEATED_COPY : ACCESS_COPY);
    if (opcode == OPCODE_STOS && form->is_repeated)
        return watch_copy(generator, ACCESS_FILL);
    if (opcode == OPCODE_CMPS || opcode == OPCODE_LODS)
        divert(generator, ACCESS_ODD_LOAD, &source);
    if (opcode != OPCODE_LODS)
        divert(generator, opcode == OPCODE_STOS ? ACCESS_ODD_STORE : ACCESS_ODD_LOAD, &target);
    return 0;
}

uint32_t watch_access(struct generator *generator)
{
    const struct watching *watching = &generator->cache->watching;
    const struct form *form = generator->form;
    bool is_in_vdso =
        generator->original->address - watching->vdso.start < watching->vdso.end - watching->vdso.start;
    if (!generator->cache->counts || !(watching->filters || is_in_vdso || form->operand.segment))
        return 0;
    if (watching->filters && form->hidden_access == HIDDEN_STRING)
        return watch_string(generator);
    if (!has_watched_operand(form) || (form->operand.segment && !reads_rseq(generator)))
        return 0;
    int kind = kind_of_operand(form);
    if (kind == ACCESS_LOAD)
        watch_load(generator, !is_in_vdso && !form->operand.segment);
    else if (!watching->filters || form->operand.segment)
        return 0;
    else if (kind == ACCESS_UPDATE || kind == ACCESS_ATOMIC)
        return watch_update(generator, kind);
    else if (kind == ACCESS_STORE)
        watch_store(generator);
    else
        divert(generator, kind, NULL);
    return 0;
}

void end_access(struct generator *generator, uint32_t jump)
{
    if (generator->is_redirected && !is_indirect(generator->original))
        restore(generator, generator->operand_register);
    generator->is_redirected = false;
    if (!jump)
        return;
    swap_cursor(generator, false);
    lead_here(generator, jump);
}
