/* The buffers of io_uring and AIO, each from when it is submitted. The monitor maps the program's rings to
 * read them. It cannot pair a completion with its request, so a ring's buffers stay exposed until it is idle.
 */
#include "linux/requests.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "recorder/ptrace/tracee.h"
#include "recorder/writers/state.h"

enum {
    MOST_PENDING = 8192,
    /* Newer than the oldest headers that we build with. */
    SETUP_NO_SQARRAY = 1 << 16,
    /* With any other, requests may be taken with no call, or lie where we do not look. */
    READABLE_SETUPS = (((IORING_SETUP_DEFER_TASKRUN << 1) - 1) & ~IORING_SETUP_SQPOLL) | SETUP_NO_SQARRAY,
};

struct uring {
    int descriptor; /* the program's, as it made the ring */
    struct io_uring_params setup;
    uint64_t address; /* of the program's own mapping of the queues, or 0 */
    const uint8_t *queues, *requests;
    size_t queues_size, requests_size;
    bool is_uncountable; /* its completions do not tell when it is idle */
    struct pending_buffers pending;
};

struct submission {
    struct writers *writers;
    struct pending_buffers *pending;
};

static void add_pending(struct submission *submission, uint64_t start, uint64_t end)
{
    struct pending_buffers *pending = submission->pending;
    if (pending->buffers.count >= MOST_PENDING) {
        start = 0;
        end = UINT64_MAX;
    }
    uint32_t number = map_get(&pending->by_start, start);
    if (number)
        pending->buffers.items[number - 1].end = MAX(pending->buffers.items[number - 1].end, end);
    else
        submission->writers->has_failed |=
            !array_push(&pending->buffers, (struct dump_exposure){start, end, read_clock(), FOREVER}) ||
            !map_put(&pending->by_start, start, pending->buffers.count);
}

static bool read_for_request(void *context, uint64_t address, void *into, size_t size)
{
    return read_process(((struct submission *)context)->writers, address, into, size);
}

static void visit_buffer(void *context, uint64_t start, uint64_t length, unsigned flags)
{
    if (!(flags & BUFFER_READ))
        add_pending(context, start, start + MIN(length, ~start));
}

static void submit(struct submission submission, struct made_call call)
{
    if (!call_ranges(&call, &(struct call_memory){read_for_request, visit_buffer, &submission}))
        add_pending(&submission, 0, UINT64_MAX);
}

static void end_pending(struct writers *writers, struct pending_buffers *pending, uint64_t until)
{
    array_for_each (buffer, &pending->buffers)
        expose(writers, (struct dump_exposure){buffer->start, buffer->end, buffer->begin, until});
    array_free(&pending->buffers);
    map_free(&pending->by_start);
}

static void free_ring(struct uring *ring)
{
    if (ring->queues)
        munmap((void *)ring->queues, ring->queues_size);
    if (ring->requests)
        munmap((void *)ring->requests, ring->requests_size);
    array_free(&ring->pending.buffers);
    map_free(&ring->pending.by_start);
    free(ring);
}

static void give_up(struct writers *writers)
{
    expose(writers, all_memory(read_clock(), FOREVER));
}

/* The newest. */
static struct uring *ring_of(const struct writers *writers, int descriptor)
{
    for (size_t i = writers->rings.count; i--;)
        if (writers->rings.items[i]->descriptor == descriptor)
            return writers->rings.items[i];
    return NULL;
}

void uring_after_setup(struct writers *writers, const struct made_call *call)
{
    struct uring *ring = ring_of(writers, (int)call->result);
    if (!ring || ring->address) {
        if (!array_reserve(&writers->rings, 1) || !(ring = calloc(1, sizeof *ring))) {
            writers->has_failed = true;
            return;
        }
        writers->rings.items[writers->rings.count++] = ring;
    }
    ring->descriptor = (int)call->result;
    if (!read_process(writers, call->arguments[2], &ring->setup, sizeof ring->setup) ||
        ring->setup.flags & ~READABLE_SETUPS)
        give_up(writers);
}

static const uint8_t *map_part(int descriptor, size_t size, off_t offset)
{
    void *part = mmap(NULL, size, PROT_READ, MAP_SHARED, descriptor, offset);
    return part == MAP_FAILED ? NULL : part;
}

static size_t request_size(const struct uring *ring)
{
    return sizeof(struct io_uring_sqe) << !!(ring->setup.flags & IORING_SETUP_SQE128);
}

/* Ours keep the ring open, so they last no longer than the program's. */
void uring_after_map(struct writers *writers, const struct made_call *call)
{
    struct uring *ring = ring_of(writers, (int)call->arguments[5]);
    if (call->arguments[6] != IORING_OFF_SQ_RING || (ring && ring->address))
        return;
    AUTO_CLOSE int process = (int)syscall(SYS_pidfd_open, writers->pid, 0);
    AUTO_CLOSE int descriptor = (int)syscall(SYS_pidfd_getfd, process, (int)call->arguments[5], 0);
    if (ring) {
        const struct io_uring_params *setup = &ring->setup;
        ring->address = call->result;
        ring->queues_size =
            MAX(setup->sq_off.array + setup->sq_entries * sizeof(uint32_t), setup->cq_off.cqes);
        ring->requests_size = setup->sq_entries * request_size(ring);
        ring->queues = map_part(descriptor, ring->queues_size, IORING_OFF_SQ_RING);
        ring->requests = map_part(descriptor, ring->requests_size, IORING_OFF_SQES);
    }
    if (!ring || !ring->queues || !ring->requests)
        give_up(writers);
}

/* The program could have rewritten the offsets that we read. */
static uint32_t queue_word(const struct uring *ring, uint64_t offset)
{
    return offset % sizeof(uint32_t) || offset >= ring->queues_size
               ? 0
               : __atomic_load_n((const uint32_t *)(ring->queues + offset), __ATOMIC_ACQUIRE);
}

/* If every request has completed, up to the head or the tail of the queue. */
static void end_if_idle(struct writers *writers, struct uring *ring, uint32_t offset)
{
    if (!ring->queues || ring->is_uncountable)
        return;
    uint32_t completed = queue_word(ring, ring->setup.cq_off.tail);
    if (completed == queue_word(ring, offset))
        end_pending(writers, &ring->pending, read_clock());
}

void uring_after_unmap(struct writers *writers, uint64_t start, uint64_t end)
{
    for (size_t i = writers->rings.count; i--;) {
        struct uring *ring = writers->rings.items[i];
        if (ring->address < start || ring->address >= end)
            continue;
        end_if_idle(writers, ring, ring->setup.sq_off.head);
        end_pending(writers, &ring->pending, FOREVER);
        free_ring(ring);
        memmove(writers->rings.items + i, writers->rings.items + i + 1,
                (--writers->rings.count - i) * sizeof(struct uring *));
    }
}

static void read_requests(struct writers *writers, struct uring *ring)
{
    const struct io_uring_params *setup = &ring->setup;
    end_if_idle(writers, ring, setup->sq_off.head);
    uint32_t head = queue_word(ring, setup->sq_off.head), tail = queue_word(ring, setup->sq_off.tail);
    for (uint32_t i = 0; i < MIN(tail - head, setup->sq_entries); i++) {
        uint32_t index = (head + i) % setup->sq_entries;
        if (!(setup->flags & SETUP_NO_SQARRAY))
            index = queue_word(ring, setup->sq_off.array + index * sizeof(uint32_t));
        if (index >= setup->sq_entries)
            continue;
        struct io_uring_sqe request;
        memcpy(&request, ring->requests + index * request_size(ring), sizeof request);
        submit((struct submission){writers, &ring->pending}, uring_request_as_call(&request));
        ring->is_uncountable |= !uring_request_completes_once(&request);
        array_for_each (other, &writers->rings)
            (*other)->is_uncountable |= request.opcode == IORING_OP_MSG_RING;
    }
}

/* A ring may go by other descriptors, so this looks at all. */
void uring_before_enter(struct writers *writers)
{
    if (!writers->rings.count)
        give_up(writers);
    array_for_each (ring, &writers->rings)
        if ((*ring)->queues && (*ring)->requests)
            read_requests(writers, *ring);
}

void uring_after_enter(struct writers *writers)
{
    array_for_each (ring, &writers->rings)
        end_if_idle(writers, *ring, (*ring)->setup.sq_off.tail);
}

/* A program may take the completions from the ring itself, so these stay exposed. */
void aio_before_submit(struct writers *writers, const struct made_call *call)
{
    struct submission submission = {writers, &writers->aio};
    struct iocb request;
    uint64_t address;
    for (int64_t i = 0;
         i < (int64_t)call->arguments[2] &&
         read_process(writers, call->arguments[3] + i * sizeof address, &address, sizeof address) &&
         read_process(writers, address, &request, sizeof request);
         i++) {
        uint64_t key = address + offsetof(struct iocb, aio_key), now = read_clock();
        expose(writers, (struct dump_exposure){key, key + sizeof request.aio_key, now, now});
        submit(submission, aio_request_as_call(&request));
    }
}

void requests_list(struct writers *writers, exposure_array *list)
{
    array_for_each (buffer, &writers->aio.buffers)
        add_exposure(writers, list, *buffer);
    array_for_each (ring, &writers->rings)
        array_for_each (buffer, &(*ring)->pending.buffers)
            add_exposure(writers, list, *buffer);
}

void requests_free(struct writers *writers)
{
    array_for_each (ring, &writers->rings)
        free_ring(*ring);
    array_free(&writers->rings);
    array_free(&writers->aio.buffers);
    map_free(&writers->aio.by_start);
}
