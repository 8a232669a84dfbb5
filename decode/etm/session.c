#include "decode/etm/session.h"

#include "decode/etm/continuity.h"
#include "decode/etm/folder.h"
#include "decode/etm/merge.h"
#include "decode/etm/parallel.h"
#include "decode/etm/summary.h"
#include "decode/kernel/abi.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

/* An AUX queue; or a CPU or a thread, of which only the start of tracing is kept. */
struct queue {
    uint64_t time;
    bool was_truncated;
};

enum queue_kind {
    QUEUE_OF_AUX,
    QUEUE_OF_CPU,
    QUEUE_OF_THREAD
};

struct etm_session {
    struct etm_options options;
    struct etm_observer observer;
    struct etm_recording recording;
    struct etm_engine engine;
    struct etm_totals totals;
    struct etm_progress progress;
    struct etm_shared shared;
    struct etm_merge merge;
    struct etm_parallel *parallel;
    struct etm_continuity continuity;
    uint64_t earliest_start; /* of tracing on any CPU, since the last buffer */
    VEC(struct queue) queues;
    struct map queue_index;
    bool is_folder;
    bool holds_wrapped; /* the merge holds only buffers that have wrapped, and so may lead up to samples */
    bool has_new_samples;
    bool has_buffers;
    bool follows_repeat; /* which stood in the place of lost trace */
    uint64_t truncations;
    uint64_t failed_starts;
    uint64_t absent_bytes;
};

static enum status with_message(enum status status, struct error *error)
{
    return status == STATUS_NO_MEMORY ? FAIL_NO_MEMORY(error) : status;
}

static enum status open_kcore(struct etm_session *session, struct error *error)
{
    struct etm_code *code = &session->recording.code;
    if (session->options.kcore)
        return etm_code_open_kcore(code, session->options.kcore, error);
    if (!session->options.path)
        return STATUS_OK;
    struct buffer path = {0};
    buffer_printf(&path, "%s/kcore_dir/kcore", session->options.path);
    if (access(buffer_string(&path), F_OK) == 0 &&
        etm_code_open_kcore(code, buffer_string(&path), error) != STATUS_OK)
        notify(session->options.notifier, "%s", error->message);
    buffer_free(&path);
    return STATUS_OK;
}

enum status etm_session_create(struct etm_session **created, struct catalog *catalog,
                               const struct etm_options *options, const struct etm_observer *observer,
                               struct error *error)
{
    struct etm_session *session = *created = calloc(1, sizeof *session);
    if (!session)
        return FAIL_NO_MEMORY(error);
    session->options = *options;
    session->observer = *observer;
    session->continuity.is_unfiltered = options->is_unfiltered;
    session->recording = (struct etm_recording){
        .history.catalog = catalog, .code.source = options->code_source, .lock = PTHREAD_MUTEX_INITIALIZER};
    struct stat file;
    session->progress.notifier = options->notifier;
    session->progress.expected = options->path && stat(options->path, &file) == 0 ? file.st_size : 0;
    session->merge.shared = session->shared = (struct etm_shared){
        &session->recording, &session->observer, &session->engine, &session->totals, &session->progress};
    const bool only_counts = !observer->steps && !observer->element && !observer->packet;
    if (only_counts && options->threads > 1 &&
        !(session->parallel = etm_parallel_create(&session->shared, options->threads)))
        return FAIL_NO_MEMORY(error);
    return open_kcore(session, error);
}

void etm_session_destroy(struct etm_session *session)
{
    if (!session)
        return;
    if (session->parallel)
        etm_parallel_destroy(session->parallel);
    etm_merge_free(&session->merge);
    etm_continuity_free(&session->continuity);
    etm_blocks_free(&session->engine.blocks);
    etm_recording_free(&session->recording);
    VEC_FREE(&session->queues);
    map_free(&session->queue_index);
    free(session);
}

static enum status drain_merge(struct etm_session *session)
{
    const struct etm_observer *observer = &session->observer;
    if (session->holds_wrapped && session->has_new_samples && observer->set_dry_run) {
        TRY(observer->set_dry_run(observer->context, true));
        TRY(etm_merge_dry_run(&session->merge));
        TRY(observer->set_dry_run(observer->context, false));
        session->has_new_samples = false;
    }
    session->holds_wrapped = false;
    return etm_merge_drain(&session->merge);
}

enum status etm_session_drain(struct etm_session *session, struct error *error)
{
    if (session->parallel)
        TRY(with_message(etm_parallel_drain(session->parallel), error));
    return with_message(drain_merge(session), error);
}

static enum status hold(struct etm_session *session, const struct etm_buffer *buffer)
{
    if (buffer->has_wrapped != session->holds_wrapped)
        TRY(drain_merge(session));
    session->holds_wrapped = buffer->has_wrapped;
    TRY(etm_merge_add(&session->merge, buffer));
    if (!etm_merge_is_full(&session->merge))
        return STATUS_OK;
    return session->holds_wrapped ? drain_merge(session) : etm_merge_trim(&session->merge);
}

static enum status decode(struct etm_session *session, const struct etm_buffer *buffer)
{
    const bool has_time = !session->is_folder || buffer->has_timestamps;
    if (!session->observer.packet &&
        ((session->observer.is_ordered && has_time) || etm_recording_needs_time(&session->recording, buffer)))
        return hold(session, buffer);
    return session->parallel ? etm_parallel_add(session->parallel, buffer)
                             : etm_decode_buffer(&session->shared, buffer);
}

/* NULL when memory runs out. Valid until the next call. */
static struct queue *queue_of(struct etm_session *session, enum queue_kind kind, uint32_t number)
{
    const uint64_t key = (uint64_t)kind << 32 | number;
    if (!map_get(&session->queue_index, key) && (!VEC_PUSH(&session->queues, (struct queue){0}) ||
                                                 !map_set(&session->queue_index, key, session->queues.count)))
        return NULL;
    return &session->queues.items[map_get(&session->queue_index, key) - 1];
}

static uint32_t tid_of(const struct etm_session *session, const struct event *event)
{
    return session->recording.history.catalog->threads.items[event->thread].tid;
}

static enum status note_start(struct etm_session *session, const struct event *event)
{
    struct queue *of_cpu = queue_of(session, QUEUE_OF_CPU, event->cpu);
    if (!session->earliest_start)
        session->earliest_start = event->time;
    if (of_cpu && !of_cpu->time)
        of_cpu->time = event->time;
    struct queue *of_thread = of_cpu ? queue_of(session, QUEUE_OF_THREAD, tid_of(session, event)) : NULL;
    if (of_thread)
        of_thread->time = event->time;
    return of_thread ? STATUS_OK : STATUS_NO_MEMORY;
}

static struct etm_buffer buffer_of(const struct etm_session *session, const struct event *event,
                                   struct bytes data, bool is_raw)
{
    return (struct etm_buffer){.data = data,
                               .framing = is_raw ? ETM_RAW : ETM_MEMORY_FRAMES,
                               .routes = etm_units_route(&session->recording.units, event->cpu, is_raw),
                               .end = event->time,
                               .tid = tid_of(session, event)};
}

static enum status take_buffer(struct etm_session *session, struct etm_buffer *buffer, uint32_t cpu)
{
    if (!etm_continuity_add(&session->continuity, &session->recording.units, buffer, cpu)) {
        session->follows_repeat = true;
        return STATUS_OK;
    }
    buffer->follows_loss |= session->follows_repeat;
    session->follows_repeat = false;
    session->has_buffers = true;
    return decode(session, buffer);
}

/* A buffer began to fill when tracing last started, or else when the one before it ended. */
static enum status take_aux(struct etm_session *session, const struct event *event)
{
    const uint64_t flags = event->aux.flags;
    if (session->options.has_buffer && event->aux.queue != session->options.buffer)
        return STATUS_OK;
    struct etm_buffer buffer =
        buffer_of(session, event, event->aux.data, (flags & AUX_FORMAT_MASK) == AUX_FORMAT_CORESIGHT_RAW);
    struct queue *start = event->cpu == NO_CPU ? queue_of(session, QUEUE_OF_THREAD, buffer.tid)
                                               : queue_of(session, QUEUE_OF_CPU, event->cpu);
    if (!start)
        return STATUS_NO_MEMORY;
    const uint64_t started = start->time;
    start->time = 0;
    struct queue *queue = queue_of(session, QUEUE_OF_AUX, event->aux.queue);
    if (!queue)
        return STATUS_NO_MEMORY;
    buffer.begin = MIN_OF(MAX_OF(started, queue->time), buffer.end);
    /* A shared sink also holds the trace of CPUs that started before the one that copies it. */
    if (buffer.framing != ETM_RAW && buffer.data.size) {
        buffer.begin = session->earliest_start ? MIN_OF(buffer.begin, session->earliest_start) : buffer.begin;
        session->earliest_start = 0;
    }
    buffer.has_wrapped = flags & AUX_OVERWRITE;
    buffer.is_truncated = flags & (AUX_TRUNCATED | AUX_COLLISION) || event->aux.absent_bytes;
    session->absent_bytes += event->aux.absent_bytes;
    buffer.follows_loss = queue->was_truncated || flags & AUX_PARTIAL;
    *queue = (struct queue){event->time, buffer.is_truncated};
    /* The driver tells so of a start that failed. */
    const bool has_failed = flags & AUX_TRUNCATED && !buffer.data.size && !event->aux.absent_bytes;
    session->failed_starts += has_failed;
    session->truncations += flags & AUX_TRUNCATED && !has_failed;
    if (has_failed)
        etm_continuity_note_failed_start(&session->continuity, event->cpu);
    TRY(buffer.data.size ? take_buffer(session, &buffer, event->cpu) : STATUS_OK);
    if (!session->merge.tracks.count && (!session->parallel || etm_parallel_is_idle(session->parallel)))
        history_forget_switches(&session->recording.history, event->cpu, buffer.begin);
    return STATUS_OK;
}

/* How many bytes make sense as packets, if they are taken as framed in this way. */
static size_t readable_bytes(const struct etm_config *config, enum etm_framing framing, struct bytes data)
{
    struct etm_frames frames;
    struct etm_reader reader = {0};
    struct etm_packet packet;
    size_t size = 0;
    etm_frames_init(&frames, framing, data, 0);
    for (struct etm_run run; etm_frames_next(&frames, &run);) {
        for (struct cursor input = cursor_over(run.bytes);
             etm_read_packet(&reader, config, &input, &packet);) {
            size += packet.kind > PACKET_UNSYNCED ? packet.size : 0;
            reader.is_synced &= packet.kind != PACKET_BAD;
        }
    }
    return size;
}

/* A sample has no flags to say how its trace is framed, so the trace itself must tell. */
static enum status take_sample_trace(struct etm_session *session, const struct event *event,
                                     struct bytes data)
{
    const struct etm_units *units = &session->recording.units;
    const struct etm_config *config =
        &units->all.items[etm_units_route(units, event->cpu, true).units[ETM_RAW_ID] - 1].config;
    const size_t as_frames = readable_bytes(config, ETM_MEMORY_FRAMES, data);
    /* Frames that happen to pass for packets are longer than their content by an eighth at most. */
    const bool is_raw = readable_bytes(config, ETM_RAW, data) > as_frames + as_frames / 4 + ETM_FRAME_SIZE;
    struct etm_buffer buffer = buffer_of(session, event, data, is_raw);
    buffer.follows_loss = buffer.has_wrapped = true;
    TRY(decode(session, &buffer));
    return drain_merge(session);
}

static enum status take_sample(struct etm_session *session, const struct event *event)
{
    const struct bytes trace = event->sample.detail ? event->sample.detail->aux : (struct bytes){0};
    if (trace.size)
        TRY(drain_merge(session));
    if (session->observer.sample)
        TRY(session->observer.sample(session->observer.context, event));
    session->has_new_samples = true;
    return trace.size && !session->options.has_buffer ? take_sample_trace(session, event, trace) : STATUS_OK;
}

static enum status take_info(struct etm_session *session, const struct event *event, struct error *error)
{
    struct etm_units *units = &session->recording.units;
    /* Each segment of a trace gives the information again. */
    if (units->all.count && bytes_equal(buffer_bytes(&units->info), event->aux_info.data))
        return STATUS_OK;
    TRY(etm_session_drain(session, error));
    const enum status status = etm_units_parse(units, event->aux_info.data, error);
    if (status == STATUS_NO_MEMORY || (status != STATUS_OK && !units->all.count))
        return status;
    if (status != STATUS_OK)
        notify(session->options.notifier, "%s", error->message);
    return STATUS_OK;
}

static enum status take_event(struct etm_session *session, const struct event *event)
{
    if (!etm_recording_learn(&session->recording, event))
        return STATUS_NO_MEMORY;
    if (!etm_session_has_units(session))
        return STATUS_OK;
    const struct catalog *catalog = session->recording.history.catalog;
    const bool counts_system_time = session->recording.units.count_system_time;
    if ((event->kind == EVENT_AUX || event->kind == EVENT_SAMPLE) && !session->merge.tracks_made)
        etm_clock_calibrate(&session->merge.clock, catalog, counts_system_time);
    if (event->kind == EVENT_AUX && !session->has_buffers)
        etm_clock_calibrate(&session->continuity.clock, catalog, counts_system_time);
    etm_continuity_note(&session->continuity, catalog, event);
    if (session->continuity.failed)
        return STATUS_NO_MEMORY;
    switch (event->kind) {
    case EVENT_AUX_HW_ID:
        etm_units_announce(&session->recording.units, event->cpu, event->aux_hw_id);
        return STATUS_OK;
    case EVENT_FORK:
        return session->observer.fork ? session->observer.fork(session->observer.context, event) : STATUS_OK;
    case EVENT_AUX_START:
        return note_start(session, event);
    case EVENT_AUX:
        return take_aux(session, event);
    case EVENT_SAMPLE:
        return take_sample(session, event);
    case EVENT_MARKER:
        return event->marker.kind == MARKER_SNAPSHOT ? drain_merge(session) : STATUS_OK;
    default:
        return STATUS_OK;
    }
}

enum status etm_session_accept(struct etm_session *session, const struct event *event, struct error *error)
{
    if (event->kind == EVENT_AUX_INFO && event->aux_info.format == AUX_CORESIGHT)
        return take_info(session, event, error);
    if (event->kind == EVENT_SAMPLE && !etm_session_has_units(session))
        return STATUS_OK;
    return with_message(take_event(session, event), error);
}

static enum status decode_buffers(struct etm_session *session, const etm_buffer_list *buffers,
                                  struct error *error)
{
    const struct etm_options *options = &session->options;
    if (options->has_buffer && options->buffer >= buffers->count)
        return FAIL(error, STATUS_USAGE, "the snapshot has no buffer %" PRIu64 "; --buffer can be 0 to %zu",
                    options->buffer, buffers->count - 1);
    const size_t first = options->has_buffer ? options->buffer : 0;
    const size_t end = options->has_buffer ? first + 1 : buffers->count;
    session->progress.expected = 0;
    for (size_t i = first; i < end; i++)
        session->progress.expected += buffers->items[i].data.size;
    for (size_t i = first; i < end; i++) {
        buffers->items[i].follows_loss = true;
        TRY(with_message(decode(session, &buffers->items[i]), error));
    }
    return STATUS_OK;
}

enum status etm_session_read_folder(struct etm_session *session, const char *path, struct error *error)
{
    etm_buffer_list buffers = {0};
    session->is_folder = true;
    enum status status =
        etm_folder_load(path, &session->recording, &buffers, session->options.notifier, error);
    if (status == STATUS_OK)
        status = decode_buffers(session, &buffers, error);
    VEC_FREE(&buffers);
    return status;
}

void etm_session_store_coverage(const struct etm_session *session)
{
    struct catalog *catalog = session->recording.history.catalog;
    /* Strobing leaves most of the time untraced on purpose. */
    if (!session->options.has_buffer && !etm_is_strobed(catalog))
        etm_continuity_store(&session->continuity, catalog);
}

bool etm_session_never_started(const struct etm_session *session)
{
    return session->failed_starts && !session->has_buffers;
}

enum status etm_session_finish(struct etm_session *session, struct error *error)
{
    const struct notifier *notifier = session->options.notifier;
    TRY(etm_session_drain(session, error));
    if (session->observer.finish)
        TRY(with_message(session->observer.finish(session->observer.context), error));
    if (session->truncations)
        notify(notifier,
               "the trace buffer was full %" PRIu64 " time%s, and trace was lost; record with a larger one",
               session->truncations, session->truncations == 1 ? "" : "s");
    if (session->failed_starts)
        notify(notifier, "tracing could not start %" PRIu64 " time%s: %s", session->failed_starts,
               session->failed_starts == 1 ? "" : "s", ETM_START_FAILURE_CAUSES);
    if (session->continuity.repeats)
        notify(notifier,
               "the driver of the shared sink gave %" PRIu64
               " stretch%s of trace again, in place of new trace; each counts once",
               session->continuity.repeats, session->continuity.repeats == 1 ? "" : "es");
    etm_continuity_finish(&session->continuity);
    /* The recorder knew more, such as whether there was a filter. */
    if (session->options.is_recording || !catalog_fact(session->recording.history.catalog, FACT_TRACE_GAPS))
        etm_session_store_coverage(session);
    if (session->absent_bytes)
        notify(notifier, "the recording announces %" PRIu64 " bytes of trace that it does not hold",
               session->absent_bytes);
    if (session->is_folder || etm_session_has_units(session))
        etm_summarise(&session->recording, &session->totals, session->is_folder, notifier);
    return STATUS_OK;
}

bool etm_session_has_units(const struct etm_session *session)
{
    return session->recording.units.all.count;
}

const struct etm_totals *etm_session_totals(const struct etm_session *session)
{
    return &session->totals;
}

const struct etm_recording *etm_session_recording(const struct etm_session *session)
{
    return &session->recording;
}
