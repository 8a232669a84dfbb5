/* The keys are a contract: docs/reading.md lists them. */
#include "base/escape.h"
#include "report/text/script.h"
#include "report/views/info.h"

#include <inttypes.h>

/* One top-level member a line, and one line for each object in an array. */
struct json_writer {
    FILE *out;
    unsigned depth;
    bool is_first;
};

static void put_key(struct json_writer *json, const char *key)
{
    fputs(json->is_first ? "" : json->depth > 2 ? ", " : ",", json->out);
    if (json->depth && json->depth <= 2)
        fprintf(json->out, "\n%*s", 2 * (int)json->depth, "");
    json->is_first = false;
    if (key) {
        escape_print(json->out, key, ESCAPE_JSON);
        fputs(": ", json->out);
    }
}

static void put_open(struct json_writer *json, const char *key, char bracket)
{
    put_key(json, key);
    fputc(bracket, json->out);
    json->depth++;
    json->is_first = true;
}

static void put_close(struct json_writer *json, char bracket)
{
    if (--json->depth < 2 && !json->is_first)
        fprintf(json->out, "\n%*s", 2 * (int)json->depth, "");
    fputc(bracket, json->out);
    json->is_first = false;
}

static void put_string(struct json_writer *json, const char *key, const char *value)
{
    put_key(json, key);
    escape_print(json->out, value, ESCAPE_JSON);
}

static void put_number(struct json_writer *json, const char *key, uint64_t value)
{
    put_key(json, key);
    fprintf(json->out, "%" PRIu64, value);
}

static void put_real(struct json_writer *json, const char *key, double value)
{
    put_key(json, key);
    fprintf(json->out, "%.15g", value);
}

static void put_flag(struct json_writer *json, const char *key, bool value)
{
    put_key(json, key);
    fputs(value ? "true" : "false", json->out);
}

static void put_totals(struct json_writer *json, const struct info *info)
{
    const struct profile *profile = &info->profile;
    const char *arch = catalog_fact(&profile->inputs.catalog, FACT_ARCH);
    put_string(json, "format", info->summary.format);
    put_number(json, "version", info->summary.version);
    put_number(json, "bytes", info->summary.size);
    put_flag(json, "finished", profile->quality.finished);
    put_string(json, "arch", arch ? arch : "unknown");
    put_number(json, "duration_ns", profile->duration);
    put_number(json, "samples", info->summary.sample_records);
    put_number(json, "lost", profile->quality.lost);
    put_number(json, "complete_stacks", info->complete_stacks);
    put_number(json, "repaired_stacks", info->summary.repaired_stacks);
    put_number(json, "throttles", profile->quality.throttles);
    put_number(json, "processes", info->process_count);
    put_number(json, "threads", info->thread_count);
    put_number(json, "damaged_bytes", info->summary.damaged_bytes);
    put_number(json, "unknown_records", info->summary.unknown_records);
    if (info->aux_format)
        put_string(json, "aux_format", aux_format_name(info->aux_format));
    put_number(json, "aux_bytes", info->aux_bytes);
}

static void put_events(struct json_writer *json, const struct profile *profile)
{
    put_open(json, "events", '[');
    for (size_t id = 0; id < profile->inputs.catalog.event_types.count; id++) {
        const struct event_type *type = &profile->inputs.catalog.event_types.items[id];
        put_open(json, NULL, '{');
        put_string(json, "name", type->name);
        put_number(json, "samples", profile->totals.items[id].samples);
        put_number(json, "total", profile->totals.items[id].period);
        put_string(json, "unit", type->unit == UNIT_NANOSECONDS ? "ns" : "events");
        put_number(json, type->frequency ? "frequency" : "period", type->frequency + type->period);
        put_close(json, '}');
    }
    put_close(json, ']');
}

static void put_cuts(struct json_writer *json, const struct profile *profile)
{
    put_open(json, "cut_stacks", '[');
    VEC_EACH (cut, &profile->quality.cuts) {
        const struct cut_description *description = cut_describe(cut->reason);
        put_open(json, NULL, '{');
        put_string(json, "reason", description->key);
        put_string(json, "library", library_name(&profile->inputs.catalog, cut->image));
        put_number(json, "samples", cut->samples);
        put_string(json, "cause", description->cause);
        put_string(json, "fix", description->fix);
        put_close(json, '}');
    }
    put_close(json, ']');
}

static void put_gauges(struct json_writer *json, const struct quality *quality, enum gauge_kind kind,
                       const char *key)
{
    put_open(json, key, '[');
    VEC_EACH (gauge, &quality->gauges) {
        if (gauge->kind != kind)
            continue;
        put_open(json, NULL, '{');
        put_string(json, "name", gauge->name);
        put_real(json, "min", gauge->lowest / 1e3);
        put_real(json, "max", gauge->highest / 1e3);
        put_real(json, "mean", gauge->sum / gauge->readings / 1e3);
        put_close(json, '}');
    }
    put_close(json, ']');
}

static void put_texts(struct json_writer *json, const struct profile *profile)
{
    put_open(json, "markers", '[');
    VEC_EACH (marker, &profile->quality.markers) {
        put_open(json, NULL, '{');
        put_number(json, "time_ns", marker->time);
        put_string(json, "text", marker->text);
        put_close(json, '}');
    }
    put_close(json, ']');
    put_open(json, "notes", '[');
    VEC_EACH (note, &profile->quality.notes)
        put_string(json, NULL, *note);
    put_close(json, ']');
    put_open(json, "facts", '{');
    VEC_EACH (fact, &profile->inputs.catalog.facts)
        put_string(json, fact->key, fact->value);
    put_close(json, '}');
}

static void put_missing(struct json_writer *json, const struct info *info)
{
    put_open(json, "missing", '[');
    VEC_EACH (missing, &info->missing) {
        char build_id[BUILD_ID_TEXT_SIZE];
        put_open(json, NULL, '{');
        put_string(json, "path", missing->image->identity.path);
        put_string(json, "build_id", build_id_format(&missing->image->identity.build_id, build_id));
        put_string(json, "state", missing_file_state(missing));
        put_number(json, "samples", missing->samples);
        put_number(json, "self_samples", missing->own_samples);
        put_close(json, '}');
    }
    put_close(json, ']');
}

void info_print_json(FILE *out, const struct info *info, bool with_missing)
{
    struct json_writer json = {out, .is_first = true};
    put_open(&json, NULL, '{');
    put_totals(&json, info);
    put_events(&json, &info->profile);
    put_cuts(&json, &info->profile);
    put_open(&json, "records", '{');
    for (enum event_kind kind = EVENT_SAMPLE + 1; kind < EVENT_KIND_COUNT; kind++)
        if (info->counts[kind])
            put_number(&json, event_kind_name(kind), info->counts[kind]);
    put_close(&json, '}');
    put_gauges(&json, &info->profile.quality, GAUGE_CPU_KHZ, "frequencies_mhz");
    put_gauges(&json, &info->profile.quality, GAUGE_MILLICELSIUS, "temperatures_celsius");
    put_texts(&json, &info->profile);
    if (with_missing)
        put_missing(&json, info);
    put_close(&json, '}');
    fputc('\n', out);
}
