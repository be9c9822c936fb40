/* See injection.c. It changes no flags, and uses no stack. */
#include <asm/unistd.h>

#define SIG_SETMASK 2

    .intel_syntax noprefix
    .section .note.GNU-stack, "", @progbits
    .section .rodata
    .globl injection_stub, injection_single, injection_stub_end

/* Makes the calls of the list of struct batched_call at rbx. */
injection_stub:
    mov rcx, [rbx]
    jrcxz .Lrestore
    mov eax, ecx
    .set place, 8
    .irp reg, rdi, rsi, rdx, r10, r8, r9
    mov rcx, [rbx + place]
    mov \reg, [rcx]
    .set place, place + 8
    .endr
    syscall
    mov [rbx + 56], rax
    lea rbx, [rbx + 112]
    jmp injection_stub

injection_single:
    syscall
.Lrestore:
    mov edi, SIG_SETMASK
    lea rsi, [rip + .Lsaved]
    mov edx, 0
    mov r10d, 8
    mov eax, __NR_rt_sigprocmask
    syscall
    .set place, 8
    .irp reg, rax, rcx, rdx, rbx, rsi, rdi, r8, r9, r10, r11
    mov \reg, [rip + .Lsaved + place]
    .set place, place + 8
    .endr
    jmp [rip + .Lsaved + place]
    .balign 8
.Lsaved:
injection_stub_end:
