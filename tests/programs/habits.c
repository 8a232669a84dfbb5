/* habits SCENE: ways of spending time that a profiler easily miscounts. It prints its CPU time in ms. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SHOWN __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static double now_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return 1e3 * (double)now.tv_sec + (double)now.tv_nsec / 1e6;
}

static inline __attribute__((always_inline)) void spin_until(clockid_t clock, double end_ms, long steps)
{
    while (now_ms(clock) < end_ms)
        for (long i = 0; i < steps; i++)
            KEEP(i);
}

SHOWN static void work(double ms)
{
    spin_until(CLOCK_THREAD_CPUTIME_ID, now_ms(CLOCK_THREAD_CPUTIME_ID) + ms, 20000);
}

static pthread_t start(void *(*body)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, NULL) != 0)
        exit(2);
    return thread;
}

static void *work_briefly(void *unused)
{
    work(0.3);
    return unused;
}

static void short_threads(void)
{
    for (int i = 0; i < 2000; i++)
        pthread_join(start(work_briefly), NULL);
}

static int there[2], back[2];
enum {
    VOLLEYS = 20000
};

static void *answer(void *unused)
{
    char ball;
    for (int i = 0; i < VOLLEYS && read(there[0], &ball, 1) == 1 && write(back[1], &ball, 1) == 1;)
        i++;
    return unused;
}

static void ping_pong(void)
{
    char ball = 0;
    if (pipe(there) != 0 || pipe(back) != 0)
        exit(2);
    const pthread_t other = start(answer);
    for (int i = 0; i < VOLLEYS && write(there[1], &ball, 1) == 1 && read(back[0], &ball, 1) == 1;)
        i++;
    pthread_join(other, NULL);
}

static void in_kernel(void)
{
    static char zeros[1 << 20];
    const int fd = open("/dev/zero", O_RDONLY);
    while (now_ms(CLOCK_THREAD_CPUTIME_ID) < 400 && read(fd, zeros, sizeof zeros) > 0)
        continue;
    usleep(100000);
}

static void *work_and_exec(void *unused)
{
    work(50);
    execl("/proc/self/exe", "habits", "work", NULL);
    return unused;
}

static void exec_from_thread(void)
{
    pthread_join(start(work_and_exec), NULL);
}

static void *sleep_for_ever(void *unused)
{
    while (pause())
        continue;
    return unused;
}

static void idle_threads(void)
{
    for (int i = 0; i < 300; i++)
        start(sleep_for_ever);
    work(300);
}

SHOWN static void sixth(double end_ms)
{
    spin_until(CLOCK_MONOTONIC, end_ms, 200);
}

SHOWN static void rest(double end_ms)
{
    spin_until(CLOCK_MONOTONIC, end_ms, 201);
}

/* Three samples at 999 Hz take exactly one round. */
static void rhythm(void)
{
    const double round_ms = 1000.0 / 333, start_ms = now_ms(CLOCK_MONOTONIC);
    for (int i = 0; i < 500; i++) {
        sixth(start_ms + (i + 1.0 / 6) * round_ms);
        rest(start_ms + (i + 1) * round_ms);
    }
}

static void just_work(void)
{
    work(200);
}

/* One thread sleeps and one works, until standard input ends. */
static void *work_for_ever(void *unused)
{
    work(1e9);
    return unused;
}

static void serve(void)
{
    start(work_for_ever);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"short-threads", short_threads},
                  {"ping-pong", ping_pong},
                  {"in-kernel", in_kernel},
                  {"exec-from-thread", exec_from_thread},
                  {"idle-threads", idle_threads},
                  {"rhythm", rhythm},
                  {"work", just_work},
                  {"serve", serve}};
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play();
            printf("%.0f\n", now_ms(CLOCK_PROCESS_CPUTIME_ID));
            return 0;
        }
    }
    return 2;
}
