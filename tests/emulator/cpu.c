/* A signal handler swaps the state in with the trap flag set, and the trap swaps it out again. */
#include "tests/emulator/cpu.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/xsave.h"

enum {
    TRAP_FLAG = 0x100,
    XSAVE_SIZE_OFFSET = 480,
};

static const int context_index[R_RFLAGS + 1] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                                REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP, REG_EFL};

static struct {
    const struct cpu_state *before;
    struct cpu_state *after;
    bool repeats, is_running, completed;
    gregset_t own_registers;
    uint8_t own_xsave[16384];
} run;

static uint64_t enabled_components;

static uint32_t xsave_size(const uint8_t *xsave)
{
    uint32_t size;
    memcpy(&size, xsave + XSAVE_SIZE_OFFSET, sizeof size);
    return size;
}

static void swap_in(greg_t *registers, uint8_t *xsave)
{
    memcpy(run.own_registers, registers, sizeof run.own_registers);
    memcpy(run.own_xsave, xsave, xsave_size(xsave));
    for (unsigned reg = 0; reg <= R_RFLAGS; reg++)
        registers[context_index[reg]] = run.before->registers[reg];
    registers[REG_EFL] |= TRAP_FLAG;
    for (unsigned reg = R_K0; reg < R_ALL_COUNT; reg++) {
        struct xsave_place place = xsave_place_of(reg, xsave_size(xsave), enabled_components);
        if (place.size) {
            memcpy(xsave + place.offset, &run.before->registers[reg], place.size);
            xsave[XSAVE_HEADER] |= 1 << place.component;
        }
    }
}

static void swap_out(greg_t *registers, uint8_t *xsave)
{
    for (unsigned reg = 0; reg <= R_RFLAGS; reg++)
        run.after->registers[reg] = registers[context_index[reg]];
    run.after->registers[R_RFLAGS] &= ~(uint64_t)TRAP_FLAG;
    for (unsigned reg = R_K0; reg < R_ALL_COUNT; reg++)
        xsave_read(xsave, xsave_size(xsave), enabled_components, reg, &run.after->registers[reg]);
    memcpy(registers, run.own_registers, sizeof run.own_registers);
    memcpy(xsave, run.own_xsave, xsave_size(run.own_xsave));
}

static void on_signal(int signal, siginfo_t *info, void *opaque)
{
    mcontext_t *context = &((ucontext_t *)opaque)->uc_mcontext;
    if (signal == SIGUSR1) {
        swap_in(context->gregs, (uint8_t *)context->fpregs);
        run.is_running = true;
        return;
    }
    if (!run.is_running)
        abort();
    run.completed = signal == SIGTRAP && info->si_code == TRAP_TRACE;
    if (run.completed && run.repeats && context->gregs[REG_RIP] == CODE_ADDRESS)
        return;
    swap_out(context->gregs, (uint8_t *)context->fpregs);
    run.is_running = false;
}

void cpu_prepare(void)
{
    static uint8_t stack[1 << 18];
    uint32_t low, high;
    __asm__("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    enabled_components = (uint64_t)high << 32 | low;
    if (mmap((void *)CODE_ADDRESS, 0x3000, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED ||
        mprotect((void *)CODE_ADDRESS, 0x1000, PROT_READ | PROT_WRITE | PROT_EXEC) ||
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL))
        abort();
    const int signals[] = {SIGUSR1, SIGTRAP, SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i],
                  &(struct sigaction){.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
}

bool cpu_has_register(unsigned reg)
{
    return reg < R_GENERAL_COUNT || (reg >= R_K0 && xsave_place_of(reg, 4096, enabled_components).size);
}

bool cpu_run(const uint8_t *bytes, size_t length, bool repeats, const struct cpu_state *before,
             struct cpu_state *after)
{
    memcpy((void *)CODE_ADDRESS, bytes, length);
    memcpy((void *)SCRATCH_ADDRESS, before->memory, SCRATCH_SIZE);
    run.before = before;
    run.after = after;
    run.repeats = repeats;
    raise(SIGUSR1);
    memcpy(after->memory, (void *)SCRATCH_ADDRESS, SCRATCH_SIZE);
    return run.completed;
}
