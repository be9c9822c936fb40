/* Slips whose line lies away from the access that goes wrong. The argument names one, as a comment its line.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noipa))

struct item {
    char *name, *alias;
    long weight;
    struct item *next;
};

static volatile long sink;
static struct item *volatile favourite;

APART static void *dirty_block(size_t size)
{
    void *block = memset(malloc(size), 'x', size);
    sink = *(volatile long *)block;
    free(block);
    return malloc(size);
}

APART static void use(const struct item *item)
{
    sink = item->weight;
}

APART static void use_entry(struct item **table, long index)
{
    use(table[index]);
    sink++;
}

APART static void go_too_far(long count)
{
    struct item **table = dirty_block(count * sizeof(void *)), item = {0};
    for (long i = 0; i < count; i++)
        table[i] = &item;
    for (long i = 0; i <= count; i++) /* loop */
        use_entry(table, i);
}

APART static void set_up(struct item *item)
{
    item->weight = 1; /* initialiser */
}

APART static void destroy(struct item *item)
{
    free(item->name);
    free(item->alias);
    free(item);
    sink++;
}

APART static void destroy_all(struct item *item)
{
    for (;; item = item->next)
        destroy(item); /* destructor */
}

APART static void rename_item(struct item *item)
{
    item->alias = item->name; /* owner */
}

APART static void measure(const char *text)
{
    sink = (long)strlen(text);
}

APART static void describe(const char *optional)
{
    measure(optional); /* taker */
    sink++;
}

APART static char *copy_of(const char *text, size_t length)
{
    char *copy = dirty_block(length + 1);
    sink++;
    sink++;
    sink++;
    return memcpy(copy, text, length); /* end */
}

APART static void look_up(const long *table, unsigned count)
{
    sink = table[count - 1]; /* wrap */
}

APART static void release(struct item *item)
{
    if (--item->weight == 0)
        destroy(item);
}

APART static void remember(struct item *item)
{
    favourite = item;
}

APART static void share(struct item *item)
{
    item->weight++;
    for (int i = 0; i < 100; i++)
        sink++;
    remember(item);
    for (int i = 0; i < 100; i++)
        sink++;
    release(item);
}

int main(int argc, char **argv)
{
    static volatile unsigned none;
    struct item *item = calloc(1, sizeof *item);
    item->name = strdup("name");
    if (strcmp(argv[1], "loop") == 0)
        go_too_far(4);
    if (strcmp(argv[1], "destructor") == 0)
        destroy_all(item);
    if (strcmp(argv[1], "taker") == 0)
        describe(NULL);
    if (strcmp(argv[1], "wrap") == 0)
        look_up(&item->weight, none);
    if (strcmp(argv[1], "reference") == 0) {
        share(item);
        use(favourite->next);
    }
    if (strcmp(argv[1], "owner") == 0) {
        rename_item(item);
        destroy(item);
    }
    if (strcmp(argv[1], "initialiser") == 0) {
        set_up(item = dirty_block(sizeof *item));
        use(item->next);
    }
    for (volatile char *at = copy_of("a text that needs its end", 25); *at; at++)
        sink++;
    return *argv[argc];
}
