/* If memory runs out, a module goes unnoted, and its code has no name once it is unloaded. */
#include "recorder/module_log.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "dump/dump.h"
#include "recorder/ptrace/tracee.h"

enum {
    MOST_ENDED_LOADS = 4096,
};

static bool end_loads(struct module_log *log, uint64_t start, uint64_t end)
{
    size_t count = log->current.count, kept = 0;
    array_for_each (load, &log->current) {
        if (load->start >= end || load->end <= start) {
            log->current.items[kept++] = *load;
            continue;
        }
        if (log->ended.count == MOST_ENDED_LOADS)
            memmove(log->ended.items, log->ended.items + MOST_ENDED_LOADS / 2,
                    (log->ended.count /= 2) * sizeof *load);
        load->end_time = read_clock();
        (void)array_push(&log->ended, *load);
    }
    log->current.count = kept;
    return kept < count;
}

bool module_log_note_call(struct module_log *log, uint64_t number, const uint64_t arguments[3],
                          uint64_t result)
{
    if (result >= (uint64_t)-LARGEST_ERRNO)
        return false;
    if (number == SYS_munmap || number == SYS_mremap)
        return end_loads(log, arguments[0], arguments[0] + arguments[1]);
    if (number != SYS_mmap)
        return false;
    bool has_ended = end_loads(log, result, result + arguments[1]);
    if (arguments[2] & PROT_EXEC)
        log->recent[log->recent_count++ % RECENT_CODE_MAPPINGS] =
            (struct module_load){result, result + arguments[1], read_clock()};
    return has_ended || arguments[2] & PROT_EXEC;
}

/* 0 if it is not known. */
static uint64_t mapping_time(const struct module_log *log, uint64_t address)
{
    for (size_t age = 1; age <= MIN(log->recent_count, RECENT_CODE_MAPPINGS); age++) {
        const struct module_load *mapping = &log->recent[(log->recent_count - age) % RECENT_CODE_MAPPINGS];
        if (address >= mapping->start && address < mapping->end)
            return mapping->start_time;
    }
    return 0;
}

/* From memory, since the file may have been replaced. False if it is no ELF file. */
static bool read_header(int memory, uint64_t base, struct logged_module *module)
{
    uint8_t page[PAGE_BYTES];
    if (pread(memory, page, sizeof page, (off_t)base) != sizeof page)
        return false;
    struct cursor headers = image_program_headers(cursor_over(page, sizeof page));
    bool is_elf = headers.left;
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        uint8_t notes[PAGE_BYTES];
        ssize_t size = segment.p_type == PT_NOTE ? pread(memory, notes, MIN(segment.p_filesz, sizeof notes),
                                                         (off_t)(base + segment.p_offset))
                                                 : 0;
        if (size > 0)
            notes_find_build_id(cursor_over(notes, size), module->build_id);
    }
    module->header_checksum = image_header_checksum(cursor_over(page, sizeof page));
    return is_elf;
}

static uint32_t number_of(struct module_log *log, struct logged_module module)
{
    uint64_t hash =
        hash_text(module.start + module.end + ((uint64_t)module.header_checksum << 32), module.path);
    hash = hash_text(hash, module.build_id);
    uint32_t number = map_get(&log->module_of_hash, hash);
    if (number || !array_reserve(&log->modules, 1) || !(module.path = strdup(module.path)))
        return number;
    log->modules.items[log->modules.count++] = module;
    return map_put(&log->module_of_hash, hash, log->modules.count) ? log->modules.count : 0;
}

void module_log_identify(struct module_log *log, int memory, const proc_mappings *mappings,
                         const struct proc_mapping *code, uint64_t address)
{
    if (code->path[0] != '/' || code->shared || module_log_find(log, address))
        return;
    /* The kernel joins mappings that mprotect had parted, and a part may be known already. */
    size_t place = FIRST_WHERE(i, log->current.count, log->current.items[i].start > address);
    uint64_t start = MAX(code->start, place ? log->current.items[place - 1].end : 0);
    uint64_t end = MIN(code->end, place < log->current.count ? log->current.items[place].start : UINT64_MAX);
    struct logged_module module = {start, end, code->file_offset + (start - code->start), code->path};
    struct module_load load = {start, end, mapping_time(log, address)};
    if (read_header(memory, proc_first_of_module(mappings, code)->start, &module) &&
        (load.module = number_of(log, module)) && array_push(&log->current, load))
        array_sort(&log->current, compare_leading_numbers);
}

uint32_t module_log_find(const struct module_log *log, uint64_t address)
{
    const struct module_load *load = array_find_range(&log->current, address);
    return load ? load->module : 0;
}

static void write_note(const struct module_log *log, const struct module_load *load, struct module_run run,
                       struct writer *writer)
{
    const struct logged_module *module = &log->modules.items[load->module - 1];
    writer_add_mapping(writer,
                       (struct note_mapping){0, REGION_READ | REGION_EXECUTE, module->start, module->end,
                                             module->file_offset, run.first_generation, run.last_generation,
                                             load->start_time, load->end_time, module->header_checksum},
                       module->path, module->build_id);
}

/* Each ended load gets a note, and so does each run of a module that has one. */
void module_log_write(const struct module_log *log, const struct module_run *runs, size_t count,
                      struct writer *writer)
{
    CLEANUP(map_free) struct map run_of = {0};
    CLEANUP(map_free) struct map load_of = {0};
    for (size_t i = 0; i < count; i++)
        writer->out_of_memory |= !map_put(&run_of, runs[i].module, i + 1);
    array_for_each (load, &log->ended) {
        uint32_t run = map_get(&run_of, load->module);
        if (run) {
            write_note(log, load, runs[run - 1], writer);
            writer->out_of_memory |= !map_put(&load_of, load->module, load - log->ended.items + 1);
        }
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t load = map_get(&load_of, runs[i].module);
        if (load && map_get(&run_of, runs[i].module) != i + 1)
            write_note(log, &log->ended.items[load - 1], runs[i], writer);
    }
    for (size_t i = 0; load_of.count && i < log->current.count; i++)
        write_note(log, &log->current.items[i],
                   (struct module_run){0, GENERATION_CURRENT, GENERATION_CURRENT}, writer);
}

void module_log_free(struct module_log *log)
{
    array_for_each (module, &log->modules)
        free(module->path);
    array_free(&log->modules);
    array_free(&log->current);
    array_free(&log->ended);
    map_free(&log->module_of_hash);
}
