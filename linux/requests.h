/* A request to io_uring or AIO, as the system call that writes the same memory. It may do so at any time
 * until it completes. Where that cannot be told, the call is a barrier. */
#pragma once

#include <linux/aio_abi.h>
#include <linux/io_uring.h>

#include "linux/ranges.h"

struct made_call uring_request_as_call(const struct io_uring_sqe *request);
/* Whether it adds exactly one completion to its own ring, and none to another. */
bool uring_request_completes_once(const struct io_uring_sqe *request);

struct made_call aio_request_as_call(const struct iocb *request);
