/* What the heap's preloaded library needs of the CPU that it is built for. It has no libc. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    PRELOAD_REGISTERS = 33
};

// clang-format off
#if defined(__aarch64__)
enum { CALL_OPENAT = 56, CALL_CLOSE = 57, CALL_LSEEK = 62, CALL_FUTEX = 98, CALL_NANOSLEEP = 101,
       CALL_CLOCK_GETTIME = 113, CALL_SIGPROCMASK = 135, CALL_GETPID = 172, CALL_GETTID = 178, CALL_MUNMAP = 215,
       CALL_MREMAP = 216, CALL_MMAP = 222, PRELOAD_SP = 31 };

static inline long raw_call(long number, const long arguments[static 6])
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = arguments[0], x1 __asm__("x1") = arguments[1],
                  x2 __asm__("x2") = arguments[2], x3 __asm__("x3") = arguments[3],
                  x4 __asm__("x4") = arguments[4], x5 __asm__("x5") = arguments[5];
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
}

/* Stores the program counter, the stack pointer and what calls preserve, by their DWARF numbers. */
#define SAVE_REGISTERS(array)                                                                      \
    __asm__ volatile("stp x19, x20, [%0, #152]; stp x21, x22, [%0, #168]; stp x23, x24, [%0, #184];" \
                     "stp x25, x26, [%0, #200]; stp x27, x28, [%0, #216]; stp x29, x30, [%0, #232];" \
                     "mov x9, sp; adr x10, .; stp x9, x10, [%0, #248]"                               \
                     : : "r"(array) : "x9", "x10", "memory")
#elif defined(__arm__)
enum { CALL_CLOSE = 6, CALL_LSEEK = 19, CALL_GETPID = 20, CALL_MUNMAP = 91, CALL_NANOSLEEP = 162,
       CALL_MREMAP = 163, CALL_SIGPROCMASK = 175, CALL_MMAP = 192, CALL_GETTID = 224, CALL_FUTEX = 240, CALL_CLOCK_GETTIME = 263,
       CALL_OPENAT = 322, PRELOAD_SP = 13 };

static inline long raw_call(long number, const long arguments[static 6])
{
    register long r7 __asm__("r7") = number, r0 __asm__("r0") = arguments[0], r1 __asm__("r1") = arguments[1],
                  r2 __asm__("r2") = arguments[2], r3 __asm__("r3") = arguments[3],
                  r4 __asm__("r4") = arguments[4], r5 __asm__("r5") = arguments[5];
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r7), "r"(r1), "r"(r2), "r"(r3), "r"(r4), "r"(r5) : "memory");
    return r0;
}

#define SAVE_REGISTERS(array)                                                                    \
    __asm__ volatile("add r3, %0, #16; stm r3, {r4-r12}; str sp, [%0, #52]; str lr, [%0, #56];"   \
                     "adr r3, .; str r3, [%0, #60]"                                               \
                     : : "r"(array) : "r3", "memory")

/* The unwind tables name these routines, but an unwinder goes by its own. */
__asm__(".set __aeabi_unwind_cpp_pr0, 0\n.set __aeabi_unwind_cpp_pr1, 0");
#else
enum { CALL_CLOSE = 3, CALL_LSEEK = 8, CALL_MMAP = 9, CALL_MUNMAP = 11, CALL_SIGPROCMASK = 14,
       CALL_MREMAP = 25, CALL_NANOSLEEP = 35, CALL_GETPID = 39, CALL_GETTID = 186, CALL_FUTEX = 202, CALL_CLOCK_GETTIME = 228,
       CALL_OPENAT = 257, PRELOAD_SP = 7 };

static inline long raw_call(long number, const long arguments[static 6])
{
    register long r10 __asm__("r10") = arguments[3], r8 __asm__("r8") = arguments[4],
                  r9 __asm__("r9") = arguments[5];
    __asm__ volatile("syscall" : "+a"(number)
                     : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define SAVE_REGISTERS(array)                                                                        \
    __asm__ volatile("mov %%rbx, 24(%0); mov %%rbp, 48(%0); mov %%rsp, 56(%0); mov %%r12, 96(%0);"    \
                     "mov %%r13, 104(%0); mov %%r14, 112(%0); mov %%r15, 120(%0);"                    \
                     "lea 0(%%rip), %%rax; mov %%rax, 128(%0)"                                        \
                     : : "r"(array) : "rax", "memory")
#endif
// clang-format on

/* Gives a negated errno on failure, and leaves the program's errno alone. */
#define RAW_CALL(number, ...) raw_call(number, (const long[6]){__VA_ARGS__})

/* How C++ mangles size_t. */
#if SIZE_MAX > UINT32_MAX
#define MANGLED_SIZE "m"
#else
#define MANGLED_SIZE "j"
#endif
