/* The input is read as a perf map and as a jitdump, in two steps as if it grew, and as the memory behind
 * ART's descriptor. */
#include "base/macros.h"
#include "decode/elf/jit.h"
#include "support/fuzz.h"

#include <assert.h>

enum {
    DESCRIPTOR_ADDRESS = 8
};

static void check_and_free(struct added_names *names)
{
    for (size_t i = 0; i < MIN_OF(names->names.count, 100); i++) {
        struct symbol found;
        const uint64_t start = names->names.items[i].start;
        assert(added_names_find(names, SIZE_MAX, start, &found) && start - found.start < found.size);
        assert(added_names_find(names, i + 1, start, &found) && found.name == names->names.items[i].name);
    }
    added_names_free(names);
}

static void read_growing(size_t (*read)(struct added_names *, struct bytes, size_t), struct bytes content)
{
    struct added_names names = {0};
    const size_t half = read(&names, (struct bytes){content.data, content.size / 2}, 0);
    const size_t done = read(&names, content, half);
    assert(half <= content.size / 2 && half <= done && done <= content.size);
    check_and_free(&names);
}

static size_t read_input(void *context, uint32_t pid, uint64_t address, void *out, size_t size)
{
    (void)pid;
    struct cursor cursor = cursor_at(*(const struct bytes *)context, address);
    const size_t count = MIN_OF(size, cursor_left(&cursor));
    cursor_copy(&cursor, out, count);
    return count;
}

static void read_as_art(struct bytes memory, enum arch_id arch)
{
    const struct live_system live = {.read_memory = read_input, .context = &memory};
    struct image library = {.identity.arch = arch};
    struct art_reader reader = {.library = &library, .was_located = true, .descriptor = DESCRIPTOR_ADDRESS};
    struct added_names names = {0};
    art_read(&reader, &live, 1, &names);
    check_and_free(&names);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes input = {data, size};
    read_growing(perf_map_read, input);
    read_growing(jitdump_read, input);
    read_as_art(input, ARCH_ARM64);
    read_as_art(input, ARCH_ARM);
    return 0;
}
