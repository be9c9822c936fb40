/* Unwinding the copy of the stack that was made as a lock was taken. */
#include "base/cursor.h"
#include "symbols/symbols.h"

static bool read_word(const struct dump_lock *lock, uint64_t address, uint64_t *word)
{
    struct cursor stack = cursor_over(lock->stack, lock->stack_size);
    return cursor_take(&stack, address - lock->rsp) && cursor_read(&stack, word, sizeof *word);
}

size_t symbols_lock_stack(struct symbols *symbols, const struct dump_lock *lock, uint64_t *return_addresses,
                          size_t most)
{
    uint64_t rip = lock->rip, rsp = lock->rsp, rbp = lock->rbp;
    bool knows_rbp = true;
    size_t count = 0;
    while (rip && count < most) {
        return_addresses[count++] = rip;
        struct unwind_rule rule;
        if (!symbols_unwind_rule(symbols, rip - 1, &rule) || rule.is_signal_frame || rule.is_outermost ||
            rule.saved[R_RIP].kind != SAVED_ON_STACK ||
            !(rule.frame_register == R_RSP || (rule.frame_register == R_RBP && knows_rbp)))
            break;
        rsp = (rule.frame_register == R_RSP ? rsp : rbp) + rule.frame_offset;
        if (!read_word(lock, rsp + rule.saved[R_RIP].offset, &rip))
            break;
        if (rule.saved[R_RBP].kind != SAVED_UNCHANGED)
            knows_rbp = rule.saved[R_RBP].kind == SAVED_ON_STACK &&
                        read_word(lock, rsp + rule.saved[R_RBP].offset, &rbp);
    }
    return count;
}
