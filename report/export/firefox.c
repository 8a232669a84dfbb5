/* The Firefox Profiler's processed format, which is tables of columns. Version 60 is the first whose threads
 * share their tables; the profiler upgrades it on loading. Label N is both frame N and function N. */
#include "base/escape.h"
#include "report/export/encoding.h"
#include "report/export/export.h"
#include "report/export/tracks.h"

#include <inttypes.h>

#define NONE INT64_MIN /* null */

/* In the order of `categories`. */
enum category {
    CATEGORY_OTHER,
    CATEGORY_USER,
    CATEGORY_KERNEL,
    CATEGORY_JIT
};
static const char categories[] = "[{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]},"
                                 "{\"name\":\"User\",\"color\":\"yellow\",\"subcategories\":[\"Other\"]},"
                                 "{\"name\":\"Kernel\",\"color\":\"orange\",\"subcategories\":[\"Other\"]},"
                                 "{\"name\":\"JIT\",\"color\":\"green\",\"subcategories\":[\"Other\"]}]";

struct firefox {
    FILE *out;
    const struct profile *profile;
    const struct catalog *catalog;
    const struct export_settings *settings;
    bool by_period; /* for the event whose threads are being written */
    struct string_table strings;
    struct string_table sources;
    struct buffer scratch;
};

static void print_cell(FILE *out, size_t row, int64_t value)
{
    if (value == NONE)
        fputs(row ? ",null" : "null", out);
    else
        fprintf(out, row ? ",%" PRId64 : "%" PRId64, value);
}

/* Prints `,"name":[...]`, with `value` evaluated for each `row` below `count`. */
#define PRINT_COLUMN(out, name, count, value)         \
    do {                                              \
        fputs(",\"" name "\":[", (out));              \
        for (size_t row = 0; row < (count); row++)    \
            print_cell((out), row, (int64_t)(value)); \
        fputc(']', (out));                            \
    } while (0)

static void print_constant_column(FILE *out, const char *name, size_t count, const char *value)
{
    fprintf(out, ",\"%s\":[", name);
    for (size_t row = 0; row < count; row++)
        fprintf(out, row ? ",%s" : "%s", value);
    fputc(']', out);
}

static void print_milliseconds(FILE *out, const char *before, uint64_t nanoseconds)
{
    fprintf(out, "%s%" PRIu64 ".%06" PRIu64, before, nanoseconds / NS_PER_MS, nanoseconds % NS_PER_MS);
}

static void print_text(FILE *out, const char *key, const char *text)
{
    fprintf(out, ",\"%s\":", key);
    escape_print(out, text ? text : "", ESCAPE_JSON);
}

static enum category category_of(const struct label *label)
{
    if (label->frame_kind == FRAME_KERNEL)
        return CATEGORY_KERNEL;
    if (label->frame_kind == FRAME_JIT)
        return CATEGORY_JIT;
    return *label->library ? CATEGORY_USER : CATEGORY_OTHER;
}

/* Image N is library N - 1 and resource N - 1. */
static int64_t resource_of(const struct firefox *writer, const struct label *label)
{
    return (int64_t)writer->catalog->frames.items[label->frame].image - 1;
}

static void print_stacks_and_frames(struct firefox *writer)
{
    FILE *out = writer->out;
    const struct call_node *nodes = writer->profile->tree.items + 1; /* the root is no stack */
    const size_t stacks = writer->profile->tree.count - 1;
    fprintf(out, "\"stackTable\":{\"length\":%zu", stacks);
    PRINT_COLUMN(out, "frame", stacks, nodes[row].label);
    PRINT_COLUMN(out, "prefix", stacks, nodes[row].parent ? (int64_t)nodes[row].parent - 1 : NONE);
    const struct label *labels = writer->profile->labels.items;
    const size_t count = writer->profile->labels.count;
    fprintf(out, "},\n\"frameTable\":{\"length\":%zu", count);
    PRINT_COLUMN(out, "func", count, labels[row].function);
    PRINT_COLUMN(out, "category", count, category_of(&labels[row]));
    PRINT_COLUMN(out, "inlineDepth", count, labels[row].is_inlined);
    PRINT_COLUMN(out, "line", count, labels[row].line ? (int64_t)labels[row].line : NONE);
    print_constant_column(out, "address", count, "-1");
    print_constant_column(out, "subcategory", count, "0");
    print_constant_column(out, "nativeSymbol", count, "null");
    print_constant_column(out, "innerWindowID", count, "0");
    print_constant_column(out, "column", count, "null");
    fputs("},\n", out);
}

/* `files` has the source of each function's label, or NULL. */
static void print_functions(struct firefox *writer, const char *const *files)
{
    FILE *out = writer->out;
    const struct label *labels = writer->profile->labels.items;
    const size_t count = writer->profile->labels.count;
    fprintf(out, "\"funcTable\":{\"length\":%zu", count);
    PRINT_COLUMN(out, "name", count, string_table_add(&writer->strings, labels[row].name));
    PRINT_COLUMN(out, "resource", count, resource_of(writer, &labels[row]));
    PRINT_COLUMN(out, "source", count,
                 files[row] ? (int64_t)string_table_add(&writer->sources, files[row]) : NONE);
    print_constant_column(out, "isJS", count, "false");
    print_constant_column(out, "relevantForJS", count, "false");
    print_constant_column(out, "lineNumber", count, "null");
    print_constant_column(out, "columnNumber", count, "null");
    fprintf(out, "},\n\"sources\":{\"length\":%zu", writer->sources.count);
    PRINT_COLUMN(out, "filename", writer->sources.count,
                 string_table_add(&writer->strings, writer->sources.items[row]));
    print_constant_column(out, "uuid", writer->sources.count, "null");
    fputs("},\n", out);
}

static void print_resources(struct firefox *writer)
{
    FILE *out = writer->out;
    const size_t count = image_set_count(writer->catalog->images);
    fprintf(out, "\"resourceTable\":{\"length\":%zu", count);
    PRINT_COLUMN(out, "lib", count, row);
    PRINT_COLUMN(out, "name", count,
                 string_table_add(&writer->strings, library_name(writer->catalog, row + 1)));
    print_constant_column(out, "host", count, "null");
    print_constant_column(out, "type", count, "1");
    fputs("},\n\"nativeSymbols\":{\"length\":0,\"libIndex\":[],\"address\":[],\"name\":[],\"functionSize\":[]"
          "},\n",
          out);
}

/* Breakpad's form of a build ID: its first 16 bytes as a little-endian GUID, and the age 0. */
static void print_breakpad_id(FILE *out, const struct build_id *id)
{
    static const uint8_t order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    fputs("\"breakpadId\":\"", out);
    for (size_t i = 0; i < COUNT_OF(order); i++)
        fprintf(out, "%02X", order[i] < id->size ? id->bytes[order[i]] : 0);
    fputs("0\"", out);
}

static void print_libraries(const struct firefox *writer)
{
    FILE *out = writer->out;
    for (uint32_t id = 1; id <= image_set_count(writer->catalog->images); id++) {
        const struct image_identity *identity = &image_set_get(writer->catalog->images, id)->identity;
        char build_id[BUILD_ID_TEXT_SIZE];
        fputs(id > 1 ? ",\n{" : "{", out);
        print_breakpad_id(out, &identity->build_id);
        print_text(out, "codeId", build_id_format(&identity->build_id, build_id));
        print_text(out, "arch", catalog_fact(writer->catalog, FACT_ARCH));
        print_text(out, "name", library_name(writer->catalog, id));
        print_text(out, "debugName", library_name(writer->catalog, id));
        print_text(out, "path", identity->path);
        print_text(out, "debugPath", identity->path);
        fputc('}', out);
    }
}

/* The profiler ranks threads and draws their activity by the CPU time behind each sample. */
static void print_cpu_time(const struct firefox *writer, const struct track *track)
{
    const struct event_type *event = &writer->catalog->event_types.items[track->event_type];
    const struct timed_sample *timeline = writer->profile->timeline.items;
    const uint64_t interval =
        event->unit == UNIT_EVENTS && event->frequency ? NS_PER_SECOND / event->frequency : 0;
    if (event->kind == TYPE_ON_CPU && (interval || event->unit == UNIT_NANOSECONDS))
        PRINT_COLUMN(writer->out, "threadCPUDelta", track->count,
                     interval ? interval : timeline[track->samples[row]].period);
}

static void print_samples(const struct firefox *writer, const struct track *track)
{
    FILE *out = writer->out;
    const struct profile *profile = writer->profile;
    const struct timed_sample *timeline = profile->timeline.items;
    const struct event_type *event = &writer->catalog->event_types.items[track->event_type];
    const bool by_period = writer->by_period;
    const bool is_time = by_period && event->unit == UNIT_NANOSECONDS;
    fprintf(out, ",\"samples\":{\"length\":%zu,\"weightType\":\"%s\"", track->count,
            is_time                                  ? "tracing-ms"
            : by_period && event->unit == UNIT_BYTES ? "bytes"
                                                     : "samples");
    PRINT_COLUMN(out, "stack", track->count,
                 profile->weights.items[timeline[track->samples[row]].weight].node - 1);
    for (size_t i = 0; i < track->count; i++)
        print_milliseconds(out, i ? "," : ",\"time\":[", timeline[track->samples[i]].time);
    for (size_t i = 0; is_time && i < track->count; i++)
        print_milliseconds(out, i ? "," : "],\"weight\":[", timeline[track->samples[i]].period);
    fputc(']', out);
    if (!by_period)
        fputs(",\"weight\":null", out);
    else if (!is_time)
        PRINT_COLUMN(out, "weight", track->count, timeline[track->samples[row]].period);
    print_cpu_time(writer, track);
    fputc('}', out);
}

static void print_markers(struct firefox *writer, size_t count)
{
    FILE *out = writer->out;
    const struct marker *markers = writer->profile->quality.markers.items;
    fprintf(out, ",\"markers\":{\"length\":%zu,\"startTime\":[", count);
    for (size_t i = 0; i < count; i++)
        print_milliseconds(out, i ? "," : "", markers[i].time);
    fputc(']', out);
    PRINT_COLUMN(out, "name", count, string_table_add(&writer->strings, markers[row].text));
    print_constant_column(out, "endTime", count, "null");
    print_constant_column(out, "data", count, "null");
    print_constant_column(out, "phase", count, "0");
    print_constant_column(out, "category", count, "0");
    fputc('}', out);
}

/* An event other than the first gets threads of its own, named after it. The first thread has the markers. */
static void print_thread(struct firefox *writer, const struct track *track, bool is_first)
{
    FILE *out = writer->out;
    const struct thread *thread = &writer->catalog->threads.items[track->thread];
    const bool is_main_event = track->event_type == writer->profile->main_event;
    fprintf(
        out,
        "%s{\"processType\":\"default\",\"processStartupTime\":0,\"processShutdownTime\":null,"
        "\"registerTime\":0,\"unregisterTime\":null,\"pausedRanges\":[],\"isMainThread\":%s,\"pid\":\"%u\"",
        is_first ? "" : ",\n", is_main_event && thread->pid == thread->tid ? "true" : "false",
        profile_task_id(writer->profile, track->thread, TASK_PROCESS));
    const uint32_t tid = profile_task_id(writer->profile, track->thread, TASK_THREAD);
    writer->scratch.size = 0;
    buffer_text(&writer->scratch, thread_name(writer->catalog, track->thread));
    if (is_main_event) {
        fprintf(out, ",\"tid\":%u", tid);
    } else {
        fprintf(out, ",\"tid\":\"%u.%u\"", tid, track->event_type);
        buffer_printf(&writer->scratch, " (%s)", writer->catalog->event_types.items[track->event_type].name);
    }
    print_text(out, "name", buffer_string(&writer->scratch));
    print_text(out, "processName", process_name(writer->catalog, track->thread));
    print_samples(writer, track);
    print_markers(writer, is_first ? writer->profile->quality.markers.count : 0);
    fputc('}', out);
}

/* The time that a sample stands for: the median of the first gaps in the busiest thread. */
static uint64_t sampling_interval(const struct profile *profile, const struct tracks *tracks)
{
    uint64_t gaps[255];
    const size_t count = tracks->count ? MIN_OF(tracks->items[0].count - 1, COUNT_OF(gaps)) : 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t *pair = &tracks->items[0].samples[i];
        const uint64_t gap = profile->timeline.items[pair[1]].time - profile->timeline.items[pair[0]].time;
        size_t at = i;
        for (; at && gaps[at - 1] > gap; at--)
            gaps[at] = gaps[at - 1];
        gaps[at] = gap;
    }
    return count && gaps[count / 2] ? gaps[count / 2] : NS_PER_MS;
}

static void print_meta(struct firefox *writer, const struct tracks *tracks)
{
    FILE *out = writer->out;
    fprintf(out,
            "{\"meta\":{\"version\":32,\"preprocessedProfileVersion\":60,\"processType\":0,\"stackwalk\":1,"
            "\"symbolicated\":true,\"usesOnlyOneStackType\":true,\"sourceCodeIsNotOnSearchfox\":true,"
            "\"sampleUnits\":{\"time\":\"ms\",\"eventDelay\":\"ms\",\"threadCPUDelta\":\"ns\"},"
            "\"importedFrom\":\"eprof " EPROF_VERSION "\",\"markerSchema\":[],\"categories\":%s",
            categories);
    print_milliseconds(out, ",\"interval\":", sampling_interval(writer->profile, tracks));
    print_milliseconds(out, ",\"startTime\":", catalog_number(writer->catalog, FACT_DATE));
    profile_append_title(&writer->scratch, writer->profile);
    print_text(out, "product", buffer_string(&writer->scratch));
    print_text(out, "arguments", catalog_fact(writer->catalog, FACT_COMMAND));
    print_text(out, "oscpu", catalog_fact(writer->catalog, FACT_KERNEL));
    fputs("},\n", out);
}

static void print_file(struct firefox *writer, const struct tracks *tracks, const char **files)
{
    FILE *out = writer->out;
    VEC_EACH (label, &writer->profile->labels)
        if (*label->file && !files[label->function])
            files[label->function] = label->file;
    print_meta(writer, tracks);
    fputs("\"libs\":[", out);
    print_libraries(writer);
    fputs("],\n\"threads\":[", out);
    VEC_EACH (track, tracks) {
        /* The number of waits says nothing of how long they were. */
        if (track == tracks->items || track->event_type != track[-1].event_type)
            writer->by_period = (profile_event(writer->profile, track->event_type)->kind == TYPE_WAIT &&
                                 !writer->settings->samples) ||
                                weighs_by_period(writer->profile, track->event_type, writer->settings);
        print_thread(writer, track, track == tracks->items);
    }
    fputs("],\n\"shared\":{", out);
    print_stacks_and_frames(writer);
    print_functions(writer, files);
    print_resources(writer);
    fputs("\"stringArray\":[", out);
    VEC_EACH (text, &writer->strings) {
        fputs(text == writer->strings.items ? "" : ",", out);
        escape_print(out, *text, ESCAPE_JSON);
    }
    fputs("]}}\n", out);
}

static bool write_firefox(FILE *out, const struct profile *profile, const struct export_settings *settings)
{
    struct firefox writer = {
        .out = out, .profile = profile, .catalog = &profile->inputs.catalog, .settings = settings};
    const char **files = calloc(profile->labels.count, sizeof *files);
    struct tracks tracks;
    bool ok = tracks_build(&tracks, profile) && files;
    if (ok)
        print_file(&writer, &tracks, files);
    ok = ok && !writer.strings.failed && !writer.sources.failed && !writer.scratch.failed;
    tracks_free(&tracks);
    string_table_free(&writer.strings);
    string_table_free(&writer.sources);
    buffer_free(&writer.scratch);
    free(files);
    return ok;
}

const struct export_format firefox_format = {.name = "firefox",
                                             .suffix = ".firefox.json",
                                             .needs = {.timeline = true, .splits_idle = true},
                                             .write = write_firefox};
