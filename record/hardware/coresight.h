/* The CoreSight trace units and sinks, as the cs_etm PMU's folder in sysfs describes them. */
#pragma once

#include "record/hardware/trace_trial.h"

#define CORESIGHT_PMU "cs_etm"

/* Fails, naming what is missing, unless this device can trace instructions. */
enum status coresight_check(struct error *error);
/* Narrows the event to the CPUs that have a trace unit, turns on the timestamps and context IDs that all of
 * them offer, and refuses the terms that one lacks. */
enum status coresight_configure(struct event_spec *spec, const cpu_set_t *chosen_cpus,
                                const struct notifier *notifier, struct error *error);
/* Tries a fitted event of the list, and fails if it cannot trace. Where it names no sink, this leaves the
 * choice to a kernel that makes one, or else takes the best that works. */
enum status coresight_choose_sink(const struct event_list *list, struct event_spec *spec,
                                  uint64_t buffer_size, struct trace_trial *trial, struct error *error);
/* Fails, with the likely causes, for a driver that reported a failed start. */
enum status coresight_refuse_start(struct error *error);
/* A range takes two address comparators, and a start or stop point one. */
enum status coresight_check_comparators(const struct event_spec *spec, size_t needed, struct error *error);
/* Whether the event's sink empties itself by an interrupt, as TRBE does, and not only when tracing stops. */
bool coresight_sink_interrupts(const struct event_spec *spec);
/* Appends the data of an EVENT_AUX_INFO for the list's trace events. */
void coresight_describe(const struct event_list *list, bool overwrites, struct buffer *out);
