/* How much memory the recorder may plan with. */
#pragma once

#include <stdint.h>

/* In bytes: the memory that is available on the device, or the limit of our cgroup if that is less. */
uint64_t memory_allowance(void);
