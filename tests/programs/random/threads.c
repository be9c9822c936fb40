/* Actions in other threads and in signal handlers. One thread acts at a time, so the truth is well defined.
 */
#include "random.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <ucontext.h>

static sem_t asked, answered;
static volatile bool is_asked;
static sigjmp_buf way_out;

static void *act_in_thread(void *unused)
{
    act_simply();
    return NULL;
}

static pthread_t start(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    pthread_attr_init(&attributes);
    pthread_attr_setsigmask_np(&attributes, &timer);
    if (pthread_create(&thread, &attributes, function, argument))
        exit(4);
    return thread;
}

static void take(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        ;
}

ACTION(thread, short_lived)
{
    pthread_join(start(act_in_thread, NULL), NULL);
}

/* Afterwards it may run for so long that its ring forgets the action. */
static void *serve(void *unused)
{
    for (;;) {
        take(&asked);
        act_simply();
        long rounds = below(4) ? 100 : 300000;
        sem_post(&answered);
        idle(rounds);
    }
    return NULL;
}

ACTION(thread, server)
{
    static pthread_t server;
    server = server ?: start(serve, NULL);
    sem_post(&asked);
    take(&answered);
}

/* No locked instruction or system call orders its store. */
static void *store_when_asked(void *unused)
{
    while (!is_asked)
        sched_yield();
    *(volatile uint64_t *)place(8) = any();
    is_asked = false;
    return NULL;
}

ACTION(thread, plain_flag)
{
    pthread_t thread = start(store_when_asked, NULL);
    save_truth("not yet asked");
    is_asked = true;
    while (is_asked)
        sched_yield();
    save_truth("answered");
    pthread_join(thread, NULL);
}

static void *store_and_exit(void *unused)
{
    memcpy(place(64), noise(), 64);
    return NULL;
}

ACTION(thread, crowd)
{
    for (int i = 0; i < 6; i++)
        pthread_join(start(store_and_exit, NULL), NULL);
}

static int ends[2];

static void *receive_all(void *to)
{
    recv(ends[0], to, 64, MSG_WAITALL);
    return NULL;
}

/* The call has written half of its buffer long before it returns. */
ACTION(thread, blocked_call)
{
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    pthread_t thread = start(receive_all, place(64));
    write(ends[1], noise(), 32);
    for (int waiting; ioctl(ends[0], FIONREAD, &waiting) == 0 && waiting;)
        sched_yield();
    save_truth("half received");
    write(ends[1], noise(), 32);
    pthread_join(thread, NULL);
    close(ends[0]);
    close(ends[1]);
}

static void *exit_holding(void *mutex)
{
    pthread_mutex_lock(mutex);
    save_truth("held");
    return NULL;
}

ACTION(thread, robust_mutex)
{
    pthread_mutexattr_t kind;
    pthread_mutex_t *mutex = aligned_place(sizeof *mutex, 8);
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(mutex, &kind);
    pthread_join(start(exit_holding, mutex), NULL);
}

static int do_nothing(void *unused)
{
    return 0;
}

/* The kernel sets the word, and clears it as the thread exits. */
ACTION(thread, clear_tid)
{
    static char stack[16 * PAGE] __attribute__((aligned(16)));
    int *word = aligned_place(4, 4);
    clone(do_nothing, stack + sizeof stack,
          CLONE_VM | CLONE_THREAD | CLONE_SIGHAND | CLONE_PARENT_SETTID | CLONE_CHILD_CLEARTID, NULL, word,
          NULL, word);
    for (int tid; (tid = *(volatile int *)word);)
        syscall(SYS_futex, word, FUTEX_WAIT, tid, &(struct timespec){0, 1000000});
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    sigaction(number,
              &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART | flags},
              NULL);
}

static void act_in_handler(int number, siginfo_t *details, void *context)
{
    save_truth("delivered");
    act_simply();
    memcpy(place(32), details, 32);
    memcpy(place(184), ((ucontext_t *)context)->uc_mcontext.gregs, 184);
    if (number == SIGUSR2)
        siglongjmp(way_out, 1);
}

ACTION(signal, handler)
{
    handle(SIGUSR1, act_in_handler, 0);
    raise(SIGUSR1);
}

ACTION(signal, other_stack)
{
    sigaltstack(&(stack_t){signal_stack, 0, sizeof signal_stack}, NULL);
    handle(SIGUSR1, act_in_handler, SA_ONSTACK);
    raise(SIGUSR1);
}

ACTION(signal, long_jump)
{
    handle(SIGUSR2, act_in_handler, 0);
    if (!sigsetjmp(way_out, true))
        raise(SIGUSR2);
}

static void change_registers(int number, siginfo_t *details, void *context)
{
    mcontext_t *saved = &((ucontext_t *)context)->uc_mcontext;
    saved->gregs[REG_RBX] = (greg_t)place(24);
    memcpy(&saved->fpregs->_xmm[1], noise(), 16);
}

ACTION(signal, new_registers)
{
    handle(SIGTRAP, change_registers, 0);
    void *to = place(24);
    asm volatile("pcmpeqd %%xmm1, %%xmm1; int3; mov %0, (%0); movups %%xmm1, 8(%0)"
                 : "+b"(to)
                 :
                 : "xmm1", "memory");
}

static void allow_writing(int number, siginfo_t *details, void *context)
{
    save_truth("faulted");
    if (mprotect((void *)((uintptr_t)details->si_addr & -PAGE), PAGE, PROT_READ | PROT_WRITE))
        _exit(5);
}

/* The string store begins in the page before the slot, and is half done when it faults. */
ACTION(signal, retried_store)
{
    size_t slot = 1 + below(SLOTS - 1), count = 200;
    char *to = slots[slot] - below(2) * 100;
    handle(SIGSEGV, allow_writing, SA_RESETHAND);
    mprotect(slots[slot], PAGE, PROT_READ);
    is_read_only[slot] = false;
    asm volatile("rep stosb" : "+D"(to), "+c"(count) : "a"(any()) : "memory");
}

static volatile sig_atomic_t has_rung;

static void ring(int number, siginfo_t *details, void *context)
{
    has_rung = true;
}

ACTION(signal, broken_sleep)
{
    handle(SIGALRM, ring, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 500}}, NULL);
    nanosleep(&(struct timespec){0, 2000000}, aligned_place(16, 8));
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

ACTION(signal, timer)
{
    has_rung = false;
    handle(SIGALRM, ring, 0);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, 20}}, NULL);
    for (char *to = place(64); !has_rung; sched_yield())
        to[any() % 64]++;
}
