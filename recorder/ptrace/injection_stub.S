/* See injection.c. It changes no flags, and uses no stack. */
#include <asm/unistd.h>

#define SIG_SETMASK 2

    .intel_syntax noprefix
    .section .note.GNU-stack, "", @progbits
    .section .rodata
    .globl injection_stub, injection_stub_end

injection_stub:
    syscall
    mov edi, SIG_SETMASK
    lea rsi, [rip + .Lsaved]
    mov edx, 0
    mov r10d, 8
    mov eax, __NR_rt_sigprocmask
    syscall
    .set place, 8
    .irp reg, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    mov \reg, [rip + .Lsaved + place]
    .set place, place + 8
    .endr
    jmp [rip + .Lsaved + place]
    .balign 8
.Lsaved:
injection_stub_end:
