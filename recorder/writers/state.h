/* The insides of `struct writers`. Its lock is held in all of these. */
#pragma once

#include <pthread.h>

#include "base/map.h"
#include "recorder/writers/writers.h"

#define FOREVER UINT64_MAX

typedef ARRAY(struct dump_exposure) exposure_array;

struct moment {
    uint64_t ticks;
    int64_t nanoseconds; /* on the clock that stamps files */
};

/* One that is shared, or of a file. */
struct followed_mapping {
    uint64_t start, end, inode;
    struct moment since;
    int64_t file_stamp; /* the time of the file's last change as it was mapped, or 0 */
    int tid;            /* that mapped it, or 0 */
    bool is_shared, is_code;
    bool has_shared_twin; /* stores through that leave no stamp */
    char *path;
};

/* The buffers of requests that may not have completed. */
struct pending_buffers {
    exposure_array buffers;
    struct map by_start;
};

struct uring;
struct vfork_watch;

struct writers {
    pthread_mutex_t lock;
    int pid, memory;
    bool watches_calls;
    _Atomic bool has_memory_file; /* it has opened a /proc/PID/mem to write */
    bool has_failed;              /* memory ran out, so the list may lack anything */
    exposure_array ended;         /* oldest first */
    exposure_array lasting;

    ARRAY(struct followed_mapping) mappings;
    struct moment scanned;
    ARRAY(struct uring *) rings;
    struct pending_buffers aio;
    ARRAY(struct vfork_watch *) vforks;
    ARRAY(struct exit_word {
        int tid;
        struct dump_exposure exposure;
    })
    exit_words;
};

static inline struct dump_exposure all_memory(uint64_t begin, uint64_t until)
{
    return (struct dump_exposure){0, UINT64_MAX, begin, until};
}

/* For the list. It may last FOREVER. */
void expose(struct writers *writers, struct dump_exposure exposure);
/* For one dump's. */
void add_exposure(struct writers *writers, exposure_array *to, struct dump_exposure exposure);
bool read_process(const struct writers *writers, uint64_t address, void *into, size_t size);

/* Brings the mappings up to what /proc shows. */
void mappings_scan(struct writers *writers, int tid);
void mappings_after_call(struct writers *writers, int tid, const struct made_call *call,
                         enum call_mapping how);
void mappings_list(struct writers *writers, int tid, exposure_array *list);
void mappings_free(struct writers *writers);

void uring_after_setup(struct writers *writers, const struct made_call *call);
void uring_after_map(struct writers *writers, const struct made_call *call);
void uring_after_unmap(struct writers *writers, uint64_t start, uint64_t end);
void uring_before_enter(struct writers *writers);
void uring_after_enter(struct writers *writers);
void aio_before_submit(struct writers *writers, const struct made_call *call);
void requests_list(struct writers *writers, exposure_array *list);
void requests_free(struct writers *writers);

void vfork_begin(struct writers *writers, int tid, const struct user_regs_struct *parent,
                 uint64_t child_stack);
void vfork_end(struct writers *writers, int tid);
void vforks_list(struct writers *writers, exposure_array *list);
void vforks_free(struct writers *writers);
