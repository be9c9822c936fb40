/* Reading what `perf record` writes, to a file or to a pipe. */
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/map.h"
#include "base/util.h"
#include "dump/import/perf_pieces.h"

enum {
    PIPE_HEADER_SIZE = 16,
    /* The records that perf adds to the kernel's. */
    RECORD_ATTRIBUTES = 64,
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_TRACE_INFO = 70,
    RECORD_TRACE = 71,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED_SIZED = 83,
    FEATURE_BUILD_IDS = 2,
    FEATURE_CPU = 9,
    TRACE_INTEL_PT = 1,
    BUILD_ID_HAS_SIZE = 1 << 15,
};

/* The body of RECORD_TRACE_INFO. Older versions of perf write less of it. */
struct trace_info {
    uint32_t type, reserved;
    uint64_t pmu_type, time_shift, time_mult, time_zero, has_time_zero;
    uint64_t tsc_bit, no_return_compression_bit, switch_source, is_snapshot, is_per_cpu;
    uint64_t mtc_bit, mtc_frequency_bits, tsc_ticks, crystal_ticks, cyc_bit, nominal_frequency;
};

struct event {
    uint32_t pmu_type;
    uint64_t config, sample_type;
};

struct named_build_id {
    const char *path;
    struct cursor bytes;
};

struct perf_reading {
    struct capture *capture;
    struct error *error;
    struct trace_info info;
    ARRAY(struct event) events;
    struct map event_of_id;
    ARRAY(struct named_build_id) build_ids;
    struct trace_pieces pieces;
    byte_array compressed;
};

static void reading_free(struct perf_reading *reading)
{
    array_free(&reading->events);
    map_free(&reading->event_of_id);
    array_free(&reading->build_ids);
    trace_pieces_free(&reading->pieces);
    array_free(&reading->compressed);
}

/* Reads the offset and size of a part of the file. */
static struct cursor section_at(const struct file *file, struct cursor *fields)
{
    struct cursor whole = cursor_over(file->bytes, file->size);
    cursor_take(&whole, cursor_uint(fields, 8));
    return cursor_slice(&whole, cursor_uint(fields, 8));
}

static bool add_event(struct perf_reading *reading, struct cursor stored, struct cursor ids)
{
    struct perf_event_attr attributes = {0};
    cursor_read(&stored, &attributes, MIN(stored.left, sizeof attributes));
    if (!array_push(&reading->events, (struct event){attributes.type, attributes.config,
                                                     attributes.sample_id_all ? attributes.sample_type : 0}))
        return FAIL_NO_MEMORY(reading->error);
    while (ids.left && reading->event_of_id.count < MAX_RECORDS)
        if (!map_put(&reading->event_of_id, cursor_uint(&ids, 8), reading->events.count))
            return FAIL_NO_MEMORY(reading->error);
    return true;
}

/* Events whose records differ end each with the event's id. Those that perf makes up have the id 0. */
static uint64_t sample_type_of(const struct perf_reading *reading, struct cursor body)
{
    if (!reading->events.count)
        return 0;
    cursor_take(&body, body.left - 8);
    uint32_t number = reading->events.items[0].sample_type & PERF_SAMPLE_IDENTIFIER
                          ? map_get(&reading->event_of_id, cursor_uint(&body, 8))
                          : 0;
    return reading->events.items[number ? number - 1 : 0].sample_type;
}

static bool add_build_id(struct perf_reading *reading, struct perf_record record)
{
    cursor_take(&record.body, sizeof(pid_t));
    struct cursor bytes = cursor_slice(&record.body, 20);
    size_t size = cursor_uint(&record.body, 4) & 0xff;
    if (record.misc & BUILD_ID_HAS_SIZE)
        bytes.left = MIN(size, bytes.left);
    return array_push(&reading->build_ids, (struct named_build_id){cursor_string(&record.body), bytes}) ||
           FAIL_NO_MEMORY(reading->error);
}

/* "GenuineIntel,6,78,3" */
static void read_cpu_model(struct note_cpu *cpu, struct cursor feature)
{
    cursor_take(&feature, 4);
    const char *text = cursor_string(&feature);
    cpu->is_intel = strncmp(text, "GenuineIntel,", strlen("GenuineIntel,")) == 0;
    uint32_t *fields[] = {&cpu->family, &cpu->model, &cpu->stepping};
    for (size_t i = 0; i < COUNT_OF(fields) && (text = strchr(text, ',')); i++)
        *fields[i] = strtoul(++text, NULL, 10);
}

static bool read_feature(struct perf_reading *reading, uint64_t number, struct cursor feature)
{
    if (number == FEATURE_CPU)
        read_cpu_model(&reading->capture->cpu, feature);
    for (struct perf_record record; number == FEATURE_BUILD_IDS && perf_record_next(&feature, &record);)
        if (!add_build_id(reading, record))
            return false;
    return true;
}

/* The packets follow the record. */
static bool add_piece(struct perf_reading *reading, struct cursor body, struct cursor *rest)
{
    uint64_t size = cursor_uint(&body, 8);
    struct trace_piece piece = {.offset = cursor_uint(&body, 8)};
    cursor_take(&body, 12);
    piece.tid = (int)cursor_uint(&body, 4);
    piece.cpu = (int)cursor_uint(&body, 4);
    piece.bytes = cursor_over(rest->at, MIN(size, rest->left));
    cursor_take(rest, size);
    return body.overrun || array_push(&reading->pieces.pieces, piece) || FAIL_NO_MEMORY(reading->error);
}

static bool read_kernel_record(struct perf_reading *reading, struct perf_record *record, struct cursor *rest)
{
    if (record->type == PERF_RECORD_SAMPLE)
        return true;
    if (!perf_record_parse(record, sample_type_of(reading, record->body))) {
        *rest = (struct cursor){.overrun = true};
        return true;
    }
    if (record->is_truncated &&
        !array_push(&reading->pieces.losses, (struct trace_piece){record->end, record->cpu, record->tid}))
        return FAIL_NO_MEMORY(reading->error);
    return capture_add_record(reading->capture, record, reading->error);
}

static bool read_record(struct perf_reading *reading, struct perf_record *record, struct cursor *rest)
{
    struct cursor body = record->body, peek = body;
    switch (record->type) {
    case RECORD_ATTRIBUTES:
        peek = cursor_slice(&body, cursor_uint(&peek, 8) >> 32);
        return add_event(reading, peek, body);
    case RECORD_TRACING_DATA:
        cursor_take(rest, cursor_uint(&body, 4));
        return true;
    case RECORD_BUILD_ID:
        return add_build_id(reading, *record);
    case RECORD_TRACE_INFO:
        cursor_read(&body, &reading->info, MIN(body.left, sizeof reading->info));
        return true;
    case RECORD_TRACE:
        return add_piece(reading, body, rest);
    case RECORD_FEATURE:
        cursor_take(&body, 8);
        return read_feature(reading, cursor_uint(&peek, 8), body);
    case RECORD_COMPRESSED:
    case RECORD_COMPRESSED_SIZED:
        if (record->type == RECORD_COMPRESSED_SIZED)
            body = cursor_slice(&peek, cursor_uint(&peek, 8));
        return array_append(&reading->compressed, body.at, body.left) || FAIL_NO_MEMORY(reading->error);
    default:
        return record->type > RECORD_ATTRIBUTES || read_kernel_record(reading, record, rest);
    }
}

static bool read_records(struct perf_reading *reading, struct cursor records)
{
    for (struct perf_record record; perf_record_next(&records, &record);)
        if (!read_record(reading, &record, &records))
            return false;
    reading->capture->was_cut |= records.overrun;
    return true;
}

/* `header` is what follows the magic number and the header's size. */
static bool read_sections(struct perf_reading *reading, struct cursor header)
{
    const struct file *file = &reading->capture->file;
    uint64_t event_size = cursor_uint(&header, 8);
    struct cursor events = section_at(file, &header), rest = cursor_over(file->bytes, file->size);
    cursor_take(&rest, cursor_uint(&header, 8));
    uint64_t data_size = cursor_uint(&header, 8);
    cursor_take(&header, 16);
    uint64_t features = cursor_uint(&header, 8);
    if (header.overrun || events.overrun || rest.overrun || event_size <= 16)
        return FAIL(reading->error, "its header is cut short or damaged; get another copy");
    while (events.left) {
        struct cursor attributes = cursor_slice(&events, event_size - 16);
        if (!add_event(reading, attributes, section_at(file, &events)))
            return false;
    }
    /* perf fills in the size, and adds the features, only if it ends well. */
    bool is_whole = data_size && data_size <= rest.left;
    reading->capture->was_cut |= !is_whole;
    if (!read_records(reading, cursor_slice(&rest, is_whole ? data_size : rest.left)))
        return false;
    for (; features; features &= features - 1)
        if (!read_feature(reading, __builtin_ctzll(features), section_at(file, &rest)))
            return false;
    return true;
}

static void read_clocks(struct perf_reading *reading)
{
    const struct trace_info *info = &reading->info;
    struct note_cpu *cpu = &reading->capture->cpu;
    cpu->cpuid_15_eax = info->crystal_ticks;
    cpu->cpuid_15_ebx = info->tsc_ticks;
    cpu->nominal_frequency = info->nominal_frequency;
    cpu->time_shift = info->time_shift;
    cpu->time_mult = info->has_time_zero ? info->time_mult : 0;
    cpu->time_zero = info->time_zero;
    array_for_each (event, &reading->events)
        if (event->pmu_type == info->pmu_type && info->mtc_frequency_bits)
            cpu->mtc_frequency =
                (event->config & info->mtc_frequency_bits) >> __builtin_ctzll(info->mtc_frequency_bits);
}

static int by_path(const void *left, const void *right)
{
    return strcmp(((const struct named_build_id *)left)->path, ((const struct named_build_id *)right)->path);
}

/* A path that had several builds during the recording gets none of them. */
static void name_builds(struct perf_reading *reading)
{
    array_sort(&reading->build_ids, by_path);
    const struct named_build_id *named = reading->build_ids.items;
    array_for_each (record, &reading->capture->records) {
        size_t first = FIRST_WHERE(i, reading->build_ids.count, strcmp(named[i].path, record->name) >= 0);
        size_t end = FIRST_WHERE(i, reading->build_ids.count, strcmp(named[i].path, record->name) > 0);
        if (!record->build_id[0] && first < end && named[first].bytes.left &&
            named[first].bytes.left == named[end - 1].bytes.left &&
            memcmp(named[first].bytes.at, named[end - 1].bytes.at, named[first].bytes.left) == 0)
            build_id_to_text(named[first].bytes, record->build_id);
    }
}

/* Records with no time keep their order in the file. */
static int by_time(const void *left, const void *right)
{
    const struct perf_record *a = left, *b = right;
    uint64_t places[] = {(uintptr_t)a->body.at, (uintptr_t)b->body.at};
    return compare_leading_numbers(&a->time, &b->time) ?: compare_leading_numbers(places, places + 1);
}

static bool read_all(struct perf_reading *reading)
{
    struct capture *capture = reading->capture;
    struct cursor header = cursor_over(capture->file.bytes, capture->file.size);
    const uint8_t *magic = cursor_take(&header, 8);
    if (!magic || memcmp(magic, "PERFILE2", 8) != 0)
        return FAIL(reading->error,
                    "it is not a perf.data file of x86-64; name one that `perf record` wrote");
    bool is_piped = cursor_uint(&header, 8) == PIPE_HEADER_SIZE;
    if (!(is_piped ? read_records : read_sections)(reading, header))
        return false;
    struct cursor compressed = cursor_over(reading->compressed.items, reading->compressed.count);
    if (compressed.left &&
        (!file_unpack(compressed, &capture->unpacked, reading->error) ||
         !read_records(reading, cursor_over(capture->unpacked.bytes, capture->unpacked.size))))
        return false;
    if (reading->info.type != TRACE_INTEL_PT || !reading->pieces.pieces.count)
        return FAIL(
            reading->error,
            capture->was_cut ? "it is cut short or damaged before any Intel PT trace; get another copy"
            : reading->info.type == TRACE_INTEL_PT
                ? "its Intel PT trace is empty; in snapshot mode, send perf SIGUSR2 or pass it --snapshot=e"
                : "it has no Intel PT trace; record with `perf record -e intel_pt//u`");
    read_clocks(reading);
    name_builds(reading);
    array_sort(&capture->records, by_time);
    return join_pieces(&reading->pieces, reading->info.is_snapshot, capture, reading->error);
}

bool read_perf_data(const char *path, struct capture *capture, struct error *error)
{
    /* `perf record --kcore` makes a folder. */
    char inner[PATH_MAX];
    struct stat status;
    bool is_folder = snprintf(inner, sizeof inner, "%s/data", path) < PATH_MAX && stat(inner, &status) == 0;
    if (!file_open(is_folder ? inner : path, &capture->file, error))
        return false;
    CLEANUP(reading_free) struct perf_reading reading = {capture, error};
    if (read_all(&reading))
        return true;
    error_prefix(error, "%s", path);
    return false;
}
