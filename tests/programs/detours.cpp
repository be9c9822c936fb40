/* Takes one kind of detour, named by its argument, and then crashes. */
#include <setjmp.h>
#include <signal.h>
#include <stdexcept>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf landing;
static volatile long total;
static int *volatile nowhere;

static void count(int number)
{
    total += number;
}

static void leave(int)
{
    siglongjmp(landing, 1);
}

static __attribute__((noinline)) void descend(int depth, bool throws)
{
    if (depth)
        descend(depth - 1, throws);
    else if (throws)
        throw std::runtime_error("deep");
    else
        siglongjmp(landing, 1);
    total++;
}

/* Each version is `mov $number, %eax; ret`, at one address. */
static void generate()
{
    auto code = (unsigned char *)mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (unsigned char number = 1; number < 4; number++) {
        const unsigned char version[] = {0xb8, number, 0, 0, 0, 0xc3};
        memcpy(code, version, sizeof version);
        total += ((int (*)())code)();
    }
    munmap(code, 4096);
}

int main(int, char **arguments)
{
    const char *kind = arguments[1];
    printf("taking %s\n", kind);
    fflush(stdout);
    if (strcmp(kind, "signals") == 0) {
        signal(SIGUSR1, count);
        raise(SIGUSR1);
        sysv_signal(SIGSEGV, leave);
        if (!sigsetjmp(landing, 1))
            *nowhere = 1;
    } else if (strcmp(kind, "longjmp") == 0) {
        if (!sigsetjmp(landing, 1))
            descend(5, false);
    } else if (strcmp(kind, "exceptions") == 0) {
        try {
            descend(5, true);
        } catch (const std::exception &) {
            total++;
        }
    } else if (strcmp(kind, "generated") == 0) {
        generate();
    } else if (strcmp(kind, "fork") == 0) {
        total = 77; /* in the parent */
        if (fork())
            return wait(nullptr) < 0;
    } else if (strcmp(kind, "overrun") == 0) {
        char *pages = (char *)mmap(0, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        munmap(pages + 4096, 4096);
        size_t size = 8192;
        __asm__ volatile("rep stosb" : "+D"(pages), "+c"(size) : "a"(7) : "memory");
    }
    fputs("crashing\n", stderr);
    return *nowhere;
}
