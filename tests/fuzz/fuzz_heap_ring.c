/* The content of the heap's ring, which the profiled program can write anything to. Every place has its
 * stamp, so that the reader waits for none. */
#include "record/heap/live_blocks.h"
#include "record/heap/ring_reader.h"
#include "support/checked_sink.h"
#include "support/fuzz.h"

enum {
    RING_SIZE = 4096
};

static void take(struct live_blocks *live, const struct heap_message *message)
{
    const struct live_block block = {message->address, bit_field(message->bytes, 0, 48), 0,
                                     message->interval};
    hash_bytes(message->kind == HEAP_ALLOCATION ? message->stack : (struct bytes){0});
    if (message->kind == HEAP_ALLOCATION || message->kind == HEAP_MAPPING)
        live_blocks_add(live, block,
                        &(struct heap_site){message->tid, .is_mapping = message->kind == HEAP_MAPPING},
                        message->pid % CUT_LIMIT, message->time, NULL);
    else if (message->kind == HEAP_FREE)
        live_blocks_free(live, block.address, message->time, NULL);
    else if (message->kind == HEAP_UNMAPPING)
        live_blocks_unmap(live, block.address, block.size, message->time, NULL);
    else if (machine_next_segment(live->machine, NULL) == STATUS_OK)
        live_blocks_restate(live, message->time, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct catalog catalog;
    struct heap_header header = {.head = MIN_OF(size, RING_SIZE)};
    struct ring_reader reader = {&header, calloc(1, RING_SIZE), RING_SIZE, .nonce = 0};
    struct live_blocks live = {machine_create(&(struct machine_config){.catalog = &catalog,
                                                                       .sink = checked_sink_start(&catalog),
                                                                       .kernel = arch_host()}),
                               .pid = 1};
    memcpy(reader.data, data, header.head);
    for (uint32_t position = 0; position < RING_SIZE; position += HEAP_RECORD_ALIGNMENT)
        memcpy(reader.data + position, &(uint32_t){heap_stamp(0, position)}, sizeof(uint32_t));
    struct heap_message message;
    for (enum ring_news news; (news = ring_reader_peek(&reader, &message)) != RING_EMPTY;) {
        if (news == RING_LOSS)
            live_blocks_doubt(&live, 0, NULL);
        if (news != RING_MESSAGE)
            continue;
        take(&live, &message);
        ring_reader_consume(&reader, &message);
    }
    live_blocks_release(&live);
    machine_destroy(live.machine);
    catalog_free(&catalog);
    free(reader.data);
    return 0;
}
