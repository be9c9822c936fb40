/* Reading and writing reports. One description of the layout serves both. */
#include <fcntl.h>
#include <zstd.h>

#include "solver/reproduce/report.h"

enum {
    REPORT_VERSION = 4,
    /* The best compression is slow. */
    SMALL_REPORT = 1 << 18,
    BEST_LEVEL = 19,
};

static const char magic[] = "REVERSE REPORT\n";

struct codec {
    bool is_writing, failed;
    uint64_t version;
    byte_array output;
    struct cursor input;
};

static uint64_t pass_number(struct codec *codec, uint64_t number)
{
    if (!codec->is_writing)
        return cursor_uleb128(&codec->input);
    for (uint64_t left = number; !codec->failed; left >>= 7) {
        codec->failed = !array_push(&codec->output, (left & 0x7f) | (left > 0x7f) << 7);
        if (left <= 0x7f)
            break;
    }
    return number;
}

#define PASS(codec, field) ((field) = pass_number(codec, field))

/* Each item takes at least a byte, which bounds a count that was read. */
static size_t pass_count(struct codec *codec, size_t count)
{
    count = pass_number(codec, count);
    codec->failed |= !codec->is_writing && count > codec->input.left;
    return codec->failed ? 0 : count;
}

#define PASS_COUNT(codec, array)                                                                             \
    do {                                                                                                     \
        size_t count_ = pass_count(codec, (array)->count);                                                   \
        if (!(codec)->is_writing &&                                                                          \
            !((codec)->failed |= !((array)->items = calloc(count_ + 1, sizeof *(array)->items))))            \
            (array)->count = (array)->capacity = count_;                                                     \
    } while (0)

static void pass_bytes(struct codec *codec, byte_array *bytes)
{
    PASS_COUNT(codec, bytes);
    if (codec->is_writing)
        codec->failed |= !array_append(&codec->output, bytes->items, bytes->count);
    else if (bytes->count)
        cursor_read(&codec->input, bytes->items, bytes->count);
}

static void pass_text(struct codec *codec, char **text)
{
    byte_array bytes = {(uint8_t *)*text, *text ? strlen(*text) : 0};
    pass_bytes(codec, &bytes);
    *text = (char *)bytes.items;
}

static void pass_numbers(struct codec *codec, number_list *numbers, bool as_differences)
{
    PASS_COUNT(codec, numbers);
    uint64_t previous = 0;
    array_for_each (number, numbers) {
        *number = previous + pass_number(codec, *number - previous);
        previous = as_differences ? *number : 0;
    }
}

/* Steps rise, so each is passed as its distance from the one before. */
static void pass_step(struct codec *codec, uint64_t *step, uint64_t *previous)
{
    *previous = *step = *previous + pass_number(codec, *step - *previous);
}

static void pass_told(struct codec *codec, told_list *list)
{
    PASS_COUNT(codec, list);
    uint64_t step = 0;
    array_for_each (told, list) {
        pass_step(codec, &told->step, &step);
        PASS(codec, told->number);
    }
}

static void pass_keys(struct codec *codec, struct report *report)
{
    if (codec->version >= 3)
        PASS(codec, report->decoy_count);
    PASS_COUNT(codec, &report->keys);
    uint64_t step = 0;
    array_for_each (key, &report->keys) {
        pass_step(codec, &key->step, &step);
        PASS(codec, key->number);
        if (report->decoy_count) {
            PASS(codec, key->label);
            PASS(codec, key->is_withheld);
        }
    }
}

static void pass_launch(struct codec *codec, struct launch *launch)
{
    PASS(codec, launch->pid);
    PASS(codec, launch->xcr0);
    PASS(codec, launch->stack_pointer);
    PASS(codec, launch->heap_start);
    PASS(codec, launch->argument_count);
    pass_bytes(codec, &launch->auxv);
    pass_bytes(codec, &launch->vdso);
    PASS_COUNT(codec, &launch->strings);
    uint64_t end = 0;
    array_for_each (string, &launch->strings) {
        string->address = end + pass_number(codec, string->address - end);
        end = string->address + PASS(codec, string->length);
        pass_text(codec, &string->known);
    }
    PASS_COUNT(codec, &launch->modules);
    array_for_each (module, &launch->modules) {
        pass_text(codec, &module->path);
        pass_text(codec, &module->build_id);
        PASS(codec, module->start);
        PASS(codec, module->end);
    }
}

static void pass_report(struct codec *codec, struct report *report)
{
    pass_launch(codec, &report->launch);
    PASS(codec, report->failure.signal);
    PASS(codec, report->failure.pc);
    PASS(codec, report->failure.has_exited);
    PASS(codec, report->failure.is_wild);
    PASS(codec, report->length);
    PASS(codec, report->is_lenient);
    PASS(codec, report->is_partial);
    pass_numbers(codec, &report->sites, true);
    PASS_COUNT(codec, &report->chosen);
    array_for_each (chosen, &report->chosen) {
        PASS(codec, chosen->address);
        chosen->reg = pass_number(codec, chosen->reg) % R_GENERAL_COUNT;
    }
    PASS(codec, report->logged_count);
    PASS_COUNT(codec, &report->turns);
    uint64_t step = 0;
    array_for_each (turn, &report->turns) {
        pass_step(codec, &turn->step, &step);
        PASS(codec, turn->kind);
        PASS(codec, turn->number);
        PASS(codec, turn->address);
    }
    PASS(codec, report->outcome_count);
    pass_bytes(codec, &report->outcomes);
    pass_numbers(codec, &report->targets, false);
    pass_numbers(codec, &report->answers, false);
    pass_numbers(codec, &report->values, false);
    if (codec->version < 2) {
        report->walked = report->length;
        return;
    }
    PASS(codec, report->walked);
    PASS(codec, report->launch.tells_cache);
    if (codec->version >= 3)
        PASS(codec, report->failure.exit_status);
    pass_keys(codec, report);
    pass_told(codec, &report->results);
    if (report->decoy_count)
        pass_bytes(codec, &report->marks);
    if (codec->version >= 4) {
        pass_numbers(codec, &report->callers, false);
        pass_numbers(codec, &report->value_places, true);
        pass_bytes(codec, &report->value_marks);
    }
}

bool is_report(const struct file *file)
{
    return file->size >= strlen(magic) && memcmp(file->bytes, magic, strlen(magic)) == 0;
}

static bool is_consistent(const struct report *report)
{
    enum {
        MOST_TEXT = 16 << 20,
        MOST_DECOYS = 1 << 24,
    };
    uint64_t text = 0;
    array_for_each (string, &report->launch.strings)
        if (strlen(string->known) > string->length || (text += string->length) > MOST_TEXT)
            return false;
    array_for_each (key, &report->keys)
        if (key->is_withheld && key->number > report->decoy_count)
            return false;
    return report->decoy_count <= MOST_DECOYS && report->value_marks.count == report->value_places.count &&
           report->value_places.count <= report->values.count &&
           report->logged_count <= report->chosen.count && report->launch.modules.count &&
           report->launch.argument_count && report->launch.argument_count <= report->launch.strings.count &&
           report->outcome_count <= 8 * report->outcomes.count;
}

bool report_read(struct report *report, const struct file *file, struct error *error)
{
    struct codec codec = {.input = cursor_over(file->bytes, file->size)};
    *report = (struct report){0};
    cursor_take(&codec.input, strlen(magic));
    uint64_t version = codec.version = pass_number(&codec, 0);
    if (version > REPORT_VERSION)
        return FAIL(error, "the report has format %lu, which needs a newer Reverse", version);
    pass_report(&codec, report);
    return (!codec.failed && !codec.input.overrun && is_consistent(report)) ||
           FAIL(error, "the report is damaged or cut short");
}

static bool write_new_file(const char *path, const void *bytes, size_t size, struct error *error)
{
    AUTO_CLOSE int descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor >= 0 && write(descriptor, bytes, size) == (ssize_t)size)
        return true;
    error_set(error, "cannot write %s: %m", path);
    if (descriptor >= 0)
        unlink(path);
    return false;
}

bool report_write(struct report *report, const char *path, uint64_t *size, struct error *error)
{
    struct codec codec = {true, .version = REPORT_VERSION};
    codec.failed = !array_append(&codec.output, magic, strlen(magic));
    pass_number(&codec, REPORT_VERSION);
    pass_report(&codec, report);
    AUTO_FREE uint8_t *plain = codec.output.items;
    size_t room = ZSTD_compressBound(codec.output.count);
    AUTO_FREE void *packed = malloc(room);
    ZSTD_CCtx *context = ZSTD_createCCtx();
    bool is_packed = !codec.failed && packed && context &&
                     !ZSTD_isError(ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1)) &&
                     !ZSTD_isError(ZSTD_CCtx_setParameter(
                         context, ZSTD_c_compressionLevel,
                         codec.output.count < SMALL_REPORT ? BEST_LEVEL : ZSTD_CLEVEL_DEFAULT)) &&
                     !ZSTD_isError(*size = ZSTD_compress2(context, packed, room, plain, codec.output.count));
    ZSTD_freeCCtx(context);
    return is_packed ? write_new_file(path, packed, *size, error) : FAIL_NO_MEMORY(error);
}

void report_free(struct report *report)
{
    launch_free(&report->launch);
    array_free(&report->callers);
    array_free(&report->sites);
    array_free(&report->chosen);
    array_free(&report->turns);
    array_free(&report->outcomes);
    array_free(&report->targets);
    array_free(&report->marks);
    array_free(&report->answers);
    array_free(&report->values);
    array_free(&report->value_places);
    array_free(&report->value_marks);
    array_free(&report->keys);
    array_free(&report->results);
}
