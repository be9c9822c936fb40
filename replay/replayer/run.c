#include "replay/replayer/run.h"

struct run run;
static uint32_t *starting_order;

void prepare_run(const struct stream_outline *outlines)
{
    streams = calloc(setup.stream_count, sizeof *streams);
    starting_order = calloc(setup.stream_count, sizeof *starting_order);
    /* They are nearly in order already. */
    for (uint32_t i = 0; i < setup.stream_count; i++) {
        streams[i].outline = outlines[i];
        uint32_t place = i;
        for (; place && outlines[starting_order[place - 1]].start_time > outlines[i].start_time; place--)
            starting_order[place] = starting_order[place - 1];
        starting_order[place] = i;
    }
}

struct thread *thread_of_stream(uint64_t stream)
{
    array_for_each (thread, &run.threads)
        if ((*thread)->stream == stream)
            return *thread;
    return NULL;
}

static bool comes_before(uint64_t time, uint32_t stream, const struct thread *other)
{
    return !other || time < other->next_time || (time == other->next_time && stream < other->stream);
}

/* The one whose event is next, or NULL at the end. */
static struct thread *choose_thread(void)
{
    struct thread *chosen = NULL;
    array_for_each (thread, &run.threads)
        if ((*thread)->next_time != UINT64_MAX &&
            comes_before((*thread)->next_time, (*thread)->stream, chosen))
            chosen = *thread;
    uint32_t stream = run.started < setup.stream_count ? starting_order[run.started] : 0;
    if (run.started == setup.stream_count ||
        !comes_before(streams[stream].outline.start_time, stream, chosen))
        return chosen;
    chosen = calloc(1, sizeof *chosen);
    chosen->stream = stream;
    chosen->count = streams[stream].outline.first_count;
    chosen->next_time = streams[stream].outline.start_time;
    run.started++;
    SURELY(array_push(&run.threads, chosen));
    return chosen;
}

static void remove_thread(struct thread *thread)
{
    unload_thread();
    array_for_each (place, &run.threads)
        if (*place == thread)
            *place = run.threads.items[--run.threads.count];
    array_free(&streams[thread->stream].bytes);
    free(thread);
}

bool has_ended(void)
{
    return !choose_thread();
}

static void run_towards(struct thread *thread, const struct event_lead *lead, uint64_t step,
                        const struct observer *observer)
{
    uint64_t wanted =
        MIN(MIN(lead->count - thread->count, step - run.step), SPAN_STEPS - run.step % SPAN_STEPS);
    uint64_t count = execute(thread, wanted, observer), address = thread->processor.registers[R_RIP];
    if (has_faulted())
        fail(slot.exit == EXIT_INVALID ? FAILURE_INSTRUCTION : FAILURE_FAULT, address);
    if (count < wanted && !run.must_stop)
        fail(FAILURE_PATH, address);
    thread->count += count;
    run.step += count;
    progress.done += count;
    if (thread->count == lead->count && lead->event.kind > LOGGED_RESULT)
        code_note_stop(address);
    if (observer->ran)
        observer->ran(thread, count, lead);
}

bool advance(uint64_t step, const struct observer *observer)
{
    run.must_stop = false;
    for (struct thread *thread; (thread = choose_thread());) {
        const struct event_lead *lead = (const struct event_lead *)next_event(thread);
        if (!lead || lead->event.kind >= FIRST_EFFECT || lead->count < thread->count)
            fail(FAILURE_LOG, 0);
        if (thread->may_lack_lines)
            restore_loads(thread);
        bool takes_step = thread->count < lead->count || is_step(lead);
        if (takes_step && run.step == step)
            break;
        if (takes_step && (run.must_stop || !may_go_on()))
            return false;
        if (thread->count < lead->count)
            run_towards(thread, lead, step, observer);
        else if (!apply_event(thread, lead, observer))
            remove_thread(thread);
    }
    return true;
}
