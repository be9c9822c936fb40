#include "diagnose/calls.h"

#include <fnmatch.h>
#include <stdio.h>

enum {
    /* The lazy binder's own instructions, without those of its callees. */
    BINDER_REACH = 200,
    NAME_SIZE = 2048,
};

enum landing {
    LANDING_NOT_SEEN,
    LANDING_INSIDE,
    LANDING_FUNCTION,
    LANDING_STUB,
};

struct frame_state {
    uint32_t call; /* the latest that runs in it, plus 1; or 0 */
    uint32_t depth;
};

struct listing {
    struct query_context *query;
    struct calls *calls;
    uint8_t *landings; /* for each site */
    struct map callees;
    struct frame_state **frames; /* for each thread */
    bool failed;
};

static const struct frames *frames_of(const struct listing *listing, uint32_t thread)
{
    return &listing->query->history->frames.items[thread];
}

static bool is_indirect_jump(const struct lifted *lifted)
{
    return lifted && lifted->flow == CONTROL_JUMP && !lifted->target;
}

/* A stub jumps through the global offset table, perhaps after endbr64. */
static bool is_stub(const struct timeline *timeline, const struct site *site, struct location location)
{
    if (location.function)
        return strstr(location.function, "@plt");
    if (site->lifted && site->lifted->flow == CONTROL_NEXT && !site->lifted->meaning.uop_count &&
        !site->lifted->meaning.output_count)
        site = &timeline->sites.items[site->next];
    return is_indirect_jump(site->lifted) && !site->lifted->reads && location.function_start != site->address;
}

static enum landing classify_landing(struct history *history, const struct site *site)
{
    struct location location = site_function(history, site);
    if (is_stub(&history->timeline, site, location))
        return location.function && location.function_start != site->address ? LANDING_INSIDE : LANDING_STUB;
    /* The cold part of a function starts with its frame already made. */
    struct unwind_rule rule;
    if (!site->address || location.function_start != site->address ||
        (location.function && strstr(location.function, ".cold")) ||
        (symbols_unwind_rule_in(history->symbols, location.module, site->address, &rule) &&
         (rule.frame_register != R_RSP || rule.frame_offset != 8)))
        return LANDING_INSIDE;
    return LANDING_FUNCTION;
}

static enum landing landing_at(struct listing *listing, uint32_t thread, uint32_t index)
{
    const struct site *site = query_site(listing->query, thread, index);
    uint8_t *landing = &listing->landings[site - query_timeline(listing->query)->sites.items];
    if (!*landing)
        *landing = classify_landing(listing->query->history, site);
    return *landing;
}

/* The index at which the function begins that the stub at `start` stands for. */
static uint32_t pass_stub(struct listing *listing, uint32_t thread, uint32_t start)
{
    const struct frames *frames = frames_of(listing, thread);
    const struct thread *path = query_thread(listing->query, thread);
    const struct history *history = listing->query->history;
    unsigned jumps_left = 0;
    for (uint32_t index = start, seen = 0; index < path->sites.count && seen < BINDER_REACH;
         index++, seen++) {
        const struct lifted *lifted = query_site(listing->query, thread, index)->lifted;
        if (!lifted || lifted->flow == CONTROL_CALL) {
            index = frames->frames.items[frames_at(frames, index + 1)].end;
            if (index == NO_INDEX)
                break;
        } else if (is_indirect_jump(lifted)) {
            /* An unbound stub jumps to its own table, from there into the binder, and from there on. */
            bool is_unbound = !jumps_left && landing_at(listing, thread, index + 1) == LANDING_INSIDE &&
                              site_module(history, query_site(listing->query, thread, index + 1)) ==
                                  site_module(history, query_site(listing->query, thread, index));
            jumps_left = is_unbound ? 2 : jumps_left - !!jumps_left;
            if (!jumps_left)
                return index + 1;
        }
    }
    return start;
}

/* `target` is where the call went, and `entry` where the function at `address` began, if it did. */
static uint32_t callee_at(struct listing *listing, const struct site *target, const struct site *entry,
                          uint64_t address)
{
    struct calls *calls = listing->calls;
    struct history *history = listing->query->history;
    const struct dump_module *module =
        entry->lifted ? site_module(history, entry) : dump_module_at(history->dump, address);
    uint64_t key = target - history->timeline.sites.items;
    uint32_t known = map_get(&listing->callees, key);
    if (known && calls->callees.items[known - 1].address == address &&
        calls->callees.items[known - 1].module == module)
        return known - 1;
    struct location location = symbols_function_in(history->symbols, module, address);
    const char *own_name = location.function_start == address ? location.function : NULL;
    const char *stub = target != entry ? site_function(history, target).function : NULL;
    listing->failed |=
        !array_push(&calls->callees, (struct callee){address, stub ?: own_name, own_name, location.module}) ||
        !map_put(&listing->callees, key, calls->callees.count);
    return calls->callees.count - 1;
}

static void add_call(struct listing *listing, struct call call, uint32_t index)
{
    struct query_context *query = listing->query;
    struct calls *calls = listing->calls;
    const struct thread *path = query_thread(query, call.thread);
    const struct frames *frames = frames_of(listing, call.thread);
    uint32_t entry = landing_at(listing, call.thread, index + 1) == LANDING_STUB
                         ? pass_stub(listing, call.thread, index + 1)
                         : index + 1;
    call.entry = query_step(query, call.thread, entry);
    uint64_t address = thread_address_at(query_timeline(query), path, entry);
    call.callee = callee_at(listing, query_site(query, call.thread, index + 1),
                            query_site(query, call.thread, entry), address);
    call.frame = frames_at(frames, index + 1);
    const struct frame *frame = &frames->frames.items[call.frame];
    call.end = frame->end == NO_INDEX ? NO_INDEX : query_step(query, call.thread, frame->end);
    call.has_returned = frame->end != NO_INDEX && !frame->was_jumped_out_of;
    struct frame_state *states = listing->frames[call.thread], caller = states[frames_at(frames, index)];
    call.parent = caller.call - 1;
    call.depth = caller.depth;
    listing->failed |= !array_push(&calls->threads.items[call.thread].list, calls->list.count) ||
                       !array_push(&calls->list, call);
    states[call.frame] = (struct frame_state){calls->list.count, call.depth + 1};
}

static bool is_tail_call(struct listing *listing, uint32_t thread, uint32_t index, uint32_t step)
{
    const struct site *site = query_site(listing->query, thread, index),
                      *next = query_site(listing->query, thread, index + 1);
    if (next->address == site->address + site->lifted->length && site->lifted->flow == CONTROL_BRANCH)
        return false;
    if (landing_at(listing, thread, index + 1) == LANDING_INSIDE)
        return false;
    uint32_t current = listing->frames[thread][frames_at(frames_of(listing, thread), index)].call;
    if (current && listing->calls->list.items[current - 1].entry > step)
        return false;
    return site_function(listing->query->history, site).function_start != next->address;
}

static void list_run(struct listing *listing, const struct run *run)
{
    uint32_t thread = run->piece.thread;
    for (uint32_t i = 0; i < run->count && !listing->failed; i++) {
        uint32_t index = run->first_index + i;
        const struct site *site = query_site(listing->query, thread, index);
        struct call call = {run->piece.first_step + i, .thread = thread};
        unsigned flow = site->lifted ? site->lifted->flow : CONTROL_NEXT;
        call.is_signal = !site->lifted && site->event != PATH_GAP;
        call.is_tail = (flow == CONTROL_JUMP || flow == CONTROL_BRANCH) &&
                       is_tail_call(listing, thread, index, call.step);
        if (flow == CONTROL_CALL || call.is_signal || call.is_tail)
            add_call(listing, call, index);
    }
}

/* A frame older than the path has its parent after it. */
static struct frame_state *first_states(const struct frames *frames)
{
    struct frame_state *states = calloc(frames->frames.count + 1, sizeof *states);
    for (size_t i = frames->frames.count; states && i--;) {
        const struct frame *frame = &frames->frames.items[i];
        if (frame->call == NO_INDEX && frame->parent != NO_INDEX)
            states[i].depth = states[frame->parent].depth + 1;
    }
    return states;
}

static bool list_calls(struct query_context *query, struct calls *calls)
{
    const struct timeline *timeline = query_timeline(query);
    AUTO_FREE uint8_t *landings = calloc(timeline->sites.count + 1, 1);
    AUTO_FREE struct frame_state **frames = calloc(timeline->threads.count + 1, sizeof(struct frame_state *));
    struct listing listing = {query, calls, landings, .frames = frames, .failed = !landings || !frames};
    for (uint32_t i = 0; i < timeline->threads.count && !listing.failed; i++)
        listing.failed = !(frames[i] = first_states(frames_of(&listing, i))) ||
                         !array_push(&calls->threads, (struct thread_calls){0});
    array_for_each (run, &timeline->runs)
        list_run(&listing, run);
    for (size_t i = 0; frames && i < timeline->threads.count; i++)
        free(frames[i]);
    map_free(&listing.callees);
    return !listing.failed;
}

const struct calls *calls_of(struct query_context *query)
{
    static const struct calls none;
    if (!query->calls && (query->calls = calloc(1, sizeof *query->calls)) && !list_calls(query, query->calls))
        calls_free(TAKE(query->calls));
    return query->calls ?: &none;
}

void calls_free(struct calls *calls)
{
    if (!calls)
        return;
    array_for_each (thread, &calls->threads)
        array_free(&thread->list);
    array_free(&calls->threads);
    array_free(&calls->callees);
    array_free(&calls->list);
    free(calls);
}

size_t calls_from(const struct calls *calls, uint32_t step)
{
    return FIRST_WHERE(i, calls->list.count, calls->list.items[i].step >= step);
}

const struct call *call_at(const struct calls *calls, uint32_t step)
{
    size_t index = calls_from(calls, step);
    return index < calls->list.count && calls->list.items[index].step == step ? &calls->list.items[index]
                                                                              : NULL;
}

const struct call *call_around(struct query_context *query, uint32_t thread, uint32_t step)
{
    const struct calls *calls = calls_of(query);
    if (thread >= calls->threads.count)
        return NULL;
    const struct thread_calls *own = &calls->threads.items[thread];
    size_t after = FIRST_WHERE(i, own->list.count, calls->list.items[own->list.items[i]].step >= step);
    uint32_t frame = frames_at(&query->history->frames.items[thread], query_index(query, thread, step));
    const struct call *call = after ? &calls->list.items[own->list.items[after - 1]] : NULL;
    while (call && call->frame != frame)
        call = call_parent(calls, call);
    return call;
}

static size_t plain_length(const char *name)
{
    static const char anonymous[] = "(anonymous namespace)";
    size_t length = strcspn(name, "(@.");
    if (strncmp(name + length, anonymous, sizeof anonymous - 1) == 0)
        return length + sizeof anonymous - 1 + plain_length(name + length + sizeof anonymous - 1);
    return length;
}

bool names_function(const char *name, const char *plain)
{
    return name && plain_length(name) == strlen(plain) && strncmp(name, plain, strlen(plain)) == 0;
}

static void describe_address(const struct callee *callee, char *text, size_t size)
{
    if (callee->module)
        snprintf(text, size, "%s+0x%lx", basename(callee->module->path),
                 callee->address - callee->module->start);
    else
        snprintf(text, size, "0x%lx", callee->address);
}

void callee_describe(const struct callee *callee, char *text, size_t size)
{
    if (callee->name)
        snprintf(text, size, "%.*s", (int)plain_length(callee->name), callee->name);
    else
        describe_address(callee, text, size);
}

bool callee_matches(const struct callee *callee, const char *pattern)
{
    char name[NAME_SIZE];
    callee_describe(callee, name, sizeof name);
    if (fnmatch(pattern, name, 0) == 0 || strcmp(pattern, name) == 0 ||
        names_function(callee->own_name, pattern) ||
        (callee->own_name && strcmp(callee->own_name, pattern) == 0))
        return true;
    describe_address(callee, name, sizeof name);
    return strchr(pattern, '+') && fnmatch(pattern, name, 0) == 0;
}
