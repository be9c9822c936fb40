/* Integers, strings and pointers: a pipe is read into a tree, which is, sorted, and freed. */
#include <ctype.h>
#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "stage.h"

enum kind {
    WORD,
    NUMBER,
    MARK
};

struct token {
    enum kind kind;
    unsigned length : 7, is_capital : 1;
    union {
        long number;
        char text[16];
    };
};

struct entry {
    char *word;
    short count;
    struct entry *left, *right;
};

struct statistics {
    int tokens[3];
    long total;
    double mean_length;
};

static const char text[] = "The 3 bears met 12 bees, and the bees met the Queen; 400 bears ran ! away";
static struct statistics statistics = {{1, 1, 1}, 1000, 2.5};
static volatile sig_atomic_t signals_seen;
static jmp_buf on_error;

static void on_signal(int number)
{
    int before = signals_seen;
    signals_seen = before + number;
}

static __attribute__((noinline)) const char *scan(const char *at, struct token *token)
{
    while (*at == ' ')
        at++;
    const char *start = at;
    *token = (struct token){isdigit(*at) ? NUMBER : isalpha(*at) ? WORD : MARK};
    if (*at == '!')
        longjmp(on_error, 7);
    do
        at++;
    while (token->kind != MARK && isalnum(*at));
    token->length = at - start;
    token->is_capital = !!isupper(*start);
    if (token->kind == NUMBER)
        token->number = strtol(start, NULL, 10);
    else
        memcpy(token->text, start, token->length);
    return at;
}

static struct entry *insert(struct entry *entry, const char *word)
{
    if (!entry) {
        entry = calloc(1, sizeof *entry);
        entry->word = strdup(word);
    }
    int order = strcasecmp(word, entry->word);
    if (order < 0)
        entry->left = insert(entry->left, word);
    else if (order > 0)
        entry->right = insert(entry->right, word);
    else
        entry->count++;
    return entry;
}

static size_t drain(struct entry *entry, short *counts)
{
    if (!entry)
        return 0;
    size_t used = drain(entry->left, counts);
    counts[used++] = entry->count * 100 + strlen(entry->word);
    used += drain(entry->right, counts + used);
    free(entry->word);
    free(entry);
    return used;
}

static int descending(const void *a, const void *b)
{
    short first = *(const short *)a, second = *(const short *)b;
    return second - first;
}

static __attribute__((noinline)) void count_tokens(int input, struct entry **root)
{
    char buffer[96] = "";
    ssize_t size = read(input, buffer, sizeof buffer - 1);
    struct token token = {0};
    for (const char *at = buffer; at < buffer + size;) {
        at = scan(at, &token);
        statistics.tokens[token.kind]++;
        statistics.mean_length += (token.length - statistics.mean_length) / 8;
        if (token.kind == WORD)
            *root = insert(*root, token.text);
        else if (token.kind == NUMBER)
            statistics.total += token.number;
        else
            raise(SIGUSR1);
    }
}

static __attribute__((noinline)) int summarise(struct entry *root)
{
    short counts[16] = {0};
    size_t used = drain(root, counts);
    qsort(counts, used, sizeof *counts, descending);
    bool is_tied = counts[0] == counts[1];
    statistics = (struct statistics){.total = counts[0]};
    return is_tied;
}

int main(int argc, char **argv)
{
    static struct entry *root;
    int ends[2];
    if (argc != 3 || pipe(ends) || write(ends[1], text, sizeof text - 1) < 0)
        return 1;
    signal(SIGUSR1, on_signal);
    root = insert(insert(insert(NULL, "met"), "early"), "zebra");
    idle(atol(argv[1]));
    observe_from_here();
    if (!setjmp(on_error))
        count_tokens(ends[0], &root);
    statistics.total += summarise(root);
    crash(atol(argv[2]));
}
