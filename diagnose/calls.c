#include "diagnose/calls.h"

#include "history/find.h"

enum {
    MOST_KEPT = 1 << 20,
    /* No stub takes longer to reach its function, even with the lazy binder. */
    LONGEST_LINKAGE = 1 << 17,
    PROGRESS_PERIOD = 1 << 18,
    /* Of a replay, only so many are searched for a frame's tail calls. */
    NEAR_PAGES = 2,
};

struct tail_call {
    int32_t depth; /* of its frame */
    step_index index;
};

typedef ARRAY(struct tail_call) tail_calls;

struct calls {
    ARRAY(struct call *) made;
    struct map made_at_step;
    ARRAY(tail_calls) tails; /* of a page, in order of depth and then of index */
    struct map tails_of_page;
    size_t size; /* of both */
    ARRAY(step_index) far_tails;
    struct map far_tail_of_frame;
};

void calls_free(struct calls *calls)
{
    if (!calls)
        return;
    array_for_each (call, &calls->made)
        free(*call);
    array_for_each (tails, &calls->tails)
        array_free(tails);
    array_free(&calls->made);
    array_free(&calls->tails);
    map_free(&calls->made_at_step);
    map_free(&calls->tails_of_page);
    array_free(&calls->far_tails);
    map_free(&calls->far_tail_of_frame);
    free(calls);
}

void calls_trim(struct query_context *query)
{
    if (query->calls && query->calls->size > MOST_KEPT)
        calls_free(TAKE(query->calls));
}

static struct calls *calls_of(struct query_context *query)
{
    if (!query->calls && !(query->calls = calloc(1, sizeof *query->calls)))
        work_lacks_memory(&query->history->work);
    return query->calls;
}

static bool jumps_to_function(struct query_context *query, uint32_t thread, step_index index,
                              const struct site *site)
{
    const struct lifted *lifted = site->lifted;
    if (!lifted || (lifted->flow != CONTROL_JUMP && lifted->flow != CONTROL_BRANCH))
        return false;
    const struct site *next = query_site(query, thread, index + 1);
    return !(next->address == site->address + lifted->length && lifted->flow == CONTROL_BRANCH) &&
           landing_at(query, thread, index + 1) != LANDING_INSIDE;
}

static int by_depth(const void *left, const void *right)
{
    const struct tail_call *a = left, *b = right;
    return a->depth != b->depth ? (a->depth > b->depth) - (a->depth < b->depth)
                                : (a->index > b->index) - (a->index < b->index);
}

/* A stub's jump is no tail call, and neither is one to the start of its own function. */
static bool list_tails(struct query_context *query, uint32_t thread, const struct page *page,
                       tail_calls *tails)
{
    CLEANUP(map_free) struct map latest = {0}; /* at each depth */
    for (step_index index = page->first; index < page->first + page->count; index++) {
        const struct site *site = query_site(query, thread, index);
        if (!jumps_to_function(query, thread, index, site))
            continue;
        struct frame frame = history_frame(query->history, thread, index);
        uint32_t number = map_get(&latest, frame.depth);
        step_index owner = number && tails->count && tails->items[number - 1].index + 1 > frame.call + 1
                               ? tails->items[number - 1].index
                               : frame.call;
        if ((owner != NO_INDEX && index - owner < LONGEST_LINKAGE &&
             entry_after(query, thread, owner) > index) ||
            site_function(query->history, site).function_start ==
                query_site(query, thread, index + 1)->address)
            continue;
        if (!array_push(tails, (struct tail_call){frame.depth, index}) ||
            !map_put(&latest, frame.depth, tails->count))
            return false;
    }
    array_sort(tails, by_depth);
    return true;
}

/* Or NULL. */
static const tail_calls *tails_of(struct query_context *query, uint32_t thread, const struct page *page)
{
    struct calls *calls = calls_of(query);
    uint32_t number = calls ? map_get(&calls->tails_of_page, (uintptr_t)page) : 0;
    if (number || !calls || query->history->work.has_failed)
        return number ? &calls->tails.items[number - 1] : NULL;
    tail_calls tails = {0};
    if (list_tails(query, thread, page, &tails) && !query->history->work.has_failed &&
        array_reserve(&calls->tails, 1) &&
        map_put(&calls->tails_of_page, (uintptr_t)page, calls->tails.count + 1)) {
        calls->size += tails.count;
        calls->tails.items[calls->tails.count++] = tails;
        return &array_last(&calls->tails);
    }
    array_free(&tails);
    work_lacks_memory(&query->history->work);
    return NULL;
}

/* The latest in the page that was made at that depth before `index`, or NO_INDEX. */
static step_index latest_tail(struct query_context *query, uint32_t thread, const struct page *page,
                              int32_t depth, step_index index)
{
    const tail_calls *tails = tails_of(query, thread, page);
    size_t after = tails ? FIRST_WHERE(i, tails->count,
                                       by_depth(&tails->items[i], &(struct tail_call){depth, index}) >= 0)
                         : 0;
    return after && tails->items[after - 1].depth == depth ? tails->items[after - 1].index : NO_INDEX;
}

static bool makes_call(struct query_context *query, uint32_t thread, step_index index)
{
    const struct site *site = query_site(query, thread, index);
    if (site->lifted ? site->lifted->flow == CONTROL_CALL : site->event != PATH_GAP)
        return true;
    return jumps_to_function(query, thread, index, site) &&
           latest_tail(query, thread, thread_page(query_thread(query, thread), index),
                       history_frame(query->history, thread, index).depth, index + 1) == index;
}

const struct callee *callee_of_step(struct query_context *query, uint32_t thread, step_index index)
{
    return makes_call(query, thread, index) ? callee_after(query, thread, index) : NULL;
}

const struct call *call_at(struct query_context *query, step_id step)
{
    struct calls *calls = calls_of(query);
    if (!calls || step >= query_last_step(query))
        return NULL;
    uint32_t number = map_get(&calls->made_at_step, step);
    if (number)
        return calls->made.items[number - 1];
    struct step at = timeline_step(query_timeline(query), step);
    const struct callee *callee = callee_of_step(query, at.thread, at.index);
    if (!callee)
        return NULL;
    struct frame frame = history_frame(query->history, at.thread, at.index + 1);
    struct call made = {step,
                        query_step(query, at.thread, entry_after(query, at.thread, at.index)),
                        frame.end == NO_INDEX ? NO_INDEX : query_step(query, at.thread, frame.end),
                        callee,
                        at.thread,
                        .is_tail = at.site->lifted && at.site->lifted->flow != CONTROL_CALL,
                        .is_signal = !at.site->lifted,
                        .has_returned = frame.end != NO_INDEX && !frame.was_jumped_out_of};
    AUTO_FREE struct call *call = malloc(sizeof *call);
    if (query->history->work.has_failed || !call || !array_reserve(&calls->made, 1) ||
        !map_put(&calls->made_at_step, step, calls->made.count + 1)) {
        work_lacks_memory(&query->history->work);
        return NULL;
    }
    *call = made;
    calls->size++;
    return calls->made.items[calls->made.count++] = TAKE(call);
}

/* The latest tail call at that depth in the nearest page that enters the function and has one; or NO_INDEX.
 */
static step_index search_for_tail(struct query_context *query, uint32_t number, int32_t depth,
                                  uint64_t function, step_index from, step_index to)
{
    const struct thread *thread = query_thread(query, number);
    struct step_search search = {query_step(query, number, from), query_step(query, number, to), thread};
    for (step_id found; (from < to ? search.from < search.to : search.from > search.to) &&
                        history_find_execution(query->history, &search,
                                               &(struct address_range){function, function + 1}, 1, &found);) {
        step_index jump = query_index(query, number, found) - 1;
        if (jump == NO_INDEX)
            break;
        const struct page *page = thread_page(thread, jump);
        step_index tail = latest_tail(query, number, page, depth, MAX(from, to));
        if (tail != NO_INDEX && tail >= MIN(from, to))
            return tail;
        search.from = query_step(query, number, page->first + (from < to ? page->count + 1 : 1));
    }
    return NO_INDEX;
}

static bool leads_to(struct query_context *query, uint32_t thread, step_index index, uint64_t function)
{
    const struct call *call = index == NO_INDEX ? NULL : call_at(query, query_step(query, thread, index));
    return call && call->callee->address == function;
}

/* The tail call of a frame that is too old to be walked, and has made none from `end` to `index`. Only a
 * function that the frame was not called for needs one, and it is seldom entered twice. */
static step_index far_tail(struct query_context *query, uint32_t thread, const struct frame *frame,
                           step_index since, step_index end, step_index index)
{
    struct location running = site_function(query->history, query_site(query, thread, index));
    uint64_t function = running.function_start,
             key = query_step(query, thread, since) * 0x9e3779b97f4a7c15 + function;
    struct calls *calls = calls_of(query);
    if (!calls || !is_function_entry(query->history, &running) ||
        leads_to(query, thread, frame->call, function))
        return NO_INDEX;
    uint32_t known = map_get(&calls->far_tail_of_frame, key);
    if (known)
        return calls->far_tails.items[known - 1];
    step_index tail = search_for_tail(query, thread, frame->depth, function, since, end);
    if (tail != NO_INDEX && !leads_to(query, thread, tail, function))
        return search_for_tail(query, thread, frame->depth, function, end, since);
    if (!query->history->work.has_failed && array_push(&calls->far_tails, tail))
        (void)map_put(&calls->far_tail_of_frame, key, calls->far_tails.count);
    return tail;
}

const struct call *call_around(struct query_context *query, uint32_t number, step_id step)
{
    if (number >= query_timeline(query)->threads.count || !query_thread(query, number)->step_count)
        return NULL;
    const struct thread *thread = query_thread(query, number);
    step_index index = query_index(query, number, step);
    const struct frames *frames = history_frames(query->history, number, index);
    struct frame frame = *frames_at(frames, index);
    step_index since = frame.call != NO_INDEX ? frame.call + 1 : frames_start_of_root(frames, index),
               latest = NO_INDEX;
    const struct page *last = thread_page(thread, index), *oldest = thread_page(thread, since);
    bool is_far = history_is_replayed(query->history) && last - oldest >= NEAR_PAGES;
    oldest = is_far ? last + 1 - NEAR_PAGES : oldest;
    for (const struct page *page = last + 1; latest == NO_INDEX && page-- > oldest;)
        latest = latest_tail(query, number, page, frame.depth, index);
    if (latest == NO_INDEX && is_far)
        latest = far_tail(query, number, &frame, since, oldest->first + 1, index);
    latest = latest != NO_INDEX && latest >= since ? latest : frame.call;
    return latest == NO_INDEX ? NULL : call_at(query, query_step(query, number, latest));
}

/* The frames around a root are those that it and its callers return to. */
static uint32_t depth_of_root(struct query_context *query, const struct call *call)
{
    step_index index = query_index(query, call->thread, call->step);
    const struct frames *frames = history_frames(query->history, call->thread, index);
    uint32_t depth = 0;
    for (const struct frame *frame = frames_at(frames, index); (frame = frames_parent(frames, frame));)
        depth++;
    return depth;
}

uint32_t call_depth(struct query_context *query, const struct call *call)
{
    uint32_t inside = 0;
    const struct call *known = call;
    for (const struct call *parent; !known->level && (parent = call_parent(query, known)); known = parent)
        inside++;
    uint32_t level = (known->level ?: 1 + depth_of_root(query, known)) + inside, depth = level - 1;
    for (const struct call *at = call; at && !at->level; at = call_parent(query, at))
        ((struct call *)at)->level = level--;
    return depth;
}

static const struct call *walk_calls(struct query_context *query, const struct call_search *search)
{
    const struct timeline *timeline = query_timeline(query);
    bool is_forward = search->to > search->from;
    uint64_t length = is_forward ? search->to - search->from : search->from - search->to;
    CLEANUP(task_end) struct task task = task_begin(&query->history->work, length);
    const struct run *run = NULL;
    for (uint64_t done = 0; done < length; done++) {
        step_id step = is_forward ? search->from + done : search->from - 1 - done;
        if (done % PROGRESS_PERIOD == PROGRESS_PERIOD - 1 && !task_report(&task, done))
            break;
        if (!run || step - run->piece.first_step >= run->count)
            run = timeline_run(timeline, step);
        if (search->thread && search->thread != query_thread(query, run->piece.thread)) {
            done += is_forward ? run->piece.first_step + run->count - 1 - step : step - run->piece.first_step;
            continue;
        }
        const struct callee *callee =
            callee_of_step(query, run->piece.thread, run->first_index + (step - run->piece.first_step));
        if (callee && search->wants(callee, search->context))
            return call_at(query, step);
    }
    return NULL;
}

static step_id towards(step_id from, step_id to, uint64_t distance)
{
    return to > from ? from + MIN(distance, to - from) : from - MIN(distance, from - to);
}

/* A replay is walked only around the steps that enter a wanted function, which come a little after their
 * calls. */
const struct call *call_find(struct query_context *query, const struct call_search *search)
{
    struct history *history = query->history;
    struct call_entries *entries = search->entries;
    if (!entries || !history_is_replayed(history))
        return walk_calls(query, search);
    bool is_forward = search->to > search->from;
    step_id last_entry = towards(MAX(search->from, search->to), query_last_step(query), LONGEST_LINKAGE);
    for (struct call_search near = *search;;) {
        near.to = towards(near.from, search->to, 2 * (uint64_t)LONGEST_LINKAGE);
        const struct call *call = walk_calls(query, &near);
        if (call || near.to == search->to)
            return call;
        if (!entries->are_listed && !(entries->are_listed = callees_list_entries(
                                          query, search->wants, search->context, &entries->ranges)))
            return NULL;
        struct step_search rest = {is_forward ? near.to : towards(near.to, last_entry, LONGEST_LINKAGE),
                                   is_forward ? last_entry : search->to, search->thread};
        step_id entry;
        if (!history_find_execution(history, &rest, entries->ranges.items, entries->ranges.count, &entry))
            return NULL;
        near.from =
            is_forward ? MIN(search->to, towards(entry, near.to, LONGEST_LINKAGE)) : MIN(entry, near.to);
    }
}
