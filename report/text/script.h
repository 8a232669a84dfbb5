/* Events as text, one after the other, in the layout of `perf script`, which many tools read. */
#pragma once

#include "decode/model/event.h"
#include "report/profile/labels.h"

enum script_field {
    SHOW_COMM,
    SHOW_PID,
    SHOW_TID,
    SHOW_CPU,
    SHOW_TIME,
    SHOW_PERIOD,
    SHOW_EVENT,
    SHOW_IP,
    SHOW_SYMBOL,
    SHOW_SYMBOL_OFFSET,
    SHOW_LIBRARY,
    SHOW_SOURCE_LINE,
    SHOW_TRACEPOINT,
    SHOW_COUNTERS,
    SHOW_BRANCHES,
    SHOW_BRANCH_NAMES,
    SHOW_USER_REGISTERS,
    SHOW_INTERRUPT_REGISTERS,
    SHOW_AUX,
    SHOW_RECORDS,       /* the events that are not samples */
    SHOW_SAMPLE_FIELDS, /* and on from here: each enum sample_field */
};

struct script {
    struct labels *labels;
    uint64_t fields; /* a bit for each enum script_field */
    bool shows_nanoseconds;
    bool hides_stacks;
    uint64_t most_frames;
    struct buffer text; /* the result, escaped for a terminal */
    struct buffer scratch;
};

/* Takes perf's names of fields. A list replaces the default fields, unless its names start with + or -. NULL
 * gives the default. */
enum status script_parse_fields(const char *text, uint64_t *fields, struct error *error);

/* These append whole lines to script->text. */
void script_sample(struct script *script, const struct event *event);
void script_record(struct script *script, const struct event *event);

/* The columns that all events share: thread, CPU and time. */
void script_heading(struct script *script, const struct event *event);
/* A byte string in hexadecimal, shortened if it is long. */
void script_bytes(struct script *script, struct bytes bytes);

/* The name of a kind of event: "fork", "switch"... */
const char *event_kind_name(enum event_kind kind);
const char *aux_format_name(uint64_t format);
