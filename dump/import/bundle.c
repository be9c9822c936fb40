/* Reading LLDB's trace bundles: a JSON file that names the traces and the modules. */
#include <ctype.h>
#include <errno.h>
#include <jansson.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>

#include "base/util.h"
#include "dump/import/capture.h"

enum {
    MAX_DESCRIPTION_SIZE = 16 << 20,
    /* LLDB makes up a checksum of this size for a file with no build id. */
    CHECKSUM_DIGITS = 8,
};

struct bundle {
    struct capture *capture;
    const char *folder;
    struct error *error;
    int pid; /* of the process that is being read */
};

/* LLDB writes null for what is absent. */
static json_t *member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

/* JSON's integers stop at 2^63, so a number may also be a string, in decimal or hex. */
static bool read_number(struct bundle *bundle, const json_t *object, const char *name, uint64_t most,
                        uint64_t *number)
{
    const json_t *value = member(object, name);
    const char *text = json_string_value(value);
    bool is_number = json_is_integer(value) && (json_integer_value(value) >= 0 || most == UINT64_MAX);
    *number = json_integer_value(value);
    double real = json_real_value(value);
    if (json_is_real(value) && real >= 0 && real < 0x1p53)
        is_number = (double)(*number = (uint64_t)real) == real;
    if (text && isdigit((uint8_t)text[0])) {
        char *end;
        errno = 0;
        *number = strtoull(text, &end, tolower((uint8_t)text[1]) == 'x' ? 16 : 10);
        is_number = !errno && !*end;
    }
    if (!value)
        return FAIL(bundle->error, "\"%s\" is missing", name);
    return (is_number && *number <= most) ||
           FAIL(bundle->error, "\"%s\" must be a whole number from 0 to %#lx", name, most);
}

static bool read_id(struct bundle *bundle, const json_t *object, const char *name, int *id)
{
    uint64_t number;
    bool is_read = read_number(bundle, object, name, INT_MAX, &number);
    *id = (int)number;
    return is_read;
}

static char *keep_text(struct bundle *bundle, const char *folder, const char *text)
{
    char *kept;
    if (array_reserve(&bundle->capture->text, 1) &&
        asprintf(&kept, "%s%s%s", folder, folder[0] ? "/" : "", text) >= 0)
        return bundle->capture->text.items[bundle->capture->text.count++] = kept;
    error_set(bundle->error, "out of memory");
    return NULL;
}

static bool read_path(struct bundle *bundle, const json_t *object, const char *name, const char **path)
{
    const char *text = json_string_value(member(object, name));
    if (!text || !text[0])
        return FAIL(bundle->error, member(object, name) ? "\"%s\" must be a path" : "\"%s\" is missing",
                    name);
    return (*path = keep_text(bundle, text[0] == '/' ? "" : bundle->folder, text));
}

static bool read_each(struct bundle *bundle, const json_t *object, const char *name,
                      bool (*read_item)(struct bundle *bundle, const json_t *item))
{
    const json_t *list = member(object, name);
    if (list && !json_is_array(list))
        return FAIL(bundle->error, "\"%s\" must be a list", name);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        if (!(json_is_object(item) ? read_item(bundle, item) : FAIL(bundle->error, "it must be an object"))) {
            error_prefix(bundle->error, "%s[%zu]", name, i);
            return false;
        }
    }
    return true;
}

/* The field has had three names. */
static const char *trace_field(const json_t *object)
{
    return member(object, "traceFile")     ? "traceFile"
           : member(object, "traceBuffer") ? "traceBuffer"
                                           : "iptTrace";
}

static bool read_stream(struct bundle *bundle, const json_t *object, struct stream owner)
{
    const char *path;
    CLEANUP(file_close) struct file file = {0};
    if (!read_path(bundle, object, trace_field(object), &path) || !file_open(path, &file, bundle->error))
        return false;
    struct stream *stream = capture_add_stream(bundle->capture, owner, bundle->error);
    return stream &&
           capture_add_packets(bundle->capture, stream, cursor_over(file.bytes, file.size), bundle->error);
}

static bool read_thread(struct bundle *bundle, const json_t *thread)
{
    struct stream owner = {-1, bundle->pid};
    return read_id(bundle, thread, "tid", &owner.tid) &&
           (!member(thread, trace_field(thread)) || read_stream(bundle, thread, owner));
}

/* A build id in capitals, with dashes. */
static bool read_uuid(struct bundle *bundle, const json_t *uuid, const char **build_id)
{
    const char *text = json_string_value(uuid);
    if (!text || text[strspn(text, "0123456789abcdefABCDEF-")])
        return FAIL(bundle->error, "\"uuid\" must be a string of hex digits");
    char *digits = keep_text(bundle, "", text);
    if (!digits)
        return false;
    size_t count = 0;
    for (; *text; text++)
        if (*text != '-')
            digits[count++] = (char)tolower(*text);
    digits[count > CHECKSUM_DIGITS ? count : 0] = '\0';
    *build_id = digits;
    return true;
}

static bool read_module(struct bundle *bundle, const json_t *object)
{
    struct listed_module module = {bundle->pid, .file = "", .build_id = ""};
    const char *system_path = json_string_value(member(object, "systemPath"));
    if (system_path && strcmp(system_path, "[vdso]") == 0)
        module.path = "[vdso]";
    return (module.path || read_path(bundle, object, "systemPath", &module.path)) &&
           (!member(object, "file") || read_path(bundle, object, "file", &module.file)) &&
           (!member(object, "uuid") || read_uuid(bundle, member(object, "uuid"), &module.build_id)) &&
           read_number(bundle, object, "loadAddress", UINT64_MAX, &module.base) &&
           (array_push(&bundle->capture->modules, module) || FAIL_NO_MEMORY(bundle->error));
}

static bool read_process(struct bundle *bundle, const json_t *process)
{
    const char *triple = json_string_value(member(process, "triple"));
    if (triple && triple[0] && strncmp(triple, "x86_64", strlen("x86_64")) != 0)
        return FAIL(bundle->error, "it is a process of %s; only x86-64 is supported", triple);
    return read_id(bundle, process, "pid", &bundle->pid) &&
           read_each(bundle, process, "threads", read_thread) &&
           read_each(bundle, process, "modules", read_module);
}

static bool read_cpu(struct bundle *bundle, const json_t *cpu)
{
    struct stream owner = {0};
    const char *path;
    CLEANUP(file_close) struct file file = {0};
    if (!read_id(bundle, cpu, "id", &owner.cpu) || !read_stream(bundle, cpu, owner) ||
        !read_path(bundle, cpu, "contextSwitchTrace", &path) || !file_open(path, &file, bundle->error))
        return false;
    struct cursor records = cursor_over(file.bytes, file.size);
    for (struct perf_record record; perf_record_next(&records, &record);) {
        bool matters = record.type == PERF_RECORD_SWITCH || record.type == PERF_RECORD_SWITCH_CPU_WIDE ||
                       record.type == PERF_RECORD_LOST;
        record.cpu = owner.cpu;
        if (matters && !perf_record_parse(&record, PERF_SAMPLE_TID | PERF_SAMPLE_TIME))
            records.overrun = true;
        else if (matters && !capture_add_record(bundle->capture, &record, bundle->error))
            return false;
    }
    return !records.overrun ||
           FAIL(bundle->error, "%s: its context switches are cut short or damaged; get another copy", path);
}

static bool read_fields(struct bundle *bundle, const json_t *object, const char *const names[3],
                        uint64_t last_most, uint64_t numbers[3])
{
    return !object || (read_number(bundle, object, names[0], UINT32_MAX, &numbers[0]) &&
                       read_number(bundle, object, names[1], UINT32_MAX, &numbers[1]) &&
                       read_number(bundle, object, names[2], last_most, &numbers[2]));
}

static bool read_description(struct bundle *bundle, const json_t *root)
{
    /* Before LLDB 15 these two stood in an object of their own. */
    const json_t *about = member(root, "trace") ?: root, *cpu = member(about, "cpuInfo");
    const json_t *clock = member(root, "tscPerfZeroConversion");
    const char *type = json_string_value(member(about, "type")),
               *vendor = json_string_value(member(cpu, "vendor"));
    if (!type || strcmp(type, "intel-pt") != 0)
        return FAIL(bundle->error,
                    "its \"type\" is not \"intel-pt\"; name the trace.json of LLDB's `trace save`");
    if (member(root, "kernel"))
        return FAIL(bundle->error, "it is a trace of the kernel; only processes are supported");
    uint64_t model[3] = {0}, time[3] = {0};
    if (!read_fields(bundle, cpu, (const char *[]){"family", "model", "stepping"}, UINT32_MAX, model) ||
        !read_fields(bundle, clock, (const char *[]){"timeShift", "timeMult", "timeZero"}, UINT64_MAX, time))
        return false;
    bundle->capture->cpu = (struct note_cpu){.is_intel = vendor && strcasestr(vendor, "intel"),
                                             model[0],
                                             model[1],
                                             model[2],
                                             .time_shift = time[0],
                                             time[1],
                                             time[2]};
    if (json_array_size(member(root, "cpus")) && !clock)
        return FAIL(bundle->error, "\"tscPerfZeroConversion\" is missing, which the traces of \"cpus\" need");
    return read_each(bundle, root, "processes", read_process) && read_each(bundle, root, "cpus", read_cpu) &&
           (bundle->capture->streams.count || FAIL(bundle->error, "no thread or CPU has an \"iptTrace\""));
}

static bool parse(struct bundle *bundle, struct cursor text)
{
    if (text.left > MAX_DESCRIPTION_SIZE)
        return FAIL(bundle->error, "it is larger than the limit of 16 MiB; name the bundle's JSON file");
    if (text.left >= 3 && memcmp(text.at, "\xef\xbb\xbf", 3) == 0)
        cursor_take(&text, 3);
    json_error_t cause;
    json_t *root = json_loadb((const char *)text.at ?: "", text.left, JSON_REJECT_DUPLICATES, &cause);
    if (!root)
        return FAIL(bundle->error, "line %d is not JSON in UTF-8: %s", cause.line, cause.text);
    bool is_read = read_description(bundle, root);
    json_decref(root);
    return is_read;
}

bool read_bundle(const char *path, struct capture *capture, struct error *error)
{
    char inner[PATH_MAX];
    if (snprintf(inner, sizeof inner, "%s/trace.json", path) < PATH_MAX && access(inner, F_OK) == 0)
        path = inner;
    if (!file_open(path, &capture->file, error))
        return false;
    AUTO_FREE char *copy = strdup(path);
    AUTO_FREE char *folder = copy ? realpath(dirname(copy), NULL) : NULL;
    if (folder ? parse(&(struct bundle){capture, folder, error},
                       cursor_over(capture->file.bytes, capture->file.size))
               : FAIL(error, "cannot find its folder: %m"))
        return true;
    error_prefix(error, "%s", path);
    return false;
}
