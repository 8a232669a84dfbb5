#include "decode/runtime/go_table.h"

#include "base/macros.h"

#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

enum {
    /* These count words, in the linker's moduledata. */
    MODULE_NAMES = 1,
    MODULE_TEXT = 22,
    MODULE_FUNCTION_DATA_1_18 = 38,
    MODULE_FUNCTION_DATA = 40,

    FUNCTION_ROW_SIZE = 8,
    VALUES_OF_INLINING = 2,
    DATA_OF_INLINING = 3
};

static size_t word_size_of(const struct elf_file *file)
{
    return file->is_64_bit ? 8 : 4;
}

static uint32_t number_at(struct bytes bytes, uint64_t offset)
{
    struct cursor cursor = cursor_at(bytes, offset);
    const uint32_t number = cursor_u32(&cursor);
    return cursor.failed ? UINT32_MAX : number;
}

static const char *string_at(struct bytes bytes, uint64_t offset)
{
    struct cursor cursor = cursor_at(bytes, offset);
    return cursor_string(&cursor);
}

/* In a position-independent program, some linkers keep a pointer only in its relocation. Of `place` and
 * `value`, this gives the one that is 0. */
static uint64_t search_relocations(const struct elf_file *file, uint64_t place, uint64_t value)
{
    const struct elf_section *section = &file->sections[SECTION_RELOCATIONS];
    for (struct cursor cursor = cursor_over(section->bytes); section->has_addends && cursor_left(&cursor);) {
        const uint64_t own_place = cursor_uint(&cursor, word_size_of(file));
        cursor_skip(&cursor, word_size_of(file));
        const uint64_t own_value = cursor_uint(&cursor, word_size_of(file));
        if (place ? own_place == place : own_value == value)
            return place ? own_value : own_place;
    }
    return 0;
}

static uint64_t pointer_at(const struct elf_file *file, uint64_t address, size_t index)
{
    address += index * word_size_of(file);
    struct cursor cursor = cursor_over(elf_file_bytes_at(file, address));
    const uint64_t value = cursor_uint(&cursor, word_size_of(file));
    return value ? value : search_relocations(file, address, 0);
}

/* The moduledata starts with pointers to the table and to its names. It is in the last segments. */
static uint64_t find_module(const struct elf_file *file, uint64_t table, uint64_t names)
{
    const size_t word = word_size_of(file);
    const uint64_t relocated = search_relocations(file, 0, table);
    if (relocated && pointer_at(file, relocated, MODULE_NAMES) == names)
        return relocated;
    for (size_t i = file->segments.count; i-- > 0;) {
        const uint64_t start = align_up(file->segments.items[i].address, word);
        for (struct cursor words = cursor_over(elf_file_bytes_at(file, start)); cursor_left(&words);)
            if (cursor_uint(&words, word) == table && pointer_at(file, start + words.at, 0) == names)
                return start + words.at - word;
    }
    return 0;
}

static bool open_at(struct go_table *table, const struct elf_file *file, uint64_t address)
{
    const struct bytes bytes = elf_file_bytes_at(file, address);
    const size_t word = word_size_of(file);
    struct cursor header = cursor_over(bytes);
    const uint32_t magic = cursor_u32(&header);
    if ((magic != MAGIC_1_18 && magic != MAGIC_1_20) || cursor_u16(&header))
        return false;
    *table = (struct go_table){file, cursor_u8(&header), .has_start_lines = magic == MAGIC_1_20};
    if (cursor_u8(&header) != word || !table->quantum)
        return false;
    table->function_count = cursor_uint(&header, word);
    cursor_skip(&header, 2 * word); /* the number of files, and the text's start, which Go 1.26 leaves out */
    const uint64_t names = cursor_uint(&header, word);
    table->names = bytes_from(bytes, names);
    table->unit_files = bytes_from(bytes, cursor_uint(&header, word));
    table->files = bytes_from(bytes, cursor_uint(&header, word));
    table->values = bytes_from(bytes, cursor_uint(&header, word));
    table->functions = bytes_from(bytes, cursor_uint(&header, word));
    if (!table->names.size || table->function_count >= table->functions.size / FUNCTION_ROW_SIZE)
        return false;
    const uint64_t module = find_module(file, address, address + names);
    table->text = module ? pointer_at(file, module, MODULE_TEXT) : 0;
    table->function_data =
        module ? pointer_at(file, module,
                            table->has_start_lines ? MODULE_FUNCTION_DATA : MODULE_FUNCTION_DATA_1_18)
               : 0;
    return table->text != 0;
}

bool go_table_open(struct go_table *table, const struct elf_file *file)
{
    enum {
        MAX_CANDIDATES = 64
    };
    if (file->sections[SECTION_GO_FUNCTIONS].bytes.size)
        return open_at(table, file, file->sections[SECTION_GO_FUNCTIONS].address);
    /* A C linker merges the table into other read-only data. */
    unsigned candidates = 0;
    VEC_EACH (segment, &file->segments) {
        const uint64_t start = align_up(segment->address, 4);
        for (struct cursor words = cursor_over(elf_file_bytes_at(file, start)); cursor_left(&words);) {
            const uint64_t address = start + words.at;
            if ((cursor_u32(&words) | 1) == MAGIC_1_20 &&
                number_at(elf_file_bytes_at(file, address), 4) >> 24 == word_size_of(file) &&
                candidates++ < MAX_CANDIDATES && open_at(table, file, address))
                return true;
        }
    }
    return false;
}

static uint64_t entry_of(const struct go_table *table, size_t index)
{
    return table->text + number_at(table->functions, index * FUNCTION_ROW_SIZE);
}

bool go_function_numbered(const struct go_table *table, size_t index, struct go_function *function)
{
    if (index >= table->function_count)
        return false;
    struct cursor cursor =
        cursor_at(table->functions, number_at(table->functions, index * FUNCTION_ROW_SIZE + 4));
    *function = (struct go_function){index, entry_of(table, index), .end = entry_of(table, index + 1)};
    cursor_skip(&cursor, 4); /* the entry again */
    function->name = string_at(table->names, cursor_u32(&cursor));
    cursor_skip(&cursor, 8); /* the size of the arguments, and where deferred calls return */
    function->frame_sizes = cursor_u32(&cursor);
    function->file_numbers = cursor_u32(&cursor);
    function->line_numbers = cursor_u32(&cursor);
    const uint32_t value_count = cursor_u32(&cursor);
    function->unit = cursor_u32(&cursor);
    function->start_line = table->has_start_lines ? cursor_u32(&cursor) : 0;
    function->flags = cursor_u16(&cursor) >> 8;
    const uint8_t data_count = cursor_u16(&cursor) >> 8;
    function->other_values = cursor_array(&cursor, value_count, 4);
    function->data = cursor_array(&cursor, data_count, 4);
    return !cursor.failed && *function->name;
}

bool go_function_at(const struct go_table *table, uint64_t address, struct go_function *function)
{
    const size_t after = UPPER_BOUND(i, table->function_count + 1, entry_of(table, i) > address);
    /* C code that Go's own linker has placed has rows too, but no frame sizes. */
    return go_function_numbered(table, after - 1, function) && function->frame_sizes;
}

/* A table of values is a series of pairs: the change in the value, and the length of code that has it. */
static int32_t value_at(const struct go_table *table, uint32_t values, uint64_t distance)
{
    struct cursor cursor = cursor_at(table->values, values);
    uint32_t value = UINT32_MAX;
    for (uint64_t end = 0; values && !cursor.failed;) {
        const uint32_t change = cursor_uleb(&cursor);
        if (!change && end)
            break;
        value += change >> 1 ^ -(change & 1);
        end += cursor_uleb(&cursor) * table->quantum;
        if (distance < end && !cursor.failed)
            return (int32_t)value;
    }
    return -1;
}

int32_t go_frame_size(const struct go_table *table, const struct go_function *function, uint64_t address)
{
    return value_at(table, function->frame_sizes, address - function->entry);
}

static struct source_frame place_at(const struct go_table *table, const struct go_function *function,
                                    uint64_t distance)
{
    const int32_t file = value_at(table, function->file_numbers, distance);
    const int32_t line = value_at(table, function->line_numbers, distance);
    const char *path =
        string_at(table->files, number_at(table->unit_files, ((uint64_t)function->unit + file) * 4));
    return (struct source_frame){function->name, file >= 0 && *path ? path : NULL, MAX_OF(line, 0),
                                 .function_line = function->start_line};
}

size_t go_source_frames(const struct go_table *table, uint64_t address,
                        struct source_frame frames[MAX_INLINE_DEPTH])
{
    struct go_function function;
    if (!go_function_at(table, address, &function))
        return 0;
    const uint32_t call_numbers = number_at(function.other_values, VALUES_OF_INLINING * sizeof(uint32_t));
    const uint32_t tree = number_at(function.data, DATA_OF_INLINING * sizeof(uint32_t));
    const struct bytes calls = table->function_data && tree != UINT32_MAX
                                   ? elf_file_bytes_at(table->file, table->function_data + tree)
                                   : (struct bytes){0};
    uint64_t distance = address - function.entry;
    for (size_t count = 0;;) {
        struct source_frame *frame = &frames[count++];
        *frame = place_at(table, &function, distance);
        const int64_t number = value_at(table, call_numbers, distance);
        struct cursor call = cursor_at(calls, table->has_start_lines ? 16 * number + 4 : 20 * number + 12);
        const char *name = string_at(table->names, cursor_u32(&call));
        distance = cursor_u32(&call); /* to an instruction that has the line of the call */
        if (number < 0 || call.failed || count == MAX_INLINE_DEPTH)
            return count;
        frame->function = name;
        frame->function_line = table->has_start_lines ? cursor_u32(&call) : 0;
    }
}
