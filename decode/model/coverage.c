#include "decode/model/coverage.h"

#include <inttypes.h>
#include <stdio.h>

#define SMALLEST_SHORTFALL (10 * NS_PER_MS)

enum {
    TOLERATED_PART = 50,
    SMALLEST_NAMED_PART = 10, /* of what is missing */
    FACT_KEY_SIZE = 32
};

static const struct {
    const char *key;
    const char *text;
} causes[SHORTFALL_COUNT] = {
    [SHORTFALL_PAUSED] = {"paused", "while sampling was paused or delayed"},
    [SHORTFALL_LOST] = {"lost", "in lost records"},
    [SHORTFALL_THROTTLED] = {"throttled", "while the kernel throttled sampling"},
    [SHORTFALL_SHORT_TASKS] = {"short_tasks", "in threads and processes too short for the sampling period"},
    [SHORTFALL_KERNEL] = {"kernel", "in the kernel, which was not sampled"},
    [SHORTFALL_USER] = {"user", "in user code, which was not sampled"},
    [SHORTFALL_SETUID] = {"setuid", "after a setuid or otherwise privileged exec, which only -a can follow"},
    [SHORTFALL_BETWEEN_TASKS] = {"between_tasks",
                                 "while the kernel switched or ended tasks, which only -a can sample"},
    [SHORTFALL_NO_COUNTER] = {"no_counter", "while the event had no hardware counter"},
    [SHORTFALL_UNKNOWN] = {"unknown", "for no known reason (in a virtual machine, interrupts may come late)"},
};

const char *shortfall_key(enum shortfall cause)
{
    return causes[cause].key;
}

static const char *fact_key(enum shortfall cause, char key[static FACT_KEY_SIZE])
{
    snprintf(key, FACT_KEY_SIZE, FACT_UNSAMPLED_PREFIX "%s", causes[cause].key);
    return key;
}

struct coverage coverage_read(const struct catalog *catalog)
{
    struct coverage coverage = {.cpu_time = catalog_number(catalog, FACT_COUNTED_TIME),
                                .sampled_time = catalog_number(catalog, FACT_SAMPLED_TIME),
                                .left_running = catalog_number(catalog, FACT_LEFT_RUNNING),
                                .setuid_execs = catalog_number(catalog, FACT_SETUID_EXECS)};
    char key[FACT_KEY_SIZE];
    for (enum shortfall cause = 0; cause < SHORTFALL_COUNT; cause++)
        coverage.missing[cause] = catalog_number(catalog, fact_key(cause, key));
    return coverage;
}

static void store(struct catalog *catalog, const char *key, uint64_t value)
{
    if (value || catalog_fact(catalog, key))
        catalog_set_number(catalog, key, value);
}

void coverage_store(const struct coverage *coverage, struct catalog *catalog)
{
    store(catalog, FACT_COUNTED_TIME, coverage->cpu_time);
    store(catalog, FACT_SAMPLED_TIME, coverage->sampled_time);
    store(catalog, FACT_LEFT_RUNNING, coverage->left_running);
    store(catalog, FACT_SETUID_EXECS, coverage->setuid_execs);
    char key[FACT_KEY_SIZE];
    for (enum shortfall cause = 0; cause < SHORTFALL_COUNT; cause++)
        store(catalog, fact_key(cause, key), coverage->missing[cause]);
}

void coverage_add(struct coverage *total, const struct coverage *part)
{
    total->cpu_time += part->cpu_time;
    total->sampled_time += part->sampled_time;
    total->left_running += part->left_running;
    total->setuid_execs += part->setuid_execs;
    for (enum shortfall cause = 0; cause < SHORTFALL_COUNT; cause++)
        total->missing[cause] += part->missing[cause];
}

uint64_t coverage_missing(const struct coverage *coverage)
{
    uint64_t sum = 0;
    for (enum shortfall cause = 0; cause < SHORTFALL_COUNT; cause++)
        sum += coverage->missing[cause];
    return MIN_OF(sum, coverage->cpu_time);
}

bool coverage_falls_short(const struct coverage *coverage)
{
    const uint64_t missing = coverage_missing(coverage);
    return missing > coverage->cpu_time / TOLERATED_PART && missing >= SMALLEST_SHORTFALL;
}

static double percent_of_count(const struct coverage *coverage, uint64_t time)
{
    return 100 * (double)MIN_OF(time, coverage->cpu_time) / (double)coverage->cpu_time;
}

static void describe_shortfall(struct coverage rest, struct buffer *out)
{
    const uint64_t missing = coverage_missing(&rest);
    buffer_printf(out, "%.1f%% of the %.2f s of CPU time that the kernel counted is missing from the samples",
                  percent_of_count(&rest, missing), (double)rest.cpu_time / NS_PER_SECOND);
    for (const char *separator = ":";; separator = ";") {
        enum shortfall largest = 0;
        for (enum shortfall cause = 0; cause < SHORTFALL_COUNT; cause++)
            largest = rest.missing[cause] > rest.missing[largest] ? cause : largest;
        if (rest.missing[largest] < missing / SMALLEST_NAMED_PART)
            return;
        buffer_printf(out, "%s %.1f%% %s", separator, percent_of_count(&rest, rest.missing[largest]),
                      causes[largest].text);
        rest.missing[largest] = 0;
    }
}

bool coverage_describe(const struct coverage *coverage, struct buffer *out)
{
    const size_t start = out->size;
    const bool falls_short = coverage_falls_short(coverage);
    if (falls_short)
        describe_shortfall(*coverage, out);
    const bool has_named_setuid = falls_short && coverage->missing[SHORTFALL_SETUID] >=
                                                     coverage_missing(coverage) / SMALLEST_NAMED_PART;
    if (coverage->setuid_execs && !has_named_setuid)
        buffer_printf(out,
                      "%s%" PRIu64
                      " process%s ran a setuid or otherwise privileged program, which only -a can follow",
                      out->size > start ? "; also, " : "", coverage->setuid_execs,
                      coverage->setuid_execs == 1 ? "" : "es");
    if (coverage->left_running)
        buffer_printf(out, "%s%" PRIu64 " child %s the command, and %s later work is not in the profile",
                      out->size > start ? "; also, " : "", coverage->left_running,
                      coverage->left_running == 1 ? "process outlived" : "processes outlived",
                      coverage->left_running == 1 ? "its" : "their");
    return falls_short || coverage->left_running || coverage->setuid_execs;
}
