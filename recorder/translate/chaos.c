/* The unfair scheduling of --threads chaos. Each run has a temper of its own, as bugs need different ones.
 * Short turns and starvation both have a budget, so a long run is slowed by a small factor only. */
#include "base/util.h"
#include "recorder/translate/turns.h"

enum {
    FREE_SHORT_TURNS = 4000,
    SHORT_TURNS_A_SECOND = 5000,
    SHORTEST_LONG_TURN = 1 << 16, /* ticks */
    FORCED_STARVING_ODDS = 32,    /* times those after a call */
};

static const double shortest_starvation = 20e-6, free_starvation = 0.05, starvation_share = 0.25;

static uint32_t draw(struct chaos *chaos)
{
    uint64_t mixed = chaos->random += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    return (mixed ^ mixed >> 27) * 0x94d049bb133111eb >> 32;
}

/* From 1 to 2 to the `bits`, with each order of magnitude as likely. */
static unsigned draw_magnitude(struct chaos *chaos, unsigned bits)
{
    unsigned least = 1 << draw(chaos) % bits;
    return least + draw(chaos) % least;
}

void chaos_begin(struct chaos *chaos, uint64_t seed)
{
    *chaos = (struct chaos){seed};
    chaos->longest_short_turn = 16 * draw_magnitude(chaos, 8);
    chaos->reshuffling_odds = draw_magnitude(chaos, 4);
    chaos->starving_odds = 1 + draw_magnitude(chaos, 4);
}

void chaos_rank(struct chaos *chaos, struct turn_taker *taker, enum giving_way why, double now)
{
    chaos->start = chaos->start ?: now;
    if (why == GAVE_WAY_TO_SPIN)
        taker->priority = 0;
    else if (!taker->priority || !(draw(chaos) % chaos->reshuffling_odds))
        taker->priority = draw(chaos) | 1;
    bool starves =
        !(draw(chaos) % (chaos->starving_odds * (why == GAVE_WAY_FOR_CALL ? 1 : FORCED_STARVING_ODDS)));
    double seconds = shortest_starvation * draw_magnitude(chaos, 10);
    if (starves && chaos->starved_seconds < free_starvation + starvation_share * (now - chaos->start)) {
        taker->starved_until = now + seconds;
        chaos->starved_seconds += seconds;
    }
}

unsigned chaos_turn(struct chaos *chaos, double now, uint64_t *ticks)
{
    unsigned bytes = 1 + draw(chaos) % chaos->longest_short_turn;
    *ticks = (uint64_t)SHORTEST_LONG_TURN * draw_magnitude(chaos, 8);
    /* A long turn now and then lets a thread finish what a short one would interrupt. */
    bool is_short = draw(chaos) % 64 && (double)chaos->short_turns <
                                            FREE_SHORT_TURNS + SHORT_TURNS_A_SECOND * (now - chaos->start);
    chaos->short_turns += is_short;
    return is_short ? bytes : 0;
}
