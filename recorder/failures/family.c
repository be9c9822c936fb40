#include "recorder/failures/family.h"

#include <stdio.h>
#include <sys/wait.h>

#include "base/text.h"
#include "base/util.h"
#include "recorder/failures/results.h"
#include "recorder/failures/roles.h"
#include "recorder/monitor.h"

enum {
    SKIP_STATUS = 77, /* of a test, to Automake and Meson */
};

struct kept_dump {
    struct pending_dump dump;
    enum evidence evidence;
    char *command, *test;
    int via; /* the child that it came through, or 0 if it is the holder's own */
    byte_array via_arguments;
    bool is_reported; /* a driver has told its runner of it in a file */
    bool is_dropped;
};

struct member {
    int pid;
    struct member *parent; /* the nearest ancestor that lives, or NULL */
    bool is_fork;          /* it has executed nothing */
    bool has_failed_runner;
    int last_child, last_status; /* of the child that ended last */
    int results;                 /* its log of tests, or -1 */
    ARRAY(struct kept_dump) dumps;
};

struct family {
    ARRAY(struct member *) members;
    int first_pid;
    bool has_passed; /* the first process has ended well */
};

static struct member *member_of(const struct family *family, int pid)
{
    array_for_each (member, &family->members)
        if ((*member)->pid == pid)
            return *member;
    return NULL;
}

void family_add_child(struct family *family, int parent_pid, int pid)
{
    /* One that was let go has ended unseen. */
    struct member *member = member_of(family, pid), *parent = member_of(family, parent_pid);
    if (!member && array_reserve(&family->members, 1) && (member = calloc(1, sizeof *member)))
        family->members.items[family->members.count++] = member;
    if (member)
        *member = (struct member){pid, parent, true, .results = -1, .dumps = member->dumps};
}

struct family *family_create(int first_pid)
{
    struct family *family = calloc(1, sizeof *family);
    if (family)
        family_add_child(family, 0, family->first_pid = first_pid);
    return family;
}

static void drop(struct kept_dump *kept)
{
    output_discard(&kept->dump);
    free(kept->command);
    free(kept->test);
    array_free(&kept->via_arguments);
}

/* A shell that goes on to its last command has survived what came before. */
void family_note_exec(struct family *family, int pid)
{
    struct member *member = member_of(family, pid);
    if (!member)
        return;
    member->is_fork = member->has_failed_runner = false;
    member->last_child = member->last_status = 0;
    size_t count = 0;
    array_for_each (kept, &member->dumps) {
        if (kept->evidence == EVIDENCE_CERTAIN || kept->is_reported)
            member->dumps.items[count++] = *kept;
        else
            drop(kept);
    }
    member->dumps.count = count;
}

static bool has_children(const struct family *family, const struct member *parent)
{
    array_for_each (member, &family->members)
        if ((*member)->parent == parent)
            return true;
    return false;
}

/* As a shell gives it. */
static int status_number(int status)
{
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static bool is_failure(const struct family *family, const struct member *member, int status)
{
    return status && !(WIFSIGNALED(status) && WTERMSIG(status) == SIGPIPE) &&
           (status_number(status) != SKIP_STATUS || member->pid == family->first_pid);
}

static bool repeats_last_child(const struct member *member, int status)
{
    return member->last_status && status_number(member->last_status) == status_number(status);
}

/* A test's own forks may be death tests, which it expects to crash. */
static bool is_death_test(const struct member *member, const struct kept_dump *kept)
{
    array_for_each (own, &member->dumps)
        if (!own->via && own->evidence >= EVIDENCE_CRASH &&
            strcmp(own->dump.program, kept->dump.program) == 0)
            return true;
    return false;
}

/* Whether a failure beneath a process that fails may be why. */
static bool is_passed_on(const struct member *member, int tid, enum role role, int status,
                         const struct kept_dump *kept)
{
    bool is_last = kept->via == member->last_child;
    if (kept->is_reported || kept->evidence == EVIDENCE_CERTAIN ||
        (kept->evidence == EVIDENCE_KILL && WIFSIGNALED(status)))
        return true;
    if (results_have_passed(member->results, &kept->via_arguments))
        return false;
    if (role == ROLE_INTERPRETER)
        return !kept->test || !pytest_passed(tid, kept->test);
    if (role == ROLE_PROGRAM)
        return kept->evidence == EVIDENCE_STATUS ? is_last && repeats_last_child(member, status)
                                                 : !is_death_test(member, kept);
    if (is_last || kept->evidence == EVIDENCE_CRASH)
        return true;
    if (role == ROLE_SERIAL_MAKE)
        return !member->last_status;
    return role == ROLE_RUNNER || !repeats_last_child(member, status);
}

bool family_blames(struct family *family, int pid, int tid, int status)
{
    const struct member *member = member_of(family, pid);
    if (!member || family->has_passed || !is_failure(family, member, status))
        return false;
    enum role role = role_of(tid);
    bool is_first = pid == family->first_pid, passes_on = WIFSIGNALED(status) && has_children(family, member);
    array_for_each (kept, &member->dumps)
        passes_on |=
            kept->via && kept->evidence != EVIDENCE_CERTAIN && is_passed_on(member, tid, role, status, kept);
    switch (role) {
    case ROLE_PROGRAM:
        /* So many failures have the status 1 that it tells nothing. */
        return !passes_on || !repeats_last_child(member, status) || status_number(status) == 1;
    case ROLE_INTERPRETER:
        return !passes_on;
    case ROLE_SHELL:
    case ROLE_SCRIPT:
        return !passes_on && !member->is_fork && !member->has_failed_runner &&
               (role == ROLE_SCRIPT || WIFSIGNALED(status) || (is_first && !member->last_status));
    case ROLE_UTILITY:
        return !passes_on && (is_first || WIFSIGNALED(status));
    default:
        return false;
    }
}

static void publish(struct kept_dump *kept)
{
    char *path = NULL;
    size_t size;
    FILE *stream = output_publish(&kept->dump) ? open_memstream(&path, &size) : NULL;
    recorder_say("  command: %s", kept->command ?: "");
    if (kept->test)
        recorder_say("  test:    %s", kept->test);
    if (stream) {
        text_print_word(stream, kept->dump.path);
        fclose(stream);
        recorder_say("  to open: reverse gdb %s", path);
    }
    free(path);
    drop(kept);
}

void family_keep(struct family *family, int pid, int tid, struct pending_dump *dump, enum evidence evidence)
{
    struct member *member = member_of(family, pid);
    /* A test's program may be deleted as soon as it has ended. */
    output_pack(dump);
    struct kept_dump kept = {*dump, evidence, command_of(tid), pytest_test_of(tid)};
    *dump = (struct pending_dump){0};
    if (!member || !array_push(&member->dumps, kept))
        publish(&kept);
}

static void sum_up(int tid, int status, size_t count)
{
    AUTO_FREE char *command = command_of(tid);
    if (count)
        recorder_say("`%s` %s, and left %zu dump%s:", command ?: "", status ? "failed" : "passed", count,
                     count == 1 ? "" : "s");
    else if (status)
        recorder_say(
            "`%s` failed, and left no dump: only runners, shells, tools or unrecorded processes failed",
            command ?: "");
}

void family_end(struct family *family, int pid, int tid, int status)
{
    struct member *member = member_of(family, pid);
    if (!member)
        return;
    bool has_failed = is_failure(family, member, status);
    enum role role = has_failed || member->dumps.count ? role_of(tid) : ROLE_PROGRAM;
    enum verdict verdict = member->dumps.count && !member->is_fork ? driver_verdict(tid) : VERDICT_NONE;
    array_for_each (kept, &member->dumps) {
        kept->is_reported |= verdict == VERDICT_FAILED;
        bool is_passed = kept->is_reported ? has_failed || pid != family->first_pid : has_failed;
        if (kept->evidence != EVIDENCE_CERTAIN &&
            !(is_passed && (!kept->via || is_passed_on(member, tid, role, status, kept))))
            kept->is_dropped = true;
    }
    size_t count = 0;
    array_for_each (kept, &member->dumps)
        count += !kept->is_dropped;
    if (pid == family->first_pid) {
        sum_up(tid, status, count);
        family->has_passed = !status;
        family->first_pid = 0;
    }
    struct member *parent = member->parent;
    array_for_each (kept, &member->dumps) {
        kept->via = pid;
        proc_read(tid, "cmdline", &kept->via_arguments);
        if (kept->is_dropped)
            drop(kept);
        else if (!parent || !array_push(&parent->dumps, *kept))
            publish(kept);
    }
    if (parent && count && parent->results < 0)
        parent->results = results_open(parent->pid);
    if (parent) {
        parent->last_child = pid;
        parent->last_status = has_failed ? status : 0;
        parent->has_failed_runner |=
            has_failed && (member->has_failed_runner || role == ROLE_RUNNER || role == ROLE_SERIAL_MAKE);
    }
    count = 0;
    array_for_each (other, &family->members) {
        if ((*other)->parent == member)
            (*other)->parent = parent;
        if (*other != member)
            family->members.items[count++] = *other;
    }
    family->members.count = count;
    array_free(&member->dumps);
    close_descriptor(&member->results);
    free(member);
}

void family_lose(struct family *family, int pid)
{
    const struct member *member = member_of(family, pid);
    if (member)
        family_end(family, pid, pid, W_EXITCODE(!!member->dumps.count, 0));
}
