/* CPU frequencies and temperatures, where sysfs lets us read them, since boards throttle. A zeroed set is
 * empty. */
#pragma once

#include "decode/machine/machine.h"

struct gauge {
    enum gauge_kind kind;
    uint32_t cpu;
    char name[48];
    char path[128];
    int64_t reading;
};

struct gauges {
    struct gauge *items;
    size_t count;
    size_t capacity;
};

enum status gauges_find(struct gauges *gauges, struct error *error);
/* Gives the machine an event for each gauge that has changed. */
enum status gauges_read(struct gauges *gauges, struct machine *machine, uint64_t time, struct error *error);
