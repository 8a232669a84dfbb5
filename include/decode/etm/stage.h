/* A stage that turns instruction trace into samples, and passes everything else on.
 *
 * Each executed range gives a sample of the event type "instructions", or one for each function that it runs
 * through. Its period is its exact number of instructions, and its stack comes from the rebuilt calls. A
 * thread's samples come in order, but may come long after the other events of their time. Stored counts give
 * samples too, without callers. The frames are left unnamed. */
#pragma once

#include "decode/model/stage.h"

#define ETM_EVENT_NAME "instructions"

extern const struct stage etm_stage;
/* Feeds the stage from its source's path, which etm_is_folder (etm/folder.h) accepts, in place of events.
 */
enum status etm_stage_read_folder(struct stage_link *link, struct error *error);
