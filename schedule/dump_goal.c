#include "schedule/dump_goal.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "base/util.h"
#include "linux/system_call.h"

enum {
    SEARCHED_FRAMES = 64,
    MUTEX_OWNER_OFFSET = 8,
};

bool frame_at(rv_history *history, uint64_t address, struct goal_frame *frame)
{
    rv_location location = rv_locate_function(history, address);
    const rv_module *module = location.module;
    if (!module || module->path[0] != '/')
        return false;
    *frame = (struct goal_frame){.place.offset = address - module->start,
                                 location.function_start ? location.function_start - module->start : 0};
    snprintf(frame->place.name, sizeof frame->place.name, "%s", basename(module->path));
    snprintf(frame->build_id, sizeof frame->build_id, "%s", module->build_id);
    return true;
}

/* A thread that runs none of the program's own code is known by the runtime's. */
static struct goal_thread read_stack(rv_history *history, int tid)
{
    rv_source_frame frames[SEARCHED_FRAMES];
    size_t count = rv_get_source_stack(history, 0, tid, frames, SEARCHED_FRAMES);
    struct goal_thread thread = {0};
    for (int takes_any = 0; takes_any < 2 && !thread.frame_count; takes_any++) {
        size_t depth = 0;
        for (const rv_source_frame *frame = frames;
             frame < frames + count && thread.frame_count < GOAL_FRAMES; frame++) {
            if (frame->is_inlined || frame->is_tail_caller)
                continue;
            /* A call that never returns may be the last instruction of its function. */
            bool is_return = depth++;
            struct goal_frame *kept = &thread.frames[thread.frame_count];
            if (!(frame->is_own || takes_any) || !frame_at(history, frame->pc - is_return, kept))
                continue;
            kept->place.offset += is_return;
            thread.starts_at_pc |= !is_return;
            thread.frame_count++;
        }
    }
    return thread;
}

static struct user_regs_struct registers_of(const rv_thread *thread)
{
    struct user_regs_struct registers = {.orig_rax = -1};
    if (thread && thread->user_regs && !thread->exited)
        memcpy(&registers, thread->user_regs, sizeof registers);
    return registers;
}

static bool waits_for_good(const rv_thread *thread)
{
    struct user_regs_struct call = registers_of(thread);
    int operation = (int)call.rsi & FUTEX_CMD_MASK;
    return call.orig_rax == SYS_futex && !call.r10 &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET || operation == FUTEX_LOCK_PI);
}

/* The thread that holds the mutex for which this one waits, or NULL. */
static const rv_thread *awaited_owner(rv_history *history, const rv_thread *waiter)
{
    struct user_regs_struct call = registers_of(waiter);
    if (!waits_for_good(waiter) || (call.rsi & FUTEX_CMD_MASK) != FUTEX_WAIT)
        return NULL;
    uint64_t owner = rv_read_value(history, 0, call.rdi + MUTEX_OWNER_OFFSET, 4).bits;
    const rv_thread *thread = NULL;
    for (size_t i = 0; (thread = rv_get_thread(history, i)) && (uint64_t)thread->tid != owner;)
        i++;
    return thread;
}

static bool is_on_cycle(rv_history *history, const rv_thread *start)
{
    const rv_thread *at = awaited_owner(history, start);
    for (size_t length = 1; at && at != start && length < MOST_GOAL_THREADS; length++)
        at = awaited_owner(history, at);
    return at == start;
}

/* A signal that finds its thread in a system call was sent from outside, to get a core of a hang. */
static int crash_signal(rv_history *history)
{
    const rv_process *process = rv_get_process(history);
    int64_t call = (int64_t)registers_of(rv_get_thread(history, 0)).orig_rax;
    bool is_own = process->signal_code > 0 || system_call_is(call, CALL_SENDS_SIGNAL);
    return is_own && process->signal != SIGQUIT && process->signal != SIGSTOP ? process->signal : 0;
}

static void add_thread(struct goal *goal, struct goal_thread thread, bool only_if_new)
{
    for (size_t i = 0; only_if_new && i < goal->thread_count; i++)
        if (is_same_stack(&goal->threads[i], &thread))
            return;
    if (thread.frame_count && goal->thread_count < MOST_GOAL_THREADS)
        goal->threads[goal->thread_count++] = thread;
}

bool read_goal(rv_history *history, struct goal *goal, struct error *error)
{
    const rv_thread *thread = rv_get_thread(history, 0);
    *goal = (struct goal){thread ? crash_signal(history) : 0};
    if (thread && goal->signal)
        add_thread(goal, read_stack(history, thread->tid), false);
    for (size_t i = 0; !goal->signal && (thread = rv_get_thread(history, i)); i++)
        if (is_on_cycle(history, thread))
            add_thread(goal, read_stack(history, thread->tid), false);
    /* Without a cycle of mutexes, one thread must wait in each place where some do. */
    bool has_culprits = goal->signal || goal->thread_count;
    for (size_t i = 0; !has_culprits && (thread = rv_get_thread(history, i)); i++)
        if (waits_for_good(thread))
            add_thread(goal, read_stack(history, thread->tid), true);
    goal->required_count = goal->thread_count;
    for (size_t i = 0; (thread = rv_get_thread(history, i)); i++)
        if (!thread->exited)
            add_thread(goal, read_stack(history, thread->tid), true);
    return goal->required_count ||
           FAIL(error, goal->signal ? "the stack of the thread that crashed cannot be read"
                                    : "it shows neither a crash nor a thread that waits for another");
}

static struct schedule_text describe_source(void *history, const struct code_place *place)
{
    struct schedule_text text = {""};
    const rv_module *module;
    for (size_t i = 0; (module = rv_get_module(history, i)); i++) {
        if (strcmp(basename(module->path), place->name) != 0)
            continue;
        rv_location location = rv_locate(history, module->start + place->offset);
        if (location.file)
            snprintf(text.text, sizeof text.text, "%s:%u%s%.200s", basename(location.file), location.line,
                     location.function ? " in " : "", location.function ?: "");
        else
            snprintf(text.text, sizeof text.text, "%.200s", location.function ?: "");
    }
    return text;
}

struct annotator source_annotator(rv_history *history)
{
    return (struct annotator){describe_source, history};
}
