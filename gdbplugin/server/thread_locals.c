/* Thread-local variables.
 *
 * Before version 17, GDB asks where one is. Later ones read glibc's table of them, and take a module's number
 * in it from the order in which they heard of the libraries. So the libraries are listed in the order of
 * their numbers, and an entry that GDB may take for another library's is refused. */
#include "base/util.h"
#include "gdbplugin/server/session.h"

enum {
    TABLE_OFFSET = 8, /* from the thread pointer */
    ENTRY_SIZE = 16,
    MOST_MODULES = 1024,
};

#define NO_NUMBER UINT64_MAX

void find_thread_local(struct session *session, char *arguments)
{
    int tid = parse_thread(&arguments);
    uint64_t offset = strtoull(arguments + !!*arguments, &arguments, 16);
    uint64_t link_map = strtoull(arguments + !!*arguments, NULL, 16), address = 0;
    const rv_module *module;
    for (size_t i = 0; !address && (module = rv_get_module(session->history, i)); i++)
        if (link_map ? record_of_module(session, module) == link_map : module->is_program)
            address = rv_thread_local_at(session->history, session->position, tid, module, offset);
    reply_text(&session->link, address ? "%lx" : "E01", address);
}

static int by_number(const void *left, const void *right)
{
    return compare_leading_numbers(left, right)
               ?: (int)(((const struct numbered_module *)left)->index -
                        ((const struct numbered_module *)right)->index);
}

const rv_module *module_in_order(struct session *session, size_t place)
{
    struct thread_locals *locals = &session->thread_locals;
    size_t known = locals->order.count;
    const rv_module *module;
    for (size_t i = known; (module = rv_get_any_module(session->history, i)); i++)
        if (!array_push(
                &locals->order,
                (struct numbered_module){rv_thread_local_number(session->history, module) ?: NO_NUMBER, i}))
            break;
    if (locals->order.count > known)
        array_sort(&locals->order, by_number);
    return place < locals->order.count ? rv_get_any_module(session->history, locals->order.items[place].index)
                                       : NULL;
}

/* GDB fills a gap in the numbers with the next library, and may keep it there for good. */
uint64_t check_module_numbers(struct session *session)
{
    struct thread_locals *locals = &session->thread_locals;
    uint64_t count = 0;
    const rv_module *module;
    for (size_t i = 0; (module = module_in_order(session, i)) && locals->order.items[i].number != NO_NUMBER;
         i++)
        if ((module->is_program || file_of_library(session, module)) &&
            locals->order.items[i].number != ++count)
            locals->first_mistaken = MIN(locals->first_mistaken ?: count, count);
    return locals->first_mistaken ? MIN(count, locals->first_mistaken - 1) : count;
}

static uint64_t place_of_table(struct session *session, rv_position position)
{
    return rv_read_register(session->history, position, session->tid, RV_FS_BASE).bits + TABLE_OFFSET;
}

bool is_mistaken_entry(struct session *session, uint64_t address, uint64_t size)
{
    uint64_t previous = session->thread_locals.last_word_read;
    session->thread_locals.last_word_read = size == 8 ? address : 0;
    if (size != 8 || previous % ENTRY_SIZE != TABLE_OFFSET || address % ENTRY_SIZE ||
        previous != place_of_table(session, session->position))
        return false;
    rv_value table = rv_read_value(session->history, session->position, previous, 8);
    uint64_t number =
        (address - (table.known ? table : rv_read_value(session->history, 0, previous, 8)).bits) / ENTRY_SIZE;
    return number <= MOST_MODULES && number > check_module_numbers(session);
}

bool locates_thread_locals(struct session *session, uint64_t address)
{
    uint64_t pointer = place_of_table(session, 0),
             table = rv_read_value(session->history, 0, pointer, 8).bits;
    uint64_t count = MIN(rv_read_value(session->history, 0, table - ENTRY_SIZE, 8).bits, MOST_MODULES);
    return address == pointer || (address >= table && address - table <= count * ENTRY_SIZE);
}
