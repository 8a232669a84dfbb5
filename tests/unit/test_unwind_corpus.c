/* Registers and stacks captured on Android devices, with the frames that libunwindstack finds in them. */
#include "arch/list.h"
#include "base/file.h"
#include "base/macros.h"
#include "base/parse.h"
#include "decode/elf/symbols.h"
#include "decode/runtime/art.h"
#include "decode/runtime/runtimes.h"
#include "harness.h"
#include "support/unwind_rig.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_MAPS = 16,
    MAX_DUMPS = 32
};

struct capture {
    struct rig rig;
    char folder[512];
    struct bytes dumps[MAX_DUMPS]; /* of memory; each starts with its address */
    size_t map_count;
    struct mapped_file maps[MAX_MAPS];
    struct bytes unreadable_file; /* stands in for the memory of a file that cannot be opened */
};

static struct capture capture;

static FILE *open_part(const char *name)
{
    char path[1024];
    snprintf(path, sizeof path, "%s/%s", capture.folder, name);
    FILE *file = fopen(path, "r");
    CHECK(file);
    return file;
}

static struct bytes map_part(const char *name)
{
    char path[1024];
    struct bytes content = {0};
    snprintf(path, sizeof path, "%s/%s", capture.folder, name);
    return file_map(path, &content, NULL) == STATUS_OK ? content : (struct bytes){0};
}

static void load_maps(void)
{
    FILE *file = open_part("maps.txt");
    for (char line[256]; fgets(line, sizeof line, file);) {
        char *rest;
        struct mapped_file *map = &capture.maps[capture.map_count];
        map->start = strtoull(line, &rest, 16);
        map->end = strtoull(rest + 1, &rest, 16);
        if (rest[3] != 'x')
            continue;
        map->offset = strtoull(rest + 5, NULL, 16);
        line[strcspn(line, "\n")] = 0;
        char path[1024];
        snprintf(path, sizeof path, "%s/%s", capture.folder, strrchr(line, ' ') + 1);
        rig_map(&capture.rig, strstr(line, "anonymous:") ? "//anon" : path, map->start, map->end,
                map->offset);
        CHECK(++capture.map_count < MAX_MAPS);
    }
    fclose(file);
}

static void load_registers(void)
{
    FILE *file = open_part("regs.txt");
    for (char line[64]; fgets(line, sizeof line, file);) {
        char *value = strchr(line, ':');
        *value++ = 0;
        const char *name = strcmp(line, "r11") == 0 && capture.rig.cpu->id == ARCH_ARM ? "fp" : line;
        if (capture.rig.cpu->id == ARCH_X86_64 && name[1] > '9')
            name++;
        if (strcmp(name, "pst") != 0)
            rig_set(&capture.rig, name, strtoull(value, NULL, 16));
    }
    fclose(file);
}

static bool read_from(struct bytes bytes, uint64_t offset, void *out, size_t size)
{
    struct cursor cursor = cursor_at(bytes, offset);
    cursor_copy(&cursor, out, size);
    return !cursor.failed;
}

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    (void)context;
    for (size_t i = 0; i < MAX_DUMPS; i++) {
        struct cursor stack = cursor_over(capture.dumps[i]);
        const uint64_t start = cursor_u64(&stack);
        if (read_from(cursor_bytes(&stack, cursor_left(&stack)), address - start, out, size))
            return true;
    }
    for (size_t i = 0; i < capture.map_count; i++) {
        const struct mapped_file *map = &capture.maps[i];
        if (address >= map->start && address < map->end)
            return read_from(capture.unreadable_file, address - map->start + map->offset, out, size);
    }
    return false;
}

static size_t read_process(uint32_t pid, uint64_t address, void *out, size_t size)
{
    (void)pid;
    while (size && !read_memory(&capture, address, out, size))
        size--;
    return size;
}

static int open_path(uint32_t pid, const char *path)
{
    (void)pid;
    int fd = -1;
    return !text_starts_with(path, "/proc") && file_open(path, &fd, NULL) == STATUS_OK ? fd : -1;
}

static int open_mapped(const struct mapped_file *mapped)
{
    return open_path(0, mapped->path);
}

static uint32_t own_pid(uint32_t pid)
{
    return pid;
}

static void each_mapping(uint32_t pid, mapping_visitor *visit, void *context)
{
    (void)pid;
    (void)visit;
    (void)context;
}

static void load_dumps(void)
{
    char pattern[1024];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/*.data", capture.folder);
    for (size_t i = 0, count = glob(pattern, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
         i < MIN_OF(count, MAX_DUMPS); i++)
        capture.dumps[i] = map_part(file_base_name(found.gl_pathv[i]));
    globfree(&found);
}

/* One capture has the runtime's files of JIT code, and not its list of them. */
static void load_symbol_files(void)
{
    const struct bytes first = map_part("jit_map0.so");
    if (!first.size)
        return;
    struct image *jit = rig_map(&capture.rig, "//anon", 0xd0250000, 0xd0260000, 0);
    art_add_symbol_file(jit, first, 0);
    art_add_symbol_file(jit, map_part("jit_map1.so"), 0);
}

/* JIT code must have upstream's name, and bytecode must be where upstream has a file of it or none. */
static bool is_expected_in_runtime(const struct unwound_frame *frame, const char *line)
{
    struct symbol symbol;
    if (frame->is_bytecode)
        return strstr(line, "<unknown>")
                   ? frame->address == strtoull(strstr(line, " pc ") + 4, NULL, 16)
                   : strstr(line, ".jar") &&
                         (frame->address - strtoull(strstr(line, " pc ") + 4, NULL, 16)) % 4096 == 0;
    return image_find_symbol(frame->mapping->image, frame->address - frame->is_return, &symbol) &&
           strstr(line, symbol.name);
}

/* Upstream gives addresses in the ELF file, and moves all but the leaf's back by up to an instruction. */
static bool is_expected(const struct unwound_frame *frame, uint64_t expected, bool is_leaf)
{
    if (!frame->mapping)
        return frame->address == expected;
    const uint64_t offset = mapping_offset_of(frame->mapping, frame->address);
    uint64_t address;
    if (!image_address_of(frame->mapping->image, offset, &address))
        return (offset - expected) % 4096 <= (is_leaf ? 0 : 4);
    return address - (expected & ~UINT64_C(1)) <= (is_leaf ? 0 : 4);
}

static void check_case(const char *name, uint8_t cpu, enum cut_reason cut, size_t false_frames,
                       bool has_runtime)
{
    /* Skips the test in a copy of the corpus that has the captures without their programs. */
    test_corpus_path("unwindstack/straddle_arm64/libunwindstack_test");
    static const struct live_system live = {open_path, open_mapped, read_process, own_pid,
                                            .each_mapping = each_mapping};
    char folder[256];
    snprintf(folder, sizeof folder, "unwindstack/%s", name);
    snprintf(capture.folder, sizeof capture.folder, "%s", test_corpus_path(folder));
    rig_begin(&capture.rig, cpu);
    if (has_runtime) {
        image_set_destroy(capture.rig.images);
        capture.rig.images =
            image_set_create(&(struct image_search){.live = &live, .runtimes = all_runtimes});
    }
    load_dumps();
    load_maps();
    load_symbol_files();
    load_registers();
    capture.unreadable_file = map_part("fake.apk");
    const struct memory_reader memory = {read_memory, &capture};
    capture.rig.input.memory = &memory;

    const struct unwind_result result = rig_unwind(&capture.rig);
    rig_print(&result);
    FILE *file = open_part("output.txt");
    size_t count = 0;
    for (char line[4096]; fgets(line, sizeof line, file); count++) {
        CHECK(count < result.count + false_frames);
        if (count >= result.count)
            continue;
        const struct unwound_frame *frame = &result.frames[count];
        if (frame->is_bytecode || (frame->mapping && frame->mapping->image->identity.kind == IMAGE_JIT))
            CHECK(is_expected_in_runtime(frame, line));
        else
            CHECK(is_expected(frame, strtoull(strstr(line, " pc ") + 4, NULL, 16), count == 0));
    }
    fclose(file);
    CHECK_EQ(result.count + false_frames, count);
    CHECK_EQ(result.cut, cut);
    rig_end(&capture.rig);
}

#define CASE(name, cpu, cut)                   \
    TEST(name)                                 \
    {                                          \
        check_case(#name, cpu, cut, 0, false); \
    }

/* Three captures stop short of the root, so their last rule points outside the stack. */
CASE(apk_rorx_arm64, ARCH_ARM64, CUT_NONE)
CASE(apk_rorx_unreadable_arm64, ARCH_ARM64, CUT_NONE)
CASE(apk_rx_arm64, ARCH_ARM64, CUT_NONE)
CASE(bad_eh_frame_hdr_arm64, ARCH_ARM64, CUT_NONE)
CASE(bluetooth_arm64_pc_1, ARCH_ARM64, CUT_NONE)
CASE(debug_frame_load_bias_arm, ARCH_ARM, CUT_NONE)
CASE(eh_frame_hdr_begin_x86_64, ARCH_X86_64, CUT_NO_FILE)
CASE(empty_arm64, ARCH_ARM64, CUT_NONE)
CASE(invalid_elf_offset_arm, ARCH_ARM, CUT_NO_FILE)
CASE(load_bias_different_section_bias_arm64, ARCH_ARM64, CUT_NONE)
CASE(offset_arm, ARCH_ARM, CUT_NONE)
CASE(pauth_pc_arm64, ARCH_ARM64, CUT_NONE)
CASE(signal_load_bias_arm, ARCH_ARM, CUT_NONE)
CASE(straddle_arm64, ARCH_ARM64, CUT_BAD_RULES)

/* Upstream's last frame is the second instruction of __libc_init, which follows no call. */
TEST(shared_lib_in_apk_arm64)
{
    check_case("shared_lib_in_apk_arm64", ARCH_ARM64, CUT_BAD_RULES, 1, false);
}

/* Upstream's last frame is the first instruction of a function. */
TEST(gnu_debugdata_arm)
{
    check_case("gnu_debugdata_arm", ARCH_ARM, CUT_BAD_RULES, 1, false);
}

#define ART_CASE(test, name, cpu, cut)       \
    TEST(test)                               \
    {                                        \
        check_case(name, cpu, cut, 0, true); \
    }

ART_CASE(jit_debug_arm, "jit_debug_arm", ARCH_ARM, CUT_NO_FILE)
ART_CASE(jit_map_arm, "jit_map_arm", ARCH_ARM, CUT_NONE)
ART_CASE(art_quick_osr_stub_arm, "art_quick_osr_stub_arm", ARCH_ARM, CUT_NONE)
ART_CASE(compiled_main_thread, "maps_compiled_arm64/28613_main-thread", ARCH_ARM64, CUT_NONE)
ART_CASE(compiled_28644, "maps_compiled_arm64/28644", ARCH_ARM64, CUT_NONE)
ART_CASE(compiled_28648, "maps_compiled_arm64/28648", ARCH_ARM64, CUT_NONE)
ART_CASE(compiled_and_interpreted, "maps_compiled_arm64/28656_oat_odex_jar", ARCH_ARM64, CUT_NONE)
