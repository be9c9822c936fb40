/* The only code of ours that runs inside the program, beside its translated blocks. It uses no stack. */
#include <asm/errno.h>
#include <asm/unistd.h>

#include "dump/log/event.h"
#include "recorder/translate/ownership/owner.h"
#include "recorder/translate/quick_calls.h"

#define FUTEX_WAIT 0
#define FUTEX_WAKE 1
#define FUTEX_OWNER_DIED 0x40000000
#define MAP_SHARED 0x01
#define MAP_FIXED 0x10
#define MAP_ANONYMOUS 0x20
#define O_ACCMODE 3
#define CPU_SEGMENT 0x7b /* the kernel keeps the processor's number in its limit */
#define CPU_BITS 0xfff
#define SIG_SETMASK 2
#define INT_MAX 0x7fffffff
#define RFLAGS_NUMBER 17

#define ARENA(offset) [rip + .Lstart - ARENA_RUNTIME + offset]
#define HEADER(field) ARENA(ARENA_HEADER + field)
#define RAX gs:[SLOT_SAVED(0)]
#define RCX gs:[SLOT_SAVED(1)]
#define RDX gs:[SLOT_SAVED(2)]
#define RSI gs:[SLOT_SAVED(6)]
#define RDI gs:[SLOT_SAVED(7)]
#define R10 gs:[SLOT_SAVED(10)]
#define R11 gs:[SLOT_SAVED(11)]

    .intel_syntax noprefix
    .section .note.GNU-stack, "", @progbits
    .section .rodata
    .globl runtime_start, runtime_end, runtime_checkpoint, runtime_ask, runtime_miss, runtime_late
    .globl runtime_access, runtime_bypass, runtime_commit, runtime_undo
    .globl runtime_parked, runtime_unparked, runtime_lock, runtime_unlock
    .globl runtime_stored_result
    .globl runtime_result, runtime_logging, runtime_logged, runtime_give_up, runtime_await_turn
    .globl runtime_safe_point, runtime_in_safe_point, runtime_past_safe_point

/* Not pushf, which would catch the trap flag while the monitor steps. */
.macro save_rax_and_flags
    mov RAX, rax
    lahf
    seto al
    mov gs:[SLOT_FLAGS], eax
.endm

.macro save_scratch
    mov RCX, rcx
    mov RDX, rdx
    save_rax_and_flags
.endm

/* Those of a system call, but for rdx. */
.macro save_arguments
    mov RSI, rsi
    mov RDI, rdi
    .irp index, 8, 9, 10
    mov gs:[SLOT_SAVED(\index)], r\index
    .endr
.endm

.macro restore_arguments
    mov rsi, RSI
    mov rdi, RDI
    .irp index, 8, 9, 10
    mov r\index, gs:[SLOT_SAVED(\index)]
    .endr
.endm

.macro save_others
    mov gs:[SLOT_SAVED(3)], rbx
    mov gs:[SLOT_SAVED(4)], rsp
    mov gs:[SLOT_SAVED(5)], rbp
    .irp index, 12, 13, 14, 15
    mov gs:[SLOT_SAVED(\index)], r\index
    .endr
.endm

/* Points rdx to the site, and has the thread resume where that says. */
.macro find_site
    lea rax, ARENA(0)
    mov edx, gs:[SLOT_SITE]
    add rdx, rax
    mov edx, [rdx + SITE_RESUME]
    add rdx, rax
    mov gs:[SLOT_ANSWER], rdx
    mov edx, gs:[SLOT_SITE]
    add rdx, rax
.endm

/* Brings the counters up to the cursor, if blocks are bare. The latest record's count may still rise, so it
 * has a counter of its own, and is read again. Uses rax, rcx and rdx. */
.macro tally
    cmp dword ptr gs:[SLOT_IS_BARE], 0
    je 9f
    mov rcx, gs:[SLOT_TALLIED]
    xor eax, eax
    mov gs:[SLOT_COUNTERS + 8], rax
    sub rcx, r11
    jae 9f
    add rcx, 32
    jns 7f
6:  mov rdx, [r11 + rcx - 32]
    add rdx, [r11 + rcx - 24]
    add rdx, [r11 + rcx - 16]
    add rdx, [r11 + rcx - 8]
    and rdx, [rip + .Llow_bytes]
    add rax, rdx
    add rcx, 32
    js 6b
    mov edx, eax
    shr rax, 32
    add eax, edx
7:  xor edx, edx
8:  add eax, edx
    movzx edx, byte ptr [r11 + rcx - 32]
    add rcx, 4
    cmp ecx, 32
    jb 8b
    add gs:[SLOT_COUNTERS], rax
    mov gs:[SLOT_COUNTERS + 8], rdx
    lea rcx, [r11 - 4]
    mov gs:[SLOT_TALLIED], rcx
9:
.endm

/* After an indirect branch, whose target is in rdx: puts it, rax, rcx, rdx and the flags in the slot. */
.macro save_branch
    mov gs:[SLOT_TARGET], rdx
    mov rcx, [r11 + SAVED_TARGET]
    mov RDX, rcx
    mov rcx, [r11 + SAVED_SCRATCH]
    mov RCX, rcx
    save_rax_and_flags
.endm

/* Indirect branches use the late table once the cursor is at `limit`. */
.macro be_late_from limit
    movabs rax, TABLE_BASE_AT_LIMIT
    sub rax, \limit
    mov gs:[SLOT_TABLE_BASE], rax
.endm

.macro restore_rax_and_flags
    mov eax, gs:[SLOT_FLAGS]
    add al, 0x7f
    sahf
    mov rax, RAX
.endm

/* Uses rax, rcx, rdx, rsi, rdi and r11. */
.macro ring_doorbell
    lock inc dword ptr HEADER(HEADER_DOORBELL)
    cmp dword ptr HEADER(HEADER_SERVER_SLEEPS), 0
    je 9f
    lea rdi, HEADER(HEADER_DOORBELL)
    mov esi, FUTEX_WAKE
    mov edx, 1
    mov eax, __NR_futex
    syscall
9:
.endm

/* Gives a throttled thread its own mask back. Uses rax, rcx, rdx, rsi, rdi, r10 and r11. */
.macro end_throttling
    mov edi, SIG_SETMASK
    mov rsi, gs:[SLOT_STATE_ADDRESS]
    add rsi, SLOT_OWN_MASK - SLOT_STATE
    xor edx, edx
    mov r10d, 8
    mov eax, __NR_rt_sigprocmask
    syscall
    mov dword ptr gs:[SLOT_IS_THROTTLED], 0
.endm

/* If it needs pages, or is to be sampled. */
.macro ask_about_ring how
    cmp r11, gs:[SLOT_PREPARED_END]
    jae \how
    cmp qword ptr gs:[SLOT_UNTIL_SAMPLE], 0
    jl \how
.endm

.macro log_saved index
    mov rax, gs:[SLOT_SAVED(\index)]
    mov [r11 + 8 * \index], rax
.endm

/* Writes a struct xsave_record, with rax and rdx. */
.macro log_xsave
    mov eax, r11d
    neg eax
    and eax, XSAVE_ALIGNMENT - 1
    add r11, rax
    shr eax, 2
    add eax, TAG_OF(RECORD_XSAVE, 16)
    mov rdx, gs:[SLOT_XSAVE_SIZE]
    mov [r11 + rdx + 12], eax
    mov eax, XSAVE_COMPONENTS
    xor edx, edx
    xsave64 [r11]
    add r11, gs:[SLOT_XSAVE_SIZE]
    cmp rdx, gs:[SLOT_CAN_READ_FS]
    je 9f
    rdfsbase rdx
9:  mov [r11], rdx
    mov rdx, rsi
    mov rsi, r11
    lodsb
    sub rsi, r11
    mov [r11 + 8], esi
    mov rsi, rdx
    add r11, 16
    lea rax, [r11 + XSAVE_INTERVAL]
    mov gs:[SLOT_XSAVE_DUE], rax
.endm

.Lstart:
runtime_start:

/* A function that takes the lock in rdi begins. */
runtime_lock:
    save_scratch
    find_site
    mov gs:[SLOT_AWAITED], rdi
    mov gs:[SLOT_AWAITED_STACK], rsp
    movzx eax, word ptr [rdx + SITE_COUNT]
    mov gs:[SLOT_AWAITED_KIND], eax
    be_late_from r11
    jmp .Lresume

/* Moves the newest entry for the lock in rdi to the end of the list, and off it. */
runtime_unlock:
    save_scratch
    find_site
    mov ecx, gs:[SLOT_LOCK_COUNT]
1:  sub ecx, 1
    jb .Lresume
    mov rdx, gs:[SLOT_LOCK_ORDER + 8 * rcx]
    cmp [rdx + HELD_ADDRESS], rdi
    jne 1b
    dec dword ptr gs:[SLOT_LOCK_COUNT]
2:  cmp ecx, gs:[SLOT_LOCK_COUNT]
    jae .Lresume
    mov rax, gs:[SLOT_LOCK_ORDER + 8 * rcx + 8]
    mov gs:[SLOT_LOCK_ORDER + 8 * rcx], rax
    mov gs:[SLOT_LOCK_ORDER + 8 * rcx + 8], rdx
    inc ecx
    jmp 2b

/* An indirect branch has found the cursor past its limit, or a lock is awaited. */
runtime_late:
    save_branch
    mov rcx, gs:[SLOT_AWAITED_STACK]
    jrcxz .Lcheck_limit
    cmp rsp, rcx
    ja .Lleave_lock_function
.Lcheck_limit:
    mov dword ptr gs:[SLOT_SITE], ARENA_RUNTIME + .Llate_site - .Lstart
    cmp r11, gs:[SLOT_LIMIT]
    jae .Lcheckpoint
    restore_rax_and_flags
.Llook_up_again:
    mov rcx, RDX
    mov [r11 + SAVED_TARGET], rcx
    mov rcx, RCX
    mov [r11 + SAVED_SCRATCH], rcx
    mov rdx, gs:[SLOT_TARGET]
    movabs rcx, (ARENA_ADDRESS + ARENA_TABLE) / 8
    mov cx, dx
    jmp [8 * rcx]
    .balign 8
.Llate_site:
    .quad 0
    .long ARENA_RUNTIME + .Llook_up_again - .Lstart
    .short SITE_CHECKPOINT, -1, 0, 0

/* If it has returned with the lock, this lists it with the top of the stack. */
.Lleave_lock_function:
    mov qword ptr gs:[SLOT_AWAITED_STACK], 0
    be_late_from gs:[SLOT_LIMIT]
    add rcx, 8
    cmp rsp, rcx
    jne .Lcheck_limit
    mov eax, RAX
    cmp eax, EOWNERDEAD
    je 1f
    test eax, eax
    jnz .Lcheck_limit
1:  mov eax, gs:[SLOT_LOCK_COUNT]
    cmp eax, MOST_LOCKS
    jae .Lcheck_limit
    inc dword ptr gs:[SLOT_LOCK_COUNT]
    mov RSI, rsi
    mov RDI, rdi
    mov rdi, gs:[SLOT_LOCK_ORDER + 8 * rax]
    mov rax, gs:[SLOT_AWAITED]
    mov [rdi + HELD_ADDRESS], rax
    mov eax, gs:[SLOT_AWAITED_KIND]
    mov [rdi + HELD_KIND], eax
    mov [rdi + HELD_RIP], rdx
    mov [rdi + HELD_RSP], rsp
    mov [rdi + HELD_RBP], rbp
    /* Of any other stack, only the rest of this page is surely there. */
    mov rcx, gs:[SLOT_STACK_TOP]
    sub rcx, rsp
    cmp rcx, gs:[SLOT_STACK_SIZE]
    jb 2f
    mov ecx, esp
    neg ecx
    and ecx, 4095
2:  mov eax, KEPT_STACK
    cmp rcx, rax
    cmova ecx, eax
    and ecx, -8
    mov [rdi + HELD_STACK_SIZE], ecx
    shr ecx, 3
    mov rsi, rsp
    add rdi, HELD_STACK
    rep movsq
    mov rsi, RSI
    mov rdi, RDI
    jmp .Lcheck_limit

/* Logs the time and the registers, wraps the ring, and shows the monitor the system calls that it watches. */
runtime_checkpoint:
    save_scratch
.Lcheckpoint:
    tally
    cmp dword ptr HEADER(HEADER_HAS_THREADS), 0
    jne 1f
    rdtsc
    jmp 2f
    /* Earlier stores are visible before the reading, and later instructions begin after it. The record comes
     * afterwards, since its stores are likely to miss the cache. */
1:  lock or dword ptr gs:[SLOT_FLAGS], 0
    lfence
    rdtsc
    lfence
2:  shl rdx, 32
    or rax, rdx
    mov gs:[SLOT_TIME], rax
    mov ecx, [r11 - 4]
    cmp r11, gs:[SLOT_RING_END]
    jae .Lwrap
    cmp r11, gs:[SLOT_CLAIMED_END]
    jb 1f
    cmp qword ptr HEADER(HEADER_FREE_BYTES), RING_STEP
    jl .Lwrap
    lock sub qword ptr HEADER(HEADER_FREE_BYTES), RING_STEP
    add qword ptr gs:[SLOT_CLAIMED_END], RING_STEP
    jmp 1f
.Lwrap:
    mov gs:[SLOT_LAP_END], r11
    sub r11, gs:[SLOT_RING_START]
    sub gs:[SLOT_XSAVE_DUE], r11
    sub gs:[SLOT_UNTIL_SAMPLE], r11
    mov r11, gs:[SLOT_RING_START]
1:  cmp r11, gs:[SLOT_XSAVE_DUE]
    jl 1f
    cmp qword ptr gs:[SLOT_XSAVE_SIZE], 0
    je 1f
    log_xsave
1:  mov edx, TAG_OF(RECORD_CHECKPOINT, 24)
    cmp qword ptr gs:[SLOT_LOGS_REGISTERS], 0
    je 2f
    .irp index, 0, 1, 2, 11
    log_saved \index
    .endr
    mov [r11 + 24], rbx
    mov [r11 + 32], rsp
    mov [r11 + 40], rbp
    mov [r11 + 48], rsi
    mov [r11 + 56], rdi
    .irp index, 8, 9, 10, 12, 13, 14, 15
    mov [r11 + 8 * \index], r\index
    .endr
    add r11, 128
    add edx, 128 / 4
2:  mov [r11 + 20], edx
    mov rax, gs:[SLOT_TIME]
    mov [r11], rax

    find_site
    mov eax, [rdx + SITE_KIND]
    mov [r11 + 16], eax
    mov rax, [rdx + SITE_ADDRESS]
    test rax, rax
    cmovz rax, gs:[SLOT_TARGET]
    mov [r11 + 8], rax
    mov gs:[SLOT_TARGET], rax

    movzx eax, cl
    sub eax, TAG_SIZED
    jae 1f
    mov eax, 1
1:  lea rax, [r11 + 20 + 4 * rax]
    mov [rax], ecx
    mov gs:[SLOT_TALLIED], rax
    lea r11, [rax + 4]
    mov rcx, r11
    lea rax, [r11 + AWAITING_INTERVAL]
    cmp qword ptr gs:[SLOT_AWAITED_STACK], 0
    jne 3f
    add rcx, gs:[SLOT_INTERVAL]
    mov rax, rcx
3:  mov gs:[SLOT_LIMIT], rax
    neg rax
    mov gs:[SLOT_HEADROOM_BASE], rax
    be_late_from rcx

    cmp dword ptr gs:[SLOT_IS_THROTTLED], 0
    je 2f
    cmp word ptr [rdx + SITE_KIND], SITE_BEFORE_CALL
    je 1f
    test dword ptr HEADER(HEADER_OWNER), FUTEX_OWNER_DIED
    jz 2f
1:  save_arguments
    mov r8, rdx
    mov r9, r11
    end_throttling
    mov rdx, r8
    mov r11, r9
    restore_arguments

2:  cmp word ptr [rdx + SITE_KIND], SITE_BEFORE_CALL
    jb .Lcheck_turn
    /* What follows the call finds these lines ready. */
    mov rax, gs:[SLOT_EVENTS_AT]
    .irp offset, 64, 128, 192, 256, 320, 384
    prefetchw [r11 + \offset]
    prefetchw [rax + \offset]
    .endr
    save_arguments
    mov ecx, WATCH_AFTER
    ja 3f
    test dword ptr HEADER(HEADER_OWNER), FUTEX_OWNER_DIED
    jnz .Lask_about_site
    mov ecx, WATCH_BEFORE
    mov eax, RAX
    mov gs:[SLOT_CALL], rax
    mov eax, HEADER(HEADER_KEEPS_LOG)
    mov gs:[SLOT_CALL_IS_DUE], eax
3:  cmp qword ptr gs:[SLOT_CALL], WATCHED_CALL_COUNT
    jae .Lunwatched
    lea rax, HEADER(HEADER_WATCHED_CALLS)
    add rax, gs:[SLOT_CALL]
    test [rax], cl
    jz .Lunwatched
    test byte ptr [rax], WATCH_ALWAYS
    jnz .Lask_about_site
    /* Of these three, only some matter: a mapping that replaces another, is shared or has a file, and a file
     * that is opened to write. */
    mov rax, gs:[SLOT_CALL]
    mov ecx, r10d
    xor ecx, MAP_ANONYMOUS
    and ecx, MAP_FIXED | MAP_SHARED | MAP_ANONYMOUS
    cmp eax, __NR_mmap
    je 4f
    mov ecx, esi
    cmp eax, __NR_open
    je 5f
    mov ecx, RDX
    cmp eax, __NR_openat
    jne .Lask_about_site
5:  and ecx, O_ACCMODE
4:  test ecx, ecx
    jnz .Lask_about_site
.Lunwatched:
    cmp word ptr [rdx + SITE_KIND], SITE_BEFORE_CALL
    je .Lenter_call
    ask_about_ring .Lask_about_site
    jmp .Lleave_call

.Lcheck_turn:
    ask_about_ring .Lask_for_target
    mov rax, gs:[SLOT_TIME]
    cmp word ptr [rdx + SITE_SPINS], 0 /* or is a stop */
    je 1f
    mov rax, TURN_IS_ENDLESS - 1
1:  cmp rax, HEADER(HEADER_TURN_END)
    jb .Lanswer_and_resume
    jmp .Lask_for_target

/* The monitor sends a thread here that is to go on at its target, once its turn has come. */
runtime_await_turn:
    save_scratch
    jmp .Lask_for_target

#include "recorder/translate/runtime_turns.S"
#include "recorder/translate/runtime_events.S"
#include "recorder/translate/runtime_loads.S"
#include "recorder/translate/runtime_safe_point.S"

/* The end of every chain of entries in the table. */
runtime_miss:
    save_branch
    mov dword ptr gs:[SLOT_SITE], 0
    jmp .Lask_for_target

runtime_ask:
    save_scratch
.Lask_again:
    lea rdx, ARENA(0)
    mov eax, gs:[SLOT_SITE]
    add rdx, rax
.Lask_about_site:
    mov rdx, [rdx + SITE_ADDRESS]
    mov gs:[SLOT_TARGET], rdx
.Lask_for_target:
    tally
    save_arguments
    save_others
    mov gs:[SLOT_CURSOR], r11
    mov dword ptr gs:[SLOT_STATE], STATE_ASKING

/* From here the slot holds all that the monitor needs to do the rest itself. */
runtime_parked:
    mov eax, CPU_SEGMENT
    lsl eax, eax
    and eax, CPU_BITS
    mov gs:[SLOT_CPU], eax
    ring_doorbell
1:  rdtsc
    mov ecx, eax
2:  cmp dword ptr gs:[SLOT_STATE], STATE_RUNNING
    je runtime_unparked
    pause
    rdtsc
    sub eax, ecx
    cmp eax, HEADER(HEADER_PATIENCE)
    jb 2b
    test dword ptr HEADER(HEADER_OWNER), FUTEX_OWNER_DIED
    jnz .Lorphaned
    mov eax, STATE_ASKING
    mov edx, STATE_ASLEEP
    lock cmpxchg gs:[SLOT_STATE], edx
    mov rdi, gs:[SLOT_STATE_ADDRESS]
    mov esi, FUTEX_WAIT
    lea r10, [rip + .Lpatience]
    mov eax, __NR_futex
    syscall
    jmp 1b
/* Until the monitor has been reaped, it counts against the limit on processes. */
.Lorphaned:
    mov rdi, gs:[SLOT_STATE_ADDRESS]
    mov esi, FUTEX_WAIT
    mov edx, [rdi]
    lea r10, [rip + .Lreaping]
    mov eax, __NR_futex
    syscall
    cmp dword ptr gs:[SLOT_IS_THROTTLED], 0
    je 1f
    end_throttling
1:  mov rax, gs:[SLOT_TARGET]
    mov gs:[SLOT_ANSWER], rax
    mov qword ptr gs:[SLOT_STACK_CHANGE], 0
    mov dword ptr gs:[SLOT_LEAVES], 1
runtime_unparked:
    mov rsi, RSI
    mov rdi, RDI
    mov r10, R10
    add rsp, gs:[SLOT_STACK_CHANGE]
    mov r11, gs:[SLOT_CURSOR]
    cmp dword ptr gs:[SLOT_LEAVES], 0
    cmovne r11, R11
.Lresume:
    restore_rax_and_flags
    mov rcx, RCX
    mov rdx, RDX
    jmp qword ptr gs:[SLOT_ANSWER]

    .balign 8
.Llow_bytes:
    .long 0xff, 0xff
.Lpatience:
    .quad 0, 200000000
.Lreaping:
    .quad 0, 200000000
runtime_end:
    .org .Lstart + ARENA_QUICK_CALLS - ARENA_RUNTIME /* fails if it has grown into that */
