/* Programs that a profiler could easily disturb: conduct SCENE [N] */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

#define SHOWN __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum {
    OWN_STATUS = 7
};

static volatile sig_atomic_t signals_seen;

static long long microseconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000LL + now.tv_nsec / 1000;
}

SHOWN static void spin_until(clockid_t clock, long long end)
{
    while (microseconds(clock) < end)
        for (int i = 0; i < 5000; i++)
            KEEP(i);
}

SHOWN static void work(long long milliseconds)
{
    spin_until(CLOCK_THREAD_CPUTIME_ID, microseconds(CLOCK_THREAD_CPUTIME_ID) + 1000 * milliseconds);
    KEEP(0);
}

static void count_signal(int number)
{
    (void)number;
    signals_seen++;
}

/* Prints how often the signal came, once its input has a line. */
static int count(int number)
{
    sigaction(number, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART}, NULL);
    printf("ready %d\n", getpid());
    fflush(stdout);
    while (!signals_seen)
        usleep(1000);
    puts("signalled");
    fflush(stdout);
    getchar();
    work(100);
    printf("%d\n", signals_seen);
    return OWN_STATUS;
}

static int signal_group(int unused)
{
    (void)unused;
    const int numbers[] = {SIGUSR1, SIGUSR2, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGALRM, SIGTSTP, SIGRTMIN};
    const int total = sizeof numbers / sizeof *numbers;
    for (int i = 0; i < total; i++) {
        signal(numbers[i], count_signal);
        kill(0, numbers[i]);
        usleep(80000);
    }
    work(200);
    return signals_seen == total ? OWN_STATUS : 1;
}

static void *sleep_for_good(void *unused)
{
    while (!unused)
        pause();
    return unused;
}

static int work_beside_idlers(int count)
{
    for (pthread_t thread; count--;)
        pthread_create(&thread, NULL, sleep_for_good, NULL);
    work(300);
    return 0;
}

static void *work_and_exec(void *unused)
{
    work(100);
    execl("/proc/self/exe", "conduct", "idlers", "0", (char *)NULL);
    return unused;
}

static int exec_from_thread(int unused)
{
    (void)unused;
    pthread_t thread;
    pthread_create(&thread, NULL, work_and_exec, NULL);
    return pause();
}

SHOWN static void sixth(long long end)
{
    spin_until(CLOCK_MONOTONIC, end);
    KEEP(1);
}

SHOWN static void remainder_of_lap(long long end)
{
    spin_until(CLOCK_MONOTONIC, end);
    KEEP(2);
}

/* Runs laps of 3 ms by the clock, and prints the share of the time that sixth() really took. */
static int keep_pace(int laps)
{
    const long long start = microseconds(CLOCK_MONOTONIC);
    long long in_sixth = 0;
    for (long long lap = start; laps--; lap += 3000) {
        const long long before = microseconds(CLOCK_MONOTONIC);
        sixth(lap + 500);
        in_sixth += microseconds(CLOCK_MONOTONIC) - before;
        remainder_of_lap(lap + 3000);
    }
    printf("%f\n", (double)in_sixth / (double)(microseconds(CLOCK_MONOTONIC) - start));
    return 0;
}

/* Prints how many of its waits of 100 ms failed. */
SHOWN static int wait_for_events(int count)
{
    const int fd = epoll_create1(0);
    int failures = 0;
    for (struct epoll_event event; count;) {
        const int result = epoll_wait(fd, &event, 1, 100);
        if (result < 0 && errno != EINTR)
            return 1;
        failures += result < 0;
        count -= result == 0 || failures > 50;
    }
    printf("%d\n", failures);
    return 0;
}

SHOWN static void run_library(const char *path, const char *name)
{
    void *library = dlopen(path, RTLD_NOW);
    void (*function)(long);
    *(void **)&function = dlsym(library, name);
    for (const long long end = microseconds(CLOCK_THREAD_CPUTIME_ID) + 3000;
         microseconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        function(50000);
    dlclose(library);
}

SHOWN static void run_a(void)
{
    run_library("./a.so", "in_a");
    KEEP(1);
}

SHOWN static void run_b(void)
{
    run_library("./b.so", "in_b");
    KEEP(2);
}

static int swap_libraries(int count)
{
    while (count--) {
        run_a();
        run_b();
    }
    return 0;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(int);
    } scenes[] = {
        {"count", count},         {"group", signal_group},    {"idlers", work_beside_idlers},
        {"pace", keep_pace},      {"exec", exec_from_thread}, {"epoll", wait_for_events},
        {"swap", swap_libraries},
    };
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++)
        if (strcmp(argv[1], scenes[i].name) == 0)
            return scenes[i].run(argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0);
    return 2;
}
