/* The scheduler hands out the turns of one process, which the translator runs (recorder/translate/control.h).
 * A *policy* says which thread runs, and at which *points* (addresses with a breakpoint) its turn ends.
 *
 * Nothing that the process does by itself depends on timing: no thread is chosen before all the others are
 * blocked in the kernel or wait for their turn. Sleepers wake by a clock of the scheduler's own. */
#pragma once

#include <Zydis/Zydis.h>

#include "recorder/translate/control.h"
#include "schedule/schedule.h"
#include "schedule/spin.h"

enum activity {
    ACTIVITY_READY,
    ACTIVITY_PAUSED,  /* it sleeps, yields or spins, so others should go first */
    ACTIVITY_WAITING, /* for a futex */
    ACTIVITY_IN_KERNEL,
    ACTIVITY_GONE,
};

/* What is known of a system call before it is made. */
struct wait {
    enum activity activity; /* if it blocks */
    uint64_t mutex;         /* that it may be waiting for, or 0 */
    bool has_timeout;
    bool is_relative; /* the program has named no time, so it is unlikely to notice a short sleep */
    double wake;      /* by the scheduler's own clock */
};

struct scheduled_thread {
    uint32_t number;
    int tid;
    struct tracee *tracee; /* NULL once it is gone */
    enum activity activity;
    enum waiting_place place;          /* where it waits for its turn, or last did */
    struct user_regs_struct registers; /* there */
    bool is_stopped;
    bool has_arrived; /* at an instruction that is yet to be compared with the points */
    bool is_held;     /* by the policy, so that it is never chosen by default */
    struct wait wait;
    uint64_t locks; /* a hash bit for each that it holds, as far as the policy tracks them */
};

struct loaded_module {
    uint64_t start, end;
    char *path;
    const char *name;
    char build_id[BUILD_ID_TEXT_SIZE];
};

struct scheduler;

struct scheduling_policy {
    /* The process has made its first thread, or mapped more code. */
    void (*find_points)(struct scheduler *scheduler);
    /* Whether the thread's turn ends at this point. */
    bool (*stops_at)(struct scheduler *scheduler, struct scheduled_thread *thread, uint32_t point);
    /* Optional: before each instruction, for as long as `steps_wanted` lasts. */
    void (*observe)(struct scheduler *scheduler, struct scheduled_thread *thread);
    void (*end_turn)(struct scheduler *scheduler, struct scheduled_thread *thread, enum turn_end end);
    /* Picks one that can_run, and may set `turn_end`. After NULL it is asked again soon. */
    struct scheduled_thread *(*choose)(struct scheduler *scheduler);
    /* Optional: the thread has a signal that dumps core, unless a handler prevents that. */
    void (*see_fault)(struct scheduler *scheduler, struct scheduled_thread *thread);
    /* Once, with `ending` set. */
    void (*conclude)(struct scheduler *scheduler);
};

struct scheduler {
    struct engine engine; /* first, as the hooks find the scheduler by it */
    const struct scheduling_policy *policy;
    struct schedule *names; /* the table of places */
    bool is_trial;          /* it leaves no dump, and skips sleeps */
    bool ends_hangs;
    double time_limit; /* by read_seconds, or 0 */

    /* For the policy to set as it goes. */
    enum turn_end turn_end; /* of the turn that it chooses; UNTIL_BUSY by default */
    unsigned steps_wanted;

    struct tracer *tracer;
    struct process *process; /* NULL before it has begun, and after it is gone */
    ARRAY(struct scheduled_thread *) threads;
    struct scheduled_thread *current; /* NULL between turns */
    uint32_t last_number;             /* of the thread that ran last */
    ARRAY(struct loaded_module) modules;
    struct map points; /* by address: the policy's number, plus 1 */
    ZydisDecoder decoder;
    struct ending ending, fault;
    bool has_ended, has_new_code;

    /* Other processes. */
    size_t first_process_count;
    int dying_process;
    bool has_lost_patience;

    /* Telling progress from waiting. */
    uint64_t turn_count;
    unsigned idleness; /* grows with each turn that only sleeps or spins, until a thread is woken */
    unsigned calls_in_turn, quiet_steps;
    double clock, last_turn_at, quiet_cpu, next_probe;
    bool is_busy, has_stepped, may_have_woken;
    struct spin_watch spin;
    struct memory_copy lost_store;
};

enum {
    PATIENCE_SECONDS = 2, /* with threads that are blocked in the kernel */
    SLEEP_IDLENESS = 1,
    SPIN_IDLENESS = 20,
    HANG_IDLENESS = 1000,
};

/* As a back end's `record`, once the scheduler's first fields are set. */
bool scheduler_record(struct scheduler *scheduler, const struct record_options *options, struct error *error);
/* Concludes. A deadlock or a hang is dumped and killed, and a trial is killed unless it has exited. */
void scheduler_end(struct scheduler *scheduler, struct ending ending);
/* The engine's `attend`. */
void scheduler_attend(struct scheduler *scheduler);

/* NULL if it is not born yet. */
struct scheduled_thread *thread_numbered(const struct scheduler *scheduler, uint32_t number);

/* Waiting: waits.c */

/* Whether it is in a system call, or has come back from one and not run since. */
static inline bool is_in_call(const struct scheduled_thread *thread)
{
    return thread->place == WAITS_BEFORE_CALL || thread->place == WAITS_AFTER_CALL;
}

/* Looks at where each thread waits now. */
void follow_threads(struct scheduler *scheduler);
void pause_thread(struct scheduler *scheduler, struct scheduled_thread *thread);
void wake_thread(struct scheduler *scheduler, struct scheduled_thread *thread);
/* Whether threads wait for each other's mutexes. */
bool has_lock_cycle(const struct scheduler *scheduler);

/* Choosing: choosing.c */

bool can_run(const struct scheduled_thread *thread);
/* Of those not held, the next in order that is ready, or else the first to wake if it is due; or NULL. */
struct scheduled_thread *default_choice(const struct scheduler *scheduler);
/* Whether nothing more is to be expected of the threads that are not held. */
bool is_stalled(const struct scheduler *scheduler, unsigned most_idleness);
/* A deadlock, a hang or nothing. */
enum ending_kind find_standstill(struct scheduler *scheduler);

/* Places and points: points.c */

void read_modules(struct scheduler *scheduler);
const struct loaded_module *module_named(const struct scheduler *scheduler, const char *name);
const struct loaded_module *loaded_module_at(const struct scheduler *scheduler, uint64_t address);
/* Each is 0 if there is none. */
uint64_t address_of_place(const struct scheduler *scheduler, const struct code_place *place);
uint32_t place_of_address(struct scheduler *scheduler, uint64_t address);
/* Fails if the module is loaded, and is not the build that `names` has. */
bool check_build(const struct scheduler *scheduler, const char *module, struct error *error);

/* A point of 0 clears it. */
void set_point(struct scheduler *scheduler, uint64_t address, uint32_t point);
uint32_t point_at(const struct scheduler *scheduler, uint64_t address);
/* What the thread's next instruction will do. */
struct next_access read_next_access(struct scheduler *scheduler, struct scheduled_thread *thread);
