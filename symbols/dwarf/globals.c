/* Finding variables and structs by name. A module is indexed whole, the first time. */
#include <stdio.h>

#include "symbols/dwarf/entry.h"

static void add_global(struct entry entry, const char *prefix, uint32_t unit, bool is_type)
{
    const char *name = entry_string(entry, DW_AT_name);
    if (name && !is_type && entry_flag(entry, DW_AT_linkage_name))
        name = entry_full_name(entry);
    else if (name && !is_type && prefix[0])
        name = debug_text(entry.info, "%s%s", prefix, name);
    if (name)
        (void)array_push(&entry.info->globals, (struct global){name, entry_place(entry), unit, is_type});
}

static void index_entries(struct entry parent, const char *prefix, uint32_t unit, unsigned depth)
{
    for_each_child (entry, parent) {
        unsigned tag = entry_tag(entry);
        if (tag == DW_TAG_namespace && depth < MAX_ENTRY_DEPTH) {
            const char *name = entry_string(entry, DW_AT_name);
            index_entries(entry, name ? debug_text(entry.info, "%s%s::", prefix, name) : prefix, unit,
                          depth + 1);
        } else if (tag == DW_TAG_variable) {
            if (!entry_has(entry, DW_AT_declaration))
                add_global(entry, prefix, unit, false);
        } else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type) {
            if (!entry_has(entry, DW_AT_declaration))
                add_global(entry, prefix, unit, true);
        }
    }
}

static int by_name(const void *left, const void *right)
{
    const struct global *a = left, *b = right;
    return strcmp(a->name, b->name) ?: (a->unit > b->unit) - (a->unit < b->unit);
}

const struct global *debug_find_global(struct debug_info *info, const char *name, bool is_type, uint32_t unit)
{
    if (!info->has_globals) {
        info->has_globals = true;
        for (uint32_t index = 0; index < info->symbols->units.count; index++) {
            AUTO_ENTRY root = entry_of_unit(info, index);
            index_entries(root, "", index, 0);
        }
        Dwarf_Debug common = info->symbols->common.dwarf;
        for (Dwarf_Die die; next_unit(common, &die);) {
            AUTO_ENTRY root = {info, common, die};
            index_entries(root, "", UINT32_MAX - 1, 0);
        }
        array_sort(&info->globals, by_name);
    }
    const struct global *globals = info->globals.items, *best = NULL;
    bool best_is_external = false;
    for (size_t i = FIRST_WHERE(j, info->globals.count, strcmp(globals[j].name, name) >= 0);
         i < info->globals.count && strcmp(globals[i].name, name) == 0; i++) {
        if (globals[i].is_type != is_type)
            continue;
        if (globals[i].unit == unit)
            return &globals[i];
        AUTO_ENTRY entry = entry_at(info, globals[i].place);
        bool is_external = entry_flag(entry, DW_AT_external);
        if (!best || (is_external && !best_is_external)) {
            best = &globals[i];
            best_is_external = is_external;
        }
    }
    return best;
}

static const struct variable *global_in(struct debug_info *info, const char *name, uint32_t unit)
{
    struct global *global = info ? (struct global *)debug_find_global(info, name, false, unit) : NULL;
    if (global && !global->variable &&
        (global->variable = debug_own(info, malloc(sizeof *global->variable)))) {
        AUTO_ENTRY entry = entry_at(info, global->place);
        *global->variable = entry_variable(entry);
    }
    return global ? global->variable : NULL;
}

/* Tries the function's own class and namespaces, innermost first. */
const struct variable *global_near(const struct scope *scope, const char *name)
{
    while (!scope->name && scope->parent)
        scope = scope->parent;
    const char *function = scope->name ?: "";
    for (size_t length = strcspn(function, "("); length; length--) {
        char qualified[1024];
        if (length < 2 || strncmp(function + length - 2, "::", 2) != 0)
            continue;
        snprintf(qualified, sizeof qualified, "%.*s%s", (int)length, function, name);
        const struct variable *variable = global_in(scope->info, qualified, scope->unit);
        if (variable)
            return variable;
    }
    return global_in(scope->info, name, scope->unit);
}

const struct variable *symbols_global(struct symbols *symbols, const struct dump_module *module,
                                      const char *name)
{
    return module->is_program || symbols_find_in(symbols, module, name)
               ? global_in(debug_info_of(symbols, module), name, UINT32_MAX)
               : NULL;
}
