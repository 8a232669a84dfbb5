/* What stands under a report: reasons for doubt first, then what to try next. */
#include "base/parse.h"
#include "decode/model/advice.h"
#include "report/views/views.h"

#include <ctype.h>

enum {
    ENOUGH_SAMPLES = 200,
    NOTABLE_UNNAMED_PERCENT = 10,
    INTERPRETER_PERCENT = 30,
    NOTABLE_SLOWDOWN_PERCENT = 20,
    INDENT = 4
};

#define HINT(terminal, ...) terminal_line(terminal, TINT_NONE, INDENT, "  - " __VA_ARGS__)

/* Each is known by a function that is on the stack whenever it interprets. */
static const struct interpreter {
    const char *function;
    const char *language;
    const char *advice; /* NULL where it takes a stopped thread */
} interpreters[] = {
    {"_PyEval_EvalFrame", "Python", NULL},
    {"Builtins_InterpreterEntryTrampoline", "JavaScript",
     "run node with `--perf-basic-prof --interpreted-frames-native-stack`"},
    {"JavaCalls::call_helper", "Java",
     "run java with `-XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit`"},
    {"rb_vm_exec", "Ruby", "run Ruby 3.3 or later with `--yjit --yjit-perf`"},
    {"execute_ex", "PHP", "turn PHP's JIT on, with `opcache.jit_debug=0x10`"},
    {"luaV_execute", "Lua", "use a profiler for Lua, since its interpreter tells native ones nothing"},
    {"Perl_runops_", "Perl", "use a profiler for Perl, since its interpreter tells native ones nothing"},
};

void finding_print(const struct terminal *terminal, const struct finding *finding)
{
    HINT(terminal, "%c%s.", toupper((unsigned char)finding->text[0]), finding->text + 1);
}

/* The heading is printed only if there is something under it. */
struct notes {
    const struct terminal *terminal;
    bool has_heading;
};

static const struct terminal *next_note(struct notes *notes)
{
    if (!notes->has_heading) {
        fputc('\n', notes->terminal->out);
        terminal_line(notes->terminal, TINT_BOLD, 0, "Notes");
        notes->has_heading = true;
    }
    return notes->terminal;
}

static void warn_of_losses(struct notes *notes, const struct profile *profile)
{
    const struct quality *quality = &profile->quality;
    VEC_EACH (note, &quality->notes)
        HINT(next_note(notes), "The recorder noted: %s", *note);
    if (!quality->finished)
        HINT(next_note(notes), "The recording was cut off, so its last moments may be missing.");
    VEC_EACH (finding, &quality->findings)
        finding_print(next_note(notes), finding);
    VEC_EACH (gauge, &quality->gauges) {
        if (gauge->kind == GAUGE_CPU_KHZ &&
            percent_of(gauge->lowest, gauge->highest) < 100 - NOTABLE_SLOWDOWN_PERCENT) {
            HINT(next_note(notes),
                 "The CPU frequency varied (%s: %.0f to %.0f MHz), so times may not repeat.", gauge->name,
                 gauge->lowest / 1e3, gauge->highest / 1e3);
            break;
        }
    }
}

static uint32_t interpreter_of(const struct label *label)
{
    for (uint32_t i = 0; i < COUNT_OF(interpreters); i++)
        if (text_starts_with(label->name, interpreters[i].function))
            return i + 1;
    return 0;
}

/* Named JIT code or an interpreted frame on a stack shows that the advice has been taken. */
static enum status advise_on_interpreters(struct notes *notes, const struct measure *measure,
                                          struct error *error)
{
    enum {
        NAMED_JIT = COUNT_OF(interpreters) + 1
    };
    const struct profile *profile = measure->profile;
    uint16_t *of_labels = calloc(profile->labels.count, sizeof *of_labels);
    uint16_t *of_nodes = calloc(profile->tree.count, sizeof *of_nodes);
    uint64_t periods[NAMED_JIT + 1] = {0};
    for (label_id id = 0; of_labels && id < profile->labels.count; id++) {
        const struct label *label = &profile->labels.items[id];
        of_labels[id] = label->kind == LABEL_NAMED &&
                                (label->frame_kind == FRAME_JIT || label->frame_kind == FRAME_INTERPRETED)
                            ? NAMED_JIT
                            : interpreter_of(label);
    }
    for (node_id id = 1; of_labels && of_nodes && id < profile->tree.count; id++)
        of_nodes[id] =
            MAX_OF(of_nodes[profile->tree.items[id].parent], of_labels[profile->tree.items[id].label]);
    for (size_t i = 0; of_nodes && i < profile->weights.count; i++)
        periods[of_nodes[profile->weights.items[i].node]] +=
            measure_weight(measure, &profile->weights.items[i]).period;
    for (size_t i = 0; i < COUNT_OF(interpreters); i++) {
        const double percent = percent_of(periods[i + 1], measure->total.period);
        if (percent >= INTERPRETER_PERCENT)
            HINT(next_note(notes), "%.0f%% is under the interpreter. To see the %s functions, %s.", percent,
                 interpreters[i].language,
                 interpreters[i].advice ? interpreters[i].advice
                                        : advice_on_stopping(&profile->inputs.catalog).text);
    }
    const bool ok = of_labels && of_nodes;
    free(of_labels);
    free(of_nodes);
    return ok ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static void advise_on_names(struct notes *notes, const struct measure *measure)
{
    const struct profile *profile = measure->profile;
    uint64_t in_files = 0;
    uint64_t in_jit = 0;
    VEC_EACH (weight, &profile->weights) {
        const struct label *label = &profile->labels.items[profile->tree.items[weight->node].label];
        if (label->kind != LABEL_NAMED && *label->library)
            *(label->frame_kind != FRAME_JIT ? &in_files : &in_jit) += measure_weight(measure, weight).period;
    }
    if (percent_of(in_files, measure->total.period) >= NOTABLE_UNNAMED_PERCENT)
        HINT(next_note(notes),
             "%.0f%% is in code without names. `eprof info --missing` lists the files to give with "
             "--debug-dir or --symfs.",
             percent_of(in_files, measure->total.period));
    if (percent_of(in_jit, measure->total.period) >= NOTABLE_UNNAMED_PERCENT)
        HINT(next_note(notes),
             "%.0f%% is in generated code without names. Make its runtime write a perf map or a jitdump "
             "(node: --perf-basic-prof).",
             percent_of(in_jit, measure->total.period));
}

static enum status advise_on_count(struct notes *notes, const struct measure *measure, struct error *error)
{
    struct findings findings = {0};
    /* Wall time is mostly of waits, which are all kept. */
    if (measure->off_cpu_event == NO_EVENT)
        findings_add_count(&findings, &measure->profile->inputs.catalog, measure->event, measure->total,
                           ENOUGH_SAMPLES);
    VEC_EACH (finding, &findings)
        finding_print(next_note(notes), finding);
    VEC_FREE(&findings);
    return findings.failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static void suggest_views(struct notes *notes, const struct details *details)
{
    const struct activity *activity = &details->profile->activity;
    if (details->profile->heap.has_changes && !details->profile->filter.settings.events.count)
        HINT(next_note(notes), "For all functions and callers of the heap, use -e heap-live, heap-peak or "
                               "heap-total; --lines adds the lines.");
    if (activity->waits.count && !activity->spans.count)
        HINT(next_note(notes), "--waits lists the longest waits, and who each waited for.");
    if (details->has_accesses && !details->keeps_accesses)
        HINT(next_note(notes), "The samples tell about memory accesses: see them with --mem.");
    if (details->has_branches && !details->keeps_branches)
        HINT(next_note(notes), "The samples hold branch stacks: see them with --branches.");
}

enum status hints_print(const struct terminal *terminal, const struct measure *measure,
                        const struct details *details, struct error *error)
{
    struct notes notes = {.terminal = terminal};
    warn_of_losses(&notes, measure->profile);
    TRY(advise_on_count(&notes, measure, error));
    advise_on_names(&notes, measure);
    TRY(advise_on_interpreters(&notes, measure, error));
    suggest_views(&notes, details);
    return STATUS_OK;
}

void hints_print_doubts(const struct terminal *terminal, const struct profile *profile)
{
    warn_of_losses(&(struct notes){.terminal = terminal}, profile);
}

void hints_warn(const struct profile *profile)
{
    VEC_EACH (note, &profile->quality.notes)
        say("the recorder noted: %s", *note);
    quality_warn(profile);
}
