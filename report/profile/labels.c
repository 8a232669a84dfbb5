#include "report/profile/labels.h" /* HOT FILE: the build compiles it for speed. */

#include "base/file.h"
#include "base/parse.h"
#include "decode/elf/lines.h"
#include "decode/elf/symbols.h"

#include <inttypes.h>

#define FIELD(name) .field = offsetof(struct label_settings, name)
const struct option_spec label_options[] = {
    {"lines", 0, OPTION_FLAG, FIELD(lines),
     .help = "Tell frames apart by source file and line. Needs debug information on this machine."},
    {"inline", 0, OPTION_FLAG, FIELD(inlines),
     .help = "Show inlined calls as frames. Needs debug information on this machine."},
    {"source-map", 0, OPTION_TEXT_LIST, FIELD(source_maps), .value_name = "OLD=NEW",
     .help = "Sources that were built under the folder OLD are now under NEW. May be repeated."},
    {"no-demangle", 0, OPTION_FLAG, FIELD(mangled), .help = "Leave names mangled."},
    {0},
};

struct labelled_frame {
    uint32_t first; /* in `runs` */
    uint32_t count; /* 0 until it is labelled */
    function_id function;
};

static const char *keep(struct labels *labels, const char *text)
{
    const char *copy = *text ? arena_copy(&labels->memory, bytes_of_string(text)) : "";
    labels->failed |= !copy;
    return copy ? copy : "";
}

static bool is_same(const struct labels *labels, const struct label *a, const struct label *b)
{
    const bool any_library = labels->settings.across_builds && a->kind == LABEL_NAMED;
    return a->kind == b->kind && a->line == b->line && a->frame_kind == b->frame_kind &&
           a->is_inlined == b->is_inlined && !strcmp(a->name, b->name) && !strcmp(a->file, b->file) &&
           (any_library || !strcmp(a->library, b->library));
}

/* Copies the strings of a new label. `function` is left 0 for a label that is its own function. */
static label_id intern(struct labels *labels, struct label label)
{
    const uint64_t key = hash_pair(hash_bytes(bytes_of_string(label.name)), label.line);
    struct map_probe probe = map_probe(&labels->index, key);
    for (label_id id; (id = map_next(&labels->index, &probe));)
        if (is_same(labels, &labels->items[id], &label))
            return id;
    const label_id id = labels->count;
    if (!label.function) {
        label.function = id;
        label.text = label.name = keep(labels, label.name);
        const char *last = id ? labels->items[id - 1].library : "";
        label.library = strcmp(last, label.library) == 0 ? last : keep(labels, label.library);
    } else {
        label.text = keep(labels, label.text);
        label.file = keep(labels, label.file);
    }
    if (VEC_PUSH(labels, label) && (id == 0 || map_add(&labels->index, key, id)))
        return id;
    labels->failed = true;
    return 0;
}

enum status labels_init(struct labels *labels, const struct catalog *catalog,
                        const struct label_settings *settings, struct error *error)
{
    *labels = (struct labels){.catalog = catalog, .settings = *settings};
    VEC_EACH (map, &settings->source_maps)
        if (!strchr(*map, '='))
            return FAIL(error, STATUS_USAGE, "--source-map takes OLD=NEW, two folders, not '%s'", *map);
    intern(labels, (struct label){.name = "all", .library = "", .file = "", .kind = LABEL_ROOT});
    intern(labels, (struct label){.name = "[truncated]", .library = "", .file = "", .kind = LABEL_TRUNCATED});
    return labels->failed ? FAIL_NO_MEMORY(error) : STATUS_OK;
}

void labels_free(struct labels *labels)
{
    VEC_FREE(labels);
    VEC_FREE(&labels->of_functions);
    VEC_FREE(&labels->of_frames);
    VEC_FREE(&labels->runs);
    VEC_FREE(&labels->matches);
    map_free(&labels->index);
    buffer_free(&labels->scratch);
    arena_free(&labels->memory);
}

size_t length_without_suffix(const char *name)
{
    static const char *const suffixes[] = {".constprop.", ".isra.", ".part.",  ".cold",
                                           ".lto_priv.",  ".llvm.", ".__uniq."};
    for (const char *dot = name; (dot = strchr(dot, '.')); dot++)
        for (size_t i = 0; i < COUNT_OF(suffixes); i++)
            if (dot > name && text_starts_with(dot, suffixes[i]))
                return dot - name;
    return strlen(name);
}

static void append_name(struct labels *labels, const char *name)
{
    char *stem = labels->settings.across_builds ? strndup(name, length_without_suffix(name)) : NULL;
    if (labels->settings.mangled)
        buffer_text(&labels->scratch, stem ? stem : name);
    else
        demangle_append(&labels->scratch, stem ? stem : name);
    free(stem);
}

static struct library_match match_of(const struct labels *labels, uint32_t image, const char *library)
{
    return image < labels->matches.count ? labels->matches.items[image]
                                         : (struct library_match){library, false};
}

/* The label of a frame's function, whose name is in `scratch`. */
static label_id intern_function(struct labels *labels, frame_id id, const char *library, enum label_kind kind,
                                bool is_inlined)
{
    const struct frame *frame = &labels->catalog->frames.items[id];
    const struct label label = {.name = buffer_string(&labels->scratch),
                                .library = !*library && frame->kind == FRAME_KERNEL ? "[kernel]" : library,
                                .file = "",
                                .frame = id,
                                .kind = kind,
                                .frame_kind = frame->kind,
                                .is_inlined = is_inlined};
    labels->failed |= labels->scratch.failed;
    return intern(labels, label);
}

static label_id name_function(struct labels *labels, frame_id id)
{
    const struct catalog *catalog = labels->catalog;
    const struct frame *frame = &catalog->frames.items[id];
    const struct function *function = &catalog->functions.items[frame->function];
    const char *library = library_name(catalog, frame->image);
    const struct library_match match = match_of(labels, frame->image, library);
    labels->scratch.size = 0;
    if (function->name) {
        if (frame->kind == FRAME_INTERPRETED)
            buffer_text(&labels->scratch, catalog_text(catalog, function->name));
        else
            append_name(labels, catalog_text(catalog, function->name));
        return intern_function(labels, id, library, LABEL_NAMED, false);
    }
    library = match.name;
    if (frame->function && !match.is_one_piece) {
        buffer_text(&labels->scratch, library);
        buffer_text(&labels->scratch, "+0x");
        buffer_digits(&labels->scratch, function->start, 16);
        return intern_function(labels, id, library, LABEL_NAMELESS, false);
    }
    if (!*library)
        library = frame->kind == FRAME_KERNEL ? "kernel" : "unknown";
    buffer_printf(&labels->scratch, *library == '[' ? "%s" : "[%s]", library);
    return intern_function(labels, id, match.name, LABEL_UNKNOWN, false);
}

/* Demangles each function once, however many frames it has. */
static label_id function_label(struct labels *labels, frame_id id)
{
    const function_id function = labels->catalog->frames.items[id].function;
    if (!function || !VEC_EXTEND_TO(&labels->of_functions, (size_t)function + 1))
        return name_function(labels, id);
    if (!labels->of_functions.items[function])
        labels->of_functions.items[function] = name_function(labels, id);
    return labels->of_functions.items[function];
}

/* The first --source-map whose folder holds the file applies. */
static void append_source_path(struct labels *labels, const char *file)
{
    VEC_EACH (map, &labels->settings.source_maps) {
        size_t length = strcspn(*map, "=");
        const char *replacement = *map + length + 1;
        length -= length && (*map)[length - 1] == '/';
        if (strncmp(file, *map, length) != 0 || file[length] != '/')
            continue;
        buffer_text(&labels->scratch, replacement);
        file += length + (!*replacement || text_ends_with(replacement, "/"));
        break;
    }
    buffer_text(&labels->scratch, file);
}

static label_id at_line(struct labels *labels, const struct image *image, label_id function,
                        const struct source_frame *source)
{
    if (!labels->settings.lines || !source->file || !source->line || labels->failed)
        return function;
    struct label label = labels->items[function];
    labels->scratch.size = 0;
    buffer_printf(&labels->scratch, "%s (%s:%u)%c", label.name, file_base_name(source->file), source->line,
                  0);
    const size_t file_start = labels->scratch.size;
    append_source_path(labels, source->file);
    label.text = buffer_string(&labels->scratch);
    labels->failed |= labels->scratch.failed;
    if (labels->failed)
        return function;
    label.file = label.text + file_start;
    label.line = source->line;
    if (!labels->settings.is_quiet)
        image_check_source(image, label.file);
    return intern(labels, label);
}

static label_id source_function_label(struct labels *labels, frame_id id, const char *name, bool is_inlined)
{
    labels->scratch.size = 0;
    append_name(labels, name ? name : "[unknown]");
    const char *library = library_name(labels->catalog, labels->catalog->frames.items[id].image);
    return intern_function(labels, id, library, LABEL_NAMED, is_inlined);
}

static void append_run(struct labels *labels, frame_id id)
{
    if (!labels->settings.lines && !labels->settings.inlines) {
        const label_id label = function_label(labels, id);
        labels->failed |= !VEC_PUSH(&labels->runs, label);
        return;
    }
    const struct frame *frame = &labels->catalog->frames.items[id];
    struct image *image = image_set_get(labels->catalog->images, frame->image);
    struct source_frame sources[MAX_INLINE_DEPTH];
    const struct frame_line kept = catalog_line(labels->catalog, id);
    size_t count = image && kept.line;
    if (count)
        sources[0] =
            (struct source_frame){.file = catalog_text(labels->catalog, kept.file), .line = kept.line};
    else if (image && frame->kind != FRAME_JIT)
        count = image_source_frames(image, frame_lookup_offset(frame), sources);
    label_id label = function_label(labels, id);
    if (count && labels->items[label].kind != LABEL_NAMED && sources[count - 1].function)
        label = source_function_label(labels, id, sources[count - 1].function, false);
    labels->has_sources |= count != 0;
    /* Without inlined frames, the line is that of the instruction itself, as in perf and llvm-symbolizer. */
    size_t level = count && labels->settings.inlines ? count - 1 : 0;
    for (;; label = source_function_label(labels, id, sources[--level].function, true)) {
        const label_id placed = count ? at_line(labels, image, label, &sources[level]) : label;
        labels->failed |= !VEC_PUSH(&labels->runs, placed);
        if (level == 0)
            break;
    }
}

struct label_run labels_of_frame(struct labels *labels, frame_id frame)
{
    static const label_id root = 0;
    labels->failed |= !VEC_EXTEND_TO(&labels->of_frames, (size_t)frame + 1);
    if (labels->failed)
        return (struct label_run){&root, 1};
    struct labelled_frame *known = &labels->of_frames.items[frame];
    const function_id function = labels->catalog->frames.items[frame].function;
    if (!known->count || known->function != function) {
        const size_t first = labels->runs.count;
        append_run(labels, frame);
        *known = (struct labelled_frame){first, labels->runs.count - first, function};
    }
    if (labels->failed)
        return (struct label_run){&root, 1};
    return (struct label_run){labels->runs.items + known->first, known->count};
}

label_id label_of_frame(struct labels *labels, frame_id frame)
{
    const struct label_run run = labels_of_frame(labels, frame);
    return run.ids[run.count - 1];
}

void labels_append_place(struct labels *labels, struct buffer *out, frame_id id)
{
    const label_id innermost = label_of_frame(labels, id);
    const struct label *label = &labels->items[innermost];
    const struct frame *frame = &labels->catalog->frames.items[id];
    const uint64_t start = labels->catalog->functions.items[frame->function].start;
    if (label->line || label->is_inlined)
        buffer_text(out, label->text);
    else if (label->kind == LABEL_NAMED)
        buffer_printf(out, "%s+0x%" PRIx64, label->name, frame->offset - start);
    else
        buffer_printf(out, "%s+0x%" PRIx64, *label->library ? label->library : label->name, frame->offset);
}

void labels_warn_without_sources(const struct labels *labels)
{
    if ((labels->settings.lines || labels->settings.inlines) && labels->runs.count && !labels->has_sources &&
        !labels->settings.is_quiet)
        say("no source lines were found; build with -g, and give the unstripped files with --debug-dir");
}
