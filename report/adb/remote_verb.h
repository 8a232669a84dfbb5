/* Runs one of eprof's verbs on a device as if it ran here: with our streams, our Ctrl-C and its exit status.
 *
 * Ctrl-C becomes a signal on the device, so that the verb's last words still reach us. A second one drops the
 * connection, and the verb then ends in its own time. */
#pragma once

#include "report/adb/device.h"

#include <limits.h>

struct remote_verb {
    const char *name;
    bool writes_file;    /* it gets -o with `file` */
    bool wants_terminal; /* if we have one */

    char file[PATH_MAX]; /* on the device */
    bool has_file;       /* it has made that file */
};

/* Passes on the invocation's forwarded options and operands, and sets its exit status. Fails when the verb's
 * end was not seen; the message then names the file. */
enum status remote_verb_run(struct remote_verb *verb, const struct device *device,
                            struct invocation *invocation);
/* Removes the file, which the caller has copied and checked. */
void remote_verb_remove_file(const struct remote_verb *verb, const struct device *device);
