/* perf's records, and the file that holds them. */
#include <sys/mman.h>

#include "base/util.h"
#include "dump/import/capture.h"
#include "tests/dump/inputs.h"

enum {
    SAMPLE_TYPE = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
    RECORD_ATTRIBUTES = 64,
    RECORD_TRACE_INFO = 70,
    RECORD_TRACE = 71,
    PID = 10,
    TID = 11,
    CPU = 3,
};

struct sample_id {
    uint32_t pid, tid;
    uint64_t time, cpu;
};

struct mapping_record {
    uint32_t pid, tid;
    uint64_t start, size, offset;
    uint8_t id_size, reserved[3], id[20];
    uint32_t protection, flags;
    char path[8];
    struct sample_id sample;
};

static const struct mapping_record mapping = {PID,
                                              TID,
                                              0x4000,
                                              0x1000,
                                              0x2000,
                                              2,
                                              .id = {0xab, 0x01},
                                              PROT_EXEC,
                                              .path = "/bin/a",
                                              {PID, TID, 500, CPU}};

static void add_record(byte_array *file, uint32_t type, uint16_t misc, const void *body, size_t size)
{
    APPEND(file, struct perf_event_header, type, misc, sizeof(struct perf_event_header) + size);
    append(file, body, size);
}

static void add_trace(byte_array *file, uint64_t offset, const char *packets)
{
    uint64_t fields[] = {strlen(packets), offset, 0, (uint64_t)TID << 32, CPU};
    add_record(file, RECORD_TRACE, 0, fields, sizeof fields);
    append(file, packets, strlen(packets));
}

/* As `perf record` writes to a pipe. It has no trace yet. */
static byte_array piped_file(uint32_t trace_type)
{
    byte_array file = {0};
    append(&file, "PERFILE2", 8);
    APPEND(&file, uint64_t, 16);
    struct perf_event_attr event = {.size = sizeof event, .sample_type = SAMPLE_TYPE, .sample_id_all = true};
    add_record(&file, RECORD_ATTRIBUTES, 0, &event, sizeof event);
    add_record(&file, RECORD_TRACE_INFO, 0, (uint32_t[]){trace_type, 0}, 8);
    add_record(&file, PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID, &mapping, sizeof mapping);
    add_record(&file, PERF_RECORD_SWITCH, PERF_RECORD_MISC_SWITCH_OUT, &mapping.sample,
               sizeof mapping.sample);
    return file;
}

static bool parse_mapping(const struct mapping_record *body, size_t size, struct perf_record *record)
{
    *record = (struct perf_record){PERF_RECORD_MMAP2, PERF_RECORD_MISC_MMAP_BUILD_ID, guarded(body, size)};
    return perf_record_parse(record, SAMPLE_TYPE);
}

TEST(a_mapping_has_its_fields)
{
    struct perf_record record;
    assert_true(parse_mapping(&mapping, sizeof mapping, &record));
    assert_true(record.pid == PID && record.tid == TID && record.cpu == CPU && record.time == 500);
    assert_true(record.start == 0x4000 && record.end == 0x5000 && record.file_offset == 0x2000);
    assert_true(record.is_executable);
    assert_string_equal(record.name, "/bin/a");
    assert_string_equal(record.build_id, "ab01");
}

TEST(a_mapping_must_hold_what_it_states)
{
    struct perf_record record;
    for (size_t size = 0; size <= offsetof(struct mapping_record, path) + strlen(mapping.path); size++)
        assert_false(parse_mapping(&mapping, size, &record));
    struct mapping_record changed = mapping;
    changed.id_size = sizeof changed.id + 1;
    assert_true(parse_mapping(&changed, sizeof changed, &record));
    assert_string_equal(record.build_id, "");
}

TEST(a_record_must_fit_and_be_as_long_as_its_header)
{
    for (uint16_t size = 0; size < 12; size++) {
        struct perf_event_header header = {PERF_RECORD_SWITCH, 0, size};
        struct cursor records = guarded(&header, sizeof header);
        struct perf_record record;
        assert_int_equal(perf_record_next(&records, &record), size == sizeof header);
        assert_int_equal(records.overrun, size != sizeof header);
    }
}

TEST(times_convert_only_if_the_clock_is_known)
{
    assert_int_equal(
        perf_time_to_tsc(&(struct note_cpu){.time_shift = 31, .time_mult = 1 << 30, .time_zero = 5},
                         (1L << 40) + 5),
        1L << 41);
    assert_int_equal(perf_time_to_tsc(&(struct note_cpu){.time_shift = 4}, 100), 0);
    assert_int_equal(perf_time_to_tsc(&(struct note_cpu){.time_shift = 64, .time_mult = 1}, 100), 0);
}

TEST(pieces_join_and_what_is_between_them_is_lost)
{
    byte_array file = piped_file(1);
    add_trace(&file, 0, "01234567");
    add_trace(&file, 8, "89abcdef");
    add_trace(&file, 100, "ghijklmn");
    for (size_t cut = 0; cut < 8; cut += 3) {
        CLEANUP(capture_free) struct capture capture = {0};
        assert_true(read_perf_data(as_file(file.items, file.count - cut), &capture, &(struct error){0}));
        const struct stream *stream = capture.streams.items;
        assert_true(capture.streams.count == 1 && stream->cpu == CPU && stream->bytes.count == 24 - cut);
        assert_memory_equal(stream->bytes.items, "0123456789abcdefghijklmn", stream->bytes.count);
        assert_true(stream->losses.count == 1 && stream->losses.items[0] == 16);
        assert_true(capture.records.count == 1 && capture.switches.count == 1);
        assert_int_equal(capture.switches.items->kind, SWITCH_OUT);
        assert_int_equal(capture.was_cut, cut != 0);
    }
    array_free(&file);
}

static void assert_file_refused(const void *bytes, size_t size, const char *cause)
{
    CLEANUP(capture_free) struct capture capture = {0};
    struct error error;
    assert_false(read_perf_data(as_file(bytes, size), &capture, &error));
    assert_contains(error.message, cause);
}

TEST(a_file_without_a_trace_says_why)
{
    byte_array empty = piped_file(1), other = piped_file(2);
    assert_file_refused(empty.items, empty.count, "trace is empty");
    assert_file_refused(empty.items, empty.count - 1, "cut short");
    assert_file_refused(other.items, other.count, "no Intel PT trace");
    assert_file_refused("2ELIFREP", 8, "not a perf.data file");
    assert_file_refused("PERFILE2\x68\0\0\0\0\0\0", 16, "header is cut short");
    array_free(&empty);
    array_free(&other);
}

static void try_as_file(const uint8_t *bytes, size_t size)
{
    CLEANUP(capture_free) struct capture capture = {0};
    struct error error = {""};
    assert_true(read_perf_data(as_file(bytes, size), &capture, &error) || error.message[0]);
    assert_true(capture.trace_size <= size);
    array_for_each (record, &capture.records)
        assert_true(strlen(record->name) < size);
}

TEST(damage_is_survived)
{
    byte_array file = piped_file(1);
    add_trace(&file, 0, "01234567");
    add_trace(&file, 8, "89abcdef");
    try_damaged(&file, 4000, try_as_file);
    array_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mapping_has_its_fields),
        cmocka_unit_test(a_mapping_must_hold_what_it_states),
        cmocka_unit_test(a_record_must_fit_and_be_as_long_as_its_header),
        cmocka_unit_test(times_convert_only_if_the_clock_is_known),
        cmocka_unit_test(pieces_join_and_what_is_between_them_is_lost),
        cmocka_unit_test(a_file_without_a_trace_says_why),
        cmocka_unit_test(damage_is_survived),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
