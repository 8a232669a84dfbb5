/* The input is a saved kallsyms, and then a live kallsyms, modules list and build ID note at once. */
#include "base/file.h"
#include "base/parse.h"
#include "decode/elf/symbols.h"
#include "support/fuzz.h"

#include <assert.h>

static const char *input_path;

static int open_input(uint32_t pid, const char *path)
{
    (void)pid, (void)path;
    int fd = -1;
    file_open(input_path, &fd, NULL);
    return fd;
}

static void look_up_own_addresses(struct image_set *set, struct bytes text)
{
    struct cursor cursor = cursor_over(text);
    for (unsigned i = 0; i < 20 && cursor_left(&cursor); i++) {
        struct cursor line = cursor_over(cursor_until(&cursor, '\n'));
        uint64_t address = 0;
        struct symbol symbol;
        parse_hex(text_word(&line), &address);
        if (image_find_symbol(image_set_kernel_image(set, address), address + i, &symbol))
            assert(address + i - symbol.start < symbol.size);
    }
    image_set_destroy(set);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes text = {data, size};
    const struct live_system live = {.open_path = open_input};
    struct image_set *saved = image_set_create(&(struct image_search){0});
    image_set_add_kallsyms(saved, text);
    look_up_own_addresses(saved, text);
    input_path = fuzz_input_path(data, size);
    look_up_own_addresses(image_set_create(&(struct image_search){.live = &live}), text);
    return 0;
}
