#include "decode/runtime/java_frames.h"

#include "base/parse.h"
#include "decode/runtime/jit.h"

struct java_filter {
    struct stage_link link;
    struct java_watch watch;
    struct map results; /* by stack id */
    VEC(frame_id) frames;
};

enum role {
    ROLE_NATIVE,
    ROLE_RUNTIME,
    ROLE_TRAMPOLINE, /* from Java to a native method */
    ROLE_INTERPRETED,
    ROLE_COMPILED,
};

static bool is_runtime(const struct catalog *catalog, uint32_t id)
{
    const struct image *image = image_set_get(catalog->images, id);
    return image && art_is_library(image->identity.path);
}

static string_id name_of(const struct catalog *catalog, frame_id frame)
{
    return catalog->functions.items[catalog->frames.items[frame].function].name;
}

/* Of the frame at `index`, counted from the leaf; native past the root. */
static enum role role_at(const struct java_filter *filter, const struct catalog *catalog, size_t index)
{
    if (index >= filter->frames.count)
        return ROLE_NATIVE;
    const struct frame *frame = &catalog->frames.items[filter->frames.items[index]];
    const char *name = catalog_text(catalog, name_of(catalog, filter->frames.items[index]));
    if (frame->kind == FRAME_INTERPRETED || (name[0] && frame->kind == FRAME_JIT))
        return frame->kind == FRAME_JIT ? ROLE_COMPILED : ROLE_INTERPRETED;
    if (text_ends_with(name, "jni_trampoline"))
        return ROLE_TRAMPOLINE;
    return is_runtime(catalog, frame->image) ? ROLE_RUNTIME : ROLE_NATIVE;
}

static bool is_plumbing(enum role role)
{
    return role == ROLE_RUNTIME || role == ROLE_TRAMPOLINE;
}

/* Zeroes each run of the runtime's frames that touches a Java frame, except the native methods in it. */
static void strike_out_runtime(struct java_filter *filter, const struct catalog *catalog)
{
    enum role before = ROLE_NATIVE;
    for (size_t start = 0, end; start < filter->frames.count; start = end + 1) {
        for (end = start; is_plumbing(role_at(filter, catalog, end));)
            end++;
        const enum role after = role_at(filter, catalog, end);
        for (size_t i = start; i < end && (before >= ROLE_INTERPRETED || after >= ROLE_INTERPRETED); i++)
            if (role_at(filter, catalog, i + 1) != ROLE_TRAMPOLINE)
                filter->frames.items[i] = 0;
        before = after;
    }
}

static stack_id rebuild(const struct java_filter *filter, struct catalog *catalog, stack_id root)
{
    stack_id stack = root;
    string_id interpreted_caller = 0;
    for (size_t i = filter->frames.count; i-- > 0;) {
        const frame_id frame = filter->frames.items[i];
        if (!frame)
            continue;
        const enum role role = role_at(filter, catalog, i);
        if (role == ROLE_COMPILED && name_of(catalog, frame) == interpreted_caller)
            stack = catalog->stacks.items[stack].parent;
        interpreted_caller = role == ROLE_INTERPRETED ? name_of(catalog, frame) : 0;
        stack = catalog_stack(catalog, stack, frame);
    }
    return stack;
}

static stack_id shorten(struct java_filter *filter, struct catalog *catalog, stack_id stack)
{
    const stack_id known = map_get(&filter->results, stack);
    if (known)
        return known;
    filter->frames.count = 0;
    stack_id root = stack;
    for (; root >= CUT_LIMIT; root = catalog->stacks.items[root].parent)
        catalog->failed |= !VEC_PUSH(&filter->frames, catalog->stacks.items[root].frame);
    strike_out_runtime(filter, catalog);
    const stack_id result = rebuild(filter, catalog, root);
    catalog->failed |= result && !map_add(&filter->results, stack, result);
    return result;
}

bool java_runtime_is_present(struct java_watch *watch, const struct catalog *catalog)
{
    while (!watch->has_seen_runtime && watch->images_seen < image_set_count(catalog->images))
        watch->has_seen_runtime = is_runtime(catalog, ++watch->images_seen);
    return watch->has_seen_runtime;
}

static enum status accept_event(void *state, const struct event *event, struct error *error)
{
    struct java_filter *filter = state;
    struct catalog *catalog = filter->link.source->catalog;
    if (!java_runtime_is_present(&filter->watch, catalog) || catalog->failed)
        return sink_accept(&filter->link.next, event, error);
    struct event shorter = *event;
    stack_id *stack = event_stack_field(&shorter);
    if (stack && *stack >= CUT_LIMIT)
        *stack = shorten(filter, catalog, *stack);
    return sink_accept(&filter->link.next, &shorter, error);
}

static void release(void *state)
{
    struct java_filter *filter = state;
    VEC_FREE(&filter->frames);
    map_free(&filter->results);
}

const struct stage java_frames_stage = {sizeof(struct java_filter), .accept = accept_event,
                                        .release = release};
