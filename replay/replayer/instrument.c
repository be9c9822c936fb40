/* What each mode adds to the code. None of it changes the flags. */
#include "replay/replayer/code.h"
#include "replay/replayer/shadow.h"

enum {
    /* longjmp and exceptions jump within this many instructions of setting rsp. */
    STACK_SWITCH_REACH = 5,
};

static void store_number(struct code_buffer *code, struct memory target, uint64_t number)
{
    emit_store_constant(code, target, number);
    target.displacement += 4;
    emit_store_constant(code, target, number >> 32);
}

/* With rcx at the end of the trace. */
static void move_trace(struct code_buffer *code, int distance)
{
    emit_address(code, R_RCX, at_register(R_RCX, distance));
    emit_store(code, in_slot(SLOT_TRACE), R_RCX, 8);
}

void instrument_block(struct generator *generator)
{
    if (generator->cache->instrumentation.mode != MODE_PATH)
        return;
    save(generator, R_RCX);
    emit_load(generator->code, R_RCX, in_slot(SLOT_TRACE), 8);
    emit_store_constant(generator->code, at_register(R_RCX, 0), generator->cache->blocks.count - 1);
    move_trace(generator->code, sizeof(uint32_t));
    restore(generator, R_RCX);
}

static bool follows_switch(const struct generator *generator)
{
    for (unsigned back = 1; back < STACK_SWITCH_REACH && back <= generator->count; back++)
        if (generator->plan->forms[generator->count - back]->switches_stack)
            return true;
    return false;
}

/* With rcx free, and the address in rdx. */
static void trace_frame(const struct generator *generator, struct code_buffer *code,
                        enum replayed_frame_kind kind)
{
    emit_load(code, R_RCX, in_slot(SLOT_TRACE), 8);
    emit_store(code, at_register(R_RCX, offsetof(struct traced_frame, counter)), CURSOR, 4);
    emit_store_constant(code, at_register(R_RCX, offsetof(struct traced_frame, kind)),
                        kind | follows_switch(generator) << 16);
    emit_store(code, at_register(R_RCX, offsetof(struct traced_frame, address)), BRANCH_TARGET, 8);
    move_trace(code, sizeof(struct traced_frame));
}

/* With rcx free. The cursor lends its register, and comes back from the frame, which is the quickest way. */
static void trace_call(struct generator *generator)
{
    struct code_buffer *code = generator->code;
    emit_load(code, R_RCX, in_slot(SLOT_TRACE), 8);
    emit_store(code, at_register(R_RCX, 0), CURSOR, 8);
    emit_constant(code, CURSOR, -end_of(generator->original));
    emit_store(code, at_register(R_RCX, offsetof(struct traced_frame, address)), CURSOR, 8);
    emit_load(code, CURSOR, at_register(R_RCX, 0), 8);
    move_trace(code, sizeof(struct traced_frame));
}

static void trace_return(struct generator *generator)
{
    struct code_buffer *code = generator->code, *stubs = &generator->cache->stubs_end;
    emit_load(code, R_RCX, in_slot(SLOT_TRACE), 8);
    emit_load(code, R_RCX, at_register(R_RCX, -(int)sizeof(uint64_t)), 8);
    emit_address(code, R_RCX, (struct memory){R_RCX, BRANCH_TARGET, 1});
    emit_skip_if_rcx_is_zero(code, JUMP_LENGTH);
    emit_branch(code, ALWAYS, stubs->at);
    emit_load(code, R_RCX, in_slot(SLOT_TRACE), 8);
    move_trace(code, -(int)sizeof(struct traced_frame));
    trace_frame(generator, stubs, REPLAYED_RETURN);
    emit_branch(stubs, ALWAYS, code->at);
}

void instrument_indirect_branch(struct generator *generator)
{
    if (generator->cache->instrumentation.mode != MODE_FRAMES)
        return;
    if (generator->form->flow == FLOW_INDIRECT_CALL)
        trace_call(generator);
    else if (generator->form->flow == FLOW_RETURN)
        trace_return(generator);
    else if (follows_switch(generator))
        trace_frame(generator, generator->code, REPLAYED_JUMP);
}

static void trace_row(struct generator *generator)
{
    struct code_buffer *code = generator->code;
    swap_cursor(generator, false);
    store_number(code, in_slot(SLOT_ADDRESS), generator->original->address);
    save(generator, R_RSP);
    emit_load(code, R_RSP, in_slot(SLOT_OWN_STACK), 8);
    emit_call(code, arena_offset(trace_registers));
    restore(generator, R_RSP);
}

static void trace_access(struct generator *generator)
{
    const struct form *form = generator->form;
    struct code_buffer *code = generator->code;
    uint64_t kind = form->is_atomic ? REPLAYED_ATOMIC : form->writes_operand ? REPLAYED_STORE : REPLAYED_LOAD;
    save(generator, R_RCX);
    save(generator, R_RDX);
    swap_cursor(generator, form->used >> CURSOR & 1);
    struct memory memory = reach_operand(generator, R_RDX);
    bool is_thread_local = memory.segment;
    memory.segment = 0;
    emit_address(code, R_RDX, memory);
    if (is_thread_local) {
        emit_load(code, R_RCX, in_slot(SLOT_FS_BASE), 8);
        emit_address(code, R_RDX, (struct memory){R_RDX, R_RCX, 1});
    }
    swap_cursor(generator, false);
    emit_load(code, R_RCX, in_slot(SLOT_TRACE), 8);
    emit_store(code, at_register(R_RCX, 0), R_RDX, 8);
    emit_constant(code, R_RDX,
                  generator->original->address | (uint64_t)form->operand_size << 48 | kind << 56);
    emit_store(code, at_register(R_RCX, sizeof(uint64_t)), R_RDX, 8);
    emit_store(code, at_register(R_RCX, offsetof(struct replayed_access, step)), CURSOR, 4);
    emit_store_constant(code, at_register(R_RCX, offsetof(struct replayed_access, thread)),
                        -uncounted(generator));
    move_trace(code, sizeof(struct replayed_access));
    restore(generator, R_RCX);
    restore(generator, R_RDX);
}

/* The search then looks at the instruction itself. Returns the exit, whose `resume` is yet to be set. */
static struct exit *exit_to_search(struct generator *generator, struct code_buffer *code)
{
    struct exit exit = {generator->original->address, .unrun = -uncounted(generator)};
    uint32_t number = generate_exit(generator->cache, code, exit);
    generator->has_stored_cursor = false;
    return &generator->cache->exits.items[number];
}

static void always_exit(struct generator *generator)
{
    swap_cursor(generator, false);
    struct exit *exit = exit_to_search(generator, generator->code);
    exit->resume = generator->code->at;
}

/* Leaves in rcx, which is saved, the low half of the address less `base`. The address is `offset` from the
 * register, or with NO_REGISTER the operand's. */
static void take_address(struct generator *generator, int reg, int offset, uint64_t base)
{
    struct code_buffer *code = generator->code;
    swap_cursor(generator, reg == NO_REGISTER && generator->form->used >> CURSOR & 1);
    struct memory memory = reg == NO_REGISTER ? reach_operand(generator, R_RCX) : at_register(reg, offset);
    int32_t displacement = (int32_t)(memory.displacement - base);
    bool may_move = generator->cache->instrumentation.mode == MODE_SEARCH;
    emit_address(code, R_RCX,
                 (struct memory){memory.base, memory.index, memory.scale, may_move ? INT32_MAX : displacement,
                                 .is_narrow = true});
    if (may_move)
        cache_set_watching(generator->cache, code->at - sizeof displacement, displacement);
    if (memory.segment) {
        save(generator, R_RDX);
        emit_load(code, R_RDX, in_slot(SLOT_FS_BASE), 8);
        emit_address(code, R_RCX, (struct memory){R_RCX, R_RDX, 1, .is_narrow = true});
        restore(generator, R_RDX);
    }
    swap_cursor(generator, false);
}

/* Leaves zero in rcx if that fits in `size` bytes. */
static void compare_address(struct generator *generator, int reg, int offset, uint64_t base, unsigned size)
{
    take_address(generator, reg, offset, base);
    emit_clear_bottom(generator->code, R_RCX, size);
}

/* The watched addresses are the first of one window of 2^8 or 2^16 bytes, and the last of another. */
static void watch_address(struct generator *generator, int reg, int offset, unsigned size)
{
    struct replay_range watched = generator->cache->instrumentation.memory;
    struct code_buffer *code = generator->code, *stubs = &generator->cache->stubs_end;
    uint64_t first = watched.start - (size - 1);
    if (watched.end - first > UINT16_MAX) {
        always_exit(generator);
        return;
    }
    unsigned window = watched.end - first > UINT8_MAX ? 2 : 1;
    save(generator, R_RCX);
    compare_address(generator, reg, offset, first, window);
    emit_rare_branch_if_rcx_is_zero(code, stubs->at);
    uint32_t missed = code->at;
    restore(generator, R_RCX);

    struct generator aside = *generator;
    aside.code = stubs;
    emit_load(stubs, R_RCX, in_slot(SLOT_SAVED(R_RCX)), 8);
    compare_address(&aside, reg, offset, watched.end - (UINT64_C(1) << 8 * window), window);
    emit_skip_if_rcx_is_zero(stubs, JUMP_LENGTH);
    emit_branch(stubs, ALWAYS, missed);
    emit_load(stubs, R_RCX, in_slot(SLOT_SAVED(R_RCX)), 8);
    exit_to_search(generator, stubs)->resume = code->at;
}

static void watch(struct generator *generator)
{
    const struct instrumentation *wanted = &generator->cache->instrumentation;
    const struct form *form = generator->form;
    bool may_access = (wanted->reads && form->reads_memory) || (wanted->writes && form->writes_memory);
    if (is_wanted_code(wanted, generator->original->address) ||
        (may_access && form->hidden_access >= HIDDEN_STRING)) {
        always_exit(generator);
        return;
    }
    if ((wanted->reads && form->reads_operand) || (wanted->writes && form->writes_operand))
        watch_address(generator, NO_REGISTER, 0, form->operand_size);
    if (wanted->writes && form->hidden_access == HIDDEN_PUSH)
        watch_address(generator, R_RSP, -8, 8);
    if (wanted->reads && (form->hidden_access == HIDDEN_POP || form->hidden_access == HIDDEN_LEAVE))
        watch_address(generator, form->hidden_access == HIDDEN_POP ? R_RSP : R_RBP, 0, 8);
}

static struct memory in_shadow(int reg, unsigned offset)
{
    return (struct memory){reg, NO_REGISTER, 1, (int32_t)(AREA_SHADOW - arena_offset(&slot) + offset),
                           SEGMENT_GS};
}

/* Most stores that meet poison are only the first to their bytes. That is noted without leaving the code,
 * which goes on at `resume`. For any other it falls through. */
static void note_first_store(const struct generator *generator, uint32_t resume)
{
    struct code_buffer *stubs = &generator->cache->stubs_end;
    struct generator aside = *generator;
    unsigned total = generator->form->operand_size, size = total % 4 ? 1 : 4;
    aside.code = stubs;
    take_address(&aside, NO_REGISTER, 0, 0);
    save(&aside, R_RDX);
    emit_move(stubs, R_RDX, R_RCX, 4);
    emit_short_jump(stubs, JUMP_LENGTH);
    uint32_t giving_up = stubs->at;
    struct code_buffer later = *stubs;
    stubs->at += JUMP_LENGTH;
    for (unsigned offset = 0; offset < total; offset += size) {
        emit_load(stubs, R_RCX, in_shadow(R_RDX, offset), size);
        emit_narrow_address(
            stubs, R_RCX, at_register(R_RCX, size == 4 ? -0x01010101 * POISON_UNWRITTEN : -POISON_UNWRITTEN));
        emit_skip_if_rcx_is_zero(stubs, JUMP_LENGTH);
        emit_branch(stubs, ALWAYS, giving_up);
        if (size == 4)
            emit_store_constant(stubs, in_shadow(R_RDX, offset), POISON_NONE);
        else
            emit_store_byte(stubs, in_shadow(R_RDX, offset), POISON_NONE);
    }
    restore(&aside, R_RDX);
    restore(&aside, R_RCX);
    emit_branch(stubs, ALWAYS, resume);
    emit_branch(&later, ALWAYS, stubs->at);
    restore(&aside, R_RDX);
    restore(&aside, R_RCX);
}

/* Of a vector that is loaded, the two ends will do. */
static void check_shadow(struct generator *generator)
{
    const struct form *form = generator->form;
    struct code_buffer *code = generator->code, *stubs = &generator->cache->stubs_end;
    unsigned size = 1 << (31 - __builtin_clz(MIN(form->operand_size, 8))), last = form->operand_size - size;
    save(generator, R_RCX);
    for (unsigned offset = 0;; offset = form->writes_operand ? MIN(offset + size, last) : last) {
        if (offset)
            emit_load(code, R_RCX, in_slot(SLOT_SAVED(R_RCX)), 8);
        take_address(generator, NO_REGISTER, 0, -(uint64_t)offset);
        emit_load(code, R_RCX, in_shadow(R_RCX, 0), size);
        emit_skip_if_rcx_is_zero(code, JUMP_LENGTH);
        emit_branch(code, ALWAYS, stubs->at);
        if (offset == last)
            break;
    }
    restore(generator, R_RCX);
    emit_load(stubs, R_RCX, in_slot(SLOT_SAVED(R_RCX)), 8);
    if (form->writes_operand)
        note_first_store(generator, code->at);
    exit_to_search(generator, stubs)->resume = code->at;
}

static void check_heap(struct generator *generator)
{
    static const int arguments[] = {R_RDI, R_RSI, R_RDX};
    const struct form *form = generator->form;
    bool may_reach_heap = form->operand.base != R_RSP && !form->operand.segment &&
                          (form->operand.base != NO_REGISTER || form->operand.index != NO_REGISTER);
    if (form->flow != FLOW_RETURN &&
        (is_wanted_code(&generator->cache->instrumentation, generator->original->address) ||
         (form->hidden_access == HIDDEN_STRING && form->writes_memory)))
        always_exit(generator);
    else if (((form->reads_operand && !form->is_masked) || form->writes_operand) && may_reach_heap &&
             !form->is_hint)
        check_shadow(generator);
    for (size_t i = 0;
         i < COUNT_OF(arguments) && is_indirect(generator->original) && form->flow != FLOW_RETURN; i++)
        emit_store(generator->code, in_slot(offsetof(struct slot, arguments) + 8 * i), arguments[i], 8);
}

void instrument_instruction(struct generator *generator)
{
    enum mode mode = generator->cache->instrumentation.mode;
    if (mode == MODE_REGISTERS) {
        trace_row(generator);
    } else if (mode == MODE_ACCESSES && (generator->form->reads_operand || generator->form->writes_operand)) {
        trace_access(generator);
    } else if (mode == MODE_SEARCH) {
        watch(generator);
    } else if (mode == MODE_HEAP) {
        check_heap(generator);
    } else if (mode == MODE_ALLOCATOR && generator->form->flow == FLOW_RETURN) {
        always_exit(generator);
    } else if (mode == MODE_FRAMES && generator->form->flow == FLOW_CALL) {
        swap_cursor(generator, false);
        save(generator, R_RCX);
        trace_call(generator);
        restore(generator, R_RCX);
    }
}
