/* Running out of stack. */
#include "diagnose/explain/investigation.h"

enum {
    /* A frame is touched from its far end, and guard pages lie beyond the stack. */
    GUARD_REACH = 1 << 16,
    LARGEST_FRAME = 1 << 30,
    SEEN_FRAMES = 1024,
    MAX_CYCLE = 256,
    MAX_SHOWN = 12,
};

static bool is_beyond_stack(struct investigation *on)
{
    struct partial_value top = query_register(on->query, on->thread, R_RSP, on->step);
    struct stack_frame frames[2];
    size_t count = history_stack(on->query->history, on->thread, on->step, frames, COUNT_OF(frames));
    uint64_t fault = on->fault_address.value, end = count && partial_is_whole(frames->address)
                                                        ? frames->address.value
                                                        : top.value + GUARD_REACH;
    return partial_is_whole(on->fault_address) && partial_is_whole(top) &&
           !is_mapped(on, on->fault_address) && fault + GUARD_REACH >= top.value && fault < end &&
           end - top.value < LARGEST_FRAME && top.value > GUARD_REACH;
}

/* The shortest period with which the outer half repeats, or 0. */
static size_t period_of(const struct source_frame *frames, size_t count)
{
    for (size_t period = 1; period <= MIN(MAX_CYCLE, count / 4); period++) {
        size_t i = count / 2;
        while (i < count && frames[i].code == frames[i - period].code &&
               frames[i].scope == frames[i - period].scope)
            i++;
        if (i == count)
            return period;
    }
    return 0;
}

static struct note note_of_frame(const struct source_frame *frames, size_t at, struct phrase text)
{
    struct note note = {frames[at].thread, frames[at].moment, frames[at].is_exact,
                        frames[at].moment == NO_INDEX, .text = text};
    for (size_t i = at; i < at + NOTE_FRAMES && frames[i].pc; i++)
        if (!frames[i].is_inlined)
            note.stack[note.stack_size++] = frames[i].code + 1;
    return note;
}

static void blame_cycle(struct investigation *on, const struct source_frame *frames, size_t count,
                        size_t period)
{
    /* The same call leads, wherever in the cycle the stack ran out. */
    size_t first = count / 2, lowest = first;
    for (size_t i = first; i < first + period; i++)
        if (is_own_frame(on->query, &frames[i]) &&
            (!is_own_frame(on->query, &frames[lowest]) || frames[i].code < frames[lowest].code))
            lowest = i;
    note_list cycle = {0};
    for (size_t i = lowest; i > lowest - period && cycle.count < MAX_SHOWN; i--)
        if (is_own_frame(on->query, &frames[i]) && (i == lowest || !frames[i - 1].is_inlined))
            add_note(
                on, &cycle,
                note_of_frame(frames, i,
                              phrase("the call to %.100s is in a cycle of %zu frame%s that fills the stack",
                                     function_phrase(&frames[i - 1].location).text, period,
                                     period == 1 ? "" : "s")));
    for (size_t i = 0; i < MIN(cycle.count, 3); i++)
        add_finding(on, (struct lead){"stack-exhaustion", RANK_MISUSE - i, &cycle}, cycle.items[i], NULL);
    array_free(&cycle);
}

/* Without a fixed cycle, the call that is most often on the stack. */
static void blame_commonest(struct investigation *on, const struct source_frame *frames, size_t count)
{
    size_t best = 0, most = 0;
    for (size_t i = 1; i < count; i++) {
        size_t times = 0;
        for (size_t j = 0; j < count; j++)
            times += frames[j].code == frames[i].code && !frames[j].is_inlined;
        if (times > most && is_own_frame(on->query, &frames[i])) {
            most = times;
            best = i;
        }
    }
    add_finding(
        on, (struct lead){"stack-exhaustion", RANK_MISUSE},
        note_of_frame(frames, best, phrase("this call is in %zu of the innermost %zu frames", most, count)),
        NULL);
}

bool investigate_exhaustion(struct investigation *on)
{
    if (!is_beyond_stack(on))
        return false;
    set_failure(on, "stack-exhaustion", true, phrase("SIGSEGV: the stack is exhausted"));
    AUTO_FREE struct source_frame *frames = calloc(SEEN_FRAMES + NOTE_FRAMES, sizeof *frames);
    size_t count = frames ? source_stack(on->query, on->thread, on->step, frames, SEEN_FRAMES) : 0,
           period = period_of(frames, count);
    if (period)
        blame_cycle(on, frames, count, period);
    else if (count == SEEN_FRAMES)
        blame_commonest(on, frames, count);
    else
        blame(on, (struct lead){"stack-exhaustion", RANK_ORIGIN, .is_pointer = true},
              register_datum(on->query, on->thread, on->step, R_RSP, UINT64_MAX));
    return true;
}
