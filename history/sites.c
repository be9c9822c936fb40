#include "history/sites.h"

#include "base/util.h"
#include "emulator/lift/decode.h"

/* The generation of code that never changed. */
#define EVERY_GENERATION UINT32_MAX

static const struct site *add_site(struct sites *sites, struct site site)
{
    site.number = sites->list.count;
    site.namesake = map_get(&sites->latest_at_address, site.address);
    AUTO_FREE struct site *added = malloc(sizeof *added);
    if (!added || !array_reserve(&sites->list, 1) ||
        (site.number && !map_put(&sites->latest_at_address, site.address, site.number))) {
        sites->lacks_memory = true;
        return sites->list.count ? sites->list.items[0] : NULL;
    }
    *added = site;
    added->next = site.next ?: site.number ? sites->list.items[0] : added;
    return sites->list.items[sites->list.count++] = TAKE(added);
}

bool sites_open(struct sites *sites, struct dump *dump, struct error *error)
{
    *sites =
        (struct sites){dump, lifter_create(error), .recent = calloc(RECENT_BLOCKS, sizeof *sites->recent)};
    return sites->lifter && ((sites->recent && add_site(sites, (struct site){0})) || FAIL_NO_MEMORY(error));
}

void sites_close(struct sites *sites)
{
    array_for_each (site, &sites->list)
        free(*site);
    array_free(&sites->list);
    map_free(&sites->latest_at_address);
    free(sites->recent);
    lifter_free(sites->lifter);
}

#define for_each_namesake(site, sites, at)                                                                   \
    for (const struct site *site = (sites)->list.items[map_get(&(sites)->latest_at_address, at)];            \
         (site)->number; (site) = (sites)->list.items[(site)->namesake])

static bool serves(const struct site *site, uint32_t generation)
{
    return site->lifted && (site->generation == EVERY_GENERATION || site->generation == generation);
}

static bool keeps_frame(const struct lifted *lifted)
{
    /* A frame's own code restores rsp from rbp, and the lazy binder from rbx. */
    const uint16_t own = 1 << R_RSP | 1 << R_RBP | 1 << R_RBX;
    if (lifted->flow == CONTROL_NEXT)
        return lifted->writes != 1 << R_RSP || lifted->reads & own;
    return lifted->flow == CONTROL_BRANCH || (lifted->flow == CONTROL_JUMP && lifted->target);
}

static const struct site *add_instruction(struct sites *sites, const struct lifted *lifted,
                                          uint32_t generation, const uint8_t *code)
{
    struct site site = {lifted->address, lifted, .generation = generation,
                        .keeps_frame = keeps_frame(lifted)};
    memcpy(site.code, code, lifted->length);
    return add_site(sites, site);
}

const struct site *sites_instruction(struct sites *sites, uint64_t address, uint32_t generation)
{
    for_each_namesake(site, sites, address) if (serves(site, generation)) return site;
    uint8_t bytes[MAX_INSTRUCTION_LENGTH];
    size_t size = dump_read_code(sites->dump, generation, address, bytes, sizeof bytes);
    const struct lifted *lifted = lift(sites->lifter, address, bytes, size);
    if (!lifted)
        return sites->list.items[0];
    bool has_changed = dump_has_old_code(sites->dump, address, address + lifted->length);
    return add_instruction(sites, lifted, has_changed ? generation : EVERY_GENERATION, bytes);
}

static bool has_code(const struct sites *sites, const struct site *site, uint32_t generation,
                     struct cursor code)
{
    return site->lifted && code.at && site->lifted->length <= code.left &&
           memcmp(site->code, code.at, site->lifted->length) == 0 &&
           (site->generation == generation ||
            dump_module_of_code(sites->dump, site->generation, site->address).module ==
                dump_module_of_code(sites->dump, generation, site->address).module);
}

const struct site *sites_with_code(struct sites *sites, uint64_t address, uint32_t generation,
                                   struct cursor code)
{
    for_each_namesake(site, sites, address) if (has_code(sites, site, generation, code)) return site;
    const struct lifted *lifted = code.left ? lift(sites->lifter, address, code.at, code.left) : NULL;
    return lifted ? add_instruction(sites, lifted, generation, code.at) : sites->list.items[0];
}

void sites_of_code(struct sites *sites, const struct path_block *block, struct cursor code, uint32_t *numbers)
{
    uint64_t address = block->address;
    for (uint32_t i = 0; i < block->count; i++) {
        const struct site *site = sites_with_code(sites, address, block->generation, code);
        if (i && site->lifted)
            sites->list.items[numbers[i - 1]]->next = site;
        numbers[i] = site->lifted ? site->number : sites_gap(sites, GAP_MISSING_CODE)->number;
        size_t length = site->lifted ? site->lifted->length : code.left;
        cursor_take(&code, length);
        address += length;
    }
}

const struct site *sites_event(struct sites *sites, const struct path_event *event, uint32_t generation)
{
    return sites_event_before(sites, event,
                              event->address ? sites_instruction(sites, event->address, generation)
                                             : sites->list.items[0]);
}

const struct site *sites_event_before(struct sites *sites, const struct path_event *event,
                                      const struct site *next)
{
    for_each_namesake(site, sites, event->address) if (!site->lifted && site->event == event->kind &&
                                                       site->value == (uint8_t)event->value &&
                                                       site->next == next) return site;
    return add_site(sites,
                    (struct site){event->address, .next = next, .event = event->kind, .value = event->value});
}

const struct site *sites_gap(struct sites *sites, enum gap_cause cause)
{
    return sites_event(sites, &(struct path_event){.kind = PATH_GAP, .value = cause}, 0);
}

/* An instruction that libipt took and we cannot decode is a gap, as is each one after it in its block. */
static void walk_block(struct sites *sites, const struct path_block *block, uint32_t *numbers)
{
    const struct site *site =
        block->address ? sites_instruction(sites, block->address, block->generation) : sites->list.items[0];
    uint32_t done = 0;
    while (site->lifted) {
        numbers[done] = site->number;
        if (++done == block->count)
            return;
        if (!serves(site->next, block->generation)) {
            const struct site *next =
                sites_instruction(sites, site->address + site->lifted->length, block->generation);
            sites->list.items[site->number]->next = next;
        }
        site = site->next;
    }
    uint32_t gap = sites_gap(sites, block->address ? GAP_MISSING_CODE : block->generation)->number;
    while (done < block->count)
        numbers[done++] = gap;
}

void sites_of_block(struct sites *sites, const struct path_block *block, uint32_t *numbers)
{
    struct recent_block *recent = &sites->recent[(block->address ^ block->address >> 13) % RECENT_BLOCKS];
    if (memcmp(&recent->block, block, sizeof *block) == 0) {
        memcpy(numbers, recent->numbers, sizeof recent->numbers);
        return;
    }
    walk_block(sites, block, numbers);
    if (block->count <= SHORT_BLOCK && !sites->lacks_memory) {
        recent->block = *block;
        memcpy(recent->numbers, numbers, block->count * sizeof *numbers);
    }
}
