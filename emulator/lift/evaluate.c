#include "emulator/lift/evaluate.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unicorn/unicorn.h>

#include "base/array.h"
#include "emulator/lift/vector.h"

enum {
    OPERAND_ADDRESS = 0x1000,
    CODE_ADDRESS = 0x2000,
    CODE_SIZE = 4 << 20,
    CODE_STRIDE = 32,
    MAX_VALUES = 4,
};

/* `precision` is the size of the floating-point numbers that it reads or rounds to, or 0. */
static const struct safe_form {
    const char *name;
    uint8_t precision;
} safe_forms[] = {
    {"cmpsd", 8},    {"cmpss", 4},    {"roundsd", 8}, {"pcmpistri", 0}, {"pmullw", 0},   {"pmulld", 0},
    {"pmuludq", 0},  {"pmaddwd", 0},  {"psadbw", 0},  {"psrad", 0},     {"psraw", 0},    {"packuswb", 0},
    {"packsswb", 0}, {"packssdw", 0}, {"psubusb", 0}, {"psubusw", 0},   {"paddusb", 0},  {"pminsd", 0},
    {"pmaxsd", 0},   {"pminsw", 0},   {"pmaxsw", 0},  {"pmovzxbw", 0},  {"pmovzxbd", 0}, {"pmovzxwd", 0},
    {"pmovzxdq", 0}, {"pmovsxdq", 0}, {"crc32", 0},
};

/* A register or the memory operand, of which `size` bytes count. */
struct unicorn_value {
    enum operand_kind kind;
    uint8_t number, size;
};

struct job {
    struct evaluator *evaluator;
    uint8_t bytes[MAX_INSTRUCTION_LENGTH];
    size_t length;
    uint64_t address; /* in Unicorn */
    unsigned precision;
    struct unicorn_value inputs[MAX_VALUES], output;
    size_t input_count;
    bool is_placed;
};

#define FUNCTIONS(X) X(close) X(emu_start) X(mem_map) X(mem_write) X(open) X(reg_read) X(reg_write) X(ctl)

/* Loading it would take as long as the rest of a command's start, so that waits until it is needed. */
static struct {
#define DECLARE(name) __typeof__(uc_##name) *(name);
    FUNCTIONS(DECLARE)
    bool is_loaded;
} unicorn;

static void load_unicorn(void)
{
    void *library = dlopen("libunicorn.so.2", RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return;
    unicorn.is_loaded = true;
#define FIND(name) unicorn.is_loaded &= (unicorn.name = dlsym(library, "uc_" #name)) != NULL;
    FUNCTIONS(FIND)
    dlclose(library);
}

struct evaluator {
    uc_engine *engine;
    bool was_tried;
    ARRAY(struct job *) jobs;
};

struct evaluator *evaluator_create(void)
{
    return calloc(1, sizeof(struct evaluator));
}

void evaluator_free(struct evaluator *evaluator)
{
    if (!evaluator)
        return;
    if (evaluator->engine)
        unicorn.close(evaluator->engine);
    array_for_each (job, &evaluator->jobs)
        free(*job);
    array_free(&evaluator->jobs);
    free(evaluator);
}

const char *evaluated_name(size_t index)
{
    return index < COUNT_OF(safe_forms) ? safe_forms[index].name : NULL;
}

/* Unicorn ends the process if it cannot map its code buffer. */
static bool has_room_for_unicorn(void)
{
    size_t size = (size_t)(1024 + 64) << 20;
    void *probe = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return probe != MAP_FAILED && munmap(probe, size) == 0;
}

static uc_engine *engine_of(struct evaluator *evaluator)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_unicorn);
    uc_engine *engine;
    if (!evaluator->was_tried && unicorn.is_loaded && has_room_for_unicorn() &&
        !unicorn.open(UC_ARCH_X86, UC_MODE_64, &engine)) {
        if (unicorn.ctl(engine, UC_CTL_WRITE(UC_CTL_CPU_MODEL, 1), UC_CPU_X86_HASWELL) ||
            unicorn.mem_map(engine, OPERAND_ADDRESS, CODE_ADDRESS - OPERAND_ADDRESS,
                            UC_PROT_READ | UC_PROT_WRITE) ||
            unicorn.mem_map(engine, CODE_ADDRESS, CODE_SIZE, UC_PROT_ALL))
            unicorn.close(engine);
        else
            evaluator->engine = engine;
    }
    evaluator->was_tried = true;
    return evaluator->engine;
}

static int unicorn_register(struct unicorn_value value)
{
    static const int general[8] = {UC_X86_REG_RAX, UC_X86_REG_RCX, UC_X86_REG_RDX, UC_X86_REG_RBX,
                                   UC_X86_REG_RSP, UC_X86_REG_RBP, UC_X86_REG_RSI, UC_X86_REG_RDI};
    return value.kind == OPERAND_VECTOR ? UC_X86_REG_XMM0 + value.number
           : value.number < 8           ? general[value.number]
                                        : UC_X86_REG_R8 + value.number - 8;
}

static unsigned lanes_of(struct unicorn_value value)
{
    return (value.size + 7) / 8;
}

/* Unicorn does not pick among NaNs as the CPU does. */
static bool has_nan(const uint64_t *lanes, struct unicorn_value value, unsigned precision)
{
    uint64_t infinity = precision == 8 ? UINT64_C(0x7ff) << 52 : UINT64_C(0xff) << 23;
    for (unsigned at = 0; precision && value.kind != OPERAND_GENERAL && at < MIN(value.size, 16u);
         at += precision)
        if ((lanes[at / 8] >> at % 8 * 8 & low_bits(8 * precision - 1)) > infinity)
            return true;
    return false;
}

static bool give_inputs(uc_engine *engine, const struct job *job, const uint64_t *inputs)
{
    for (const struct unicorn_value *input = job->inputs; input < job->inputs + job->input_count; input++) {
        uint64_t lanes[2] = {inputs[0], lanes_of(*input) > 1 ? inputs[1] : 0};
        inputs += lanes_of(*input);
        if (has_nan(lanes, *input, job->precision) ||
            (input->kind == OPERAND_MEMORY ? unicorn.mem_write(engine, OPERAND_ADDRESS, lanes, sizeof lanes)
                                           : unicorn.reg_write(engine, unicorn_register(*input), lanes)))
            return false;
    }
    return !job->precision || *inputs == MXCSR_DEFAULT;
}

static bool run_job(void *context, const uint64_t *inputs, uint64_t *outputs)
{
    struct job *job = context;
    uc_engine *engine = engine_of(job->evaluator);
    if (!engine || !give_inputs(engine, job, inputs))
        return false;
    /* Stopping at `hlt` keeps the translation, which stopping at an address throws away. */
    const uint8_t halt = 0xf4;
    if (!job->is_placed && (unicorn.mem_write(engine, job->address, job->bytes, job->length) ||
                            unicorn.mem_write(engine, job->address + job->length, &halt, 1)))
        return false;
    job->is_placed = true;
    uint64_t lanes[2] = {0}, flags = 0;
    if (unicorn.emu_start(engine, job->address, 0, 0, 0) ||
        unicorn.reg_read(engine, UC_X86_REG_EFLAGS, &flags) ||
        (job->output.size && unicorn.reg_read(engine, unicorn_register(job->output), lanes)) ||
        has_nan(lanes, job->output, job->precision))
        return false;
    for (unsigned lane = 0; lane < lanes_of(job->output); lane++)
        *outputs++ = lanes[lane];
    *outputs = flags;
    return true;
}

/* Scalar instructions touch only the lowest element, and the rest is often unknown. */
static struct unicorn_value value_of(const struct operand *operand, const struct safe_form *form)
{
    struct unicorn_value value = {operand->kind, operand->number, operand->size};
    if (operand->kind == OPERAND_VECTOR && form->precision)
        value.size = form->precision;
    return value;
}

static void add_input(struct builder *b, struct job *job, const struct operand *operand,
                      const struct safe_form *form)
{
    struct unicorn_value value = job->inputs[job->input_count++] = value_of(operand, form);
    struct vector lanes = get_vector(b, operand, 0);
    for (unsigned lane = 0; lane < lanes_of(value); lane++)
        b->evaluation.inputs[b->evaluation.input_count++] =
            truncated(b, lanes.lanes[lane], 8 * MIN(value.size, 8));
}

static bool plan(struct builder *b, struct job *job, const struct safe_form *form)
{
    const struct instruction *instruction = b->instruction;
    const struct operand *output = NULL;
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        if (effect->operand.kind == OPERAND_OTHER || effect->operand.kind == OPERAND_IMMEDIATE)
            continue;
        if (effect->operand.is_high_byte || job->input_count == MAX_VALUES)
            return false;
        if (effect->reads)
            add_input(b, job, &effect->operand, form);
        if (effect->writes)
            job->output = value_of(output = &effect->operand, form);
    }
    if (form->precision)
        b->evaluation.inputs[b->evaluation.input_count++] = R_MXCSR;
    b->evaluation.output_count = lanes_of(job->output) + 1;
    slot results = emit_evaluation(b);
    b->lifted.may_raise = form->precision;
    if (instruction->flags_written)
        set_packed_flags(b, results + lanes_of(job->output), STATUS_FLAGS);
    if (output && output->kind == OPERAND_GENERAL)
        put(b, output, results);
    for (unsigned lane = 0; output && output->kind == OPERAND_VECTOR && lane < lanes_of(job->output);
         lane++) {
        slot target = R_LANE(output->number, lane);
        set(b, target, inserted(b, target, results + lane, 0, 8 * MIN(job->output.size, 8)));
    }
    return true;
}

bool lift_evaluated(struct evaluator *evaluator, struct decoder *decoder, struct builder *b,
                    const uint8_t *bytes)
{
    const struct safe_form *form = safe_forms;
    while (form < safe_forms + COUNT_OF(safe_forms) && strcmp(form->name, b->instruction->name) != 0)
        form++;
    if (form == safe_forms + COUNT_OF(safe_forms) || evaluator->jobs.count == CODE_SIZE / CODE_STRIDE)
        return false;
    AUTO_FREE struct job *job = malloc(sizeof *job);
    if (!job)
        return false;
    *job = (struct job){evaluator, .length = b->instruction->length, .precision = form->precision,
                        .address = CODE_ADDRESS + CODE_STRIDE * evaluator->jobs.count};
    memcpy(job->bytes, bytes, job->length);
    if (!decode_with_operand_at(decoder, job->bytes, &job->length, OPERAND_ADDRESS) || !plan(b, job, form) ||
        !array_push(&evaluator->jobs, job))
        return false;
    b->evaluation.function = run_job;
    b->evaluation.context = TAKE(job);
    return true;
}
