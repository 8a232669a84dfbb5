#include "decode/perf_data/file.h"
#include "decode/spe/stage.h"
#include "support/checked_sink.h"
#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct bytes content = {data, size};
    if (!perf_file_recognise(content))
        return 0;
    struct catalog catalog;
    const struct event_sink last = checked_sink_start(&catalog);
    struct source source = {"input", .catalog = &catalog};
    struct pipeline pipeline;
    if (pipeline_open(&pipeline, &source, &(struct stage_use){&spe_stage, NULL}, 1, &last, NULL) != STATUS_OK)
        abort();
    struct error error;
    perf_file_read(content, &source, &pipeline.sink, &error);
    pipeline_close(&pipeline);
    catalog_free(&catalog);
    return 0;
}
