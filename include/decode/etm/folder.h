/* A trace folder holds memory dumps, trace buffers, and .ini files that describe them and the trace units.
 * Arm calls the format a snapshot; in this code that word is kept for what the flight recorder saves. */
#pragma once

#include "decode/etm/recording.h"

enum {
    ETM_MAX_DEVICES = 1024,
    ETM_MAX_DUMPS = 4096, /* of one core */
    ETM_MAX_BUFFERS = 1024
};

typedef VEC(struct etm_buffer) etm_buffer_list;

/* Whether `path` is a folder with a snapshot.ini, or that file itself. */
bool etm_is_folder(const char *path);

/* Gives the recording its units and memory, and appends the buffers in the order of their sections. A dump
 * that is missing is no failure. */
enum status etm_folder_load(const char *path, struct etm_recording *recording, etm_buffer_list *buffers,
                            const struct notifier *notifier, struct error *error);
