#include "record/stat/topdown.h"

#include <math.h>

/* On sound cores, stalled slots and operations add up to all slots within a few percent. */
static const double accounting_tolerance = 0.1;

struct cluster_source {
    const struct pmu *pmu; /* NULL where sysfs is hidden */
    /* A PMU that unlike cores share gives one core's slots and list of events for all of them. */
    bool describes_cores;
    uint64_t midr;
};

static bool may_have(const struct cluster_source *source, const char *event)
{
    return !source->describes_cores || sysfs_exists(PMU_FOLDER "/%s/events/%s", source->pmu->name, event);
}

/* `generic` is a name that every PMU knows the event by, or NULL. */
static enum status add_event(struct event_list *events, const struct topdown_cluster *cluster,
                             const struct pmu *pmu, const struct named_event *event, const char *generic,
                             size_t *place, struct error *error)
{
    char raw[8];
    char text[320];
    snprintf(raw, sizeof raw, "r%x", event->number);
    snprintf(text, sizeof text, "%s%s%s%s", pmu ? pmu->name : "", pmu ? "/" : "", generic ? generic : raw,
             pmu ? "/" : "");
    TRY(event_list_parse(events, text, error));
    *place = events->specs.count;
    struct event_spec *spec = &events->specs.items[*place - 1];
    spec->cpus = cluster->cpus;
    snprintf(text, sizeof text, "%s/%s/", cluster->name, event->name);
    spec->name = arena_copy(&events->memory, bytes_of_string(text));
    return spec->name ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static enum status add_cluster(struct topdown *topdown, struct event_list *events,
                               const struct cluster_source *source, const cpu_set_t *cpus,
                               struct error *error)
{
    struct topdown_cluster cluster = {.cpus = *cpus, .core = topdown_core_of(source->midr)};
    struct buffer name = {0};
    if (source->describes_cores)
        buffer_text(&name, source->pmu->name);
    else
        pmu_append_core_name(&name, source->midr);
    cluster.name = arena_copy(&events->memory, buffer_bytes(&name));
    buffer_free(&name);
    if (!cluster.name)
        return FAIL_NO_MEMORY(error);
    const int64_t slots =
        source->describes_cores ? sysfs_number(0, PMU_FOLDER "/%s/caps/slots", cluster.name) : 0;
    cluster.slots = slots > 0 && slots <= UINT8_MAX ? (unsigned)slots : cluster.core.slots;

    const bool may_count_slots = cluster.core.slots || may_have(source, "stall_slot");
    for (enum topdown_input input = 0; input < INPUT_COUNT; input++) {
        const struct named_event *event = topdown_event(&cluster.core, input);
        if (event && (input == INPUT_CYCLES || may_count_slots))
            TRY(add_event(events, &cluster, source->pmu, event, input == INPUT_CYCLES ? "cycles" : NULL,
                          &cluster.inputs[input], error));
    }
    bool are_common;
    const bool counts_slots = cluster.core.slots || (may_count_slots && source->describes_cores);
    cluster.stall_events = topdown_stall_events(source->midr, &are_common);
    for (size_t i = 0; !counts_slots && cluster.stall_events[i].name; i++)
        if (!are_common || may_have(source, cluster.stall_events[i].name))
            TRY(add_event(events, &cluster, source->pmu, &cluster.stall_events[i], NULL, &cluster.stalls[i],
                          error));
    return VEC_PUSH(&topdown->clusters, cluster) ? STATUS_OK : FAIL_NO_MEMORY(error);
}

static enum status add_clusters_of(struct topdown *topdown, struct event_list *events, const struct pmu *pmu,
                                   struct error *error)
{
    const cpu_set_t *all = pmu ? &pmu->cpus : &events->pmus.possible_cpus;
    cpu_set_t left = *all;
    cpu_set_t alike;
    struct cluster_source source = {pmu, .midr = pmu_take_alike_cpus(&left, &alike)};
    source.describes_cores = pmu && !CPU_COUNT(&left);
    TRY(add_cluster(topdown, events, &source, source.describes_cores || !source.midr ? all : &alike, error));
    while ((source.midr = pmu_take_alike_cpus(&left, &alike)))
        TRY(add_cluster(topdown, events, &source, &alike, error));
    return STATUS_OK;
}

enum status topdown_add_events(struct topdown *topdown, struct event_list *events, struct error *error)
{
    if (!kernel_arch()->events)
        return FAIL(error, STATUS_UNSUPPORTED,
                    "--topdown takes Arm's events, which this CPU lacks; to count on a board, run `eprof adb "
                    "stat --topdown`");
    TRY(pmu_list_read(&events->pmus, error));
    if (!events->pmus.core_count)
        return add_clusters_of(topdown, events, NULL, error);
    VEC_EACH (pmu, &events->pmus.all)
        if (pmu->kind == PMU_CORE)
            TRY(add_clusters_of(topdown, events, pmu, error));
    return STATUS_OK;
}

/* Gives 0 for an event that is not counted, and notes how long a counted one had its counter. */
static double read_count(const struct tally *tally, size_t place, struct topdown_answer *answer)
{
    const struct tally_row *row = place ? &tally->rows.items[tally->row_of_spec.items[place - 1]] : NULL;
    if (!row || tally_state(row) == ROW_NOT_SUPPORTED)
        return 0;
    answer->running_percent = MIN_OF(answer->running_percent, tally_running_percent(row));
    return row->value.mean;
}

/* Arm's corrections are estimates, and can take a share a little past its bounds. */
static void add_share(struct topdown_answer *answer, const char *name, double share)
{
    answer->shares[answer->count].name = name;
    answer->shares[answer->count++].percent = 100 * MAX_OF(MIN_OF(share, 1), 0);
}

static void answer_by_slots(struct topdown_answer *answer, const struct topdown_cluster *cluster,
                            const struct topdown_result *result)
{
    static const char *const names[] = {[SHARE_FRONTEND] = "frontend_bound",
                                        [SHARE_BACKEND] = "backend_bound",
                                        [SHARE_BAD_SPECULATION] = "bad_speculation",
                                        [SHARE_RETIRING] = "retiring"};
    double sum = 0;
    for (size_t i = 0; i < SHARE_COUNT; i++) {
        add_share(answer, names[i], result->shares[i]);
        sum += answer->shares[i].percent / 100;
    }
    answer->unit = "slots";
    answer->slots = result->slots;
    if (cluster->core.slots)
        answer->method = "by Arm's formulas for this core";
    else if (cluster->slots)
        answer->method = "by Arm's generic formulas";
    else
        answer->method = "by Arm's generic formulas, with the slots estimated from the counts";
    if (fabs(result->accounted - 1) > accounting_tolerance || fabs(sum - 1) > accounting_tolerance)
        answer->caution =
            "the counts do not add up to the core's slots, so doubt these shares; count a longer "
            "run, or see the core's errata";
}

static void answer_by_cycles(struct topdown_answer *answer, const struct topdown_cluster *cluster,
                             const struct tally *tally, double cycles)
{
    double stalled = 0;
    for (size_t i = 0; i < MAX_STALL_EVENTS; i++) {
        const double count = read_count(tally, cluster->stalls[i], answer);
        if (cluster->stalls[i])
            add_share(answer, cluster->stall_events[i].name, count / cycles);
        stalled += count;
    }
    answer->unit = "cycles";
    answer->method = "this core counts no slots, so these are only its stalled cycles";
    if (stalled == 0)
        *answer = (struct topdown_answer){.running_percent = answer->running_percent,
                                          .method = "this core counts neither slots nor stalls"};
}

struct topdown_answer topdown_answer(const struct topdown_cluster *cluster, const struct tally *tally)
{
    struct topdown_answer answer = {.running_percent = 100};
    double counts[INPUT_COUNT];
    struct topdown_result result;
    for (size_t i = 0; i < INPUT_COUNT; i++)
        counts[i] = read_count(tally, cluster->inputs[i], &answer);
    if (!CPU_COUNT(&tally->events->specs.items[cluster->inputs[INPUT_CYCLES] - 1].cpus))
        answer.method = "these CPUs have no counters";
    else if (counts[INPUT_CYCLES] <= 0)
        answer.method = "nothing was counted there";
    else if (topdown_compute(&cluster->core, cluster->slots, counts, &result))
        answer_by_slots(&answer, cluster, &result);
    else
        answer_by_cycles(&answer, cluster, tally, counts[INPUT_CYCLES]);
    if (answer.running_percent == 0)
        return (struct topdown_answer){.method =
                                           "some of its events never got a counter; count a longer run"};
    return answer;
}
