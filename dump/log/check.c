/* Checking the form of events, so that the replayer can rely on it. */
#include "base/util.h"
#include "dump/log/log.h"

union any_event {
    struct event event;
    struct event_result result;
    struct event_load load;
    struct event_write write;
    struct event_range range;
    struct event_move move;
};

static const uint16_t least_sizes[] = {
    [LOGGED_CALL] = sizeof(struct event_call),     [LOGGED_RESULT] = sizeof(struct event_result),
    [LOGGED_SIGNAL] = sizeof(struct event_stop),   [LOGGED_START] = sizeof(struct event_lead),
    [LOGGED_STOP] = sizeof(struct event_stop),     [LOGGED_LOAD] = sizeof(struct event_load),
    [LOGGED_EXIT] = sizeof(struct event_lead),     [LOGGED_END] = sizeof(struct event_stop),
    [LOGGED_WRITE] = sizeof(struct event_write),   [LOGGED_REGISTERS] = sizeof(struct event_registers),
    [LOGGED_MAP] = sizeof(struct event_map),       [LOGGED_UNMAP] = sizeof(struct event_range),
    [LOGGED_PROTECT] = sizeof(struct event_range), [LOGGED_CLEAR] = sizeof(struct event_range),
    [LOGGED_MOVE] = sizeof(struct event_move),     [LOGGED_AS_IN_CORE] = sizeof(struct event_range),
    [LOGGED_LACK] = sizeof(struct event_range),
};

static bool is_range(uint64_t address, uint64_t length)
{
    return address <= END_OF_USER_SPACE && length <= END_OF_USER_SPACE - address;
}

static bool is_range_of_pages(uint64_t address, uint64_t length)
{
    return is_range(address, length) && (address | length) % PAGE_BYTES == 0;
}

static bool makes_sense(const union any_event *any, size_t tail_size)
{
    switch (any->event.kind) {
    case LOGGED_RESULT:
        return !(any->result.registers >> R_K0) &&
               tail_size >= 8 * (size_t)__builtin_popcountll(any->result.registers);
    case LOGGED_LOAD:
        return is_range(any->load.address, tail_size);
    case LOGGED_WRITE:
        return is_range(any->write.address, tail_size);
    case LOGGED_PROTECT:
        return is_range(any->range.address, any->range.length);
    case LOGGED_MAP:
    case LOGGED_UNMAP:
    case LOGGED_CLEAR:
    case LOGGED_AS_IN_CORE:
    case LOGGED_LACK:
        return is_range_of_pages(any->range.address, any->range.length);
    case LOGGED_MOVE:
        return is_range_of_pages(any->range.address, any->range.length) &&
               is_range_of_pages(any->move.new_address, any->move.new_length);
    default:
        return true;
    }
}

bool log_check_events(const uint8_t *bytes, size_t size)
{
    for (struct cursor rest = cursor_over(bytes, size); rest.left;) {
        union any_event any = {0};
        memcpy(&any, rest.at, MIN(rest.left, sizeof any));
        size_t least = any.event.kind < COUNT_OF(least_sizes) ? least_sizes[any.event.kind] : 0;
        if (!least || any.event.size < least || !cursor_take(&rest, any.event.size) ||
            !makes_sense(&any, any.event.size - least))
            return false;
        cursor_take(&rest, MIN(rest.left, -any.event.size % EVENT_ALIGNMENT));
    }
    return true;
}
