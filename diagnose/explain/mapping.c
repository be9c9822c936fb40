/* Memory that a system call took away. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "diagnose/explain/investigation.h"
#include "history/find.h"
#include "linux/system_call.h"

struct past_call {
    uint32_t thread;
    step_id step;
    long number;
    struct partial_value arguments[3], result;
};

static struct past_call past_call_at(struct query_context *query, step_id step)
{
    uint32_t thread = timeline_step(query_timeline(query), step).thread;
    return (struct past_call){thread,
                              step,
                              system_call_at(query, thread, step),
                              {query_register(query, thread, R_RDI, step),
                               query_register(query, thread, R_RSI, step),
                               query_register(query, thread, R_RDX, step)},
                              query_register(query, thread, R_RAX, step + 1)};
}

static bool covers(struct partial_value start, struct partial_value length, uint64_t address)
{
    return partial_is_whole(start) && partial_is_whole(length) &&
           address - start.value < roundup(length.value, PAGE_BYTES);
}

static bool shortens_file(const struct past_call *call)
{
    unsigned flags = call->arguments[call->number == SYS_open ? 1 : 2].value;
    return call->number == SYS_truncate || call->number == SYS_ftruncate ||
           ((call->number == SYS_open || call->number == SYS_openat) && flags & O_TRUNC);
}

static void blame_call(struct investigation *on, struct lead lead, const struct past_call *call,
                       bool is_exact, struct phrase deed)
{
    const struct call *library = library_call_around(on->query, call->thread, call->step);
    struct phrase other = call->thread == on->thread
                              ? (struct phrase){0}
                              : phrase(", while thread %d still uses it", tid_of(on, on->thread));
    if (library && is_heap_role(library_callee(library->callee)->role))
        lead = (struct lead){"use-after-free", RANK_ORIGIN + 2};
    add_finding(
        on, lead,
        note_at(on, call->thread, call->step, is_exact,
                phrase("%s %s%s", library ? callee_phrase(library).text : system_call_name(call->number),
                       deed.text, other.text)),
        NULL);
}

/* Returns whether older calls no longer matter. */
static bool check_call(struct investigation *on, const struct past_call *call, struct partial_value address,
                       bool is_bus_error)
{
    struct phrase place = address_phrase(on->query, call->step, address);
    bool is_exact = partial_is_exact(call->arguments[0]) && partial_is_exact(call->arguments[1]);
    if (partial_is_whole(call->result) && is_error_result(call->result.value))
        return false;
    if (call->number == SYS_mmap && covers(call->result, call->arguments[1], address.value)) {
        if (is_bus_error)
            blame_call(on, (struct lead){"bus-error", RANK_ORIGIN + 1}, call, is_exact,
                       phrase("maps the file at %s", place.text));
        return true;
    }
    /* We do not know which file a call names. */
    if (is_bus_error && shortens_file(call))
        blame_call(on, (struct lead){"bus-error", RANK_MISUSE}, call, false,
                   phrase("sets the length of a file, perhaps the one that is mapped at %s", place.text));
    if (is_bus_error || !covers(call->arguments[0], call->arguments[1], address.value))
        return false;
    bool protects = call->number == SYS_mprotect && !(call->arguments[2].value & PROT_WRITE);
    if (call->number == SYS_munmap || call->number == SYS_mremap || protects)
        blame_call(on, (struct lead){"unmapped", RANK_MISUSE - 1}, call, is_exact,
                   phrase("%s the memory at %s", protects ? "protects" : "unmaps", place.text));
    return call->number == SYS_munmap || call->number == SYS_mremap || call->number == SYS_mprotect;
}

static bool is_system_call(const struct site *site, const void *context UNUSED)
{
    return site->lifted && site->lifted->flow == CONTROL_SYSTEM_CALL;
}

static bool has_system_call(const struct outline *outline, const void *context UNUSED)
{
    return outline->has_system_call;
}

void investigate_mapping(struct investigation *on, struct partial_value address, bool is_bus_error)
{
    struct step_search search = {on->step, MIN(on->step, on->first_checked), .wants = is_system_call,
                                 .may_hold = has_system_call};
    while (partial_is_whole(address) && history_find_step(on->query->history, &search, &search.from)) {
        struct past_call call = past_call_at(on->query, search.from);
        if (check_call(on, &call, address, is_bus_error))
            return;
    }
    on->explanation->wants_older_calls |=
        partial_is_whole(address) && !history_is_replayed(on->query->history);
    /* A replay counts an unmapping as a write, and searches for those quickly. */
    struct access_search older = {search.to, query_timeline(on->query)->first_step, .writes = true,
                                  .start = address.value, .end = address.value + 1};
    struct access_report write;
    if (!partial_is_whole(address) || !history_is_replayed(on->query->history))
        return;
    if (older.from > older.to && history_find_access(on->query->history, &older, &write) &&
        is_system_call(timeline_step(query_timeline(on->query), write.step).site, NULL)) {
        struct past_call call = past_call_at(on->query, write.step);
        check_call(on, &call, address, is_bus_error);
    }
}
