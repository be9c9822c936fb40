#include "recorder/ptrace/old_filters.h"

#include <errno.h>
#include <linux/audit.h>
#include <linux/seccomp.h>
#include <sys/ptrace.h>

#include "base/util.h"
#include "recorder/ptrace/proc.h"

/* Kernels before 5.9 give only the mode. */
static uint64_t count_filters(int tid)
{
    CLEANUP(free_bytes) byte_array status = {0};
    proc_read(tid, "status", &status);
    return proc_status_number(&status, "Seccomp_filters", 10) ?: !!proc_status_number(&status, "Seccomp", 10);
}

static bool is_listed(const old_filters *filters, const struct sock_filter *rules, size_t count)
{
    array_for_each (filter, filters)
        if (filter->len == count && memcmp(filter->filter, rules, count * sizeof *rules) == 0)
            return true;
    return false;
}

bool old_filters_read(old_filters *filters, int tid, struct error *error)
{
    uint64_t count = count_filters(tid);
    /* As in a container, whose filter all its processes have. */
    if (count == count_filters(getpid()))
        return true;
    for (uint64_t index = 0; index < count; index++) {
        AUTO_FREE struct sock_filter *rules = calloc(BPF_MAXINSNS, sizeof *rules);
        if (!rules || !array_reserve(filters, 1))
            return FAIL_NO_MEMORY(error);
        long length = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, rules);
        if (length <= 0)
            return FAIL(error, "its seccomp filter might kill it for the translator's system calls, and only "
                               "root can read that filter; or start it under `reverse record`");
        if (!is_listed(filters, rules, length))
            filters->items[filters->count++] = (struct sock_fprog){length, TAKE(rules)};
    }
    return true;
}

static uint32_t compute(unsigned operation, uint32_t left, uint32_t right)
{
    switch (operation) {
    case BPF_ADD:
        return left + right;
    case BPF_SUB:
        return left - right;
    case BPF_MUL:
        return left * right;
    case BPF_DIV:
        return left / right;
    case BPF_OR:
        return left | right;
    case BPF_AND:
        return left & right;
    case BPF_XOR:
        return left ^ right;
    case BPF_LSH:
        return left << right % 32;
    case BPF_RSH:
        return left >> right % 32;
    default:
        return -left;
    }
}

static uint32_t rules_to_skip(struct sock_filter rule, uint32_t left, uint32_t right)
{
    unsigned test = BPF_OP(rule.code);
    bool holds = test == BPF_JEQ   ? left == right
                 : test == BPF_JGT ? left > right
                 : test == BPF_JGE ? left >= right
                                   : left & right;
    return test == BPF_JA ? rule.k : holds ? rule.jt : rule.jf;
}

/* The kernel has checked every offset and jump. */
static uint32_t verdict_of(const struct sock_filter *next, const struct seccomp_data *call)
{
    uint32_t accumulator = 0, index = 0, memory[BPF_MEMWORDS] = {0};
    for (;;) {
        struct sock_filter rule = *next++;
        uint32_t operand = BPF_SRC(rule.code) == BPF_X ? index : rule.k;
        unsigned class = BPF_CLASS(rule.code), mode = BPF_MODE(rule.code);
        if (class == BPF_RET)
            return BPF_RVAL(rule.code) == BPF_A ? accumulator : rule.k;
        if ((rule.code == (BPF_LD | BPF_W | BPF_ABS) &&
             rule.k - offsetof(struct seccomp_data, instruction_pointer) < sizeof(uint64_t)) ||
            (class == BPF_ALU && BPF_OP(rule.code) == BPF_DIV && !operand))
            return SECCOMP_RET_KILL;
        if (class == BPF_LD && mode == BPF_ABS)
            memcpy(&accumulator, (const uint8_t *)call + rule.k, sizeof accumulator);
        else if (class == BPF_LD || class == BPF_LDX)
            *(class == BPF_LD ? &accumulator : &index) = mode == BPF_MEM   ? memory[rule.k]
                                                         : mode == BPF_LEN ? sizeof *call
                                                                           : rule.k;
        else if (class == BPF_ST || class == BPF_STX)
            memory[rule.k] = class == BPF_ST ? accumulator : index;
        else if (class == BPF_ALU)
            accumulator = compute(BPF_OP(rule.code), accumulator, operand);
        else if (class == BPF_JMP)
            next += rules_to_skip(rule, accumulator, operand);
        else if (BPF_MISCOP(rule.code) == BPF_TAX)
            index = accumulator;
        else
            accumulator = index;
    }
}

bool old_filters_allow(const old_filters *filters, long number, const uint64_t arguments[6])
{
    struct seccomp_data call = {(int)number, AUDIT_ARCH_X86_64};
    memcpy(call.args, arguments, sizeof call.args);
    array_for_each (filter, filters) {
        uint32_t action = verdict_of(filter->filter, &call) & SECCOMP_RET_ACTION_FULL;
        if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
            return false;
    }
    return true;
}
