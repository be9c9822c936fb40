/* Possible values, from a solved window. */
#include "libreverse/handle.h"
#include "solver/reproduce/window.h"

bool rv_solve(rv_history *handle, rv_position start, const rv_solver_options *options, rv_error *error)
{
    struct solver_options ours = solver_options_of(options);
    struct error cause = {"out of memory"};
    if (history_is_replayed(handle->history))
        return pass_error(error,
                          &(struct error){"the run was replayed, so there is nothing to solve; the solver "
                                          "works on the ring, with --no-replay"});
    struct window *window =
        window_solve(handle->history, window_start(handle->history, step_at(handle, start)), &ours, &cause);
    if (!window || !has_reached_failure(window->state, &window->recording.follower, &cause) ||
        !window_show(window)) {
        window_free(window);
        return pass_error(error, &cause);
    }
    window_free(handle->window);
    handle->window = window;
    return true;
}

bool rv_get_solution(const rv_history *handle, rv_solution *solution)
{
    const struct window *window = handle->window;
    if (window)
        *solution = (rv_solution){position_of(handle, window->recording.first_step),
                                  window->state->ignored_conflicts, !window->ignores_core};
    return window;
}

static struct partial_value complete(struct window *window, struct partial_value partial, struct value value)
{
    return (struct partial_value){partial.value | (window_evaluate(window, value) & ~partial.known),
                                  UINT64_MAX, partial.exact, RV_SOLVED};
}

static bool lacks_bits(const rv_history *handle, struct partial_value partial)
{
    return handle->window && handle->least_trust <= RV_POSSIBLE && partial.known != UINT64_MAX;
}

struct partial_value possible_register(rv_history *handle, uint32_t thread, unsigned reg, step_id step)
{
    struct partial_value partial = history_register(handle->history, thread, reg, step);
    struct value value;
    return reg < R_COUNT && lacks_bits(handle, partial) &&
                   window_register(handle->window, thread, reg, step, &value)
               ? complete(handle->window, partial, value)
               : partial;
}

struct partial_value possible_memory(rv_history *handle, step_id step, uint64_t address, unsigned size)
{
    struct partial_value partial = history_memory(handle->history, step, address, size);
    struct value value;
    return lacks_bits(handle, partial) && window_memory(handle->window, step, address, size, &value)
               ? complete(handle->window, partial, value)
               : partial;
}

static bool value_of_operand(rv_history *handle, const rv_operand *operand, bool is_signed,
                             struct value *value);

static bool value_of_bits(rv_history *handle, const rv_operand *bits, bool is_signed, struct value *value)
{
    unsigned offset = bits->place % 8;
    rv_operand bytes = {RV_OPERAND_MEMORY, bits->position, bits->tid, bits->place / 8,
                        (offset + bits->size + 7) / 8};
    if (bits->size - 1 >= 64 || !value_of_operand(handle, &bytes, false, value))
        return false;
    struct terms *terms = &handle->window->world.reasoner.terms;
    *value = term_slice(terms, *value, offset, bits->size);
    if (is_signed)
        *value = term_apply(terms, OP_SIGN_EXTEND, 64, *value, number_value(bits->size), *value);
    return true;
}

static bool value_of_operand(rv_history *handle, const rv_operand *operand, bool is_signed,
                             struct value *value)
{
    struct window *window = handle->window;
    step_id step = step_at(handle, operand->position);
    uint32_t thread;
    *value = number_value(operand->place);
    if (operand->kind == RV_OPERAND_NUMBER)
        return true;
    if (operand->kind == RV_OPERAND_BITS)
        return value_of_bits(handle, operand, is_signed, value);
    if (operand->size - 1 >= 8 || !is_position(handle, operand->position))
        return false;
    if (operand->kind == RV_OPERAND_MEMORY &&
        window_memory(window, step, operand->place, operand->size, value))
        *value = window_blend(window, history_memory(handle->history, step, operand->place, operand->size),
                              *value);
    else if (operand->kind == RV_OPERAND_REGISTER && operand->place < R_COUNT &&
             find_thread(handle, operand->tid, &thread) &&
             window_register(window, thread, operand->place, step, value))
        *value =
            window_blend(window, history_register(handle->history, thread, operand->place, step), *value);
    else
        return false;
    struct terms *terms = &window->world.reasoner.terms;
    *value = is_signed
                 ? term_apply(terms, OP_SIGN_EXTEND, 64, *value, number_value(8 * operand->size), *value)
                 : term_slice(terms, *value, 0, 8 * operand->size);
    return true;
}

static struct value combine(rv_history *handle, enum operation operation, struct value a, struct value b)
{
    return term_apply(&handle->window->world.reasoner.terms, operation, 64, a, b, b);
}

static rv_verdict verdict_of(enum verdict verdict)
{
    return verdict == SATISFIED ? RV_FOUND : verdict == IMPOSSIBLE ? RV_IMPOSSIBLE : RV_UNDECIDED;
}

rv_verdict rv_assume(rv_history *handle, const rv_comparison *comparisons, size_t count)
{
    struct value all = number_value(1), left, right;
    if (!handle->window)
        return RV_NOT_SOLVED;
    window_restore(handle->window);
    for (const rv_comparison *each = comparisons; each < comparisons + count; each++) {
        if (!value_of_operand(handle, &each->left, each->left.is_signed, &left) ||
            !value_of_operand(handle, &each->right, each->right.is_signed, &right))
            return RV_NOT_SOLVED;
        enum operation operation = !each->is_order ? OP_EQUAL : each->is_signed ? OP_LESS : OP_BELOW;
        all = combine(
            handle, OP_AND, all,
            combine(handle, OP_XOR, combine(handle, operation, left, right), number_value(each->is_negated)));
    }
    return verdict_of(window_assume(handle->window, all));
}

void rv_forget_assumed(rv_history *handle)
{
    if (handle->window)
        window_forget_assumptions(handle->window);
}

rv_verdict rv_show_other(rv_history *handle, const rv_operand *operands, size_t count)
{
    struct value all_same = number_value(1), value;
    if (!handle->window)
        return RV_NOT_SOLVED;
    window_restore(handle->window);
    for (size_t i = 0; i < count; i++) {
        if (!value_of_operand(handle, &operands[i], false, &value))
            return RV_NOT_SOLVED;
        all_same =
            combine(handle, OP_AND, all_same,
                    combine(handle, OP_EQUAL, value, number_value(window_evaluate(handle->window, value))));
    }
    return verdict_of(window_vary(handle->window, combine(handle, OP_XOR, all_same, number_value(1))));
}

void forget_solution(rv_history *handle)
{
    window_free(TAKE(handle->window));
}
