#include "record/events/survey.h"
#include "record/verbs.h"

#include <limits.h>

struct probe_settings {
    bool json;
};

static enum status run_probe(struct invocation *invocation)
{
    const struct probe_settings *settings = invocation->settings;
    if (invocation->operand_count)
        return FAIL(&invocation->error, STATUS_USAGE,
                    "probe takes no operands; to place a probe, record with -e kprobe:FUNCTION or "
                    "-e uprobe:FILE:FUNCTION");
    struct pmu_list pmus = {0};
    struct document_writer document = {{stdout, .line_depth = UINT_MAX, .is_spaced = true}, settings->json};
    const enum status status = pmu_list_read(&pmus, &invocation->error);
    if (status == STATUS_OK) {
        document_open(&document, NULL);
        survey_device(&document, &pmus);
        survey_pmus(&document, &pmus);
        document_close(&document);
    }
    pmu_list_free(&pmus);
    return status;
}

static const struct option_spec probe_options[] = {
    {.name = "json",
     .kind = OPTION_FLAG,
     .field = offsetof(struct probe_settings, json),
     .help = "Print one JSON object."},
    {0},
};

const struct verb probe_verb = {
    .name = "probe",
    .operands = "",
    .summary = "Say what this device can measure, and how to get the rest.",
    .groups = (const struct option_group[]){{"Options", probe_options, 0}, {0}},
    .settings_size = sizeof(struct probe_settings),
    .run = run_probe,
};
