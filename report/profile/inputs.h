/* The files that a reading verb was given, and the one catalog that they are all read into. */
#pragma once

#include "base/command.h"
#include "decode/input/input.h"

#define DEFAULT_INPUT "trace.eprof"

struct input_settings {
    struct text_list files;
    const char *symfs;
    const char *kcore;
    struct text_list debug_dirs;
    bool keeps_art_frames;
    /* The verb sets these two. */
    const char *output;       /* what it will write, which is refused if it is an input */
    size_t second_side_start; /* diff's first new run, which may repeat an old one */
};
extern const struct option_spec input_options[];

/* One recording. A file may hold several, one after the other. */
struct input {
    const char *path; /* of its file; with #2 and so on for the later ones in a file */
    size_t file;      /* which of the files that were given, from 0 */
    struct source_summary summary;
    VEC(struct fact) facts;
    bool has_waits; /* they were recorded */
    uint64_t start; /* of the recording, on its events' clock; 0 until an event has a time */
    uint64_t end;
    uint64_t floor; /* a flight recorder's file holds nothing whole from before this; otherwise 0 */
};

/* This struct must not move once it is open. */
struct inputs {
    /* Its facts are those of the recording that is being read. After the last, they are those of all
     * together: times are added up, and other values that differ are listed. */
    struct catalog catalog;
    struct text_list paths;  /* the files that were given */
    VEC(struct input) files; /* the recordings that were found in them so far */
    size_t current;          /* the recording that is being read */
    struct source source;    /* of that recording */
    struct image_search search;
    struct input_settings settings;
    struct map path_index; /* from a file's identity to its place in `paths`, plus 1 */
    struct arena memory;
};

/* Takes the files of -i, then the operands, or else the default. A file that is named again is left out, with
 * a note. Reads nothing yet. Call inputs_close even when it fails. */
enum status inputs_open(struct inputs *inputs, const struct input_settings *settings,
                        struct invocation *invocation);
void inputs_close(struct inputs *inputs);

/* Calls `read` for each recording in turn, which is to give `inputs->source` to source_read. */
enum status inputs_each(struct inputs *inputs, enum status (*read)(void *context, struct error *error),
                        void *context, struct error *error);
/* NULL when the recording lacks it. */
const char *input_fact(const struct input *input, const char *key);
/* For inputs_each: sets the catalog's facts from those of all recordings. */
void inputs_merge_facts(struct inputs *inputs);

/* Finds the start and the end of the recording that is being read, and clips events to its floor. Its
 * settings are the inputs. */
extern const struct stage extent_stage;

static inline bool input_is_on_second_side(const struct inputs *inputs, const struct input *input)
{
    return input->file >= inputs->settings.second_side_start;
}

/* The time from the start of the recording that is being read. */
static inline uint64_t inputs_elapsed(const struct inputs *inputs, uint64_t time)
{
    const uint64_t start = inputs->files.items[inputs->current].start;
    return time > start ? time - start : 0;
}
