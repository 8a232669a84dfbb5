#include "decode/machine/stack_builder.h" /* HOT FILE: the build compiles it for speed. */

#include "decode/machine/naming.h"

static inline struct frame unnamed_frame(const struct mapping *mapping, uint64_t address, bool is_return,
                                         bool is_kernel)
{
    const struct image *image = mapping ? mapping->image : NULL;
    return (struct frame){image ? mapping_offset_of(mapping, address) : address, image ? image->id : 0, 0,
                          is_return, frame_kind_of(image, is_kernel)};
}

struct frame frame_at(struct catalog *catalog, const struct mapping *mapping, uint64_t address,
                      bool is_return, bool is_kernel)
{
    struct frame frame = unnamed_frame(mapping, address, is_return, is_kernel);
    if (frame.kind == FRAME_JIT)
        frame.function = catalog_function_at(catalog, &frame);
    return frame;
}

stack_id stack_builder_start(struct stack_builder *builder, const struct catalog *catalog,
                             enum cut_reason cut)
{
    if (builder->segment != catalog->segment || builder->root != cut)
        builder->walk = builder->path.count = 0;
    builder->segment = catalog->segment;
    builder->root = cut;
    builder->depth = 0;
    return builder->root;
}

static bool same_frame(const struct frame *a, const struct frame *b)
{
    return a->offset == b->offset && a->image == b->image && a->function == b->function &&
           a->is_return == b->is_return && a->kind == b->kind;
}

stack_id stack_builder_push(struct stack_builder *builder, struct catalog *catalog, const struct frame *frame)
{
    const size_t depth = builder->depth;
    if (depth == builder->path.count || !same_frame(&builder->path.items[depth].frame, frame)) {
        const stack_id parent = depth ? builder->path.items[depth - 1].stack : builder->root;
        const size_t known_frames = catalog->frames.count;
        const frame_id id = catalog_frame(catalog, frame);
        if (frame->kind == FRAME_JIT && id == known_frames)
            catalog_keep_jit_line(catalog, id);
        const stack_id stack = catalog_stack(catalog, parent, id);
        builder->path.count = depth;
        builder->walk = 0;
        if (!VEC_PUSH(&builder->path, (struct stack_step){*frame, stack})) {
            catalog->failed = true;
            return parent;
        }
    }
    return builder->path.items[builder->depth++].stack;
}

/* How many of the outer frames are the last stack's. It stops at JIT code, which must be named to tell. */
static size_t shared_depth(const struct stack_builder *builder, const struct unwind_result *unwound)
{
    const size_t most = MIN_OF(builder->path.count, unwound->count);
    const size_t known =
        builder->walk && builder->walk + 1 == unwound->number ? MIN_OF(unwound->repeated, most) : 0;
    const struct unwound_frame *found = unwound->frames + unwound->count - known;
    const struct mapping *mapping = NULL;
    struct frame at_zero = unnamed_frame(NULL, 0, false, false); /* what address 0 would be in that mapping */
    for (size_t depth = known; depth < most; depth++) {
        if ((--found)->mapping != mapping) {
            mapping = found->mapping;
            at_zero = unnamed_frame(mapping, 0, false, false);
        }
        const struct frame *last = &builder->path.items[depth].frame;
        if (last->offset != at_zero.offset + found->address || last->image != at_zero.image ||
            last->is_return != found->is_return || last->kind != at_zero.kind || last->function ||
            at_zero.kind == FRAME_JIT)
            return depth;
    }
    return most;
}

stack_id stack_builder_start_unwound(struct stack_builder *builder, struct catalog *catalog,
                                     const struct unwind_result *unwound)
{
    stack_builder_start(builder, catalog, unwound->cut);
    builder->depth = shared_depth(builder, unwound);
    stack_id stack = builder->depth ? builder->path.items[builder->depth - 1].stack : builder->root;
    const size_t new_count = unwound->count - builder->depth;
    for (const struct unwound_frame *found = unwound->frames; found < unwound->frames + new_count; found++) {
        const struct frame frame = unnamed_frame(found->mapping, found->address, found->is_return, false);
        catalog_prefetch_frame(catalog, &frame);
    }
    for (size_t i = new_count; i-- > 0;) {
        const struct unwound_frame *found = &unwound->frames[i];
        const struct frame frame = frame_at(catalog, found->mapping, found->address, found->is_return, false);
        stack = stack_builder_push(builder, catalog, &frame);
    }
    builder->walk = unwound->number;
    return stack;
}
