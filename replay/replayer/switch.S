#include <asm/unistd.h>

#include "replay/replayer/switch.h"

#define SAVED(reg) gs:[SLOT_SAVED(reg)]
#define OWN_FLAGS 0x202
#define ALIGNMENT_CHECK_FLAG 0x40000

    .intel_syntax noprefix
    .section .note.GNU-stack, "", @progbits
    .globl _start, switch_to_code, switch_back, switch_back_after_miss, trace_registers, return_from_signal
    .lcomm stack, STACK_SIZE
    .text

/* All but rax, rsp and r11. */
.macro for_each_register action
    \action rcx, 1
    \action rdx, 2
    \action rbx, 3
    \action rbp, 5
    \action rsi, 6
    \action rdi, 7
    .irp index, 8, 9, 10, 12, 13, 14, 15
    \action r\index, \index
    .endr
.endm

.macro load reg, index
    mov \reg, SAVED(\index)
.endm

.macro save reg, index
    mov SAVED(\index), \reg
.endm

.macro trace reg, index
    mov [rax + 8 * \index], \reg
.endm

_start:
    lea rsp, [rip + stack + STACK_SIZE]
    and rsp, -16
    call serve

return_from_signal:
    mov eax, __NR_rt_sigreturn
    syscall

switch_to_code:
    .irp reg, rbx, rbp, r12, r13, r14, r15
    push \reg
    .endr
    mov gs:[SLOT_OWN_STACK], rsp
    mov gs:[SLOT_TARGET], rdi
    push qword ptr gs:[SLOT_FLAGS]
    popfq
    for_each_register load
    load rax, 0
    load rsp, 4
    mov r11, gs:[SLOT_CURSOR]
    jmp qword ptr gs:[SLOT_TARGET]

switch_back_after_miss:
    mov gs:[SLOT_TARGET], rdx
    mov dword ptr gs:[SLOT_EXIT], EXIT_MISS
    load rcx, 1
    load rdx, 2
switch_back:
    for_each_register save
    save rax, 0
    save rsp, 4
    mov gs:[SLOT_CURSOR], r11
    mov rsp, gs:[SLOT_OWN_STACK]
    pushfq
    pop rax
    mov gs:[SLOT_FLAGS], rax
    cld
    test eax, ALIGNMENT_CHECK_FLAG
    jz 1f
    push OWN_FLAGS
    popfq
1:  .irp reg, r15, r14, r13, r12, rbp, rbx
    pop \reg
    .endr
    ret

trace_registers:
    push rax
    mov rax, gs:[SLOT_TRACE]
    for_each_register trace
    load rcx, 4
    trace rcx, 4
    load rcx, 11
    trace rcx, 11
    mov rcx, gs:[SLOT_ADDRESS]
    trace rcx, 16
    pushfq
    pop qword ptr [rax + 8 * 17]
    lea rcx, [rax + 8 * 18]
    mov gs:[SLOT_TRACE], rcx
    mov rcx, [rsp]
    trace rcx, 0
    mov rcx, [rax + 8]
    pop rax
    ret
