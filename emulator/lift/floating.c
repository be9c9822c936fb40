/* Floating point in vector registers. It is defined to the last bit, so this processor runs each operation, a
 * lane at a time and under the program's own controls, once the operands are known. */
#include <string.h>
#include <xmmintrin.h>

#include "emulator/lift/vector.h"

enum {
    MXCSR_CONTROLS = 0xe040, /* rounding, and what becomes of denormals */
};

/* Of the operands that the instruction reads, in its own order. */
typedef uint64_t operation(double x, double y, double z);

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#define DEFINE(name, code, ...)                                                                              \
    static uint64_t run_##name(double x, double y, double z)                                                 \
    {                                                                                                        \
        uint64_t number = bits_of(x);                                                                        \
        __asm__ volatile(code : [x] "+x"(x), "+a"(number) : [y] "x"(y), [z] "x"(z) : "cc");                  \
        return __VA_ARGS__;                                                                                  \
    }

/* clang-format off */
#define UNARY(name) DEFINE(name, #name " %[x], %[x]", bits_of(x))
#define BINARY(name) DEFINE(name, #name " %[y], %[x]", bits_of(x))
#define TERNARY(name) DEFINE(name, "v" #name " %[z], %[y], %[x]", bits_of(x))
#define COMPARISON(name) DEFINE(name, #name " %[y], %[x]; lahf", number >> 8 & 0xff & STATUS_FLAGS)
#define FROM_INTEGER(name)                                                                                   \
    DEFINE(name##4, #name " %%eax, %[x]", bits_of(x)) DEFINE(name##8, #name " %%rax, %[x]", bits_of(x))
#define TO_INTEGER(name)                                                                                     \
    DEFINE(name##4, #name " %[x], %%eax", number) DEFINE(name##8, #name " %[x], %%rax", number)

/* A lane holds one double or two floats. */
#define ARITHMETIC(X)                                                                                        \
    X(add, BINARY, 2) X(sub, BINARY, 2) X(mul, BINARY, 2) X(div, BINARY, 2) X(min, BINARY, 2)                \
    X(max, BINARY, 2) X(sqrt, UNARY, 1) FUSED(X, fmadd) FUSED(X, fmsub) FUSED(X, fnmadd) FUSED(X, fnmsub)
#define FUSED(X, name) X(name##132, TERNARY, 3) X(name##213, TERNARY, 3) X(name##231, TERNARY, 3)
#define DEFINE_BOTH(name, KIND, arity) KIND(name##sd) KIND(name##ps)

ARITHMETIC(DEFINE_BOTH)
UNARY(cvtsd2ss) UNARY(cvtss2sd)
COMPARISON(comisd) COMPARISON(comiss)
FROM_INTEGER(cvtsi2sd) FROM_INTEGER(cvtsi2ss)
TO_INTEGER(cvttsd2si) TO_INTEGER(cvttss2si) TO_INTEGER(cvtsd2si) TO_INTEGER(cvtss2si)

#define FORM(name, run, arity, size, lanes) {#name, run_##run, arity, size, size, lanes},
#define FORMS(name, KIND, arity)                                                                             \
    FORM(name##sd, name##sd, arity, 8, 0) FORM(name##pd, name##sd, arity, 8, 2)                              \
    FORM(name##pd, name##sd, arity, 8, 4) FORM(name##ss, name##ps, arity, 4, 0)                              \
    FORM(name##ps, name##ps, arity, 8, 2) FORM(name##ps, name##ps, arity, 8, 4)
#define CONVERSION(name, run, from, to) {#name, run_##run, 1, from, to},
#define FORMS_FROM_INTEGER(name, to) CONVERSION(name, name##4, 4, to) CONVERSION(name, name##8, 8, to)
#define FORMS_TO_INTEGER(name, from) CONVERSION(name, name##4, from, 4) CONVERSION(name, name##8, from, 8)

static const struct floating_form {
    const char *name; /* without the "v" */
    operation *run;
    uint8_t arity;
    uint8_t from, to; /* the bytes of a lane that count; a comparison gives none */
    uint8_t lanes;    /* 0 for a scalar */
} forms[] = {
    ARITHMETIC(FORMS)
    CONVERSION(cvtsd2ss, cvtsd2ss, 8, 4) CONVERSION(cvtss2sd, cvtss2sd, 4, 8)
    FORMS_FROM_INTEGER(cvtsi2sd, 8) FORMS_FROM_INTEGER(cvtsi2ss, 4)
    FORMS_TO_INTEGER(cvttsd2si, 8) FORMS_TO_INTEGER(cvttss2si, 4)
    FORMS_TO_INTEGER(cvtsd2si, 8) FORMS_TO_INTEGER(cvtss2si, 4)
    {"comisd", run_comisd, 2, 8}, {"ucomisd", run_comisd, 2, 8},
    {"comiss", run_comiss, 2, 4}, {"ucomiss", run_comiss, 2, 4},
};
/* clang-format on */

const char *floating_name(size_t index)
{
    return index < COUNT_OF(forms) ? forms[index].name : NULL;
}

/* The inputs are the lanes of each operand in turn, and then MXCSR. */
static bool run_lanes(void *context, const uint64_t *inputs, uint64_t *outputs)
{
    const struct floating_form *form = context;
    size_t lanes = form->lanes ?: 1;
    unsigned own = _mm_getcsr(), controls = inputs[form->arity * lanes];
    /* An exception that is not masked may have kept the result from being stored. */
    if ((controls & MXCSR_DEFAULT) != MXCSR_DEFAULT || (form->arity == 3 && !__builtin_cpu_supports("fma")))
        return false;
    _mm_setcsr(MXCSR_DEFAULT | (controls & MXCSR_CONTROLS));
    for (size_t lane = 0; lane < lanes; lane++) {
        double operands[3] = {0};
        for (size_t i = 0; i < form->arity; i++)
            memcpy(&operands[i], &inputs[i * lanes + lane], form->from);
        outputs[lane] = form->run(operands[0], operands[1], operands[2]) & low_bits(8 * (form->to ?: 8));
    }
    _mm_setcsr(own);
    return true;
}

static bool fits(const struct builder *b, const struct floating_form *form)
{
    const struct instruction *instruction = b->instruction;
    const struct operand *first = b->operands, *last = &b->operands[instruction->operand_count - 1];
    return strcmp(instruction->name + (instruction->encoding == ENCODING_VEX), form->name) == 0 &&
           (!form->lanes || form->lanes == lane_count(b)) &&
           (first->kind != OPERAND_GENERAL || first->size == form->to) &&
           (last->kind == OPERAND_VECTOR || form->lanes || last->size == form->from);
}

static void put_results(struct builder *b, const struct floating_form *form, slot results)
{
    const struct operand *target = b->operands;
    if (!form->to) {
        set_packed_flags(b, results, STATUS_FLAGS);
    } else if (target->kind == OPERAND_GENERAL) {
        put(b, target, results);
    } else {
        /* A scalar keeps the rest of its first source. */
        struct vector value = get_vector(b, form->lanes || form->arity == 3 ? target : source_of(b, 0), 0);
        for (unsigned lane = 0; lane < (form->lanes ?: 1); lane++)
            value.lanes[lane] =
                form->to == 8 ? results + lane : inserted(b, value.lanes[lane], results, 0, 8 * form->to);
        put_vector(b, target, value, 0);
    }
}

bool lift_floating(struct builder *b)
{
    const struct instruction *instruction = b->instruction;
    /* EVEX can name a rounding mode of its own. */
    if (instruction->operand_count < 2 || instruction->encoding == ENCODING_EVEX)
        return false;
    const struct floating_form *form = forms;
    while (form < forms + COUNT_OF(forms) && !fits(b, form))
        form++;
    if (form == forms + COUNT_OF(forms))
        return false;
    struct evaluation *evaluation = &b->evaluation;
    *evaluation = (struct evaluation){run_lanes, (void *)form, .output_count = form->lanes ?: 1};
    for (size_t i = instruction->operand_count - form->arity; i < instruction->operand_count; i++) {
        struct vector value = get_vector(b, &b->operands[i], 0);
        for (unsigned lane = 0; lane < evaluation->output_count; lane++)
            evaluation->inputs[evaluation->input_count++] = truncated(b, value.lanes[lane], 8 * form->from);
    }
    evaluation->inputs[evaluation->input_count++] = R_MXCSR;
    put_results(b, form, emit_evaluation(b));
    b->lifted.may_raise = true;
    return true;
}
