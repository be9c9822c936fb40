/* Finding the dumps and reports that the user named, and explaining each in a process of its own. */
#include <dirent.h>
#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/array.h"
#include "base/util.h"
#include "cli/buckets.h"
#include "cli/commands.h"
#include "cli/explaining.h"
#include "cli/explanation.h"
#include "cli/report.h"

static const char help[] =
    "Usage: reverse triage PATH... [OPTIONS]\n"
    "Group dumps by their cause. A PATH is a dump, the output of 'reverse explain --json', a folder of\n"
    "either, or - for such output on standard input.\n\n"
    "  --json              one JSON object\n"
    "  --jobs N            explain this many at once (default: one for each core)\n"
    "  --timeout SECONDS   give up on a dump after this long (default: 300)\n"
    "  --redact            leave out the contents of memory, for sharing\n" BUDGET_HELP READING_HELP;

enum {
    OPTION_JOBS = FIRST_OWN_OPTION,
    OPTION_TIMEOUT,
    OPTION_REDACT,
    OPTION_BUDGET,
    MAX_JOBS = 1024,
    STATUS_UNEXPLAINED = 3, /* of a job whose result is the cause, and no report */
};

struct job {
    pid_t pid;
    int result; /* a descriptor */
    const char *dump;
};

struct triage {
    struct reading reading;
    unsigned flags, timeout, budget;
    size_t most_jobs;
    ARRAY(char *) dumps;
    rv_triage *result;
    bool lacks_memory;
};

/* White space, and the mark with which Windows begins a file. */
static const char blanks[] = " \t\r\n\xef\xbb\xbf";

__attribute__((format(printf, 3, 4))) static void add_failure(struct triage *triage, const char *path,
                                                              const char *format, ...)
{
    char cause[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    triage->lacks_memory |= !rv_triage_unexplained(triage->result, path, cause);
}

static void add_reports(struct triage *triage, FILE *stream, const char *path)
{
    AUTO_FREE char *text = NULL;
    if (getdelim(&text, &(size_t){0}, '\0', stream) > 0)
        triage->lacks_memory |= !rv_triage_reports(triage->result, text, path);
}

static void add_path(struct triage *triage, const char *path, bool is_named);

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static void add_folder(struct triage *triage, const char *path)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0)
        add_failure(triage, path, "%m");
    for (int i = 0; i < count; i++) {
        char *inner;
        if (asprintf(&inner, "%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", entries[i]->d_name) >=
            0) {
            add_path(triage, inner, false);
            free(inner);
        }
        free(entries[i]);
    }
}

static void add_file(struct triage *triage, const char *path)
{
    FILE *stream = fopen(path, "re");
    if (!stream)
        return add_failure(triage, path, "%m");
    int first;
    while ((first = getc(stream)) > 0 && strchr(blanks, first))
        ;
    ungetc(first, stream);
    AUTO_FREE char *copy = NULL;
    if (first == '{')
        add_reports(triage, stream, path);
    else if ((copy = strdup(path)) && array_reserve(&triage->dumps, 1))
        triage->dumps.items[triage->dumps.count++] = TAKE(copy);
    fclose(stream);
}

/* Inside a folder, links to folders could loop and a pipe would block. */
static void add_path(struct triage *triage, const char *path, bool is_named)
{
    struct stat status, link;
    if (is_named && strcmp(path, "-") == 0)
        add_reports(triage, stdin, "standard input");
    else if (stat(path, &status) != 0 || lstat(path, &link) != 0)
        add_failure(triage, path, "%m");
    else if (S_ISDIR(is_named ? status.st_mode : link.st_mode))
        add_folder(triage, path);
    else if (is_named || S_ISREG(status.st_mode))
        add_file(triage, path);
}

static char *render_json(void *dump, rv_history *history, const rv_explanation *explanation)
{
    return json_dumps(explanation_json(history, explanation, dump), 0);
}

static _Noreturn void run_job(struct triage *triage, const struct job *job)
{
    alarm(triage->timeout);
    rv_error error;
    struct explaining explaining = {triage->flags, MIN(triage->budget, triage->timeout / 2.0), render_json,
                                    (void *)job->dump};
    explaining_prepare(&explaining, &triage->reading.options);
    rv_history *history = rv_open(job->dump, &triage->reading.options, &error);
    if (history)
        rv_set_trust(history, triage->reading.trust);
    if (!history || !explaining_run(&explaining, history, &error))
        _exit(dprintf(job->result, "%s", error.message) < 0 ? STATUS_FAILURE : STATUS_UNEXPLAINED);
    _exit(dprintf(job->result, "%s", explaining.text) < 0 ? STATUS_FAILURE : 0);
}

static bool start_job(struct triage *triage, struct job *job, const char *dump)
{
    *job = (struct job){.result = memfd_create("explanation", MFD_CLOEXEC), .dump = dump};
    if (job->result >= 0 && (job->pid = fork()) == 0)
        run_job(triage, job);
    if (job->pid > 0)
        return true;
    add_failure(triage, dump, "cannot start a process: %m");
    close_descriptor(&job->result);
    return false;
}

static void finish_job(struct triage *triage, const struct job *job, int status)
{
    FILE *stream = lseek(job->result, 0, SEEK_SET) == 0 ? fdopen(job->result, "r") : NULL;
    char cause[sizeof(rv_error)] = "";
    if (stream && !status)
        add_reports(triage, stream, job->dump);
    else if (stream && WIFEXITED(status) && WEXITSTATUS(status) == STATUS_UNEXPLAINED &&
             fread(cause, 1, sizeof cause - 1, stream))
        add_failure(triage, job->dump, "%s", cause);
    else if (WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM)
        add_failure(triage, job->dump, "it took more than %u seconds; raise --timeout", triage->timeout);
    else
        add_failure(triage, job->dump, "the analysis ended with %s",
                    WIFSIGNALED(status) ? signal_name(WTERMSIG(status)).text : "an error");
    if (stream)
        fclose(stream);
    else
        close(job->result);
}

static void show_progress(size_t done, size_t total)
{
    enum {
        LOGGED_STRIDE = 100
    };
    if (isatty(STDERR_FILENO))
        fprintf(stderr, done < total ? "\rExplained %zu of %zu dumps" : "\r\033[K", done, total);
    else if (done % LOGGED_STRIDE == 0)
        notice("explained %zu of %zu dumps", done, total);
}

static void explain_dumps(struct triage *triage)
{
    struct job jobs[MAX_JOBS];
    for (size_t next = 0, running = 0; next < triage->dumps.count || running;) {
        if (next < triage->dumps.count && running < triage->most_jobs) {
            running += start_job(triage, &jobs[running], triage->dumps.items[next++]);
            continue;
        }
        int status;
        pid_t pid = wait(&status);
        if (pid < 0 && errno != EINTR)
            return;
        for (size_t i = 0; i < running; i++) {
            if (jobs[i].pid == pid) {
                finish_job(triage, &jobs[i], status);
                jobs[i] = jobs[--running];
                show_progress(next - running, triage->dumps.count);
            }
        }
    }
}

static size_t core_count(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

int command_triage(int argc, char **argv)
{
    static const struct option options[] = {{"jobs", required_argument, NULL, OPTION_JOBS},
                                            {"timeout", required_argument, NULL, OPTION_TIMEOUT},
                                            {"redact", no_argument, NULL, OPTION_REDACT},
                                            {"budget", required_argument, NULL, OPTION_BUDGET},
                                            JSON_OPTION,
                                            READING_OPTIONS,
                                            {0}};
    struct triage triage = {reading_defaults(), .timeout = 300, .budget = DEFAULT_BUDGET,
                            .most_jobs = core_count()};
    for (int option; (option = next_option(argc, argv, "", options, help)) != -1;) {
        if (option == OPTION_JOBS)
            triage.most_jobs = parse_count("triage", "--jobs", optarg, 1, MAX_JOBS);
        else if (option == OPTION_TIMEOUT)
            triage.timeout = parse_count("triage", "--timeout", optarg, 1, INT32_MAX);
        else if (option == OPTION_BUDGET)
            triage.budget = parse_count("triage", "--budget", optarg, 0, INT32_MAX);
        else if (option == OPTION_REDACT)
            triage.flags |= RV_REDACT;
        else
            reading_take_option(&triage.reading, "triage", option);
    }
    if (optind == argc)
        return usage_error("triage", "a PATH is needed");
    signal(SIGCHLD, SIG_DFL);
    if (!(triage.result = rv_new_triage()))
        return failure("out of memory");
    for (int i = optind; i < argc; i++)
        add_path(&triage, argv[i], true);
    explain_dumps(&triage);
    (triage.reading.json ? buckets_print_json : buckets_print)(triage.result);
    int status = triage.lacks_memory ? failure("out of memory, so some dumps are left out")
                 : rv_get_bucket(triage.result, 0, &(rv_bucket){0}) ? 0
                                                                    : failure("no dump could be explained");
    array_for_each (dump, &triage.dumps)
        free(*dump);
    array_free(&triage.dumps);
    rv_free_triage(triage.result);
    return status;
}
