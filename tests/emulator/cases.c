#include "tests/emulator/cases.h"

#include <string.h>

#include "base/util.h"
#include "emulator/lift/flags.h"
#include "tests/unit.h"

static unsigned below(uint64_t *seed, unsigned limit)
{
    return random_next(seed) % limit;
}

static uint8_t *legacy_prefixes(uint64_t *seed, uint8_t *at)
{
    static const uint8_t prefixes[] = {0x66, 0x66, 0x66, 0xf2, 0xf3, 0xf3, 0xf0, 0x67, 0x2e};
    while (below(seed, 5) < 2 && below(seed, 20))
        *at++ = prefixes[below(seed, sizeof prefixes)];
    if (below(seed, 2))
        *at++ = 0x40 + below(seed, 16);
    unsigned map = below(seed, 8);
    if (map >= 3)
        *at++ = 0x0f;
    if (map >= 6)
        *at++ = map == 6 ? 0x38 : 0x3a;
    return at;
}

static uint8_t *vector_prefix(uint64_t *seed, uint8_t *at, bool extended)
{
    *at++ = extended ? 0x62 : 0xc4;
    *at++ = (below(seed, 256) & (extended ? 0xf0 : 0xe0)) | (below(seed, 2) ? 1 : 2 + below(seed, 2)) |
            (below(seed, 2) ? 0xe0 : 0);
    /* Instructions with two operands want ones in the field for a third, and masks have only three bits. */
    *at++ = below(seed, 256) | (below(seed, 2) ? 0x78 : below(seed, 2) * 0x40) | (extended ? 4 : 0);
    if (extended)
        *at++ =
            (below(seed, 4) ? below(seed, 3) << 5 | 8 : below(seed, 256)) | below(seed, 2) * below(seed, 8);
    return at;
}

/* Chance alone would hardly ever meet all their conditions. `bytes` has an EVEX prefix. */
static void make_scatter(uint64_t *seed, uint8_t *bytes)
{
    bytes[1] = (bytes[1] & 0xf0) | 2;
    bytes[2] = (bytes[2] & 0x80) | 0x7d;
    bytes[3] = below(seed, 3) << 5 | below(seed, 2) << 3 | (1 + below(seed, 7));
    bytes[4] = 0xa0 + below(seed, 4);
    bytes[5] = (bytes[5] & 0x78) | 4;
}

void random_encoding(uint64_t *seed, uint8_t bytes[MAX_INSTRUCTION_LENGTH])
{
    uint8_t buffer[128];
    unsigned kind = below(seed, 4);
    uint8_t *at = kind < 2 ? legacy_prefixes(seed, buffer) : vector_prefix(seed, buffer, kind == 3);
    *at++ = below(seed, 256);
    *at++ = below(seed, 256) | (below(seed, 3) ? 0 : 0xc0);
    for (unsigned i = 0; i < MAX_INSTRUCTION_LENGTH; i++)
        *at++ = below(seed, below(seed, 2) ? 256 : 18);
    if (kind == 3 && below(seed, 256) == 0)
        make_scatter(seed, buffer);
    memcpy(bytes, buffer, MAX_INSTRUCTION_LENGTH);
}

/* Edge cases and repeats are far more common than in uniform numbers. */
static uint64_t random_value(uint64_t *seed, uint64_t other)
{
    static const uint64_t edges[] = {0,      0,          1,          UINT64_MAX, 0x80,
                                     0x7fff, 0x80000000, 0xffffffff, INT64_MAX,  INT64_MIN};
    uint64_t value = random_next(seed);
    double number = (double)(int16_t)value / 8;
    switch (below(seed, 8)) {
    case 0:
        return edges[below(seed, COUNT_OF(edges))];
    case 1:
        return value % 70;
    case 2:
        return other;
    case 3:
        return other ^ (value & UINT64_C(0xff) << 8 * below(seed, 8));
    case 4:
        memcpy(&value, &number, sizeof value);
        return value;
    default:
        return value >> below(seed, 2) * below(seed, 64);
    }
}

static bool is_harmful(const struct instruction *instruction)
{
    static const char *const prefixes[] = {
        "sys",    "int",     "far",   "iret",   "wr",     "rdfs",    "rdgs", "lfs",      "lgs",   "lss",
        "xrstor", "fxrstor", "mwait", "umwait", "tpause", "monitor", "vm",   "popf",     "enter", "clzero",
        "xbegin", "xlat",    "sgdt",  "sidt",   "sldt",   "smsw",    "str",  "ldtilecfg"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(instruction->name, prefixes[i], strlen(prefixes[i])) == 0 &&
            !(instruction->encoding != ENCODING_LEGACY && instruction->name[0] == 'v'))
            return true;
    bool moves = strcmp(instruction->name, "mov") == 0 || strcmp(instruction->name, "pop") == 0;
    return moves && instruction->operands[0].kind == OPERAND_OTHER;
}

uint64_t address_in(const struct cpu_state *state, const struct operand *operand)
{
    return operand->value + (operand->base == NO_REGISTER ? 0 : state->registers[operand->base]) +
           (operand->index == NO_REGISTER ? 0 : state->registers[operand->index] * operand->scale);
}

static void aim(uint64_t *seed, const struct operand *operand, struct cpu_state *state)
{
    if (operand->index != NO_REGISTER)
        state->registers[operand->index] = below(seed, 9);
    /* As indices of either size, these are small, and may be negative. */
    for (unsigned lane = 0; !operand->size && operand->vector_index < 32 && lane < 8; lane++)
        state->registers[R_LANE(operand->vector_index, lane)] = below(seed, 12) - UINT64_C(4);
    uint64_t target = SCRATCH_ADDRESS + 128 + 64 * below(seed, 4) + below(seed, 2) * below(seed, 64);
    if (operand->base != NO_REGISTER)
        state->registers[operand->base] += target - address_in(state, operand);
}

/* Mostly the default controls and a stack with room, so that most instructions give ordinary results. */
static void randomise_floating_point(uint64_t *seed, uint64_t *registers)
{
    enum {
        ROUNDING_AND_DENORMALS = 0xe040,
        X87_ROUNDING_AND_PRECISION = 0xe00,
        X87_EXCEPTION_PENDING = 0x8080,
        X87_BIAS = 0x3fff,
    };
    bool is_odd = below(seed, 4) == 0;
    registers[R_MXCSR] =
        MXCSR_DEFAULT | below(seed, 64) | (is_odd ? random_next(seed) & ROUNDING_AND_DENORMALS : 0);
    registers[R_X87_CONTROL] =
        X87_CONTROL_DEFAULT ^ (is_odd ? random_next(seed) & X87_ROUNDING_AND_PRECISION : 0);
    registers[R_X87_STATUS] = below(seed, 1 << 16) & ~X87_EXCEPTION_PENDING;
    registers[R_X87_TAGS] =
        is_odd ? below(seed, 256) : 0xff ^ 1U << ((registers[R_X87_STATUS] >> 11) + 7) % 8;
    for (unsigned reg = R_ST0; reg < R_ALL_COUNT; reg += 2) {
        registers[reg] |= (uint64_t)!is_odd << 63;
        registers[reg + 1] = is_odd ? (uint16_t)registers[reg + 1] : X87_BIAS + below(seed, 9);
    }
}

bool random_state_for(uint64_t *seed, const struct instruction *instruction, struct cpu_state *state)
{
    if (is_harmful(instruction))
        return false;
    uint64_t common = random_value(seed, 0);
    for (size_t i = 0; i < R_ALL_COUNT; i++)
        state->registers[i] = random_value(seed, common);
    for (size_t i = 0; i < COUNT_OF(state->memory); i++)
        state->memory[i] = random_value(seed, common);
    randomise_floating_point(seed, state->registers);
    state->registers[R_RIP] = CODE_ADDRESS;
    state->registers[R_RFLAGS] = 0x202 | (random_next(seed) & (STATUS_FLAGS | FLAG_DIRECTION));
    if (instruction->is_repeated)
        state->registers[R_RCX] = below(seed, 12);

    const struct effect *effects = instruction->effects, *end = effects + instruction->effect_count;
    for (const struct effect *effect = effects; effect < end; effect++)
        if (effect->operand.kind == OPERAND_MEMORY)
            aim(seed, &effect->operand, state);
    if (strncmp(instruction->name, "bt", 2) == 0 && instruction->operands[0].kind == OPERAND_MEMORY &&
        instruction->operands[1].kind == OPERAND_GENERAL)
        state->registers[instruction->operands[1].number] = below(seed, 600) - UINT64_C(300);
    for (const struct effect *effect = effects; effect < end; effect++) {
        const struct operand *operand = &effect->operand;
        if (operand->kind == OPERAND_MEMORY && (effect->reads || effect->writes) &&
            (operand->segment != NO_REGISTER ||
             address_in(state, operand) - (SCRATCH_ADDRESS + 128) >= SCRATCH_SIZE - 128))
            return false;
    }
    return true;
}
