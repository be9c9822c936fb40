#include "recorder/translate/cache.h"

enum {
    CHOSEN = 1,
    DROPPED,
};

static void patch(struct cache *cache, const struct stop_place *place)
{
    static const uint8_t nop[JUMP_LENGTH] = {0x0f, 0x1f, 0x44};
    struct code_buffer code = {cache->blocks_end.arena, place->offset};
    if (cache->stops.are_everywhere || map_get(&cache->stops.chosen, place->address) == CHOSEN)
        emit_branch(&code, ALWAYS, place->stub);
    else
        emit_bytes(&code, nop, sizeof nop);
}

void generate_stop(struct generator *generator)
{
    struct cache *cache = generator->cache;
    struct stops *stops = &cache->stops;
    release_scratch(generator);
    swap_cursor(generator, false);
    uint64_t address = generator->original->address;
    struct stop_place place = {address, generator->code->at, cache->stubs_end.at,
                               map_get(&stops->latest, address)};
    patch(cache, &place);
    struct stub_site *site = emit_checkpoint(generator, &cache->stubs_end, SITE_CHECKPOINT);
    site->resume = generator->code->at += JUMP_LENGTH;
    site->is_stop = true;
    cache->is_full |=
        !array_push(&stops->places, place) || !map_put(&stops->latest, address, stops->places.count);
}

void stops_begin(struct cache *cache)
{
    cache->stops.have_begun = true;
    cache_stop_sharing(cache);
    cache->outdated_blocks = cache->blocks.count;
    cache_invalidate(cache, 0, UINT64_MAX / 2);
}

void stops_choose(struct cache *cache, uint64_t address, bool stops_there)
{
    struct stops *stops = &cache->stops;
    cache->is_full |= !map_put(&stops->chosen, address, stops_there ? CHOSEN : DROPPED);
    for (uint32_t at = map_get(&stops->latest, address); at; at = stops->places.items[at - 1].earlier)
        patch(cache, &stops->places.items[at - 1]);
}

void stops_choose_all(struct cache *cache, bool stops_everywhere)
{
    if (cache->stops.are_everywhere == stops_everywhere)
        return;
    cache->stops.are_everywhere = stops_everywhere;
    array_for_each (place, &cache->stops.places)
        patch(cache, place);
}

void stops_free(struct stops *stops)
{
    array_free(&stops->places);
    map_free(&stops->latest);
    map_free(&stops->chosen);
}
