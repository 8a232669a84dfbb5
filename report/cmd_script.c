#include "report/profile/profile.h"
#include "report/text/script.h"
#include "report/verbs.h"

struct script_settings {
    const char *fields;
    bool nanoseconds;
    bool hides_stacks;
    struct number_option most_frames;
    bool keeps_aux;
    struct profile_settings profile;
};

#define FIELD(name) .field = offsetof(struct script_settings, name)
static const struct option_spec script_options[] = {
    {"fields", 'F', OPTION_TEXT, FIELD(fields), .value_name = "FIELD,...",
     .help =
         "Show only these; or, as +FIELD and -FIELD, change the default, which is all that was recorded."},
    {"ns", 0, OPTION_FLAG, FIELD(nanoseconds), .help = "Show times to the nanosecond."},
    {"hide-call-graph", 'G', OPTION_FLAG, FIELD(hides_stacks),
     .help = "One line a sample, without its stack."},
    {"max-stack", 0, OPTION_NUMBER, FIELD(most_frames), .value_name = "N", .min = 1,
     .help = "Show only the innermost N frames."},
    {"no-itrace", 0, OPTION_FLAG, FIELD(keeps_aux),
     .help = "List SPE and instruction trace data instead of decoding it into samples."},
    {0},
};

struct printer {
    struct profile profile;
    struct script script;
};

static enum status print_event(void *context, const struct event *event, struct error *error)
{
    struct printer *printer = context;
    struct script *script = &printer->script;
    const struct filter *filter = &printer->profile.filter;
    const bool picks_samples = filter->by_stack || filter->settings.events.count;
    script->text.size = 0;
    if (event->kind == EVENT_SAMPLE)
        script_sample(script, event);
    else if (script->fields & BIT(SHOW_RECORDS) && !picks_samples)
        script_record(script, event);
    if (script->text.failed || script->scratch.failed || script->labels->failed)
        return FAIL_NO_MEMORY(error);
    if (script->text.size)
        fwrite(script->text.data, 1, script->text.size, stdout);
    return ferror(stdout) ? STATUS_END : STATUS_OK;
}

static enum status run_script(struct invocation *invocation)
{
    const struct script_settings *settings = invocation->settings;
    struct printer printer = {
        .script = {.labels = &printer.profile.labels,
                   .shows_nanoseconds = settings->nanoseconds,
                   .hides_stacks = settings->hides_stacks,
                   .most_frames = settings->most_frames.given ? settings->most_frames.value : UINT64_MAX}};
    TRY(script_parse_fields(settings->fields, &printer.script.fields, &invocation->error));
    struct profile_settings profile = settings->profile;
    profile.labels.lines |= (printer.script.fields & BIT(SHOW_SOURCE_LINE)) != 0;
    enum status status = profile_open(&printer.profile, &profile, invocation);
    const struct profile_needs needs = {
        .skips_aux = settings->keeps_aux, .keeps_groups = true, .observer = {print_event, &printer}};
    if (status == STATUS_OK)
        status = profile_replay(&printer.profile, &needs, &invocation->error);
    if (status == STATUS_OK) {
        fflush(stdout);
        quality_warn(&printer.profile);
    }
    buffer_free(&printer.script.text);
    buffer_free(&printer.script.scratch);
    profile_free(&printer.profile);
    return status == STATUS_END ? STATUS_OK : status;
}

const struct verb script_verb = {
    .name = "script",
    .operands = "[FILE...]",
    .summary = "Print every sample with its stack, and every other event, as perf script does.",
    .details =
        "Fields: comm pid tid cpu time period event ip sym symoff dso srcline trace counters brstack\n"
        "brstacksym uregs iregs aux addr phys_addr weight ins_lat retire_lat data_src transaction cgroup\n"
        "data_page_size code_page_size; and records, for the events that are not samples.\n\n"
        "  eprof script -G -F time,sym\n"
        "  eprof script -F -records,+srcline\n",
    PROFILE_VERB_OPTIONS(struct script_settings, "Output", script_options),
    .run = run_script,
};
