/* A seccomp filter that the program installs would judge our system calls too. So the kernel is given that
 * filter with a few rules in front, which let ours through. */
#pragma once

#include <linux/filter.h>

#include "base/array.h"
#include "linux/ranges.h"

/* A struct sock_fprog of the program's, which describes our filter while threads install it. */
struct replaced_filter {
    uint64_t address;
    struct sock_fprog own, ours;
    unsigned users;
};

typedef ARRAY(struct replaced_filter) replaced_filters;

struct translated_thread;

/* These need the lock, and ignore other calls. The first returns why the process must go on natively, or
 * NULL. */
const char *filter_before_call(struct translated_thread *thread, const struct made_call *call);
/* The call has ended, or will not be made for now. */
void filter_after_call(struct translated_thread *thread);
