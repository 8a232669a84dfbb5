/* AUX data. The recorder stores it in payloads, as it happened to drain each buffer. The kernel's AUX records
 * say which part of that is one run of trace, and when the run ended. */
#include "decode/perf_data/reader.h"

#include "base/compression.h"

#include <inttypes.h>

#define MAX_EXPANDED_PAYLOAD (256 * MIB)
#define PER_THREAD BIT(32)

void aux_survey(struct reader *reader, const struct file_record *next)
{
    struct aux_state *aux = &reader->aux;
    struct cursor body = cursor_over(next->record.body);
    if (next->record.type == RECORD_AUXTRACE_INFO) {
        if (aux->format)
            return;
        aux->format = cursor_u64(&body);
        aux->info = reader_keep(reader, cursor_bytes(&body, cursor_left(&body)));
        return;
    }
    cursor_skip(&body, sizeof(uint64_t));
    struct aux_payload payload = {.offset = cursor_u64(&body), .data = next->payload};
    cursor_skip(&body, sizeof(uint64_t));
    payload.queue = cursor_u32(&body);
    payload.tid = cursor_u32(&body);
    payload.cpu = cursor_u32(&body);
    payload.source = payload.cpu == NO_CPU ? PER_THREAD | payload.tid : payload.cpu;
    if (!body.failed && payload.data.size)
        reader->catalog->failed |= !VEC_PUSH(&aux->payloads, payload);
}

static int compare_payloads(const void *first, const void *second)
{
    const struct aux_payload *a = first;
    const struct aux_payload *b = second;
    if (a->source != b->source)
        return COMPARE(a->source, b->source);
    return a->offset != b->offset ? COMPARE(a->offset, b->offset) : COMPARE(a->data.data, b->data.data);
}

static const char *const format_names[] = {[AUX_INTEL_PT] = "Intel PT",
                                           [AUX_INTEL_BTS] = "Intel BTS",
                                           [AUX_S390_CPUMSF] = "s390 CPU-measurement",
                                           [AUX_HISI_PTT] = "HiSilicon PTT"};

enum status aux_start(struct reader *reader, struct error *error)
{
    struct aux_state *aux = &reader->aux;
    if (!aux->format)
        return STATUS_OK;
    VEC_SORT(&aux->payloads, compare_payloads);
    if (aux->clock.multiplier)
        counter_clock_store(reader->catalog, &aux->clock);
    if (aux->format != AUX_CORESIGHT && aux->format != AUX_ARM_SPE)
        notify(reader->source->notifier,
               "%s holds %s trace, which eprof does not decode; `perf inject --itrace` turns it into samples",
               reader->path,
               aux->format < COUNT_OF(format_names) ? format_names[aux->format] : "an unknown kind of");
    machine_config(reader->machine)->emit_mappings = true;
    const struct event event = {.kind = EVENT_AUX_INFO, .cpu = NO_CPU, .aux_info = {aux->format, aux->info}};
    return machine_emit(reader->machine, &event, error);
}

/* The source's last payload that starts at or before `offset`, or NULL. Padding makes payloads overlap. */
static struct aux_payload *find_payload(const struct aux_state *aux, uint64_t source, uint64_t offset)
{
    const struct aux_payload *all = aux->payloads.items;
    const size_t after =
        UPPER_BOUND(i, aux->payloads.count,
                    all[i].source > source || (all[i].source == source && all[i].offset > offset));
    return after && all[after - 1].source == source ? &aux->payloads.items[after - 1] : NULL;
}

/* With -z, simpleperf makes each payload a zstd frame of its own. A damaged one gives what is intact. */
static struct bytes payload_data(struct reader *reader, const struct aux_payload *payload)
{
    struct aux_state *aux = &reader->aux;
    if (!aux->is_compressed)
        return payload->data;
    if (aux->expanded_payload == payload)
        return buffer_bytes(&aux->expanded);
    aux->expanded_payload = payload;
    aux->expanded.size = 0;
    reader->catalog->failed |=
        decompress(payload->data, COMPRESSION_ZSTD, MAX_EXPANDED_PAYLOAD, &aux->expanded) == STATUS_NO_MEMORY;
    return buffer_bytes(&aux->expanded);
}

/* The part of the payload that lies in the `size` bytes from `start`. */
static struct bytes overlap(struct reader *reader, const struct aux_payload *payload, uint64_t start,
                            uint64_t size)
{
    const uint64_t absent = payload->offset > start ? payload->offset - start : 0;
    struct cursor data = cursor_at(payload_data(reader, payload), start + absent - payload->offset);
    return cursor_bytes(&data, MIN_OF(size - absent, cursor_left(&data)));
}

static void cut_run(struct reader *reader, uint64_t source, struct event *event, uint64_t size)
{
    const uint64_t start = event->aux.offset;
    struct aux_payload *payload = find_payload(&reader->aux, source, start);
    if (payload)
        event->aux.data = overlap(reader, payload, start, size);
    /* A snapshot may have lost the start of the run. */
    if (!event->aux.data.size) {
        payload = find_payload(&reader->aux, source, start + size - 1);
        if (payload && payload->offset > start) {
            event->aux.data = overlap(reader, payload, start, size);
            event->aux.offset = payload->offset;
        }
    }
    if (payload && event->aux.data.size)
        payload->is_claimed = true;
}

enum status aux_record(void *context, const struct record_origin *origin, struct event *event,
                       struct error *error)
{
    struct reader *reader = context;
    struct aux_state *aux = &reader->aux;
    uint64_t size = event->aux.absent_bytes;
    const bool overwrites = event->aux.flags & AUX_OVERWRITE;
    /* In overwrite mode, only CoreSight's offsets count through the stream. The others' payloads go whole. */
    if (!aux->format || (overwrites && aux->format != AUX_CORESIGHT))
        return STATUS_OK;
    const struct aux_payload *any = find_payload(aux, origin->cpu, UINT64_MAX);
    if (!any)
        any = find_payload(aux, PER_THREAD | origin->tid, UINT64_MAX);
    event->aux.queue = any ? any->queue : origin->cpu;
    if (overwrites) { /* the offset is that of the run's end */
        size = MIN_OF(size, event->aux.offset);
        event->aux.offset -= size;
        event->aux.flags |= AUX_PARTIAL; /* the run before it may be gone */
    }
    if (any && size)
        cut_run(reader, any->source, event, size);
    event->aux.absent_bytes = size - event->aux.data.size;
    file_meter_pass(reader->source->meter, event->aux.data.size);
    aux->missing_bytes += overwrites ? 0 : event->aux.absent_bytes;
    return machine_emit(reader->machine, event, error);
}

enum status aux_finish(struct reader *reader, uint64_t time, struct error *error)
{
    if (reader->aux.missing_bytes)
        notify(reader->source->notifier,
               "%s lacks %" PRIu64
               " bytes of trace that the kernel announced; record with a larger AUX buffer",
               reader->path, reader->aux.missing_bytes);
    VEC_EACH (payload, &reader->aux.payloads) {
        if (payload->is_claimed || !reader->aux.format)
            continue;
        struct task *task = payload->tid ? tasks_find(machine_tasks(reader->machine), payload->tid) : NULL;
        const struct event event = {
            .kind = EVENT_AUX,
            .thread = task ? task_thread(task, reader->catalog) : 0,
            .cpu = payload->cpu,
            .time = time,
            .aux = {payload->queue, payload->offset, .data = payload_data(reader, payload)},
        };
        TRY(machine_emit(reader->machine, &event, error));
    }
    return STATUS_OK;
}
