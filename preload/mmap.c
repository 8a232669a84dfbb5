/* The program's own large anonymous mappings. */
#include "arch/preload.h"
#include "preload/sampling.h"

enum {
    ANONYMOUS = 0x20,
    FAILED = -1,
    OFFSET_SHIFT = 12,
    REMEMBERED_FILES = 1021 /* a prime, since addresses are aligned */
};

/* A 32-bit libc's offset may take two words, after one of padding. */
typedef intptr_t mapper(uintptr_t address, size_t size, int protection, int flags, int fd, long a, long b,
                        long c);
typedef intptr_t remapper(uintptr_t address, size_t old_size, size_t size, int flags, uintptr_t target);
typedef int unmapper(uintptr_t address, size_t size);

EXPORTED mapper mmap, mmap64;
EXPORTED remapper mremap;
EXPORTED unmapper munmap;
/* This serves a program without dlsym, which is one of an older glibc. */
EXPORTED __attribute__((weak)) long syscall(long number, ...);

static struct {
    mapper *mmap;
    mapper *mmap64;
    remapper *mremap;
    unmapper *munmap;
    bool is_known;
} next;
static atomic_bool has_sent_mapping;
/* mremap does not tell what it moves, so these are where files were last mapped. */
static atomic_uintptr_t file_addresses[REMEMBERED_FILES];

static atomic_uintptr_t *place_of(uintptr_t address)
{
    return &file_addresses[(uint32_t)(address >> OFFSET_SHIFT) % REMEMBERED_FILES];
}

void find_mapping_functions(void)
{
    if (next.is_known)
        return;
    next.is_known = true;
    next.mmap = (mapper *)find_next("mmap");
    next.mremap = (remapper *)find_next("mremap");
    next.munmap = (unmapper *)find_next("munmap");
    /* Only there do the two differ, and musl may lack the second. */
    next.mmap64 = sizeof(long) == 4 ? (mapper *)find_next("mmap64") : next.mmap;
}

static struct message begin_unmapping(uintptr_t address, size_t size)
{
    return has_sent_mapping ? channel_begin(address, size) : (struct message){NULL, 0};
}

static intptr_t note_mapping(intptr_t address, size_t size, int protection, int flags)
{
    if (address == FAILED)
        return address;
    atomic_uintptr_t *place = place_of(address);
    if (!(flags & ANONYMOUS) || *place == (uintptr_t)address)
        *place = flags & ANONYMOUS ? 0 : address;
    if (size >= HEAP_LARGE_MAPPING && protection && flags & ANONYMOUS) {
        has_sent_mapping = true;
        channel_send_stack(HEAP_MAPPING, address, size, 1);
    }
    return address;
}

intptr_t mmap(uintptr_t address, size_t size, int protection, int flags, int fd, long a, long b, long c)
{
    find_mapping_functions();
    const long offset = sizeof(long) == 4 ? (long)((unsigned long)a >> OFFSET_SHIFT) : a;
    return note_mapping(next.mmap ? next.mmap(address, size, protection, flags, fd, a, b, c)
                                  : syscall(CALL_MMAP, address, size, protection, flags, fd, offset),
                        size, protection, flags);
}

intptr_t mmap64(uintptr_t address, size_t size, int protection, int flags, int fd, long a, long b, long c)
{
    find_mapping_functions();
    const long offset = sizeof(long) == 4 ? (long)(((uint64_t)c << 32 | (uint32_t)b) >> OFFSET_SHIFT) : a;
    return note_mapping(next.mmap64 ? next.mmap64(address, size, protection, flags, fd, a, b, c)
                                    : syscall(CALL_MMAP, address, size, protection, flags, fd, offset),
                        size, protection, flags);
}

int munmap(uintptr_t address, size_t size)
{
    find_mapping_functions();
    const struct message message = begin_unmapping(address, size);
    const int result = next.munmap ? next.munmap(address, size) : (int)syscall(CALL_MUNMAP, address, size);
    channel_send(message, result == 0 ? HEAP_UNMAPPING : HEAP_NOTHING);
    return result;
}

intptr_t mremap(uintptr_t address, size_t old_size, size_t size, int flags, uintptr_t target)
{
    find_mapping_functions();
    const bool is_file = *place_of(address) == address;
    const struct message message = begin_unmapping(address, old_size);
    const intptr_t result = next.mremap ? next.mremap(address, old_size, size, flags, target)
                                        : syscall(CALL_MREMAP, address, old_size, size, flags, target);
    channel_send(message, result != FAILED ? HEAP_UNMAPPING : HEAP_NOTHING);
    return note_mapping(result, size, true, is_file ? 0 : ANONYMOUS);
}
