/* The seam between eprof and the kernel's perf interface. Tests link their own two functions in place of
 * record/events/kernel.c, which therefore holds nothing else. */
#pragma once

#include "decode/kernel/abi.h"

/* What stands before /sys and /proc: "". */
const char *kernel_root(void);
/* perf_event_open, close-on-exec. Gives a descriptor, or a negated errno. */
int kernel_open_event(const struct perf_attr *attr, int pid, int cpu, int group_fd);
