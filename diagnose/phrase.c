#include "diagnose/phrase.h"

#include <stdarg.h>
#include <stdio.h>

#include "diagnose/library.h"
#include "emulator/lift/decode.h"

enum {
    LARGEST_DECIMAL = 100000
};

struct phrase phrase(const char *format, ...)
{
    struct phrase made;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

static const char *doubt_of(struct partial_value value)
{
    return partial_is_exact(value) ? "" : "~";
}

struct phrase value_phrase(const struct query_context *query, struct partial_value value)
{
    if (query->redacts || !partial_is_whole(value))
        return phrase(query->redacts ? "a value" : "an unknown value");
    bool is_small = value.value + LARGEST_DECIMAL <= 2 * (uint64_t)LARGEST_DECIMAL;
    return phrase(is_small ? "%s%ld" : "%s0x%lx", doubt_of(value), value.value);
}

struct phrase address_phrase(const struct query_context *query, step_id step, struct partial_value address)
{
    if (!partial_is_whole(address))
        return phrase("an unknown address");
    uint64_t offset;
    const char *name =
        symbols_data_in(query->history->symbols, history_module_at(query->history, step, address.value),
                        address.value, &offset);
    if (name)
        return phrase(offset && !query->redacts ? "%s%.100s+%lu" : "%s%.100s", doubt_of(address), name,
                      offset);
    return query->redacts ? phrase("an address") : phrase("%s0x%lx", doubt_of(address), address.value);
}

struct phrase callee_phrase(const struct call *call)
{
    struct phrase name;
    callee_describe(call->callee, name.text, 100);
    return name;
}

struct phrase instruction_phrase(const struct query_context *query, const struct site *site)
{
    const struct timeline *timeline = query_timeline(query);
    struct phrase text;
    return site->lifted && lifter_disassemble(timeline->lifter, site->address, site->code, sizeof site->code,
                                              text.text, sizeof text.text)
               ? text
               : phrase("?");
}

struct phrase system_call_phrase(long number)
{
    if (system_call_name(number))
        return phrase("the system call %s", system_call_name(number));
    return number < 0 ? phrase("a system call") : phrase("system call %ld", number);
}

struct phrase signal_phrase(int signal)
{
    return sigabbrev_np(signal) ? phrase("SIG%s", sigabbrev_np(signal)) : phrase("signal %d", signal);
}

struct phrase place_phrase(const struct source_frame *frame)
{
    const struct location *location = &frame->location;
    struct phrase place = phrase("code outside any module");
    if (location->file)
        place = phrase("%.80s:%u", basename(location->file), location->line);
    else if (location->module)
        place = phrase("%.80s+0x%lx", basename(location->module->path), frame->pc - location->module->start);
    return location->function ? phrase("%s in %.80s", place.text, location->function) : place;
}

struct phrase function_phrase(const struct location *location)
{
    struct phrase name;
    callee_describe(&(struct callee){location->function_start, location->function,
                                     .module = location->function_start ? location->module : NULL},
                    name.text, 100);
    return name;
}
