/* Functions for samples that tests make up; nothing runs them. A label in_NAME is the return address of
 * NAME's call. Each frame has two words, the caller's frame pointer and the return address, unless it says so. */
#ifdef DEBUG_FRAME
    .cfi_sections .debug_frame
#endif

#if defined(__aarch64__)
#define LINK 30
#define SAVE stp x29, x30, [sp, #-16]!
#define DESCRIBE_SAVE .cfi_def_cfa_offset 16; .cfi_offset 29, -16; .cfi_offset 30, -8
#define POINT mov x29, sp
#define DESCRIBE_POINT
#define RETURN ldp x29, x30, [sp], #16; ret
#define CALL bl
#define CALL_POINTER blr x1
#define TRAP brk #0
#define SIGRETURN mov x8, #139; svc #0
#elif defined(__x86_64__)
#define LINK 16
#define SAVE push %rbp
#define DESCRIBE_SAVE .cfi_def_cfa_offset 16; .cfi_offset 6, -16
#define POINT mov %rsp, %rbp
#define DESCRIBE_POINT .cfi_def_cfa_register 6
#define RETURN pop %rbp; ret
#define CALL call
#define CALL_POINTER call *%rsi
#define TRAP ud2
#define SIGRETURN mov $15, %rax; syscall
#endif

    .text
    .globl _start
#ifndef __arm__
_start:
    CALL framed
in__start:
    TRAP

.macro function name, points=1
\name:
    .cfi_startproc
    SAVE
    DESCRIBE_SAVE
.if \points
    POINT
    DESCRIBE_POINT
.endif
    CALL_POINTER
in_\name:
    RETURN
    .cfi_endproc
.endm
    function framed
    function other
    function recordless, 0

/* Its call is its last instruction, so it returns to the first of a function with another frame. */
ends_in_call:
    .cfi_startproc
    SAVE
    DESCRIBE_SAVE
    CALL frameless
    .cfi_endproc
frameless:
    .cfi_startproc
    nop
    ret
    .cfi_endproc

/* Only its table tells that it has a frame. */
opaque:
    .cfi_startproc
    DESCRIBE_SAVE
    CALL frameless
in_opaque:
    TRAP
    .cfi_endproc

/* Its rule leaves every register as it is. */
stuck:
    .cfi_startproc
    .cfi_def_cfa_offset 0
    .cfi_same_value LINK
    CALL frameless
in_stuck:
    TRAP
    .cfi_endproc

/* As musl's and Bionic's callers of main, which entry code jumps to with the link register cleared. */
exits:
    .cfi_startproc
    SAVE
    DESCRIBE_SAVE
    POINT
    DESCRIBE_POINT
    CALL_POINTER
in_exits:
    CALL frameless
    .cfi_endproc

/* The CFA by an expression that counts to sp + 16 in a loop. */
computed:
    .cfi_startproc
    DESCRIBE_SAVE
#ifdef __aarch64__
    .cfi_escape 0x0f, 15, 0x8f, 0, 0x32, 0x16, 0x23, 8, 0x16, 0x31, 0x1c, 0x12, 0x28, 0xf6, 0xff, 0x13, 0x96
#else
    .cfi_escape 0x0f, 15, 0x77, 0, 0x32, 0x16, 0x23, 8, 0x16, 0x31, 0x1c, 0x12, 0x28, 0xf6, 0xff, 0x13, 0x96
#endif
    CALL frameless
in_computed:
    TRAP
    .cfi_endproc

    nop
coroutine_start:
    .cfi_startproc
    CALL frameless
    TRAP
    .cfi_endproc

/* From here on there are no tables. */
    nop
trampoline:
    SIGRETURN
    TRAP

bare_frameless:
    nop
    ret

bare_framed:
    SAVE
    POINT
    CALL_POINTER
in_bare_framed:
    RETURN

/* As musl's. */
clone:
#ifdef __aarch64__
    mov x8, #220
    svc #0
after_clone:
    cbz x0, 1f
    ret
1:  ldp x1, x0, [sp], #16
    blr x1
in_clone:
    mov x8, #93
    svc #0
#else
    mov $56, %eax
    syscall
after_clone:
    test %eax, %eax
    jnz 1f
    xor %ebp, %ebp
    pop %rdi
    call *%r9
in_clone:
    mov %eax, %edi
    xor %eax, %eax
    mov $60, %al
    syscall
    hlt
1:  ret
#endif
#endif

#ifdef __aarch64__
/* Signed with the second key and the pc (PAuth_LR), and also kept on a shadow call stack. */
signed:
    .cfi_startproc
    .cfi_b_key_frame
    .cfi_escape 0x2c
    .cfi_escape 0x2b, 2, 0x7c
    .cfi_escape 0x16, 18, 2, 0x82, 0x78
    DESCRIBE_SAVE
    CALL frameless
in_signed:
    TRAP
    .cfi_endproc

/* It has no table, and returns only by way of a compare and branch. */
compares:
    .inst 0xf4c00040 /* cbeq x0, x0, 1f */
    TRAP
1:  ret

/* One vector register lies below its record: the CFA is sp + 8 * VG + 16. */
scalable:
    .cfi_startproc
    SAVE
    DESCRIBE_SAVE
    POINT
    .inst 0x043f57ff /* addvl sp, sp, #-1 */
    .cfi_escape 0x0f, 10, 0x8f, 0, 0x92, 46, 0, 0x38, 0x1e, 0x23, 16, 0x22
    CALL frameless
in_scalable:
    TRAP
    .cfi_endproc
#endif

#ifdef __arm__
    .syntax unified
    .thumb
    .thumb_func
_start:
    bl with_exidx
in__start:
    udf #0

/* These two have frames of r4 and lr that only their tables tell of. */
    .thumb_func
with_exidx:
    .fnstart
    .save {r4, lr}
    bl with_cfi
in_with_exidx:
    udf #0
    .fnend

/* The entry before runs on over it, and is wrong: it has two more words. */
    .thumb_func
with_cfi:
    .cfi_startproc
    .cfi_def_cfa_offset 16
    .cfi_offset 14, -4
    bl frameless
in_with_cfi:
    udf #0
    .cfi_endproc

    .thumb_func
frameless:
    nop
    bx lr

    .globl __aeabi_unwind_cpp_pr0
__aeabi_unwind_cpp_pr0:
    udf #0
#endif

    .section .note.GNU-stack, "", %progbits
