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
    struct spe_stage *spe = spe_stage_create(&catalog, &last, NULL);
    const struct event_sink first = spe_stage_sink(spe);
    struct source_summary summary = {0};
    struct error error;
    perf_file_read(content, "input", &(struct source_options){0}, &catalog, &first, &summary, &error);
    spe_stage_destroy(spe);
    catalog_free(&catalog);
    return 0;
}
