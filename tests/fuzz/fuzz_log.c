/* A chunk of the event log. Events that pass its checks are read as the replayer reads them, with none of its
 * own. */
#include "base/util.h"
#include "dump/log/log.h"
#include "tests/fuzz/harness.h"

static size_t used_size(const struct event *event)
{
    const struct event_result *result = (const void *)event;
    switch (event->kind) {
    case LOGGED_RESULT:
        return sizeof *result + 8 * (size_t)__builtin_popcountll(result->registers);
    case LOGGED_CALL:
        return sizeof(struct event_call);
    case LOGGED_REGISTERS:
        return sizeof(struct event_registers);
    default:
        return event->kind < FIRST_EFFECT ? sizeof(struct event_lead) : sizeof(struct event_write);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!log_check_events(data, size))
        return 0;
    for (size_t at = 0; at < size;) {
        const struct event *event = (const void *)(data + at);
        if (used_size(event) > event->size || event->size > size - at)
            abort();
        at += roundup(event->size, EVENT_ALIGNMENT);
    }
    return 0;
}
