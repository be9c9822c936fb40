/* Prints a line for each lock in a dump: its thread, its kind, its address, and the functions that took it.
 */
#include <stdio.h>

#include "base/util.h"
#include "symbols/symbols.h"

int main(int argc, char **argv)
{
    static const char *const kinds[] = {
        [LOCK_MUTEX] = "mutex", [LOCK_FOR_READING] = "read", [LOCK_FOR_WRITING] = "write"};
    struct error error = {"usage: list_locks DUMP"};
    struct dump *dump = argc == 2 ? dump_open(argv[1], NULL, &error) : NULL;
    struct symbols *symbols = dump ? symbols_open(dump, &error) : NULL;
    if (!symbols) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    size_t count;
    const struct dump_lock *locks = dump_locks(dump, &count);
    for (const struct dump_lock *lock = locks; count--; lock++) {
        printf("%d %s %#lx%s", lock->tid, kinds[lock->kind], lock->address,
               lock->is_awaited ? " awaited" : "");
        uint64_t stack[32];
        size_t depth = symbols_lock_stack(symbols, lock, stack, COUNT_OF(stack));
        for (size_t i = 0; i < depth; i++)
            printf(" %s", symbols_locate_function(symbols, stack[i] - 1).function ?: "?");
        putchar('\n');
    }
    symbols_close(symbols);
    dump_close(dump);
    return 0;
}
