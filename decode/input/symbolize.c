#include "decode/input/input.h"
#include "decode/machine/naming.h"
#include "decode/machine/stack_builder.h"
#include "decode/runtime/java_frames.h"
#include "decode/unwind/scrub.h"

struct symbolizer {
    struct stage_link link;
    struct unwinder *unwinder;
    struct stack_builder builder;
    VEC(frame_id) kernel_frames;
    struct buffer scrubbed;
    struct java_watch java;
};

/* Gives the sample's stack, or a better one. */
static stack_id unwind_again(struct symbolizer *stage, const struct sample *sample)
{
    struct catalog *catalog = stage->link.source->catalog;
    const struct failed_unwind *failed = sample->detail->failed_unwind;
    if (!stage->unwinder)
        stage->unwinder = unwinder_create();
    catalog->failed |= !stage->unwinder;
    if (catalog->failed)
        return sample->stack;
    const struct unwind_input input = {
        failed->kernel,          failed->space, failed->registers,     failed->stack,
        failed->stack_requested, failed->chain, failed->chain_is_full, .pac_mask = failed->pac_mask};
    const struct unwind_result result = unwind(stage->unwinder, &input);
    if (result.count < failed->user_frames || (result.count == failed->user_frames && result.cut != CUT_NONE))
        return sample->stack;

    stage->kernel_frames.count = 0;
    for (const struct stack *node = &catalog->stacks.items[sample->stack]; node->depth > failed->user_frames;
         node = &catalog->stacks.items[node->parent])
        catalog->failed |= !VEC_PUSH(&stage->kernel_frames, node->frame);
    stack_id stack = stack_builder_start_unwound(&stage->builder, catalog, &result);
    while (stage->kernel_frames.count)
        stack = catalog_stack(catalog, stack, stage->kernel_frames.items[--stage->kernel_frames.count]);
    stage->link.source->summary.repaired_stacks += result.cut == CUT_NONE;
    return stack;
}

/* Naming runs faster all at once than between one walk of a stack and the next. */
static bool may_wait(struct symbolizer *stage, const struct event *event)
{
    const struct symbolize_settings *settings = stage->link.settings;
    return settings && settings->names_samples_late && event->kind == EVENT_SAMPLE &&
           !java_runtime_is_present(&stage->java, stage->link.source->catalog);
}

static enum status accept_event(void *state, const struct event *event, struct error *error)
{
    struct symbolizer *stage = state;
    struct catalog *catalog = stage->link.source->catalog;
    struct event repaired;
    struct sample_detail detail;
    struct failed_unwind failed;
    if (event->kind == EVENT_SAMPLE && event->sample.detail && event->sample.detail->failed_unwind) {
        repaired = *event;
        repaired.sample.stack = unwind_again(stage, &event->sample);
        /* A later retry must replace the frames that the sample has now, and has no work once it is whole. */
        detail = *event->sample.detail;
        failed = *detail.failed_unwind;
        failed.user_frames += catalog->stacks.items[repaired.sample.stack].depth -
                              catalog->stacks.items[event->sample.stack].depth;
        detail.failed_unwind = catalog->stacks.items[repaired.sample.stack].cut ? &failed : NULL;
        /* Traces of version 1 hold the whole copy, which an export must not pass on. */
        catalog->failed |= detail.failed_unwind && !failed_unwind_scrub(&failed, &stage->scrubbed);
        repaired.sample.detail = &detail;
        event = &repaired;
    }
    if (catalog->named_frames < catalog->frames.count && !may_wait(stage, event))
        catalog_name_frames(catalog);
    return catalog->failed ? FAIL_NO_MEMORY(error) : sink_accept(&stage->link.next, event, error);
}

static enum status finish(void *state, struct error *error)
{
    const struct symbolizer *stage = state;
    catalog_name_frames(stage->link.source->catalog);
    return stage->link.source->catalog->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static void release(void *state)
{
    struct symbolizer *stage = state;
    unwinder_destroy(stage->unwinder);
    VEC_FREE(&stage->builder.path);
    VEC_FREE(&stage->kernel_frames);
    buffer_free(&stage->scrubbed);
}

const struct stage symbolize_stage = {sizeof(struct symbolizer), .accept = accept_event, .finish = finish,
                                      .release = release};
