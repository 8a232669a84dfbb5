/* The input is read as a perf map and as a jitdump, in two steps as if it grew, and as the memory behind
 * ART's descriptor. */
#include "arch/list.h"
#include "base/macros.h"
#include "decode/runtime/jit.h"
#include "support/fuzz.h"

#include <assert.h>

enum {
    DESCRIPTOR_ADDRESS = 8
};

static void check(struct added_names *names)
{
    for (size_t i = 0; i < MIN_OF(names->names.count, 100); i++) {
        struct symbol found;
        const uint64_t start = names->names.items[i].start;
        assert(added_names_find(names, SIZE_MAX, start, &found) && start - found.start < found.size);
        assert(added_names_find(names, i + 1, start, &found) && found.name == names->names.items[i].name);
    }
}

static void read_growing(size_t (*read)(struct jit_list *, struct bytes, size_t), struct bytes content)
{
    struct added_names names = {0};
    struct jit_list list = {&names, .mapped.is_monotonic = true};
    const size_t half = read(&list, (struct bytes){content.data, content.size / 2}, 0);
    const size_t done = read(&list, content, half);
    assert(half <= content.size / 2 && half <= done && done <= content.size);
    check(&names);
    for (size_t i = 0; i < MIN_OF(names.names.count, 100); i++) {
        const uint64_t start = names.names.items[i].start;
        const uint32_t id = jit_list_find(&list, SIZE_MAX, start, content.size);
        assert(id && start - names.names.items[id - 1].start < names.names.items[id - 1].size);
        jit_list_line(&list, id, start, &(struct source_frame){0});
        jit_list_table(&list, id, &(struct jit_table){0});
    }
    jit_list_free(&list);
    added_names_free(&names);
}

static struct bytes process_memory;

static size_t read_input(uint32_t pid, uint64_t address, void *out, size_t size)
{
    (void)pid;
    struct cursor cursor = cursor_at(process_memory, address);
    const size_t count = MIN_OF(size, cursor_left(&cursor));
    cursor_copy(&cursor, out, count);
    return count;
}

static void read_as_art(struct bytes memory, uint8_t arch)
{
    const struct live_system live = {.read_memory = read_input};
    process_memory = memory;
    struct image_set *set = image_set_create(&(struct image_search){.live = &live});
    struct image *image = image_set_jit_image(set, 1, arch);
    art_read(
        &(struct list_reader){.library = image->id, .was_located = true, .descriptor = DESCRIPTOR_ADDRESS},
        image);
    check(image_added_names(image));
    image_set_destroy(set);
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
