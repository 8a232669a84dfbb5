#include "report/etm/etm.h"

#include "decode/etm/parallel.h"
#include "report/verbs.h"

#define FIELD(name) .field = offsetof(struct etm_settings, name)
static const struct option_spec etm_options[] = {
    {"buffer", 0, OPTION_NUMBER, FIELD(buffer), .value_name = "N",
     .help = "Decode only buffer N of a snapshot, or AUX queue N of a recording, counting from 0."},
    {"symbols", 0, OPTION_FLAG, FIELD(symbols),
     .help =
         "With ranges: name each range's function, and show exceptions, gaps and timestamps as comments."},
    {"threads", 'j', OPTION_NUMBER, FIELD(threads), .value_name = "N", .min = 1, .max = ETM_MAX_THREADS,
     .help = "With count: decode on N threads. The default is one for each CPU, up to 8."},
    {"list", 0, OPTION_FLAG, FIELD(list),
     .help = "With calls: show every call and return in order, not a table."},
    {"sort", 's', OPTION_CHOICE, FIELD(sort), .value_name = "KEY",
     .choices = (const char *const[]){"total", "self", "calls", "time", NULL},
     .help = "With calls: sort by total (the default), self, calls or time."},
    {"json", 0, OPTION_FLAG, FIELD(json), .help = "With calls: write the table as JSON."},
    {"lcov", 0, OPTION_FLAG, FIELD(lcov), .help = "With coverage: write an lcov tracefile."},
    {"output", 'o', OPTION_TEXT, FIELD(output), .value_name = "FILE",
     .help = "Write to FILE instead of standard output."},
    {0},
};

static const struct {
    const char *name;
    etm_view *show;
} views[] = {
    {"packets", etm_list_packets}, {"ranges", etm_list_ranges},     {"count", etm_show_count},
    {"calls", etm_show_calls},     {"coverage", etm_show_coverage},
};

static enum status show(etm_view *view, struct inputs *inputs, const struct etm_settings *settings,
                        struct error *error)
{
    struct etm_reading reading = {
        .inputs = inputs,
        .options = {.has_buffer = settings->buffer.given, .buffer = settings->buffer.value}};
    struct output output;
    enum status status = output_open(&output, settings->output, OUTPUT_TEXT, error);
    if (status == STATUS_OK)
        status = view(output.file, &reading, settings, error);
    return output_close(&output, status, error);
}

static enum status check_options(const struct etm_settings *settings, const char *view, struct error *error)
{
    const struct {
        bool is_given;
        const char *name;
        const char *view;
    } options[] = {
        {settings->symbols, "symbols", "ranges"}, {settings->threads.given, "threads", "count"},
        {settings->list, "list", "calls"},        {settings->sort.given, "sort", "calls"},
        {settings->json, "json", "calls"},        {settings->lcov, "lcov", "coverage"},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (options[i].is_given && strcmp(options[i].view, view) != 0)
            return FAIL(error, STATUS_USAGE, "--%s goes only with `eprof etm %s`", options[i].name,
                        options[i].view);
    if (settings->list && (settings->json || settings->sort.given))
        return FAIL(error, STATUS_USAGE, "--json and --sort are for the table; leave them or --list out");
    return STATUS_OK;
}

static enum status run_etm(struct invocation *invocation)
{
    const struct etm_settings *settings = invocation->settings;
    const char *name = invocation->operand_count ? invocation->operands[0] : "";
    size_t index = 0;
    while (index < COUNT_OF(views) && strcmp(views[index].name, name) != 0)
        index++;
    if (index == COUNT_OF(views))
        return FAIL(&invocation->error, STATUS_USAGE,
                    "etm needs one of packets, ranges, count, calls and coverage first%s%s%s",
                    *name ? ", not '" : "", name, *name ? "'" : "");
    TRY(check_options(settings, name, &invocation->error));
    invocation->operands++;
    invocation->operand_count--;
    struct inputs inputs;
    struct input_settings input = settings->input;
    input.output = settings->output;
    enum status status = inputs_open(&inputs, &input, invocation);
    if (status == STATUS_OK)
        status = show(views[index].show, &inputs, settings, &invocation->error);
    inputs_close(&inputs);
    return status;
}

static const struct option_group groups[] = {
    {"Decoding", etm_options, 0},
    {"Input", input_options, offsetof(struct etm_settings, input)},
    {0},
};

const struct verb etm_verb = {
    .name = "etm",
    .operands = "packets|ranges|count|calls|coverage [FILE...]",
    .summary = "Decode CoreSight instruction trace (ETMv4 and ETE).",
    .details = "FILE is a trace, a perf.data or an Arm snapshot folder.\n\n"
               "  packets   each packet: ID OFFSET SIZE KIND and its fields\n"
               "  ranges    each run of instructions: ID START END COUNT E|N\n"
               "  count     the number of ranges and of instructions\n"
               "  calls     each function's calls, with their instructions and time\n"
               "  coverage  the functions and lines that ran\n",
    .groups = groups,
    .settings_size = sizeof(struct etm_settings),
    .run = run_etm,
};
