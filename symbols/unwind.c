#include "symbols/unwind.h"

#include "base/cursor.h"
#include "linux/signal_frame.h"

static bool is_known(const struct frame_registers *registers, unsigned reg)
{
    return registers->known >> reg & 1;
}

static void replace(struct frame_registers *registers, unsigned reg, bool has_value, uint64_t value)
{
    registers->values[reg] = has_value ? value : 0;
    registers->known = (registers->known & ~(1U << reg)) | (unsigned)has_value << reg;
    registers->replaced |= 1U << reg;
}

static void restore(struct frame_registers *registers, unsigned reg, const struct stack_memory *memory,
                    uint64_t address)
{
    uint64_t word = 0;
    bool is_read = memory->read(memory->context, address, &word);
    replace(registers, reg, is_read, word);
}

static bool unwind_signal(const struct stack_memory *memory, struct frame_registers *registers)
{
    if (!is_known(registers, R_RSP))
        return false;
    uint64_t context = registers->values[R_RSP];
    for (unsigned reg = 0; reg <= R_RIP; reg++)
        restore(registers, reg, memory, context + signal_context_offset(reg));
    return true;
}

bool unwind_by_rule(const struct unwind_rule *rule, const struct stack_memory *memory,
                    struct frame_registers *registers)
{
    if (rule->is_signal_frame)
        return unwind_signal(memory, registers);
    uint64_t address = registers->values[rule->frame_register] + rule->frame_offset;
    if (rule->is_outermost || !is_known(registers, rule->frame_register) ||
        (is_known(registers, R_RSP) && address <= registers->values[R_RSP]))
        return false;
    for (unsigned reg = 0; reg <= R_RIP; reg++)
        if (rule->saved[reg].kind == SAVED_ON_STACK)
            restore(registers, reg, memory, address + rule->saved[reg].offset);
        else if (rule->saved[reg].kind != SAVED_UNCHANGED || reg == R_RIP)
            replace(registers, reg, false, 0);
    replace(registers, R_RSP, true, address);
    return true;
}

static bool read_lock_word(const void *context, uint64_t address, uint64_t *word)
{
    const struct dump_lock *lock = context;
    struct cursor stack = cursor_over(lock->stack, lock->stack_size);
    return cursor_take(&stack, address - lock->rsp) && cursor_read(&stack, word, sizeof *word);
}

size_t symbols_lock_stack(struct symbols *symbols, const struct dump_lock *lock, uint64_t *return_addresses,
                          size_t most)
{
    struct frame_registers registers = {{[R_RSP] = lock->rsp, [R_RBP] = lock->rbp, [R_RIP] = lock->rip},
                                        1 << R_RSP | 1 << R_RBP | 1 << R_RIP};
    size_t count = 0;
    for (uint64_t rip; (rip = registers.values[R_RIP]) && count < most;) {
        return_addresses[count++] = rip;
        struct unwind_rule rule;
        /* What a signal interrupted has no return address. */
        if (!symbols_unwind_rule(symbols, rip - 1, &rule) || rule.is_signal_frame ||
            !unwind_by_rule(&rule, &(struct stack_memory){read_lock_word, lock}, &registers))
            break;
    }
    return count;
}
