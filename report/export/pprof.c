/* pprof's profile.proto, gzipped. A location is one of the catalog's frames, so it keeps its address and
 * its file's build ID, and a store can name it again from debug files. */
#include "report/export/encoding.h"
#include "report/export/export.h"
#include "report/export/tracks.h"

// clang-format off
enum { PROFILE_SAMPLE_TYPE = 1, PROFILE_SAMPLE, PROFILE_MAPPING, PROFILE_LOCATION, PROFILE_FUNCTION,
       PROFILE_STRING, PROFILE_TIME = 9, PROFILE_DURATION, PROFILE_PERIOD_TYPE, PROFILE_PERIOD,
       PROFILE_COMMENT, PROFILE_DEFAULT_TYPE };
enum { VALUE_TYPE = 1, VALUE_UNIT };
enum { PPROF_SAMPLE_LOCATIONS = 1, PPROF_SAMPLE_VALUES, PPROF_SAMPLE_TAG };
enum { TAG_KEY = 1, TAG_STRING, TAG_NUMBER };
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_FILE, MAPPING_BUILD_ID,
       MAPPING_HAS_FUNCTIONS, MAPPING_HAS_FILES, MAPPING_HAS_LINES, MAPPING_HAS_INLINES };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILE };
// clang-format on

enum {
    PAGE_BYTES = 4096,
    /* Traces keep offsets, not where each process had a file, so each gets a made-up place of this size. */
    PLACE_BITS = 36,
};

/* The part of an image that locations lie in. */
struct extent {
    uint64_t first;
    uint64_t last;
    bool used;
    bool has_lines;
    bool has_names;
};

struct pprof {
    const struct profile *profile;
    const struct catalog *catalog;
    struct labels labels;
    FILE *file;
    struct proto out; /* what is not compressed yet */
    struct gzip_stream gzip;
    struct buffer packed;
    struct proto scratch;
    struct string_table strings;
    struct map functions;
    bool *has_location; /* by frame */
    struct extent *extents;
};

static void put_string(struct pprof *pprof, unsigned field, const char *text)
{
    if (*text)
        proto_number(&pprof->out, field, string_table_add(&pprof->strings, text));
}

static void put_value_type(struct pprof *pprof, unsigned field, const char *name, enum period_unit unit)
{
    proto_begin(&pprof->out, field);
    put_string(pprof, VALUE_TYPE, name);
    put_string(pprof, VALUE_UNIT,
               unit == UNIT_NANOSECONDS ? "nanoseconds"
               : unit == UNIT_BYTES     ? "bytes"
                                        : "count");
    proto_end(&pprof->out);
}

/* What pprof's own heap profiles call the event, before "_objects" and "_space"; or NULL. */
static const char *heap_column(const struct profile *profile, uint32_t type)
{
    static const char *const names[HEAP_MEASURE_COUNT] = {"inuse", "peak", "alloc"};
    for (enum heap_measure measure = 0; profile->heap.interval && measure < HEAP_MEASURE_COUNT; measure++)
        if (profile->heap.event_types[measure] == type)
            return names[measure];
    return NULL;
}

static const char *column_name(struct pprof *pprof, uint32_t type, bool is_count)
{
    const char *heap = heap_column(pprof->profile, type);
    const char *event = pprof->catalog->event_types.items[type].name;
    pprof->scratch.encoded.size = 0;
    if (heap)
        buffer_printf(&pprof->scratch.encoded, "%s_%s", heap, is_count ? "objects" : "space");
    else
        buffer_printf(&pprof->scratch.encoded, "%s%s", type || !is_count ? event : "",
                      !is_count ? ""
                      : type    ? "_samples"
                                : "samples");
    return buffer_string(&pprof->scratch.encoded);
}

/* Two columns for every event, even an idle one, since pprof merges only profiles with equal columns. */
static void put_columns(struct pprof *pprof)
{
    const struct profile *profile = pprof->profile;
    if (!pprof->catalog->event_types.count) {
        put_value_type(pprof, PROFILE_SAMPLE_TYPE, "samples", UNIT_EVENTS);
        return;
    }
    for (uint32_t type = 0; type < pprof->catalog->event_types.count; type++) {
        put_value_type(pprof, PROFILE_SAMPLE_TYPE, column_name(pprof, type, true), UNIT_EVENTS);
        put_value_type(pprof, PROFILE_SAMPLE_TYPE, column_name(pprof, type, false),
                       profile_event(profile, type)->unit);
    }
    const struct event_type *event = &pprof->catalog->event_types.items[profile->main_event];
    const struct amount total = profile->totals.items[profile->main_event];
    put_string(pprof, PROFILE_DEFAULT_TYPE, column_name(pprof, profile->main_event, false));
    put_value_type(pprof, PROFILE_PERIOD_TYPE, event->name, event->unit);
    proto_number(&pprof->out, PROFILE_PERIOD,
                 event->kind == TYPE_ALLOCATION ? event->period : total.period / MAX_OF(total.samples, 1));
}

static void put_tag(struct pprof *pprof, const char *key, unsigned field, uint64_t value)
{
    proto_begin(&pprof->out, PPROF_SAMPLE_TAG);
    put_string(pprof, TAG_KEY, key);
    proto_number(&pprof->out, field, value);
    proto_end(&pprof->out);
}

/* The ids of the two locations that are no frame. */
static uint64_t truncated_location(const struct pprof *pprof)
{
    return pprof->catalog->frames.count;
}

static uint64_t unknown_location(const struct pprof *pprof)
{
    return pprof->catalog->frames.count + 1;
}

static void put_stack(struct pprof *pprof, stack_id id)
{
    const struct stack *stacks = pprof->catalog->stacks.items;
    proto_begin(&pprof->out, PPROF_SAMPLE_LOCATIONS);
    if (id < CUT_LIMIT)
        buffer_uleb(&pprof->out.encoded, unknown_location(pprof));
    for (; id >= CUT_LIMIT; id = stacks[id].parent) {
        pprof->has_location[stacks[id].frame] = true;
        buffer_uleb(&pprof->out.encoded, stacks[id].frame ? stacks[id].frame : unknown_location(pprof));
    }
    if (id != CUT_NONE)
        buffer_uleb(&pprof->out.encoded, truncated_location(pprof));
    proto_end(&pprof->out);
}

static void put_sample(struct pprof *pprof, const struct weight *weight)
{
    const struct catalog *catalog = pprof->catalog;
    const struct thread *thread = &catalog->threads.items[weight->thread];
    struct string_table *strings = &pprof->strings;
    const uint64_t count = heap_column(pprof->profile, weight->event_type)
                               ? (uint64_t)(weight_heap_amount(pprof->profile, weight).blocks + 0.5)
                               : weight->amount.samples;
    proto_begin(&pprof->out, PROFILE_SAMPLE);
    put_stack(pprof, weight->stack);
    proto_begin(&pprof->out, PPROF_SAMPLE_VALUES);
    for (uint32_t type = 0; type < catalog->event_types.count; type++) {
        buffer_uleb(&pprof->out.encoded, type == weight->event_type ? count : 0);
        buffer_uleb(&pprof->out.encoded, type == weight->event_type ? weight->amount.period : 0);
    }
    proto_end(&pprof->out);
    put_tag(pprof, "thread", TAG_STRING, string_table_add(strings, thread_name(catalog, weight->thread)));
    put_tag(pprof, "process", TAG_STRING, string_table_add(strings, process_name(catalog, weight->thread)));
    put_tag(pprof, "pid", TAG_NUMBER, thread->pid);
    put_tag(pprof, "tid", TAG_NUMBER, thread->tid);
    if (pprof->profile->inputs.files.count > 1)
        put_tag(pprof, "trace", TAG_STRING,
                string_table_add(strings, pprof->profile->inputs.files.items[weight->input].path));
    proto_end(&pprof->out);
}

/* The function's id; the first time, its definition is written too. */
static uint32_t define_function(struct pprof *pprof, const struct label *label)
{
    const uint64_t key = (uint64_t)string_table_add(&pprof->strings, label->name) << 32 |
                         string_table_add(&pprof->strings, label->file);
    uint32_t id = map_get(&pprof->functions, key);
    if (id)
        return id;
    id = pprof->functions.count + 1;
    pprof->out.encoded.failed |= !map_add(&pprof->functions, key, id);
    const struct catalog *catalog = pprof->catalog;
    const struct function *function = &catalog->functions.items[catalog->frames.items[label->frame].function];
    proto_begin(&pprof->out, PROFILE_FUNCTION);
    proto_number(&pprof->out, FUNCTION_ID, id);
    put_string(pprof, FUNCTION_NAME, label->name);
    if (!label->is_inlined)
        put_string(pprof, FUNCTION_SYSTEM_NAME, catalog_text(catalog, function->name));
    put_string(pprof, FUNCTION_FILE, label->file);
    proto_end(&pprof->out);
    return id;
}

/* A location is built in `scratch`, since its functions may be defined meanwhile. */
static void begin_location(struct pprof *pprof, uint64_t id)
{
    pprof->scratch.encoded.size = 0;
    proto_number(&pprof->scratch, LOCATION_ID, id);
}

static void add_line(struct pprof *pprof, const struct label *label)
{
    proto_begin(&pprof->scratch, LOCATION_LINE);
    proto_number(&pprof->scratch, LINE_FUNCTION, define_function(pprof, label));
    proto_number(&pprof->scratch, LINE_NUMBER, label->line);
    proto_end(&pprof->scratch);
}

static void put_pseudo_location(struct pprof *pprof, uint64_t id, const char *name)
{
    begin_location(pprof, id);
    add_line(pprof, &(struct label){.name = name, .file = ""});
    proto_bytes(&pprof->out, PROFILE_LOCATION, buffer_bytes(&pprof->scratch.encoded));
}

static bool is_file(const struct image *image)
{
    return image && (image->identity.kind == IMAGE_FILE || image->identity.kind == IMAGE_VDSO);
}

/* What to add to an offset in the image for an address. */
static uint64_t base_of(const struct image *image)
{
    return is_file(image) ? (uint64_t)image->id << PLACE_BITS : 0;
}

static void put_location(struct pprof *pprof, frame_id id)
{
    const struct frame *frame = &pprof->catalog->frames.items[id];
    const uint64_t offset = frame_lookup_offset(frame);
    struct extent *extent = &pprof->extents[frame->image];
    extent->first = extent->used ? MIN_OF(extent->first, offset) : offset;
    extent->last = MAX_OF(extent->last, offset);
    extent->used = true;
    begin_location(pprof, id);
    proto_number(&pprof->scratch, LOCATION_MAPPING, frame->image);
    proto_number(&pprof->scratch, LOCATION_ADDRESS,
                 base_of(image_set_get(pprof->catalog->images, frame->image)) + offset);
    const struct label_run run = labels_of_frame(&pprof->labels, id);
    for (size_t i = run.count; i-- > 0;) {
        const struct label *label = &pprof->labels.items[run.ids[i]];
        extent->has_lines |= label->line != 0;
        extent->has_names |= label->kind == LABEL_NAMED;
        add_line(pprof, label);
    }
    proto_bytes(&pprof->out, PROFILE_LOCATION, buffer_bytes(&pprof->scratch.encoded));
}

static void put_mapping(struct pprof *pprof, const struct image *image)
{
    const struct extent *extent = &pprof->extents[image->id];
    const uint64_t known = is_file(image) ? image->identity.code_offset : image->identity.load_address;
    const uint64_t first = (known ? MIN_OF(known, extent->first) : extent->first) / PAGE_BYTES * PAGE_BYTES;
    char build_id[BUILD_ID_TEXT_SIZE];
    struct proto *out = &pprof->out;
    proto_begin(out, PROFILE_MAPPING);
    proto_number(out, MAPPING_ID, image->id);
    proto_number(out, MAPPING_START, base_of(image) + first);
    proto_number(out, MAPPING_LIMIT, base_of(image) + align_up(extent->last + 1, PAGE_BYTES));
    proto_number(out, MAPPING_OFFSET, is_file(image) ? first : 0);
    put_string(pprof, MAPPING_FILE, image->identity.path);
    put_string(pprof, MAPPING_BUILD_ID, build_id_format(&image->identity.build_id, build_id));
    proto_number(out, MAPPING_HAS_FUNCTIONS, extent->has_names);
    proto_number(out, MAPPING_HAS_FILES, extent->has_lines);
    proto_number(out, MAPPING_HAS_LINES, extent->has_lines);
    proto_number(out, MAPPING_HAS_INLINES, pprof->labels.settings.inlines);
    proto_end(out);
}

/* pprof takes the first mapping for the program: that is the file named like a sampled process, if any. */
static uint32_t main_image(const struct pprof *pprof)
{
    const struct catalog *catalog = pprof->catalog;
    const struct weight *heaviest = NULL;
    VEC_EACH (weight, &pprof->profile->weights)
        if (!heaviest || weight->amount.samples > heaviest->amount.samples)
            heaviest = weight;
    const char *name = heaviest ? process_name(catalog, heaviest->thread) : "";
    for (uint32_t id = 1; image_set_get(catalog->images, id); id++)
        if (pprof->extents[id].used && !strncmp(library_name(catalog, id), name, strlen(name)))
            return id;
    return 0;
}

static void put_mappings(struct pprof *pprof)
{
    const struct image_set *images = pprof->catalog->images;
    const uint32_t first = main_image(pprof);
    if (first)
        put_mapping(pprof, image_set_get(images, first));
    for (uint32_t id = 1; image_set_get(images, id); id++)
        if (pprof->extents[id].used && id != first)
            put_mapping(pprof, image_set_get(images, id));
}

/* Each sample repeats its whole stack, so the uncompressed profile may be far larger than input and output.
 */
static void write_out(struct pprof *pprof, bool is_last)
{
    if (!is_last && pprof->out.encoded.size < 64 * KIB)
        return;
    gzip_append_part(&pprof->gzip, &pprof->packed, buffer_bytes(&pprof->out.encoded), is_last);
    if (pprof->packed.size)
        fwrite(pprof->packed.data, 1, pprof->packed.size, pprof->file);
    pprof->out.encoded.size = pprof->packed.size = 0;
}

static void put_profile(struct pprof *pprof)
{
    const struct profile *profile = pprof->profile;
    string_table_add(&pprof->strings, "");
    put_columns(pprof);
    VEC_EACH (weight, &profile->weights) {
        put_sample(pprof, weight);
        write_out(pprof, false);
    }
    for (frame_id id = 1; id < pprof->catalog->frames.count; id++)
        if (pprof->has_location[id])
            put_location(pprof, id);
    put_pseudo_location(pprof, truncated_location(pprof), pprof->labels.items[TRUNCATED_LABEL].name);
    put_pseudo_location(pprof, unknown_location(pprof), "[unknown]");
    put_mappings(pprof);
    proto_number(&pprof->out, PROFILE_TIME, catalog_number(pprof->catalog, FACT_DATE));
    proto_number(&pprof->out, PROFILE_DURATION, profile->duration);
    VEC_EACH (note, &profile->quality.notes)
        put_string(pprof, PROFILE_COMMENT, *note);
    VEC_EACH (text, &pprof->strings)
        proto_text(&pprof->out, PROFILE_STRING, *text);
}

static bool encode(struct pprof *pprof)
{
    put_profile(pprof);
    write_out(pprof, true);
    return !pprof->out.encoded.failed && !pprof->scratch.encoded.failed && !pprof->packed.failed &&
           !pprof->strings.failed && !pprof->labels.failed;
}

static bool write_pprof(FILE *out, const struct profile *profile, const struct export_settings *settings)
{
    (void)settings;
    const struct catalog *catalog = &profile->inputs.catalog;
    struct pprof pprof = {.profile = profile,
                          .catalog = catalog,
                          .file = out,
                          .has_location = calloc(catalog->frames.count, sizeof(bool)),
                          .extents =
                              calloc((size_t)image_set_count(catalog->images) + 1, sizeof(struct extent))};
    const bool ok = labels_init(&pprof.labels, catalog, &profile->labels.settings, NULL) == STATUS_OK &&
                    pprof.has_location && pprof.extents && encode(&pprof);
    labels_free(&pprof.labels);
    buffer_free(&pprof.out.encoded);
    buffer_free(&pprof.packed);
    buffer_free(&pprof.scratch.encoded);
    string_table_free(&pprof.strings);
    map_free(&pprof.functions);
    free(pprof.has_location);
    free(pprof.extents);
    return ok;
}

const struct export_format pprof_format = {.name = "pprof",
                                           .suffix = ".pb.gz",
                                           .kind = OUTPUT_BINARY,
                                           .needs = {.by_address = true, .by_input = true},
                                           .write = write_pprof};
