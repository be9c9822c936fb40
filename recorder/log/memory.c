/* How a process's memory begins, and what system calls write into it. */
#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <linux/sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "recorder/log/memory_state.h"
#include "recorder/ptrace/tracee.h"
#include "translator/slot.h"

enum {
    PIECE_SIZE = 128 << 10,
    LARGEST_STACK = 1 << 30,
};

struct log_memory *memory_create(int descriptor)
{
    struct log_memory *memory = malloc(sizeof *memory);
    if (memory)
        *memory = (struct log_memory){descriptor, .start_time = read_clock()};
    return memory;
}

void memory_free(struct log_memory *memory)
{
    if (!memory)
        return;
    for (enum trait trait = 0; trait < TRAIT_COUNT; trait++)
        array_free(&memory->traits[trait]);
    files_free(memory);
    memory_image_free(&memory->before);
    free(memory);
}

/* A rule may claim more than is mapped. */
void memory_log_bytes(const struct log_memory *memory, struct stream *stream, uint64_t start, uint64_t length)
{
    uint8_t bytes[PIECE_SIZE];
    for (ssize_t got; length && log_is_kept(stream->log) &&
                      (got = pread(memory->descriptor, bytes, MIN(length, sizeof bytes), (off_t)start)) > 0;
         start += got, length -= got)
        stream_append_write(stream, start, bytes, got);
}

static void log_bytes(const struct change *change, uint64_t start, uint64_t end)
{
    memory_log_bytes(change->memory, change->stream, start, end - start);
}

struct proc_mapping whole_mapping(int tid, const proc_mappings *mappings, const struct proc_mapping *mapping)
{
    struct proc_mapping whole = *mapping;
    if (mapping == mappings->items || strcmp(mapping->path, "[stack]") != 0)
        return whole;
    uint64_t limit = proc_soft_limit(tid, RLIMIT_STACK);
    whole.start = MIN(whole.start, MAX(mapping[-1].end, whole.end - whole_pages(MIN(limit, LARGEST_STACK))));
    return whole;
}

static void log_stack(const struct change *change, struct proc_mapping stack, uint64_t stack_pointer)
{
    log_listed_mapping(change, &stack, false);
    log_bytes(change, stack_pointer, stack.end);
}

bool log_kernel_mapping(const struct change *change, const struct proc_mapping *mapping)
{
    if (strncmp(mapping->path, "[vvar", 5) == 0) {
        log_mapping(change, (struct new_mapping){mapping->start, mapping->end,
                                                 .flags = REGION_READ | REGION_VOLATILE});
        set_trait(change, TRAIT_VOLATILE, (struct span){mapping->start, mapping->end, VOLATILE_IN_VDSO});
        return true;
    }
    if (strcmp(mapping->path, "[vdso]") != 0)
        return false;
    log_listed_mapping(change, mapping, true);
    log_bytes(change, mapping->start, mapping->end);
    change->memory->volatility.vdso = (struct span){mapping->start, mapping->end};
    return true;
}

static void log_first_mapping(const struct change *change, const struct proc_mapping *mapping)
{
    if (!log_kernel_mapping(change, mapping))
        log_listed_mapping(change, mapping, true);
    /* The kernel has zeroed the rest of a segment's last page. */
    if (mapping->has_file && mapping->writable)
        log_bytes(change, mapping->end - PAGE_BYTES, mapping->end);
}

struct log_memory *memory_begin(struct stream *stream, int tid, int descriptor, uint64_t stack_pointer)
{
    struct change change = {memory_create(descriptor), stream, tid};
    CLEANUP(proc_free_mappings) proc_mappings mappings = {0};
    if (!change.memory)
        return NULL;
    if (!proc_read_mappings(tid, false, &mappings))
        GIVE_UP(&change, "its mappings could not be read");
    array_for_each (mapping, &mappings) {
        if (stack_pointer - mapping->start < mapping->end - mapping->start)
            log_stack(&change, whole_mapping(tid, &mappings, mapping), stack_pointer);
        else if (!mapping->shared && (int64_t)mapping->start >= 0)
            log_first_mapping(&change, mapping);
    }
    return change.memory;
}

struct log_memory *memory_fork(struct log_memory *parent, struct stream *stream, int tid, int descriptor)
{
    struct log_memory *child = memory_create(descriptor);
    if (!child)
        return NULL;
    struct change change = {child, stream, tid};
    child->program_break = parent->program_break;
    child->volatility = parent->volatility;
    child->thread_pointer = parent->thread_pointer;
    bool is_copied = files_copy(child, parent);
    for (enum trait trait = 0; is_copied && trait < TRAIT_COUNT; trait++)
        is_copied =
            array_append(&child->traits[trait], parent->traits[trait].items, parent->traits[trait].count);
    need_memory(&change, is_copied);
    for_each_span(part, &child->traits[TRAIT_NOT_FORKED], 0, UINT64_MAX)
        log_unmapping(&change, part.start, part.end);
    array_for_each (part, &child->traits[TRAIT_WIPED_ON_FORK])
        log_range(&change, LOGGED_CLEAR, *part, 0, 0);
    return child;
}

/* A forked child's page tables lack what its parent has read. */
static bool may_forget_reads(uint64_t number)
{
    return number == SYS_mmap || number == SYS_munmap || number == SYS_mremap || number == SYS_madvise ||
           system_call_is(number, CALL_SPAWNS);
}

unsigned memory_interests(const struct log_memory *memory)
{
    return 1 | files_are_sampled(memory) << 1 | files_hold_data(memory) << 2 | memory->has_memory_file << 3;
}

bool memory_wants_before(const struct log_memory *memory, uint64_t number)
{
    return (may_forget_reads(number) && files_are_sampled(memory)) ||
           (system_call_is(number, CALL_OPENS) && files_hold_data(memory));
}

bool memory_wants_after(const struct log_memory *memory, uint64_t number)
{
    const struct system_call *call = system_call_of(number);
    return call && (call->rule.mapping || call->traits & (CALL_SPAWNS | CALL_OPENS | CALL_STARTS_IO) ||
                    number == SYS_madvise || number == SYS_rseq || number == SYS_arch_prctl ||
                    (memory->has_memory_file && is_plain_write(number)));
}

static bool read_for_call(void *context, uint64_t address, void *into, size_t size)
{
    const struct change *change = context;
    return pread(change->memory->descriptor, into, size, (off_t)address) == (ssize_t)size;
}

static uint64_t operand_value(const struct change *change, const struct made_call *call,
                              struct call_operand operand)
{
    return call_operand_value(call, operand, &(struct call_memory){read_for_call, .context = (void *)change});
}

static bool opens_to_write(const struct change *change, const struct made_call *call)
{
    const struct system_call *known = system_call_of(call->number);
    return known->traits & CALL_OPENS &&
           (!known->flags.argument || operand_value(change, call, known->flags) & O_ACCMODE);
}

void memory_before_call(struct log_memory *memory, struct stream *stream, int tid,
                        const struct made_call *call)
{
    struct change change = {memory, stream, tid};
    const struct system_call *known = system_call_of(call->number);
    uint64_t start = call->arguments[1];
    if (!known || !system_call_rule(call->number, operand_value(&change, call, known->command)))
        compare_before_call(&change);
    else if (known->traits & CALL_SPAWNS)
        files_sample(&change, 0, UINT64_MAX);
    else if (may_forget_reads(call->number) && (call->number != SYS_mmap || call->arguments[4] & MAP_FIXED))
        files_sample(&change, start, start + whole_pages(call->arguments[2]));
    else if (opens_to_write(&change, call))
        files_verify_data(&change);
    if (call->number == SYS_mremap && call->arguments[4] & MREMAP_FIXED)
        files_sample(&change, call->arguments[5], call->arguments[5] + whole_pages(call->arguments[3]));
}

struct writing {
    struct change change;
    bool has_filled_nothing;
};

static void log_written(void *context, uint64_t start, uint64_t length, unsigned flags)
{
    const struct writing *writing = context;
    if (!(flags & BUFFER_READ) && !(flags & BUFFER_COUNTED && writing->has_filled_nothing))
        memory_log_bytes(writing->change.memory, writing->change.stream, start, length);
}

static void after_opening(const struct change *change, int descriptor)
{
    char link[48];
    snprintf(link, sizeof link, "/proc/%d/fd/%d", change->tid, descriptor);
    struct stat opened;
    if (files_hold_data(change->memory) && stat(link, &opened) == 0)
        files_note_writer(change, &opened);
    change->memory->has_memory_file |= proc_is_own_memory(change->tid, descriptor);
}

static void after_memory_write(const struct change *change, const struct made_call *call)
{
    uint64_t start = call->arguments[4];
    if (call->number == SYS_write || call->number == SYS_writev || start == UINT64_MAX)
        start = proc_descriptor_detail(change->tid, (int)call->arguments[1], "pos:", 10) - call->result;
    log_bytes(change, start, start + call->result);
}

/* Whatever is shared has another writer now. */
static void after_fork(const struct change *change)
{
    for_each_span(shared, &change->memory->traits[TRAIT_SHARED], 0, UINT64_MAX)
        for_each_gap(part, &change->memory->traits[TRAIT_FILE], shared.start, shared.end)
            make_volatile(change, part.start, part.end);
}

/* Each thread's points to itself. */
static bool is_thread_pointer(const struct change *change, uint64_t address)
{
    uint64_t word;
    return read_for_call((void *)change, address, &word, sizeof word) && word == address;
}

/* The kernel rewrites the area whenever the thread has been preempted. */
void note_rseq(const struct change *change, uint64_t address)
{
    struct span area = {address, address + sizeof(struct rseq), VOLATILE_BY_THREAD_POINTER};
    struct volatility *volatility = &change->memory->volatility;
    /* The C library's lies beside the thread pointer, and is reached through %fs. */
    int64_t offset = (int64_t)(area.start - change->memory->thread_pointer);
    if (!volatility->rseq_offset && llabs(offset) < PAGE_BYTES)
        volatility->rseq_offset = (int32_t)offset;
    else if (!is_thread_pointer(change, area.start - volatility->rseq_offset))
        area.label = VOLATILE_ANYWHERE;
    log_range(change, LOGGED_PROTECT, area, REGION_VOLATILE, REGION_VOLATILE);
    set_trait(change, TRAIT_VOLATILE, area);
}

static void after_success(const struct change *change, const struct made_call *call)
{
    const struct system_call *known = system_call_of(call->number);
    if (opens_to_write(change, call))
        after_opening(change, (int)call->result);
    else if (known->traits & CALL_SPAWNS && call->number != SYS_vfork &&
             !(operand_value(change, call, known->flags) & CLONE_VM))
        after_fork(change);
    else if (known->traits & CALL_STARTS_IO && call->result)
        GIVE_UP(change, "it used %s", call->number == SYS_io_submit ? "AIO" : "io_uring");
    else if (call->number == SYS_rseq && !(call->arguments[3] & RSEQ_FLAG_UNREGISTER))
        note_rseq(change, call->arguments[1]);
    else if (call->number == SYS_arch_prctl && (uint32_t)call->arguments[1] == ARCH_SET_FS)
        change->memory->thread_pointer = call->arguments[2];
    else if (change->memory->has_memory_file && is_plain_write(call->number) &&
             proc_is_own_memory(change->tid, (int)call->arguments[1]))
        after_memory_write(change, call);
}

void memory_after_call(struct log_memory *memory, struct stream *stream, int tid,
                       const struct made_call *call)
{
    int64_t result = (int64_t)call->result;
    struct writing writing = {{memory, stream, tid},
                              result == -EAGAIN || result == -EINTR || is_restart_result(result)};
    const struct change *change = &writing.change;
    if (!call_ranges(call, &(struct call_memory){read_for_call, log_written, &writing}))
        compare_after_call(change, call);
    if (memory->before.tid == tid)
        memory_image_free(&memory->before);
    if (!system_call_of(call->number))
        return;
    log_mapping_call(change, call);
    if (!is_error_result(call->result))
        after_success(change, call);
}

const struct volatility *memory_volatility(struct log_memory *memory)
{
    memory->volatility.ranges = &memory->traits[TRAIT_VOLATILE];
    return &memory->volatility;
}

void memory_prepare_dump(struct log_memory *memory, struct stream *stream, int tid)
{
    struct change change = {memory, stream, tid};
    files_prepare_dump(&change);
}
