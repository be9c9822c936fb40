#include "recorder/redirection.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/util.h"

/* A bit for each argument that is a path. */
static const uint8_t path_arguments[] = {
    [SYS_open] = 1,       [SYS_creat] = 1,    [SYS_stat] = 1,      [SYS_lstat] = 1,      [SYS_access] = 1,
    [SYS_readlink] = 1,   [SYS_chdir] = 1,    [SYS_mkdir] = 1,     [SYS_rmdir] = 1,      [SYS_unlink] = 1,
    [SYS_statfs] = 1,     [SYS_rename] = 3,   [SYS_link] = 3,      [SYS_symlink] = 2,    [SYS_openat] = 2,
    [SYS_newfstatat] = 2, [SYS_statx] = 2,    [SYS_faccessat] = 2, [SYS_faccessat2] = 2, [SYS_readlinkat] = 2,
    [SYS_mkdirat] = 2,    [SYS_unlinkat] = 2, [SYS_symlinkat] = 4, [SYS_renameat] = 10,  [SYS_renameat2] = 10,
    [SYS_linkat] = 10,
};

static bool lies_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (!path[length] || path[length] == '/' || length == 1);
}

/* The loader looks at the folders on the way to a library. */
static bool is_on_the_way(const struct confined_view *view, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    array_for_each (place, &view->places)
        if (lies_within(path, *place) || (real && (lies_within(real, *place) || lies_within(*place, real))))
            return true;
    return false;
}

static bool find_new_path(const struct confined_view *view, const char *path, char moved[PATH_MAX])
{
    if (path[0] != '/' || !path[1])
        return false;
    snprintf(moved, PATH_MAX, "%s/files/tmp", view->places.items[0]);
    if (lies_within(path, "/tmp") && (!path[strlen("/tmp")] || !is_on_the_way(view, path)))
        mkdir(moved, 0700);
    return snprintf(moved, PATH_MAX, "%s/files%s", view->places.items[0], path) < PATH_MAX &&
           (access(moved, F_OK) == 0 || !is_on_the_way(view, path));
}

static void enter(struct tracee *tracee, const struct confined_view *view, unsigned wanted)
{
    struct user_regs_struct call = tracee->registers;
    unsigned long long *arguments[] = {&call.rdi, &call.rsi, &call.rdx, &call.r10};
    uint64_t free_stack = call.rsp - RED_ZONE;
    for (; wanted; wanted &= wanted - 1) {
        unsigned long long *argument = arguments[__builtin_ctz(wanted)];
        char path[PATH_MAX] = "", moved[PATH_MAX];
        if (pread(tracee->process->memory, path, sizeof path - 1, (off_t)*argument) <= 0 ||
            !find_new_path(view, path, moved))
            continue;
        free_stack -= strlen(moved) + 1;
        if (pwrite(tracee->process->memory, moved, strlen(moved) + 1, (off_t)free_stack) > 0) {
            *argument = free_stack;
            tracee->own = tracee;
        }
    }
    ptrace(PTRACE_SETREGS, tracee->tid, 0, &call);
}

/* The program counts on its registers being kept. */
static void leave(struct tracee *tracee, int64_t result)
{
    tracee->registers.rax = result;
    tracee_set_registers(tracee);
}

void redirect_paths(struct tracee *tracee, const struct confined_view *view)
{
    struct __ptrace_syscall_info call = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof call, &call);
    if (call.op == PTRACE_SYSCALL_INFO_EXIT && TAKE(tracee->own))
        leave(tracee, call.exit.rval);
    else if (call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr < COUNT_OF(path_arguments) &&
             path_arguments[call.entry.nr] && tracee_get_registers(tracee))
        enter(tracee, view, path_arguments[call.entry.nr]);
}
