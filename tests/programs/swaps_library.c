/* Replaces one library by another at the same address, while the recorder's ring
 * is full. Each line of input starts the next step, and each step ends with a line of output. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

typedef void work(long);

static double cpu_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void meet(void)
{
    puts("waiting");
    fflush(stdout);
    getchar();
}

__attribute__((noinline)) void call_first(work *function)
{
    for (const double end = cpu_seconds() + 0.1; cpu_seconds() < end;)
        function(100000);
}

__attribute__((noinline)) void call_second(work *function)
{
    for (const double end = cpu_seconds() + 0.8; cpu_seconds() < end;)
        function(100000);
}

static void stay_on(int cpu)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

int main(void)
{
    stay_on(sched_getcpu());
    void *library = dlopen("./libfirst.so", RTLD_NOW);
    work *first = dlsym(library, "first");
    call_first(first);
    meet();
    /* A small record fits where a sample does not, so renames fill the ring to its end. */
    for (int i = 0; i < 200000; i++)
        prctl(PR_SET_NAME, "before");
    dlclose(library);
    work *second = dlsym(dlopen("./libsecond.so", RTLD_NOW), "second");
    prctl(PR_SET_NAME, "after");
    meet();
    call_second(second);
    return first != second;
}
