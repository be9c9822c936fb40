/* The table against the kernel's headers, which cannot be mixed with libc's. */
#include <asm/ioctls.h>
#include <asm/ldt.h>
#include <asm/msgbuf.h>
#include <asm/sembuf.h>
#include <asm/shmbuf.h>
#include <asm/stat.h>
#include <asm/statfs.h>
#include <asm/termbits.h>
#include <asm/unistd.h>
#include <linux/aio_abi.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/hdreg.h>
#include <linux/io_uring.h>
#include <linux/keyctl.h>
#include <linux/loop.h>
#include <linux/mqueue.h>
#include <linux/quota.h>
#include <linux/seccomp.h>
#include <linux/serial.h>
#include <linux/stat.h>
#include <linux/sysinfo.h>
#include <linux/time_types.h>
#include <linux/times.h>
#include <linux/utsname.h>
#include <linux/vt.h>
#include <stdio.h>
#include <string.h>

#include "linux/system_call.h"
#include "tests/unit.h"

#define EACH(item, items) for (__typeof__(&*(items)) item = (items); (item) < (&(items))[1]; (item)++)

static const struct buffer_rule *written(unsigned number, uint32_t command, unsigned argument)
{
    const struct call_rule *rule = system_call_rule(number, command);
    assert_non_null(rule);
    for_each_buffer (buffer, rule)
        if (buffer->pointer.argument == argument && !(buffer->flags & BUFFER_READ))
            return buffer;
    fail_msg("call %u writes nothing at argument %u", number, argument);
    return NULL;
}

/* clang-format off */
#define WRITES(name, command, argument, type) {__NR_##name, command, argument, sizeof(type)}
#define IOCTL(command, type) WRITES(ioctl, command, 3, type)

static const struct {
    unsigned number, command, argument, size;
} structures[] = {
    WRITES(stat, 0, 2, struct stat), WRITES(newfstatat, 0, 3, struct stat), WRITES(statx, 0, 5, struct statx),
    WRITES(statfs, 0, 2, struct statfs), WRITES(sysinfo, 0, 1, struct sysinfo), WRITES(times, 0, 1, struct tms),
    WRITES(uname, 0, 1, struct new_utsname), WRITES(clock_gettime, 0, 2, struct __kernel_timespec),
    WRITES(timer_gettime, 0, 2, struct __kernel_itimerspec), WRITES(io_uring_setup, 0, 2, struct io_uring_params),
    WRITES(io_cancel, 0, 3, struct io_event), WRITES(io_getevents, 0, 4, struct io_event),
    WRITES(mq_getsetattr, 0, 3, struct mq_attr), WRITES(get_thread_area, 0, 1, struct user_desc),
    WRITES(capget, 0, 2, struct __user_cap_data_struct[_LINUX_CAPABILITY_U32S_3]),
    WRITES(shmctl, 2, 3, struct shmid64_ds), WRITES(shmctl, 3, 3, struct shminfo64),
    WRITES(semctl, 2, 4, struct semid64_ds), WRITES(msgctl, 2, 3, struct msqid64_ds),
    WRITES(keyctl, KEYCTL_PKEY_QUERY, 5, struct keyctl_pkey_query),
    WRITES(seccomp, SECCOMP_GET_NOTIF_SIZES, 3, struct seccomp_notif_sizes),
    WRITES(quotactl, Q_GETINFO, 4, struct if_dqinfo), WRITES(quotactl, Q_GETQUOTA, 4, struct if_dqblk),
    WRITES(quotactl, Q_GETNEXTQUOTA, 4, struct if_nextdqblk),
    IOCTL(TCGETS, struct termios), IOCTL(TIOCGSERIAL, struct serial_struct), IOCTL(TIOCGRS485, struct serial_rs485),
    IOCTL(TIOCGICOUNT, struct serial_icounter_struct), IOCTL(VT_GETMODE, struct vt_mode),
    IOCTL(VT_GETSTATE, struct vt_stat), IOCTL(FITRIM, struct fstrim_range), IOCTL(FS_IOC_FSGETXATTR, struct fsxattr),
    IOCTL(HDIO_GETGEO, struct hd_geometry), IOCTL(LOOP_GET_STATUS, struct loop_info),
    IOCTL(LOOP_GET_STATUS64, struct loop_info64),
    {__NR_ioctl, FS_IOC_FIEMAP, 3, sizeof(struct fiemap) + sizeof(struct fiemap_extent)},
    {__NR_ioctl, FIDEDUPERANGE, 3, sizeof(struct file_dedupe_range) + sizeof(struct file_dedupe_range_info)},
};
/* clang-format on */

TEST(structures_have_their_sizes)
{
    EACH (each, structures) {
        const struct buffer_rule *buffer = written(each->number, each->command, each->argument);
        if (buffer_length(buffer, 1) != each->size)
            fail_msg("%s, command %#x", system_call_of(each->number)->name, each->command);
    }
}

TEST(fields_are_in_their_places)
{
    assert_int_equal(written(__NR_ioctl, FS_IOC_FIEMAP, 3)->count.offset,
                     offsetof(struct fiemap, fm_extent_count));
    assert_int_equal(written(__NR_ioctl, FIDEDUPERANGE, 3)->count.offset,
                     offsetof(struct file_dedupe_range, dest_count));
    assert_int_equal(written(__NR_keyctl, KEYCTL_PKEY_SIGN, 5)->count.offset,
                     offsetof(struct keyctl_pkey_params, out_len));
    const struct buffer_rule *log = written(__NR_bpf, BPF_PROG_LOAD, 2) + 1;
    assert_int_equal(log->pointer.offset, offsetof(union bpf_attr, log_buf));
    assert_int_equal(log->count.offset, offsetof(union bpf_attr, log_size));
    log = written(__NR_bpf, BPF_BTF_LOAD, 2) + 1;
    assert_int_equal(log->pointer.offset, offsetof(union bpf_attr, btf_log_buf));
    assert_int_equal(log->count.offset, offsetof(union bpf_attr, btf_log_size));
}

TEST(every_call_of_the_headers_is_listed)
{
    static const struct {
        const char *name;
        unsigned number;
    } numbered[] = {
#include "numbers.h"
    };
    size_t barriers = 0;
    EACH (each, numbered) {
        const struct system_call *call = system_call_of(each->number);
        if (!call) {
            fail_msg("%s is not in the table", each->name);
            continue;
        }
        assert_string_equal(call->name, each->name);
        barriers += !call->command.argument && !call->rule.buffers;
    }
    assert_in_range(sizeof numbered / sizeof *numbered, 350, 512);
    assert_in_range(barriers, 1, 16);
}

TEST(what_is_not_listed_is_a_barrier)
{
    assert_null(system_call_rule(1000, 0));
    assert_null(system_call_rule(__X32_SYSCALL_BIT | __NR_read, 0));
    assert_null(system_call_rule(__NR_fcntl, 5000));
    assert_null(system_call_rule(__NR_bpf, BPF_MAP_LOOKUP_ELEM));
    assert_null(system_call_rule(__NR_ioctl, 0x2285 /* SG_IO */));
    assert_null(system_call_rule(__NR_ioctl, _IOWR('d', 0, char[64]) /* DRM_IOCTL_VERSION */));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(structures_have_their_sizes),
        cmocka_unit_test(fields_are_in_their_places),
        cmocka_unit_test(every_call_of_the_headers_is_listed),
        cmocka_unit_test(what_is_not_listed_is_a_barrier),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
