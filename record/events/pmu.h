/* The performance monitoring units that sysfs describes. */
#pragma once

#include "decode/kernel/abi.h"
#include "record/events/sysfs.h"

#include <sched.h>

enum pmu_kind {
    PMU_OTHER,  /* follows a task on any CPU: software, tracepoint, msr... */
    PMU_CORE,   /* a cluster's own counters */
    PMU_UNCORE, /* counts for the whole system, through the CPUs that it names */
    PMU_AUX,    /* writes trace to an AUX buffer */
};

enum aux_pmu {
    AUX_PMU_NONE,
    AUX_PMU_CORESIGHT,
    AUX_PMU_SPE,
    AUX_PMU_OTHER /* one whose trace eprof does not decode */
};

struct pmu {
    const char *name;
    uint32_t type;
    enum pmu_kind kind;
    cpu_set_t cpus;
};

/* A zeroed list is unread. */
struct pmu_list {
    VEC(struct pmu) all; /* empty where sysfs is unreadable */
    size_t core_count;
    cpu_set_t possible_cpus;
    struct arena memory;
    bool is_read;
};

/* Reads sysfs at the first call. Fails only when memory runs out. */
enum status pmu_list_read(struct pmu_list *list, struct error *error);
void pmu_list_free(struct pmu_list *list);
const struct pmu *pmu_find(const struct pmu_list *list, const char *name);
enum aux_pmu pmu_aux_kind(const char *name);
/* What a device needs in order to have such a PMU. */
const char *pmu_aux_advice(enum aux_pmu kind);

/* Sets the bits of `attr` that the PMU's format/TERM file names. Fails with STATUS_NOT_FOUND without such
 * a file, and with STATUS_USAGE when the value is too wide. */
enum status pmu_set_term(const char *pmu, const char *term, uint64_t value, struct perf_attr *attr,
                         struct error *error);
/* Reads a term's value from `attr`, or gives 0 when the PMU has no such term. */
uint64_t pmu_get_term(const char *pmu, const char *term, const struct perf_attr *attr);

/* Appends FACT_CLUSTERS' text, or nothing where all CPUs are alike. Clusters that share one PMU, or whose
 * PMUs are hidden, are told apart by their ID registers. */
void pmu_append_clusters(struct buffer *out);
/* Moves the CPUs of one model from `left` to `alike`, and gives their model register. Drops the CPUs that do
 * not tell theirs, as offline ones do not; 0 when none does. */
uint64_t pmu_take_alike_cpus(cpu_set_t *left, cpu_set_t *alike);
void pmu_append_core_name(struct buffer *out, uint64_t midr);
/* The online CPUs that have no PMU, as where a device tree describes only one cluster's. */
void pmu_find_uncounted_cpus(const struct pmu_list *pmus, cpu_set_t *uncounted);
/* An Arm CPU's model register, or 0. */
uint64_t pmu_read_midr(int cpu);
