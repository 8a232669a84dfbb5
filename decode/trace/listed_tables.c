/* Reads the chunk of tables that version 1 has, which lists each table in the order of its ids. */
#include "decode/trace/tables.h"

enum listed_column {
    LISTED_HEAD,
    LISTED_IMAGES,
    LISTED_STRINGS,
    LISTED_THREADS,
    LISTED_FUNCTION_IMAGES,
    LISTED_FUNCTION_NAMES,
    LISTED_FUNCTION_STARTS,
    LISTED_FUNCTION_SIZES,
    LISTED_FRAME_FUNCTIONS,
    LISTED_FRAME_FLAGS,
    LISTED_FRAME_OFFSETS,
    LISTED_LATE_NAMES,
    LISTED_STACK_PARENTS,
    LISTED_STACK_CODES,
    LISTED_STACK_FRAMES,
    LISTED_UNUSED,
    LISTED_LINES
};

enum {
    FRAME_IS_RETURN = 1,
    FRAME_KIND_SHIFT = 1,
    FRAME_KIND_BITS = 3 /* version 1 had one, for the kernel */
};
enum {
    FUNCTION_NONE,
    FUNCTION_NEXT,
    FUNCTION_OF_SIBLING,
    FUNCTION_BY_ID = FUNCTION_OF_SIBLING /* plus the id, which is never 0 */
};
enum {
    CODE_NEXT_FRAME,
    CODE_LISTED_FRAME,
    CODE_FIRST_CALLEE
};

/* The frames seen below each frame in this chunk, numbered as they first appear. A caller has few callees,
 * so that number is far smaller than a frame's id. */
struct callees {
    struct map counts;  /* caller -> how many */
    struct map entries; /* (caller, number) -> frame */
    struct map latest;  /* caller -> frame */
    /* For each frame of the chunk, the callee before it of its first caller, or 0. One call leads to one
     * function, so the two mostly share that. */
    VEC(uint32_t) siblings;
    uint64_t first_frame;
};

static uint64_t callee_key(uint32_t caller, uint32_t second)
{
    return (uint64_t)caller << 32 | second;
}

/* The number, from 1, of the caller's next callee; 0 when memory runs out. `is_next` tells that the frame
 * came from the counter. */
static uint32_t callees_add(struct callees *callees, uint32_t caller, uint32_t frame, bool is_next)
{
    const uint32_t number = map_get(&callees->counts, caller) + 1;
    const uint32_t sibling = map_get(&callees->latest, caller);
    const uint64_t index = frame - callees->first_frame;
    if (is_next && index < callees->siblings.count && sibling >= callees->first_frame)
        callees->siblings.items[index] = sibling;
    return map_set(&callees->counts, caller, number) && (!frame || map_set(&callees->latest, caller, frame))
               ? number
               : 0;
}

static void callees_free(struct callees *callees)
{
    map_free(&callees->counts);
    map_free(&callees->entries);
    map_free(&callees->latest);
    VEC_FREE(&callees->siblings);
}

static void decode_threads(struct cursor *columns, uint64_t id, struct id_maps *ids)
{
    struct cursor *in = &columns[LISTED_THREADS];
    for (uint32_t tid = 0; cursor_left(in); id++) {
        tid += get_signed(in);
        struct thread thread = {.tid = tid, .pid = tid - get_signed(in)};
        thread.name = map_get(&ids->strings, cursor_uleb(in));
        thread.process_name = map_get(&ids->strings, cursor_uleb(in));
        if (!in->failed)
            id_maps_define(ids, &ids->threads, id, catalog_thread(ids->catalog, &thread));
    }
}

static void decode_functions(struct chunk *chunk, uint64_t id, struct id_maps *ids)
{
    struct cursor *columns = chunk->columns;
    for (uint64_t last_name = 0; cursor_left(&columns[LISTED_FUNCTION_IMAGES]); id++) {
        const uint64_t image_and_flag = cursor_uleb(&columns[LISTED_FUNCTION_IMAGES]);
        struct function function = {.image = id_maps_image(ids, image_and_flag >> 1)};
        if (image_and_flag & 1) {
            last_name += get_signed(&columns[LISTED_FUNCTION_NAMES]);
            function.name = map_get(&ids->strings, last_name);
        }
        function.start = cursor_uleb(&columns[LISTED_FUNCTION_STARTS]);
        function.size = cursor_uleb(&columns[LISTED_FUNCTION_SIZES]);
        if (chunk_failed(chunk))
            return;
        id_maps_define_function(ids, id, &function);
    }
}

/* Each sibling gives way to its frame's own function id, where later frames find it. */
static void decode_frames(struct chunk *chunk, struct callees *callees, uint64_t next_function,
                          struct id_maps *ids)
{
    struct cursor *columns = chunk->columns;
    const unsigned kind_bits = ids->version == 1 ? 1 : FRAME_KIND_BITS;
    uint32_t *slots = callees->siblings.items;
    for (size_t index = 0; index < callees->siblings.count && cursor_left(&columns[LISTED_FRAME_FUNCTIONS]);
         index++) {
        const uint64_t code = cursor_uleb(&columns[LISTED_FRAME_FUNCTIONS]);
        const uint64_t flags = cursor_uleb(&columns[LISTED_FRAME_FLAGS]);
        const uint64_t offset = cursor_uleb(&columns[LISTED_FRAME_OFFSETS]);
        if (chunk_failed(chunk))
            return;
        struct frame frame = {.is_return = flags & FRAME_IS_RETURN,
                              .kind = bit_field(flags, FRAME_KIND_SHIFT, kind_bits)};
        const uint64_t sibling = slots[index] - callees->first_frame;
        const uint64_t file_function = code == FUNCTION_NONE         ? 0
                                       : code == FUNCTION_NEXT       ? next_function
                                       : code != FUNCTION_OF_SIBLING ? code - FUNCTION_BY_ID
                                       : sibling < index             ? slots[sibling]
                                                                     : 0;
        slots[index] = file_function;
        if (code != FUNCTION_NONE)
            next_function = MAX_OF(next_function, file_function + 1);
        frame.function = file_function;
        frame.image = flags >> (FRAME_KIND_SHIFT + kind_bits);
        frame.offset = offset;
        if (code == FUNCTION_NONE || frame.function)
            id_maps_define_frame(ids, callees->first_frame + index, frame);
    }
}

static void decode_lines(struct cursor *in, struct id_maps *ids)
{
    while (cursor_left(in)) {
        struct frame_line line = {.frame = map_get(&ids->frames, cursor_uleb(in))};
        line.file = map_get(&ids->strings, cursor_uleb(in));
        line.line = cursor_uleb(in);
        catalog_set_line(ids->catalog, line);
    }
}

struct stack_decoder {
    struct callees callees;
    VEC(uint32_t) frames; /* the file's frame of each stack in this chunk */
    uint64_t next_frame;
    bool failed;
};

static uint32_t decode_stack_frame(struct stack_decoder *decoder, struct cursor *columns, uint32_t caller)
{
    const uint64_t code = cursor_uleb(&columns[LISTED_STACK_CODES]);
    if (code >= CODE_FIRST_CALLEE)
        return map_get(&decoder->callees.entries, callee_key(caller, code - CODE_FIRST_CALLEE + 1));
    const uint32_t frame =
        code == CODE_NEXT_FRAME ? decoder->next_frame : cursor_uleb(&columns[LISTED_STACK_FRAMES]);
    decoder->next_frame = MAX_OF(decoder->next_frame, frame + UINT64_C(1));
    if (caller) {
        const uint32_t added = callees_add(&decoder->callees, caller, frame, code == CODE_NEXT_FRAME);
        decoder->failed |=
            !added || (frame && !map_add(&decoder->callees.entries, callee_key(caller, added), frame));
    }
    return frame;
}

/* This needs no definitions, and comes before the frames', which refer to siblings. */
static void read_stack_frames(struct stack_decoder *decoder, struct chunk *chunk)
{
    struct cursor parents = chunk->columns[LISTED_STACK_PARENTS];
    while (cursor_left(&parents) && !decoder->failed) {
        const uint64_t distance = cursor_uleb(&parents);
        const size_t count = decoder->frames.count;
        const uint32_t caller = distance && distance <= count ? decoder->frames.items[count - distance] : 0;
        const uint32_t file_frame = decode_stack_frame(decoder, chunk->columns, caller);
        if (parents.failed || chunk_failed(chunk))
            return;
        decoder->failed |= !VEC_PUSH(&decoder->frames, file_frame);
    }
}

void listed_tables_decode(struct chunk *chunk, struct id_maps *ids)
{
    struct cursor *head = &chunk->columns[LISTED_HEAD];
    id_maps_enter_segment(ids, cursor_uleb(head));
    uint64_t string = cursor_uleb(head);
    const uint64_t first_thread = cursor_uleb(head);
    const uint64_t first_function = cursor_uleb(head);
    const uint64_t first_frame = cursor_uleb(head);
    const uint64_t first_stack = cursor_uleb(head);
    tables_decode_images(&chunk->columns[LISTED_IMAGES], ids);
    for (struct cursor *in = &chunk->columns[LISTED_STRINGS]; cursor_left(in); string++)
        id_maps_define(ids, &ids->strings, string, catalog_string(ids->catalog, cursor_until(in, 0)));
    decode_threads(chunk->columns, first_thread, ids);
    decode_functions(chunk, first_function, ids);
    struct stack_decoder decoder = {.callees.first_frame = first_frame, .next_frame = first_frame};
    decoder.failed = !VEC_EXTEND_TO(&decoder.callees.siblings, chunk->columns[LISTED_FRAME_FLAGS].size);
    read_stack_frames(&decoder, chunk);
    decode_frames(chunk, &decoder.callees, first_function, ids);
    tables_decode_late_names(&chunk->columns[LISTED_LATE_NAMES], ids);
    decode_lines(&chunk->columns[LISTED_LINES], ids);
    for (uint64_t i = 0; i < decoder.frames.count && !ids->catalog->failed; i++)
        id_maps_define_stack(ids, first_stack + i,
                             first_stack + i - cursor_uleb(&chunk->columns[LISTED_STACK_PARENTS]),
                             decoder.frames.items[i]);
    ids->catalog->failed |= decoder.failed;
    callees_free(&decoder.callees);
    VEC_FREE(&decoder.frames);
}
