#include "schedule/spin.h"

#include "base/util.h"
#include "recorder/ptrace/tracer.h"

enum {
    WATCHED_STEPS = 400,
    ARITHMETIC_FLAGS = 0x8d5,
};

struct memory_copy copy_memory(const struct process *process, struct next_access access)
{
    struct memory_copy copy = {access.address};
    ssize_t size = pread(process->memory, copy.bytes, MIN(access.size, sizeof copy.bytes), access.address);
    copy.size = MAX(size, 0);
    return copy;
}

void spin_start(struct spin_watch *watch)
{
    watch->steps_left = WATCHED_STEPS;
    watch->age = watch->span = 0;
}

/* The translator leaves them alone while the thread waits. */
static bool read_vectors(struct tracee *tracee, struct user_fpregs_struct *vectors)
{
    bool is_read = hold_thread(tracee) && ptrace(PTRACE_GETFPREGS, tracee->tid, 0, vectors) == 0;
    resume_held(tracee->process);
    return is_read;
}

static bool has_come_back(struct spin_watch *watch, struct tracee *tracee, struct user_regs_struct registers)
{
    for (unsigned reg = 0; reg <= R_RIP; reg++)
        if (*user_register(&watch->registers, reg) != *user_register(&registers, reg))
            return false;
    for (const struct memory_copy *old = watch->stores; old < watch->stores + watch->store_count; old++) {
        struct memory_copy now = copy_memory(tracee->process, (struct next_access){old->address, old->size});
        if (memcmp(now.bytes, old->bytes, old->size) != 0)
            return false;
    }
    struct user_fpregs_struct vectors;
    return !((watch->registers.eflags ^ registers.eflags) & ARITHMETIC_FLAGS) &&
           read_vectors(tracee, &vectors) &&
           memcmp(vectors.xmm_space, watch->vectors.xmm_space, sizeof vectors.xmm_space) == 0 &&
           memcmp(vectors.st_space, watch->vectors.st_space, sizeof vectors.st_space) == 0;
}

static void note_store(struct spin_watch *watch, const struct process *process, struct next_access access)
{
    for (size_t i = 0; i < watch->store_count; i++)
        if (watch->stores[i].address == access.address && watch->stores[i].size >= access.size)
            return;
    if (watch->store_count == SPIN_STORES)
        watch->steps_left = 0;
    else
        watch->stores[watch->store_count++] = copy_memory(process, access);
}

/* Brent's method: the state to compare with is renewed at doubling distances. */
bool spin_is_seen(struct spin_watch *watch, struct tracee *tracee, struct user_regs_struct registers,
                  struct next_access access)
{
    watch->steps_left--;
    if (watch->age && has_come_back(watch, tracee, registers))
        return true;
    if (watch->age == watch->span) {
        watch->span = 2 * watch->span + 1;
        watch->age = watch->store_count = 0;
        watch->registers = registers;
        read_vectors(tracee, &watch->vectors);
    }
    watch->age++;
    if (access.writes)
        note_store(watch, tracee->process, access);
    return false;
}
