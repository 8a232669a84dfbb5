/* Reads a perf.data, from Linux perf or from simpleperf, as the one event stream. docs/perf-data.md says what
 * is understood, and the limits.
 *
 * AUX data comes as one EVENT_AUX_INFO, before any other event, and then one EVENT_AUX for each AUX record.
 * Its data may be empty. Trace that no record announces comes last, one payload an event. */
#pragma once

#include "decode/model/source.h"

/* Facts that only simpleperf gives. */
#define FACT_DEVICE "device"
#define FACT_ANDROID "android"
#define FACT_APP "app"

/* True also for the kinds that perf_file_read refuses with a message of their own. */
bool perf_file_recognise(struct bytes content);

/* Leaves the frames unnamed, but gives their images the symbols that the file holds.
 * Damage is no failure: it goes to the notifier and the summary, and all that is intact to the sink. */
enum status perf_file_read(struct bytes content, struct source *source, const struct event_sink *sink,
                           struct error *error);
