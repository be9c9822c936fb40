/* The notes of a process's dump. contents.c adds its memory. */
#include "recorder/snapshot.h"

#include <limits.h>

#include "base/util.h"
#include "base/xsave.h"
#include "recorder/contents.h"
#include "recorder/log/log.h"

static void add_past_mappings(struct writer *writer, const struct snapshot *snapshot,
                              const proc_mappings *mappings)
{
    AUTO_FREE struct dump_region *regions = calloc(mappings->count + 1, sizeof *regions);
    writer->out_of_memory |= !regions;
    for (size_t i = 0; regions && i < mappings->count; i++) {
        const struct proc_mapping *mapping = &mappings->items[i];
        regions[i] = (struct dump_region){mapping->start, mapping->end, mapping->executable * REGION_EXECUTE,
                                          mapping->path, mapping->file_offset};
        /* Nothing reports when such code is rewritten, so what it held in the past is unknown. */
        if (mapping->executable && (mapping->writable || mapping->shared))
            writer_add_bytes(writer, NOTE_CODE,
                             (struct note_bytes){.address = mapping->start,
                                                 .length = mapping->end - mapping->start,
                                                 .last_generation = GENERATION_CURRENT},
                             NULL);
    }
    mapping_log_write(snapshot->mappings, regions, mappings->count, NULL, writer);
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
        .exit_status = snapshot->exit_status,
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
    if (snapshot->reason == DUMP_MARK)
        writer_add_mark(writer, snapshot->noticer);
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

static void add_history(struct writer *writer, const struct snapshot *snapshot, struct contents *contents)
{
    array_for_each (thread, &snapshot->threads) {
        writer_add_thread(writer, thread->note);
        for (size_t i = 0; i < thread->chunk_count; i++)
            writer_add_chunk(writer, &thread->chunks[i]);
    }
    if (snapshot->add_chunks)
        snapshot->add_chunks(snapshot, writer);
    array_for_each (lock, &snapshot->locks) {
        struct note_lock note = lock->note;
        note.stack_size = contents->secrecy ? 0 : note.stack_size;
        writer_add_lock(writer, note, lock->stack);
    }
}

static void add_log(struct writer *writer, const struct snapshot *snapshot, const struct contents *contents)
{
    if (!snapshot->add_log)
        log_write_absence(writer, snapshot->absence ?: "only the translate back end keeps a log");
    else if (contents->secrecy)
        log_write_absence(writer, contents->secrecy);
    else
        snapshot->add_log(snapshot, &contents->stored, writer);
}

bool snapshot_stage(struct snapshot *snapshot, const char *path, uint64_t disk_limit,
                    struct staged_dump *staged, struct error *error)
{
    CLEANUP(contents_free) struct contents contents;
    CLEANUP(writer_free) struct writer writer = {0};
    if (!contents_choose(&contents, snapshot, error) ||
        !writer_open(&writer, path, contents.mappings.count, disk_limit, error))
        return false;
    writer.memory = contents_source(&contents);
    if (contents.secrecy && snapshot->policy != LOG_NONE) {
        error_set(&snapshot->remark,
                  "the dump has no logged values, since %s; record with --allow-secrets to keep them",
                  contents.secrecy);
        snapshot->policy = LOG_NONE;
    }
    if (snapshot->remark.message[0])
        writer_add_warning(&writer, snapshot->remark.message);
    add_kernel_notes(&writer, snapshot, &contents.mappings);
    add_summary(&writer, snapshot);
    if (snapshot->cpu)
        writer_add_cpu(&writer, *snapshot->cpu);
    if (snapshot->writers)
        add_exposures(&writer, snapshot->writers, contents.tid);
    bool has_let_go = snapshot->let_go && contents_turn_to(&contents, snapshot->frozen);
    if (has_let_go && !snapshot->let_go(snapshot))
        return FAIL(error, "it is no longer wanted");
    add_history(&writer, snapshot, &contents);
    contents.has_log = snapshot->has_log && !contents.secrecy;
    contents_add(&contents, snapshot->code, &writer);
    add_log(&writer, snapshot, &contents);
    if (snapshot->code)
        code_log_write(snapshot->code, &writer);
    if (snapshot->mappings)
        add_past_mappings(&writer, snapshot, &contents.mappings);
    if (!writer_stage(&writer, staged))
        return false;
    if (!has_let_go || frozen_lives(snapshot->frozen))
        return true;
    staged_discard(staged);
    return FAIL(error, "the copy of its memory was killed meanwhile");
}
