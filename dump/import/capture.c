#include "dump/import/capture.h"

#include "base/util.h"

#define TOO_LARGE "; record a shorter run, or use snapshot mode"

struct stream *capture_add_stream(struct capture *capture, struct stream stream, struct error *error)
{
    if (capture->streams.count == MAX_STREAMS)
        error_set(error, "it has more than the limit of %d traces", MAX_STREAMS);
    else if (array_push(&capture->streams, stream) || FAIL_NO_MEMORY(error))
        return &array_last(&capture->streams);
    return NULL;
}

bool capture_add_packets(struct capture *capture, struct stream *stream, struct cursor packets,
                         struct error *error)
{
    if ((capture->trace_size += packets.left) > MAX_CAPTURED_BYTES)
        return FAIL(error, "its traces are larger than the limit of 2 GiB" TOO_LARGE);
    return array_append(&stream->bytes, packets.at, packets.left) || FAIL_NO_MEMORY(error);
}

static bool add_switch(struct capture *capture, const struct perf_record *record, enum switch_kind kind,
                       struct error *error)
{
    if (capture->switches.count == MAX_SWITCHES)
        return FAIL(error, "it has more than the limit of %d context switches" TOO_LARGE, MAX_SWITCHES);
    struct context_switch added = {record->time, capture->switches.count, kind, record->cpu, record->pid,
                                   record->tid};
    return record->cpu < 0 || array_push(&capture->switches, added) || FAIL_NO_MEMORY(error);
}

static bool keep(struct capture *capture, const struct perf_record *record, struct error *error)
{
    if (capture->records.count == MAX_RECORDS)
        return FAIL(error, "it has more than the limit of %d mappings and tasks" TOO_LARGE, MAX_RECORDS);
    return array_push(&capture->records, *record) || FAIL_NO_MEMORY(error);
}

bool capture_add_record(struct capture *capture, const struct perf_record *record, struct error *error)
{
    switch (record->type) {
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        capture->has_switches = true;
        return add_switch(capture, record,
                          record->misc & PERF_RECORD_MISC_SWITCH_OUT ? SWITCH_OUT : SWITCH_IN, error);
    case PERF_RECORD_LOST:
        capture->lost_records = true;
        return add_switch(capture, record, SWITCH_LOST, error);
    /* A thread's first and last turns may have no switch record. */
    case PERF_RECORD_ITRACE_START:
        return add_switch(capture, record, SWITCH_IN, error) && keep(capture, record, error);
    case PERF_RECORD_EXIT:
        return add_switch(capture, record, SWITCH_OUT, error) && keep(capture, record, error);
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return !record->is_executable || record->pid < 0 || keep(capture, record, error);
    case PERF_RECORD_COMM:
    case PERF_RECORD_FORK:
        return keep(capture, record, error);
    default:
        return true;
    }
}

void capture_free(struct capture *capture)
{
    array_for_each (stream, &capture->streams) {
        array_free(&stream->bytes);
        array_free(&stream->losses);
    }
    array_for_each (text, &capture->text)
        free(*text);
    array_free(&capture->streams);
    array_free(&capture->switches);
    array_free(&capture->records);
    array_free(&capture->modules);
    array_free(&capture->text);
    file_close(&capture->file);
    file_close(&capture->unpacked);
}
