/* The x87. Its arithmetic is defined to the last bit, so this processor runs each instruction on the whole
 * state, once that is known. Stack faults, precision and rounding then need no model. */
#include <string.h>

#include "base/xsave.h"
#include "emulator/lift/builder.h"

enum {
    /* The values of an evaluation, in and out, begin with the registers from R_X87_STATUS on. */
    AT_MEMORY = R_ALL_COUNT - R_X87_STATUS,
    AT_FLAGS = AT_MEMORY + 2,
    AT_CONTROL, /* only in */

    CONTROL_BITS = 0x1f3f,
    CONTROL_ALWAYS_SET = 0x40,
    EXCEPTIONS = 0x3f,
    REGISTER_FORM = 0xc0,
    STUB_SIZE = 4,
    STUBS_AN_OPCODE = 64 + 8,
};

/* Every instruction, followed by `ret`: for each opcode its register forms, and then those on (%rdi). */
extern const uint8_t x87_stubs[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\n"
        ".globl x87_stubs\n"
        ".hidden x87_stubs\n"
        "x87_stubs:\n"
        ".irp opcode, 0xd8, 0xd9, 0xda, 0xdb, 0xdc, 0xdd, 0xde, 0xdf\n"
        "  .irp member, 0, 1, 2, 3, 4, 5, 6, 7\n"
        "    .irp place, 0, 1, 2, 3, 4, 5, 6, 7\n"
        "      .byte \\opcode, 0xc0 + 8 * \\member + \\place; ret; int3\n"
        "    .endr\n"
        "  .endr\n"
        "  .irp member, 0, 1, 2, 3, 4, 5, 6, 7\n"
        "    .byte \\opcode, 8 * \\member + 7; ret; int3\n"
        "  .endr\n"
        ".endr\n"
        ".popsection");

struct fxsave_area {
    _Alignas(16) uint8_t bytes[XSAVE_HEADER];
};

static void put_register(struct fxsave_area *area, unsigned reg, uint64_t value)
{
    struct xsave_place place = xsave_place_of(reg, sizeof *area, 0);
    memcpy(area->bytes + place.offset, &value, place.size);
}

/* An exception that is not masked would trap here, or have kept a result from being stored. */
static bool has_exception(uint64_t control, uint64_t status)
{
    return status & ~control & EXCEPTIONS;
}

static bool run_stub(void *stub, const uint64_t *inputs, uint64_t *outputs)
{
    uint64_t control = inputs[AT_CONTROL], memory[2] = {inputs[AT_MEMORY], inputs[AT_MEMORY + 1]};
    if (!(control & CONTROL_ALWAYS_SET) || has_exception(control, inputs[0]))
        return false;
    struct fxsave_area own, state = {0};
    put_register(&state, R_X87_CONTROL, control);
    for (unsigned i = 0; i < AT_MEMORY; i++)
        put_register(&state, R_X87_STATUS + i, inputs[i]);
    uint16_t flags = inputs[AT_FLAGS] << 8;
    /* The call must spare the red zone. */
    __asm__ volatile("fxsave64 (%[own]); fxrstor64 (%[state]); sahf\n"
                     "lea -128(%%rsp), %%rsp; call *%[stub]; lea 128(%%rsp), %%rsp\n"
                     "lahf; fxsave64 (%[state]); fxrstor64 (%[own])"
                     : "+a"(flags)
                     : [own] "S"(&own), [state] "d"(&state), [stub] "c"(stub), "D"(memory)
                     : "cc", "memory");
    for (unsigned i = 0; i < AT_MEMORY; i++)
        xsave_read(state.bytes, sizeof state, 0, R_X87_STATUS + i, &outputs[i]);
    memcpy(outputs + AT_MEMORY, memory, sizeof memory);
    outputs[AT_FLAGS] = flags >> 8 & (FLAG_CARRY | FLAG_PARITY | FLAG_ZERO);
    return !has_exception(control, outputs[0]);
}

static const uint8_t *stub_of(const struct instruction *instruction)
{
    unsigned modrm = instruction->modrm;
    size_t form = modrm >= REGISTER_FORM ? modrm - REGISTER_FORM : 64 + modrm / 8 % 8;
    return x87_stubs + STUB_SIZE * ((size_t)instruction->opcode % 8 * STUBS_AN_OPCODE + form);
}

/* Only those that it reads, since others may be undefined. */
static slot flags_read(struct builder *b)
{
    static const uint8_t conditions[] = {IF_CARRY, IF_PARITY, IF_ZERO};
    slot packed = constant(b, 0);
    for (size_t i = 0; i < COUNT_OF(conditions); i++) {
        unsigned flag = flags_of_condition(conditions[i]);
        if (b->instruction->flags_read & flag)
            packed = inserted(b, packed, holds(b, conditions[i]), __builtin_ctz(flag), 1);
    }
    return packed;
}

static bool is_named(const struct builder *b, const char *name)
{
    return strcmp(b->instruction->name, name) == 0;
}

static void evaluate(struct builder *b)
{
    const struct effect *memory = b->instruction->effects;
    while (memory < b->instruction->effects + b->instruction->effect_count &&
           memory->operand.kind != OPERAND_MEMORY)
        memory++;
    unsigned size = b->instruction->modrm < REGISTER_FORM ? memory->operand.size : 0;
    struct place place = size ? place_of(b, &memory->operand) : (struct place){0};
    b->evaluation = (struct evaluation){run_stub, (void *)stub_of(b->instruction),
                                        .input_count = AT_CONTROL + 1, .output_count = AT_CONTROL};
    slot *inputs = b->evaluation.inputs;
    for (unsigned i = 0; i < AT_MEMORY; i++)
        inputs[i] = R_X87_STATUS + i;
    for (unsigned lane = 0; lane < 2; lane++)
        inputs[AT_MEMORY + lane] =
            8 * lane < size && memory->reads ? load(b, place, lane, MIN(size - 8 * lane, 8)) : constant(b, 0);
    inputs[AT_FLAGS] = flags_read(b);
    inputs[AT_CONTROL] = R_X87_CONTROL;

    slot results = emit_evaluation(b);
    for (unsigned i = 0; i < AT_MEMORY; i++)
        set(b, R_X87_STATUS + i, results + i);
    for (unsigned lane = 0; 8 * lane < size && memory->writes; lane++)
        store(b, place, lane, MIN(size - 8 * lane, 8), results + AT_MEMORY + lane);
    if (b->instruction->flags_written & FLAG_CARRY)
        set_packed_flags(b, results + AT_FLAGS, STATUS_FLAGS);
    if (is_named(b, "fldcw"))
        set(b, R_X87_CONTROL,
            apply3(b, OP_BLEND, 16, inputs[AT_MEMORY], constant(b, CONTROL_ALWAYS_SET),
                   constant(b, CONTROL_BITS)));
    if (is_named(b, "fninit"))
        set(b, R_X87_CONTROL, constant(b, X87_CONTROL_DEFAULT));
}

void forget_x87(struct builder *b)
{
    for (unsigned reg = R_X87_STATUS; reg < R_ALL_COUNT; reg++)
        set(b, reg, unknown(b, 64));
}

void lift_x87(struct builder *b)
{
    if (is_named(b, "fnstcw") || is_named(b, "fnstsw")) {
        b->lifted.is_modelled = true;
        put(b, &b->operands[0], is_named(b, "fnstcw") ? R_X87_CONTROL : R_X87_STATUS);
    } else if (!b->instruction->needs_saved_state) {
        evaluate(b);
    } else {
        lift_unmodelled(b);
        forget_x87(b);
        /* Those that load or store the environment. */
        if (b->instruction->modrm < REGISTER_FORM)
            set(b, R_X87_CONTROL, unknown(b, 16));
    }
}
