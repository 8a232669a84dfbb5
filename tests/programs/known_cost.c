/* known_cost DEPTH WORK NAP STATUS [THREADS]
 * Under DEPTH frames, each thread works for WORK ms of its own CPU time and then sleeps for NAP ms. The
 * program prints its CPU time in ms, and exits with STATUS. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define SHOWN __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum {
    MOST_THREADS = 8
};

static long depth, work_ms, nap_ms;

static double cpu_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return 1e3 * (double)now.tv_sec + (double)now.tv_nsec / 1e6;
}

SHOWN static void work(void)
{
    const double end = cpu_ms(CLOCK_THREAD_CPUTIME_ID) + (double)work_ms;
    while (cpu_ms(CLOCK_THREAD_CPUTIME_ID) < end)
        for (long i = 0; i < 300000; i++)
            KEEP(i);
}

SHOWN static void nap(void)
{
    usleep(1000 * nap_ms);
    KEEP(0);
}

SHOWN static void descend(long levels)
{
    char local[16];
    if (levels) {
        descend(levels - 1);
    } else {
        work();
        nap();
    }
    KEEP(local);
}

static void *run(void *unused)
{
    descend(depth);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc < 5)
        return 2;
    depth = strtol(argv[1], NULL, 10);
    work_ms = strtol(argv[2], NULL, 10);
    nap_ms = strtol(argv[3], NULL, 10);
    const long wanted = argc > 5 ? strtol(argv[5], NULL, 10) : 1;
    pthread_t others[MOST_THREADS];
    long count = 0;
    while (count + 1 < wanted && count < MOST_THREADS && pthread_create(&others[count], NULL, run, NULL) == 0)
        count++;
    run(NULL);
    while (count)
        pthread_join(others[--count], NULL);
    printf("%.0f\n", cpu_ms(CLOCK_PROCESS_CPUTIME_ID));
    return (int)strtol(argv[4], NULL, 10);
}
