/* Android keeps perf events locked down until the shell sets some properties. eprof sets those that it needs,
 * says so, and puts them back. A zeroed structure has changed nothing. */
#pragma once

#include "base/error.h"

#include <stdbool.h>

enum {
    PROPERTY_SIZE = 96
};

struct android_settings {
    bool are_changed;
    char hardening[PROPERTY_SIZE]; /* the two properties, as they were */
    char locked_memory[PROPERTY_SIZE];
};

/* Does nothing on another system, or where nothing is in the way. `maps_rings` is false for counting. */
void android_settings_relax(struct android_settings *settings, bool maps_rings,
                            const struct notifier *notifier);
void android_settings_restore(struct android_settings *settings, const struct notifier *notifier);
