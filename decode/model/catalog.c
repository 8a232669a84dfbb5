#include "decode/model/catalog.h" /* HOT FILE: the build compiles it for speed. */

#include "base/parse.h"

#include <inttypes.h>
#include <stdio.h>

enum status catalog_init(struct catalog *catalog, const struct image_search *search, struct error *error)
{
    *catalog = (struct catalog){.images = image_set_create(search)};
    if (!catalog->images || !VEC_PUSH(&catalog->strings, "") || !VEC_EXTEND_TO(&catalog->functions, 1) ||
        !VEC_EXTEND_TO(&catalog->frames, 1) || !VEC_EXTEND_TO(&catalog->threads, 1) ||
        !VEC_EXTEND_TO(&catalog->stacks, CUT_LIMIT))
        return FAIL_NO_MEMORY(error);
    for (stack_id root = 0; root < CUT_LIMIT; root++)
        catalog->stacks.items[root].cut = root;
    return STATUS_OK;
}

static void free_indexes(struct catalog *catalog)
{
    map_free(&catalog->string_index);
    map_free(&catalog->function_index);
    map_free(&catalog->frame_index);
    map_free(&catalog->stack_index);
    map_free(&catalog->thread_index);
    arena_free(&catalog->string_memory);
}

void catalog_free(struct catalog *catalog)
{
    free_indexes(catalog);
    VEC_FREE(&catalog->strings);
    VEC_FREE(&catalog->functions);
    VEC_FREE(&catalog->frames);
    VEC_FREE(&catalog->stacks);
    VEC_FREE(&catalog->threads);
    VEC_FREE(&catalog->event_types);
    VEC_FREE(&catalog->facts);
    arena_free(&catalog->lasting_memory);
    if (catalog->images)
        image_set_destroy(catalog->images);
    catalog->images = NULL;
}

void catalog_restart(struct catalog *catalog)
{
    free_indexes(catalog);
    catalog->strings.count = catalog->functions.count = catalog->frames.count = catalog->threads.count = 1;
    catalog->stacks.count = CUT_LIMIT;
    catalog->named_frames = 0;
    catalog->generation++;
}

/* The id of the entry that was just pushed, making the table `count` long. */
static uint32_t index_newest(struct catalog *catalog, bool pushed, struct map *index, uint64_t key,
                             size_t count)
{
    if (pushed && count < UINT32_MAX && map_add(index, key, count - 1))
        return count - 1;
    catalog->failed = true;
    return 0;
}

string_id catalog_string(struct catalog *catalog, struct bytes text)
{
    struct cursor cursor = cursor_over(text);
    text = cursor_until(&cursor, 0);
    if (text.size == 0)
        return 0;
    struct map_probe probe = map_probe(&catalog->string_index, hash_bytes(text));
    for (string_id id; (id = map_next(&catalog->string_index, &probe));)
        if (text_is(text, catalog_text(catalog, id)))
            return id;
    const char *copy = arena_copy(&catalog->string_memory, text);
    const bool pushed = copy && VEC_PUSH(&catalog->strings, copy);
    return index_newest(catalog, pushed, &catalog->string_index, probe.key, catalog->strings.count);
}

function_id catalog_function(struct catalog *catalog, const struct function *function)
{
    const uint64_t key = hash_pair((uint64_t)function->image << 32 | function->name, function->start);
    struct map_probe probe = map_probe(&catalog->function_index, key);
    for (function_id id; (id = map_next(&catalog->function_index, &probe));) {
        const struct function *known = &catalog->functions.items[id];
        if (known->image == function->image && known->name == function->name &&
            known->start == function->start)
            return id;
    }
    const bool pushed = VEC_PUSH(&catalog->functions, *function);
    return index_newest(catalog, pushed, &catalog->function_index, key, catalog->functions.count);
}

static bool is_reused_address(const struct catalog *catalog, const struct frame *known,
                              const struct frame *frame)
{
    if (!known->function || !frame->function || known->function == frame->function)
        return false;
    const struct image *image = image_set_get(catalog->images, frame->image);
    return image && image->identity.kind == IMAGE_JIT;
}

frame_id catalog_frame(struct catalog *catalog, const struct frame *frame)
{
    const uint64_t key = frame->offset ^ (uint64_t)frame->image << 40;
    struct map_probe probe = map_probe(&catalog->frame_index, key);
    for (frame_id id; (id = map_next(&catalog->frame_index, &probe));) {
        struct frame *known = &catalog->frames.items[id];
        if (known->offset != frame->offset || known->image != frame->image ||
            known->is_return != frame->is_return || known->is_kernel != frame->is_kernel ||
            is_reused_address(catalog, known, frame))
            continue;
        if (!known->function)
            known->function = frame->function;
        return id;
    }
    const bool pushed = VEC_PUSH(&catalog->frames, *frame);
    return index_newest(catalog, pushed, &catalog->frame_index, key, catalog->frames.count);
}

stack_id catalog_stack(struct catalog *catalog, stack_id parent, frame_id frame)
{
    const uint64_t key = (uint64_t)parent << 32 | frame;
    const stack_id known = map_get(&catalog->stack_index, key);
    if (known)
        return known;
    const struct stack above = catalog->stacks.items[parent];
    const bool pushed = VEC_PUSH(&catalog->stacks, (struct stack){parent, frame, above.depth + 1, above.cut});
    return index_newest(catalog, pushed, &catalog->stack_index, key, catalog->stacks.count);
}

thread_id catalog_thread(struct catalog *catalog, const struct thread *thread)
{
    const uint64_t key = hash_bytes((struct bytes){(const uint8_t *)thread, sizeof *thread});
    struct map_probe probe = map_probe(&catalog->thread_index, key);
    for (thread_id id; (id = map_next(&catalog->thread_index, &probe));)
        if (memcmp(&catalog->threads.items[id], thread, sizeof *thread) == 0)
            return id;
    const bool pushed = VEC_PUSH(&catalog->threads, *thread);
    return index_newest(catalog, pushed, &catalog->thread_index, key, catalog->threads.count);
}

static const char *keep(struct catalog *catalog, const char *text)
{
    const char *copy = arena_copy(&catalog->lasting_memory, bytes_of_string(text ? text : ""));
    catalog->failed |= !copy;
    return copy ? copy : "";
}

uint32_t catalog_event_type(struct catalog *catalog, const struct event_type *type)
{
    for (uint32_t index = 0; index < catalog->event_types.count; index++)
        if (strcmp(catalog->event_types.items[index].name, type->name) == 0)
            return index;
    struct event_type copy = *type;
    copy.name = keep(catalog, type->name);
    copy.format = keep(catalog, type->format);
    if (VEC_PUSH(&catalog->event_types, copy))
        return catalog->event_types.count - 1;
    catalog->failed = true;
    return 0;
}

static struct fact *find_fact(const struct catalog *catalog, const char *key)
{
    VEC_EACH (fact, &catalog->facts)
        if (strcmp(fact->key, key) == 0)
            return fact;
    return NULL;
}

void catalog_set_fact(struct catalog *catalog, const char *key, const char *value)
{
    struct fact *known = find_fact(catalog, key);
    if (known && strcmp(known->value, value) != 0)
        known->value = keep(catalog, value);
    else if (!known && !VEC_PUSH(&catalog->facts, (struct fact){keep(catalog, key), keep(catalog, value)}))
        catalog->failed = true;
}

void catalog_set_number(struct catalog *catalog, const char *key, uint64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    catalog_set_fact(catalog, key, text);
}

const char *catalog_fact(const struct catalog *catalog, const char *key)
{
    const struct fact *known = find_fact(catalog, key);
    return known ? known->value : NULL;
}

uint64_t catalog_number(const struct catalog *catalog, const char *key)
{
    const char *text = catalog_fact(catalog, key);
    uint64_t value = 0;
    return text && parse_number(bytes_of_string(text), &value) ? value : 0;
}
