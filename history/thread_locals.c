/* Where glibc keeps a thread's copy of a module's thread-local variables. */
#include "history/history.h"

enum {
    TABLE_OFFSET = 8, /* from the thread pointer */
    ENTRY_SIZE = 16,
};

static uint64_t core_word(struct history *history, uint64_t address)
{
    uint64_t value;
    return dump_read(history->dump, address, &value, sizeof value) == sizeof value ? value : 0;
}

static uint64_t known(struct partial_value value)
{
    return value.known == UINT64_MAX ? value.value : 0;
}

/* glibc describes its private structures to debuggers as {bits, count, offset}. */
static uint64_t field_of_link_map(struct history *history, const struct dump_module *module, const char *name)
{
    uint32_t field[3];
    uint64_t descriptor = symbols_find(history->symbols, name);
    if (!descriptor || !module->link_map ||
        dump_read(history->dump, descriptor, field, sizeof field) != sizeof field)
        return 0;
    return core_word(history, module->link_map + field[2]);
}

/* By the thread's own table: 0 if that does not tell, and UINT64_MAX if it has no block yet. */
static uint64_t listed_block(struct history *history, uint32_t thread, step_id step, uint64_t id)
{
    uint64_t base = known(history_register(history, thread, R_FS_BASE, step));
    uint64_t table = base ? known(history_memory(history, step, base + TABLE_OFFSET, 8)) : 0;
    uint64_t count = table ? known(history_memory(history, step, table - ENTRY_SIZE, 8)) : 0;
    if (id > count)
        return count ? UINT64_MAX : 0;
    struct partial_value block = history_memory(history, step, table + ENTRY_SIZE * id, 8);
    return block.known == UINT64_MAX ? block.value ?: UINT64_MAX : 0;
}

/* The blocks of the program and of the libraries that it began with lie equally far below every thread's
 * pointer. 0 for any other module. */
static uint64_t static_distance(struct history *history, const struct dump_module *module)
{
    if (!module->is_program) {
        int64_t distance = field_of_link_map(history, module, "_thread_db_link_map_l_tls_offset");
        return distance > 0 ? distance : 0;
    }
    step_id end = history->timeline.step_count;
    uint64_t block = listed_block(history, 0, end, 1);
    return block && block != UINT64_MAX ? known(history_register(history, 0, R_FS_BASE, end)) - block : 0;
}

uint64_t history_thread_local_number(struct history *history, const struct dump_module *module)
{
    bool is_static = module->is_program && !module->link_map;
    return is_static ? 1 : field_of_link_map(history, module, "_thread_db_link_map_l_tls_modid");
}

uint64_t history_thread_local(struct history *history, uint32_t thread, step_id step,
                              const struct dump_module *module, uint64_t offset)
{
    step_id end = history->timeline.step_count;
    struct partial_value base = history_register(history, thread, R_FS_BASE, step);
    if (base.known != UINT64_MAX)
        base = history_register(history, thread, R_FS_BASE, end);
    if (!module || !known(base))
        return 0;
    uint64_t distance = static_distance(history, module);
    if (distance)
        return base.value - distance + offset;
    uint64_t id = history_thread_local_number(history, module);
    uint64_t block =
        id ? listed_block(history, thread, step, id) ?: listed_block(history, thread, end, id) : 0;
    return block && block != UINT64_MAX ? block + offset : 0;
}
