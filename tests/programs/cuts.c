/* Each case does a few things far apart, so that short segments part them, and then traps. */
#include <pthread.h>
#include <setjmp.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    PAGE = 4096
};

volatile long sink, flags;
struct timespec time_left;
volatile long table[PAGE / 8] __attribute__((aligned(PAGE)));
const long constants[PAGE / 8] __attribute__((aligned(PAGE))) = {7};
static int ends[2];

/* About 18,000 instructions. */
__attribute__((noipa)) static void churn(void)
{
    for (long round = 0; round < 3000; round++)
        sink += round;
}

__attribute__((noipa)) static void look_here(void)
{
}

/* The address goes through a pipe, so the path alone does not show it. */
__attribute__((noipa)) static volatile long *hidden(const volatile long *address)
{
    static volatile long *volatile received;
    if (write(ends[1], &address, 8) != 8 || read(ends[0], (void *)&received, 8) != 8)
        _exit(1);
    volatile long *copy = received;
    received = NULL;
    return copy;
}

static void store_unseen(const volatile long *address, long value)
{
    *hidden(address) = value;
}

/* It holds 1 at look_here, and 2 once it is read-only. */
static void protect_later(void)
{
    store_unseen(table, 1);
    churn();
    look_here();
    churn();
    store_unseen(table, 2);
    churn();
    mprotect((void *)table, PAGE, PROT_READ);
}

/* It holds 2 at look_here. */
static void protect_unseen(void)
{
    table[0] = 1;
    store_unseen(table, 2);
    look_here();
    churn();
    mprotect((void *)hidden(table), PAGE, PROT_READ);
    hidden(NULL); /* or the core's registers would show the address */
}

/* Likewise. */
static void patch_constant(void)
{
    volatile long *word = (long *)constants;
    __asm__("" : "+r"(word));
    mprotect((void *)constants, PAGE, PROT_READ | PROT_WRITE);
    *word = 1;
    churn();
    store_unseen(constants, 2);
    churn();
    look_here();
    churn();
    *word = 3;
    mprotect((void *)constants, PAGE, PROT_READ);
}

/* It holds 3 at look_here, of which a branch shows the lowest bit. */
static void test_one_bit(void)
{
    flags = 2;
    store_unseen(&flags, 3);
    churn();
    __asm__ volatile("testb $1, flags(%%rip); jz 1f; nop; 1:" ::: "cc");
    look_here();
    flags = 0;
}

static void *sleep_long(void *nothing)
{
    nanosleep(&(struct timespec){1000}, &time_left);
    return nothing;
}

/* The kernel writes the time left only as the dump breaks the sleep off. */
static void leave_blocked(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, sleep_long, NULL);
    usleep(100000);
}

/* No instruction that completes writes ymm9. This one fills its first element, and faults on the second. */
static void gather(void)
{
    static const long addresses[4] = {(long)constants};
    churn();
    churn();
    churn();
    __asm__ volatile("vmovdqu %0, %%ymm1; vpcmpeqd %%ymm2, %%ymm2, %%ymm2;"
                     "vpgatherqq %%ymm2, (, %%ymm1), %%ymm9" ::"m"(addresses));
}

/* Nothing later shows what the register and the word held. */
static void compute_forwards(void)
{
    flags = 41;
    __asm__ volatile("mov $42, %%r15" ::: "r15");
    churn();
    sink = flags;
    look_here();
    __asm__ volatile("xor %%r15, %%r15" ::: "r15");
    flags = sink = 0;
}

/* Each place follows from the seed, through a table that is wiped in the end. */
static void shuffle(void)
{
    for (unsigned i = 0; i < 64; i++)
        table[i] = i;
    unsigned long state = 1;
    for (unsigned round = 0; round < 4000; round++) {
        state = state * 6364136223846793005 + table[state >> 58];
        table[state >> 40 & 63] = (long)(state >> 7);
    }
    for (unsigned i = 0; i < 64; i++)
        table[i] = 0;
}

static jmp_buf landing;

__attribute__((noipa)) static void jump_out(void)
{
    look_here();
    churn();
    longjmp(landing, 1);
}

/* Only the call that the jump leaves gives rsp before it. */
__attribute__((noipa)) static void catch_jump(void)
{
    if (!setjmp(landing))
        jump_out();
    memset(landing, 0, sizeof landing);
}

int main(int count, char **arguments)
{
    if (count < 2 || pipe(ends))
        return 1;
    if (!strcmp(arguments[1], "protect"))
        protect_later();
    else if (!strcmp(arguments[1], "protect-unseen"))
        protect_unseen();
    else if (!strcmp(arguments[1], "patch"))
        patch_constant();
    else if (!strcmp(arguments[1], "bit"))
        test_one_bit();
    else if (!strcmp(arguments[1], "forwards"))
        compute_forwards();
    else if (!strcmp(arguments[1], "shuffle"))
        shuffle();
    else if (!strcmp(arguments[1], "jump"))
        catch_jump();
    else if (!strcmp(arguments[1], "gather"))
        gather();
    else
        leave_blocked();
    churn();
    __builtin_trap();
}
