/* The system calls of Linux on x86-64: what each reads, writes and maps in the caller's memory.
 *
 * A rule may claim more than the kernel touches, never less. A call or command with no rule is a barrier: it
 * may write anywhere. Rules are data, so that they serve numbers (ranges.h) and unknown values alike. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CALL_ARGUMENTS = 6,
    LARGEST_ERRNO = 4095,
    MOST_IOVECS = 1024, /* and messages */
    IOVEC_SIZE = 16,
    MMSGHDR_SIZE = 64,
};

/* An argument plus `offset`, or with `is_loaded` what lies there as the call begins. Of that it takes `bits`
 * bits, from bit `shift` on. Arguments are numbered from 1, so that 0 is none. */
struct call_operand {
    uint8_t argument, bits, shift;
    bool is_loaded;
    uint16_t offset;
};

enum buffer_flag {
    BUFFER_READ = 1,    /* otherwise it is written, and may be read too */
    BUFFER_COUNTED = 2, /* the result is the number of items that the call used */
    BUFFER_IOVECS = 4,  /* it is `count` iovecs, which name the items: bytes */
    BUFFER_STRING = 8,  /* it ends with NUL */
    BUFFER_DIRECT = 16, /* with O_DIRECT, a short read fills the rest of its block */
    BUFFER_EARLY = 32,  /* it is written while the call blocks, and not only as it ends */
};

/* It has `extra` bytes, and `size` more for every 2^`group_shift` of `count`, rounded up. */
struct buffer_rule {
    struct call_operand pointer; /* a null one is skipped */
    struct call_operand count;
    uint16_t size, extra;
    uint8_t flags, group_shift;
    uint32_t needed_flags; /* it counts only if the call's `flags` have one of these; or 0 */
};

static inline uint64_t buffer_length(const struct buffer_rule *buffer, uint64_t count)
{
    uint64_t group = UINT64_C(1) << buffer->group_shift;
    return (count / group + (count % group != 0)) * buffer->size + buffer->extra;
}

enum call_trait {
    CALL_READS_INPUT = 1,
    CALL_SENDS_SIGNAL = 2,
    CALL_SPAWNS = 4, /* a thread or a process, as its `flags` say */
    CALL_EXECUTES = 8,
    CALL_WRITES_FILE = 16, /* or cuts it, which shows in the pages that map it */
    CALL_STARTS_IO = 32,   /* which may write memory after the call has ended */
    CALL_IS_SILENT = 64,   /* it tells no other thread anything */
    CALL_OPENS = 128,      /* a file, as its `flags` say */
};

/* Unless it says otherwise, the first two arguments are the start and the length. */
enum call_mapping {
    MAPPING_NONE,
    MAPPING_MAP, /* at the result */
    MAPPING_UNMAP,
    MAPPING_MOVE, /* to the result, with the third argument as its length */
    MAPPING_PROTECT,
    MAPPING_DISCARD,
    MAPPING_BREAK,
    MAPPING_ATTACH, /* shared memory, of a length that no argument gives */
    MAPPING_DETACH,
};

struct call_rule {
    const struct buffer_rule *buffers; /* up to one with no pointer */
    uint8_t mapping;                   /* enum call_mapping */
    /* If this argument is set, the buffers are those of each of so many mmsghdrs at the second argument. */
    uint8_t messages;
};

struct system_call {
    const char *name;
    uint8_t traits; /* enum call_trait */
    struct call_rule rule;
    struct call_operand command; /* if it has an argument, this chooses the rule */
    struct call_operand flags;
};

/* NULL if we know no call of that number. */
const struct system_call *system_call_of(uint64_t number);
/* NULL for a barrier. `command` is the value of that operand, if the call has one. */
const struct call_rule *system_call_rule(uint64_t number, uint32_t command);

static inline bool system_call_is(uint64_t number, unsigned traits)
{
    const struct system_call *call = system_call_of(number);
    return call && call->traits & traits;
}

static inline bool is_error_result(uint64_t result)
{
    return result >= (uint64_t)-LARGEST_ERRNO;
}

/* It is write, or one of its kin with iovecs or an offset. */
bool is_plain_write(uint64_t number);
/* Whether a call with no rule was turned away before it did anything. */
bool is_refusal(uint64_t result);

#define for_each_buffer(buffer, rule)                                                                        \
    for (const struct buffer_rule *buffer = (rule)->buffers; (buffer)->pointer.argument; (buffer)++)
