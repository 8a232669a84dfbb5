/* The chunk that defines images, strings, threads, functions, frames and stacks. */
#include "decode/elf/symbols.h"
#include "decode/machine/naming.h"
#include "decode/trace/coding.h"

#include <inttypes.h>
#include <stdio.h>

enum table_column {
    TABLES_HEAD,
    TABLES_IMAGES,
    TABLES_STRINGS,
    TABLES_THREADS,
    TABLES_FUNCTION_IMAGES,
    TABLES_FUNCTION_NAMES,
    TABLES_FUNCTION_STARTS,
    TABLES_FUNCTION_SIZES,
    TABLES_FRAME_FUNCTIONS,
    TABLES_FRAME_FLAGS,
    TABLES_FRAME_OFFSETS,
    TABLES_LATE_NAMES,
    TABLES_STACK_PARENTS,
    TABLES_STACK_CODES,
    TABLES_STACK_FRAMES,
    TABLES_UNUSED,
    TABLES_LINES,
    TABLES_COLUMN_COUNT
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
enum {
    MAX_STACK_DEPTH = 1 << 16,
    MAX_MISSING_IMAGES = 1 << 16,
    MAX_MISSING_STACKS = 1 << 22 /* in damaged chunks, over a whole file */
};

/* The frames seen below each frame in this chunk, numbered as they first appear. A caller has few callees,
 * so that number is far smaller than a frame's id. */
struct callees {
    struct map counts;  /* caller -> how many */
    struct map entries; /* (caller, frame) -> number for the encoder, the reverse for the decoder */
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

void table_encoder_sync(struct table_encoder *encoder, const struct catalog *catalog)
{
    if (encoder->stacks && encoder->segment == catalog->segment)
        return;
    encoder->segment = catalog->segment;
    encoder->strings = encoder->functions = encoder->frames = encoder->threads = 1;
    encoder->stacks = CUT_LIMIT;
    encoder->lines = encoder->nameless_frames.count = 0;
    map_clear(&encoder->known_images);
}

void table_encoder_need_image(struct table_encoder *encoder, struct catalog *catalog, uint32_t image)
{
    if (!encoder->has_all_images && image_set_get(catalog->images, image) &&
        !map_get(&encoder->known_images, image))
        catalog->failed |=
            !map_add(&encoder->known_images, image, 1) || !VEC_PUSH(&encoder->new_images, image);
}

const uint32_t tables_numeric_columns = ~(1U << TABLES_IMAGES | 1U << TABLES_STRINGS);

void tables_copy_images(const struct chunk *chunk, struct buffer *columns)
{
    buffer_put(&columns[TABLES_IMAGES], chunk->columns[TABLES_IMAGES].data,
               chunk->columns[TABLES_IMAGES].size);
}

void table_encoder_free(struct table_encoder *encoder)
{
    map_free(&encoder->known_images);
    VEC_FREE(&encoder->new_images);
    VEC_FREE(&encoder->nameless_frames);
}

static void encode_image(struct image *image, struct buffer *out)
{
    const struct image_identity *identity = &image->identity;
    struct buffer entry = {0};
    buffer_uleb(&entry, image->id);
    buffer_uleb(&entry, identity->kind);
    buffer_uleb(&entry, identity->arch);
    buffer_uleb(&entry, identity->pid);
    buffer_uleb(&entry, identity->load_address);
    buffer_uleb(&entry, identity->code_offset);
    buffer_uleb(&entry, identity->variant);
    put_string(&entry, identity->path);
    put_bytes(&entry, (struct bytes){identity->build_id.bytes, identity->build_id.size});
    put_bytes(&entry, image->content);
    buffer_uleb(&entry, image_entry_offset(image));
    buffer_uleb(&entry, identity->fingerprint.layout);
    buffer_uleb(&entry, identity->fingerprint.code);
    buffer_uleb(&entry, identity->text_offset);
    put_bytes(out, buffer_bytes(&entry));
    out->failed |= entry.failed;
    buffer_free(&entry);
}

static void decode_image(struct cursor *images, struct id_maps *ids)
{
    struct cursor in = cursor_split(images, cursor_uleb(images));
    const uint64_t id = cursor_uleb(&in);
    const uint64_t kind = cursor_uleb(&in);
    struct image_identity identity = {.kind = kind < IMAGE_KIND_COUNT ? kind : IMAGE_JIT};
    identity.arch = arch_by_id(cursor_uleb(&in))->id;
    identity.pid = cursor_uleb(&in);
    identity.load_address = cursor_uleb(&in);
    identity.code_offset = cursor_uleb(&in);
    identity.variant = ids->first_variant + cursor_uleb(&in);
    identity.path = cursor_string(&in);
    struct cursor build_id = cursor_over(get_bytes(&in));
    identity.build_id.size = MIN_OF(build_id.size, sizeof identity.build_id.bytes);
    cursor_copy(&build_id, identity.build_id.bytes, identity.build_id.size);
    const struct bytes content = get_bytes(&in);
    const uint64_t entry_offset = cursor_uleb(&in);
    if (cursor_left(&in)) {
        identity.fingerprint.layout = cursor_uleb(&in);
        identity.fingerprint.code = cursor_uleb(&in);
    }
    identity.text_offset = cursor_left(&in) ? cursor_uleb(&in) : 0;
    if (in.failed || id == 0) {
        cursor_fail(images);
        return;
    }
    struct image *image = image_set_intern(ids->catalog->images, &identity);
    ids->catalog->failed |= !image || !map_set(&ids->images, id, image->id) ||
                            (content.size && !image->content.size && !image_supply_content(image, content));
    if (image)
        image->entry_offset = entry_offset;
}

/* An image whose definition was damaged gets a stand-in, which keeps its frames apart from others'. */
static uint32_t image_for(struct id_maps *ids, uint64_t file_id)
{
    const uint32_t known = map_get(&ids->images, file_id);
    if (known || !file_id || ids->images.count >= MAX_MISSING_IMAGES)
        return known;
    char path[48];
    snprintf(path, sizeof path, "[damaged %" PRIu64 "]", file_id);
    const struct image *image = image_set_intern(
        ids->catalog->images, &(struct image_identity){.path = path, .variant = ids->first_variant});
    ids->catalog->failed |= !image || !map_add(&ids->images, file_id, image->id);
    return image ? image->id : 0;
}

static void define(struct id_maps *ids, struct map *map, uint64_t file_id, uint32_t id)
{
    if (id)
        ids->catalog->failed |= !map_set(map, file_id, id);
}

static void encode_threads(const struct catalog *catalog, size_t first, struct buffer *columns)
{
    struct buffer *out = &columns[TABLES_THREADS];
    uint64_t last_tid = 0;
    for (size_t id = first; id < catalog->threads.count; id++) {
        const struct thread *thread = &catalog->threads.items[id];
        put_signed(out, thread->tid - last_tid);
        put_signed(out, (uint64_t)thread->tid - thread->pid);
        buffer_uleb(out, thread->name);
        buffer_uleb(out, thread->process_name);
        last_tid = thread->tid;
    }
}

static void decode_threads(struct cursor *columns, uint64_t id, struct id_maps *ids)
{
    struct cursor *in = &columns[TABLES_THREADS];
    for (uint32_t tid = 0; cursor_left(in); id++) {
        tid += get_signed(in);
        struct thread thread = {.tid = tid, .pid = tid - get_signed(in)};
        thread.name = map_get(&ids->strings, cursor_uleb(in));
        thread.process_name = map_get(&ids->strings, cursor_uleb(in));
        if (!in->failed)
            define(ids, &ids->threads, id, catalog_thread(ids->catalog, &thread));
    }
}

static void encode_functions(struct table_encoder *encoder, struct catalog *catalog, struct buffer *columns)
{
    uint64_t last_name = 0;
    for (size_t id = encoder->functions; id < catalog->functions.count; id++) {
        const struct function *function = &catalog->functions.items[id];
        table_encoder_need_image(encoder, catalog, function->image);
        buffer_uleb(&columns[TABLES_FUNCTION_IMAGES], (uint64_t)function->image << 1 | (function->name != 0));
        if (function->name) {
            put_signed(&columns[TABLES_FUNCTION_NAMES], function->name - last_name);
            last_name = function->name;
        }
        buffer_uleb(&columns[TABLES_FUNCTION_STARTS], function->start);
        buffer_uleb(&columns[TABLES_FUNCTION_SIZES], function->size);
    }
}

/* Instruction trace has no frames until it is decoded, so their names must be there to look up. */
static void add_as_symbol(struct catalog *catalog, const struct function *function)
{
    struct image *image = image_set_get(catalog->images, function->image);
    const struct symbol symbol = {catalog_text(catalog, function->name), function->start, function->size};
    catalog->failed |= image && !image_add_symbol(image, &symbol);
}

static void decode_functions(struct chunk *chunk, uint64_t id, struct id_maps *ids)
{
    struct cursor *columns = chunk->columns;
    const bool are_symbols = catalog_fact(ids->catalog, FACT_INSTRUCTION_TRACE);
    for (uint64_t last_name = 0; cursor_left(&columns[TABLES_FUNCTION_IMAGES]); id++) {
        const uint64_t image_and_flag = cursor_uleb(&columns[TABLES_FUNCTION_IMAGES]);
        struct function function = {.image = image_for(ids, image_and_flag >> 1)};
        if (image_and_flag & 1) {
            last_name += get_signed(&columns[TABLES_FUNCTION_NAMES]);
            function.name = map_get(&ids->strings, last_name);
        }
        function.start = cursor_uleb(&columns[TABLES_FUNCTION_STARTS]);
        function.size = cursor_uleb(&columns[TABLES_FUNCTION_SIZES]);
        if (chunk_failed(chunk))
            return;
        define(ids, &ids->functions, id, catalog_function(ids->catalog, &function));
        if (are_symbols)
            add_as_symbol(ids->catalog, &function);
    }
}

static void encode_frames(struct table_encoder *encoder, struct catalog *catalog,
                          const struct callees *callees, struct buffer *columns)
{
    uint64_t next_function = encoder->functions;
    for (frame_id id = encoder->frames; id < catalog->frames.count; id++) {
        const struct frame *frame = &catalog->frames.items[id];
        const struct function *function = &catalog->functions.items[frame->function];
        const uint64_t other_image = frame->image != function->image ? frame->image : 0;
        table_encoder_need_image(encoder, catalog, frame->image);
        uint64_t code = frame->function ? FUNCTION_BY_ID + (uint64_t)frame->function : FUNCTION_NONE;
        const size_t index = id - encoder->frames;
        const frame_id sibling = index < callees->siblings.count ? callees->siblings.items[index] : 0;
        if (sibling && frame->function && catalog->frames.items[sibling].function == frame->function)
            code = FUNCTION_OF_SIBLING;
        if (frame->function == next_function)
            code = FUNCTION_NEXT;
        next_function = MAX_OF(next_function, frame->function + UINT64_C(1));
        buffer_uleb(&columns[TABLES_FRAME_FUNCTIONS], code);
        buffer_uleb(&columns[TABLES_FRAME_FLAGS],
                    (other_image << FRAME_KIND_BITS | frame->kind) << FRAME_KIND_SHIFT | frame->is_return);
        buffer_uleb(&columns[TABLES_FRAME_OFFSETS], frame->offset - function->start);
        if (!frame->function && frame->image)
            catalog->failed |= !VEC_PUSH(&encoder->nameless_frames, id);
    }
}

/* Each sibling gives way to its frame's own function id, where later frames find it. */
static void decode_frames(struct chunk *chunk, struct callees *callees, uint64_t next_function,
                          struct id_maps *ids)
{
    struct cursor *columns = chunk->columns;
    const unsigned kind_bits = ids->version == 1 ? 1 : FRAME_KIND_BITS;
    uint32_t *slots = callees->siblings.items;
    for (size_t index = 0; index < callees->siblings.count && cursor_left(&columns[TABLES_FRAME_FUNCTIONS]);
         index++) {
        const uint64_t code = cursor_uleb(&columns[TABLES_FRAME_FUNCTIONS]);
        const uint64_t flags = cursor_uleb(&columns[TABLES_FRAME_FLAGS]);
        const uint64_t offset = cursor_uleb(&columns[TABLES_FRAME_OFFSETS]);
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
        if (code != FUNCTION_NONE) {
            next_function = MAX_OF(next_function, file_function + 1);
            frame.function = map_get(&ids->functions, file_function);
            if (!frame.function)
                continue;
        }
        const struct function *function = &ids->catalog->functions.items[frame.function];
        const uint64_t other_image = flags >> (FRAME_KIND_SHIFT + kind_bits);
        frame.image = other_image ? image_for(ids, other_image) : function->image;
        frame.offset = function->start + offset;
        if (ids->version == 1)
            frame.kind =
                frame_kind_of(image_set_get(ids->catalog->images, frame.image), frame.kind == FRAME_KERNEL);
        define(ids, &ids->frames, callees->first_frame + index, catalog_frame(ids->catalog, &frame));
    }
}

/* A JIT may write a function's name only after the function has run. */
static void find_late_names(const struct table_encoder *encoder, struct catalog *catalog)
{
    image_set_expire_jit_names(catalog->images);
    VEC_EACH (id, &encoder->nameless_frames) {
        struct frame *frame = &catalog->frames.items[*id];
        if (!frame->function && frame->kind == FRAME_JIT)
            frame->function = catalog_function_at(catalog, frame);
        catalog_keep_jit_line(catalog, *id);
    }
}

static void encode_late_names(struct table_encoder *encoder, const struct catalog *catalog,
                              struct buffer *out)
{
    size_t kept = 0;
    VEC_EACH (id, &encoder->nameless_frames) {
        const function_id function = catalog->frames.items[*id].function;
        if (function) {
            buffer_uleb(out, *id);
            buffer_uleb(out, function);
        } else {
            encoder->nameless_frames.items[kept++] = *id;
        }
    }
    encoder->nameless_frames.count = kept;
}

static void decode_late_names(struct cursor *in, struct id_maps *ids)
{
    while (cursor_left(in)) {
        const frame_id frame = map_get(&ids->frames, cursor_uleb(in));
        const function_id function = map_get(&ids->functions, cursor_uleb(in));
        if (frame && function)
            ids->catalog->frames.items[frame].function = function;
    }
}

static void encode_lines(struct table_encoder *encoder, const struct catalog *catalog, struct buffer *out)
{
    for (; encoder->lines < catalog->lines.count; encoder->lines++) {
        const struct frame_line *line = &catalog->lines.items[encoder->lines];
        buffer_uleb(out, line->frame);
        buffer_uleb(out, line->file);
        buffer_uleb(out, line->line);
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

static void encode_stacks(const struct table_encoder *encoder, struct catalog *catalog,
                          struct callees *callees, struct buffer *columns)
{
    uint64_t next_frame = encoder->frames;
    for (size_t id = encoder->stacks; id < catalog->stacks.count; id++) {
        const struct stack *stack = &catalog->stacks.items[id];
        const frame_id caller =
            stack->parent >= encoder->stacks ? catalog->stacks.items[stack->parent].frame : 0;
        const uint64_t key = callee_key(caller, stack->frame);
        const uint32_t number = map_get(&callees->entries, key);
        buffer_uleb(&columns[TABLES_STACK_PARENTS], id - stack->parent);
        if (number) {
            buffer_uleb(&columns[TABLES_STACK_CODES], CODE_FIRST_CALLEE + number - 1);
            continue;
        }
        buffer_uleb(&columns[TABLES_STACK_CODES],
                    stack->frame == next_frame ? CODE_NEXT_FRAME : CODE_LISTED_FRAME);
        if (stack->frame != next_frame)
            buffer_uleb(&columns[TABLES_STACK_FRAMES], stack->frame);
        const bool is_next = stack->frame == next_frame;
        next_frame = MAX_OF(next_frame, stack->frame + UINT64_C(1));
        if (caller) {
            const uint32_t added = callees_add(callees, caller, stack->frame, is_next);
            catalog->failed |= !added || !map_add(&callees->entries, key, added);
        }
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
    const uint64_t code = cursor_uleb(&columns[TABLES_STACK_CODES]);
    if (code >= CODE_FIRST_CALLEE)
        return map_get(&decoder->callees.entries, callee_key(caller, code - CODE_FIRST_CALLEE + 1));
    const uint32_t frame =
        code == CODE_NEXT_FRAME ? decoder->next_frame : cursor_uleb(&columns[TABLES_STACK_FRAMES]);
    decoder->next_frame = MAX_OF(decoder->next_frame, frame + UINT64_C(1));
    if (caller) {
        const uint32_t added = callees_add(&decoder->callees, caller, frame, code == CODE_NEXT_FRAME);
        decoder->failed |=
            !added || (frame && !map_add(&decoder->callees.entries, callee_key(caller, added), frame));
    }
    return frame;
}

static void define_stack(struct id_maps *ids, uint64_t file_id, stack_id parent, frame_id frame)
{
    struct catalog *catalog = ids->catalog;
    const uint64_t gap = file_id - MIN_OF(file_id, MAX_OF(ids->stacks.count, CUT_LIMIT));
    if (gap > MAX_MISSING_STACKS - ids->missing_stacks)
        return;
    ids->missing_stacks += gap;
    if (VEC_EXTEND_TO(&ids->stacks, file_id + 1))
        ids->stacks.items[file_id] =
            (struct known_stack){catalog_stack(catalog, parent, frame), catalog->frames.items[frame].offset};
    else
        catalog->failed = true;
}

/* This needs no definitions, and comes before the frames', which refer to siblings. */
static void read_stack_frames(struct stack_decoder *decoder, struct chunk *chunk)
{
    struct cursor parents = chunk->columns[TABLES_STACK_PARENTS];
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

static void define_stacks(const struct stack_decoder *decoder, struct chunk *chunk, uint64_t id,
                          struct id_maps *ids)
{
    struct catalog *catalog = ids->catalog;
    for (size_t i = 0; i < decoder->frames.count && !catalog->failed; i++, id++) {
        /* Without its frame a stack stays undefined, so those below it are marked as cut there. */
        const frame_id frame = map_get(&ids->frames, decoder->frames.items[i]);
        const stack_id parent =
            id_maps_stack(ids, id - cursor_uleb(&chunk->columns[TABLES_STACK_PARENTS])).id;
        if (frame && catalog->stacks.items[parent].depth < MAX_STACK_DEPTH)
            define_stack(ids, id, parent, frame);
    }
}

static bool has_news(const struct table_encoder *encoder, const struct catalog *catalog)
{
    return encoder->strings < catalog->strings.count || encoder->threads < catalog->threads.count ||
           encoder->functions < catalog->functions.count || encoder->frames < catalog->frames.count ||
           encoder->stacks < catalog->stacks.count || encoder->new_images.count;
}

size_t tables_encode(struct table_encoder *encoder, struct catalog *catalog, struct buffer *columns)
{
    catalog_name_frames(catalog);
    find_late_names(encoder, catalog);
    encode_late_names(encoder, catalog, &columns[TABLES_LATE_NAMES]);
    if (!has_news(encoder, catalog) && !columns[TABLES_LATE_NAMES].size)
        return 0;
    const size_t head[] = {encoder->segment,   encoder->strings, encoder->threads,
                           encoder->functions, encoder->frames,  encoder->stacks};
    for (size_t i = 0; i < COUNT_OF(head); i++)
        buffer_uleb(&columns[TABLES_HEAD], head[i]);
    for (size_t id = encoder->strings; id < catalog->strings.count; id++)
        put_string(&columns[TABLES_STRINGS], catalog->strings.items[id]);
    encode_threads(catalog, encoder->threads, columns);
    encode_functions(encoder, catalog, columns);
    struct callees callees = {.first_frame = encoder->frames};
    catalog->failed |= !VEC_EXTEND_TO(&callees.siblings, catalog->frames.count - encoder->frames);
    encode_stacks(encoder, catalog, &callees, columns);
    encode_frames(encoder, catalog, &callees, columns);
    callees_free(&callees);
    encode_lines(encoder, catalog, &columns[TABLES_LINES]);
    VEC_EACH (id, &encoder->new_images) {
        struct image *image = image_set_get(catalog->images, *id);
        image_find_file(image);
        encode_image(image, &columns[TABLES_IMAGES]);
    }

    encoder->new_images.count = 0;
    encoder->strings = catalog->strings.count;
    encoder->threads = catalog->threads.count;
    encoder->functions = catalog->functions.count;
    encoder->frames = catalog->frames.count;
    encoder->stacks = catalog->stacks.count;
    return TABLES_COLUMN_COUNT;
}

void tables_decode(struct chunk *chunk, struct id_maps *ids)
{
    struct cursor *head = &chunk->columns[TABLES_HEAD];
    id_maps_enter_segment(ids, cursor_uleb(head));
    uint64_t string = cursor_uleb(head);
    const uint64_t first_thread = cursor_uleb(head);
    const uint64_t first_function = cursor_uleb(head);
    const uint64_t first_frame = cursor_uleb(head);
    const uint64_t first_stack = cursor_uleb(head);
    while (cursor_left(&chunk->columns[TABLES_IMAGES]))
        decode_image(&chunk->columns[TABLES_IMAGES], ids);
    for (struct cursor *in = &chunk->columns[TABLES_STRINGS]; cursor_left(in); string++)
        define(ids, &ids->strings, string, catalog_string(ids->catalog, cursor_until(in, 0)));
    decode_threads(chunk->columns, first_thread, ids);
    decode_functions(chunk, first_function, ids);
    struct stack_decoder decoder = {.callees.first_frame = first_frame, .next_frame = first_frame};
    decoder.failed = !VEC_EXTEND_TO(&decoder.callees.siblings, chunk->columns[TABLES_FRAME_FLAGS].size);
    read_stack_frames(&decoder, chunk);
    decode_frames(chunk, &decoder.callees, first_function, ids);
    decode_late_names(&chunk->columns[TABLES_LATE_NAMES], ids);
    decode_lines(&chunk->columns[TABLES_LINES], ids);
    define_stacks(&decoder, chunk, first_stack, ids);
    ids->catalog->failed |= decoder.failed;
    callees_free(&decoder.callees);
    VEC_FREE(&decoder.frames);
}

static void free_segment(struct id_maps *ids)
{
    map_free(&ids->strings);
    map_free(&ids->functions);
    map_free(&ids->frames);
    VEC_FREE(&ids->stacks);
    map_free(&ids->threads);
}

void id_maps_enter_segment(struct id_maps *ids, uint64_t segment)
{
    if (segment != ids->segment)
        free_segment(ids);
    ids->segment = segment;
}

void id_maps_free(struct id_maps *ids)
{
    free_segment(ids);
    map_free(&ids->images);
    map_free(&ids->event_types);
}
