/* Writes the event stream as an .eprof trace, which docs/trace-format.md specifies. */
#pragma once

#include "base/buffer.h"
#include "decode/model/event.h"

struct trace_writer;

/* Writes the header. The writer borrows the catalog and the descriptor; `path` is for messages. */
enum status trace_writer_create(struct trace_writer **writer, int fd, const char *path,
                                struct catalog *catalog, struct error *error);
void trace_writer_destroy(struct trace_writer *writer);

/* Events wait in memory until there are enough for a chunk, or until a flush. */
struct event_sink trace_writer_sink(struct trace_writer *writer);
/* Writes what waits, with the definitions and names that it needs. Flush before each new segment. */
enum status trace_writer_flush(struct trace_writer *writer, struct error *error);
/* Flushes, and marks the trace as finished. */
enum status trace_writer_finish(struct trace_writer *writer, struct error *error);
/* From now on only trace_writer_finish waits for a pipe's reader. What the reader does not take stays in
 * memory, and a flush fails when that exceeds some megabytes. */
void trace_writer_keep_backlog(struct trace_writer *writer);
/* After a failure, ends a regular file with the catalog's facts, in the place of a part that was cut short.
 * With `at_any_cost`, they replace the last flush where there is no other room. */
void trace_writer_leave_facts(struct trace_writer *writer, bool at_any_cost);
uint64_t trace_writer_size(const struct trace_writer *writer);

/* A flight recorder keeps a trace's segments in memory, and makes a file of the latest. Its writer has the
 * descriptor -1, and is never flushed or finished. */

/* Adds an event that waits for trace_writer_take, however many there are. */
void trace_writer_hold(struct trace_writer *writer, const struct event *event);
/* Appends the definitions that the catalog has gained to `tables`, and then the waiting events to `events`.
 */
enum status trace_writer_take(struct trace_writer *writer, struct buffer *tables, struct buffer *events,
                              struct error *error);
/* Appends what a file needs before and after its segments. `about` has its facts and event types. */
enum status trace_writer_frame(struct trace_writer *writer, const struct catalog *about, struct buffer *head,
                               struct buffer *tail, struct error *error);
