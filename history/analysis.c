/* Playing a segment's steps, and then inference. */
#include <sys/syscall.h>

#include "base/util.h"
#include "history/play.h"
#include "history/segment.h"

enum {
    PROGRESS_PERIOD = 1 << 16,
    BUILDING_SHARE = 40, /* of the work, in percent */
};

struct builder {
    struct analysis *analysis;
    const struct timeline *timeline;
    struct task task;
    ARRAY(uint32_t) local_sites; /* for each of the timeline's, or 0 */
    uint64_t next_report;
    bool lacks_memory;
};

static bool report_building(struct builder *builder, uint64_t step)
{
    if (step < builder->next_report)
        return true;
    builder->next_report = step + PROGRESS_PERIOD;
    return task_report(&builder->task, step * BUILDING_SHARE / 100);
}

static bool report_inference(void *context, unsigned percent)
{
    struct builder *builder = context;
    return task_report(&builder->task, (uint64_t)builder->analysis->step_count *
                                           (100 * BUILDING_SHARE + percent * (100 - BUILDING_SHARE)) / 10000);
}

static bool frame_has_returned(void *context, uint64_t address, uint32_t first_step, uint32_t last_step)
{
    const struct analysis *analysis = context;
    const struct timeline *timeline = &analysis->history->timeline;
    step_id first = global_step(analysis, first_step);
    uint32_t number = timeline_run(timeline, first)->piece.thread;
    const struct thread *thread = &timeline->threads.items[number];
    step_index end =
        frames_outermost_return(&analysis->threads[number].frames, timeline_index_at(timeline, thread, first),
                                timeline_index_at(timeline, thread, global_step(analysis, last_step)));
    if (end == NO_INDEX)
        return false;
    struct partial_value top =
        machine_read(analysis->threads[number].machine, R_RSP, local_step_of(analysis, number, end) + 1);
    return top.known == UINT64_MAX && address < top.value;
}

static uint16_t hash_callers(const struct frames *frames, const struct frame *frame)
{
    enum {
        CALLERS = 3
    };
    uint64_t hash = 0;
    /* An offset in a page does not depend on where the code was loaded. */
    for (unsigned i = 0; i < CALLERS && frame; i++, frame = frames_parent(frames, frame))
        hash = (hash + frame->return_address % PAGE_BYTES) * 0x9e3779b97f4a7c15;
    return hash >> 48;
}

static uint16_t find_callers(void *context, uint32_t step, uint32_t *until)
{
    const struct analysis *analysis = context;
    const struct piece *pieces = analysis->pieces.items;
    size_t run = FIRST_WHERE(i, analysis->pieces.count - 1, pieces[i + 1].first_step > step);
    const struct frames *frames = &analysis->threads[pieces[run].thread].frames;
    step_index index = analysis->runs.items[run].first_index + (step - pieces[run].first_step);
    const struct frame_change *changes = frames->changes.items;
    size_t next = 1 + FIRST_WHERE(i, frames->changes.count - 1, changes[i + 1].index > index);
    *until = pieces[run].first_step + analysis->runs.items[run].count;
    if (next < frames->changes.count)
        *until = MIN(*until, step + (changes[next].index - index));
    return hash_callers(frames, &frames->frames.items[changes[next - 1].frame]);
}

/* The timeline numbers sites in the order in which its pages were asked for, and no answer may depend on
 * that. */
static uint32_t local_site(void *context, const struct site *site)
{
    struct builder *builder = context;
    struct analysis *analysis = builder->analysis;
    if (site->number < builder->local_sites.count && builder->local_sites.items[site->number])
        return builder->local_sites.items[site->number];
    if (array_extend_to(&builder->local_sites, site->number + 1) && array_push(&analysis->sites, site) &&
        array_push(&analysis->site_uses_frame, site->lifted && site->lifted->addresses_frame))
        return builder->local_sites.items[site->number] = analysis->sites.count - 1;
    builder->lacks_memory = true;
    return 0;
}

static void note_return(const struct player *player, step_index index, uint64_t address)
{
    struct builder *builder = player->context;
    builder->lacks_memory |= !presume_block_size(builder->analysis, player->thread, index, address);
}

static bool play_run(struct builder *builder, const struct played_run *run, const struct piece *piece)
{
    struct analysis *analysis = builder->analysis;
    memory_begin_piece(analysis->memory, piece->first_step, piece->begin, piece->end);
    memory_set_undisturbed(analysis->memory, !piece->disturbed && !run->overlaps);
    struct player player = {analysis->history,
                            piece->thread,
                            analysis->threads[piece->thread].machine,
                            analysis->memory,
                            local_site,
                            analysis->malloc ? note_return : NULL,
                            builder};
    for (uint32_t done = 0; done < run->count; done += PROGRESS_PERIOD)
        if (!report_building(builder, piece->first_step + done) ||
            !play_steps(&player, run->first_index + done, MIN(run->count - done, PROGRESS_PERIOD),
                        piece->first_step + done))
            return false;
    return true;
}

static bool play_runs(struct builder *builder)
{
    struct analysis *analysis = builder->analysis;
    size_t next = 0;
    for (; next < analysis->runs.count && analysis->runs.items[next].first < analysis->end; next++)
        if (!play_run(builder, &analysis->runs.items[next], &analysis->pieces.items[next]))
            return false;
    for (uint32_t i = 0; i < builder->timeline->threads.count; i++)
        if (analysis->threads[i].machine && !carry_registers(analysis, i))
            return false;
    for (; next < analysis->runs.count; next++)
        if (!play_run(builder, &analysis->runs.items[next], &analysis->pieces.items[next]))
            return false;
    if (analysis->segment->is_chained) {
        /* The final memory is that at the cut, which the rivals after it have changed since. */
        memory_repeat_as_clobbers(analysis->memory, local_step(analysis, analysis->end));
        carry_doubt_of_protection(analysis);
    }
    return true;
}

/* A blocked system call writes only as it is broken off, which is after every step. Only the newest
 * segment shows that as part of its last. */
static void meet_core(struct builder *builder, uint32_t number)
{
    struct analysis *analysis = builder->analysis;
    const struct thread *thread = &builder->timeline->threads.items[number];
    struct machine *machine = analysis->threads[number].machine;
    const struct lifted *unfinished = analysis->step_count ? thread->next_site->lifted : NULL;
    bool is_blocked = thread->path.in_system_call;
    /* The core still has the number, and the arguments unless the kernel has gone on to restart it. */
    if (unfinished && is_blocked && thread->core->system_call >= 0 &&
        thread->core->system_call != __NR_restart_syscall)
        machine_observe_system_call(machine, thread->core->system_call, thread->core->registers);
    if (unfinished && (is_blocked || (!analysis->threads[number].end && unfinished->is_repeated))) {
        bool is_newest = analysis->end == builder->timeline->step_count;
        memory_begin_step(analysis->memory, analysis->step_count - is_newest,
                          local_site(builder, thread->next_site));
        machine_interrupt(machine, analysis->step_count - 1, unfinished);
    }
    for (unsigned reg = 0; reg < R_ALL_COUNT; reg++)
        if (thread->core->has_register[reg] && reg != R_RIP)
            machine_observe_register(machine, reg, thread->core->registers[reg]);
}

static bool find_frames(struct analysis *analysis, uint32_t number)
{
    struct history *history = analysis->history;
    struct played_thread *played = &analysis->threads[number];
    frame_event_array events = {0};
    bool is_found = frame_events_list(&history->timeline, &history->timeline.threads.items[number],
                                      played->first, played->end, &events) &&
                    frames_build(&played->frames, &events, played->end, history->dump, history->symbols);
    array_free(&events);
    return is_found;
}

static bool begins_with_process(const struct analysis *analysis)
{
    const struct history *history = analysis->history;
    return analysis->runs.count && !analysis->runs.items[0].first_index && !history->options.paper_rules &&
           history->timeline.threads.items[analysis->pieces.items[0].thread].path.from_process_start;
}

/* The newest segment also answers for the threads that have come to their end. */
static bool create_parts(struct analysis *analysis)
{
    struct history *history = analysis->history;
    const struct timeline *timeline = &history->timeline;
    if (!(analysis->graph = graph_create()) || !(analysis->memory = memory_create(analysis->graph)) ||
        !(analysis->privacy = privacy_create(history, analysis)) ||
        !array_push(&analysis->sites, timeline_site(timeline, 0)) ||
        !array_push(&analysis->site_uses_frame, false))
        return false;
    bool is_newest = analysis->end == timeline->step_count;
    struct final_memory final = core_memory_as_final(&history->core);
    final.amend = is_newest ? NULL : amend_final_word;
    final.inherit = segment_inherits(analysis->segment) ? inherit_word
                    : begins_with_process(analysis)     ? inherit_initial_word
                                                        : NULL;
    final.amend_context = analysis;
    memory_set_final(analysis->memory, &final);
    for (uint32_t i = 0; i < timeline->threads.count; i++) {
        struct played_thread *played = &analysis->threads[i];
        if ((played->end || is_newest) &&
            !(find_frames(analysis, i) &&
              (played->machine = machine_for(history, analysis->graph, analysis->memory))))
            return false;
    }
    return true;
}

/* A dump with no list of writers is of release 0.1, which left out loads from the stack. */
static bool has_logged_loads(const struct history *history)
{
    const struct dump_summary *summary = dump_summary(history->dump);
    return policy_logs_loads(summary->policy) && summary->writers_are_listed &&
           !history->options.ignore_values;
}

static bool run_analysis(struct builder *builder)
{
    struct analysis *analysis = builder->analysis;
    const struct history_options *options = &analysis->history->options;
    bool lacks_values = !options->paper_rules && !segments_have_values(analysis->history);
    if (lacks_values)
        analysis->malloc = find_malloc(analysis->history);
    if (!create_parts(analysis) || !play_runs(builder))
        return false;
    bool is_alone = true;
    array_for_each (piece, &analysis->pieces)
        is_alone &= !piece->disturbed && piece->thread == analysis->pieces.items[0].thread;
    for (uint32_t i = 0; i < builder->timeline->threads.count; i++) {
        const struct played_thread *played = &analysis->threads[i];
        if (played->machine &&
            (!played->end || played->end == builder->timeline->threads.items[i].step_count))
            meet_core(builder, i);
        if (played->machine && (machine_failed(played->machine) || !inherit_registers(analysis, i)))
            return false;
    }
    if (builder->lacks_memory || (!options->paper_rules && !presume_conventions(analysis)) ||
        (lacks_values && !propose_invariants(analysis)))
        return false;
    analysis->inference =
        inference_run(analysis->memory, &(struct inference_options){
                                            .pieces = analysis->pieces.items,
                                            .piece_count = is_alone ? 0 : analysis->pieces.count,
                                            .presumptions = analysis->presumptions.items,
                                            .presumption_count = analysis->presumptions.count,
                                            .invariants = analysis->invariants.items,
                                            .invariant_count = analysis->invariants.count,
                                            .site_uses_frame = analysis->site_uses_frame.items,
                                            .site_count = analysis->sites.count,
                                            .was_released = options->paper_rules ? NULL : frame_has_returned,
                                            .callers = analysis->step_count ? find_callers : NULL,
                                            .stack_context = analysis,
                                            .is_private = privacy_holds,
                                            .privacy_context = analysis->privacy,
                                            .paper_rules = options->paper_rules,
                                            .is_strict = has_logged_loads(analysis->history),
                                            .progress = report_inference,
                                            .progress_context = builder,
                                        });
    return analysis->inference;
}

struct analysis *analysis_create(struct history *history, struct segment *segment, step_id first)
{
    struct analysis *analysis = calloc(1, sizeof *analysis);
    struct builder builder = {analysis, &history->timeline, task_begin(&history->work, segment->end - first)};
    if (analysis)
        *analysis =
            (struct analysis){history, segment, .serial = ++history->segments->serial,
                              .threads = calloc(history->timeline.threads.count, sizeof *analysis->threads)};
    if (!analysis || !analysis->threads || !choose_runs(analysis, first) || !run_analysis(&builder))
        work_lacks_memory(&history->work);
    task_end(&builder.task);
    array_free(&builder.local_sites);
    if (history->work.has_failed)
        analysis_free(TAKE(analysis));
    return analysis;
}

void analysis_free(struct analysis *analysis)
{
    if (!analysis)
        return;
    inference_free(analysis->inference);
    for (size_t i = 0; analysis->threads && i < analysis->history->timeline.threads.count; i++) {
        machine_free(analysis->threads[i].machine);
        frames_free(&analysis->threads[i].frames);
    }
    free(analysis->threads);
    memory_free(analysis->memory);
    graph_free(analysis->graph);
    array_free(&analysis->runs);
    array_free(&analysis->pieces);
    array_free(&analysis->sites);
    array_free(&analysis->site_uses_frame);
    array_free(&analysis->presumptions);
    array_free(&analysis->invariants);
    privacy_free(analysis->privacy);
    free(analysis);
}
