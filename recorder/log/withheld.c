/* What the kernel would leave out of a core stays out of the log. A replay cannot do without any of its
 * input, so such a log is given up. */
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "recorder/log/memory_state.h"

void withhold(const struct change *change, uint64_t start, uint64_t end, bool is_withheld)
{
    struct log_memory *memory = change->memory;
    struct span range = {start, end, is_withheld};
    set_trait(change, TRAIT_WITHHELD, range);
    log_range(change, LOGGED_PROTECT, range, is_withheld ? REGION_WITHHELD : 0, REGION_WITHHELD);
    if (!is_withheld)
        return;
    need_memory(change, spans_put(&memory->ever_withheld, range));
    for_each_span(part, &memory->traits[TRAIT_FILE], start, end)
    {
        const struct file_use *use = &memory->files.items[part.label - 1];
        if (!use->is_loaded)
            GIVE_UP(change, "it mapped %s into memory that it marked MADV_DONTDUMP", use->file->path);
    }
}

bool may_end_dumpability(uint64_t number)
{
    return number == SYS_prctl || number == SYS_setuid || number == SYS_setgid || number == SYS_setreuid ||
           number == SYS_setregid || number == SYS_setresuid || number == SYS_setresgid ||
           number == SYS_setfsuid || number == SYS_setfsgid;
}

static uint64_t effective_id(const byte_array *status, const char *label)
{
    char *at = strstr((const char *)status->items, label);
    if (!at)
        return UINT64_MAX;
    strtoull(at + strlen(label), &at, 10);
    return strtoull(at, NULL, 10);
}

/* The files in /proc of an undumpable process belong to root. */
static bool looks_dumpable(int tid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    struct stat file;
    CLEANUP(free_bytes) byte_array status = {0};
    return stat(path, &file) == 0 && (file.st_uid || (proc_read(tid, "status", &status) &&
                                                      file.st_uid == effective_id(&status, "\nUid:") &&
                                                      file.st_gid == effective_id(&status, "\nGid:")));
}

void check_dumpability(const struct change *change, const struct made_call *call)
{
    if (call->number != SYS_prctl) {
        if (!looks_dumpable(change->tid))
            GIVE_UP(change, "it became undumpable by changing its user or group");
    } else if ((int)call->arguments[1] == PR_SET_DUMPABLE && !call->arguments[2] && !call->result) {
        GIVE_UP(change, "it made itself undumpable");
    }
}

void check_filter(const struct change *change)
{
    CLEANUP(free_bytes) byte_array text = {0};
    if (proc_read(change->tid, "coredump_filter", &text) && text.count &&
        change->memory->needed_filter & ~strtoul((const char *)text.items, NULL, 16))
        GIVE_UP(change, "its coredump_filter leaves out memory that the log would show");
}

bool memory_withholds(const struct log_memory *memory)
{
    return memory->ever_withheld.count;
}

/* An event that bears on memory that was ever withheld. */
struct touch {
    uint64_t time, order;
    enum {
        TOUCH_INPUT,
        TOUCH_CLEAR,
        TOUCH_REPLACE,
        TOUCH_WITHHOLD,
        TOUCH_RELEASE,
        TOUCH_MOVE,
    } kind;
    uint64_t start, end, source;
};

static void add_touch(struct examination *examination, int kind, uint64_t start, uint64_t length,
                      uint64_t source)
{
    struct touch touch = {examination->time, examination->touches.count, kind, start, start + length, source};
    if (spans_within(&examination->memory->ever_withheld, touch.start, touch.end).label)
        examination->has_failed |= !array_push(&examination->touches, touch);
}

static void examine_event(struct examination *examination, const struct event *event)
{
    const struct event_range *range = (const void *)event;
    const struct event_move *move = (const void *)event;
    const struct event_write *write = (const void *)event;
    const struct event_load *load = (const void *)event;
    if (event->kind < FIRST_EFFECT)
        examination->time = ((const struct event_lead *)event)->time;
    if (event->kind == LOGGED_LOAD)
        add_touch(examination, TOUCH_INPUT, load->address, event->size - sizeof *load, 0);
    else if (event->kind == LOGGED_WRITE)
        add_touch(examination, TOUCH_INPUT, write->address, event->size - sizeof *write, 0);
    else if (event->kind == LOGGED_MAP || event->kind == LOGGED_UNMAP)
        add_touch(examination, TOUCH_REPLACE, range->address, range->length, 0);
    else if (event->kind == LOGGED_CLEAR)
        add_touch(examination, TOUCH_CLEAR, range->address, range->length, 0);
    else if (event->kind == LOGGED_PROTECT && range->mask & REGION_WITHHELD)
        add_touch(examination, range->flags & REGION_WITHHELD ? TOUCH_WITHHOLD : TOUCH_RELEASE,
                  range->address, range->length, 0);
    else if (event->kind == LOGGED_MOVE)
        add_touch(examination, TOUCH_MOVE, move->new_address, move->new_length, range->address);
}

/* The program could have written into its buffer of events. */
void examine_events(struct examination *examination, const void *events, size_t size)
{
    for (size_t at = 0; at < size && !examination->has_failed;) {
        union {
            struct event header;
            struct event_move largest;
        } event = {0};
        memcpy(&event, (const uint8_t *)events + at, MIN(sizeof event, size - at));
        examination->has_failed |= event.header.size < sizeof event.header;
        examine_event(examination, &event.header);
        at += roundup(event.header.size, EVENT_ALIGNMENT);
    }
}

static int by_time(const void *left, const void *right)
{
    const struct touch *one = left, *other = right;
    return compare_leading_numbers(&one->time, &other->time)
               ?: compare_leading_numbers(&one->order, &other->order);
}

/* What has moved may hold input, unless it was withheld, and so was watched all along. */
static bool apply(const struct touch *touch, span_array *input, span_array *withheld)
{
    struct span on = {touch->start, touch->end, 1}, off = {touch->start, touch->end};
    bool was_withheld = spans_within(withheld, touch->source, touch->source + 1).label;
    switch (touch->kind) {
    case TOUCH_INPUT:
        return !spans_within(withheld, on.start, on.end).label && spans_put(input, on);
    case TOUCH_WITHHOLD:
        return !spans_within(input, on.start, on.end).label && spans_put(withheld, on);
    case TOUCH_RELEASE:
        return spans_put(withheld, off);
    case TOUCH_CLEAR:
        return spans_put(input, off);
    case TOUCH_MOVE:
        return spans_put(withheld, was_withheld ? on : off) && spans_put(input, was_withheld ? off : on);
    default:
        return spans_put(input, off) && spans_put(withheld, off);
    }
}

const char *examination_end(struct examination *examination)
{
    span_array input = {0}, withheld = {0};
    array_sort(&examination->touches, by_time);
    bool is_clean = true;
    array_for_each (touch, &examination->touches)
        is_clean = is_clean && apply(touch, &input, &withheld);
    array_free(&input);
    array_free(&withheld);
    array_free(&examination->touches);
    return !is_clean                 ? "some of its input went into memory that it marked MADV_DONTDUMP"
           : examination->has_failed ? "its log could not be read back"
                                     : NULL;
}
