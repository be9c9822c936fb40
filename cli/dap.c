#include <fcntl.h>

#include "base/util.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/report.h"
#include "cli/resources.h"

static const char help[] = "Usage: reverse dap [--no-replay]\n"
                           "Speak the Debug Adapter Protocol on standard input and output, for an IDE.\n"
                           "The launch request names the dump: {\"dump\": \"crash.dump\"}.\n"
                           "The environment variable GDB names another GDB to evaluate expressions.\n\n"
                           "  --no-replay  run none of a dump's code, and use only its ring\n";

/* The adapter runs inside GDB, and finds the protocol on these. GDB's own streams must stay out of it. */
enum {
    REQUESTS = 3,
    REPLIES = 4
};

int command_dap(int argc, char **argv)
{
    static const struct option options[] = {{"no-replay", no_argument, NULL, 'n'}, HELP_OPTION, {0}};
    unsetenv("REVERSE_NO_REPLAY");
    while (next_option(argc, argv, "", options, help) != -1)
        setenv("REVERSE_NO_REPLAY", "", true);
    if (optind < argc)
        return usage_error("dap", "it takes no operands; the launch request names the dump");
    char plugin[PATH_MAX];
    if (!prepare_plugin(plugin))
        return STATUS_FAILURE;
    if (dup2(STDIN_FILENO, REQUESTS) < 0 || dup2(STDOUT_FILENO, REPLIES) < 0 ||
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return failure("cannot hand the protocol to GDB: %m");
    return run_gdb((const char *[]){
        NULL, "-nx", "-batch", "-ix", plugin, "-ex",
        "python __import__('importlib').import_module('reverse_gdb.dap.main').serve()", NULL});
}
