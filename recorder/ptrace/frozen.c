#include "recorder/ptrace/frozen.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "recorder/ptrace/tracee.h"

enum {
    CLOSES_UNSHARED = 2, /* CLOSE_RANGE_UNSHARE */
};

#define CALL(tracee, instruction, name, ...)                                                                 \
    tracee_call(tracee, instruction, SYS_##name, (const uint64_t[6]){__VA_ARGS__})

bool frozen_can_use(const struct tracee *tracee)
{
    return tracee->is_held && tracee->state == TRACEE_STOPPED && WSTOPSIG(tracee->status) != SYSTEM_CALL_STOP;
}

void frozen_reap(struct tracee *tracee)
{
    frozen_children *children = &tracee->process->frozen;
    uint64_t instruction = children->count ? process_find_system_call(tracee->process) : 0;
    for (size_t i = instruction ? children->count : 0; i--;)
        if (CALL(tracee, instruction, wait4, children->items[i], 0, __WCLONE | WNOHANG))
            children->items[i] = children->items[--children->count];
    tracee_stop_again(tracee);
}

static ino_t namespace_of(int tid, const char *name)
{
    char path[64];
    struct stat status;
    snprintf(path, sizeof path, "/proc/%d/ns/%s", tid, name);
    return stat(path, &status) ? 0 : status.st_ino;
}

static bool can_fork(struct tracee *tracee, struct error *error)
{
    if (syscall(SYS_close_range, UINT_MAX, UINT_MAX, 0))
        return FAIL(error, "snapshots need close_range, of Linux 5.9");
    if (namespace_of(tracee->tid, "pid") != namespace_of(tracee->tid, "pid_for_children"))
        return FAIL(error, "its children begin in another pid namespace");
    return array_reserve(&tracee->process->frozen, 1) || FAIL(error, "the monitor ran out of memory");
}

/* False if its memory is no longer as it was. */
static bool leave_folder_and_name(struct tracee *copy, const struct frozen *frozen, uint64_t instruction)
{
    static const char text[] = "/\0reverse-frozen";
    char before[sizeof text];
    off_t place = (off_t)copy->registers.rsp & -PAGE_BYTES;
    if (pread(frozen->memory, before, sizeof text, place) != sizeof text ||
        pwrite(frozen->memory, text, sizeof text, place) < 0)
        return true;
    CALL(copy, instruction, chdir, place);
    CALL(copy, instruction, prctl, PR_SET_NAME, place + 2);
    return pwrite(frozen->memory, before, sizeof text, place) == sizeof text;
}

/* A mapping keeps its file open, with any lock on that. */
static bool holds_file(const struct frozen *frozen, const proc_mappings *mappings,
                       const struct proc_mapping *mapping)
{
    if (mapping->shared || !mapping->has_file)
        return mapping->shared;
    return !proc_is_loaded(mappings, mapping) &&
           !proc_has_private_pages(frozen->page_map, mapping->start, mapping->end);
}

/* Its vDSO has the stub through which it was made. */
bool frozen_has(const proc_mappings *mappings, const struct proc_mapping *mapping)
{
    return !mapping->shared && !mapping->is_unforked && !mapping->is_wiped &&
           strcmp(mapping->path, "[vdso]") != 0 && (!mapping->has_file || proc_is_loaded(mappings, mapping));
}

static bool settle(const struct frozen *frozen, struct process *process)
{
    struct process own = {frozen->pid, process->tracer, .memory = frozen->memory};
    struct tracee copy = {frozen->pid, &own, TRACEE_RUNNING};
    uint64_t instruction = process_find_system_call(process);
    CLEANUP(proc_free_mappings) proc_mappings mappings = {0};
    if (!tracee_wait(&copy) ||
        ptrace(PTRACE_SETOPTIONS, copy.tid, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACESYSGOOD) || !instruction ||
        !tracee_get_registers(&copy) || CALL(&copy, instruction, close_range, 0, UINT_MAX, CLOSES_UNSHARED) ||
        !leave_folder_and_name(&copy, frozen, instruction) || !proc_read_mappings(copy.tid, false, &mappings))
        return false;
    CALL(&copy, instruction, setsid, 0);
    array_for_each (mapping, &mappings)
        if (holds_file(frozen, &mappings, mapping))
            CALL(&copy, instruction, munmap, mapping->start, mapping->end - mapping->start);
    AUTO_CLOSE int score = proc_open(copy.tid, "oom_score_adj", O_WRONLY);
    dprintf(score, "1000");
    return true;
}

/* Sharing the descriptors for now keeps no file open, and saves copying them. */
struct frozen *frozen_create(struct tracee *tracee, struct error *error)
{
    struct process *process = tracee->process;
    AUTO_FREE struct frozen *frozen = malloc(sizeof *frozen);
    if (!(frozen || FAIL(error, "the monitor ran out of memory")) || !can_fork(tracee, error))
        return NULL;
    frozen_reap(tracee);
    uint64_t instruction = process_find_system_call(process);
    int64_t child = instruction ? CALL(tracee, instruction, clone, CLONE_FILES) : -ENOSYS;
    tracee_stop_again(tracee);
    if (child < 0) {
        error_set(error, "it could not be forked: %s", strerror((int)-child));
        return NULL;
    }
    int pid = tracee->born;
    process->frozen.items[process->frozen.count++] = (int)child;
    *frozen = (struct frozen){1, pid, (int)syscall(SYS_pidfd_open, pid, 0), proc_open(pid, "mem", O_RDWR),
                              proc_open(pid, "pagemap", O_RDONLY)};
    if (frozen->handle >= 0 && frozen->memory >= 0 && frozen->page_map >= 0 && settle(frozen, process))
        return TAKE(frozen);
    error_set(error, "its fork could not be set up");
    kill(pid, SIGKILL);
    frozen_release(TAKE(frozen));
    return NULL;
}

void frozen_share(struct frozen *frozen)
{
    if (frozen)
        frozen->users++;
}

void frozen_release(struct frozen *frozen)
{
    if (!frozen || --frozen->users)
        return;
    syscall(SYS_pidfd_send_signal, frozen->handle, SIGKILL, NULL, 0);
    close_descriptor(&frozen->handle);
    close_descriptor(&frozen->memory);
    close_descriptor(&frozen->page_map);
    free(frozen);
}

/* Its page tables read as nothing once it has let go of them. */
bool frozen_lives(const struct frozen *frozen)
{
    uint64_t entry;
    return pread(frozen->page_map, &entry, sizeof entry, 0) == sizeof entry;
}
