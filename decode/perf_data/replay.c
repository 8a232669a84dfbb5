/* The second pass: gives the kernel's records to the machine in time order.
 *
 * perf drains each CPU's ring in turn and then writes FINISHED_ROUND. No record after such a mark is older
 * than the newest before the previous mark, so all up to that time can go. simpleperf sorts as it records. */
#include "decode/elf/symbols.h"
#include "decode/perf_data/order.h"
#include "decode/perf_data/reader.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

/* Past either bound, the oldest records go without waiting for their round to end. */
#define MAX_QUEUED_RECORDS (4 * MIB)
#define MAX_QUEUED_BLOCK_BYTES (256 * MIB)

enum {
    MISC_LOST_TO_FILTER = 1 << 15
};

/* `perf record --threads` writes one more file for each of its threads, and no rounds. */
struct sibling {
    struct walk walk;
    struct file_meter meter;
    uint64_t time; /* of its last record; UINT64_MAX after that */
};

struct replay {
    struct reader *reader;
    struct walk walk;
    struct sibling *siblings;
    size_t sibling_count;
    uint64_t last_time;
    struct record_queue queue;
    uint64_t first_time;
    uint64_t newest_time;
    uint64_t round_limit;
    uint64_t announced_losses;
};

/* As it ends, perf reads each event's count of lost samples and writes it as a LOST_SAMPLES record. */
static bool is_loss_total(const struct perf_attr *attr, const struct perf_record *record,
                          const struct record_origin *origin)
{
    return record->type == RECORD_LOST_SAMPLES && attr->read_format & READ_LOST && origin->time == 0;
}

static enum status deliver(struct replay *state, const struct perf_record *record, struct error *error)
{
    struct reader *reader = state->reader;
    if (record->type == RECORD_SAMPLE)
        return machine_feed(reader->machine, record, error);
    const struct perf_attr *attr = machine_attr_of(reader->machine, record);
    struct record_origin origin;
    struct bytes payload;
    perf_parse_origin(attr, record, &origin, &payload);
    struct cursor counts = cursor_over(payload);
    struct perf_mapping mapping;
    if (record->type == RECORD_LOST) {
        cursor_skip(&counts, sizeof(uint64_t));
        state->announced_losses += cursor_u64(&counts);
    } else if (is_loss_total(attr, record, &origin)) {
        reader->declared_losses += record->misc & MISC_LOST_TO_FILTER ? 0 : cursor_u64(&counts);
        return STATUS_OK;
    } else if (reader->is_simpleperf && (record->type == RECORD_MMAP || record->type == RECORD_MMAP2) &&
               perf_parse_mapping(record, payload, &mapping)) {
        return stored_file_map(reader, &mapping, origin.time, error);
    }
    return machine_feed(reader->machine, record, error);
}

static enum status deliver_oldest(struct replay *state, struct error *error)
{
    const struct queued_record oldest = queue_pop(&state->queue);
    if (state->queue.heap.count)
        machine_expect(state->reader->machine, &state->queue.heap.items[0].record);
    const enum status status = deliver(state, &oldest.record, error);
    walk_release(oldest.block);
    return status;
}

static enum status deliver_until(struct replay *state, uint64_t limit, struct error *error)
{
    while (state->queue.heap.count && state->queue.heap.items[0].time <= limit)
        TRY(deliver_oldest(state, error));
    return STATUS_OK;
}

static enum status take_kernel_record(struct replay *state, const struct file_record *next,
                                      struct error *error)
{
    struct record_origin origin;
    struct bytes payload;
    perf_parse_origin(machine_attr_of(state->reader->machine, &next->record), &next->record, &origin,
                      &payload);
    /* The records that perf makes up, for what was there before it, have no time. */
    if (origin.time == 0 || origin.time == UINT64_MAX || next->record.type >= RECORD_KERNEL_END)
        return deliver(state, &next->record, error);
    state->last_time = origin.time;
    state->first_time = MIN_OF(state->first_time, origin.time);
    state->newest_time = MAX_OF(state->newest_time, origin.time);
    if (state->reader->is_simpleperf)
        return deliver(state, &next->record, error);
    if (!queue_push(&state->queue, next, origin.time))
        return FAIL_NO_MEMORY(error);
    while (state->queue.heap.count > MAX_QUEUED_RECORDS ||
           (state->queue.heap.count && next->block &&
            next->block->walk->block_bytes > MAX_QUEUED_BLOCK_BYTES / MAX_OF(state->sibling_count, 1)))
        TRY(deliver_oldest(state, error));
    return STATUS_OK;
}

static enum status take_record(struct replay *state, const struct file_record *next, struct error *error)
{
    const uint32_t type = next->record.type;
    if (type < RECORD_ATTR)
        return take_kernel_record(state, next, error);
    if (type == RECORD_FINISHED_ROUND) {
        TRY(deliver_until(state, state->round_limit, error));
        state->round_limit = state->newest_time;
    }
    state->reader->summary->unknown_records += !record_type_is_known(type);
    return STATUS_OK;
}

static enum status open_siblings(struct replay *state, struct error *error)
{
    const struct reader *reader = state->reader;
    char path[PATH_MAX];
    size_t count = 0;
    while (snprintf(path, sizeof path, "%s.%zu", reader->path, count) < PATH_MAX && access(path, F_OK) == 0)
        count++;
    if (!count) {
        notify(reader->source->notifier,
               "%s keeps its samples in the files beside it, which are missing; copy the whole folder",
               reader->path);
        return STATUS_OK;
    }
    if (!(state->siblings = calloc(count, sizeof *state->siblings)))
        return FAIL_NO_MEMORY(error);
    for (; state->sibling_count < count; state->sibling_count++) {
        struct sibling *sibling = &state->siblings[state->sibling_count];
        snprintf(path, sizeof path, "%s.%zu", reader->path, state->sibling_count);
        TRY(file_map(path, &sibling->meter.content, error));
        sibling->walk = (struct walk){.file = cursor_over(sibling->meter.content), .meter = &sibling->meter};
    }
    return STATUS_OK;
}

/* Reads on in whichever file is furthest behind. The queue's bounds then let the oldest records go. */
static enum status take_siblings(struct replay *state, struct error *error)
{
    for (;;) {
        struct sibling *behind = NULL;
        for (size_t i = 0; i < state->sibling_count; i++)
            if (state->siblings[i].time < (behind ? behind->time : UINT64_MAX))
                behind = &state->siblings[i];
        if (!behind)
            return STATUS_OK;
        struct file_record next;
        const enum status status = walk_next(&behind->walk, &next, error);
        state->last_time = behind->time;
        TRY(status == STATUS_END  ? STATUS_OK
            : status == STATUS_OK ? take_record(state, &next, error)
                                  : status);
        behind->time = status == STATUS_END ? UINT64_MAX : state->last_time;
    }
}

static enum status replay_records(struct replay *state, struct error *error)
{
    struct reader *reader = state->reader;
    const struct bytes kallsyms = reader->simpleperf.kallsyms;
    if (kallsyms.size && !image_set_add_kallsyms(reader->catalog->images, kallsyms))
        return FAIL_NO_MEMORY(error);
    struct cursor initial = cursor_over(reader->simpleperf.initial_records);
    for (struct perf_record record; perf_next_record(&initial, &record);)
        TRY(deliver(state, &record, error));
    for (;;) {
        struct file_record next;
        const enum status status = walk_next(&state->walk, &next, error);
        if (status == STATUS_END)
            break;
        TRY(status);
        TRY(take_record(state, &next, error));
    }
    if (reader->has_sibling_files)
        TRY(open_siblings(state, error));
    TRY(take_siblings(state, error));
    return deliver_until(state, UINT64_MAX, error);
}

static enum status finish(struct replay *state, struct error *error)
{
    struct reader *reader = state->reader;
    const uint64_t end = state->newest_time;
    if (reader->simpleperf.end_date && end) {
        catalog_set_number(reader->catalog, FACT_START, state->first_time);
        catalog_set_number(reader->catalog, FACT_DATE,
                           reader->simpleperf.end_date - (end - state->first_time));
    }
    TRY(aux_finish(reader, end, error));
    TRY(machine_finish(reader->machine, end, error));
    if (reader->declared_losses <= state->announced_losses)
        return STATUS_OK;
    const struct event loss = {.kind = EVENT_LOST,
                               .cpu = NO_CPU,
                               .time = end,
                               .lost.count = reader->declared_losses - state->announced_losses};
    return machine_emit(reader->machine, &loss, error);
}

static void sum_up(const struct replay *state)
{
    const struct reader *reader = state->reader;
    const struct machine_counts *counts = machine_counts(reader->machine);
    const struct notifier *notifier = reader->source->notifier;
    struct source_summary *summary = reader->summary;
    summary->sample_records += counts->sample_records;
    summary->unknown_records += counts->unknown_records;
    summary->damaged_bytes += state->walk.damaged_bytes + counts->malformed_bytes;
    for (size_t i = 0; i < state->sibling_count; i++)
        summary->damaged_bytes += state->siblings[i].walk.damaged_bytes;
    summary->finished &= !(reader->is_pipe && state->walk.ends_in_a_record);
    if (!summary->finished)
        notify(notifier, "%s was cut off, as when its recorder is killed; all that is intact was read",
               reader->path);
    else if (summary->damaged_bytes)
        notify(notifier, "%s has %" PRIu64 " damaged bytes, which were skipped; copy it again if you can",
               reader->path, summary->damaged_bytes);
    if (summary->unknown_records)
        notify(notifier, "%s has %" PRIu64 " records of kinds newer than this eprof, which were skipped",
               reader->path, summary->unknown_records);
}

enum status replay(struct reader *reader, struct error *error)
{
    struct replay state = {
        .reader = reader,
        .walk = {.file = cursor_over(reader->data),
                 .is_pipe = reader->is_pipe,
                 .meter = reader->source->meter},
        .first_time = UINT64_MAX,
    };
    enum status status = replay_records(&state, error);
    if (status == STATUS_OK)
        status = finish(&state, error);
    if (status == STATUS_OK)
        sum_up(&state);
    VEC_EACH (left, &state.queue.heap)
        walk_release(left->block);
    VEC_FREE(&state.queue.heap);
    walk_free(&state.walk);
    for (size_t i = 0; i < state.sibling_count; i++) {
        walk_free(&state.siblings[i].walk);
        file_unmap(state.siblings[i].meter.content);
    }
    free(state.siblings);
    return status;
}
