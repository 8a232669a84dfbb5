#include "decode/model/findings.h"

#include "decode/model/advice.h"
#include "decode/model/coverage.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    NOTABLE_CUT_PERCENT = 1,
    CUTS_SHOWN = 3,
    SHORTEST_NOTABLE_MS = 100
};

const struct finding_name *finding_name(enum finding_kind kind)
{
    static const struct finding_name names[FINDING_KIND_COUNT] = {
        [FINDING_FAILURE] = {"failure", "The recorder failed"},
        [FINDING_EXIT_STATUS] = {"exit-status", "The command failed"},
        [FINDING_COVERAGE] = {"coverage", "CPU time is missing"},
        [FINDING_PAUSE] = {"pause", "Paused"},
        [FINDING_LOSS] = {"loss", "Lost records"},
        [FINDING_HEAP] = {"heap", "The heap is not all seen"},
        [FINDING_THROTTLING] = {"throttling", "Throttled"},
        [FINDING_SLOWDOWN] = {"slowdown", "Slowed by ptrace"},
        [FINDING_CUT] = {"cut", "Cut stacks"},
        [FINDING_FEW_SAMPLES] = {"few-samples", "Few samples"},
        [FINDING_WAITING] = {"waiting", "Mostly waiting"},
    };
    return &names[kind];
}

static void insert(struct findings *findings, const struct finding *finding)
{
    const size_t place = UPPER_BOUND(i, findings->count, findings->items[i].kind > finding->kind);
    if (!VEC_RESERVE(findings, 1)) {
        findings->failed = true;
        return;
    }
    memmove(&findings->items[place + 1], &findings->items[place],
            (findings->count - place) * sizeof *finding);
    findings->items[place] = *finding;
    findings->count++;
}

void findings_add(struct findings *findings, enum finding_kind kind, const char *name, const char *format,
                  ...)
{
    struct finding finding = {.kind = kind};
    const size_t size = name ? (size_t)snprintf(finding.text, sizeof finding.text, "in %.200s, ", name) : 0;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding.text + size, sizeof finding.text - size, format, arguments);
    va_end(arguments);
    insert(findings, &finding);
}

static double seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / 1e9;
}

static const char *plural_s(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static bool ended_by(const struct catalog *catalog, const char *ending)
{
    const char *fact = catalog_fact(catalog, FACT_ENDING);
    return fact && strcmp(fact, ending) == 0;
}

static void add_ending(struct findings *findings, const struct catalog *catalog, const char *name)
{
    const uint64_t status = catalog_number(catalog, FACT_EXIT_STATUS);
    const char *failure = catalog_fact(catalog, FACT_FAILURE);
    if (ended_by(catalog, ENDING_FAILURE))
        findings_add(findings, FINDING_FAILURE, name, "the recorder stopped early: %s",
                     failure ? failure : "it failed");
    if (status && !ended_by(catalog, ENDING_DURATION))
        findings_add(findings, FINDING_EXIT_STATUS, name,
                     "the command %s with status %" PRIu64 ", so this may not be a whole run",
                     ended_by(catalog, ENDING_SIGNAL) ? "was interrupted, and ended" : "exited", status);
}

static bool add_pauses(struct findings *findings, const struct catalog *catalog, const struct pauses *pauses,
                       const char *name)
{
    const bool is_paused =
        pauses->has_markers ? pauses->is_paused : recording_has_trait(catalog, TRAIT_STARTS_PAUSED);
    const uint64_t start = catalog_number(catalog, FACT_START);
    const uint64_t since = pauses->since > start ? pauses->since - start : 0;
    if (is_paused && pauses->time)
        findings_add(findings, FINDING_PAUSE, name,
                     "sampling was paused for %.2f s, and again from %.2f s on", seconds(pauses->time),
                     seconds(since));
    else if (is_paused)
        findings_add(findings, FINDING_PAUSE, name,
                     "sampling was paused from %.2f s on; SIGUSR1 to eprof resumes it", seconds(since));
    else if (pauses->time)
        findings_add(findings, FINDING_PAUSE, name, "sampling was paused for %.2f s", seconds(pauses->time));
    return is_paused || pauses->time;
}

/* Time in which the samples show nothing counts as waiting only where nothing else can have taken it: not a
 * child that went unsampled, and not eprof's own stops. */
static void add_waiting(struct findings *findings, const struct catalog *catalog,
                        const struct coverage *coverage, const char *name)
{
    const uint64_t wall_time = catalog_number(catalog, FACT_WALL_TIME);
    const uint64_t cpu_time = MAX_OF(catalog_number(catalog, FACT_CPU_TIME), coverage->cpu_time);
    if (!cpu_time || wall_time < SHORTEST_NOTABLE_MS * NS_PER_MS || recording_has_waits(catalog) ||
        !recording_lacks_trait(catalog, TRAIT_WHOLE_CPUS) || recording_has_trait(catalog, TRAIT_PARTIAL) ||
        coverage->left_running || coverage->setuid_execs || catalog_fact(catalog, FACT_INSTRUCTION_TRACE))
        return;
    /* A stop also costs the time to get a CPU back, which no count holds; hence the wider margin. */
    const bool is_idle = recording_uses_ptrace(catalog)
                             ? cpu_time + catalog_number(catalog, FACT_HELD_TIME) < wall_time / 20
                             : cpu_time < wall_time / 2;
    if (is_idle)
        findings_add(findings, FINDING_WAITING, name,
                     "the program mostly waited, and ran for %.0f%% of the time; to see where, %s",
                     100 * seconds(cpu_time) / seconds(wall_time), advice_on_waits(catalog).text);
}

static void add_slowdown(struct findings *findings, const struct catalog *catalog, const char *name)
{
    const uint64_t held_time = catalog_number(catalog, FACT_HELD_TIME);
    const uint64_t cpu_time = catalog_number(catalog, FACT_CPU_TIME);
    if (held_time > SHORTEST_NOTABLE_MS * NS_PER_MS && held_time > cpu_time / 4)
        findings_add(findings, FINDING_SLOWDOWN, name,
                     "ptrace kept the program stopped for %.2f s, beside its %.2f s on a CPU; %s",
                     seconds(held_time), seconds(cpu_time), advice_on_slowdown(catalog).text);
}

static void add_trace_coverage(struct findings *findings, const struct catalog *catalog, const char *name)
{
    const uint64_t gaps = catalog_number(catalog, FACT_TRACE_GAPS);
    const uint64_t running = MAX_OF(catalog_number(catalog, FACT_RUNNING_TIME), 1);
    const uint64_t traced = running - MIN_OF(catalog_number(catalog, FACT_UNTRACED_TIME), running);
    const uint64_t tenths = MIN_OF((uint64_t)(1000 * seconds(traced) / seconds(running)), 999);
    if (gaps)
        findings_add(
            findings, FINDING_COVERAGE, name,
            "only %.1f%% of the %.3f s that the threads ran has trace, with %" PRIu64
            " stretch%s lost, so counts are too low "
            "and code may seem unused; keep the program on one CPU with taskset, or trace less with --filter",
            (double)tenths / 10, seconds(running), gaps, gaps == 1 ? "" : "es");
}

static void add_heap(struct findings *findings, const struct catalog *catalog, const char *name)
{
    const uint64_t lost = catalog_number(catalog, FACT_HEAP_LOST);
    const uint64_t unseen = catalog_number(catalog, FACT_HEAP_UNSEEN_COUNT);
    const char *program = catalog_fact(catalog, FACT_HEAP_UNSEEN);
    if (lost)
        findings_add(
            findings, FINDING_HEAP, name,
            "%" PRIu64
            " sampled block%s missing from the heap: the recorder was held up (keep it running, or raise "
            "--heap=BYTES), or a process has a pid namespace of its own (run eprof inside that)",
            lost, lost == 1 ? " is" : "s are");
    if (unseen && program)
        findings_add(
            findings, FINDING_HEAP, name,
            "the heap of %.60s%s is not seen, since it did not load eprof's library: it may be static, "
            "setuid, for another CPU "
            "or of another user, or have been started without LD_PRELOAD; record it directly to learn which",
            program, unseen > 1 ? " and of other programs" : "");
}

void findings_add_run(struct findings *findings, const struct catalog *catalog, const struct pauses *pauses,
                      const char *name)
{
    const struct coverage coverage = coverage_read(catalog);
    struct buffer sentence = {0};
    const bool misses_short_tasks =
        coverage.missing[SHORTFALL_SHORT_TASKS] > coverage.cpu_time / 10 && coverage_falls_short(&coverage);
    if (coverage_describe(&coverage, &sentence))
        findings_add(findings, FINDING_COVERAGE, name, "%s%s%s", buffer_string(&sentence),
                     misses_short_tasks ? "; for the short ones, " : "",
                     misses_short_tasks ? advice_on_short_tasks(catalog).text : "");
    findings->failed |= sentence.failed;
    buffer_free(&sentence);
    add_trace_coverage(findings, catalog, name);
    add_heap(findings, catalog, name);
    add_ending(findings, catalog, name);
    add_slowdown(findings, catalog, name);
    if (!add_pauses(findings, catalog, pauses, name))
        add_waiting(findings, catalog, &coverage, name);
}

static const struct event_type *busiest_event(const struct catalog *catalog, const struct sample_tally *tally)
{
    const struct event_tally *busiest = NULL;
    VEC_EACH (sums, &tally->events)
        if (sums->all.samples > (busiest ? busiest->all.samples : 0))
            busiest = sums;
    return busiest ? &catalog->event_types.items[busiest - tally->events.items] : NULL;
}

struct finding finding_of_cut(const struct catalog *catalog, const struct sample_tally *tally,
                              const struct cut_tally *cut)
{
    const bool is_only_event = tally->events.items[cut->event_type].all.samples == tally->samples;
    const struct advice advice = advice_on_cut(catalog, cut->reason, cut->depth);
    struct finding finding = {.kind = FINDING_CUT};
    snprintf(finding.text, sizeof finding.text, "%" PRIu64 " stack%s (%.1f%%%s%.60s) cut%s%.100s: %s%s%s",
             cut->amount.samples, plural_s(cut->amount.samples), cut->percent, is_only_event ? "" : " of ",
             is_only_event ? "" : catalog->event_types.items[cut->event_type].name, *cut->file ? " in " : "",
             cut->file, cut_describe(cut->reason)->cause, *advice.text ? "; " : "", advice.text);
    return finding;
}

void findings_add_samples(struct findings *findings, const struct catalog *catalog,
                          const struct sample_tally *tally)
{
    const struct event_type *busiest = busiest_event(catalog, tally);
    if (tally->lost)
        findings_add(findings, FINDING_LOSS, NULL, "%s lost %" PRIu64 " record%s (%.1f%%); %s",
                     catalog_number(catalog, FACT_DROPPED) ? "the recorder fell behind, and" : "the kernel",
                     tally->lost, plural_s(tally->lost),
                     100 * (double)tally->lost /
                         ((double)tally->lost + (double)tally->samples + 2 * (double)tally->spans),
                     advice_on_losses(catalog, busiest).text);
    if (tally->throttles)
        findings_add(findings, FINDING_THROTTLING, NULL,
                     "the kernel throttled sampling %" PRIu64 " time%s; %s", tally->throttles,
                     plural_s(tally->throttles), advice_on_throttling(catalog, busiest).text);
    for (size_t i = 0; i < MIN_OF(tally->cuts.count, CUTS_SHOWN); i++) {
        const struct finding finding = finding_of_cut(catalog, tally, &tally->cuts.items[i]);
        if (tally->cuts.items[i].percent >= NOTABLE_CUT_PERCENT)
            insert(findings, &finding);
    }
}

void findings_add_count(struct findings *findings, const struct catalog *catalog, uint32_t event_type,
                        struct amount amount, uint64_t enough)
{
    if (event_type >= catalog->event_types.count || amount.samples >= enough)
        return;
    const struct event_type *type = &catalog->event_types.items[event_type];
    /* Every wait is kept, as is every event with a period of 1, so nothing of those is an estimate. */
    if (type->kind == TYPE_WAIT || type->kind == TYPE_ALLOCATION ||
        type->origin == ORIGIN_INSTRUCTION_TRACE || type->period == 1 ||
        (amount.samples && amount.period <= amount.samples))
        return;
    if (!amount.samples)
        findings_add(findings, FINDING_FEW_SAMPLES, NULL, "there is no sample of %.60s; %s", type->name,
                     advice_on_few_samples(catalog, type).text);
    else
        findings_add(findings, FINDING_FEW_SAMPLES, NULL,
                     "with only %" PRIu64 " sample%s of %.60s, a share can be off by %.0f points; %s",
                     amount.samples, plural_s(amount.samples), type->name, 100 / sqrt((double)amount.samples),
                     advice_on_few_samples(catalog, type).text);
}
