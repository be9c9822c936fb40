#include "dump/import/perf_record.h"

#include <sys/mman.h>

#include "base/util.h"

bool perf_record_next(struct cursor *records, struct perf_record *record)
{
    if (!records->left)
        return false;
    struct perf_event_header header;
    cursor_read(records, &header, sizeof header);
    *record = (struct perf_record){header.type, header.misc,
                                   cursor_slice(records, header.size - sizeof header), .cpu = -1, .name = ""};
    return !records->overrun;
}

static void read_task(struct perf_record *record, struct cursor *fields)
{
    record->pid = (int)cursor_uint(fields, 4);
    record->tid = (int)cursor_uint(fields, 4);
}

/* It ends the record. */
static bool read_sample_id(struct perf_record *record, uint64_t type)
{
    uint64_t before_cpu = type & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID);
    uint64_t others = type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER);
    struct cursor fields = record->body;
    cursor_take(&fields, fields.left - sizeof(uint64_t) * __builtin_popcountll(before_cpu | others));
    if (type & PERF_SAMPLE_TID)
        read_task(record, &fields);
    if (type & PERF_SAMPLE_TIME)
        record->time = cursor_uint(&fields, 8);
    cursor_take(&fields, sizeof(uint64_t) * __builtin_popcountll(before_cpu));
    if (type & PERF_SAMPLE_CPU)
        record->cpu = (int)cursor_uint(&fields, 4);
    return !fields.overrun;
}

static void read_file_identity(struct perf_record *record, struct cursor identity)
{
    if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
        size_t size = cursor_uint(&identity, 4) & 0xff;
        build_id_to_text(cursor_slice(&identity, size), record->build_id);
    } else {
        cursor_take(&identity, 8);
        record->inode = cursor_uint(&identity, 8);
    }
}

static void read_mapping(struct perf_record *record, struct cursor *fields)
{
    read_task(record, fields);
    record->start = cursor_uint(fields, 8);
    record->end = record->start + cursor_uint(fields, 8);
    record->file_offset = cursor_uint(fields, 8);
    record->is_executable = !(record->misc & PERF_RECORD_MISC_MMAP_DATA);
    if (record->type == PERF_RECORD_MMAP2) {
        read_file_identity(record, cursor_slice(fields, 24));
        record->is_executable = cursor_uint(fields, 8) & PROT_EXEC;
    }
    record->name = cursor_string(fields);
}

bool perf_record_parse(struct perf_record *record, uint64_t sample_type)
{
    if (!read_sample_id(record, sample_type))
        return false;
    struct cursor fields = record->body;
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        read_mapping(record, &fields);
        break;
    case PERF_RECORD_COMM:
        read_task(record, &fields);
        record->name = cursor_string(&fields);
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        record->pid = (int)cursor_uint(&fields, 4);
        record->parent_pid = (int)cursor_uint(&fields, 4);
        record->tid = (int)cursor_uint(&fields, 4);
        break;
    case PERF_RECORD_ITRACE_START:
        read_task(record, &fields);
        break;
    case PERF_RECORD_AUX:
        record->start = cursor_uint(&fields, 8);
        record->end = record->start + cursor_uint(&fields, 8);
        record->is_truncated = cursor_uint(&fields, 8) & PERF_AUX_FLAG_TRUNCATED;
        break;
    default:
        break;
    }
    return !fields.overrun;
}

uint64_t perf_time_to_tsc(const struct note_cpu *cpu, uint64_t time)
{
    if (!time || !cpu->time_mult || cpu->time_shift >= 64)
        return 0;
    return (uint64_t)(((unsigned __int128)(time - cpu->time_zero) << cpu->time_shift) / cpu->time_mult) &
           low_bits(TSC_PACKET_BITS);
}
