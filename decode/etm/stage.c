#include "decode/etm/stage.h"

#include "decode/etm/calls.h"
#include "decode/etm/counts.h"
#include "decode/etm/session.h"
#include "decode/machine/naming.h"

struct etm_stage {
    struct stage_link link;
    struct catalog *catalog;
    struct etm_session *session;
    struct etm_calls calls;
    struct counts stored;
    bool has_event_type;
    uint32_t event_type;
    struct error *error; /* of the call in progress */
};

/* A recording may have sampled the PMU's event of the same name. */
static uint32_t event_type_of(struct etm_stage *stage)
{
    if (!stage->has_event_type) {
        struct event_type type = {.name = ETM_EVENT_NAME, .origin = ORIGIN_INSTRUCTION_TRACE};
        VEC_EACH (known, &stage->catalog->event_types)
            if (strcmp(known->name, ETM_EVENT_NAME) == 0 && known->origin != type.origin)
                type.name = "traced-" ETM_EVENT_NAME;
        stage->event_type = catalog_event_type(stage->catalog, &type);
        stage->has_event_type = true;
    }
    return stage->event_type;
}

static enum status give_sample(struct etm_stage *stage, struct event *event)
{
    event->kind = EVENT_SAMPLE;
    event->sample.event_type = event_type_of(stage);
    return stage->catalog->failed ? STATUS_NO_MEMORY : sink_accept(&stage->link.next, event, stage->error);
}

/* Straight-line code in one image. */
struct stretch {
    struct frame frame;
    uint64_t size;
    uint32_t instructions;
    bool is_thumb;
};

static uint32_t count_thumb(const struct etm_stage *stage, const struct frame *frame, uint64_t size)
{
    struct image *image = image_set_get(stage->catalog->images, frame->image);
    struct cursor code =
        cursor_over(etm_code_of(&etm_session_recording(stage->session)->code, image, frame->offset, NULL));
    uint32_t count = 0;
    for (; code.at < size && !code.failed; count++)
        cursor_skip(&code, t32_is_wide(cursor_u16(&code)) ? 2 : 0);
    return count;
}

/* One function may run on into the next. Each gets its own instructions, and `times` that many. */
static enum status give_by_function(struct etm_stage *stage, struct event event, stack_id callers,
                                    struct stretch rest, uint64_t times)
{
    struct catalog *catalog = stage->catalog;
    while (rest.instructions) {
        const function_id id = catalog_function_at(catalog, &rest.frame);
        const struct function *function = &catalog->functions.items[id];
        const uint64_t size = id ? function->start + function->size - rest.frame.offset : rest.size;
        uint32_t count = rest.instructions;
        if (size < rest.size)
            count = rest.is_thumb ? count_thumb(stage, &rest.frame, size) : size / 4;
        count = count && count < rest.instructions ? count : rest.instructions;
        event.sample.stack = catalog_stack(catalog, callers, catalog_frame(catalog, &rest.frame));
        event.sample.period = count * times;
        TRY(give_sample(stage, &event));
        event.sample.address += size;
        rest = (struct stretch){rest.frame, rest.size - size, rest.instructions - count, rest.is_thumb};
        rest.frame.offset += size;
    }
    return STATUS_OK;
}

static enum status give_block(void *context, const struct etm_thread *thread, const struct etm_call *call,
                              const struct etm_block *block, struct etm_site *site)
{
    struct etm_stage *stage = context;
    struct catalog *catalog = stage->catalog;
    const struct frame frame = frame_in_image(catalog, block->image, block->offset, false, block->is_kernel);
    struct event event = {
        .thread = thread->thread,
        .cpu = thread->cpu,
        .time = MAX_OF(thread->now.time, 1),
        .sample = {.address = block->start, .period = block->instructions, .trace_gaps = thread->gaps}};
    const struct function *function = &catalog->functions.items[site->function];
    if (site->function && block->offset + block->size > function->start + function->size)
        return give_by_function(
            stage, event, call->callers,
            (struct stretch){frame, block->size, block->instructions, block->isa == ISA_T32}, 1);
    if (!site->frame)
        site->frame = catalog_frame(catalog, &frame);
    if (!site->stack || site->callers != call->callers) {
        site->callers = call->callers;
        site->stack = catalog_stack(catalog, call->callers, site->frame);
    }
    event.sample.stack = site->stack;
    return give_sample(stage, &event);
}

static enum status give_stored_counts(struct etm_stage *stage, const struct event *stored)
{
    enum status status = counts_add_event(&stage->stored, stage->catalog, stored, stage->error);
    VEC_EACH (count, &stage->stored.all) {
        const struct image *image = image_set_get(stage->catalog->images, count->image);
        if (status != STATUS_OK || count->kind != COUNT_RANGE || !image)
            continue;
        const struct frame frame =
            frame_in_image(stage->catalog, count->image, count->from, false, image_is_kernel_code(image));
        const uint64_t span = count->to - count->from;
        const struct stretch range = {frame, span + 1, count->instructions,
                                      span != 4 * (count->instructions - 1ULL)};
        const struct event event = {.cpu = NO_CPU, .time = stored->time, .sample.address = count->from};
        status = give_by_function(stage, event, CUT_TRACE_GAP, range, count->times);
    }
    counts_free(&stage->stored);
    return status == STATUS_NO_MEMORY ? FAIL_NO_MEMORY(stage->error) : status;
}

static enum status accept_event(void *context, const struct event *event, struct error *error)
{
    struct etm_stage *stage = context;
    stage->error = error;
    if (event->kind == EVENT_BRANCH_COUNTS)
        return give_stored_counts(stage, event);
    TRY(etm_session_accept(stage->session, event, error));
    return event->kind == EVENT_AUX && etm_session_has_units(stage->session)
               ? STATUS_OK
               : sink_accept(&stage->link.next, event, error);
}

static enum status start(void *state, struct error *error)
{
    struct etm_stage *stage = state;
    const struct source *source = stage->link.source;
    stage->catalog = stage->calls.catalog = source->catalog;
    stage->calls.listener = (struct etm_call_listener){.run = give_block, .context = stage};
    const struct etm_observer observer = etm_calls_observer(&stage->calls);
    const struct etm_options options = {
        .notifier = source->notifier, .path = source->path, .kcore = source->kcore};
    return etm_session_create(&stage->session, stage->catalog, &options, &observer, error);
}

static enum status finish(void *state, struct error *error)
{
    struct etm_stage *stage = state;
    stage->error = error;
    return etm_session_finish(stage->session, error);
}

static void release(void *state)
{
    struct etm_stage *stage = state;
    etm_session_destroy(stage->session);
    etm_calls_free(&stage->calls);
}

const struct stage etm_stage = {sizeof(struct etm_stage), start, accept_event, finish, release};

enum status etm_stage_read_folder(struct stage_link *link, struct error *error)
{
    struct etm_stage *stage = (struct etm_stage *)link;
    stage->error = error;
    return etm_session_read_folder(stage->session, link->source->path, error);
}
