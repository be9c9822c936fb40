/* Stores a bad pointer, works on a hash table for about as many instructions as its argument says, and then
 * uses the pointer. The work is calls, allocations and stores through pointers, so that no part of it can be
 * passed over unanalysed. */
#include <stdlib.h>

enum {
    BUCKETS = 1 << 12,
    INSTRUCTIONS_A_ROUND = 100,
};

struct entry {
    struct entry *next;
    unsigned long key, count;
};

static struct entry *table[BUCKETS];
long limit = 1;
long *volatile setting = &limit;

__attribute__((noinline)) static void forget_setting(void)
{
    setting = NULL;
}

__attribute__((noinline)) static void count(unsigned long key)
{
    struct entry **link = &table[key % BUCKETS];
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    struct entry *entry = *link;
    if (!entry) {
        entry = *link = malloc(sizeof *entry);
        *entry = (struct entry){NULL, key, 0};
    }
    if (++entry->count == 2) {
        *link = entry->next;
        free(entry);
    }
}

int main(int argc, char **argv)
{
    unsigned long rounds = argc > 1 ? strtoul(argv[1], NULL, 10) / INSTRUCTIONS_A_ROUND : 0, seed = 1;
    forget_setting();
    while (rounds--) {
        seed = seed * 6364136223846793005 + 1442695040888963407;
        count(seed >> 49);
    }
    return (int)*setting;
}
