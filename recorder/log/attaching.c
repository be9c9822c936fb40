/* The memory of a process that has run without us. Its log has no interval yet, so these effects go nowhere,
 * and only what is noted about the mappings stays, for the first snapshot. */
#include "linux/mappings.h"
#include "recorder/log/memory_state.h"

static void note_mapping(const struct change *change, const proc_mappings *mappings,
                         const struct proc_mapping *mapping)
{
    struct span all = {mapping->start, mapping->end, 1};
    if (is_ring_of_requests(mapping->path))
        GIVE_UP(change, "it uses io_uring or AIO");
    else if (!log_kernel_mapping(change, mapping))
        log_listed_mapping(change, mapping, proc_is_loaded(mappings, mapping));
    if (mapping->is_unforked && mapping->path[0] != '[')
        set_trait(change, TRAIT_NOT_FORKED, all);
    all.label = mapping->is_droppable ? WIPED_AND_DROPPABLE : 1;
    if (mapping->is_wiped)
        set_trait(change, TRAIT_WIPED_ON_FORK, all);
}

void memory_attach(struct log_memory *memory, struct stream *stream, int tid, const proc_mappings *mappings,
                   uint64_t program_break)
{
    struct change change = {memory, stream, tid};
    memory->program_break = program_break;
    memory->has_memory_file = proc_holds_own_memory(tid);
    array_for_each (mapping, mappings)
        note_mapping(&change, mappings, mapping);
}

void memory_attach_thread(struct log_memory *memory, struct stream *stream, int tid, uint64_t thread_pointer,
                          uint64_t rseq_address)
{
    memory->thread_pointer = thread_pointer;
    if (rseq_address)
        note_rseq(&(struct change){memory, stream, tid}, rseq_address);
}
