#include "schedule/goal.h"

#include "base/util.h"
#include "schedule/scheduler.h"

enum {
    SCANNED_WORDS = 8192,
    /* A compiler moves unlikely blocks, and the rest of a loop, behind the place where a thread stands. */
    NEAR_BEYOND = 128,
};

bool is_same_stack(const struct goal_thread *a, const struct goal_thread *b)
{
    bool is_same = a->frame_count == b->frame_count;
    for (size_t i = 0; is_same && i < a->frame_count; i++)
        is_same = a->frames[i].place.offset == b->frames[i].place.offset &&
                  strcmp(a->frames[i].place.name, b->frames[i].place.name) == 0;
    return is_same;
}

bool goal_is_met(const struct goal *goal, const struct goal *found)
{
    size_t met = 0, candidates = found->signal ? found->required_count : found->thread_count;
    uint32_t taken = 0;
    for (size_t i = 0; i < goal->required_count; i++)
        for (size_t k = 0; k < candidates && met == i; k++)
            if (!(taken >> k & 1) && is_same_stack(&goal->threads[i], &found->threads[k])) {
                taken |= 1U << k;
                met++;
            }
    return goal->signal == found->signal && met == goal->required_count;
}

uint64_t goal_distance(const struct goal *goal, const struct code_place *place)
{
    uint64_t least = UINT64_MAX;
    for (const struct goal_thread *thread = goal->threads; thread < goal->threads + goal->thread_count;
         thread++)
        for (const struct goal_frame *frame = thread->frames; frame < thread->frames + thread->frame_count;
             frame++)
            if (place->offset >= frame->function && place->offset <= frame->place.offset + NEAR_BEYOND &&
                strcmp(place->name, frame->place.name) == 0)
                least = MIN(least, (uint64_t)labs((long)(frame->place.offset - place->offset)));
    return least;
}

static bool looks_like(const struct goal_thread *thread, const struct scheduler *scheduler, uint64_t pc,
                       const uint64_t *stack, size_t count)
{
    size_t at = 0;
    for (size_t i = 0; i < thread->frame_count; i++) {
        const struct loaded_module *module = module_named(scheduler, thread->frames[i].place.name);
        uint64_t address = module ? module->start + thread->frames[i].place.offset : 0;
        bool is_pc = !i && thread->starts_at_pc;
        while (!is_pc && at < count && stack[at] != address)
            at++;
        if (!module || (is_pc ? pc != address : at++ == count))
            return false;
    }
    return true;
}

uint32_t goal_likeness(const struct goal *goal, const struct scheduler *scheduler,
                       const struct scheduled_thread *thread)
{
    uint64_t stack[SCANNED_WORDS];
    const struct user_regs_struct *registers = &thread->registers;
    ssize_t size = pread(scheduler->process->memory, stack, sizeof stack, registers->rsp);
    uint32_t likeness = 0;
    for (size_t i = 0; i < goal->required_count; i++)
        likeness |=
            (uint32_t)looks_like(&goal->threads[i], scheduler, registers->rip, stack, MAX(size, 0) / 8) << i;
    return likeness;
}

bool goal_check_modules(const struct goal *goal, const struct scheduler *scheduler, struct error *error)
{
    for (const struct goal_thread *thread = goal->threads; thread < goal->threads + goal->required_count;
         thread++)
        for (const struct goal_frame *frame = thread->frames; frame < thread->frames + thread->frame_count;
             frame++) {
            if (!module_named(scheduler, frame->place.name))
                return FAIL(error, "the command does not load %s, in which the failure lies",
                            frame->place.name);
            schedule_note_build(scheduler->names, frame->place.name, frame->build_id);
            if (!check_build(scheduler, frame->place.name, error))
                return false;
        }
    return true;
}
