/* The stacks and frames of a chunk of tables. A stack's frame is told in two steps: the function that its
 * caller has called, which seldom changes, and then one of that function's few frames. */
#include "decode/trace/recent_lists.h"
#include "decode/trace/tables.h"

enum {
    FLAG_KIND_SHIFT = 1,
    FLAG_KIND_BITS = 3,
    FLAG_IMAGE_SHIFT = 4,
    TARGET_IS_OLD_FRAME = 1, /* otherwise it is a function; the rest is the id */
    CODE_NEXT_FRAME = 0,
    CODE_LISTED_FRAME = 1 /* a place in the list is added to this */
};

/* What a stack's coding needs to know of its parent. Ids are the file's. */
struct coded_stack {
    uint32_t frame;
    uint32_t function;
    enum frame_kind kind; /* of the last frame that this stack or one above it has defined */
};

/* What the encoder and the decoder both keep. */
struct stack_model {
    struct recent_lists lists;
    VEC(struct coded_stack) stacks; /* of this chunk */
    uint32_t next_frame;
    bool failed;
};

static struct coded_stack parent_of_next(const struct stack_model *model, uint64_t distance)
{
    const size_t count = model->stacks.count;
    return distance && distance <= count ? model->stacks.items[count - distance] : (struct coded_stack){0};
}

static uint32_t targets_of(struct stack_model *model, uint32_t caller)
{
    return recent_list_of(&model->lists, (uint64_t)caller << 2);
}

/* A function's leaves and its calls are apart. */
static uint32_t frames_of(struct stack_model *model, uint32_t function, bool is_leaf)
{
    return recent_list_of(&model->lists, (uint64_t)function << 2 | 2 | is_leaf);
}

static void finish_model(struct stack_model *model, struct catalog *catalog)
{
    catalog->failed |= model->failed || model->lists.failed;
    recent_lists_free(&model->lists);
    VEC_FREE(&model->stacks);
}

struct stack_encoder {
    struct stack_model model;
    struct table_encoder *tables;
    struct catalog *catalog;
    struct buffer *columns;
    frame_id last_loose_frame;
};

static void encode_frame(struct stack_encoder *encoder, frame_id id, bool is_leaf,
                         enum frame_kind likely_kind, struct buffer *flags, struct buffer *offsets)
{
    struct catalog *catalog = encoder->catalog;
    const struct frame *frame = &catalog->frames.items[id];
    const struct function *function = &catalog->functions.items[frame->function];
    const uint64_t other_image = frame->image != function->image ? frame->image : 0;
    table_encoder_need_image(encoder->tables, catalog, frame->image);
    buffer_uleb(flags, other_image << FLAG_IMAGE_SHIFT | (frame->kind ^ likely_kind) << FLAG_KIND_SHIFT |
                           (frame->is_return == is_leaf));
    buffer_uleb(offsets, frame->offset - function->start);
    if (!frame->function && frame->image)
        catalog->failed |= !VEC_PUSH(&encoder->tables->nameless_frames, id);
}

/* The frame as the file has it: with the file's ids, and an offset from its function's start. */
static struct frame decode_frame(uint32_t function, bool is_leaf, enum frame_kind likely_kind,
                                 struct cursor *flags, struct cursor *offsets)
{
    const uint64_t code = cursor_uleb(flags);
    return (struct frame){.offset = cursor_uleb(offsets),
                          .image = code >> FLAG_IMAGE_SHIFT,
                          .function = function,
                          .is_return = (code & 1) == is_leaf,
                          .kind = bit_field(code, FLAG_KIND_SHIFT, FLAG_KIND_BITS) ^ likely_kind};
}

static uint32_t function_of(const struct stack_encoder *encoder, frame_id id)
{
    return table_encoder_function(encoder->tables, encoder->catalog->frames.items[id].function);
}

/* Defines the frames before `end` that no stack has come to in their turn, such as those of branch records.
 */
static void encode_loose_frames(struct stack_encoder *encoder, frame_id end)
{
    struct buffer *out = &encoder->columns[TABLES_LOOSE_FRAMES];
    for (frame_id id; (id = encoder->model.next_frame) < end; encoder->model.next_frame++) {
        buffer_uleb(out, id - encoder->last_loose_frame);
        buffer_uleb(out, function_of(encoder, id));
        encode_frame(encoder, id, true, FRAME_NATIVE, out, out);
        encoder->last_loose_frame = id;
    }
}

static void decode_loose_frames(struct cursor *in, struct id_maps *ids)
{
    for (uint32_t id = 0; cursor_left(in);) {
        id += cursor_uleb(in);
        const struct frame frame = decode_frame(cursor_uleb(in), true, FRAME_NATIVE, in, in);
        if (!in->failed)
            id_maps_define_frame(ids, id, frame);
    }
}

static void encode_target(struct stack_encoder *encoder, struct coded_stack parent, uint32_t target)
{
    struct recent_lists *lists = &encoder->model.lists;
    const uint32_t list = targets_of(&encoder->model, parent.frame);
    const unsigned length = recent_length(lists, list);
    const unsigned place = recent_find(lists, list, target);
    if (length)
        buffer_uleb(&encoder->columns[TABLES_TARGET_PLACES + length - 1], place);
    if (place)
        return;
    recent_push(lists, list, target);
    if (target & TARGET_IS_OLD_FRAME) {
        buffer_uleb(&encoder->columns[TABLES_NEW_TARGETS], 0);
        buffer_uleb(&encoder->columns[TABLES_LISTED_FRAMES], target >> 1);
    } else {
        buffer_uleb(&encoder->columns[TABLES_NEW_TARGETS],
                    1 + signed_code((uint64_t)(target >> 1) - parent.function));
    }
}

static uint32_t decode_target(struct stack_model *model, struct cursor *columns, struct coded_stack parent)
{
    const uint32_t list = targets_of(model, parent.frame);
    const unsigned length = recent_length(&model->lists, list);
    const uint64_t place = length ? cursor_uleb(&columns[TABLES_TARGET_PLACES + length - 1]) : 0;
    uint32_t target = 0;
    if (place) {
        if (!recent_take(&model->lists, list, place, &target))
            cursor_fail(&columns[TABLES_NEW_TARGETS]);
        return target;
    }
    const uint64_t code = cursor_uleb(&columns[TABLES_NEW_TARGETS]);
    target = code ? (parent.function + signed_value(code - 1)) << 1
                  : cursor_uleb(&columns[TABLES_LISTED_FRAMES]) << 1 | TARGET_IS_OLD_FRAME;
    recent_push(&model->lists, list, target);
    return target;
}

static void encode_frame_in_function(struct stack_encoder *encoder, struct coded_stack *stack, bool is_leaf)
{
    struct stack_model *model = &encoder->model;
    struct buffer *columns = encoder->columns;
    const uint32_t list = frames_of(model, stack->function, is_leaf);
    struct buffer *codes = &columns[TABLES_FRAME_PLACES + recent_length(&model->lists, list)];
    const unsigned place = recent_find(&model->lists, list, stack->frame);
    const bool is_listed = !place && stack->frame != model->next_frame;
    buffer_uleb(codes, place || is_listed ? CODE_LISTED_FRAME + place : CODE_NEXT_FRAME);
    if (place)
        return;
    recent_push(&model->lists, list, stack->frame);
    if (is_listed)
        put_signed(&columns[TABLES_LISTED_FRAMES], (uint64_t)stack->frame - model->next_frame);
    if (stack->frame < model->next_frame)
        return;
    encode_loose_frames(encoder, stack->frame);
    encode_frame(encoder, model->next_frame++, is_leaf, stack->kind, &columns[TABLES_FRAME_FLAGS],
                 &columns[is_leaf ? TABLES_LEAF_OFFSETS : TABLES_RETURN_OFFSETS]);
    stack->kind = encoder->catalog->frames.items[stack->frame].kind;
}

static void decode_frame_in_function(struct stack_model *model, struct chunk *chunk,
                                     struct coded_stack *stack, bool is_leaf, struct id_maps *ids)
{
    struct cursor *columns = chunk->columns;
    const uint32_t list = frames_of(model, stack->function, is_leaf);
    struct cursor *codes = &columns[TABLES_FRAME_PLACES + recent_length(&model->lists, list)];
    const uint64_t code = cursor_uleb(codes);
    if (code > CODE_LISTED_FRAME) {
        if (!recent_take(&model->lists, list, code - CODE_LISTED_FRAME, &stack->frame))
            cursor_fail(codes);
        return;
    }
    stack->frame =
        model->next_frame + (code == CODE_LISTED_FRAME ? get_signed(&columns[TABLES_LISTED_FRAMES]) : 0);
    recent_push(&model->lists, list, stack->frame);
    if (stack->frame < model->next_frame)
        return;
    model->next_frame = stack->frame + 1;
    const struct frame frame =
        decode_frame(stack->function, is_leaf, stack->kind, &columns[TABLES_FRAME_FLAGS],
                     &columns[is_leaf ? TABLES_LEAF_OFFSETS : TABLES_RETURN_OFFSETS]);
    stack->kind = frame.kind;
    if (!chunk_failed(chunk))
        id_maps_define_frame(ids, stack->frame, frame);
}

static void encode_stack(struct stack_encoder *encoder, stack_id id, bool is_leaf)
{
    const struct stack *stack = &encoder->catalog->stacks.items[id];
    const struct coded_stack parent = parent_of_next(&encoder->model, id - stack->parent);
    const bool is_old = stack->frame < encoder->tables->frames;
    struct coded_stack coded = {stack->frame, is_old ? parent.function : function_of(encoder, stack->frame),
                                parent.kind};
    encode_target(encoder, parent, is_old ? coded.frame << 1 | TARGET_IS_OLD_FRAME : coded.function << 1);
    if (!is_old)
        encode_frame_in_function(encoder, &coded, is_leaf);
    encoder->model.failed |= !VEC_PUSH(&encoder->model.stacks, coded);
}

/* Gives the file's id of the stack's frame. */
static uint32_t decode_stack(struct stack_model *model, struct chunk *chunk, uint64_t distance, bool is_leaf,
                             struct id_maps *ids)
{
    struct coded_stack coded = parent_of_next(model, distance);
    const uint32_t target = decode_target(model, chunk->columns, coded);
    if (target & TARGET_IS_OLD_FRAME) {
        coded.frame = target >> 1;
    } else {
        coded.function = target >> 1;
        decode_frame_in_function(model, chunk, &coded, is_leaf, ids);
    }
    model->failed |= !VEC_PUSH(&model->stacks, coded);
    return coded.frame;
}

void stacks_encode(struct table_encoder *tables, struct catalog *catalog, struct buffer *columns)
{
    struct stack_encoder encoder = {{.next_frame = tables->frames}, tables, catalog, columns, 0};
    const struct stack *stacks = catalog->stacks.items;
    for (size_t id = tables->stacks, end; id < catalog->stacks.count && !encoder.model.failed;) {
        for (end = id + 1; end < catalog->stacks.count && stacks[end].parent == end - 1;)
            end++;
        buffer_uleb(&columns[TABLES_RUN_PARENTS], id - stacks[id].parent);
        buffer_uleb(&columns[TABLES_RUN_LENGTHS], end - id);
        for (; id < end; id++)
            encode_stack(&encoder, id, id + 1 == end);
    }
    encode_loose_frames(&encoder, catalog->frames.count);
    finish_model(&encoder.model, catalog);
}

void stacks_decode(struct chunk *chunk, uint32_t first_frame, uint64_t first_stack, struct id_maps *ids)
{
    struct stack_model model = {.next_frame = first_frame};
    decode_loose_frames(&chunk->columns[TABLES_LOOSE_FRAMES], ids);
    for (uint64_t id = first_stack; cursor_left(&chunk->columns[TABLES_RUN_PARENTS]);) {
        uint64_t distance = cursor_uleb(&chunk->columns[TABLES_RUN_PARENTS]);
        for (uint64_t left = cursor_uleb(&chunk->columns[TABLES_RUN_LENGTHS]); left;
             left--, id++, distance = 1) {
            const uint32_t frame = decode_stack(&model, chunk, distance, left == 1, ids);
            if (chunk_failed(chunk) || model.failed || model.lists.failed || ids->catalog->failed)
                break;
            id_maps_define_stack(ids, id, id - distance, frame);
        }
    }
    finish_model(&model, ids->catalog);
}
