/* What the ABI promises. Go and coroutines break it, so inference may take each promise back. */
#include "base/map.h"
#include "base/util.h"
#include "history/frame_size.h"
#include "history/modules.h"
#include "history/segment.h"

bool presume(struct analysis *analysis, struct presumption presumption)
{
    const struct graph *graph = analysis->graph;
    bool says_nothing = presumption.a == presumption.b || (bits_complete(graph_bits(graph, presumption.a)) &&
                                                           bits_complete(graph_bits(graph, presumption.b)));
    return says_nothing || array_push(&analysis->presumptions, presumption);
}

unsigned preserved_by(const struct frame *frame)
{
    const unsigned by_call =
        1 << R_RSP | 1 << R_RBP | 1 << R_RBX | 1 << R_R12 | 1 << R_R13 | 1 << R_R14 | 1 << R_R15;
    if (frame->was_jumped_out_of)
        return 1 << R_RSP;
    return frame->is_signal ? low_bits(R_GENERAL_COUNT) : by_call;
}

static bool presume_call(struct analysis *analysis, struct machine *machine, unsigned preserved,
                         uint32_t call, uint32_t end)
{
    for (; preserved; preserved &= preserved - 1) {
        unsigned reg = __builtin_ctz(preserved);
        node_id before = machine_node(machine, reg, call), after = machine_node(machine, reg, end + 1);
        if (!presume(analysis, (struct presumption){before, after, call, end, CONVENTION_PRESERVED | reg}))
            return false;
    }
    return machine_changes_rounding(machine, call, end) ||
           presume(analysis, (struct presumption){machine_node(machine, R_MXCSR, call),
                                                  machine_node(machine, R_MXCSR, end + 1), call, end,
                                                  CONVENTION_ROUNDING});
}

static bool presume_restored(struct analysis *analysis, struct machine *machine,
                             const struct state_detour *detour, unsigned reg)
{
    return presume(analysis,
                   (struct presumption){machine_node(machine, reg, detour->save_step),
                                        machine_node(machine, reg, detour->restore_step + 1),
                                        detour->save_step, detour->restore_step, CONVENTION_RESTORED});
}

/* The floating-point arguments of a function's first call pass through the lazy binder. */
static bool presume_detours(struct analysis *analysis, struct machine *machine)
{
    enum {
        ARGUMENTS = 8,
        HAS_XMM = 2,
        HAS_YMM = 4,
    };
    const struct state_detour *detour;
    for (size_t i = 0; machine && (detour = machine_detour(machine, i)); i++) {
        unsigned lanes = !(detour->components & HAS_XMM) ? 0 : detour->components & HAS_YMM ? 4 : 2;
        if (lanes && !presume_restored(analysis, machine, detour, R_MXCSR))
            return false;
        for (unsigned lane = 0; lane < ARGUMENTS * lanes; lane++)
            if (!presume_restored(analysis, machine, detour, R_LANE(lane / lanes, lane % lanes)))
                return false;
    }
    return true;
}

/* The index of the instruction that restores rsp from rbp before a return, or NO_INDEX. */
static step_index find_epilogue(const struct timeline *timeline, const struct thread *thread,
                                step_index first, step_index end)
{
    enum {
        LONGEST_EPILOGUE = 12
    };
    for (step_index index = end; index-- > first && end - index < LONGEST_EPILOGUE;) {
        const struct lifted *lifted = thread_site(timeline, thread, index)->lifted;
        if (!lifted || lifted->flow != CONTROL_NEXT)
            break;
        if (lifted->writes & 1 << R_RSP && lifted->reads & 1 << R_RBP)
            return index;
    }
    return NO_INDEX;
}

struct frame_sizes {
    struct map number_of_epilogue; /* plus 1 */
    ARRAY(struct frame_size) list;
};

static void frame_sizes_free(struct frame_sizes *sizes)
{
    map_free(&sizes->number_of_epilogue);
    array_free(&sizes->list);
}

static bool presume_frame_size(struct analysis *analysis, struct frame_sizes *sizes, uint32_t thread,
                               step_index index)
{
    struct history *history = analysis->history;
    const struct site *site =
        thread_site(&history->timeline, &history->timeline.threads.items[thread], index);
    /* The function is read from the core. */
    const struct dump_module *module = site_function(history, site).module;
    if (!module || module->is_unloaded)
        return true;
    uint64_t address = site->address;
    if (!map_get(&sizes->number_of_epilogue, address) &&
        !(array_push(&sizes->list,
                     frame_size_at(history->dump, history->symbols, history->timeline.lifter, address)) &&
          map_put(&sizes->number_of_epilogue, address, sizes->list.count)))
        return false;
    struct frame_size size = sizes->list.items[map_get(&sizes->number_of_epilogue, address) - 1];
    if (!size.mask || size.below + size.above <= 0)
        return true;
    struct graph *graph = analysis->graph;
    struct machine *machine = analysis->threads[thread].machine;
    uint32_t step = local_step_of(analysis, thread, index);
    node_id top = graph_with_constant(graph, OP_SUB, machine_node(machine, R_RBP, step), size.above);
    top = graph_with_constant(graph, OP_SUB, graph_with_constant(graph, OP_AND, top, size.mask), size.below);
    return presume(analysis, (struct presumption){machine_node(machine, R_RSP, step), top, step, step,
                                                  CONVENTION_FRAME_SIZE | R_RSP});
}

static bool presume_thread(struct analysis *analysis, struct frame_sizes *sizes, uint32_t number)
{
    const struct timeline *timeline = &analysis->history->timeline;
    const struct played_thread *played = &analysis->threads[number];
    array_for_each (frame, &played->frames.frames) {
        if (frame->end == NO_INDEX)
            continue;
        if (frame->call != NO_INDEX) {
            if (!presume_call(analysis, played->machine, preserved_by(frame),
                              local_step_of(analysis, number, frame->call),
                              local_step_of(analysis, number, frame->end)))
                return false;
            continue;
        }
        step_index epilogue =
            find_epilogue(timeline, &timeline->threads.items[number], played->first, frame->end);
        if (epilogue != NO_INDEX && !presume_frame_size(analysis, sizes, number, epilogue))
            return false;
    }
    return true;
}

/* Backwards, rsp is lost at an alloca that is never undone. The core's own stack still has it. */
static bool presume_open_calls(struct analysis *analysis, uint32_t number)
{
    enum {
        DEEPEST = 256
    };
    struct history *history = analysis->history;
    const struct timeline *timeline = &history->timeline;
    const struct thread *thread = &timeline->threads.items[number];
    const struct played_thread *played = &analysis->threads[number];
    if (!played->end || (played->end < thread->step_count && segments_have_values(history)))
        return true;
    const struct frames *frames = played->end == thread->step_count
                                      ? &played->frames
                                      : history_frames(history, number, thread->step_count);
    struct partial_value registers[R_RIP + 1] = {0};
    for (unsigned reg = 0; reg <= R_RIP; reg++)
        if (thread->core->has_register[reg])
            registers[reg] = (struct partial_value){thread->core->registers[reg], UINT64_MAX, UINT64_MAX};
    const struct frame *frame = frames_at(frames, thread->step_count);
    bool is_interrupted = true;
    for (unsigned depth = 0;
         depth < DEEPEST && frame->call != NO_INDEX && frame->call >= played->first &&
         history_unwind_frame(history, timeline->step_count, registers, &is_interrupted) &&
         registers[R_RIP].value == frame->return_address;
         depth++, frame = frames_parent(frames, frame)) {
        uint32_t call = local_step_of(analysis, number, frame->call);
        if (frame->call < played->end &&
            !presume(analysis, (struct presumption){machine_node(played->machine, R_RSP, call),
                                                    graph_constant(analysis->graph, registers[R_RSP].value),
                                                    call, call, CONVENTION_UNWOUND | R_RSP}))
            return false;
    }
    return true;
}

bool presume_conventions(struct analysis *analysis)
{
    CLEANUP(frame_sizes_free) struct frame_sizes sizes = {0};
    for (uint32_t number = 0; number < analysis->history->timeline.threads.count; number++)
        if (!presume_thread(analysis, &sizes, number) || !presume_open_calls(analysis, number) ||
            !presume_detours(analysis, analysis->threads[number].machine))
            return false;
    return true;
}
