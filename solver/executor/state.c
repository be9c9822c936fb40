/* Making and copying states, and what they assume. */
#include "solver/executor/state.h"

#include <elf.h>
#include <sys/mman.h>

enum {
    STACK_SIZE = 8 << 20,
    KERNEL_DATA_SIZE = 8 * PAGE_BYTES, /* under the vDSO */
};

struct state *state_create(struct world *world, const struct guide *guide)
{
    struct state *state = malloc(sizeof *state);
    if (!state)
        return NULL;
    *state = (struct state){world, guide, constraints_empty(&world->reasoner),
                            space_empty(&world->reasoner.terms)};
    kernel_start(world, &state->kernel);
    if (!array_push(&state->threads, (struct symbolic_thread){world->launch->pid})) {
        state_free(state);
        return NULL;
    }
    registers_of(state)[R_X87_CONTROL] = number_value(X87_CONTROL_DEFAULT);
    registers_of(state)[R_MXCSR] = number_value(MXCSR_DEFAULT);
    return state;
}

#define copy_array(copy, original)                                                                           \
    (memset(copy, 0, sizeof *(copy)), array_append(copy, (original)->items, (original)->count))

struct state *state_copy(struct state *state)
{
    struct state *copy = malloc(sizeof *copy);
    if ((terms_of(state)->failed |= !copy)) {
        free(copy);
        return NULL;
    }
    *copy = *state;
    copy->constraints = constraints_copy(&state->constraints);
    copy->space = space_copy(&state->space);
    bool is_whole = kernel_copy(&copy->kernel, &state->kernel);
    is_whole &= copy_array(&copy->saved, &state->saved);
    is_whole &= copy_array(&copy->open_accesses, &state->open_accesses);
    is_whole &= copy_array(&copy->threads, &state->threads);
    for (size_t i = 0; i < copy->threads.count; i++)
        is_whole &= copy_array(&copy->threads.items[i].calls, &state->threads.items[i].calls);
    if (!(terms_of(state)->failed |= !is_whole))
        return copy;
    state_free(copy);
    return NULL;
}

void state_free(struct state *state)
{
    if (!state)
        return;
    constraints_free(&state->constraints);
    space_free(&state->space);
    kernel_free(&state->kernel);
    array_for_each (thread, &state->threads)
        array_free(&thread->calls);
    array_free(&state->threads);
    array_free(&state->saved);
    array_free(&state->open_accesses);
    free(state);
}

static void map_segment(struct state *state, const struct installed *file, const Elf64_Phdr *segment,
                        uint64_t bias)
{
    uint64_t start = bias + segment->p_vaddr, slack = start % PAGE_BYTES;
    uint64_t file_end = segment->p_offset + segment->p_filesz;
    unsigned protection =
        PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) | (segment->p_flags & PF_X ? PROT_EXEC : 0);
    space_map(&state->space,
              (struct area){start - slack, roundup(start + segment->p_memsz, PAGE_BYTES), protection,
                            BACKED_BY_BYTES, file->bytes,
                            segment->p_memsz > segment->p_filesz ? MIN(file_end, file->size) : file->size,
                            .offset = segment->p_offset - slack});
}

/* As execve does. Leaves the thread at its entry point. */
static bool map_module(struct state *state, const struct launch_module *module, struct error *error)
{
    const struct installed *file = world_module(state->world, module, error);
    if (!file)
        return false;
    struct cursor headers = image_program_headers(cursor_over(file->bytes, file->size));
    if (!headers.left)
        return FAIL(error, "%s is not an x86-64 program", module->path);
    uint64_t bias = 0;
    bool is_first = true;
    for (Elf64_Phdr segment; cursor_read(&headers, &segment, sizeof segment);) {
        if (segment.p_type != PT_LOAD)
            continue;
        if (is_first)
            bias = module->start - (segment.p_vaddr & -PAGE_BYTES);
        is_first = false;
        map_segment(state, file, &segment, bias);
    }
    running_thread(state)->pc = bias + ((const Elf64_Ehdr *)file->bytes)->e_entry;
    return true;
}

static void write_string(struct state *state, const struct launch_string *string, uint32_t source)
{
    size_t known = strlen(string->known);
    space_write(&state->space, string->address, string->known, known);
    for (size_t i = known; i < string->length; i++) {
        struct value byte = term_input_byte(terms_of(state), source, i);
        knowledge_edit(&state->constraints, byte.term)->excluded.words[0] = 1; /* no NUL */
        space_store(&state->space, string->address + i, 1, byte);
    }
}

static void build_stack(struct state *state, const struct launch *launch)
{
    struct space *space = &state->space;
    const char *program = launch->modules.items[0].path;
    uint64_t name = launch_auxiliary(launch, AT_EXECFN),
             top = roundup(name + strlen(program) + 9, PAGE_BYTES);
    uint64_t at = launch->stack_pointer;
    space_map(space, (struct area){(at - STACK_SIZE) & -PAGE_BYTES, top, PROT_READ | PROT_WRITE});
    space_write(space, name, program, strlen(program));
    space_write(space, launch_auxiliary(launch, AT_PLATFORM), "x86_64", strlen("x86_64"));
    space_write(space, launch_auxiliary(launch, AT_RANDOM), launch->salt, sizeof launch->salt);
    registers_of(state)[R_RSP] = number_value(at);
    space_store(space, at, 8, number_value(launch->argument_count));
    for (size_t i = 0; i < launch->strings.count; i++) {
        const struct launch_string *string = &launch->strings.items[i];
        space_store(space, at + 8 * (1 + i + (i >= launch->argument_count)), 8,
                    number_value(string->address));
        write_string(state, string, SOURCE_INPUT + i);
    }
    space_write(space, at + 8 * (launch->strings.count + 3), launch->auxv.items, launch->auxv.count);
}

struct state *state_launch(struct world *world, const struct guide *guide, struct error *error)
{
    const struct launch *launch = world->launch;
    struct state *state = state_create(world, guide);
    if (!state) {
        error_set(error, "out of memory");
        return NULL;
    }
    uint64_t vdso = launch_auxiliary(launch, AT_SYSINFO_EHDR) & -PAGE_BYTES,
             loader = launch_auxiliary(launch, AT_BASE);
    if (vdso) {
        space_map(&state->space, (struct area){vdso - KERNEL_DATA_SIZE, vdso, PROT_READ, BACKED_BY_KERNEL});
        space_map(&state->space,
                  (struct area){vdso, vdso + roundup(launch->vdso.count, PAGE_BYTES), PROT_READ | PROT_EXEC,
                                BACKED_BY_BYTES, launch->vdso.items, launch->vdso.count});
    }
    build_stack(state, launch);
    const struct launch_module *interpreter = loader ? launch_module_at(launch, loader) : NULL;
    if (map_module(state, launch->modules.items, error) &&
        (!interpreter || map_module(state, interpreter, error)))
        return state;
    state_free(state);
    return NULL;
}

struct value state_variable(struct state *state, enum source source, unsigned width, uint64_t favourite)
{
    uint64_t index = state->variable_count++;
    return term_variable(terms_of(state), source, index, width,
                         source == SOURCE_CHANCE ? mix_hash(1, index) : favourite);
}

static void give_up(struct state *state, enum stop stop, bool blames_trouble)
{
    if (stop == STOP_STALL ? state->world->reasoner.hasty_effort : state->is_lenient) {
        state->ignored_conflicts++;
    } else if (!state->stop) {
        state->stop = stop;
        state->blames_trouble = blames_trouble;
    }
}

void state_fault(struct state *state, int signal)
{
    if (!state->stop && !state->is_lenient)
        state->signal = signal;
    give_up(state, STOP_FAULT, false);
}

void state_assume(struct state *state, struct value value, uint64_t number)
{
    if (!constraints_assume(&state->constraints, value, number))
        give_up(state, STOP_CONFLICT, false);
}

void state_choose(struct state *state, struct value truth)
{
    if (truth.term && !state->stop)
        state->guide->fork(state->guide->context, state, state_not(state, truth));
    state_assume(state, truth, 1);
}

bool state_settle(struct state *state)
{
    for (enum verdict verdict;
         !state->stop && (verdict = constraints_settle(&state->constraints)) != SATISFIED;) {
        give_up(state, verdict == IMPOSSIBLE ? STOP_CONFLICT : STOP_STALL, true);
        if (!state->stop && !constraints_abandon(&state->constraints))
            state->stop = STOP_STALL;
    }
    return !state->stop;
}

bool state_recall(struct state *state, slot source, uint64_t *number)
{
    if (source == NO_SLOT || !state->guide->recall)
        return false;
    struct value value = slot_value(state, source);
    *number = value.number;
    if (!value.term || source < FIRST_TEMPORARY)
        return !value.term ||
               (source < R_GENERAL_COUNT && state->guide->recall(state->guide->context, source, number));
    const struct uop *uop = state->code->lifted->meaning.uops;
    while (uop->result != source && uop->kind != UOP_EVALUATE)
        uop++;
    uint64_t operands[3] = {0};
    const slot sources[] = {uop->a, uop->b, uop->c};
    for (unsigned i = 0; i < 3; i++)
        if (uop->kind != UOP_APPLY || (i < operation_arity(uop->operation) && sources[i] != NO_SLOT &&
                                       !state_recall(state, sources[i], &operands[i])))
            return false;
    *number = operation_evaluate(uop->operation, uop->size, operands[0], operands[1], operands[2]);
    return true;
}

bool state_take_key(struct state *state, struct value value, slot source, uint64_t *number)
{
    const struct guide *guide = state->guide;
    if (!guide->tell_key || !guide->tell_key(guide->context, state, value, source, number))
        return false;
    if (!constraints_pretend(&state->constraints, value, *number))
        give_up(state, STOP_CONFLICT, false);
    return true;
}

uint64_t state_pin(struct state *state, struct value value, slot source)
{
    value = constraints_narrow(&state->constraints, value);
    uint64_t number = value.number;
    if (!value.term)
        return number;
    bool is_recalled = state_recall(state, source, &number) &&
                       !same_value(state_with(state, OP_EQUAL, value, number), number_value(0));
    if (!is_recalled)
        number = state_settle(state) ? constraints_evaluate(&state->constraints, value) : 0;
    if (!is_recalled || !state->guide->recalls_exactly)
        state_choose(state, state_with(state, OP_EQUAL, value, number));
    state->constraints.is_recalling = is_recalled;
    state_assume(state, value, number);
    state->constraints.is_recalling = false;
    return number;
}
