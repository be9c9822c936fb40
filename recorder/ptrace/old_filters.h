/* The seccomp filters that a process had before we attached. They judge our system calls in it too, and may
 * kill it for one, so each call is put to them first. */
#pragma once

#include <linux/filter.h>

#include "base/array.h"
#include "base/error.h"

typedef ARRAY(struct sock_fprog) old_filters;

/* Adds those of a stopped thread. It fails if there are any that the monitor neither shares nor can read. */
bool old_filters_read(old_filters *filters, int tid, struct error *error);
/* False too if the answer depends on where the call is made. */
bool old_filters_allow(const old_filters *filters, long number, const uint64_t arguments[6]);
