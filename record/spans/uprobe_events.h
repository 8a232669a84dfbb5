/* Defines a plan's probes in tracefs, as two tracepoints: "hit" for the plain probes, and "return". Unlike
 * the events of the uprobe PMU, those are inherited by new threads. A definition does nothing by itself: the
 * kernel changes a program's code only while a perf event is open on it, even if eprof is killed. */
#pragma once

#include "record/spans/probe_plan.h"

/* A zeroed one has no definitions. */
struct uprobe_events {
    char group[32]; /* the tracepoints' system */
    bool has_returns;
};

/* Remove the events even when this fails. */
enum status uprobe_events_define(struct uprobe_events *events, const struct probe_plan *probes,
                                 struct error *error);
/* Call it once the perf events are closed. */
void uprobe_events_remove(struct uprobe_events *events);
