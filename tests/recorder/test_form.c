/* A form that is remembered must be what decoding would give. */
#include "base/util.h"
#include "recorder/translate/policy.h"
#include "tests/unit.h"
#include "translator/decoded.h"

enum {
    ROUNDS = 60000,
    VARIANTS = 6,
    SIZE = 32,
};

static struct forms remembering, forgetting;

static void assert_same(const struct form *known, const struct form *fresh)
{
    assert_int_equal(!known, !fresh);
    if (!known || !fresh)
        return;
    assert_ptr_equal(known->refusal, fresh->refusal);
    assert_int_equal(known->length, fresh->length);
    assert_int_equal(known->flow, fresh->flow);
    assert_int_equal(known->used, fresh->used);
    assert_int_equal(known->written, fresh->written);
    assert_int_equal(known->value_count, fresh->value_count);
    assert_memory_equal(remembering.values.items + known->first_value,
                        forgetting.values.items + fresh->first_value,
                        known->value_count * sizeof(struct logged_value));
}

static void assert_true_operand(const struct form *form, const uint8_t *bytes)
{
    struct decoded decoded;
    assert_true(decode_instruction(bytes, SIZE, &decoded));
    for_each_operand (operand, &decoded) {
        if (decoded.instruction.meta.category == ZYDIS_CATEGORY_WIDENOP ||
            operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
            (!is_explicit_memory(operand) && !operand->mem.disp.has_displacement))
            continue;
        /* Zydis 4.0 sees this base where a needless REX.B stands before a 32-bit address that has none. */
        if (operand->mem.base == ZYDIS_REGISTER_R13D && !decoded.instruction.raw.modrm.mod)
            continue;
        assert_int_equal(form->operand.base, general_register(operand->mem.base));
        assert_int_equal(form->operand.index, general_register(operand->mem.index));
        assert_int_equal(form->operand.displacement + read_field(bytes, form->displacement),
                         operand->mem.disp.value);
    }
    if (decoded.instruction.raw.imm[0].is_relative)
        assert_int_equal(read_field(bytes, form->immediate), decoded.instruction.raw.imm[0].value.s);
}

static void randomise_from(uint8_t *bytes, size_t start, uint64_t *seed)
{
    for (size_t i = start; i < SIZE; i++)
        bytes[i] = random_next(seed);
}

TEST(instructions_that_begin_alike_are_told_apart)
{
    static const char *const starts[] = {
        "",     "\x48", "\x66",     "\x0f",         "\x0f\x0f",         "\xf3\x4c\x0f",
        "\x67", "\xc5", "\xc4\xe3", "\x62\xf1\x7c", "\x62\xf2\xfd\x48", "\x8f"};
    uint64_t seed = 1;
    unsigned valid = 0;
    forms_init(&remembering, (struct logging){LOG_ALL});
    forms_init(&forgetting, (struct logging){LOG_ALL});
    for (int round = 0; round < ROUNDS; round++) {
        uint8_t bytes[SIZE];
        const char *start = starts[round % COUNT_OF(starts)];
        randomise_from(bytes, stpcpy((char *)bytes, start) - (char *)bytes, &seed);
        for (int variant = 0; variant < VARIANTS; variant++) {
            size_t size = variant % 3 ? SIZE : 1 + random_next(&seed) % 8;
            map_clear(&forgetting.cache.by_head);
            forgetting.cache.all.count = forgetting.values.count = 0;
            assert_true(forms_reserve(&remembering, 1) && forms_reserve(&forgetting, 1));
            const struct form *form = form_of(&remembering.cache, bytes, size);
            assert_same(form, form_of(&forgetting.cache, bytes, size));
            if (form)
                assert_true_operand(form, bytes);
            valid += form != NULL;
            randomise_from(bytes, 1 + random_next(&seed) % 8, &seed);
        }
    }
    assert_true(valid > ROUNDS && remembering.cache.all.count < valid * 3 / 4);
    forms_free(&remembering);
    forms_free(&forgetting);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(instructions_that_begin_alike_are_told_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
