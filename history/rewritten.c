/* Another tool's trace does not say when code was rewritten, so it is decoded with the code of the core.
 * Where the analysis then finds a write to an instruction, what ran there before is not known, and becomes a
 * gap. */
#include "base/util.h"
#include "emulator/lift/decode.h"
#include "history/history.h"

struct code_place {
    uint64_t start, end;
    uint32_t site;
};

typedef ARRAY(struct code_place) place_array;

static void places_free(place_array *places)
{
    array_free(places);
}

/* Those that were decoded with the final code. */
static bool list_places(const struct timeline *timeline, place_array *places)
{
    array_for_each (site, &timeline->sites)
        if (site->lifted && !dump_code_was_replaced(timeline->dump, site->generation, site->address) &&
            !array_push(places, (struct code_place){site->address, site->address + site->lifted->length,
                                                    site - timeline->sites.items}))
            return false;
    array_sort(places, compare_leading_numbers);
    return true;
}

static void mark_written(const place_array *places, uint64_t address, uint64_t size, bool *is_written)
{
    for (size_t i = FIRST_WHERE(j, places->count, places->items[j].start + MAX_INSTRUCTION_LENGTH > address);
         i < places->count && places->items[i].start < address + size; i++)
        is_written[places->items[i].site] |= places->items[i].end > address;
}

/* Returns how many steps became gaps. */
static size_t drop_steps(struct history *history, const place_array *places, bool *is_written)
{
    struct timeline *timeline = &history->timeline;
    size_t dropped = 0;
    for (uint32_t number = timeline->step_count; number-- > timeline->first_step;) {
        struct step step = timeline_step(timeline, number);
        uint32_t *site = &timeline->threads.items[step.thread].sites.items[step.index];
        if (is_written[*site]) {
            *site = history->rewritten_site;
            dropped++;
        }
        struct access_report access;
        for (size_t i = 0; number >= history->analysis->first_step &&
                           memory_access_of_step(history->analysis->memory, number, i, &access);
             i++)
            if (access.writes && access.resolved)
                mark_written(places, access.address, access.size, is_written);
    }
    return dropped;
}

bool history_drop_rewritten_code(struct history *history, struct error *error)
{
    struct timeline *timeline = &history->timeline;
    if (strcmp(dump_summary(history->dump)->backend, "import") != 0)
        return true;
    CLEANUP(places_free) place_array places = {0};
    AUTO_FREE bool *is_written = calloc(timeline->sites.count, sizeof *is_written);
    if (!is_written || !list_places(timeline, &places))
        return FAIL_NO_MEMORY(error);
    if (!drop_steps(history, &places, is_written))
        return true;
    for (size_t i = 0; i < timeline->threads.count; i++) {
        frames_free(&history->frames.items[i]);
        history->frames.items[i] = (struct frames){0};
        if (!frames_build(&history->frames.items[i], timeline, &timeline->threads.items[i], history->symbols))
            return FAIL_NO_MEMORY(error);
    }
    return history_analyse(history, history->analysis->first_step, error);
}
