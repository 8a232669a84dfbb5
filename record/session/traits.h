/* What a recording's options come to, kept among its facts for decode/model/advice.h. */
#pragma once

#include "decode/model/catalog.h"
#include "record/session/settings.h"

/* Call it once the sampler is open, since that may change the plan's mode. */
void record_plan_keep_traits(const struct record_plan *plan, struct catalog *catalog);
