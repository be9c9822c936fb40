#include "schedule/trial_runner.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "base/util.h"
#include "schedule/playback.h"
#include "schedule/trial.h"

enum {
    TRIAL_RING_SIZE = 256 << 10, /* it is never read */
};

static const struct {
    const char *name;
    enum point_role role;
} ordering_functions[] = {
    {"pthread_mutex_lock", POINT_LOCK},
    {"pthread_mutex_timedlock", POINT_LOCK},
    {"pthread_mutex_clocklock", POINT_LOCK},
    {"pthread_mutex_trylock", POINT_CALL},
    {"pthread_mutex_unlock", POINT_UNLOCK},
    {"pthread_rwlock_rdlock", POINT_LOCK},
    {"pthread_rwlock_wrlock", POINT_LOCK},
    {"pthread_rwlock_unlock", POINT_UNLOCK},
    {"pthread_spin_lock", POINT_LOCK},
    {"pthread_spin_unlock", POINT_UNLOCK},
    {"pthread_cond_wait", POINT_CALL},
    {"pthread_cond_signal", POINT_CALL},
    {"pthread_cond_broadcast", POINT_CALL},
    {"sem_wait", POINT_CALL},
    {"sem_trywait", POINT_CALL},
    {"sem_post", POINT_CALL},
    {"pthread_create", POINT_CALL},
    {"exit", POINT_CALL},
};

uint32_t runner_add_point(struct trial_runner *runner, enum point_role role, uint32_t place)
{
    for (size_t i = 1; i <= runner->point_count; i++)
        if (runner->points[i].place == place) {
            runner->points[i].role = MIN(runner->points[i].role, role);
            return i;
        }
    if (!place || runner->point_count == MOST_POINTS)
        return 0;
    runner->points[++runner->point_count] = (struct point){role, place, role >= POINT_ACCESS ? place : 0};
    return runner->point_count;
}

struct trial_runner *runner_open(char **command, struct error *error)
{
    if (!tracer_probe(error))
        return NULL;
    struct trial_runner *runner = shared_memory(sizeof *runner);
    if (!runner) {
        error_set(error, "out of memory");
        return NULL;
    }
    /* Each monitor is an orphan, and the first process of a container may never reap it. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    runner->command = command;
    for (size_t i = 0; i < COUNT_OF(ordering_functions); i++)
        runner_add_point(runner, ordering_functions[i].role,
                         schedule_place(&runner->log, ordering_functions[i].name, 0));
    return runner;
}

void runner_close(struct trial_runner **runner)
{
    if (*runner)
        munmap(*runner, sizeof **runner);
}

static void run_child(struct trial_runner *runner, const struct trial_plan *plan, const char *path,
                      const char *dump)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(plan->input < 0 ? nothing : plan->input, STDIN_FILENO);
    dup2(plan->output < 0 ? nothing : plan->output, STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    lseek(STDIN_FILENO, 0, SEEK_SET);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    struct record_options options = {runner->command, .output = dump, .quota = UINT64_MAX};
    struct error error;
    if (path) {
        options.timeout = plan->seconds;
        options.history_size = DEFAULT_HISTORY_SIZE;
        play_schedule(path, &options, &error);
    } else {
        options.has_policy = true;
        options.policy = LOG_NONE;
        options.buffer_size = TRIAL_RING_SIZE;
        run_trial(runner, plan, &options, &error);
    }
    _exit(1);
}

/* The pipe closes when the monitor ends, after every process that it followed. */
static bool launch(struct trial_runner *runner, const struct trial_plan *plan, const char *path,
                   const char *dump, int *status, struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return FAIL(error, "cannot start %s: %m", runner->command[0]);
    pid_t child = fork();
    if (!child)
        run_child(runner, plan, path, dump);
    if (child < 0)
        error_set(error, "cannot start %s: %m", runner->command[0]);
    close(ends[1]);
    while (read(ends[0], &(char){0}, 1) < 0 && errno == EINTR)
        continue;
    close(ends[0]);
    if (child < 0)
        return false;
    kill(child, SIGKILL);
    waitpid(child, status, 0);
    while (waitpid(-1, NULL, WNOHANG | __WALL) > 0)
        continue;
    return true;
}

bool runner_try(struct trial_runner *runner, const struct trial_plan *plan, struct error *error)
{
    int status = 0;
    runner->result = (struct trial_result){0};
    runner->log.turn_count = 0;
    runner->trial_count++;
    if (!launch(runner, plan, NULL, NULL, &status, error))
        return false;
    bool is_missing = WIFEXITED(status) && WEXITSTATUS(status) == 127;
    return runner->result.has_concluded ||
           FAIL(error, "cannot run %s: %s", runner->command[0],
                is_missing ? "it is not found"
                           : "it is not a 64-bit program that may be executed and traced");
}

bool runner_play(struct trial_runner *runner, const struct trial_plan *plan, const char *path,
                 const char *dump, struct error *error)
{
    return launch(runner, plan, path, dump, NULL, error);
}
