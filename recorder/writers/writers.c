/* The list of exposures, and the events that add to it. */
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "linux/mappings.h"
#include "recorder/ptrace/proc.h"
#include "recorder/ptrace/tracee.h"
#include "recorder/writers/state.h"

enum {
    MOST_EXPOSURES = 16384
};

static void unlock_writers(struct writers **writers)
{
    pthread_mutex_unlock(&(*writers)->lock);
}

/* Until the end of the scope. */
#define LOCK(which)                                                                                          \
    CLEANUP(unlock_writers) struct writers *locked_ UNUSED = (pthread_mutex_lock(&(which)->lock), (which))

void add_exposure(struct writers *writers, exposure_array *to, struct dump_exposure exposure)
{
    exposure.begin = MIN(exposure.begin, exposure.until);
    writers->has_failed |= exposure.start < exposure.end && !array_push(to, exposure);
}

/* One exposure takes the place of the older half, and covers them all. */
static void shorten(exposure_array *list)
{
    struct dump_exposure *all = list->items;
    size_t half = list->count / 2;
    for (const struct dump_exposure *old = all + 1; old <= all + half; old++)
        *all = (struct dump_exposure){MIN(all->start, old->start), MAX(all->end, old->end),
                                      MIN(all->begin, old->begin), MAX(all->until, old->until)};
    list->count -= half;
    memmove(all + 1, all + 1 + half, (list->count - 1) * sizeof *all);
}

void expose(struct writers *writers, struct dump_exposure exposure)
{
    array_for_each (old, &writers->lasting)
        if (old->start <= exposure.start && old->end >= exposure.end && old->begin <= exposure.begin &&
            (old->end != UINT64_MAX || exposure.end == UINT64_MAX))
            return;
    exposure_array *list = exposure.until == FOREVER ? &writers->lasting : &writers->ended;
    if (list->count >= MOST_EXPOSURES)
        shorten(list);
    add_exposure(writers, list, exposure);
}

bool read_process(const struct writers *writers, uint64_t address, void *into, size_t size)
{
    return pread(writers->memory, into, size, (off_t)address) == (ssize_t)size;
}

struct writers *writers_create(int pid, int memory)
{
    struct writers *writers = calloc(1, sizeof *writers);
    if (!writers)
        return NULL;
    *writers = (struct writers){PTHREAD_MUTEX_INITIALIZER, pid, memory};
    mappings_scan(writers, pid);
    return writers;
}

void writers_free(struct writers *writers)
{
    if (!writers)
        return;
    mappings_free(writers);
    requests_free(writers);
    vforks_free(writers);
    array_free(&writers->ended);
    array_free(&writers->lasting);
    array_free(&writers->exit_words);
    free(writers);
}

void writers_watch_calls(struct writers *writers, int tid, bool is_late)
{
    LOCK(writers);
    if (writers->watches_calls)
        return;
    writers->watches_calls = true;
    if (!is_late)
        return;
    mappings_scan(writers, tid);
    writers->has_memory_file = proc_holds_own_memory(tid);
    array_for_each (mapping, &writers->mappings)
        if (is_ring_of_requests(mapping->path))
            expose(writers, all_memory(0, FOREVER));
}

bool writers_want_before(const struct writers *writers, uint64_t number)
{
    return system_call_is(number, CALL_STARTS_IO) || (writers->has_memory_file && is_plain_write(number));
}

bool writers_want_after(uint64_t number)
{
    const struct system_call *call = system_call_of(number);
    unsigned how = call ? call->rule.mapping : MAPPING_NONE;
    return how == MAPPING_MAP || how == MAPPING_UNMAP || how == MAPPING_MOVE || how == MAPPING_ATTACH ||
           how == MAPPING_DETACH || system_call_is(number, CALL_OPENS) || number == SYS_io_uring_setup ||
           number == SYS_io_uring_enter || number == SYS_madvise;
}

struct sent_bytes {
    const struct writers *writers;
    uint64_t count;
};

static bool read_for_sending(void *context, uint64_t address, void *into, size_t size)
{
    return read_process(((struct sent_bytes *)context)->writers, address, into, size);
}

static void count_sent(void *context, uint64_t start UNUSED, uint64_t length, unsigned flags)
{
    ((struct sent_bytes *)context)->count += flags & BUFFER_COUNTED ? length : 0;
}

/* The moment lies within the call, and so stands for all of it. */
static void before_memory_write(struct writers *writers, int tid, const struct made_call *call)
{
    struct sent_bytes sent = {writers};
    call_ranges(call, &(struct call_memory){read_for_sending, count_sent, &sent});
    uint64_t start = call->arguments[4], now = read_clock();
    if (call->number == SYS_write || call->number == SYS_writev || start == UINT64_MAX)
        start = proc_descriptor_detail(tid, (int)call->arguments[1], "pos:", 10);
    expose(writers, (struct dump_exposure){start, start + MIN(sent.count, ~start), now, now});
}

void writers_before_call(struct writers *writers, int tid, const struct made_call *call)
{
    if (!writers_want_before(writers, call->number))
        return;
    LOCK(writers);
    if (call->number == SYS_io_uring_enter)
        uring_before_enter(writers);
    else if (call->number == SYS_io_submit)
        aio_before_submit(writers, call);
    else if (proc_is_own_memory(tid, (int)call->arguments[1]))
        before_memory_write(writers, tid, call);
}

/* The kernel may zero the pages that MADV_FREE gives up, whenever it is short of memory. */
static void after_advice(struct writers *writers, const struct made_call *call)
{
    uint64_t start = call->arguments[1], length = roundup(call->arguments[2], PAGE_BYTES);
    if ((int)call->arguments[3] == MADV_FREE)
        expose(writers, (struct dump_exposure){start, start + length, read_clock(), FOREVER});
}

void writers_after_call(struct writers *writers, int tid, const struct made_call *call)
{
    if (!writers_want_after(call->number) || is_error_result(call->result))
        return;
    LOCK(writers);
    if (call->number == SYS_io_uring_enter)
        uring_after_enter(writers);
    else if (call->number == SYS_io_uring_setup)
        uring_after_setup(writers, call);
    else if (call->number == SYS_madvise)
        after_advice(writers, call);
    else if (!system_call_is(call->number, CALL_OPENS))
        mappings_after_call(writers, tid, call, system_call_of(call->number)->rule.mapping);
    else if (!writers->has_memory_file)
        writers->has_memory_file = proc_is_own_memory(tid, (int)call->result);
}

void writers_before_vfork(struct writers *writers, int tid, const struct user_regs_struct *parent,
                          uint64_t child_stack)
{
    LOCK(writers);
    vfork_begin(writers, tid, parent, child_stack);
}

void writers_after_vfork(struct writers *writers, int tid)
{
    LOCK(writers);
    vfork_end(writers, tid);
}

/* The kernel has written a thread's words by the time that the thread is gone. */
static void end_exit_words(struct writers *writers)
{
    size_t kept = 0;
    array_for_each (word, &writers->exit_words) {
        char path[48];
        snprintf(path, sizeof path, "/proc/%d/task/%d", writers->pid, word->tid);
        if (access(path, F_OK) == 0) {
            writers->exit_words.items[kept++] = *word;
        } else {
            word->exposure.until = read_clock();
            expose(writers, word->exposure);
        }
    }
    writers->exit_words.count = kept;
}

static void add_exit_word(struct writers *writers, int tid, uint64_t address)
{
    struct exit_word word = {tid, {address, address + sizeof(uint32_t), read_clock(), FOREVER}};
    writers->has_failed |= address && !array_push(&writers->exit_words, word);
}

void writers_note_write(struct writers *writers, uint64_t address, size_t size, uint64_t since)
{
    LOCK(writers);
    expose(writers, (struct dump_exposure){address, address + size, since, read_clock()});
}

void writers_before_exit(struct writers *writers, int tid, uint64_t clear_tid_address)
{
    LOCK(writers);
    end_exit_words(writers);
    add_exit_word(writers, tid, clear_tid_address);
    uint64_t list = 0, size;
    struct {
        uint64_t next, offset, pending;
    } head;
    if (syscall(SYS_get_robust_list, tid, &list, &size) || !read_process(writers, list, &head, sizeof head))
        return;
    /* The lowest bit of a link says that the mutex inherits priority. */
    if (head.pending)
        add_exit_word(writers, tid, (head.pending & ~UINT64_C(1)) + head.offset);
    uint64_t entry = head.next;
    for (int left = ROBUST_LIST_LIMIT; left-- && (entry &= ~UINT64_C(1)) != list;) {
        add_exit_word(writers, tid, entry + head.offset);
        if (!read_process(writers, entry, &entry, sizeof entry))
            break;
    }
}

uint64_t writers_exit_word(struct writers *writers, int tid, size_t *at)
{
    LOCK(writers);
    while (*at < writers->exit_words.count) {
        const struct exit_word *word = &writers->exit_words.items[(*at)++];
        if (word->tid == tid)
            return word->exposure.start;
    }
    return 0;
}

bool writers_list(struct writers *writers, int tid, struct exposure_list *list)
{
    LOCK(writers);
    exposure_array all = {0};
    mappings_list(writers, tid, &all);
    requests_list(writers, &all);
    vforks_list(writers, &all);
    array_for_each (word, &writers->exit_words)
        add_exposure(writers, &all, word->exposure);
    if (!writers->watches_calls && proc_holds_own_memory(tid))
        add_exposure(writers, &all, all_memory(0, FOREVER));
    *list = (struct exposure_list){{all.items, all.count, all.capacity}, writers->watches_calls};
    return !writers->has_failed &&
           array_append(&list->exposures, writers->ended.items, writers->ended.count) &&
           array_append(&list->exposures, writers->lasting.items, writers->lasting.count);
}
