/* The part of an event plan that concerns the events which write hardware trace: CoreSight's and SPE's. */
#pragma once

#include "record/sampler/event_plan.h"

/* Runs before the user's events are parsed. Checks the device, and adds the event that an option implies. */
enum status aux_plan_begin(struct event_plan *events, const struct record_plan *plan, struct error *error);
/* Runs after they are parsed. Forms the group that pausing or sampling a trace needs, and fills in the
 * defaults. */
enum status aux_plan_configure(struct event_plan *events, const struct record_plan *plan,
                               const struct notifier *notifier, struct error *error);
/* Runs once the list is complete and fitted. Chooses the sink, and sets `traced`. */
enum status aux_plan_finish(struct event_plan *events, struct error *error);
