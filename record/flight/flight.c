#include "record/flight/flight.h"

#include "base/clock.h"
#include "base/subprocess.h"
#include "decode/machine/naming.h"

enum {
    SEGMENTS = 8,
    SHORTEST_SEGMENT_MS = 100,
    LONGEST_SEGMENT_MS = 30000,
    MAX_NOTES = 32
};

/* The window stands still once the recording is over, however long the command and the events take to end. */
static uint64_t present(const struct flight *flight)
{
    const struct session *session = flight->session;
    return session->wall_time ? session->start_time + session->wall_time : clock_now();
}

static bool is_long_wait(struct flight *flight, const struct event *event)
{
    struct session *session = flight->session;
    struct catalog *catalog = &session->catalog;
    const struct sample *sample = &event->sample;
    const uint64_t limit = session->plan.flight.longest_wait;
    if (!limit || sample->period <= limit ||
        catalog->event_types.items[sample->event_type].kind != TYPE_WAIT || sample->stack == CUT_EARLIER_WAIT)
        return false;
    catalog_name_frames(catalog);
    return flight->last_runnable > limit ||
           machine_is_in_span(session->machine, catalog->threads.items[event->thread].tid) ||
           !stack_is_idle(catalog, sample->stack);
}

/* Writes the cause, if the event is one. */
static void check_triggers(struct flight *flight, const struct event *event)
{
    const struct session *session = flight->session;
    const struct flight_plan *plan = &session->plan.flight;
    const struct thread *thread = &session->catalog.threads.items[event->thread];
    const char *name = catalog_text(&session->catalog, thread->name);
    char *cause = flight->cause;
    const size_t room = sizeof flight->cause;
    if (event->kind == EVENT_SAMPLE && is_long_wait(flight, event))
        snprintf(cause, room, "a wait of %.1f ms in %s", (double)event->sample.period / NS_PER_MS, name);
    else if (event->kind == EVENT_MARKER && event->marker.kind == MARKER_CALL)
        snprintf(cause, room, "a call of %s in %s", event->marker.text, name);
    /* The command's own crash ends the recording, which is saved then. */
    else if (event->kind == EVENT_MARKER && event->marker.kind == MARKER_CRASH &&
             (pid_t)thread->pid != session->command.pid)
        snprintf(cause, room, "a crash of %s (%s)", name, event->marker.text);
    if (event->kind == EVENT_SPAN && event->span.outcome != SPAN_CUT)
        VEC_EACH (condition, &plan->spans)
            if (span_condition_holds(condition, &event->span))
                snprintf(cause, room, "a span %s of %.1f ms", event->span.name,
                         (double)event->span.duration / NS_PER_MS);
    flight->caused_at = *cause ? present(flight) : 0;
}

static enum status accept_event(void *context, const struct event *event, struct error *error)
{
    struct flight *flight = context;
    if (event->kind == EVENT_NOTE) {
        if (flight->notes.count < MAX_NOTES)
            string_table_add(&flight->notes, event->note);
        return STATUS_OK;
    }
    if (flight->is_saving) {
        trace_writer_hold(flight->window.writer, event);
        return STATUS_OK;
    }
    if (!*flight->cause)
        check_triggers(flight, event);
    flight->last_runnable = event->kind == EVENT_WAKEUP ? event->wakeup.runnable : 0;
    const struct event_sink writer = trace_writer_sink(flight->window.writer);
    return sink_accept(&writer, event, error);
}

static enum status flush(void *context, struct error *error)
{
    struct flight *flight = context;
    const uint64_t now = present(flight);
    const bool was_shortened = flight->window.was_shortened;
    catalog_set_number(&flight->session->catalog, FACT_CPU_TIME, flight->session->accounting.cpu_time);
    TRY(window_take(&flight->window, now, error));
    window_trim(&flight->window, *flight->cause ? flight->caused_at : now);
    if (flight->window.was_shortened && !was_shortened)
        notify(&flight->session->notifier, "there are too many events to hold all of --keep in memory, so "
                                           "the files are shorter; lower -F, or record less");
    return STATUS_OK;
}

/* What is still open, and the notes, go to this file alone. */
static enum status add_last_events(struct flight *flight, uint64_t now, struct error *error)
{
    struct session *session = flight->session;
    struct trace_writer *writer = flight->window.writer;
    if (session->sampler)
        TRY(machine_show_open(session->machine, now, error));
    VEC_EACH (note, &flight->notes)
        trace_writer_hold(writer, &(struct event){EVENT_NOTE, 0, NO_CPU, now, .note = *note});
    trace_writer_hold(writer,
                      &(struct event){EVENT_MARKER, 0, NO_CPU, now, .marker = {MARKER_TEXT, flight->cause}});
    return STATUS_OK;
}

static enum status save(struct flight *flight, struct error *error)
{
    struct session *session = flight->session;
    struct catalog *catalog = &session->catalog;
    if (session->sampler && session->sampler->save_snapshot)
        TRY(session->sampler->save_snapshot(session->sampler, error));
    if (session->sampler)
        TRY(session_catch_up(session, error));
    const uint64_t now = present(flight);
    catalog_set_number(catalog, FACT_WALL_TIME, now - session->start_time);
    catalog_set_fact(catalog, FACT_SAVED_ON, flight->cause);
    TRY(flush(flight, error));
    flight->is_saving = true;
    TRY(add_last_events(flight, now, error));
    flight->is_saving = false;
    uint64_t length = 0;
    const enum status status = window_save(&flight->window, &flight->files, now, &length, error);
    if (status == STATUS_NO_MEMORY)
        return status;
    flight->saves += status == STATUS_OK;
    flight->has_failed |= status != STATUS_OK;
    if (status == STATUS_OK)
        notify(session->user, "saved the last %.1f s to %s, on %s", (double)length / NS_PER_SECOND,
               flight->files.latest, flight->cause);
    else
        say("nothing was saved on %s: %s", flight->cause, error->message);
    flight->cause[0] = error->message[0] = 0;
    flight->quiet_until = now + MIN_OF(flight->window.length / 2, NS_PER_SECOND);
    return STATUS_OK;
}

static void set_cause(struct flight *flight, const char *cause)
{
    if (*flight->cause)
        return;
    snprintf(flight->cause, sizeof flight->cause, "%s", cause);
    flight->caused_at = present(flight);
}

static enum status tick(void *context, struct error *error)
{
    struct flight *flight = context;
    struct session *session = flight->session;
    const uint64_t interval = session->plan.flight.interval;
    const uint64_t now = clock_now();
    const uint64_t intervals = interval ? (now - session->start_time) / interval : 0;
    if (session->is_asked_to_save || intervals > flight->intervals) {
        set_cause(flight, session->is_asked_to_save ? "SIGUSR2" : "the timer");
        flight->quiet_until = 0;
    }
    session->is_asked_to_save = false;
    flight->intervals = intervals;
    return *flight->cause && now >= flight->quiet_until ? save(flight, error) : STATUS_OK;
}

enum status flight_open(struct flight *flight, struct session *session, const char *path,
                        struct live_consumer *consumer, struct error *error)
{
    const struct flight_plan *plan = &session->plan.flight;
    flight->session = session;
    flight->files.max_size = plan->max_size;
    flight->window = (struct window){&session->catalog, .length = plan->keep};
    TRY(saved_files_prepare(&flight->files, path, error));
    const uint64_t segment_time = MIN_OF(MAX_OF(plan->keep / SEGMENTS, SHORTEST_SEGMENT_MS * NS_PER_MS),
                                         LONGEST_SEGMENT_MS * NS_PER_MS);
    *consumer = (struct live_consumer){{accept_event, flight}, flush, tick, NULL, -1, flight, segment_time};
    return trace_writer_create(&flight->window.writer, -1, flight->files.pattern, &session->catalog, error);
}

enum status flight_finish(struct flight *flight, struct error *error)
{
    const struct session *session = flight->session;
    const struct flight_plan *plan = &session->plan.flight;
    const struct launched_command *command = &session->command;
    const int signal_number = command->has_ended ? command->exit_status - EXIT_SIGNAL_BASE : 0;
    if (plan->on_crash && signal_number > 0 && signal_is_crash(signal_number)) {
        snprintf(flight->cause, sizeof flight->cause, "a crash of %s (%s)", command->name,
                 strsignal(signal_number));
        flight->caused_at = present(flight);
    }
    if (plan->on_exit || session->is_asked_to_save)
        set_cause(flight, session->is_asked_to_save ? "SIGUSR2" : "exit");
    if (*flight->cause)
        TRY(save(flight, error));
    if (!flight->saves && !flight->has_failed)
        notify(session->user, "nothing was saved, since nothing that --save-on names has happened");
    return flight->has_failed ? FAIL(error, STATUS_SYSTEM, "some saves failed") : STATUS_OK;
}

void flight_free(struct flight *flight)
{
    trace_writer_destroy(flight->window.writer);
    window_free(&flight->window);
    VEC_FREE(&flight->files.kept);
    string_table_free(&flight->notes);
}
