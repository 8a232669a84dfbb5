/* What outlives a segment, and what keeps merged inputs apart. */
#include "decode/model/catalog.h"
#include "harness.h"

static stack_id push_named(struct catalog *catalog, stack_id parent, const char *name)
{
    const struct function function = {.name = catalog_string(catalog, bytes_of_string(name)), .start = 0x40};
    const struct frame frame = {0x40, .function = catalog_function(catalog, &function), .kind = FRAME_JIT};
    return catalog_stack(catalog, parent, catalog_frame(catalog, &frame));
}

static const char *leaf_name(const struct catalog *catalog, stack_id stack)
{
    const struct frame *frame = &catalog->frames.items[catalog->stacks.items[stack].frame];
    return catalog_text(catalog, catalog->functions.items[frame->function].name);
}

TEST(only_pinned_stacks_outlive_a_segment_and_they_keep_their_names)
{
    struct catalog catalog;
    CHECK_EQ(catalog_init(&catalog, NULL, NULL), STATUS_OK);
    const pin_id freed = catalog_pin(&catalog, push_named(&catalog, CUT_NONE, "forgotten"));
    const stack_id outer = push_named(&catalog, CUT_STACK_COPY, "outer");
    const pin_id first = catalog_pin(&catalog, push_named(&catalog, outer, "first"));
    catalog_unpin(&catalog, freed);
    const pin_id second = catalog_pin(&catalog, push_named(&catalog, outer, "second"));
    CHECK_EQ(second, freed);
    catalog_next_segment(&catalog);
    catalog_next_segment(&catalog);

    CHECK_EQ(catalog.stacks.count, CUT_LIMIT + 3);
    const stack_id stack = catalog_unpin(&catalog, first);
    CHECK_STR(leaf_name(&catalog, stack), "first");
    CHECK_STR(leaf_name(&catalog, catalog.stacks.items[stack].parent), "outer");
    CHECK(catalog.stacks.items[stack].cut == CUT_STACK_COPY);
    CHECK_STR(leaf_name(&catalog, catalog_unpin(&catalog, second)), "second");
    catalog_next_segment(&catalog);
    CHECK_EQ(catalog.stacks.count, CUT_LIMIT);
    catalog_free(&catalog);
}

TEST(threads_of_two_files_stay_apart)
{
    struct catalog catalog;
    const struct thread thread = {.pid = 7, .tid = 7};
    CHECK_EQ(catalog_init(&catalog, NULL, NULL), STATUS_OK);
    const thread_id first = catalog_thread(&catalog, &thread);
    CHECK_EQ(catalog_thread(&catalog, &thread), first);
    catalog_next_input(&catalog);
    const thread_id second = catalog_thread(&catalog, &thread);
    CHECK(second != first);
    CHECK_EQ(catalog.threads.items[second].input, 1);
    catalog_free(&catalog);
}

TEST(a_stack_or_frame_has_one_id_in_whatever_order_it_is_made)
{
    enum {
        COUNT = 3000
    };
    struct catalog catalog;
    CHECK_EQ(catalog_init(&catalog, NULL, NULL), STATUS_OK);
    for (int pass = 0; pass < 2; pass++) {
        const size_t stacks_before = catalog.stacks.count;
        stack_id made[COUNT] = {CUT_LIMIT - 1};
        for (size_t i = 1; i < COUNT; i++) {
            const uint64_t random = hash_mix(i);
            /* These offsets and images would share keys if they were merely packed together. */
            const struct frame frame = {(random & 1) << 40, random >> 1 & 1, 0, random >> 2 & 1,
                                        FRAME_NATIVE};
            const frame_id id = catalog_frame(&catalog, &frame);
            const struct frame *known = &catalog.frames.items[id];
            CHECK(known->offset == frame.offset && known->image == frame.image &&
                  known->is_return == frame.is_return);
            const stack_id parent = made[random >> 3 & 1 ? i - 1 : (random >> 4) % i];
            made[i] = catalog_stack(&catalog, parent, id);
            CHECK_EQ(catalog.stacks.items[made[i]].parent, parent);
            CHECK_EQ(catalog.stacks.items[made[i]].frame, id);
        }
        CHECK_EQ(catalog.stacks.count == stacks_before, pass);
    }
    CHECK_EQ(catalog.frames.count, 1 + 8);
    catalog_free(&catalog);
}
