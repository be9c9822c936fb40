/* Comparing the end of a replay with the core. */
#include <cpuid.h>
#include <signal.h>

#include "base/util.h"
#include "base/xsave.h"
#include "dump/log/log.h"
#include "replay/process.h"

enum {
    STATUS_FLAGS = 0x8d5,
    DIRECTION_FLAG = 0x400,
    FLOATING_POINT_FLAGS = 0x3f,
    SYSTEM_CALL_LENGTH = 2,
};

#define DIFFERS "the replay diverged: it does not end as the core has it, in "

bool processor_register(const struct replayer *replayer, const struct processor *processor, unsigned reg,
                        uint64_t *value)
{
    *value = processor->registers[reg < R_K0 ? reg : 0];
    return reg < R_K0 ||
           xsave_read(processor->xsave, replayer->setup.xsave_size, replayer->setup.components, reg, value);
}

static bool is_same_processor(const struct replayer *replayer)
{
    uint32_t signature, unused;
    __cpuid(1, signature, unused, unused, unused);
    return signature == dump_log(replayer->dump)->note.processor;
}

/* The bits of a register that a replay must reproduce. */
static uint64_t compared_bits(const struct replayer *replayer, const struct dump_thread *thread, unsigned reg,
                              bool is_in_call)
{
    /* The kernel has begun on an instruction that the replay leaves undone. */
    if (is_in_call && (reg == R_RAX || reg == R_RCX || reg == R_R11 || reg == R_RIP))
        return 0;
    /* Processors differ in the flags that an instruction leaves undefined. */
    if (reg == R_RFLAGS)
        return DIRECTION_FLAG | (is_same_processor(replayer) ? STATUS_FLAGS : 0);
    if (reg == R_MXCSR && dump_summary(replayer->dump)->signal == SIGFPE)
        return ~(uint64_t)FLOATING_POINT_FLAGS;
    return thread->has_register[reg] ? UINT64_MAX : 0;
}

/* The newest, since ids are used again. */
static uint64_t stream_of(const struct log_start *start, int tid)
{
    uint64_t stream = start->streams.count;
    while (stream-- && start->streams.items[stream].note.tid != tid)
        continue;
    return stream;
}

static bool compare_thread(struct replayer *replayer, const struct dump_thread *thread)
{
    struct message message = {
        ASK_REGISTERS, 0, {replayer->survey.step_count, stream_of(replayer->start, thread->tid)}};
    struct processor processor;
    struct error ignored;
    if (!replayer_ask(replayer, &message, &ignored))
        return false;
    if (message.size != sizeof processor)
        return replayer_fail(replayer, DIFFERS "which thread %d exists", thread->tid);
    memcpy(&processor, replayer->payload, sizeof processor);
    bool is_in_call = thread->system_call >= 0 &&
                      processor.registers[R_RIP] + SYSTEM_CALL_LENGTH == thread->registers[R_RIP];
    for (unsigned reg = 0; reg < R_ALL_COUNT; reg++) {
        uint64_t value;
        value = processor_register(replayer, &processor, reg, &value) ? value : 0;
        if ((value ^ thread->registers[reg]) & compared_bits(replayer, thread, reg, is_in_call))
            return replayer_fail(replayer, DIFFERS "%s of thread %d",
                                 reg < R_K0      ? register_name(reg)
                                 : reg < R_COUNT ? "a vector register"
                                                 : "the floating-point state",
                                 thread->tid);
    }
    return true;
}

static bool is_compared(unsigned kind)
{
    return kind != BYTE_VOLATILE && kind != BYTE_UNKNOWN;
}

/* Returns the offset of the first byte that differs, or the size. */
static size_t find_difference(const struct message *answer, const uint8_t *payload, const uint8_t *dumped,
                              size_t size)
{
    size_t at = 0;
    if (!answer->size &&
        (!is_compared(answer->arguments[0]) || (!dumped[0] && memcmp(dumped, dumped + 1, size - 1) == 0)))
        return size;
    if (!answer->size) {
        while (at < size && !dumped[at])
            at++;
        return at;
    }
    if (memcmp(payload, dumped, size) == 0)
        return size;
    while (at < size && (payload[at] == dumped[at] || !is_compared(payload[size + at])))
        at++;
    return at;
}

static bool compare_region(struct replayer *replayer, const struct dump_region *region)
{
    size_t size;
    for (uint64_t address = region->start;
         address < region->end && !dump_is_as_in_file(replayer->dump, address); address += size) {
        const uint8_t *dumped = dump_memory(replayer->dump, address, &size);
        size = MIN(MIN(size, region->end - address), LARGEST_READ);
        struct message message = {ASK_MEMORY, 0, {replayer->survey.step_count, address, size}};
        struct error ignored;
        const struct replay_progress *progress = &replayer->progress;
        if (!replayer_ask(replayer, &message, &ignored) ||
            !progress->report(progress->context, replayer->setup.instruction_count,
                              replayer->setup.instruction_count))
            return false;
        if (!message.size && dump_count_zeros(replayer->dump, dumped) >= size)
            continue;
        size_t offset = find_difference(&message, replayer->payload, dumped, size);
        if (offset < size)
            return replayer_fail(replayer, DIFFERS "the byte at %#lx%s%s", address + offset,
                                 *region->path ? " of " : "", region->path);
        dump_pass_over(replayer->dump, size);
    }
    return true;
}

bool compare_with_core(struct replayer *replayer)
{
    size_t count;
    if (dump_is_cut_short(replayer->dump))
        return replayer_fail(replayer, "the core is cut short, so a replay cannot be checked against it");
    for (const struct dump_thread *thread = dump_threads(replayer->dump, &count); count--; thread++)
        if (!thread->exited && !compare_thread(replayer, thread))
            return false;
    for (const struct dump_region *region = dump_regions(replayer->dump, &count); count--; region++)
        if (!compare_region(replayer, region))
            return false;
    return true;
}
