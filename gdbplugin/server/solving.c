/* The server's side of `past solve` and `past assume`.
 *
 * An operand is "number N", "memory ADDRESS SIZE SIGNED", the same in "bits", or "register NAME POSITION SIZE
 * SIGNED". */
#include "base/util.h"
#include "gdbplugin/server/monitor.h"

enum {
    MOST_COMPARISONS = 32,
    /* At least this much is solved, so that values have a past to come from. */
    LEAD_IN = 500000,
};

static bool report_solving(void *session, uint64_t done, uint64_t total)
{
    return tell_progress(session, "Solving", done, total);
}

void solve_window(struct session *session, char *arguments UNUSED)
{
    rv_solution solution;
    rv_error error;
    rv_solver_options options = {sizeof options, .progress = report_solving, .progress_context = session};
    bool is_new = !rv_get_solution(session->history, &solution) || session->position < solution.start;
    if (is_new && !rv_solve(session->history, MIN(2 * session->position, -LEAD_IN), &options, &error)) {
        fail(session, "Cannot solve the window: %s.", error.message);
        return;
    }
    rv_get_solution(session->history, &solution);
    give(session, json_pack("{sbsIsIsb}", "is_new", is_new, "start", (json_int_t)solution.start, "unmet",
                            (json_int_t)solution.unmet_constraints, "ends_in_core", solution.ends_in_core));
}

/* False at the end, and after saying what is wrong. */
static bool next_operand(struct session *session, char **arguments, rv_operand *operand)
{
    rv_register reg;
    *operand = (rv_operand){RV_OPERAND_MEMORY, session->position, session->tid};
    if (take_word(arguments, "number")) {
        *operand = (rv_operand){RV_OPERAND_NUMBER, .place = next_number(arguments)};
        return true;
    }
    if (take_word(arguments, "memory"))
        operand->place = next_number(arguments);
    else if (take_word(arguments, "bits"))
        *operand = (rv_operand){RV_OPERAND_BITS, session->position, session->tid, next_number(arguments)};
    else if (take_word(arguments, "register") && next_register(session, arguments, &reg))
        *operand = (rv_operand){RV_OPERAND_REGISTER, next_number(arguments), session->tid, reg};
    else
        return false;
    operand->size = next_number(arguments);
    operand->is_signed = next_number(arguments);
    return true;
}

static void give_verdict(struct session *session, rv_verdict verdict)
{
    static const char *const words[] = {
        [RV_FOUND] = "found", [RV_IMPOSSIBLE] = "impossible", [RV_UNDECIDED] = "undecided"};
    forget_unwinding(session);
    if (verdict == RV_NOT_SOLVED)
        fail(session, "That lies outside what was solved.");
    else
        give(session, json_string(words[verdict]));
}

/* "(OPERAND OPERAND IS_ORDER IS_SIGNED IS_NEGATED)...", or nothing to forget them all. */
void assume_comparisons(struct session *session, char *arguments)
{
    rv_comparison comparisons[MOST_COMPARISONS], *each = comparisons;
    if (!*arguments)
        rv_forget_assumed(session->history);
    for (; each < comparisons + MOST_COMPARISONS && next_operand(session, &arguments, &each->left) &&
           next_operand(session, &arguments, &each->right);
         each++) {
        each->is_order = next_number(&arguments);
        each->is_signed = next_number(&arguments);
        each->is_negated = next_number(&arguments);
    }
    if (*arguments)
        fail(session, "At most %d comparisons, of memory and general registers, can be assumed at once.",
             MOST_COMPARISONS);
    else
        give_verdict(session, rv_assume(session->history, comparisons, each - comparisons));
}

/* "OPERAND...", or "shown" for the solved values that GDB got since the last `doubt`, or nothing to go back.
 */
void show_other_solution(struct session *session, char *arguments)
{
    ARRAY(rv_operand) operands = {0};
    size_t age = take_word(&arguments, "shown") ? session->shown_count - session->shown_before_doubt : 0;
    bool is_complete = age <= REMEMBERED_VALUES;
    for (; is_complete && age; age--) {
        const struct shown_value *shown = &session->shown[(session->shown_count - age) % REMEMBERED_VALUES];
        if (shown->value.assumption == RV_SOLVED && shown->tid != NO_PLACE)
            is_complete =
                array_push(&operands, (rv_operand){shown->tid ? RV_OPERAND_REGISTER : RV_OPERAND_MEMORY,
                                                   shown->position, shown->tid, shown->place, 8});
    }
    for (rv_operand operand; is_complete && next_operand(session, &arguments, &operand);)
        is_complete = array_push(&operands, operand);
    give_verdict(session, is_complete && !*arguments
                              ? rv_show_other(session->history, operands.items, operands.count)
                              : RV_UNDECIDED);
    array_free(&operands);
}
