#include "linux/ranges.h"

#include <limits.h>

#include "base/registers.h"
#include "base/util.h"

enum {
    SECTOR_BYTES = 512
};

const uint8_t call_argument_registers[CALL_ARGUMENTS + 1] = {R_RAX, R_RDI, R_RSI, R_RDX, R_R10, R_R8, R_R9};

struct made_call call_in_registers(uint64_t number, const uint64_t *registers)
{
    struct made_call call = {(uint32_t)number};
    for (size_t i = 1; i <= CALL_ARGUMENTS; i++)
        call.arguments[i] = registers[call_argument_registers[i]];
    return call;
}

uint64_t call_operand_value(const struct made_call *call, struct call_operand operand,
                            const struct call_memory *memory)
{
    uint64_t base = operand.argument ? call->arguments[operand.argument] : 0;
    uint64_t value = base && !operand.is_loaded ? base + operand.offset : 0;
    if (base && operand.is_loaded &&
        !memory->read(memory->context, base + operand.offset, &value, operand.bits / 8))
        return 0;
    return value >> operand.shift & low_bits(operand.bits);
}

/* A call that fails may have filled any part of its buffer first. */
uint64_t call_item_limit(const struct made_call *call, const struct buffer_rule *buffer)
{
    if (!(buffer->flags & BUFFER_COUNTED) || !call->has_result || is_error_result(call->result))
        return UINT64_MAX;
    uint64_t alignment = call->arguments[buffer->pointer.argument] | call->arguments[buffer->count.argument];
    return buffer->flags & BUFFER_DIRECT && alignment % SECTOR_BYTES == 0 ? roundup(call->result, PAGE_BYTES)
                                                                          : call->result;
}

/* It may have begun on the message after the last. */
uint64_t call_message_limit(const struct made_call *call)
{
    return !call->has_result               ? MOST_IOVECS
           : is_error_result(call->result) ? 1
                                           : MIN(call->result + 1, MOST_IOVECS);
}

static void visit(const struct call_memory *memory, uint64_t start, uint64_t length, unsigned flags)
{
    if (start && length)
        memory->visit(memory->context, start, MIN(length, -start), flags);
}

static uint64_t string_size(const struct call_memory *memory, uint64_t start)
{
    uint64_t size = 0;
    for (char byte = 1; byte && size < PATH_MAX && memory->read(memory->context, start + size, &byte, 1);)
        size++;
    return size;
}

static void visit_iovecs(const struct call_memory *memory, uint64_t start, uint64_t count, uint64_t left,
                         unsigned flags)
{
    visit(memory, start, count * IOVEC_SIZE, BUFFER_READ);
    uint64_t part[2];
    for (uint64_t i = 0;
         i < count && memory->read(memory->context, start + i * IOVEC_SIZE, part, sizeof part); i++) {
        visit(memory, part[0], MIN(part[1], left), flags);
        left -= MIN(part[1], left);
    }
}

static void visit_buffer(const struct made_call *call, const struct buffer_rule *buffer,
                         const struct call_memory *memory)
{
    uint64_t start = call_operand_value(call, buffer->pointer, memory);
    if (!start ||
        (buffer->needed_flags &&
         !(call_operand_value(call, system_call_of(call->number)->flags, memory) & buffer->needed_flags)))
        return;
    uint64_t count = call_operand_value(call, buffer->count, memory), limit = call_item_limit(call, buffer);
    if (buffer->flags & BUFFER_IOVECS) {
        visit_iovecs(memory, start, MIN(count, MOST_IOVECS), limit, buffer->flags);
    } else if (buffer->flags & BUFFER_STRING) {
        visit(memory, start, string_size(memory, start), buffer->flags);
    } else {
        visit(memory, start, buffer_length(buffer, MIN(count, limit)), buffer->flags);
    }
}

bool call_ranges(const struct made_call *call, const struct call_memory *memory)
{
    const struct system_call *known = system_call_of(call->number);
    const struct call_rule *rule =
        known ? system_call_rule(call->number, call_operand_value(call, known->command, memory)) : NULL;
    if (!rule)
        return call->has_result && is_refusal(call->result);
    struct made_call message = *call;
    uint64_t count =
        rule->messages ? MIN((uint32_t)call->arguments[rule->messages], call_message_limit(call)) : 1;
    for (; count--; message.arguments[2] += MMSGHDR_SIZE)
        for_each_buffer (buffer, rule)
            visit_buffer(&message, buffer, memory);
    return true;
}
