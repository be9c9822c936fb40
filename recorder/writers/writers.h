/* The writers of a process's memory that no trace shows: other processes through shared mappings and files,
 * vfork children, asynchronous I/O, /proc/self/mem, and the kernel as a thread exits. The monitor keeps a
 * list of the memory that lay open to them and when, however long ago they were set going, and the dump has
 * it.
 *
 * Any of the monitor's threads may call these. */
#pragma once

#include <sys/user.h>

#include "base/array.h"
#include "dump/dump.h"
#include "linux/ranges.h"

struct writers;

/* `memory` is the process's /proc/PID/mem, and must outlive the result. NULL if memory ran out. */
struct writers *writers_create(int pid, int memory);
void writers_free(struct writers *writers);

/* From now on the engine reports the system calls that the two functions below ask for. `is_late` if the
 * process has made others. */
void writers_watch_calls(struct writers *writers, int tid, bool is_late);
/* The answer to the first changes only as a call ends. */
bool writers_want_before(const struct writers *writers, uint64_t number);
bool writers_want_after(uint64_t number);
void writers_before_call(struct writers *writers, int tid, const struct made_call *call);
/* It may be told of one call twice. */
void writers_after_call(struct writers *writers, int tid, const struct made_call *call);

/* Before the child, which will begin with that stack pointer, has run; and once it has let go. */
void writers_before_vfork(struct writers *writers, int tid, const struct user_regs_struct *parent,
                          uint64_t child_stack);
void writers_after_vfork(struct writers *writers, int tid);

/* The monitor has changed these bytes, since that time. */
void writers_note_write(struct writers *writers, uint64_t address, size_t size, uint64_t since);

void writers_before_exit(struct writers *writers, int tid, uint64_t clear_tid_address);
/* Then the next word that the kernel writes for it, or 0. `at` begins as 0. */
uint64_t writers_exit_word(struct writers *writers, int tid, size_t *at);

struct exposure_list {
    ARRAY(struct dump_exposure) exposures;
    bool calls_were_watched;
};

/* For a dump, while the process stands still. False if memory ran out. */
bool writers_list(struct writers *writers, int tid, struct exposure_list *list);
