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
};
extern const struct option_spec input_options[];

struct input {
    const char *path;
    struct source_summary summary;
    uint64_t start; /* of the recording, on its events' clock; 0 until an event has a time */
    uint64_t end;
};

/* This struct must not move once it is open. */
struct inputs {
    struct catalog catalog;
    VEC(struct input) files;
    size_t current; /* the file that is being read */
    struct image_search search;
    struct input_settings settings;
};

/* Takes the files of -i, then the operands, or else the default. Reads nothing yet. Call inputs_close
 * even when it fails. */
enum status inputs_open(struct inputs *inputs, const struct input_settings *settings,
                        struct invocation *invocation);
void inputs_close(struct inputs *inputs);

/* Gives the events of every file to the sink through the stages, one file after the other. */
enum status inputs_read(struct inputs *inputs, const struct stage_use *stages, size_t stage_count,
                        const struct event_sink *sink, struct error *error);
/* Finds the start and the end of the file that is being read. Its settings are the inputs. */
extern const struct stage extent_stage;

/* The time from the start of the file that is being read. */
static inline uint64_t inputs_elapsed(const struct inputs *inputs, uint64_t time)
{
    const uint64_t start = inputs->files.items[inputs->current].start;
    return time > start ? time - start : 0;
}
