/* The buffers of a system call, from rules whose operands may become known only later. */
#include <sys/syscall.h>

#include "base/util.h"
#include "emulator/machine/system_call.h"

enum {
    /* Of a list whose length is not known yet, this many are placed. */
    LIKELY_IOVECS = 16
};

struct range {
    node_id start, length;
};

typedef ARRAY(struct range) range_list;

node_id operand_node(const struct call_in_play *call, struct call_operand operand)
{
    if (!operand.argument)
        return number(call, 0);
    node_id base = call->arguments[operand.argument], value = base;
    if (operand.is_loaded)
        value = unless_zero(
            call, base,
            memory_peek(call->machine->memory, (struct address){base, operand.offset}, operand.bits / 8));
    else if (operand.offset)
        value = unless_zero(call, base, apply(call, OP_ADD, base, number(call, operand.offset)));
    if (operand.shift)
        value = apply(call, OP_SHR, value, number(call, operand.shift));
    return operand.bits == 64 ? value : apply(call, OP_AND, value, number(call, low_bits(operand.bits)));
}

static struct range unplaced(const struct call_in_play *call, node_id guard)
{
    return (struct range){graph_unknown(call->graph, 64),
                          unless_zero(call, guard, graph_unknown(call->graph, 64))};
}

void play_unplaced_write(const struct call_in_play *call, node_id guard)
{
    struct range range = unplaced(call, guard);
    memory_kernel_write(call->machine->memory, range.start, range.length);
}

static void add_range(const struct call_in_play *call, range_list *ranges, struct range range)
{
    call->machine->failed |= !array_push(ranges, range);
}

static void add_iovecs(const struct call_in_play *call, range_list *ranges, node_id list, node_id count,
                       uint64_t limit)
{
    struct memory *memory = call->machine->memory;
    struct bits known = graph_bits(call->graph, count);
    uint64_t listed = bits_complete(known) ? MIN(known.value, MOST_IOVECS) : LIKELY_IOVECS;
    node_id left = number(call, limit);
    for (int32_t i = 0; i < (int32_t)listed; i++) {
        node_id start = memory_peek(memory, (struct address){list, i * IOVEC_SIZE}, 8);
        node_id length = memory_peek(memory, (struct address){list, i * IOVEC_SIZE + 8}, 8);
        length = unless_zero(call, apply(call, OP_BELOW, number(call, i), count), lesser(call, length, left));
        add_range(call, ranges, (struct range){start, unless_zero(call, left, length)});
        left = apply(call, OP_SUB, left, length);
    }
    if (!bits_complete(known))
        add_range(
            call, ranges,
            unplaced(call, unless_zero(call, left, apply(call, OP_BELOW, number(call, listed), count))));
}

static void add_buffer(const struct call_in_play *call, range_list *ranges, const struct buffer_rule *buffer)
{
    node_id start = operand_node(call, buffer->pointer), count = operand_node(call, buffer->count);
    uint64_t limit = call_item_limit(&call->known, buffer);
    if (buffer->flags & BUFFER_IOVECS) {
        add_iovecs(call, ranges, start, unless_zero(call, start, count), limit);
        return;
    }
    if (limit != UINT64_MAX)
        count = lesser(call, count, number(call, limit));
    if (buffer->group_shift)
        count = apply(call, OP_SHR, apply(call, OP_ADD, count, number(call, low_bits(buffer->group_shift))),
                      number(call, buffer->group_shift));
    node_id length = apply(call, OP_ADD, apply(call, OP_MUL, count, number(call, buffer->size)),
                           number(call, buffer->extra));
    if (buffer->needed_flags) {
        node_id flags = operand_node(call, system_call_of(call->known.number)->flags);
        length = unless_zero(call, apply(call, OP_AND, flags, number(call, buffer->needed_flags)), length);
    }
    add_range(call, ranges, (struct range){start, unless_zero(call, start, length)});
}

/* A call that has moved any data, or has an address to give, completes when it is broken off. */
static bool writes_only_on_completing(const struct call_rule *rule)
{
    for_each_buffer (buffer, rule)
        if (buffer->flags & BUFFER_COUNTED || buffer->pointer.is_loaded || buffer->count.is_loaded)
            return true;
    return false;
}

/* Of what a call reads, only the data that it sends is worth following. */
static void play_read(const struct call_in_play *call, const struct buffer_rule *buffer)
{
    range_list ranges = {0};
    if ((buffer->flags & (BUFFER_COUNTED | BUFFER_IOVECS)) == BUFFER_COUNTED)
        add_buffer(call, &ranges, buffer);
    array_for_each (range, &ranges)
        memory_read_range(call->machine->memory, range->start, range->length);
    array_free(&ranges);
}

void play_buffers(const struct call_in_play *call, const struct call_rule *rule)
{
    if (!call->completed && writes_only_on_completing(rule))
        return;
    uint64_t messages = 1;
    if (rule->messages) {
        messages = MIN((uint32_t)call->known.arguments[rule->messages], call_message_limit(&call->known));
        if (!call->known.has_result &&
            (uint32_t)~graph_bits(call->graph, call->arguments[rule->messages]).known) {
            play_unplaced_write(call, number(call, 1));
            return;
        }
    }
    /* The kernel reads every pointer and length before it writes over any. */
    range_list ranges = {0};
    for (struct call_in_play message = *call; messages--;) {
        for_each_buffer (buffer, rule)
            buffer->flags &BUFFER_READ ? play_read(&message, buffer) : add_buffer(&message, &ranges, buffer);
        if (messages)
            message.arguments[2] = apply(call, OP_ADD, message.arguments[2], number(call, MMSGHDR_SIZE));
    }
    /* A thread's rseq area is exposed whether or not the path shows where it is. */
    array_for_each (range, &ranges)
        (call->known.number == SYS_rseq ? memory_clobber : memory_kernel_write)(call->machine->memory,
                                                                                range->start, range->length);
    array_free(&ranges);
}
