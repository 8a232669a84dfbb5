#include "base/parse.h"
#include "report/annotate/annotate.h"
#include "report/verbs.h"

#include <unistd.h>

enum {
    DEFAULT_CONTEXT = 3
};

struct annotate_settings {
    const char *objdump;
    struct number_option context;
    bool hides_source;
    bool hides_instructions;
    struct profile_settings profile;
};

#define FIELD(name) .field = offsetof(struct annotate_settings, name)
static const struct option_spec annotate_options[] = {
    {"context", 0, OPTION_NUMBER, FIELD(context), .value_name = "N", .max = INT32_MAX,
     .help = "Show N lines or instructions around each hot one. The default is 3."},
    {"no-source", 0, OPTION_FLAG, FIELD(hides_source), .help = "Show only instructions."},
    {"no-asm", 0, OPTION_FLAG, FIELD(hides_instructions), .help = "Show only source lines."},
    {"objdump", 0, OPTION_TEXT, FIELD(objdump), .value_name = "PATH",
     .help = "The disassembler to run: GNU's objdump or LLVM's."},
    {0},
};

/* A program is often named after one of its functions, so that being a file is not enough. */
static bool names_an_input(const char *word)
{
    return !strcmp(word, "-") || text_ends_with(word, ".eprof") ||
           (strpbrk(word, "./") && access(word, F_OK) == 0);
}

static enum status print_annotation(struct annotation *annotation, const struct annotate_settings *settings,
                                    struct error *error)
{
    const struct terminal terminal = terminal_of(stdout);
    const struct measure *measure = &annotation->measure;
    const size_t context = settings->context.given ? settings->context.value : DEFAULT_CONTEXT;
    terminal_line(&terminal, TINT_BOLD, 2, "%s in %s", annotation->function->name,
                  *annotation->function->library ? annotation->function->library : "no file");
    terminal_line(&terminal, TINT_NONE, 0,
                  "Self %.2f%% and total %.2f%% of %s. The shares below are of its total.",
                  percent_of(annotation->self, measure->total.period),
                  percent_of(annotation->total, measure->total.period),
                  profile_event(annotation->profile, measure->event)->name);
    if (annotation->rival)
        terminal_line(&terminal, TINT_NONE, 0,
                      "It is the hottest match; the next is %s. Choose with a fuller name, or --dsos.",
                      annotation->rival);
    if (!settings->hides_source)
        TRY(annotation_print_source(&terminal, annotation, context, error));
    return settings->hides_instructions
               ? STATUS_OK
               : annotation_print_instructions(&terminal, annotation, context, settings->objdump, error);
}

static enum status annotate(const struct profile *profile, const char *function,
                            struct invocation *invocation)
{
    TRY(profile_require_samples(profile, &invocation->error));
    quality_warn(profile);
    struct annotation annotation;
    enum status status = annotation_gather(&annotation, profile, function, &invocation->error);
    if (status == STATUS_OK)
        status = print_annotation(&annotation, invocation->settings, &invocation->error);
    annotation_free(&annotation);
    return status;
}

static enum status run_annotate(struct invocation *invocation)
{
    const struct annotate_settings *settings = invocation->settings;
    const char *function = NULL;
    if (invocation->operand_count && !names_an_input(invocation->operands[0])) {
        function = *invocation->operands++;
        invocation->operand_count--;
    }
    struct profile_settings with_sources = settings->profile;
    with_sources.labels.lines = with_sources.labels.inlines = with_sources.labels.is_quiet = true;
    struct profile profile;
    enum status status =
        profile_load(&profile, &with_sources, &(struct profile_needs){.by_address = true}, invocation);
    if (status == STATUS_OK)
        status = annotate(&profile, function, invocation);
    profile_free(&profile);
    return status;
}

const struct verb annotate_verb = {
    .name = "annotate",
    .operands = "[FUNCTION] [FILE...]",
    .summary = "Show a function's hot lines beside its source, and its hot instructions.",
    .details =
        "Without FUNCTION, takes the hottest. Lines need the binary's debug information on this machine.\n\n"
        "  eprof annotate 'Parser::*' --debug-dir build/ --source-map /ci/src=$HOME/src\n",
    PROFILE_VERB_OPTIONS(struct annotate_settings, "Output", annotate_options),
    .run = run_annotate,
};
