/* Choosing what of a process's memory goes into its dump. */
#include "recorder/snapshot.h"

#include <fcntl.h>
#include <limits.h>

#include "base/util.h"
#include "base/xsave.h"
#include "dump/core/elf_file.h"
#include "recorder/log/log.h"

/* A mapped file or shared memory may be a whole database, which a kernel's core leaves out too. */
enum {
    LARGEST_READ_ONLY_FILE = 1 << 20,
    LARGEST_SHARED_FILE = 64 << 20,
    PAGE_BATCH = 512,
};

struct taking {
    const struct snapshot *snapshot;
    struct writer writer;
    proc_mappings mappings;
    int memory, page_map;
    const struct log_memory *logged; /* or NULL if the dump has no event log */
    span_array stored;               /* the addresses whose bytes it has */
};

static void taking_free(struct taking *taking)
{
    writer_free(&taking->writer);
    proc_free_mappings(&taking->mappings);
    array_free(&taking->stored);
    close_descriptor(&taking->memory);
    close_descriptor(&taking->page_map);
}

static size_t read_memory(void *context, uint64_t address, void *into, size_t size)
{
    ssize_t got = pread(((struct taking *)context)->memory, into, size, address);
    return MAX(got, 0);
}

/* Private anonymous pages that are neither present nor swapped. */
static uint64_t count_zeros(void *context, uint64_t address, uint64_t size)
{
    const struct taking *taking = context;
    const struct proc_mapping *mapping = array_find_range(&taking->mappings, address);
    if (mapping->has_file || mapping->shared || strcmp(mapping->path, "[vdso]") == 0)
        return 0;
    if (!mapping->is_resident)
        return size;
    uint64_t zeros = 0, entries[PAGE_BATCH];
    for (ssize_t got; zeros < size && (got = pread(taking->page_map, entries, sizeof entries,
                                                   (address + zeros) / PAGE_BYTES * 8)) > 0;)
        for (ssize_t i = 0; i < got / 8 && zeros < size; i++, zeros += PAGE_BYTES)
            if (entries[i] >> 62)
                return zeros;
    return zeros;
}

/* The module that the mappings being walked belong to. */
struct module {
    const char *path;
    uint8_t header[PAGE_BYTES];
    bool is_on_path;
};

static void enter_module(struct taking *taking, const struct proc_mapping *first, struct module *module)
{
    size_t size = first->shared ? 0 : read_memory(taking, first->start, module->header, PAGE_BYTES);
    struct cursor headers = image_program_headers(cursor_over(module->header, size));
    module->path = headers.left ? first->path : NULL;
    const struct proc_mapping *last = first;
    while (last < &array_last(&taking->mappings) && strcmp(last[1].path, first->path) == 0)
        last++;
    const struct code_log *code = taking->snapshot->code;
    module->is_on_path =
        module->path && (!code || taking->logged || code_log_touches(code, first->start, last->end));
}

static bool is_image(const struct module *module, const struct proc_mapping *mapping)
{
    if (!module->path || strcmp(module->path, mapping->path) != 0 || mapping->writable || mapping->shared ||
        !mapping->readable || mapping->has_private_pages)
        return false;
    struct cursor headers = image_program_headers(cursor_over(module->header, PAGE_BYTES));
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);)
        if (segment.p_type == PT_LOAD && !(segment.p_flags & PF_W) &&
            mapping->file_offset >= (segment.p_offset & -(uint64_t)PAGE_BYTES) &&
            mapping->file_offset < segment.p_offset + segment.p_filesz)
            return true;
    return false;
}

static uint64_t stored_size(const struct proc_mapping *mapping, bool in_image)
{
    uint64_t size = mapping->end - mapping->start;
    if (strcmp(mapping->path, "[vdso]") == 0)
        return size;
    if (mapping->is_undumpable || (int64_t)mapping->start < 0 ||
        (!mapping->readable && !mapping->is_resident))
        return 0;
    if (!mapping->has_file || mapping->has_private_pages)
        return size;
    if (!in_image &&
        size <= (mapping->writable || mapping->executable ? LARGEST_SHARED_FILE : LARGEST_READ_ONLY_FILE))
        return size;
    return mapping->file_offset ? 0 : PAGE_BYTES;
}

static void add_image(struct taking *taking, uint64_t start, uint64_t end)
{
    AUTO_FREE uint8_t *bytes = malloc(SEGMENT_PIECE);
    taking->writer.out_of_memory |= !bytes;
    for (size_t size;
         bytes && start < end && (size = read_memory(taking, start, bytes, MIN(end - start, SEGMENT_PIECE)));
         start += size)
        writer_add_bytes(
            &taking->writer, NOTE_SEGMENT,
            (struct note_bytes){.address = start, .length = size, .last_generation = GENERATION_CURRENT},
            bytes);
}

static void add_address_space(struct taking *taking)
{
    struct module module = {0};
    array_for_each (mapping, &taking->mappings) {
        if (!mapping->file_offset && !mapping->is_undumpable &&
            (mapping->has_file || strcmp(mapping->path, "[vdso]") == 0))
            enter_module(taking, mapping, &module);
        bool in_image = is_image(&module, mapping);
        uint32_t flags = mapping->readable * REGION_READ | mapping->writable * REGION_WRITE |
                         mapping->executable * REGION_EXECUTE | in_image * REGION_IMAGE |
                         (mapping->shared || strncmp(mapping->path, "[vvar", 5) == 0) * REGION_VOLATILE;
        writer_add_region(&taking->writer,
                          (struct note_region){0, flags, mapping->start, mapping->end, mapping->file_offset},
                          mapping->path);
        uint64_t stored = stored_size(mapping, in_image);
        writer_add_segment(&taking->writer,
                           (struct writer_segment){mapping->start, mapping->end - mapping->start, stored,
                                                   mapping->readable * PF_R | mapping->writable * PF_W |
                                                       mapping->executable * PF_X});
        bool is_whole = in_image && module.is_on_path;
        if (is_whole)
            add_image(taking, mapping->start + stored, mapping->end);
        taking->writer.out_of_memory |=
            !spans_put(&taking->stored,
                       (struct span){mapping->start, is_whole ? mapping->end : mapping->start + stored, 1});
    }
}

static void add_past_mappings(struct taking *taking)
{
    AUTO_FREE struct dump_region *regions = calloc(taking->mappings.count + 1, sizeof *regions);
    taking->writer.out_of_memory |= !regions;
    for (size_t i = 0; regions && i < taking->mappings.count; i++) {
        const struct proc_mapping *mapping = &taking->mappings.items[i];
        regions[i] = (struct dump_region){mapping->start, mapping->end, mapping->executable * REGION_EXECUTE,
                                          mapping->path, mapping->file_offset};
        /* Nothing reports when such code is rewritten, so what it held in the past is unknown. */
        if (mapping->executable && (mapping->writable || mapping->shared))
            writer_add_bytes(&taking->writer, NOTE_CODE,
                             (struct note_bytes){.address = mapping->start,
                                                 .length = mapping->end - mapping->start,
                                                 .last_generation = GENERATION_CURRENT},
                             NULL);
    }
    mapping_log_write(taking->snapshot->mappings, regions, taking->mappings.count, NULL, &taking->writer);
}

static void add_summary(struct writer *writer, const struct snapshot *snapshot)
{
    const struct snapshot_thread *first = snapshot->threads.items;
    struct note_summary note = {
        .pid = snapshot->pid,
        .reason = snapshot->reason,
        .signal = snapshot->signal.si_signo,
        .signal_code = snapshot->signal.si_code,
        .policy = snapshot->policy,
        .fault_address = snapshot->signal.si_code > 0 ? (uintptr_t)snapshot->signal.si_addr : 0,
        .unlisted_threads_until = snapshot->unlisted_threads_until,
        .ticks_per_second = snapshot->ticks_per_second,
        .time = snapshot->time,
    };
    if (first->xsave.count > XSAVE_HEADER)
        memcpy(&note.xcr0, first->xsave.items + XSAVE_ENABLED, sizeof note.xcr0);
    char program[PATH_MAX];
    proc_program(first->note.tid, program, sizeof program);
    CLEANUP(free_bytes) byte_array command = {0};
    bool has_command = proc_read(first->note.tid, "cmdline", &command);
    for (size_t i = 0; i + 1 < command.count; i++)
        command.items[i] = command.items[i] ?: ' ';
    writer_add_summary(writer, note, snapshot->backend, program, has_command ? (char *)command.items : "");
}

static void add_exposures(struct writer *writer, struct writers *writers, int tid)
{
    struct exposure_list list;
    writer->out_of_memory |= !writers_list(writers, tid, &list);
    writer_add_exposures(
        writer,
        (struct note_exposures){0, list.calls_were_watched * EXPOSURES_OF_CALLS, list.exposures.count},
        list.exposures.items);
    array_free(&list.exposures);
}

static void drop_hidden(proc_mappings *mappings, const struct snapshot *snapshot)
{
    size_t kept = 0;
    array_for_each (mapping, mappings) {
        if (mapping->start >= snapshot->hidden_start && mapping->end <= snapshot->hidden_end)
            free(mapping->path);
        else
            mappings->items[kept++] = *mapping;
    }
    mappings->count = kept;
}

bool snapshot_stage(const struct snapshot *snapshot, const char *path, uint64_t disk_limit,
                    struct staged_dump *staged, struct error *error)
{
    int tid = snapshot->threads.items[0].note.tid;
    CLEANUP(taking_free)
    struct taking taking = {snapshot, .page_map = proc_open(tid, "pagemap", O_RDONLY),
                            .memory = proc_open(tid, "mem", O_RDONLY)};
    if (taking.memory < 0 || !proc_read_mappings(tid, true, &taking.mappings))
        return FAIL(error, "cannot read the memory of process %d: %m; it may have made itself undumpable",
                    snapshot->pid);
    drop_hidden(&taking.mappings, snapshot);
    struct writer *writer = &taking.writer;
    writer->memory = (struct memory_source){read_memory, count_zeros, &taking};
    if (!writer_open(writer, path, taking.mappings.count, disk_limit, error))
        return false;
    add_kernel_notes(writer, snapshot, &taking.mappings);
    add_summary(writer, snapshot);
    if (snapshot->cpu)
        writer_add_cpu(writer, *snapshot->cpu);
    array_for_each (thread, &snapshot->threads) {
        writer_add_thread(writer, thread->note);
        for (size_t i = 0; i < thread->chunk_count; i++)
            writer_add_chunk(writer, &thread->chunks[i]);
    }
    if (snapshot->add_chunks)
        snapshot->add_chunks(snapshot, writer);
    if (snapshot->add_log)
        taking.logged = snapshot->add_log(snapshot, writer);
    else
        log_write_absence(writer, "only the translate back end keeps a log");
    array_for_each (lock, &snapshot->locks)
        writer_add_lock(writer, lock->note, lock->stack);
    if (snapshot->writers)
        add_exposures(writer, snapshot->writers, tid);
    add_address_space(&taking);
    if (taking.logged)
        memory_add_notes(taking.logged, &taking.stored, writer);
    if (snapshot->code)
        code_log_write(snapshot->code, writer);
    if (snapshot->mappings)
        add_past_mappings(&taking);
    return writer_stage(writer, staged);
}
