/* Between places and addresses, and the breakpoints at them. */
#include "base/util.h"
#include "recorder/step/stepper.h"
#include "schedule/scheduler.h"
#include "symbols/symbols.h"

const struct loaded_module *loaded_module_at(const struct scheduler *scheduler, uint64_t address)
{
    array_for_each (module, &scheduler->modules)
        if (address >= module->start && address < module->end)
            return module;
    return NULL;
}

static void add_module(struct scheduler *scheduler, const struct proc_mapping *mapping)
{
    CLEANUP(elf_file_close) struct elf_file file = {0};
    uint32_t magic = process_word(scheduler->process, mapping->start);
    if (memcmp(&magic, ELFMAG, SELFMAG) != 0)
        return;
    struct loaded_module module = {mapping->start, mapping->end, strdup(mapping->path)};
    if (!module.path)
        return;
    module.name = basename(module.path);
    if (elf_file_open(module.path, &file))
        memcpy(module.build_id, file.build_id, sizeof module.build_id);
    if (!array_push(&scheduler->modules, module))
        free(module.path);
}

void read_modules(struct scheduler *scheduler)
{
    CLEANUP(proc_free_mappings) proc_mappings mappings = {0};
    array_for_each (thread, &scheduler->threads)
        if ((*thread)->tracee && !mappings.count)
            proc_read_mappings((*thread)->tid, false, &mappings);
    array_for_each (module, &scheduler->modules)
        free(module->path);
    scheduler->modules.count = 0;
    array_for_each (mapping, &mappings) {
        if (scheduler->modules.count && mapping->has_file &&
            strcmp(array_last(&scheduler->modules).path, mapping->path) == 0)
            array_last(&scheduler->modules).end = mapping->end;
        else if (mapping->has_file && !mapping->file_offset && !mapping->shared)
            add_module(scheduler, mapping);
    }
}

const struct loaded_module *module_named(const struct scheduler *scheduler, const char *name)
{
    array_for_each (module, &scheduler->modules)
        if (strcmp(module->name, name) == 0)
            return module;
    return NULL;
}

uint64_t address_of_place(const struct scheduler *scheduler, const struct code_place *place)
{
    const struct loaded_module *module = module_named(scheduler, place->name);
    if (module)
        return place->offset < module->end - module->start ? module->start + place->offset : 0;
    uint64_t function = 0;
    array_for_each (thread, &scheduler->threads)
        if ((*thread)->tracee) {
            function = find_symbol((*thread)->tid, place->name);
            break;
        }
    return function ? function + place->offset : 0;
}

uint32_t place_of_address(struct scheduler *scheduler, uint64_t address)
{
    const struct loaded_module *module = loaded_module_at(scheduler, address);
    if (!module)
        return 0;
    if (scheduler->is_trial)
        schedule_note_build(scheduler->names, module->name, module->build_id);
    return schedule_place(scheduler->names, module->name, address - module->start);
}

bool check_build(const struct scheduler *scheduler, const char *name, struct error *error)
{
    const struct loaded_module *module = module_named(scheduler, name);
    const char *id = schedule_build_id(scheduler->names, name);
    return !module || !id[0] || strcasecmp(id, module->build_id) == 0 ||
           FAIL(error, "%s is another build: its id is %s, not %s", module->path,
                module->build_id[0] ? module->build_id : "missing", id);
}

uint32_t point_at(const struct scheduler *scheduler, uint64_t address)
{
    return (map_get(&scheduler->points, address) ?: 1) - 1;
}

void set_point(struct scheduler *scheduler, uint64_t address, uint32_t point)
{
    if (address && map_put(&scheduler->points, address, point + 1))
        control_stop_at(scheduler->process, address, point);
}

struct next_access read_next_access(struct scheduler *scheduler, struct scheduled_thread *thread)
{
    struct user_regs_struct *registers = &thread->registers;
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ssize_t size = pread(scheduler->process->memory, bytes, sizeof bytes, registers->rip);
    ZydisDecodedInstruction instruction;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (size <= 0 ||
        ZYAN_FAILED(ZydisDecoderDecodeFull(&scheduler->decoder, bytes, size, &instruction, operands)) ||
        instruction.meta.category == ZYDIS_CATEGORY_WIDENOP ||
        instruction.meta.category == ZYDIS_CATEGORY_PREFETCH)
        return (struct next_access){0};
    struct next_access access = {0};
    for (const ZydisDecodedOperand *operand = operands; operand < operands + instruction.operand_count;
         operand++) {
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY || operand->mem.type != ZYDIS_MEMOP_TYPE_MEM ||
            access.writes)
            continue;
        access.size = operand->size / 8;
        access.reads = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ;
        access.writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        access.is_atomic =
            instruction.attributes & ZYDIS_ATTRIB_HAS_LOCK || instruction.mnemonic == ZYDIS_MNEMONIC_XCHG;
        bool pushes = access.writes && operand->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN &&
                      operand->mem.base == ZYDIS_REGISTER_RSP;
        access.address = operand_address(registers, &instruction, &operand->mem) - (pushes ? access.size : 0);
    }
    return access;
}
