/* Small programs that read a script from standard input, and most of which abort at its end. CASE names one.
 */
#ifndef CASE
#define CASE tree
#endif
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct node {
    struct node *links[2];
    int uses;
    char text[32];
};

static char line[32];

static int read_line(void)
{
    return fgets(line, sizeof line, stdin) != NULL;
}

static struct node *make_node(const char *text)
{
    struct node *node = calloc(1, sizeof *node);
    snprintf(node->text, sizeof node->text, "%s", text);
    return node;
}

/* No branch shows which way a search goes. */
static __attribute__((unused)) void tree(void)
{
    struct node *root = NULL;
    while (read_line()) {
        struct node **link = &root;
        for (int order; *link && (order = strcmp(line, (*link)->text));) {
            struct node **right = &(*link)->links[1];
            link = &(*link)->links[0];
            __asm__("test %2, %2; cmovg %1, %0" : "+r"(link) : "r"(right), "r"(order) : "cc");
        }
        if (*link)
            abort();
        *link = make_node(line);
    }
}

/* Each bit of its line picks one of two counters, with no branch. */
static __attribute__((unused)) void ladder(void)
{
    static volatile int counts[2];
    read_line();
    for (unsigned bit = 0; bit < 8 * 12; bit++) {
        volatile int *count = &counts[0];
        __asm__("test $1, %2; cmovne %1, %0"
                : "+r"(count)
                : "r"(&counts[1]), "r"(line[bit / 8] >> bit % 8)
                : "cc");
        ++*count;
    }
    abort();
}

static __attribute__((noinline)) struct node *look_up(const char *text)
{
    static struct node *buckets[13];
    uint32_t hash = 2166136261U;
    for (const char *at = text; *at; at++)
        hash = (hash ^ (uint8_t)*at) * 16777619;
    struct node **link = &buckets[hash % 13];
    while (*link && strcmp((*link)->text, text) != 0)
        link = (*link)->links;
    return *link = *link ?: make_node(text);
}

/* The script's names share the chains of a small table with keywords. */
static __attribute__((unused)) void keywords(void)
{
    static const char *const words[] = {"if\n",    "else\n",  "while\n", "for\n", "do\n",
                                        "break\n", "next\n",  "exit\n",  "in\n",  "print\n",
                                        "sub\n",   "split\n", "length\n"};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        look_up(words[i])->uses = (int)i + 1;
    while (read_line()) {
        int uses = look_up(line)->uses;
        if (uses == 8 && *line == 'e')
            abort();
    }
}

/* As an editor does, it keeps its lines in a scratch file. */
static __attribute__((unused)) void scratch(void)
{
    FILE *file = tmpfile();
    while (read_line())
        fputs(line, file);
    rewind(file);
    while (fgets(line, sizeof line, file))
        if (strcmp(line, "found again\n") == 0)
            abort();
}

/* The path depends on a checksum that cannot be solved for, but the failure does not. */
static __attribute__((unused)) void checksum(void)
{
    uint64_t sum = 0;
    for (int byte; (byte = getchar()) != '!';)
        sum = (sum ^ sum >> 29 ^ (unsigned)byte) * 0xbf58476d1ce4e5b9;
    for (unsigned bit = 0; bit < 64; bit++)
        if (sum >> bit & 1)
            putchar('1');
    abort();
}

/* Its data leaves no trace, and must have a long word. */
static __attribute__((unused)) void long_word(void)
{
    static char text[1 << 17];
    size_t size = read(0, text, sizeof text), length = 0, longest = 0;
    for (volatile char *at = text; at < text + size; *at++ = 0)
        if ((length = *at >= 'a' && *at <= 'z' ? length + 1 : 0) > longest)
            longest = length;
    if (longest > 65)
        abort();
}

/* It reads its commands unbuffered, and works on a file that leaves no trace. */
static __attribute__((unused)) void editor(void)
{
    static char text[1 << 16];
    ssize_t size = read(open("text", O_RDONLY), text, sizeof text);
    explicit_bzero(text, sizeof text);
    setvbuf(stdin, NULL, _IONBF, 0);
    for (int count = 0; count < 3 && read_line(); count++)
        if (strcmp(line, "7j\n") == 0 && size > 20000)
            abort();
}

/* It counts its input's bytes, over and over. */
static __attribute__((unused)) void slow(void)
{
    static unsigned char text[4096], counts[256];
    size_t size = fread(text, 1, sizeof text, stdin);
    for (size_t round = 0; round < 10000; round++)
        for (size_t i = 0; i < size; i++)
            counts[text[i]]++;
    exit(counts[0]);
}

int main(void)
{
    CASE();
}
