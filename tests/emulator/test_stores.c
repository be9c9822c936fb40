/* No instruction may write more than its meaning admits, or the older value would be shown after it. */
#include <string.h>

#include "emulator/lift/builder.h"
#include "tests/unit.h"

#define ANYWHERE UINT64_MAX

/* From the manuals: those that write more than one operand's worth, or through an operand that is implied. */
static const struct writer {
    const char *name;
    uint64_t extent;
} writers[] = {
    {"fxsave", 464},
    {"fxsave64", 464},
    {"fnsave", 94},
    {"fnstenv", 14},
    {"xsave", ANYWHERE},
    {"xsave64", ANYWHERE},
    {"xsavec", ANYWHERE},
    {"xsavec64", ANYWHERE},
    {"xsaveopt", ANYWHERE},
    {"xsaveopt64", ANYWHERE},
    {"enter", ANYWHERE},
    {"clzero", ANYWHERE},
    {"maskmovq", 8},
    {"maskmovdqu", 16},
    {"vmaskmovdqu", 16},
    {"movdir64b", 64},
    {"enqcmd", ANYWHERE},
    {"sttilecfg", 64},
    {"tilestored", ANYWHERE},
    {"enclu", ANYWHERE},
    {"insb", ANYWHERE},
    {"insw", ANYWHERE},
    {"insd", ANYWHERE},
    {"xstore", ANYWHERE},
    {"xcrypt_ecb", ANYWHERE},
    {"xcrypt_cbc", ANYWHERE},
    {"xcrypt_ctr", ANYWHERE},
    {"xcrypt_cfb", ANYWHERE},
    {"xcrypt_ofb", ANYWHERE},
    {"xsha1", ANYWHERE},
    {"xsha256", ANYWHERE},
    {"montmul", ANYWHERE},
    {"llwpcb", ANYWHERE},
    {"slwpcb", ANYWHERE},
    {"lwpins", ANYWHERE},
    {"lwpval", ANYWHERE},
    {"saveprevssp", ANYWHERE},
    {"rstorssp", 8},
    {"wrssq", 8},
    {"vpscatterdd", 16},
    {"vscatterqpd", 16},

    {"sgdt", 10},
    {"cmpxchg16b", 16},
};

static struct {
    struct decoder *decoder;
    struct lifter *lifter;
    bool was_met[COUNT_OF(writers)];
    size_t stores, failures;
} sweep;

static uint64_t written_extent(const struct meaning *meaning)
{
    uint64_t sum = 0;
    for (const struct uop *uop = meaning->uops; uop < meaning->uops + meaning->uop_count; uop++) {
        if (uop->kind == UOP_STORE || uop->kind == UOP_STORE_MASKED)
            sum += uop->kind == UOP_STORE ? uop->size : 8;
        else if (uop->kind == UOP_CLOBBER && uop->b >= SLOT_CONSTANT)
            sum += meaning->constants[uop->b - SLOT_CONSTANT];
        else if (uop->kind >= UOP_CLOBBER && uop->kind != UOP_REPORT)
            return ANYWHERE;
    }
    return sum;
}

static void try_bytes(const uint8_t *bytes)
{
    struct instruction instruction;
    if (!decode(sweep.decoder, 0, bytes, MAX_INSTRUCTION_LENGTH, &instruction))
        return;
    uint64_t extent = 0;
    for (const struct effect *effect = instruction.effects;
         effect < instruction.effects + instruction.effect_count; effect++)
        if (effect->operand.kind == OPERAND_MEMORY && effect->writes)
            extent = MAX(extent, MAX(effect->operand.size, 1U));
    for (size_t i = 0; i < COUNT_OF(writers); i++) {
        if (strcmp(instruction.name, writers[i].name) == 0) {
            extent = MAX(extent, writers[i].extent);
            sweep.was_met[i] = true;
        }
    }
    if (!extent)
        return;
    sweep.stores++;
    uint64_t written = written_extent(&lift(sweep.lifter, 0, bytes, MAX_INSTRUCTION_LENGTH)->meaning);
    if (written < extent && sweep.failures++ < 20)
        print_error("%s writes %ld bytes, not %ld\n", instruction.name, extent, written);
}

/* Each opcode, with each member of its group on (%rax,%rcx), and with each register form if `is_legacy`. */
static void try_opcodes(const uint8_t *prefix, size_t length, bool is_legacy)
{
    uint8_t bytes[2 * MAX_INSTRUCTION_LENGTH] = {0};
    memcpy(bytes, prefix, length);
    for (unsigned opcode = 0; opcode < 256; opcode++) {
        for (unsigned modrm = 0; modrm < 256; modrm++) {
            memcpy(bytes + length, (uint8_t[]){opcode, modrm, 8}, 3);
            if (modrm % 8 == 4 ? modrm < 0x40 || modrm >= 0xc0 : is_legacy && modrm >= 0xc0)
                try_bytes(bytes);
        }
    }
}

static void try_legacy_encodings(void)
{
    static const char *const prefixes[] = {"",     "\x66",     "\xf2",     "\xf3",
                                           "\x48", "\x66\x48", "\xf2\x48", "\xf3\x48"};
    static const char *const maps[] = {"", "\x0f", "\x0f\x38", "\x0f\x3a"};
    for (size_t i = 0; i < COUNT_OF(prefixes) * COUNT_OF(maps); i++) {
        char start[8];
        char *end = stpcpy(stpcpy(start, prefixes[i / COUNT_OF(maps)]), maps[i % COUNT_OF(maps)]);
        try_opcodes((const uint8_t *)start, end - start, true);
    }
}

static void try_vector_encodings(void)
{
    /* The bits of `choice` give the implied prefix, the width and the length. */
    for (unsigned choice = 0; choice < 24; choice++) {
        unsigned middle = (choice & 3) | (choice & 4) << 5 | 0x78, length = choice / 8;
        for (unsigned map = 1; map <= 10; map++) {
            if (length < 2 && (map <= 3 || map >= 8))
                try_opcodes((uint8_t[]){map >= 8 ? 0x8f : 0xc4, 0xe0 | map, middle | length << 2}, 3, false);
            for (unsigned mask = 0; mask < 2 && map <= 6; mask++)
                try_opcodes((uint8_t[]){0x62, 0xf0 | map, middle | 4, length << 5 | 8 | mask}, 4, false);
        }
    }
}

TEST(every_encoding_admits_what_it_writes)
{
    struct error error;
    sweep.decoder = decoder_create(&error);
    sweep.lifter = lifter_create(&error);
    try_legacy_encodings();
    try_vector_encodings();
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        if (!sweep.was_met[i] && ++sweep.failures)
            print_error("%s was not met\n", writers[i].name);
    assert_int_equal(sweep.failures, 0);
    assert_true(sweep.stores > 5000);
    lifter_free(sweep.lifter);
    decoder_free(sweep.decoder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_encoding_admits_what_it_writes)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
