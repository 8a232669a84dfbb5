/* leaks SCENE [NUMBER]: heaps whose sizes are known. */
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fcntl.h>
#include <malloc.h>
#include <new>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART extern "C" __attribute__((noipa))

static void *volatile sink;

APART void leak_by_new()
{
    sink = new char[4000];
}

APART void leak_by_realloc()
{
    sink = std::malloc(100);
    sink = std::realloc(sink, 6000);
}

APART void leak_aligned()
{
    void *block = nullptr;
    if (posix_memalign(&block, 256, 5000) != 0 || reinterpret_cast<uintptr_t>(block) % 256)
        std::abort();
    sink = block;
}

APART void churn(size_t size)
{
    void *block = std::malloc(size);
    sink = block;
    std::free(block);
}

APART void fill_cache()
{
    sink = std::memset(std::calloc(1024, 8192), 1, 8 << 20);
}

APART void burst()
{
    void *block = std::malloc(50 << 20);
    sink = block;
    usleep(20000);
    std::free(block);
}

APART void map_arena()
{
    char *arena = static_cast<char *>(
        mmap(nullptr, 24 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::memset(arena, 1, 24 << 20);
}

static void leak(long rounds)
{
    fill_cache();
    map_arena();
    for (long round = 0; round < rounds; round++) {
        leak_by_new();
        leak_by_realloc();
        leak_aligned();
        churn(1 << 20);
        if (round == rounds / 4)
            burst();
        if (round % 10 == 0)
            usleep(2000);
    }
}

struct alignas(128) Wide {
    char bytes[384];
};

APART void *free_elsewhere(void *block)
{
    std::free(block);
    return nullptr;
}

/* Each form allocates twice, and frees once. */
APART void every_form()
{
    for (int keeps = 0; keeps < 2; keeps++) {
        void *plain[] = {std::malloc(1),
                         std::calloc(2, 5),
                         std::realloc(nullptr, 100),
                         memalign(64, 1000),
                         std::aligned_alloc(64, 6400),
                         valloc(10000)};
        long long *one = new long long;
        char *many = new (std::nothrow) char[20];
        Wide *wide = new Wide;
        sink = one, sink = many, sink = wide;
        if (reinterpret_cast<uintptr_t>(wide) % 128 || std::realloc(plain[2], PTRDIFF_MAX) || errno != ENOMEM)
            std::abort();
        for (void *block : plain) {
            pthread_t thread;
            sink = block;
            if (!keeps && pthread_create(&thread, nullptr, free_elsewhere, block) == 0)
                pthread_join(thread, nullptr);
        }
        if (!keeps)
            delete one, delete[] many, delete wide;
    }
}

APART void in_fiber()
{
    leak_by_new();
}

static void behave(const char *self)
{
    volatile size_t too_much = SIZE_MAX - 4096;
    errno = EDOM;
    churn(100000);
    std::printf("errno %d, descriptor %d\n", errno == EDOM, open("/dev/null", O_RDONLY));
    try {
        sink = new char[too_much];
    } catch (const std::bad_alloc &) {
        std::puts("thrown");
    }
    std::fflush(stdout);
    every_form();
    static ucontext_t back, fiber;
    getcontext(&fiber);
    fiber.uc_stack = {mmap(nullptr, 1 << 16, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0,
                      1 << 16};
    fiber.uc_link = &back;
    makecontext(&fiber, in_fiber, 0);
    swapcontext(&back, &fiber);
    void *parents = std::malloc(777);
    sink = parents;
    if (fork() == 0) {
        std::free(parents);
        leak_aligned();
        _exit(0);
    }
    if (fork() == 0) {
        fill_cache();
        execl(self, self, "one", nullptr);
    }
    while (wait(nullptr) > 0)
        continue;
}

static void *only_allocate(void *rounds)
{
    void *held[64] = {};
    for (uintptr_t i = 0; i < reinterpret_cast<uintptr_t>(rounds); i++) {
        std::free(held[i % 64]);
        held[i % 64] = std::malloc(16 + i * 37 % 500);
    }
    for (void *block : held)
        std::free(block);
    return nullptr;
}

static void outlive_stall(long count)
{
    void **blocks = static_cast<void **>(std::calloc(count, sizeof *blocks));
    for (long i = 0; i < count; i++)
        blocks[i] = std::malloc(100);
    std::printf("ready %d\n", getpid());
    std::fflush(stdout);
    std::getchar();
    for (long i = 0; i < count; i++)
        std::free(blocks[i]);
    only_allocate(reinterpret_cast<void *>(1000000));
    std::puts("done");
    std::fflush(stdout);
    std::getchar();
    leak_by_new();
}

/* Some of the workers die in the middle of a record. */
static void kill_workers(long count)
{
    for (long i = 0; i < count; i++) {
        const pid_t worker = fork();
        if (!worker)
            only_allocate(reinterpret_cast<void *>(INT32_MAX));
        usleep(3000);
        kill(worker, SIGKILL);
        waitpid(worker, nullptr, 0);
    }
}

int main(int count, char **words)
{
    const long number = count > 2 ? std::atol(words[2]) : 2000;
    if (std::strcmp(words[1], "leak") == 0) {
        leak(number);
    } else if (std::strcmp(words[1], "behave") == 0) {
        behave(words[0]);
    } else if (std::strcmp(words[1], "one") == 0) {
        leak_by_realloc();
    } else if (std::strcmp(words[1], "old") == 0) {
        fill_cache();
        usleep(number * 1000);
    } else if (std::strcmp(words[1], "kill") == 0) {
        fill_cache();
        kill_workers(number);
        fill_cache();
    } else if (std::strcmp(words[1], "stall") == 0) {
        outlive_stall(number);
    } else {
        pthread_t thread;
        const auto start = std::chrono::steady_clock::now();
        pthread_create(&thread, nullptr, only_allocate, reinterpret_cast<void *>(number));
        only_allocate(reinterpret_cast<void *>(number));
        pthread_join(thread, nullptr);
        std::printf("took %f\n",
                    std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
}
