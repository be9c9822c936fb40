#include "recorder/secrets.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define SMALLEST_SHADOW (UINT64_C(1) << 40)

/* AddressSanitizer has a small one too. */
static const struct span low_shadow = {0x7fff7000, 0x8fff7000};

unsigned read_core_filter(int tid)
{
    CLEANUP(free_bytes) byte_array text = {0};
    return proc_read(tid, "coredump_filter", &text) && text.count ? strtoul((char *)text.items, NULL, 16)
                                                                  : FILTER_USUAL;
}

unsigned filter_bit_of(const struct proc_mapping *mapping)
{
    if (mapping->has_huge_pages)
        return mapping->shared ? FILTER_HUGE_SHARED : FILTER_HUGE_PRIVATE;
    if (mapping->shared)
        return proc_is_nameless(mapping) ? FILTER_SHARED : FILTER_SHARED_FILES;
    return !mapping->has_file || mapping->has_private_pages ? FILTER_PRIVATE : FILTER_PRIVATE_FILES;
}

static uint64_t effective_id(const byte_array *status, const char *label)
{
    char *at = strstr((const char *)status->items, label);
    if (!at)
        return UINT64_MAX;
    strtoull(at + strlen(label), &at, 10);
    return strtoull(at, NULL, 10);
}

/* Without CAP_SYS_PTRACE, even root may not look into an undumpable process. This look is the least. */
static bool needs_privilege(int tid)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct ours[_LINUX_CAPABILITY_U32S_3], fewer[_LINUX_CAPABILITY_U32S_3];
    uint64_t list, size;
    if (syscall(SYS_capget, &header, ours) || syscall(SYS_get_robust_list, tid, &list, &size))
        return false;
    memcpy(fewer, ours, sizeof fewer);
    fewer->effective &= ~CAP_TO_MASK(CAP_SYS_PTRACE);
    syscall(SYS_capset, &header, fewer);
    bool is_refused = syscall(SYS_get_robust_list, tid, &list, &size) && errno == EPERM;
    syscall(SYS_capset, &header, ours);
    return is_refused;
}

/* The files in /proc of an undumpable process belong to root, which tells nothing if it is root's own. */
bool is_dumpable(int tid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/mem", tid);
    struct stat file;
    CLEANUP(free_bytes) byte_array status = {0};
    if (stat(path, &file) || !proc_read(tid, "status", &status))
        return true;
    return file.st_uid == effective_id(&status, "\nUid:") && file.st_gid == effective_id(&status, "\nGid:") &&
           (file.st_uid || file.st_gid || !needs_privilege(tid));
}

bool find_secret_ranges(const proc_mappings *mappings, span_array *marked)
{
    array_for_each (mapping, mappings)
        if (mapping->is_marked && !spans_put(marked, (struct span){mapping->start, mapping->end, 1}))
            return false;
    for_each_span(range, marked, 0, UINT64_MAX)
    {
        if (range.end - range.start >= SMALLEST_SHADOW &&
            !(spans_put(marked, (struct span){range.start, range.end}) && spans_put(marked, low_shadow)))
            return false;
    }
    return true;
}

const char *secrecy_of(const proc_mappings *mappings, const span_array *secret, unsigned filter)
{
    if (secret->count)
        return "it kept memory out of cores, with MADV_DONTDUMP or memfd_secret";
    array_for_each (mapping, mappings)
        if (filter_bit_of(mapping) & FILTER_USUAL & ~filter)
            return "its coredump_filter keeps memory out of cores";
    return NULL;
}
