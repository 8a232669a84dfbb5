#include "support/checked_sink.h"

#include "decode/machine/naming.h"
#include "decode/runtime/runtimes.h"
#include "decode/trace/fields.h"

static enum status check_event(void *context, const struct event *event, struct error *error)
{
    struct catalog *catalog = context;
    const struct sample *sample = &event->sample;
    catalog_name_frames(catalog);
    if (event->thread >= catalog->threads.count)
        abort();
    struct event copy = *event;
    const stack_id *stack = event_stack_field(&copy);
    if ((stack && *stack >= catalog->stacks.count) ||
        (event->kind == EVENT_SAMPLE && sample->event_type >= catalog->event_types.count) ||
        (event->kind == EVENT_WAKEUP &&
         MAX_OF(event->wakeup.waker, event->wakeup.displacer) >= catalog->threads.count))
        abort();
    /* Touches every byte, for the sanitizer. */
    const struct stored_event stored = event_to_stored(event);
    hash_bytes(stored.data);
    hash_bytes(bytes_of_string(stored.text));
    if (event->kind == EVENT_SAMPLE && sample->detail)
        hash_bytes(sample->detail->raw);
    return catalog->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

struct event_sink checked_sink_start(struct catalog *catalog)
{
    if (catalog_init(catalog, &(struct image_search){.runtimes = all_runtimes}, NULL) != STATUS_OK)
        abort();
    return (struct event_sink){check_event, catalog};
}
