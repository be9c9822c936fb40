/* A form is all that translation needs to know of an instruction, but for its displacement and immediate.
 *
 * The bytes before those two decide it, and programs use few of them, so each is decoded once. That makes
 * start-ups several times as fast. */
#pragma once

#include "base/array.h"
#include "base/map.h"
#include "dump/dump.h"
#include "dump/pt/flow.h"
#include "recorder/chosen_values.h"
#include "recorder/translate/emit.h"

/* Those before VALUE_LOADED are logged before their instruction, and the others after it. */
enum value_kind {
    VALUE_TRUTH, /* all general registers, the flags, and an aligned address after `lodsb` */
    VALUE_OVERWRITTEN,
    VALUE_COPIED, /* its memory operand, which it then reads from the record */

    VALUE_LOCK,   /* no value, but the start of a function that takes one; `reg` is its kind */
    VALUE_LOADED, /* a register that begins with what was loaded */
    VALUE_LOADED_VECTOR,
    VALUE_REGISTER,
    VALUE_VECTOR,
    VALUE_MASK,
    VALUE_FLAGS, /* as `lahf` and `seto al` leave them in ax */
    VALUE_TIME,
    VALUE_XSAVE,  /* no value, but a checkpoint with every register */
    VALUE_UNLOCK, /* after the function's first instruction, where no signal makes it run twice */
};

/* A place in a block's record. */
struct logged_value {
    uint16_t offset;
    uint8_t instruction, kind, reg, size;
};

enum {
    TRUTH_SIZE = 8 * R_GENERAL_COUNT + 8,
    MOST_VALUES = 12, /* of one form */
};

struct logging {
    enum logging_policy policy;
    const chosen_values *chosen; /* for LOG_CHOSEN, or else NULL */
    bool wants_truth;
};

static inline bool logs_values(struct logging logging)
{
    return logging.policy == LOG_LOADS || logging.policy == LOG_ALL;
}

/* A signed number among an instruction's bytes. */
struct field {
    uint8_t offset, size;
};

struct form {
    const char *refusal; /* why it cannot be translated, or NULL */
    /* The explicit one. A displacement that EVEX scales is part of the form, and is here. */
    struct memory operand;
    uint32_t first_value;
    uint16_t used, written; /* a bit for each general register that it names or implies */
    uint8_t length, flow, opcode, value_count;
    struct field displacement, immediate;
    uint8_t prefix_count, modrm_offset;
    uint8_t extension_offset; /* of the byte with REX.X and REX.B, if it has one */
    int8_t first_register;    /* its first operand, or NO_REGISTER */
    bool is_relative : 1, has_rex : 1, has_inverted_extension : 1, has_vector_prefix : 1;
    bool is_nop : 1, is_system_call : 1, is_lea : 1, is_wide : 1, pushes : 1;
    bool replaces_register : 1; /* all of the first, whatever that held */
    bool replaces_flags : 1;    /* and writes no memory */
    bool touches_memory : 1, may_change_code : 1, always_faults : 1;
};

struct forms {
    ZydisDecoder decoder;
    struct logging logging;
    ARRAY(struct form) all;
    ARRAY(struct logged_value) values;
    struct map by_head;
    uint8_t shortest_head[1 << 16]; /* by the first two bytes, or 0 */
};

void forms_init(struct forms *forms, struct logging logging);
void forms_free(struct forms *forms);
/* Forms stay where they are until the next call. */
bool forms_reserve(struct forms *forms, size_t count);
/* NULL unless the `size` bytes begin with a whole instruction. At least 8 can be read. */
const struct form *form_of(struct forms *forms, const uint8_t *bytes, size_t size);

/* It may read 8 bytes. */
static inline int64_t read_field(const uint8_t *bytes, struct field field)
{
    uint64_t word;
    memcpy(&word, bytes + field.offset, sizeof word);
    unsigned excess = 64 - 8 * field.size;
    return field.size ? (int64_t)(word << excess) >> excess : 0;
}
