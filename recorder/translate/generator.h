/* The state of generating one block. */
#pragma once

#include "recorder/translate/cache.h"

struct generator {
    struct cache *cache;
    struct code_buffer *code;
    const struct plan *plan;
    /* The current instruction. */
    const struct original *original;
    const struct form *form;
    const uint8_t *bytes;
    unsigned count;      /* of those that have completed */
    unsigned first_exit; /* of the tag that the record has */
    uint16_t saved;
    int scratch;                     /* stays saved from one instruction to the next; or NO_REGISTER */
    const struct logged_value *copy; /* of the current instruction's operand, or NULL */
    bool is_swapped;
    bool has_stored_cursor, has_changed_r11; /* against what the slot holds */
};

/* Lists the next place as a point. */
static inline void mark(struct generator *generator, unsigned flags)
{
    struct cache *cache = generator->cache;
    cache->points.count -= cache->points.count && array_last(&cache->points).offset == generator->code->at;
    cache->points.items[cache->points.count++] =
        (struct point){generator->code->at, cache->blocks.count - 1, generator->saved, generator->count,
                       flags | generator->is_swapped};
}

/* Gives r11 to the program, or takes it back. It changes hands only when it must. */
static inline void swap_cursor(struct generator *generator, bool is_swapped)
{
    if (generator->is_swapped == is_swapped)
        return;
    if (is_swapped ? !generator->has_stored_cursor : generator->has_changed_r11)
        emit_store(generator->code, in_slot(is_swapped ? SLOT_CURSOR : SLOT_SAVED(CURSOR)), CURSOR, 8);
    emit_load(generator->code, CURSOR, in_slot(is_swapped ? SLOT_SAVED(CURSOR) : SLOT_CURSOR), 8);
    generator->is_swapped = is_swapped;
    generator->has_stored_cursor = true;
    generator->has_changed_r11 = false;
}

static inline void save(struct generator *generator, int reg)
{
    emit_store(generator->code, in_slot(SLOT_SAVED(reg)), reg, 8);
    generator->saved |= 1 << reg;
}

static inline void restore(struct generator *generator, int reg)
{
    emit_load(generator->code, reg, in_slot(SLOT_SAVED(reg)), 8);
    generator->saved &= ~(1 << reg);
}

static inline void release_scratch(struct generator *generator)
{
    if (generator->scratch != NO_REGISTER)
        restore(generator, generator->scratch);
    generator->scratch = NO_REGISTER;
}

/* A register that the current instruction leaves alone. */
static inline int free_register(const struct generator *generator)
{
    return __builtin_ctz(~(generator->form->used | generator->saved | 1 << R_RSP | 1 << CURSOR));
}

/* The explicit memory operand, changed to work from the arena, perhaps through `scratch`. */
struct memory reach_operand(struct generator *generator, int scratch);
/* Emits the current instruction, which does not branch. */
void copy_instruction(struct generator *generator);
/* The same with another memory operand, which has a base and no index. */
void copy_with_operand(struct generator *generator, struct memory operand);
/* The same with the copy of its operand. */
void run_on_copy(struct generator *generator);
void make_checkpoint(struct generator *generator, unsigned kind);
void log_value(struct generator *generator, const struct logged_value *value);
