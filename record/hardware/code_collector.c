#include "record/hardware/code_collector.h"

#include "base/clock.h"
#include "base/file.h"
#include "decode/etm/counts.h"
#include "decode/etm/session.h"
#include "decode/machine/naming.h"
#include "record/hardware/coresight.h"
#include "record/hardware/preamble.h"
#include "record/live_system.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    PIECE_SIZE = 256,
    KCORE_HEADER_SIZE = 64 << 10
};

struct piece {
    uint32_t image;
    uint64_t offset;
    struct bytes code;
};

struct code_collector {
    struct catalog *catalog;
    struct event_sink next;
    bool only_counts;
    struct notifier notifier; /* deaf until the finish */
    struct etm_session *session;
    struct counts counts;
    size_t named_counts;
    uint64_t start_time;
    uint64_t counts_due;

    VEC(struct piece) pieces;
    size_t given_pieces;
    struct map piece_index; /* to an index, plus 1 */
    struct arena copies;
    bool has_tried_kcore;
    int kcore_fd;
    struct address_space kcore_segments;
};

static void open_kcore(struct code_collector *collector)
{
    struct buffer header = {0};
    collector->has_tried_kcore = true;
    if (file_open("/proc/kcore", &collector->kcore_fd, NULL) == STATUS_OK &&
        buffer_reserve(&header, KCORE_HEADER_SIZE)) {
        const ssize_t size = read(collector->kcore_fd, header.data, KCORE_HEADER_SIZE);
        header.size = MAX_OF(size, 0);
        etm_read_kcore_segments(buffer_bytes(&header), &collector->kcore_segments);
    }
    buffer_free(&header);
}

/* The running kernel has patched itself, so no file holds its code. */
static size_t read_kernel(struct code_collector *collector, uint64_t address, uint8_t out[PIECE_SIZE])
{
    if (!collector->has_tried_kcore)
        open_kcore(collector);
    const struct mapping *segment = address_space_find(&collector->kcore_segments, address);
    const ssize_t size =
        segment ? pread(collector->kcore_fd, out, PIECE_SIZE, (off_t)mapping_offset_of(segment, address)) : 0;
    return MAX_OF(size, 0);
}

static struct bytes read_piece(struct code_collector *collector, struct image *image, uint64_t offset,
                               uint8_t space[PIECE_SIZE])
{
    if (image_is_kernel_code(image))
        return (struct bytes){space, read_kernel(collector, offset, space)};
    if (image->identity.kind == IMAGE_JIT)
        return (struct bytes){space,
                              live_system_proc.read_memory(image->identity.pid, offset, space, PIECE_SIZE)};
    struct bytes code = image_code(image, offset);
    code.size = MIN_OF(code.size, PIECE_SIZE - offset % PIECE_SIZE);
    return code;
}

static struct bytes piece_at(struct code_collector *collector, struct image *image, uint64_t offset)
{
    const uint64_t key = hash_pair(image->id, offset);
    const uint32_t place = map_get(&collector->piece_index, key);
    const struct bytes known = place ? collector->pieces.items[place - 1].code : (struct bytes){0};
    /* A JIT goes on filling its pages. */
    if (place && image->identity.kind != IMAGE_JIT)
        return known;
    uint8_t space[PIECE_SIZE];
    const struct bytes code = read_piece(collector, image, offset, space);
    if (!code.size || bytes_equal(code, known))
        return known;
    const void *copy = arena_copy(&collector->copies, code);
    const struct piece piece = {image->id, offset, {copy, code.size}};
    if (copy && VEC_PUSH(&collector->pieces, piece) &&
        map_set(&collector->piece_index, key, collector->pieces.count))
        return piece.code;
    collector->catalog->failed = true;
    return known;
}

static struct bytes read_code(void *context, struct image *image, uint64_t offset)
{
    struct cursor rest =
        cursor_at(piece_at(context, image, offset - offset % PIECE_SIZE), offset % PIECE_SIZE);
    /* A segment may start in the middle of a piece. */
    if (!cursor_left(&rest) && image->identity.kind == IMAGE_FILE)
        return piece_at(context, image, offset);
    return cursor_bytes(&rest, cursor_left(&rest));
}

static void name_new_code(struct code_collector *collector)
{
    for (; collector->named_counts < collector->counts.all.count; collector->named_counts++) {
        const struct count *count = &collector->counts.all.items[collector->named_counts];
        const struct image *image = image_set_get(collector->catalog->images, count->image);
        const uint64_t ends[] = {count->from, count->to};
        for (size_t i = 0; image && i < COUNT_OF(ends) && ends[i] != COUNT_ELSEWHERE; i++)
            catalog_function_at(collector->catalog,
                                &(struct frame){ends[i], count->image,
                                                .kind = frame_kind_of(image, image_is_kernel_code(image))});
    }
}

static enum status give_new_code(struct code_collector *collector, uint64_t time, struct error *error)
{
    while (collector->given_pieces < collector->pieces.count) {
        const struct piece *piece = &collector->pieces.items[collector->given_pieces++];
        const struct event event = {.kind = EVENT_CODE,
                                    .cpu = NO_CPU,
                                    .time = time,
                                    .code = {piece->image, piece->offset, piece->code}};
        TRY(sink_accept(&collector->next, &event, error));
    }
    return STATUS_OK;
}

enum status code_collector_accept(void *context, const struct event *event, struct error *error)
{
    struct code_collector *collector = context;
    TRY(etm_session_accept(collector->session, event, error));
    const bool is_in_sample =
        event->kind == EVENT_SAMPLE && event->sample.detail && event->sample.detail->aux.size;
    if (event->kind == EVENT_AUX || is_in_sample) {
        TRY(etm_session_drain(collector->session, error));
        name_new_code(collector);
        if (collector->catalog->failed)
            return FAIL_NO_MEMORY(error);
        if (!collector->only_counts)
            TRY(give_new_code(collector, event->time, error));
    }
    return sink_accept(&collector->next, event, error);
}

enum status code_collector_repeat(struct code_collector *collector, const struct task_table *tasks,
                                  struct error *error)
{
    collector->named_counts = collector->given_pieces = 0;
    name_new_code(collector);
    if (collector->only_counts)
        return STATUS_OK;
    TRY(preamble_repeat(etm_session_recording(collector->session), tasks, &collector->next, error));
    return give_new_code(collector, 0, error);
}

enum status code_collector_tick(struct code_collector *collector, uint64_t now, struct error *error)
{
    if (now < collector->counts_due)
        return STATUS_OK;
    collector->counts_due = now + (now - collector->start_time);
    etm_session_store_coverage(collector->session);
    return collector->only_counts ? counts_emit(&collector->counts, now, &collector->next, error) : STATUS_OK;
}

enum status code_collector_finish(struct code_collector *collector, const struct notifier *notifier,
                                  struct error *error)
{
    if (etm_session_never_started(collector->session))
        return coresight_refuse_start(error);
    collector->counts_due = 0;
    TRY(code_collector_tick(collector, clock_now(), error));
    collector->notifier = *notifier;
    TRY(etm_session_finish(collector->session, error));
    notify(notifier, "traced %" PRIu64 " instructions", etm_session_totals(collector->session)->instructions);
    return STATUS_OK;
}

enum status code_collector_create(struct code_collector **made, struct catalog *catalog,
                                  const struct record_plan *plan, const struct event_sink *next,
                                  struct error *error)
{
    struct code_collector *collector = *made = malloc(sizeof *collector);
    if (!collector)
        return FAIL_NO_MEMORY(error);
    *collector = (struct code_collector){catalog, *next, plan->etm == ETM_COUNTS, .start_time = clock_now(),
                                         .kcore_fd = -1};
    collector->counts_due = collector->start_time + NS_PER_SECOND;
    const struct etm_options options = {.notifier = &collector->notifier,
                                        .code_source = {read_code, collector},
                                        .is_recording = true,
                                        .is_unfiltered = !plan->settings->etm.filters.count &&
                                                         !record_plan_mentions(plan, "/k")};
    const struct etm_observer observer = counts_observer(&collector->counts);
    return etm_session_create(&collector->session, catalog, &options, &observer, error);
}

void code_collector_destroy(struct code_collector *collector)
{
    if (!collector)
        return;
    etm_session_destroy(collector->session);
    counts_free(&collector->counts);
    VEC_FREE(&collector->pieces);
    map_free(&collector->piece_index);
    arena_free(&collector->copies);
    address_space_free(&collector->kcore_segments);
    if (collector->kcore_fd >= 0)
        close(collector->kcore_fd);
    free(collector);
}
