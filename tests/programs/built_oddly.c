/* Spins in main, run, work: built_oddly [short|delete|copy-text]. */
#include <linux/mman.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define KEEP static __attribute__((noinline, used))

static volatile uint64_t sink;
extern char etext[];

static inline uint64_t stir(uint64_t value)
{
    return (value * 6364136223846793005U ^ value >> 7) * value;
}

KEEP void work(long ticks)
{
    while (clock() < ticks)
        for (int i = 0; i < 100000; i++)
            sink = stir(sink);
}

KEEP void run(long ticks)
{
    work(ticks);
    sink++;
}

/* Puts a copy of work's page in its place, as libraries for huge pages do with all of the text. */
static void copy_text(void)
{
    const size_t size = sysconf(_SC_PAGESIZE);
    char *page = etext - ((uintptr_t)etext - ((uintptr_t)work & -size));
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, page, size);
    syscall(SYS_mremap, copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, page);
    mprotect(page, size, PROT_READ | PROT_EXEC);
}

int main(int argc, char **argv)
{
    const char *scene = argc > 1 ? argv[1] : "";
    if (strcmp(scene, "delete") == 0)
        unlink(argv[0]);
    if (strcmp(scene, "copy-text") == 0)
        copy_text();
    run(CLOCKS_PER_SEC / (strcmp(scene, "short") == 0 ? 100 : 5));
    return 0;
}
