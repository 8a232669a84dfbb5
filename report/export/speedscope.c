/* speedscope's own format. It shows one profile at a time, so each event has one of all threads, and then
 * each thread has one in time order. */
#include "base/escape.h"
#include "report/export/export.h"
#include "report/export/tracks.h"

#include <inttypes.h>

struct row {
    node_id node;
    uint64_t value;
};

struct speedscope {
    FILE *out;
    const struct profile *profile;
    VEC(struct row) rows; /* of the next profile */
    struct buffer name;
    label_id *path;
    bool has_profile;
    bool failed;
};

static void print_frames(FILE *out, const struct labels *labels)
{
    VEC_EACH (label, labels) {
        fputs(label == labels->items ? "{\"name\":" : ",\n{\"name\":", out);
        escape_print(out, label->text, ESCAPE_JSON);
        fputs(",\"file\":", out);
        escape_print(out, label->line ? label->file : label->library, ESCAPE_JSON);
        if (label->line)
            fprintf(out, ",\"line\":%u", label->line);
        fputc('}', out);
    }
}

static void add_row(struct speedscope *writer, node_id node, uint64_t value)
{
    if (writer->rows.count && writer->rows.items[writer->rows.count - 1].node == node)
        writer->rows.items[writer->rows.count - 1].value += value;
    else
        writer->failed |= !VEC_PUSH(&writer->rows, (struct row){node, value});
}

/* Uses up the name and the rows. */
static void print_profile(struct speedscope *writer, enum period_unit unit)
{
    FILE *out = writer->out;
    const struct call_tree *tree = &writer->profile->tree;
    fprintf(out, "%s\n{\"type\":\"sampled\",\"unit\":\"%s\",\"name\":", writer->has_profile ? "," : "",
            unit == UNIT_NANOSECONDS ? "nanoseconds"
            : unit == UNIT_BYTES     ? "bytes"
                                     : "none");
    escape_print(out, buffer_string(&writer->name), ESCAPE_JSON);
    fputs(",\"samples\":[", out);
    for (size_t i = 0; i < writer->rows.count && !ferror(out); i++) {
        const node_id node = writer->rows.items[i].node;
        call_tree_path(tree, node, writer->path);
        fputs(i ? ",[" : "[", out);
        for (uint32_t level = 0; level < tree->items[node].depth; level++)
            fprintf(out, level ? ",%u" : "%u", writer->path[level]);
        fputc(']', out);
    }
    fputs("],\"weights\":[", out);
    uint64_t total = 0;
    VEC_EACH (row, &writer->rows) {
        fprintf(out, row == writer->rows.items ? "%" PRIu64 : ",%" PRIu64, row->value);
        total += row->value;
    }
    fprintf(out, "],\"startValue\":0,\"endValue\":%" PRIu64 "}", total);
    writer->has_profile = true;
    writer->name.size = writer->rows.count = 0;
}

static void print_all_threads(struct speedscope *writer, uint32_t event_type, bool by_period)
{
    const struct event_type *event = profile_event(writer->profile, event_type);
    VEC_EACH (weight, &writer->profile->weights)
        if (weight->event_type == event_type)
            add_row(writer, weight->node, by_period ? weight->amount.period : weight->amount.samples);
    buffer_printf(&writer->name, "all threads: %s%s", by_period ? "" : "samples of ", event->name);
    print_profile(writer, by_period ? event->unit : UNIT_EVENTS);
}

static void print_track(struct speedscope *writer, const struct track *track)
{
    const struct profile *profile = writer->profile;
    const struct catalog *catalog = &profile->inputs.catalog;
    const struct event_type *event = &catalog->event_types.items[track->event_type];
    const bool has_periods = profile->totals.items[track->event_type].period;
    for (size_t i = 0; i < track->count; i++) {
        const struct timed_sample *sample = &profile->timeline.items[track->samples[i]];
        add_row(writer, profile->weights.items[sample->weight].node, has_periods ? sample->period : 1);
    }
    buffer_printf(&writer->name, "%s %u: %s", thread_name(catalog, track->thread),
                  profile_task_id(profile, track->thread, TASK_THREAD), event->name);
    print_profile(writer, has_periods ? event->unit : UNIT_EVENTS);
}

static void print_file(struct speedscope *writer, const struct tracks *tracks)
{
    const struct profile *profile = writer->profile;
    fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
          "\"exporter\":\"eprof " EPROF_VERSION "\",\"activeProfileIndex\":0,\"name\":",
          writer->out);
    profile_append_title(&writer->name, profile);
    escape_print(writer->out, buffer_string(&writer->name), ESCAPE_JSON);
    writer->name.size = 0;
    fputs(",\n\"shared\":{\"frames\":[", writer->out);
    print_frames(writer->out, &profile->labels);
    fputs("]},\n\"profiles\":[", writer->out);
    for (uint32_t type = 0; type < profile->totals.count; type++) {
        if (profile->totals.items[type].period)
            print_all_threads(writer, type, true);
        if (profile->totals.items[type].samples)
            print_all_threads(writer, type, false);
    }
    VEC_EACH (track, tracks)
        print_track(writer, track);
    fputs("]}\n", writer->out);
}

static bool write_speedscope(FILE *out, const struct profile *profile, const struct export_settings *settings)
{
    (void)settings;
    struct speedscope writer = {.out = out,
                                .profile = profile,
                                .path =
                                    calloc((size_t)call_tree_depth(&profile->tree) + 1, sizeof(label_id))};
    struct tracks tracks;
    const bool ok = tracks_build(&tracks, profile) && writer.path;
    if (ok)
        print_file(&writer, &tracks);
    writer.failed |= !ok || writer.name.failed;
    tracks_free(&tracks);
    VEC_FREE(&writer.rows);
    buffer_free(&writer.name);
    free(writer.path);
    return !writer.failed;
}

const struct export_format speedscope_format = {.name = "speedscope",
                                                .suffix = ".speedscope.json",
                                                .needs = {.timeline = true, .splits_idle = true},
                                                .write = write_speedscope};
