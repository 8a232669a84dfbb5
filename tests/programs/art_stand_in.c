/* Lists code the way ART's JIT compiler does. Link it with -rdynamic and call it libart.so.
 *
 * Usage: libart.so MAGIC SYMBOL-FILE...    For the Nth file, it lists the file, then runs a loop at
 * CODE_START + N * SLOT_SIZE. A file called "wait" prints "ready" and waits for a line instead. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    CODE_START = 0x20000000,
    SLOT_SIZE = 256,
    CODE_SIZE = 65536,
    MILLISECONDS = 150
};

struct entry {
    struct entry *next, *previous;
    const void *file;
    uint64_t file_size;
    uint64_t time;
    uint32_t sequence;
};

struct {
    uint32_t version, action;
    struct entry *relevant, *first;
    char magic[8];
    uint32_t flags, descriptor_size, entry_size;
    _Atomic uint32_t sequence;
    uint64_t time;
} __jit_debug_descriptor = {.version = 1};

static void list_file(const char *path)
{
    struct entry *entry = calloc(1, sizeof *entry);
    const int fd = open(path, O_RDONLY);
    if (!entry || fd < 0)
        exit(1);
    entry->file_size = lseek(fd, 0, SEEK_END);
    entry->file = mmap(NULL, entry->file_size, PROT_READ, MAP_PRIVATE, fd, 0);
    __jit_debug_descriptor.sequence++;
    entry->time = ++__jit_debug_descriptor.time;
    entry->next = __jit_debug_descriptor.first;
    if (entry->next)
        entry->next->previous = entry;
    /* The zygote leaves entries without a time or a file, wherever the list happens to start. */
    struct entry *empty = calloc(1, sizeof *empty);
    if (!empty)
        exit(1);
    empty->next = entry;
    __jit_debug_descriptor.first = entry->previous = empty;
    __jit_debug_descriptor.sequence++;
}

__attribute__((noinline, aligned(16))) static void loop(int count)
{
    for (volatile int i = 0; i < count; i++)
        continue;
}

static void run_copy_at(char *slot)
{
    const uintptr_t thumb_bit = (uintptr_t)loop & 1;
    memcpy(slot, (const char *)loop - thumb_bit, SLOT_SIZE);
    __builtin___clear_cache(slot, slot + SLOT_SIZE);
    for (const clock_t end = clock() + MILLISECONDS * (CLOCKS_PER_SEC / 1000); clock() < end;)
        ((void (*)(int))(slot + thumb_bit))(200000);
}

int main(int argc, char **argv)
{
    char *slot = mmap((void *)CODE_START, CODE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (slot == MAP_FAILED || argc < 2)
        return 1;
    memcpy(__jit_debug_descriptor.magic, argv[1], sizeof __jit_debug_descriptor.magic);
    for (int i = 2; i < argc; i++) {
        if (strcmp(argv[i], "wait") != 0) {
            list_file(argv[i]);
            run_copy_at(slot);
            slot += SLOT_SIZE;
        } else if (puts("ready") < 0 || fflush(stdout) != 0 || getchar() != '\n') {
            return 1;
        }
    }
    return 0;
}
