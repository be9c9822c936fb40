#include "recorder/translate/quick_calls.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "linux/ranges.h"
#include "recorder/translate/layout.h"
#include "recorder/translate/turns.h"

enum {
    MOST_OUTPUTS = 4,
};

/* As struct buffer_rule. A place is that of a saved register in the slot, or 0. */
struct output {
    uint8_t pointer_place, count_place, flags, group_shift;
    uint16_t size, extra;
};

struct quick_call {
    uint32_t command, mask;
    uint8_t command_place, flags;
    _Alignas(4) struct output outputs[MOST_OUTPUTS + 1]; /* up to one with no pointer */
};

static_assert(sizeof(struct quick_call) == QUICK_CALL_SIZE && sizeof(struct output) == OUTPUT_RULE_SIZE, "");
AGREES(quick_call, flags, QUICK_FLAGS);
AGREES(quick_call, outputs, QUICK_BUFFERS);
AGREES(output, extra, OUTPUT_EXTRA);

/* The commands that are common enough for a rule of their own. */
static const struct {
    uint32_t number, first, last;
} commands[] = {
    {SYS_futex, FUTEX_WAIT, FUTEX_LOCK_PI2},
    {SYS_fcntl, F_DUPFD, F_SETLKW},
    {SYS_fcntl, F_DUPFD_CLOEXEC, F_DUPFD_CLOEXEC},
    {SYS_ioctl, TCGETS, TCSETSF},
    {SYS_ioctl, TIOCGPGRP, TIOCGWINSZ},
    {SYS_ioctl, FIONREAD, FIONREAD},
    {SYS_ioctl, FIONBIO, FIONBIO},
    {SYS_ioctl, FIONCLEX, FIOCLEX},
};

static uint8_t place_of(struct call_operand operand)
{
    return SLOT_SAVED(call_argument_registers[operand.argument]);
}

static bool is_whole_argument(struct call_operand operand)
{
    return !operand.is_loaded && !operand.offset && !operand.shift &&
           (!operand.argument || operand.bits == 32 || operand.bits == 64);
}

static struct output describe_output(const struct buffer_rule *buffer)
{
    if (!is_whole_argument(buffer->pointer) || !is_whole_argument(buffer->count) ||
        buffer->flags & (BUFFER_IOVECS | BUFFER_STRING))
        return (struct output){place_of(buffer->pointer), .flags = QUICK_TOO_HARD};
    return (struct output){place_of(buffer->pointer),
                           place_of(buffer->count),
                           (buffer->flags & BUFFER_COUNTED ? QUICK_COUNTED : 0) |
                               (buffer->flags & BUFFER_DIRECT ? QUICK_DIRECT : 0) |
                               (buffer->count.bits == 32 ? QUICK_NARROW : 0),
                           buffer->group_shift,
                           buffer->size,
                           buffer->extra};
}

/* The runtime takes it that a call which fails with ENOENT, EAGAIN or ENOTTY has written nothing. */
static bool is_irregular(uint32_t number)
{
    return number == SYS_waitid || number == SYS_arch_prctl || system_call_is(number, CALL_SPAWNS);
}

static struct quick_call describe_call(uint32_t number, const struct call_rule *rule)
{
    if (!rule)
        return (struct quick_call){.flags = QUICK_ASKS_BEFORE | QUICK_ASKS_AFTER};
    struct quick_call call = {0};
    bool asks = rule->mapping || rule->messages || is_irregular(number);
    unsigned count = 0;
    for_each_buffer (buffer, rule) {
        struct output output = describe_output(buffer);
        if (buffer->flags & BUFFER_READ ||
            (count && !memcmp(&output, &call.outputs[count - 1], sizeof output)))
            continue;
        asks |= buffer->flags & BUFFER_EARLY || count == MOST_OUTPUTS;
        if (!asks)
            call.outputs[count++] = output;
    }
    call.flags = asks ? QUICK_ASKS_AFTER : 0;
    return call;
}

static uint8_t turn_flags(uint32_t number, uint32_t command)
{
    return call_keeps_turn(number, command) ? QUICK_KEEPS_TURN : number == SYS_sched_yield ? QUICK_YIELDS : 0;
}

static struct quick_call *add_commands(struct quick_call *next, uint32_t number, struct call_operand operand)
{
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        for (uint32_t command = commands[i].first;
             commands[i].number == number && command <= commands[i].last; command++, next++) {
            *next = describe_call(number, system_call_rule(number, command));
            next->flags |= turn_flags(number, command);
            next->command = command << operand.shift;
            next->mask = low_bits(operand.bits) << operand.shift;
            next->command_place = place_of(operand);
        }
    }
    return next;
}

void write_quick_calls(uint8_t *table)
{
    uint16_t *offsets = (uint16_t *)table;
    struct quick_call *next = (struct quick_call *)(offsets + WATCHED_CALL_COUNT);
    for (uint32_t number = 0; number < WATCHED_CALL_COUNT; number++) {
        const struct system_call *call = system_call_of(number);
        bool has_command = call && call->command.argument;
        offsets[number] = (uint8_t *)next - table;
        if (has_command)
            next = add_commands(next, number, call->command);
        *next = describe_call(number, has_command ? NULL : system_call_rule(number, 0));
        next++->flags |= turn_flags(number, UINT32_MAX);
    }
}
