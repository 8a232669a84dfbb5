/* One line of ftrace's trace_pipe, in its default layout. */
#pragma once

#include "decode/kernel/record.h"

struct ftrace_line {
    struct record_origin origin; /* the pid is not known, and the time has whole microseconds */
    uint64_t lost;               /* if this is not 0, the line only says so, and has only a CPU */
    struct bytes text;           /* what follows the name of the event or of the function that wrote it */
};

/* `text` has no newline. False for a line of another form. */
bool ftrace_line_parse(struct bytes text, struct ftrace_line *line);
