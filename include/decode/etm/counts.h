/* How often each range of code ran, and each branch was taken: the content of a compiler's profile. It grows
 * with the code that was touched, not with time. A zeroed table is empty. */
#pragma once

#include "decode/etm/observer.h"

/* Traces store these numbers. */
enum count_kind {
    COUNT_RANGE,   /* from the first instruction to the last, inclusive */
    COUNT_ADDRESS, /* a sample's */
    COUNT_BRANCH,  /* from the branch to its target, or to COUNT_ELSEWHERE */
    COUNT_KIND_COUNT
};

/* A target that is unknown or in another image; and that of a traced return, which no compiler needs. */
#define COUNT_ELSEWHERE UINT64_MAX

/* Places are offsets in the image. */
struct count {
    uint64_t from;
    uint64_t to;
    uint64_t times;
    uint32_t image;
    uint32_t instructions; /* of a range; 0 when it comes from a branch stack */
    enum count_kind kind;
    uint32_t branch; /* of a range: the branch that last left it, as an index plus 1 */
};

struct counts {
    VEC(struct count) all;
    struct map index;
    bool failed; /* memory ran out */
};

/* Counts what a session decodes. */
struct etm_observer counts_observer(struct counts *counts);
/* Whether the event is a sample with a branch stack, even an empty one. */
bool counts_has_branch_stack(const struct catalog *catalog, const struct event *event);
/* Takes any event, and adds the counts of an EVENT_BRANCH_COUNTS or of a sample's branch stack. */
enum status counts_add_event(struct counts *counts, const struct catalog *catalog, const struct event *event,
                             struct error *error);
/* Gives what was counted since the last call as EVENT_BRANCH_COUNTS events, and sets it to zero.
 *
 * An event's data is a series of entries, each five LEB128 numbers: the kind, `from`, `to` - `from`
 * (signed), the instructions and the times. Readers add up all the events. */
enum status counts_emit(struct counts *counts, uint64_t time, const struct event_sink *sink,
                        struct error *error);
/* By image, kind, from and to. Nothing may be added afterwards. */
void counts_sort(struct counts *counts);
void counts_free(struct counts *counts);
