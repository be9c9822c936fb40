/* Native runs of a reproduction's script. The script runs this program again, with a way to end. */
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/util.h"
#include "recorder/verify.h"
#include "tests/unit.h"

/* Each ends at the same instruction, as every abort does. */
void first_caller(void), second_caller(void);
extern const char after_signal[], in_first_caller[], __ehdr_start[];
__asm__(".pushsection .text\n"
        "send_abort: mov $186, %eax; syscall\n"                   /* gettid */
        "mov %eax, %edi; mov $6, %esi; mov $200, %eax; syscall\n" /* tkill */
        "after_signal: ret\n"
        "first_caller: call send_abort\n"
        "in_first_caller: ret\n"
        "second_caller: call send_abort; ret\n"
        ".popsection");

static void *abort_in_thread(void *unused)
{
    first_caller();
    return unused;
}

static int end_by(const char *way)
{
    pthread_t thread;
    if (strcmp(way, "thread") == 0 && pthread_create(&thread, NULL, abort_in_thread, NULL) == 0)
        pthread_join(thread, NULL);
    if (strcmp(way, "elsewhere") == 0)
        second_caller();
    if (strcmp(way, "child") == 0 && !fork())
        first_caller();
    int status = 0;
    wait(&status);
    return WTERMSIG(status);
}

static void assert_run(const char *way, bool expects_exit, bool is_same, const char *ending)
{
    char folder[PATH_MAX / 2], path[PATH_MAX], self[PATH_MAX];
    snprintf(folder, sizeof folder, "%s/test_verify-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    assert_true(mkdtemp(folder) && realpath("/proc/self/exe", self) && !setenv("SELF", self, true));
    snprintf(path, sizeof path, "%s/run", folder);
    FILE *script = fopen(path, "we");
    assert_true(script && fprintf(script, "exec \"$SELF\" %s\n", way) > 0 && !fclose(script));
    rv_reproduction expected = {.signal = expects_exit ? 0 : SIGABRT, expects_exit, .place_count = 2};
    snprintf(expected.places[0], RV_PLACE_SIZE, "test_verify+0x%tx", after_signal - __ehdr_start);
    snprintf(expected.places[1], RV_PLACE_SIZE, "test_verify+0x%tx", in_first_caller - __ehdr_start);
    struct native_run run;
    struct error error;
    bool has_run = verify(folder, &expected, false, 0, &run, &error);
    unlink(path);
    snprintf(path, sizeof path, "%s/output", folder);
    unlink(path);
    rmdir(folder);
    if (!has_run || run.is_same != is_same || !strstr(run.ending, ending))
        fail_msg("%s", has_run ? run.ending : error.message);
}

TEST(any_thread_may_fail)
{
    assert_run("thread", false, true, "got SIGABRT at test_verify+0x");
}

TEST(an_abort_needs_its_callers)
{
    assert_run("elsewhere", false, false, "called from elsewhere");
}

TEST(a_child_gets_its_signal_and_does_not_count)
{
    assert_run("child", false, false, "exited with status 6");
}

TEST(an_exit_may_be_the_failure)
{
    assert_run("exit", true, true, "exited with status 0");
}

int main(int argc, char **argv)
{
    if (argc > 1)
        _exit(end_by(argv[1]));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_thread_may_fail),
        cmocka_unit_test(an_abort_needs_its_callers),
        cmocka_unit_test(a_child_gets_its_signal_and_does_not_count),
        cmocka_unit_test(an_exit_may_be_the_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
