/* What a process is to a test suite, as far as its name, arguments and environment tell. Each function reads
 * /proc, so the process must not have ended. */
#pragma once

#include "base/array.h"

enum role {
    ROLE_PROGRAM,
    ROLE_INTERPRETER, /* it may be a test or a runner */
    ROLE_SCRIPT,      /* a shell that runs a file */
    ROLE_SHELL,       /* any other */
    ROLE_SERIAL_MAKE, /* it stops at the first failure that it does not ignore */
    ROLE_RUNNER,
    ROLE_UTILITY, /* its exit status is an answer, as that of grep or a compiler is */
};

enum role role_of(int pid);

/* Its arguments, as a shell would take them. To be freed. */
char *command_of(int pid);

enum verdict {
    VERDICT_NONE,
    VERDICT_PASSED,
    VERDICT_FAILED,
};

/* Automake's drivers succeed whatever their test did, and leave that in a file. */
enum verdict driver_verdict(int pid);

/* The test for which pytest started the process, or NULL. To be freed. */
char *pytest_test_of(int pid);
/* Whether the pytest that is about to exit is known not to count this test as failed. */
bool pytest_passed(int pid, const char *test);
