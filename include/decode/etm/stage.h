/* A filter in the event stream that turns instruction trace into samples, and passes everything else on.
 *
 * Each executed range gives a sample of the event type "instructions", or one for each function that it runs
 * through. Its period is its exact number of instructions, and its stack comes from the rebuilt calls. A
 * thread's samples come in order, but may come long after the other events of their time. Stored counts give
 * samples too, without callers. The frames are left unnamed. */
#pragma once

#include "decode/etm/session.h"

#define ETM_EVENT_NAME "instructions"
#define ETM_SAMPLE_TYPE UINT32_MAX /* in the event type's attr.type */

struct etm_stage;

enum status etm_stage_create(struct etm_stage **created, struct catalog *catalog,
                             const struct etm_options *options, const struct event_sink *next,
                             struct error *error);
/* Takes NULL too. */
void etm_stage_destroy(struct etm_stage *stage);

struct event_sink etm_stage_sink(struct etm_stage *stage);
/* In place of events, for a path that etm_is_snapshot (etm/snapshot.h) accepts. */
enum status etm_stage_read_snapshot(struct etm_stage *stage, const char *path, struct error *error);
/* Gives the samples that are held back, and tells the notifier what became of the trace, if there was any. */
enum status etm_stage_finish(struct etm_stage *stage, struct error *error);
