#include "decode/runtime/python_layout.h"

#include "base/macros.h"
#include "base/parse.h"

enum {
    FIRST_FIXED_VERSION = 11,
    FIRST_DESCRIBED_VERSION = 13,
    FIELD_FREE_THREADED = 2,
    FIELD_FIRST_INTERPRETER = 5,
    FIELD_NEXT_INTERPRETER = 8,
    FIELD_FIRST_THREAD = 9
};

/* For 64-bit CPUs. */
static const struct python_layout fixed_layouts[] = {
    {.first_interpreter = 40,
     .first_thread = 16,
     .next_thread = 8,
     .thread_frame = 56,
     .frame_previous = 48,
     .frame_code = 32,
     .frame_instruction = 56,
     .frame_owner = 69,
     .code_file = 112,
     .code_name = 128,
     .code_lines = 136,
     .code_first_line = 72,
     .code_instructions = 184,
     .object_type = 8,
     .bytes_size = 16,
     .bytes_content = 32,
     .string_length = 16,
     .string_state = 32,
     .string_kind_shift = 2,
     .ascii_content = 48,
     .other_content = 72},
    {.first_interpreter = 40,
     .first_thread = 72,
     .next_thread = 8,
     .thread_frame = 56,
     .frame_previous = 8,
     .frame_code = 0,
     .frame_instruction = 56,
     .frame_owner = 70,
     .code_file = 112,
     .code_name = 128,
     .code_lines = 136,
     .code_first_line = 68,
     .code_instructions = 192,
     .object_type = 8,
     .bytes_size = 16,
     .bytes_content = 32,
     .string_length = 16,
     .string_state = 32,
     .string_kind_shift = 2,
     .ascii_content = 40,
     .other_content = 56},
};

/* Where each structure's group of fields starts in _Py_DebugOffsets. */
static const struct groups {
    uint8_t thread, frame, code, object, bytes, string;
} described_layouts[] = {{19, 28, 34, 44, 64, 67}, {22, 31, 39, 50, 74, 77}, {22, 39, 47, 58, 86, 89}};

static uint32_t field(struct bytes fields, unsigned index)
{
    struct cursor cursor = cursor_at(fields, index * sizeof(uint64_t));
    return cursor_u64(&cursor);
}

static void read_described(struct python_layout *layout, struct bytes fields, const struct groups *groups)
{
    layout->first_interpreter = field(fields, FIELD_FIRST_INTERPRETER);
    layout->next_interpreter = field(fields, FIELD_NEXT_INTERPRETER);
    layout->first_thread = field(fields, FIELD_FIRST_THREAD);
    layout->next_thread = field(fields, groups->thread + 2);
    layout->thread_frame = field(fields, groups->thread + 4);
    layout->frame_previous = field(fields, groups->frame + 1);
    layout->frame_code = field(fields, groups->frame + 2);
    layout->frame_instruction = field(fields, groups->frame + 3);
    layout->frame_owner = field(fields, groups->frame + 5);
    layout->code_file = field(fields, groups->code + 1);
    layout->code_name = field(fields, groups->code + 3);
    layout->code_lines = field(fields, groups->code + 4);
    layout->code_first_line = field(fields, groups->code + 5);
    layout->code_instructions = field(fields, groups->code + 9);
    layout->object_type = field(fields, groups->object + 1);
    layout->bytes_size = field(fields, groups->bytes + 1);
    layout->bytes_content = field(fields, groups->bytes + 2);
    layout->string_state = field(fields, groups->string + 1);
    layout->string_length = field(fields, groups->string + 2);
    layout->ascii_content = field(fields, groups->string + 3);
    layout->other_content = layout->ascii_content + 2 * layout->word_size;
    layout->string_kind_shift = field(fields, FIELD_FREE_THREADED) && groups != described_layouts ? 8 : 2;
}

enum status python_layout_read(struct python_layout *layout, const struct elf_file *file)
{
    uint64_t runtime;
    uint64_t code_type;
    uint64_t address;
    if (!elf_file_find_export(file, "_PyEval_EvalFrameDefault", &address))
        return STATUS_NOT_FOUND;
    if (!elf_file_find_export(file, "Py_Version", &address) ||
        !elf_file_find_export(file, "_PyRuntime", &runtime) ||
        !elf_file_find_export(file, "PyCode_Type", &code_type))
        return STATUS_UNSUPPORTED;
    struct cursor version = cursor_over(elf_file_bytes_at(file, address));
    const uint32_t minor = (cursor_u32(&version) >> 16) - (3 << 8);
    const bool is_fixed = minor - FIRST_FIXED_VERSION < COUNT_OF(fixed_layouts) && file->is_64_bit;
    *layout = is_fixed ? fixed_layouts[minor - FIRST_FIXED_VERSION] : (struct python_layout){0};
    layout->runtime = runtime;
    layout->code_type = code_type;
    layout->minor_version = minor;
    layout->word_size = file->is_64_bit ? 8 : 4;
    if (is_fixed)
        return STATUS_OK;
    const struct bytes fields = elf_file_bytes_at(file, runtime);
    struct cursor cookie = cursor_over(fields);
    if (minor - FIRST_DESCRIBED_VERSION >= COUNT_OF(described_layouts) ||
        !text_is(cursor_bytes(&cookie, 8), "xdebugpy"))
        return STATUS_UNSUPPORTED;
    read_described(layout, fields, &described_layouts[minor - FIRST_DESCRIBED_VERSION]);
    return STATUS_OK;
}
