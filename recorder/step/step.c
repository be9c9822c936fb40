#include <errno.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "linux/system_call.h"
#include "recorder/monitor.h"
#include "recorder/step/stepper.h"

enum {
    DEFAULT_BUFFER = 1 << 20,
    TURN_LENGTH = 500,
    /* A `rep` instruction traps after each iteration, so a long one runs to a breakpoint instead. */
    LONG_REPEAT = 16,
};

static bool prepare(struct tracer *tracer, struct error *error)
{
    struct stepper *stepper = tracer->own = calloc(1, sizeof *stepper);
    if (!stepper)
        return FAIL_NO_MEMORY(error);
    ZydisDecoderInit(&stepper->decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    CPU_SET(MAX(sched_getcpu(), 0), &stepper->own_cpu);
    sched_setaffinity(0, sizeof stepper->own_cpu, &stepper->own_cpu);
    tracer->wake_time = tracer->options->start_delay ? read_seconds() + tracer->options->start_delay : 0;
    return true;
}

/* Stepping is three times as fast on the monitor's own CPU. The program is not to see that, or pass it on. */
static void pin(struct tracee *tracee, bool pinned)
{
    struct stepped_thread *thread = tracee->own;
    const struct stepper *stepper = tracee->process->tracer->own;
    if (thread->is_pinned == pinned ||
        (pinned && sched_getaffinity(tracee->tid, sizeof thread->affinity, &thread->affinity)))
        return;
    sched_setaffinity(tracee->tid, sizeof(cpu_set_t), pinned ? &stepper->own_cpu : &thread->affinity);
    thread->is_pinned = pinned;
}

static bool shows_affinity(uint32_t number)
{
    return number == SYS_sched_getaffinity || number == SYS_sched_setaffinity ||
           system_call_is(number, CALL_SPAWNS | CALL_EXECUTES);
}

/* A trap while SIGTRAP is blocked would reset its handler, so it is blocked only while the kernel looks. */
static void allow_traps(struct tracee *tracee)
{
    struct stepped_thread *thread = tracee->own;
    uint64_t blocked = tracee_blocked_signals(tracee);
    if ((thread->blocks_trap = blocked & signal_bit(SIGTRAP)))
        tracee_block_signals(tracee, blocked & ~signal_bit(SIGTRAP));
}

static void restore_blocking(struct tracee *tracee)
{
    struct stepped_thread *thread = tracee->own;
    if (thread->blocks_trap)
        tracee_block_signals(tracee, tracee_blocked_signals(tracee) | signal_bit(SIGTRAP));
    thread->blocks_trap = false;
}

/* The kernel will run it again. */
static bool is_interrupted_call(const struct user_regs_struct *registers)
{
    return (int64_t)registers->orig_rax >= 0 && is_restart_result(registers->rax);
}

static bool begin_stepping(struct tracee *tracee, uint32_t flags)
{
    struct stepped_thread *thread = tracee->own;
    size_t capacity = tracee->process->tracer->options->buffer_size ?: DEFAULT_BUFFER;
    if (!(thread->encoder = encoder_create(
              &(struct encoder_options){tracee->tid, .start_flags = flags, .capacity = capacity})))
        return false;
    set_breakpoint(tracee, 0);
    writers_watch_calls(tracee->process->writers, tracee->tid, !flags);
    encoder_add_end_time(thread->encoder, read_clock());
    encoder_add_start_time(thread->encoder, read_clock());
    struct __ptrace_syscall_info call = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof call, &call);
    int event = stop_event(tracee->status);
    thread->is_inside_call =
        !flags && (call.op == PTRACE_SYSCALL_INFO_ENTRY || (event && event != PTRACE_EVENT_STOP));
    thread->phase =
        thread->is_inside_call || is_interrupted_call(&tracee->registers) ? PHASE_IN_CALL : PHASE_BETWEEN;
    if (thread->phase == PHASE_BETWEEN) {
        allow_traps(tracee);
        return true;
    }
    struct user_regs_struct now = tracee->registers;
    tracee->registers.rip -= SYSTEM_CALL_LENGTH;
    tracee->registers.rax = (int64_t)now.rax == RESTART_BLOCK ? SYS_restart_syscall : now.orig_rax;
    read_next_instruction(tracee);
    tracee->registers = now;
    return true;
}

static bool start(struct tracee *tracee, enum origin origin, struct tracee *parent UNUSED,
                  struct error *error)
{
    struct process *owner = tracee->process;
    const struct stepper *stepper = owner->tracer->own;
    bool is_new = !owner->own;
    if ((is_new && !(owner->own = calloc(1, sizeof(struct stepped_process)))) ||
        !(tracee->own = calloc(1, sizeof(struct stepped_thread))))
        return FAIL_NO_MEMORY(error);
    struct stepped_process *process = owner->own;
    if (is_new) {
        process->is_stepping = stepper->has_started || !waits_for_start(owner->tracer->options);
        process->may_have_new_code = true;
        process->code.modules = &process->modules;
    }
    uint32_t flags =
        origin == ORIGIN_ATTACH ? 0 : CHUNK_THREAD_START | (origin == ORIGIN_EXEC ? CHUNK_PROCESS_START : 0);
    return !process->is_stepping || (tracee_get_registers(tracee) && begin_stepping(tracee, flags)) ||
           FAIL_NO_MEMORY(error);
}

static void resume(struct tracee *tracee, int signal);

static void end_turn(struct tracee *tracee)
{
    struct stepped_process *process = tracee->process->own;
    if (process->turn != tracee)
        return;
    process->turn = NULL;
    encoder_add_end_time(((struct stepped_thread *)tracee->own)->encoder, read_clock());
    size_t count = tracee->process->threads.count, own = 0;
    while (tracee->process->threads.items[own] != tracee)
        own++;
    for (size_t i = 1; i <= count && !process->turn && !tracee->process->is_released; i++) {
        struct tracee *other = tracee->process->threads.items[(own + i) % count];
        struct stepped_thread *thread = other->own;
        if (thread && thread->awaits_turn && other->state == TRACEE_STOPPED)
            resume(other, thread->signal);
    }
}

static bool take_turn(struct tracee *tracee, int signal)
{
    struct stepped_thread *thread = tracee->own;
    struct stepped_process *process = tracee->process->own;
    if (process->turn == tracee && !process->turn_left && thread->phase == PHASE_BETWEEN)
        end_turn(tracee);
    if (!process->turn) {
        process->turn = tracee;
        process->turn_left = TURN_LENGTH;
        encoder_add_start_time(thread->encoder, read_clock());
    }
    thread->awaits_turn = process->turn != tracee;
    thread->signal = signal;
    process->turn_left -= process->turn_left && !thread->awaits_turn;
    return !thread->awaits_turn;
}

/* Its arguments are as the instruction began. */
static struct made_call next_call(const struct stepped_thread *thread)
{
    return call_in_registers(thread->next.truth.registers[R_RAX], thread->next.truth.registers);
}

static void enter_system_call(struct tracee *tracee)
{
    struct stepped_thread *thread = tracee->own;
    thread->phase = PHASE_BEFORE_CALL;
    restore_blocking(tracee);
    if (shows_affinity(tracee->registers.rax))
        pin(tracee, false);
    if (tracee->registers.rax == SYS_set_tid_address)
        tracee->clear_tid_address = tracee->registers.rdi;
    if ((uint32_t)tracee->registers.rax == SYS_exit_group)
        dump_before_exit(tracee);
    end_turn(tracee);
    encoder_add_start_time(thread->encoder, read_clock());
    struct made_call call = next_call(thread);
    writers_before_call(tracee->process->writers, tracee->tid, &call);
}

static void resume(struct tracee *tracee, int signal)
{
    struct stepped_thread *thread = tracee->own;
    const struct stepped_process *process = tracee->process->own;
    if (thread->phase == PHASE_NATIVE) {
        /* It stays where it is until `attend` has started the stepping. */
        tracee->is_held = process->must_start && !signal;
        if (!tracee->is_held)
            resume_natively(tracee, signal);
        return;
    }
    if (thread->phase < PHASE_BEFORE_CALL && !take_turn(tracee, signal))
        return;
    if (thread->phase == PHASE_BETWEEN) {
        pin(tracee, true);
        read_next_instruction(tracee);
        thread->phase = PHASE_INSTRUCTION;
        if (thread->next.is_system_call)
            enter_system_call(tracee);
        else if (thread->next.repeats && tracee->registers.rcx > LONG_REPEAT)
            set_breakpoint(tracee, thread->next.address + thread->next.length);
    }
    tracee_resume(tracee,
                  thread->phase >= PHASE_BEFORE_CALL ? PTRACE_SYSCALL
                  : thread->has_breakpoint           ? PTRACE_CONT
                                                     : PTRACE_SINGLESTEP,
                  signal);
}

/* Brings the path up to the registers, which the caller has read. */
static void catch_up(struct tracee *tracee, bool has_trapped)
{
    struct stepped_thread *thread = tracee->own;
    bool has_moved = tracee->registers.rip != thread->next.address;
    if (thread->phase == PHASE_INSTRUCTION &&
        (has_moved || (has_trapped && thread->next.may_branch_to_itself))) {
        set_breakpoint(tracee, 0);
        complete_instruction(tracee, tracee->registers.rip);
    }
}

static void complete_call(struct tracee *tracee)
{
    struct stepped_thread *thread = tracee->own;
    struct stepped_process *process = tracee->process->own;
    const uint64_t *before = thread->next.truth.registers;
    complete_instruction(tracee, 0);
    encoder_add_end_time(thread->encoder, read_clock());
    if (module_log_note_call(&process->modules, before[R_RAX],
                             (uint64_t[]){before[R_RDI], before[R_RSI], before[R_RDX]},
                             tracee->registers.rax))
        proc_free_mappings(&process->mappings);
}

static bool absorb(struct tracee *tracee)
{
    struct stepped_thread *thread = tracee->own;
    if (thread->phase == PHASE_NATIVE)
        return absorb_native_stop(tracee);
    if (WSTOPSIG(tracee->status) == SYSTEM_CALL_STOP) {
        thread->phase = PHASE_IN_CALL;
        if ((thread->is_inside_call = !thread->is_inside_call))
            return true;
        tracee_undo_waking(tracee);
        if (!is_interrupted_call(&tracee->registers)) {
            struct made_call call = next_call(thread);
            call.has_result = true;
            call.result = tracee->registers.rax;
            writers_after_call(tracee->process->writers, tracee->tid, &call);
            complete_call(tracee);
            allow_traps(tracee);
        }
        return true;
    }
    siginfo_t signal;
    if (!tracee_get_registers(tracee) || ptrace(PTRACE_GETSIGINFO, tracee->tid, 0, &signal))
        return false;
    bool is_ours =
        signal.si_signo == SIGTRAP && (signal.si_code == TRAP_TRACE || signal.si_code == TRAP_HWBKPT);
    catch_up(tracee, is_ours);
    return is_ours;
}

static uint64_t deliver(struct tracee *tracee, int signal)
{
    struct stepped_thread *thread = tracee->own;
    uint64_t resume_address;
    if (thread->phase != PHASE_NATIVE) {
        set_breakpoint(tracee, 0);
        restore_blocking(tracee);
    }
    if (!tracee_enter_handler(tracee, signal, &resume_address))
        return 0;
    uint64_t frame = tracee->registers.rsp;
    if (thread->phase != PHASE_NATIVE) {
        if (thread->phase == PHASE_IN_CALL)
            complete_call(tracee);
        thread->phase = PHASE_BETWEEN;
        encoder_add_signal(thread->encoder, signal, resume_address);
        encoder_add_end_time(thread->encoder, read_clock());
        encoder_add_start_time(thread->encoder, read_clock());
        allow_traps(tracee);
    }
    resume(tracee, 0);
    return frame;
}

static void view(struct tracee *tracee, struct snapshot_thread *view)
{
    struct stepped_thread *thread = tracee->own;
    catch_up(tracee, false);
    view->registers = tracee->registers;
    view->blocked_signals |= thread->blocks_trap ? signal_bit(SIGTRAP) : 0;
    view->note.next_address = thread->phase == PHASE_IN_CALL ? thread->next.address : tracee->registers.rip;
    view->note.flags |= thread->phase == PHASE_IN_CALL ? THREAD_IN_SYSTEM_CALL : 0;
}

static void describe(struct process *process, struct tracee **threads, struct snapshot *snapshot)
{
    snapshot->code = &((struct stepped_process *)process->own)->code;
    for (size_t i = 0; i < snapshot->threads.count; i++) {
        struct stepped_thread *thread = threads[i]->own;
        struct snapshot_thread *view = &snapshot->threads.items[i];
        if (view->note.flags & THREAD_EXITED)
            view->note.next_address = thread->next.address;
        if (thread->encoder && threads[i] == ((struct stepped_process *)process->own)->turn)
            encoder_add_end_time(thread->encoder, read_clock());
        if (thread->encoder)
            view->chunks = encoder_chunks(thread->encoder, &view->chunk_count);
    }
    const struct record_options *options = process->tracer->options;
    if (!((struct stepped_process *)process->own)->is_stepping)
        recorder_say("stepping never started%s%s, so the dump has no trace",
                     options->start_symbol ? " at " : "", options->start_symbol ?: "");
}

static void start_stepping(struct process *owner)
{
    struct stepped_process *process = owner->own;
    hold_process(owner);
    process->is_stepping = true;
    process->must_start = false;
    array_for_each (thread, &owner->threads) {
        bool is_ready = (*thread)->state == TRACEE_EXITED || !(*thread)->own ||
                        (tracee_get_registers(*thread) && begin_stepping(*thread, 0));
        if (!is_ready) {
            release_process(owner, "stepping could not start");
            return;
        }
        if ((*thread)->state == TRACEE_EXITED && (*thread)->own) {
            owner->unlisted_threads_until = MAX(owner->unlisted_threads_until, (*thread)->exit_time);
            free(TAKE((*thread)->own));
        }
    }
    resume_held(owner);
}

static void attend(struct tracer *tracer)
{
    struct stepper *stepper = tracer->own;
    bool is_due = !stepper->has_started && tracer->wake_time && read_seconds() >= tracer->wake_time;
    stepper->has_started |= is_due;
    array_for_each (owner, &tracer->processes) {
        struct stepped_process *process = (*owner)->own;
        if (process && !process->is_stepping && !(*owner)->is_released && (is_due || process->must_start))
            start_stepping(*owner);
    }
    if (tracer->options->max_steps && stepper->steps >= tracer->options->max_steps && !stepper->has_ended) {
        stepper->has_ended = true;
        dump_and_end_all(tracer);
    }
}

static void release(struct tracee *tracee)
{
    set_breakpoint(tracee, 0);
    restore_blocking(tracee);
    pin(tracee, false);
}

static void free_thread(struct tracee *tracee)
{
    encoder_destroy(((struct stepped_thread *)tracee->own)->encoder);
    free(tracee->own);
}

static void free_process(struct process *process)
{
    struct stepped_process *stepped = process->own;
    code_log_free(&stepped->code);
    module_log_free(&stepped->modules);
    proc_free_mappings(&stepped->mappings);
    free(stepped);
}

static const struct engine step_engine = {
    .name = "step",
    .prepare = prepare,
    .start = start,
    .resume = resume,
    .absorb = absorb,
    .attend = attend,
    .deliver = deliver,
    .view = view,
    .finish = end_turn,
    .describe = describe,
    .release = release,
    .free_thread = free_thread,
    .free_process = free_process,
};

static bool record(const struct record_options *options, struct error *error)
{
    if (options->has_policy && options->policy != LOG_NONE)
        return FAIL(error,
                    "the step back end logs no values; pass --values none, or use --backend translate");
    return tracer_record(&step_engine, options, error);
}

const struct backend step_backend = {"step", "every instruction in a known order, about 100,000 times slower",
                                     tracer_probe, record};
