/* The keys are a contract: docs/reading.md lists them. */
#include "base/json.h"
#include "decode/model/advice.h"
#include "decode/model/event_words.h"
#include "report/text/script.h"
#include "report/views/info.h"

static void put_complete_percent(struct json *json, const struct profile *profile, uint32_t event_type)
{
    const double percent = info_complete_percent(profile, event_type);
    if (percent >= 0)
        json_printf(json, "complete_percent", "%.1f", percent);
}

static void put_totals(struct json *json, const struct info *info)
{
    const struct profile *profile = &info->profile;
    const char *arch = catalog_fact(&profile->inputs.catalog, FACT_ARCH);
    json_string(json, "format", info->summary.format);
    json_uint(json, "version", info->summary.version);
    json_uint(json, "bytes", info->summary.size);
    json_bool(json, "finished", profile->quality.finished);
    json_string(json, "arch", arch ? arch : "unknown");
    json_uint(json, "duration_ns", profile->duration);
    json_uint(json, "samples", info->summary.sample_records);
    json_uint(json, "lost", profile->quality.lost);
    json_uint(json, "complete_stacks", info->complete_stacks);
    put_complete_percent(json, profile, profile->main_event);
    json_uint(json, "repaired_stacks", info->summary.repaired_stacks);
    json_uint(json, "throttles", profile->quality.throttles);
    json_uint(json, "processes", info->process_count);
    json_uint(json, "threads", info->thread_count);
    json_uint(json, "damaged_bytes", info->summary.damaged_bytes);
    json_uint(json, "unknown_records", info->summary.unknown_records);
    if (info->aux_format)
        json_string(json, "aux_format", aux_format_name(info->aux_format));
    json_uint(json, "aux_bytes", info->aux_bytes);
}

static void put_events(struct json *json, const struct profile *profile)
{
    json_array(json, "events");
    for (size_t id = 0; id < profile->inputs.catalog.event_types.count; id++) {
        const struct event_type *type = profile_event(profile, id);
        json_object(json, NULL);
        json_string(json, "name", type->name);
        json_uint(json, "samples", profile->totals.items[id].samples);
        json_uint(json, "total", profile->totals.items[id].period);
        json_string(json, "unit", unit_name(type->unit));
        json_uint(json, type->frequency ? "frequency" : "period", type->frequency + type->period);
        put_complete_percent(json, profile, id);
        json_end(json);
    }
    json_end(json);
}

static void put_cuts(struct json *json, const struct profile *profile)
{
    json_array(json, "cut_stacks");
    VEC_EACH (cut, &profile->quality.tally.cuts) {
        const struct cut_description *description = cut_describe(cut->reason);
        json_object(json, NULL);
        json_string(json, "reason", description->key);
        json_string(json, "library", cut->file);
        json_string(json, "event", profile_event(profile, cut->event_type)->name);
        json_uint(json, "samples", cut->amount.samples);
        json_string(json, "cause", description->cause);
        json_string(json, "fix", advice_on_cut(&profile->inputs.catalog, cut->reason, cut->depth).text);
        json_end(json);
    }
    json_end(json);
}

static void put_findings(struct json *json, const struct profile *profile)
{
    const struct catalog *catalog = &profile->inputs.catalog;
    const struct coverage *coverage = &profile->quality.coverage;
    if (profile->inputs.files.count == 1 && catalog_fact(catalog, FACT_EXIT_STATUS))
        json_uint(json, "exit_status", catalog_number(catalog, FACT_EXIT_STATUS));
    if (coverage->cpu_time) {
        json_object(json, "coverage");
        json_uint(json, "cpu_time_ns", coverage->cpu_time);
        json_uint(json, "sampled_ns", coverage->sampled_time);
        json_object(json, "missing_ns");
        for (enum shortfall cause = 0; cause < SHORTFALL_COUNT; cause++)
            if (coverage->missing[cause])
                json_uint(json, shortfall_key(cause), coverage->missing[cause]);
        json_end(json);
        json_end(json);
    }
    json_array(json, "findings");
    VEC_EACH (finding, &profile->quality.findings) {
        json_object(json, NULL);
        json_string(json, "kind", finding_name(finding->kind)->key);
        json_string(json, "text", finding->text);
        json_end(json);
    }
    json_end(json);
}

static void put_gauges(struct json *json, const struct quality *quality, enum gauge_kind kind,
                       const char *key)
{
    json_array(json, key);
    VEC_EACH (gauge, &quality->gauges) {
        if (gauge->kind != kind)
            continue;
        json_object(json, NULL);
        json_string(json, "name", gauge->name);
        json_printf(json, "min", "%.15g", gauge->lowest / 1e3);
        json_printf(json, "max", "%.15g", gauge->highest / 1e3);
        json_printf(json, "mean", "%.15g", gauge->sum / gauge->readings / 1e3);
        json_end(json);
    }
    json_end(json);
}

static void put_texts(struct json *json, const struct profile *profile)
{
    json_array(json, "markers");
    VEC_EACH (marker, &profile->quality.markers) {
        json_object(json, NULL);
        json_uint(json, "time_ns", marker->time);
        json_string(json, "text", marker->text);
        json_end(json);
    }
    json_end(json);
    json_array(json, "notes");
    VEC_EACH (note, &profile->quality.notes)
        json_string(json, NULL, *note);
    json_end(json);
    json_object(json, "facts");
    VEC_EACH (fact, &profile->inputs.catalog.facts)
        json_string(json, fact->key, fact->value);
    json_end(json);
}

static void put_missing(struct json *json, const struct info *info)
{
    json_array(json, "missing");
    VEC_EACH (missing, &info->missing) {
        char build_id[BUILD_ID_TEXT_SIZE];
        json_object(json, NULL);
        json_string(json, "path", missing->image->identity.path);
        json_string(json, "build_id", build_id_format(&missing->image->identity.build_id, build_id));
        json_string(json, "state", missing_file_state(missing));
        json_uint(json, "samples", missing->samples);
        json_uint(json, "self_samples", missing->own_samples);
        json_end(json);
    }
    json_end(json);
}

void info_print_json(FILE *out, const struct info *info, bool with_missing)
{
    struct json json = {out, .line_depth = 2, .is_spaced = true};
    json_object(&json, NULL);
    put_totals(&json, info);
    put_events(&json, &info->profile);
    put_cuts(&json, &info->profile);
    put_findings(&json, &info->profile);
    json_object(&json, "records");
    for (enum event_kind kind = EVENT_SAMPLE + 1; kind < EVENT_KIND_COUNT; kind++)
        if (info->counts[kind])
            json_uint(&json, event_kind_name(kind), info->counts[kind]);
    json_end(&json);
    put_gauges(&json, &info->profile.quality, GAUGE_CPU_KHZ, "frequencies_mhz");
    put_gauges(&json, &info->profile.quality, GAUGE_MILLICELSIUS, "temperatures_celsius");
    put_texts(&json, &info->profile);
    if (with_missing)
        put_missing(&json, info);
    json_end(&json);
}
