/* The part of the runtime (runtime.S) by which threads take turns while none has to wait: see turns.h. Both
 * macros need the arguments saved, the site in rdx, and the call's struct quick_call in rcx. */

.macro give_way_for_call
    cmp dword ptr HEADER(HEADER_TURNS), TURNS_SCHEDULED
    je .Lask_about_site
    mov eax, gs:[SLOT_TURN]
    cmp eax, HEADER(HEADER_TURN)
    jne 3f
    test byte ptr [rcx + QUICK_FLAGS], QUICK_KEEPS_TURN
    jz 1f
    or eax, TURN_IN_CALL
    mov HEADER(HEADER_TURN), eax
    jmp 3f
1:  cmp dword ptr gs:[SLOT_CALL_IS_DUE], 0
    je 2f
    mov rcx, gs:[SLOT_EVENTS_AT]
    mov dword ptr [rcx], 48
    begin_event rcx, LOGGED_STOP, 0
    mov rax, gs:[SLOT_TIME]
    mov [rcx + 16], rax
    mov rax, [rdx + SITE_ADDRESS]
    mov [rcx + 24], rax
    mov qword ptr [rcx + 32], 0
    mov qword ptr [rcx + 40], 0
    add qword ptr gs:[SLOT_EVENTS_AT], 48
2:  xor eax, eax
    xchg eax, HEADER(HEADER_TURN)
    cmp qword ptr HEADER(HEADER_TURN_END), TURN_IS_ENDLESS
    je 3f
    mov gs:[SLOT_CURSOR], r11
    ring_doorbell
    mov r11, gs:[SLOT_CURSOR]
    restore_arguments
3:
.endm

/* It keeps rcx and rdx, or asks. */
.macro take_turn_after_call
    mov rax, gs:[SLOT_TIME]
    test byte ptr [rcx + QUICK_FLAGS], QUICK_YIELDS
    jz 1f
    mov rax, TURN_IS_ENDLESS - 1
1:  cmp rax, HEADER(HEADER_TURN_END)
    jae .Lask_about_site
    cmp dword ptr HEADER(HEADER_TURNS), TURNS_BY_SERVER
    jae .Lask_about_site
    inc dword ptr gs:[LOADS_EPOCH + 4] /* as forget_loads, since others may have logged theirs */
    mov eax, HEADER(HEADER_TURN)
    mov esi, eax
    and esi, ~TURN_IN_CALL
    jz 2f
    cmp esi, gs:[SLOT_TURN]
    jne 3f
2:  mov esi, gs:[SLOT_TURN]
    lock cmpxchg HEADER(HEADER_TURN), esi
3:  mov rsi, rdx
    jne 4f
    lfence
    rdtsc
    mov gs:[SLOT_TIME], eax
    mov gs:[SLOT_TIME + 4], edx
4:  mov rdx, rsi
    mov rsi, RSI
    jne .Lask_about_site
.endm
