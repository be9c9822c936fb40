#include "recorder/translate/cache.h"

enum {
    USUAL_INSTRUCTIONS = 16,
    /* A record's room is lost when its block leaves early. This bound lets a ring's size promise a length. */
    BYTES_AN_INSTRUCTION = 8,
    /* Checkpoints come by the ring's bytes. Padding brings them on time in code that logs nothing. */
    MOST_INSTRUCTIONS_A_BYTE = 2,
};

/* The next page is looked at only if the instruction may reach it. */
static const struct form *fetch(struct cache *cache, uint64_t address, uint8_t *bytes, bool *is_volatile)
{
    size_t size = source_read_in_page(&cache->source, address, bytes, is_volatile);
    const struct form *form = size ? form_of(&cache->forms.cache, bytes, size) : NULL;
    if (form || !size || size == FETCHED_BYTES)
        return form;
    size += source_read_in_page(&cache->source, address + size, bytes + size, is_volatile);
    return form_of(&cache->forms.cache, bytes, size);
}

static unsigned list_values(const struct cache *cache, const struct form *form, uint64_t address,
                            struct logged_value *values)
{
    uint32_t hook = map_get(&cache->source.hooks.at, address);
    unsigned count = 0;
    if ((uint8_t)(hook >> HOOK_NOTICER_SHIFT))
        values[count++] = (struct logged_value){.kind = VALUE_NOTICER, hook >> HOOK_NOTICER_SHIFT};
    if (hook >> HOOK_LOCK_SHIFT)
        values[count++] = (struct logged_value){.kind = VALUE_LOCK, hook >> HOOK_LOCK_SHIFT};
    for (unsigned i = 0; i < form->value_count; i++)
        values[count++] = cache->forms.values.items[form->first_value + i];
    for (uint16_t chosen = hook; chosen && form->flow == FLOW_NEXT; chosen &= chosen - 1)
        values[count++] = (struct logged_value){.kind = VALUE_REGISTER, __builtin_ctz(chosen), 8};
    if (hook & HOOK_UNLOCK)
        values[count++] = (struct logged_value){.kind = VALUE_UNLOCK};
    return count;
}

/* False, and nothing is added, if the record would outgrow `room`. */
static bool add_values(const struct cache *cache, struct plan *plan, unsigned room)
{
    struct logged_value *values = plan->values + plan->value_count;
    unsigned count =
                 list_values(cache, plan->forms[plan->count], plan->originals[plan->count].address, values),
             size = plan->record_size;
    for (unsigned i = 0; i < count; i++) {
        values[i].instruction = plan->count;
        values[i].offset = size - sizeof(uint32_t);
        size += roundup(values[i].size, 4);
    }
    if (plan->count && count && size > room)
        return false;
    plan->value_count += count;
    plan->record_size = size;
    return true;
}

static bool holds(const struct plan *plan, uint64_t address)
{
    for (unsigned i = 0; i < plan->count; i++)
        if (plan->originals[i].address == address)
            return true;
    return false;
}

static bool goes_on(const struct cache *cache, const struct plan *plan)
{
    const struct original *last = &plan->originals[plan->count - 1];
    const struct form *form = plan->forms[plan->count - 1];
    uint64_t next = successor_of(last);
    /* There each block begins with a check, so that a turn can end between any two accesses that may race. */
    if (cache->logging.threads == THREADS_CHAOS && (form->reads_operand || form->writes_operand) &&
        form->operand.base != R_RSP)
        return false;
    switch (last->flow) {
    case FLOW_NEXT:
        /* What must be logged can change in a system call. */
        return !form->always_faults &&
               !(form->is_system_call && (cache->counts || cache->logging.threads == THREADS_SCHEDULED)) &&
               !(plan->is_volatile && form->may_change_code);
    case FLOW_CONDITIONAL:
        return plan->count < USUAL_INSTRUCTIONS && target_of(last) != plan->originals->address &&
               !cache_has(cache, next);
    case FLOW_JUMP:
    case FLOW_CALL:
        /* Volatile code is compared as one range. */
        return !plan->is_volatile && plan->count < USUAL_INSTRUCTIONS && !cache_has(cache, next) &&
               !holds(plan, next);
    default:
        return false;
    }
}

static bool add_instruction(struct cache *cache, struct plan *plan, uint64_t address, unsigned room)
{
    uint8_t *bytes = plan->bytes + plan->byte_count;
    bool is_volatile = false;
    const struct form *form = plan->forms[plan->count] = fetch(cache, address, bytes, &is_volatile);
    if (!form || (plan->refusal = form->refusal) || (plan->count && is_volatile != plan->is_volatile))
        return false;
    plan->originals[plan->count] = (struct original){address, (int32_t)read_field(bytes, form->immediate),
                                                     plan->byte_count, form->length, form->flow};
    if (!add_values(cache, plan, room))
        return false;
    plan->is_volatile = is_volatile;
    plan->byte_count += form->length;
    plan->count++;
    return true;
}

void plan_block(struct cache *cache, uint64_t address, struct plan *plan)
{
    struct logging logging = cache->logging;
    plan->count = plan->byte_count = plan->value_count = 0;
    plan->record_size = sizeof(uint32_t);
    plan->is_volatile = false;
    plan->refusal = NULL;
    unsigned room = logging.wants_truth ? LARGEST_RECORD : LARGEST_USUAL_RECORD;
    while (plan->count < MOST_INSTRUCTIONS && add_instruction(cache, plan, address, room) &&
           goes_on(cache, plan)) {
        const struct original *last = &plan->originals[plan->count - 1];
        if (last->flow == FLOW_CONDITIONAL && !logging.wants_truth)
            room = MIN(room, 4 + plan->count * BYTES_AN_INSTRUCTION * (logs_values(logging) ? 3 : 1));
        address = successor_of(last);
    }
    if (logs_values(logging))
        plan->record_size = MAX(plan->record_size, roundup(plan->count / MOST_INSTRUCTIONS_A_BYTE, 4));
}
