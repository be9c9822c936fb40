/* The locks that a thread holds. The runtime lists them in its slot, each with a copy of the top of the
 * stack. */
#include "recorder/translate/space.h"

enum {
    LARGEST_MAIN_STACK = 128 << 20, /* the kernel maps nothing else this near */
};

static void find_stack(struct translated_thread *thread, const struct translated_thread *parent)
{
    struct slot *slot = thread->slot;
    uint64_t rsp = thread->tracee->registers.rsp;
    slot->stack_top = rsp;
    if (!parent) {
        slot->stack_size = LARGEST_MAIN_STACK;
        return;
    }
    if (parent != thread && parent->tracee->registers.rsp == rsp) {
        slot->stack_top = parent->slot->stack_top;
        slot->stack_size = parent->slot->stack_size;
        return;
    }
    CLEANUP(proc_free_mappings) proc_mappings mappings = {0};
    proc_read_mappings(thread->tracee->tid, false, &mappings);
    const struct proc_mapping *stack = array_find_range(&mappings, rsp - 1);
    if (stack && parent == thread)
        slot->stack_top = stack->end;
    slot->stack_size = stack ? slot->stack_top - stack->start : 0;
}

void prepare_locks(struct translated_thread *thread, const struct translated_thread *parent)
{
    for (size_t i = 0; i < MOST_LOCKS; i++)
        thread->slot->lock_order[i] = slot_address(thread) + SLOT_LOCKS + i * sizeof(struct held_lock);
    find_stack(thread, parent);
}

/* The program could have overwritten the list. */
static const struct held_lock *lock_at(const struct translated_thread *thread, size_t index)
{
    uint64_t offset = thread->slot->lock_order[index] - slot_address(thread) - SLOT_LOCKS;
    return (const struct held_lock *)((const uint8_t *)thread->slot + SLOT_LOCKS) +
           offset / sizeof(struct held_lock) % MOST_LOCKS;
}

/* How many times over, by the lock itself. Waiting for a condition, or another thread, may have released it.
 */
static unsigned times_held(const struct translated_thread *thread, const struct held_lock *lock)
{
    enum {
        READER_SHIFT = 3
    };
    union {
        pthread_mutex_t mutex;
        pthread_rwlock_t rwlock;
    } now = {0};
    const struct tracee *tracee = thread->tracee;
    if (pread(tracee->process->memory, &now, sizeof now, (off_t)lock->address) <= 0)
        return 0;
    if (lock->kind == LOCK_MUTEX)
        return now.mutex.__data.__owner == tracee->tid ? MAX(now.mutex.__data.__count, 1) : 0;
    if (lock->kind == LOCK_FOR_WRITING)
        return now.rwlock.__data.__cur_writer == tracee->tid;
    return now.rwlock.__data.__readers >> READER_SHIFT;
}

void describe_locks(const struct translated_thread *thread, struct snapshot *snapshot)
{
    const struct slot *slot = thread->slot;
    size_t count = MIN(slot->lock_count, MOST_LOCKS);
    if (!array_reserve(&snapshot->locks, count + 1))
        return;
    for (size_t i = 0; i < count; i++) {
        const struct held_lock *lock = lock_at(thread, i);
        unsigned newer = 0;
        for (size_t j = i + 1; j < count; j++)
            newer += lock_at(thread, j)->address == lock->address;
        if (newer < times_held(thread, lock))
            snapshot->locks.items[snapshot->locks.count++] =
                (struct snapshot_lock){{0, thread->tracee->tid, lock->kind, 0, lock->address, lock->rip,
                                        lock->rsp, lock->rbp, MIN(lock->stack_size, sizeof lock->stack)},
                                       lock->stack};
    }
    if (slot->awaited_stack)
        snapshot->locks.items[snapshot->locks.count++] =
            (struct snapshot_lock){{0, thread->tracee->tid, slot->awaited_kind, LOCK_AWAITED, slot->awaited}};
}
