/* Writes the viewer in report/viewer around a profile. Names and facts go in as JSON. The bulk goes in as
 * columns of LEB128 numbers, gzipped and in base64. report/viewer/data.js reads both. */

#include "base/embed.h"
#include "base/escape.h"
#include "decode/model/advice.h"
#include "report/export/encoding.h"
#include "report/export/export.h"
#include "report/export/tracks.h"

#define ZLIB_CONST
#include <inttypes.h>
#include <zlib.h>

/* .build/Makefile makes this file from report/viewer. */
EMBED_FILE(packed_page, "viewer.html.gz");

enum {
    /* Past this many samples, those of one stack and thread in one slot of time become one entry. */
    MAX_SEPARATE_SAMPLES = 2000000,
    TIME_SLOTS = 4096,
    BASE64_LINE_BYTES = 3 * 1024,
};

struct entry {
    struct timed_sample sample;
    uint64_t count;
};

struct entries {
    VEC(struct entry);
};

static bool gather_entries(struct entries *entries, const struct profile *profile)
{
    const bool merges = profile->timeline.count > MAX_SEPARATE_SAMPLES;
    const uint64_t slot = profile->duration / TIME_SLOTS + 1;
    size_t *latest = calloc(profile->weights.count + 1, sizeof *latest); /* each weight's entry, plus 1 */
    bool ok = latest != NULL;
    for (size_t i = 0; ok && i < profile->timeline.count; i++) {
        const struct timed_sample *sample = &profile->timeline.items[i];
        struct entry *known =
            merges && latest[sample->weight] ? &entries->items[latest[sample->weight] - 1] : NULL;
        if (known && known->sample.time / slot == sample->time / slot && known->sample.cpu == sample->cpu) {
            known->sample.period += sample->period;
            known->count++;
        } else {
            ok = VEC_PUSH(entries, (struct entry){*sample, 1});
            latest[sample->weight] = entries->count;
        }
    }
    free(latest);
    return ok;
}

/* Its length, then `value` for each `row`. */
#define PUT_COLUMN(out, count, value)              \
    do {                                           \
        buffer_uleb((out), (count));               \
        for (size_t row = 0; row < (count); row++) \
            buffer_uleb((out), (value));           \
    } while (0)

static void put_columns(struct buffer *out, const struct profile *profile, const struct entries *timeline)
{
    const struct call_node *nodes = profile->tree.items;
    const struct weight *weights = profile->weights.items;
    const struct entry *entries = timeline->items;
    PUT_COLUMN(out, profile->tree.count, row - nodes[row].parent);
    PUT_COLUMN(out, profile->tree.count, nodes[row].label);
    PUT_COLUMN(out, profile->weights.count, weights[row].event_type);
    PUT_COLUMN(out, profile->weights.count, weights[row].thread);
    PUT_COLUMN(out, profile->weights.count, weights[row].node);
    PUT_COLUMN(out, timeline->count, entries[row].sample.time - (row ? entries[row - 1].sample.time : 0));
    PUT_COLUMN(out, timeline->count, entries[row].sample.weight);
    PUT_COLUMN(out, timeline->count, entries[row].sample.period);
    PUT_COLUMN(out, timeline->count, entries[row].count);
    PUT_COLUMN(out, timeline->count, (uint32_t)(entries[row].sample.cpu + 1));
}

static void print_base64(FILE *out, struct bytes bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    for (struct cursor rest = cursor_over(bytes); cursor_left(&rest);) {
        const struct bytes part = cursor_bytes(&rest, MIN_OF(cursor_left(&rest), BASE64_LINE_BYTES));
        char line[BASE64_LINE_BYTES / 3 * 4 + 1];
        size_t size = 0;
        uint32_t bits = 0;
        unsigned bit_count = 0;
        for (size_t i = 0; i < part.size; i++) {
            bits = bits << 8 | part.data[i];
            for (bit_count += 8; bit_count >= 6; bit_count -= 6)
                line[size++] = digits[bits >> (bit_count - 6) & 63];
        }
        if (bit_count)
            line[size++] = digits[bits << (6 - bit_count) & 63];
        line[size++] = '\n';
        fwrite(line, 1, size, out);
    }
}

static void print_text(FILE *out, const char *before, const char *text)
{
    fputs(before, out);
    escape_print(out, text, ESCAPE_JSON);
}

/* What opens row `index` of a list of lists. */
static const char *row_start(ptrdiff_t index)
{
    return index ? ",\n[" : "[";
}

static void print_names(FILE *out, const struct profile *profile)
{
    const struct catalog *catalog = &profile->inputs.catalog;
    fputs(",\n\"labels\":[", out);
    VEC_EACH (label, &profile->labels) {
        print_text(out, row_start(label - profile->labels.items), label->line ? "" : label->name);
        print_text(out, ",", label->line ? label->file : label->library);
        fprintf(out, ",%u,%u,%d,%d,%d]", label->line, label->function, label->kind,
                label->frame_kind == FRAME_KERNEL, label->is_inlined);
    }
    fputs("],\n\"threads\":[", out);
    for (thread_id id = 0; id < catalog->threads.count; id++) {
        print_text(out, row_start(id), thread_name(catalog, id));
        print_text(out, ",", process_name(catalog, id));
        fprintf(out, ",%u,%u]", profile_task_id(profile, id, TASK_PROCESS),
                profile_task_id(profile, id, TASK_THREAD));
    }
    fputs("],\n\"events\":[", out);
    VEC_EACH (event, &catalog->event_types) {
        print_text(out, row_start(event - catalog->event_types.items), event->name);
        struct weighing weighing = weighing_of_event(event - catalog->event_types.items);
        const double by_period = sample_tally_complete_percent(&profile->quality.tally, catalog, &weighing);
        weighing.counts_samples = true;
        fprintf(out, ",%d,%d,%.1f,%.1f]", event->unit == UNIT_NANOSECONDS, event->kind == TYPE_WAIT,
                by_period, sample_tally_complete_percent(&profile->quality.tally, catalog, &weighing));
    }
    fputs("],\n\"facts\":[", out);
    VEC_EACH (fact, &catalog->facts) {
        print_text(out, row_start(fact - catalog->facts.items), fact->key);
        print_text(out, ",", fact->value);
        fputc(']', out);
    }
    fputs("],\n\"inputs\":[", out);
    VEC_EACH (input, &profile->inputs.files) {
        print_text(out, row_start(input - profile->inputs.files.items), input->path);
        fprintf(out, ",%" PRIu64 "]", input->summary.damaged_bytes);
    }
    fputc(']', out);
}

static void print_quality(FILE *out, const struct profile *profile)
{
    const struct quality *quality = &profile->quality;
    const struct catalog *catalog = &profile->inputs.catalog;
    fprintf(out, ",\n\"samples\":%" PRIu64 ",\"lost\":%" PRIu64 ",\"finished\":%d", quality->samples,
            quality->lost, quality->finished);
    print_text(out, ",\"forMoreSamples\":", advice_on_few_samples(catalog, NULL).text);
    fputs(",\"cuts\":[", out);
    VEC_EACH (cut, &quality->tally.cuts) {
        print_text(out, row_start(cut - quality->tally.cuts.items), cut->file);
        print_text(out, ",", cut_describe(cut->reason)->cause);
        print_text(out, ",", advice_on_cut(catalog, cut->reason, cut->depth).text);
        fprintf(out, ",%" PRIu64 ",%.1f,%u]", cut->amount.samples, cut->percent, cut->event_type);
    }
    fputs("],\n\"findings\":[", out);
    ptrdiff_t count = 0;
    VEC_EACH (finding, &quality->findings) {
        if (finding->kind == FINDING_CUT)
            continue;
        print_text(out, row_start(count++), finding_name(finding->kind)->title);
        print_text(out, ",", finding->text);
        fprintf(out, ",%d]", finding_is_warning(finding));
    }
    fputs("],\n\"notes\":[", out);
    VEC_EACH (note, &quality->notes)
        print_text(out, note == quality->notes.items ? "" : ",", *note);
    fputs("],\n\"markers\":[", out);
    VEC_EACH (marker, &quality->markers) {
        print_text(out, row_start(marker - quality->markers.items), marker->text);
        fprintf(out, ",%" PRIu64 "]", marker->time);
    }
    fputs("],\n\"gauges\":[", out);
    VEC_EACH (gauge, &quality->gauges) {
        print_text(out, row_start(gauge - quality->gauges.items), gauge->name);
        fprintf(out, ",%d,%" PRId64 ",%.0f,%" PRId64 "]", gauge->kind == GAUGE_CPU_KHZ, gauge->lowest,
                gauge->sum / (double)gauge->readings, gauge->highest);
    }
    fputc(']', out);
}

static bool print_viewer(FILE *out)
{
    z_stream stream = {.next_in = packed_page, .avail_in = packed_page_size};
    int result = inflateInit2(&stream, GZIP_WINDOW_BITS);
    while (result == Z_OK) {
        uint8_t part[4096];
        stream.next_out = part;
        stream.avail_out = sizeof part;
        result = inflate(&stream, Z_NO_FLUSH);
        fwrite(part, 1, sizeof part - stream.avail_out, out);
    }
    inflateEnd(&stream);
    return result == Z_STREAM_END;
}

static void print_data(FILE *out, const struct profile *profile, const char *title, struct bytes columns)
{
    fputs("<script id=\"names\" type=\"application/json\">\n", out);
    print_text(out, "{\"title\":", title);
    fprintf(out, ",\"mainEvent\":%u,\"duration\":%" PRIu64, profile->main_event, profile->duration);
    print_names(out, profile);
    print_quality(out, profile);
    fputs("}\n</script>\n<script id=\"columns\" type=\"text/plain\">\n", out);
    print_base64(out, columns);
    fputs("</script>\n", out);
}

static bool write_html(FILE *out, const struct profile *profile, const struct export_settings *settings)
{
    (void)settings;
    struct entries entries = {0};
    struct buffer columns = {0};
    struct buffer packed = {0};
    struct buffer title = {0};
    bool ok = gather_entries(&entries, profile);
    if (ok) {
        put_columns(&columns, profile, &entries);
        gzip_append(&packed, buffer_bytes(&columns));
        profile_append_title(&title, profile);
    }
    ok = ok && !columns.failed && !packed.failed && !title.failed && print_viewer(out);
    if (ok)
        print_data(out, profile, buffer_string(&title), buffer_bytes(&packed));
    VEC_FREE(&entries);
    buffer_free(&columns);
    buffer_free(&packed);
    buffer_free(&title);
    return ok;
}

/* Text, but megabytes of it that no terminal's user wants. */
const struct export_format html_format = {.name = "html",
                                          .suffix = ".html",
                                          .kind = OUTPUT_BINARY,
                                          .needs = {.timeline = true},
                                          .write = write_html};
