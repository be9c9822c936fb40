/* When a process is dumped. */
#include <elf.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "base/util.h"
#include "recorder/ptrace/tracer.h"
#include "recorder/snap.h"

enum {
    LARGEST_XSAVE = 16384,
    LARGEST_HANDLER_STACK = 8 << 20,
    /* Beyond the first few, dumps at handled faults may take this share of the time. */
    FREE_FAULT_DUMPS = 8,
    FREE_FAULT_SECONDS = 1,
    FAULT_DUMP_PERCENT = 2,
};

static void view_thread(struct tracee *tracee, struct snapshot_thread *view)
{
    view->note.tid = tracee->tid;
    if (tracee->state == TRACEE_EXITED || !tracee_get_registers(tracee)) {
        view->note.flags = THREAD_EXITED;
    } else {
        note_kernel_words(tracee);
        proc_thread_name(tracee->tid, tracee->name);
        struct iovec area = {malloc(LARGEST_XSAVE), LARGEST_XSAVE};
        tracee->process->tracer->engine->view(tracee, view);
        view->blocked_signals = tracee_blocked_signals(tracee);
        view->xsave.items = area.iov_base;
        if (area.iov_base && ptrace(PTRACE_GETREGSET, tracee->tid, NT_X86_XSTATE, &area) == 0)
            view->xsave.count = area.iov_len;
    }
    memcpy(view->note.name, tracee->name, sizeof tracee->name);
    view->note.start_time = tracee->start_time;
    view->note.rseq_address = tracee->rseq_address;
    view->note.clear_tid_address = tracee->clear_tid_address;
}

static void stage_dump(struct tracee *about, enum dump_reason reason, struct pending_dump *dump)
{
    struct process *process = about->process;
    struct tracer *tracer = process->tracer;
    *dump = (struct pending_dump){.is_unwanted = !tracer->options->output};
    if (dump->is_unwanted)
        return;
    struct snapshot snapshot = {process->pid, reason, .backend = tracer->engine->name};
    if (reason == DUMP_SIGNAL)
        ptrace(PTRACE_GETSIGINFO, about->tid, 0, &snapshot.signal);
    hold_process(process);
    AUTO_FREE struct tracee **threads = calloc(process->threads.count + 1, sizeof(struct tracee *));
    if (!threads || !array_reserve(&snapshot.threads, process->threads.count)) {
        *dump = (struct pending_dump){.pid = process->pid, .error = {"out of memory"}};
        return;
    }
    size_t count = 0;
    threads[count++] = about;
    array_for_each (thread, &process->threads)
        if (*thread != about && (*thread)->own)
            threads[count++] = *thread;
    for (snapshot.threads.count = 0; snapshot.threads.count < count; snapshot.threads.count++) {
        struct snapshot_thread *view = &snapshot.threads.items[snapshot.threads.count];
        *view = (struct snapshot_thread){0};
        view_thread(threads[snapshot.threads.count], view);
    }
    snapshot.unlisted_threads_until = process->unlisted_threads_until;
    struct clock_reading now = read_both_clocks();
    snapshot.time = now.ticks;
    if (now.seconds > tracer->start.seconds && now.ticks > tracer->start.ticks)
        snapshot.ticks_per_second =
            (double)(now.ticks - tracer->start.ticks) / (now.seconds - tracer->start.seconds);
    snapshot.writers = process->writers;
    tracer->engine->describe(process, threads, &snapshot);
    if (tracer->truth)
        truth_flush(tracer->truth);
    output_stage(tracer->options, &snapshot, dump);
    array_for_each (view, &snapshot.threads)
        array_free(&view->xsave);
    array_free(&snapshot.threads);
    array_free(&snapshot.locks);
}

static bool dump_now(struct tracee *about, enum dump_reason reason, struct pending_dump *dump)
{
    stage_dump(about, reason, dump);
    return output_publish(dump);
}

/* Holds the process. NULL if it has no thread left. */
static struct tracee *first_living(struct process *process)
{
    hold_process(process);
    array_for_each (thread, &process->threads)
        if ((*thread)->own && (*thread)->state != TRACEE_EXITED && tracee_get_registers(*thread))
            return *thread;
    return NULL;
}

void answer_snap(struct process *process)
{
    int request = snap_accept(process->snap_listener);
    if (request < 0)
        return;
    struct pending_dump dump = {.error = {"it is no longer recorded"}};
    struct tracee *about = process->is_released ? NULL : first_living(process);
    bool written = about && dump_now(about, DUMP_SNAP, &dump);
    resume_held(process);
    snap_answer(request, &dump, written);
}

static struct user_regs_struct program_registers(struct tracee *tracee)
{
    struct snapshot_thread view = {0};
    if (tracee_get_registers(tracee))
        tracee->process->tracer->engine->view(tracee, &view);
    return view.registers;
}

static void read_interrupted_stack(const struct process *process, uint8_t *into)
{
    const struct first_fault *fault = &process->fault;
    if (pread(process->memory, into, sizeof fault->stack, fault->registers.rsp - RED_ZONE) !=
        sizeof fault->stack)
        memset(into, 0, sizeof fault->stack);
}

/* A handler that jumped or returned out has left its frame above the stack pointer, or overwritten. If a
 * large buffer hides that, the signal is no longer blocked and later calls have changed the interrupted
 * stack. */
static bool is_still_handling(struct process *process)
{
    const struct first_fault *fault = &process->fault;
    struct tracee *tracee = fault->dump.pattern ? tracee_of(process->tracer, fault->tid) : NULL;
    if (!tracee || !hold_thread(tracee))
        return false;
    uint64_t context = fault->frame + 8, rsp = program_registers(tracee).rsp;
    uint64_t stack = process_word(process, context + offsetof(ucontext_t, uc_stack.ss_sp));
    uint64_t stack_size = process_word(process, context + offsetof(ucontext_t, uc_stack.ss_size));
    bool has_own_stack = fault->frame - stack < stack_size;
    uint64_t reach = has_own_stack ? fault->frame - stack : LARGEST_HANDLER_STACK;
    uint8_t interrupted[sizeof fault->stack];
    read_interrupted_stack(process, interrupted);
    return context - rsp <= reach + 8 &&
           process_word(process, context + offsetof(ucontext_t, uc_mcontext.gregs[REG_RIP])) ==
               fault->registers.rip &&
           (has_own_stack || tracee_blocked_signals(tracee) & signal_bit(fault->signal) ||
            memcmp(interrupted, fault->stack, sizeof interrupted) == 0);
}

/* The handler has returned without mending anything. */
static bool repeats_first_fault(struct tracee *tracee)
{
    struct first_fault *fault = &tracee->process->fault;
    struct user_regs_struct registers = program_registers(tracee);
    bool repeats = fault->dump.pattern && fault->tid == tracee->tid;
    for (unsigned reg = 0; reg <= R_RIP; reg++)
        repeats &= *user_register(&registers, reg) == *user_register(&fault->registers, reg);
    return repeats;
}

bool publish_first_fault(struct process *process)
{
    if (!is_still_handling(process))
        return false;
    output_publish(&process->fault.dump);
    return true;
}

/* The first process of a pid namespace cannot be killed from inside it. */
static void end_process(struct process *process)
{
    struct tracee *tracee = process->pid == 1 ? first_living(process) : NULL;
    if (tracee)
        tracee_call(tracee, process_find_system_call(process), SYS_exit_group, (uint64_t[6]){128 + SIGKILL});
    else
        kill(process->pid, SIGKILL);
}

void dump_and_end_all(struct tracer *tracer)
{
    array_for_each (process, &tracer->processes)
        hold_process(*process);
    array_for_each (process, &tracer->processes) {
        struct pending_dump dump;
        struct tracee *about = (*process)->is_released ? NULL : first_living(*process);
        publish_first_fault(*process);
        if (about)
            dump_now(about, DUMP_TIMEOUT, &dump);
        (*process)->has_ended = true;
    }
    for (size_t i = tracer->processes.count; i--;) {
        if (tracer->options->attach_pid)
            release_process(tracer->processes.items[i], NULL);
        else
            end_process(tracer->processes.items[i]);
    }
}

void dump_before_exit(struct tracee *tracee)
{
    struct process *process = tracee->process;
    struct pending_dump dump;
    if (process->has_ended)
        return;
    process->has_ended = true;
    const struct record_options *options = process->tracer->options;
    bool has_failed = options->on_failure && process->is_first && program_registers(tracee).rdi & 0xff;
    if (!publish_first_fault(process) && (has_failed || output_wants_exit(options, process->is_first)))
        dump_now(tracee, DUMP_EXIT, &dump);
    resume_held(process);
}

/* The others stay stopped until the signal has been passed on, so the core of the kernel shows the same
 * state. */
static void end_by_signal(struct tracee *tracee, int signal)
{
    struct process *process = tracee->process;
    struct pending_dump dump;
    /* If the monitor were killed meanwhile, the kernel would drop the signal that it holds. */
    tgkill(process->pid, tracee->tid, signal);
    hold_process(process);
    if (repeats_first_fault(tracee) || is_still_handling(process))
        output_publish(&process->fault.dump);
    else if (!process->has_ended)
        dump_now(tracee, DUMP_SIGNAL, &dump);
    process->has_ended = true;
    release_thread(tracee, signal);
    release_process(process, NULL);
}

/* Returns whether it staged a dump. */
static bool stage_first_fault(struct tracee *tracee, int signal)
{
    struct process *process = tracee->process;
    struct first_fault *fault = &process->fault;
    if (is_still_handling(process))
        return false;
    if (fault->dump.pattern)
        map_put(&fault->survived, fault->registers.rip, 1);
    output_discard(&fault->dump);
    struct user_regs_struct registers = program_registers(tracee);
    double start = read_seconds();
    bool is_free = fault->count < FREE_FAULT_DUMPS && fault->seconds < FREE_FAULT_SECONDS;
    if (map_get(&fault->survived, registers.rip) || (!is_free && start < fault->quiet_until))
        return false;
    stage_dump(tracee, DUMP_SIGNAL, &fault->dump);
    fault->count++;
    double seconds = read_seconds() - start;
    fault->seconds += seconds;
    fault->quiet_until = start + seconds * 100 / FAULT_DUMP_PERCENT;
    fault->tid = tracee->tid;
    fault->registers = registers;
    fault->signal = signal;
    read_interrupted_stack(process, fault->stack);
    return true;
}

static bool is_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGILL || signal == SIGFPE || signal == SIGABRT;
}

static bool names_instruction(int signal)
{
    return signal == SIGILL || signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS;
}

bool dumps_core(int signal)
{
    return is_fault(signal) || signal == SIGTRAP || signal == SIGSYS || signal == SIGQUIT ||
           signal == SIGXCPU || signal == SIGXFSZ;
}

static bool terminates(int signal)
{
    return signal != SIGCHLD && signal != SIGURG && signal != SIGWINCH &&
           (signal < SIGCONT || signal > SIGTTOU);
}

/* The first process of a pid namespace ignores what is sent to it, unless it has a handler. */
static bool is_init(const byte_array *status)
{
    const char *line = strstr((const char *)status->items, "\nNStgid:");
    return line && strncmp(strchrnul(line + 1, '\n') - 2, "\t1", 2) == 0;
}

static void run_handler(struct tracee *tracee, int signal)
{
    struct process *process = tracee->process;
    bool is_staged = is_fault(signal) && stage_first_fault(tracee, signal);
    uint64_t frame = process->tracer->engine->deliver(tracee, signal);
    if (is_staged)
        process->fault.frame = frame;
    resume_held(process);
}

/* Some faults name the instruction, which an engine may have run from elsewhere. */
static void correct_address(struct tracee *tracee, siginfo_t *details)
{
    if (details->si_code <= 0 || !names_instruction(details->si_signo) || !tracee_get_registers(tracee) ||
        (uintptr_t)details->si_addr != tracee->registers.rip)
        return;
    details->si_addr = (void *)program_registers(tracee).rip;
    ptrace(PTRACE_SETSIGINFO, tracee->tid, 0, details);
}

void handle_signal(struct tracee *tracee, int signal)
{
    const struct process *process = tracee->process;
    siginfo_t details = {0};
    ptrace(PTRACE_GETSIGINFO, tracee->tid, 0, &details);
    correct_address(tracee, &details);
    CLEANUP(free_bytes) byte_array status = {0};
    proc_read(tracee->tid, "status", &status);
    if (proc_status_number(&status, "SigCgt", 16) & signal_bit(signal)) {
        run_handler(tracee, signal);
        return;
    }

    bool was_sent = details.si_code <= 0 || !(is_fault(signal) || names_instruction(signal));
    bool is_fatal = status.count && terminates(signal) && !(was_sent && is_init(&status)) &&
                    !(proc_status_number(&status, "SigIgn", 16) & signal_bit(signal));
    if (is_fatal && (dumps_core(signal) || output_wants_exit(process->tracer->options, process->is_first))) {
        end_by_signal(tracee, signal);
        return;
    }
    /* Untraced, it would not have been woken for a signal that it ignores. */
    tracee_undo_waking(tracee);
    process->tracer->engine->resume(tracee, signal);
}
