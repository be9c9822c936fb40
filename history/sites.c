/* From decoded blocks to sites. Each distinct instruction is lifted once. */
#include "base/map.h"
#include "base/util.h"
#include "emulator/lift/decode.h"
#include "history/timeline.h"

enum {
    MAX_STEPS = 1 << 29
};

/* The generation of code that never changed. */
#define EVERY_GENERATION UINT32_MAX

struct expansion {
    struct timeline *timeline;
    struct map site_of_address;
    bool out_of_memory;
};

static uint32_t add_site(struct expansion *expansion, struct site site)
{
    if (array_push(&expansion->timeline->sites, site))
        return expansion->timeline->sites.count - 1;
    expansion->out_of_memory = true;
    return 0;
}

static bool serves(const struct site *site, uint64_t address, uint32_t generation)
{
    return site->lifted && site->address == address &&
           (site->generation == EVERY_GENERATION || site->generation == generation);
}

/* 0 if there is no instruction there. */
static uint32_t site_at(struct expansion *expansion, uint64_t address, uint32_t generation)
{
    struct timeline *timeline = expansion->timeline;
    uint32_t index = map_get(&expansion->site_of_address, address);
    if (serves(&timeline->sites.items[index], address, generation))
        return index;
    uint8_t bytes[MAX_INSTRUCTION_LENGTH];
    size_t size = dump_read_code(timeline->dump, generation, address, bytes, sizeof bytes);
    const struct lifted *lifted = lift(timeline->lifter, address, bytes, size);
    if (!lifted)
        return 0;
    bool has_changed = dump_has_old_code(timeline->dump, address, address + lifted->length);
    index = add_site(expansion, (struct site){address, lifted, has_changed ? generation : EVERY_GENERATION});
    expansion->out_of_memory |= index && !map_put(&expansion->site_of_address, address, index);
    return index;
}

static uint32_t site_after(struct expansion *expansion, uint32_t index, uint32_t generation)
{
    const struct site *site = &expansion->timeline->sites.items[index];
    uint64_t address = site->address + site->lifted->length;
    if (serves(&expansion->timeline->sites.items[site->next], address, generation))
        return site->next;
    uint32_t next = site_at(expansion, address, generation);
    return expansion->timeline->sites.items[index].next = next;
}

/* An instruction that libipt took and we cannot decode is a gap, as is each one after it in its block. */
static void expand_block(struct expansion *expansion, struct thread *thread, const struct path_block *block)
{
    uint32_t site = site_at(expansion, block->address, block->generation);
    for (uint32_t i = 0; i < block->count; i++) {
        if (i && site)
            site = site_after(expansion, site, block->generation);
        thread->sites.items[thread->sites.count++] =
            site ?: add_site(expansion, (struct site){.event = PATH_GAP, .value = GAP_MISSING_CODE});
    }
}

/* Events become steps, which moves whatever counts instructions. */
static void renumber(struct path *path)
{
    size_t before = 0;
    array_for_each (fact, &path->facts) {
        while (before < path->events.count && path->events.items[before].index <= fact->index)
            before++;
        fact->index += before;
    }
    /* An event may have happened at any time between the instructions around it. */
    array_for_each (time, &path->times)
        time->index +=
            FIRST_WHERE(i, path->events.count, path->events.items[i].index >= time->index + time->is_start);
}

static bool expand_thread(struct expansion *expansion, struct thread *thread)
{
    struct path *path = &thread->path;
    if (!array_reserve(&thread->sites, path->instruction_count + path->events.count))
        return false;
    size_t events = 0;
    for (size_t i = 0, done = 0; i <= path->blocks.count; i++) {
        for (; events < path->events.count && path->events.items[events].index <= done; events++) {
            const struct path_event *event = &path->events.items[events];
            uint32_t generation = i ? path->blocks.items[i - 1].generation : 0;
            uint32_t next = event->address ? site_at(expansion, event->address, generation) : 0;
            thread->sites.items[thread->sites.count++] =
                add_site(expansion, (struct site){event->address, .next = next, .event = event->kind,
                                                  .value = event->value});
        }
        if (i < path->blocks.count) {
            expand_block(expansion, thread, &path->blocks.items[i]);
            done += path->blocks.items[i].count;
        }
    }
    /* A living thread stands in the code of the core. */
    uint32_t generation =
        thread->core->exited && path->blocks.count ? array_last(&path->blocks).generation : UINT32_MAX;
    thread->next_site = path->next_address ? site_at(expansion, path->next_address, generation) : 0;
    array_free(&path->blocks);
    renumber(path);
    return !expansion->out_of_memory;
}

static bool add_threads(struct expansion *expansion, struct path *paths, struct error *error)
{
    struct timeline *timeline = expansion->timeline;
    size_t count;
    const struct dump_thread *threads = dump_threads(timeline->dump, &count);
    for (size_t i = 0; i < count; i++) {
        if (!array_push(&timeline->threads, (struct thread){&threads[i]}))
            return FAIL_NO_MEMORY(error);
        struct thread *thread = &array_last(&timeline->threads);
        if (paths) {
            thread->path = paths[i];
            paths[i] = (struct path){0};
        } else if (!path_decode(timeline->dump, i, &thread->path, error)) {
            return false;
        }
        timeline->first_certain_step += thread->path.guessed_count;
        if ((uint64_t)timeline->step_count + thread->path.instruction_count + thread->path.events.count >
            MAX_STEPS)
            return FAIL(error, "the traces hold more than the limit of %d instructions", MAX_STEPS);
        if (!expand_thread(expansion, thread))
            return FAIL_NO_MEMORY(error);
        timeline->step_count += thread->sites.count;
    }
    return true;
}

bool timeline_build(struct timeline *timeline, struct dump *dump, struct path *paths, struct error *error)
{
    *timeline = (struct timeline){dump, lifter_create(error)};
    if (!timeline->lifter)
        return false;
    struct expansion expansion = {timeline};
    bool built = (array_push(&timeline->sites, (struct site){0}) || FAIL_NO_MEMORY(error)) &&
                 add_threads(&expansion, paths, error) && (timeline_merge(timeline) || FAIL_NO_MEMORY(error));
    map_free(&expansion.site_of_address);
    return built;
}
