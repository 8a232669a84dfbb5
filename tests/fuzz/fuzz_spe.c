/* A byte for the size of the AUX information, that, then trace. */
#include "decode/spe/stage.h"
#include "support/checked_sink.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over((struct bytes){data, size});
    struct catalog catalog;
    const struct event_sink last = checked_sink_start(&catalog);
    struct spe_stage *stage = spe_stage_create(&catalog, &last, NULL);
    const struct event_sink sink = spe_stage_sink(stage);
    const struct bytes info = cursor_bytes(&input, cursor_u8(&input));
    sink_accept(&sink, &(struct event){.kind = EVENT_AUX_INFO, .values = {AUX_ARM_SPE}, .data = info}, NULL);
    sink_accept(&sink, &(struct event){.kind = EVENT_AUX, .data = cursor_bytes(&input, cursor_left(&input))},
                NULL);
    spe_stage_destroy(stage);
    catalog_free(&catalog);
    return 0;
}
