/* Arm's snapshot folders: .ini files that describe cores, their memory dumps, trace units and trace buffers.
 */
#pragma once

#include "decode/etm/recording.h"

enum {
    ETM_MAX_DEVICES = 1024,
    ETM_MAX_DUMPS = 4096, /* of one core */
    ETM_MAX_BUFFERS = 1024
};

struct etm_buffers {
    struct etm_buffer *items;
    size_t count;
    size_t capacity;
};

/* Whether `path` is a folder with a snapshot.ini, or that file itself. */
bool etm_is_snapshot(const char *path);

/* Gives the recording its units and memory, and appends the buffers in the order of their sections. A dump
 * that is missing is no failure. */
enum status etm_snapshot_load(const char *path, struct etm_recording *recording, struct etm_buffers *buffers,
                              const struct notifier *notifier, struct error *error);
