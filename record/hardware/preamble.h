/* What a decoder of hardware trace must know before the first byte: the units, the kernel's place, and how
 * the trace's timestamps turn into the samples' time. */
#pragma once

#include "decode/etm/recording.h"
#include "decode/machine/machine.h"
#include "record/sampler/event_plan.h"

enum status preamble_emit(const struct event_plan *events, bool overwrites, struct machine *machine,
                          struct error *error);
/* Gives a new segment the units, their trace IDs, and the mappings of the kernel and of the tasks. These
 * events have no time, and change nothing for a decoder that has read the earlier segments. */
enum status preamble_repeat(const struct etm_recording *recording, const struct task_table *tasks,
                            const struct event_sink *sink, struct error *error);
/* Stores the conversion that holds now. It drifts, as the samples' clock is steered. */
void preamble_store_clock(struct catalog *catalog);
