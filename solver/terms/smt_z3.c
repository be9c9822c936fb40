/* Running queries on Z3, each worker with a context of its own. */
#include "solver/terms/smt_z3.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum {
    MAX_WORKERS = 16,
    /* A context keeps every formula, so it is replaced after this many terms. */
    TERMS_IN_A_CONTEXT = 200000,
    WORKER_STACK = 256 << 20,
};

struct worker {
    struct smt *smt;
    Z3_context context;
    size_t terms_held;
    pthread_t thread;
};

struct smt {
    void *library;
    struct z3 z3;
    struct worker workers[MAX_WORKERS];
    /* The work in hand. */
    const struct terms *terms;
    const struct budget *budget;
    struct query *queries;
    size_t count;
    atomic_size_t next;
};

static bool find_functions(struct smt *smt)
{
    bool has_all = true;
#define FIND(name) has_all &= (*(void **)&smt->z3.name = dlsym(smt->library, "Z3_" #name)) != NULL;
    Z3_FUNCTIONS(FIND)
#undef FIND
    return has_all;
}

struct smt *smt_open(struct error *error)
{
    AUTO_FREE struct smt *smt = calloc(1, sizeof *smt);
    if (!smt) {
        error_set(error, "out of memory");
        return NULL;
    }
    /* Z3 has destructors that may not run while another thread still uses it. */
    static const char *const names[] = {"libz3.so.4", "libz3.so"};
    for (size_t i = 0; i < COUNT_OF(names) && !smt->library; i++)
        smt->library = dlopen(names[i], RTLD_LAZY | RTLD_NODELETE);
    if (smt->library && find_functions(smt))
        return TAKE(smt);
    error_set(error, "cannot load Z3 (%s); install libz3", dlerror());
    return NULL;
}

static void drop_context(struct worker *worker)
{
    if (worker->context)
        worker->smt->z3.del_context(TAKE(worker->context));
    worker->terms_held = 0;
}

void smt_close(struct smt *smt)
{
    if (!smt)
        return;
    for (size_t i = 0; i < MAX_WORKERS; i++)
        drop_context(&smt->workers[i]);
    dlclose(smt->library);
    free(smt);
}

static bool prepare_context(struct worker *worker)
{
    const struct z3 *z3 = &worker->smt->z3;
    if (worker->terms_held > TERMS_IN_A_CONTEXT)
        drop_context(worker);
    if (worker->context)
        return true;
    Z3_config config = z3->mk_config();
    if ((worker->context = z3->mk_context(config)))
        z3->set_error_handler(worker->context, NULL);
    z3->del_config(config);
    return worker->context;
}

static void set_limits(const struct translation *t, const struct budget *budget, uint64_t effort)
{
    double left = budget->seconds - budget_elapsed(budget);
    Z3_params params = Z3(t, mk_params);
    Z3(t, params_inc_ref, params);
    Z3(t, params_set_uint, params, Z3(t, mk_string_symbol, "rlimit"), MIN(MAX(effort, 1), INT32_MAX));
    Z3(t, params_set_uint, params, Z3(t, mk_string_symbol, "timeout"), MIN(MAX(left * 1000, 1), INT32_MAX));
    Z3(t, params_set_uint, params, Z3(t, mk_string_symbol, "max_memory"), MAX(budget->memory >> 20, 1));
    Z3(t, solver_set_params, t->solver, params);
    Z3(t, params_dec_ref, params);
}

static bool read_model(const struct translation *t, struct query *query)
{
    Z3_model model = Z3(t, solver_get_model, t->solver);
    if (!model)
        return false;
    bool is_complete = true;
    Z3(t, model_inc_ref, model);
    array_for_each (unknown, &query->unknowns) {
        Z3_ast answer;
        is_complete &= Z3(t, model_eval, model, translated(t, unknown->term), true, &answer) &&
                       Z3(t, get_numeral_uint64, answer, &unknown->value);
    }
    Z3(t, model_dec_ref, model);
    return is_complete;
}

/* Z3's own strategy for bit vectors spends longer preparing our queries than solving them takes. */
static Z3_solver make_solver(const struct translation *t, const struct query *query)
{
    static const char *const stages[] = {"simplify", "bit-blast", "sat"};
    bool has_reals = false;
    array_for_each (id, &query->cone)
        has_reals |= term_at(t->terms, *id)->operation >= TERM_REAL;
    Z3_tactic whole = Z3(t, mk_tactic, has_reals ? "qffp" : "skip");
    Z3(t, tactic_inc_ref, whole);
    for (size_t i = 0; !has_reals && i < COUNT_OF(stages); i++) {
        Z3_tactic first = whole, next = Z3(t, mk_tactic, stages[i]);
        Z3(t, tactic_inc_ref, next);
        whole = Z3(t, tactic_and_then, first, next);
        Z3(t, tactic_inc_ref, whole);
        Z3(t, tactic_dec_ref, first);
        Z3(t, tactic_dec_ref, next);
    }
    Z3_solver solver = Z3(t, mk_solver_from_tactic, whole);
    Z3(t, solver_inc_ref, solver);
    Z3(t, tactic_dec_ref, whole);
    return solver;
}

static void answer(struct worker *worker, struct query *query)
{
    const struct smt *smt = worker->smt;
    struct translation t = {&smt->z3, smt->terms, worker->context};
    t.solver = make_solver(&t, query);
    set_limits(&t, smt->budget, query->effort);
    Z3_lbool result = translate_query(&t, query) ? Z3(&t, solver_check, t.solver) : Z3_L_UNDEF;
    if (result == Z3_L_FALSE)
        query->verdict = IMPOSSIBLE;
    else if (result == Z3_L_TRUE && read_model(&t, query))
        query->verdict = SATISFIED;
    Z3(&t, solver_dec_ref, t.solver);
    worker->terms_held += query->cone.count;
    map_free(&t.places);
    array_free(&t.formulas);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct smt *smt = worker->smt;
    for (size_t i; (i = smt->next++) < smt->count;)
        if (smt->queries[i].verdict == UNDECIDED && !smt->queries[i].is_skipped &&
            budget_elapsed(smt->budget) < smt->budget->seconds && prepare_context(worker))
            answer(worker, &smt->queries[i]);
    return NULL;
}

static size_t processor_count(void)
{
    cpu_set_t processors;
    return sched_getaffinity(0, sizeof processors, &processors) ? 1 : CPU_COUNT(&processors);
}

void smt_solve(struct smt *smt, const struct terms *terms, const struct budget *budget, struct query *queries,
               size_t count)
{
    smt->terms = terms;
    smt->budget = budget;
    smt->queries = queries;
    smt->count = count;
    smt->next = 0;
    size_t open = 0, started = 0, largest = 0;
    for (size_t i = 0; i < count; i++)
        if (queries[i].verdict == UNDECIDED) {
            open++;
            largest = MAX(largest, queries[i].cone.count);
        }
    for (size_t i = 0; i < MAX_WORKERS; i++)
        smt->workers[i].smt = smt;
    /* Z3 recurses over deep formulas, so the caller's stack serves only for a small one. */
    size_t wanted = open <= 1 && largest < 2000 ? 0 : MIN(MIN(open, MAX_WORKERS), processor_count());
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK);
    while (started < wanted &&
           !pthread_create(&smt->workers[started].thread, &attributes, work, &smt->workers[started]))
        started++;
    pthread_attr_destroy(&attributes);
    if (!started)
        work(smt->workers);
    while (started)
        pthread_join(smt->workers[--started].thread, NULL);
}
