/* An ioctl's number states the direction and size of its argument. The table has those that are older than
 * that rule, or break it. */
#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/input.h>
#include <linux/kd.h>
#include <linux/loop.h>
#include <linux/perf_event.h>
#include <linux/sockios.h>
#include <linux/vt.h>

#include "base/util.h"
#include "linux/notation.h"

/* clang-format off */
#define GETS(command, bytes) COMMAND(command, OUT(3, bytes))
#define GETS_IFREQ(command) GETS(command, SIZEOF_IFREQ)

static const struct command_rule exceptions[] = {
    /* Terminals, and any file. */
    GETS(TCGETS, 36), GETS(TCGETA, 18), GETS(TIOCGLCKTRMIOS, 36), GETS(TIOCGPGRP, 4), GETS(TIOCOUTQ, 4),
    GETS(TIOCGWINSZ, 8), GETS(TIOCMGET, 4), GETS(TIOCGSOFTCAR, 4), GETS(FIONREAD, 4), GETS(TIOCGSERIAL, 72),
    GETS(TIOCGETD, 4), GETS(TIOCGSID, 4), GETS(TIOCGRS485, 32), GETS(TIOCSRS485, 32), GETS(TIOCSERGETLSR, 4),
    GETS(TIOCGICOUNT, 80), GETS(FIOQSIZE, 8), BARRIER_COMMAND(TIOCLINUX), PURE_COMMANDS(TCSETS, TIOCCBRK),
    PURE_COMMAND(TIOCVHANGUP), PURE_COMMAND(TIOCGPTPEER), PURE_COMMANDS(FIONCLEX, TIOCSERCONFIG),
    PURE_COMMAND(TIOCSLCKTRMIOS), PURE_COMMAND(TIOCMIWAIT),

    /* Consoles. */
    GETS(KDGETLED, 1), GETS(KDGKBTYPE, 1), GETS(KDGETMODE, 4), GETS(KDGKBMODE, 4), GETS(KDGKBMETA, 4), GETS(KDGKBLED, 1),
    GETS(KDGKBENT, 4), PURE_COMMAND(KDSETMODE), PURE_COMMAND(KDSKBMODE), PURE_COMMAND(KDSETLED), GETS(VT_OPENQRY, 4),
    GETS(VT_GETMODE, 8), GETS(VT_GETSTATE, 6), PURE_COMMANDS(VT_SETMODE, VT_RESIZEX),

    /* Sockets and interfaces. */
    PURE_COMMANDS(0x8901 /* FIOSETOWN */, 0x8902), COMMANDS(0x8903, 0x8905 /* SIOCATMARK */, OUT(3, 4)),
    COMMANDS(SIOCGSTAMP_OLD, SIOCGSTAMPNS_OLD, OUT(3, SIZEOF_TIME)), PURE_COMMANDS(SIOCADDRT, SIOCDELRT),
    COMMAND(SIOCGIFCONF, OUT(3, 16), OUT_THROUGH(3, 8, 0)), COMMANDS(SIOCGIFNAME, SIOCSIFTXQLEN, OUT(3, SIZEOF_IFREQ)),
    GETS_IFREQ(SIOCGMIIPHY), GETS_IFREQ(SIOCGMIIREG), GETS_IFREQ(SIOCGIFMAP), GETS(SIOCOUTQNSD, 4), GETS(SIOCGARP, 68),
    PURE_COMMAND(SIOCGSKNS), PURE_COMMAND(SIOCDARP), PURE_COMMAND(SIOCSARP),
    /* TUNSETIFF and TUNGETIFF say that they take an int. */
    GETS_IFREQ(_IOW('T', 202, int)), GETS_IFREQ(_IOR('T', 210, int)),

    /* File systems and block devices. */
    GETS(FIBMAP, 4), GETS(FIGETBSZ, 4), COMMAND(FS_IOC_FIEMAP, {LONG(3), INT_AT(3, 24), 56, 32}),
    COMMAND(FIDEDUPERANGE, {LONG(3), {3, 16, .is_loaded = true, .offset = 16}, 32, 24}),
    COMMAND(FICLONERANGE, IN(3, 32)), GETS(FITRIM, 24), GETS(FS_IOC_GETFLAGS, 4), COMMAND(FS_IOC_SETFLAGS, IN(3, 4)),
    GETS(FS_IOC_GETVERSION, 8), GETS(FS_IOC_FSGETXATTR, 28), COMMAND(FS_IOC_FSSETXATTR, IN(3, 28)),
    GETS(FS_IOC_GETFSLABEL, FSLABEL_MAX), GETS(BLKROGET, 4), GETS(BLKGETSIZE, 8), GETS(BLKRAGET, 8), GETS(BLKFRAGET, 8),
    GETS(BLKSECTGET, 4), GETS(BLKSSZGET, 4), PURE_COMMANDS(BLKROSET, BLKSECTSET), GETS(BLKBSZGET, 4),
    GETS(BLKGETSIZE64, 8), GETS(BLKGETDISKSEQ, 8), COMMANDS(BLKIOMIN, BLKDISCARDZEROES, OUT(3, 4)), GETS(BLKROTATIONAL, 2),
    PURE_COMMAND(BLKDISCARD), PURE_COMMAND(BLKSECDISCARD), PURE_COMMAND(BLKZEROOUT), GETS(0x301 /* HDIO_GETGEO */, 16),
    GETS(LOOP_GET_STATUS, 168), GETS(LOOP_GET_STATUS64, 232), PURE_COMMANDS(LOOP_SET_FD, LOOP_CONFIGURE),
    PURE_COMMANDS(LOOP_CTL_ADD, LOOP_CTL_GET_FREE),

    /* The few in the families below that hold a pointer, or have a tail. */
    BARRIER_COMMAND(EVIOCGMASK), GETS(EVIOCSFF, 48), COMMAND(PERF_EVENT_IOC_QUERY_BPF, {LONG(3), INT_AT(3, 0), 4, 8}),
};

static const struct call_rule reads = {BUFFERS({LONG(3), {2, _IOC_SIZEBITS, _IOC_SIZESHIFT}, 1, .flags = BUFFER_READ})};
static const struct call_rule writes = {BUFFERS({LONG(3), {2, _IOC_SIZEBITS, _IOC_SIZESHIFT}, 1})};
/* clang-format on */

/* Graphics, video, sound, storage, USB and virtual machines write through the pointers in their arguments, so
 * the number is believed only for these families, or where there is no room for a pointer. */
static bool is_flat(uint32_t command)
{
    switch (_IOC_TYPE(command)) {
    case 'T':  /* terminals and tunnels */
    case 'E':  /* input events */
    case 'R':  /* random numbers */
    case 'W':  /* watchdogs */
    case 'p':  /* real-time clocks */
    case '$':  /* perf */
    case '!':  /* seccomp */
    case 0x15: /* any file system */
    case 0x89: /* sockets */
    case 0x8a: /* epoll */
    case 0xb7: /* namespaces */
        return _IOC_DIR(command) != _IOC_NONE || _IOC_TYPE(command) == '$' || _IOC_TYPE(command) == 'p';
    default:
        return _IOC_DIR(command) != _IOC_NONE && _IOC_SIZE(command) && _IOC_SIZE(command) < sizeof(void *);
    }
}

const struct call_rule *ioctl_rule(uint32_t command)
{
    const struct command_rule *found = find_command(exceptions, COUNT_OF(exceptions), command);
    if (found)
        return found->rule.buffers ? &found->rule : NULL;
    return !is_flat(command) ? NULL : _IOC_DIR(command) & _IOC_READ ? &writes : &reads;
}
