/* Forking the monitor, so that the child can write a dump while the process goes on. The fork copies all that
 * is the monitor's own. That leaves the rings, which it shares with the process, and the log's file. */
#include "recorder/log/kept_file.h"
#include "recorder/translate/events.h"

typedef ARRAY(struct translated_thread) thread_copies;

struct frozen *freeze(struct process *process)
{
    const struct space *space = process->own;
    uint64_t rings = MIN(space->total_size, process->threads.count * space->ring_size);
    struct error ignored;
    if (!pacing_has_memory(process->pid, rings, &ignored))
        return NULL;
    array_for_each (thread, &process->threads)
        if ((*thread)->own && (*thread)->state != TRACEE_EXITED)
            ring_make_room((*thread)->own);
    hold_process(process);
    struct frozen *frozen = fork_at_rest(process);
    array_for_each (thread, &process->threads)
        if (!frozen && (*thread)->own)
            free(TAKE(((struct translated_thread *)(*thread)->own)->room));
    return frozen;
}

static void free_copies(thread_copies *copies)
{
    array_for_each (copy, copies)
        if (!copy->is_retired)
            free(copy->slot);
    array_free(copies);
}

static bool copy_rings(struct tracee **threads, size_t count, thread_copies *copies)
{
    if (!array_reserve(copies, count))
        return false;
    for (size_t i = 0; i < count; i++) {
        struct translated_thread *thread = threads[i]->own, copy = *thread;
        thread->room = NULL;
        size_t size = copy.slot_size;
        if (!copy.is_retired && !(copy.slot = ring_copy_newest(&copy, SIZE_MAX, &size)))
            return false;
        copy.slot_size = size;
        copies->items[copies->count++] = copy;
    }
    return true;
}

/* No other thread may hold a lock that the child needs. */
static pid_t fork_with_locks(struct log_store *store)
{
    pthread_mutex_lock(&store->lock);
    kept_files_lock();
    pid_t child = fork();
    kept_files_unlock();
    pthread_mutex_unlock(&store->lock);
    return child;
}

pid_t fork_monitor(struct snapshot *snapshot)
{
    struct tracee **threads = snapshot->context;
    struct space *space = threads[0]->process->own;
    CLEANUP(free_copies) thread_copies copies = {0};
    LOCK_SPACE(space);
    if (!(snapshot->log = end_log(snapshot)) || !copy_rings(threads, snapshot->threads.count, &copies))
        return -1;
    pid_t child = fork_with_locks(space->log->store);
    if (child)
        return child;
    snapshot->locks.count = 0;
    for (size_t i = 0; i < copies.count; i++) {
        *(struct translated_thread *)threads[i]->own = copies.items[i];
        describe_locks(threads[i]->own, snapshot);
    }
    copies.count = 0;
    return 0;
}
