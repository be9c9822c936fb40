/* Entering and leaving system calls, and those that only answer a question. */
#include "solver/kernel/system_call.h"

#include <elf.h>
#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "linux/system_call.h"

enum {
    LARGEST_ERROR = 4095,
    LARGEST_OUTPUT = 1 << 20,
    USUAL_FLAGS = 0x246,
};

static const uint8_t argument_slots[] = {R_RDI, R_RSI, R_RDX, R_R10, R_R8, R_R9};

struct value call_value(const struct call *call, unsigned index)
{
    return registers_of(call->state)[argument_slots[index]];
}

uint64_t call_pinned(const struct call *call, unsigned index)
{
    return state_pin(call->state, call_value(call, index), argument_slots[index]);
}

static bool ask_result(struct call *call, uint64_t result)
{
    const struct guide *guide = call->state->guide;
    if (!guide->answer(guide->context, (struct question){ASK_RESULT, call->number, 8}, &result))
        return false;
    call->result = number_value(result);
    call->failure = number_value(-result <= LARGEST_ERROR ? -result : 0);
    return true;
}

static void leave_open(struct call *call, struct value success, int error)
{
    struct state *state = call->state;
    call->failure = state_variable(state, SOURCE_SYSTEM, 8, error);
    call->result = state_select(state, state_with(state, OP_EQUAL, call->failure, 0), success,
                                state_apply2(state, OP_SUB, number_value(0), call->failure));
}

bool call_conclude(struct call *call, struct value success, int error)
{
    struct constraints *constraints = &call->state->constraints;
    if (!ask_result(call, error ? (uint64_t)-error : constraints_evaluate(constraints, success)))
        leave_open(call, success, error);
    return !call->failure.number;
}

bool call_conclude_open(struct call *call, unsigned width, uint64_t likely)
{
    if (!ask_result(call, likely))
        leave_open(call, state_variable(call->state, SOURCE_SYSTEM, width, likely), 0);
    return !call->failure.number;
}

bool call_conclude_freely(struct call *call, uint64_t proposal)
{
    if (!ask_result(call, proposal))
        call->result = number_value(proposal);
    return !call->failure.number;
}

void call_put(const struct call *call, uint64_t address, unsigned size, struct value value)
{
    struct state *state = call->state;
    if (!space_allows(&state->space, address, size, PROT_WRITE))
        return;
    space_store(&state->space, address, size, value);
    if (state->guide->note_access)
        state->guide->note_access(state->guide->context, number_value(address), size, value, true);
}

struct value call_put_asked(const struct call *call, uint64_t address, unsigned size, uint64_t likely)
{
    const struct guide *guide = call->state->guide;
    uint64_t number = likely;
    struct value value = guide->answer(guide->context, (struct question){ASK_MEMORY, address, size}, &number)
                             ? number_value(number)
                             : state_variable(call->state, SOURCE_SYSTEM, 8 * size, likely);
    call_put(call, address, size, value);
    return value;
}

void call_put_variables(const struct call *call, uint64_t address, uint64_t size, enum source source)
{
    for (uint64_t i = 0; address && i < MIN(size, LARGEST_OUTPUT); i++)
        call_put(call, address + i, 1,
                 call->state->guide->input_size
                     ? number_value(source == SOURCE_CHANCE ? (uint8_t)mix_hash(1, i) : 0)
                     : state_variable(call->state, source, 8, 0));
}

uint64_t call_get(const struct call *call, uint64_t address, unsigned size)
{
    return state_pin(call->state, space_load(&call->state->space, address, size), NO_SLOT);
}

static void play_limits(struct call *call, uint32_t resource, uint64_t answer)
{
    if (!call_conclude(call, number_value(0), 0) || !answer)
        return;
    call_put_asked(call, answer, 8,
                   resource == RLIMIT_STACK    ? 8 << 20
                   : resource == RLIMIT_NOFILE ? 1024
                                               : RLIM_INFINITY);
    call_put_asked(call, answer + 8, 8, RLIM_INFINITY);
}

/* Which descriptors were ready is a result like any other. */
static void play_readiness(struct call *call, uint64_t start, uint64_t count, unsigned stride)
{
    enum {
        POLL_ENTRY = 8,
        READABLE = 1,
    };
    if (!call_conclude_open(call, 16, 1))
        return;
    count = stride == POLL_ENTRY || call->result.term ? count : call->result.number;
    for (uint64_t i = 0; i < MIN(count, PAGE_BYTES); i++) {
        uint64_t entry = start + stride * i;
        call_put_asked(call, entry + (stride == POLL_ENTRY ? 6 : 0), stride == POLL_ENTRY ? 2 : 4, READABLE);
        if (stride == POLL_ENTRY)
            continue;
        /* Its data is often a descriptor, of which the program reads only the low half. */
        call_put_asked(call, entry + 4, 4, call->kernel->descriptors.count - 1);
        call_put_asked(call, entry + 8, 4, 0);
    }
}

static void play_select(struct call *call)
{
    uint64_t count = MIN((uint32_t)call_pinned(call, 0), 1 << 16), sets[3];
    for (unsigned i = 0; i < 3; i++)
        sets[i] = call_pinned(call, i + 1);
    for (unsigned i = call_conclude_open(call, 16, 1) ? 0 : 3; i < 3; i++)
        for (uint64_t word = sets[i]; sets[i] && word < sets[i] + (count + 63) / 64 * 8; word += 8)
            call_put_asked(call, word, 8, space_load(&call->state->space, word, 8).number);
}

static bool play_question(struct call *call)
{
    const struct launch *launch = call->state->world->launch;
    switch (call->number) {
    case SYS_getpid:
        call_conclude_freely(call, launch->pid);
        return true;
    case SYS_getuid:
    case SYS_geteuid:
    case SYS_getgid:
    case SYS_getegid:
        call_conclude_freely(call, launch_auxiliary(launch, call->number == SYS_getuid    ? AT_UID
                                                            : call->number == SYS_geteuid ? AT_EUID
                                                            : call->number == SYS_getgid  ? AT_GID
                                                                                          : AT_EGID));
        return true;
    case SYS_getppid:
    case SYS_getpgrp:
    case SYS_fork:
    case SYS_vfork:
    case SYS_wait4:
        if (call_conclude_open(call, 22, launch->pid + 1) && call->number == SYS_wait4 &&
            call_value(call, 1).number)
            call_put_asked(call, call_value(call, 1).number, 4, 0);
        return true;
    case SYS_getrlimit:
        play_limits(call, call_pinned(call, 0), call_pinned(call, 1));
        return true;
    case SYS_prlimit64:
        play_limits(call, call_pinned(call, 1), call_pinned(call, 3));
        return true;
    case SYS_poll:
    case SYS_ppoll:
        play_readiness(call, call_pinned(call, 0), call_pinned(call, 1), 8);
        return true;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
        play_readiness(call, call_pinned(call, 1), (uint32_t)call_pinned(call, 2), 12);
        return true;
    case SYS_select:
    case SYS_pselect6:
        play_select(call);
        return true;
    default:
        return false;
    }
}

static uint64_t pin_operand(const struct call *call, struct call_operand operand)
{
    uint64_t base = operand.argument ? call_pinned(call, operand.argument - 1) : 0;
    uint64_t value = !base               ? 0
                     : operand.is_loaded ? call_get(call, base + operand.offset, operand.bits / 8)
                                         : base + operand.offset;
    return value >> operand.shift & low_bits(operand.bits);
}

/* Whatever the rule says that the call writes becomes variables. Calls with iovecs have models of their own.
 */
static void play_by_rule(struct call *call)
{
    enum {
        MOST_BUFFERS = 8
    };
    const struct system_call *kind = system_call_of(call->number);
    const struct call_rule *rule =
        kind ? system_call_rule(call->number, pin_operand(call, kind->command)) : NULL;
    uint64_t starts[MOST_BUFFERS] = {0}, sizes[MOST_BUFFERS] = {0}, likely = 0;
    for (size_t i = 0; rule && i < MOST_BUFFERS && rule->buffers[i].pointer.argument; i++) {
        const struct buffer_rule *buffer = &rule->buffers[i];
        if (buffer->flags & (BUFFER_READ | BUFFER_IOVECS))
            continue;
        starts[i] = pin_operand(call, buffer->pointer);
        uint32_t count = pin_operand(call, buffer->count);
        sizes[i] = buffer_length(buffer, count);
        likely = buffer->flags & BUFFER_COUNTED ? count : likely;
    }
    if (call->number == SYS_ioctl ? !call_conclude(call, number_value(0), ENOTTY)
                                  : !call_conclude_open(call, 32, likely))
        return;
    for (size_t i = 0; i < MOST_BUFFERS; i++)
        if (starts[i])
            call_put_variables(call, starts[i],
                               rule->buffers[i].flags & BUFFER_COUNTED && !call->result.term
                                   ? MIN(sizes[i], buffer_length(&rule->buffers[i], call->result.number))
                                   : sizes[i],
                               call->number == SYS_getrandom ? SOURCE_CHANCE : SOURCE_SYSTEM);
}

void run_system_call(struct state *state)
{
    struct call call = {state, &state->kernel, state_pin(state, registers_of(state)[R_RAX], R_RAX)};
    if (!state->stop && !play_transfer_call(&call) && !play_file_call(&call) && !play_mapping_call(&call) &&
        !play_thread_call(&call) && !play_question(&call))
        play_by_rule(&call);
    if (call.number == SYS_rt_sigreturn || state->stop)
        return;
    const struct lifted *lifted = state->code->lifted;
    registers_of(state)[R_RAX] = call.result;
    registers_of(state)[R_RCX] = number_value(lifted->address + lifted->length);
    registers_of(state)[R_R11] = number_value(USUAL_FLAGS);
}
