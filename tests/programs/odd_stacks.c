/* odd_stacks SCENE: burns some CPU time in `spin`, on a stack that is hard to unwind. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <ucontext.h>

#ifdef __clang__
#define FUNCTION __attribute__((noinline))
#else
#define FUNCTION __attribute__((noipa))
#endif
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum {
    STACK_BYTES = 65536
};

static char other_stack[STACK_BYTES];

FUNCTION static void spin(void)
{
    for (long i = 0; i < 1000000; i++)
        KEEP(i);
}

FUNCTION static void burn(void)
{
    for (const clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 5;)
        spin();
}

FUNCTION static void inner_handler(int number)
{
    burn();
    KEEP(number);
}

FUNCTION static void outer_handler(int number, siginfo_t *info, void *context)
{
    raise(SIGUSR2);
    KEEP(number + (info == context));
}

FUNCTION static void nested_signals(int flags)
{
    const struct sigaction action = {.sa_sigaction = outer_handler, .sa_flags = SA_SIGINFO | flags};
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = STACK_BYTES}, NULL);
    sigaction(SIGUSR1, &action, NULL);
    signal(SIGUSR2, inner_handler);
    raise(SIGUSR1);
    KEEP(flags);
}

#ifdef __GLIBC__
FUNCTION static void coroutine(void)
{
    burn();
    KEEP(0);
}

FUNCTION static void run_coroutine(uint64_t tag)
{
    ucontext_t caller;
    ucontext_t callee;
    prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE, 0, 0, 0);
    getcontext(&callee);
    callee.uc_stack =
        (stack_t){.ss_sp = (void *)(uintptr_t)((uintptr_t)other_stack | tag << 56), .ss_size = STACK_BYTES};
    callee.uc_link = &caller;
    makecontext(&callee, coroutine, 0);
    swapcontext(&caller, &callee);
}
#endif

/* Calls its argument from a frame without a frame pointer, as Python's trampolines do. */
FUNCTION static void run_generated_code(void)
{
#if defined(__aarch64__)
    static const uint32_t code[] = {0xf81f0ffe, 0xd63f0000, 0xf84107fe, 0xd65f03c0};
#elif defined(__arm__)
    static const uint32_t code[] = {0xe92d4010, 0xe12fff30, 0xe8bd8010};
#else
    static const uint8_t code[] = {0x48, 0x83, 0xec, 0x08, 0xff, 0xd7, 0x48, 0x83, 0xc4, 0x08, 0xc3};
#endif
    char *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, page + sizeof code);
    ((void (*)(void (*)(void)))(uintptr_t)page)(burn);
    KEEP(page);
}

/* A page amid its buffer is not in memory, as when that was never used or is swapped out. */
FUNCTION static void run_below_hole(void)
{
    char buffer[3 * 4096] = {0};
    /* A shorter copy would pass for that of --call-graph fp. */
    char *const inside = buffer + 1024;
    madvise(inside + -(uintptr_t)inside % 4096, 4096, MADV_DONTNEED);
    burn();
    KEEP(buffer);
}

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "";
    if (strcmp(scene, "nested") == 0 || strcmp(scene, "altstack") == 0)
        nested_signals(scene[0] == 'a' ? SA_ONSTACK : 0);
#ifdef __GLIBC__
    else if (strcmp(scene, "coroutine") == 0 || strcmp(scene, "tagged") == 0)
        run_coroutine(scene[0] == 't' ? 0xb4 : 0);
#endif
    else if (strcmp(scene, "jit") == 0)
        run_generated_code();
    else if (strcmp(scene, "hole") == 0)
        run_below_hole();
    else
        return 2;
    return 0;
}
