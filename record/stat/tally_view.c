#include "base/escape.h"
#include "base/json.h"
#include "record/stat/topdown.h"

#include <inttypes.h>

static const char *const state_names[] = {
    [ROW_COUNTED] = "counted", [ROW_NOT_COUNTED] = "not counted", [ROW_NOT_SUPPORTED] = "not supported"};

/* As perf does, marks an event that fitting confined to user code. */
static struct buffer name_of(const struct event_spec *spec)
{
    struct buffer name = {0};
    const bool is_confined = spec->attr.flags & ATTR_EXCLUDE_KERNEL && !spec->names_privilege;
    buffer_printf(&name, "%s%s", spec->name, is_confined ? ":u" : "");
    return name;
}

static void append_name(struct buffer *out, const struct event_spec *spec, enum escape_style style)
{
    struct buffer name = name_of(spec);
    escape_append(out, buffer_string(&name), style);
    buffer_free(&name);
}

static void format_value(char *text, size_t size, const struct tally_row *row)
{
    if (tally_state(row) == ROW_COUNTED)
        snprintf(text, size, "%.*f", *tally_unit(row) || row->spec->scale != 0 ? 2 : 0, row->value.mean);
    else
        snprintf(text, size, "<%s>", state_names[tally_state(row)]);
}

static void append_grouped(struct buffer *out, const char *number, int width)
{
    const int digits = (int)strspn(number, "0123456789");
    const int length = (int)strlen(number) + MAX_OF(digits - 1, 0) / 3;
    buffer_printf(out, "%*s", MAX_OF(width - length, 0), "");
    for (int i = 0; i < digits; i++)
        buffer_printf(out, "%s%c", i && (digits - i) % 3 == 0 ? "," : "", number[i]);
    buffer_text(out, number + digits);
}

static void pad_to(struct buffer *out, size_t end)
{
    buffer_printf(out, "%*s", end > out->size ? (int)(end - out->size) : 1, "");
}

static void append_table_row(struct buffer *out, const struct tally *tally, const struct tally_row *row,
                             size_t name_width)
{
    char value[64];
    format_value(value, sizeof value, row);
    append_grouped(out, value, 18);
    const size_t start = out->size;
    buffer_u8(out, ' ');
    escape_append(out, tally_unit(row), ESCAPE_TERMINAL);
    pad_to(out, start + 8);
    append_name(out, row->spec, ESCAPE_TERMINAL);
    const struct metric metric = tally_metric(tally, row);
    if (metric.unit) {
        pad_to(out, start + 12 + name_width);
        buffer_printf(out, "# %8.3f %s", metric.value, metric.unit);
    }
    const bool is_scaled = tally_running_percent(row) < 100;
    if (metric.unit && (tally->runs > 1 || is_scaled))
        pad_to(out, start + 46 + name_width);
    if (metric.unit && tally->runs > 1)
        buffer_printf(out, " +- %.2f%%", average_deviation(&row->value, tally->runs));
    if (metric.unit && is_scaled)
        buffer_printf(out, " (scaled from %.1f%%)", tally_running_percent(row));
    buffer_u8(out, '\n');
}

static void append_topdown_table(struct buffer *out, const struct tally *tally, const struct tally_view *view)
{
    VEC_EACH (cluster, &view->topdown->clusters) {
        const struct topdown_answer answer = topdown_answer(cluster, tally);
        buffer_u8(out, '\n');
        escape_append(out, cluster->name, ESCAPE_TERMINAL);
        buffer_printf(out, ", CPU%s ", CPU_COUNT(&cluster->cpus) == 1 ? "" : "s");
        cpu_set_append(out, &cluster->cpus);
        buffer_printf(out, ": ");
        if (answer.slots)
            buffer_printf(out, "%u slots a cycle, ", answer.slots);
        buffer_text(out, answer.method);
        if (answer.count && answer.running_percent < 100)
            buffer_printf(out, " (scaled from %.1f%%)", answer.running_percent);
        buffer_u8(out, '\n');
        for (size_t i = 0; i < answer.count; i++) {
            if (view->is_interval)
                buffer_printf(out, "%10.3f", view->time);
            buffer_printf(out, "%18.1f %%      %s\n", answer.shares[i].percent, answer.shares[i].name);
        }
        if (answer.caution)
            buffer_printf(out, "Caution: %s.\n", answer.caution);
    }
}

static void append_times(struct buffer *out, const struct tally *tally)
{
    buffer_printf(out, "\n%18.6f seconds elapsed", tally->seconds.mean);
    if (tally->runs > 1)
        buffer_printf(out, " +- %.2f%%", average_deviation(&tally->seconds, tally->runs));
    if (tally->has_cpu_time)
        buffer_printf(out, "\n%18.6f seconds user\n%18.6f seconds system", tally->user_seconds.mean,
                      tally->system_seconds.mean);
    buffer_u8(out, '\n');
}

static void append_table(struct buffer *out, const struct tally *tally, const struct tally_view *view)
{
    size_t name_width = 0;
    VEC_EACH (row, &tally->rows)
        name_width = MAX_OF(name_width, MIN_OF(strlen(row->spec->name), 48));
    if (!view->is_interval) {
        buffer_printf(out, "\nCounts for ");
        escape_append(out, view->subject, ESCAPE_TERMINAL);
        if (tally->runs > 1)
            buffer_printf(out, " (the mean of %u runs)", tally->runs);
        buffer_printf(out, ":\n\n");
    }
    VEC_EACH (row, &tally->rows) {
        if (view->is_interval)
            buffer_printf(out, "%10.3f", view->time);
        append_table_row(out, tally, row, name_width);
    }
    if (view->topdown)
        append_topdown_table(out, tally, view);
    if (!view->is_interval)
        append_times(out, tally);
}

/* The columns are perf's. */
static void append_csv_row(struct buffer *out, const struct tally *tally, const struct tally_row *row,
                           const struct tally_view *view)
{
    const char *separator = view->separator;
    char value[64];
    format_value(value, sizeof value, row);
    if (view->is_interval)
        buffer_printf(out, "%.9f%s", view->time, separator);
    buffer_printf(out, "%s%s", value, separator);
    escape_append(out, tally_unit(row), ESCAPE_TERMINAL);
    buffer_text(out, separator);
    const bool needs_quotes = strstr(row->spec->name, separator) || strchr(row->spec->name, '"') ||
                              text_is_formula(row->spec->name);
    append_name(out, row->spec, needs_quotes ? ESCAPE_CSV : ESCAPE_TERMINAL);
    if (tally->runs > 1)
        buffer_printf(out, "%s%.2f%%", separator, average_deviation(&row->value, tally->runs));
    buffer_printf(out, "%s%" PRIu64 "%s%.2f%s", separator, row->raw.running / tally->runs, separator,
                  tally_running_percent(row), separator);
    const struct metric metric = tally_metric(tally, row);
    if (metric.unit)
        buffer_printf(out, "%.3f", metric.value);
    buffer_printf(out, "%s%s\n", separator, metric.unit ? metric.unit : "");
}

/* As in perf, a further metric is a row with no count. The cluster stands where the event would. */
static void append_topdown_csv(struct buffer *out, const struct tally *tally, const struct tally_view *view)
{
    const char *separator = view->separator;
    VEC_EACH (cluster, &view->topdown->clusters) {
        const struct topdown_answer answer = topdown_answer(cluster, tally);
        for (size_t i = 0; i < answer.count; i++) {
            if (view->is_interval)
                buffer_printf(out, "%.9f%s", view->time, separator);
            buffer_printf(out, "%s%s", separator, separator);
            escape_append(out, cluster->name,
                          strstr(cluster->name, separator) ? ESCAPE_CSV : ESCAPE_TERMINAL);
            buffer_printf(out, "%s%s%s%.2f%s%.3f%s%% of %s %s%s\n", tally->runs > 1 ? separator : "",
                          separator, separator, answer.running_percent, separator, answer.shares[i].percent,
                          separator, answer.unit, answer.shares[i].name, answer.caution ? " (doubtful)" : "");
        }
    }
}

static void print_topdown_json(struct json *json, const struct tally *tally, const struct topdown *topdown)
{
    json_array(json, "topdown");
    VEC_EACH (cluster, &topdown->clusters) {
        const struct topdown_answer answer = topdown_answer(cluster, tally);
        struct buffer cpus = {0};
        cpu_set_append(&cpus, &cluster->cpus);
        json_object(json, NULL);
        json_string(json, "cluster", cluster->name);
        json_string(json, "cpus", buffer_string(&cpus));
        buffer_free(&cpus);
        json_string(json, "unit", answer.unit);
        json_printf(json, "slots", answer.slots ? "%u" : "null", answer.slots);
        json_printf(json, "running_percent", "%.2f", answer.running_percent);
        json_string(json, "method", answer.method);
        json_string(json, "caution", answer.caution);
        json_object(json, "percent");
        for (size_t i = 0; i < answer.count; i++)
            json_printf(json, answer.shares[i].name, "%.3f", answer.shares[i].percent);
        json_end(json);
        json_end(json);
    }
    json_end(json);
}

static void print_json_row(struct json *json, const struct tally *tally, const struct tally_row *row)
{
    struct buffer name = name_of(row->spec);
    json_object(json, NULL);
    json_string(json, "event", buffer_string(&name));
    buffer_free(&name);
    json_string(json, "state", state_names[tally_state(row)]);
    json_string(json, "unit", tally_unit(row));
    json_printf(json, "value", tally_state(row) == ROW_COUNTED ? "%.15g" : "null", row->value.mean);
    json_uint(json, "raw", row->raw.value / tally->runs);
    json_printf(json, "running_percent", "%.2f", tally_running_percent(row));
    json_printf(json, "deviation_percent", "%.2f", average_deviation(&row->value, tally->runs));
    const struct metric metric = tally_metric(tally, row);
    json_printf(json, "metric", metric.unit ? "{\"value\": %.6g, \"unit\": \"%s\"}" : "null", metric.value,
                metric.unit);
    json_end(json);
}

static void print_json(struct json *json, const struct tally *tally, const struct tally_view *view)
{
    json_object(json, NULL);
    json_string(json, "subject", view->subject);
    if (view->is_interval)
        json_printf(json, "time", "%.9f", view->time);
    json_uint(json, "runs", tally->runs);
    json_printf(json, "seconds", "%.9f", tally->seconds.mean);
    if (tally->has_cpu_time) {
        json_printf(json, "user_seconds", "%.6f", tally->user_seconds.mean);
        json_printf(json, "system_seconds", "%.6f", tally->system_seconds.mean);
    }
    json_array(json, "counters");
    VEC_EACH (row, &tally->rows)
        print_json_row(json, tally, row);
    json_end(json);
    if (view->topdown)
        print_topdown_json(json, tally, view->topdown);
    json_end(json);
}

bool tally_print(FILE *out, const struct tally *tally, const struct tally_view *view)
{
    struct buffer text = {0};
    if (view->style == TALLY_TABLE)
        append_table(&text, tally, view);
    else if (view->style == TALLY_JSON)
        print_json(&(struct json){out, .is_spaced = true}, tally, view);
    else
        VEC_EACH (row, &tally->rows)
            append_csv_row(&text, tally, row, view);
    if (view->style == TALLY_CSV && view->topdown)
        append_topdown_csv(&text, tally, view);
    fputs(buffer_string(&text), out);
    const bool ok = !text.failed;
    buffer_free(&text);
    return ok;
}
