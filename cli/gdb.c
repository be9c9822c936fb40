#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/util.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "cli/report.h"
#include "cli/resources.h"
#include "gdbplugin/server/server.h"

static const char serve_help[] =
    "Usage: reverse serve DUMP [OPTIONS]\n"
    "Speak GDB's remote protocol on standard input and output:\n"
    "  (gdb) target remote | reverse serve DUMP\n"
    "The protocol cannot mark a value, so inferred ones are hidden by default.\n\n"
    "  --trust inferred    show the values that rest on an assumption too\n" READING_HELP;

static const char gdb_help[] = "Usage: reverse gdb [OPTIONS] DUMP [GDB ARGS...]\n"
                               "Open a dump in GDB, at the crash. Then try reverse-step, reverse-next,\n"
                               "reverse-finish, reverse-continue, watch and `help past`.\n"
                               "The environment variable GDB names another GDB to run.\n\n" READING_HELP;

/* The plugin starts the server through a shell, so the dump and its options travel in these. */
static const char *const variables[] = {
    [0] = "REVERSE_LAST",
    [OPTION_TRUST - OPTION_LAST] = "REVERSE_TRUST",
    [OPTION_SYSROOT - OPTION_LAST] = "REVERSE_SYSROOT",
    [OPTION_PAPER_RULES - OPTION_LAST] = "REVERSE_PAPER_RULES",
    [OPTION_SEARCH_TIME - OPTION_LAST] = "REVERSE_SEARCH_TIME",
    [OPTION_PATH - OPTION_LAST] = "REVERSE_PATH",
    [OPTION_IGNORE_TRACE - OPTION_LAST] = "REVERSE_IGNORE_TRACE",
    [OPTION_SEARCH_PREEMPTIONS - OPTION_LAST] = "REVERSE_SEARCH_PREEMPTIONS",
    [OPTION_MEMORY_BUDGET - OPTION_LAST] = "REVERSE_CACHE",
    [OPTION_SEGMENT - OPTION_LAST] = "REVERSE_SEGMENT",
    [OPTION_NO_REPLAY - OPTION_LAST] = "REVERSE_NO_REPLAY",
};

enum {
    /* For the plugin: print them, and do not serve. */
    OPTION_FOLDERS = FIRST_OWN_OPTION + 1,
    FOLDERS_SIZE = 8 * PATH_MAX,
};

static int print_debug_folders(const char *dump, const rv_options *options)
{
    char folders[FOLDERS_SIZE];
    rv_error error;
    if (!rv_find_debug_folders(dump, options, folders, sizeof folders, &error))
        return failure("%s", error.message);
    fputs(folders, stdout);
    return 0;
}

int command_serve(int argc, char **argv)
{
    static const struct option options[] = {{"from-environment", no_argument, NULL, FIRST_OWN_OPTION},
                                            {"debug-folders", no_argument, NULL, OPTION_FOLDERS},
                                            READING_OPTIONS,
                                            {0}};
    struct reading reading = reading_defaults();
    reading.trust = RV_EXACT;
    bool is_for_plugin = false, wants_folders = false;
    for (int option; (option = next_option(argc, argv, "", options, serve_help)) != -1;) {
        is_for_plugin |= !reading_take_option(&reading, "serve", option);
        wants_folders |= option == OPTION_FOLDERS;
    }
    reading.trust = is_for_plugin ? RV_INFERRED : reading.trust;
    for (size_t i = 0; is_for_plugin && i < COUNT_OF(variables); i++)
        if ((optarg = getenv(variables[i])))
            reading_take_option(&reading, "serve", OPTION_LAST + i);
    const char *dump = is_for_plugin ? getenv("REVERSE_DUMP") ?: "" : only_operand(argc, argv, "DUMP");
    if (wants_folders)
        return print_debug_folders(dump, &reading.options);
    /* GDB passes Ctrl-C on in the protocol. */
    signal(SIGINT, SIG_IGN);
    rv_error error;
    return gdb_serve(dump, reading.options, reading.trust, is_for_plugin ? getenv("REVERSE_PIPES") : NULL,
                     &error)
               ? 0
               : failure("%s", error.message);
}

/* Takes our options from either side of the dump, up to the first of GDB's. */
static int take_options(int argc, char **argv, struct reading *reading)
{
    static const struct option options[] = {READING_OPTIONS, {0}};
    for (; optind < argc;) {
        const struct option *known = options;
        size_t length = strcspn(argv[optind], "=");
        while (known->name && (strncmp(argv[optind], "--", 2) != 0 || length != 2 + strlen(known->name) ||
                               strncmp(argv[optind] + 2, known->name, length - 2) != 0))
            known++;
        if (!known->name && strcmp(argv[optind], "-h") != 0)
            break;
        int option = next_option(argc, argv, "+", options, gdb_help);
        reading_take_option(reading, "gdb", option);
        setenv(variables[option - OPTION_LAST], optarg ?: "", true);
    }
    return optind;
}

bool prepare_plugin(char plugin[PATH_MAX])
{
    char own[PATH_MAX];
    if (!find_resource("gdb/reverse-gdb.py", "gdbplugin/reverse-gdb.py", plugin) || !own_path(own))
        return !failure("cannot find the GDB plugin beside this command; install Reverse again");
    setenv("REVERSE_COMMAND", own, true);
    setenv("REVERSE_PLUGIN", plugin, true);
    return true;
}

int run_gdb(const char **arguments)
{
    arguments[0] = getenv("GDB") ?: "gdb";
    execvp(arguments[0], (char **)arguments);
    return failure("cannot run %s: %m; install GDB, or name one in the variable GDB", arguments[0]);
}

int command_gdb(int argc, char **argv)
{
    struct reading reading = reading_defaults();
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    if (take_options(argc, argv, &reading) == argc || argv[optind][0] == '-')
        return usage_error("gdb", "DUMP is missing; GDB's own arguments go after it");
    const char *dump = argv[optind++];
    int first = take_options(argc, argv, &reading);
    char plugin[PATH_MAX], program[PATH_MAX], folders[FOLDERS_SIZE];
    rv_error error;
    if (!rv_find_program(dump, &reading.options, program, sizeof program, &error) ||
        !rv_find_debug_folders(dump, &reading.options, folders, sizeof folders, &error))
        return failure("%s", error.message);
    /* GDB would print the path as it is. */
    if (!text_is_printable(program))
        snprintf(program, sizeof program, "/proc/self/fd/%d", open(program, O_RDONLY));
    if (!prepare_plugin(plugin))
        return STATUS_FAILURE;
    AUTO_FREE char *absolute = realpath(dump, NULL);
    setenv("REVERSE_DUMP", absolute ?: dump, true);
    setenv("REVERSE_DEBUG_FOLDERS", folders, true);
    const char *ours[] = {NULL,   "-q",   "-ix", plugin, "-ex", "python __import__('reverse_gdb').start()",
                          "--se", program};
    size_t count = COUNT_OF(ours) - (program[0] ? 0 : 2);
    AUTO_FREE const char **arguments = calloc(count + argc, sizeof *arguments);
    if (!arguments)
        return failure("out of memory");
    memcpy(arguments, ours, count * sizeof *ours);
    memcpy(arguments + count, argv + first, (argc - first) * sizeof *argv);
    return run_gdb(arguments);
}
