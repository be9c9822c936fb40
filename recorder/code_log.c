#include "recorder/code_log.h"

#include "base/util.h"

/* No line has such an address, so `current` can also say which pages are listed as unowned. */
enum {
    PAGE_MARK = 1
};

static struct code_line *current_line(struct code_log *log, uint64_t address)
{
    uint32_t index = map_get(&log->current, address);
    if (!index) {
        log->failed |= !array_push(&log->lines, (struct code_line){address, .generation = log->generation}) ||
                       !map_put(&log->current, address, index = log->lines.count);
    }
    return log->failed ? NULL : &log->lines.items[index - 1];
}

/* False on a conflict. */
static bool merge(struct code_log *log, uint64_t address, const uint8_t *bytes, size_t size)
{
    struct code_line *line = NULL;
    for (size_t i = 0; i < size; i++) {
        unsigned offset = (address + i) % CODE_LINE;
        if ((!line || !offset) && !(line = current_line(log, address + i - offset)))
            return true;
        if (line->present >> offset & 1 && line->bytes[offset] != bytes[i])
            return false;
        line->present |= UINT64_C(1) << offset;
        line->bytes[offset] = bytes[i];
    }
    return true;
}

static void begin_generation(struct code_log *log)
{
    log->generation++;
    log->running.count = log->unowned.count = 0;
    map_clear(&log->current);
}

void code_log_note(struct code_log *log, uint64_t address, const uint8_t *bytes, size_t size)
{
    while (!merge(log, address, bytes, size))
        begin_generation(log);
}

static bool has_module_in(const struct code_log *log, uint64_t start, uint64_t end)
{
    array_for_each (run, &log->running) {
        const struct logged_module *other = &log->modules->modules.items[log->runs.items[*run].module - 1];
        if (other->start < end && start < other->end)
            return true;
    }
    return false;
}

static bool has_other_code_in(const struct code_log *log, uint64_t start, uint64_t end)
{
    array_for_each (place, &log->unowned)
        if (*place >= start && *place < end)
            return true;
    return has_module_in(log, start, end);
}

static void enter_unowned(struct code_log *log, uint64_t address)
{
    uint64_t page = address & -(uint64_t)PAGE_BYTES;
    if (map_get(&log->current, page | PAGE_MARK))
        return;
    if (has_module_in(log, address, address + 1))
        begin_generation(log);
    log->failed |= !array_push(&log->unowned, page) || !map_put(&log->current, page | PAGE_MARK, 1);
}

void code_log_enter(struct code_log *log, uint64_t address, uint32_t module)
{
    uint32_t run = map_get(&log->run_of_module, module);
    if (!module)
        enter_unowned(log, address);
    if (!module || (run && log->runs.items[run - 1].last_generation == log->generation))
        return;
    const struct logged_module *entered = &log->modules->modules.items[module - 1];
    if (has_other_code_in(log, entered->start, entered->end))
        begin_generation(log);
    if (run && log->runs.items[run - 1].last_generation + 1 == log->generation)
        log->runs.items[run - 1].last_generation++;
    else
        log->failed |=
            !array_push(&log->runs, (struct module_run){module, log->generation, log->generation}) ||
            !map_put(&log->run_of_module, module, run = log->runs.count);
    log->failed |= log->failed || !array_push(&log->running, run - 1);
}

bool code_log_touches(const struct code_log *log, uint64_t start, uint64_t end)
{
    array_for_each (line, &log->lines)
        if (line->address >= start && line->address < end)
            return true;
    return false;
}

void code_log_write(const struct code_log *log, struct writer *writer)
{
    writer->out_of_memory |= log->failed;
    module_log_write(log->modules, log->runs.items, log->runs.count, writer);
    array_for_each (line, &log->lines) {
        uint8_t now[CODE_LINE];
        bool is_mapped =
            writer->memory.read(writer->memory.context, line->address, now, CODE_LINE) == CODE_LINE;
        for (unsigned first = 0, end; first < CODE_LINE; first = end + 1) {
            for (end = first; end < CODE_LINE && line->present >> end & 1;)
                end++;
            struct note_bytes note = {
                0, 0, line->address + first, end - first, line->generation, line->generation};
            if (end > first && (!is_mapped || memcmp(now + first, line->bytes + first, end - first) != 0))
                writer_add_bytes(writer, NOTE_CODE, note, line->bytes + first);
        }
    }
}

void code_log_free(struct code_log *log)
{
    array_free(&log->lines);
    array_free(&log->runs);
    array_free(&log->running);
    array_free(&log->unowned);
    map_free(&log->run_of_module);
    map_free(&log->current);
    *log = (struct code_log){0};
}
