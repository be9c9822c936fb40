/* Assumptions, in words. */
#include <stdio.h>

#include "base/util.h"
#include "history/modules.h"

struct phrase {
    char text[400];
};

static struct phrase moment(struct history *history, uint32_t step)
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
    else if (assumption->tag == CONVENTION_ROUNDING)
        snprintf(text, size, "the call or signal at %s left the rounding mode alone, as the ABI says",
                 first.text);
    else
        snprintf(text, size, "the frame at %s had the size that its prologue gives it", first.text);
}

bool history_describe(struct history *history, uint32_t id, char *text, size_t size)
{
    struct assumption assumption;
    if (id == ASSUMED_GUESS)
        return snprintf(text, size, "the guessed steps before position %ld are the true ones",
                        (long)history->timeline.first_certain_step - (long)history->timeline.step_count) > 0;
    bool is_certain = history->certain && id & IN_CERTAIN_ANALYSIS;
    if (!inference_assumption((is_certain ? history->certain : history->analysis)->inference,
                              is_certain ? id & ~IN_CERTAIN_ANALYSIS : id, &assumption))
        return false;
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
        snprintf(text, size, "no unseen thread, other process or the kernel wrote %s",
                 place(&assumption).text);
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
    case ASSUMED_PRESUMED:
        describe_convention(history, &assumption, text, size);
        break;
    }
    return true;
}
