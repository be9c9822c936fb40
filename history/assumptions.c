/* Assumptions: numbers for them that outlast their analysis, and words for them. */
#include <stdio.h>

#include "base/util.h"
#include "history/modules.h"
#include "history/segment.h"

enum {
    /* A number holds until this many later ones have been given out. */
    KEPT_ASSUMPTIONS = 1 << 16,
};

struct published {
    struct assumption assumption;
    bool is_carried;     /* from `first_step`, in another segment */
    bool may_be_carried; /* its segment took inferred values from others */
};

struct assumptions {
    ARRAY(struct published) ring;
    uint32_t count;
    struct map of_analysis, of_word;
};

struct assumptions *assumptions_create(void)
{
    return calloc(1, sizeof(struct assumptions));
}

void assumptions_free(struct assumptions *assumptions)
{
    if (!assumptions)
        return;
    array_free(&assumptions->ring);
    map_free(&assumptions->of_analysis);
    map_free(&assumptions->of_word);
    free(assumptions);
}

/* Without memory, the number is one that cannot be described. */
static uint32_t add(struct assumptions *assumptions, struct map *known, uint64_t key,
                    struct published published)
{
    uint32_t place = assumptions->count % KEPT_ASSUMPTIONS;
    if (!array_extend_to(&assumptions->ring, place + 1))
        return INT32_MAX;
    if (place % (KEPT_ASSUMPTIONS / 2) == 0) {
        map_clear(&assumptions->of_analysis);
        map_clear(&assumptions->of_word);
    }
    assumptions->ring.items[place] = published;
    uint32_t number = assumptions->count + 1;
    assumptions->count = number % (1 << 30);
    (void)map_put(known, key, number);
    return number;
}

struct partial_value publish(const struct analysis *analysis, struct partial_value value)
{
    struct history *history = analysis->history;
    uint32_t local = value.known == value.exact ? 0 : value.assumption;
    uint64_t key = (uint64_t)analysis->serial << 32 | local;
    struct published published = {
        .may_be_carried = segment_inherits(analysis->segment) ||
                          (analysis->end < history->timeline.step_count && analysis->segment->is_chained)};
    struct assumption *assumption = &published.assumption;
    value.assumption = local ? map_get(&history->assumptions->of_analysis, key) : 0;
    if (!local || value.assumption || !inference_assumption(analysis->inference, local, assumption))
        return value;
    assumption->first_step = global_step(analysis, assumption->first_step);
    assumption->last_step = global_step(analysis, assumption->last_step);
    assumption->culprit_step = global_step(analysis, assumption->culprit_step);
    value.assumption = add(history->assumptions, &history->assumptions->of_analysis, key, published);
    return value;
}

uint32_t assume_carried(struct history *history, step_id step, uint64_t address)
{
    struct assumptions *assumptions = history->assumptions;
    uint32_t number = map_get(&assumptions->of_word, address);
    if (number && assumptions->ring.items[(number - 1) % KEPT_ASSUMPTIONS].assumption.first_step == step)
        return number;
    return add(assumptions, &assumptions->of_word, address,
               (struct published){{.first_step = step, .address = address}, true});
}

struct phrase {
    char text[400];
};

static struct phrase moment(struct history *history, step_id step)
{
    struct phrase phrase = {"the dump"};
    if (step >= history->timeline.step_count)
        return phrase;
    uint64_t address = timeline_step(&history->timeline, step).site->address;
    struct location location = history_function_at(history, step, address);
    const char *name = location.function ?: location.module ? basename(location.module->path) : "no module";
    snprintf(phrase.text, sizeof phrase.text, "position %ld (%#lx in %.300s)",
             (long)step - (long)history->timeline.step_count, address, name);
    return phrase;
}

static struct phrase place(const struct assumption *assumption)
{
    struct phrase phrase = {"its memory"};
    if (assumption->address)
        snprintf(phrase.text, sizeof phrase.text, "the memory at %#lx", assumption->address);
    return phrase;
}

static void describe_convention(struct history *history, const struct assumption *assumption, char *text,
                                size_t size)
{
    const char *name = register_name(assumption->tag & ~CONVENTION_MASK);
    struct phrase first = moment(history, assumption->first_step);
    if ((assumption->tag & CONVENTION_MASK) == CONVENTION_PRESERVED)
        snprintf(text, size, "the call or signal at %s preserved %s, as the ABI says", first.text, name);
    else if ((assumption->tag & CONVENTION_MASK) == CONVENTION_UNWOUND)
        snprintf(text, size, "the call at %s had the frame that unwinding the core gives it", first.text);
    else if ((assumption->tag & CONVENTION_MASK) == CONVENTION_CARRIED)
        snprintf(text, size, "at %s, %s held what is inferred of it from other steps", first.text, name);
    else if (assumption->tag == CONVENTION_BLOCK_SIZE)
        snprintf(text, size, "malloc at %s gave a block of the size asked for, as glibc's cache does",
                 first.text);
    else if (assumption->tag == CONVENTION_RESTORED)
        snprintf(text, size, "the vector registers that were saved at %s were restored unchanged",
                 first.text);
    else if (assumption->tag == CONVENTION_ROUNDING)
        snprintf(text, size, "the call or signal at %s left the rounding mode alone, as the ABI says",
                 first.text);
    else
        snprintf(text, size, "the frame at %s had the size that its prologue gives it", first.text);
}

bool history_describe(struct history *history, uint32_t id, char *text, size_t size)
{
    if (id == ASSUMED_GUESS)
        return snprintf(text, size, "the guessed steps before position %ld are the true ones",
                        (long)history->timeline.first_certain_step - (long)history->timeline.step_count) > 0;
    if (id == ASSUMED_UNTOUCHED)
        return snprintf(
                   text, size,
                   "no other process or the kernel had written this memory since the process last used it") >
               0;
    const struct assumptions *assumptions = history->assumptions;
    if (!assumptions || !id || id > assumptions->count || assumptions->count - id >= KEPT_ASSUMPTIONS)
        return false;
    const struct published *published = &assumptions->ring.items[(id - 1) % KEPT_ASSUMPTIONS];
    const struct assumption assumption = published->assumption;
    if (published->is_carried)
        return snprintf(
                   text, size,
                   "%s held what is found of it at %s, and no store of unknown address wrote it in between",
                   place(&assumption).text, moment(history, assumption.first_step).text) > 0;
    switch (assumption.kind) {
    case ASSUMED_MISSED:
        snprintf(text, size, "no store of unknown address, such as the one at %s, wrote %s",
                 moment(history, assumption.culprit_step).text, place(&assumption).text);
        break;
    case ASSUMED_PLACED:
        snprintf(text, size, "the stores around it went to the addresses inferred for them, and missed %s",
                 place(&assumption).text);
        break;
    case ASSUMED_ALONE:
        snprintf(text, size, "no unseen thread, other process or the kernel wrote %s%s",
                 place(&assumption).text,
                 published->may_be_carried ? ", and what is inferred of it at other positions is right" : "");
        break;
    case ASSUMED_ADDRESS:
        snprintf(text, size, "the access at %s had the address %#lx, the candidate that fits best by far",
                 moment(history, assumption.first_step).text, assumption.address);
        break;
    case ASSUMED_SAME_PLACE:
        snprintf(text, size,
                 "the accesses at %s and %s shared an address, and no store between them wrote it",
                 moment(history, assumption.first_step).text, moment(history, assumption.last_step).text);
        break;
    case ASSUMED_TABLE:
        snprintf(text, size, "the load at %s read a constant table, which shows its index",
                 moment(history, assumption.first_step).text);
        break;
    case ASSUMED_CANCELLED:
        snprintf(text, size, "two operands near %s stem from one unknown value, which drops out",
                 moment(history, assumption.first_step).text);
        break;
    case ASSUMED_INVARIANT:
        snprintf(text, size, "at %s, %s held what it holds there in the function's other calls",
                 moment(history, assumption.first_step).text, register_name(assumption.tag));
        break;
    case ASSUMED_PRESUMED:
        describe_convention(history, &assumption, text, size);
        break;
    }
    return true;
}
