/* Usage: record_in_segments PERF_DATA
 *
 * Passes a perf.data's instruction trace through the recorder's code collector, and starts a new segment
 * after each buffer. Writes the whole to whole.eprof, and the last segment alone to last.eprof. */
#include "decode/input/input.h"
#include "decode/trace/writer.h"
#include "record/hardware/code_collector.h"

#include <fcntl.h>
#include <stdio.h>

static struct catalog catalog;
static struct task_table tasks;
static struct code_collector *collector;
static struct trace_writer *whole, *last;
static bool ends_segment;

static enum status start_file(struct trace_writer **writer, const char *path, struct error *error)
{
    return trace_writer_create(writer, open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666), path, &catalog, error);
}

static enum status write_event(void *context, const struct event *event, struct error *error)
{
    (void)context;
    const struct event_sink sinks[] = {trace_writer_sink(whole), trace_writer_sink(last)};
    TRY(sink_accept(&sinks[0], event, error));
    return sink_accept(&sinks[1], event, error);
}

static enum status next_segment(struct error *error)
{
    TRY(trace_writer_flush(whole, error));
    trace_writer_destroy(last);
    catalog_next_segment(&catalog);
    TRY(start_file(&last, "last.eprof", error));
    VEC_EACH (task, &tasks.tasks)
        task_thread(*task, &catalog);
    return code_collector_repeat(collector, &tasks, error);
}

static enum status take_event(void *context, const struct event *original, struct error *error)
{
    (void)context;
    const struct thread thread = catalog.threads.items[original->thread];
    struct task *task = original->thread ? tasks_get(&tasks, thread.pid, thread.tid) : NULL;
    if (task)
        task_rename(task, bytes_of_string(catalog_text(&catalog, thread.name)));
    if (ends_segment)
        TRY(next_segment(error));
    struct event event = *original;
    event.thread = task ? task_thread(task, &catalog) : 0;
    ends_segment = event.kind == EVENT_AUX;
    return code_collector_accept(collector, &event, error);
}

static enum status run(const char *path, struct error *error)
{
    static const struct image_search search;
    struct source source = {path, .catalog = &catalog};
    TRY(catalog_init(&catalog, &search, error));
    catalog_set_fact(&catalog, FACT_INSTRUCTION_TRACE, "stream");
    TRY(start_file(&whole, "whole.eprof", error));
    TRY(start_file(&last, "last.eprof", error));
    static const struct record_settings settings;
    static const struct record_plan plan = {.settings = &settings};
    TRY(code_collector_create(&collector, &catalog, &plan, &(struct event_sink){write_event, NULL}, error));
    TRY(source_read(&source, NULL, 0, &(struct event_sink){take_event, NULL}, error));
    TRY(trace_writer_finish(whole, error));
    return trace_writer_finish(last, error);
}

int main(int argc, char **argv)
{
    struct error error;
    if (run(argv[argc - 1], &error) == STATUS_OK)
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
