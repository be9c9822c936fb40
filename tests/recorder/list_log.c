/* Prints a dump's event log, and what the rings say of the same threads, as lines of words. */
#include <stdio.h>

#include "base/util.h"
#include "dump/log/log.h"
#include "dump/pt/path.h"

static void print_event(const struct event *event)
{
    static const char *const names[] = {
        [LOGGED_CALL] = "call",          [LOGGED_RESULT] = "result", [LOGGED_SIGNAL] = "signal",
        [LOGGED_START] = "start",        [LOGGED_STOP] = "stop",     [LOGGED_LOAD] = "load",
        [LOGGED_EXIT] = "exit",          [LOGGED_END] = "end",       [LOGGED_WRITE] = "write",
        [LOGGED_REGISTERS] = "registers"};
    const struct event_call *call = (const void *)event;
    printf("%s", event->kind < COUNT_OF(names) && names[event->kind] ? names[event->kind] : "other");
    if (event->kind < FIRST_EFFECT)
        printf(" %lu %lu", call->lead.count, call->lead.time);
    if (event->kind == LOGGED_CALL)
        printf(" %u %ld", call->number, call->result);
    if (event->kind == LOGGED_WRITE)
        printf(" %lu %zu", ((const struct event_write *)event)->address,
               event->size - sizeof(struct event_write));
    putchar('\n');
}

static bool print_stream(const struct log_stream *stream)
{
    static _Alignas(EVENT_ALIGNMENT) uint8_t bytes[LARGEST_LOG_CHUNK];
    printf("stream %d\n", stream->note.tid);
    array_for_each (chunk, &stream->chunks) {
        if (!log_unpack_chunk(chunk, bytes))
            return false;
        for (size_t at = 0; at < chunk->length;) {
            const struct event *event = (const void *)(bytes + at);
            print_event(event);
            at += roundup(event->size, EVENT_ALIGNMENT);
        }
    }
    return true;
}

static bool print_ring(struct dump *dump, size_t thread, struct error *error)
{
    struct path path;
    if (!path_decode(dump, thread, &path, error))
        return false;
    printf("ring %d %lu", path.from_thread_start, path.instruction_count);
    array_for_each (event, &path.events)
        printf(" %lu", event->index);
    putchar('\n');
    path_free(&path);
    return true;
}

int main(int argc, char **argv)
{
    struct error error = {"usage: list_log DUMP"};
    struct dump *dump = argc == 2 ? dump_open(argv[1], NULL, &error) : NULL;
    bool is_well = dump && print_ring(dump, 0, &error);
    if (is_well && dump_log(dump)->absence)
        printf("absent %s\n", dump_log(dump)->absence);
    for (size_t i = 0; is_well && i < dump_log(dump)->stored.count; i++)
        is_well = print_stream(&dump_log(dump)->stored.items[i]) || FAIL(&error, "a chunk is damaged");
    if (!is_well)
        fprintf(stderr, "%s\n", error.message);
    dump_close(dump);
    return !is_well;
}
