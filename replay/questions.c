/* Asking the replayer about the run, and checking its answers. */
#include "base/util.h"
#include "replay/client.h"

bool ask(struct replay *replay, struct message *message, const void *payload, struct error *error)
{
    struct replayer *replayer = &replay->replayer;
    if (message->size > PAYLOAD_SIZE)
        return FAIL(error, "the question is too large for the replayer");
    if (message->size && replayer->payload)
        memcpy(replayer->payload, payload, message->size);
    replay->is_wandering &=
        message->kind > ASK_EXCURSION || ((message->kind == ASK_REGISTERS || message->kind == ASK_MEMORY) &&
                                          message->arguments[0] == EXCURSION);
    replay->answer.count = 0;
    return replayer_ask(replayer, message, error) &&
           (array_append(&replay->answer, replayer->payload, message->size) || FAIL_NO_MEMORY(error));
}

static bool is_sound(const struct replayed_path *path, uint64_t step_count)
{
    for (const struct replayed_block *block = path->blocks; block < path->blocks + path->block_count; block++)
        if ((uint64_t)block->first_byte + block->size > path->code_size || block->count > block->size)
            return false;
    for (const struct replayed_visit *visit = path->visits; visit < path->visits + path->visit_count;
         visit++) {
        if (visit->count &&
            (visit->block >= path->block_count || visit->count > path->blocks[visit->block].count))
            return false;
        step_count -= visit->count ?: 1;
    }
    return !step_count;
}

static uint64_t steps_from(const struct replay *replay, uint64_t step, uint64_t most)
{
    uint64_t end = replay->replayer.survey.step_count;
    return MIN(end - MIN(end, step), most);
}

bool replay_path(struct replay *replay, uint64_t span, struct replayed_path *path, struct error *error)
{
    struct message message = {ASK_PATH, 0, {span}};
    if (!ask(replay, &message, NULL, error))
        return false;
    uint64_t blocks = MIN(message.arguments[0], PAYLOAD_SIZE),
             visits = MIN(message.arguments[1], PAYLOAD_SIZE);
    struct cursor rest = cursor_over(replay->answer.items, replay->answer.count);
    path->blocks = (const void *)cursor_take(&rest, (path->block_count = blocks) * sizeof *path->blocks);
    path->visits = (const void *)cursor_take(&rest, (path->visit_count = visits) * sizeof *path->visits);
    path->code = rest.at;
    path->code_size = rest.left;
    return (!rest.overrun && is_sound(path, steps_from(replay, span * SPAN_STEPS, SPAN_STEPS))) ||
           replayer_distrust(&replay->replayer, error);
}

bool replay_accesses(struct replay *replay, uint64_t span, replayed_access_array *accesses,
                     struct error *error)
{
    struct replayer *replayer = &replay->replayer;
    struct message message = {ASK_ACCESSES, 0, {span}};
    replay->is_wandering = false;
    accesses->count = 0;
    if (!replayer_ask(replayer, &message, error))
        return false;
    if (!array_append(accesses, replayer->payload, message.size / sizeof *accesses->items))
        return FAIL_NO_MEMORY(error);
    uint64_t steps = steps_from(replay, span * SPAN_STEPS, SPAN_STEPS);
    array_for_each (access, accesses)
        if (access->thread >= replayer->survey.threads.count ||
            access->step + (uint64_t)(access->kind < REPLAYED_ATOMIC) > steps)
            return replayer_distrust(replayer, error);
    return true;
}

static const struct window *fetch_window(struct replay *replay, uint64_t first_step, struct error *error)
{
    struct window *window = replay->windows;
    for (struct window *at = replay->windows; at < replay->windows + KEPT_WINDOWS; at++) {
        if (at->rows.count && at->first_step == first_step) {
            at->last_use = ++replay->uses;
            return at;
        }
        window = at->last_use < window->last_use ? at : window;
    }
    struct message message = {ASK_WINDOW, 0, {first_step}};
    size_t count = steps_from(replay, first_step, WINDOW_STEPS);
    replay->is_wandering = false;
    *window = (struct window){first_step, ++replay->uses, {window->rows.items, 0, window->rows.capacity}};
    bool is_fetched =
        replayer_ask(&replay->replayer, &message, error) &&
        (message.size == count * sizeof(struct window_row) || replayer_distrust(&replay->replayer, error)) &&
        (array_append(&window->rows, replay->replayer.payload, count) || FAIL_NO_MEMORY(error));
    return is_fetched ? window : NULL;
}

bool fetch_processor(struct replay *replay, uint64_t step, uint32_t thread, struct error *error)
{
    struct kept_processor *kept = &replay->kept;
    if (kept->is_valid && kept->step == step && (kept->thread == thread || step == EXCURSION))
        return true;
    struct message message = {ASK_REGISTERS, 0, {step, thread}};
    if ((step == EXCURSION && !resume_excursion(replay, error)) || !ask(replay, &message, NULL, error))
        return false;
    *kept = (struct kept_processor){.step = step, thread, message.size == sizeof kept->processor};
    if (kept->is_valid)
        memcpy(&kept->processor, replay->answer.items, sizeof kept->processor);
    return true;
}

static bool takes_step(const struct survey *survey, uint32_t thread, uint64_t step)
{
    const struct replayed_run *runs = survey->runs.items;
    return step < survey->step_count &&
           runs[FIRST_WHERE(i, survey->runs.count - 1, runs[i + 1].first_step > step)].thread == thread;
}

bool replay_register(struct replay *replay, uint64_t step, uint32_t thread, unsigned reg, uint64_t *value,
                     bool *is_known, struct error *error)
{
    *value = *is_known = 0;
    if (reg < R_FS_BASE && takes_step(&replay->replayer.survey, thread, step)) {
        const struct window *window = fetch_window(replay, step - step % WINDOW_STEPS, error);
        *value = window ? window->rows.items[step % WINDOW_STEPS].registers[reg] : 0;
        return *is_known = window;
    }
    if (!fetch_processor(replay, step, thread, error))
        return false;
    *is_known =
        replay->kept.is_valid && processor_register(&replay->replayer, &replay->kept.processor, reg, value);
    return true;
}

bool replay_read(struct replay *replay, uint64_t step, uint64_t address, size_t size, uint8_t *bytes,
                 uint8_t *kinds, struct error *error)
{
    struct message message = {ASK_MEMORY, 0, {step, address, size}};
    if ((step == EXCURSION && !resume_excursion(replay, error)) || !ask(replay, &message, NULL, error))
        return false;
    if (message.size && message.size != 2 * size)
        return replayer_distrust(&replay->replayer, error);
    for (size_t i = 0; i < size; i++) {
        bytes[i] = message.size ? replay->answer.items[i] : 0;
        kinds[i] = MIN(message.size ? replay->answer.items[size + i] : message.arguments[0], BYTE_EXACT);
    }
    return true;
}

bool append_ranges(byte_array *payload, const struct replay_range *ranges, size_t count)
{
    size_t start = payload->count, kept = 0;
    if (!count || !array_append(payload, ranges, count * sizeof *ranges))
        return !count;
    struct replay_range *sorted = (struct replay_range *)(payload->items + start);
    qsort(sorted, count, sizeof *sorted, compare_leading_numbers);
    for (size_t i = 0; i < count; i++) {
        if (kept && sorted[i].start <= sorted[kept - 1].end)
            sorted[kept - 1].end = MAX(sorted[kept - 1].end, sorted[i].end);
        else if (sorted[i].start < sorted[i].end)
            sorted[kept++] = sorted[i];
    }
    payload->count = start + kept * sizeof *sorted;
    return true;
}

static bool describe_search(const struct replay_search *search, byte_array *payload)
{
    if (!array_extend_to(payload, sizeof *search) ||
        !append_ranges(payload, search->code, search->code_count))
        return false;
    *(struct replay_search *)payload->items =
        (struct replay_search){search->from,
                               search->to,
                               search->thread,
                               NULL,
                               (payload->count - sizeof *search) / sizeof *search->code,
                               search->memory,
                               search->reads,
                               search->writes};
    memcpy(((struct replay_search *)payload->items)->system_calls, search->system_calls,
           sizeof search->system_calls);
    for (size_t i = 0; search->conditions && i < search->code_count; i++) {
        const struct replay_condition *condition = &search->conditions[i];
        struct sent_condition sent = {search->code[i], condition->size};
        if (!array_append(payload, &sent, sizeof sent) ||
            !array_append(payload, condition->code, condition->size) ||
            !array_extend_to(payload, roundup(payload->count, 8)))
            return false;
    }
    return true;
}

bool replay_find(struct replay *replay, const struct replay_search *search, uint64_t *found,
                 struct error *error)
{
    byte_array payload = {0};
    bool is_described = describe_search(search, &payload) || FAIL_NO_MEMORY(error);
    struct message message = {ASK_SEARCH, payload.count};
    bool is_answered = is_described && ask(replay, &message, payload.items, error);
    array_free(&payload);
    *found = is_answered ? message.arguments[0] : NOT_FOUND;
    return is_answered &&
           (*found == NOT_FOUND ||
            (*found >= MIN(search->from, search->to) && *found < MAX(search->from, search->to)) ||
            replayer_distrust(&replay->replayer, error));
}

bool replay_effects(struct replay *replay, uint64_t step, const struct replay_range **ranges, size_t *count,
                    struct error *error)
{
    if (!ask(replay, &(struct message){ASK_EFFECTS, 0, {step}}, NULL, error))
        return false;
    *ranges = (const struct replay_range *)replay->answer.items;
    *count = replay->answer.count / sizeof **ranges;
    for (size_t i = 0; i < *count; i++)
        if ((*ranges)[i].start >= (*ranges)[i].end)
            return replayer_distrust(&replay->replayer, error);
    return true;
}

bool replay_system_calls(struct replay *replay, uint64_t *step, const struct replayed_call **calls,
                         size_t *count, struct error *error)
{
    struct message message = {ASK_CALLS, 0, {*step}};
    if (!ask(replay, &message, NULL, error))
        return false;
    struct replayed_call *listed = (struct replayed_call *)replay->answer.items;
    uint64_t end = message.arguments[0];
    bool is_sound = end > *step && end <= replay->replayer.survey.step_count;
    *calls = listed;
    *count = replay->answer.count / sizeof *listed;
    for (size_t i = 0; i < *count; i++) {
        listed[i].made.has_result = true;
        is_sound &= listed[i].step < end;
    }
    *step = end;
    return is_sound || replayer_distrust(&replay->replayer, error);
}
