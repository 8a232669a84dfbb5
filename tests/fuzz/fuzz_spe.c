/* A byte for the size of the AUX information, that, then trace. */
#include "decode/spe/stage.h"
#include "support/checked_sink.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct cursor input = cursor_over((struct bytes){data, size});
    struct catalog catalog;
    const struct event_sink last = checked_sink_start(&catalog);
    struct source source = {"input", .catalog = &catalog};
    struct pipeline pipeline;
    if (pipeline_open(&pipeline, &source, &(struct stage_use){&spe_stage, NULL}, 1, &last, NULL) != STATUS_OK)
        abort();
    const struct event_sink sink = pipeline.sink;
    const struct bytes info = cursor_bytes(&input, cursor_u8(&input));
    sink_accept(&sink, &(struct event){.kind = EVENT_AUX_INFO, .aux_info = {AUX_ARM_SPE, info}}, NULL);
    sink_accept(&sink,
                &(struct event){.kind = EVENT_AUX, .aux.data = cursor_bytes(&input, cursor_left(&input))},
                NULL);
    pipeline_close(&pipeline);
    catalog_free(&catalog);
    return 0;
}
