#include "linux/signal_frame.h"

#include <stddef.h>
#include <ucontext.h>

#include "base/registers.h"

unsigned signal_context_offset(unsigned reg)
{
    static const uint8_t places[R_RFLAGS + 1] = {
        REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_EFL,
    };
    return offsetof(ucontext_t, uc_mcontext.gregs) + sizeof(greg_t) * places[reg];
}
