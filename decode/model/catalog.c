#include "decode/model/catalog.h" /* HOT FILE: the build compiles it for speed. */

#include "base/file.h"
#include "base/parse.h"

#include <inttypes.h>
#include <stdio.h>

struct pin {
    stack_id stack;
    pin_id next_free;
};

static void start_tables(struct catalog *catalog)
{
    string_table_add(&catalog->strings, "");
    catalog->failed |= catalog->strings.failed || !VEC_EXTEND_TO(&catalog->functions, 1) ||
                       !VEC_EXTEND_TO(&catalog->frames, 1) || !VEC_EXTEND_TO(&catalog->threads, 1) ||
                       !VEC_EXTEND_TO(&catalog->stacks, CUT_LIMIT);
    for (stack_id root = 0; root < catalog->stacks.count; root++)
        catalog->stacks.items[root].cut = root;
}

enum status catalog_init(struct catalog *catalog, const struct image_search *search, struct error *error)
{
    *catalog = (struct catalog){.images = image_set_create(search)};
    start_tables(catalog);
    return catalog->images && !catalog->failed ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static void free_tables(struct catalog *catalog)
{
    map_free(&catalog->function_index);
    map_free(&catalog->frame_index);
    map_free(&catalog->line_index);
    map_free(&catalog->stack_index);
    map_free(&catalog->thread_index);
    string_table_free(&catalog->strings);
    VEC_FREE(&catalog->functions);
    VEC_FREE(&catalog->frames);
    VEC_FREE(&catalog->lines);
    VEC_FREE(&catalog->stacks);
    VEC_FREE(&catalog->threads);
}

void catalog_free(struct catalog *catalog)
{
    free_tables(catalog);
    VEC_FREE(&catalog->pins);
    VEC_FREE(&catalog->event_types);
    VEC_FREE(&catalog->facts);
    VEC_EACH (value, &catalog->fact_values)
        free(*value);
    VEC_FREE(&catalog->fact_values);
    arena_free(&catalog->lasting_memory);
    image_set_destroy(catalog->images);
    catalog->images = NULL;
}

pin_id catalog_pin(struct catalog *catalog, stack_id stack)
{
    const pin_id pin = catalog->free_pin ? catalog->free_pin : catalog->pins.count + 1;
    catalog->failed |= stack && !VEC_EXTEND_TO(&catalog->pins, pin);
    if (!stack || catalog->failed)
        return 0;
    catalog->free_pin = catalog->pins.items[pin - 1].next_free;
    catalog->pins.items[pin - 1] = (struct pin){.stack = stack};
    return pin;
}

stack_id catalog_pinned(const struct catalog *catalog, pin_id pin)
{
    return pin ? catalog->pins.items[pin - 1].stack : 0;
}

stack_id catalog_unpin(struct catalog *catalog, pin_id pin)
{
    if (!pin)
        return 0;
    const stack_id stack = catalog->pins.items[pin - 1].stack;
    catalog->pins.items[pin - 1] = (struct pin){.next_free = catalog->free_pin};
    catalog->free_pin = pin;
    return stack;
}

static frame_id copy_frame(struct catalog *to, const struct catalog *from, frame_id id)
{
    struct frame frame = from->frames.items[id];
    struct function function = from->functions.items[frame.function];
    function.name = catalog_name(to, catalog_text(from, function.name));
    frame.function = frame.function ? catalog_function(to, &function) : 0;
    return catalog_frame(to, &frame);
}

/* `copies` has room for the new id of each old stack. Parents come before their children, so one pass does.
 */
static void copy_pinned_stacks(struct catalog *to, const struct catalog *from, stack_id *copies)
{
    const struct stack *stacks = from->stacks.items;
    VEC_EACH (pin, &to->pins)
        for (stack_id id = pin->stack; id >= CUT_LIMIT && !copies[id]; id = stacks[id].parent)
            copies[id] = id;
    for (stack_id id = 0; id < from->stacks.count; id++)
        if (id < CUT_LIMIT)
            copies[id] = id;
        else if (copies[id])
            copies[id] = catalog_stack(to, copies[stacks[id].parent], copy_frame(to, from, stacks[id].frame));
    VEC_EACH (pin, &to->pins)
        pin->stack = copies[pin->stack];
}

void catalog_next_segment(struct catalog *catalog)
{
    struct catalog old = *catalog;
    *catalog = (struct catalog){.images = old.images,
                                .event_types = old.event_types,
                                .facts = old.facts,
                                .fact_values = old.fact_values,
                                .segment = old.segment + 1,
                                .pins = old.pins,
                                .free_pin = old.free_pin,
                                .lasting_memory = old.lasting_memory};
    stack_id *copies = calloc(old.stacks.count, sizeof *copies);
    catalog->failed = old.failed || !copies;
    start_tables(catalog);
    if (copies && !catalog->failed)
        copy_pinned_stacks(catalog, &old, copies);
    catalog->pinned_stacks = catalog->stacks.count;
    free(copies);
    free_tables(&old);
}

void catalog_next_input(struct catalog *catalog)
{
    catalog->input++;
    catalog->input_has_waits = false;
    catalog->facts.count = 0;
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

static string_id add_string(struct catalog *catalog, struct bytes text)
{
    const string_id id = string_table_add_bytes(&catalog->strings, text);
    catalog->failed |= catalog->strings.failed;
    return id;
}

string_id catalog_string(struct catalog *catalog, struct bytes text)
{
    struct cursor cursor = cursor_over(text);
    return add_string(catalog, cursor_until(&cursor, 0));
}

string_id catalog_name(struct catalog *catalog, const char *name)
{
    return add_string(catalog, bytes_of_string(name));
}

function_id catalog_function(struct catalog *catalog, const struct function *function)
{
    const uint64_t key = hash_pair((uint64_t)function->image << 32 | function->name, function->start);
    struct map_probe probe = map_probe(&catalog->function_index, key);
    for (function_id id; (id = map_next(&catalog->function_index, &probe));) {
        struct function *known = &catalog->functions.items[id];
        if (known->image != function->image || known->name != function->name ||
            known->start != function->start)
            continue;
        known->size = known->size ? known->size : function->size;
        return id;
    }
    const bool pushed = VEC_PUSH(&catalog->functions, *function);
    return index_newest(catalog, pushed, &catalog->function_index, key, catalog->functions.count);
}

static bool is_reused_address(const struct frame *known, const struct frame *frame)
{
    return (frame->kind == FRAME_JIT || frame->kind == FRAME_INTERPRETED) && known->function &&
           frame->function && known->function != frame->function;
}

/* The key of an ordinary frame is all of it, which spares a look at the frame itself. */
static bool has_exact_key(const struct frame *frame)
{
    return frame->kind == FRAME_NATIVE && frame->offset < BIT(40) && frame->image < BIT(22);
}

static uint64_t key_of_frame(const struct frame *frame)
{
    const uint64_t key = (frame->offset ^ (uint64_t)frame->image << 40) << 1 | frame->is_return;
    return has_exact_key(frame) ? key : key | BIT(63);
}

void catalog_prefetch_frame(const struct catalog *catalog, const struct frame *frame)
{
    map_prefetch(&catalog->frame_index, key_of_frame(frame));
}

frame_id catalog_frame(struct catalog *catalog, const struct frame *frame)
{
    const uint64_t key = key_of_frame(frame);
    struct map_probe probe = map_probe(&catalog->frame_index, key);
    for (frame_id id; (id = map_next(&catalog->frame_index, &probe));) {
        if (has_exact_key(frame) && !frame->function)
            return id;
        struct frame *known = &catalog->frames.items[id];
        if (known->offset != frame->offset || known->image != frame->image ||
            known->is_return != frame->is_return || known->kind != frame->kind ||
            is_reused_address(known, frame))
            continue;
        if (!known->function)
            known->function = frame->function;
        return id;
    }
    const bool pushed = VEC_PUSH(&catalog->frames, *frame);
    return index_newest(catalog, pushed, &catalog->frame_index, key, catalog->frames.count);
}

void catalog_set_line(struct catalog *catalog, struct frame_line line)
{
    if (line.frame && line.line && !map_get(&catalog->line_index, line.frame))
        catalog->failed |= !VEC_PUSH(&catalog->lines, line) ||
                           !map_add(&catalog->line_index, line.frame, catalog->lines.count);
}

struct frame_line catalog_line(const struct catalog *catalog, frame_id frame)
{
    const uint32_t place = map_get(&catalog->line_index, frame);
    return place ? catalog->lines.items[place - 1] : (struct frame_line){0};
}

frame_id catalog_synthetic_frame(struct catalog *catalog, const char *name)
{
    const struct function named = {.name = catalog_name(catalog, name)};
    const function_id function = catalog_function(catalog, &named);
    return catalog_frame(
        catalog, &(struct frame){hash_bytes(bytes_of_string(name)), 0, function, false, FRAME_SYNTHETIC});
}

/* Most stacks are made straight after their parent. Those are found in that place, and stay out of the index.
 */
stack_id catalog_stack(struct catalog *catalog, stack_id parent, frame_id frame)
{
    const uint64_t key = (uint64_t)parent << 32 | frame;
    const struct stack *above = &catalog->stacks.items[parent];
    const bool is_newest = parent + 1U == catalog->stacks.count;
    if (!is_newest) {
        const bool is_next = above[1].parent == parent && above[1].frame == frame && above[1].depth;
        const stack_id known = is_next ? parent + 1 : map_get(&catalog->stack_index, key);
        if (known)
            return known;
    }
    const struct stack added = {parent, frame, above->depth + 1, above->cut};
    const bool pushed = catalog->stacks.count < UINT32_MAX && VEC_PUSH(&catalog->stacks, added);
    return pushed && is_newest
               ? parent + 1
               : index_newest(catalog, pushed, &catalog->stack_index, key, catalog->stacks.count);
}

thread_id catalog_thread(struct catalog *catalog, const struct thread *thread)
{
    struct thread placed = *thread;
    placed.input = catalog->input;
    const uint64_t key = hash_bytes((struct bytes){(const uint8_t *)&placed, sizeof placed});
    struct map_probe probe = map_probe(&catalog->thread_index, key);
    for (thread_id id; (id = map_next(&catalog->thread_index, &probe));)
        if (memcmp(&catalog->threads.items[id], &placed, sizeof placed) == 0)
            return id;
    const bool pushed = VEC_PUSH(&catalog->threads, placed);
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
    catalog->input_has_waits |= type->kind == TYPE_WAIT;
    VEC_EACH (known, &catalog->event_types) {
        if (known->kind != type->kind || known->unit != type->unit || known->origin != type->origin ||
            strcmp(known->name, type->name) != 0)
            continue;
        /* A later input may come from a kernel that lays the tracepoint's record out in another way. */
        if (type->format && *type->format && strcmp(known->format, type->format) != 0)
            known->format = keep(catalog, type->format);
        return known - catalog->event_types.items;
    }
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
    const struct fact *known = find_fact(catalog, key);
    const size_t index = known ? (size_t)(known - catalog->facts.items) : catalog->facts.count;
    if (known && strcmp(known->value, value) == 0)
        return;
    char *copy = strdup(value);
    if (!copy || !VEC_EXTEND_TO(&catalog->fact_values, index + 1) ||
        (!known && !VEC_PUSH(&catalog->facts, (struct fact){keep(catalog, key), copy}))) {
        free(copy);
        catalog->failed = true;
        return;
    }
    free(catalog->fact_values.items[index]);
    catalog->facts.items[index].value = catalog->fact_values.items[index] = copy;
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

const char *library_name(const struct catalog *catalog, uint32_t image_id)
{
    const struct image *image = image_set_get(catalog->images, image_id);
    if (!image)
        return "";
    if (image->identity.kind == IMAGE_KERNEL)
        return "[kernel]";
    return image->identity.kind == IMAGE_JIT ? "[jit]" : file_base_name(image->identity.path);
}
