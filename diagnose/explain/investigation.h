/* What the parts of `explain` share while they look for the cause. */
#pragma once

#include "diagnose/explain/explanation.h"
#include "diagnose/explain/races.h"
#include "diagnose/explain/replayed_heap.h"
#include "diagnose/library.h"

enum {
    /* Farther from its pointer than this, an access is wild and not an overflow. */
    OVERFLOW_REACH = 1 << 20,
    MOST_OLD_BLOCKS = 256,
    CLOSE_LINES = 3,
};

enum rank {
    RANK_ASIDE = 10,  /* wrong, though not seen to lead to the failure */
    RANK_TRAIL = 30,  /* the trail ends here, short of a cause */
    RANK_NEARBY = 40, /* wrong, and the failure is of the kind that it causes */
    RANK_ORIGIN = 60, /* the bad value was made here */
    RANK_MISUSE = 80, /* wrong in itself, and on the way to the failure */
    RANK_FIRST = 90,  /* the first damage to the heap, from which any other may follow */
    RANK_DAMAGE = 100,
    RANK_STEP = 4, /* between a finding and the next behind it */
};

struct investigation {
    struct query_context *query;
    struct explanation *explanation;
    step_id first_checked; /* what takes every step, or every call, begins here */
    bool has_whole_heap;   /* a replay has checked it, and `heap` has no blocks */
    const struct replayed_heap *replayed_heap;
    struct heap heap;
    struct block old_blocks[MOST_OLD_BLOCKS]; /* those that were sought in a replay */
    size_t old_block_count;
    struct races *races;
    /* The failure: before the thread's instruction `index`. */
    uint32_t thread;
    step_index index;
    step_id step;
    struct partial_value fault_address;
    step_id first_misuse;   /* of those of the heap that are blamed, or else the last step */
    unsigned pointer_depth; /* of blame_pointer */
    bool has_crashed;       /* and does not merely hang, run or exit */
    bool failed;
};

/* What a finding gets from those who looked before it. */
struct lead {
    const char *kind;
    int rank;
    const note_list *later; /* or NULL */
    unsigned depth;
    bool is_pointer;
    bool is_saved;    /* on the stack, where nothing else may write */
    bool is_address;  /* not bad itself: it is where a bad value was found */
    bool is_doubtful; /* the rest are as in struct finding */
    const struct note *partner;
    int field;
    const char *variable;
};

struct suspect_access {
    uint32_t thread;
    step_id step;
    uint64_t address;
    bool writes, is_exact;
};

struct note note_at(struct investigation *on, uint32_t thread, step_id step, bool is_exact,
                    struct phrase text);
/* At a call, beyond any inlined wrappers that only hand on a value. */
struct note caller_note(struct investigation *on, const struct call *call, uint64_t handed, bool is_exact,
                        struct phrase text);
/* At the line that one of a stack's frames is in, without the functions that are inlined there. */
struct note note_in_frame(const struct source_frame *frames, size_t index, bool is_exact, struct phrase text);
/* In the innermost function that the thread is also in at `other`. */
struct note note_in_common_frame(struct investigation *on, uint32_t thread, step_id step, step_id other,
                                 bool is_exact, struct phrase text);
/* UINT_MAX unless they are in one function. */
unsigned lines_between(struct investigation *on, const struct note *one, const struct note *other);

/* Whether a reader who is sent to one sees the other. */
static inline bool are_close(struct investigation *on, const struct note *one, const struct note *other)
{
    return lines_between(on, one, other) <= CLOSE_LINES;
}

struct note note_of_hop(struct investigation *on, const struct hop *hop);
void add_note(struct investigation *on, note_list *notes, struct note note);
/* Takes `steps`, which may be NULL, and adds the culprit, the lead's steps and the failure to them. */
void add_finding(struct investigation *on, struct lead lead, struct note culprit, note_list *steps);
bool has_finding(const struct investigation *on, int least_rank);
void add_remark(struct investigation *on, enum remark_kind kind, struct note note);
void set_failure(struct investigation *on, const char *kind, bool is_exact, struct phrase text);
/* At the program's call for the block, beyond its wrappers of the allocator. */
struct note allocation_note(struct investigation *on, const struct block *block, struct phrase sequel);
/* Adds the hops of the pointer that it was made through, if that is known. */
void trace_pointer(struct investigation *on, const struct misuse *misuse, origin *hops);
struct note misuse_note(struct investigation *on, const struct misuse *misuse);
/* "a block of 24 bytes". */
struct phrase block_phrase(const struct investigation *on, const struct block *block);

static inline int tid_of(const struct investigation *on, uint32_t thread)
{
    return query_thread(on->query, thread)->core->tid;
}

/* The latest block, live or not, that held the address before `step`; or NULL. */
const struct block *block_at(struct investigation *on, uint64_t address, step_id step);
/* With its release, however old the call is if the history is replayed; or NULL. */
const struct block *block_made_by(struct investigation *on, const struct call *allocation);

/* In a process with an extension of CPython: the object that was destroyed while the pointer of an access was
 * kept; and the one that a load is from, if it was made by a call whose name says so. Their sizes are bounds.
 */
bool find_dead_object(struct investigation *on, const struct suspect_access *access, const origin *pointer,
                      struct block *block);
bool find_new_object(struct investigation *on, const struct hop *load, struct block *block);

/* Whether it points to something at the time of the dump. */
bool is_mapped(const struct investigation *on, struct partial_value address);
bool is_on_stack(struct investigation *on, const struct datum *datum);
/* Whether it loads or stores a slot of the running function's own frame. */
bool is_local_access(struct investigation *on, const struct hop *access);

/* Each of these adds findings. */
void investigate_fault(struct investigation *on, int signal);
void investigate_abort(struct investigation *on, int signal);
void investigate_hang(struct investigation *on);
void investigate_exit(struct investigation *on, int status);
/* False unless a sanitizer, a panic or a test has noticed the failure. */
bool investigate_noticed(struct investigation *on);
/* Whether it took one shortly before, and has kept it. */
bool holds_lock(struct query_context *query, uint32_t thread, step_id step);
/* A thread that sleeps, reads or has a timeout may yet come back. */
bool can_any_go_on(struct investigation *on);
/* The call in which a thread waits on a condition variable, or NULL. */
const struct call *condition_wait_of(struct investigation *on, uint32_t thread);
/* False unless it has been in one loop for long. */
bool blame_spinning(struct investigation *on, uint32_t thread);
/* False unless that is why it waits. */
bool blame_lost_wakeup(struct investigation *on, uint32_t thread);
/* False if the failure is no stack exhaustion. */
bool investigate_exhaustion(struct investigation *on);
/* Looks for the system call that took the memory away. */
void investigate_mapping(struct investigation *on, struct partial_value address, bool is_bus_error);
/* The failure is inside the allocator, or may come from damage to the heap. */
void investigate_heap(struct investigation *on, const struct call *allocator);
/* Blames an access that has no lock, in a race with one that has. */
void investigate_locks(struct investigation *on);
void investigate_damage(struct investigation *on);
/* These two do nothing if the dump has a trace. The second blames a load from a block that is free in the
 * core. */
void investigate_plain_core(struct investigation *on, int signal, const struct call *allocator);
bool blame_free_chunk(struct investigation *on, struct lead lead, const origin *hops);

/* Follows a bad value back to what is to blame for it. */
void blame(struct investigation *on, struct lead lead, struct datum datum);
/* The same for what made the branch at a thread's `index` go as it did. */
void blame_decision(struct investigation *on, struct lead lead, uint32_t thread, step_index index);
/* The same, but behind any statuses that functions passed up to the branch. */
void blame_failed_test(struct investigation *on, struct lead lead, uint32_t thread, step_index branch);
/* The same for the last branch that could have avoided what happens at `step`. */
void blame_doom(struct investigation *on, const char *kind, step_id step, struct phrase deed);
/* The same for the address that a load went to. */
void blame_address_of(struct investigation *on, struct lead lead, const struct hop *access);
/* `culprit` is the hop that made the null. */
void blame_unchecked_use(struct investigation *on, struct lead lead, const struct datum *use,
                         const origin *hops, size_t culprit);
/* A function has another clear a member, and goes on to use it. */
void blame_clearing_call(struct investigation *on, struct lead lead, const origin *hops, size_t culprit);
/* The call whose null result is used with no check, and without having been put away; or NULL. */
const struct call *unchecked_call(struct investigation *on, const struct hop *hops, size_t culprit);
/* Blames the hop if it is wrong in itself. `hops` are those from the failure to it, and `count` includes
 * older ones. */
bool blame_misuse(struct investigation *on, struct lead lead, const struct hop *hops, size_t count,
                  size_t at);
/* The same for only those loads that find what is not theirs to find, or what nobody wrote. */
bool blame_bad_load(struct investigation *on, struct lead lead, const struct hop *hops, size_t count,
                    size_t at);
/* The pointer of a bad access may have come from an earlier one, which then ranks higher. */
void blame_pointer(struct investigation *on, struct lead lead, const origin *pointer, struct note use);
/* The registers that the addresses of a step are made from. */
struct sources address_sources(struct investigation *on, uint32_t thread, step_id step);
/* The register whose value the address mainly is. */
bool base_of_access(struct investigation *on, uint32_t thread, step_id step, uint64_t address,
                    struct datum *base);
/* Blames an access through a pointer whose block or frame is gone, or outside its block. */
bool blame_access(struct investigation *on, struct lead lead, uint32_t thread, step_id step,
                  const struct datum *accessed, bool writes);
bool blame_heap_access(struct investigation *on, struct lead lead, const struct suspect_access *access,
                       const origin *pointer);
/* These blame a load of bytes that nobody wrote since their block or frame began. */
bool blame_fresh_block(struct investigation *on, struct lead lead, const struct hop *load,
                       const struct hop *write);
bool blame_stale_stack(struct investigation *on, struct lead lead, const struct hop *load,
                       const struct hop *write);
/* The same for either, but not for a block that was zeroed. */
bool blame_unwritten(struct investigation *on, struct lead lead, const struct hop *load,
                     const struct hop *write);
/* The same for such bytes behind the address of an event, or behind the last branches before it. */
bool blame_unwritten_before(struct investigation *on, struct lead lead, struct note event);
/* The same for the first such bytes of the heap that a whole replay branches on, before any misuse of it. */
bool blame_first_unwritten(struct investigation *on, struct lead lead);
/* The same for a read that runs out of a block whose last byte, which would have ended it, is unwritten. */
void blame_missing_end(struct investigation *on, struct lead lead, const struct misuse *misuse);
/* The test of the counter that the address of an access came from. */
bool find_loop_test(struct investigation *on, uint32_t thread, step_id access, struct note *note);
/* A test just before an access that found its index equal to a limit, and let it pass. */
bool find_boundary_test(struct investigation *on, uint32_t thread, step_id access, struct note *note);
/* The calculation by which another function took the pointer of an access out of its block. */
bool find_departure(struct investigation *on, const struct misuse *misuse, struct note *note);
/* The store, by another function, of its index, its length or the limit of its loop, whose `test` may be
 * NULL. */
bool find_kept_extent(struct investigation *on, const struct misuse *misuse, const struct note *test,
                      struct note *note);
/* Whether the same instruction read the bytes before. */
bool is_next_element(struct investigation *on, step_id access, uint64_t address);
/* Blames the load if it found bytes that no write explains. */
bool blame_damage(struct investigation *on, struct lead lead, const struct hop *load);
void blame_heap_misuse(struct investigation *on, struct lead lead, const struct misuse *misuse);
/* What is known of those who held a dangling pointer. */
struct ownership {
    bool has_culprit; /* that is likelier than the release itself */
    bool is_doubtful; /* the slip may lie with anyone who should have cleared the pointer, or counted it */
    bool has_keeper;
    struct note culprit, keeper; /* the latter put the pointer where it was found */
    note_list steps;             /* the last places where it was kept, and the last changes of its count */
};

struct ownership ownership_of(struct investigation *on, const struct misuse *misuse);
/* Whether it is among the first arguments. */
bool is_given(struct investigation *on, const struct call *call, uint64_t pointer);
/* The newest load from a place that outlives calls, or NULL. */
const struct hop *fetch_among(struct investigation *on, const struct hop *hop, const origin *hops);
/* The copy that gave a freed object one more owner than it counted. Either way `steps` gets the last changes
 * of its count, if it has one. `fetch` is that of the dangling pointer, or NULL. */
bool find_uncounted_copy(struct investigation *on, const struct misuse *misuse, const struct hop *fetch,
                         struct note *note, note_list *steps);
/* Of the parts of a bad address, the bad base, or else the offset from a good one. NULL if all are good. */
const struct source *bad_address_part(struct investigation *on, const struct sources *sources,
                                      bool *is_pointer);
/* The notes for hops up to `count`, after the lead's own. */
note_list steps_of_hops(struct investigation *on, struct lead lead, const struct hop *hops, size_t count);

/* The index of the last conditional branch or move before `index` in the same frame, or NO_INDEX. */
step_index last_decision(struct query_context *query, uint32_t thread, step_index index);
/* That of the last branch, in any frame, whose other way would not have come to `step`. */
step_index deciding_branch(struct query_context *query, uint32_t thread, step_id step);
/* The same in the function of the instruction at `index`. */
step_index deciding_branch_in_function(struct query_context *query, uint32_t thread, step_index index);
/* Whether it tests the result of a function that has no other. */
bool is_foregone(struct investigation *on, uint32_t thread, step_index branch);
