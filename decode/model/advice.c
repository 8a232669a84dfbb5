#include "decode/model/advice.h"

#include "base/parse.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum {
    STEP = 4, /* the factor by which advice changes a rate or a size */
    HIGHEST_ADVISED_FREQUENCY = 20000,
    HIGHEST_ADVISED_PTRACE_FREQUENCY = 1000,
    LARGEST_STACK_COPY = 65528,
    RING_FOR_LARGEST_COPY = 512 << 10,
    USUAL_CHAIN_LIMIT = 127,
    LONGEST_ADVISED_CHAIN = 6000 /* a chain must fit in a record of 64 KB, beside some of the stack */
};

enum recorder {
    BY_EPROF,
    BY_PERF,
    BY_SIMPLEPERF
};

static const char *const trait_words[TRAIT_COUNT] = {
    [TRAIT_WHOLE_CPUS] = "whole-cpus", [TRAIT_OFF_CPU] = "off-cpu",
    [TRAIT_NEEDS_PERF] = "needs-perf", [TRAIT_LACKS_PERF] = "lacks-perf",
    [TRAIT_FREQUENCY] = "frequency",   [TRAIT_OWN_RATES] = "own-rates",
    [TRAIT_PARTIAL] = "partial",       [TRAIT_STARTS_PAUSED] = "starts-paused",
    [TRAIT_SPANS] = "spans",
};

static const char *fact_or_empty(const struct catalog *catalog, const char *key)
{
    const char *value = catalog_fact(catalog, key);
    return value ? value : "";
}

void advice_keep_traits(struct catalog *catalog, uint32_t traits)
{
    char words[128] = "";
    size_t size = 0;
    for (size_t trait = 0; trait < TRAIT_COUNT; trait++)
        if (traits & BIT(trait))
            size += snprintf(words + size, sizeof words - size, "%s%s", size ? " " : "", trait_words[trait]);
    catalog_set_fact(catalog, FACT_OPTIONS, words);
}

bool recording_has_trait(const struct catalog *catalog, enum recording_trait trait)
{
    const char *words = fact_or_empty(catalog, FACT_OPTIONS);
    for (struct cursor rest = cursor_over(bytes_of_string(words)); cursor_left(&rest);)
        if (text_is(text_word(&rest), trait_words[trait]))
            return true;
    return false;
}

bool recording_lacks_trait(const struct catalog *catalog, enum recording_trait trait)
{
    return catalog_fact(catalog, FACT_OPTIONS) && !recording_has_trait(catalog, trait);
}

static bool has_event_of_kind(const struct catalog *catalog, enum event_type_kind kind)
{
    VEC_EACH (type, &catalog->event_types)
        if (type->kind == kind)
            return true;
    return false;
}

bool recording_has_waits(const struct catalog *catalog)
{
    return has_event_of_kind(catalog, TYPE_WAIT) || has_event_of_kind(catalog, TYPE_WALL) ||
           recording_has_trait(catalog, TRAIT_OFF_CPU);
}

static bool unwinds_by(const struct catalog *catalog, const char *mode)
{
    const char *fact = catalog_fact(catalog, FACT_CALL_GRAPH);
    return strcmp(fact ? fact : "auto", mode) == 0;
}

bool recording_uses_ptrace(const struct catalog *catalog)
{
    return unwinds_by(catalog, "full");
}

static enum recorder recorder_of(const struct catalog *catalog)
{
    const char *name = fact_or_empty(catalog, FACT_RECORDER);
    if (text_starts_with(name, "simpleperf"))
        return BY_SIMPLEPERF;
    return !*name || text_starts_with(name, "eprof") ? BY_EPROF : BY_PERF;
}

/* Adds one more way to mend the trouble. */
__attribute__((format(printf, 2, 3))) static void offer(struct advice *advice, const char *format, ...)
{
    char way[sizeof advice->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(way, sizeof way, format, arguments);
    va_end(arguments);
    const size_t size = strlen(advice->text);
    if (size + strlen(", or ") + strlen(way) < sizeof advice->text)
        memcpy(mempcpy(advice->text + size, ", or ", size ? strlen(", or ") : 0), way, strlen(way) + 1);
}

static struct advice or_else(struct advice advice, const char *last_resort)
{
    if (!*advice.text)
        offer(&advice, "%s", last_resort);
    return advice;
}

static void offer_ptrace(struct advice *advice, const struct catalog *catalog)
{
    if (!recording_uses_ptrace(catalog) && recording_lacks_trait(catalog, TRAIT_NEEDS_PERF))
        offer(advice, "record with --call-graph full%s",
              recording_has_trait(catalog, TRAIT_OFF_CPU) ? " --wall in place of --off-cpu" : "");
}

static void offer_tables(struct advice *advice, const struct catalog *catalog)
{
    if (unwinds_by(catalog, "fp") || unwinds_by(catalog, "lbr"))
        offer(advice, "record with --call-graph %s", recorder_of(catalog) == BY_EPROF ? "auto" : "dwarf");
}

static void offer_larger_copy(struct advice *advice, const struct catalog *catalog)
{
    const uint64_t size = catalog_number(catalog, FACT_STACK_COPY);
    const char *mode = fact_or_empty(catalog, FACT_CALL_GRAPH);
    if (size >= LARGEST_STACK_COPY || recorder_of(catalog) == BY_SIMPLEPERF || unwinds_by(catalog, "fp") ||
        recording_uses_ptrace(catalog))
        return;
    const uint64_t ring_size = catalog_number(catalog, FACT_RING_SIZE);
    const bool needs_ring = ring_size && ring_size < RING_FOR_LARGEST_COPY;
    if (!needs_ring || catalog_number(catalog, FACT_RING_LIMIT) >= RING_FOR_LARGEST_COPY)
        offer(advice, "record with --call-graph %s,%d%s if the stack fits in 64 KB",
              strcmp(mode, "dwarf") ? "auto" : "dwarf", LARGEST_STACK_COPY, needs_ring ? " -m 512K" : "");
}

/* Frame pointers let the kernel's chain take over where the copy ends, but only in a stack that is within the
 * chain's limit. In a deeper one they do harm, since they make each frame larger. */
static void offer_for_stack_copy(struct advice *advice, const struct catalog *catalog, uint32_t depth)
{
    offer_ptrace(advice, catalog);
    if (!*advice->text)
        offer_larger_copy(advice, catalog);
    if (depth < USUAL_CHAIN_LIMIT / 2 && unwinds_by(catalog, "auto"))
        offer(advice, "build with -fno-omit-frame-pointer if the stack has under %d frames",
              USUAL_CHAIN_LIMIT);
    else if (!*advice->text && depth < LONGEST_ADVISED_CHAIN && !recording_uses_ptrace(catalog))
        offer(advice,
              "keep frame pointers, set kernel.perf_event_max_stack to %d and record with --call-graph fp",
              LONGEST_ADVISED_CHAIN);
}

static void offer_larger_ring(struct advice *advice, const struct catalog *catalog)
{
    const uint64_t size = catalog_number(catalog, FACT_RING_SIZE);
    const uint64_t larger = MIN_OF(STEP * size, catalog_number(catalog, FACT_RING_LIMIT));
    if (catalog_number(catalog, FACT_DROPPED) || recording_uses_ptrace(catalog))
        return;
    if (!size)
        offer(advice, "record as root with a larger -m");
    else if (larger > size)
        offer(advice, "record with -m %" PRIu64 "K", larger / KIB);
}

struct advice advice_on_cut(const struct catalog *catalog, unsigned reason, uint32_t depth)
{
    static const char *const plain[CUT_COUNT] = {
        [CUT_NO_FILE] = "give a copy of it with --symfs",
        [CUT_UNREADABLE_FILE] = "mend what the note on that file names, or give a copy of it with --symfs",
        [CUT_NO_RULES] = "build with -fasynchronous-unwind-tables, or give its debug file with --debug-dir",
        [CUT_TOO_DEEP] = "look for runaway recursion",
        [CUT_DAMAGED_TRACE] = "copy the trace from the device again",
        [CUT_DEFERRED] = "record with --call-graph fp, without defer",
        [CUT_TRACE_GAP] = "trace from the program's start, with a larger AUX buffer",
        [CUT_IMPORTED] =
            "record with eprof, or with simpleperf's --no-unwind and give the files with --symfs",
    };
    struct advice advice = {0};
    switch (reason) {
    case CUT_STACK_COPY:
        offer_for_stack_copy(&advice, catalog, depth);
        break;
    case CUT_ABSENT_PAGE:
        offer_ptrace(&advice, catalog);
        if (depth < USUAL_CHAIN_LIMIT / 2 && unwinds_by(catalog, "auto"))
            offer(&advice, "build with -fno-omit-frame-pointer");
        break;
    case CUT_NO_STACK:
    case CUT_OTHER_STACK:
    case CUT_EARLIER_WAIT:
    case CUT_UNSAMPLED_WAIT:
        offer_ptrace(&advice, catalog);
        break;
    case CUT_CHAIN_LIMIT:
        offer_ptrace(&advice, catalog);
        if (depth < LONGEST_ADVISED_CHAIN / 2)
            offer(&advice, "set kernel.perf_event_max_stack to %d", LONGEST_ADVISED_CHAIN);
        break;
    case CUT_NO_FRAME_POINTER:
        offer_tables(&advice, catalog);
        offer(&advice, "build with -fno-omit-frame-pointer");
        break;
    case CUT_SIGNAL_FRAME:
        offer_tables(&advice, catalog);
        if (!*advice.text)
            offer_ptrace(&advice, catalog);
        break;
    case CUT_LOST_MAPPINGS:
        return advice_on_losses(catalog, NULL);
    case CUT_BAD_RULES:
        offer(&advice, "correct the function's .cfi directives");
        break;
    default:
        if (reason >= CUT_COUNT || plain[reason])
            offer(&advice, "%s", reason < CUT_COUNT ? plain[reason] : "read the trace with a newer eprof");
    }
    return advice;
}

struct advice advice_on_stopping(const struct catalog *catalog)
{
    struct advice advice = {0};
    offer_ptrace(&advice, catalog);
    return or_else(advice,
                   "record with `eprof --call-graph full`, and with no option that needs perf events");
}

static const struct event_type *or_first_event(const struct catalog *catalog, const struct event_type *type)
{
    return type || !catalog->event_types.count ? type : &catalog->event_types.items[0];
}

/* -c sets every event's period, and a period that suits a tracepoint would be absurd for cycles. */
static bool takes_common_period(const struct catalog *catalog)
{
    VEC_EACH (type, &catalog->event_types)
        if (type->frequency)
            return false;
    return !recording_has_trait(catalog, TRAIT_FREQUENCY);
}

/* One of `frequency` and `period` is used, as the event has the one or the other. */
static void offer_rate(struct advice *advice, const struct catalog *catalog, const struct event_type *type,
                       uint64_t frequency, uint64_t period)
{
    const uint64_t value = type->frequency ? frequency : period;
    const bool is_simpleperf = recorder_of(catalog) == BY_SIMPLEPERF;
    if (type->kind == TYPE_WAIT || type->origin != ORIGIN_SAMPLER || !(type->frequency || type->period) ||
        !value)
        return;
    if (!is_simpleperf && (recording_has_trait(catalog, TRAIT_OWN_RATES) ||
                           (!type->frequency && !takes_common_period(catalog))))
        offer(advice, "record with the term /%s=%" PRIu64 "/ for %.60s", type->frequency ? "freq" : "period",
              value, type->name);
    else if (type->frequency)
        offer(advice, "record with -%c %" PRIu64, is_simpleperf ? 'f' : 'F', value);
    else
        offer(advice, "record with -c %" PRIu64, value);
}

static void offer_lower_rate(struct advice *advice, const struct catalog *catalog,
                             const struct event_type *type)
{
    type = or_first_event(catalog, type);
    if (type)
        offer_rate(advice, catalog, type, type->frequency / STEP,
                   type->period == 1 ? 100 : MIN_OF(type->period, INT64_MAX / STEP) * STEP);
}

struct advice advice_on_losses(const struct catalog *catalog, const struct event_type *type)
{
    struct advice advice = {0};
    offer_lower_rate(&advice, catalog, type);
    offer_larger_ring(&advice, catalog);
    if (unwinds_by(catalog, "auto") || unwinds_by(catalog, "dwarf"))
        offer(&advice, "record with --call-graph fp if the code keeps frame pointers");
    return or_else(advice, "record fewer events or tasks");
}

struct advice advice_on_throttling(const struct catalog *catalog, const struct event_type *type)
{
    struct advice advice = {0};
    offer_lower_rate(&advice, catalog, type);
    return or_else(advice, "sample less often");
}

/* Each new process and each signal stops the program too, whatever the rate, so leaving ptrace comes first.
 */
struct advice advice_on_slowdown(const struct catalog *catalog)
{
    struct advice advice = {0};
    if (recording_has_trait(catalog, TRAIT_LACKS_PERF))
        offer(&advice, "allow perf events, as `eprof probe` tells");
    else
        offer(&advice, "record with --call-graph auto%s",
              has_event_of_kind(catalog, TYPE_WALL) ? " --off-cpu in place of --wall" : "");
    return advice;
}

struct advice advice_on_few_samples(const struct catalog *catalog, const struct event_type *type)
{
    const uint64_t highest =
        recording_uses_ptrace(catalog) ? HIGHEST_ADVISED_PTRACE_FREQUENCY : HIGHEST_ADVISED_FREQUENCY;
    struct advice advice = {"record for longer"};
    type = or_first_event(catalog, type);
    if (type && type->frequency <= highest / STEP)
        offer_rate(&advice, catalog, type, type->frequency * STEP, type->period / STEP);
    return advice;
}

struct advice advice_on_short_tasks(const struct catalog *catalog)
{
    if (recording_uses_ptrace(catalog))
        return advice_on_slowdown(catalog);
    struct advice advice = {0};
    const struct event_type *type = or_first_event(catalog, NULL);
    if (type && type->frequency <= HIGHEST_ADVISED_FREQUENCY / STEP)
        offer_rate(&advice, catalog, type, type->frequency * STEP, type->period / STEP);
    if (!catalog_fact(catalog, FACT_WHOLE_CPUS_SINCE))
        offer(&advice, "record as root");
    return or_else(advice, "record for longer");
}

struct advice advice_on_waits(const struct catalog *catalog)
{
    struct advice advice = {0};
    if (recorder_of(catalog) != BY_EPROF)
        offer(&advice, recorder_of(catalog) == BY_PERF ? "record with `eprof --off-cpu`"
                                                       : "record with --trace-offcpu");
    else if (recording_uses_ptrace(catalog))
        offer(&advice, "record with %s--wall",
              recording_has_trait(catalog, TRAIT_LACKS_PERF) ? "--call-graph full " : "");
    return or_else(advice, "record with --off-cpu");
}

struct advice advice_on_adding(const struct catalog *catalog, const char *options)
{
    struct advice advice = {0};
    if (recording_has_trait(catalog, TRAIT_LACKS_PERF))
        offer(&advice, "record with %s where perf events are allowed", options);
    else
        offer(&advice, "record with %s%s%s", options,
              recording_uses_ptrace(catalog) ? " --call-graph auto" : "",
              has_event_of_kind(catalog, TYPE_WALL) ? " in place of --wall" : "");
    return advice;
}

const char advice_on_no_spans[] =
    "no span began while recording; a function may be inlined or lie in another copy of its library, which "
    "FUNCTION@FILE names, and ATrace marks need their tags turned on";
