/* Running the timeline's steps on the emulator, and then inference. */
#include <signal.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "history/history.h"

enum {
    MAX_ANALYSED_STEPS = 1 << 26,
    PROGRESS_PERIOD = 1 << 16,
    BUILDING_SHARE = 40, /* of the work, in percent */
};

struct builder {
    struct history *history;
    struct analysis *analysis;
    uint64_t total;
    bool interrupted;
};

/* A call through a bad pointer may have pushed before it faulted. */
static bool may_be_partly_run(const struct lifted *lifted, bool has_faulted)
{
    return lifted && (lifted->is_repeated || lifted->is_piecewise ||
                      (has_faulted && lifted->flow == CONTROL_CALL && !lifted->target));
}

static bool report(struct builder *builder, uint64_t done)
{
    const struct history_options *options = &builder->history->options;
    if (options->progress && builder->total > PROGRESS_PERIOD)
        builder->interrupted |= !options->progress(options->progress_context, done, builder->total);
    return !builder->interrupted;
}

static bool report_inference(void *context, unsigned percent)
{
    struct builder *builder = context;
    return report(builder,
                  builder->total * (100 * BUILDING_SHARE + percent * (100 - BUILDING_SHARE)) / 10000);
}

static bool was_released(void *context, uint64_t address, uint32_t first_step, uint32_t last_step)
{
    const struct builder *builder = context;
    const struct timeline *timeline = &builder->history->timeline;
    struct step first = timeline_step(timeline, first_step);
    const struct thread *thread = &timeline->threads.items[first.thread];
    uint32_t end = frames_outermost_return(&builder->history->frames.items[first.thread], first.index,
                                           timeline_index_at(timeline, thread, last_step));
    if (end == NO_INDEX)
        return false;
    struct partial_value top = machine_read(builder->analysis->machines.items[first.thread], R_RSP,
                                            timeline_step_of(timeline, thread, end) + 1);
    return top.known == UINT64_MAX && address < top.value;
}

static void observe_before(struct machine *machine, const struct fact *fact)
{
    if (fact->kind == FACT_LOADED)
        machine_observe_loaded(machine, fact->slot, fact->size, fact->value);
    else if (fact->kind == FACT_OVERWRITTEN)
        machine_observe_overwritten(machine, fact->slot, fact->size, fact->value);
    else if (fact->kind == FACT_REGISTER_BEFORE && fact->slot != R_RIP)
        machine_observe_register(machine, fact->slot, fact->value);
    else if (fact->kind == FACT_FLAGS_BEFORE)
        machine_observe_flags(machine, fact->slot & FLAG_DIRECTION, fact->value);
    else if (fact->kind == FACT_REGISTER_AFTER || fact->kind == FACT_FLAGS_AFTER)
        machine_expect_result(machine, fact->kind == FACT_FLAGS_AFTER ? R_RFLAGS : fact->slot);
}

static void observe_after(struct machine *machine, const struct fact *fact)
{
    if (fact->kind == FACT_REGISTER_AFTER && fact->slot != R_RIP)
        machine_observe_register(machine, fact->slot, fact->value);
    else if (fact->kind == FACT_FLAGS_AFTER)
        machine_observe_flags(machine, fact->slot, fact->value);
}

static void play_event(const struct timeline *timeline, const struct thread *thread, struct machine *machine,
                       uint32_t step, uint32_t index)
{
    const struct site *site = &timeline->sites.items[thread->sites.items[index]];
    if (site->event == PATH_GAP) {
        machine_gap(machine, step);
        return;
    }
    const struct lifted *interrupted = timeline->sites.items[site->next].lifted;
    if (may_be_partly_run(interrupted, site->value == SIGSEGV))
        machine_interrupt(machine, step, interrupted);
    if (site->event == PATH_SIGNAL)
        machine_signal(machine, step, site->value, site->address);
    else
        machine_divert(machine, step);
}

static void play_run(struct builder *builder, const struct run *run, uint32_t skipped)
{
    const struct timeline *timeline = &builder->history->timeline;
    const struct thread *thread = &timeline->threads.items[run->piece.thread];
    struct machine *machine = builder->analysis->machines.items[run->piece.thread];
    uint32_t index = run->first_index + skipped, step = run->piece.first_step + skipped;
    const struct fact *facts = thread->path.facts.items;
    size_t fact_count = builder->history->options.ignore_values ? 0 : thread->path.facts.count;
    size_t next = FIRST_WHERE(i, fact_count, facts[i].index >= index);
    if (!index && thread->path.from_process_start && !builder->history->options.paper_rules)
        machine_start_process(machine);
    for (; index < run->first_index + run->count; index++, step++) {
        if (step % PROGRESS_PERIOD == 0 &&
            !report(builder, (uint64_t)(step - builder->analysis->first_step) * BUILDING_SHARE / 100))
            return;
        uint32_t site = thread->sites.items[index];
        const struct lifted *lifted = timeline->sites.items[site].lifted;
        memory_begin_step(builder->analysis->memory, step, site);
        size_t first = next;
        for (; next < fact_count && facts[next].index <= index; next++)
            if (lifted)
                observe_before(machine, &facts[next]);
        if (!lifted) {
            play_event(timeline, thread, machine, step, index);
            continue;
        }
        machine_execute(machine, step, lifted,
                        lifted->flow ? thread_address_at(timeline, thread, index + 1) : 0);
        for (; first < next; first++)
            observe_after(machine, &facts[first]);
    }
    const struct lifted *unfinished = timeline->sites.items[thread->next_site].lifted;
    bool has_faulted = !run->piece.thread && dump_summary(timeline->dump)->signal == SIGSEGV;
    if (index == thread->sites.count && may_be_partly_run(unfinished, has_faulted))
        machine_interrupt(machine, step - 1, unfinished);
}

static bool play_runs(struct builder *builder)
{
    const struct timeline *timeline = &builder->history->timeline;
    struct analysis *analysis = builder->analysis;
    uint64_t cut_off_until = 0;
    array_for_each (run, &timeline->runs) {
        struct piece piece = run->piece;
        uint32_t skipped =
            MIN(run->count, analysis->first_step - MIN(analysis->first_step, piece.first_step));
        if (run->overlaps && piece.begin < cut_off_until) {
            piece.disturbed = true;
            piece.quiet_until = 0;
        }
        if (skipped)
            cut_off_until = MAX(cut_off_until, piece.end);
        if (skipped == run->count)
            continue;
        piece.first_step += skipped;
        if (!array_push(&analysis->pieces, piece))
            return false;
        memory_begin_piece(analysis->memory, piece.first_step, piece.begin, piece.end);
        memory_set_undisturbed(analysis->memory, !piece.disturbed && !run->overlaps);
        play_run(builder, run, skipped);
        if (builder->interrupted)
            return false;
    }
    return true;
}

/* A blocked system call writes only as it is broken off, which is after every step. */
static void meet_core(struct builder *builder, uint32_t number)
{
    const struct timeline *timeline = &builder->history->timeline;
    const struct thread *thread = &timeline->threads.items[number];
    struct machine *machine = builder->analysis->machines.items[number];
    const struct lifted *unfinished = timeline->sites.items[thread->next_site].lifted;
    bool has_steps = timeline_index_at(timeline, thread, builder->analysis->first_step) < thread->sites.count;
    if (thread->path.in_system_call && unfinished && builder->total) {
        /* The core still has the number, and the arguments unless the kernel has gone on to restart it. */
        if (thread->core->system_call >= 0 && thread->core->system_call != __NR_restart_syscall)
            machine_observe_system_call(machine, thread->core->system_call, thread->core->registers);
        memory_begin_step(builder->analysis->memory, timeline->step_count - 1, thread->next_site);
        machine_interrupt(machine, timeline->step_count - 1, unfinished);
    } else if (!has_steps && unfinished && unfinished->is_repeated && builder->total) {
        memory_begin_step(builder->analysis->memory, timeline->step_count - 1, thread->next_site);
        machine_interrupt(machine, timeline->step_count - 1, unfinished);
    }
    for (unsigned reg = 0; reg < R_ALL_COUNT; reg++)
        if (thread->core->has_register[reg] && reg != R_RIP)
            machine_observe_register(machine, reg, thread->core->registers[reg]);
}

static bool create_parts(struct history *history, struct analysis *analysis)
{
    const struct timeline *timeline = &history->timeline;
    if (!(analysis->graph = graph_create()) || !(analysis->memory = memory_create(analysis->graph)) ||
        !(analysis->privacy = privacy_create(history, analysis)) ||
        !(analysis->site_uses_frame = calloc(timeline->sites.count, sizeof(bool))))
        return false;
    struct final_memory final = core_memory_as_final(&history->core);
    memory_set_final(analysis->memory, &final);
    for (size_t i = 0; i < timeline->sites.count; i++)
        analysis->site_uses_frame[i] =
            timeline->sites.items[i].lifted && timeline->sites.items[i].lifted->addresses_frame;
    const struct dump_summary *summary = dump_summary(history->dump);
    struct machine_options options = {summary->xcr0,
                                      timeline->threads.count == 1 && !summary->unlisted_threads_until,
                                      history->options.paper_rules};
    core_memory_brief(&history->core, &options);
    for (size_t i = 0; i < timeline->threads.count; i++)
        if (!array_push(&analysis->machines, NULL) ||
            !(array_last(&analysis->machines) = machine_create(analysis->graph, analysis->memory, &options)))
            return false;
    return true;
}

static bool run_analysis(struct builder *builder)
{
    struct history *history = builder->history;
    struct analysis *analysis = builder->analysis;
    if (!create_parts(history, analysis) || !play_runs(builder))
        return false;
    bool is_alone = true;
    array_for_each (piece, &analysis->pieces)
        is_alone &= !piece->disturbed && piece->thread == analysis->pieces.items[0].thread;
    for (size_t i = 0; i < history->timeline.threads.count; i++) {
        meet_core(builder, i);
        if (machine_failed(analysis->machines.items[i]))
            return false;
    }
    if (!history->options.paper_rules && !presume_conventions(history, analysis))
        return false;
    analysis->inference = inference_run(
        analysis->memory, &(struct inference_options){
                              .pieces = analysis->pieces.items,
                              .piece_count = is_alone ? 0 : analysis->pieces.count,
                              .presumptions = analysis->presumptions.items,
                              .presumption_count = analysis->presumptions.count,
                              .site_uses_frame = analysis->site_uses_frame,
                              .site_count = history->timeline.sites.count,
                              .was_released = history->options.paper_rules ? NULL : was_released,
                              .stack_context = builder,
                              .is_private = privacy_holds,
                              .privacy_context = analysis->privacy,
                              .paper_rules = history->options.paper_rules,
                              .progress = report_inference,
                              .progress_context = builder,
                          });
    return analysis->inference;
}

bool history_analyse(struct history *history, uint32_t first_step, struct error *error)
{
    struct builder builder = {history, .total = history->timeline.step_count - first_step};
    if (builder.total > MAX_ANALYSED_STEPS)
        return FAIL(error, "%lu instructions are more than the limit of %d for one analysis; pass --last",
                    builder.total, MAX_ANALYSED_STEPS);
    if (!(builder.analysis = calloc(1, sizeof *builder.analysis)))
        return FAIL_NO_MEMORY(error);
    builder.analysis->first_step = first_step;
    if (!run_analysis(&builder)) {
        analysis_free(builder.analysis);
        return FAIL(error, builder.interrupted ? "the analysis was interrupted"
                                               : "out of memory; pass --last to analyse a shorter window");
    }
    analysis_free(history->analysis);
    history->analysis = builder.analysis;
    report(&builder, builder.total);
    return true;
}

void analysis_free(struct analysis *analysis)
{
    if (!analysis)
        return;
    inference_free(analysis->inference);
    array_for_each (machine, &analysis->machines)
        machine_free(*machine);
    memory_free(analysis->memory);
    graph_free(analysis->graph);
    array_free(&analysis->machines);
    array_free(&analysis->pieces);
    array_free(&analysis->presumptions);
    free(analysis->site_uses_frame);
    privacy_free(analysis->privacy);
    free(analysis);
}
