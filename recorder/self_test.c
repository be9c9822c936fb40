#include "recorder/self_test.h"

#include <cpuid.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/util.h"
#include "libreverse/reverse.h"

enum {
    ROUNDS = 200000, /* enough to wrap the ring */
    ROUNDS_BETWEEN_PAUSES = 250,
    LEAST_ROUNDS_SEEN = 1000,
    ANALYSED_STEPS = 20000,
    CPUID_PT_LEAF = 0x14,
};

/* Two functions that the compiler cannot merge or move, and one whose value only `ptwrite` can reveal. */
void turn_left(uint64_t token), turn_right(uint64_t token), report_clock(void);
extern const char reporting_instruction[], __ehdr_start[];
__asm__(".pushsection .text\n"
        "turn_left: ret\n"
        "turn_right: ret\n"
        "report_clock: rdtsc\n"
        "reporting_instruction: ptwrite %rax\n"
        "xor %eax, %eax; xor %edx, %edx; ret\n"
        ".popsection");

static void (*const volatile turns[2])(uint64_t) = {turn_left, turn_right};

static uint64_t token_of(uint64_t round)
{
    return round * round * 0x9e3779b97f4a7c15;
}

static bool has_ptwrite(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(CPUID_PT_LEAF, 0, &eax, &ebx, &ecx, &edx) && ebx & bit_PTWRITE;
}

static void do_nothing(int signal UNUSED)
{
}

/* Signals and sleeps take it through the kernel, and off its processor. */
static void *walk(void *unused UNUSED)
{
    bool reports = has_ptwrite();
    for (uint64_t round = 0; round < ROUNDS; round++) {
        turns[token_of(round) >> 63](token_of(round));
        if (round % ROUNDS_BETWEEN_PAUSES == 0 && raise(SIGUSR1) == 0)
            usleep(1);
    }
    if (reports)
        report_clock();
    __builtin_trap();
}

void be_subject(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(SIGUSR1, do_nothing);
    pthread_t walker;
    if (pthread_create(&walker, NULL, walk, NULL) == 0)
        pthread_join(walker, NULL);
    exit(1);
}

/* Where something of ours lay in the recorded copy of this program. */
static uint64_t in_subject(const rv_history *history, const void *ours)
{
    const rv_module *module;
    for (size_t i = 0; (module = rv_get_module(history, i)) && !module->is_program;)
        i++;
    return module ? module->start + ((const char *)ours - __ehdr_start) : 0;
}

static bool check_history(rv_history *history, bool expects_ptwrite, struct error *report)
{
    uint64_t entries[2] = {in_subject(history, turn_left), in_subject(history, turn_right)};
    uint64_t reporter = in_subject(history, reporting_instruction), seen = 0, exact = 0;
    int tid = rv_get_thread(history, 0)->tid;
    bool has_payload = false;
    rv_step step;
    for (rv_position at = 0; rv_find_step(history, at, RV_BACKWARD, tid, &at) &&
                             rv_get_step(history, at, &step) && step.kind != RV_STEP_GAP;) {
        has_payload |= step.pc == reporter && rv_read_register(history, at, tid, RV_RAX).exact == UINT64_MAX;
        if (step.kind != RV_STEP_RETURN || (step.pc != entries[0] && step.pc != entries[1]))
            continue;
        uint64_t token = token_of(ROUNDS - ++seen);
        rv_value argument = rv_read_register(history, at, tid, RV_RDI);
        if (step.pc != entries[token >> 63] || (argument.bits ^ token) & argument.exact)
            return FAIL(report, "the call at position %" PRId64 " is not the one that was made", at);
        exact += argument.exact == UINT64_MAX;
    }
    if (seen < LEAST_ROUNDS_SEEN)
        return FAIL(report, "the trace shows only the last %" PRIu64 " of %d calls", seen, ROUNDS);
    if (!exact || rv_get_process(history)->contradictions)
        return FAIL(report, "the path is right, but its values are %s", exact ? "contradictory" : "unknown");
    if (expects_ptwrite && !has_payload)
        return FAIL(report, "the payload of a ptwrite instruction is missing");
    error_set(report, "the last %" PRIu64 " calls and %" PRIu64 " of their arguments%s are right", seen,
              exact, expects_ptwrite ? ", and a ptwrite payload," : "");
    return true;
}

static bool check_dump(const char *dump, const struct backend *backend, struct error *report)
{
    rv_error error;
    rv_history *history =
        rv_open(dump, &(rv_options){sizeof(rv_options), .defer_analysis = true, .no_replay = true}, &error);
    bool passes = history && rv_analyse(history, MAX(rv_get_process(history)->start, -ANALYSED_STEPS), &error)
                      ? check_history(history, backend == &pt_backend && has_ptwrite(), report)
                      : FAIL(report, "%s", error.message);
    rv_close(history);
    return passes;
}

static bool record_subject(const struct backend *backend, char *self, char *dump, struct error *report)
{
    static char option[] = "--" SUBJECT_OPTION;
    char *command[] = {
        self,     "record", "--backend", (char *)backend->name, "--buffer", "256K", "-o", dump, "--", self,
        "doctor", option,   NULL};
    pid_t child;
    int status;
    if (posix_spawn(&child, self, NULL, NULL, command, environ) || waitpid(child, &status, 0) < 0)
        return FAIL(report, "cannot run `reverse record`");
    return (WIFSIGNALED(status) && WTERMSIG(status) == SIGILL) ||
           FAIL(report, "the recorded program did not reach its crash (wait status %#x)", status);
}

bool self_test(const struct backend *backend, char *self, struct error *report)
{
    char folder[PATH_MAX], dump[2 * PATH_MAX];
    snprintf(folder, sizeof folder, "%s/reverse-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(folder))
        return FAIL(report, "cannot create %s: %m; set TMPDIR", folder);
    snprintf(dump, sizeof dump, "%s/%s.dump", folder, backend->name);
    bool passes = record_subject(backend, self, dump, report) && check_dump(dump, backend, report);
    if (passes)
        unlink(dump);
    if (rmdir(folder))
        error_prefix(report, "%s", dump);
    return passes;
}
