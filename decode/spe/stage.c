#include "decode/spe/stage.h"
#include "base/parse.h"
#include "decode/kernel/abi.h"
#include "decode/kernel/counter_clock.h"
#include "decode/machine/stack_builder.h"
#include "decode/model/history.h"
#include "decode/spe/record.h"

#include <inttypes.h>

enum {
    WORD = sizeof(uint64_t),
    MAX_CPUS = 4096
};

struct spe_stage {
    struct stage_link link;
    struct catalog *catalog;
    bool is_active;
    struct history history;
    struct mapping kernel; /* holds every kernel address that no module does */
    VEC(uint64_t) midr_by_cpu;
    uint64_t default_midr;
    uint64_t skipped_bytes;
    uint64_t interrupted_runs;
};

/* What the samples of one EVENT_AUX share. */
struct run {
    const struct event *event;
    struct counter_clock clock;
    uint32_t event_type;
    uint64_t period;
    uint64_t midr;
};

/* Version 1 is two words. Version 2 has a header, then for each CPU a magic number, the CPU, a count and that
 * many words, of which the first is the MIDR. */
static void read_info(struct spe_stage *stage, struct bytes info)
{
    const char *cpu_id = catalog_fact(stage->catalog, FACT_CPU_ID);
    if (!cpu_id || !parse_hex(bytes_of_string(cpu_id), &stage->default_midr))
        stage->default_midr = 0;
    struct cursor cursor = cursor_at(info, WORD);
    const uint64_t header_words = cursor_u64(&cursor);
    cursor_seek(&cursor, 0);
    cursor_array(&cursor, header_words, WORD);
    while (info.size > 2 * WORD && cursor_left(&cursor)) {
        cursor_skip(&cursor, WORD);
        const uint64_t cpu = cursor_u64(&cursor);
        struct cursor words = cursor_over(cursor_array(&cursor, cursor_u64(&cursor), WORD));
        const uint64_t midr = cursor_u64(&words);
        if (words.failed || cpu >= MAX_CPUS)
            continue;
        if (VEC_EXTEND_TO(&stage->midr_by_cpu, cpu + 1))
            stage->midr_by_cpu.items[cpu] = stage->default_midr = midr;
        else
            stage->catalog->failed = true;
    }
}

static uint32_t find_event_type(struct catalog *catalog)
{
    for (uint32_t index = 0; index < catalog->event_types.count; index++)
        if (catalog->event_types.items[index].origin == ORIGIN_SPE)
            return index;
    return catalog_event_type(catalog, &(struct event_type){.name = SPE_PMU, .origin = ORIGIN_SPE});
}

/* A time of 0 is unknown, and stands for the latest. */
static uint32_t epoch_at(const struct history *history, uint32_t pid, uint64_t time)
{
    uint32_t id = history_newest(history, pid);
    while (id && time && history_epoch(history, id)->since > time && history_epoch(history, id)->previous)
        id = history_epoch(history, id)->previous;
    return id;
}

static thread_id thread_of(struct spe_stage *stage, const struct run *run, const struct spe_record *record,
                           uint64_t time)
{
    const struct history *history = &stage->history;
    uint32_t tid = record->context;
    const struct switch_in *running = history_running(history, run->event->cpu, time ? time : UINT64_MAX);
    /* The packet has the thread's id outside any pid namespace, which a recorder inside one does not know. */
    const bool is_foreign = running && tid && !history_thread(history, tid);
    if (!record->has_context || is_foreign) {
        if (!running && !run->event->thread)
            return 0;
        tid = running ? running->tid : stage->catalog->threads.items[run->event->thread].tid;
    }
    const struct known_thread *known = history_thread(history, tid);
    const struct epoch *epoch = history_epoch(history, epoch_at(history, tid, time));
    if (epoch && epoch->next && epoch->main_thread)
        return epoch->main_thread;
    if (known && known->latest)
        return known->latest;
    const string_id name = catalog_name(stage->catalog, tid ? "[unknown]" : "swapper");
    return catalog_thread(stage->catalog,
                          &(struct thread){known ? known->pid : tid, tid, name, .process_name = name});
}

static frame_id frame_of(struct spe_stage *stage, thread_id thread, uint64_t address, uint64_t time)
{
    const bool is_kernel = address >> 63;
    const uint32_t pid = is_kernel ? KERNEL_PID : stage->catalog->threads.items[thread].pid;
    const struct mapping *mapping =
        history_mapping(&stage->history, epoch_at(&stage->history, pid, time), address);
    if (!mapping && is_kernel && stage->kernel.image)
        mapping = &stage->kernel;
    const struct frame frame = frame_at(stage->catalog, mapping, address, false, is_kernel);
    return catalog_frame(stage->catalog, &frame);
}

static void set_field(struct sample_detail *detail, enum sample_field field, bool is_present, uint64_t value)
{
    detail->field_mask |= is_present ? 1U << field : 0;
    detail->fields[field] = value;
}

static void describe_access(struct sample_detail *detail, const struct spe_record *record, uint64_t midr)
{
    set_field(detail, FIELD_ADDRESS, record->has_address[SPE_DATA_ADDRESS],
              record->addresses[SPE_DATA_ADDRESS]);
    set_field(detail, FIELD_PHYSICAL_ADDRESS, record->has_address[SPE_PHYSICAL_ADDRESS],
              record->addresses[SPE_PHYSICAL_ADDRESS]);
    set_field(detail, FIELD_LATENCY, true, record->latencies[SPE_TOTAL_LATENCY]);
    set_field(detail, FIELD_INSTRUCTION_LATENCY, true, record->latencies[SPE_ISSUE_LATENCY]);
    set_field(detail, FIELD_THIRD_LATENCY, true, record->latencies[SPE_TRANSLATION_LATENCY]);
    set_field(detail, FIELD_DATA_SOURCE, true, spe_data_source(record, midr));
}

static enum status emit_sample(struct spe_stage *stage, const struct run *run,
                               const struct spe_record *record, struct error *error)
{
    const uint64_t time = record->timestamp ? counter_clock_time(&run->clock, record->timestamp) : 0;
    const uint64_t pc = record->addresses[SPE_PC];
    const thread_id thread = thread_of(stage, run, record, time);
    const frame_id frame = frame_of(stage, thread, pc, time);
    struct sample_detail detail = {0};
    struct branch branch;
    if (record->class == SPE_LOAD_OR_STORE) {
        describe_access(&detail, record, run->midr);
    } else if (record->class == SPE_BRANCH && record->has_address[SPE_BRANCH_TARGET]) {
        const uint64_t target = record->addresses[SPE_BRANCH_TARGET];
        branch = (struct branch){pc, target, frame, frame_of(stage, thread, target, time),
                                 spe_branch_flags(record)};
        detail.branches = &branch;
        detail.branch_count = 1;
    }
    const struct event event = {
        .kind = EVENT_SAMPLE,
        .thread = thread,
        .cpu = run->event->cpu,
        .time = time ? time : run->event->time,
        .sample = {run->event_type, catalog_stack(stage->catalog, CUT_NONE, frame), pc, run->period,
                   .detail = detail.field_mask || detail.branch_count ? &detail : NULL},
    };
    return stage->catalog->failed ? FAIL_NO_MEMORY(error) : sink_accept(&stage->link.next, &event, error);
}

static enum status decode_run(struct spe_stage *stage, const struct event *event, struct error *error)
{
    struct catalog *catalog = stage->catalog;
    struct run run = {event, counter_clock_load(catalog), find_event_type(catalog), 1, stage->default_midr};
    if (catalog->failed)
        return FAIL_NO_MEMORY(error);
    run.period = MAX_OF(catalog->event_types.items[run.event_type].period, 1);
    if (event->cpu < stage->midr_by_cpu.count)
        run.midr = stage->midr_by_cpu.items[event->cpu];
    stage->interrupted_runs += (event->aux.flags & (AUX_TRUNCATED | AUX_PARTIAL)) != 0;
    struct cursor trace = cursor_over(event->aux.data);
    for (struct spe_record record; spe_next_record(&trace, &record, &stage->skipped_bytes);)
        TRY(emit_sample(stage, &run, &record, error));
    history_forget_switches(&stage->history, event->cpu, UINT64_MAX);
    return STATUS_OK;
}

static bool learn(struct spe_stage *stage, const struct event *event)
{
    struct image *image =
        event->kind == EVENT_MAP ? image_set_get(stage->catalog->images, event->map.image) : NULL;
    if (image && image->identity.kind == IMAGE_KERNEL) {
        stage->kernel = (struct mapping){event->map.start, event->map.end, event->map.offset, image};
        return true;
    }
    const bool starts_running = event->kind == EVENT_AUX_START ||
                                (event->kind == EVENT_SWITCH && event->context_switch.kind == SWITCH_IN);
    return history_learn(&stage->history, event) &&
           (!starts_running || history_add_switch(&stage->history, event));
}

static enum status accept_event(void *context, const struct event *event, struct error *error)
{
    struct spe_stage *stage = context;
    if (event->kind == EVENT_AUX_INFO) {
        stage->is_active = event->aux_info.format == AUX_ARM_SPE;
        if (stage->is_active)
            read_info(stage, event->aux_info.data);
    }
    /* A recorder may give the mappings that were there before it, and only then the AUX information. */
    if ((stage->is_active || event->kind == EVENT_MAP) && !learn(stage, event))
        return FAIL_NO_MEMORY(error);
    if (stage->is_active && event->kind == EVENT_AUX)
        return decode_run(stage, event, error);
    return sink_accept(&stage->link.next, event, error);
}

static enum status start(void *state, struct error *error)
{
    (void)error;
    struct spe_stage *stage = state;
    stage->catalog = stage->history.catalog = stage->link.source->catalog;
    stage->history.is_short = true;
    return STATUS_OK;
}

static enum status finish(void *state, struct error *error)
{
    (void)error;
    const struct spe_stage *stage = state;
    if (stage->skipped_bytes)
        notify(stage->link.source->notifier,
               "%" PRIu64 " bytes of SPE trace held no whole record, and were skipped", stage->skipped_bytes);
    if (stage->interrupted_runs)
        notify(stage->link.source->notifier,
               "SPE lost samples %" PRIu64
               " times, as its buffer filled; record with a larger period or AUX buffer",
               stage->interrupted_runs);
    return STATUS_OK;
}

static void release(void *state)
{
    struct spe_stage *stage = state;
    history_free(&stage->history);
    VEC_FREE(&stage->midr_by_cpu);
}

const struct stage spe_stage = {sizeof(struct spe_stage), start, accept_event, finish, release};
