#include "recorder/pt/sideband.h"

#include <limits.h>
#include <sys/epoll.h>
#include <time.h>

#include "base/util.h"
#include "dump/import/perf_record.h"
#include "recorder/ptrace/tracee.h"

enum {
    RING_SIZE = 16 << 10,
    LARGEST_RECORD = PATH_MAX + 128,
    /* A compiler that switches its pages between writing and running would grow the log without end. */
    MOST_OUTDATED_MAPPINGS = 4096,
    CLOCK_ATTEMPTS = 4,
};

/* The tightest of a few readings, since we may be interrupted between the two clocks. */
static struct instant read_instant(void)
{
    struct instant best = {0};
    for (uint64_t attempt = 0, shortest = UINT64_MAX; attempt < CLOCK_ATTEMPTS; attempt++) {
        struct timespec now;
        uint64_t before = read_clock();
        clock_gettime(CLOCK_MONOTONIC_RAW, &now);
        uint64_t length = read_clock() - before;
        if (length < shortest)
            best = (struct instant){now.tv_sec * UINT64_C(1000000000) + now.tv_nsec, before + length / 2};
        shortest = MIN(shortest, length);
    }
    return best;
}

/* The kernel publishes its own conversion only on some machines. The raw clock is linear in the TSC. */
static uint64_t tsc_at(uint64_t nanoseconds, struct instant from, struct instant to)
{
    double rate = (double)(to.tsc - from.tsc) / MAX(to.nanoseconds - from.nanoseconds, 1);
    return (to.tsc - (uint64_t)(rate * (to.nanoseconds - nanoseconds))) & low_bits(TSC_PACKET_BITS);
}

static bool read_present_mappings(struct mapping_log *log, int tid)
{
    CLEANUP(proc_free_mappings) proc_mappings mappings = {0};
    mapping_log_free(log);
    if (!proc_read_mappings(tid, false, &mappings))
        return false;
    array_for_each (mapping, &mappings)
        if (mapping->executable &&
            !mapping_log_add(log, (struct code_mapping){mapping->start, mapping->end, mapping->file_offset, 0,
                                                        mapping->inode, mapping->path, ""}))
            return false;
    return mappings.count;
}

bool sideband_add(struct sideband *sideband, int tid, int waker, struct error *error)
{
    static const struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TIME,
        .mmap = true,
        .mmap2 = true,
        .sample_id_all = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC_RAW,
        .watermark = true,
        .wakeup_watermark = 1,
    };
    struct event event;
    if (!array_reserve(&sideband->sources, 1))
        return FAIL_NO_MEMORY(error);
    if (!event_open(&event, attributes, tid, RING_SIZE, error))
        return false;
    /* Not O_ASYNC: before Linux 6.10 a watermark sends no signal. */
    if (epoll_ctl(waker, EPOLL_CTL_ADD, event.descriptor, &(struct epoll_event){EPOLLIN | EPOLLET})) {
        error_set(error, "cannot wait for perf events: %m");
        event_close(&event);
        return false;
    }
    sideband->sources.items[sideband->sources.count++] = (struct sideband_source){tid, event};
    if (!sideband->drained.tsc) {
        sideband->drained = read_instant();
        sideband->complete_since = read_present_mappings(&sideband->log, tid) ? 0 : UINT64_MAX;
    }
    return true;
}

static uint64_t head_of(const struct event *event)
{
    return __atomic_load_n(&event->page->data_head, __ATOMIC_SEQ_CST);
}

static void copy_out(const struct event *event, uint64_t position, void *into, size_t size)
{
    const uint8_t *ring = (const uint8_t *)event->page + PAGE_BYTES;
    size_t start = position % RING_SIZE, first = MIN(size, RING_SIZE - start);
    memcpy(into, ring + start, first);
    memcpy((uint8_t *)into + first, ring, size - first);
}

/* Records from all rings. Each ends with its time. */
struct batch {
    byte_array bytes;
    ARRAY(struct batched {
        uint64_t time;
        size_t offset, size;
    })
    records;
};

/* Takes the records up to that time. False if some may be missing. */
static bool take_records(struct event *event, uint64_t until, struct batch *batch)
{
    uint64_t tail = event->page->data_tail, at = tail;
    bool is_complete = true;
    for (uint64_t head = head_of(event), time; at < head;) {
        struct perf_event_header header;
        copy_out(event, at, &header, sizeof header);
        copy_out(event, at + header.size - sizeof time, &time, sizeof time);
        if (time > until)
            break;
        is_complete = is_complete && array_reserve(&batch->bytes, header.size) &&
                      array_push(&batch->records, (struct batched){time, batch->bytes.count, header.size});
        if (is_complete) {
            copy_out(event, at, batch->bytes.items + batch->bytes.count, header.size);
            batch->bytes.count += header.size;
        }
        at += header.size;
    }
    __atomic_store_n(&event->page->data_tail, at, __ATOMIC_SEQ_CST);
    /* The kernel tells of a loss only along with the next record, which may never come. */
    return is_complete && head_of(event) - tail + LARGEST_RECORD <= RING_SIZE;
}

static bool log_batch(struct sideband *sideband, struct batch *batch, struct instant now)
{
    array_sort(&batch->records, compare_leading_numbers);
    array_for_each (batched, &batch->records) {
        struct cursor bytes = cursor_over(batch->bytes.items + batched->offset, batched->size);
        struct perf_record record;
        if (!perf_record_next(&bytes, &record) || !perf_record_parse(&record, PERF_SAMPLE_TIME))
            return false;
        if (record.is_executable &&
            !mapping_log_add(&sideband->log,
                             (struct code_mapping){record.start, record.end, record.file_offset,
                                                   tsc_at(record.time, sideband->drained, now), record.inode,
                                                   record.name, ""}))
            return false;
    }
    return true;
}

static bool has_news(const struct sideband *sideband)
{
    array_for_each (source, &sideband->sources)
        if (head_of(&source->event) != source->event.page->data_tail)
            return true;
    return sideband->complete_since == UINT64_MAX && sideband->sources.count;
}

static bool is_too_long(const struct mapping_log *log)
{
    /* Each mapping that was ever added keeps two texts. */
    return log->text.count / 2 > log->current.count + MOST_OUTDATED_MAPPINGS;
}

void sideband_drain(struct sideband *sideband)
{
    if (!has_news(sideband))
        return;
    /* The kernel reports under the lock of the address space, so with one deadline for all rings no record
     * overtakes an earlier one. */
    struct instant now = read_instant();
    struct batch batch = {0};
    bool is_complete = sideband->complete_since != UINT64_MAX;
    array_for_each (source, &sideband->sources)
        is_complete &= take_records(&source->event, now.nanoseconds, &batch);
    if (!is_complete || !log_batch(sideband, &batch, now) || is_too_long(&sideband->log))
        sideband->complete_since =
            read_present_mappings(&sideband->log, sideband->sources.items->tid) ? read_clock() : UINT64_MAX;
    sideband->drained = now;
    array_free(&batch.bytes);
    array_free(&batch.records);
}

void sideband_remove(struct sideband *sideband, int tid)
{
    sideband_drain(sideband);
    array_for_each (source, &sideband->sources) {
        if (source->tid == tid) {
            event_close(&source->event);
            *source = sideband->sources.items[--sideband->sources.count];
            return;
        }
    }
}

void sideband_free(struct sideband *sideband)
{
    array_for_each (source, &sideband->sources)
        event_close(&source->event);
    array_free(&sideband->sources);
    mapping_log_free(&sideband->log);
}
