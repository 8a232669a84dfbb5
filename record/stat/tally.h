/* Readings turned into what `eprof stat` shows: one row for each event that the user named, with its
 * clusters or uncore units added up, multiplexing scaled, and repeated runs averaged. */
#pragma once

#include "record/stat/counters.h"

#include <stdio.h>

struct average {
    double mean;
    double squares; /* the sum of the squared distances from the mean */
};

struct tally_row {
    const struct event_spec *spec; /* the first that could be opened, or else the first */
    struct average value;          /* in tally_unit */
    struct reading raw;            /* summed over the runs */
};

struct tally {
    const struct event_list *events;
    VEC(struct tally_row) rows;
    VEC(size_t) row_of_spec;
    unsigned runs;
    struct average seconds;
    bool has_cpu_time; /* the command's own, as wait gives it */
    struct average user_seconds;
    struct average system_seconds;
};

enum row_state {
    ROW_COUNTED,
    ROW_NOT_COUNTED, /* it never got a counter */
    ROW_NOT_SUPPORTED
};

struct metric {
    double value;
    const char *unit; /* NULL when the row has none */
};

/* False when memory runs out. */
bool tally_init(struct tally *tally, const struct event_list *events);
void tally_free(struct tally *tally);
/* Forgets the runs so far. */
void tally_reset(struct tally *tally);
/* Adds a run, with one reading for each spec. */
void tally_add(struct tally *tally, const struct reading *readings, double seconds);
/* Adds a value, which `count` already includes. */
void average_add(struct average *average, unsigned count, double value);
/* The mean's standard error, in percent of it. */
double average_deviation(const struct average *average, unsigned count);

enum row_state tally_state(const struct tally_row *row);
/* Gives "" for a plain count. */
const char *tally_unit(const struct tally_row *row);
/* The share of its time in which the row had a counter. */
double tally_running_percent(const struct tally_row *row);
/* Instructions per cycle, a miss rate, or else the count per second. */
struct metric tally_metric(const struct tally *tally, const struct tally_row *row);

enum tally_style {
    TALLY_TABLE,
    TALLY_CSV,
    TALLY_JSON
};

struct tally_view {
    enum tally_style style;
    const char *separator; /* for TALLY_CSV */
    const char *subject;   /* what was counted */
    bool is_interval;
    double time;                   /* the interval's end, in seconds from the start */
    const struct topdown *topdown; /* or NULL */
};

/* False when memory runs out; the caller checks the file. */
bool tally_print(FILE *out, const struct tally *tally, const struct tally_view *view);
