/* Instruction trace in its own order. The profile's timeline would not do, since many blocks share a time. */
#include "report/page/page.h"

enum {
    MAX_STEPS = 2000000
};

struct traced_thread {
    size_t last_step; /* an index plus 1 */
    uint32_t gaps;
};

static bool is_same_call(const struct catalog *catalog, stack_id one, stack_id other)
{
    const struct stack *a = &catalog->stacks.items[one];
    const struct stack *b = &catalog->stacks.items[other];
    const struct frame *frames = catalog->frames.items;
    return a->parent == b->parent && frames[a->frame].function == frames[b->frame].function &&
           frames[a->frame].image == frames[b->frame].image;
}

bool page_note_step(struct page *page, const struct event *event)
{
    const struct sample *sample = &event->sample;
    /* Stored counts have no thread, and no order. */
    if (!event->thread && event->cpu == NO_CPU)
        return true;
    page->lacks_steps |= page->steps.count >= MAX_STEPS;
    if (page->lacks_steps)
        return true;
    if (!VEC_EXTEND_TO(&page->traced_threads, (size_t)event->thread + 1) || !VEC_RESERVE(&page->steps, 2) ||
        !page->steps.items)
        return false;
    struct traced_thread *thread = &page->traced_threads.items[event->thread];
    struct traced_step *last = thread->last_step ? &page->steps.items[thread->last_step - 1] : NULL;
    if (last && thread->gaps != sample->trace_gaps) {
        page->steps.items[page->steps.count++] = (struct traced_step){event->thread, 0, 0};
    } else if (last && is_same_call(&page->profile->inputs.catalog, last->stack, sample->stack)) {
        last->instructions += sample->period;
        return true;
    }
    page->steps.items[page->steps.count++] =
        (struct traced_step){event->thread, sample->stack, sample->period};
    *thread = (struct traced_thread){page->steps.count, sample->trace_gaps};
    return true;
}

void page_put_calls(struct page *page)
{
    const struct traced_step *steps = page->steps.items;
    json_bool(&page->json, "lacksSteps", page->lacks_steps);
    PAGE_COLUMN(page, "traced.thread", page->steps.count, steps[row].thread);
    PAGE_COLUMN(page, "traced.node", page->steps.count,
                steps[row].stack && page_shows_stack(page, steps[row].stack)
                    ? profile_node(page->profile, steps[row].stack)
                    : 0);
    PAGE_COLUMN(page, "traced.instructions", page->steps.count, steps[row].instructions);
}
