#include "record/flight/window.h"

#include "base/parse.h"
#include "decode/model/advice.h"

#include <inttypes.h>

enum {
    MAX_WINDOW_BYTES = 8 << 20,
    NUMBER_SIZE = 24
};

static bool is_running_total(const char *key)
{
    static const char *const keys[] = {FACT_COUNTED_TIME, FACT_SAMPLED_TIME, FACT_SETUID_EXECS, FACT_CPU_TIME,
                                       FACT_HELD_TIME,    FACT_DROPPED,      FACT_HEAP_LOST};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return text_starts_with(key, FACT_UNSAMPLED_PREFIX);
}

static void free_segment(struct window_segment *segment)
{
    buffer_free(&segment->chunks);
    VEC_FREE(&segment->totals);
}

enum status window_take(struct window *window, uint64_t now, struct error *error)
{
    const struct catalog *catalog = window->catalog;
    const size_t count = window->segments.count;
    if (!count || window->segments.items[count - 1].number != catalog->segment) {
        window->next.number = catalog->segment;
        window->next.start = count ? window->next.start : catalog_number(catalog, FACT_START);
        if (!VEC_PUSH(&window->segments, window->next))
            return FAIL_NO_MEMORY(error);
        window->next = (struct window_segment){0};
    }
    struct buffer *chunks = &window->segments.items[window->segments.count - 1].chunks;
    window->size -= chunks->size;
    const enum status status = trace_writer_take(window->writer, chunks, chunks, error);
    window->size += chunks->size;
    window->next.start = now;
    window->next.totals.count = 0;
    VEC_EACH (fact, &catalog->facts)
        if (!VEC_PUSH(&window->next.totals, catalog_number(catalog, fact->key)))
            return FAIL_NO_MEMORY(error);
    return status;
}

void window_trim(struct window *window, uint64_t time)
{
    struct window_segment *oldest = window->segments.items;
    while (window->segments.count > 1) {
        const bool is_needed = oldest[1].start + window->length > time;
        if (is_needed && window->size <= MAX_WINDOW_BYTES)
            return;
        window->was_shortened |= is_needed;
        window->size -= oldest->chunks.size;
        free_segment(oldest);
        memmove(oldest, oldest + 1, --window->segments.count * sizeof *oldest);
    }
}

/* Makes the file's head, whose facts speak of the time from `first` on. */
static enum status frame(struct window *window, const struct window_segment *first, uint64_t now,
                         struct buffer *head, struct buffer *end, struct error *error)
{
    struct catalog about = *window->catalog;
    struct {
        struct fact *facts;
        char (*numbers)[NUMBER_SIZE];
    } own = {calloc(about.facts.count, sizeof *own.facts), calloc(about.facts.count, sizeof *own.numbers)};
    const uint64_t age = first->start - catalog_number(&about, FACT_START);
    for (size_t i = 0; own.facts && own.numbers && i < about.facts.count; i++) {
        const char *key = about.facts.items[i].key;
        const uint64_t recorded = catalog_number(&about, key);
        uint64_t value = recorded;
        if (strcmp(key, FACT_START) == 0 || strcmp(key, FACT_DATE) == 0 || strcmp(key, FACT_UPTIME) == 0)
            value += age;
        else if (strcmp(key, FACT_WALL_TIME) == 0)
            value = now - first->start;
        else if (is_running_total(key) && i < first->totals.count)
            value -= MIN_OF(value, first->totals.items[i]);
        snprintf(own.numbers[i], NUMBER_SIZE, "%" PRIu64, value);
        own.facts[i] = (struct fact){key, value == recorded ? about.facts.items[i].value : own.numbers[i]};
    }
    about.facts.items = own.facts;
    head->size = end->size = 0;
    const enum status status = own.facts && own.numbers
                                   ? trace_writer_frame(window->writer, &about, head, end, error)
                                   : FAIL_NO_MEMORY(error);
    free(own.facts);
    free(own.numbers);
    return status;
}

struct file_parts {
    struct buffer head;
    struct buffer last_events;
    struct buffer end;
    VEC(struct bytes) all;
};

static enum status save_parts(struct window *window, struct saved_files *files, struct file_parts *parts,
                              uint64_t now, uint64_t *length, struct error *error)
{
    struct window_segment *last = &window->segments.items[window->segments.count - 1];
    window->size -= last->chunks.size;
    const enum status status = trace_writer_take(window->writer, &last->chunks, &parts->last_events, error);
    window->size += last->chunks.size;
    TRY(status);
    const struct window_segment *first = window->segments.items;
    for (uint64_t size = window->size;; size -= first++->chunks.size) {
        TRY(frame(window, first, now, &parts->head, &parts->end, error));
        size_t framing = parts->head.size + parts->last_events.size + parts->end.size;
        if (!files->max_size || size + framing <= files->max_size)
            break;
        if (first == last)
            return FAIL(error, STATUS_LIMIT, "the shortest trace takes %" PRIu64 " bytes; raise --max-size",
                        size + framing);
    }
    *length = now - first->start;
    bool has_memory = VEC_PUSH(&parts->all, buffer_bytes(&parts->head));
    for (; first <= last; first++)
        has_memory &= VEC_PUSH(&parts->all, buffer_bytes(&first->chunks));
    has_memory &= VEC_PUSH(&parts->all, buffer_bytes(&parts->last_events)) &&
                  VEC_PUSH(&parts->all, buffer_bytes(&parts->end));
    return has_memory ? saved_files_add(files, parts->all.items, parts->all.count, error)
                      : FAIL_NO_MEMORY(error);
}

enum status window_save(struct window *window, struct saved_files *files, uint64_t now, uint64_t *length,
                        struct error *error)
{
    struct file_parts parts = {0};
    const enum status status = save_parts(window, files, &parts, now, length, error);
    buffer_free(&parts.head);
    buffer_free(&parts.last_events);
    buffer_free(&parts.end);
    VEC_FREE(&parts.all);
    return status;
}

void window_free(struct window *window)
{
    VEC_EACH (segment, &window->segments)
        free_segment(segment);
    VEC_FREE(&window->segments);
    free_segment(&window->next);
}
