/* The scheduler is an engine that lets one thread of a process run at a time, natively. A *policy* says
 * which, and at which *points* (addresses with a breakpoint) its turn ends.
 *
 * Nothing that the process does by itself depends on timing. A thread that would wait for a futex or sleep is
 * kept at the door of the kernel, and the scheduler knows when it may go on. Only other calls really block.
 *
 * The hooks merely note that a thread has stopped, and `attend` resumes it. To give a dump a history, it
 * hands the thread to the step engine for that. */
#pragma once

#include "recorder/ptrace/tracer.h"
#include "schedule/schedule.h"
#include "schedule/spin.h"

enum activity {
    ACTIVITY_READY,
    ACTIVITY_PAUSED,  /* it sleeps, yields or spins, so others should go first */
    ACTIVITY_WAITING, /* for a futex */
    ACTIVITY_IN_KERNEL,
    ACTIVITY_GONE,
};

struct wait {
    bool is_played; /* by us: the kernel will skip the call, which gives `result` */
    int64_t result;
    uint64_t futex, order;
    uint32_t value, bits;
    bool may_be_mutex;
    double deadline;  /* by read_seconds, or 0 */
    bool is_relative; /* the program has named no time, so it is unlikely to notice a short sleep */
    double wake;      /* by the scheduler's own clock */
    unsigned woken;   /* by this call */
};

struct scheduled_thread {
    uint32_t number;
    int tid;
    struct tracee *tracee; /* NULL once it is gone */
    enum activity activity;
    bool is_stopped, is_in_call;
    bool has_arrived; /* at an instruction that is yet to be compared with the points */
    bool is_held;     /* by the policy, so that it is never chosen by default */
    uint64_t last_address;
    int signal; /* to pass on */
    struct wait wait;
    uint64_t locks; /* a hash bit for each that it holds, as far as the policy tracks them */
};

struct breakpoint {
    uint64_t address;
    uint32_t point; /* the policy's number, or 0 once it is cleared */
    uint8_t original;
    bool is_planted;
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
    bool has_one_point;  /* at a time, so that a debug register will do */
    double time_limit;   /* by read_seconds, or 0 */
    uint64_t most_steps; /* of one stretch of tracing */

    /* For the policy to set as it goes. */
    enum turn_end turn_end; /* of the turn that it chooses; UNTIL_BUSY by default */
    unsigned steps_wanted;
    bool wants_trace;

    struct tracer *tracer;
    struct process *process; /* NULL before it has begun, and after it is gone */
    ARRAY(struct scheduled_thread *) threads;
    struct scheduled_thread *current; /* NULL between turns */
    uint32_t last_number;             /* of the thread that ran last */
    ARRAY(struct loaded_module) modules;
    ARRAY(struct breakpoint) breakpoints;
    struct map breakpoint_index;
    size_t unplanted;
    struct ending ending, fault;
    bool has_ended, is_tracing, has_traced_too_long, has_new_code;

    /* Other processes. */
    size_t first_process_count;
    int passed_signal, dying_process;
    bool has_lost_patience;

    /* Telling progress from waiting. */
    uint64_t turn_count, wait_count, traced_until;
    unsigned idleness; /* grows with each turn that only sleeps or spins, until a thread is woken */
    unsigned calls_in_turn, quiet_steps;
    double clock, resumed_at, last_turn_at, quiet_cpu, next_probe;
    bool is_busy, has_stepped;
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

void enter_call(struct scheduler *scheduler, struct scheduled_thread *thread);
void leave_call(struct scheduler *scheduler, struct scheduled_thread *thread);
/* Just before a thread at the door of the kernel is resumed. */
void play_call(struct scheduled_thread *thread);
void pause_thread(struct scheduler *scheduler, struct scheduled_thread *thread, double seconds);
/* Wakes the waiters whose futex has changed, as when the kernel has cleared a thread's id. */
void wake_changed(struct scheduler *scheduler);
void wake_signalled(struct scheduler *scheduler);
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
/* NULL if there has never been one. */
struct breakpoint *breakpoint_at(const struct scheduler *scheduler, uint64_t address);
/* For this thread to run into; all but the one at `spared`. */
void plant_breakpoints(struct scheduler *scheduler, struct scheduled_thread *thread, uint64_t spared);
void lift_breakpoints(struct scheduler *scheduler);
/* What the thread's next instruction will do. */
struct next_access read_next_access(struct scheduler *scheduler, struct scheduled_thread *thread);
