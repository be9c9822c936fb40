#include "recorder/redirection.h"

#include <errno.h>
#include <fcntl.h>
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
        if (pwrite(tracee->process->memory, moved, strlen(moved) + 1, (off_t)free_stack) > 0)
            *argument = free_stack;
    }
    tracee->own = tracee;
    ptrace(PTRACE_SETREGS, tracee->tid, 0, &call);
}

static void note_missing(const struct tracee *tracee, const struct confined_view *view,
                         char missing[PATH_MAX])
{
    const struct user_regs_struct *call = &tracee->registers;
    bool is_second = !(path_arguments[call->orig_rax] & 1);
    uint64_t flags = call->orig_rax == SYS_open ? call->rsi : call->orig_rax == SYS_openat ? call->rdx : 0;
    char path[PATH_MAX] = "", moved[PATH_MAX];
    if (pread(tracee->process->memory, path, sizeof path - 2, (off_t)(is_second ? call->rsi : call->rdi)) <=
            0 ||
        !path[0] || strstr(path, ".so") || (path[0] == '/' && !find_new_path(view, path, moved)))
        return;
    if (flags & O_CREAT && strchr(path, '/'))
        *strrchr(path, '/') = '\0';
    snprintf(missing, PATH_MAX, "%.*s%s", PATH_MAX - 2, path,
             flags & (O_CREAT | O_DIRECTORY) || call->orig_rax == SYS_chdir ? "/" : "");
}

void redirect_paths(struct tracee *tracee, const struct confined_view *view, char missing[PATH_MAX])
{
    struct __ptrace_syscall_info call = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof call, &call);
    if (call.op == PTRACE_SYSCALL_INFO_ENTRY && call.entry.nr < COUNT_OF(path_arguments) &&
        path_arguments[call.entry.nr] && tracee_get_registers(tracee))
        enter(tracee, view, path_arguments[call.entry.nr]);
    if (call.op != PTRACE_SYSCALL_INFO_EXIT || !TAKE(tracee->own))
        return;
    /* The program counts on its registers being kept. */
    tracee->registers.rax = call.exit.rval;
    tracee_set_registers(tracee);
    if (call.exit.rval == -ENOENT)
        note_missing(tracee, view, missing);
}
