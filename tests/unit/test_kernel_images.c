/* The running kernel's images and names, with /proc stood in for by files in the working directory. */
#include "base/file.h"
#include "decode/elf/symbols.h"
#include "harness.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define TEXT UINT64_C(0xffff800080000000)

static int last_opened;

static int open_stand_in(uint32_t pid, const char *path)
{
    (void)pid;
    return last_opened = open(file_base_name(path), O_RDONLY);
}

static const struct live_system live = {.open_path = open_stand_in};

static struct image_set *boot(uint64_t text)
{
    FILE *modules = fopen("modules", "w");
    FILE *kallsyms = fopen("kallsyms", "w");
    CHECK(modules && kallsyms);
    fputs("near 196608 0 - Live 0xffff80007fff0000\nfar 196608 1 near, Live 0xffff80007ffe0000 (O)\n",
          modules);
    fprintf(kallsyms, "%016llx T _text\n", (unsigned long long)text);
    for (unsigned long long i = 1; i < 10000; i++)
        fprintf(kallsyms, "%016llx t function%llu\n", text ? text + i * 16 : 0, i);
    fputs("ffff80007fff0000 t in_module\t[near]\n", kallsyms);
    fclose(modules);
    fclose(kallsyms);
    return image_set_create(&(struct image_search){.live = &live});
}

static const char *name_at(struct image_set *set, uint64_t address)
{
    struct symbol symbol;
    return image_find_symbol(image_set_kernel_image(set, address), address, &symbol) ? symbol.name : NULL;
}

TEST(a_module_ends_where_the_next_image_starts)
{
    struct image_set *set = boot(TEXT);
    CHECK_STR(image_set_kernel_image(set, TEXT - 0x10001)->identity.path, "[far]");
    CHECK_STR(image_set_kernel_image(set, TEXT - 0x10000)->identity.path, "[near]");
    CHECK_EQ(image_set_kernel_image(set, TEXT + 16)->identity.load_address, TEXT);
    image_set_destroy(set);
}

TEST(kallsyms_is_read_only_as_far_as_needed)
{
    struct image_set *set = boot(TEXT);
    struct symbol symbol;
    struct image *kernel =
        image_set_intern(set, &(struct image_identity){.kind = IMAGE_KERNEL, .path = "[kernel]"});
    CHECK(image_find_symbol(kernel, TEXT + 16 * 1000, &symbol));
    CHECK_STR(symbol.name, "function1000");
    const off_t position = lseek(last_opened, 0, SEEK_CUR);
    CHECK(position > 0 && position < 65536);
    CHECK_STR(name_at(set, TEXT - 0x10000), "in_module");
    CHECK_STR(name_at(set, TEXT + 16 * 9000 + 15), "function9000");
    image_set_destroy(set);
}

TEST(hidden_addresses_stop_the_reading)
{
    struct image_set *set = boot(0);
    CHECK_STR(name_at(set, TEXT - 0x10000), NULL);
    image_set_destroy(set);
}
