/* A board or phone, reached through the adb program on PATH.
 *
 * An adbd from before Android 7, as Buildroot still builds it, runs every command on a terminal: it mixes
 * stderr into stdout, rewrites line ends, and reports no exit status. So files travel only by `adb push` and
 * `adb pull`, and nothing here takes adb's own exit status for a script's. */
#pragma once

#include "base/buffer.h"
#include "base/command.h"
#include "base/subprocess.h"

struct device_settings {
    const char *serial;
    const char *transport;
    const char *folder;
    const char *binary;
    bool quiet;
};
extern const struct option_spec device_options[];

/* A zeroed device is unconnected. */
struct device {
    const struct device_settings *settings;
    bool has_shell_protocol; /* its adbd keeps the streams apart, and gives exit statuses */
    struct buffer folder;    /* one that we may write in */
    struct buffer eprof;     /* the path of eprof there */
};

/* Lets adb choose the device, and makes sure that it has the eprof for its CPU. */
enum status device_connect(struct device *device, const struct device_settings *settings,
                           struct error *error);
void device_free(struct device *device);

/* Appends a space and a word, quoted so that the device's shell passes it on unchanged. */
void shell_append_word(struct buffer *script, const char *word);
/* Starts a script, in which $f is `path`. Gives the pid of adb, or -1. */
pid_t device_start(const struct device *device, const char *path, const char *script, bool wants_terminal,
                   const struct subprocess_options *options);
/* Runs such a script to its end, and gives whether it succeeded. `output` becomes the last line that it, or
 * adb, printed. */
bool device_run(const struct device *device, const char *path, const char *script, struct buffer *output);
/* Copies a file from the device. Fails with adb's own words. */
enum status device_pull(const struct device *device, const char *path, const char *local,
                        struct error *error);
/* Copies a file to `root`, under its path on the device. */
bool device_pull_into(const struct device *device, const char *path, const char *root);
