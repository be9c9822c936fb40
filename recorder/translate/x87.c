/* The x87 unit remembers the address of its latest instruction, which is in the arena. Wherever the program
 * can see that, it is changed to the program's own. */
#include <sys/ucontext.h>

#include "linux/signal_frame.h"
#include "recorder/translate/space.h"

enum {
    FIRST_X87_OPCODE = 0xd8,
    MOST_PREFIXES = 3,
    PLACE_IN_ENVIRONMENT = 12,
    ENVIRONMENT_SIZE = 28,
    STATE_SIZE = 108,
    FXSAVE_SIZE = 512,
};

/* 0 unless an x87 instruction is at that offset. */
static uint64_t own_address(const struct cache *cache, uint32_t offset)
{
    const struct point *point = cache_point(cache, ARENA_ADDRESS + offset);
    const struct block *block = point ? &cache->blocks.items[point->block] : NULL;
    if (!block || point->count >= block->count)
        return 0;
    const struct original *original = &originals_of(cache, block)[point->count];
    for (unsigned i = 0; i + 1 < original->length && i <= MOST_PREFIXES; i++)
        if ((bytes_of(cache, block, original)[i] & ~7) == FIRST_X87_OPCODE)
            return original->address;
    return 0;
}

/* Most formats have only its lower half. */
static void mend(const struct translated_thread *thread, uint64_t place)
{
    const struct process *process = thread->tracee->process;
    uint64_t stored = process_word(process, place), own = own_address(&thread->space->cache, stored);
    if (own && pwrite(process->memory, &own, is_in_arena(stored) ? 8 : 4, (off_t)place) < 0)
        return; /* It was killed. */
}

void mend_stored_x87_address(const struct translated_thread *thread, struct stub_site site)
{
    if (site.kind == SITE_STORED_ADDRESS && (site.count == ENVIRONMENT_SIZE || site.count == STATE_SIZE))
        mend(thread, thread->slot->operand + PLACE_IN_ENVIRONMENT);
    else if (site.kind == SITE_STORED_RESULT && (!site.count || site.count == FXSAVE_SIZE))
        mend(thread, thread->slot->operand + offsetof(struct _libc_fpstate, rip));
}

void mend_x87_address_in_frame(const struct translated_thread *thread, uint64_t frame)
{
    uint64_t state = process_word(thread->tracee->process,
                                  frame + SIGNAL_CONTEXT_OFFSET + offsetof(ucontext_t, uc_mcontext.fpregs));
    mend(thread, state + offsetof(struct _libc_fpstate, rip));
}
