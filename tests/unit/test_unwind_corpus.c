/* Registers and stacks captured on Android devices, with the frames that libunwindstack finds in them. */
#include "arch/list.h"
#include "base/file.h"
#include "base/macros.h"
#include "harness.h"
#include "support/unwind_rig.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    MAX_MAPS = 16
};

struct capture {
    struct rig rig;
    char folder[512];
    struct bytes stacks[2]; /* each starts with its address */
    size_t map_count;
    struct mapped_file maps[MAX_MAPS];
    struct bytes unreadable_file; /* stands in for the memory of a file that cannot be opened */
};

static FILE *open_part(const struct capture *capture, const char *name)
{
    char path[1024];
    snprintf(path, sizeof path, "%s/%s", capture->folder, name);
    FILE *file = fopen(path, "r");
    CHECK(file);
    return file;
}

static struct bytes map_part(const struct capture *capture, const char *name)
{
    char path[1024];
    struct bytes content = {0};
    snprintf(path, sizeof path, "%s/%s", capture->folder, name);
    return file_map(path, &content, NULL) == STATUS_OK ? content : (struct bytes){0};
}

static void load_maps(struct capture *capture)
{
    FILE *file = open_part(capture, "maps.txt");
    for (char line[256]; fgets(line, sizeof line, file);) {
        char *rest;
        struct mapped_file *map = &capture->maps[capture->map_count];
        map->start = strtoull(line, &rest, 16);
        map->end = strtoull(rest + 1, &rest, 16);
        if (rest[3] != 'x')
            continue;
        map->offset = strtoull(rest + 5, NULL, 16);
        line[strcspn(line, "\n")] = 0;
        char path[1024];
        snprintf(path, sizeof path, "%s/%s", capture->folder, strrchr(line, ' ') + 1);
        rig_map(&capture->rig, path, map->start, map->end, map->offset);
        CHECK(++capture->map_count < MAX_MAPS);
    }
    fclose(file);
}

static void load_registers(struct capture *capture)
{
    FILE *file = open_part(capture, "regs.txt");
    for (char line[64]; fgets(line, sizeof line, file);) {
        char *value = strchr(line, ':');
        *value++ = 0;
        const char *name = strcmp(line, "r11") == 0 && capture->rig.cpu->id == ARCH_ARM ? "fp" : line;
        if (capture->rig.cpu->id == ARCH_X86_64 && name[1] > '9')
            name++;
        if (strcmp(name, "pst") != 0)
            rig_set(&capture->rig, name, strtoull(value, NULL, 16));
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
    const struct capture *capture = context;
    for (size_t i = 0; i < COUNT_OF(capture->stacks); i++) {
        struct cursor stack = cursor_over(capture->stacks[i]);
        const uint64_t start = cursor_u64(&stack);
        if (read_from(cursor_bytes(&stack, cursor_left(&stack)), address - start, out, size))
            return true;
    }
    for (size_t i = 0; i < capture->map_count; i++) {
        const struct mapped_file *map = &capture->maps[i];
        if (address >= map->start && address < map->end)
            return read_from(capture->unreadable_file, address - map->start + map->offset, out, size);
    }
    return false;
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

static void check_case(const char *name, uint8_t cpu, enum cut_reason cut, size_t false_frames)
{
    /* Skips the test in a copy of the corpus that has the captures without their programs. */
    test_corpus_path("unwindstack/straddle_arm64/libunwindstack_test");
    struct capture capture = {0};
    snprintf(capture.folder, sizeof capture.folder, "%s/%s", test_corpus_path("unwindstack"), name);
    rig_begin(&capture.rig, cpu);
    load_maps(&capture);
    load_registers(&capture);
    capture.stacks[0] = map_part(&capture, "stack.data");
    if (!capture.stacks[0].size)
        capture.stacks[0] = map_part(&capture, "stack0.data");
    capture.stacks[1] = map_part(&capture, "stack1.data");
    capture.unreadable_file = map_part(&capture, "fake.apk");
    const struct memory_reader memory = {read_memory, &capture};
    capture.rig.input.memory = &memory;

    const struct unwind_result result = rig_unwind(&capture.rig);
    rig_print(&result);
    FILE *file = open_part(&capture, "output.txt");
    size_t count = 0;
    for (char line[4096]; fgets(line, sizeof line, file); count++) {
        CHECK(count < result.count + false_frames);
        CHECK(count >= result.count ||
              is_expected(&result.frames[count], strtoull(strstr(line, " pc ") + 4, NULL, 16), count == 0));
    }
    fclose(file);
    CHECK_EQ(result.count + false_frames, count);
    CHECK_EQ(result.cut, cut);
    rig_end(&capture.rig);
}

#define CASE(name, cpu, cut)            \
    TEST(name)                          \
    {                                   \
        check_case(#name, cpu, cut, 0); \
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
CASE(gnu_debugdata_arm, ARCH_ARM, CUT_BAD_RULES)
CASE(invalid_elf_offset_arm, ARCH_ARM, CUT_NO_FILE)
CASE(load_bias_different_section_bias_arm64, ARCH_ARM64, CUT_NONE)
CASE(offset_arm, ARCH_ARM, CUT_NONE)
CASE(pauth_pc_arm64, ARCH_ARM64, CUT_NONE)
CASE(signal_load_bias_arm, ARCH_ARM, CUT_NONE)
CASE(straddle_arm64, ARCH_ARM64, CUT_BAD_RULES)

/* Upstream's last frame is the second instruction of __libc_init, which follows no call. */
TEST(shared_lib_in_apk_arm64)
{
    check_case("shared_lib_in_apk_arm64", ARCH_ARM64, CUT_BAD_RULES, 1);
}
