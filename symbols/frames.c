/* Unwind tables. */
#include "base/util.h"
#include "symbols/module_symbols.h"

/* Our number for each of DWARF's. */
static const uint8_t dwarf_registers[] = {R_RAX, R_RDX, R_RCX, R_RBX, R_RSI, R_RDI, R_RBP, R_RSP, R_R8,
                                          R_R9,  R_R10, R_R11, R_R12, R_R13, R_R14, R_R15, R_RIP};

static bool has_table(struct module_symbols *module)
{
    if (!module->has_frames && (module->frames = open_dwarf(module, module->file))) {
        dwarf_set_frame_rule_initial_value(module->frames, DW_FRAME_SAME_VAL);
        dwarf_set_frame_cfa_value(module->frames, DW_FRAME_CFA_COL3);
        /* Go has only .debug_frame. */
        if (dwarf_get_fde_list_eh(module->frames, &module->cies, &module->cie_count, &module->fdes,
                                  &module->fde_count, NULL) != DW_DLV_OK &&
            dwarf_get_fde_list(module->frames, &module->cies, &module->cie_count, &module->fdes,
                               &module->fde_count, NULL) != DW_DLV_OK)
            module->fde_count = 0;
    }
    module->has_frames = true;
    return module->fde_count;
}

static Dwarf_Fde entry_at(struct module_symbols *module, uint64_t address, Dwarf_Addr *start)
{
    Dwarf_Fde entry;
    Dwarf_Addr last;
    return has_table(module) &&
                   dwarf_get_fde_at_pc(module->fdes, address, &entry, start, &last, NULL) == DW_DLV_OK
               ? entry
               : NULL;
}

uint64_t frame_start_at(struct module_symbols *module, uint64_t address)
{
    Dwarf_Addr start;
    return entry_at(module, address, &start) ? start : 0;
}

uint64_t frame_exception_table(struct module_symbols *module, uint64_t address)
{
    enum {
        START_FIELD = 8
    };
    Dwarf_Addr start;
    Dwarf_Fde entry = entry_at(module, address, &start);
    Dwarf_Small *data;
    Dwarf_Small *bytes;
    Dwarf_Unsigned size, data_size;
    int32_t to_start, to_table;
    if (!entry ||
        dwarf_get_fde_range(entry, NULL, NULL, &bytes, &size, NULL, NULL, NULL, NULL) != DW_DLV_OK ||
        dwarf_get_fde_augmentation_data(entry, &data, &data_size, NULL) != DW_DLV_OK ||
        data_size != sizeof to_table)
        return 0;
    uint64_t offset = data - bytes;
    if (offset < START_FIELD + sizeof to_start || offset > size)
        return 0;
    memcpy(&to_start, bytes + START_FIELD, sizeof to_start);
    memcpy(&to_table, data, sizeof to_table);
    /* Both count from their own place, except that the table's is absolute in code with a fixed address. */
    uint64_t place = start - to_start - START_FIELD + offset;
    return !to_table || (!module->module->bias && to_table > 0 && (uint64_t)to_table > place)
               ? (uint32_t)to_table
               : place + to_table;
}

bool frame_range(struct module_symbols *module, size_t index, uint64_t *start, uint64_t *end)
{
    Dwarf_Addr low;
    Dwarf_Unsigned length;
    if (!has_table(module) || index >= (size_t)module->fde_count ||
        dwarf_get_fde_range(module->fdes[index], &low, &length, NULL, NULL, NULL, NULL, NULL, NULL) !=
            DW_DLV_OK)
        return false;
    *start = low;
    *end = low + length;
    return true;
}

static bool is_signal_frame(Dwarf_Fde entry)
{
    Dwarf_Cie common;
    Dwarf_Unsigned size;
    char *augmentation = NULL;
    return dwarf_get_cie_of_fde(entry, &common, NULL) == DW_DLV_OK &&
           dwarf_get_cie_info_b(common, &size, NULL, &augmentation, NULL, NULL, NULL, NULL, NULL, NULL,
                                NULL) == DW_DLV_OK &&
           augmentation && strchr(augmentation, 'S');
}

bool frame_rule_at(struct module_symbols *module, uint64_t address, struct unwind_rule *rule)
{
    Dwarf_Addr start, row;
    Dwarf_Fde entry = entry_at(module, address, &start);
    struct Dwarf_Regtable_Entry3_s columns[COUNT_OF(dwarf_registers)];
    Dwarf_Regtable3 table = {.rt3_reg_table_size = COUNT_OF(columns), .rt3_rules = columns};
    if (!entry || dwarf_get_fde_info_for_all_regs3(entry, address, &table, &row, NULL) != DW_DLV_OK)
        return false;
    *rule = (struct unwind_rule){.is_signal_frame = is_signal_frame(entry)};
    if (table.rt3_cfa_rule.dw_value_type != DW_EXPR_OFFSET || table.rt3_cfa_rule.dw_regnum >= R_GENERAL_COUNT)
        return rule->is_signal_frame;
    rule->frame_register = dwarf_registers[table.rt3_cfa_rule.dw_regnum];
    rule->frame_offset = table.rt3_cfa_rule.dw_offset;
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        bool is_plain = columns[i].dw_value_type == DW_EXPR_OFFSET;
        rule->saved[dwarf_registers[i]].offset = columns[i].dw_offset;
        rule->saved[dwarf_registers[i]].kind =
            is_plain && columns[i].dw_regnum == DW_FRAME_CFA_COL3   ? SAVED_ON_STACK
            : is_plain && columns[i].dw_regnum == DW_FRAME_SAME_VAL ? SAVED_UNCHANGED
                                                                    : SAVED_UNKNOWN;
    }
    rule->is_outermost = columns[R_RIP].dw_regnum == DW_FRAME_UNDEFINED_VAL;
    return true;
}

void free_frames(struct module_symbols *module)
{
    if (module->fde_count)
        dwarf_dealloc_fde_cie_list(module->frames, module->cies, module->cie_count, module->fdes,
                                   module->fde_count);
    if (module->frames)
        close_dwarf(module->frames);
}
