/* Leading a state through a window, from registers and memory that are variables where nothing is known. */
#include "solver/reproduce/window.h"

#include <sys/mman.h>

enum {
    LONGEST_WINDOW = 8 << 20,
};

static const uint64_t register_variables = UINT64_C(1) << 63;

static void sight(struct window *window, struct sighting sighting)
{
    const uint64_t *at = window->recording.follower.at.words;
    sighting.order = at[AT_STRETCH] << 32 | at[AT_OFFSET];
    while (window->sightings.count && array_last(&window->sightings).order > sighting.order)
        window->sightings.count--;
    window->world.reasoner.terms.failed |= !array_push(&window->sightings, sighting);
}

static void note_access(void *context, struct value address, unsigned size, struct value value, bool is_store)
{
    struct window *window = context;
    sight(window, (struct sighting){0, address, value, window->recording.step, size, is_store});
}

struct value window_blend(struct window *window, struct partial_value partial, struct value value)
{
    return term_apply(&window->world.reasoner.terms, OP_BLEND, 64, number_value(partial.value), value,
                      number_value(partial.known));
}

/* What the history knows of a result must hold in the solution too. */
static void meet_history(struct state *state, struct partial_value partial, struct value *value)
{
    uint64_t known = partial.known & possible_bits(terms_of(state), *value);
    if (value->term && known)
        state_assume(state, state_with(state, OP_AND, *value, known), partial.value & known);
    *value = partial.known == UINT64_MAX ? number_value(partial.value)
                                         : constraints_narrow(&state->constraints, *value);
}

static void note_step(struct recording *recording, struct state *state)
{
    const struct lifted *lifted = state->code->lifted;
    uint32_t thread = recording->thread - recording->history->timeline.threads.items;
    /* Some instructions change more than their micro-ops say. */
    bool changes_any = lifted->flow == CONTROL_SYSTEM_CALL || state->code->specialty == RESTORES_VECTORS;
    for (size_t i = 0; i < (changes_any ? R_COUNT : lifted->meaning.output_count); i++) {
        unsigned reg = changes_any ? i : lifted->meaning.outputs[i].target;
        if (reg >= R_COUNT || reg == R_RIP || reg == R_RFLAGS)
            continue;
        struct value *value = &registers_of(state)[reg];
        if (reg < R_GENERAL_COUNT || value->term)
            meet_history(state, history_register(recording->history, thread, reg, recording->step + 1),
                         value);
        sight((struct window *)recording,
              (struct sighting){0, register_place(thread, reg), *value, recording->step, .is_store = true});
    }
}

struct value past_variable(struct window *window, uint64_t address)
{
    uint8_t in_core = 0;
    dump_read(window->recording.history->dump, address, &in_core, 1);
    return term_variable(&window->world.reasoner.terms, SOURCE_PAST, address, 8, in_core);
}

static struct value past_byte_of(void *context, uint64_t address)
{
    struct window *window = context;
    struct history *history = window->recording.history;
    const struct dump_region *region = dump_region_at(history->dump, address);
    bool is_fixed = region && !(region->flags & (REGION_WRITE | REGION_VOLATILE));
    struct partial_value partial = history_memory(
        history, is_fixed ? history->timeline.step_count : window->recording.first_step, address, 1);
    return (uint8_t)partial.known == UINT8_MAX
               ? number_value((uint8_t)partial.value)
               : window_blend(window, partial, past_variable(window, address));
}

/* What has been unmapped since may have been anywhere. */
static void map_everything(struct window *window, struct state *state)
{
    size_t count;
    const struct dump_region *regions = dump_regions(window->recording.history->dump, &count);
    state->space.past = past_byte_of;
    state->space.past_context = window;
    space_map(&state->space, (struct area){PAGE_BYTES, register_variables, PROT_READ | PROT_WRITE | PROT_EXEC,
                                           BACKED_BY_PAST});
    for (const struct dump_region *region = regions; region < regions + count; region++)
        if (region->flags & REGION_VOLATILE && !(region->flags & (REGION_WRITE | REGION_EXECUTE)))
            space_map(&state->space, (struct area){region->start, region->end, PROT_READ, BACKED_BY_KERNEL});
        else if (region->flags & REGION_IMAGE && region->flags & REGION_EXECUTE)
            space_protect(&state->space, region->start, region->end, PROT_READ | PROT_EXEC);
}

static bool add_thread(struct window *window, struct state *state, uint32_t number)
{
    struct history *history = window->recording.history;
    const struct thread *thread = &history->timeline.threads.items[number];
    step_index index = timeline_index_at(&history->timeline, thread, window->recording.first_step);
    step_id step = timeline_step_of(&history->timeline, thread, index);
    struct symbolic_thread symbolic = {thread->core->tid, .is_claimed = true,
                                       .clear_tid_address = thread->core->clear_tid_address};
    for (unsigned reg = 0; reg < R_COUNT; reg++) {
        struct value variable = term_variable(terms_of(state), SOURCE_PAST,
                                              register_variables + register_place(number, reg).number, 64,
                                              thread->core->registers[reg]);
        symbolic.registers.slots[reg] =
            window_blend(window, history_register(history, number, reg, step), variable);
        if (reg != R_RIP && reg != R_RFLAGS)
            sight(window,
                  (struct sighting){0, register_place(number, reg), symbolic.registers.slots[reg], step});
    }
    symbolic.registers.flags = (struct status_flags){FLAGS_PACKED, .a = symbolic.registers.slots[R_RFLAGS]};
    symbolic.registers.slots[R_MXCSR] = number_value(MXCSR_DEFAULT);
    symbolic.registers.slots[NO_SLOT] = number_value(0);
    return array_push(&state->threads, symbolic);
}

static struct state *start_state(struct window *window, bool is_lenient)
{
    struct recording *recording = &window->recording;
    recording_rewind(recording, (struct reliance){true, true, false, is_lenient});
    recording->note_step = note_step;
    recording->follower.guide.note_access = note_access;
    window->sightings.count = 0;
    CLEANUP(free_state) struct state *state = state_create(&window->world, &recording->follower.guide);
    if (!state)
        return NULL;
    state->is_lenient = is_lenient;
    map_everything(window, state);
    state->threads.count = 0;
    for (uint32_t i = 0; i < recording->history->timeline.threads.count; i++)
        if (!add_thread(window, state, i))
            return NULL;
    return TAKE(state);
}

static void meet_core(struct window *window, struct state *state)
{
    struct history *history = window->recording.history;
    array_for_each (symbolic, &state->threads)
        array_for_each (thread, &history->timeline.threads)
            for (unsigned reg = 0;
                 thread->core->tid == symbolic->tid && !thread->path.in_system_call && reg < R_COUNT; reg++)
                if (thread->core->has_register[reg] && reg != R_RFLAGS && symbolic->registers.slots[reg].term)
                    state_assume(state, symbolic->registers.slots[reg], thread->core->registers[reg]);
    uint8_t byte;
    for (uint64_t address = 0; space_next_term(&state->space, &address); address++)
        if (dump_read(history->dump, address, &byte, 1))
            state_assume(state, space_load(&state->space, address, 1), byte);
}

static void end_in_core(struct window *window)
{
    CLEANUP(free_state) struct state *ending = state_copy(window->state);
    if (!ending)
        return;
    ending->is_lenient = true;
    meet_core(window, ending);
    if ((window->ignores_core = !state_settle(ending)))
        return;
    state_free(window->state);
    window->state = TAKE(ending);
}

step_id window_start(const struct history *history, step_id first_step)
{
    const struct timeline *timeline = &history->timeline;
    first_step = MAX(first_step, timeline->step_count - MIN(timeline->step_count, LONGEST_WINDOW));
    array_for_each (gap, &timeline->gaps) {
        uint32_t number = timeline_run(timeline, *gap)->piece.thread;
        const struct thread *thread = &timeline->threads.items[number];
        /* Another thread's last gap only means that it ran on after the failure. */
        if (!number || timeline_index_at(timeline, thread, *gap) + 1 < thread->step_count)
            first_step = MAX(first_step, *gap + 1);
    }
    return first_step;
}

static bool walk_window(struct window *window, struct history *history, step_id first_step,
                        const struct solver_options *options, struct error *error)
{
    if (first_step >= history->timeline.step_count)
        return FAIL(error, "no instruction of the path lies between its last gap and the core");
    if (!launch_from_dump(&window->launch, history->dump, false, error) ||
        !(launch_reveal(&window->launch, history->dump) || FAIL_NO_MEMORY(error)) ||
        !world_open(&window->world, &window->launch, options->sysroot, &options->budget, error) ||
        !recording_open(&window->recording, history, first_step, error))
        return false;
    for (unsigned is_lenient = 0; is_lenient < 2; is_lenient++) {
        state_free(window->state);
        if (!(window->state = start_state(window, is_lenient)))
            return FAIL_NO_MEMORY(error);
        window->state = follower_lead(&window->recording.follower, window->state);
        if (!window->state->stop || window->state->stop == STOP_STALL || window->world.reasoner.budget.spent)
            break;
    }
    if (!window->state->stop && !window->world.reasoner.budget.spent)
        end_in_core(window);
    return true;
}

struct window *window_solve(struct history *history, step_id first_step, const struct solver_options *options,
                            struct error *error)
{
    struct window *window = calloc(1, sizeof *window);
    if (!window)
        error_set(error, "out of memory");
    else if (walk_window(window, history, first_step, options, error))
        return window;
    window_free(window);
    return NULL;
}

void window_free(struct window *window)
{
    if (!window)
        return;
    constraints_free(&window->assumed);
    constraints_free(&window->other);
    state_free(window->state);
    world_close(&window->world);
    recording_close(&window->recording);
    launch_free(&window->launch);
    array_free(&window->sightings);
    array_free(&window->values);
    array_free(&window->index);
    free(window);
}
