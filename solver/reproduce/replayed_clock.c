/* What a replayed run read of the time of day. It asks the vDSO for that, so no system call shows it. */
#include <time.h>

#include "history/find.h"
#include "solver/reproduce/inputs.h"

enum {
    MOST_CALLS = 32, /* seeds are drawn early */
    BILLION = 1000 * 1000 * 1000,
};

enum clock_function {
    TIME,
    GETTIMEOFDAY,
    CLOCK_GETTIME,
    FUNCTION_COUNT,
};

static uint64_t register_at(struct history *history, unsigned reg, step_id step)
{
    return history_register(history, 0, reg, step).value;
}

/* In nanoseconds, or 0 for another clock. */
static uint64_t find_reading(struct history *history, enum clock_function function, step_id call, step_id end)
{
    if (function == TIME)
        return register_at(history, R_RAX, end) * BILLION;
    uint64_t first = register_at(history, R_RDI, call);
    uint64_t answer = function == GETTIMEOFDAY ? first : register_at(history, R_RSI, call);
    if (function == CLOCK_GETTIME && (int)first != CLOCK_REALTIME && (int)first != CLOCK_REALTIME_COARSE)
        return 0;
    return history_memory(history, end, answer, 8).value * BILLION +
           history_memory(history, end, answer + 8, 8).value * (function == GETTIMEOFDAY ? 1000 : 1);
}

bool clock_of_replay(struct inputs *inputs, struct history *history, uint64_t vdso_start)
{
    static const char *const names[] = {"__vdso_time", "__vdso_gettimeofday", "__vdso_clock_gettime"};
    const struct timeline *timeline = &history->timeline;
    const struct thread *thread = timeline->threads.items;
    const struct dump_module *vdso = dump_module_at(history->dump, vdso_start);
    /* Threads wait for each other until a time of day, which must not be past. */
    if (!vdso || timeline->threads.count > 1)
        return true;
    struct address_range entries[FUNCTION_COUNT];
    for (unsigned i = 0; i < FUNCTION_COUNT; i++) {
        entries[i].start = symbols_find_in(history->symbols, vdso, names[i]);
        entries[i].end = entries[i].start + 1;
    }
    struct step_search search = {0, timeline->step_count};
    step_id call;
    for (unsigned count = 0;
         count < MOST_CALLS && history_find_execution(history, &search, entries, FUNCTION_COUNT, &call);
         count++) {
        enum clock_function function = TIME;
        while (function < CLOCK_GETTIME &&
               entries[function].start != thread_address_at(timeline, thread, call))
            function++;
        search.from = call + 1;
        while (search.from < search.to &&
               thread_address_at(timeline, thread, search.from) - vdso->start < vdso->end - vdso->start)
            search.from++;
        uint64_t reading = find_reading(history, function, call, search.from);
        if (reading && !array_push(&inputs->clock, reading))
            return false;
    }
    return true;
}
