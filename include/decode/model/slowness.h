/* What counts as slow. The flight recorder's triggers and the readers' filters both go by this. */
#pragma once

#include "decode/model/event.h"

struct span_condition {
    char name[256];
    uint64_t longer_than;
};

/* Takes NAME or NAME>TIME. `option` is for the message. */
enum status span_condition_parse(struct span_condition *condition, const char *option, struct bytes text,
                                 struct error *error);
/* The name may have the shell's wildcards. */
bool span_condition_names(const struct span_condition *condition, const char *name);
bool span_condition_holds(const struct span_condition *condition, const struct span *span);
/* Takes a time that has a unit, and is not 0. */
enum status parse_time_option(const char *option, struct bytes text, uint64_t *time, struct error *error);

/* Whether a thread that blocks with this stack, whose frames are named, has asked to sleep or waits for work.
 */
bool stack_is_idle(const struct catalog *catalog, stack_id stack);
/* Whether the function of one of the 40 innermost frames has one of the names, which stand between spaces and
 * may end in "*". */
bool stack_has_function(const struct catalog *catalog, stack_id stack, const char *names);
