#include "base/parse.h"
#include "decode/kernel/counter_clock.h"
#include "decode/model/advice.h"
#include "report/text/script.h"
#include "report/views/info.h"
#include "report/views/views.h"

#include <time.h>

enum {
    NAME_WIDTH = 14,
    MOST_MARKERS = 20
};

#define ITEM(terminal, name, format, ...) \
    terminal_line(terminal, TINT_NONE, NAME_WIDTH, "%-*s " format, NAME_WIDTH - 1, name, __VA_ARGS__)

static void print_files(const struct terminal *terminal, const struct info *info)
{
    VEC_EACH (file, &info->profile.inputs.files) {
        const struct source_summary *summary = &file->summary;
        char version[32] = "";
        if (summary->version)
            snprintf(version, sizeof version, " version %u", summary->version);
        ITEM(terminal, "file", "%s: %s%s, %s bytes, %s", file->path, summary->format, version,
             count_text(summary->size).text, summary->finished ? "finished" : "cut off before its end");
    }
    if (info->summary.damaged_bytes)
        ITEM(terminal, "damaged", "%s bytes were skipped", count_text(info->summary.damaged_bytes).text);
    if (info->summary.unknown_records)
        ITEM(terminal, "unknown", "%s records were skipped", count_text(info->summary.unknown_records).text);
}

/* These serve eprof itself, or are told in other words. */
static bool is_internal(const char *key)
{
    static const char *const keys[] = {FACT_START,        FACT_PAC_MASK,     FACT_OPTIONS,
                                       FACT_RING_LIMIT,   FACT_COUNTED_TIME, FACT_SAMPLED_TIME,
                                       FACT_LEFT_RUNNING, FACT_UPTIME};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (strcmp(key, keys[i]) == 0)
            return true;
    return text_starts_with(key, COUNTER_CLOCK_FACT) || text_starts_with(key, FACT_UNSAMPLED_PREFIX);
}

static struct short_text with_spaces(const char *key)
{
    struct short_text name;
    snprintf(name.text, sizeof name.text, "%s", key);
    for (char *at = name.text; (at = strchr(at, '_'));)
        *at = ' ';
    return name;
}

static void print_facts(const struct terminal *terminal, const struct catalog *catalog)
{
    VEC_EACH (fact, &catalog->facts) {
        const uint64_t number = catalog_number(catalog, fact->key);
        const time_t seconds = number / NS_PER_SECOND;
        struct tm date;
        if (is_internal(fact->key))
            continue;
        if (!strcmp(fact->key, FACT_DATE) && gmtime_r(&seconds, &date))
            ITEM(terminal, "date", "%d-%02d-%02d %02d:%02d:%02d UTC", date.tm_year + 1900, date.tm_mon + 1,
                 date.tm_mday, date.tm_hour, date.tm_min, date.tm_sec);
        else if (!strcmp(fact->key, FACT_WALL_TIME))
            ITEM(terminal, "wall time", "%s", duration_text(number).text);
        else if (!strcmp(fact->key, FACT_CPU_TIME))
            ITEM(terminal, "CPU time", "%s", duration_text(number).text);
        else if (!strcmp(fact->key, FACT_RECORDER_CPU_TIME))
            ITEM(terminal, "recorder CPU", "%s", duration_text(number).text);
        else if (!strcmp(fact->key, FACT_HELD_TIME))
            ITEM(terminal, "held stopped", "%s", duration_text(number).text);
        else
            ITEM(terminal, with_spaces(fact->key).text, "%s", fact->value);
    }
}

static enum status print_counts(const struct terminal *terminal, const struct info *info, struct error *error)
{
    const struct quality *quality = &info->profile.quality;
    const uint64_t samples = info->summary.sample_records;
    ITEM(terminal, "duration", "%s", duration_text(info->profile.duration).text);
    const bool is_decodable =
        info->aux_bytes && (info->aux_format == AUX_ARM_SPE || info->aux_format == AUX_CORESIGHT);
    if (samples || !is_decodable)
        ITEM(terminal, "samples", "%s, in %s thread%s of %s process%s", count_text(samples).text,
             count_text(info->thread_count).text, plural(info->thread_count),
             count_text(info->process_count).text, info->process_count == 1 ? "" : "es");
    if (is_decodable)
        ITEM(terminal, samples ? "" : "samples", "%s in the %s trace, which `eprof report` decodes",
             samples ? "and more" : "all are", aux_format_name(info->aux_format));
    if (quality->coverage.cpu_time)
        ITEM(terminal, "sampled", "%s of the %s of CPU time that the kernel counted",
             duration_text(quality->coverage.sampled_time).text,
             duration_text(quality->coverage.cpu_time).text);
    ITEM(terminal, "lost", "%s (%.1f%%)", count_text(quality->lost).text,
         percent_of(quality->lost, (double)samples + quality->lost));
    const double complete = info_complete_percent(&info->profile, info->profile.main_event);
    const bool is_only_event =
        info->profile.totals.items[info->profile.main_event].samples == quality->samples;
    if (complete >= 0)
        ITEM(terminal, "complete", "%s stacks (%.1f%%%s%s)", count_text(info->complete_stacks).text, complete,
             is_only_event ? "" : " of ",
             is_only_event ? "" : profile_event(&info->profile, info->profile.main_event)->name);
    if (info->summary.repaired_stacks)
        ITEM(terminal, "repaired", "%s stacks, with files found here",
             count_text(info->summary.repaired_stacks).text);
    if (quality->throttles)
        ITEM(terminal, "throttled", "%s time%s", count_text(quality->throttles).text,
             plural(quality->throttles));
    if (info->aux_format || info->aux_bytes)
        ITEM(terminal, "AUX data", "%s, %s bytes", aux_format_name(info->aux_format),
             count_text(info->aux_bytes).text);
    struct buffer others = {0};
    for (enum event_kind kind = EVENT_SAMPLE + 1; kind < EVENT_KIND_COUNT; kind++)
        if (info->counts[kind])
            buffer_printf(&others, "%s%s %s", others.size ? ", " : "", count_text(info->counts[kind]).text,
                          event_kind_name(kind));
    if (others.size)
        ITEM(terminal, "other records", "%s", buffer_string(&others));
    const bool failed = others.failed;
    buffer_free(&others);
    return failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

static void print_timed_things(const struct terminal *terminal, const struct quality *quality)
{
    VEC_EACH (gauge, &quality->gauges) {
        const bool is_frequency = gauge->kind == GAUGE_CPU_KHZ;
        const int decimals = is_frequency ? 0 : 1;
        ITEM(terminal, is_frequency ? "frequency" : "temperature", "%s: %.*f to %.*f %s, mean %.*f",
             gauge->name, decimals, gauge->lowest / 1e3, decimals, gauge->highest / 1e3,
             is_frequency ? "MHz" : "C", decimals, gauge->sum / gauge->readings / 1e3);
    }
    for (size_t i = 0; i < MIN_OF(quality->markers.count, MOST_MARKERS); i++)
        ITEM(terminal, "marker", "+%.3f s %s", quality->markers.items[i].time / 1e9,
             quality->markers.items[i].text);
    if (quality->markers.count > MOST_MARKERS)
        ITEM(terminal, "marker", "... and %zu more, which `eprof script` shows",
             quality->markers.count - MOST_MARKERS);
    VEC_EACH (note, &quality->notes)
        ITEM(terminal, "note", "%s", *note);
}

static enum status print_events(const struct terminal *terminal, const struct profile *profile,
                                struct error *error)
{
    struct table table = {0};
    TABLE_COLUMNS(&table, COLUMN_NUMBER, "Samples", "Total", "Rate");
    TABLE_COLUMNS(&table, COLUMN_TEXT, "Event");
    for (size_t id = 0; id < profile->inputs.catalog.event_types.count; id++) {
        const struct event_type *type = profile_event(profile, id);
        const struct amount total = profile->totals.items[id];
        table_text(&table, count_text(total.samples).text);
        table_text(&table, type->unit != UNIT_EVENTS ? amount_text(type->unit, (double)total.period).text
                                                     : count_text(total.period).text);
        if (type->frequency || type->period)
            table_cell(&table, type->frequency ? "%s Hz" : "1 in %s",
                       count_text(type->frequency + type->period).text);
        else
            table_text(&table, "");
        table_text(&table, type->name);
    }
    return table_print(&table, terminal, "Events", error);
}

static void print_findings(const struct terminal *terminal, const struct profile *profile)
{
    const struct quality *quality = &profile->quality;
    size_t count = 0;
    VEC_EACH (finding, &quality->findings) {
        if (finding->kind == FINDING_CUT)
            continue;
        if (!count++) {
            fputc('\n', terminal->out);
            terminal_line(terminal, TINT_BOLD, 0, "Notes");
        }
        finding_print(terminal, finding);
    }
    if (quality->tally.cuts.count) {
        fputc('\n', terminal->out);
        terminal_line(terminal, TINT_BOLD, 0, "Cut stacks");
    }
    VEC_EACH (cut, &quality->tally.cuts) {
        const struct finding finding = finding_of_cut(&profile->inputs.catalog, &quality->tally, cut);
        finding_print(terminal, &finding);
    }
}

enum status info_print(const struct terminal *terminal, const struct info *info, struct error *error)
{
    const struct profile *profile = &info->profile;
    print_files(terminal, info);
    print_facts(terminal, &profile->inputs.catalog);
    TRY(print_counts(terminal, info, error));
    print_timed_things(terminal, &profile->quality);
    if (profile->inputs.catalog.event_types.count)
        TRY(print_events(terminal, profile, error));
    print_findings(terminal, profile);
    return STATUS_OK;
}
