/* The input is a file that may hold dex files, and is also expanded as a compressed one. */
#include "base/compression.h"
#include "base/macros.h"
#include "decode/elf/symbols.h"
#include "decode/runtime/runtimes.h"
#include "support/fuzz.h"

#include <assert.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static int input_fd;

static int open_input(uint32_t pid, const char *path)
{
    (void)pid;
    (void)path;
    return dup(input_fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct live_system live = {.open_path = open_input};
    input_fd = memfd_create("input", 0);
    assert(write(input_fd, data, size) == (ssize_t)size);
    struct image_set *set = image_set_create(&(struct image_search){.live = &live, .runtimes = all_runtimes});
    struct image *image = image_set_intern(set, &(struct image_identity){.path = "/input.vdex"});
    struct symbol symbol;
    for (uint64_t offset = 0; offset < MIN_OF(size, 1024); offset += 2)
        if (image_find_symbol(image, offset, &symbol))
            assert(offset - symbol.start < symbol.size);
    image_set_destroy(set);
    close(input_fd);
    struct buffer expanded = {0};
    decompress((struct bytes){data, size}, COMPRESSION_DEFLATE, MIB, &expanded);
    buffer_free(&expanded);
    return 0;
}
