#include "history/page_accesses.h"

#include "base/util.h"
#include "emulator/machine/concrete.h"
#include "history/play.h"

struct playing {
    struct player player;
    struct graph *graph;
    step_index first; /* the checkpoint */
    step_index lent;  /* the step that the machine is to run */
    bool lacks_address;
};

static void ignore_access(void *context UNUSED, const struct access_report *access UNUSED)
{
}

static bool playing_begin(struct playing *playing, struct history *history, uint32_t thread,
                          const struct page *page)
{
    const struct timeline *timeline = &history->timeline;
    *playing = (struct playing){{history, thread},
                                graph_create(),
                                last_whole_checkpoint(timeline, &timeline->threads.items[thread],
                                                      page->first - MIN(page->first, CHECKPOINT_REACH),
                                                      page->first)};
    struct player *player = &playing->player;
    if (!playing->graph || !(player->memory = memory_create(playing->graph)) ||
        !(player->machine = machine_for(history, playing->graph, player->memory)))
        return false;
    struct final_memory final = core_memory_as_final(&history->core);
    final.exposure_count = 0;
    memory_set_final(player->memory, &final);
    memory_only_report(player->memory, ignore_access, NULL);
    return true;
}

static bool playing_end(struct playing *playing, bool is_played)
{
    struct work *work = &playing->player.history->work;
    is_played = is_played && !machine_failed(playing->player.machine) && !graph_failed(playing->graph) &&
                !work->has_failed;
    machine_free(playing->player.machine);
    memory_free(playing->player.memory);
    graph_free(playing->graph);
    return is_played || work_lacks_memory(work);
}

bool page_deduce_accesses(struct history *history, uint32_t thread, const struct page *page,
                          struct access_listener listener)
{
    struct playing playing;
    if (!playing_begin(&playing, history, thread, page) ||
        !play_steps(&playing.player, playing.first, page->first - playing.first, 0))
        return playing_end(&playing, false);
    memory_only_report(playing.player.memory, listener.hear, listener.context);
    return playing_end(&playing,
                       play_steps(&playing.player, page->first, page->count, page->first - playing.first));
}

static bool play_lent_step(void *context)
{
    const struct playing *playing = context;
    return play_steps(&playing->player, playing->lent, 1, playing->lent - playing->first);
}

/* True if the fact is for afterwards. */
static inline bool observe_before(struct concrete *concrete, const struct fact *fact)
{
    if (fact->kind == FACT_LOADED)
        concrete_observe_loaded(concrete, fact->slot, fact->size, fact->value);
    else if (fact->kind == FACT_REGISTER_BEFORE)
        concrete_observe_register(concrete, fact->slot, fact->value);
    else if (fact->kind == FACT_FLAGS_BEFORE)
        concrete_observe_flags(concrete, fact->slot, fact->value);
    else
        return fact->kind != FACT_OVERWRITTEN;
    return false;
}

static inline void observe_after(struct concrete *concrete, const struct fact *fact)
{
    if (fact->kind == FACT_REGISTER_AFTER)
        concrete_observe_register(concrete, fact->slot, fact->value);
    else if (fact->kind == FACT_FLAGS_AFTER)
        concrete_observe_flags(concrete, fact->slot, fact->value);
}

/* From `*index` to the end of its page. False if work failed or an address is not known. */
static bool run_rest_of_page(struct playing *playing, struct concrete *concrete, step_index *index)
{
    const struct timeline *timeline = &playing->player.history->timeline;
    const struct page *page =
        timeline_page_with_facts(timeline, &timeline->threads.items[playing->player.thread], *index);
    if (!page)
        return false;
    const struct fact *facts = page->facts.items, *end = facts + page->facts.count;
    const struct fact *next =
        facts + FIRST_WHERE(i, page->facts.count, facts[i].index >= *index - page->first);
    const uint32_t *sites = page->sites;
    for (uint32_t at = *index - page->first, count = page->count; at < count; at++) {
        const struct lifted *lifted = timeline_site(timeline, sites[at])->lifted;
        const struct fact *own = next;
        bool has_results = false;
        for (; next < end && next->index <= at; next++)
            has_results |= lifted && observe_before(concrete, next);
        enum concrete_outcome outcome = lifted ? concrete_execute(concrete, lifted) : CONCRETE_NEEDS_MACHINE;
        if (outcome != CONCRETE_DONE) {
            playing->lacks_address = outcome == CONCRETE_LACKS_ADDRESS;
            playing->lent = page->first + at;
            if (playing->lacks_address || !concrete_lend(concrete, play_lent_step, playing))
                return false;
        }
        for (; has_results && own < next; own++)
            observe_after(concrete, own);
    }
    *index = page->first + page->count;
    return true;
}

static bool run_on_numbers(struct playing *playing, const struct page *page, struct access_listener listener)
{
    struct concrete concrete;
    concrete_open(&concrete, playing->player.machine);
    step_index index = playing->first;
    while (index < page->first)
        if (!run_rest_of_page(playing, &concrete, &index))
            return false;
    concrete.listener = listener.hear;
    concrete.context = listener.context;
    memory_only_report(playing->player.memory, listener.hear, listener.context);
    return run_rest_of_page(playing, &concrete, &index) || playing->lacks_address;
}

bool page_report_accesses(struct history *history, uint32_t thread, const struct page *page,
                          struct access_listener listener)
{
    /* The last may end in a half-done instruction. */
    if (page->first + page->count == history->timeline.threads.items[thread].step_count)
        return page_deduce_accesses(history, thread, page, listener);
    struct playing playing;
    bool is_run = playing_begin(&playing, history, thread, page) && run_on_numbers(&playing, page, listener);
    return playing_end(&playing, is_run) &&
           (!playing.lacks_address || page_deduce_accesses(history, thread, page, listener));
}
