#include <stdio.h>

#include "base/util.h"
#include "dump/import/importing.h"
#include "dump/pt/packets.h"
#include "dump/pt/path.h"

static void import_free(struct import *import)
{
    dump_close(import->dump);
    capture_free(&import->capture);
    attribution_free(&import->attribution);
    array_for_each (file, &import->files)
        file_close(file);
    array_free(&import->files);
    array_for_each (trace, &import->traces)
        array_free(trace);
    array_free(&import->traces);
    free(import->module_ran);
    writer_free(&import->added);
    writer_free(&import->writer);
}

static void warn(struct import *import, const char *text)
{
    if (import->options->warn)
        import->options->warn(import->options->context, text);
}

/* The dump keeps it, for whoever opens it later. */
static void warn_for_good(struct import *import, const char *text)
{
    warn(import, text);
    writer_add_warning(&import->writer, text);
}

static bool fail_for_thread(const struct dump *dump, int tid, struct error *error)
{
    char list[128] = "";
    array_for_each (thread, &dump->threads)
        snprintf(list + strlen(list), sizeof list - strlen(list), " %d", thread->tid);
    return FAIL(error, "the core has no thread %d; give one of its threads:%s", tid, list);
}

static bool add_raw_trace(struct import *import, const struct raw_trace *raw, struct error *error)
{
    struct dump *dump = import->dump;
    size_t index = (size_t)map_get(&dump->thread_of_tid, raw->tid) - 1;
    if (index == SIZE_MAX)
        return fail_for_thread(dump, raw->tid, error);
    if (dump->threads.items[index].has_trace)
        return FAIL(error, "thread %d already has a trace; give one for each thread", raw->tid);
    if (!array_push(&import->files, (struct file){0}))
        return FAIL_NO_MEMORY(error);
    struct file *file = &array_last(&import->files);
    if (!file_open(raw->path, file, error))
        return false;
    if (file->size > MAX_CAPTURED_BYTES)
        return FAIL(error, "%s: it is larger than the limit of 2 GiB; give only its end", raw->path);
    if (!packets_have_sync_point(file->bytes, file->size))
        return FAIL(error,
                    "%s: the trace has no sync point (PSB packet), so decoding cannot start; give raw Intel "
                    "PT packets, from a larger buffer if need be",
                    raw->path);
    dump->threads.items[index].has_trace = true;
    struct chunk chunk = {{.tid = raw->tid, .trace_size = file->size}, file->bytes};
    return array_push(&dump->traces.items[index].chunks, chunk) || FAIL_NO_MEMORY(error);
}

static bool add_capture(struct import *import)
{
    const struct import_options *options = import->options;
    struct capture *capture = &import->capture;
    const char *path = options->perf_data ?: options->bundle;
    if (!(options->perf_data ? read_perf_data : read_bundle)(path, capture, import->error))
        return false;
    import->dump->cpu = capture->cpu;
    if (!attribution_build(&import->attribution, capture, import->error) || !choose_process(import) ||
        !add_traces(import) || !add_address_space(import)) {
        error_prefix(import->error, "%s", path);
        return false;
    }
    if (capture->was_cut)
        warn_for_good(
            import, dump_text(import->dump, "%s is cut short or damaged, and only its start was read", path));
    if (capture->lost_records)
        warn_for_good(import, dump_text(import->dump,
                                        "%s lacks records that the kernel had no room for, so code may be "
                                        "missing or out of date; give perf more pages with -m",
                                        path));
    if (import->attribution.unplaced_count)
        warn_for_good(
            import,
            dump_text(import->dump,
                      "%zu stretches of %s are gaps, as its timestamps do not tell which thread ran them",
                      import->attribution.unplaced_count, path));
    return true;
}

/* A chunk may start anywhere, as a ring does. */
static void keep_newest(struct thread_trace *trace, uint64_t room)
{
    size_t first = trace->chunks.count;
    for (; first && room; room -= trace->chunks.items[first].note.trace_size) {
        struct chunk *chunk = &trace->chunks.items[--first];
        uint64_t excess = chunk->note.trace_size - MIN(chunk->note.trace_size, room);
        chunk->trace += excess;
        chunk->note.trace_size -= excess;
    }
    trace->chunks.count -= first;
    for (size_t i = 0; i < trace->chunks.count; i++)
        trace->chunks.items[i] = trace->chunks.items[first + i];
}

/* With neither core nor file, a module's end is not known. */
static const struct dump_module *module_missed_at(const struct import *import, uint64_t address)
{
    const struct dump *dump = import->dump;
    size_t after = FIRST_WHERE(i, dump->modules.count, dump->modules.items[i].start > address);
    return !import->options->core && import->options->bundle && after ? &dump->modules.items[after - 1]
                                                                      : dump_module_at(dump, address);
}

static bool note_code_that_ran(struct import *import, const struct path *path, struct error *error)
{
    struct dump *dump = import->dump;
    struct path_reader *reader = path_reader_create(dump, error);
    block_array blocks = {0};
    bool is_read = reader;
    for (size_t i = 0; is_read && i < path->pages.count; i++) {
        blocks.count = 0;
        is_read = path_read_blocks(reader, &path->pages.items[i], &blocks) || FAIL_NO_MEMORY(error);
        array_for_each (block, &blocks) {
            const struct dump_region *region = dump_region_at(dump, block->address);
            const struct dump_module *module = dump_module_at(dump, block->address);
            import->ran_writable_code |= region && region_may_be_generated(region);
            if (module)
                import->module_ran[module - dump->modules.items] = true;
        }
    }
    array_free(&blocks);
    path_reader_free(reader);
    return is_read;
}

static bool check_path(struct import *import, size_t thread, bool *has_instructions, struct error *error)
{
    struct dump *dump = import->dump;
    CLEANUP(path_free) struct path path;
    if (!path_decode(dump, thread, &path, error))
        return false;
    const struct dump_module *module = module_missed_at(import, path.missing_code);
    if (module && module->problem && !module->file)
        return FAIL(error, "%s", module->problem);
    int tid = dump->threads.items[thread].tid;
    /* One thread among many of a capture may well have nothing. */
    if (!path.instruction_count && path.missing_code)
        error_set(error,
                  import->options->core ? "the trace of thread %d runs at %#lx, where the core has no code; "
                                          "give the core of the same run, whole"
                                        : "the trace of thread %d runs at %#lx, where no file was mapped; "
                                          "give the core of the same run",
                  tid, path.missing_code);
    else if (!path.instruction_count && dump->threads.items[thread].has_trace)
        error_set(
            error,
            "the trace of thread %d decodes to no instruction; give the trace and the core of the same run%s",
            tid, import->options->buffer_size ? ", or a larger --buffer" : "");
    *has_instructions |= path.instruction_count;
    return note_code_that_ran(import, &path, error) &&
           (path.instruction_count || !path.events.count || !import->options->trace_count);
}

static bool check_paths(struct import *import, struct error *error)
{
    struct dump *dump = import->dump;
    if (!(import->module_ran = calloc(dump->modules.count + 1, sizeof(bool))))
        return FAIL_NO_MEMORY(error);
    bool has_instructions = import->options->trace_count;
    for (size_t i = 0; i < dump->threads.count; i++) {
        keep_newest(&dump->traces.items[i], import->options->buffer_size ?: UINT64_MAX);
        if (!check_path(import, i, &has_instructions, error))
            return false;
    }
    if (!has_instructions)
        return false;
    if (import->ran_writable_code)
        warn_for_good(import, "the trace runs generated code, which is taken from the core: where a write to "
                              "it cannot be recovered, what it held before may be shown wrongly");
    array_for_each (module, &dump->modules)
        if (module->problem)
            (module->file ? warn_for_good : warn)(import, module->problem);
    return true;
}

static void add_image(struct import *import, const struct dump_region *region)
{
    size_t size;
    const uint8_t *bytes;
    for (uint64_t at = region->start; at < region->end && (bytes = dump_memory(import->dump, at, &size));
         at += size) {
        size = MIN(MIN(size, region->end - at), SEGMENT_PIECE);
        const struct segment *segment = array_find_range(&import->dump->segments, at);
        if (!segment || at - segment->start >= segment->bytes.left)
            writer_add_bytes(
                &import->writer, NOTE_SEGMENT,
                (struct note_bytes){.address = at, .length = size, .last_generation = GENERATION_CURRENT},
                bytes);
    }
}

static void write_address_space(struct import *import)
{
    const struct dump *dump = import->dump;
    struct writer *writer = &import->writer;
    array_for_each (region, &dump->regions) {
        writer_add_region(
            writer, (struct note_region){0, region->flags, region->start, region->end, region->file_offset},
            region->path);
        const struct dump_module *module = dump_module_at(dump, region->start);
        if (region->flags & REGION_IMAGE && module && import->module_ran[module - dump->modules.items])
            add_image(import, region);
    }
    array_for_each (module, &dump->modules) {
        const char *build_id = module->build_id[0]
                                   ? module->build_id
                                   : dump->module_files.items[module - dump->modules.items].build_id;
        writer_add_module(writer,
                          (struct note_mapping){.start = module->start,
                                                .end = module->end,
                                                .last_generation = GENERATION_CURRENT},
                          module->path, build_id,
                          module->file && strcmp(module->file, module->path) != 0 ? module->file : "");
    }
    array_for_each (segment, &dump->segments)
        writer_add_segment(writer, (struct writer_segment){segment->start, segment->end - segment->start,
                                                           segment->bytes.left, segment->permissions});
}

static size_t read_memory(void *dump, uint64_t address, void *into, size_t size)
{
    return dump_read(dump, address, into, size);
}

static uint64_t ticks_per_second(const struct note_cpu *cpu)
{
    return cpu->time_mult && cpu->time_shift < 64
               ? ((unsigned __int128)1000000000 << cpu->time_shift) / cpu->time_mult
               : 0;
}

static bool save(struct import *import, const char *path, struct error *error)
{
    const struct dump *dump = import->dump;
    const struct dump_summary *summary = &dump->summary;
    struct writer *writer = &import->writer;
    writer->memory = (struct memory_source){read_memory, .context = import->dump};
    array_for_each (note, &dump->notes)
        writer_add_note(writer, note->owner, note->type, note->body.at, note->body.left);
    writer_add_summary(writer,
                       (struct note_summary){.pid = summary->pid,
                                             .reason = summary->reason,
                                             .signal = summary->signal,
                                             .signal_code = summary->signal_code,
                                             .fault_address = summary->fault_address,
                                             .unlisted_threads_until = summary->unlisted_threads_until,
                                             .xcr0 = summary->xcr0,
                                             .ticks_per_second = ticks_per_second(&dump->cpu)},
                       "import", summary->program, summary->command_line);
    writer_add_cpu(writer, dump->cpu);
    for (size_t i = 0; i < dump->threads.count; i++) {
        struct note_thread note = dump->traces.items[i].note;
        note.tid = dump->threads.items[i].tid;
        writer_add_thread(writer, note);
        array_for_each (chunk, &dump->traces.items[i].chunks)
            writer_add_chunk(writer, chunk);
    }
    write_address_space(import);
    return writer_save(writer, path, error);
}

static bool open_core(struct import *import, struct error *error)
{
    const char *core = import->options->core;
    if (!dump_load(import->dump, core, error))
        return false;
    if (import->dump->is_ours)
        return FAIL(error, "%s: it is a dump already; open it with `reverse gdb`", core);
    array_for_each (warning, &import->dump->warnings)
        warn_for_good(import, *warning);
    return true;
}

bool import_dump(const struct import_options *options, const char *path, struct error *error)
{
    if (!!options->trace_count + !!options->perf_data + !!options->bundle != 1 ||
        (options->trace_count && !options->core))
        return FAIL(error, "an import needs a perf.data file, a bundle, or raw traces with their core");
    CLEANUP(import_free)
    struct import import = {options, error, dump_create(&(struct dump_options){options->sysroot}, error)};
    if (!import.dump || (options->core && !open_core(&import, error)))
        return false;
    for (size_t i = 0; i < options->trace_count; i++)
        if (!add_raw_trace(&import, &options->traces[i], error))
            return false;
    return (options->trace_count || add_capture(&import)) && find_modules(import.dump, error) &&
           check_paths(&import, error) && save(&import, path, error);
}
