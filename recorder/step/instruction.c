/* Reading each instruction before it is stepped, and noting it afterwards. */
#include "base/util.h"
#include "recorder/step/stepper.h"

enum {
    TRAP_FLAG = 0x100,
    DEBUG_CONTROL = 7,
};

static uint64_t value_of(struct user_regs_struct *registers, ZydisRegister reg)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
    return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64
               ? *user_register(registers, ZydisRegisterGetId(whole))
               : 0;
}

uint64_t operand_address(struct user_regs_struct *registers, const ZydisDecodedInstruction *instruction,
                         const ZydisDecodedOperandMem *operand)
{
    uint64_t base = operand->base == ZYDIS_REGISTER_RIP ? registers->rip + instruction->length
                                                        : value_of(registers, operand->base);
    uint64_t offset = base + value_of(registers, operand->index) * operand->scale + operand->disp.value;
    return (offset & low_bits(instruction->address_width)) +
           (operand->segment == ZYDIS_REGISTER_FS   ? registers->fs_base
            : operand->segment == ZYDIS_REGISTER_GS ? registers->gs_base
                                                    : 0);
}

/* Only for loads whose address is plain from the operand. */
static void read_true_load(struct tracee *tracee, const ZydisDecodedInstruction *instruction,
                           const ZydisDecodedOperand *operands, struct truth_record *truth)
{
    ZydisInstructionCategory category = instruction->meta.category;
    if (category == ZYDIS_CATEGORY_WIDENOP || category == ZYDIS_CATEGORY_PREFETCH ||
        category == ZYDIS_CATEGORY_BITBYTE || category == ZYDIS_CATEGORY_STRINGOP ||
        instruction->avx.mask.reg > ZYDIS_REGISTER_K0)
        return;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + instruction->operand_count;
         operand++) {
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.type != ZYDIS_MEMOP_TYPE_MEM ||
            !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ))
            continue;
        truth->load_address = operand_address(&tracee->registers, instruction, &operand->mem);
        ssize_t size = pread(tracee->process->memory, &truth->load_value, MIN(operand->size / 8, 8),
                             truth->load_address);
        truth->load_size = MAX(size, 0);
        return;
    }
}

void read_next_instruction(struct tracee *tracee)
{
    struct stepped_thread *thread = tracee->own;
    struct tracer *tracer = tracee->process->tracer;
    struct stepped_instruction *next = &thread->next;
    *next = (struct stepped_instruction){tracee->registers.rip, .truth.tid = tracee->tid};
    for (unsigned reg = 0; reg <= R_RFLAGS; reg++)
        next->truth.registers[reg] = *user_register(&tracee->registers, reg);
    ssize_t size = pread(tracee->process->memory, next->bytes, sizeof next->bytes, next->address);
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    const struct stepper *stepper = tracer->own;
    if (size <= 0 ||
        ZYAN_FAILED(ZydisDecoderDecodeFull(&stepper->decoder, next->bytes, size, &instruction, operands)))
        return;
    next->length = instruction.length;
    next->flow = flow_of(&instruction);
    next->is_system_call = instruction.mnemonic == ZYDIS_MNEMONIC_SYSCALL ||
                           (instruction.mnemonic == ZYDIS_MNEMONIC_INT && operands[0].imm.value.u == 0x80);
    next->repeats =
        instruction.meta.category == ZYDIS_CATEGORY_STRINGOP &&
        instruction.attributes & (ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE);
    next->pushes_flags = instruction.mnemonic == ZYDIS_MNEMONIC_PUSHFQ;
    next->may_branch_to_itself = next->flow == FLOW_JUMP && operands[0].imm.value.s == -instruction.length;
    if (tracer->truth)
        read_true_load(tracee, &instruction, operands, &next->truth);
}

static void hide_trap_flag(struct tracee *tracee)
{
    uint64_t flags = process_word(tracee->process, tracee->registers.rsp) & ~(uint64_t)TRAP_FLAG;
    ptrace(PTRACE_POKEDATA, tracee->tid, tracee->registers.rsp, flags);
}

static uint32_t module_at(struct tracee *tracee, uint64_t address)
{
    struct stepped_process *process = tracee->process->own;
    uint32_t module = module_log_find(&process->modules, address);
    if (module)
        return module;
    if (!array_find_range(&process->mappings, address))
        proc_read_mappings(tracee->tid, false, &process->mappings);
    const struct proc_mapping *code = array_find_range(&process->mappings, address);
    if (code)
        module_log_identify(&process->modules, tracee->process->memory, &process->mappings, code, address);
    return module_log_find(&process->modules, address);
}

void complete_instruction(struct tracee *tracee, uint64_t target)
{
    struct stepped_thread *thread = tracee->own;
    struct stepped_process *process = tracee->process->own;
    struct tracer *tracer = tracee->process->tracer;
    const struct stepped_instruction *next = &thread->next;
    thread->phase = PHASE_BETWEEN;
    if (!next->length) {
        encoder_add_gap(thread->encoder);
        return;
    }
    uint32_t module = module_at(tracee, next->address);
    code_log_enter(&process->code, next->address, module);
    code_log_note(&process->code, next->address, next->bytes, next->length);
    code_log_enter(&process->code, next->address, module); /* in case that began a generation */
    encoder_set_generation(thread->encoder, process->code.generation);
    uint64_t end = next->address + next->length;
    encoder_add_block(thread->encoder,
                      &(struct encoder_block){next->address, next->address, end, target, 1, next->flow});
    if (next->flow == FLOW_NEXT && target != end)
        encoder_add_gap(thread->encoder);
    if (next->pushes_flags)
        hide_trap_flag(tracee);
    /* After popf the kernel takes the flag that it set for the program's own, and would leave it set. */
    if (tracee->registers.eflags & TRAP_FLAG) {
        tracee->registers.eflags &= ~(uint64_t)TRAP_FLAG;
        tracee_set_registers(tracee);
    }
    if (tracer->truth && tracee->process->is_first)
        truth_add(tracer->truth, &next->truth);
    ((struct stepper *)tracer->own)->steps++;
}

bool set_breakpoint(struct tracee *tracee, uint64_t address)
{
    struct stepped_thread *thread = tracee->own;
    if (!address && !thread->has_breakpoint)
        return true;
    bool is_set = (!address || ptrace(PTRACE_POKEUSER, tracee->tid, offsetof(struct user, u_debugreg[0]),
                                      address) == 0) &&
                  ptrace(PTRACE_POKEUSER, tracee->tid, offsetof(struct user, u_debugreg[DEBUG_CONTROL]),
                         (long)!!address) == 0;
    thread->has_breakpoint = is_set && address;
    return is_set;
}
