/* A stage of the event stream that turns Arm SPE trace into samples, and passes all else on.
 *
 * After an EVENT_AUX_INFO of AUX_ARM_SPE, each record in an EVENT_AUX becomes a sample of the first event
 * type of ORIGIN_SPE, which is made if there is none. A load or store has an address, a
 * data source, and three latencies: total, issue and translation. A branch has one `struct branch`. The
 * samples of one EVENT_AUX come together, so those of different CPUs are not in time order.
 *
 * The stage needs EVENT_MAP. It takes each CPU's model from perf's version 2 AUX information, or else from
 * FACT_CPU_ID, and converts times by kernel/counter_clock.h. Without that, samples have their EVENT_AUX's
 * time.
 */
#pragma once

#include "decode/model/stage.h"

extern const struct stage spe_stage;
