/* The verbs that run on the host, and the view of `top`. */
#pragma once

#include "base/command.h"
#include "decode/model/live.h"

extern const struct verb info_verb, report_verb, script_verb, annotate_verb, diff_verb, export_verb, etm_verb,
    adb_verb;

/* Shows the hottest functions of the last few seconds. On a terminal the view redraws in place and takes
 * keys; anywhere else it prints one plain table at each flush. Only one view may be open at a time. */
live_consumer_opener top_open;
