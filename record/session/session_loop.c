/* A recording while it runs. */
#include "base/clock.h"
#include "record/session/session.h"

enum {
    TICK_MS = 250,
    FLUSH_MS = 880,       /* with the drain's delay, still under a second */
    FRESH_FLUSH_MS = 960, /* for a sampler that has no such delay */
    SLACK_MS = 100,       /* either may come this much early, to share the wake-up for some samples */
    /* A new segment starts at any of these, which hold the catalog to about 10 MB. */
    MAX_STACKS = 190000,
    MAX_FRAMES = 48000,
    MAX_THREADS = 24000,
    MAX_UNLOADED_IMAGES = 1000,
};

#define NEVER UINT64_MAX

struct schedule {
    uint64_t tick;
    uint64_t samples_at_tick;
    uint64_t flush;
    uint64_t accounting;
    uint64_t segment; /* when the consumer wants the next one */
    uint64_t resume;
    uint64_t stop;
    uint64_t duration_left; /* while paused, when `stop` is NEVER */
};

enum status session_start(struct session *session, struct error *error)
{
    session->start_time = clock_now();
    catalog_set_number(&session->catalog, FACT_START, session->start_time);
    catalog_set_number(&session->catalog, FACT_UPTIME,
                       clock_read(CLOCK_BOOTTIME) - (clock_now() - session->start_time));
    catalog_set_number(&session->catalog, FACT_DATE, clock_read(CLOCK_REALTIME));
    session->is_paused = session->plan.starts_paused;
    if (!session->is_paused)
        machine_resume(session->machine, session->start_time);
    accounting_start(&session->accounting, session->is_paused);
    session->sampler->set_paused(session->sampler, session->is_paused);
    return session->command.pid ? command_release(&session->command, error) : STATUS_OK;
}

/* Notes arise in the midst of other work, such as writing a chunk, when the sink cannot take an event. */
static enum status emit_notes(struct session *session, struct error *error)
{
    struct buffer notes = session->notes;
    session->notes = (struct buffer){0};
    enum status status = STATUS_OK;
    for (struct cursor cursor = cursor_over(buffer_bytes(&notes));
         status == STATUS_OK && cursor_left(&cursor);)
        status = machine_emit(
            session->machine,
            &(struct event){EVENT_NOTE, 0, NO_CPU, clock_now(), .note = cursor_string(&cursor)}, error);
    buffer_free(&notes);
    return status;
}

enum status session_catch_up(struct session *session, struct error *error)
{
    TRY(accounting_update(&session->accounting, error));
    return emit_notes(session, error);
}

static uint64_t next_segment_time(const struct session *session, uint64_t now)
{
    return session->consumer.segment_time ? now + session->consumer.segment_time : NEVER;
}

static uint64_t next_flush_time(const struct session *session, uint64_t now)
{
    return now + (session->sampler->collects_all ? FRESH_FLUSH_MS : FLUSH_MS) * NS_PER_MS;
}

static uint64_t later_by(uint64_t time, uint64_t span)
{
    return time == NEVER || span == NEVER ? NEVER : time + span;
}

static enum status set_paused(struct session *session, struct schedule *schedule, bool is_paused,
                              struct error *error)
{
    schedule->resume = NEVER;
    if (is_paused == session->is_paused)
        return STATUS_OK;
    const uint64_t now = clock_now();
    if (is_paused && schedule->stop != NEVER)
        schedule->duration_left = schedule->stop - MIN_OF(now, schedule->stop);
    schedule->stop = is_paused ? NEVER : later_by(now, schedule->duration_left);
    session->is_paused = is_paused;
    if (is_paused)
        session->sampler->set_paused(session->sampler, true);
    TRY(accounting_set_paused(&session->accounting, is_paused, error));
    const struct event marker = marker_event(is_paused ? MARKER_PAUSE : MARKER_RESUME, NO_CPU, clock_now());
    if (is_paused) {
        TRY(machine_pause(session->machine, marker.time, error));
    } else {
        machine_resume(session->machine, marker.time);
        session->sampler->set_paused(session->sampler, false);
    }
    return machine_emit(session->machine, &marker, error);
}

static enum status end_by(struct session *session, enum ending_cause cause)
{
    ending_choose(&session->ending, cause);
    return STATUS_END;
}

static enum status flush_if_due(struct session *session, struct schedule *schedule, uint64_t now,
                                struct error *error)
{
    const struct catalog *catalog = &session->catalog;
    /* Live threads and their pinned stacks come back in every segment, so they must not start the next. */
    const size_t live = machine_tasks(session->machine)->tasks.count;
    const bool is_large = catalog->stacks.count > MAX_STACKS + catalog->pinned_stacks ||
                          catalog->frames.count > MAX_FRAMES + catalog->pinned_stacks ||
                          catalog->threads.count > MAX_THREADS + live;
    const bool ends_segment = is_large || now >= schedule->segment;
    if (now + SLACK_MS * NS_PER_MS < schedule->flush && !ends_segment)
        return STATUS_OK;
    schedule->flush = next_flush_time(session, now);
    /* Ever more rarely, since it reads every event and the trace keeps every value of a fact. */
    if (now >= schedule->accounting || ends_segment) {
        schedule->accounting = now + (now - session->start_time) / 2;
        TRY(accounting_update(&session->accounting, error));
    }
    TRY(emit_notes(session, error));
    TRY(gauges_read(&session->gauges, session->machine, now, error));
    const enum status status = session->consumer.flush(session->consumer.context, error);
    if (status != STATUS_OK)
        return status == STATUS_END ? end_by(session, ENDS_BY_DURATION) : status;
    const bool has_many_unloaded = machine_unload_images(session->machine, now) > MAX_UNLOADED_IMAGES;
    if (!ends_segment && !has_many_unloaded)
        return STATUS_OK;
    schedule->segment = next_segment_time(session, now);
    return machine_next_segment(session->machine, error);
}

static enum status tick(struct session *session, struct schedule *schedule, uint64_t now, struct error *error)
{
    schedule->tick = now + TICK_MS * NS_PER_MS;
    /* Reading /proc costs as much as a dozen samples, and is needless while samples come and no task exits.
     */
    const bool has_run = session->tally.samples != schedule->samples_at_tick && !session->has_seen_exit;
    schedule->samples_at_tick = session->tally.samples;
    if (session->plan.scope == SCOPE_TARGETS && !has_run && !targets_any_alive(&session->plan.targets))
        return end_by(session, session->command.pid ? ENDS_BY_DURATION : ENDS_BY_EXIT);
    const struct live_consumer *consumer = &session->consumer;
    const enum status status = consumer->tick ? consumer->tick(consumer->context, error) : STATUS_OK;
    return status == STATUS_END ? end_by(session, ENDS_BY_DURATION) : status;
}

static enum status heed_signals(struct session *session, struct schedule *schedule, struct error *error)
{
    const struct signal_news news = signals_take();
    if (ending_heed(&session->ending, &news, &session->command, &session->plan.targets))
        return STATUS_END;
    if (news.asks_for_snapshot && session->plan.flight.keep) {
        session->is_asked_to_save = true;
        schedule->tick = 0;
    } else if (news.asks_for_snapshot && session->sampler->save_snapshot) {
        TRY(session->sampler->save_snapshot(session->sampler, error));
    }
    return news.toggles_pause ? set_paused(session, schedule, !session->is_paused, error) : STATUS_OK;
}

/* Gives STATUS_END when the recording is over. */
static enum status wait_and_work(struct session *session, struct schedule *schedule, struct error *error)
{
    enum {
        SIGNALS,
        SAMPLER,
        INPUT,
        CONNECTION,
        POLLED_COUNT
    };
    if (session->sampler->await)
        session->sampler->await(session->sampler);
    struct pollfd polled[POLLED_COUNT] = {
        [SAMPLER] = {.fd = session->sampler->fd, .events = POLLIN},
        [INPUT] = {.fd = session->consumer.input_fd, .events = POLLIN},
        [CONNECTION] = connection_pollfd(&session->connection),
    };
    uint64_t next = MIN_OF(MIN_OF(schedule->tick, schedule->flush), MIN_OF(schedule->resume, schedule->stop));
    next = MIN_OF(next, schedule->segment);
    next = session->sampler->deadline ? MIN_OF(next, session->sampler->deadline) : next;
    signals_poll(polled, POLLED_COUNT, next);
    if (polled[SIGNALS].revents)
        TRY(heed_signals(session, schedule, error));
    TRY(session->sampler->collect(session->sampler, error));
    if (command_has_ended(&session->command)) {
        TRY(heed_signals(session, schedule, error)); /* one of them may be what ended it */
        return STATUS_END;
    }
    TRY(accounting_catch_short_tasks(&session->accounting, error));
    if (polled[CONNECTION].revents && connection_note_hang_up(&session->connection))
        return end_by(session, ENDS_BY_HANG_UP);
    schedule->stop = later_by(schedule->stop, command_share_suspension(&session->command));
    const uint64_t now = clock_now();
    if (now >= schedule->stop)
        return end_by(session, ENDS_BY_DURATION);
    if (now >= schedule->resume)
        TRY(set_paused(session, schedule, false, error));
    TRY(flush_if_due(session, schedule, now, error));
    const bool is_tick_due = now + SLACK_MS * NS_PER_MS >= schedule->tick;
    return is_tick_due || polled[INPUT].revents ? tick(session, schedule, now, error) : STATUS_OK;
}

static enum status finish(struct session *session, struct error *error)
{
    const uint64_t now = clock_now();
    session->wall_time = now - session->start_time;
    TRY(session->sampler->stop(session->sampler, error));
    TRY(accounting_update(&session->accounting, error));
    session->cpu_time = session->accounting.cpu_time;
    catalog_set_number(&session->catalog, FACT_WALL_TIME, session->wall_time);
    catalog_set_number(&session->catalog, FACT_CPU_TIME, session->cpu_time);
    TRY(machine_finish(session->machine, now, error));
    return emit_notes(session, error);
}

enum status session_run(struct session *session, struct error *error)
{
    const struct target_settings *target = &session->plan.settings->target;
    const uint64_t start = session->start_time;
    const uint64_t duration = target->duration.given ? target->duration.value : NEVER;
    struct schedule schedule = {
        .tick = start + TICK_MS * NS_PER_MS,
        .flush = next_flush_time(session, start),
        .segment = next_segment_time(session, start),
        .resume = target->delay_ms.value ? start + target->delay_ms.value * NS_PER_MS : NEVER,
        .stop = session->is_paused ? NEVER : later_by(start, duration),
        .duration_left = duration,
    };
    enum status status = gauges_read(&session->gauges, session->machine, start, error);
    while (status == STATUS_OK)
        status = wait_and_work(session, &schedule, error);
    return status == STATUS_END ? finish(session, error) : status;
}
