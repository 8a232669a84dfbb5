/* A board or phone, reached through the adb program on PATH. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

/* A zeroed device is unconnected. */
struct device {
    struct buffer serial;
    struct buffer folder; /* one that we may write and run programs in */
    struct buffer eprof;  /* the path of eprof there */
};

/* Chooses the device, or with NULL the only one, and makes sure that it has the eprof for its CPU. `binary`
 * is the file to push, or NULL for the one that was built or installed with this eprof. */
enum status device_connect(struct device *device, const char *serial, const char *binary,
                           const struct notifier *notifier, struct error *error);
void device_free(struct device *device);

/* Appends a space and a word, quoted so that the device's shell passes it on unchanged. */
void shell_append_word(struct buffer *script, const char *word);
/* Starts a script, out of reach of Ctrl-C, with `output_fd` as its stdout. Gives a pid, or -1. */
pid_t device_start(struct device *device, const char *script, int input_fd, int output_fd);
/* Runs a script to its end. Gives whether it succeeded, and appends what it printed. */
bool device_run(struct device *device, const char *script, struct buffer *output);
/* Copies a file to `root`, under its path on the device. */
bool device_pull_into(struct device *device, const char *path, const char *root);
