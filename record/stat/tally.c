#include "record/stat/tally.h"

#include <math.h>

#define FILTERS \
    (ATTR_EXCLUDE_USER | ATTR_EXCLUDE_KERNEL | ATTR_EXCLUDE_HV | ATTR_EXCLUDE_IDLE | ATTR_EXCLUDE_HOST)

/* Times that are read a moment apart differ by up to this much without any multiplexing. */
static const double whole_share = 0.995;

/* An event that is named twice has two rows, each with one spec from every PMU. */
static size_t find_row(const struct tally *tally, const struct event_spec *spec)
{
    const struct event_spec *specs = tally->events->specs.items;
    for (size_t row = 0; row < tally->rows.count; row++) {
        bool fits = strcmp(tally->rows.items[row].spec->name, spec->name) == 0;
        for (size_t i = 0; fits && i < tally->row_of_spec.count; i++) {
            cpu_set_t shared;
            CPU_AND(&shared, &specs[i].cpus, &spec->cpus);
            /* A software event has a copy in each cluster's group. */
            const bool is_copy = !*spec->pmu && spec->leader != specs[i].leader && !CPU_COUNT(&shared) &&
                                 CPU_COUNT(&spec->cpus);
            fits = tally->row_of_spec.items[i] != row || strcmp(specs[i].pmu, spec->pmu) != 0 || is_copy;
        }
        if (fits)
            return row;
    }
    return tally->rows.count;
}

bool tally_init(struct tally *tally, const struct event_list *events)
{
    *tally = (struct tally){.events = events};
    VEC_EACH (spec, &events->specs) {
        const size_t row = find_row(tally, spec);
        if (!VEC_EXTEND_TO(&tally->rows, row + 1) || !VEC_PUSH(&tally->row_of_spec, row))
            return false;
        const struct event_spec **first = &tally->rows.items[row].spec;
        if (!*first || (!CPU_COUNT(&(*first)->cpus) && CPU_COUNT(&spec->cpus)))
            *first = spec;
    }
    return true;
}

void tally_free(struct tally *tally)
{
    VEC_FREE(&tally->rows);
    VEC_FREE(&tally->row_of_spec);
}

void tally_reset(struct tally *tally)
{
    tally->runs = 0;
    tally->seconds = (struct average){0};
    VEC_EACH (row, &tally->rows)
        *row = (struct tally_row){.spec = row->spec};
}

void average_add(struct average *average, unsigned count, double value)
{
    const double distance = value - average->mean;
    average->mean += distance / count;
    average->squares += distance * (value - average->mean);
}

double average_deviation(const struct average *average, unsigned count)
{
    if (count < 2 || average->mean == 0)
        return 0;
    return 100 * sqrt(average->squares / (count - 1) / count) / fabs(average->mean);
}

static double running_share(struct reading reading)
{
    const double share = reading.enabled ? (double)reading.running / (double)reading.enabled : 1;
    return share < whole_share ? share : 1;
}

static double estimate(const struct event_spec *spec, struct reading reading)
{
    const double value = reading.running ? (double)reading.value / running_share(reading) : 0;
    if (attr_is_clock(&spec->attr))
        return value / NS_PER_MS;
    return isnormal(spec->scale) ? value * spec->scale : value;
}

void tally_add(struct tally *tally, const struct reading *readings, double seconds)
{
    tally->runs++;
    average_add(&tally->seconds, tally->runs, seconds);
    for (size_t index = 0; index < tally->rows.count; index++) {
        struct tally_row *row = &tally->rows.items[index];
        double sum = 0;
        for (size_t i = 0; i < tally->row_of_spec.count; i++) {
            if (tally->row_of_spec.items[i] != index)
                continue;
            sum += estimate(&tally->events->specs.items[i], readings[i]);
            row->raw.value += readings[i].value;
            row->raw.enabled += readings[i].enabled;
            row->raw.running += readings[i].running;
        }
        average_add(&row->value, tally->runs, sum);
    }
}

enum row_state tally_state(const struct tally_row *row)
{
    if (!CPU_COUNT(&row->spec->cpus))
        return ROW_NOT_SUPPORTED;
    return row->raw.enabled && !row->raw.running ? ROW_NOT_COUNTED : ROW_COUNTED;
}

const char *tally_unit(const struct tally_row *row)
{
    if (attr_is_clock(&row->spec->attr))
        return "msec";
    return row->spec->unit ? row->spec->unit : "";
}

double tally_running_percent(const struct tally_row *row)
{
    return 100 * running_share(row->raw);
}

/* What an event counts, whatever it is called. */
#define HARDWARE(config) (BIT(32) | (config))
#define CACHE(config) (BIT(33) | (config))
#define RAW(number) (BIT(34) | (number))
#define CACHE_MISS BIT(16)
#define CLOCK BIT(35)

static uint64_t raw_identity(const struct architectural_events *events, uint64_t number)
{
    if (number == events->cycles || number == events->instructions)
        return HARDWARE(number == events->cycles ? PERF_HW_CYCLES : PERF_HW_INSTRUCTIONS);
    return RAW(number);
}

static uint64_t identity(const struct event_spec *spec)
{
    const uint64_t config = spec->attr.config & UINT32_MAX;
    if (attr_is_clock(&spec->attr))
        return CLOCK;
    if (spec->attr.type == PERF_TYPE_HARDWARE || spec->attr.type == PERF_TYPE_HW_CACHE)
        return spec->attr.type == PERF_TYPE_HARDWARE ? HARDWARE(config) : CACHE(config);
    const struct architectural_events *events = spec->is_core ? kernel_arch()->events : NULL;
    return events ? raw_identity(events, config) : 0;
}

struct ratio {
    uint64_t part;
    uint64_t whole;
    double factor;
    const char *unit;
};

static const struct ratio ratios[] = {
    {HARDWARE(PERF_HW_CYCLES), CLOCK, 1e-6, "GHz"},
    {HARDWARE(PERF_HW_INSTRUCTIONS), HARDWARE(PERF_HW_CYCLES), 1, "insn per cycle"},
    {HARDWARE(PERF_HW_CACHE_MISSES), HARDWARE(PERF_HW_CACHE_REFERENCES), 100, "% of cache references"},
    {HARDWARE(PERF_HW_BRANCH_MISSES), HARDWARE(PERF_HW_BRANCHES), 100, "% of branches"},
    {HARDWARE(PERF_HW_STALLED_FRONTEND), HARDWARE(PERF_HW_CYCLES), 100, "% of cycles"},
    {HARDWARE(PERF_HW_STALLED_BACKEND), HARDWARE(PERF_HW_CYCLES), 100, "% of cycles"},
};

static bool covers_same(const struct tally *tally, const struct tally_row *a, const struct tally_row *b)
{
    cpu_set_t cpus[2] = {0};
    for (size_t i = 0; i < tally->row_of_spec.count; i++) {
        const struct tally_row *row = &tally->rows.items[tally->row_of_spec.items[i]];
        if (row == a || row == b)
            CPU_OR(&cpus[row == b], &cpus[row == b], &tally->events->specs.items[i].cpus);
    }
    return CPU_EQUAL(&cpus[0], &cpus[1]) && !((a->spec->attr.flags ^ b->spec->attr.flags) & FILTERS);
}

/* The value of a row that counts `whole` in the same code and on the same CPUs as `row`, or 0. A row of
 * the same group is best, since it ran at the same time. */
static double value_beside(const struct tally *tally, const struct tally_row *row, uint64_t whole)
{
    double value = 0;
    VEC_EACH (other, &tally->rows)
        if (identity(other->spec) == whole && covers_same(tally, row, other) &&
            (value == 0 || other->spec->leader == row->spec->leader))
            value = other->value.mean;
    return value;
}

static struct metric rate(double per_second)
{
    static const char *const units[] = {"/sec", "K/sec", "M/sec", "G/sec"};
    size_t unit = 0;
    for (; unit + 1 < COUNT_OF(units) && per_second >= 1000; unit++)
        per_second /= 1000;
    return (struct metric){per_second, units[unit]};
}

struct metric tally_metric(const struct tally *tally, const struct tally_row *row)
{
    const uint64_t own = identity(row->spec);
    const double seconds = tally->seconds.mean;
    if (tally_state(row) != ROW_COUNTED || seconds <= 0)
        return (struct metric){0};
    if (own == CLOCK)
        return (struct metric){row->value.mean / 1000 / seconds, "CPUs utilized"};
    struct ratio ratio = {0};
    if (own & CACHE(0) && own & CACHE_MISS)
        ratio = (struct ratio){own, own & ~CACHE_MISS, 100, "% of accesses"};
    for (size_t i = 0; i < COUNT_OF(ratios); i++)
        ratio = ratios[i].part == own ? ratios[i] : ratio;
    const struct architectural_events *events = own & RAW(0) ? kernel_arch()->events : NULL;
    for (const struct event_ratio *raw = events ? events->ratios : NULL; raw && raw->unit; raw++)
        if (RAW(raw->part) == own)
            ratio = (struct ratio){own, raw_identity(events, raw->whole), 100, raw->unit};
    const double whole = ratio.unit ? value_beside(tally, row, ratio.whole) : 0;
    if (whole > 0)
        return (struct metric){ratio.factor * row->value.mean / whole, ratio.unit};
    return rate(row->value.mean / seconds);
}
