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
};

static bool is_known(struct partial_value partial)
{
    return partial.known == UINT64_MAX;
}

struct past_memory {
    struct history *history;
    uint32_t step;
};

/* The frames being unwound are still there at the end, so the core will do where the past is unknown. */
static bool read_saved_word(const void *context, uint64_t address, uint64_t *value)
{
    const struct past_memory *past = context;
    struct partial_value word = history_memory(past->history, past->step, address, 8);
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

static bool unwind_frame(const struct stack *stack, uint32_t step, struct partial_value *registers,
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
    return apply_rule(&rule, (struct past_memory){stack->history, step}, registers);
}

bool history_unwind_frame(struct history *history, uint32_t step, struct partial_value *registers,
                          bool *is_interrupted)
{
    return is_known(registers[R_RIP]) &&
           unwind_frame(&(struct stack){history}, step, registers, is_interrupted);
}

/* Adds the callers of the function that runs at `step`. */
static void unwind(struct stack *stack, uint32_t step)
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

static struct partial_value address_of(const struct stack *stack, const struct thread *thread,
                                       const struct frame *frame)
{
    const struct timeline *timeline = &stack->history->timeline;
    struct partial_value address = {0};
    if (frame->call != NO_INDEX)
        address = history_register(stack->history, stack->thread, R_RSP,
                                   timeline_step_of(timeline, thread, frame->call));
    if (!is_known(address) && frame->end != NO_INDEX) {
        address = history_register(stack->history, stack->thread, R_RSP,
                                   timeline_step_of(timeline, thread, frame->end) + 1);
        address.exact = 0;
    }
    return address;
}

size_t history_stack(struct history *history, uint32_t number, uint32_t step, struct stack_frame *frames,
                     size_t capacity)
{
    const struct timeline *timeline = &history->timeline;
    const struct thread *thread = &timeline->threads.items[number];
    const struct frames *calls = &history->frames.items[number];
    struct partial_value pc = history_register(history, number, R_RIP, step);
    if (!capacity || !is_known(pc))
        return 0;
    struct stack stack = {history, number, frames, 1, capacity};
    frames[0] = (struct stack_frame){pc.value, .call = NO_INDEX, .is_exact = pc.exact == UINT64_MAX};
    struct partial_value rsp = history_register(history, number, R_RSP, step);
    uint32_t at = frames_at(calls, timeline_index_at(timeline, thread, step));
    bool is_exact = true, in_doubt = false;
    for (const struct frame *frame; (frame = &calls->frames.items[at])->parent != NO_INDEX;
         at = frame->parent) {
        struct partial_value address = address_of(&stack, thread, frame);
        is_exact &=
            !frame->is_doubtful && frame->call != NO_INDEX && frame->call >= thread->path.guessed_count;
        in_doubt |= frame->is_doubtful;
        /* The jump left more frames than it seemed to. */
        if (in_doubt && is_known(address) && is_known(rsp) && address.value <= rsp.value)
            continue;
        rsp = address;
        in_doubt = false;
        frames[stack.count - 1].address = address;
        frames[stack.count - 1].call =
            frame->call == NO_INDEX ? NO_INDEX : timeline_step_of(timeline, thread, frame->call);
        if (stack.count == capacity || !frame->return_address)
            return stack.count;
        frames[stack.count++] =
            (struct stack_frame){frame->return_address, .call = NO_INDEX, .is_exact = is_exact};
    }
    if (at == calls->last_root) {
        uint32_t index = calls->last_index_in_root;
        uint32_t last_run = timeline_step_of(timeline, thread, index);
        if (last_run >= history->analysis->first_step &&
            is_known(history_register(history, number, R_RSP, last_run))) {
            unwind(&stack, last_run);
            return stack.count;
        }
    }
    /* Unwinding from the top passes the same frames, and goes on beyond them. */
    AUTO_FREE struct stack_frame *unwound = calloc(capacity, sizeof *unwound);
    struct stack other = {history, number, unwound, 1, capacity};
    if (unwound)
        unwind(&other, step);
    if (other.count > stack.count &&
        (stack.count == 1 || unwound[stack.count - 1].pc == frames[stack.count - 1].pc)) {
        frames[stack.count - 1].address = unwound[stack.count - 1].address;
        memcpy(frames + stack.count, unwound + stack.count, (other.count - stack.count) * sizeof *frames);
        stack.count = other.count;
    }
    return stack.count;
}
