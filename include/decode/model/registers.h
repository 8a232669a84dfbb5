/* The registers of a sample, in perf's numbering for the kernel's CPU. */
#pragma once

#include "base/cursor.h"

struct register_set {
    uint64_t mask;
    struct bytes values; /* eight bytes for each bit of the mask, lowest first */
    bool is_32_bit;      /* the task's ABI */
};
