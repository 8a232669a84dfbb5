/* The input is a process's memory, which repeats at every 4 KiB, and then its interpreter's ELF file. */
#include "base/macros.h"
#include "decode/runtime/modules.h"
#include "decode/unwind/runtime_frames.h"
#include "support/fuzz.h"

#include <assert.h>

enum {
    MEMORY_SIZE = 4096
};

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    struct cursor cursor = cursor_at(*(const struct bytes *)context, address % MEMORY_SIZE);
    cursor_copy(&cursor, out, size);
    return !cursor.failed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over((struct bytes){data, size});
    struct bytes memory = cursor_bytes(&input, MEMORY_SIZE);
    const struct bytes file = cursor_bytes(&input, cursor_left(&input));
    struct image_set *set = image_set_create(&(struct image_search){0});
    struct image *image =
        image_set_intern(set, &(struct image_identity){.kind = IMAGE_FILE, .path = "[input]"});
    image_supply_content(image, file);
    const struct mapping mapping = {0, MIB, 0, image};
    const struct unwound_frame natives[] = {{64, &mapping, .stack_pointer = 0xe00},
                                            {64, &mapping, .stack_pointer = 0xe80},
                                            {64, &mapping, .stack_pointer = 0xf80}};
    struct interpreted_frames frames = {0};
    python_runtime.add_frames(
        &(struct stopped_stack){.native =
                                    &(struct unwind_result){.frames = natives, .count = COUNT_OF(natives)},
                                .memory = &(struct memory_reader){read_memory, &memory}},
        &frames);
    VEC_EACH (frame, &frames)
        assert(frame->host < COUNT_OF(natives) && frame->name < frames.names.size && frame->source);
    VEC_FREE(&frames);
    buffer_free(&frames.names);
    image_set_destroy(set);
    return 0;
}
