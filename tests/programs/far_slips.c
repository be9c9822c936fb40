/* Slips whose first misuse of the heap is in another function. The argument names one, and a comment its
 * line. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noipa))

struct item {
    long count;
    char *name;
    struct item *next;
    long *values, *spare;
};

static volatile long sink;
static struct item *volatile pool, *volatile shelf[2];

APART static void work(void)
{
    for (int i = 0; i < 50; i++)
        sink++;
}

APART static void *dirty_block(size_t size, int byte)
{
    void *block = memset(malloc(size), byte, size);
    sink = *(volatile long *)block;
    free(block);
    return malloc(size);
}

APART static struct item *new_item(void)
{
    struct item *item = pool ?: calloc(1, sizeof *item);
    pool = item->next;
    item->count = 1;
    item->name = malloc(8);
    return item;
}

APART static void release(struct item *item)
{
    if (--item->count)
        return;
    free(item->name);
    item->next = pool;
    pool = item;
}

APART static void copy_entry(void)
{
    shelf[1] = shelf[0]; /* pooled */
}

/* The item has two more lives before its name is used while it is free. */
APART static void outlive(void)
{
    shelf[0] = new_item();
    work();
    copy_entry();
    work();
    release(shelf[1]);
    for (int i = 0; i < 2; i++, work())
        release(new_item());
    sink = (unsigned char)*shelf[0]->name;
}

APART static void drop(void *block)
{
    free(block);
    work();
}

/* The second free takes the block of another. */
APART static void free_stale(void)
{
    static char *volatile stale, *volatile victim;
    free(stale = malloc(40)); /* stale */
    victim = malloc(40);
    drop(stale);
    sink = (unsigned char)*victim;
}

APART static void put(struct item *item, char *name)
{
    item->name = name;
}

APART static void hand_over(struct item *from, struct item *to)
{
    put(to, from->name); /* moved */
    sink++;
}

APART static void move_name(struct item *from, struct item *to)
{
    drop(malloc(100));
    hand_over(from, to);
    drop(from->name);
    sink = (unsigned char)*to->name;
}

APART static void *array_of(size_t size)
{
    return size ? malloc(size) : NULL;
}

APART static void sum(const struct item *item)
{
    sink = item->values[item->count]; /* empty */
}

APART static void take_slot(struct item *item)
{
    item->spare--; /* departure */
}

APART static void fill_slot(struct item *item)
{
    *item->spare = 1;
}

APART static void set_count(struct item *item, long count)
{
    item->count = count; /* limit */
}

APART static void fill(struct item *item)
{
    for (long i = 0; i < item->count; i++)
        ((volatile long *)item->values)[i] = i;
}

APART static void set_flags(volatile char *flags)
{
    flags[20] = 0; /* earlier */
}

APART static void obey(const volatile char *flag, struct item *item)
{
    set_count(item, 3);
    if (*flag)
        set_count(item, 6);
    for (int i = 0; i < 10; i++)
        work();
    fill(item);
}

APART static void set_up(struct item *item)
{
    item->next = NULL; /* freeing */
}

APART static void compare(int which)
{
    const struct item *left = shelf[which], *right = shelf[!which];
    work();
    sink = left->count - right->count + (left == right);
}

static struct item *volatile borrowed;

APART static void borrow(struct item *item)
{
    borrowed = item; /* borrowed */
}

/* As an interpreter's, the object lies in no block, and only a part of it is freed. */
APART static void lend(void)
{
    static struct item object;
    object.count = 1;
    object.name = malloc(8);
    shelf[0] = &object;
    work();
    borrow(shelf[0]);
    work();
    release(shelf[0]);
    sink = (unsigned char)*borrowed->name;
}

static int failures;

APART static long square(long number)
{
    return number * number + 1; /* status */
}

APART static void expect(long got, long wanted)
{
    if (got != wanted) {
        work();
        failures++;
    }
}

static inline void give_back(void *block)
{
    if (block)
        free(block);
}

static inline void *resize(void *block, size_t size)
{
    return realloc(block, size ?: 1);
}

static inline void free_all(struct item *item)
{
    for (; item; item = ((volatile struct item *)item)->next)
        free(item); /* chain */
}

APART static void retire(struct item *item)
{
    give_back(item->name); /* inlined */
    work();
}

APART static void make_room(struct item *item, size_t count)
{
    item->spare = item->values = resize(item->values, count * sizeof(long)); /* growth */
    item->spare += count;
}

APART static void clear(struct item *item)
{
    item->name = NULL;
}

APART static void finish(struct item *item)
{
    clear(item); /* cleared */
    sink = (unsigned char)*item->name;
}

APART static int is_small(long number)
{
    if (number > 1) { /* verdict */
        work();
        return 0;
    }
    drop(NULL);
    return 1;
}

APART static int load(struct item *item, long number)
{
    if (!is_small(number)) {
        for (int i = 0; i < number; i++)
            work();
        return 0;
    }
    set_count(item, number);
    return 1;
}

APART static int complain(long count)
{
    for (int i = 0; i < count; i++)
        work();
    return 0;
}

struct cursor {
    long position, spare[3];
    char *text;
};

APART static void spoil_stack(void)
{
    volatile long words[32];
    for (int i = 0; i < 32; i++)
        words[i] = 0x5555555555555555;
}

APART static void rewind_cursor(struct cursor *cursor)
{
    memset(cursor, 0, sizeof cursor->position); /* partial */
}

APART static void peek(const struct cursor *cursor)
{
    sink = cursor->text ? (unsigned char)*cursor->text : 0;
}

APART static void scan(void)
{
    struct cursor cursor;
    rewind_cursor(&cursor);
    peek(&cursor);
}

APART static long *new_row(size_t count)
{
    return malloc(count); /* elements */
}

APART static void visit(struct item *item, void (*callback)(struct item *))
{
    work();
    callback(item); /* callback */
    work();
}

int main(int argc, char **argv)
{
    static volatile size_t none;
    struct item *item = new_item();
    const char *slip = argv[1];
    item->spare = item->values = malloc(3 * sizeof(long));
    if (strcmp(slip, "callback") == 0)
        visit(item, NULL);
    if (strcmp(slip, "partial") == 0) {
        spoil_stack();
        scan();
    }
    if (strcmp(slip, "elements") == 0) {
        item->values = new_row(3);
        sink = item->values[argc];
    }
    if (strcmp(slip, "pooled") == 0)
        outlive();
    if (strcmp(slip, "borrowed") == 0)
        lend();
    if (strcmp(slip, "status") == 0) {
        expect(square(argc), 4);
        expect(argc, 2);
        return failures != 0;
    }
    if (strcmp(slip, "inlined") == 0) {
        retire(item);
        sink = (unsigned char)*item->name;
    }
    if (strcmp(slip, "growth") == 0 || strcmp(slip, "nothing") == 0) {
        make_room(item, *slip == 'g' ? 3 : 0);
        fill_slot(item);
    }
    if (strcmp(slip, "chain") == 0)
        free_all(item);
    if (strcmp(slip, "cleared") == 0)
        finish(item);
    if (strcmp(slip, "verdict") == 0)
        assert(load(item, argc) || complain(argc));
    if (strcmp(slip, "stale") == 0)
        free_stale();
    if (strcmp(slip, "moved") == 0)
        move_name(item, new_item());
    if (strcmp(slip, "empty") == 0) {
        item->values = array_of(none);
        sum(item);
    }
    if (strcmp(slip, "departure") == 0) {
        take_slot(item);
        fill_slot(item);
    }
    if (strcmp(slip, "limit") == 0) {
        set_count(item, 6);
        fill(item);
    }
    if (strcmp(slip, "earlier") == 0) {
        char *flags = dirty_block(200, 1);
        set_flags(flags);
        obey(flags + 21, item);
    }
    if (strcmp(slip, "freeing") == 0) {
        struct item *old = calloc(1, sizeof *old);
        old->values = item->values;
        drop(old);
        set_up(old = malloc(sizeof *old));
        drop(old->values);
        fill(item);
    }
    if (strncmp(slip, "field", strlen("field")) == 0) {
        set_up(item = dirty_block(sizeof *item, 'x'));
        sink = slip[strlen("field")] == '1' ? *item->name : *item->values;
    }
    if (strncmp(slip, "null", strlen("null")) == 0) {
        shelf[0] = item;
        compare(slip[strlen("null")] == '1');
    }
    return *argv[argc];
}
