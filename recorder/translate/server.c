/* The thread that waits for the requests of one space. */
#include <linux/futex.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <x86intrin.h>

#include "recorder/translate/events.h"

/* Waking an idle CPU takes several times as long as translating, so while the two sides are on different CPUs
 * they spin for each other. On the same one that would only keep the other waiting. These are ticks of the
 * TSC.
 *
 * On a busy machine the other side may have no CPU. Once spinning has been in vain, all spaces do without it
 * for some requests. */
enum {
    THREAD_PATIENCE = 250000,
    SERVER_PATIENCE = 100000,
    UNSPUN_REQUESTS = 100,
    STACK_SIZE = 2 << 20, /* the default follows the program's `ulimit -s`, which may be huge */
};

static const double admission_period = 100e-6; /* seconds */

static _Atomic int unspun_requests;

void call_main_loop(const struct space *space)
{
    ((struct translator *)space->tracer->own)->has_ptrace_requests = true;
    eventfd_write(space->tracer->attention, 1);
}

void server_let_go(struct translated_thread *thread)
{
    struct space *space = thread->space;
    bool is_busy = unspun_requests > 0 && unspun_requests-- > 0;
    space->header->patience = is_busy || (int)thread->slot->cpu == sched_getcpu() ? 0 : THREAD_PATIENCE;
    /* It waits, or it could fill the log before the main loop comes round. */
    if (!thread->ptrace_request && thread->tracee->process->pid == space->pid &&
        pacing_is_urgent(&space->pacing, space->log))
        thread->ptrace_request = REQUEST_SNAPSHOT;
    if (!thread->ptrace_request && thread->tracee->process->pid == space->pid && wants_bareness(space))
        thread->ptrace_request = REQUEST_BARENESS;
    if (thread->ptrace_request)
        call_main_loop(space);
    else if (atomic_exchange(&thread->slot->state, STATE_RUNNING) == STATE_ASLEEP)
        wake_all(&thread->slot->state);
}

/* Returns how long it may sleep, in seconds, or 0 for ever. */
static double answer_all(struct space *space)
{
    LOCK_SPACE(space);
    bool some_await_admission = false;
    array_for_each (place, &space->threads) {
        struct translated_thread *thread = *place;
        if (!thread || thread->slot->state == STATE_RUNNING || thread->ptrace_request ||
            thread->taker.is_waiting)
            continue;
        if (thread->awaits_admission && !admit(thread)) {
            some_await_admission = true;
            continue;
        }
        thread->awaits_admission = false;
        bool may_run = turn_is_held(thread) && !turn_awaits_scheduler(thread);
        if (may_run && space->header->patience && thread->slot->state == STATE_ASLEEP)
            unspun_requests = UNSPUN_REQUESTS;
        bool is_sampled = wants_sample(thread);
        if (may_run)
            answer_request(thread);
        if (is_sampled)
            try_solo(thread);
        if (may_run && !turn_is_over(thread))
            server_let_go(thread);
        else
            turn_await(thread);
        if (is_sampled)
            take_sample(thread);
    }
    double seconds = rings_ration(space);
    serve_owners(space, &seconds);
    if (some_await_admission)
        seconds = admission_period;
    /* It does no harm to answer a checkpoint, or the end of a call, twice. */
    for (struct translated_thread *next; (next = turns_pass(space, &seconds));) {
        answer_request(next);
        server_let_go(next);
    }
    array_for_each (thread, &space->threads)
        if (*thread && (*thread)->stream)
            stream_store_if_full((*thread)->stream);
    return seconds;
}

static void wait_for_doorbell(struct header *header, uint32_t seen, double seconds)
{
    for (uint64_t start = __rdtsc();
         header->patience && header->doorbell == seen && __rdtsc() - start < SERVER_PATIENCE;)
        _mm_pause();
    header->server_sleeps = true;
    if (header->doorbell == seen)
        syscall(SYS_futex, &header->doorbell, FUTEX_WAIT, seen,
                seconds ? &(struct timespec){0, (long)(seconds * 1e9)} : NULL);
    header->server_sleeps = false;
}

struct launch {
    struct space *space;
    sem_t started;
};

static void *serve(void *context)
{
    struct launch *launch = context;
    struct space *space = launch->space;
    struct header *header = space->header;
    pthread_mutex_lock(&header->owner);
    sem_post(&launch->started);
    for (;;) {
        uint32_t seen = header->doorbell;
        if (space->is_closing)
            break;
        wait_for_doorbell(header, seen, answer_all(space));
    }
    pthread_mutex_unlock(&header->owner);
    return NULL;
}

bool server_start(struct space *space)
{
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutex_init(&space->header->owner, &attributes);
    struct launch launch = {space};
    sem_init(&launch.started, 0, 0);
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, STACK_SIZE);
    int failure = pthread_create(&space->server, &small_stack, serve, &launch);
    pthread_attr_destroy(&small_stack);
    if (failure)
        return false;
    while (sem_wait(&launch.started))
        continue;
    return true;
}

void server_wake(struct space *space)
{
    space->header->doorbell++;
    wake_all(&space->header->doorbell);
}

void server_stop(struct space *space)
{
    space->is_closing = true;
    server_wake(space);
    pthread_join(space->server, NULL);
}
