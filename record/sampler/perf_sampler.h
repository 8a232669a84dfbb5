/* What the files of the perf sampler share. */
#pragma once

#include "record/hardware/hardware_trace.h"
#include "record/sampler/sampler.h"
#include "record/sampler/side_source.h"

struct perf_sampler {
    struct sampler sampler;
    struct sampler_context context;
    struct event_plan plan;
    struct drain *drain;
    struct cpu_rings rings;
    struct open_events events;
    struct hardware_trace *trace; /* or NULL */
    struct side_source *sides[2];
    size_t side_count;
    bool has_started;
    bool watches_cpus;
    bool sees_other_tasks; /* some event watches whole CPUs for the sake of a few tasks */
    cpu_set_t online;
    uint64_t next_cpu_check;
    uint64_t reported_lost;
};

/* A task on which the events can be tried, or WHOLE_CPU. */
int perf_task_to_try(const struct sampler_context *context);
/* Opens the events, and tells the machine of the tasks that are running already. */
enum status perf_attach(struct perf_sampler *perf, struct error *error);
/* Opens the events of whole CPUs wherever a CPU lacks them, as after it was offline. */
enum status perf_watch_cpus(struct perf_sampler *perf, struct error *error);
/* Replaces the tasks' on-CPU events by ones that watch whole CPUs. Does nothing where that is not allowed. */
enum status perf_use_whole_cpus(struct perf_sampler *perf, struct error *error);
