#include "recorder/messages.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <syslog.h>

#include "base/text.h"
#include "base/util.h"

/* Of the standard error that we let go. */
static struct {
    struct stat status;
    int place; /* an O_PATH descriptor, which does not count as a writer; or 0 */
    int (*lender)(void *context, size_t index);
    void *context;
} gone;

static int open_again(int descriptor, int flags)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return open(path, flags | O_CLOEXEC);
}

/* It does not wait for a pipe's reader to come, but does for it to read. */
static int open_place(void)
{
    int stream = open_again(gone.place, O_WRONLY | O_NOCTTY | O_NONBLOCK);
    fcntl(stream, F_SETFL, 0);
    return stream;
}

static int borrow_from(int pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, pid, 0);
    DIR *folder = opendir(path);
    int stream = -1;
    struct stat status;
    for (struct dirent *entry; folder && stream < 0 && (entry = readdir(folder));)
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) == 0 && status.st_ino == gone.status.st_ino &&
            status.st_dev == gone.status.st_dev)
            stream = (int)syscall(SYS_pidfd_getfd, process, strtol(entry->d_name, NULL, 10), 0);
    if (folder)
        closedir(folder);
    return stream;
}

static int open_standard_error(void)
{
    int stream = gone.place ? open_place() : -1, pid;
    /* Only the main thread may look at the list of processes. */
    for (size_t i = 0;
         stream < 0 && gone.lender && gettid() == getpid() && (pid = gone.lender(gone.context, i)); i++)
        stream = borrow_from(pid);
    return stream;
}

void recorder_say(const char *format, ...)
{
    char message[8192], *line = NULL;
    size_t length = 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    FILE *text = open_memstream(&line, &length);
    if (!text)
        return;
    fputs("reverse: ", text);
    text_print(text, message);
    fputc('\n', text);
    if (fclose(text) == 0 && write(STDERR_FILENO, line, length) < 0) {
        AUTO_CLOSE int stream = open_standard_error();
        if (write(stream, line, length) < 0)
            syslog(LOG_WARNING, "%s", line);
    }
    free(line);
}

void replace_with_nothing(int descriptor)
{
    int nothing = open("/dev/null", O_RDONLY);
    if (nothing >= 0 && nothing != descriptor && dup2(nothing, descriptor) >= 0)
        close(nothing);
}

static bool is_awaited(const struct stat *status)
{
    return S_ISFIFO(status->st_mode) || S_ISSOCK(status->st_mode) || isatty(STDERR_FILENO);
}

void let_go_of_standard_error(int (*lender)(void *context, size_t index), void *context)
{
    if (fstat(STDERR_FILENO, &gone.status) || !is_awaited(&gone.status))
        return;
    gone.place = MAX(open_again(STDERR_FILENO, O_PATH), 0);
    gone.lender = lender;
    gone.context = context;
    AUTO_CLOSE int stream = open_standard_error();
    if (stream >= 0)
        replace_with_nothing(STDERR_FILENO);
}

void close_standard_error(void)
{
    if (gone.lender)
        replace_with_nothing(STDERR_FILENO);
}
