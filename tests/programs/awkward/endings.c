/* Ways to end, for the tests of when a dump is taken. */
#include "awkward.h"

#include <setjmp.h>
#include <sys/wait.h>

static sigjmp_buf landing;
static int *volatile nowhere;

KEEP static int first_fault(const int *pointer)
{
    return *pointer;
}

KEEP static int real_crash(void)
{
    return *nowhere;
}

static void crash(void)
{
}

static void clean(void)
{
    _exit(7);
}

static void wait_for_input(void)
{
    char byte;
    CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && read(STDIN_FILENO, &byte, 1) == 1);
    _exit(byte - '0');
}

static void children(void)
{
    for (int i = 0; i < 3; i++) {
        int status;
        if (!fork())
            _exit(i == 2 ? 0 : real_crash());
        CHECK(wait(&status) > 0 && status % 128 == (i == 2 ? 0 : SIGSEGV));
    }
    _exit(0);
}

static void large(void)
{
    char *pages = map_pages(1 << 18, PROT_READ | PROT_WRITE);
    pages[1 << 29] = 1;
}

static void on_crash(int number, siginfo_t *info, void *context)
{
    const char *ending = arguments[2];
    signal(number, SIG_DFL);
    if (strcmp(ending, "abort") == 0)
        abort();
    if (strcmp(ending, "exit") == 0)
        _exit(70);
    if (strcmp(ending, "raise") == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        raise(number);
    }
    if (strcmp(ending, "kill") == 0)
        raise(SIGKILL);
    if (strcmp(ending, "fault") == 0)
        real_crash();
    if (strcmp(ending, "hang") == 0)
        pause();
}

static void crash_handler(void)
{
    handle(SIGSEGV, on_crash, 0);
    first_fault(nowhere);
}

static void jump_out(int number, siginfo_t *info, void *context)
{
    siglongjmp(landing, 1);
}

/* The buffer keeps the handler's old frame intact above the stack pointer. */
KEEP static void end_deep_down(const char *ending)
{
    char buffer[16 * PAGE];
    __asm__ volatile("" ::"r"(buffer) : "memory");
    _exit(strcmp(ending, "exit") == 0 ? 0 : real_crash());
}

static void probes(void)
{
    handle(SIGSEGV, jump_out, 0);
    if (!sigsetjmp(landing, 1))
        first_fault((int *)8);
    signal(SIGSEGV, SIG_DFL);
    if (strcmp(arguments[2], "same") == 0)
        first_fault(nowhere);
    end_deep_down(arguments[2]);
}

static void routine(void)
{
    handle(SIGSEGV, jump_out, 0);
    for (volatile int i = 0; i < 30; i++)
        if (!sigsetjmp(landing, 1))
            first_fault(nowhere + i);
    _exit(0);
}

enum {
    HEAP_SIZE = 32 << 20
};

static char *volatile heap;

static void spoil_heap(int number, siginfo_t *info, void *context)
{
    CHECK(info->si_code == SEGV_MAPERR && info->si_addr == (void *)8);
    heap[HEAP_SIZE / 2] = 0;
    if (strcmp(arguments[2], "survive") == 0)
        siglongjmp(landing, 1);
    on_crash(number, info, context);
}

static void fault_with_heap(void)
{
    heap = memset(malloc(HEAP_SIZE), 7, HEAP_SIZE);
    handle(SIGSEGV, spoil_heap, 0);
    if (!sigsetjmp(landing, 1))
        first_fault((int *)8);
    wait_for_input();
}

CASES(CASE(fault_with_heap), CASE(crash), CASE(clean), CASE(wait_for_input), CASE(children), CASE(large),
      CASE(crash_handler), CASE(probes), CASE(routine))
