#include "base/parse.h"
#include "report/export/export.h"
#include "report/verbs.h"

#define FIELD(name) .field = offsetof(struct export_settings, name)
static const struct option_spec export_options[] = {
    {"format", 'f', OPTION_TEXT, FIELD(format), .value_name = "FORMAT",
     .help = "One of folded, html, svg, pprof, firefox, speedscope, perfetto, autofdo, bolt, profgen and "
             "eprof. May be left out when the name of the output tells."},
    {"output", 'o', OPTION_TEXT, FIELD(output), .value_name = "FILE",
     .help = "Write to FILE instead of standard output."},
    {"period", 0, OPTION_FLAG, FIELD(period),
     .help = "In folded and firefox, give summed periods. That is the default where numbers of samples would "
             "give other shares."},
    {"samples", 0, OPTION_FLAG, FIELD(samples),
     .help = "In folded and firefox, always give numbers of samples."},
    {"no-source", 0, OPTION_FLAG, FIELD(omits_source),
     .help = "In html, leave out the source text that --lines would embed."},
    {0},
};

static const struct export_format *const export_formats[] = {
    &folded_format,   &html_format,    &svg_format,  &pprof_format,   &firefox_format, &speedscope_format,
    &perfetto_format, &autofdo_format, &bolt_format, &profgen_format, &eprof_format,   NULL};

static enum status choose_format(const struct export_settings *settings, const struct export_format **chosen,
                                 struct error *error)
{
    for (const struct export_format *const *format = export_formats; *format; format++) {
        *chosen = *format;
        if (settings->format ? strcmp(settings->format, (*format)->name) == 0
                             : settings->output && (*format)->suffix &&
                                   text_ends_with(settings->output, (*format)->suffix))
            return STATUS_OK;
    }
    if (settings->format)
        error_format(error, "--format cannot be '%s'; choose one of", settings->format);
    else
        error_format(error, "export needs --format; choose one of");
    for (size_t i = 0; export_formats[i]; i++)
        error_format(error, "%s%s %s", error->message, i ? "," : "", export_formats[i]->name);
    return STATUS_USAGE;
}

enum status export_load(struct profile *profile, const struct export_settings *settings,
                        const struct profile_needs *needs, struct invocation *invocation)
{
    struct error emptiness;
    TRY(profile_load(profile, &settings->profile, needs, invocation));
    if (profile_require_samples(profile, &emptiness) == STATUS_OK)
        quality_warn(profile);
    else
        say("%s", emptiness.message);
    return STATUS_OK;
}

static enum status write_profile(const struct export_format *format, FILE *out,
                                 const struct export_settings *settings, struct invocation *invocation)
{
    struct profile profile;
    enum status status = export_load(&profile, settings, &format->needs, invocation);
    if (status == STATUS_OK && !format->write(out, &profile, settings))
        status = FAIL_NO_MEMORY(&invocation->error);
    profile_free(&profile);
    return status;
}

static enum status run_export(struct invocation *invocation)
{
    struct export_settings settings = *(const struct export_settings *)invocation->settings;
    settings.profile.input.output = settings.output;
    const struct export_format *format = NULL;
    TRY(choose_format(&settings, &format, &invocation->error));
    if (settings.period && settings.samples)
        return FAIL(&invocation->error, STATUS_USAGE, "--period and --samples exclude each other; give one");
    struct output output;
    enum status status = output_open(&output, settings.output, format->kind, &invocation->error);
    if (status == STATUS_OK)
        status = format->write ? write_profile(format, output.file, &settings, invocation)
                               : format->convert(&output, &settings, invocation);
    return output_close(&output, status, &invocation->error);
}

const struct verb export_verb = {
    .name = "export",
    .operands = "[FILE...]",
    .summary = "Write a profile as a web page, a flame graph, or another tool's format.",
    .details = "Several inputs are merged.\n\n"
               "  eprof export -o profile.html\n"
               "  eprof export --format folded --event cache-misses > misses.folded\n"
               "  eprof export --format eprof -o trace.eprof perf.data\n",
    PROFILE_VERB_OPTIONS(struct export_settings, "Output", export_options),
    .run = run_export,
};
