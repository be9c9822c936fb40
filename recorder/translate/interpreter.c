/* Runs the translator's own instructions for a stopped thread. Single steps would be slower, and if the
 * monitor were killed during one, the trap would kill the program. */
#include <elf.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/xsave.h"
#include "recorder/translate/arithmetic.h"
#include "recorder/translate/space.h"
#include "translator/decoded.h"

enum {
    DIRECTION_FLAG = 0x400,
    LOW_STATUS_FLAGS = 0xd5,
    LARGEST_XSAVE = 16384,
    LARGEST_COPY = 4096,
};

struct machine {
    struct translated_thread *thread;
    struct user_regs_struct registers; /* the tracee's stay as they are until the instruction has ended */
    struct decoded decoded;
    bool has_failed;
};

static bool is_high_byte(ZydisRegister reg)
{
    return reg >= ZYDIS_REGISTER_AH && reg <= ZYDIS_REGISTER_BH;
}

static unsigned bits_of(ZydisRegister reg)
{
    return ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, reg);
}

static uint64_t get_register(struct machine *machine, ZydisRegister reg)
{
    if (reg == ZYDIS_REGISTER_NONE || reg == ZYDIS_REGISTER_RIP)
        return reg ? machine->registers.rip : 0;
    if ((machine->has_failed |= general_register(reg) < 0))
        return 0;
    return *user_register(&machine->registers, general_register(reg)) >> 8 * is_high_byte(reg) &
           low_bits(bits_of(reg));
}

static void set_register(struct machine *machine, ZydisRegister reg, uint64_t value)
{
    if ((machine->has_failed |= general_register(reg) < 0))
        return;
    unsigned long long *whole = user_register(&machine->registers, general_register(reg));
    unsigned shift = 8 * is_high_byte(reg);
    uint64_t mask = low_bits(bits_of(reg)) << shift;
    *whole = (bits_of(reg) < 32 ? *whole & ~mask : 0) | (value << shift & mask);
}

static uint64_t address_of(struct machine *machine, const ZydisDecodedOperand *operand)
{
    const ZydisDecodedOperandMem *memory = &operand->mem;
    uint64_t offset = get_register(machine, memory->base) + memory->disp.value +
                      get_register(machine, memory->index) * memory->scale;
    uint64_t base = memory->type == ZYDIS_MEMOP_TYPE_AGEN  ? 0
                    : memory->segment == ZYDIS_REGISTER_GS ? machine->registers.gs_base
                    : memory->segment == ZYDIS_REGISTER_FS ? machine->registers.fs_base
                                                           : 0;
    return base + (offset & low_bits(machine->decoded.instruction.address_width));
}

static bool lies_within(uint64_t offset, size_t size, size_t room)
{
    return size <= room && offset <= room - size;
}

/* Where the monitor has those bytes too, or NULL. */
static uint8_t *in_shared_memory(const struct machine *machine, uint64_t address, size_t size)
{
    const struct translated_thread *thread = machine->thread;
    uint64_t in_slot = address - slot_address(thread), in_header = address - (ARENA_ADDRESS + ARENA_HEADER);
    return lies_within(in_slot, size, thread->slot_size) ? (uint8_t *)thread->slot + in_slot
           : lies_within(in_header, size, sizeof(struct header))
               ? (uint8_t *)thread->space->header + in_header
               : NULL;
}

static void load(struct machine *machine, uint64_t address, void *into, size_t size)
{
    const uint8_t *shared = in_shared_memory(machine, address, size);
    if (shared)
        memcpy(into, shared, size);
    else
        machine->has_failed |=
            process_vm_readv(machine->thread->tracee->tid, &(struct iovec){into, size}, 1,
                             &(struct iovec){(void *)address, size}, 1, 0) != (ssize_t)size;
}

/* If the monitor dies, the thread goes on from the latest store, which may come twice. */
static void store(struct machine *machine, uint64_t address, void *bytes, size_t size)
{
    if (machine->has_failed)
        return;
    tracee_set_registers(machine->thread->tracee);
    uint8_t *shared = in_shared_memory(machine, address, size);
    if (shared)
        memcpy(shared, bytes, size);
    else
        machine->has_failed |=
            process_vm_writev(machine->thread->tracee->tid, &(struct iovec){bytes, size}, 1,
                              &(struct iovec){(void *)address, size}, 1, 0) != (ssize_t)size;
}

static uint64_t get(struct machine *machine, const ZydisDecodedOperand *operand)
{
    uint64_t value = 0;
    if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
        return operand->imm.value.u + (operand->imm.is_relative ? machine->registers.rip : 0);
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        return get_register(machine, operand->reg.value);
    if (!(machine->has_failed |= operand->size > 64))
        load(machine, address_of(machine, operand), &value, operand->size / 8);
    return value;
}

static void set(struct machine *machine, const ZydisDecodedOperand *operand, uint64_t value)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER)
        set_register(machine, operand->reg.value, value);
    else
        store(machine, address_of(machine, operand), &value, operand->size / 8);
}

/* Other threads change the header too. What is left to the processor fails here. */
static bool set_if_unchanged(struct machine *machine, const ZydisDecodedOperand *operand, uint64_t old,
                             uint64_t value)
{
    void *shared = in_shared_memory(machine, address_of(machine, operand), sizeof value);
    if ((machine->has_failed |= !shared || operand->size < 32))
        return true;
    return operand->size == 64 ? __sync_bool_compare_and_swap((uint64_t *)shared, old, value)
                               : __sync_bool_compare_and_swap((uint32_t *)shared, old, value);
}

static void run_arithmetic(struct machine *machine)
{
    const ZydisDecodedInstruction *instruction = &machine->decoded.instruction;
    const ZydisDecodedOperand *target = machine->decoded.operands;
    unsigned count = instruction->operand_count_visible;
    bool is_locked = instruction->attributes & ZYDIS_ATTRIB_HAS_LOCK;
    machine->has_failed |= !count || (count == 1 && instruction->mnemonic == ZYDIS_MNEMONIC_IMUL) ||
                           (target->type == ZYDIS_OPERAND_TYPE_MEMORY && has_irregular_access(instruction));
    for (bool is_done = false; !is_done && !machine->has_failed;) {
        uint64_t old = get(machine, target + (count == 3)), result = old, flags = machine->registers.eflags;
        machine->has_failed |=
            !compute(instruction->mnemonic, target->size, &result, get(machine, target + count - 1), &flags);
        if (machine->has_failed)
            return;
        machine->registers.eflags = flags;
        is_done = !is_locked || set_if_unchanged(machine, target, old, result);
        if (!is_locked && target->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            set(machine, target, result);
    }
}

/* xchg and cmpxchg. */
static void exchange(struct machine *machine)
{
    const ZydisDecodedOperand *target = machine->decoded.operands, *source = target + 1;
    bool compares = machine->decoded.instruction.mnemonic == ZYDIS_MNEMONIC_CMPXCHG;
    if (target->type != ZYDIS_OPERAND_TYPE_MEMORY) {
        machine->has_failed = true;
        return;
    }
    uint64_t old, expected, flags = machine->registers.eflags;
    do {
        old = get(machine, target);
        expected = compares ? get(machine, target + 2) : old;
    } while (old == expected && !set_if_unchanged(machine, target, old, get(machine, source)));
    if (compares)
        compute(ZYDIS_MNEMONIC_CMP, target->size, &expected, old, &flags);
    if (!compares || old != expected)
        set(machine, compares ? target + 2 : source, old);
    machine->registers.eflags = flags;
}

/* A thread that is stopped is no longer throttled, so its mask is right already. */
static void call_system(struct machine *machine)
{
    struct user_regs_struct *registers = &machine->registers;
    void *word = in_shared_memory(machine, registers->rdi, sizeof(uint32_t));
    if (registers->rax == SYS_futex && (int)registers->rsi == FUTEX_WAKE && word)
        registers->rax = syscall(SYS_futex, word, FUTEX_WAKE, registers->rdx);
    else
        machine->has_failed |= registers->rax != SYS_rt_sigprocmask;
}

/* Of a vector or mask register, or of them all. */
static void store_vectors(struct machine *machine)
{
    const struct space *space = machine->thread->space;
    const ZydisDecodedOperand *target = machine->decoded.operands, *source = target + 1;
    uint8_t area[LARGEST_XSAVE];
    struct iovec all = {area, space->xsave_size};
    machine->has_failed |= ptrace(PTRACE_GETREGSET, machine->thread->tracee->tid, NT_X86_XSTATE, &all) != 0;
    if (machine->decoded.instruction.mnemonic == ZYDIS_MNEMONIC_XSAVE64) {
        store(machine, address_of(machine, target), area, all.iov_len);
        return;
    }
    source += machine->decoded.instruction.encoding == ZYDIS_INSTRUCTION_ENCODING_EVEX &&
              machine->decoded.instruction.operand_count_visible == 3;
    unsigned number = (uint8_t)ZydisRegisterGetId(source->reg.value);
    unsigned first =
        ZydisRegisterGetClass(source->reg.value) == ZYDIS_REGCLASS_MASK ? R_K0 + number : R_LANE(number, 0);
    uint64_t lanes[8];
    for (unsigned i = 0; i * 64 < target->size; i++)
        machine->has_failed |= !xsave_read(area, all.iov_len, space->xsave_components, first + i, lanes + i);
    store(machine, address_of(machine, target), lanes, target->size / 8);
}

static void store_string(struct machine *machine, size_t element, bool copies)
{
    struct user_regs_struct *registers = &machine->registers;
    uint8_t bytes[LARGEST_COPY];
    size_t size = MIN(registers->rcx, sizeof bytes / element) * element;
    machine->has_failed |= registers->eflags & DIRECTION_FLAG ||
                           !(machine->decoded.instruction.attributes & ZYDIS_ATTRIB_HAS_REP);
    for (size_t done = 0; done < size; done += element)
        memcpy(bytes + done, &registers->rax, element);
    if (copies)
        load(machine, registers->rsi, bytes, size);
    store(machine, registers->rdi, bytes, size);
    registers->rsi += copies ? size : 0;
    registers->rdi += size;
    if (registers->rcx -= size / element)
        registers->rip -= machine->decoded.instruction.length;
}

static void push(struct machine *machine, uint64_t value)
{
    store(machine, machine->registers.rsp -= sizeof value, &value, sizeof value);
}

static uint64_t pop(struct machine *machine)
{
    uint64_t value = 0;
    load(machine, machine->registers.rsp, &value, sizeof value);
    machine->registers.rsp += sizeof value;
    return value;
}

/* Those that have a condition in their opcode, and those that change nothing. */
static bool run_by_category(struct machine *machine)
{
    const ZydisDecodedInstruction *instruction = &machine->decoded.instruction;
    const ZydisDecodedOperand *first = machine->decoded.operands;
    bool is_met = instruction->mnemonic == ZYDIS_MNEMONIC_JRCXZ
                      ? !machine->registers.rcx
                      : condition_is_met(instruction->opcode & 0xf, machine->registers.eflags);
    switch (instruction->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        machine->has_failed |= instruction->opcode >= 0xe0 && instruction->mnemonic != ZYDIS_MNEMONIC_JRCXZ;
        machine->registers.rip = is_met ? get(machine, first) : machine->registers.rip;
        return true;
    case ZYDIS_CATEGORY_CMOV:
        set(machine, first, get(machine, first + is_met));
        return true;
    case ZYDIS_CATEGORY_SETCC:
        set(machine, first, is_met);
        return true;
    case ZYDIS_CATEGORY_NOP:
    case ZYDIS_CATEGORY_WIDENOP:
    case ZYDIS_CATEGORY_PREFETCH:
        return true;
    default:
        return false;
    }
}

static void run(struct machine *machine)
{
    struct user_regs_struct *registers = &machine->registers;
    const ZydisDecodedOperand *first = machine->decoded.operands, *second = first + 1;
    uint64_t value;
    switch (machine->decoded.instruction.mnemonic) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
        return set(machine, first, get(machine, second));
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
        return set(machine, first,
                   (int64_t)(get(machine, second) << (64 - second->size)) >> (64 - second->size));
    case ZYDIS_MNEMONIC_LEA:
        return set(machine, first, address_of(machine, second));
    case ZYDIS_MNEMONIC_BSWAP:
        return set(machine, first, __builtin_bswap64(get(machine, first)) >> (64 - first->size));
    case ZYDIS_MNEMONIC_RORX:
        value = get(machine, second);
        compute(ZYDIS_MNEMONIC_ROL, first->size, &value, -get(machine, first + 2), &(uint64_t){0});
        return set(machine, first, value);
    case ZYDIS_MNEMONIC_LAHF:
        return set_register(machine, ZYDIS_REGISTER_AH, registers->eflags);
    case ZYDIS_MNEMONIC_SAHF:
        registers->eflags ^= (registers->eflags ^ registers->rax >> 8) & LOW_STATUS_FLAGS;
        return;
    case ZYDIS_MNEMONIC_CALL:
        value = get(machine, first);
        push(machine, registers->rip);
        registers->rip = value;
        return;
    case ZYDIS_MNEMONIC_JMP:
        registers->rip = get(machine, first);
        return;
    case ZYDIS_MNEMONIC_RET:
        registers->rip = pop(machine);
        return;
    case ZYDIS_MNEMONIC_PUSH:
        return push(machine, get(machine, first));
    case ZYDIS_MNEMONIC_POP:
        return set(machine, first, pop(machine));
    case ZYDIS_MNEMONIC_RDTSC:
        value = read_clock();
        registers->rax = (uint32_t)value;
        registers->rdx = value >> 32;
        return;
    case ZYDIS_MNEMONIC_RDFSBASE:
        return set(machine, first, registers->fs_base);
    case ZYDIS_MNEMONIC_LODSB:
        set(machine, first, get(machine, second));
        registers->rsi += registers->eflags & DIRECTION_FLAG ? -1 : 1;
        return;
    case ZYDIS_MNEMONIC_MOVSB:
    case ZYDIS_MNEMONIC_MOVSQ:
        return store_string(machine, first->size / 8, true);
    case ZYDIS_MNEMONIC_STOSB:
    case ZYDIS_MNEMONIC_STOSD:
    case ZYDIS_MNEMONIC_STOSQ:
        return store_string(machine, first->size / 8, false);
    case ZYDIS_MNEMONIC_LFENCE:
    case ZYDIS_MNEMONIC_MFENCE:
    case ZYDIS_MNEMONIC_PAUSE:
        return atomic_thread_fence(memory_order_seq_cst);
    case ZYDIS_MNEMONIC_SYSCALL:
        return call_system(machine);
    case ZYDIS_MNEMONIC_XCHG:
    case ZYDIS_MNEMONIC_CMPXCHG:
        return exchange(machine);
    case ZYDIS_MNEMONIC_PUSHFQ:
        return push(machine, registers->eflags);
    case ZYDIS_MNEMONIC_CLD:
        registers->eflags &= ~(uint64_t)DIRECTION_FLAG;
        return;
    case ZYDIS_MNEMONIC_XSAVE64:
        return store_vectors(machine);
    default:
        if (machine->decoded.instruction.meta.category == ZYDIS_CATEGORY_DATAXFER ||
            machine->decoded.instruction.meta.category == ZYDIS_CATEGORY_KMASK) {
            if (!(machine->has_failed |=
                  first->type != ZYDIS_OPERAND_TYPE_MEMORY ||
                  (second->type == ZYDIS_OPERAND_TYPE_REGISTER && general_register(second->reg.value) >= 0)))
                store_vectors(machine);
        } else if (!run_by_category(machine)) {
            run_arithmetic(machine);
        }
    }
}

bool interpret(struct translated_thread *thread)
{
    struct tracee *tracee = thread->tracee;
    struct machine machine = {thread, tracee->registers};
    uint64_t offset = tracee->registers.rip - ARENA_ADDRESS;
    if (offset > ARENA_HEADER - LONGEST_INSTRUCTION ||
        !decode_instruction(thread->space->arena + offset, LONGEST_INSTRUCTION, &machine.decoded))
        return false;
    machine.registers.rip += machine.decoded.instruction.length;
    machine.registers.orig_rax = -1;
    run(&machine);
    if (!machine.has_failed)
        tracee->registers = machine.registers;
    return !machine.has_failed;
}
