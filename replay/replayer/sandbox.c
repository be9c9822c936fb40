#include <asm/prctl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "replay/replayer/system.h"

/* clang-format off */
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define KILL BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)
#define ALLOW_CALL(name) UNLESS_EQUAL_SKIP(SYS_##name, 1), ALLOW
/* The kernel looks only at the low half of each of these arguments, or at none of the flags in the high half. */
#define ALLOW_CALL_IF(name, argument, value) \
    UNLESS_EQUAL_SKIP(SYS_##name, 4), LOAD(args[argument]), UNLESS_EQUAL_SKIP(value, 1), ALLOW, KILL

static const struct sock_filter filter[] = {
    LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AUDIT_ARCH_X86_64, 1, 0), KILL,
    LOAD(nr),
    ALLOW_CALL(rt_sigreturn), ALLOW_CALL(mprotect), ALLOW_CALL(exit_group),
    ALLOW_CALL_IF(read, 0, SOCKET_DESCRIPTOR), ALLOW_CALL_IF(write, 0, SOCKET_DESCRIPTOR),
    ALLOW_CALL_IF(mmap, 3, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE),
    ALLOW_CALL_IF(arch_prctl, 0, ARCH_SET_FS),
    UNLESS_EQUAL_SKIP(SYS_madvise, 5), LOAD(args[2]),
    UNLESS_EQUAL_SKIP(MADV_DONTNEED, 1), ALLOW, UNLESS_EQUAL_SKIP(MADV_HUGEPAGE, 1), ALLOW,
    KILL,
};
/* clang-format on */

static void require(int64_t result)
{
    if (result < 0)
        fail(FAILURE_SANDBOX, -result);
}

static void lower_limit(int resource, uint64_t most)
{
    struct rlimit limit = {0};
    require(SYSTEM_CALL(getrlimit, resource, (uintptr_t)&limit));
    limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, most);
    require(SYSTEM_CALL(setrlimit, resource, (uintptr_t)&limit));
}

void enter_sandbox(void)
{
    require(SYSTEM_CALL(close, PAYLOAD_DESCRIPTOR));
    require(SYSTEM_CALL(close, IMAGE_DESCRIPTOR));
    /* That is the kernel's stack and vDSO. A sealed vDSO stays, and is in the way only by rare chance. */
    SYSTEM_CALL(munmap, ARENA_ADDRESS + AREA_END, END_OF_ADDRESSES - ARENA_ADDRESS - AREA_END);
    SYSTEM_CALL(prctl, PR_SET_NAME, (uintptr_t) "reverse-replay");
    lower_limit(RLIMIT_AS, setup.memory_limit);
    lower_limit(RLIMIT_CPU, setup.seconds_limit);
    lower_limit(RLIMIT_CORE, 0);
    /* A core that goes to a pipe knows no limit. */
    require(SYSTEM_CALL(prctl, PR_SET_DUMPABLE, 0));
    require(SYSTEM_CALL(prctl, PR_SET_NO_NEW_PRIVS, 1));
    struct sock_fprog program = {COUNT_OF(filter), (struct sock_filter *)filter};
    require(SYSTEM_CALL(seccomp, SECCOMP_SET_MODE_FILTER, 0, (uintptr_t)&program));
}
