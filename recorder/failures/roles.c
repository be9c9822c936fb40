#include "recorder/failures/roles.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>

#include "base/text.h"
#include "base/util.h"
#include "recorder/ptrace/proc.h"

enum {
    LONGEST_COMMAND = 400,
    MOST_FOLDERS_UP = 8,
};

static const char shells[] = "@(sh|ash|dash|bash|ksh|mksh|zsh|busybox)";
static const char runners[] =
    "@(ninja|samu|cmake|ctest|meson|scons|cargo|cargo-*|rustdoc|rustup|go|gotestsum|prove|runtest|bats|tox|"
    "nox|npm|"
    "just|xargs|parallel|timeout|time|env|nice|flock|setsid|stdbuf|dbus-run-session|tini|dumb-init)";
static const char interpreters[] = "@(python*|pypy*|perl*|ruby*|node|nodejs|java|php*|lua*|tclsh*)";
static const char utilities[] = "@(test|[[]|false|expr|?(e|f|z)grep|cmp|diff|sed|?(g|m)awk|find|ls|cat|rm|"
                                "rmdir|mkdir|mv|cp|ln|chmod|stat|"
                                "readlink|which*|tty|stty|tput|getconf|kill|git|pkg-config|pkgconf|?(*-)@(cc|"
                                "gcc|g++|c++|cpp|clang|clang++|as|ld|"
                                "ar)?(-[0-9]*|.bfd|.gold|.lld)|cc1*|collect2|ccache|rustc)";

static bool is_named(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, FNM_EXTMATCH) == 0;
}

/* The strings of /proc/PID/cmdline and environ. */
#define for_each_string(string, bytes)                                                                       \
    for (const char *string = (const char *)(bytes)->items;                                                  \
         (string) && (string) < (const char *)(bytes)->items + (bytes)->count;                               \
         (string) += strlen(string) + 1)

/* To be freed. */
static char *variable_of(int pid, const char *name_and_sign)
{
    CLEANUP(free_bytes) byte_array environment = {0};
    proc_read(pid, "environ", &environment);
    for_each_string(entry, &environment) if (strncmp(entry, name_and_sign, strlen(name_and_sign)) ==
                                             0) return strdup(entry + strlen(name_and_sign));
    return NULL;
}

static bool has_argument(int pid, const char *pattern)
{
    CLEANUP(free_bytes) byte_array arguments = {0};
    proc_read(pid, "cmdline", &arguments);
    for_each_string(argument, &arguments) if (is_named(argument, pattern)) return true;
    return false;
}

static bool make_goes_on(int pid)
{
    AUTO_FREE char *flags = variable_of(pid, "MAKEFLAGS=");
    return has_argument(pid, "@(-*([a-zA-Z])[jk]*|--jobs*|--keep-going)") ||
           (flags && is_named(flags, "@(*([a-zA-Z])k*|*-j*)"));
}

enum role role_of(int pid)
{
    char path[PATH_MAX];
    proc_program(pid, path, sizeof path);
    CLEANUP(free_bytes) byte_array text = {0};
    /* That is the script's name, if the kernel found its interpreter. */
    char *name = proc_read(pid, "comm", &text) ? (char *)text.items : path;
    name[strcspn(name, "\n")] = '\0';
    const char *program = basename(path);
    /* A project may build or test a program of any name. */
    bool is_installed = is_named(path, "@(*/bin/*|/usr/lib*/*)");
    if (is_installed && is_named(program, "?(g)make"))
        return make_goes_on(pid) ? ROLE_RUNNER : ROLE_SERIAL_MAKE;
    if (is_installed && (is_named(program, runners) || is_named(name, runners)))
        return ROLE_RUNNER;
    if (is_installed && (is_named(program, utilities) || is_named(name, "@(which*|?(e|f|z)grep)")))
        return ROLE_UTILITY;
    if (is_installed && is_named(program, shells))
        return has_argument(pid, "-*([a-z])c*([a-z])") ? ROLE_SHELL : ROLE_SCRIPT;
    return is_named(program, interpreters) && is_installed ? ROLE_INTERPRETER : ROLE_PROGRAM;
}

char *command_of(int pid)
{
    CLEANUP(free_bytes) byte_array arguments = {0};
    char *command = NULL;
    size_t size;
    FILE *stream = open_memstream(&command, &size);
    if (!stream)
        return NULL;
    proc_read(pid, "cmdline", &arguments);
    for_each_string(argument, &arguments)
    {
        fputs(ftell(stream) ? " " : "", stream);
        if (ftell(stream) + strlen(argument) > LONGEST_COMMAND) {
            fputs("...", stream);
            break;
        }
        text_print_word(stream, argument);
    }
    fclose(stream);
    return command;
}

/* As the process would name it. */
static bool read_file_of(int pid, const char *path, byte_array *contents)
{
    AUTO_FREE char *name = NULL;
    return asprintf(&name, "%s/%s", path[0] == '/' ? "root" : "cwd", path) > 0 &&
           proc_read(pid, name, contents);
}

enum verdict driver_verdict(int pid)
{
    CLEANUP(free_bytes) byte_array arguments = {0};
    CLEANUP(free_bytes) byte_array results = {0};
    proc_read(pid, "cmdline", &arguments);
    const char *previous = "";
    for_each_string(argument, &arguments)
    {
        if (strcmp(previous, "--trs-file") == 0 && read_file_of(pid, argument, &results))
            return is_named((const char *)results.items, "*:test-result: @(FAIL|ERROR)*") ? VERDICT_FAILED
                                                                                          : VERDICT_PASSED;
        previous = argument;
    }
    return VERDICT_NONE;
}

char *pytest_test_of(int pid)
{
    char *test = variable_of(pid, "PYTEST_CURRENT_TEST="), *phase = test ? strrchr(test, ' ') : NULL;
    /* What a fixture starts may serve any test. */
    if (phase && strcmp(phase, " (call)") == 0) {
        *phase = '\0';
        return test;
    }
    free(test);
    return NULL;
}

/* Its cache lists the failed tests as JSON strings, in the working folder or above. Those that need escapes
 * are not looked for. */
bool pytest_passed(int pid, const char *test)
{
    static const char path[] = "../../../../../../../../.pytest_cache/v/cache/lastfailed";
    for (const char *at = test; *at; at++)
        if (*at == '"' || *at == '\\' || *at < ' ')
            return false;
    if (has_argument(pid, "*@(no:cacheprovider|cache_dir|--rootdir)*"))
        return false;
    AUTO_FREE char *quoted = NULL;
    CLEANUP(free_bytes) byte_array failed = {0};
    for (size_t up = 0; up <= MOST_FOLDERS_UP; up++)
        if (read_file_of(pid, path + strlen("../") * (MOST_FOLDERS_UP - up), &failed))
            return asprintf(&quoted, "\"%s\"", test) > 0 && strchr((const char *)failed.items, '"') &&
                   !strstr((const char *)failed.items, quoted);
    return false;
}
