/* A recording of instruction trace: a byte that picks the consumer, and then records, each a byte for its
 * kind, one for its CPU and thread, one for its flags, two for its size, and its data. Every byte of trace
 * must be accounted for, and in the same way on one thread as on several. */
#include "arch/list.h"
#include "decode/elf/symbols.h"
#include "decode/etm/calls.h"
#include "decode/etm/counts.h"
#include "decode/etm/session.h"
#include "decode/etm/stage.h"
#include "support/checked_sink.h"
#include "support/fuzz.h"

#include <assert.h>

enum consumer {
    COUNTER,
    PARALLEL_COUNTER,
    PACKET_READER,
    BRANCH_COUNTER,
    STACK_BUILDER,
    CONSUMER_COUNT
};

enum record {
    INFO,
    CODE,
    MAP,
    TRACE,
    SAMPLE,
    HARDWARE_ID,
    START,
    SWITCH,
    EXEC,
    FORK,
    POKE,
    STORED_COUNTS,
    RECORD_COUNT
};

enum {
    FUNCTION_SIZE = 16,
    FUNCTION_COUNT = 16,
    RAW_FLAG = 0x80
};

struct player {
    struct catalog catalog;
    struct event_sink sink;
    struct image *image;
    uint64_t time;
    uint64_t trace_bytes;
    struct etm_totals totals;
    bool has_sample_trace; /* which may or may not be decoded */
};

static struct image *make_image(struct catalog *catalog)
{
    const struct image_identity identity = {.kind = IMAGE_FILE, .path = "", .arch = arm64_arch.id};
    struct image *image = image_set_intern(catalog->images, &identity);
    assert(image);
    for (uint64_t i = 0; i < FUNCTION_COUNT; i++)
        image_add_symbol(image, &(struct symbol){i == 3 ? "setjmp" : "f", i * FUNCTION_SIZE, FUNCTION_SIZE});
    return image;
}

/* Each bit of `shape` adds a caller. */
static stack_id make_stack(struct player *player, uint8_t shape)
{
    stack_id stack = 0;
    for (unsigned bit = 0; bit < 8; bit++) {
        const struct frame frame = {bit * FUNCTION_SIZE + 4, player->image->id, 0, shape >> bit > 1, false};
        if (shape >> bit & 1)
            stack = catalog_stack(&player->catalog, stack, catalog_frame(&player->catalog, &frame));
    }
    return stack;
}

static struct event event_of(const struct player *player, enum record record, uint8_t flags,
                             struct bytes data)
{
    struct cursor words = cursor_over(data);
    const uint64_t word = cursor_u64(&words);
    const uint32_t image = player->image->id;
    switch (record) {
    case INFO:
        return (struct event){.kind = EVENT_AUX_INFO, .aux_info = {AUX_CORESIGHT, data}};
    case CODE:
        return (struct event){.kind = EVENT_CODE, .code = {image, flags, data}};
    case MAP:
        return (struct event){.kind = EVENT_MAP, .map = {word, cursor_u64(&words), flags, image}};
    case TRACE:
        return (struct event){.kind = EVENT_AUX,
                              .aux = {.flags = (flags & RAW_FLAG) << 1 | (flags & ~RAW_FLAG), .data = data}};
    case HARDWARE_ID:
        return (struct event){.kind = EVENT_AUX_HW_ID, .aux_hw_id = word};
    case START:
        return (struct event){.kind = EVENT_AUX_START};
    case SWITCH:
        return (struct event){.kind = EVENT_SWITCH, .context_switch.kind = SWITCH_IN};
    case EXEC:
        return (struct event){.kind = EVENT_EXEC};
    case FORK:
        return (struct event){.kind = EVENT_FORK, .fork.parent_pid = flags};
    case POKE:
        return (struct event){.kind = EVENT_TEXT_POKE,
                              .text_poke = {word, flags, cursor_bytes(&words, cursor_left(&words))}};
    case STORED_COUNTS:
        return (struct event){.kind = EVENT_BRANCH_COUNTS, .branch_counts = {image, data}};
    default:
        return (struct event){.kind = EVENT_SAMPLE};
    }
}

static enum status play_record(struct player *player, const struct etm_session *session, struct cursor *input,
                               struct error *error)
{
    const enum record record = cursor_u8(input) % RECORD_COUNT;
    const uint8_t where = cursor_u8(input);
    const uint8_t flags = cursor_u8(input);
    const size_t size = cursor_u16(input);
    const struct bytes data = cursor_bytes(input, MIN_OF(size, cursor_left(input)));
    const uint32_t tid = where & 0xf;
    const struct sample_detail detail = {.aux = data};
    struct event event = event_of(player, record, flags, data);
    event.thread = tid ? catalog_thread(&player->catalog, &(struct thread){tid | 1, tid, 0, 0, 0}) : 0;
    event.cpu = where >> 4 == 0xf ? NO_CPU : where >> 4U;
    event.time = player->time += 1000;
    if (record == SAMPLE)
        event.sample = (struct sample){.stack = make_stack(player, flags), .detail = &detail};
    player->has_sample_trace |= record == SAMPLE && data.size;
    if (record == TRACE && session && etm_session_has_units(session))
        player->trace_bytes += data.size;
    return sink_accept(&player->sink, &event, error);
}

static bool play(struct player *player, const struct etm_session *session, struct cursor input)
{
    struct error error;
    while (cursor_left(&input))
        if (play_record(player, session, &input, &error) != STATUS_OK)
            return false;
    return true;
}

static void build_stacks(struct player *player, struct cursor input, const struct event_sink *last)
{
    struct source source = {.catalog = &player->catalog};
    struct pipeline pipeline;
    if (pipeline_open(&pipeline, &source, &(struct stage_use){&etm_stage, NULL}, 1, last, NULL) != STATUS_OK)
        abort();
    struct error error;
    player->sink = pipeline.sink;
    if (play(player, NULL, input))
        pipeline_finish(&pipeline, &error);
    pipeline_close(&pipeline);
}

static enum status check_packet(void *context, const struct etm_origin *origin, uint64_t offset,
                                const struct etm_packet *packet)
{
    (void)context, (void)origin, (void)offset;
    assert(packet->kind < PACKET_KIND_COUNT && packet->size && packet->atoms);
    return STATUS_OK;
}

static enum status give_to_session(void *session, const struct event *event, struct error *error)
{
    return etm_session_accept(session, event, error);
}

static void decode(struct player *player, struct cursor input, enum consumer consumer)
{
    struct counts counts = {0};
    const struct etm_observer observers[CONSUMER_COUNT] = {
        [PACKET_READER] = {.packet = check_packet}, [BRANCH_COUNTER] = counts_observer(&counts)};
    const struct etm_options options = {.threads = consumer == PARALLEL_COUNTER ? 2 : 1};
    struct etm_session *session;
    struct error error;
    if (etm_session_create(&session, &player->catalog, &options, &observers[consumer], &error) != STATUS_OK)
        abort();
    player->sink = (struct event_sink){give_to_session, session};
    if (play(player, session, input) && etm_session_finish(session, &error) == STATUS_OK) {
        uint64_t accounted = 0;
        player->totals = *etm_session_totals(session);
        for (size_t class = 0; class < BYTE_CLASS_COUNT; class ++)
            accounted += player->totals.bytes[class];
        assert(player->has_sample_trace || accounted == player->trace_bytes);
    }
    etm_session_destroy(session);
    counts_free(&counts);
}

static struct etm_totals run(struct cursor input, enum consumer consumer)
{
    struct player player = {0};
    const struct event_sink last = checked_sink_start(&player.catalog);
    catalog_event_type(&player.catalog, &(struct event_type){.name = "cycles", .format = ""});
    player.image = make_image(&player.catalog);
    if (consumer == STACK_BUILDER)
        build_stacks(&player, input, &last);
    else
        decode(&player, input, consumer);
    catalog_free(&player.catalog);
    return player.totals;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over((struct bytes){data, size});
    const enum consumer consumer = cursor_u8(&input) % CONSUMER_COUNT;
    const struct etm_totals totals = run(input, consumer);
    if (consumer == PARALLEL_COUNTER) {
        const struct etm_totals on_one_thread = run(input, COUNTER);
        assert(memcmp(totals.bytes, on_one_thread.bytes, sizeof totals.bytes) == 0);
    }
    return 0;
}
