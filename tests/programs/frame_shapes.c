/* Every shape of function that compilers make, each run once or twice, for stepping through. */
#include <alloca.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __clang__
#define FUNCTION static __attribute__((noinline))
#else
#define FUNCTION static __attribute__((noipa))
#endif
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static volatile int one = 1;

FUNCTION int frameless(int n)
{
    KEEP(n);
    return n + one;
}

FUNCTION int leaf_with_locals(int n)
{
    char bytes[40];
    KEEP(bytes);
    return n + one;
}

FUNCTION int plain(int n)
{
    return frameless(n) + leaf_with_locals(n) + one;
}

FUNCTION int with_locals(int n)
{
    char bytes[5000];
    KEEP(bytes);
    return plain(n) + one;
}

FUNCTION int with_large_frame(int n)
{
    char bytes[20008];
    KEEP(bytes);
    return plain(n) + one;
}

FUNCTION int recursive(int n)
{
    const int sum = n ? recursive(n - 1) : 0;
    KEEP(sum);
    return sum + one;
}

FUNCTION int shrink_wrapped(int n)
{
    if (n == 0)
        return one;
    if (n == 1)
        return frameless(n);
    return plain(n) * frameless(n) + n;
}

FUNCTION int with_many_registers(int n)
{
    const int a = frameless(n);
    const int b = frameless(a);
    const int c = frameless(b);
    const int d = frameless(c);
    const int e = frameless(d);
    const int f = frameless(e);
    const double g = frameless(f) / 3.0;
    const int h = frameless(f);
    const int i = frameless(h);
    return (int)(frameless(i) * g) + a * b + c * d + e * f + h * i + n;
}

FUNCTION int with_alloca(int n)
{
    char *bytes = alloca(n * 24 + 8);
    KEEP(bytes);
    return plain(n) + one;
}

FUNCTION int with_aligned_local(int n)
{
    _Alignas(128) char bytes[64];
    KEEP(bytes);
    return plain(n) + one;
}

#ifdef REALIGNED
/* On x86-64, gcc's rules for its last instructions still read the frame pointer from the frame that is gone.
 */
FUNCTION int with_aligned_local_and_alloca(int n)
{
    _Alignas(32) char bytes[64];
    char *more = alloca(n * 24 + 8);
    KEEP(bytes);
    KEEP(more);
    return plain(n) + one;
}

/* A walk that took the wrong frame pointer would skip one of these, and look whole. */
FUNCTION int above_realigned_frame(int n)
{
    char *bytes = alloca(n * 24 + 8);
    KEEP(bytes);
    return (n > 2 ? with_aligned_local_and_alloca(n) : above_realigned_frame(n + 1)) + one;
}
#endif

/* With SVE, its frame's size depends on the CPU. */
FUNCTION int with_vector(int n)
{
#ifdef __ARM_FEATURE_SVE
    __SVInt32_t vector;
    KEEP(&vector);
#endif
    return plain(n) + one;
}

FUNCTION int variadic(int count, ...)
{
    va_list arguments;
    int sum = 0;
    va_start(arguments, count);
    while (count--)
        sum += frameless(va_arg(arguments, int));
    va_end(arguments);
    return sum;
}

FUNCTION int with_stack_arguments(int n)
{
    return variadic(10, n, 1, 2, 3, 4, 5, 6, 7, 8, 9) + one;
}

FUNCTION int with_tail_call(int n)
{
    return plain(frameless(n));
}

static int (*volatile pointer)(int) = plain;

FUNCTION int with_indirect_tail_call(int n)
{
    return pointer(n ? frameless(n) : 0);
}

FUNCTION int with_jump_table(int n)
{
    int sum = frameless(n);
    for (int i = 0; i < 7 * one; i++) {
        switch (i) {
        case 0:
            sum += frameless(sum);
            break;
        case 1:
            sum *= 3;
            break;
        case 2:
            sum -= leaf_with_locals(n);
            break;
        case 3:
            sum ^= one;
            break;
        case 4:
            sum += 77;
            break;
        case 5:
            sum = sum / 2 + n;
            break;
        default:
            sum--;
        }
    }
    return sum;
}

FUNCTION int with_noreturn_call(int n)
{
    if (frameless(n) == 1000)
        abort();
    return frameless(n) + one;
}

FUNCTION int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

FUNCTION int through_libc(int n)
{
    int numbers[] = {3, n, 2, 9};
    char text[32];
    qsort(numbers, 4, sizeof *numbers, compare);
    return n == 1 ? snprintf(text, sizeof text, "%d %s", numbers[0], "x") : getpid();
}

FUNCTION _Noreturn void finish(void)
{
    KEEP(plain(0));
    _exit(0);
}

FUNCTION void call_last(void)
{
    finish();
}

static volatile long cells[8];

/* At -Oz, clang moves what these share into functions of its own, which leaves and callers enter in other
 * ways. */
#define SHARED_RUN(n)                                                                        \
    (cells[0] = (n), cells[1] = cells[2] + 3, cells[3] ^= cells[0], cells[4] = cells[1] * 7, \
     cells[5] += cells[6])
#define OUTLINED_SHAPES(number)                      \
    FUNCTION int outlined_leaf_##number(int n)       \
    {                                                \
        SHARED_RUN(number);                          \
        cells[7] = n * (long)(number);               \
        SHARED_RUN(n);                               \
        return n + (number);                         \
    }                                                \
    FUNCTION int outlined_caller_##number(int n)     \
    {                                                \
        SHARED_RUN(number);                          \
        const int first = outlined_leaf_##number(n); \
        SHARED_RUN(first);                           \
        return first + recursive(n) * (number);      \
    }
OUTLINED_SHAPES(3)
OUTLINED_SHAPES(5)
OUTLINED_SHAPES(9)

static int (*const volatile shapes[])(int) = {
    with_locals,           with_large_frame,        recursive,       shrink_wrapped,     with_many_registers,
    with_alloca,           with_aligned_local,      with_jump_table, with_noreturn_call, with_stack_arguments,
    with_tail_call,        with_indirect_tail_call, through_libc,    with_vector,        outlined_caller_3,
    outlined_caller_5,     outlined_caller_9,
#ifdef REALIGNED
    above_realigned_frame,
#endif
};

#ifdef SHADOW_STACK
__attribute__((no_sanitize("shadow-call-stack")))
#endif
int main(void)
{
#ifdef SHADOW_STACK
    static void *shadow_stack[64];
    __asm__ volatile("mov x18, %0" : : "r"(shadow_stack));
#endif
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        for (int n = 0; n < 3; n++)
            KEEP(shapes[i](n));
    if (one)
        call_last();
    return 1;
}
