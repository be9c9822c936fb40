/* Running natively up to a symbol, a count of system calls or a delay. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/util.h"
#include "recorder/monitor.h"
#include "recorder/step/stepper.h"
#include "symbols/symbols.h"

bool waits_for_start(const struct record_options *options)
{
    return options->start_symbol || options->start_system_calls || options->start_delay;
}

uint64_t find_symbol(int pid, const char *name)
{
    CLEANUP(proc_free_mappings) proc_mappings mappings = {0};
    proc_read_mappings(pid, false, &mappings);
    array_for_each (mapping, &mappings) {
        uint64_t offset =
            mapping->executable && mapping->has_file ? function_offset_in_file(mapping->path, name) : 0;
        if (offset && offset - mapping->file_offset < mapping->end - mapping->start)
            return mapping->start + (offset - mapping->file_offset);
    }
    return 0;
}

void resume_natively(struct tracee *tracee, int signal)
{
    const struct record_options *options = tracee->process->tracer->options;
    struct stepped_process *process = tracee->process->own;
    struct stepped_thread *thread = tracee->own;
    if (options->start_symbol && !process->start_address && process->may_have_new_code)
        process->start_address = find_symbol(tracee->tid, options->start_symbol);
    process->may_have_new_code = false;
    if (process->start_address && !thread->has_breakpoint &&
        !set_breakpoint(tracee, process->start_address)) {
        recorder_say("this machine has no hardware breakpoints, so stepping starts now");
        process->must_start = true;
    }
    bool watches_calls = options->start_system_calls || (options->start_symbol && !process->start_address);
    tracee_resume(tracee, watches_calls ? PTRACE_SYSCALL : PTRACE_CONT, signal);
}

bool absorb_native_stop(struct tracee *tracee)
{
    const struct record_options *options = tracee->process->tracer->options;
    struct stepped_process *process = tracee->process->own;
    struct stepped_thread *thread = tracee->own;
    struct __ptrace_syscall_info call;
    if (WSTOPSIG(tracee->status) == SYSTEM_CALL_STOP) {
        if (ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof call, &call) <= 0 ||
            call.op != PTRACE_SYSCALL_INFO_EXIT || !tracee_get_registers(tracee))
            return true;
        process->may_have_new_code =
            tracee->registers.orig_rax == SYS_mmap && tracee->registers.rdx & PROT_EXEC;
        process->must_start |= ++process->system_calls == options->start_system_calls;
        return true;
    }
    bool is_breakpoint = WSTOPSIG(tracee->status) == SIGTRAP && thread->has_breakpoint &&
                         tracee_get_registers(tracee) && tracee->registers.rip == process->start_address;
    process->must_start |= is_breakpoint;
    return is_breakpoint;
}
