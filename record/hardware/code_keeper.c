#include "record/hardware/code_keeper.h"

#include "base/clock.h"
#include "base/file.h"
#include "decode/etm/counts.h"
#include "decode/etm/session.h"
#include "decode/machine/naming.h"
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

struct code_keeper {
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

static void open_kcore(struct code_keeper *keeper)
{
    struct buffer header = {0};
    keeper->has_tried_kcore = true;
    if (file_open("/proc/kcore", &keeper->kcore_fd, NULL) == STATUS_OK &&
        buffer_reserve(&header, KCORE_HEADER_SIZE)) {
        const ssize_t size = read(keeper->kcore_fd, header.data, KCORE_HEADER_SIZE);
        header.size = MAX_OF(size, 0);
        etm_read_kcore_segments(buffer_bytes(&header), &keeper->kcore_segments);
    }
    buffer_free(&header);
}

/* The running kernel has patched itself, so no file holds its code. */
static size_t read_kernel(struct code_keeper *keeper, uint64_t address, uint8_t out[PIECE_SIZE])
{
    if (!keeper->has_tried_kcore)
        open_kcore(keeper);
    const struct mapping *segment = address_space_find(&keeper->kcore_segments, address);
    const ssize_t size =
        segment ? pread(keeper->kcore_fd, out, PIECE_SIZE, (off_t)mapping_offset_of(segment, address)) : 0;
    return MAX_OF(size, 0);
}

static bool is_kernel(const struct image *image)
{
    return image->identity.kind == IMAGE_KERNEL || image->identity.kind == IMAGE_MODULE;
}

static struct bytes read_piece(struct code_keeper *keeper, struct image *image, uint64_t offset,
                               uint8_t space[PIECE_SIZE])
{
    if (is_kernel(image))
        return (struct bytes){space, read_kernel(keeper, offset, space)};
    if (image->identity.kind == IMAGE_JIT)
        return (struct bytes){space,
                              live_system_proc.read_memory(live_system_proc.context, image->identity.pid,
                                                           offset, space, PIECE_SIZE)};
    struct bytes code = image_code(image, offset);
    code.size = MIN_OF(code.size, PIECE_SIZE - offset % PIECE_SIZE);
    return code;
}

static struct bytes piece_at(struct code_keeper *keeper, struct image *image, uint64_t offset)
{
    const uint64_t key = hash_pair(image->id, offset);
    const uint32_t place = map_get(&keeper->piece_index, key);
    const struct bytes known = place ? keeper->pieces.items[place - 1].code : (struct bytes){0};
    /* A JIT goes on filling its pages. */
    if (place && image->identity.kind != IMAGE_JIT)
        return known;
    uint8_t space[PIECE_SIZE];
    const struct bytes code = read_piece(keeper, image, offset, space);
    if (!code.size || bytes_equal(code, known))
        return known;
    const void *copy = arena_copy(&keeper->copies, code);
    const struct piece piece = {image->id, offset, {copy, code.size}};
    if (copy && VEC_PUSH(&keeper->pieces, piece) && map_set(&keeper->piece_index, key, keeper->pieces.count))
        return piece.code;
    keeper->catalog->failed = true;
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

static void name_new_code(struct code_keeper *keeper)
{
    for (; keeper->named_counts < keeper->counts.all.count; keeper->named_counts++) {
        const struct count *count = &keeper->counts.all.items[keeper->named_counts];
        const struct image *image = image_set_get(keeper->catalog->images, count->image);
        const uint64_t ends[] = {count->from, count->to};
        for (size_t i = 0; image && i < COUNT_OF(ends) && ends[i] != COUNT_ELSEWHERE; i++)
            catalog_function_at(
                keeper->catalog,
                &(struct frame){ends[i], count->image, .kind = frame_kind_of(image, is_kernel(image))});
    }
}

static enum status give_new_code(struct code_keeper *keeper, uint64_t time, struct error *error)
{
    while (keeper->given_pieces < keeper->pieces.count) {
        const struct piece *piece = &keeper->pieces.items[keeper->given_pieces++];
        const struct event event = {.kind = EVENT_CODE,
                                    .cpu = NO_CPU,
                                    .time = time,
                                    .code = {piece->image, piece->offset, piece->code}};
        TRY(sink_accept(&keeper->next, &event, error));
    }
    return STATUS_OK;
}

static enum status accept_event(void *context, const struct event *event, struct error *error)
{
    struct code_keeper *keeper = context;
    const struct event_sink decoder = etm_session_sink(keeper->session);
    TRY(sink_accept(&decoder, event, error));
    const bool is_in_sample =
        event->kind == EVENT_SAMPLE && event->sample.detail && event->sample.detail->aux.size;
    if (event->kind == EVENT_AUX || is_in_sample) {
        TRY(etm_session_drain(keeper->session, error));
        name_new_code(keeper);
        if (keeper->catalog->failed)
            return FAIL_NO_MEMORY(error);
        if (!keeper->only_counts)
            TRY(give_new_code(keeper, event->time, error));
    }
    return sink_accept(&keeper->next, event, error);
}

struct event_sink code_keeper_sink(struct code_keeper *keeper)
{
    return (struct event_sink){accept_event, keeper};
}

enum status code_keeper_repeat(struct code_keeper *keeper, const struct task_table *tasks,
                               struct error *error)
{
    keeper->named_counts = keeper->given_pieces = 0;
    name_new_code(keeper);
    if (keeper->only_counts)
        return STATUS_OK;
    TRY(preamble_repeat(etm_session_recording(keeper->session), tasks, &keeper->next, error));
    return give_new_code(keeper, 0, error);
}

enum status code_keeper_tick(struct code_keeper *keeper, uint64_t now, struct error *error)
{
    if (!keeper->only_counts || now < keeper->counts_due)
        return STATUS_OK;
    keeper->counts_due = now + (now - keeper->start_time);
    return counts_emit(&keeper->counts, now, &keeper->next, error);
}

enum status code_keeper_finish(struct code_keeper *keeper, const struct notifier *notifier,
                               struct error *error)
{
    keeper->counts_due = 0;
    TRY(code_keeper_tick(keeper, clock_now(), error));
    keeper->notifier = *notifier;
    TRY(etm_session_finish(keeper->session, error));
    notify(notifier, "traced %" PRIu64 " instructions", etm_session_totals(keeper->session)->instructions);
    return STATUS_OK;
}

enum status code_keeper_create(struct code_keeper **made, struct catalog *catalog, bool only_counts,
                               const struct event_sink *next, struct error *error)
{
    struct code_keeper *keeper = *made = malloc(sizeof *keeper);
    if (!keeper)
        return FAIL_NO_MEMORY(error);
    *keeper = (struct code_keeper){catalog, *next, only_counts, .start_time = clock_now(), .kcore_fd = -1};
    keeper->counts_due = keeper->start_time + NS_PER_SECOND;
    const struct etm_options options = {.notifier = &keeper->notifier, .code_source = {read_code, keeper}};
    const struct etm_observer observer = counts_observer(&keeper->counts);
    return etm_session_create(&keeper->session, catalog, &options, &observer, error);
}

void code_keeper_destroy(struct code_keeper *keeper)
{
    if (!keeper)
        return;
    etm_session_destroy(keeper->session);
    counts_free(&keeper->counts);
    VEC_FREE(&keeper->pieces);
    map_free(&keeper->piece_index);
    arena_free(&keeper->copies);
    address_space_free(&keeper->kcore_segments);
    if (keeper->kcore_fd >= 0)
        close(keeper->kcore_fd);
    free(keeper);
}
