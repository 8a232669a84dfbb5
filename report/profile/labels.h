/* What frames are called in every view. Labels are interned by library name, function name and source
 * line, so the same function in two inputs, or in two builds, has one label. Their text is as the trace
 * gave it: escape it on the way out (base/escape.h).
 *
 * When memory runs out, label 0 is given and `failed` is set. Adding may move the table, never a string. */
#pragma once

#include "base/buffer.h"
#include "base/command.h"
#include "decode/model/catalog.h"

typedef uint32_t label_id;

struct label_settings {
    bool lines;
    bool inlines;
    struct text_list source_maps;
    bool mangled;
    bool across_builds; /* functions merge by name alone, less a compiler's suffix */
    bool is_quiet;      /* about a lack of debug information */
};
extern const struct option_spec label_options[];

enum label_kind {
    LABEL_ROOT,      /* label 0, "all" */
    LABEL_TRUNCATED, /* label 1, "[truncated]": the root frame of a cut stack */
    LABEL_NAMED,
    LABEL_NAMELESS, /* a function known only by its bounds: "libx.so+0x1234" */
    LABEL_UNKNOWN,  /* "[libx.so]", or "[unknown]" outside any library */
};

enum {
    TRUNCATED_LABEL = 1
};

struct label {
    const char *text;    /* what to show: the name, then " (file.c:12)" if it has a line */
    const char *name;    /* demangled */
    const char *library; /* a base name, "[kernel]", or "" */
    const char *file;    /* the source's path, remapped; "" without --lines or debug information */
    uint32_t line;
    label_id function; /* the same label without its line; may be itself */
    frame_id frame;    /* the first frame that had it, for its image and mangled name; or 0 */
    enum label_kind kind;
    enum frame_kind frame_kind;
    bool is_inlined; /* into the frame before it */
};

/* One frame's labels, the outermost first: one, and more for inlined calls. Valid until the next call. */
struct label_run {
    const label_id *ids;
    size_t count;
};

/* What an image's nameless code is compared with. */
struct library_match {
    const char *name;  /* the library that it goes by */
    bool is_one_piece; /* it stands for several builds, whose offsets have nothing in common */
};

struct labels {
    VEC(struct label);
    bool failed;
    bool has_sources;                  /* some frame had debug information */
    VEC(struct library_match) matches; /* by image; empty unless diff fills it before the first label */

    const struct catalog *catalog;
    struct label_settings settings;
    struct map index;
    VEC(label_id) of_functions;
    VEC(struct labelled_frame) of_frames;
    VEC(label_id) runs;
    struct buffer scratch;
    struct arena memory;
};

/* Call labels_free even when it fails. */
enum status labels_init(struct labels *labels, const struct catalog *catalog,
                        const struct label_settings *settings, struct error *error);
void labels_free(struct labels *labels);

/* The run is never empty. A frame that was named since the last call gets its new name. */
struct label_run labels_of_frame(struct labels *labels, frame_id frame);
/* The innermost of the frame's labels. */
label_id label_of_frame(struct labels *labels, frame_id frame);

/* Once frames are labelled: says so if --lines or --inline could add nothing. */
void labels_warn_without_sources(const struct labels *labels);

/* Appends "name+0x1c" or, with --lines, "name (file.c:12)". */
void labels_append_place(struct labels *labels, struct buffer *out, frame_id id);

/* Compilers split and specialise functions, and call the copies "name.isra.0" and so on. */
size_t length_without_suffix(const char *name);
