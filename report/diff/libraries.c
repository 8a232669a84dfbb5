/* Which nameless code of the old runs is which of the new. Files with one build ID are one library, whatever
 * they are called. Otherwise the name decides, and the libraries that are left over on both sides are taken
 * to have been renamed. */
#include "report/diff/diff.h"

#define BOTH_SIDES (BIT(SIDE_OLD) | BIT(SIDE_NEW))

/* The images that go by one name. */
struct library {
    uint8_t sides;     /* a bit for each side that has it on some stack */
    bool has_nameless; /* such frames, that is */
    bool has_several_builds;
};

struct image_place {
    uint32_t build; /* the first image with its build ID, or itself */
    uint32_t library;
};

struct matcher {
    struct catalog *catalog;
    struct image_place *places; /* by image */
    struct library *libraries;  /* by the number of their name */
    struct string_table names;
    struct map builds;
};

static bool group_images(struct matcher *matcher)
{
    for (uint32_t id = 0; id <= image_set_count(matcher->catalog->images); id++) {
        const struct image *image = image_set_get(matcher->catalog->images, id);
        const struct build_id *build_id =
            image && image->identity.build_id.size ? &image->identity.build_id : NULL;
        const uint64_t key = build_id ? hash_bytes((struct bytes){build_id->bytes, build_id->size}) : 0;
        const uint32_t known = build_id ? map_get(&matcher->builds, key) : 0;
        if (known) {
            matcher->places[id] = matcher->places[known];
            continue;
        }
        const size_t count = matcher->names.count;
        const uint32_t number = string_table_add(&matcher->names, library_name(matcher->catalog, id));
        matcher->libraries[number].has_several_builds = number < count;
        matcher->places[id] = (struct image_place){id, number};
        if (matcher->names.failed || (build_id && !map_add(&matcher->builds, key, id)))
            return false;
    }
    return true;
}

/* A stripped copy of a build gets the names that another copy has. */
static bool share_names(const struct matcher *matcher)
{
    struct map names = {0};
    bool ok = true;
    VEC_EACH (function, &matcher->catalog->functions)
        if (function->name)
            ok = ok && map_set(&names, hash_pair(matcher->places[function->image].build, function->start),
                               function->name);
    VEC_EACH (function, &matcher->catalog->functions)
        if (function->image && !function->name)
            function->name =
                map_get(&names, hash_pair(matcher->places[function->image].build, function->start));
    map_free(&names);
    return ok;
}

static bool find_sides(const struct matcher *matcher, const struct profile *profile)
{
    const struct catalog *catalog = matcher->catalog;
    const struct inputs *inputs = &profile->inputs;
    uint8_t *sides = calloc(catalog->stacks.count, sizeof *sides);
    if (!sides)
        return false;
    VEC_EACH (weight, &profile->weights)
        sides[weight->stack] |=
            BIT(input_is_on_second_side(inputs, &inputs->files.items[weight->input]) ? SIDE_NEW : SIDE_OLD);
    for (stack_id id = catalog->stacks.count - 1; id >= CUT_LIMIT; id--) {
        const struct stack *stack = &catalog->stacks.items[id];
        const struct frame *frame = &catalog->frames.items[stack->frame];
        struct library *library = &matcher->libraries[matcher->places[frame->image].library];
        sides[stack->parent] |= sides[id];
        library->sides |= sides[id];
        library->has_nameless |= sides[id] && frame->image && frame->kind == FRAME_NATIVE &&
                                 !catalog->functions.items[frame->function].name;
    }
    free(sides);
    return true;
}

static bool is_left_over(const struct library *library)
{
    return library->has_nameless && library->sides != BOTH_SIDES;
}

static bool store_matches(const struct matcher *matcher, struct labels *labels)
{
    size_t left_over[SIDE_COUNT] = {0};
    const char *names[SIDE_COUNT] = {"", ""};
    for (size_t i = 0; i < matcher->names.count; i++) {
        const enum side side = matcher->libraries[i].sides == BIT(SIDE_OLD) ? SIDE_OLD : SIDE_NEW;
        if (is_left_over(&matcher->libraries[i]))
            names[side] = left_over[side]++ ? "others" : matcher->names.items[i];
    }
    char renamed[512];
    snprintf(renamed, sizeof renamed, "%s -> %s", names[SIDE_OLD], names[SIDE_NEW]);
    for (uint32_t id = 0; id <= image_set_count(matcher->catalog->images); id++) {
        const uint32_t number = matcher->places[id].library;
        const struct library *library = &matcher->libraries[number];
        const bool is_renamed = is_left_over(library) && left_over[SIDE_OLD] && left_over[SIDE_NEW];
        const char *name =
            arena_copy(&labels->memory, bytes_of_string(is_renamed ? renamed : matcher->names.items[number]));
        if (!name || !VEC_PUSH(&labels->matches,
                               (struct library_match){name, is_renamed || library->has_several_builds}))
            return false;
    }
    return true;
}

bool match_libraries(struct profile *profile)
{
    struct catalog *catalog = &profile->inputs.catalog;
    const size_t count = (size_t)image_set_count(catalog->images) + 1;
    struct matcher matcher = {catalog, calloc(count, sizeof *matcher.places),
                              .libraries = calloc(count, sizeof *matcher.libraries)};
    const bool ok = matcher.places && matcher.libraries && group_images(&matcher) && share_names(&matcher) &&
                    find_sides(&matcher, profile) && store_matches(&matcher, &profile->labels);
    free(matcher.places);
    free(matcher.libraries);
    string_table_free(&matcher.names);
    map_free(&matcher.builds);
    return ok;
}
