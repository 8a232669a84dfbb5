/* What `eprof record` tells its user. */
#pragma once

#include "record/session/session.h"

/* Draws the line that shows a recording's progress on stderr, if that is a terminal of ours. */
void record_status_show(const struct session *session, uint64_t trace_size);
void record_status_clear(void);
/* Prints the summary but for its last line, which names the file. */
void record_summary_print(struct session *session, uint64_t own_cpu_time);
/* "12.3 KB" */
const char *format_size(uint64_t bytes, char text[static 16]);
