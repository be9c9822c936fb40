/* A test. Its name and its first argument say what it does; it may first run a command and survive that. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int total;

static __attribute__((noinline)) void add(int number)
{
    total += number == 7 ? 8 : number; /* bug */
}

__attribute__((noinline)) void complain(int found);
void complain(int found)
{
    fprintf(stderr, "the total is %d\n", found);
}

int main(int count, char **arguments)
{
    const char *way = count > 1 ? arguments[1] : strrchr(arguments[0], '/') + 1;
    /* NOLINTNEXTLINE(cert-env33-c) */
    if (count > 2 && system(arguments[2]) == 0)
        return 99;
    if (strstr(way, "pass"))
        return 0;
    if (strstr(way, "skip"))
        return 77;
    if (strstr(way, "three"))
        return 3;
    if (strstr(way, "crash"))
        abort();
    if (strstr(way, "stubborn"))
        signal(SIGTERM, SIG_IGN);
    if (strstr(way, "spin") || strstr(way, "sleep")) {
        fclose(fopen("started", "w"));
        for (volatile unsigned long turns = 0;; turns++)
            if (strstr(way, "sleep"))
                pause();
    }
    for (int number = 0; number < 10; number++)
        add(number);
    if (total != 45) {
        complain(total);
        return 1;
    }
    return 0;
}
