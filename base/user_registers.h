/* Our register numbers in the kernel's layout, which cores and ptrace share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/user.h>

#include "base/registers.h"

/* `reg` is below R_K0. */
static inline unsigned long long *user_register(struct user_regs_struct *registers, unsigned reg)
{
#define AT(name) offsetof(struct user_regs_struct, name)
    static const uint8_t offsets[R_K0] = {
        AT(rax), AT(rcx), AT(rdx), AT(rbx), AT(rsp), AT(rbp), AT(rsi), AT(rdi),    AT(r8),      AT(r9),
        AT(r10), AT(r11), AT(r12), AT(r13), AT(r14), AT(r15), AT(rip), AT(eflags), AT(fs_base), AT(gs_base)};
#undef AT
    return (unsigned long long *)((char *)registers + offsets[reg]);
}

static inline void general_registers(struct user_regs_struct registers, uint64_t general[R_GENERAL_COUNT])
{
    for (unsigned reg = 0; reg < R_GENERAL_COUNT; reg++)
        general[reg] = *user_register(&registers, reg);
}

/* The kernel's own results for a system call that was interrupted, which never reach the program. */
enum {
    RESTART_SYSTEM = -512,
    RESTART_UNLESS_HANDLED = -514,
    RESTART_BLOCK = -516,
    SYSTEM_CALL_LENGTH = 2,
};

static inline bool is_restart_result(int64_t result)
{
    return result <= RESTART_SYSTEM && result >= RESTART_BLOCK;
}
