#include "history/history.h"

#include "base/util.h"
#include "history/modules.h"

static bool build_timeline(struct history *history, struct error *error)
{
    const struct history_options *options = &history->options;
    size_t count;
    const struct dump_thread *threads = dump_threads(history->dump, &count);
    bool has_trace = false;
    for (size_t i = 0; i < count && !options->ignore_trace; i++)
        has_trace |= threads[i].has_trace;
    if (has_trace || !options->make_paths || !count)
        return timeline_build(&history->timeline, history->dump, NULL, error);
    AUTO_FREE struct path *paths = calloc(count, sizeof *paths);
    bool is_built =
        (paths || FAIL_NO_MEMORY(error)) &&
        options->make_paths(options->paths_context, history->dump, history->symbols, paths, error) &&
        timeline_build(&history->timeline, history->dump, paths, error);
    while (paths && count)
        path_free(&paths[--count]);
    return is_built;
}

static bool analyse_certain_steps(struct history *history, struct error *error)
{
    if (!history->timeline.first_certain_step)
        return true;
    return history_analyse(history, history->timeline.first_certain_step, error) &&
           (history->certain = TAKE(history->analysis));
}

static bool build(struct history *history, struct error *error)
{
    struct timeline *timeline = &history->timeline;
    if (!(history->symbols = symbols_open(history->dump, error)) || !build_timeline(history, error))
        return false;
    history->rewritten_site = timeline->sites.count;
    if (!array_push(&timeline->sites, (struct site){.event = PATH_GAP, .value = GAP_MISSING_CODE}))
        return FAIL_NO_MEMORY(error);
    if (history->options.last && history->options.last < timeline->step_count)
        timeline->first_step = timeline->step_count - history->options.last;
    array_for_each (thread, &timeline->threads)
        if (!array_push(&history->frames, (struct frames){0}) ||
            !frames_build(&array_last(&history->frames), timeline, thread, history->symbols))
            return FAIL_NO_MEMORY(error);
    return (core_memory_open(&history->core, history->dump) || FAIL_NO_MEMORY(error)) &&
           analyse_certain_steps(history, error) && history_analyse(history, timeline->step_count, error);
}

struct history *history_open(const char *path, const struct history_options *options, struct error *error)
{
    struct history *history = calloc(1, sizeof *history);
    if (!history) {
        error_set(error, "out of memory");
        return NULL;
    }
    history->options = *options;
    if ((history->dump = dump_open(path, &(struct dump_options){options->sysroot}, error))) {
        if (build(history, error))
            return history;
        error_prefix(error, "%s", path);
    }
    history_close(history);
    return NULL;
}

void history_close(struct history *history)
{
    if (!history)
        return;
    analysis_free(history->analysis);
    analysis_free(history->certain);
    array_for_each (frames, &history->frames)
        frames_free(frames);
    array_free(&history->frames);
    timeline_free(&history->timeline);
    core_memory_close(&history->core);
    escapes_free(history->escapes);
    symbols_close(history->symbols);
    dump_close(history->dump);
    free(history);
}

static struct partial_value certainly(uint64_t value, uint64_t known)
{
    return (struct partial_value){value & known, known, known};
}

struct partial_value history_register(struct history *history, uint32_t number, unsigned reg, uint32_t step)
{
    const struct timeline *timeline = &history->timeline;
    const struct thread *thread = &timeline->threads.items[number];
    if (step == timeline->step_count && thread->core->has_register[reg])
        return certainly(thread->core->registers[reg], UINT64_MAX);
    if (!thread_is_seen_at(timeline, thread, step))
        return (struct partial_value){0};
    if (reg == R_RIP) {
        uint64_t address = thread_address_at(timeline, thread, timeline_index_at(timeline, thread, step));
        bool is_core = address == thread->core->registers[R_RIP] && thread->core->has_register[R_RIP] &&
                       timeline_index_at(timeline, thread, step) == thread->sites.count;
        struct partial_value pc = certainly(address, address || is_core ? UINT64_MAX : 0);
        bool is_guessed = timeline_index_at(timeline, thread, step) < thread->path.guessed_count;
        return is_guessed ? partial_despite_guess(pc, (struct partial_value){0}) : pc;
    }
    if (step < history->analysis->first_step)
        return (struct partial_value){0};
    struct partial_value partial = machine_read(history->analysis->machines.items[number], reg, step);
    if (!history->certain)
        return partial;
    return partial_despite_guess(partial,
                                 timeline_is_guessed(timeline, step)
                                     ? (struct partial_value){0}
                                     : machine_read(history->certain->machines.items[number], reg, step));
}

static struct partial_value analysed_memory(struct history *history, uint32_t step, uint64_t address,
                                            unsigned size)
{
    uint64_t outside = ~low_bits(8 * size), value = 0;
    if (step == history->timeline.step_count) {
        size_t known = dump_read(history->dump, address, &value, size);
        return certainly(value, outside | low_bits(8 * known));
    }
    if (step < history->analysis->first_step || address + size < address)
        return certainly(0, outside);
    struct partial_value partial = inference_recall(history->analysis->inference, step, address, size);
    if (!history->certain)
        return partial;
    return partial_despite_guess(partial,
                                 timeline_is_guessed(&history->timeline, step)
                                     ? certainly(0, outside)
                                     : inference_recall(history->certain->inference, step, address, size));
}

struct partial_value history_memory(struct history *history, uint32_t step, uint64_t address, unsigned size)
{
    return history_with_past_module(history, step, address, size,
                                    analysed_memory(history, step, address, size));
}

static uint64_t core_word(struct history *history, uint64_t address)
{
    uint64_t value;
    return dump_read(history->dump, address, &value, sizeof value) == sizeof value ? value : 0;
}

/* glibc describes its private structures to debuggers as {bits, count, offset}. */
static uint64_t tls_module_id(struct history *history, const struct dump_module *module)
{
    if (module->is_program)
        return 1;
    uint32_t field[3];
    uint64_t descriptor = symbols_find(history->symbols, "_thread_db_link_map_l_tls_modid");
    if (!descriptor || !module->link_map ||
        dump_read(history->dump, descriptor, field, sizeof field) != sizeof field)
        return 0;
    return core_word(history, module->link_map + field[2]);
}

uint64_t history_thread_local(struct history *history, uint32_t thread, const struct dump_module *module,
                              uint64_t offset)
{
    struct partial_value base = history_register(history, thread, R_FS_BASE, history->timeline.step_count);
    uint64_t id = tls_module_id(history, module), table = core_word(history, base.value + 8);
    if (base.known != UINT64_MAX || !id || !table || id > core_word(history, table - 16))
        return 0;
    uint64_t block = core_word(history, table + 16 * id);
    return block && block != UINT64_MAX ? block + offset : 0;
}
