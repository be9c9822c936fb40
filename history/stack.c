/* Call stacks. The path gives the frames that were entered or left in the window, and unwind tables the rest.
 */
#include "base/util.h"
#include "history/modules.h"
#include "symbols/unwind.h"

struct stack {
    struct history *history;
    uint32_t thread;
    struct stack_frame *frames;
    size_t count, capacity;
    size_t passing; /* so many of its innermost frames are left before the end */
};

static bool is_known(struct partial_value partial)
{
    return partial.known == UINT64_MAX;
}

struct past_memory {
    struct history *history;
    step_id step;
    bool lasts; /* the frame is still there at the end */
};

/* Where the past is unknown the core will do, so a frame that lasts is not worth a search. */
static bool read_saved_word(const void *context, uint64_t address, uint64_t *value)
{
    const struct past_memory *past = context;
    struct partial_value word =
        (past->lasts ? history_memory_nearby : history_memory)(past->history, past->step, address, 8);
    if (!is_known(word))
        word = history_memory(past->history, past->history->timeline.step_count, address, 8);
    *value = word.value;
    return is_known(word);
}

/* What unwinding gives is inferred, and what it leaves alone keeps its trust. */
static bool apply_rule(const struct unwind_rule *rule, struct past_memory past,
                       struct partial_value *registers)
{
    struct frame_registers frame = {0};
    for (unsigned reg = 0; reg <= R_RIP; reg++) {
        frame.values[reg] = registers[reg].value;
        frame.known |= (unsigned)is_known(registers[reg]) << reg;
    }
    if (!unwind_by_rule(rule, &(struct stack_memory){read_saved_word, &past}, &frame))
        return false;
    for (unsigned reg = 0; reg <= R_RIP; reg++)
        if (frame.replaced >> reg & 1)
            registers[reg] =
                (struct partial_value){frame.values[reg], frame.known >> reg & 1 ? UINT64_MAX : 0};
    return true;
}

static bool unwind_frame(const struct stack *stack, step_id step, struct partial_value *registers,
                         bool *is_interrupted)
{
    struct unwind_rule rule;
    uint64_t pc = registers[R_RIP].value;
    const struct dump_module *module = history_module_at(stack->history, step, pc - !*is_interrupted);
    if (!symbols_unwind_rule_in(stack->history->symbols, module, pc - !*is_interrupted, &rule)) {
        /* Only after a call to nowhere is the return address known to be on top. */
        if (!*is_interrupted || module || dump_region_at(stack->history->dump, pc))
            return false;
        rule = (struct unwind_rule){R_RSP, 8, .saved[R_RIP] = {SAVED_ON_STACK, -8},
                                    .saved[R_RBP] = {SAVED_UNCHANGED}};
    }
    *is_interrupted = rule.is_signal_frame;
    return apply_rule(&rule, (struct past_memory){stack->history, step, stack->count > stack->passing},
                      registers);
}

bool history_unwind_frame(struct history *history, step_id step, struct partial_value *registers,
                          bool *is_interrupted)
{
    return is_known(registers[R_RIP]) &&
           unwind_frame(&(struct stack){history}, step, registers, is_interrupted);
}

/* Adds the callers of the function that runs at `step`. */
static void unwind(struct stack *stack, step_id step)
{
    struct partial_value registers[R_RIP + 1];
    for (unsigned reg = 0; reg <= R_RIP; reg++)
        registers[reg] = history_register(stack->history, stack->thread, reg, step);
    for (bool is_interrupted = true;
         is_known(registers[R_RIP]) && unwind_frame(stack, step, registers, &is_interrupted);) {
        stack->frames[stack->count - 1].address = registers[R_RSP];
        const struct dump_region *code = dump_region_at(stack->history->dump, registers[R_RIP].value);
        const struct dump_module *module = history_module_at(stack->history, step, registers[R_RIP].value);
        if (stack->count == stack->capacity || !is_known(registers[R_RIP]) ||
            !((code && code->flags & REGION_EXECUTE) || (module && module->is_unloaded)))
            return;
        stack->frames[stack->count++] = (struct stack_frame){registers[R_RIP].value, .call = NO_INDEX};
    }
}

/* Or unknown, if it would take the analysis of another segment. */
static struct partial_value rsp_near(const struct stack *stack, step_id step, step_id other)
{
    return history_is_near(stack->history, step, other)
               ? history_register(stack->history, stack->thread, R_RSP, other)
               : (struct partial_value){0};
}

static struct partial_value address_by_rule(const struct stack *stack, step_id step)
{
    struct history *history = stack->history;
    uint64_t pc = stack->frames[0].pc;
    struct unwind_rule rule;
    if (!symbols_unwind_rule_in(history->symbols, history_module_at(history, step, pc), pc, &rule) ||
        rule.is_signal_frame || rule.is_outermost)
        return (struct partial_value){0};
    struct partial_value base = history_register(history, stack->thread, rule.frame_register, step);
    return is_known(base) ? (struct partial_value){base.value + rule.frame_offset, UINT64_MAX,
                                                   base.exact == UINT64_MAX ? UINT64_MAX : 0, base.assumption}
                          : (struct partial_value){0};
}

static struct partial_value address_of(const struct stack *stack, step_id step, const struct frame *frame)
{
    const struct timeline *timeline = &stack->history->timeline;
    const struct thread *thread = &timeline->threads.items[stack->thread];
    struct partial_value address = {0};
    if (frame->call != NO_INDEX)
        address = rsp_near(stack, step, timeline_step_of(timeline, thread, frame->call));
    if (!is_known(address) && frame->end != NO_INDEX) {
        address = rsp_near(stack, step, timeline_step_of(timeline, thread, frame->end) + 1);
        address.exact = 0;
    }
    return is_known(address) || stack->count > 1 || frame->is_signal ? address : address_by_rule(stack, step);
}

/* Adds those that the path shows. Returns the outermost if the stack goes on beyond it, and otherwise NULL.
 */
static const struct frame *add_frames_of_path(struct stack *stack, step_id step, const struct frames *calls)
{
    const struct timeline *timeline = &stack->history->timeline;
    const struct thread *thread = &timeline->threads.items[stack->thread];
    struct partial_value rsp = history_register(stack->history, stack->thread, R_RSP, step);
    const struct frame *frame = frames_at(calls, timeline_index_at(timeline, thread, step));
    for (bool is_exact = true, in_doubt = false; frame->parent != NO_FRAME;
         frame = frames_parent(calls, frame)) {
        struct partial_value address = address_of(stack, step, frame);
        is_exact &=
            !frame->is_doubtful && frame->call != NO_INDEX && frame->call >= thread->path.guessed_count;
        in_doubt |= frame->is_doubtful;
        /* The jump left more frames than it seemed to. */
        if (in_doubt && is_known(address) && is_known(rsp) && address.value <= rsp.value)
            continue;
        rsp = address;
        in_doubt = false;
        struct stack_frame *inner = &stack->frames[stack->count - 1];
        inner->address = address;
        inner->call = frame->call == NO_INDEX ? NO_INDEX : timeline_step_of(timeline, thread, frame->call);
        stack->passing = frame->end == NO_INDEX ? stack->passing : stack->count;
        if (stack->count == stack->capacity || !frame->return_address)
            return NULL;
        stack->frames[stack->count++] =
            (struct stack_frame){frame->return_address, .call = NO_INDEX, .is_exact = is_exact};
    }
    return frame;
}

/* Unwinding from the top passes the same frames, and may go on beyond them. */
static void complete_from_top(struct stack *stack, step_id step, bool goes_on)
{
    size_t wanted = goes_on ? stack->capacity : 0;
    for (size_t i = 0; i < stack->count && !goes_on; i++)
        wanted = is_known(stack->frames[i].address) ? wanted : i + 1;
    AUTO_FREE struct stack_frame *unwound = wanted ? calloc(wanted, sizeof *unwound) : NULL;
    struct stack other = {stack->history, stack->thread, unwound, 1, wanted, stack->passing};
    if (!unwound)
        return;
    unwind(&other, step);
    for (size_t i = 0; i < MIN(stack->count, other.count) && (!i || unwound[i].pc == stack->frames[i].pc);
         i++)
        if (!is_known(stack->frames[i].address))
            stack->frames[i].address = unwound[i].address;
    if (other.count > stack->count &&
        (stack->count == 1 || unwound[stack->count - 1].pc == stack->frames[stack->count - 1].pc)) {
        stack->frames[stack->count - 1].address = unwound[stack->count - 1].address;
        memcpy(stack->frames + stack->count, unwound + stack->count,
               (other.count - stack->count) * sizeof *unwound);
        stack->count = other.count;
    }
}

size_t history_stack(struct history *history, uint32_t number, step_id step, struct stack_frame *frames,
                     size_t capacity)
{
    const struct timeline *timeline = &history->timeline;
    const struct thread *thread = &timeline->threads.items[number];
    struct partial_value pc = history_register(history, number, R_RIP, step);
    if (!capacity || !is_known(pc))
        return 0;
    struct stack stack = {history, number, frames, 1, capacity};
    frames[0] = (struct stack_frame){pc.value, .call = NO_INDEX, .is_exact = pc.exact == UINT64_MAX};
    const struct frames *calls = history->held_frames =
        history_frames(history, number, timeline_index_at(timeline, thread, step));
    const struct frame *root = add_frames_of_path(&stack, step, calls);
    history->held_frames = NULL;
    bool root_lasts = root && root == &calls->frames.items[calls->last_root];
    step_id last_run = timeline_step_of(timeline, thread, calls->last_index_in_root);
    stack.passing = root && !root_lasts ? SIZE_MAX : stack.passing;
    bool unwinds_root = root_lasts && is_known(rsp_near(&stack, step, last_run));
    size_t shown = stack.count;
    complete_from_top(&stack, step, root && !unwinds_root);
    if (unwinds_root || (root_lasts && stack.count == shown && last_run > step))
        unwind(&stack, last_run);
    return stack.count;
}
