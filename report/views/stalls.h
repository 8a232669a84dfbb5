/* The views of `eprof report` that tell why something was slow. Each takes a profile with its activity, or
 * its processes. */
#pragma once

#include "base/json.h"
#include "report/profile/causes.h"
#include "report/text/table.h"

struct stall_view {
    struct profile *profile;
    const struct terminal *terminal;
    bool is_json;
    size_t rows;          /* 0 for the view's usual number */
    uint64_t longer_than; /* of waits */
};

/* Each fails, with how to record it, when the profile has nothing of its kind. */
enum status spans_print(const struct stall_view *view, struct error *error);
enum status waits_print(const struct stall_view *view, struct error *error);
enum status processes_print(const struct stall_view *view, struct error *error);

/* cause_text.c: what the first two share. */

/* Appends the innermost user frames of a path, and perhaps its innermost kernel function outside the
 * scheduler. */
void path_append_text(struct buffer *out, const struct profile *profile, node_id node, bool shows_kernel);
/* Appends the innermost frames the other way round, as in "leaf < caller". */
void path_append_callers(struct buffer *out, const struct profile *profile, node_id node);
/* Appends "NAME (tid N)". */
void thread_append_text(struct buffer *out, const struct catalog *catalog, thread_id thread);
/* The seconds from the start of the episode's recording. */
double seconds_into_recording(const struct profile *profile, task_key task, uint64_t time);
/* Tells, line by line, where the time went and who is to blame. */
void cause_tell(struct profile *profile, const struct cause *cause,
                void (*take_line)(void *context, const char *line), void *context);
/* Prints those lines, indented. */
void cause_print(const struct stall_view *view, const struct cause *cause);
/* A number that is the same for causes that read the same. */
uint64_t cause_key(const struct profile *profile, const struct cause *cause);

void path_put_json(struct json *json, const char *key, struct profile *profile, node_id node);
/* Puts "start_ns", "duration_ns", "thread", "pid" and "tid". */
void stretch_put_json(struct json *json, const struct catalog *catalog, thread_id thread,
                      struct interval time);
void division_put_json(struct json *json, const struct division *division);
/* Puts "stack" and "by". */
void cause_put_json(struct json *json, struct profile *profile, const struct cause *cause);
