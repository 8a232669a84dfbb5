// known_calls SCENE N: call counts that are known beforehand, for instruction trace.
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEEP extern "C" __attribute__((noipa))

static volatile long sink;
static long *volatile nowhere;

// fib(N) makes 2 * F(N + 1) - 1 calls.
KEEP long fib(long n)
{
    const long sum = n < 2 ? n : fib(n - 1) + fib(n - 2);
    sink = sum;
    return sum;
}

KEEP void frame(long n)
{
    fib(n);
    sink++;
}

KEEP void tick()
{
    sink++;
}

KEEP void tock()
{
    sink--;
}

KEEP void handler(int)
{
    tick();
    sink++;
}

KEEP void report_error()
{
    sink++;
}

KEEP void *worker(void *n)
{
    frame(*static_cast<long *>(n));
    return nullptr;
}

KEEP void thrower(long depth)
{
    if (!depth)
        throw 1;
    thrower(depth - 1);
    sink++;
}

KEEP void threads(long n)
{
    pthread_t both[2];
    for (pthread_t &thread : both)
        pthread_create(&thread, nullptr, worker, &n);
    for (pthread_t thread : both)
        pthread_join(thread, nullptr);
}

KEEP void forks(long n)
{
    const pid_t child = fork();
    frame(n);
    if (child)
        wait(nullptr);
}

KEEP void signals(long n)
{
    signal(SIGUSR1, handler);
    while (n--)
        raise(SIGUSR1);
}

KEEP void naps(long n)
{
    for (; n--; usleep(2000))
        frame(10);
}

KEEP void throws(long n)
{
    while (n--) {
        try {
            thrower(3);
        } catch (int) {
            tick();
        }
    }
}

KEEP void late_library(long n)
{
    auto checksum = reinterpret_cast<long (*)(long, const char *, unsigned)>(
        dlsym(dlopen("libz.so.1", RTLD_NOW), "adler32"));
    while (n--)
        sink = checksum(1, "eprof", 5);
}

// The two system calls mark the moments at which a strobed trace resumes and pauses.
KEEP void rounds(long n)
{
    while (n--) {
        syscall(SYS_getpid);
        tick();
        frame(6);
        syscall(SYS_getppid);
        tock();
        fib(3);
    }
}

KEEP void trigger(long n)
{
    frame(n);
    report_error();
    frame(n);
}

// Nothing displaces it, so the kernel never empties the sink.
KEEP void greedy(long n)
{
    const sched_param priority = {10};
    if (sched_setscheduler(0, SCHED_FIFO, &priority) == 0)
        frame(n);
}

KEEP void crash(long n)
{
    frame(n);
    *nowhere = 0;
}

// It says "ready", and works when its input ends.
KEEP void await(long n)
{
    char byte;
    frame(n);
    sink = write(STDOUT_FILENO, "ready\n", 6);
    while (read(STDIN_FILENO, &byte, 1) > 0)
        continue;
    frame(n);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(long);
    } scenes[] = {{"fib", frame},       {"threads", threads}, {"fork", forks},        {"signals", signals},
                  {"naps", naps},       {"throws", throws},   {"late", late_library}, {"rounds", rounds},
                  {"trigger", trigger}, {"crash", crash},     {"await", await},       {"greedy", greedy}};
    for (const auto &scene : scenes) {
        if (argc == 3 && strcmp(argv[1], scene.name) == 0) {
            scene.play(strtol(argv[2], nullptr, 10));
            return 0;
        }
    }
    return 2;
}
