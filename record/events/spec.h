/* The events to measure, parsed from perf's syntax and fitted to what this kernel accepts. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/vec.h"
#include "decode/kernel/abi.h"
#include "record/events/pmu.h"

/* One perf_attr. An event that the user names once has one of these for each cluster's PMU. */
struct event_spec {
    const char *name; /* the same for each cluster */
    const char *pmu;  /* its folder in sysfs, or "" */
    struct perf_attr attr;
    cpu_set_t cpus;     /* where it may be opened, offline CPUs included; may be empty after fitting */
    size_t leader;      /* the index of its group's leader: its own, or an earlier one */
    const char *format; /* a tracepoint's format file, or "" */
    const char *terms;  /* as typed between the slashes of PMU/.../, or NULL */
    bool has_period;    /* the event sets its own period or frequency */
    bool is_cpu_wide;   /* an uncore event, which cannot follow a task */
    bool is_per_thread; /* opened once for a thread, with a ring of its own */
    bool is_core;       /* counted by a CPU's own PMU */
    /* A kprobe or uprobe. The kernel cannot copy one into a new task, so fitting takes ATTR_INHERIT away.
     * To follow children, set is_cpu_wide before fitting, and drop other processes' samples. */
    bool is_probe;
    bool counts_hits; /* its period is the 1 that tracepoints, probes and breakpoints start with: -c wins */
    bool reads_group; /* :S. Only the leader samples, with SAMPLE_READ and READ_GROUP */
    bool wants_max_precise; /* :P */
    bool names_privilege;   /* :u, :k or :h */
    bool is_optional;       /* where the hardware lacks it, fitting empties `cpus` instead of failing */
    const char *remark;     /* why `cpus` was emptied, or what fitting should warn of; or NULL */
    const char *unit;       /* of a count times `scale`; or NULL */
    double scale;           /* 0 for none */
};

struct event_list {
    VEC(struct event_spec) specs;
    struct arena memory;
    struct pmu_list pmus; /* read at the first need */
};

/* Appends the events of one -e option. Fails with STATUS_USAGE for bad syntax or an unknown name. */
enum status event_list_parse(struct event_list *list, const char *text, struct error *error);
/* Appends cycles where every online CPU has a PMU that can sample, otherwise cpu-clock. */
enum status event_list_add_default(struct event_list *list, struct error *error);
/* Appends a probe at a function's entry, for which `file` may hold any character. */
enum status event_list_add_uprobe(struct event_list *list, const char *file, const char *function,
                                  struct error *error);
/* Makes one group, for each cluster, of a list that has none. */
enum status event_list_group_all(struct event_list *list, struct error *error);
/* Whether the event neither leads others nor has a leader. */
bool event_list_is_alone(const struct event_list *list, size_t index);
/* Samples of one name are added together. So this drops an event that was named twice, and numbers a namesake
 * that differs or stands in a group: "cycles#2". */
enum status event_list_drop_repeats(struct event_list *list, struct error *error);
void event_list_free(struct event_list *list);

/* Call once the attributes say all that is wanted. By trial opens on `pid` (-1 for a whole CPU), gives
 * up what this kernel lacks or forbids and the recording can do without, raises the precise level where a
 * register needs it, and notes each loss that matters with the way to lift it. Fails, with the cause and
 * the fix, when an event cannot be had: with STATUS_DENIED when no perf event at all is allowed, and with
 * STATUS_UNSUPPORTED when the kernel has none; otherwise with another status. */
enum status event_list_fit(struct event_list *list, int pid, const struct notifier *notifier,
                           struct error *error);

/* Opens a fitted event, close-on-exec. Fails with STATUS_NOT_FOUND when the task is gone or the CPU is
 * offline; other failures name the cause and the fix. */
enum status event_open(const struct event_spec *spec, int pid, int cpu, int group_fd, int *fd,
                       struct error *error);

/* Sets one of the PMU's terms, unless the user has, or the PMU lacks it. */
void event_default_term(struct event_spec *spec, const char *term, uint64_t value);

/* AUX_PMU_NONE for an event that writes no AUX data. spec->pmu names the PMU. */
static inline enum aux_pmu event_aux_pmu(const struct event_spec *spec)
{
    return pmu_aux_kind(spec->pmu);
}

/* "0-3,6". Gives false for anything else. */
bool cpu_set_parse(struct bytes text, cpu_set_t *cpus);
/* These two work when sysfs is unreadable too. */
void cpu_set_online(cpu_set_t *cpus);
void cpu_set_possible(cpu_set_t *cpus);
/* The CPUs that -C names, or for NULL all that are possible. Fails with STATUS_USAGE. */
enum status cpu_set_choose(const char *text, cpu_set_t *cpus, struct error *error);
/* Appends the form that cpu_set_parse reads. */
void cpu_set_append(struct buffer *out, const cpu_set_t *cpus);
/* The lowest CPU above `after`, or -1: `for (int cpu = -1; (cpu = cpu_set_next(cpus, cpu)) >= 0;)`. */
int cpu_set_next(const cpu_set_t *cpus, int after);
