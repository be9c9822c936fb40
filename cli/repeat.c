#include "cli/repeat.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/util.h"
#include "cli/report.h"

/* Its wait status, or -1. */
static int run_once(const struct backend *backend, const struct record_options *options)
{
    pid_t parent = getpid(), child = fork();
    if (!child) {
        /* As if it had taken our place, like any recorded program. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        struct error error;
        _exit(getppid() != parent || backend->record(options, &error) ? STATUS_FAILURE
                                                                      : failure("%s", error.message));
    }
    int status = -1;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

/* A run may pass though one of its processes has crashed. */
static void delete_dumps(int list)
{
    char path[PATH_MAX + 1] = "";
    for (off_t at = 0; pread(list, path, PATH_MAX, at) > 0; at += (off_t)strlen(path) + 1)
        if (unlink(path) == 0)
            notice("that run passed; deleted %s", path);
}

static int end_as(int status)
{
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    prctl(PR_SET_DUMPABLE, 0);
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

int record_until_failure(const struct backend *backend, struct record_options options, uint64_t most)
{
    off_t input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    options.on_failure = true;
    for (uint64_t run = 1; run <= most; run++, options.seed++) {
        AUTO_CLOSE int list = options.dump_list = memfd_create("dumps", MFD_CLOEXEC);
        int status = list < 0 ? -1 : run_once(backend, &options);
        if (status < 0)
            return failure("cannot start run %" PRIu64 ": %m", run);
        if (status) {
            char seed[48] = "";
            if (options.threads == THREADS_CHAOS)
                snprintf(seed, sizeof seed, ", with --seed %" PRIu64, options.seed);
            notice("run %" PRIu64 " of %" PRIu64 " failed%s", run, most, seed);
            return end_as(status);
        }
        delete_dumps(list);
        if (input_start >= 0)
            lseek(STDIN_FILENO, input_start, SEEK_SET);
    }
    notice(most == 1 ? "the run passed" : "all %" PRIu64 " runs passed", most);
    return 0;
}
