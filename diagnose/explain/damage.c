/* Memory that changed with no write, as a flipped bit does. */
#include "diagnose/explain/investigation.h"

enum {
    MAX_LISTED = 3
};

static struct note damage_note(struct investigation *on, struct contradiction damage)
{
    struct query_context *query = on->query;
    uint64_t changed =
        (damage.expected.value ^ damage.found.value) & damage.expected.known & damage.found.known;
    unsigned shift = changed ? __builtin_ctzll(changed) & ~7 : 0;
    bool is_in_core = damage.last_step == query_last_step(query);
    struct phrase values = {0};
    if (!query->redacts && (uint8_t)((damage.expected.known & damage.found.known) >> shift) == UINT8_MAX)
        values = phrase(" from 0x%02x to 0x%02x", (uint8_t)(damage.expected.value >> shift),
                        (uint8_t)(damage.found.value >> shift));
    struct phrase text =
        phrase("the byte at %s changed%s after position %ld, and no write explains it: %s",
               address_phrase(query, damage.first_step, partial_of(damage.address + shift / 8)).text,
               values.text, (long)damage.first_step - query_last_step(query),
               __builtin_popcountll(changed) == 1 ? "one bit differs, as if the hardware flipped it"
                                                  : "something outside the process may have corrupted it");
    return is_in_core ? (struct note){0, query_last_step(query), true, .text = text}
                      : note_at(on, timeline_step(query_timeline(query), damage.last_step).thread,
                                damage.last_step, true, text);
}

bool blame_damage(struct investigation *on, struct lead lead, const struct hop *load)
{
    const contradiction_array *damages = &on->query->history->contradictions;
    for (size_t i = 0; i < damages->count; i++) {
        const struct contradiction damage = damages->items[i];
        if (damage.last_step == load->step &&
            load->datum.address.value - damage.address + 7 < damage.size + 7) {
            add_finding(on, (struct lead){"memory-damage", RANK_DAMAGE, lead.later}, damage_note(on, damage),
                        NULL);
            return true;
        }
    }
    return false;
}

void investigate_damage(struct investigation *on)
{
    const struct history *history = on->query->history;
    size_t count = history->contradictions.count;
    for (size_t i = 0; i < MIN(count, MAX_LISTED); i++) {
        struct note note = damage_note(on, history->contradictions.items[i]);
        add_remark(on, REMARK_DAMAGE, note);
        add_finding(on, (struct lead){"memory-damage", RANK_NEARBY}, note, NULL);
    }
    if (!count && history->contradiction_count)
        add_remark(on, REMARK_DAMAGE,
                   (struct note){0, query_last_step(on->query), true,
                                 .text = phrase("the core contradicts exact values in a way that no write "
                                                "explains, as a flipped bit would")});
}
