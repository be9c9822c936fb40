#include "linux/requests.h"

#include <sys/syscall.h>

/* Those that are newer than the oldest headers that we build with. */
enum {
    OP_READ_MULTISHOT = 49,
    OP_WAITID,
    OP_FUTEX_WAIT,
    OP_LISTEN = 57, /* and those between write nothing */
};

static const struct made_call writes_nothing = {SYS_getpid}, barrier = {UINT64_MAX};

struct made_call uring_request_as_call(const struct io_uring_sqe *request)
{
    /* The kernel picks the buffer. */
    if (request->flags & IOSQE_BUFFER_SELECT)
        return barrier;
    switch (request->opcode) {
    case IORING_OP_READ:
    case IORING_OP_READ_FIXED:
    case IORING_OP_RECV:
        return (struct made_call){SYS_read, {[2] = request->addr, request->len}};
    case IORING_OP_READV:
        return (struct made_call){SYS_readv, {[2] = request->addr, request->len}};
    case IORING_OP_RECVMSG:
        return (struct made_call){SYS_recvmsg, {[2] = request->addr}};
    case IORING_OP_ACCEPT:
        return (struct made_call){SYS_accept, {[2] = request->addr, request->addr2}};
    case IORING_OP_STATX:
        return (struct made_call){SYS_statx, {[5] = request->addr2}};
    case IORING_OP_GETXATTR:
    case IORING_OP_FGETXATTR:
        return (struct made_call){SYS_fgetxattr, {[3] = request->addr2, request->len}};
    case IORING_OP_MADVISE:
        return (struct made_call){SYS_read, {[2] = request->addr, request->off ?: request->len}};
    case IORING_OP_FILES_UPDATE:
        return (struct made_call){SYS_getgroups, {[1] = request->len, request->addr}};
    case OP_WAITID:
        return (struct made_call){SYS_waitid, {[3] = request->addr2}};
    case IORING_OP_URING_CMD:
    case OP_READ_MULTISHOT:
        return barrier;
    default:
        return request->opcode <= OP_LISTEN ? writes_nothing : barrier;
    }
}

bool uring_request_completes_once(const struct io_uring_sqe *request)
{
    enum {
        TIMEOUT_MULTISHOT = 1 << 6
    };
    if (request->flags & IOSQE_CQE_SKIP_SUCCESS)
        return false;
    switch (request->opcode) {
    case IORING_OP_POLL_ADD:
    case IORING_OP_POLL_REMOVE:
        return !(request->len & IORING_POLL_ADD_MULTI);
    case IORING_OP_ACCEPT:
        return !(request->ioprio & IORING_ACCEPT_MULTISHOT);
    case IORING_OP_RECV:
    case IORING_OP_RECVMSG:
    case IORING_OP_SEND:
        return !(request->flags & IOSQE_BUFFER_SELECT);
    case IORING_OP_TIMEOUT:
        return !(request->timeout_flags & TIMEOUT_MULTISHOT);
    case IORING_OP_MSG_RING:
    case IORING_OP_URING_CMD:
    case IORING_OP_SEND_ZC:
    case IORING_OP_SENDMSG_ZC:
    case OP_READ_MULTISHOT:
        return false;
    default:
        return request->opcode <= OP_LISTEN;
    }
}

struct made_call aio_request_as_call(const struct iocb *request)
{
    if (request->aio_lio_opcode == IOCB_CMD_PREAD || request->aio_lio_opcode == IOCB_CMD_PREADV)
        return (struct made_call){request->aio_lio_opcode == IOCB_CMD_PREAD ? SYS_read : SYS_readv,
                                  {[2] = request->aio_buf, request->aio_nbytes}};
    return request->aio_lio_opcode <= IOCB_CMD_PWRITEV ? writes_nothing : barrier;
}
