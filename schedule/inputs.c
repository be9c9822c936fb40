#include "schedule/inputs.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/util.h"
#include "recorder/monitor.h"

enum {
    SILENCE_SECONDS = 5,
    LARGEST_INPUT = 1 << 30,
};

int keep_standard_input(void)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) || !(S_ISREG(status.st_mode) || S_ISFIFO(status.st_mode)))
        return -1;
    if (S_ISREG(status.st_mode))
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int copy = memfd_create("input", MFD_CLOEXEC);
    char bytes[1 << 16];
    ssize_t size = 1;
    for (size_t total = 0; size > 0 && total < LARGEST_INPUT; total += size)
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, 1000 * SILENCE_SECONDS) <= 0 ||
            (size = read(STDIN_FILENO, bytes, sizeof bytes)) < 0 || write(copy, bytes, size) != size)
            break;
    if (size)
        recorder_say("standard input did not end, so the program gets only what came so far");
    return copy;
}

bool run_input_open(struct run_input *input, char **command, struct error *error)
{
    size_t count = 0;
    while (command[count])
        count++;
    if (!(input->command = calloc(count + 1, sizeof(char *))))
        return FAIL_NO_MEMORY(error);
    bool is_argument = false;
    for (size_t i = 0; i < count; i++) {
        bool is_place = input->name && strcmp(command[i], "{}") == 0;
        input->command[i] = is_place ? (char *)input->name : command[i];
        is_argument |= is_place;
    }
    struct stat status;
    if (input->name && (stat(input->name, &status) || access(input->name, R_OK)))
        return FAIL(error, "cannot read %s: %m", input->name);
    if (input->name && !is_argument && !S_ISREG(status.st_mode))
        return FAIL(error, "%s is not a regular file, so it cannot be read again for each run", input->name);
    input->descriptor = !input->name  ? keep_standard_input()
                        : is_argument ? -1
                                      : open(input->name, O_RDONLY | O_CLOEXEC);
    return true;
}

void run_input_close(struct run_input *input)
{
    close_descriptor(&input->descriptor);
    free(input->command);
}
