/* Frees a block, works for millions of instructions and then uses it. The block gets a new owner "early" or
 * "late". */
#include <stdlib.h>
#include <string.h>

struct session {
    long id, flags;
    long *volatile counter;
};

static long counter;
static struct session *volatile session, *volatile other;

static void reuse(void)
{
    other = malloc(sizeof *other);
    other->counter = NULL;
}

int main(int count, char **arguments)
{
    session = malloc(sizeof *session);
    session->counter = &counter;
    free(session); /* culprit */
    if (strcmp(arguments[1], "early") == 0)
        reuse();
    for (volatile long round = 0; round < 800000; round++)
        continue;
    if (!other)
        reuse();
    return (int)*session->counter;
}
