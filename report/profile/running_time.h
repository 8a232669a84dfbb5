/* The on-CPU half of wall time.
 *
 * Waits are timed exactly, so the rest of a thread's life is exactly the time that it ran. Samples only tell
 * where. In a recording with waits, this stage adds samples of TYPE_RUNNING that share that time out: one for
 * each on-CPU sample, with its stack, and others with the stack [unsampled] for what no sample can stand for,
 * such as kernel time under user-only sampling. With the waits, they add up to each thread's wall time. */
#pragma once

#include "decode/model/stage.h"

extern const struct stage running_time_stage;
