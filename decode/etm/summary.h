/* Says what became of a trace: how much was decoded, what was skipped and why, and which files to supply. */
#pragma once

#include "decode/etm/recording.h"

void etm_summarise(const struct etm_recording *recording, const struct etm_totals *totals, bool is_folder,
                   const struct notifier *notifier);
