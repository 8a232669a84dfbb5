/* A stage of the recorder's event stream that decodes instruction trace as it passes, to learn which code
 * ran. It puts that code ahead of the trace as EVENT_CODE, and names its functions in the catalog, so that
 * any host can decode and name it. Or it passes on only the counts of ranges and branches. */
#pragma once

#include "decode/machine/tasks.h"
#include "decode/model/event.h"
#include "record/session/settings.h"

struct code_collector;

enum status code_collector_create(struct code_collector **made, struct catalog *catalog,
                                  const struct record_plan *plan, const struct event_sink *next,
                                  struct error *error);
/* Takes NULL. */
void code_collector_destroy(struct code_collector *collector);

/* Serves as an event sink, with the collector as its context. */
enum status code_collector_accept(void *context, const struct event *event, struct error *error);
/* Gives a new segment all that it needs to be decoded alone: the preamble, the code and the functions. */
enum status code_collector_repeat(struct code_collector *collector, const struct task_table *tasks,
                                  struct error *error);
/* Gives the counts so far, if it is time to. Each wait is twice the last, so that a recording that is killed
 * keeps half of them, and yet the trace hardly grows with time. */
enum status code_collector_tick(struct code_collector *collector, uint64_t now, struct error *error);
/* Gives the last counts, and tells the notifier what became of the trace. */
enum status code_collector_finish(struct code_collector *collector, const struct notifier *notifier,
                                  struct error *error);
