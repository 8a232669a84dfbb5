/* A profile's spans, by name. */
#pragma once

#include "report/profile/profile.h"

/* All the selected spans of one name and kind. */
struct span_group {
    const char *name;
    enum span_kind kind;
    const struct timed_span **longest; /* the longest first, without those that lost records */
    size_t timed_count;
    uint64_t count;
    uint64_t outcomes[SPAN_OUTCOME_COUNT];
    uint64_t errors;
    uint64_t total;
};

struct span_groups {
    VEC(struct span_group); /* the greatest total first, and system calls last */
    const struct timed_span **all;
};

/* A system call without a stack is one whose stack is unknown, as a sample's may be. */
static inline bool span_lacks_stack(const struct timed_span *span)
{
    return !span->episode.stack && span->kind != SPAN_SYSCALL;
}

/* The filters by function and library pass a span that lacks a stack. */
bool span_passes_filters(struct profile *profile, const struct timed_span *span);
/* Takes the spans of the recordings from `first_input` to before `end_input`. False when memory runs out;
 * free the groups even then. */
bool span_groups_build(struct span_groups *groups, struct profile *profile, size_t first_input,
                       size_t end_input);
void span_groups_free(struct span_groups *groups);
/* The shortest duration that `share` of the finished spans do not exceed. The group must have some. */
uint64_t span_group_quantile(const struct span_group *group, double share);

static inline uint64_t span_group_longest(const struct span_group *group)
{
    return group->timed_count ? interval_length(group->longest[0]->episode.time) : 0;
}
