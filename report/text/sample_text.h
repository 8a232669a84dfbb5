/* Turns the kernel's bit fields about memory accesses and branches into text. */
#pragma once

#include "base/buffer.h"
#include "base/macros.h"

/* The parts of a perf_mem_data_src. */
enum access_aspect {
    ACCESS_OPERATION,
    ACCESS_LEVEL,
    ACCESS_DISTANCE, /* remote, and hops */
    ACCESS_REGION,
    ACCESS_SNOOP,
    ACCESS_TLB,
    ACCESS_LOCK,
    ACCESS_BLOCK,
    ACCESS_ASPECT_COUNT
};

const char *access_aspect_name(enum access_aspect aspect);
/* Appends nothing when the hardware did not tell. */
void access_append(struct buffer *out, uint64_t source, enum access_aspect aspect);

/* The parts of a branch's flags. */
enum branch_aspect {
    BRANCH_ASPECT_TYPE,
    BRANCH_ASPECT_SPECULATION,
    BRANCH_ASPECT_PRIVILEGE,
    BRANCH_ASPECT_COUNT
};

#define BRANCH_MISPREDICTED BIT(0)
#define BRANCH_PREDICTED BIT(1)
#define BRANCH_IN_TRANSACTION BIT(2)
#define BRANCH_ABORTED BIT(3)
#define BRANCH_NOT_TAKEN BIT(33) /* only SPE samples such branches */
/* The bits that the aspects are read from. */
#define BRANCH_ASPECT_MASK (BIT(34) - BIT(20))

static inline uint64_t branch_cycles(uint64_t flags)
{
    return bit_field(flags, 4, 16);
}

/* One word, or "" when the hardware did not tell. */
const char *branch_aspect_text(uint64_t flags, enum branch_aspect aspect);
