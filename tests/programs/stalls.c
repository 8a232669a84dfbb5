/* A small service with planted stalls, and functions that end in awkward ways. It prints "NAME START END" for
 * each call that it wants timed, by its own clock. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/sdt.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))

enum {
    MS = 1000000,
    STALL_MS = 150
};

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t disk_lock = PTHREAD_MUTEX_INITIALIZER;
static sem_t compact_now, flush_now, hog_now, is_locked;
static volatile unsigned long sink;
static jmp_buf way_out;

static inline __attribute__((always_inline)) long long now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static inline __attribute__((always_inline)) void burn(clockid_t clock, long long milliseconds)
{
    for (const long long end = now(clock) + milliseconds * MS; now(clock) < end;)
        for (int i = 0; i < 200000; i++)
            sink++;
}

static void keep_to_cpu(int place)
{
    static cpu_set_t allowed;
    if (!CPU_COUNT(&allowed))
        sched_getaffinity(0, sizeof allowed, &allowed);
    int cpu = -1;
    for (int left = place % CPU_COUNT(&allowed); left >= 0; left -= CPU_ISSET(cpu, &allowed) != 0)
        cpu++;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    sched_setaffinity(0, sizeof one, &one);
}

APART static void rewrite_table(void)
{
    burn(CLOCK_MONOTONIC, STALL_MS);
}

APART static void sync_disk(void)
{
    usleep(STALL_MS * 1000);
    sink++;
}

APART static void crunch(void)
{
    burn(CLOCK_MONOTONIC, STALL_MS);
}

static void *compactor(void *is_chained)
{
    prctl(PR_SET_NAME, "compactor");
    keep_to_cpu(1);
    while (sem_wait(&compact_now) == 0) {
        pthread_mutex_lock(&table_lock);
        sem_post(&is_locked);
        if (is_chained) {
            pthread_mutex_lock(&disk_lock);
            pthread_mutex_unlock(&disk_lock);
        } else {
            rewrite_table();
        }
        pthread_mutex_unlock(&table_lock);
    }
    return NULL;
}

static void *flusher(void *unused)
{
    prctl(PR_SET_NAME, "flusher");
    while (sem_wait(&flush_now) == 0) {
        pthread_mutex_lock(&disk_lock);
        sem_post(&compact_now);
        sync_disk();
        pthread_mutex_unlock(&disk_lock);
    }
    return unused;
}

static void *hog(void *unused)
{
    prctl(PR_SET_NAME, "hog");
    keep_to_cpu(0);
    pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){.sched_priority = 1});
    while (sem_wait(&hog_now) == 0)
        crunch();
    return unused;
}

APART static void look_up(void)
{
    pthread_mutex_lock(&table_lock);
    pthread_mutex_unlock(&table_lock);
    sink++;
}

APART static void back_off(void)
{
    usleep(STALL_MS * 1000);
    sink++;
}

APART static void parse_big_request(void)
{
    burn(CLOCK_THREAD_CPUTIME_ID, STALL_MS);
}

APART static void serve(int request)
{
    look_up();
    if (request == 20)
        back_off();
    if (request == 30)
        parse_big_request();
    if (request == 40)
        sem_post(&hog_now);
    burn(CLOCK_THREAD_CPUTIME_ID, 1);
}

static void run_service(int is_chained, int rounds)
{
    pthread_t thread;
    keep_to_cpu(0);
    pthread_create(&thread, NULL, compactor, is_chained ? &thread : NULL);
    pthread_create(&thread, NULL, flusher, NULL);
    pthread_create(&thread, NULL, hog, NULL);
    prctl(PR_SET_NAME, "server");
    for (int request = 0; request < 50 * rounds; request++) {
        if (request % 50 == 10) {
            sem_post(is_chained ? &flush_now : &compact_now);
            sem_wait(&is_locked);
        }
        const long long start = now(CLOCK_MONOTONIC);
        serve(is_chained ? 0 : request % 50);
        printf("serve %lld %lld\n", start, now(CLOCK_MONOTONIC));
        usleep(2000);
    }
}

/* The compiler makes a jump of this call. */
APART static int nap(unsigned milliseconds)
{
    return usleep(milliseconds * 1000);
}

APART static int doze(unsigned milliseconds)
{
    sink++;
    return nap(milliseconds);
}

APART static void descend(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth)
        descend(depth - 1);
    usleep(2000);
    sink++;
}

APART static void bail_out(int does)
{
    if (does)
        longjmp(way_out, 1);
    usleep(1000);
    sink++;
}

APART static void quit(void)
{
    usleep(5000);
    exit(0);
}

static inline __attribute__((always_inline)) void only_inlined(void)
{
    sink++;
}

static void end_awkwardly(void)
{
    for (int i = 0; i < 3; i++)
        doze(20);
    descend(4);
    for (volatile int i = 0; i < 6; i++) {
        if (!setjmp(way_out))
            bail_out(i % 2);
        usleep(30000);
    }
    only_inlined();
    quit();
}

static void mark_sections(void)
{
    const int marker = open("/sys/kernel/tracing/trace_marker", O_WRONLY);
    for (int frame = 0; frame < 10; frame++) {
        DTRACE_PROBE(stalls, frame_begin);
        dprintf(marker, "B|%d|draw frame", getpid());
        dprintf(marker, "B|%d|upload|<b>", getpid());
        usleep(frame == 7 ? 60000 : 1000);
        dprintf(marker, "E|%d", getpid());
        dprintf(marker, "E");
        DTRACE_PROBE(stalls, frame_end);
    }
}

static void *begin_frames(void *unused)
{
    for (int frame = 0; frame < 4000; frame++) {
        DTRACE_PROBE(stalls, frame_begin);
        if (frame % 200 == 0)
            usleep(10000);
    }
    pause();
    return unused;
}

/* Leaves 36,000 spans open. */
static void begin_many_frames(void)
{
    pthread_t thread;
    for (int i = 0; i < 9; i++)
        pthread_create(&thread, NULL, begin_frames, NULL);
    pause();
}

APART static void tiny(void)
{
    sink++;
}

/* Overflows a small ring, since the recorder is stopped meanwhile. */
static void flood(void)
{
    for (int round = 0; round < 20; round++) {
        kill(getppid(), round % 2 ? SIGCONT : SIGSTOP);
        keep_to_cpu(round / 3);
        for (int i = 0; i < 3000; i++)
            tiny();
        usleep(5000);
    }
}

static void *answer(void *pipes)
{
    char byte;
    for (const int *ends = pipes; read(ends[0], &byte, 1) == 1 && write(ends[3], &byte, 1) == 1;)
        continue;
    return NULL;
}

/* Each round makes three waits: one of each thread for the other, and a sleep that keeps the pace. */
static void exchange(int waits_a_second)
{
    int ends[4];
    char byte = 0;
    pthread_t thread;
    if (pipe(ends) != 0 || pipe(ends + 2) != 0 || pthread_create(&thread, NULL, answer, ends) != 0)
        return;
    for (long long next = now(CLOCK_MONOTONIC);
         write(ends[1], &byte, 1) == 1 && read(ends[2], &byte, 1) == 1;) {
        next += 3000LL * MS / waits_a_second;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){next / 1000 / MS, next % (1000LL * MS)}, NULL);
    }
}

static void time_calls(int count)
{
    const long long start = now(CLOCK_MONOTONIC);
    for (int i = 0; i < count; i++)
        tiny();
    printf("%lld\n", (now(CLOCK_MONOTONIC) - start) / count);
}

APART static void nap_for(int microseconds)
{
    usleep(microseconds);
    sink++;
}

APART static void fall_over(void)
{
    crunch();
    abort();
}

int main(int count, char **words)
{
    const char *scene = count > 1 ? words[1] : "service";
    const int number = count > 2 ? (int)strtol(words[2], NULL, 10) : 1;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    if (strcmp(scene, "service") == 0 || strcmp(scene, "chain") == 0) {
        run_service(scene[0] == 'c', number);
    } else if (strcmp(scene, "endings") == 0) {
        end_awkwardly();
    } else if (strcmp(scene, "flood") == 0) {
        flood();
    } else if (strcmp(scene, "exchange") == 0) {
        exchange(number);
    } else if (strcmp(scene, "calls") == 0) {
        time_calls(number);
    } else if (strcmp(scene, "naps") == 0) {
        for (int i = 0; i < 30; i++)
            nap_for(number);
    } else if (strcmp(scene, "unended") == 0) {
        begin_many_frames();
    } else if (strcmp(scene, "marks") == 0) {
        mark_sections();
    } else {
        parse_big_request();
        usleep(number * 1000);
        fall_over();
    }
    return 0;
}
