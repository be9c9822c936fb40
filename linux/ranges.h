/* The bytes that one system call touches, given its arguments, its result and the caller's memory. */
#pragma once

#include "linux/system_call.h"

struct made_call {
    uint64_t number;
    uint64_t arguments[CALL_ARGUMENTS + 1]; /* from 1 */
    bool has_result;                        /* without it, the answer holds for every result */
    uint64_t result;
};

/* The call that a thread makes with these general registers. */
struct made_call call_in_registers(uint64_t number, const uint64_t *registers);
extern const uint8_t call_argument_registers[CALL_ARGUMENTS + 1];

struct call_memory {
    /* Copies memory as it was when the call began. False if it cannot, and then neither could the kernel. */
    bool (*read)(void *context, uint64_t address, void *into, size_t size);
    /* Is told of each range, with its enum buffer_flag. They may overlap, and none is empty. */
    void (*visit)(void *context, uint64_t start, uint64_t length, unsigned flags);
    void *context;
};

/* False if the call is a barrier. What it maps is in its rule, and is not visited. */
bool call_ranges(const struct made_call *call, const struct call_memory *memory);

/* 0 if the call has no such operand, or it cannot be read. */
uint64_t call_operand_value(const struct made_call *call, struct call_operand operand,
                            const struct call_memory *memory);
/* The most items of the buffer, and the most messages, that the result allows. */
uint64_t call_item_limit(const struct made_call *call, const struct buffer_rule *buffer);
uint64_t call_message_limit(const struct made_call *call);
