/* CPython's frames, read from a stopped thread. Each entry into the interpreter leaves a structure on the
 * native stack, whose address tells which native frame runs the Python frames that follow, and which thread
 * they are of. */
#include "base/macros.h"
#include "decode/runtime/modules.h"
#include "decode/runtime/python_layout.h"
#include "decode/unwind/runtime_frames.h"

#include <limits.h>

enum {
    BLOCK_SIZE = 512,
    BLOCK_COUNT = 128,
    MAX_THREADS = 1 << 14,
    MAX_TEXT_LENGTH = PATH_MAX / 4,
    MAX_LINE_TABLE = 1 << 20,
    MAX_READS = 1 << 24,   /* for one stack; pointers that lead in circles must not keep the thread stopped */
    FIRST_ENTRY_OWNER = 3, /* an owner from this on marks an entry into the interpreter */
    /* Python 3.11 marks an entry's first frame instead, and links the _PyCFrames on the native stack. */
    ENTRY_FLAG_3_11 = 68,
    C_FRAME_FRAME_3_11 = 8,
    C_FRAME_PREVIOUS_3_11 = 16
};

struct python_image {
    bool was_examined;
    enum status status;
    struct python_layout layout;
    struct map thread_by_stack; /* from an outermost stack pointer to an index in `threads`, plus 1 */
    VEC(uint64_t) threads;
    /* A system call for each word would stop the thread for long. */
    uint64_t *block_addresses;
    uint8_t (*blocks)[BLOCK_SIZE];
    uint32_t reads;
};

struct reading {
    struct python_image *python;
    const struct python_layout *layout;
    const struct stopped_stack *stack;
    struct image_set *images;
    uint64_t bias;
    struct interpreted_frames *frames;
    size_t placed; /* how many of the frames have their host */
    size_t host;   /* the native frame of the last entry */
    bool has_entry;
};

static void release(void *data)
{
    struct python_image *python = data;
    map_free(&python->thread_by_stack);
    VEC_FREE(&python->threads);
    free(python->block_addresses);
    free(python->blocks);
    free(python);
}

/* NULL unless the image holds an interpreter that we can read. */
static struct python_image *python_of(struct image *image)
{
    const struct elf_file *file = image->identity.kind == IMAGE_FILE ? image_find_file(image) : NULL;
    struct python_image *python =
        file ? image_runtime_data(image, &python_runtime, sizeof *python, release) : NULL;
    if (python && !python->was_examined) {
        python->was_examined = true;
        python->status = python_layout_read(&python->layout, file);
        if (python->status == STATUS_UNSUPPORTED)
            notify(image_set_search(image->set)->notifier,
                   "the Python functions of %s are not shown: eprof reads CPython 3.11 to 3.15, and from "
                   "3.13 on 32-bit CPUs",
                   image->identity.path);
        if (python->status == STATUS_OK) {
            python->block_addresses = malloc(BLOCK_COUNT * sizeof *python->block_addresses);
            python->blocks = malloc(BLOCK_COUNT * sizeof *python->blocks);
        }
    }
    return python && python->block_addresses && python->blocks ? python : NULL;
}

/* The bytes from `address` to the end of its block; none where nothing is mapped. */
static struct cursor bytes_at(const struct reading *reading, uint64_t address)
{
    const struct memory_reader *memory = reading->stack->memory;
    if (reading->python->reads == MAX_READS)
        return (struct cursor){0};
    reading->python->reads++;
    const uint64_t start = address - address % BLOCK_SIZE;
    const size_t slot = hash_mix(start) % BLOCK_COUNT;
    uint64_t *held = &reading->python->block_addresses[slot];
    if (*held != start && start)
        *held = memory->read(memory->context, start, reading->python->blocks[slot], BLOCK_SIZE) ? start : 0;
    return cursor_at((struct bytes){reading->python->blocks[slot], start && *held == start ? BLOCK_SIZE : 0},
                     address - start);
}

static uint64_t number_at(const struct reading *reading, uint64_t address, size_t size)
{
    struct cursor cursor = bytes_at(reading, address);
    return cursor_uint(&cursor, size);
}

static uint64_t word_at(const struct reading *reading, uint64_t address)
{
    return number_at(reading, address, reading->layout->word_size);
}

static void append_utf8(struct buffer *out, uint32_t character)
{
    const unsigned more = character < 0x80 ? 0 : character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    buffer_u8(out, (more ? 0xff80 >> more : 0) | character >> 6 * more);
    for (unsigned i = more; i-- > 0;)
        buffer_u8(out, 0x80 | (character >> 6 * i & 0x3f));
}

/* Appends a string object's text and a NUL. */
static bool append_string(const struct reading *reading, uint64_t string, struct buffer *out)
{
    const struct python_layout *layout = reading->layout;
    const uint64_t state = number_at(reading, string + layout->string_state, 2) >> layout->string_kind_shift;
    const uint64_t length = word_at(reading, string + layout->string_length);
    const unsigned width = bit_field(state, 0, 3);
    const bool is_compact = state & BIT(3);
    const uint64_t content = string + (state & BIT(4) ? layout->ascii_content : layout->other_content);
    if (!is_compact || (width != 1 && width != 2 && width != 4))
        return false;
    for (uint64_t i = 0; i < MIN_OF(length, MAX_TEXT_LENGTH); i++)
        append_utf8(out, number_at(reading, content + i * width, width));
    buffer_u8(out, 0);
    return !out->failed;
}

/* Each entry of the table starts with a byte that has its top bit set, and covers up to eight code units. */
static uint32_t line_of(const struct reading *reading, uint64_t table, uint32_t first_line, uint64_t unit)
{
    enum {
        FORM_ONE_LINE = 10,
        FORM_NO_COLUMNS = 13,
        FORM_NO_PLACE = 15
    };
    const uint64_t start = table + reading->layout->bytes_content;
    const uint64_t size = word_at(reading, table + reading->layout->bytes_size);
    const uint64_t end = start + MIN_OF(size, MAX_LINE_TABLE);
    uint32_t line = first_line;
    for (uint64_t at = start, covered = 0; at < end;) {
        const uint8_t head = number_at(reading, at++, 1);
        const unsigned form = bit_field(head, 3, 4);
        if (!(head & 0x80))
            continue;
        uint32_t change = 0;
        for (unsigned shift = 0, byte = 0x40;
             form >= FORM_NO_COLUMNS && form < FORM_NO_PLACE && byte & 0x40 && shift < 30; shift += 6) {
            byte = number_at(reading, at++, 1);
            change |= (byte & 0x3f) << shift;
        }
        line += change & 1 ? -(change >> 1) : change >> 1;
        line += form > FORM_ONE_LINE && form < FORM_NO_COLUMNS ? form - FORM_ONE_LINE : 0;
        covered += bit_field(head, 0, 3) + 1;
        if (unit < covered)
            return form == FORM_NO_PLACE ? 0 : line;
    }
    return 0;
}

static bool add_frame(struct reading *reading, uint64_t address)
{
    const struct python_layout *layout = reading->layout;
    struct buffer *names = &reading->frames->names;
    const uint64_t code =
        word_at(reading, address + layout->frame_code) & ~UINT64_C(3); /* less a reference's tag */
    struct interpreted_frame frame = {.name = names->size};
    if (word_at(reading, code + layout->object_type) != reading->bias + layout->code_type ||
        !append_string(reading, word_at(reading, code + layout->code_name), names))
        return false;
    const size_t file = names->size;
    if (!append_string(reading, word_at(reading, code + layout->code_file), names))
        return false;
    const char *path = (const char *)names->data + file;
    /* The interpreter puts a frame of its own under each __init__, and no traceback shows it. */
    if (strcmp(path, "__init__") == 0)
        return true;
    frame.source =
        image_set_intern(reading->images, &(struct image_identity){.kind = IMAGE_SOURCE, .path = path});
    image_mark_used(frame.source);
    frame.first_line = number_at(reading, code + layout->code_first_line, 4);
    /* Before its first instruction, a frame points one unit short. */
    const uint64_t distance =
        word_at(reading, address + layout->frame_instruction) - (code + layout->code_instructions);
    frame.line = line_of(reading, word_at(reading, code + layout->code_lines), frame.first_line,
                         distance + 2 ? distance / 2 : 0);
    return frame.source && VEC_PUSH(reading->frames, frame);
}

/* Gives the frames that have no host to the native frame that holds `address`. False if none does. */
static bool place_frames(struct reading *reading, uint64_t address)
{
    const struct unwind_result *native = reading->stack->native;
    size_t host = reading->host;
    while (host + 1 < native->count && native->frames[host + 1].stack_pointer <= address)
        host++;
    if (host + 1 == native->count || native->frames[host].stack_pointer > address)
        return false;
    while (reading->placed < reading->frames->count)
        reading->frames->items[reading->placed++].host = host;
    reading->host = host;
    reading->has_entry = true;
    return true;
}

static bool read_by_c_frames(struct reading *reading, uint64_t c_frame)
{
    for (; place_frames(reading, c_frame); c_frame = word_at(reading, c_frame + C_FRAME_PREVIOUS_3_11)) {
        bool is_entry = false;
        for (uint64_t frame = word_at(reading, c_frame + C_FRAME_FRAME_3_11); !is_entry;
             frame = word_at(reading, frame + reading->layout->frame_previous)) {
            if (reading->frames->count == UNWIND_MAX_FRAMES || !add_frame(reading, frame))
                return false;
            is_entry = number_at(reading, frame + ENTRY_FLAG_3_11, 1);
        }
        place_frames(reading, c_frame);
    }
    /* The thread's own structure ends the list, and has no frame. */
    return !word_at(reading, c_frame + C_FRAME_FRAME_3_11);
}

static bool read_by_entry_frames(struct reading *reading, uint64_t frame)
{
    const struct python_layout *layout = reading->layout;
    for (size_t count = 0; frame; frame = word_at(reading, frame + layout->frame_previous)) {
        const bool is_entry = number_at(reading, frame + layout->frame_owner, 1) >= FIRST_ENTRY_OWNER;
        if (count++ == UNWIND_MAX_FRAMES ||
            (is_entry ? !place_frames(reading, frame) && reading->placed < reading->frames->count
                      : !add_frame(reading, frame)))
            return false;
    }
    return reading->placed == reading->frames->count;
}

/* False, with no frames added, for another thread's state. */
static bool read_thread(struct reading *reading, uint64_t thread)
{
    const uint32_t version = reading->layout->minor_version;
    const uint64_t current = word_at(reading, thread + reading->layout->thread_frame);
    reading->placed = reading->host = 0;
    const bool is_whole =
        version == 11 ? read_by_c_frames(reading, current)
                      : read_by_entry_frames(reading, version == 12 ? word_at(reading, current) : current);
    reading->frames->count = reading->placed;
    reading->frames->is_incomplete = reading->has_entry && !is_whole;
    return reading->has_entry;
}

static void find_thread(struct reading *reading)
{
    struct python_image *python = reading->python;
    const struct python_layout *layout = reading->layout;
    const struct unwind_result *native = reading->stack->native;
    const uint64_t key = native->frames[native->count - 1].stack_pointer;
    const uint32_t known = map_get(&python->thread_by_stack, key);
    if (known && read_thread(reading, python->threads.items[known - 1]))
        return;
    if (python->threads.count == MAX_THREADS) {
        python->threads.count = 0;
        map_clear(&python->thread_by_stack);
    }
    size_t count = 0;
    for (uint64_t interpreter = word_at(reading, reading->bias + layout->runtime + layout->first_interpreter);
         interpreter && count++ < MAX_THREADS;
         interpreter = word_at(reading, interpreter + layout->next_interpreter))
        for (uint64_t thread = word_at(reading, interpreter + layout->first_thread);
             thread && count++ < MAX_THREADS; thread = word_at(reading, thread + layout->next_thread)) {
            if (!read_thread(reading, thread))
                continue;
            if (VEC_PUSH(&python->threads, thread))
                map_set(&python->thread_by_stack, key, python->threads.count);
            return;
        }
}

static void add_frames(const struct stopped_stack *stack, struct interpreted_frames *frames)
{
    const struct mapping *last = NULL;
    for (size_t i = 0; i < stack->native->count; i++) {
        const struct unwound_frame *frame = &stack->native->frames[i];
        struct python_image *python =
            frame->mapping && frame->mapping != last ? python_of(frame->mapping->image) : NULL;
        uint64_t address;
        last = frame->mapping;
        if (!python || !image_address_of(last->image, mapping_offset_of(last, frame->address), &address))
            continue;
        memset(python->block_addresses, 0, BLOCK_COUNT * sizeof *python->block_addresses);
        python->reads = 0;
        find_thread(&(struct reading){python, &python->layout, stack, last->image->set,
                                      frame->address - address, .frames = frames});
        frames->is_incomplete |= python->reads == MAX_READS;
        return;
    }
}

const struct runtime python_runtime = {.add_frames = add_frames};
