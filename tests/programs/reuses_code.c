/* A JIT compiler for x86-64 that runs "first" for 30 ms and then "second" for 10 ms at one address, again and
 * again. Only the unwind rules in its jitdump tell where the code's return address is. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

/* sub $24, %rsp; 1: dec %rdi; jnz 1b; add $24, %rsp; ret */
static const uint8_t code[16] = {0x48, 0x83, 0xec, 24,   0x48, 0xff, 0xcf,
                                 0x75, 0xfb, 0x48, 0x83, 0xc4, 24,   0xc3};
/* A CIE with relative addresses, and an FDE for the 16 bytes before the table. */
static const uint8_t table[] = {20,   0,    0,    0,    0,    0, 0, 0, 1,  'z',  'R',  0,  1,    0x78, 16, 1,
                                0x1b, 0x0c, 7,    8,    0x90, 1, 0, 0, 20, 0,    0,    0,  28,   0,    0,  0,
                                0xd0, 0xff, 0xff, 0xff, 14,   0, 0, 0, 0,  0x44, 0x0e, 32, 0x49, 0x0e, 8,  0};

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void put_record(FILE *dump, uint64_t type, const uint64_t *fields, size_t size, const void *rest,
                       size_t rest_size)
{
    const uint64_t head[] = {type | (2 * sizeof type + size + rest_size) << 32, now()};
    fwrite(head, sizeof head, 1, dump);
    fwrite(fields, size, 1, dump);
    fwrite(rest, rest_size, 1, dump);
    fflush(dump);
}

int main(void)
{
    FILE *dump = fopen("jit-1.dump", "w+");
    uint8_t *place =
        mmap(NULL, sizeof code, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const uint64_t header[] = {UINT64_C(0x14a695444), UINT64_C(0x3e00000028), 0, now(), 0};
    if (!dump || !fwrite(header, sizeof header, 1, dump) || fflush(dump) ||
        mmap(NULL, sizeof header, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        return 1;
    void (*run)(long);
    memcpy(place, code, sizeof code);
    memcpy(&run, &place, sizeof run);
    for (int turn = 0; turn < 30; turn++) {
        const uint64_t sizes[] = {sizeof table, 0, 0};
        const uint64_t load[] = {0, (uintptr_t)place, (uintptr_t)place, sizeof code, turn};
        put_record(dump, 4, sizes, sizeof sizes, table, sizeof table);
        put_record(dump, 0, load, sizeof load, turn % 2 ? "second" : "first\0", sizeof "second");
        for (const clock_t end = clock() + (turn % 2 ? 10 : 30) * (CLOCKS_PER_SEC / 1000); clock() < end;)
            run(100000);
    }
    return 0;
}
