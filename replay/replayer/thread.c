#include "replay/replayer/thread.h"

#include <asm/prctl.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/xsave.h"
#include "replay/replayer/mappings.h"
#include "replay/replayer/memory.h"
#include "replay/replayer/shadow.h"

enum {
    PROGRAM_FLAGS = 0x240cd5, /* the status flags, and DF, AC and ID */
    FIXED_FLAGS = 0x202,
    XSAVE_HEADER_SIZE = 64,
    AVX_END = 832,
    AVX512_COMPONENTS = 0xe0,
    AVX512_SIZE = 1600,
    MXCSR_OFFSET = 24,
    FAULT_WRITES = 2,
    HAS_RESTORER = 0x04000000,
    SIGNAL_STACK_SIZE = 128 << 10,
};

struct slot slot;
struct stream *streams;
uint64_t fault_address;
static struct thread *loaded;

const struct event *next_event(struct thread *thread)
{
    struct stream *stream = &streams[thread->stream];
    for (; thread->chunk < stream->outline.chunk_count; thread->chunk++, thread->offset = 0) {
        if (!stream->bytes.count || stream->chunk != thread->chunk) {
            size_t size = exchange((struct message){NEED_CHUNK, 0, {thread->stream, thread->chunk}}).size;
            stream->chunk = thread->chunk;
            stream->bytes.count = 0;
            SURELY(array_append(&stream->bytes, PAYLOAD, size));
        }
        if (thread->offset < stream->bytes.count)
            return (const struct event *)(stream->bytes.items + thread->offset);
    }
    return NULL;
}

void unload_thread(void)
{
    if (!loaded)
        return;
    __asm__ volatile("xsave64 %0" : "+m"(loaded->processor.xsave) : "a"(setup.components), "d"(0));
    loaded = NULL;
}

void load_thread(struct thread *thread)
{
    const uint64_t *registers = thread->processor.registers;
    for (unsigned reg = 0; reg < R_GENERAL_COUNT; reg++)
        slot.saved[reg] = registers[reg];
    slot.flags = (registers[R_RFLAGS] & PROGRAM_FLAGS) | FIXED_FLAGS;
    if (slot.fs_base != registers[R_FS_BASE] && setup.can_set_fs)
        __asm__ volatile("wrfsbase %0" : : "r"(registers[R_FS_BASE]));
    else if (slot.fs_base != registers[R_FS_BASE])
        SYSTEM_CALL(arch_prctl, ARCH_SET_FS, registers[R_FS_BASE]);
    slot.fs_base = registers[R_FS_BASE];
    if (thread == loaded)
        return;
    unload_thread();
    loaded = thread;
    __asm__ volatile("xrstor64 %0" : : "m"(thread->processor.xsave), "a"(setup.components), "d"(0));
}

void store_registers(struct thread *thread)
{
    uint64_t *registers = thread->processor.registers;
    for (unsigned reg = 0; reg < R_GENERAL_COUNT; reg++)
        registers[reg] = slot.saved[reg];
    registers[R_RFLAGS] = (slot.flags & PROGRAM_FLAGS) | FIXED_FLAGS;
    if (setup.can_set_fs)
        __asm__ volatile("rdfsbase %0" : "=r"(slot.fs_base));
    registers[R_FS_BASE] = slot.fs_base;
}

void set_vector_registers(struct thread *thread, const uint8_t *area, size_t size)
{
    unload_thread();
    uint8_t *own = memset(thread->processor.xsave, 0, sizeof thread->processor.xsave);
    memcpy(own, area, MIN(size, AVX_END));
    memset(own + XSAVE_HEADER + 1, 0, XSAVE_HEADER_SIZE - 1);
    memset(own + MXCSR_OFFSET + 2, 0, 2);
    own[XSAVE_HEADER] &= setup.components;
    struct xsave_place from = xsave_place_of(R_K0, size, setup.recorded_components),
                       to = xsave_place_of(R_K0, setup.xsave_size, setup.components);
    if (from.size && to.size && from.offset + AVX512_SIZE <= size)
        memcpy(own + to.offset, area + from.offset, AVX512_SIZE);
    else
        own[XSAVE_HEADER] &= ~AVX512_COMPONENTS;
}

static void handle_fault(int signal, siginfo_t *details, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    uint64_t address = (uintptr_t)details->si_addr, code = registers[REG_RIP];
    if (code - ARENA_ADDRESS < AREA_CODE)
        fail(FAILURE_FAULT, address);
    bool is_of_page = signal == SIGSEGV && details->si_code != SI_KERNEL;
    bool is_guard = is_of_page && address - LAST_COUNTER <= MOST_BLOCK_STEPS;
    if (is_of_page && shadow_mend_fault(address))
        return;
    if (is_of_page && !is_guard && (memory_has_granule(address) || array_find_range(&mappings, address)) &&
        memory_mend_fault(address, registers[REG_ERR] & FAULT_WRITES))
        return;
    slot.exit = is_guard ? EXIT_GUARD : signal == SIGILL ? EXIT_INVALID : EXIT_FAULT;
    slot.target = code;
    fault_address = is_of_page ? address : 0;
    registers[REG_RIP] = (greg_t)switch_back;
}

/* All its pages are one, which so stays in the cache. */
static void map_counter(void)
{
    uint64_t first = ARENA_ADDRESS + AREA_COUNTER;
    int64_t result = SYSTEM_CALL(mmap, first, PAGE_BYTES, PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1);
    for (uint64_t page = first + PAGE_BYTES; page < LAST_COUNTER && result >= 0; page += PAGE_BYTES)
        result = SYSTEM_CALL(mremap, first, 0, PAGE_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED, page);
    if (result < 0)
        fail(FAILURE_MEMORY, 0);
}

void prepare_processor(void)
{
    map_counter();
    SYSTEM_CALL(arch_prctl, ARCH_SET_GS, (uintptr_t)&slot);
    stack_t stack = {allocate_for_good(SIGNAL_STACK_SIZE), .ss_size = SIGNAL_STACK_SIZE};
    SYSTEM_CALL(sigaltstack, (uintptr_t)&stack);
    /* As the kernel has struct sigaction. */
    uint64_t action[] = {(uintptr_t)handle_fault, SA_SIGINFO | SA_ONSTACK | HAS_RESTORER,
                         (uintptr_t)return_from_signal, 0};
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        SYSTEM_CALL(rt_sigaction, faults[i], (uintptr_t)action, 0, sizeof(uint64_t));
}

#define AGREES(field, offset) _Static_assert(offsetof(struct slot, field) == (offset), #field)
AGREES(cursor, SLOT_CURSOR);
AGREES(flags, SLOT_FLAGS);
AGREES(target, SLOT_TARGET);
AGREES(trace, SLOT_TRACE);
AGREES(fs_base, SLOT_FS_BASE);
