/* The system calls whose rule a command chooses, but for ioctl. The first rule that has a command counts.
 * Commands that are newer than the oldest headers that we build with are given by number. */
#include <asm/prctl.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <linux/keyctl.h>
#include <linux/quota.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/msg.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "linux/notation.h"

/* clang-format off */
static const struct command_rule fcntl_rules[] = {
    COMMAND(F_GETLK, OUT(3, SIZEOF_FLOCK)), COMMANDS(F_SETLK, F_SETLKW, IN(3, SIZEOF_FLOCK)),
    COMMAND(F_OFD_GETLK, OUT(3, SIZEOF_FLOCK)), COMMANDS(F_OFD_SETLK, F_OFD_SETLKW, IN(3, SIZEOF_FLOCK)),
    PURE_COMMANDS(F_DUPFD, F_GETSIG), COMMAND(F_SETOWN_EX, IN(3, 8)), COMMAND(F_GETOWN_EX, OUT(3, 8)),
    COMMAND(17 /* F_GETOWNER_UIDS */, OUT(3, 8)), PURE_COMMANDS(F_SETLEASE, F_GET_SEALS),
    COMMAND(F_GET_RW_HINT, OUT(3, 8)), COMMAND(F_SET_RW_HINT, IN(3, 8)),
    COMMAND(F_GET_FILE_RW_HINT, OUT(3, 8)), COMMAND(F_SET_FILE_RW_HINT, IN(3, 8)),
};

#define PI_WORD(n) {LONG(n), .extra = 4, .flags = BUFFER_EARLY}

static const struct command_rule futex_rules[] = {
    COMMAND(FUTEX_WAIT, IN(1, 4), IN(4, SIZEOF_TIME)), COMMAND(FUTEX_WAIT_BITSET, IN(1, 4), IN(4, SIZEOF_TIME)),
    PURE_COMMANDS(FUTEX_WAKE, FUTEX_REQUEUE), PURE_COMMAND(FUTEX_WAKE_BITSET), COMMAND(FUTEX_CMP_REQUEUE, IN(1, 4)),
    COMMAND(FUTEX_WAKE_OP, OUT(5, 4)), COMMANDS(FUTEX_LOCK_PI, FUTEX_TRYLOCK_PI, PI_WORD(1)),
    COMMAND(FUTEX_LOCK_PI2, PI_WORD(1)), COMMANDS(FUTEX_WAIT_REQUEUE_PI, FUTEX_CMP_REQUEUE_PI, IN(1, 4), PI_WORD(5)),
};

/* MADV_PAGEOUT drops the pages that MADV_FREE has given up. */
static const struct command_rule madvise_rules[] = {
    PURE_COMMANDS(MADV_NORMAL, MADV_WILLNEED), PURE_COMMANDS(MADV_DONTFORK, MADV_COLD),
    PURE_COMMANDS(MADV_POPULATE_READ, MADV_POPULATE_WRITE),
    PURE_COMMAND(25 /* MADV_COLLAPSE */), {0, UINT32_MAX, {NO_BUFFERS, MAPPING_DISCARD}},
};

static const struct command_rule process_madvise_rules[] = {
    PURE_COMMANDS(MADV_NORMAL, MADV_WILLNEED), PURE_COMMANDS(MADV_DONTFORK, MADV_POPULATE_WRITE), PURE_COMMAND(25),
    COMMANDS(0, UINT32_MAX, SCATTERS(2, 3)),
};

/* The level is not looked at, so each rule must hold for that option at every level. */
static const struct command_rule getsockopt_rules[] = {
    /* Its length counts instructions of 8 bytes. */
    COMMAND(SO_GET_FILTER, {LONG(4), INT_AT(5, 0), 8}, OUT(5, 4)),
    /* TCP_ZEROCOPY_RECEIVE maps pages and follows pointers, and so do the tables of ebtables. */
    BARRIER_COMMAND(35), {129, 131},
    COMMANDS(0, UINT32_MAX, OUT_SIZED(4, 5)),
};

static const struct command_rule prctl_rules[] = {
    COMMAND(PR_GET_PDEATHSIG, OUT(2, 4)), COMMAND(PR_GET_UNALIGN, OUT(2, 4)), COMMAND(PR_GET_FPEMU, OUT(2, 4)),
    COMMAND(PR_GET_FPEXC, OUT(2, 4)), COMMAND(PR_SET_NAME, TEXT(2)), COMMAND(PR_GET_NAME, OUT(2, 16)),
    COMMAND(PR_GET_ENDIAN, OUT(2, 4)), COMMAND(PR_GET_TSC, OUT(2, 4)), COMMAND(PR_GET_CHILD_SUBREAPER, OUT(2, 4)),
    COMMAND(PR_GET_TID_ADDRESS, OUT(2, 8)), COMMAND(PR_SCHED_CORE, OUT(5, 8)), COMMAND(PR_SET_MM, OUT(3, 4)),
    COMMAND(0x41555856 /* PR_GET_AUXV */, OUT_EACH(2, LONG(3), 1)), COMMAND(PR_SET_VMA, TEXT(5)),
    PURE_COMMANDS(PR_SET_PDEATHSIG, 73 /* PR_PPC_SET_DEXCR */), PURE_COMMANDS(77, 78 /* PR_FUTEX_HASH */),
    PURE_COMMAND(PR_SET_PTRACER),
};

static const struct command_rule arch_prctl_rules[] = {
    PURE_COMMANDS(ARCH_SET_GS, ARCH_SET_FS), COMMANDS(ARCH_GET_FS, ARCH_GET_GS, OUT(2, 8)),
    PURE_COMMANDS(ARCH_GET_CPUID, ARCH_SET_CPUID), COMMANDS(ARCH_GET_XCOMP_SUPP, ARCH_GET_XCOMP_PERM, OUT(2, 8)),
    PURE_COMMAND(ARCH_REQ_XCOMP_PERM), COMMAND(ARCH_GET_XCOMP_GUEST_PERM, OUT(2, 8)),
    PURE_COMMAND(ARCH_REQ_XCOMP_GUEST_PERM),
    /* Some builds of glibc ask for this at each start, and Linux never had it. */
    COMMAND(0x3001 /* ARCH_CET_STATUS */, OUT(2, 24)),
    /* Tagged addresses, and the shadow stack. */
    COMMAND(0x4001, OUT(2, 8)), COMMAND(0x4003, OUT(2, 8)), PURE_COMMANDS(0x4002, 0x4004),
    PURE_COMMANDS(0x5001, 0x5004), COMMAND(0x5005, OUT(2, 8)),
};

static const struct command_rule ptrace_rules[] = {
    COMMANDS(PTRACE_PEEKTEXT, PTRACE_PEEKUSER, OUT(4, 8)), COMMAND(PTRACE_GETREGS, OUT(4, 216)),
    COMMAND(PTRACE_GETFPREGS, OUT(4, 512)), COMMAND(PTRACE_GET_THREAD_AREA, OUT(4, 16)),
    COMMAND(PTRACE_ARCH_PRCTL, OUT(3, 8)), PURE_COMMANDS(PTRACE_TRACEME, PTRACE_SINGLEBLOCK),
    COMMAND(PTRACE_GETEVENTMSG, OUT(4, 8)), COMMAND(PTRACE_GETSIGINFO, OUT(4, SIZEOF_SIGINFO)),
    COMMAND(PTRACE_GETREGSET, {LONG_AT(4, 0), LONG_AT(4, 8), 1}, OUT_INSIDE(4, 8, 8)),
    COMMAND(PTRACE_SETREGSET, OUT_INSIDE(4, 8, 8)), COMMAND(PTRACE_PEEKSIGINFO, FILLS(4, INT_AT(3, 12), SIZEOF_SIGINFO)),
    COMMAND(PTRACE_GETSIGMASK, OUT(4, 8)), COMMAND(PTRACE_SECCOMP_GET_FILTER, FILLS(4, LONG(4), 8)),
    COMMANDS(PTRACE_SECCOMP_GET_METADATA, PTRACE_GET_RSEQ_CONFIGURATION, OUT_EACH(4, LONG(3), 1)),
    COMMAND(0x4211 /* PTRACE_GET_SYSCALL_USER_DISPATCH_CONFIG */, OUT_EACH(4, LONG(3), 1)),
    PURE_COMMANDS(PTRACE_SETOPTIONS, 0x4212 /* PTRACE_SET_SYSCALL_INFO */),
};

static const struct command_rule seccomp_rules[] = {
    PURE_COMMANDS(SECCOMP_SET_MODE_STRICT, SECCOMP_GET_ACTION_AVAIL), COMMAND(SECCOMP_GET_NOTIF_SIZES, OUT(3, 6)),
};

static const struct command_rule modify_ldt_rules[] = {
    COMMAND(0, FILLS(2, LONG(3), 1)), COMMAND(2, FILLS(2, LONG(3), 1)), COMMAND(1, IN(2, 16)), COMMAND(0x11, IN(2, 16)),
};

static const struct command_rule shmctl_rules[] = {
    PURE_COMMANDS(IPC_RMID, IPC_SET), COMMAND(IPC_STAT, OUT(3, 112)), COMMAND(IPC_INFO, OUT(3, 72)),
    PURE_COMMANDS(SHM_LOCK, SHM_UNLOCK), COMMAND(SHM_INFO, OUT(3, 48)), COMMANDS(SHM_STAT, SHM_STAT_ANY, OUT(3, 112)),
};

/* GETALL writes as many values as the set has, which no argument says. */
static const struct command_rule semctl_rules[] = {
    PURE_COMMANDS(IPC_RMID, IPC_SET), COMMAND(IPC_STAT, OUT(4, 104)), COMMAND(IPC_INFO, OUT(4, 40)),
    COMMAND(GETALL, OUT(4, 2 * 32000)), PURE_COMMANDS(GETPID, SETALL), COMMAND(SEM_INFO, OUT(4, 40)),
    COMMANDS(SEM_STAT, SEM_STAT_ANY, OUT(4, 104)),
};

static const struct command_rule msgctl_rules[] = {
    PURE_COMMANDS(IPC_RMID, IPC_SET), COMMAND(IPC_STAT, OUT(3, 120)), COMMAND(IPC_INFO, OUT(3, 32)),
    COMMAND(MSG_INFO, OUT(3, 32)), COMMANDS(MSG_STAT, MSG_STAT_ANY, OUT(3, 120)),
};

static const struct command_rule keyctl_rules[] = {
    COMMAND(KEYCTL_DESCRIBE, OUT_EACH(3, INT(4), 1)), COMMAND(KEYCTL_READ, OUT_EACH(3, LONG(4), 1)),
    COMMAND(KEYCTL_GET_SECURITY, OUT_EACH(3, LONG(4), 1)), COMMAND(KEYCTL_DH_COMPUTE, OUT_EACH(3, LONG(4), 1)),
    COMMAND(KEYCTL_PKEY_QUERY, OUT(5, 56)),
    COMMANDS(KEYCTL_PKEY_ENCRYPT, KEYCTL_PKEY_SIGN, OUT_EACH(5, INT_AT(2, 8), 1)),
    COMMAND(KEYCTL_CAPABILITIES, OUT_EACH(2, LONG(3), 1)), PURE_COMMANDS(KEYCTL_GET_KEYRING_ID, KEYCTL_WATCH_KEY),
};

#define ATTRIBUTES OUT_EACH(2, INT(3), 1)

/* Lookups and queries write as much as the map or program has, which no argument says. */
static const struct command_rule bpf_rules[] = {
    COMMANDS(BPF_MAP_UPDATE_ELEM, BPF_MAP_DELETE_ELEM, IN_EACH(2, INT(3), 1)), COMMAND(BPF_MAP_CREATE, ATTRIBUTES),
    COMMAND(BPF_PROG_LOAD, ATTRIBUTES, OUT_THROUGH(2, 32, 28)), COMMAND(BPF_BTF_LOAD, ATTRIBUTES, OUT_THROUGH(2, 8, 20)),
    COMMANDS(BPF_OBJ_PIN, BPF_PROG_DETACH, ATTRIBUTES), COMMANDS(BPF_PROG_GET_NEXT_ID, BPF_MAP_GET_FD_BY_ID, ATTRIBUTES),
    COMMAND(BPF_RAW_TRACEPOINT_OPEN, ATTRIBUTES), COMMAND(BPF_BTF_GET_FD_BY_ID, ATTRIBUTES),
    COMMANDS(BPF_MAP_FREEZE, BPF_BTF_GET_NEXT_ID, ATTRIBUTES), COMMANDS(BPF_MAP_UPDATE_BATCH, BPF_PROG_BIND_MAP, ATTRIBUTES),
};

static const struct command_rule io_uring_register_rules[] = {
    COMMAND(IORING_REGISTER_PROBE, {LONG(3), INT(4), 8, 16}), COMMAND(IORING_REGISTER_IOWQ_MAX_WORKERS, OUT(3, 8)),
    COMMAND(IORING_REGISTER_RING_FDS, OUT_EACH(3, INT(4), 16)),
    PURE_COMMANDS(IORING_REGISTER_BUFFERS, IORING_REGISTER_FILE_ALLOC_RANGE),
};

static const struct command_rule quotactl_rules[] = {
    COMMAND(Q_GETFMT, OUT(4, 4)), COMMAND(Q_GETINFO, OUT(4, 24)), COMMAND(Q_GETQUOTA, OUT(4, 72)),
    COMMAND(Q_GETNEXTQUOTA, OUT(4, 72)), PURE_COMMANDS(Q_SYNC, Q_SETQUOTA),
};

static const struct command_rule sysfs_rules[] = {COMMAND(1, TEXT(2)), COMMAND(2, OUT(3, 256)), PURE_COMMAND(3)};
static const struct command_rule syslog_rules[] = {COMMANDS(2, 4, OUT_EACH(2, INT(3), 1)), PURE_COMMANDS(0, 10)};

#define RULES(name) {SYS_##name, name##_rules, COUNT_OF(name##_rules)}

static const struct {
    uint16_t number;
    const struct command_rule *rules;
    size_t count;
} calls[] = {
    RULES(futex), RULES(fcntl), RULES(madvise), RULES(getsockopt), RULES(prctl), RULES(arch_prctl), RULES(ptrace),
    RULES(seccomp), RULES(modify_ldt), RULES(shmctl), RULES(semctl), RULES(msgctl), RULES(keyctl), RULES(bpf),
    RULES(io_uring_register), RULES(process_madvise), RULES(sysfs), RULES(syslog), RULES(quotactl),
    {SYS_quotactl_fd, quotactl_rules, COUNT_OF(quotactl_rules)},
};
/* clang-format on */

const struct command_rule *find_command(const struct command_rule *rules, size_t count, uint32_t command)
{
    for (size_t i = 0; i < count; i++)
        if (command >= rules[i].first && command <= rules[i].last)
            return &rules[i];
    return NULL;
}

const struct call_rule *command_rule(uint64_t number, uint32_t command)
{
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        const struct command_rule *found =
            calls[i].number == number ? find_command(calls[i].rules, calls[i].count, command) : NULL;
        if (found && found->rule.buffers)
            return &found->rule;
    }
    return NULL;
}
